"""`Ranker`: chooses among items that have features of their own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from lmcts._agents import ranker_explaining, ranker_input, selection
from lmcts._agents.bandit import Batch, Context
from lmcts._agents.dense_learner import checked_options, native_seed
from lmcts._agents.explanation import Explanation
from lmcts._core import checks
from lmcts._core.display import described
from lmcts._core.families import FAMILIES
from lmcts._core.protocols import Decision
from lmcts._core.rewards import Rewards
from lmcts._core.types import Floats, Seed, State
from lmcts._features import column_names, simplify
from lmcts._saving import Fields, Stored
from lmcts_native import _features

Item: TypeAlias = Mapping[Any, Any]
Items: TypeAlias = Sequence[Item] | Batch
Bonus: TypeAlias = ArrayLike | None


class Ranker(Stored):
    """Chooses among items that differ from request to request, given a context.

    A context is a dict or None, and items are a list of dicts or a frame. Values are those that a
    `Bandit` takes, in any units. It crosses the context's columns with the items', and learns which
    crosses matter. An item that it has never seen is scored from its features.

    Args:
        family: "auto" models whether a reward is zero apart from its size, which suits clicks, real
            numbers and revenue alike. Or "gaussian", "bernoulli" or "poisson".
        text: Columns of free text, in contexts or items.
        categorical: Columns whose numbers are categories. Whole numbers under a name such as
            `id`, `shop_id` or `sessionId` are so already.
        reward_range: (low, high), to which rewards or costs are clipped. With None, only one that
            is far outside all the others is clipped, with a warning, unless such ones are common.
        discount: Each new row multiplies the weight of the earlier ones by this. "auto" forgets
            when the rewards have changed, and 1 never forgets.
        temperature: The draws' variance, as a multiple of the posterior's. 0 is greedy. "auto"
            also gives each of a few items some first plays.
        seed: An integer or a NumPy Generator; None takes one from the system.
    """

    _fields: ClassVar[Fields] = {"options": "_options", "warm_start": "_warm_start"}

    def __init__(
        self,
        family: str = "auto",
        *,
        text: Iterable[str | int] = (),
        categorical: Iterable[str | int] = (),
        reward_range: tuple[float, float] | None = None,
        discount: float | Literal["auto"] = "auto",
        temperature: float | Literal["auto"] = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__(seed)
        self._options = _options(family, temperature, discount)
        self._rewards = Rewards(family, reward_range)
        self._native = self._blank(*column_names(categorical, text), native_seed(self._rng))
        self._warm_start: State | None = None  # The rows and digest of a log that `lmcts fit` used.

    def __repr__(self) -> str:
        return described(self, self.family, rows=self.observations)

    def _blank(self, categorical: list[Any], text: list[Any], seed: int) -> _features.Ranker:
        temperature, discount = self._options["temperature"], self._options["discount"]
        auto = discount == "auto"
        fixed = None if temperature == "auto" else temperature
        settings = (self.family, fixed, 1.0 if auto else discount, auto)
        return _features.Ranker(*settings, categorical, text, seed, simplify)

    @property
    def family(self) -> str:
        """That of its rewards."""
        return str(self._options["family"])

    @property
    def observations(self) -> int:
        """How many rows it has learned from."""
        with self._lock:
            return self._native.observations

    @overload
    def choose(self, context: Context, items: Items, *, bonus: Bonus = None) -> int: ...
    @overload
    def choose(self, context: Batch, items: Items, *, bonus: Bonus = None) -> list[int]: ...
    def choose(self, context: Any, items: Items, *, bonus: Bonus = None) -> Any:
        """The index of the item to play, under a fresh draw. A batch gets a list of them.

        Args:
            context: One context, or a batch that is offered the same items.
            items: Those on offer.
            bonus: One number for each item, in the rewards' units, which is added to its score and
                never learned. A known price is a negative bonus. A batch may have a row of them
                for each context.
        """
        with self._lock:
            if bonus is None and (usual := self._native.try_choose(context, items)) is not None:
                return usual
        asked, size, offered, count = ranker_input.request(context, items)
        added = ranker_input.bonus(bonus, size, count)
        with self._lock:
            places = self._native.rank(asked, offered, 1, 1, added)
        return places.item() if size is None else places.ravel().tolist()

    @overload
    def rank(self, context: Context, items: Items, k: int, *, bonus: Bonus = None) -> list[int]: ...
    @overload
    def rank(
        self, context: Batch, items: Items, k: int, *, bonus: Bonus = None
    ) -> list[list[int]]: ...
    def rank(self, context: Any, items: Items, k: int, *, bonus: Bonus = None) -> Any:
        """The indices of the best k items under one draw, best first. A batch gets such lists."""
        asked, size, offered, count = ranker_input.request(context, items)
        k, added = checks.integer("k", k, highest=count), ranker_input.bonus(bonus, size, count)
        with self._lock:
            ranked = self._native.rank(asked, offered, k, 1, added)[:, 0].tolist()
        return ranked[0] if size is None else ranked

    @overload
    def decide(
        self,
        context: Context,
        items: Items,
        *,
        draws: int = ...,
        floor: float = ...,
        bonus: Bonus = None,
    ) -> Decision: ...
    @overload
    def decide(
        self,
        context: Batch,
        items: Items,
        *,
        draws: int = ...,
        floor: float = ...,
        bonus: Bonus = None,
    ) -> list[Decision]: ...
    def decide(
        self,
        context: Any,
        items: Items,
        *,
        draws: int = selection.DRAWS,
        floor: float = 0.05,
        bonus: Bonus = None,
    ) -> Any:
        """A `Decision`: an item's index as `arm`, and the exact probability that it had.

        Args:
            context: One context, or a batch, which gets a list.
            items: Those on offer.
            draws: How many draws vote. The probability is exact for any number.
            floor: The total probability that is spread evenly over the items.
            bonus: As for `choose`.
        """
        with self._lock:
            if bonus is None and (usual := self._native.try_decide(context, items, draws, floor)):
                return usual
        asked, size, offered, count = ranker_input.request(context, items)
        draws, floor = selection.decision_options(draws, floor)
        added = ranker_input.bonus(bonus, size, count)
        with self._lock:
            decided = self._native.decide(asked, offered, 1, draws, floor, added)
        return decided[0] if size is None else decided

    def decide_slate(
        self,
        context: Context,
        items: Items,
        k: int,
        *,
        draws: int = selection.DRAWS,
        floor: float = 0.05,
        bonus: Bonus = None,
    ) -> list[Decision]:
        """A `Decision` for each of k slots, the first slot first.

        Each slot is decided among the items that are left. Its probabilities are exact given the
        slots before it, so the product of the k `probability` values is the slate's.
        """
        asked, offered, count = ranker_input.one_request(context, items)
        k, added = ranker_input.slots(k, count), ranker_input.bonus(bonus, None, count)
        draws, floor = selection.decision_options(draws, floor)
        with self._lock:
            return self._native.decide(asked, offered, k, draws, floor, added)

    def predict(
        self, context: Context | Batch, items: Items, *, position: int | None = None
    ) -> Floats:
        """Each item's estimated mean reward or cost, with no exploration.

        Args:
            context: One context, or a batch, which gets (contexts, items).
            items: Those to score.
            position: The slot to assume. If every row learned had one, None is the lowest of those.
        """
        asked, size, offered, _ = ranker_input.request(context, items)
        if position is not None:
            position = ranker_input.position(position)
        with self._lock:
            means = self._rewards.reported(self._native.means(asked, offered, position))
        return means[0] if size is None else means

    def sample_means(self, context: Context | Batch, items: Items, n: int) -> Floats:
        """(n, items) draws of the mean rewards or costs from the posterior, for a rule of your own.

        A batch gets (contexts, n, items). The draws are as wide as the posterior, whatever the
        temperature.
        """
        asked, size, offered, count = ranker_input.request(context, items)
        n = checks.sample_size(n, count * (size or 1))
        with self._lock:
            means = self._rewards.reported(self._native.sample_means(asked, offered, n))
        return means[0] if size is None else means

    def update(
        self,
        context: Context | Batch,
        items: Item | Items,
        rewards: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        costs: ArrayLike | None = None,
        position: ArrayLike | None = None,
    ) -> None:
        """Learn from one context, item and reward, or from a batch: all of it or none.

        One context, item, weight or position may serve for all rows of a batch.

        Args:
            context: One context or a batch.
            items: The item that was played, itself and not its index, or one for each row.
            rewards: One for each row.
            weights: A row of weight 2 counts as two rows.
            costs: In place of `rewards`, where lower is better. A ranker keeps to the one that it
                first learned from, and predicts that.
            position: The slot that the item had, as a whole number. Each slot's own effect is
                learned apart, so that a low slot is not held against the item.
        """
        outcomes = rewards if costs is None else costs
        contexts, played, count = ranker_input.rows(context, items, outcomes)
        counted = None if weights is None else checks.weights(weights, count)
        placed = None if position is None else ranker_input.positions(position, count)
        with self._lock:
            learn = self._native.learn
            if count == 1 and costs is None and (usual := self._rewards.usual(rewards)) is not None:
                learn(contexts, played, 1, usual, counted, placed)
                self._rewards.note(usual)
            else:
                given, as_costs = self._rewards.given(rewards, costs, self._native.observations)
                earned = self._rewards.check(given, count, counted, as_costs)
                try:
                    learn(
                        contexts,
                        played,
                        count,
                        earned.rewards,
                        counted,
                        placed,
                        afresh=earned.afresh,
                    )
                finally:
                    self._rewards.settle(as_costs, self._native.observations)
                self._rewards.accept(earned)

    def explain(self, context: Context, items: Items) -> Explanation:
        """For each item's index: its mean, an interval, its chance of being best, and its drivers.

        A driver is a column, or a context's column crossed with an item's.
        """
        asked, offered, count = ranker_input.one_request(context, items)
        with self._lock:
            explainer = ranker_explaining.RankerReport(self._native, self.family, self._rewards)
            return explainer.explain(asked, offered, ranker_input.labels(items, count))

    def summary(self) -> Explanation:
        """The mean of all rewards with an interval, and the typical size of each driver."""
        with self._lock:
            return ranker_explaining.RankerReport(
                self._native, self.family, self._rewards
            ).summary()

    def _state(self) -> State:
        return super()._state() | {"rewards": self._rewards.state(), "model": self._native.save()}

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        self._options = _options(**self._options)
        self._rewards = Rewards.from_state(self.family, state["rewards"])
        self._native = self._blank([], [], 0)
        self._native.restore(state["model"])

    def _try_out(self) -> None:
        origin = self._warm_start
        if origin is not None and (type(origin["rows"]), type(origin["digest"])) != (int, str):
            raise ValueError("its warm start is damaged")
        if not np.isfinite(self.predict(None, [{}])).all():
            raise ValueError("its predictions are not finite")

    def _reseed(self, seed: Seed) -> None:
        super()._reseed(seed)
        self._native.reseed(native_seed(self._rng))


def _options(family: object, temperature: object, discount: object) -> State:
    family = checks.one_of("family", family, tuple(FAMILIES))
    checked = checked_options(family, temperature, None, None, True, discount)
    # Pickle tells equal strings apart, so a loaded "auto" is made the same one as a given.
    options = {name: checked[name] for name in ("family", "temperature", "discount")}
    return {name: "auto" if value == "auto" else value for name, value in options.items()}
