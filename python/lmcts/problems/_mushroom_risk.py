"""The Mushroom table with the lopsided rewards of Riquelme, Tucker and Snoek (2018)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmcts.problems import _datasets
from lmcts.problems._protocol import Round

_MEAL, _POISONING = 5.0, -35.0


class MushroomRisk:
    """Passing pays 0. Eating pays 5, but a poisonous mushroom pays 5 or −35 with equal chances."""

    name = "mushroom-risk"
    family = "gaussian"
    actions: Sequence[Any] | None = ("pass", "eat")

    def __init__(self, *, raw: bool = False) -> None:
        self._table = _datasets.table("mushroom", raw=raw)
        classes = list(self._table.actions or ())
        if set(classes) != {"e", "p"}:
            raise ValueError(f"mushroom has the classes {classes[:20]}; expected 'e' and 'p'")
        self._poisonous = classes.index("p")
        self.dim, self.rows, self.raw = self._table.dim, self._table.rows, self._table.raw

    def generate(self, rng: np.random.Generator, /) -> Iterator[Round]:
        for context, classes, _ in self._table.generate(rng):
            worst = _POISONING if classes[self._poisonous] else _MEAL
            paid = worst if rng.random() < 0.5 else _MEAL
            yield context, np.array([0.0, (_MEAL + worst) / 2]), np.array([0.0, paid])
