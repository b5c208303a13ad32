"""The Python face of the native schema, which turns raw contexts into rows of numbers."""

from lmcts._features.contexts import Contexts, as_contexts
from lmcts._features.schema import Merge, Name, Schema, warn_of_mixed

__all__ = ["Contexts", "Merge", "Name", "Schema", "as_contexts", "warn_of_mixed"]
