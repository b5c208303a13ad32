"""Lets a `Bandit` explain a model that keeps no posterior of its own."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from lmcts._agents.dense_learner import DenseLearner, checked_options
from lmcts._agents.learner import Learner, matrix_room
from lmcts._core.types import Floats, Indices, Seed, State
from lmcts._features import Merge

MOST_FEATURES = 512
"""Past this the shadow stops widening, since it would cost as much as the model."""

_VERBS = ("room", "choose", "rank", "decide", "means")


class WithShadowPosterior(Learner):
    """A learner, and a `DenseLearner` that is shown the same rows and never chooses."""

    def __init__(self, learner: Learner, family: str, state: State | None = None) -> None:
        self._learner = learner
        vars(self).update({verb: getattr(learner, verb) for verb in _VERBS})
        if state is None:
            options = checked_options(family, 1.0, None, None, True, 1.0)
            self._shadow = DenseLearner(options, not learner.linear, 0)
            self._shadow.add_actions(learner.actions)
        else:
            self._shadow = DenseLearner.from_state(state)

    @property
    def posterior(self) -> DenseLearner:
        return self._shadow

    @property
    def observations(self) -> int:
        return self._learner.observations

    @property
    def actions(self) -> int:
        return self._learner.actions

    def add_actions(self, count: int) -> None:
        try:
            self._learner.add_actions(count)
        finally:
            if self.actions > self._shadow.actions:
                self._shadow.add_actions(count)

    def drop_action(self, slot: int) -> None:
        try:
            self._learner.drop_action(slot)
        finally:
            if self.actions < self._shadow.actions:
                self._shadow.drop_action(slot)

    def learn(
        self,
        rows: Floats,
        slots: int | Indices,
        rewards: float | Floats,
        weights: Floats | None,
        merges: Sequence[Merge],
    ) -> None:
        """Ctrl-C may keep a batch from the shadow alone, which an explanation then says."""
        self._learner.learn(rows, slots, rewards, weights, merges)
        width = rows.shape[1]
        if width > self._shadow.dim and width > min(MOST_FEATURES, matrix_room(self.actions)):
            width = self._shadow.dim
            rows, merges = rows[:, :width].copy(), [m for m in merges if max(m[:2]) < width]
        self._shadow.learn(rows, slots, rewards, weights, merges)

    def state(self) -> State:
        return self._learner.state() | {"shadow": self._shadow.state()}

    def reseed(self, seed: Seed) -> None:
        self._learner.reseed(seed)
        self._shadow.reseed(deepcopy(seed))  # A copy, so that the learner keeps its stream.

    def try_out(self, dim: int) -> None:
        self._learner.try_out(dim)
        if self._shadow.actions != self.actions:
            raise ValueError("its parts disagree about the number of actions")
        self._shadow.try_out(min(dim, self._shadow.dim))

    def pickled_network(self) -> Any:
        return self._learner.pickled_network()


def with_posterior(learner: Learner, family: str, state: State | None = None) -> Learner:
    """The learner, with a shadow posterior if it needs one. `state` is what it came from."""
    if learner.posterior is not None:
        return learner
    return WithShadowPosterior(learner, family, None if state is None else state.get("shadow"))
