"""The posterior behind `SparseLMCTS`, as format 1 held it: five tables of numbers, row by row."""

import numpy as np

from lmcts._core.types import State
from lmcts._saving.format_1.records import Record

_TABLES = {
    "totals": "used observations typical_weight weight row_size reward_mean reward_squares "
    "error_squares update_next update_credit draw_next draw_credit",
    "features": "key mode precision linear deviation scale weight origin",
    "columns": "slot update_credit draw_credit noise step_size",
    "rows": "links predictor deviation weight reward",
    "links": "slot value",
}
_SINGLES = (
    *("features.deviation", "features.scale", "features.weight", "features.origin"),
    *("columns.noise", "links.value"),
)
_TOP_BIT = 2**31


def migrate(tables: State, seed: int) -> State:
    new = Record()
    new.add("stream", seed_high=seed >> 32, seed_low=seed & 0xFFFFFFFF)
    for table, header in _TABLES.items():
        names = header.split()
        columns = dict(zip(names, tables[table].reshape(-1, len(names)).T.copy(), strict=True))
        if table == "features":
            _swap_halves(columns)
        if table != "totals":
            new.add(table, count=len(columns[names[0]]))
        new.add(table, **columns)
    return new.fields(_SINGLES)


def _swap_halves(features: State) -> None:
    """A feature with an origin had its own key for its distance, and the top bit for its presence.

    Now it is the other way round, and the origin belongs to the presence.
    """
    keys, origins = features["key"], features["origin"]
    slots = {key: slot for slot, key in enumerate(keys.tolist()) if key >= _TOP_BIT}
    for distance in np.flatnonzero(origins):
        presence = slots[keys[distance] + _TOP_BIT]
        keys[[distance, presence]] = keys[[presence, distance]]
        origins[presence], origins[distance] = origins[distance], 0
        features["weight"][presence] = 0
