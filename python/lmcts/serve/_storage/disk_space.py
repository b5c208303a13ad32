"""Keeps SQLite from filling its disk, since deleting events needs some room too.

The file may not grow into a reserve of free space. In case another program takes that, a ballast
file holds half as much again, and is given up when the disk is nearly full.
"""

import os
import resource
import shutil
from contextlib import suppress
from pathlib import Path

_RESERVE = 32 * 2**20
"""In bytes. On a small disk it is a quarter of the disk."""


def _free_and_reserve(database: str) -> tuple[int, int]:
    usage = shutil.disk_usage(os.path.dirname(database))
    return usage.free, min(_RESERVE, usage.total // 4)


def largest_size(database: str, share: float) -> int:
    """The size in bytes that leaves this share of the reserve."""
    free, reserve = _free_and_reserve(database)
    largest = os.stat(database).st_size + free - share * reserve
    if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
        largest = min(largest, limit - share * min(_RESERVE, limit / 4))
    return int(largest)


def adjust_ballast(database: str) -> None:
    ballast = Path(f"{database}-ballast")
    free, reserve = _free_and_reserve(database)
    if free < reserve / 2:
        ballast.unlink(missing_ok=True)
    elif free > 2 * reserve and not ballast.exists():
        with suppress(OSError), ballast.open("wb") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, reserve // 2)
            else:
                file.write(bytes(reserve // 2))
