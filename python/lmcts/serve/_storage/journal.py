"""The write-ahead log of the model: what it is to learn, in order.

One transaction takes events off the queue, adds them to the journal and counts them. So each event
and each correction is in exactly one entry, whenever a process dies. An entry holds all that is
needed to learn it, so a replay does not depend on events that have changed or gone since.
"""

import codecs
import math
import time
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from lmcts.serve._protocol import features
from lmcts.serve._protocol.features import Fields
from lmcts.serve._protocol.messages import Features
from lmcts.serve._storage import connections, event_log, service_totals, time_series
from lmcts.serve._storage.tables import (
    LOOP,
    corrections,
    decode_placed,
    events,
    journal,
    loops,
    own,
    pending,
)


class Played(msgspec.Struct, array_like=True, gc=False):
    """One event, with an item and a reward for each slot."""

    event_id: str
    context: Fields
    items: list[Fields]
    rewards: list[float]
    slots: list[Fields] | None = None
    """What each slot adds to the context, if the request had slots."""
    learned: list[float] | None = None
    """For a correction, the rewards that the model has learned and that these replace."""


class Entry(NamedTuple):
    version: int
    oldest: float
    data: bytes


class Superseded(Exception):
    """The database has a later version than the model in hand."""


class _Part(msgspec.Struct, gc=False):
    id: str
    features: Features | None = None


class _Request(msgspec.Struct, rename="camel", gc=False):
    """Of the actions, only those that were played need to be parsed."""

    actions: list[msgspec.Raw]
    context_features: Features | None = None
    slots: msgspec.Raw = msgspec.Raw()


encode = msgspec.json.encode
decode = msgspec.json.Decoder(list[Played]).decode
decode_one = msgspec.json.Decoder(Played).decode
split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_request = msgspec.json.Decoder(_Request).decode
_decode_action = msgspec.json.Decoder(_Part).decode
_decode_slots = msgspec.json.Decoder(list[_Part]).decode

_EVENT = [events.c[name] for name in ("id", "request", "choices", "rewards", "default_reward")]
_DUE = (
    sa.select(pending.c.due, pending.c.size)
    .where(own(pending), pending.c.due <= sa.bindparam("latest"))
    .order_by(pending.c.due)
    .limit(event_log.BATCH_ROWS)
)
_TAKE_DUE = (
    pending.delete()
    .where(own(pending), pending.c.due.between(sa.bindparam("first"), sa.bindparam("last")))
    .returning(pending.c.due, pending.c.batch)
)
_BETWEEN = (
    sa.select(events.c.due, events.c.batch, events.c.active, *_EVENT)
    .where(own(events), events.c.due.between(sa.bindparam("first"), sa.bindparam("last")))
    .order_by(events.c.due)
)
_CORRECTED = corrections.join(events, events.c.id == corrections.c.event)
_LATE = (
    sa.select(corrections.c.event, sa.func.length(events.c.request))
    .select_from(_CORRECTED)
    .where(own(corrections))
    .limit(event_log.BATCH_ROWS)
)
_READ = sa.select(journal.c.version, journal.c.oldest, journal.c.entry).where(
    own(journal), journal.c.version == sa.bindparam("version")
)


def played(
    event_id: str, body: bytes, choices: bytes, rewards: bytes | None, default: float
) -> Played:
    request, placed = _decode_request(body.removeprefix(codecs.BOM_UTF8)), decode_placed(choices)
    context = features.merged(request.context_features or [])
    items = [features.item_of(_decode_action(request.actions[each.arm])) for each in placed]
    slots = None
    if placed[0].slot is not None:
        slots = list(map(features.slot_fields, _decode_slots(request.slots)))
    if features.may_have_comments(body):  # Release 2 stored them.
        context, items, slots = features.without_comments([context, items, slots])
    return Played(
        event_id, context, items, event_log.rewards_of(rewards, default, len(placed)), slots
    )


def append(
    connection: sa.Connection, version: int, budget: int
) -> tuple[Entry, list[Played]] | None:
    """Make the next version from about `budget` bytes of what is due, unless nothing is."""
    with connection.begin():
        due = connection.execute(_DUE, {"latest": time.time() - event_log.GRACE}).all()
        late = event_log.leading(connection.execute(_LATE).all(), budget)
    if not (due or late):
        return None
    dues = event_log.leading(due, budget)
    with connections.writing(connection):
        advance(connection, version)
        oldest, corrected = _take_corrections(connection, late) if late else (math.inf, [])
        dropped, new = _take_due(connection, dues[0], dues[-1]) if dues else (0, [])
        entry = Entry(version + 1, min([oldest, *dues[:1]]), encode(corrected + new))
        connections.insert(connection, journal, "loop, version, oldest, entry", [(LOOP, *entry)])
        _count(connection, new, corrected, dropped)
    return entry, corrected + new


def is_behind(connection: sa.Connection, seconds: float) -> bool:
    """Whether a correction is waiting, or an event that has been due for so long."""
    with connection.begin():
        late = connection.execute(_LATE.limit(1)).first()
        latest = time.time() - event_log.GRACE - seconds
        return bool(late or connection.execute(_DUE.limit(1), {"latest": latest}).first())


def advance(connection: sa.Connection, version: int, steps: int = 1) -> None:
    """Raises `Superseded` unless this is the latest version."""
    change = loops.update().where(own(loops), loops.c.version == version)
    if not connection.execute(
        change.values(version=version + steps, modified=time.time())
    ).rowcount:
        raise Superseded


def read(connection: sa.Connection, version: int) -> Entry | None:
    with connection.begin():
        row = connection.execute(_READ, {"version": version}).first()
    return None if row is None else Entry(*row)


def count_refused(connection: sa.Connection, version: int, refused: list[Played]) -> bool:
    """Take events that the model refused out of the totals, unless an earlier learner did."""
    with connections.writing(connection):
        unchecked = loops.update().where(own(loops), loops.c.checked_version < version)
        if not connection.execute(unchecked.values(checked_version=version)).rowcount:
            return False
        new = [event for event in refused if event.learned is None]
        service_totals.add(
            connection,
            refused=len(new),
            learned=-len(new),
            learned_slots=-sum(len(event.items) for event in new),
            reward_sum=math.fsum(sum(e.learned or ()) - sum(e.rewards) for e in refused),
        )
    return True


def _take_due(connection: sa.Connection, first: float, last: float) -> tuple[int, list[Played]]:
    """How many events were never activated, and the others."""
    span = {"first": first, "last": last}
    taken = set(map(tuple, connection.execute(_TAKE_DUE, span)))
    rows = [row for row in connection.execute(_BETWEEN, span).all() if row[:2] in taken]
    active = [played(*row[3:]) for row in rows if row[2]]
    return len(rows) - len(active), active


def _take_corrections(connection: sa.Connection, ids: list[str]) -> tuple[float, list[Played]]:
    """Their earliest `due`, and the corrections."""
    chosen = own(corrections), corrections.c.event.in_(ids)
    query = sa.select(events.c.due, corrections.c.learned, *_EVENT).select_from(_CORRECTED)
    oldest, corrected = math.inf, []
    for due, learned, *row in connection.execute(query.where(*chosen)).all():
        event = played(*row)
        event.learned = event_log.rewards_of(learned, row[-1], len(event.items))
        oldest = min(oldest, due)
        corrected.append(event)
    connection.execute(corrections.delete().where(*chosen))
    return oldest, corrected


def _count(
    connection: sa.Connection, new: list[Played], corrected: list[Played], dropped: int
) -> None:
    by_action: defaultdict[str, list[Any]] = defaultdict(lambda: [0, 0.0])
    for event in new:
        for item, reward in zip(event.items, event.rewards, strict=True):
            totals = by_action[item["id"]]
            totals[0] += 1
            totals[1] += reward
    for event in corrected:
        for item, reward, held in zip(event.items, event.rewards, event.learned or (), strict=True):
            by_action[item["id"]][1] += reward - held
    slots = sum(times for times, _ in by_action.values())
    service_totals.add(
        connection,
        learned=len(new),
        not_activated=dropped,
        learned_slots=slots,
        kept_slots=slots,
        reward_sum=math.fsum(earned for _, earned in by_action.values()),
    )
    time_series.add_plays(connection, by_action)
