"""The one reader of users' tables, behind `run`, `fit` and `evaluate`. Nothing here is public."""

from lmcts.tables._cells import as_category
from lmcts.tables._context import MAX_CATEGORIES, Context, context, known_context, report
from lmcts.tables._grid import MAX_COLUMNS
from lmcts.tables._options import Options
from lmcts.tables._output import counted, listed, plot_label, quoted, terminal_text, write_csv
from lmcts.tables._sources import read
from lmcts.tables._table import MAX_ACTIONS, Table, spellings

__all__ = [
    "MAX_ACTIONS",
    "MAX_CATEGORIES",
    "MAX_COLUMNS",
    "Context",
    "Options",
    "Table",
    "as_category",
    "context",
    "counted",
    "known_context",
    "listed",
    "plot_label",
    "quoted",
    "read",
    "report",
    "spellings",
    "terminal_text",
    "write_csv",
]
