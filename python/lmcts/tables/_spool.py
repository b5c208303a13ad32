"""Values put aside in a file without a name, so that memory does not grow with a long log."""

import os
import pickle
import tempfile
import threading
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
        self._lock = threading.Lock()
        self._offsets: dict[int, int] = {}
        for value in values:
            self.append(value)

    def __len__(self) -> int:
        return len(self._offsets)

    def append(self, value: T) -> int:
        """Returns its number."""
        self[len(self)] = value
        return len(self) - 1

    def __setitem__(self, number: int, value: T) -> None:
        self._offsets[number] = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, number: int) -> T:
        with self._lock:
            self._file.seek(self._offsets[number])
            value: T = pickle.load(self._file)
        return value

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, sorted(self._offsets))
