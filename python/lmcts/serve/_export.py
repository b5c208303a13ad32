"""The log as a file for `lmcts evaluate` and `lmcts fit`, and the present model."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from lmcts._core.atomic import replacing
from lmcts._saving import to_bytes
from lmcts.serve._http import choosing
from lmcts.serve._learning.models import restore
from lmcts.serve._protocol.features import context_groups
from lmcts.serve._protocol.messages import RankRequest, Request, Slot
from lmcts.serve._storage import connections, event_log
from lmcts.serve._storage.tables import (
    REVISION,
    Choice,
    checkpoint,
    decode_choices,
    events,
    service,
)

LOG, MODEL = "log.dsjson", "model.lmcts"


def export(folder: Path, database: str | None, out: Path) -> Counter[str]:
    """Returns how many events are "written", and how many are "waiting" or "inactive"."""
    url = connections.address(folder, database)
    if not database and not (folder / connections.FILE_NAME).is_file():
        raise FileNotFoundError(
            f"{folder} has no {connections.FILE_NAME}; expected the folder that `lmcts serve` was "
            "given, or --database"
        )
    counts: Counter[str] = Counter()
    encoder = msgspec.json.Encoder()
    with connections.opened(url) as engine, engine.connect() as connection:
        with connection.begin():
            if (found := connections.revision(connection)) != REVISION:
                raise ValueError(
                    f"the database {connections.name(url)} has the schema version {found}; "
                    f"expected {REVISION}, which this release's `lmcts serve` writes"
                )
            closed = connection.execute(sa.select(service.c.closed)).scalar_one()
            latest = max(closed, time.time() - event_log.GRACE)
            waiting = sa.select(sa.func.count()).where(events.c.due > latest)
            counts["waiting"] = connection.execute(waiting).scalar_one()
        saved = _present_model(connection)
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(out / LOG) as log:
            for event in chain.from_iterable(event_log.batches(connection, 0.0, latest)):
                counts["written" if event.active else "inactive"] += 1
                if event.active:
                    log.write(encoder.encode_lines(_lines(event)))
    with replacing(out / MODEL) as file:
        file.write(saved)
    return counts


def _present_model(connection: sa.Connection) -> bytes:
    restored = restore(connection, lambda: None)
    # A newer checkpoint lets retention delete events in mid-replay. It also makes them needless.
    newer = sa.select(checkpoint.c.saved).where(
        checkpoint.c.through > restored.checkpointed_through
    )
    with connection.begin():
        saved: bytes | None = connection.scalar(newer)
    return saved or to_bytes(restored.adapter.agent)


def _lines(event: sa.Row[Any]) -> Iterator[dict[str, Any]]:
    """A line for each slot, in the form of Personalizer's log."""
    choices = decode_choices(event.choices)
    request = event_log.request_of(event.request, choices)
    rewards = event_log.rewards_of(event.rewards, event.default_reward, len(choices))
    head = {"Timestamp": datetime.fromtimestamp(event.time, UTC), "EventId": event.id}
    ids = [action.id for action in request.actions]
    if isinstance(request, RankRequest):
        offer = choosing.allowed(ids, request.excluded_actions)
        yield head | _line(request, None, offer, choices[0], rewards[0])
        return
    for position, arms in enumerate(choosing.offers(request, ids)):
        # What earlier slots took stays in the line, with probability 0.
        offer = sorted(arms | {choice.arm for choice in choices[:position]})
        line = _line(request, request.slots[position], offer, choices[position], rewards[position])
        yield head | {"_slot": position} | line


def _line(
    request: Request, slot: Slot | None, offer: list[int], choice: Choice, reward: float
) -> dict[str, Any]:
    numbers = {arm: number for number, arm in enumerate(offer, start=1)}
    ranked = [arm for arm in choosing.ranking(choice) if arm in numbers]
    actions = [request.actions[arm] for arm in offer]
    return {
        "_label_cost": -reward,
        "_label_probability": choice.probabilities[choice.arm],
        "_label_Action": numbers[choice.arm],
        "_labelIndex": numbers[choice.arm] - 1,
        "Version": "1",
        "a": [numbers[arm] for arm in ranked],
        "c": {
            "FromUrl": context_groups(request, slot),
            "_multi": [
                {"_tag": action.id, "i": {"constant": 1, "id": action.id}, "j": action.features}
                for action in actions
            ],
        },
        "p": [choice.probabilities[arm] for arm in ranked],
    }
