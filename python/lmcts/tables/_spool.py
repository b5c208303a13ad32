"""Values put aside in a file without a name, so that memory does not grow with a long log."""

import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

_BYTES_IN_MEMORY = 8 << 20
_BYTES_AT_ONCE = 48e6
_ROWS_AVERAGED = 256


def rows_that_fit(row_bytes: float) -> int:
    """How many rows of this size may be in memory at once."""
    return max(1, int(_BYTES_AT_ONCE / max(row_bytes, 1)))


class RowSize:
    """The `most` bytes that rows take, as a moving average that one long row hardly moves."""

    def __init__(self) -> None:
        self.most = self._mean = 0.0

    def add(self, size: int, rows: int) -> None:
        self._mean += (size - self._mean * rows) / max(rows, _ROWS_AVERAGED)
        self.most = max(self.most, self._mean)


class Spool(Generic[T]):
    """A list that only grows. `offsets` says where in the file each value starts."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.offsets = array("q")
        for value in values:
            self.append(value)

    def __len__(self) -> int:
        return len(self.offsets)

    def append(self, value: T) -> int:
        """Returns the bytes that it takes."""
        self.offsets.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return self._file.tell() - self.offsets[-1]

    def __getitem__(self, index: int) -> T:
        with self._lock:
            self._file.seek(self.offsets[index])
            value: T = pickle.load(self._file)
        return value

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))
