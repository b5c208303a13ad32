"""The Python face of the native schema, which turns raw contexts into rows of numbers."""

from lmcts._features.contexts import Contexts, as_contexts
from lmcts._features.schema import Merge, Name, Schema, column_names
from lmcts._features.values import simplify
from lmcts_native._features import RARE_COLUMN, loose_hash, names_identifiers

__all__ = [
    "RARE_COLUMN",
    "Contexts",
    "Merge",
    "Name",
    "Schema",
    "as_contexts",
    "column_names",
    "loose_hash",
    "names_identifiers",
    "simplify",
]
