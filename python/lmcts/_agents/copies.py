"""Puts any linear or GLM agent over arms behind a `Bandit`."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Protocol, Self

import numpy as np

from lmcts._agents.learner import ScoringLearner
from lmcts._core import checks
from lmcts._core.types import Floats, Indices, Seed, State
from lmcts._features import Merge


class _Copied(Protocol):
    """The part of `Model` that is used here."""

    _dim: int
    _family: str
    _observations: int

    def _scores(self, arms: Any, draws: int, t: int) -> Floats: ...
    def _means(self, arms: Any) -> Floats: ...
    def _learn(self, features: Any, rewards: Floats, weights: Floats) -> None: ...
    def _explored(
        self, scores: Floats, bonus: Floats | None, t: int, rng: np.random.Generator
    ) -> Floats: ...
    def _widen(self, dim: int) -> None: ...
    def _merge(self, source: int, target: int) -> None: ...
    def _reseed(self, seed: Seed) -> None: ...
    def _try_out(self) -> None: ...
    def _state(self) -> State: ...


class Copies(ScoringLearner):
    """One copy of the model for each action, with a constant first feature."""

    linear = True

    def __init__(self, blank: _Copied, rng: np.random.Generator) -> None:
        super().__init__(blank._family, rng)
        self._blank = blank
        self._copies: list[_Copied] = []
        self._dim = self._observations = 0

    @classmethod
    def create(cls, model: Any, family: str, seed: Seed, options: dict[str, Any]) -> Self:
        blank = model(1, family, seed=0, **options)
        blank._widen(1)
        return cls(blank, checks.generator(seed))

    @classmethod
    def from_state(cls, model: Any, state: State) -> Self:
        learner = cls(model._from_state(state["blank"]), np.random.default_rng(0))
        learner._rng.bit_generator.state = state["rng"]
        learner._copies = [model._from_state(copy) for copy in state["copies"]]
        learner._dim, learner._observations = state["dim"], state["observations"]
        return learner

    def state(self) -> State:
        return {
            "blank": self._blank._state(),
            "copies": [copy._state() for copy in self._copies],
            "dim": self._dim,
            "observations": self._observations,
            "rng": self._rng.bit_generator.state,
        }

    def try_out(self, dim: int) -> None:
        if {self._dim + 1, *(copy._dim for copy in self._copies)} != {dim + 1}:
            raise ValueError("its parts disagree about the number of features")
        for copy in (self._blank, *self._copies):
            copy._try_out()

    def reseed(self, seed: Seed) -> None:
        self._rng = checks.generator(seed)
        for copy in self._copies:
            copy._reseed(self._rng)

    @property
    def observations(self) -> int:
        return self._observations

    @property
    def actions(self) -> int:
        return len(self._copies)

    def add_actions(self, count: int) -> None:
        added = [deepcopy(self._blank) for _ in range(count)]
        for copy in added:
            copy._reseed(self._rng)
            copy._widen(self._dim + 1)
        self._copies = self._copies + added

    def drop_action(self, slot: int) -> None:
        copies = self._copies.copy()
        copies[slot] = copies[-1]
        self._copies = copies[:-1]

    def _scores(self, rows: Floats, slots: Indices, bonus: Floats | None) -> Floats:
        t = 1 + self._observations
        copies = [self._copies[slot] for slot in slots]
        scores = np.empty((len(rows), len(slots)))
        for row, arm in zip(scores, _with_constant(rows)[:, None], strict=True):
            row[:] = [copy._scores(arm, 1, t)[0, 0] for copy in copies]
        return self._blank._explored(scores, bonus, t, self._rng)

    def _means(self, rows: Floats, slots: Indices) -> Floats:
        arms = _with_constant(rows)
        return np.column_stack([self._copies[slot]._means(arms) for slot in slots])

    def _learn(
        self,
        rows: Floats,
        slots: Indices,
        rewards: Floats,
        weights: Floats,
        merges: Sequence[Merge],
    ) -> None:
        arms, dim, played = _with_constant(rows), rows.shape[1], dict.fromkeys(slots.tolist())
        # One model learns all or none by itself. More than that is done on the side.
        copies = self._copies.copy()
        if dim > self._dim or merges:
            copies = [_reshaped(copy, dim, merges) for copy in copies]
        elif len(played) > 1:
            copies = [deepcopy(copy) if i in played else copy for i, copy in enumerate(copies)]
        for slot in played:
            own = slots == slot
            copies[slot]._learn(arms[own], rewards[own], weights[own])
            copies[slot]._observations += int(own.sum())
        vars(self).update(_copies=copies, _dim=dim, _observations=self._observations + len(rows))

    def revise(self, rows: Floats, slots: Indices, changes: Floats) -> None:
        """Add to the rewards of rows that were learned, whose loss is gaussian.

        A row of weight ε and reward Δ/ε adds Δ·x to Σ reward·x, and next to nothing to Σ x·xᵀ.
        """
        arms, weights = _with_constant(rows), np.full(len(rows), 2.0**-40)
        for slot in np.unique(slots):
            own = slots == slot
            self._copies[slot]._learn(arms[own], changes[own] / weights[own], weights[own])


def _reshaped(model: _Copied, dim: int, merges: Sequence[Merge]) -> _Copied:
    copy = deepcopy(model)
    copy._widen(dim + 1)
    for source, target, _ in merges:
        copy._merge(source + 1, target + 1)
    return copy


def _with_constant(rows: Floats) -> Floats:
    arms = np.ones((len(rows), rows.shape[1] + 1))
    arms[:, 1:] = rows
    return arms
