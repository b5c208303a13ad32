"""The one way that files are replaced."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that takes the file's place in one step, if the block ends without an error.

    A file keeps its permissions, and the draft's are never wider.
    """
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: its folder does not exist")
    if path.is_dir():
        raise IsADirectoryError(f"cannot save to {path}: it is a folder")
    kept = stat.S_IMODE(path.stat().st_mode) if path.is_file() else None
    mode = 0o666 if kept is None else kept
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if kept is not None:
            draft.chmod(kept)  # The umask may have narrowed it.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
