"""The agent for millions of sparse features."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmcts._agents import sparse_input
from lmcts._agents.model import Model
from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Seed, State
from lmcts._saving import Fields
from lmcts_native import _sparse


class SparseLMCTS(Model):
    """Langevin Thompson sampling on sparse rows, such as hashed one-hot features.

    It has the methods of `LMCTS` but `sample` and `sample_means`. Arms and features are SciPy
    sparse matrices or arrays of any format, or dense arrays, and a batch of sets of arms is a list
    of matrices. The cost of a round depends neither on `dim` nor on how much has been learned.

    Args:
        dim: How many features there are, up to 2³¹ − 1. Only those learned from take memory.
        family: "bernoulli" for rewards in [0, 1], such as clicks, or "gaussian".
        temperature: How much to explore: 1 draws from the posterior, and 0 is greedy.
        ridge: The prior precision of every feature. None follows each feature's scale and the
            length of the rows, so that units and the number of fields need no thought.
        noise_variance: The variance of gaussian rewards around their mean. None estimates it.
        intercept: Whether to learn a level that all arms share.
        max_rows: How many distinct rows to keep, with at most 32 × `max_rows` non-zeros among
            them. Older rows still count, but no longer tie their features together.
        seed: An int or a `numpy.random.Generator`, for the same choices every time.
    """

    _fields: ClassVar[Fields] = {"options": "_options"}
    _families = ("bernoulli", "gaussian")
    _max_dim = _sparse.MAX_DIM

    def __init__(
        self,
        dim: int,
        family: str = "bernoulli",
        *,
        temperature: float = 0.3,
        ridge: float | None = None,
        noise_variance: float | None = None,
        intercept: bool = True,
        max_rows: int = 50_000,
        seed: Seed = None,
    ) -> None:
        super().__init__(dim, family, seed)
        self._options = _checked(family, temperature, ridge, noise_variance, intercept, max_rows)
        self._posterior = _sparse.Posterior(family, **self._options, seed=self._next_seed())

    @property
    def observations(self) -> int:
        """How many rows it has learned from."""
        # The extension counts, so that Ctrl-C cannot fall between learning and counting.
        with self._lock:
            return self._posterior.observations

    def choose(self, arms: Any, *, bonus: ArrayLike | None = None) -> Any:
        """The index of the arm to play, under a fresh draw.

        Args:
            arms: A matrix with one row for each arm. A list of B matrices, which may differ in
                height, gets an array of B indices from B draws.
            bonus: One number for each arm, in the rewards' units, which is added to its score and
                never learned.
        """
        if bonus is not None:
            return super().choose(arms, bonus=bonus)
        offers, batch = sparse_input.offers(arms, self._dim)
        with self._lock:
            if not batch:
                return self._posterior.choose(offers[0])
            return np.array([self._posterior.choose(offer) for offer in offers], dtype=np.int64)

    def update(self, features: Any, rewards: Any, weights: Any = None) -> None:
        """Learn from one row, a matrix of rows or a list of them: all, or on an error none.

        A weight of 2 counts as the same row seen twice.
        """
        rows = sparse_input.rows(features, self._dim)
        # NumPy's checks would take longer than learning one row does.
        if weights is None and len(rows) == 1 and self._is_plain_reward(rewards):
            with self._lock:
                self._posterior.learn_one(rows, rewards)
        else:
            super().update(rows, rewards, weights)

    def _is_plain_reward(self, reward: Any) -> bool:
        family = FAMILIES[self._family]
        return (
            isinstance(reward, float | int)
            and family.lowest <= reward <= family.highest
            and abs(reward) <= checks.MAX_MAGNITUDE
        )

    def _offers(self, arms: Any) -> tuple[Any, bool]:
        return sparse_input.offers(arms, self._dim)

    def _rows(self, features: Any) -> Any:
        return features  # `update` has read them.

    def _scores(self, arms: Any, draws: int, t: int) -> Floats:
        return self._posterior.scores(arms, draws)

    def _in_rewards(self, scores: Floats) -> Floats:
        return super()._in_rewards(scores + self._posterior.intercept)

    def _means(self, arms: Any) -> Floats:
        return self._posterior.means(arms)

    def _learn(self, features: Any, rewards: Floats, weights: Floats) -> None:
        self._posterior.learn(features, rewards, weights)

    def _next_seed(self) -> int:
        return int(self._rng.integers(2**63))

    def _reseed(self, seed: Seed) -> None:
        super()._reseed(seed)
        self._posterior.reseed(self._next_seed())

    def _state(self) -> State:
        return super()._state() | {
            "observations": self.observations,
            "model": self._posterior.save(),
        }

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        family = checks.one_of("family", self._family, self._families)
        blank = _sparse.Posterior(family, **_checked(family, **self._options), seed=0)
        self._posterior = blank.restored(state["model"])

    def _play_a_round_aside(self) -> None:
        """The extension has checked its own fields."""


def _checked(
    family: str,
    temperature: object,
    ridge: object,
    noise_variance: object,
    intercept: object,
    max_rows: object,
) -> dict[str, Any]:
    return {
        "temperature": checks.number("temperature", temperature, 0, checks.MAX_MAGNITUDE),
        "ridge": checks.optional_scale("ridge", ridge),
        "noise_variance": checks.noise_variance(noise_variance, family),
        "intercept": checks.flag("intercept", intercept),
        "max_rows": checks.integer("max_rows", max_rows, highest=_sparse.MAX_ROWS),
    }
