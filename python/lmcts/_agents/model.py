"""The verbs that every agent over arms shares, built on three things that each one supplies."""

from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmcts._agents import selection
from lmcts._agents.copies import Copies
from lmcts._agents.learner import Learner
from lmcts._core import checks
from lmcts._core.display import described
from lmcts._core.families import FAMILIES, GLM_FAMILIES
from lmcts._core.protocols import Decision
from lmcts._core.types import Floats, Seed, State
from lmcts._saving import Fields, Stored


class Model(Stored):
    """An agent over arms. A subclass supplies `_scores`, `_means` and `_learn`, or its own verbs.

    Input is checked and the lock is held before any of them is called.
    """

    _fields: ClassVar[Fields] = {
        "dim": "_dim",
        "family": "_family",
        "observations": "_observations",
    }
    _families: ClassVar[Collection[str]] = GLM_FAMILIES
    _max_dim: ClassVar[int] = checks.MAX_DIM

    def __init__(self, dim: int, family: str, seed: Seed) -> None:
        self._dim = checks.integer("dim", dim, highest=self._max_dim)
        self._family = checks.one_of("family", family, self._families)
        self._observations = 0
        super().__init__(seed)

    def __repr__(self) -> str:
        return described(self, self._family, features=self._dim, rows=self.observations)

    @property
    def observations(self) -> int:
        """How many rows it has learned from."""
        return self._observations

    def choose(self, arms: Any, *, bonus: ArrayLike | None = None) -> Any:
        """The index of the arm to play, under a fresh draw.

        Args:
            arms: One row of features for each arm, (n, dim). A batch (B, n, dim) gets an array of
                B indices from B draws.
            bonus: One number for each arm, in the rewards' units, which is added to its score and
                never learned. A known price is a negative bonus.
        """
        offers, batch = self._offers(arms)
        pairs = _with_bonuses(offers, bonus)
        with self._lock:
            chosen = [selection.best_of_one(self._explore(*pair, 1), self._rng) for pair in pairs]
        return np.array(chosen, dtype=np.int64) if batch else chosen[0]

    def update(self, features: Any, rewards: ArrayLike, weights: ArrayLike | None = None) -> None:
        """Learn from one row (dim,) or from many (rows, dim): all of them, or on an error none.

        A weight of 2 counts as the same row seen twice. One weight may serve for all rows.
        """
        rows = self._rows(features)
        count = rows.shape[0]
        rewards = checks.rewards(rewards, count, self._family)
        weights = checks.weights(weights, count)
        if count:
            with self._lock:
                self._learn(rows, rewards, weights)
                self._observations += count

    def rank(self, arms: Any, k: int, *, bonus: ArrayLike | None = None) -> Any:
        """The indices of the best k arms under one draw, best first: (k,), or (B, k)."""
        offers, batch = self._offers(arms)
        k = checks.integer("k", k, highest=min((o.shape[0] for o in offers), default=np.inf))
        pairs = _with_bonuses(offers, bonus)
        with self._lock:
            ranked = [selection.top(self._explore(*pair, 1), k, self._rng)[0] for pair in pairs]
        return np.array(ranked, dtype=np.int64).reshape(-1, k) if batch else ranked[0]

    def decide(
        self,
        arms: Any,
        *,
        draws: int = selection.DRAWS,
        floor: float = 0.05,
        bonus: ArrayLike | None = None,
    ) -> Any:
        """A `Decision`: an arm and the exact probability that it had. A batch gets a list.

        Args:
            arms: As for `choose`.
            draws: How many draws vote. The probability is exact for any number.
            floor: The total probability that is spread evenly over the arms.
            bonus: As for `choose`.
        """
        offers, batch = self._offers(arms)
        draws, floor = selection.decision_options(draws, floor)
        pairs = _with_bonuses(offers, bonus)

        def decision(offer: Any, added: Floats | None) -> Decision:
            arm, probabilities = selection.draw_by_win_share(
                lambda count: self._explore(offer, added, count),
                offer.shape[0],
                draws,
                floor,
                self._rng,
            )
            return Decision(arm, float(probabilities[arm]), probabilities)

        with self._lock:
            decisions = [decision(*pair) for pair in pairs]
        return decisions if batch else decisions[0]

    def predict(self, arms: Any) -> Any:
        """Each arm's estimated mean reward, with no exploration: (n,), or (B, n)."""
        offers, batch = self._offers(arms)
        with self._lock:
            means = [self._means(offer) for offer in offers]
        if not batch:
            return means[0]
        return np.array(means) if len({len(row) for row in means}) <= 1 else means

    def _explore(self, arms: Any, bonus: Floats | None, draws: int) -> Floats:
        t = self.observations + 1
        return self._explored(self._scores(arms, draws, t), bonus, t, self._rng)

    def _explored(
        self, scores: Floats, bonus: Floats | None, t: int, rng: np.random.Generator
    ) -> Floats:
        """The scores with any bonus, and a row of random ones where round t plays at random."""
        if bonus is not None:
            scores = self._in_rewards(scores) + bonus
        if (rate := self._random_rate(t)) <= 0:
            return scores
        return np.where(rng.random((len(scores), 1)) < rate, rng.random(scores.shape), scores)

    def _in_rewards(self, scores: Floats) -> Floats:
        """Scores as mean rewards. They are linear predictors unless a subclass says otherwise."""
        return FAMILIES[self._family].mean(scores)

    def _scores(self, arms: Any, draws: int, t: int) -> Floats:
        """(draws, n) scores of one set of arms in round t ≥ 1, each row from a fresh draw."""
        raise NotImplementedError

    def _means(self, arms: Any) -> Floats:
        """(n,) estimated mean rewards of one set of arms."""
        raise NotImplementedError

    def _learn(self, features: Any, rewards: Floats, weights: Floats) -> None:
        """Learn from one or more rows, which `observations` does not count yet."""
        raise NotImplementedError

    def _random_rate(self, t: int) -> float:
        """The chance that round t plays an arm at random."""
        return 0.0

    def _offers(self, arms: Any) -> tuple[Any, bool]:
        """The checked sets of arms, and whether they came as a batch."""
        array = checks.arms(arms, self._dim)
        return (array, True) if array.ndim == 3 else (array[None], False)

    def _rows(self, features: Any) -> Any:
        return checks.features(features, self._dim)

    def _widen(self, dim: int) -> None:
        """Append features that were zero in every row so far. `Copies` needs this."""
        raise TypeError(f"model is {type(self).__name__}; expected one that takes dense features")

    def _merge(self, source: int, target: int) -> None:
        """In every row so far, add one feature to another and zero it. `Copies` needs this."""
        raise NotImplementedError

    def _try_out(self) -> None:
        checks.integer("dim", self._dim, highest=self._max_dim)
        checks.integer("observations", self._observations, lowest=0)
        checks.one_of("family", self._family, self._families)
        self._play_a_round_aside()

    def _play_a_round_aside(self) -> None:
        """A copy uses every field once. A chain that diverges is no sign of damage."""
        twin, arms = deepcopy(self), np.zeros((2, self._dim))
        with suppress(FloatingPointError):
            twin.predict(arms)
            twin.update(arms[twin.choose(arms)], 0.0)

    @classmethod
    def _bandit_family(cls, family: object, options: dict[str, Any]) -> str:
        """The checked family of a `Bandit` with this model, for which "auto" is gaussian."""
        allowed = checks.one_of("family", family, ("auto", *cls._families))
        return "gaussian" if allowed == "auto" else allowed

    @classmethod
    def _learner(cls, family: str, curves: bool, seed: Seed, options: dict[str, Any]) -> Learner:
        """What learns behind a `Bandit`, with no features and no actions yet."""
        return Copies.create(cls, family, seed, options)

    @classmethod
    def _learner_from_state(cls, state: State, network: Any) -> Learner:
        return Copies.from_state(cls, state)


def _with_bonuses(offers: Any, bonus: object) -> list[tuple[Any, Floats | None]]:
    """Each set of arms with its checked bonus."""
    if bonus is None:
        return [(offer, None) for offer in offers]
    tables = {n: checks.bonus(bonus, len(offers), n) for n in {offer.shape[0] for offer in offers}}
    return [(offer, np.asarray(tables[offer.shape[0]])[i]) for i, offer in enumerate(offers)]
