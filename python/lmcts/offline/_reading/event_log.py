"""A `Log` from the events of Vowpal Wabbit, Personalizer or `lmcts export`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from lmcts import tables
from lmcts._core.families import FAMILIES
from lmcts._core.progress import Advance
from lmcts._features import loose_hash
from lmcts.offline._log import subjects
from lmcts.offline._log.block import Block, objects
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE, Known, Log
from lmcts.offline._reading.item_tables import Names
from lmcts.tables import Event, Spool

_SUBJECT = "_subject"


def event_log(
    events: tables.Events, subject: object, family: str | None, known: Known, advance: Advance
) -> Log:
    """It is for a `Ranker`, unless a `Bandit` is given, whose actions are then the items' ids."""
    parts = partial(_parts, events, size := min(ITEM_ROWS_AT_ONCE, events.capacity), known.key)
    names, field = Names(), _subject_field(events, next(parts()), subject)
    has_items = not known.actions or events.slots
    outcomes, binary, slot, control = Spool[Block](), True, None, np.zeros(2)
    allowed = FAMILIES[family or "gaussian"]
    for part in parts():
        rewards = 0.0 - np.array([event.cost for event in part])
        for row in np.flatnonzero((rewards < allowed.lowest) | (rewards > allowed.highest)):
            raise ValueError(
                f"{part[row].where}: the cost is {part[row].cost:g}; expected a reward = -cost of "
                f"{allowed.lowest:g} to {allowed.highest:g} for the {family} family"
            )
        binary &= bool(np.isin(rewards, (0, 1)).all())
        slots = [slot, *(event.position for event in part)]
        slot, people = slots[-1], (_subject_of(event, field) for event in part)
        if not has_items:
            names.codes([item for event in part for item in event.items], "id")
        block = Block(
            rewards,
            names.codes([event.items[event.chosen] for event in part], known.key),
            np.array([event.probability for event in part]),
            np.array([a is not None and a < (b or 0) for a, b in pairwise(slots)]),
            np.array([event.position or 0 for event in part]) if events.slots else None,
            np.array([event.weight for event in part], np.float64),
            subjects.keys(people, len(outcomes) * size) if field else None,
            np.array([event.control for event in part]),
        )
        outcomes.append(block)
        control += np.sum(~block.treated()), rewards[~block.treated()].sum()
        advance(len(part))
    log = Log(
        outcomes,
        parts,
        partial(_completed, None if has_items else names),
        size,
        events.rows,
        names.values,
        family or ("bernoulli" if binary else "auto"),
        has_items=has_items,
        key=known.key,
        has_costs=True,
        categories=dict.fromkeys(map(str, events.options.categorical), 0),
        mended=events.notes,
    )
    log.report = [*events.report(), f"  {log.kind} rewards"]
    if count := int(control[0]):
        log.report.append(
            f"  the control group has {tables.counted(count, 'event')}, with a mean reward of "
            f"{control[1] / count:.4g}: they can be learned from, but judge no policy"
        )
    if field:
        subjects.note(log, field)
    return log


def _parts(events: tables.Events, size: int, key: str) -> Iterator[list[Event]]:
    """With the items' ids under the name that the policy has learned them by."""
    stream = iter(events)
    while part := list(islice(stream, size)):
        for item in (item for event in part for item in event.items) if key != "id" else ():
            if "id" in item:
                item[key] = item.pop("id")
        yield part


def _subject_of(event: Event, field: str | None) -> Any:
    return event.subject if field == _SUBJECT else tables.flattened(event.context).get(str(field))


def _subject_field(events: tables.Events, first: list[Event], asked: object) -> str | None:
    """The field that was named. Else the log's own, or the context's first that names people."""
    if asked == subjects.NONE:
        return None
    values: dict[str, set[str]] = {_SUBJECT: set()} if events.subjects else {}
    for event in first:
        for name, value in tables.flattened(event.context).items():
            values.setdefault(name, set()).add(str(value))
    if asked is None:
        people = (n for n in values if subjects.names_people(n) and n.lower().endswith("id"))
        varied = (name for name in people if len(values[name]) >= subjects.FEWEST)
        return _SUBJECT if events.subjects else next(varied, None)
    for name in values:
        if loose_hash(name) == loose_hash(str(asked)):
            return name
    raise ValueError(
        f"--subject is {tables.quoted(asked)}; expected a context's field in {events.source}: "
        f"{tables.listed(list(values), 25)}"
    )


def _completed(actions: Names | None, part: Sequence[Event], outcomes: Block) -> Block:
    block = replace(outcomes, contexts=objects([event.context for event in part]))
    if actions is None:
        block.candidates = objects([event.items for event in part])
        block.chosen = np.array([event.chosen for event in part])
        return block
    block.offers = np.zeros((len(part), len(actions.values)), bool)
    for offer, event in zip(block.offers, part, strict=True):
        offer[actions.codes(event.items, "id")] = True
    return block
