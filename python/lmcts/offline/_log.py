"""A user's log, read and checked: contexts, actions, rewards and propensities."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import chdtrc

from lmcts import tables
from lmcts._core import checks
from lmcts._core.families import FAMILIES
from lmcts._core.types import Floats, Indices
from lmcts.tables import counted, listed, quoted, spellings

_SMALLEST_PROPENSITY = 1e-50
_PROPENSITY_NAME = re.compile(r"propensity|pscore|^(action.?)?prob(ability)?$|^probabilities\.")
_CELLS_AT_ONCE = 2_000_000
_EVIDENCE = 10  # Rows on each side before a coincidence between two columns counts.


@dataclass
class Log:
    """Row i took `actions[played[i]]` in context `contexts.iloc[i]`.

    Attributes:
        propensities: None if the log was read only to learn from.
        report: Lines that say how the table was read.
        mended: The report's notes on rows and cells that were not taken as they stand.
        cautions: What the user should look into.
    """

    contexts: pd.DataFrame
    actions: list[Any]
    played: Indices
    rewards: Floats
    propensities: Floats | None
    family: str
    report: list[str]
    mended: list[str]
    cautions: list[str]

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, rows: slice | Indices) -> Self:
        return replace(
            self,
            contexts=self.contexts.iloc[rows],
            played=self.played[rows],
            rewards=self.rewards[rows],
            propensities=None if self.propensities is None else self.propensities[rows],
        )

    def blocks(self, width: int) -> Iterator[Self]:
        """Consecutive parts, small enough to hold `width` numbers for each row."""
        size = max(1, _CELLS_AT_ONCE // max(width, 32))
        return (self[start : start + size] for start in range(0, len(self), size))

    def digest(self) -> str:
        """Tells these rows from others, whatever format they were saved in."""
        present, codes = np.unique(self.played, return_inverse=True)
        names = repr([str(self.actions[index]) for index in present]).encode()
        rounded = np.arcsinh(self.rewards).astype("<f4")  # Formats differ in the last digits.
        return hashlib.sha256(names + codes.astype("<i8").tobytes() + rounded.tobytes()).hexdigest()


@dataclass
class Roles:
    """The columns that are no context, as the user named them."""

    action: str | int
    reward: str | int
    propensity: str | int | None = None
    uniform: bool = False


@dataclass
class Known:
    """What an agent has learned from: its actions, and each column's categories, if any."""

    actions: Sequence[Any] = ()
    columns: Mapping[Any, Sequence[str] | None] | None = None


def read_log(
    source: Any,
    roles: Roles,
    family: str | None,
    options: tables.Options,
    known: Known | None = None,
) -> Log:
    log = _read(source, roles, family, options, known or Known())
    pa.default_memory_pool().release_unused()  # Arrow would keep the text's memory for reuse.
    return log


def _read(
    source: Any, roles: Roles, family: str | None, options: tables.Options, known: Known
) -> Log:
    if family is not None:
        checks.one_of("family", family, FAMILIES)
    asked = {"action": roles.action, "reward": roles.reward, "propensity": roles.propensity}
    table = tables.read(source, options, asked.values())
    columns = {
        role: table.find(name, role)
        for role, name in asked.items()
        if name is not None or role != "propensity"
    }
    if len(set(columns.values())) < len(columns):
        raise ValueError(
            f"{', '.join(columns)} are {listed(list(columns.values()))}; expected different columns"
        )
    played, actions = table.labels(columns["action"], "action", known.actions)
    rewards, family = _rewards(table, columns["reward"], family)
    cautions = _near_repeats(actions)
    propensities = None
    if "propensity" in columns:
        propensities = _propensities(table, columns["propensity"])
    elif roles.uniform:
        propensities = np.full(table.rows, 1 / len(actions))
        cautions += _uneven(played, actions)
    if known.columns is None:
        features = tables.context(table, columns.values())
        _leave_out_outcomes(table, features, played, rewards)
    else:
        features = tables.known_context(table, columns.values(), known.columns)
    report = tables.report(table, features)
    used = ", ".join(f"{role} {quoted(name)}" for role, name in columns.items())
    report.insert(1, f"  {used}; {counted(len(actions), 'action')}; {family} rewards")
    mended = table.notes + features.notes
    return Log(
        features.frame, actions, played, rewards, propensities, family, report, mended, cautions
    )


def _rewards(table: tables.Table, column: str, family: str | None) -> tuple[Floats, str]:
    rewards = table.numbers(column, "reward", truths=True) + 0.0  # −0 becomes 0.
    family = family or ("bernoulli" if np.isin(rewards, (0, 1)).all() else "gaussian")
    lowest, highest = FAMILIES[family].lowest, FAMILIES[family].highest
    if len(rows := np.flatnonzero((rewards < lowest) | (rewards > highest))):
        expected = f"{lowest:g} to {highest:g} for the {family} family"
        raise table.refusal("reward", column, rows, expected)
    return rewards, family


def _propensities(table: tables.Table, column: str) -> Floats:
    values = table.parse(column, {}).values
    if len(rows := np.flatnonzero(~((values > 0) & (values <= 1)))):
        raise table.refusal("propensity", column, rows, "a probability above 0 and at most 1")
    if len(rows := np.flatnonzero(values < _SMALLEST_PROPENSITY)):
        raise table.refusal("propensity", column, rows, f"at least {_SMALLEST_PROPENSITY:g}")
    return values


def _near_repeats(actions: list[Any]) -> list[str]:
    groups = [listed([actions[index] for index in group]) for group in spellings(actions)[:3]]
    return [f"the actions {group} differ only in spelling, and were kept apart" for group in groups]


def _uneven(played: Indices, actions: list[Any]) -> list[str]:
    counts = np.bincount(played)
    if not chdtrc(len(counts) - 1, len(counts) * counts.var() / counts.mean()) < 1e-6:
        return []
    return [
        f"the log does not look uniform: {quoted(actions[counts.argmax()])} has "
        f"{counted(counts.max(), 'row')} and {quoted(actions[counts.argmin()])} has "
        f"{counts.min():,}. If it is not, every estimate is biased"
    ]


def _leave_out_outcomes(
    table: tables.Table, features: tables.Context, played: Indices, rewards: Floats
) -> None:
    """Drop what was not known before the action was chosen. A policy that saw it would cheat."""
    _, firsts = np.unique(played, return_index=True)
    paid = rewards != 0
    rewards_vary = _varies(rewards)
    for name in [name for name in features.frame.columns if name not in features.included]:
        column = features.frame[name]
        numeric = column.dtype == np.float64
        values = np.nan_to_num(column.to_numpy()) if numeric else column.cat.codes.to_numpy() + 1
        if numeric and _PROPENSITY_NAME.search(name.lower()):
            reason = "propensities, by the name"
        elif (
            table.rows >= 5 * len(firsts)
            and (values == values[firsts][played]).all()
            and _varies(values)
        ):
            reason = "fixed by the action"
        elif rewards_vary and (
            np.array_equal(values, rewards) or (_varies(paid) and _splits_alike(values, paid))
        ):
            reason = "gives the reward away"
        else:
            continue
        features.leave_out(name, reason)


def _varies(values: Any) -> bool:
    commonest = np.unique(values, return_counts=True)[1].max()
    return bool(len(values) - commonest >= _EVIDENCE)


def _splits_alike(values: Any, paid: Any) -> bool:
    """Whether one value marks exactly the rows that earned nothing."""
    return bool(np.array_equal(values != values[paid.argmin()], paid))
