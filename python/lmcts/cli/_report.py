"""The folder of figures that `evaluate` and `explain` write."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lmcts._core.atomic import replacing
from lmcts._core.display import terminal_text
from lmcts.cli._flags import require_folder
from lmcts.cli._reading import input_at, tell


def require(out: Path | None, names: Sequence[str], inputs: list[Path], items: str | None) -> None:
    """Refuse, before any work, a folder in which these files cannot or must not be written."""
    require_folder(out)
    for file in [out / name for name in names] if out else []:
        if input_at(file, inputs, items):
            raise ValueError(f"--out is {out}, where an input would be replaced; expected another")
        if file.is_dir():
            raise ValueError(f"--out is {out}, where {file.name} is a folder; expected another")


@contextmanager
def writing(out: Path, names: Sequence[str]) -> Iterator[list[Path]]:
    """Gives a path to write each file to. None in `out` is replaced before all are whole."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as drafts:
        yield (made := [Path(scratch, name) for name in names])
        out.mkdir(parents=True, exist_ok=True)
        for file in made:
            draft = drafts.enter_context(replacing(out / file.name))
            draft.write(file.read_bytes())
            draft.flush()
            os.fsync(draft.fileno())  # A full disk may show only here.
    tell([terminal_text(f"Wrote {', '.join(names)} to {out}")])
