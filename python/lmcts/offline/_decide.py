"""A saved agent's decision for each row of a table.

Each part of the table is decided by a fresh copy of the agent, with a seed of its own. So the
answer does not depend on which process takes which part.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lmcts import tables
from lmcts._agents.adapters import Adapter, BanditAdapter, adapt
from lmcts._agents.catalogue import Catalogue
from lmcts._agents.selection import decision_options
from lmcts._core import checks
from lmcts._core.progress import bar
from lmcts._core.types import Floats, Indices
from lmcts._core.workers import Workers
from lmcts.offline._log.block import Flags, Item, records
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE, LOGGER
from lmcts.offline._policy import loading
from lmcts.offline._policy.fixed_actions import as_learned
from lmcts.offline._reading import item_tables
from lmcts.tables import listed, quoted

_OWN_COLUMNS = ("action", "probability")
_CELLS_AT_ONCE = 500_000
_TASK_ROWS = 65_536  # Enough to pay for a copy of a `Bandit`.


class _Menu:
    """What is on offer in the table's rows.

    Attributes:
        actions: Those of a `Bandit` or of a table of items. None if each row lists its own.
        items: For a `Ranker`, an item for each of the actions.
        column: The column that lists each row's offer, if any.
    """

    def __init__(
        self, model: Adapter[Any], table: tables.Table, available: str | None, items: str | None
    ) -> None:
        known, own = loading.known_to(model), item_tables.column_of(table, items)
        if own is not None and available is not None:
            raise ValueError(f"--available and --items {own} both list the offer; expected one")
        self.column = own if available is None else table.find(available, "--available")
        self.actions: list[Any] | None = None
        self.items: list[Item] = []
        self.report: list[str] = []
        self._key, self._bare = known.key, items is None
        if not model.ranks_items:
            if items is not None:
                raise ValueError("--items was given, but the model is a Bandit; expected a Ranker")
            self.actions = list(model.agent.actions)
        elif items is not None and own is None:
            catalogue = item_tables.read_catalogue(items, self._key, None, known)
            self.items, self.report = catalogue.items.tolist(), catalogue.report
            self.actions = [item[catalogue.key] for item in self.items]
        elif self.column is None:
            raise ValueError("the model is a Ranker; expected --items, a table of those on offer")
        elif self._bare:
            self._key = item_tables.bare_catalogue([], known).key
        else:
            loading.require_known_items(model, tables.items(next(table.parts(100)), self.column))
        self._offers = None
        if self.column is not None and self.actions is not None:
            self._offers = tables.Offers(table, self.column, self.actions)
            if unknown := self._offers.values[len(self.actions) :]:
                where = "the table of items" if self.items else "the model"
                note = f"Caution: {listed(unknown)} will not be chosen, being unknown to {where}."
                self.report.append(tables.terminal_text(note))

    def offers(self, part: tables.Table) -> Flags | list[list[Item]] | None:
        """Which of the actions each row offers, with None all; or else each row's items."""
        if self.column is None:
            return None
        if self._offers is None or self.actions is None:
            lists = tables.items(part, self.column)
            if self._bare:
                return [[{self._key: item.get("id")} for item in items] for items in lists]
            return lists
        mask = self._offers.mask(part)[:, : len(self.actions)]
        if len(rows := np.flatnonzero(~mask.any(axis=1))):
            raise part.refusal("offer", self.column, rows, f"one of {listed(self.actions)}")
        return mask

    def names(self, offers: Any, chosen: Indices) -> Any:
        """A row's own item is known by its identifier, or else by its index."""
        if self.actions is not None:
            return tables.column(self.actions).take(chosen)
        pairs = zip(offers, chosen.tolist(), strict=True)
        return tables.column(
            [tables.as_category(items[at].get(self._key, at)) for items, at in pairs]
        )


@dataclass
class _Shared:
    model: Adapter[Any]
    items: list[Item]
    options: dict[str, Any]


def decide(
    path: Path,
    source: Any,
    out: Path,
    options: tables.Options,
    *,
    keep: Sequence[str],
    available: str | None,
    items: str | None,
    draws: int,
    floor: float,
    seed: int | None,
    workers: Workers,
    progress: bool,
) -> int:
    """Writes `out`, and returns its length."""
    tables.require_writable(out)
    draws, floor = decision_options(draws, floor)
    model = loading.agent(path)
    first_seed = model.draw_seed() if seed is None else int(checks.generator(seed).integers(2**62))
    columns = model.context_columns()
    wanted = [*",".join(keep).split(","), available] if keep else list(columns or ())
    table = tables.read(source, options, wanted)
    kept = tables.named(table, keep, "--keep")
    if clash := [name for name in kept if name in _OWN_COLUMNS]:
        raise ValueError(f"--keep is {quoted(clash[0])}, which is written anew; expected others")
    menu = _Menu(model, table, available, items)
    wide = [] if menu.column is None else [menu.column]
    if columns is None:
        features = tables.context(table, [*kept, *wide])
    else:
        features = tables.known_context(table, wide, columns)
    LOGGER.info("\n".join(tables.report(table, features) + menu.report))
    out.parent.mkdir(parents=True, exist_ok=True)
    table.drop_sample()

    size = min(ITEM_ROWS_AT_ONCE if model.ranks_items else _TASK_ROWS, table.capacity)
    types = {name: tables.stored_type(table, name, out) for name in kept}
    waiting: deque[tuple[dict[str, Any], Any]] = deque()

    def tasks() -> Iterator[tuple[pd.DataFrame, Any, int]]:
        needed = [*kept, *wide, *features.columns] or table.names[:1]
        for part_seed, part in enumerate(table.parts(size, needed), first_seed):
            cells = {name: tables.stored(part, name, kind) for name, kind in types.items()}
            waiting.append((cells, offers := menu.offers(part)))
            yield features.frame_of(part), offers, part_seed

    def decided(advance: Callable[[int], object]) -> Iterator[dict[str, Any]]:
        shared = _Shared(adapt(model.for_deciding()), menu.items, {"draws": draws, "floor": floor})
        for chosen, chances in workers.in_order(_decided, shared, tasks(), -(-table.rows // size)):
            cells, offers = waiting.popleft()
            yield cells | {"action": menu.names(offers, chosen), "probability": chances}
            advance(len(chosen))

    with bar("Deciding", table.rows, shown=progress, stays=False) as advance:
        tables.write_parts(out, decided(advance))
    return table.rows


def _decided(shared: _Shared, task: tuple[pd.DataFrame, Any, int]) -> tuple[Indices, Floats]:
    """Each row's index into the actions or into its own items, and that choice's probability."""
    contexts, offers, seed = task
    model = shared.model.reseeded(seed)
    if not isinstance(model, BanditAdapter):
        chosen, chances = zip(*_items(model, records(contexts), offers, shared), strict=True)
        return np.array(chosen), np.array(chances)
    size, found = max(1, _CELLS_AT_ONCE // (model.features + 4 * len(model.agent.actions))), []
    for at in range(0, len(contexts), size):
        given = as_learned(contexts.iloc[at : at + size], model.array_width)
        offered = None if offers is None else offers[at : at + size]
        found.append(model.decisions(given, offers=offered, **shared.options))
    return np.concatenate([arms for arms, _ in found]), np.concatenate([p for _, p in found])


def _items(
    model: Adapter[Any], contexts: list[dict[Any, Any]], offers: Any, shared: _Shared
) -> Iterator[tuple[int, float]]:
    if offers is None:
        size, catalogue = max(1, _CELLS_AT_ONCE // len(shared.items)), Catalogue(shared.items)
        for at in range(0, len(contexts), size):
            batch = model.agent.decide(contexts[at : at + size], catalogue, **shared.options)
            yield from ((made.arm, made.probability) for made in batch)
        return
    for context, offer in zip(contexts, offers, strict=True):
        places = np.flatnonzero(offer) if shared.items else np.arange(len(offer))
        items = [(shared.items or offer)[place] for place in places.tolist()]
        made = model.agent.decide(context, items, **shared.options)
        yield places[made.arm], made.probability
