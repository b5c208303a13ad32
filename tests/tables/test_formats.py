"""However a table was saved, it reads as the clean one does."""

import csv
import gzip
import json
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmcts import tables

ROWS = 40
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "age": rng.integers(18, 40, ROWS),
        "income": np.where(np.arange(ROWS) % 13 == 5, np.nan, rng.normal(0, 3000, ROWS).round(2)),
        "city": rng.choice(["Zürich", "São Paulo", "Paris, Texas"], ROWS),
        "action": rng.choice(["mail", "none"], ROWS),
        "reward": rng.integers(2, size=ROWS),
    }
)


def text(**options):
    return CLEAN.to_csv(index=False, **options)


def check(source, **options):
    table = tables.read(source, tables.Options(**options))
    age, income, city, action, reward = table.names[-5:]
    features = tables.context(table, [action, reward])
    assert (features.of_kind("numeric"), features.of_kind("categorical")) == ([age, income], [city])
    np.testing.assert_array_equal(features.frame[[age, income]], CLEAN[["age", "income"]])
    assert list(features.frame[city]) == list(CLEAN.city)
    codes, actions = tables.labels(table, action, "action")
    assert [actions[code] for code in codes] == list(CLEAN.action)
    np.testing.assert_array_equal(table.parse(reward, tables.TRUTHS).values, CLEAN.reward)
    assert not features.notes
    return table


def with_rewards(no, yes):
    return CLEAN.assign(reward=np.where(CLEAN.reward, yes, no)).to_csv(index=False)


def grouped(thousands, decimal):
    marks = str.maketrans(",.", thousands + decimal)
    income = [f"{value:,.2f}".translate(marks) for value in CLEAN.income]
    return CLEAN.assign(income=income).to_csv(index=False, sep=";")


def spaced():
    return "\n".join(", ".join(f'"{cell}"' for cell in row) for row in csv.reader(LINES))


LINES = text().splitlines()
ARFF = """% a comment
@RELATION shop
@attribute age numeric
@attribute 'income' REAL
@attribute city string
@attribute action {mail, none}
@attribute reward integer
@data
"""
TEXTS = {
    "clean": text(),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" ", na_rep="NA"),
    "aligned spaces": text(sep="\t", na_rep="?", quoting=csv.QUOTE_ALL).replace("\t", "   "),
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "decimal commas and no header": text(sep=";", decimal=",", header=False),
    "quoted decimal commas": text(decimal=","),
    "thousands commas": grouped(",", "."),
    "thousands points": grouped(".", ","),
    "thousands spaces": grouped("\u00a0", ","),
    "minus signs": text().replace("-", "−"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "quoted": text(quoting=csv.QUOTE_ALL),
    "spaces after separators": spaced(),
    "title": "Sales, as exported in March\n\n" + text(),
    "padded title": "Sales,,,,\nExported:,today,,,\n,,,,\n" + text(),
    "title and no header": "Sales\n" + text(header=False),
    "separator hint": "sep=;\n" + text(sep=";"),
    "comments": "# made by hand, twice\n" + text() + "# the end\n",
    "footer": text() + "(40 rows)\n",
    "totals": text() + "Total,12,,,20\n",
    "units": "\n".join([LINES[0], "years,EUR,,,clicks", *LINES[1:]]),
    "empty rows": "\n" + "\n\n  \n,,,,\n".join(LINES),
    "no header": text(header=False),
    "repeated header": "\n".join([*LINES[:20], LINES[0], *LINES[20:]]),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators below the header": LINES[0] + "\n" + ",\n".join([*LINES[1:], ""]),
    "pandas index": CLEAN.to_csv(),
    "R row names": CLEAN.to_csv(index_label=False),
    "NA": text(na_rep="NA"),
    "question marks": text(na_rep="?"),
    "null": text(na_rep="NULL"),
    "true and false": with_rewards("False", "TRUE"),
    "yes and no": with_rewards("no", "Yes"),
    "separate accents": unicodedata.normalize("NFD", text()),
    "json lines": CLEAN.to_json(orient="records", lines=True),
    "json array": CLEAN.to_json(orient="records", indent=2),
    "arff": ARFF + text(header=False, na_rep="?", quotechar="'"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.dat"


@pytest.mark.parametrize("variant", TEXTS)
def test_text_reads_as_the_clean_file(path, variant):
    path.write_bytes(TEXTS[variant].encode())
    check(path)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings_read_as_the_clean_file(path, encoding, compress):
    path.write_bytes(compress(text().encode(encoding)))
    assert check(path).names == list(CLEAN.columns)


@given(st.text(st.characters(categories=["L", "S", "P"], exclude_characters='",;|?'), min_size=1))
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path_factory, word):
    path = tmp_path_factory.getbasetemp() / "utf8.csv"
    path.write_text(f"a,b\nx{word},1\ny,2\n", encoding="utf-8")
    assert tables.read(path, wanted=["a"]).cells("a")[0].as_py() == f"x{word}"


def test_an_accent_far_down_a_windows_file_is_read(path):
    path.write_bytes(("a,b\n" + "x,1\n" * 30_000 + "café €,2\n").encode("cp1252"))
    assert tables.labels(tables.read(path), "a", "label")[1] == ["café €", "x"]


def test_long_decimals_are_read_exactly_around_a_gap_and_a_late_stray_word(path):
    values = rng.normal(size=(2100, 100))
    cells = values.astype(object)
    cells[5, 0], cells[2050, 0], cells[7, 1] = "", "oops", ""
    values[5, 0] = values[2050, 0] = values[7, 1] = np.nan
    pd.DataFrame(cells).add_prefix("x").to_csv(path, index=False)
    features = tables.context(tables.read(path), [])
    np.testing.assert_array_equal(features.frame, values)
    assert "'oops' in row 2051" in features.notes[0]


def test_another_encoding_can_be_named(path):
    path.write_bytes("город,b\nМосква,1\n".encode("cp1251"))
    assert tables.read(path, tables.Options(encoding="cp1251", header=True)).names[0] == "город"


def test_parquet_reads_as_the_clean_file(path):
    CLEAN.astype({"city": "category", "reward": bool}).to_parquet(path)
    check(path)


def test_a_workbook_with_a_title_a_margin_and_notes_reads_as_the_clean_file(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(writer, sheet_name="About")
        CLEAN.to_excel(writer, sheet_name="Data", index=False, startrow=3, startcol=1)
        writer.book["Data"]["B2"] = "Sales"
    assert check(path).where(0) == "row 1 (line 5)"


def test_a_workbook_of_two_tables_asks_for_the_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        CLEAN[::-1].to_excel(writer, sheet_name="Old", index=False)
        CLEAN.to_excel(writer, sheet_name="New", index=False)
    with pytest.raises(ValueError, match=r"'Old', 'New'.*--sheet"):
        tables.read(path)
    check(path, sheet="new")


def test_an_empty_workbook_is_refused(tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="empty"):
        tables.read(path)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.copy,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype(object),
        lambda frame: frame.astype(str),
        lambda frame: frame.set_axis(range(100, 100 + ROWS)),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"city": pl.Categorical}).lazy(),
    ],
)
def test_frames_read_as_the_clean_file(convert):
    check(convert(CLEAN))


def test_a_frames_own_types_decide_its_columns():
    frame = pd.DataFrame({"age": [20, 40, 40]})
    frame = frame.assign(
        band=pd.cut(frame.age, [0, 30, 60]),
        code=frame.age.astype("category"),
        wait=pd.to_timedelta(frame.age, unit="s"),
        month=pd.Period("2025-03"),
    )
    features = tables.context(tables.read(frame), [])
    assert (features.of_kind("categorical"), list(features.left_out)) == (
        ["band", "code", "month"],
        [],
    )
    assert features.frame.wait[0].total_seconds() == 20
    assert list(features.frame.band) == ["(0, 30]", "(30, 60]", "(30, 60]"]


def test_a_frame_is_left_unchanged():
    frame = pd.DataFrame({"x": [1.0, np.inf, 3.5], "label": ["a", "b", "a"]})
    before = frame.copy()
    tables.context(tables.read(frame), ["label"])
    pd.testing.assert_frame_equal(frame, before)


def test_nested_objects_become_columns_and_absent_keys_are_missing(path):
    records = [
        {"user": {"age": 30}, "tags": ["a"]},
        {"tags": [], "late": 1.5},
        {"user": {"age": 7}},
    ]
    path.write_text("\n".join(map(json.dumps, records)))
    features = tables.context(tables.read(path), [])
    expected = pd.DataFrame({"user.age": [30, np.nan, 7], "late": [np.nan, 1.5, np.nan]})
    pd.testing.assert_frame_equal(features.frame.drop(columns="tags"), expected)
    assert list(features.frame.tags) == [["a"], [], None]


def test_arff_takes_declared_numbers_as_categories_and_fills_sparse_rows(path):
    path.write_text("@relation r\n@attribute x real\n@attribute k {3,4}\n@data\n{0 2.5}\n{1 4}\n")
    frame = tables.context(tables.read(path), []).frame
    assert frame.to_dict("list") == {"x": [2.5, 0.0], "k": ["3", "4"]}


@pytest.mark.parametrize("header", [True, False])
def test_the_header_of_a_table_of_words_is_found(path, header):
    words = pd.DataFrame(rng.choice(list("abc"), (ROWS, 4)), columns=["w", "x", "y", "z"])
    words.to_csv(path, index=False, header=header)
    assert tables.read(path).rows == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", r"line 3 has 2 fields.*expected 3"),
        (b"a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3 has 4 fields"),
        (b"a,b\n1,2\nstop\n3,4\n", "line 3 has 1 field"),
        (b'a,b\n1,x\n2,"y\n3,z\n', "line 3 cannot be split"),
        (b"a,a\n1,2\n3,4\n", "two columns are named 'a'"),
        (b"p,q\nr,s\nt,u\n", "--header or --no-header"),
        (b'{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        (b'// notes\n{"a": 1}\n', "line 1 is not JSON"),
        (b"a:b\n1:2\n", "one column.*--separator"),
        (b'{"a": 1}\n[2]\n', "line 2 is no object"),
        (b"@relation r\n@attribute x real\n@data\n{3 1}\n", "line 4 sets column 3"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\xd0\x61", "not text"),
        (b"a,b\n\x81\x8d,1\n", "--encoding"),
        (gzip.compress(text().encode())[:-30], "cannot read"),
        (b"PAR1 and no more", "cannot read"),
        (b"PK\x03\x04 and no more", "no workbook"),
        (b",".join([b"1"] * (tables.MAX_COLUMNS + 1)), "4,001 columns; expected at most 4,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_a_message_that_names_the_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        tables.read(path)


def test_flags_settle_what_the_reader_would_get_wrong(path):
    path.write_text("a:b:c:d:e\n" * 2 + text(sep=":", header=False))
    check(path, separator=":", skip_lines=2, header=False)


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "rot13"}, {"skip_lines": -1}],
    ids=str,
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is"):
        tables.Options(**options)


def test_other_sources_are_refused(tmp_path):
    with pytest.raises(TypeError, match="list; expected a path"):
        tables.read([[1, 2]])
    with pytest.raises(ValueError, match="folder"):
        tables.read(tmp_path)
