"""What `summary` and `explain` return."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from enum import Enum
from typing import TYPE_CHECKING, Any

from lmcts._agents import explanation_views

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TAILS = (0.025, 0.975)
"""The quantiles at which an interval ends."""


@dataclass(frozen=True)
class Estimate:
    """What is known of one action or item. A number that its rows cannot give is None.

    Attributes:
        action: Its name.
        rows: How many rows it has learned from, where that is counted.
        mean: Its mean reward, or its mean cost if the agent has learned from costs.
        low: The lower end of a 95% interval for that mean.
        high: The upper end.
        chance_best: The chance that no other action's true mean is better.
        drivers: Each column's effect on the mean, in the mean's units, the largest first.
        baseline: From `explain`, the mean less all of these effects.
    """

    action: Any
    rows: int | None
    mean: float | None
    low: float | None
    high: float | None
    chance_best: float | None
    drivers: dict[Any, float]
    baseline: float | None

    @property
    def interval(self) -> tuple[float | None, float | None]:
        return self.low, self.high


class Explanation(Mapping[Any, Estimate]):
    """An `Estimate` for each action, or for each item's index. It prints as a table.

    Attributes:
        measure: "reward", or "cost" if the agent has learned from costs.
        notes: What to keep in mind when reading it.
    """

    def __init__(
        self, estimates: Mapping[Any, Estimate], measure: str, notes: Iterable[str] = ()
    ) -> None:
        self._estimates: dict[Any, Estimate] = dict(estimates)
        self.measure = measure
        self.notes = tuple(notes)

    def __getitem__(self, action: Any) -> Estimate:
        return self._estimates[action]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def __repr__(self) -> str:
        return explanation_views.table(self._records(), self.measure, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Plain values: `measure`, `level`, `notes`, and in `actions` each estimate's fields."""
        return {
            "measure": self.measure,
            "level": round(TAILS[1] - TAILS[0], 6),
            "actions": self._records(),
            "notes": list(self.notes),
        }

    def to_json(self) -> str:
        """`to_dict` as JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_frame(self) -> pd.DataFrame:
        """A row for each action. The drivers are in columns named "effect of …"."""
        import pandas as pd

        records = self._records()
        for record in records:
            record |= {f"effect of {name}": size for name, size in record.pop("drivers").items()}
        return pd.DataFrame(records, index=list(self))

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """The means, chances and drivers as a matplotlib figure, saved if a path is given."""
        figure = explanation_views.figure(self._records(), self.measure)
        if path is not None:
            figure.savefig(path, dpi=130)
        return figure

    def _records(self) -> list[dict[str, Any]]:
        return [
            {field.name: getattr(estimate, field.name) for field in fields(Estimate)}
            | {"action": _plain(estimate.action), "drivers": dict(estimate.drivers)}
            for estimate in self.values()
        ]


def _plain(action: Any) -> Any:
    return action.value if isinstance(action, Enum) else action
