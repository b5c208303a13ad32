"""Opens files, folders and data frames. A file's format is told from its contents, not its name."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa

from lmcts.tables import _frames, _text, _vw_fields
from lmcts.tables._events import Events, Logged, notes_of
from lmcts.tables._options import Options
from lmcts.tables._output import counted, reading
from lmcts.tables._spool import Spool
from lmcts.tables._storage import Grid, require_unpacked_size
from lmcts.tables._table import Table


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
        with reading("the data frame"):
            grid = _frames.read(source)
        grid.source = "the data frame"
        return Table(grid.source, [grid], options)
    names = [os.fspath(path) for path in paths]
    _require_distinct(names)
    columns, spool = [str(column) for column in wanted if column is not None], Spool[Any]()
    files = [file for name in names for file in _path(name, options, columns, spool)]
    name = names[0]
    if len(names) > 1:
        name += f" and {counted(len(names) - 1, 'more file')}"
    if other := next((file for file in files if _kind(file) != _kind(files[0])), None):
        raise ValueError(
            f"{files[0].source} is {_kind(files[0])} and {other.source} is {_kind(other)}; "
            "expected files of one kind"
        )
    if isinstance(files[0], Grid):
        return Table(name, cast(list[Grid], files), options)
    return _log(name, cast(list[Logged], files), options)


def read(source: Any, options: Options | None = None, wanted: Iterable[object] = ()) -> Table:
    """Like `scan`, where only a table will do."""
    found = scan(source, options, wanted)
    if isinstance(found, Events):
        raise ValueError(
            f"{found.source} is a log of decisions among items ({found.form[0]}); "
            "expected a table. `lmcts evaluate` and `lmcts fit` take such a log"
        )
    return found


def _require_distinct(names: list[str]) -> None:
    seen = set()
    for name in names:
        if (path := Path(name).expanduser().resolve()) in seen:
            raise ValueError(f"{name} is given twice; expected each file once")
        seen.add(path)


def _kind(file: Grid | Logged) -> str:
    return "a table" if isinstance(file, Grid) else file.form[0]


def _log(name: str, logs: list[Logged], options: Options) -> Table | Events:
    if not any(log.rows for log in logs):
        raise ValueError(
            f"cannot read {name}: it is a Vowpal Wabbit log ({logs[0].form[0]}) with no labels to "
            "learn from; expected decisions with an action, a cost and a probability"
            + "".join(f"; {note}" for note in notes_of(logs))
        )
    if logs[0].form[0] == _text.DSJSON:
        return Events(name, logs, options)
    return _vw_fields.finish(name, logs, options)


def _path(
    name: str, options: Options, wanted: Collection[str], spool: Spool[Any]
) -> list[Grid] | list[Grid | Logged]:
    path = Path(name).expanduser()
    if path.is_dir():
        from lmcts.tables._parquet import read_folder

        return read_folder(path, name)
    with reading(name):
        found = _file(name, path, options, wanted, spool)
    found.source = name
    return [found]


def _file(
    name: str, path: Path, options: Options, wanted: Collection[str], spool: Spool[Any]
) -> Grid | Logged:
    with ExitStack() as stack:
        file: IO[bytes]
        file = opened = stack.enter_context(path.open("rb"))
        if not file.seekable():  # A pipe.
            file = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(opened, file)
        if _starts_with(file, b"\x1f\x8b"):
            file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
        if _starts_with(file, b"PAR1"):
            from lmcts.tables import _parquet

            return _parquet.read(path.absolute() if file is opened else _in_memory(file))
        if _starts_with(file, b"PK\x03\x04") or _starts_with(file, b"\xd0\xcf\x11\xe0"):
            from lmcts.tables import _workbook

            return _workbook.read(file, options, wanted, spool)
        return _text.read(name, file, options, wanted, spool)


def _in_memory(file: IO[bytes]) -> Any:
    content = bytearray()
    while block := file.read(1 << 20):
        content += block
        require_unpacked_size(len(content))
    return pa.py_buffer(content)


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    file.seek(0)
    start = file.read(len(magic))
    file.seek(0)
    return start == magic
