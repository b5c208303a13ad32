"""The log as a file for `lmcts evaluate` and `lmcts fit`, and the present model."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from lmcts._core.atomic import replacing
from lmcts.serve._http import choosing
from lmcts.serve._learning import models
from lmcts.serve._protocol import features
from lmcts.serve._protocol.messages import Features, RankRequest
from lmcts.serve._storage import event_log, records, rollbacks
from lmcts.serve._storage.items import Stock
from lmcts.serve._storage.records import Choice
from lmcts.serve._storage.store import Store

LOG, MODEL = "log.dsjson", "model.lmcts"


def export(store: Store, out: Path, start: float, end: float) -> Counter[str]:
    """Returns how many events of that time are "written", "waiting" and "inactive"."""
    adapter, stock, undone = models.load_latest(store)[0], Stock(), rollbacks.read(store)

    @lru_cache(maxsize=2**17)
    def listed(name: str, _version: int) -> msgspec.Raw:
        fields = {key: value for key, value in (stock.get(name) or {}).items() if key != "id"}
        return msgspec.Raw(records.encode(_action(name, [fields], adapter.id_column)))

    def action(name: str, groups: Features | None) -> Any:
        if not groups and event.catalogue_version and stock.get(name):
            return listed(name, stock.version)
        return _action(name, groups or [], adapter.id_column)

    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (LOG, MODEL):
        if (out / name).is_file():
            (out / name).chmod(0o600)  # A file that is replaced keeps its permissions.
    counts: Counter[str] = Counter()
    latest = time.time() - event_log.GRACE
    with replacing(out / LOG) as log:
        for event in event_log.read(store, start, end):
            # One that is not pending may have been learned early, because a clock was wrong.
            is_waiting = event.pending and event.due > latest
            kind = "waiting" if is_waiting else "written" if event.active else "inactive"
            counts[kind] += 1
            if kind == "written":
                stock = stock.moved_to(store, event.catalogue_version or stock.version)
                head = _head(event, any(each.discards(event.time, event.due) for each in undone))
                for line in _lines(event, stock, action):
                    log.write(records.encode(head | line) + b"\n")
    adapter.agent.save(out / MODEL)
    return counts


def _head(event: event_log.Event, is_discarded: bool) -> dict[str, Any]:
    marks = {
        "_model_version": event.model_version,
        "_subject": event.subject,
        "_control": bool(event.control),
        "_skipLearn": is_discarded,
    }
    return {
        "Timestamp": datetime.fromtimestamp(event.time, UTC),
        "EventId": event.id.rpartition("\x1f")[2],
        **{key: mark for key, mark in marks.items() if mark},
    }


def _lines(
    event: event_log.Event, stock: Stock, action: Callable[[str, Features | None], Any]
) -> Iterator[dict[str, Any]]:
    """A line for each slot, in the form of Personalizer's log."""
    choices = records.decode_choices(event.choices)
    request = records.request_of(event.request, event.choices)
    rewards = records.rewards_of(event.rewards, event.default_reward, len(choices))
    ids = choosing.ids_of(request, stock)
    context = _for_vowpal_wabbit(request.context_features or [])
    own = {each.id: each.features for each in request.actions or ()}
    actions = [action(name, own.get(name)) for name in ids]
    if isinstance(request, RankRequest):
        offer = choosing.allowed(ids, request.excluded_actions)
        yield _line(context, actions, offer, choices[0], rewards[0])
        return
    if event.model_version is None:  # Release 2 heeded only the slots' own.
        request.excluded_actions = None
    for position, arms in enumerate(choosing.offers(request, ids)):
        # What earlier slots took stays in the line, with probability 0.
        offer = sorted(arms | {choice.arm for choice in choices[:position]})
        slot = _for_vowpal_wabbit({"slot": features.slot_fields(request.slots[position])})
        line = _line([*context, slot], actions, offer, choices[position], rewards[position])
        yield {"_slot": position} | line


def _action(name: str, groups: Features, id_column: str) -> dict[str, Any]:
    groups = groups if id_column == "id" else [{id_column: name}, *groups]
    return {"_tag": name, "i": {"constant": 1, "id": name}, "j": _for_vowpal_wabbit(groups)}


def _line(
    context: Features, actions: list[Any], offer: list[int], choice: Choice, reward: float
) -> dict[str, Any]:
    numbers, chances = {arm: number for number, arm in enumerate(offer, start=1)}, choice.by_arm()
    order = list(dict.fromkeys([*(choice.order or ()), *choosing.by_probability(choice, offer)]))
    ranked = choosing.ranking(choice.arm, order)
    return {
        "_label_cost": -reward,
        "_label_probability": chances[choice.arm],
        "_label_Action": numbers[choice.arm],
        "_labelIndex": numbers[choice.arm] - 1,
        "Version": "1",
        "a": [numbers[arm] for arm in ranked],
        "c": {"FromUrl": context, "_multi": [actions[arm] for arm in offer]},
        "p": [chances[arm] for arm in ranked],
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
