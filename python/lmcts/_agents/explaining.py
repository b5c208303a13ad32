"""`Bandit.summary` and `Bandit.explain`. Neither uses the bandit's random stream."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lmcts._agents import intervals
from lmcts._agents.actions import Offer
from lmcts._agents.drivers import Columns
from lmcts._agents.explanation import Explanation, explained
from lmcts._agents.learner import Learner
from lmcts._core.display import shortened
from lmcts._core.rewards import Rewards
from lmcts._core.types import Floats
from lmcts._features import Schema

# The drivers compare with so many rows as this much work pays for, in multiplications.
_WORK, _FEWEST_ROWS, _MOST_ROWS = 4e8, 16, 256

_CONFOUNDED = (
    "Each mean is over the contexts in which that action was played, and these may differ. "
    "Explain a context to compare the actions in it."
)
_UNPLAYED = "The chances leave out the actions that have no mean yet, and those may be better."


class Explainer:
    def __init__(
        self, learner: Learner, schema: Schema, offer: Offer, family: str, rewards: Rewards
    ) -> None:
        assert learner.witness is not None
        self._learner, self._witness = learner, learner.witness
        self._borrowed = id(learner.witness) != id(learner)
        self._schema, self._columns = schema, Columns(schema.features())
        self._offer, self._family, self._rewards = offer, family, rewards
        self._all_tallies = intervals.Tallies(*self._witness.tallies())
        self._rows = self._all_tallies.rows[offer.slots].astype(int).tolist()
        self._modelled = self._witness.dim == schema.dim and self._all_tallies.weight.any()

    def summary(self) -> Explanation:
        means, ends, draws = intervals.of_tallies(
            self._family, self._all_tallies, self._offer.slots
        )
        names = self._columns.names if self._modelled else []
        sizes = np.zeros((len(means), 0))
        if names:
            rows = self._witness.sample_rows(self._affordable_rows())
            if len(rows) == 0:
                centre, spread = self._witness.feature_moments()
                rows = self._columns.made_up_rows(centre, spread, self._affordable_rows())
            sizes = self._columns.typical_effects(self._means, rows)
        notes = [_CONFOUNDED] if self._columns.dim else []
        if 0 < np.isnan(means).sum() < len(means):
            notes.append(_UNPLAYED)
        return explained(
            self._offer.names,
            means,
            draws,
            names,
            sizes,
            self._rewards,
            signed=False,
            intervals=ends,
            rows=self._rows,
            notes=notes + self._notes(),
        )

    def explain(self, row: Floats, context: object = None) -> Explanation:
        """`context` is what the row came from."""
        means = self._means(row[None])[0]
        names = self._columns.names if self._modelled else []
        effects, draws = np.zeros((len(means), 0)), np.full((1, len(means)), np.nan)
        if names:
            others = self._witness.sample_rows(self._affordable_rows() // 2)
            if len(others) == 0:
                average = self._witness.feature_moments()[0]
                others = np.tile(average, (self._affordable_rows() // _FEWEST_ROWS, 1))
            effects = self._columns.effects(self._means, row, others)
        if self._modelled:
            beliefs = intervals.Beliefs(*self._witness.beliefs(row[None], self._offer.slots))
            draws = intervals.of_beliefs(self._family, beliefs, self._all_tallies)
        notes = self._notes()
        if self._modelled and self._borrowed:
            notes.append("The intervals and chances are those of LMCTS on the same rows.")
        unknown = list(self._unknown(context)) if isinstance(context, Mapping) else []
        if unknown and self._learner.observations:
            notes.append(f"It has learned nothing of {shortened(', '.join(unknown))}.")
        return explained(
            self._offer.names,
            means,
            draws,
            names,
            effects,
            self._rewards,
            rows=self._rows,
            notes=notes,
        )

    def _unknown(self, context: Mapping[Any, Any], prefix: str = "") -> Iterator[str]:
        """The keys and the texts that stand for nothing, as a slip in typing them would."""
        categories = self._schema.columns()
        categorical = {name for name, indicator in self._schema.features() if indicator}
        for key, value in context.items():
            name = f"{prefix}{key}" if prefix else key
            if not self._columns.has(name):
                yield repr(name)
            elif isinstance(value, Mapping):
                yield from self._unknown(value, f"{name}.")
            elif type(value) is str and name in categories:
                known = categories[name]
                if (name in categorical) == (known is not None) and value not in (known or ()):
                    yield f"{name} = {value!r}"

    def _means(self, rows: Floats) -> Floats:
        return np.array(self._learner.means(rows, self._offer.slots))

    def _affordable_rows(self) -> int:
        each = 2e4 + len(self._offer.slots) * (200 + self._columns.dim)
        return int(np.clip(_WORK / each / len(self._columns.names), _FEWEST_ROWS, _MOST_ROWS))

    def _notes(self) -> list[str]:
        learned, seen = self._learner.observations, self._witness.observations
        if learned == 0:
            return ["It has not learned from any rows yet."]
        if seen < learned:
            return [f"Only {seen:,} of its {learned:,} rows are counted in the rows and intervals."]
        if self._witness.dim < self._columns.dim:
            return [
                f"With {self._columns.dim:,} features, this model gives no drivers, and no "
                "intervals in a context."
            ]
        return []
