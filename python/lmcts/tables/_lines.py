"""Limits on lines of text, so that a small compressed file cannot fill the memory."""

from collections.abc import Iterable, Iterator

LONGEST = 16_000_000
_LONGEST_ON_AVERAGE = 100_000
_CHUNK = 4_000_000


def bounded(lines: Iterable[str], first: int) -> Iterator[str]:
    room = LONGEST
    for line, text in enumerate(lines, first):
        if (room := room - len(text)) < 0:
            raise ValueError(
                f"line {line} is too long; expected at most {LONGEST:,} characters in a line, "
                f"and {_LONGEST_ON_AVERAGE:,} on average"
            )
        room = LONGEST if room > LONGEST - _LONGEST_ON_AVERAGE else room + _LONGEST_ON_AVERAGE
        yield text


def chunk(lines: Iterator[str]) -> list[str]:
    """The next few megabytes."""
    taken, size = [], 0
    for text in lines:
        taken.append(text)
        if (size := size + len(text) + 16) > _CHUNK:
            break
    return taken
