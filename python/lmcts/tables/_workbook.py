"""Excel and OpenDocument workbooks."""

import pickle
import sys
from collections.abc import Collection
from functools import partial
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any

from lmcts.tables import _cells, _header
from lmcts.tables._grid import Grid
from lmcts.tables._options import Options
from lmcts.tables._output import listed, quoted
from lmcts.tables._spool import Spool

_PROGRAM = str(Path(__file__).with_name("_unpacking.py"))
_MOST_BYTES = 1_200_000_000


def read(file: IO[bytes], options: Options, wanted: Collection[str], spool: Spool[Any]) -> Grid:
    command = [sys.executable, "-P", _PROGRAM, str(_MOST_BYTES)]
    child: Any = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        with child:
            pickle.dump(file.read(_MOST_BYTES // 4), child.stdin)
            child.stdin.flush()
            if isinstance(sheets := pickle.load(child.stdout), str):
                raise ValueError(
                    f"it is no workbook that can be opened ({sheets}); unpack it if it is a zip "
                    "archive"
                )
            pickle.dump(index := _chosen(sheets, options.sheet), child.stdin)
            child.stdin.flush()
            numbered = enumerate(iter(partial(pickle.load, child.stdout), None), 1)
            rows = islice(numbered, options.skip_lines, None)
            cells = ((line, list(map(_cell, row))) for line, row in rows)
            grid = _header.from_rows(cells, options, wanted, spool, typed=True)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        raise ValueError(
            f"it is damaged, or unpacks to more than {_MOST_BYTES / 1e6:,.0f} MB, which is the "
            "limit for a workbook. Save its table as CSV or Parquet"
        ) from None
    grid.form.insert(0, f"sheet {quoted(sheets[index][0])}")
    return grid


def _cell(value: object) -> str:
    text = _cells.as_text(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return text
    stored = _header.Stored(text)
    stored.number = float(value)
    return stored


def _chosen(sheets: list[tuple[str, int]], asked: str | None) -> int:
    """Of these names and numbers of cells: the one asked for, or the only one that is no note."""
    if not (filled := {name: size for name, size in sheets if size}):
        raise ValueError("it is empty; expected a table")
    if asked is None:
        chosen = [pair for pair in sheets if pair[1] >= min(100, max(filled.values()) / 5)]
    else:
        chosen = [pair for pair in filled.items() if pair[0].casefold() == asked.casefold()]
    if len(chosen) != 1:
        raise ValueError(f"it has the sheets {listed(list(filled))}; choose one with --sheet")
    return sheets.index(chosen[0])
