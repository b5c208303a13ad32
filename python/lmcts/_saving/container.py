"""The file: a zip of JSON and plain arrays."""

import json
import zipfile
import zlib
from enum import Enum
from typing import Any, BinaryIO

import numpy as np

from lmcts._core.catalogue import name_of
from lmcts._core.types import State

FORMAT_VERSION = 3

_MANIFEST = "lmcts.json"
_ARRAY = "$array"


def split(value: Any, arrays: list[Any]) -> Any:
    """A copy of `value` fit for JSON, whose arrays are copied to the end of `arrays`."""
    if isinstance(value, np.ndarray):
        arrays.append(value.copy(order="K"))
        return {_ARRAY: len(arrays) - 1}
    if isinstance(value, dict):
        return {key: split(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [split(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def join(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, dict):
        if _ARRAY in value:
            return arrays[value[_ARRAY]]
        return {key: join(item, arrays) for key, item in value.items()}
    return [join(item, arrays) for item in value] if isinstance(value, list) else value


def require_known(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, from a newer lmcts; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade lmcts to open it"
        )


def write(file: BinaryIO, kind: str, state: State, arrays: list[Any]) -> None:
    manifest = {"format_version": FORMAT_VERSION, "class": kind, "state": state}
    text = json.dumps(manifest | {"arrays": len(arrays)}, default=_as_json)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, text)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _as_json(value: Enum | type) -> Any:
    """A `Bandit`'s actions may be enums, and its model is a class."""
    return value.value if isinstance(value, Enum) else name_of(value)


def read(file: BinaryIO, source: object) -> tuple[State, list[Any]]:
    """The manifest and the arrays."""
    damage = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
    try:
        with zipfile.ZipFile(file) as archive:
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"{member} fails its checksum")
            manifest = json.loads(archive.read(_MANIFEST))
            version = manifest["format_version"]
            if type(version) is not int or version < 1:
                raise ValueError(f"its format version is {version!r}")
            count = manifest["arrays"] if version <= FORMAT_VERSION else 0
            arrays = [
                np.load(archive.open(f"{index}.npy"), allow_pickle=False) for index in range(count)
            ]
    except (*damage, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{source} is damaged or is not a saved lmcts agent: {error}") from error
    require_known(version, source)
    return manifest, arrays
