"""A classification table as a bandit: one action for each class, and a reward for the right one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmcts._core.types import Indices
from lmcts.problems._protocol import BLOCK, Round


class Classification:
    """Contexts are the rows of an array, or of a DataFrame as dicts. Each pass is reshuffled.

    Attributes:
        rows: How many rows there are.
        label: The column that holds the class, if the rows come from a table.
        raw: Whether the contexts are dicts.
        report: Lines that say how the table was read.
    """

    family = "gaussian"

    def __init__(self, name: str, contexts: Any, labels: Indices, classes: Sequence[Any]) -> None:
        self.name = name
        self.dim: int = contexts.shape[1]
        self.actions: Sequence[Any] | None = tuple(classes)
        self.rows = len(labels)
        self.label: str | None = None
        self.raw = not isinstance(contexts, np.ndarray)
        self.report: list[str] = []
        self._contexts = contexts
        self._labels = labels

    def generate(self, rng: np.random.Generator, /) -> Iterator[Round]:
        payouts = np.eye(len(self.actions or ()))
        while True:
            order = rng.permutation(self.rows)
            for rows in np.split(order, range(BLOCK, self.rows, BLOCK)):
                rewards = payouts[self._labels[rows]]
                yield from zip(self._block(rows), rewards, rewards, strict=True)

    def _block(self, rows: Any) -> Any:
        if isinstance(self._contexts, np.ndarray):
            return self._contexts[rows].astype(np.float64, copy=False)
        return self._contexts.iloc[rows].to_dict("records")
