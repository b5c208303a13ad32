"""Files that are easy to misread, each with the values that it holds."""

import csv
import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lmcts import tables
from lmcts.tables import _delimited, _lines, _sources, _spool, _workbook

HEADER = ["shop", "price", "action", "reward"]
BODY = [[f"s{row % 3}", 1.5 + row, "ab"[row % 2], row % 2] for row in range(12)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.dat"


def json_lines(path, rows):
    path.write_text(
        "".join(json.dumps(dict(zip(rows[0], r, strict=True))) + "\n" for r in rows[1:])
    )
    return path


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def padded_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([*row, *[""] * (len(rows[0]) - len(row))] for row in rows)
    return path


def frame(path, rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def parquet(path, rows):
    frame(path, rows).to_parquet(path)
    return path


@pytest.mark.parametrize("save", [json_lines, workbook, parquet, frame])
def test_a_stored_number_keeps_its_value_beside_text_with_decimal_commas(path, save):
    rows = [["price", "dose"], [2.345, "0,5"], [1.125, "1,5"], [3.875, "2,25"]]
    found = tables.context(tables.read(save(path, rows)), []).frame
    assert found.to_dict("list") == {"price": [2.345, 1.125, 3.875], "dose": [0.5, 1.5, 2.25]}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("save", [json_lines, workbook, frame])
def test_a_stored_number_keeps_its_value_among_text_in_its_own_column(path, save, decimal):
    prices = [2.345, "0,5", "n/a", 7, "1.250,5", -999.5]
    rows = [["price", "reward"], *([price, 1] for price in prices)]
    table = tables.read(save(path, rows), tables.Options(decimal=decimal, missing="-999.5"))
    found = tables.context(table, []).frame.price
    np.testing.assert_array_equal(found, [2.345, 0.5, np.nan, 7, 1250.5, np.nan])


def test_long_whole_numbers_in_json_stay_apart(path):
    rows = [["action", "big"], [2**53, 2**70], [2**53 + 1, 2**70 + 1]]
    table = tables.read(json_lines(path, rows))
    assert tables.labels(table, "action", "action")[1] == [2**53, 2**53 + 1]
    assert tables.labels(table, "big", "action")[1] == [2**70, 2**70 + 1]


@pytest.mark.parametrize("slip", ["pro", "Pro.", "ＰＲＯ"])
def test_a_rare_spelling_in_a_context_is_the_usual_one_and_is_reported(path, slip):
    plans = ["Pro", "Free"] * 10 + [slip]
    table = tables.read(padded_csv(path, [["plan", "reward"], *([plan, 1] for plan in plans)]))
    known = tables.known_context(table, ["reward"], {"plan": ["Free", "Pro"]})
    for features in (tables.context(table, ["reward"]), known):
        assert list(features.frame.plan) == [*plans[:-1], "Pro"]
        assert f"{slip!r} as 'Pro', from row 21 (line 22)" in tables.report(table, features)[-1]


def test_spellings_that_are_both_common_stay_apart():
    table = tables.read(pd.DataFrame({"plan": ["Pro", "pro"] * 10}))
    features = tables.context(table, [])
    assert list(features.frame.plan.cat.categories) == ["Pro", "pro"]
    assert features.notes == [
        "in column 'plan', 'Pro' and 'pro' differ only in spelling, and were kept apart"
    ]
    assert not tables.known_context(table, [], {"plan": ["Pro", "pro"]}).notes


@pytest.mark.parametrize("other", ["PRO", "pro.", "ｐｒｏ"])
def test_another_spelling_than_the_policys_is_reported(other):
    table = tables.read(pd.DataFrame({"plan": [other, "free", "team"] * 10}))
    features = tables.known_context(table, [], {"plan": ["free", "pro"]})
    assert list(features.frame.plan[:3]) == [other, "free", "team"]
    (note,) = features.notes
    assert f"the policy's 'pro' and {other!r} differ only in spelling" in note


ARFF = (
    "@relation r % a comment\n@attribute x numeric % another\n"
    "@attribute 'it\\'s' string\n@attribute class {yes,no}\n@data\n"
)


@pytest.mark.parametrize(
    ("row", "word"),
    [
        ("0.4,u,yes % checked", "u"),
        ("0.4,u,yes% checked, twice", "u"),
        ("0.4\tu\tyes", "u"),
        ("0.4 'u v'  yes % it's fine", "u v"),
        ("0.4,u,yes,{2}", "u"),
        ("0.4, u, yes, { 0.5 } % weighted", "u"),
        (r"0.4,'it\'s 5%, or \\',yes", "it's 5%, or \\"),
        ('0.4,"a\\tb {2}",yes', "a\tb {2}"),
        ("0.4,O'Brien,yes", "O'Brien"),
        ("0.4,5%,yes", "5%"),
        ("{0 0.4, 1 'u, 2 no'}", "u, 2 no"),
        ("{0 0.4,1 u}, {3} % sparse", "u"),
    ],
)
def test_arff_is_read_by_wekas_description(path, row, word):
    path.write_text(f"{ARFF}{row}\n")
    table = tables.read(path)
    found = {name: table.values(name) for name in table.names}
    assert found == {"x": ["0.4"], "it's": [word], "class": ["yes"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "0.4,u\n", "line 6 has 2 values.*expected 3"),
        (ARFF + "{0 1, x}\n", "line 6 is"),
        ("@relation r\n@attribute bag relational\n", "line 2 declares a relational"),
    ],
    ids=["short", "sparse", "relational"],
)
def test_broken_arff_is_refused_by_line(path, text, message):
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        tables.read(path)


@pytest.mark.parametrize("at", [0, 5])
def test_a_row_of_one_phrase_and_empty_fields_is_data(path, at):
    rows = [row[:3] for row in BODY]
    rows.insert(at, ["North Depot", "", ""])
    table = tables.read(padded_csv(path, [HEADER[:3], *rows]))
    assert (table.rows, table.notes) == (13, [])
    assert [table.cells(name)[at].as_py() for name in table.names] == ["North Depot", None, None]


def test_a_very_long_field_is_read(path):
    rows = [HEADER, ["x" * 200_000, *BODY[0][1:]], *BODY]
    assert len(tables.read(padded_csv(path, rows)).values("shop")[0]) == 200_000


NOTES = {
    "after a gap": [[], ["Source:", "CRM export"], ["Checked by", "Ann", "on Monday"]],
    "summaries": [[], ["Rows", 12], [], ["Mean", 7.0]],
    "no gap": [["Note:", "prices in euros"], [None, "ask the shop", "for more"]],
    "every column": [[], ["Notes", "see the", "other sheet", "for details"]],
    "below totals": [["Total", 84, None, 6], [], ["Source:", "CRM export"]],
}


@pytest.mark.parametrize("copies", [1, 30])
@pytest.mark.parametrize("save", [workbook, padded_csv])
@pytest.mark.parametrize("notes", NOTES)
def test_notes_below_a_table_are_skipped_and_reported(path, save, notes, copies):
    table = tables.read(save(path, [HEADER, *BODY * copies, *NOTES[notes]]))
    assert list(table.numbers("price", "price")) == [row[1] for row in BODY] * copies
    assert "below the table" in table.notes[0]


@pytest.mark.parametrize(
    "last", [[[], ["s1", None, "a", 1]], [["New Shop", 2.5, None, None]], [[], ["s9", 2.5, "c", 1]]]
)
def test_a_last_row_with_gaps_or_new_values_is_data(path, last):
    assert tables.read(workbook(path, [HEADER, *BODY, *last])).rows == 13


def test_total_is_data_where_another_row_has_that_word(path):
    total = ["Total", 2.5, "a", 1]
    table = tables.read(padded_csv(path, [HEADER, *BODY * 30, total, *BODY * 30, total]))
    assert (table.rows, table.notes) == (722, [])


@pytest.mark.parametrize(
    "kind",
    [pa.binary(), pa.large_binary(), pa.binary(1), pa.dictionary(pa.int32(), pa.binary())],
    ids=str,
)
def test_bytes_in_parquet_are_text(path, kind):
    columns = {"action": pa.array([b"b", b"a"], kind), "hash": [b"\xff\x01", b""]}
    pq.write_table(pa.table(columns), path)
    table = tables.read(path)
    assert tables.labels(table, "action", "action")[1] == ["a", "b"]
    assert table.values("hash") == ["\\xff\x01", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("word", ["£3", "Ñ", "±5 µg/m³", "“x”", "Größe"])
def test_a_short_file_of_symbols_is_decoded_rightly(path, word, encoding):
    path.write_bytes(f"{word};n\n{word};1\nx;2\n".encode(encoding))
    assert tables.read(path, wanted=["n"]).values(word) == [word, "x"]


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_is_not_judged_on_half_a_character(path, shift):
    path.write_text("x" * shift + "a,b\n" + ("東京" * 40 + ",1\n") * 700, encoding="utf-8")
    assert tables.read(path).form[-1] == "utf-8"


def test_plain_ascii_is_reported_as_utf8(path):
    assert tables.read(padded_csv(path, [HEADER, *BODY])).form[-1] == "utf-8"


ODD_LINES = [
    *("", ",,,", "# a comment", "# a padded comment,,,", ",".join(HEADER), "s1,2.5,a,1,,"),
    *(
        's1,2.5,a,"two\nlines"',
        '"a, ""b""",2.5,a,1',
        's1, 2.5, "a, b", 1',
        "s1,,,",
        '5" nail,2,a,1',
    ),
]


@pytest.mark.parametrize("end", ["", "Total,9,,4", "\nSource:,CRM export,,", "(600 rows)"])
@pytest.mark.parametrize("odd", ODD_LINES)
def test_arrow_and_the_csv_module_read_a_long_body_alike(path, monkeypatch, odd, end):
    lines = [",".join(map(str, row)) for row in (HEADER, *BODY * 70)]
    for at in (300, 333, 334, 335, 336, 700):
        lines.insert(at, odd)
    path.write_text("\n".join([*lines, end]))
    monkeypatch.setattr(_lines, "CHUNK", 3600)

    def read():
        table = tables.read(path)
        cells = [table.cells(name).to_pylist() for name in table.names]
        return cells, table.notes, [table.where(row) for row in range(0, table.rows, 97)]

    found = read()
    monkeypatch.setattr(_delimited, "_plain", lambda chunk, separator: None)
    assert found == read()


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_streamed_and_its_damage_is_found(path, monkeypatch, indent):
    monkeypatch.setattr(_lines, "CHUNK", 70)
    monkeypatch.setattr(_lines, "LONGEST", 150)
    text = json.dumps([{"a": row, "b": "],["} for row in range(100)], indent=indent)
    path.write_text(text)
    assert tables.read(path).values("a") == list(range(100))
    for damaged in (text[:-1], text + "x", text.replace("50,", "50"), text[:-20]):
        path.write_text(damaged)
        with pytest.raises(ValueError, match="not JSON"):
            tables.read(path)


@pytest.mark.parametrize("start", ["", "a,b\n1,2\n", '{"a": "', '[{"a": "'])
def test_an_endless_line_is_refused_at_the_limit(path, start):
    path.write_bytes(gzip.compress(start.encode() + b"x" * 40_000_000, 1))
    with pytest.raises(ValueError, match="too long; expected at most 16,000,000 characters"):
        tables.read(path)


def test_a_small_workbook_that_would_fill_the_memory_is_refused(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ALL50000"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="unpacks to more than 1,200 MB"):
        tables.read(path)


def test_a_workbooks_text_counts_each_time_that_it_is_used(path, monkeypatch):
    monkeypatch.setattr(_workbook, "_MOST_BYTES", 50_000_000)
    assert tables.read(workbook(path, [HEADER, *BODY])).rows == 12
    with zipfile.ZipFile(workbook(path, [HEADER, *[["x" * 30_000, 1, "a", 1]] * 2000])) as archive:
        assert sum(member.compress_size for member in archive.infolist()) < 1_000_000
    with pytest.raises(ValueError, match="unpacks to more than 50 MB"):
        tables.read(path)


@pytest.mark.parametrize("save", [padded_csv, json_lines, parquet])
def test_heavy_rows_come_fewer_at_a_time(path, monkeypatch, save):
    monkeypatch.setattr(_spool, "_BYTES_AT_ONCE", 300_000)
    save(path, [["note", "n"], *([f"{row % 2}" + "x" * 999, row] for row in range(2000))])
    path.write_bytes(gzip.compress(path.read_bytes()))
    table = tables.read(path, wanted=["note", "n"])
    assert 200 < table.sample.rows == next(table.parts()).rows <= 300
    assert list(table.numbers("n", "n")) == list(range(2000))


def test_a_windows_file_is_known_by_an_accent_after_a_long_run_of_ascii(path):
    for shift in range(2):
        text = "a,b\n" + "x,1\n" * (4 * 16_384 - 2) + "x" * (3 + shift) + "é,2\n"
        for encoding in ("cp1252", "utf-8"):
            path.write_bytes(text.encode(encoding))
            assert tables.read(path).values("a")[-1].endswith("xé")


def test_an_accent_past_what_chardet_is_shown_is_utf8_or_needs_the_flag(path, monkeypatch):
    monkeypatch.setattr(_sources, "_ENCODING_BYTES", 100)
    text = "a,b\n" + "x,1\n" * 50 + "é,2\n"
    path.write_bytes(text.encode())
    assert tables.read(path).values("a")[-1] == "é"
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(ValueError, match=r"not text in utf-8.*--encoding"):
        tables.read(path)
    assert tables.read(path, tables.Options(encoding="cp1252")).values("a")[-1] == "é"


@pytest.mark.parametrize("encoding", [None, "utf-8"])
@pytest.mark.parametrize(
    ("text", "copies"), [("a,b\n1,2\n3,4\n", 2), ('{"a": 1}\n{"a": 3}\n', 2), ('[{"a": 1}]', 1)]
)
def test_byte_order_marks_are_dropped_even_where_files_were_joined(path, text, copies, encoding):
    path.write_bytes(text.encode("utf-8-sig") * copies)
    table = tables.read(path, tables.Options(encoding=encoding))
    assert list(table.numbers("a", "a")) == [1, 3][:copies] * copies


HEAVY = "x" * 10_000
LATE_WEIGHT = {
    "repeated text": lambda row: HEAVY,
    "distinct text": lambda row: f"{row}{HEAVY}",
    "tags": lambda row: [HEAVY],
    "zeros": lambda row: [0.0] * 1250,
    "nested text": lambda row: {"inner": HEAVY},
}


@pytest.mark.parametrize("group", [500, 5000])
@pytest.mark.parametrize("kind", [*LATE_WEIGHT, "categories"])
def test_parquet_rows_that_get_heavy_far_down_come_fewer_at_a_time(path, monkeypatch, kind, group):
    monkeypatch.setattr(_spool, "_BYTES_AT_ONCE", 1_000_000)
    cells = pa.array([None] * 3000 + list(map(LATE_WEIGHT.get(kind, lambda _: HEAVY), range(2000))))
    cells = cells.dictionary_encode() if kind == "categories" else cells
    pq.write_table(pa.table({"note": cells, "n": range(5000)}), path, row_group_size=group)
    table = tables.read(path)
    assert 80 < table.sample.rows == next(table.parts()).rows <= 110
    assert list(table.numbers("n", "n")) == list(range(5000))


def test_one_long_cell_in_parquet_does_not_shrink_the_sample(path):
    pq.write_table(pa.table({"note": ["x" * 1_000_000, *"ab" * 2500]}), path)
    assert tables.read(path).sample.rows == 5001


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(
    "units", [["", "EUR"], ["-", "$"], ["", "$", "-"], ["", "-", "-"], ["text", "EUR", "kg"]]
)
def test_a_row_of_units_is_skipped_above_any_number_of_columns(path, units, rows):
    body = [["hat", 12.5, 1], ["bag", 30, 2], ["cap", 7, 3]][:rows]
    lines = [row[: len(units)] for row in (["id", "price", "weight"], units, *body)]
    table = tables.read(padded_csv(path, lines), wanted=["id"])
    assert table.values("id") == [row[0] for row in body]
    assert "line 2 as units" in table.notes[0]


@pytest.mark.parametrize(
    "first",
    [
        *(["c0", "new", "-", "-"], ["c0", "new", "None", "None"], ["c0", "new", "lots", ""]),
        *(["c0", "free", "lots", "few"], ["c0", "new", "unknown", "unknown"], ["", "", "-", ""]),
    ],
)
def test_a_first_row_that_lacks_its_numbers_is_data(path, first):
    lines = [["who", "plan", "age", "visits"], first, *([f"c{n}", "free", n, n] for n in range(9))]
    table = tables.read(padded_csv(path, lines), tables.Options(missing="unknown"), ["who"])
    assert (table.rows, table.notes) == (10, [])


@pytest.mark.parametrize("text", ["age,visits\n1,2\n,\n3,4\n,\n", 'age\n1\n""\n3\n\n'])
def test_an_empty_row_among_the_data_is_reported(path, text):
    path.write_text(text)
    assert tables.read(path, wanted=["age"]).notes == [
        "skipped empty rows among the data, from line 3"
    ]


def test_lists_that_a_policy_learned_as_categories_stay_categories(path):
    cells = ['["a"]', "[]", '["a", "b"]']
    table = tables.read(
        padded_csv(path, [["tags", "n"], *([cell, 1] for cell in cells)]), None, ["n"]
    )
    assert list(tables.known_context(table, [], {"tags": cells[:2]}).frame.tags) == cells


@pytest.mark.parametrize("cells", [[1.5, 2.0], [True, False], ["1.0", "true", "beta"]])
def test_a_policy_that_lists_no_categories_gets_them_as_they_were_fitted(cells):
    table = tables.read(pd.DataFrame({"x": cells}), tables.Options(categorical="x"))
    fitted = tables.context(table, []).frame.x
    assert list(tables.known_context(table, [], {"x": ()}).frame.x) == list(fitted)


def test_single_values_among_lists_stay_what_they_are(path):
    ages = [30, [31, 32], "unknown", [40]]
    for save in (json_lines, padded_csv):
        table = tables.read(save(path, [["age", "n"], *([age, 1] for age in ages)]), wanted=["age"])
        for features in (tables.context(table, []), tables.known_context(table, [], {"age": None})):
            assert list(features.frame.age) == ages


def test_a_delta_lake_folder_is_refused_by_name(tmp_path):
    parquet(tmp_path / "part-0.parquet", [HEADER, *BODY])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta Lake"):
        tables.read(tmp_path)


@pytest.mark.parametrize("copies", [1, 200])
@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize("name", ["name", "Offer name"])
def test_a_list_of_names_with_spaces_is_one_column(path, name, separator, copies):
    path.write_text(f"{name}\n" + 'red hat\nblue scarf\n\n"coat, long"\n' * copies)
    table = tables.read(path, tables.Options(separator=separator), wanted=["item"])
    assert table.values(name) == ["red hat", "blue scarf", "coat, long"] * copies


def test_a_column_of_json_objects_gives_their_fields(path):
    cells = [{"country": "no", "year": 1990}, {"country": "pt", "year": 2001}]
    table = tables.read(
        padded_csv(path, [["who", "n"], *([json.dumps(c), 1] for c in cells)]), wanted=["who", "n"]
    )
    assert list(tables.context(table, ["n"]).frame.who) == cells


WORDS = ["2025-01", "2025-02", None] * 2
VIEWS = pa.array(WORDS, pa.string_view())


@pytest.mark.parametrize(
    "frame",
    [
        pa.table({"x": VIEWS}),
        pa.table({"x": VIEWS.cast(pa.binary_view())}),
        pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(VIEWS)}),
        pd.DataFrame({"x": pd.PeriodIndex(WORDS, freq="M")}),
        pl.DataFrame({"x": WORDS}).cast(pl.Binary),
    ],
    ids=["views", "binary views", "views in pandas", "periods", "binary in Polars"],
)
def test_less_usual_types_of_text_are_read(frame):
    assert list(tables.context(tables.read(frame), []).frame.x.cat.codes) == [0, 1, -1] * 2


def test_the_widest_integers_of_polars_are_read():
    frame = pl.DataFrame({"x": [2**100, 7, 7]}, {"x": pl.Int128})
    assert list(tables.read(frame).numbers("x", "x")) == [2.0**100, 7, 7]
