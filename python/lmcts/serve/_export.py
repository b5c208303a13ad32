"""The log as a file for `lmcts evaluate` and `lmcts fit`, and the present model."""

import time
import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from lmcts._agents.adapters import Adapter
from lmcts._core.atomic import replacing
from lmcts.serve._http import choosing
from lmcts.serve._learning import models
from lmcts.serve._learning.training import train
from lmcts.serve._protocol import features
from lmcts.serve._protocol.messages import Action, Features, RankRequest
from lmcts.serve._storage import connections, event_log, journal
from lmcts.serve._storage.tables import REVISION, Choice, decode_choices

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
        adapter = _present_model(connection)
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (LOG, MODEL):
            if (out / name).is_file():
                (out / name).chmod(0o600)  # A file that is replaced keeps its permissions.
        latest = time.time() - event_log.GRACE
        with replacing(out / LOG) as log:
            for event in event_log.read_ended(connection, latest):
                counts["written" if event.active else "inactive"] += 1
                if event.active:
                    log.write(encoder.encode_lines(_lines(event, adapter.id_column)))
        counts["waiting"] = event_log.count_waiting(connection, latest)
    adapter.agent.save(out / MODEL)
    return counts


def _present_model(connection: sa.Connection) -> Adapter[Any]:
    adapter, _, entries = models.load_latest(connection)
    with warnings.catch_warnings(action="ignore"):  # They were given when the events were new.
        for entry in entries:
            for _ in train(adapter, journal.decode(entry.data), []):
                pass
    return adapter


def _lines(event: sa.Row[Any], id_column: str) -> Iterator[dict[str, Any]]:
    """A line for each slot, in the form of Personalizer's log."""
    choices = decode_choices(event.choices)
    request = event_log.request_of(event.request, event.choices)
    rewards = event_log.rewards_of(event.rewards, event.default_reward, len(choices))
    head = {"Timestamp": datetime.fromtimestamp(event.time, UTC), "EventId": event.id}
    ids = [action.id for action in request.actions]
    context = _for_vowpal_wabbit(request.context_features or [])
    actions = [_action(action, id_column) for action in request.actions]
    if isinstance(request, RankRequest):
        offer = choosing.allowed(ids, request.excluded_actions)
        yield head | _line(context, actions, offer, choices[0], rewards[0])
        return
    for position, arms in enumerate(choosing.offers(request, ids)):
        # What earlier slots took stays in the line, with probability 0.
        offer = sorted(arms | {choice.arm for choice in choices[:position]})
        slot = _for_vowpal_wabbit({"slot": features.slot_fields(request.slots[position])})
        line = _line([*context, slot], actions, offer, choices[position], rewards[position])
        yield head | {"_slot": position} | line


def _action(action: Action, id_column: str) -> dict[str, Any]:
    groups = action.features if id_column == "id" else [{id_column: action.id}, *action.features]
    return {
        "_tag": action.id,
        "i": {"constant": 1, "id": action.id},
        "j": _for_vowpal_wabbit(groups),
    }


def _line(
    context: Features, actions: Features, offer: list[int], choice: Choice, reward: float
) -> dict[str, Any]:
    numbers = {arm: number for number, arm in enumerate(offer, start=1)}
    ranked = choosing.ranking(choice, offer)
    return {
        "_label_cost": -reward,
        "_label_probability": choice.probabilities[choice.arm],
        "_label_Action": numbers[choice.arm],
        "_labelIndex": numbers[choice.arm] - 1,
        "Version": "1",
        "a": [numbers[arm] for arm in ranked],
        "c": {"FromUrl": context, "_multi": [actions[arm] for arm in offer]},
        "p": [choice.probabilities[arm] for arm in ranked],
    }


def _for_vowpal_wabbit(value: Any) -> Any:
    """It drops a line whose lists hold text or bools, or whose `_text` is no text.

    So it gets such a list as a set of flags. The original goes under a key that it skips and that
    `lmcts.tables` reads.
    """
    if isinstance(value, dict):
        fields = {key: _for_vowpal_wabbit(member) for key, member in value.items()}
        if not isinstance(value.get("_text"), str | None):
            fields |= {"_text": None, "_lmcts_value": value}
        return fields
    if not isinstance(value, list):
        return value
    if not any(isinstance(member, str | bool | list) for member in value):
        return list(map(_for_vowpal_wabbit, value))
    return {f"={member}": 1 for member in value if member is not None} | {"_lmcts_value": value}
