"""Opens files, folders and data frames. A file's format is told from its contents, not its name."""

import gzip
import io
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import chardet
import pyarrow as pa

from lmcts.tables import (
    _arff,
    _delimited,
    _frames,
    _json,
    _lines,
    _parquet,
    _vw_fields,
    _vw_json,
    _vw_text,
    _workbook,
)
from lmcts.tables._events import Events
from lmcts.tables._grid import Grid
from lmcts.tables._header import HEAD_ROWS
from lmcts.tables._options import Options
from lmcts.tables._output import counted, reading
from lmcts.tables._spool import Spool
from lmcts.tables._table import Table

_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["ascii", "utf-8", "cp1252", *_WIDE]
_ENCODING_BYTES = 32_000_000
_MOST_BLANK_LINES = 100_000


def scan(
    source: Any, options: Options | None = None, wanted: Iterable[object] = ()
) -> Table | Events:
    """Open a table or a log. Its rows are checked, and are not held in memory.

    Args:
        source: A path to a file or to a folder of Parquet files, a list of such paths, or a
            pandas or Polars frame, which is left unchanged.
        options: What the user has said about it.
        wanted: Names of columns that the user expects. They help to find the header.
    """
    options = options or Options()
    paths = source if isinstance(source, list | tuple) else [source]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        with reading(_frames.SOURCE):
            grid = _frames.read(source)
        return Table(_frames.SOURCE, [grid], options)
    first, *more = names = [os.fspath(path) for path in paths]
    title = f"{first} and {counted(len(more), 'more file')}" if more else first
    files = _Files(Events(title, options), [str(name) for name in wanted if name is not None])
    for name in names:
        with reading(name):
            files.add(name)
    if files.grids:
        return Table(title, files.grids, options)
    log = files.log
    if not log.rows:
        raise ValueError(
            f"cannot read {title}: it is a Vowpal Wabbit log ({log.form[0]}) with no labels to "
            "learn from; expected decisions with an action, a cost and a probability"
            + "".join(f"; {note}" for note in log.notes)
        )
    return log.finished() if log.form[0] == _vw_json.DSJSON else _vw_fields.finished(log)


def read(source: Any, options: Options | None = None, wanted: Iterable[object] = ()) -> Table:
    """Like `scan`, where only a table will do."""
    found = scan(source, options, wanted)
    if isinstance(found, Events):
        raise ValueError(
            f"{found.source} is a log of decisions among items ({found.form[0]}); "
            "expected a table. `lmcts evaluate` and `lmcts fit` take such a log"
        )
    return found


class _Files:
    """Gathers tables in `grids`, or else decisions in `log`."""

    def __init__(self, log: Events, wanted: list[str]) -> None:
        self.log, self._options, self._wanted, self._spool = log, log.options, wanted, Spool[Any]()
        self.grids: list[Grid] = []
        self._paths: set[Path] = set()
        self._kinds: dict[str, str] = {}

    def add(self, name: str) -> None:
        path = Path(name).expanduser()
        if path.resolve() in self._paths:
            raise ValueError("it is given twice; expected each file once")
        self._paths.add(path.resolve())
        if path.is_dir():
            self.grids += _parquet.read_folder(path)
            found = None
        elif isinstance(found := self._file(name, path), Grid):
            found.source = name
            self.grids.append(found)
        else:
            self.log.form = list(dict.fromkeys(self.log.form + found))
        self._kinds.setdefault(found[0] if isinstance(found, list) else "a table", name)
        if len(self._kinds) > 1:
            both = " and ".join(f"{file} is {kind}" for kind, file in self._kinds.items())
            raise ValueError(f"{both}; expected files of one kind")

    def _file(self, name: str, path: Path) -> Grid | list[str]:
        """Its table, or the form of its decisions."""
        with ExitStack() as stack:
            file = opened = cast(IO[bytes], stack.enter_context(path.open("rb")))
            if not file.seekable():  # A pipe.
                file = stack.enter_context(_copy(file))
            if _starts_with(file, b"\x1f\x8b"):
                file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
            if _starts_with(file, b"PAR1"):
                if file is opened:
                    return _parquet.File(path.absolute(), {})
                grid = _parquet.File(pa.PythonFile(stack.enter_context(_copy(file)), "r"), {})
                weakref.finalize(grid, stack.pop_all().close)
                return grid
            if _starts_with(file, b"PK\x03\x04") or _starts_with(file, b"\xd0\xcf\x11\xe0"):
                return _workbook.read(file, self._options, self._wanted, self._spool)
            encoding = self._options.encoding or _encoding(file)
            try:
                found = self._text(name, stack.enter_context(io.TextIOWrapper(file, encoding)))
            except UnicodeDecodeError as error:
                raise ValueError(
                    f"it is not text in {encoding} ({error}); expected CSV, TSV, JSON Lines, ARFF, "
                    "a Vowpal Wabbit log, Parquet or Excel. If it is text, give --encoding"
                ) from None
            (found.form if isinstance(found, Grid) else found).append(encoding)
            return found

    def _text(self, name: str, file: IO[str]) -> Grid | list[str]:
        skip = self._options.skip_lines
        if re.match(r"\s*\[\s*\{", _lines.Lines(file, skip).characters(_MOST_BLANK_LINES)):
            return _json.read_array(_lines.Lines(file, skip), self._spool)
        head, sample, size = list[str](), list[str](), 0
        for line in islice(_lines.Lines(file, skip), _MOST_BLANK_LINES):
            head.append(line)
            if line.strip() and not line.startswith("%"):
                sample.append(line)
            if len(sample) == HEAD_ROWS or (size := size + len(line)) > 2 * _lines.LONGEST:
                break
        lines = _lines.Lines(file, skip)
        if "".join(sample[:1]).lstrip().lower().startswith("@relation"):
            return _arff.read(lines.filled(), self._spool)
        if _vw_json.recognises(sample):
            return [_vw_json.read(name, lines.filled(), self.log)]
        if any(re.match(r'\s*\{\s*("|$)', line) for line in sample[:3]):
            return _json.read_lines(lines.filled(), self._spool)
        if self._options.separator is None and _vw_text.recognises(sample):
            return [_vw_text.read(name, head, enumerate(lines, skip + 1), self.log)]
        return _delimited.read(lines, sample, self._options, self._wanted, self._spool)


def _encoding(file: IO[bytes]) -> str:
    """UTF-8, unless chardet names another from the file's start."""
    start = file.read(_ENCODING_BYTES + 1)
    found = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"]).lower()


def _copy(file: IO[bytes]) -> IO[bytes]:
    """One that can be read in any order."""
    shutil.copyfileobj(file, copy := tempfile.TemporaryFile())  # noqa: SIM115
    return copy


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    file.seek(0)
    start = file.read(len(magic))
    file.seek(0)
    return start == magic
