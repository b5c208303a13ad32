"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from lmcts.tables import _cells, _grid
from lmcts.tables._options import Options
from lmcts.tables._output import listed, quoted
from lmcts.tables._spool import Spool
from lmcts.tables._storage import Grid, require_unpacked_size, require_width


def read(file: IO[bytes], options: Options, wanted: Collection[str], spool: Spool[Any]) -> Grid:
    require_unpacked_size(file.seek(0, 2))
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(file) as archive:
        require_unpacked_size(sum(member.file_size for member in archive.infolist()))
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except CalamineError as error:
        raise ValueError(
            f"it is no workbook that can be opened ({error}); unpack it if it is a zip archive"
        ) from None
    sheet = _sheet([sheet for sheet in sheets if sheet.height], options.sheet)
    require_width(sheet.width)
    numbered = islice(enumerate(sheet.iter_rows(), 1), options.skip_lines, None)
    rows = ((line, list(map(_cell, row))) for line, row in numbered)
    grid = _grid.from_rows(rows, options.header, wanted, spool, typed=True)
    grid.form.insert(0, f"sheet {quoted(sheet.name)}")
    return grid


def _cell(value: object) -> str:
    text = _cells.as_text(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return text
    stored = _grid.Stored(text)
    stored.number = float(value)
    return stored


def _sheet(sheets: list[Any], asked: str | None) -> Any:
    """The sheet asked for, or the only one that is more than a few notes."""
    if not sheets:
        raise ValueError("it is empty; expected a table")
    if asked is None:
        most = max(sheet.height * sheet.width for sheet in sheets)
        chosen = [sheet for sheet in sheets if sheet.height * sheet.width >= min(100, most / 5)]
    else:
        chosen = [sheet for sheet in sheets if sheet.name.casefold() == asked.casefold()]
    if len(chosen) != 1:
        names = listed([sheet.name for sheet in sheets])
        raise ValueError(f"it has the sheets {names}; choose one with --sheet")
    return chosen[0]
