"""The one reader of users' tables, behind every command. Nothing here is public."""

from lmcts._core.display import plot_label, terminal_text
from lmcts.tables._cells import TRUTHS, as_category
from lmcts.tables._context import Context, context, known_context, named, report, source_name
from lmcts.tables._events import Event, Events
from lmcts.tables._grid import MAX_COLUMNS
from lmcts.tables._json import flattened
from lmcts.tables._labels import Labels, label_set, labels, spellings
from lmcts.tables._lists import Offers, items
from lmcts.tables._options import Options
from lmcts.tables._output import counted, listed, quoted, write_csv
from lmcts.tables._sources import read, scan
from lmcts.tables._spool import Spool
from lmcts.tables._table import MAX_ACTIONS, Table
from lmcts.tables._writing import column, require_writable, stored, stored_type, write_parts

__all__ = [
    "MAX_ACTIONS",
    "MAX_COLUMNS",
    "TRUTHS",
    "Context",
    "Event",
    "Events",
    "Labels",
    "Offers",
    "Options",
    "Spool",
    "Table",
    "as_category",
    "column",
    "context",
    "counted",
    "flattened",
    "items",
    "known_context",
    "label_set",
    "labels",
    "listed",
    "named",
    "plot_label",
    "quoted",
    "read",
    "report",
    "require_writable",
    "scan",
    "source_name",
    "spellings",
    "stored",
    "stored_type",
    "terminal_text",
    "write_csv",
    "write_parts",
]
