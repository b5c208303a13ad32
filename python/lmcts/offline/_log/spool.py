"""Parts of a long log, kept in a temporary file so that memory does not grow with the log."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_BYTES_IN_MEMORY = 8 << 20


class Spool(Generic[T]):
    """Values by number, which come back in that order however they were put in."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[int, int] = {}
        for number, value in enumerate(values):
            self[number] = value

    def __len__(self) -> int:
        return len(self._offsets)

    def __setitem__(self, number: int, value: T) -> None:
        self._offsets[number] = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, number: int) -> T:
        self._file.seek(self._offsets[number])
        value: T = pickle.load(self._file)
        return value

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, sorted(self._offsets))
