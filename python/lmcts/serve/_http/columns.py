"""Compares the columns of the latest requests with those that the model has learned from."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from lmcts._features import loose_hash
from lmcts.serve._learning.replica import Model
from lmcts.serve._protocol import features
from lmcts.serve._protocol.messages import AnyRequest

LATEST_REQUESTS, LATEST_BYTES = 100, 2**17
_MOST_NAMES = 100
_DERIVED = re.compile(r"(\.hour|\.weekday| \((count|sum|values)\))$")
"""The endings of the columns that a time or a bag of values gives."""


class Names(msgspec.Struct):
    context: list[str]
    actions: list[str]


class Columns(msgspec.Struct):
    not_in_model: Names
    not_in_requests: Names


def compare(model: Model, requests: list[AnyRequest]) -> Columns:
    adapter, stock = model.adapter, model.stock
    offered: list[features.Fields] = []
    contexts: set[str] = set()
    items: set[str] = set()
    for request in requests:
        contexts.update(features.column_names(features.context_of(request)))
        for slot in request.slots:
            contexts.update(features.column_names(features.slot_fields(slot), "slot."))
        with suppress(ValueError):  # It was a Bandit's action, or has left the catalogue.
            offered += features.items_of(request, stock.get)
    if any(request.actions is None for request in requests):
        offered += filter(None, map(stock.get, stock.ids[-_MOST_NAMES:]))
    for item in features.keyed(list({id(i): i for i in offered}.values()), adapter.id_column):
        items.update(features.column_names(item))
    if not adapter.ranks_items:
        items.discard("id")
    known = adapter.context_columns() or (), adapter.item_columns() or ()
    new, absent = zip(*map(_differences, (contexts, items), known), strict=True)
    return Columns(Names(*new), Names(*absent) if requests else Names([], []))


def _differences(live: set[str], learned: Iterable[Any]) -> tuple[list[str], list[str]]:
    sources = {
        str(name): {loose_hash(str(name)), loose_hash(_DERIVED.sub("", str(name)))}
        for name in learned
    }
    hashes = {name: loose_hash(name) for name in live}
    in_model, in_requests = set().union(*sources.values()), set(hashes.values())
    new = sorted(name for name in live if hashes[name] not in in_model)
    absent = sorted(name for name, spellings in sources.items() if not spellings & in_requests)
    return new[:_MOST_NAMES], absent[:_MOST_NAMES]
