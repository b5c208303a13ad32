"""A `Bandit`, whose actions are known by the items' ids."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lmcts._agents.adapters.base import Adapter, Columns, Items
from lmcts._agents.bandit import Bandit
from lmcts._agents.copies import Copies
from lmcts._agents.dense_learner import DenseLearner
from lmcts._agents.shadow import WithShadowPosterior
from lmcts._core.protocols import Decision
from lmcts._core.types import Floats, Indices


class BanditAdapter(Adapter[Bandit[Any]]):
    ranks_items = False

    def __init__(self, agent: Bandit[Any]) -> None:
        super().__init__(agent)
        known = self.known_actions
        self._by_id = {str(a.value if isinstance(a, Enum) else a): a for a in known}
        self._by_id |= {action: action for action in known}

    @property
    def family(self) -> str:
        return self.agent._family

    @property
    def known_actions(self) -> tuple[Any, ...]:
        return self.agent._actions.names

    @property
    def features(self) -> int:
        return self.agent._schema.dim

    @property
    def array_width(self) -> int | None:
        width = self.agent._schema.array_width
        return None if width < 0 else width

    def context_columns(self) -> Columns | None:
        return self.agent._schema.columns() if self.array_width is None else None

    def item_columns(self) -> None:
        return None

    def _action(self, item: Mapping[str, Any]) -> Any:
        if item["id"] not in self._by_id:
            known = ", ".join(map(repr, self.agent.actions[:10]))
            raise ValueError(f"the action is {item['id']!r}; expected one of the model's: {known}")
        return self._by_id[item["id"]]

    def decide(
        self, context: Any, items: Items, floor: float
    ) -> tuple[int, list[float], list[int]]:
        [(arm, chances)] = self.fill_slots([context], items, [set(range(len(items)))], floor)
        actions = list(map(self._action, items))
        means = self.agent.predict(context, among=actions)
        return arm, chances, sorted(range(len(items)), key=lambda at: -means[actions[at]])

    def fill_slots(
        self, contexts: Sequence[Any], items: Items, offers: Sequence[set[int]], floor: float
    ) -> list[tuple[int, list[float]]]:
        filled: list[tuple[int, list[float]]] = []
        for context, offer in zip(contexts, offers, strict=True):
            free = sorted(offer.difference(arm for arm, _ in filled))
            arms = {self._action(items[arm]): arm for arm in free}
            made: Decision = self.agent.decide(context, floor=floor, among=list(arms))
            chances = [0.0] * len(items)
            for action, chance in made.probabilities.items():
                chances[arms[action]] = float(chance)
            filled.append((arms[made.action], chances))
        return filled

    def update(
        self, contexts: Any, items: Items, positions: Sequence[int] | None, **outcomes: Any
    ) -> None:
        """A `Bandit` has no effect for a position."""
        self.agent.update(contexts, list(map(self._action, items)), **outcomes)

    def _revise(
        self, contexts: Any, items: Items, positions: Any, before: Floats, after: Floats
    ) -> None:
        bandit, actions = self.agent, list(map(self._action, items))
        rows = bandit._encode(contexts)[0]
        slots = np.array([bandit._actions.slot("action", action) for action in actions])
        if isinstance(learner := bandit._learner, WithShadowPosterior):
            if not (isinstance(learner._learner, Copies) and self.family == "gaussian"):
                return bandit.update(contexts, actions, after)
            learner._learner.revise(rows, slots, after - before)
        # A row may be stored, and only those that the schema learns from come rounded.
        steps = np.ldexp(1.0, np.frexp(self._dense.feature_moments()[1])[1] - 7)
        rows = np.round(rows[:, : len(steps)] / steps) * steps
        return self._dense._native.revise(rows, slots, before, after)

    @property
    def _dense(self) -> DenseLearner:
        """Its learner, or the posterior that is kept beside another model than `LMCTS`."""
        return cast(DenseLearner, self.agent._learner.posterior)

    def forget_rows(self, keep: int) -> None:
        """Other models than `LMCTS` keep theirs."""
        with self.agent._lock:
            self._dense._native.forget_rows(keep)

    def for_deciding(self) -> Bandit[Any]:
        return self.agent

    def means_and_chances(
        self, contexts: Any, draws: int | None, offers: NDArray[np.bool_] | None = None
    ) -> tuple[Floats, Floats | None]:
        """For each row and action, the mean reward and the chance that `choose` plays it.

        Where it holds costs, the means are negated costs. The chances are estimated from so many
        draws, or with None are left out. `offers` limits each row to some of the actions.
        """
        bandit = self.agent
        slots, (rows, _) = bandit._actions.among(None).slots, bandit._encode(contexts)
        means = np.array(bandit._learner.means(rows, slots))
        if self.holds_costs:
            means = -bandit._rewards.reported(means)
        return means, None if draws is None else self._decided(rows, draws, 0.0, offers)[1]

    def decisions(
        self, contexts: Any, draws: int, floor: float, offers: NDArray[np.bool_] | None
    ) -> tuple[Indices, Floats]:
        """What `decide` gives, as arrays: each row's index into the actions, and its chance."""
        arms, chances = self._decided(self.agent._encode(contexts)[0], draws, floor, offers)
        return arms, chances[np.arange(len(arms)), arms]

    def _decided(
        self, rows: Floats, draws: int, floor: float, offers: NDArray[np.bool_] | None
    ) -> tuple[Indices, Floats]:
        slots, decide = self.agent._actions.among(None).slots, self.agent._learner.decide
        if offers is None:
            taken, found = decide(rows, slots, draws, floor)
            return np.array(taken), np.array(found)
        arms, chances = np.zeros(len(rows), np.int64), np.zeros(offers.shape)
        alike: dict[bytes, list[int]] = {}
        for row, offer in enumerate(offers):
            alike.setdefault(offer.tobytes(), []).append(row)
        for group in alike.values():
            places = np.flatnonzero(offers[group[0]])
            taken, found = decide(rows[group], slots[places], draws, floor)
            arms[group] = places[taken]
            chances[np.ix_(np.array(group), places)] = found
        return arms, chances
