"""What a `Ranker` gives the explainer. None of it uses the ranker's random stream."""

from collections import defaultdict
from typing import Any

import numpy as np

from lmcts._agents import intervals
from lmcts._agents.explaining import Drivers, Explainer, Subjects
from lmcts._agents.explanation import Explanation
from lmcts._core.families import FAMILIES
from lmcts._core.rewards import Rewards
from lmcts._core.types import Floats
from lmcts._features import Contexts
from lmcts_native import _features

_MOST_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 4000, 100, 400_000
_RECENT_ROWS = 2000
_NO_ITEMS = "A Ranker keeps no list of items. Explain a context and items to compare them."


class RankerReport:
    def __init__(self, native: _features.Ranker, family: str, rewards: Rewards) -> None:
        self._native, self._link = native, FAMILIES[family]
        self._origin = native.origin
        rows, self._mean, variance = native.reward_moments()
        sums = np.array([[native.observations], [rows], [self._mean], [rows * variance]])
        self._explainer = Explainer(family, rewards, intervals.Tallies(*sums))

    def explain(self, context: Contexts, items: Contexts, labels: list[Any]) -> Explanation:
        draws = int(np.clip(_MOST_NUMBERS // len(labels), _FEWEST_DRAWS, _MOST_DRAWS))
        predictors, spreads, drawn, parts, shifts, shift_sds = self._native.explain(
            context, items, draws
        )
        centres = self._origin + predictors
        means, (names, effects) = self._link.mean(centres), self._drivers(parts)
        # The link bends the sum, and each driver gets its share of what comes out.
        totals, slopes = effects.sum(axis=1), self._link.variance(means).copy()
        if self._link is not FAMILIES["gaussian"]:
            gains = means - self._link.mean(centres - totals)
            np.divide(gains, totals, slopes, where=np.abs(totals) > 1e-6)
        return self._explainer.explain(
            Subjects(range(len(labels)), labels, [None] * len(labels)),
            np.clip(means + shifts, self._link.lowest, self._link.highest),
            intervals.Beliefs(centres, spreads, shifts, shift_sds),
            Drivers(names, effects * slopes[:, None]),
            draws=drawn,
        )

    def summary(self) -> Explanation:
        names, effects = self._drivers(self._native.recent_effects(_RECENT_ROWS) or [{}])
        sizes = effects.std(axis=0) * self._link.variance(np.array(self._mean))
        subjects = Subjects(["all items"], ["all items"], [self._native.observations])
        return self._explainer.summary(
            subjects,
            np.zeros(1, np.int64),
            Drivers(names, sizes[None]),
            [_NO_ITEMS],
            compared=False,
        )

    def _drivers(self, parts: list[dict[int, float]]) -> tuple[list[str], Floats]:
        """The names of the pairs of groups in these rows, and the (rows, names) effects."""
        of_context, of_item = self._group_names(of_items=False), self._group_names(of_items=True)
        places: dict[str, int] = {}
        place_of = {}
        for pair in sorted({pair for row in parts for pair in row}):
            first, second = divmod(pair, _features.GROUPS)
            if first == _features.GROUPS:
                name = "position"
            elif first and second:
                name = f"{of_context[first]} × {of_item[second]}"
            else:
                name = of_context[first] if first else of_item[second]
                if name in of_context.values() and name in of_item.values():
                    name = f"context's {name}" if first else f"item's {name}"
            place_of[pair] = places.setdefault(name, len(places))
        effects = np.zeros((len(parts), len(places)))
        for row, of_row in zip(effects, parts, strict=True):
            for pair, effect in of_row.items():
                row[place_of[pair]] += effect
        return list(places), effects

    def _group_names(self, *, of_items: bool) -> dict[int, str]:
        names: dict[int, str] = defaultdict(lambda: "(other columns)")
        for name, *groups, _, _ in self._native.columns(of_items):
            names |= {group: str(name) for group in groups if group < _features.GROUPS - 1}
        return names
