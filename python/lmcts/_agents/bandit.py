"""`Bandit`: named actions and raw contexts in front of any learner."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from lmcts._agents import offers_by_row, selection
from lmcts._agents.actions import Action, Actions
from lmcts._agents.bandit_explaining import BanditReport
from lmcts._agents.dense import LMCTS
from lmcts._agents.explanation import Explanation
from lmcts._agents.model import Model
from lmcts._agents.shadow import with_posterior
from lmcts._core import checks
from lmcts._core.catalogue import class_named
from lmcts._core.display import described
from lmcts._core.protocols import Decision
from lmcts._core.rewards import Rewards
from lmcts._core.types import Floats, Indices, Seed, State
from lmcts._features import Schema, as_contexts
from lmcts._saving import Fields, Stored
from lmcts_native._online import UsualCalls

A = TypeVar("A", bound=Action)


class _Frame(Protocol):
    @property
    def columns(self) -> Any: ...


Context: TypeAlias = Mapping[Any, Any] | None
Batch: TypeAlias = Sequence[Context] | _Frame
Array: TypeAlias = np.ndarray[Any, Any] | Sequence[float] | Sequence[Sequence[float]]
Among: TypeAlias = Iterable[A] | Sequence[Iterable[A]] | None
Bonus: TypeAlias = Mapping[Any, float] | ArrayLike | None


class Bandit(Stored, Generic[A]):
    """Chooses one of several named actions, given a context.

    A context is a dict, a 1-D array or None. A list of dicts, a DataFrame or a 2-D array is a
    batch. Columns are matched by name and may be in any units. A value may be a number, text, a
    date, a list of tags, a vector or a nested dict. None, NaN or an absent key is a missing value.
    Arrays hold finite numbers.

    Args:
        actions: Their names: distinct strings, numbers or enums of either, at most 10,000.
        family: "auto" models whether a reward is zero apart from its size, which suits clicks, real
            numbers and revenue alike. Or "gaussian", "bernoulli" or "poisson". With another
            `model`, a given `ridge` or `noise_variance`, or no intercept, "auto" means "gaussian".
        features: "auto" also learns curves and interactions, where they help. "linear" is one
            linear model for each action, which is also what "auto" means with another `model` or
            a given `ridge`.
        text: Columns of free text, whose words are hashed.
        reward_range: (low, high), to which rewards or costs are clipped. With None, only one that
            is far outside all the others is clipped, with a warning, unless such ones are common.
        model: The class of agent that learns: `LMCTS`, `PlainLMCTS`, `NeuralLMCTS` or a baseline.
        categorical: Columns whose numbers are categories. An array's columns are named 0, 1, ….
        max_categories: So many of a column's commonest categories get a feature each. The rest
            share one.
        seed: An integer or a NumPy Generator; None takes one from the system.
        **model_options: Passed to the model, such as `temperature` or `discount`.
    """

    _fields: ClassVar[Fields] = {"family": "_family", "warm_start": "_warm_start"}
    _actions: Actions
    _usual: UsualCalls | None

    def __init__(
        self,
        actions: Iterable[A],
        family: str = "auto",
        *,
        features: Literal["auto", "linear"] = "auto",
        text: Iterable[str | int] = (),
        reward_range: tuple[float, float] | None = None,
        model: type[Model] = LMCTS,
        categorical: Iterable[str | int] = (),
        max_categories: int = 32,
        seed: Seed = None,
        **model_options: Any,
    ) -> None:
        named = Actions.create(actions)
        if not (isinstance(model, type) and issubclass(model, Model)):
            raise TypeError(f"model is {model!r}; expected an agent class, such as lmcts.LMCTS")
        _refuse_overrides(model)
        super().__init__(seed)
        self._family = family = model._bandit_family(family, model_options)
        self._rewards = Rewards(family, reward_range)
        self._model = model
        curves = checks.one_of("features", features, ("auto", "linear")) == "auto"
        learner = model._learner(family, curves, self._rng, model_options)
        self._learner = with_posterior(learner, family)
        self._learner.add_actions(len(named.names))
        exact = model_options.get("ridge") is not None  # That prior is about the numbers as given.
        self._schema = Schema(
            categorical, max_categories, exact=exact, robust=self._learner.robust, text=text
        )
        self._adopt(named)
        self._warm_start: State | None = None  # The rows and digest of a log that `lmcts fit` used.

    def __repr__(self) -> str:
        return described(self, self._family, actions=len(self.actions), rows=self.observations)

    def _adopt(self, actions: Actions) -> None:
        """In one step, which Ctrl-C cannot part."""
        usual = self._learner.usual_calls(self._schema, actions)
        vars(self).update(_actions=actions, _usual=usual)

    @property
    def actions(self) -> tuple[A, ...]:
        """The actions on offer, in the order that `predict` uses."""
        return self._actions.offer.names

    @property
    def observations(self) -> int:
        """How many rows it has learned from."""
        with self._lock:
            return self._schema.observations

    @overload
    def choose(self, context: Context, *, among: Among[A] = None, bonus: Bonus = None) -> A: ...
    @overload
    def choose(self, context: Batch, *, among: Among[A] = None, bonus: Bonus = None) -> list[A]: ...
    @overload
    def choose(self, context: Array, *, among: Among[A] = None, bonus: Bonus = None) -> Any: ...
    def choose(self, context: Any, *, among: Among[A] = None, bonus: Bonus = None) -> Any:
        """The action to play, under a fresh draw. A batch gets a list, from one draw each.

        Args:
            context: One context or a batch.
            among: Limits this request to some of the actions. A batch may have a list of them for
                each context, and `bonus` is then a dict.
            bonus: A number in the rewards' units that is added to each action's score, and never
                learned. A known price is a negative bonus. Give one for each action on offer, in
                their order, or a dict from some actions to theirs. A batch may have a row of them
                for each context.
        """
        with self._lock:
            usual = among is None and bonus is None and self._usual
            if usual and (action := usual.choose(context)) is not None:
                return action
            if offers_by_row.differs_by_row(among):
                return self._by_row(self.choose, context, among, bonus)
            slots, names = self._actions.among(among)
            rows, batch = self._encode(context)
            if not batch and bonus is None:
                return names[self._learner.choose(rows, slots)]
            places = self._learner.rank(rows, slots, 1, self._bonus(bonus, rows, slots))
        chosen = [names[place] for place in places[:, 0].tolist()]
        return chosen if batch else chosen[0]

    def update(
        self,
        context: Context | Batch | Array,
        actions: A | Iterable[A],
        rewards: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        costs: ArrayLike | None = None,
    ) -> None:
        """Learn from one context, action and reward, or from a batch: all of it or none.

        One action, or one weight, may serve for all rows of a batch.

        `costs` takes the place of `rewards` where lower is better, for the gaussian and bernoulli
        families. A bandit keeps to the one that it first learned from, and predicts that.
        """
        with self._lock:
            usual = weights is None and costs is None and self._usual
            if (
                usual
                and (reward := self._rewards.in_range(rewards)) is not None
                and usual.update(context, actions, reward, self._rewards.outliers)
            ):
                return None
            contexts, count = _rows(context, rewards, costs)
            slots, room = (
                self._actions.played(actions, count),
                self._learner.room(self._learner.actions),
            )
            counted = None if weights is None else checks.weights(weights, count)
            given, as_costs = self._rewards.given(rewards, costs, self._learner.observations)
            earned = self._rewards.check(given, count, counted, as_costs)
            learner = self._learner.afresh() if earned.afresh else self._learner
            try:
                self._schema.teach(learner, room, contexts, slots, earned.rewards, counted)
            finally:
                self._rewards.settle(as_costs, self._learner.observations)
            return self._rewards.accept(earned)

    @overload
    def rank(
        self, context: Context, k: int, *, among: Among[A] = None, bonus: Bonus = None
    ) -> list[A]: ...
    @overload
    def rank(
        self, context: Batch, k: int, *, among: Among[A] = None, bonus: Bonus = None
    ) -> list[list[A]]: ...
    @overload
    def rank(
        self, context: Array, k: int, *, among: Among[A] = None, bonus: Bonus = None
    ) -> Any: ...
    def rank(self, context: Any, k: int, *, among: Among[A] = None, bonus: Bonus = None) -> Any:
        """The best k actions under one draw, best first. A batch gets a list of such lists."""
        if offers_by_row.differs_by_row(among):
            return self._by_row(partial(self.rank, k=k), context, among, bonus)
        with self._lock:
            slots, names = self._actions.among(among)
            rows, batch = self._encode(context)
            k = checks.integer("k", k, highest=len(names))
            order = self._learner.rank(rows, slots, k, self._bonus(bonus, rows, slots))
        ranked = [[names[place] for place in row] for row in order.tolist()]
        return ranked if batch else ranked[0]

    @overload
    def decide(
        self,
        context: Context,
        *,
        draws: int = ...,
        floor: float = ...,
        among: Among[A] = None,
        bonus: Bonus = None,
    ) -> Decision: ...
    @overload
    def decide(
        self,
        context: Batch,
        *,
        draws: int = ...,
        floor: float = ...,
        among: Among[A] = None,
        bonus: Bonus = None,
    ) -> list[Decision]: ...
    @overload
    def decide(
        self,
        context: Array,
        *,
        draws: int = ...,
        floor: float = ...,
        among: Among[A] = None,
        bonus: Bonus = None,
    ) -> Any: ...
    def decide(
        self,
        context: Any,
        *,
        draws: int = selection.DRAWS,
        floor: float = 0.05,
        among: Among[A] = None,
        bonus: Bonus = None,
    ) -> Any:
        """A `Decision`: an action and the exact probability that it had. A batch gets a list.

        Args:
            context: One context or a batch.
            draws: How many draws vote. The probability is exact for any number.
            floor: The total probability that is spread evenly over the actions on offer.
            among: Limits this request to some of the actions.
            bonus: As for `choose`.
        """
        with self._lock:
            usual = among is None and bonus is None and self._usual
            if usual and (decision := usual.decide(context, draws, floor)):
                return decision
            if offers_by_row.differs_by_row(among):
                ask = partial(self.decide, draws=draws, floor=floor)
                return self._by_row(ask, context, among, bonus)
            draws, floor = selection.decision_options(draws, floor)
            slots, names = self._actions.among(among)
            rows, batch = self._encode(context)
            added = None if bonus is None else self._bonus(bonus, rows, slots)
            arms, chances = self._learner.decide(rows, slots, draws, floor, added)
        if not batch:
            return _decision(names, arms[0], chances[0])
        return list(map(partial(_decision, names), arms, chances))

    @overload
    def predict(self, context: Context, *, among: Among[A] = None) -> dict[A, float]: ...
    @overload
    def predict(self, context: Batch, *, among: Among[A] = None) -> list[dict[A, float]]: ...
    @overload
    def predict(self, context: Array, *, among: Among[A] = None) -> Any: ...
    def predict(self, context: Any, *, among: Among[A] = None) -> Any:
        """Estimated mean rewards or costs, with no exploration: a dict by action, or a list."""
        if offers_by_row.differs_by_row(among):
            return self._by_row(self.predict, context, among)
        with self._lock:
            slots, names = self._actions.among(among)
            rows, batch = self._encode(context)
            means = self._learner.means(rows, slots)
            if self._rewards.costs:
                means = self._rewards.reported(np.array(means)).tolist()
        if not batch:
            return dict(zip(names, means[0]))  # noqa: B905
        return [dict(zip(names, row, strict=True)) for row in means]

    def sample_means(
        self, context: Context | Batch | Array, n: int, *, among: Among[A] = None
    ) -> Floats:
        """(n, actions) posterior draws of the mean rewards or costs, for a rule of your own.

        The actions are in the order of those on offer. A batch gets (contexts, n, actions). The
        draws are as wide as the posterior, whatever the temperature.
        """
        with self._lock:
            slots, (rows, batch) = self._actions.among(among).slots, self._encode(context)
            n, posterior = checks.sample_size(n, len(rows) * len(slots)), self._learner.posterior
            if posterior is None or posterior.dim != rows.shape[1]:
                raise ValueError(
                    f"this {self._model.__name__} keeps no posterior over its {rows.shape[1]:,} "
                    "features; expected model=LMCTS"
                )
            means = self._rewards.reported(posterior.sample_means(rows, slots, n))
        return means if batch else means[0]

    def summary(self) -> Explanation:
        """For each action on offer: its rows, their mean reward or cost, and a 95% interval.

        It also gives the chance that each mean is the best, and how much each column typically
        moves it. The result prints as a table, and is a mapping from each action to its figures.
        """
        with self._lock:
            return self._report(None).summary()

    @overload
    def explain(self, context: Context = ..., *, among: Among[A] = None) -> Explanation: ...
    @overload
    def explain(self, context: Batch, *, among: Among[A] = None) -> list[Explanation]: ...
    @overload
    def explain(self, context: Array, *, among: Among[A] = None) -> Any: ...
    def explain(self, context: Any = None, *, among: Among[A] = None) -> Any:
        """Each action's mean in this context, a 95% interval, its chance of being best, and why.

        The means are those of `predict`. Each column's effect is measured from an average context.
        The result is like that of `summary`, and a batch gets a list. No later choice is changed.
        """
        with self._lock:
            report, (rows, batch) = self._report(among), self._encode(context)
            if batch:
                return [report.explain(row) for row in rows]
            return report.explain(rows[0], context)

    def _report(self, among: Among[A]) -> BanditReport:
        offer = self._actions.among(among)
        return BanditReport(self._learner, self._schema, offer, self._family, self._rewards)

    def add_action(self, action: A) -> None:
        """Offer one more action. One that was removed comes back with what it had learned."""
        with self._lock:
            actions = self._actions.adding(action)
            count = len(actions.names)
            if count == self._learner.actions:
                return self._adopt(actions)
            if self._schema.dim > self._learner.room(count):
                raise ValueError(
                    f"action {action!r} would make {self._schema.dim:,} features for {count:,} "
                    f"actions; expected at most {self._learner.room(count):,} features. "
                    "remove_action(..., forget=True) frees an action's place"
                )
            return self._change_slots(actions, partial(self._learner.add_actions, 1))

    def remove_action(self, action: A, *, forget: bool = False) -> None:
        """Stop offering an action.

        Args:
            action: One on offer, or with `forget` also one that was removed before.
            forget: False keeps what it has learned, and still accepts late rewards for it. True
                frees its memory and its place under the limit.
        """
        with self._lock:
            if not checks.flag("forget", forget):
                return self._adopt(self._actions.removing(action))
            slot = self._actions.slot("action", action)
            actions = self._actions.forgetting(slot)
            return self._change_slots(actions, partial(self._learner.drop_action, slot))

    def _change_slots(self, actions: Actions, change: Callable[[], None]) -> None:
        """The names follow the learner, also where Ctrl-C comes just after it has changed."""
        try:
            change()
            self._adopt(actions)
        except BaseException:
            if self._learner.actions == len(actions.names):
                self._adopt(actions)
            raise

    def _by_row(self, ask: Any, context: Any, among: Any, bonus: Bonus = None) -> list[Any]:
        with self._lock:
            rows, batch = self._encode(context)
            if not batch:
                raise TypeError("among holds lists, for one context; expected a list of actions")
            return offers_by_row.answers(ask, self._actions, rows, among, bonus)

    def _bonus(self, bonus: Bonus, rows: Floats, slots: Indices) -> Floats | None:
        if isinstance(bonus, Mapping):
            by_slot = {self._actions.slot("bonus", action): bonus[action] for action in bonus}
            bonus = [by_slot.get(slot, 0.0) for slot in slots.tolist()]
        return checks.bonus(bonus, len(rows), len(slots))

    def _encode(self, context: Any) -> tuple[Floats, bool]:
        """The rows, and whether they came as a batch."""
        if type(context) is dict:
            return self._schema.encode(context), False
        if type(context) is offers_by_row.Encoded:
            return context.rows, True
        contexts, size = as_contexts(context)
        if size == 0 and checks.is_empty_list(context) and self._schema.array_width == 0:
            contexts, size = np.empty(0), None
        return self._schema.encode(contexts), size is not None

    def _settings(self) -> list[str]:
        return [*super()._settings(), *inspect.signature(self._model).parameters]

    def _state(self) -> State:
        return super()._state() | {
            "actions": self._actions.state(),
            "rewards": self._rewards.state(),
            "schema": self._schema.state(),
            "model": self._model,
            "learner": self._learner.state(),
        }

    def _restore(self, state: State, network: Any) -> None:
        super()._restore(state, network)
        model = state["model"]
        self._model = class_named(model) if isinstance(model, str) else model
        checks.one_of("family", self._family, [self._model._bandit_family(self._family, {})])
        self._rewards = Rewards.from_state(self._family, state["rewards"])
        self._schema = Schema.from_state(state["schema"])
        learner = self._model._learner_from_state(state["learner"], network)
        self._learner = with_posterior(learner, self._family, state["learner"])
        self._adopt(Actions.create(state["actions"]["names"], state["actions"]["on_offer"]))

    def _try_out(self) -> None:
        learner, origin = self._learner, self._warm_start
        if learner.actions != len(self._actions.names) or learner.observations != self.observations:
            raise ValueError("its parts disagree about the number of actions or rows")
        if origin is not None and (type(origin["rows"]), type(origin["digest"])) != (int, str):
            raise ValueError("its warm start is damaged")
        learner.try_out(self._schema.dim)

    def _reseed(self, seed: Seed) -> None:
        super()._reseed(seed)
        self._learner.reseed(self._rng)

    def _pickled_network(self) -> Any:
        return self._learner.pickled_network()


def _refuse_overrides(model: type[Model]) -> None:
    verbs = ("choose", "rank", "decide", "predict", "update")
    foreign = [cls for cls in model.__mro__ if cls.__module__.partition(".")[0] != "lmcts"]
    if overridden := [verb for verb in verbs if any(verb in vars(cls) for cls in foreign)]:
        raise TypeError(
            f"model is {model.__name__}, which overrides {', '.join(overridden)}; expected one "
            "that does not, since a Bandit never calls its model's public methods. "
            "Subclass Bandit instead"
        )


def _rows(context: Any, rewards: Any, costs: Any) -> tuple[Any, int]:
    """The contexts and their number. With a reward, `[]` is one array of no numbers."""
    contexts, size = as_contexts(context)
    if size == 0 and checks.is_empty_list(context) and np.size(rewards if costs is None else costs):
        return np.empty(0), 1
    return contexts, 1 if size is None else size


def _decision(names: tuple[Any, ...], arm: int, chances: list[float]) -> Decision:
    return Decision(arm, chances[arm], dict(zip(names, chances)), names[arm])  # noqa: B905
