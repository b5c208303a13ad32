"""One problem's rounds, drawn in advance, and the loop that plays them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass
class Traffic:
    """`means` and `rewards` are (rounds, actions). A column is (rounds,), or 2-D for a vector.

    Attributes:
        items: Each action's features, which only `Ranker` is shown.
        offered: Which actions are on offer in each round. A batch has those of its first round.
        batch: Rewards are learned so many at a time.
        delay: And so many batches late.
        zeros_first: Each batch's rewards of 0 are sent before its others.
        logged: The actions of the first rounds, which another policy chose. They cost no regret.
        text: The columns that hold free text.
        segment: The cell of each round, for the references that count by cell.
        changes: Whether the means move, so that references with a discount play too.
        bad_columns: The columns as they were recorded, where that is wrong.
        bad_rewards: Likewise, by round. References are given the truth, and each row once.
        copies: How often each row is sent.
    """

    columns: dict
    means: np.ndarray
    rewards: np.ndarray
    items: list | None = None
    offered: np.ndarray | None = None
    batch: int = 1
    delay: int = 0
    zeros_first: bool = False
    logged: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    text: tuple = ()
    segment: np.ndarray | None = None
    changes: bool = False
    bad_columns: dict = field(default_factory=dict)
    bad_rewards: dict = field(default_factory=dict)
    copies: int = 1

    def __post_init__(self):
        self.rounds, self.actions = self.rewards.shape
        self.means = np.broadcast_to(self.means, self.rewards.shape)
        self.items = self.items or [{}] * self.actions
        if self.segment is None:
            self.segment = np.zeros(self.rounds, int)
        if self.offered is None:
            self.offered = np.ones(self.rewards.shape, bool)
        self.offered = self.offered[np.arange(self.rounds) // self.batch * self.batch]

    @cached_property
    def contexts(self):
        columns = self.columns | self.bad_columns
        values = [list(c) if c.ndim == 2 else c.tolist() for c in columns.values()]
        rows = zip(*values, strict=True) if values else [()] * self.rounds
        return [dict(zip(columns, row, strict=True)) for row in rows]

    @cached_property
    def binary(self):
        return bool(np.isin(self.rewards, (0, 1)).all())

    @cached_property
    def gaps(self):
        """The regret of each action in each round that counts, and NaN if it is not on offer."""
        means = np.where(self.offered, self.means, np.nan)[len(self.logged) :]
        return np.nanmax(means, axis=1, keepdims=True) - means

    @cached_property
    def guessing(self):
        """The regret of choosing at random."""
        return float(np.nanmean(self.gaps, axis=1).sum())


def play(player, traffic):
    """The player's regret.

    `player.choose(start, stop, offer)` gives an action for each of those rounds, and
    `player.learn(rounds, actions)` looks their rewards up. Both take and give integer arrays.
    """
    rounds, first, size = np.arange(traffic.rounds), len(traffic.logged), traffic.batch
    chosen = np.empty(traffic.rounds, int)
    chosen[:first] = traffic.logged
    for start in range(0, first, 500):
        player.learn(rows := rounds[start : min(start + 500, first)], chosen[rows])
    for start in range(first, traffic.rounds, size):
        stop = min(start + size, traffic.rounds)
        chosen[start:stop] = player.choose(start, stop, traffic.offered[start].nonzero()[0])
        if (due := start - size * traffic.delay) < first:
            continue
        parts = [rows := rounds[due : due + size]]
        if traffic.zeros_first:
            paid = traffic.rewards[rows, chosen[rows]] != 0
            parts = [part for part in (rows[~paid], rows[paid]) if len(part)]
        for part in parts:
            player.learn(part, chosen[part])
    regret = traffic.gaps[rounds[first:] - first, chosen[first:]].sum()
    assert np.isfinite(regret), "an action was played that was not on offer"
    return float(regret)
