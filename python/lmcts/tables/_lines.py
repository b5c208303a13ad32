"""Text a line or a chunk at a time, within limits, so that no small gzip file fills the memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

T = TypeVar("T")

LONGEST = 16_000_000
CHUNK = 4_000_000
_MARK = "\ufeff"  # Files that were joined end to end each bring a byte-order mark.


class Lines:
    """A file from its start, less its first `skip` lines. `count` is how many have been read."""

    def __init__(self, file: IO[str], skip: int) -> None:
        self._file, self.count = file, 0
        file.seek(0)
        while self.count < skip and self.read():
            pass

    def characters(self, size: int) -> str:
        """Their lines are not counted."""
        return self._file.read(size).replace(_MARK, "")

    def read(self, size: int = 0) -> str:
        """So many characters, and the rest of the line."""
        text = self.characters(size) + (rest := self._file.readline(LONGEST + 1)).replace(_MARK, "")
        self.count += text.count("\n", 0, -1) + bool(text)
        if len(rest) > LONGEST:
            raise ValueError(
                f"line {self.count} is too long; expected at most {LONGEST:,} characters"
            )
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def filled(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        return ((self.count, text) for text in self if not text.isspace())


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """A few megabytes at a time, so that Python's objects never pile up."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) > CHUNK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
