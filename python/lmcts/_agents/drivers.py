"""How much each of the user's columns moves a model's means. Any model will do."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from lmcts._core.types import Floats, Indices
from lmcts._features import Name, loose_hash

Means: TypeAlias = Callable[[Floats], Floats]
"""From (rows, dim) features to (rows, actions) means."""

_ROWS_AT_ONCE = 256


class Columns:
    """Groups features by column, from each feature's column and whether it is an indicator."""

    def __init__(self, features: Sequence[tuple[Name, bool]]) -> None:
        self.dim = len(features)
        self.names = list(dict.fromkeys(name for name, _ in features))
        places = {name: place for place, name in enumerate(self.names)}
        self._owners: Indices = np.array([places[name] for name, _ in features], dtype=np.int64)
        self._indicators = np.array([indicator for _, indicator in features], dtype=bool)

    def has(self, key: Name) -> bool:
        """Whether a context's key is a column, or holds some."""
        depth, wanted = str(key).count(".") + 1, loose_hash(key)
        return any(loose_hash(".".join(str(n).split(".")[:depth])) == wanted for n in self.names)

    def effects(self, means: Means, row: Floats, others: Floats) -> Floats:
        """(actions, columns) Shapley values: each column's share of the row's lead over the others.

        Each other row becomes this one a column at a time, in a random order and in its reverse.
        The steps of each walk sum to the whole gap, so the shares do too.
        """
        rng, count = np.random.default_rng(0), len(self.names)
        blocks = np.array_split(np.arange(count + 1)[:, None], 1 + count // _ROWS_AT_ONCE)
        total: Floats | float = 0.0
        for other in others:
            turns = rng.permutation(count)
            for order in (turns, count - 1 - turns):
                walk = [means(np.where(order[self._owners] < done, row, other)) for done in blocks]
                total = total + np.diff(np.concatenate(walk), axis=0)[order]
        return np.transpose(total / (2 * len(others)))

    def typical_effects(self, means: Means, rows: Floats) -> Floats:
        """(actions, columns) standard deviations of a mean, as one column varies over the rows."""
        plain, others = means(rows), np.roll(rows, 1, axis=0)
        sizes = np.empty((plain.shape[1], len(self.names)))
        for column in range(len(self.names)):
            changes = means(np.where(self._owners == column, others, rows)) - plain
            sizes[:, column] = np.sqrt(np.mean(changes**2, axis=0) / 2)
        return sizes

    def made_up_rows(self, centre: Floats, spread: Floats, count: int) -> Floats:
        """Rows whose features have these means and standard deviations, for want of real ones."""
        rng = np.random.default_rng(0)
        normals = rng.normal(size=(count, len(centre)))
        normals -= normals.mean(axis=0)
        # Scaled so that successive rows, which `typical_effects` compares, differ as they should.
        normals /= np.sqrt(np.mean((normals - np.roll(normals, 1, axis=0)) ** 2, axis=0) / 2)
        rows = centre + spread * normals
        for column in np.unique(self._owners[self._indicators]):
            own = self._indicators & (self._owners == column)
            # Shares that sum to 1 at most exclude each other. Those of tags go round again.
            starts = np.cumsum(centre[own]) - centre[own]
            lots = (rng.permutation(count)[:, None] + 0.5) / count
            rows[:, own] = (lots - starts) % 1 < centre[own]
        return rows
