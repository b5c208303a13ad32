"""A `Log` from the events of Vowpal Wabbit, Personalizer or `lmcts export`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from lmcts import tables
from lmcts._core.families import FAMILIES
from lmcts._core.progress import Advance
from lmcts._features import loose_hash
from lmcts.offline._log import subjects
from lmcts.offline._log.block import Block, objects
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE, Completion, Log
from lmcts.offline._reading.item_tables import Names
from lmcts.tables import Event, Spool


def event_log(
    events: tables.Events, subject: str | int | None, family: str | None, advance: Advance
) -> Log:
    names, field = Names(), _subject_field(events, subject)
    outcomes: Spool[Block] = Spool()
    binary, slot = True, None
    for part in events.parts(ITEM_ROWS_AT_ONCE):
        rewards = 0.0 - np.array([event.cost for event in part])
        _require_family(part, family)
        binary &= bool(np.isin(rewards, (0, 1)).all())
        slots = [slot, *(event.position for event in part)]
        slot = slots[-1]
        people = [tables.flattened(event.context).get(field) for event in part] if field else []
        outcomes[len(outcomes)] = Block(
            names.codes([event.items[event.chosen] for event in part], "id"),
            rewards,
            np.array([event.probability for event in part]),
            np.array([a is not None and a < (b or 0) for a, b in pairwise(slots)]),
            np.array([event.position or 0 for event in part]) if events.slots else None,
            np.array([event.weight for event in part], np.float64),
            subjects.keys(people, len(outcomes) * ITEM_ROWS_AT_ONCE) if field else None,
        )
        advance(len(part))

    def completions() -> Iterator[Completion]:
        return (partial(_completed, part) for part in events.parts(ITEM_ROWS_AT_ONCE))

    family = family or ("bernoulli" if binary else "auto")
    log = Log(
        outcomes,
        completions,
        events.rows,
        names.values,
        family,
        has_items=True,
        has_costs=True,
        categories=dict.fromkeys(map(str, events.options.categorical), 0),
        text=list(events.text),
        mended=list(events.notes),
    )
    log.report = [*events.report(), f"  {log.kind} rewards"]
    if field:
        subjects.note(log, field)
    return log


def _subject_field(events: tables.Events, asked: str | int | None) -> str | None:
    """The context's field that was named, or else the first that names people."""
    if asked == subjects.NONE:
        return None
    first = next(events.parts(ITEM_ROWS_AT_ONCE))
    fields = list(
        dict.fromkeys(name for event in first for name in tables.flattened(event.context))
    )
    if asked is None:
        people = filter(subjects.names_people, fields)
        return next((name for name in people if name.lower().endswith("id")), None)
    for name in fields:
        if loose_hash(name) == loose_hash(str(asked)):
            return name
    raise ValueError(
        f"--subject is {tables.quoted(asked)}; expected a context's field in {events.source}: "
        f"{tables.listed(fields, 25)}"
    )


def _require_family(part: Sequence[Event], family: str | None) -> None:
    allowed = FAMILIES[family or "gaussian"]
    for event in part:
        if not allowed.lowest <= -event.cost <= allowed.highest:
            raise ValueError(
                f"{event.where}: the cost is {event.cost:g}; expected a reward = -cost of "
                f"{allowed.lowest:g} to {allowed.highest:g} for the {family} family"
            )


def _completed(part: Sequence[Event], outcomes: Block) -> Block:
    return replace(
        outcomes,
        contexts=objects([event.context for event in part]),
        candidates=objects([event.items for event in part]),
        chosen=np.array([event.chosen for event in part]),
    )
