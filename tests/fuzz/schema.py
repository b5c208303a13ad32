"""Feeds both encoders arbitrary contexts, under atheris. `make fuzz` builds them with sanitizers.

Whatever comes:

- A context is refused for what it holds itself, never for earlier ones, and then changes nothing.
- One that is learned encodes to finite numbers, the same after saving and restoring.
- The features grow no faster than the rows, and an ordinary row is still accepted afterwards.
- The saved state has no number and no text that only a few rows had.
"""

import datetime
import enum
import pickle
import sys
import warnings
from itertools import count

import atheris
import numpy as np

from lmcts import Ranker
from lmcts._features import Schema

KEYS = ["a", "A", "b", "a.b", "a.hour", "a (sum)", "a_id", "", 0, -7, "\ud800", 1.5, None, True]
TEXTS = ["", "1", "x", "y", "2026-01-05", "2026-01-05T09:30", "09:30:00"]
ORDINARY = {"a": 31, "b": "x", "e": [0.5, 2.0]}
OPENING_ROWS = 4
"""Of no columns. A model of very few rows keeps every column's name."""


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Contexts:
    """Among the values are secrets: numbers and texts that are made only once."""

    def __init__(self, data):
        self._data, self._serial = data, count(1)
        self.numbers = []

    def _secret_number(self):
        self.numbers.append(20_000.37 + next(self._serial) * 7919 % 100_003)
        return self.numbers[-1]

    def _secret_text(self):
        return f"secret{next(self._serial)}"

    def _key(self):
        return self._data.PickValueInList([*KEYS, self._secret_text()])

    def _value(self, depth):
        data = self._data

        def several():
            return [self._value(depth + 1) for _ in range(data.ConsumeIntInRange(0, 4))]

        kinds = [
            lambda: None,
            self._secret_number,
            self._secret_text,
            data.ConsumeBool,
            data.ConsumeFloat,
            lambda: data.ConsumeIntInRange(0, 9),
            lambda: data.ConsumeInt(data.ConsumeIntInRange(1, 200)),
            lambda: data.PickValueInList([*TEXTS, *Level, b"x", np.float32(2)]),
            lambda: data.ConsumeUnicode(6),
            lambda: datetime.datetime(2026, 1, data.ConsumeIntInRange(1, 9), 5),
            lambda: np.array(data.ConsumeRegularFloatList(data.ConsumeIntInRange(0, 3))),
            lambda: np.arange(data.ConsumeIntInRange(0, 80))[::2],
            lambda: set(data.ConsumeIntListInRange(3, 0, 5)),
            lambda: dict.fromkeys(range(data.ConsumeIntInRange(0, 70)), 1),
            several,
            lambda: {self._key(): item for item in several()},
        ]
        return data.PickValueInList(kinds if depth < 4 else kinds[:-2])()

    def next(self):
        return {self._key(): self._value(0) for _ in range(self._data.ConsumeIntInRange(0, 3))}


class Dense:
    def __init__(self, room, *options, **named):
        self._schema, self._room = Schema(["b"], *options, **named), room
        self.observations = 0

    def learn(self, rows, slots, rewards, weights, merges):
        assert np.isfinite(rows).all()
        assert all(0 <= a < rows.shape[1] and -1 <= b < rows.shape[1] for a, b, _ in merges)
        self.observations += len(rows)

    def update(self, contexts):
        self._schema.teach(self, self._room, contexts, 0, 0.0, None)
        assert self._schema.observations == self.observations
        # Each row pays for 32 features at most.
        assert self._schema.dim <= min(self._room, 32 * self.observations + 4 * len(KEYS))
        restored = Schema.from_state(self.state())
        assert np.array_equal(restored.encode(contexts), self._schema.encode(contexts))

    def state(self):
        return self._schema.state()


class Hashed:
    def __init__(self):
        self._ranker = Ranker(categorical=["b"], seed=0)

    def update(self, contexts):
        rows = contexts if isinstance(contexts, list) else [contexts]
        self._ranker.update(contexts, {"id": 1}, np.arange(len(rows)) + self._ranker.observations)
        means = self._ranker.predict(rows[0], [{"id": 1}])
        assert np.isfinite(means).all()
        assert pickle.loads(pickle.dumps(self._ranker)).predict(rows[0], [{"id": 1}]) == means

    def state(self):
        return self._ranker._state()["model"]


def is_valid(context):
    try:
        Schema(["b"], 1).encode(context)
    except (TypeError, ValueError):
        return False
    return True


def check(raw):
    data = atheris.FuzzedDataProvider(raw)
    room, places = data.PickValueInList([3, 8, 40, 4095]), data.ConsumeIntInRange(1, 3)
    encoder = Dense(room, places, robust=data.ConsumeBool()) if data.ConsumeBool() else Hashed()
    encoder.update([{}] * OPENING_ROWS)
    contexts = Contexts(data)
    while data.remaining_bytes():
        context = contexts.next()
        batches = [context, [context, {}], [context] * 4]
        if "secret" not in repr(context) and ".37" not in repr(context):
            batches.append([context] * 15)
        before, batch = encoder.state(), data.PickValueInList(batches)
        try:
            encoder.update(batch)
        except (TypeError, ValueError):
            assert not is_valid(context)
            np.testing.assert_equal(encoder.state(), before)
    encoder.update(ORDINARY)
    for field in encoder.state().values():
        if isinstance(field, list):
            assert not any("secret" in str(text) for text in field)
        else:
            assert not np.isin(field, contexts.numbers).any()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
