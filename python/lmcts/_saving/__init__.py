"""Saved files and pickles. docs/format.md describes them."""

from lmcts._saving.fields import Fields, read_fields, write_fields
from lmcts._saving.stored import Stored, load

__all__ = ["Fields", "Stored", "load", "read_fields", "write_fields"]
