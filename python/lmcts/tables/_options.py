"""What a user can say about a table, where the reader would otherwise work it out."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lmcts._core import checks

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "bar": "|"}


@dataclass
class Options:
    """Each field is a command-line flag of the same name. None leaves it to the reader."""

    exclude: Sequence[str | int] = ()
    include: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    missing: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name in ("exclude", "include", "categorical", "missing"):
            setattr(self, name, _texts(name, getattr(self, name)))
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n':
                raise ValueError(
                    f"separator is {self.separator!r}; expected one character, 'tab' or 'space'"
                )
        if self.decimal is not None:
            checks.one_of("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(
                    f"encoding is {self.encoding!r}; expected a name such as utf-8 or cp1251"
                ) from None
        if self.header is not None:
            checks.flag("header", self.header)
        checks.integer("skip_lines", self.skip_lines, lowest=0)


def _texts(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str | int):
        return (str(value),)
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} is {value!r}; expected a list of names")
    return tuple(map(str, value))
