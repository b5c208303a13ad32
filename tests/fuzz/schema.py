"""Feeds the schema arbitrary contexts, under atheris. `make fuzz` builds it with the sanitizers.

Whatever comes, it is refused with the schema unchanged, or it is learned and encodes to finite
numbers, the same after saving and restoring.
"""

import datetime
import enum
import sys

import atheris
import numpy as np

from lmcts._features import Schema


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def key(data):
    return data.PickValueInList(["a", "b", "a.b", "a.hour", "", 0, -7, "\ud800", 1.5, None, True])


def value(data, depth):
    def several():
        return [value(data, depth + 1) for _ in range(data.ConsumeIntInRange(0, 4))]

    kinds = [
        lambda: None,
        data.ConsumeBool,
        data.ConsumeFloat,
        lambda: data.ConsumeIntInRange(0, 9),
        lambda: data.ConsumeInt(data.ConsumeIntInRange(1, 200)),
        lambda: data.PickValueInList(["", "1", "x", "y", "z", *Level, b"x", np.float32(2)]),
        lambda: data.ConsumeUnicode(6),
        lambda: datetime.datetime(2026, 1, data.ConsumeIntInRange(1, 9), 5),
        lambda: np.array(data.ConsumeRegularFloatList(data.ConsumeIntInRange(0, 3))),
        lambda: np.arange(data.ConsumeIntInRange(0, 80))[::2],
        lambda: set(data.ConsumeIntListInRange(3, 0, 5)),
        several,
        lambda: {key(data): item for item in several()},
    ]
    return data.PickValueInList(kinds if depth < 4 else kinds[:-2])()


class Learner:
    observations = 0

    def learn(self, rows, slots, rewards, weights, merges):
        assert np.isfinite(rows).all()
        assert all(0 <= a < rows.shape[1] and -1 <= b < rows.shape[1] for a, b, _ in merges)
        self.observations += len(rows)


def check(raw):
    data, learner = atheris.FuzzedDataProvider(raw), Learner()
    schema = Schema(["b"], data.ConsumeIntInRange(1, 3), robust=data.ConsumeBool())
    room = data.PickValueInList([3, 8, 40, 4095])
    while data.remaining_bytes():
        context = {key(data): value(data, 0) for _ in range(data.ConsumeIntInRange(0, 3))}
        contexts = data.PickValueInList([context, [context, {}], [context] * 15])
        before = schema.state()
        try:
            schema.teach(learner, room, contexts, 0, 0.0, None)
        except (TypeError, ValueError):
            after = schema.state()
            assert all(np.array_equal(before[name], after[name]) for name in before | after)
            continue
        assert schema.dim <= room
        assert schema.observations == learner.observations
        restored = Schema.from_state(schema.state())
        assert np.array_equal(restored.encode(contexts), schema.encode(contexts))


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
