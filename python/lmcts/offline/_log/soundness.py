"""What a log's actions and propensities show about how it was made."""

import numpy as np

from lmcts.offline._log.block import Block, joined
from lmcts.offline._log.log import Log
from lmcts.tables import listed

_SAMPLE = 100_000
_SURE = 5
"""How many standard errors short of its due a sum must be before it is taken as no accident."""

_ROUNDING = 0.02


def require_unsorted(log: Log) -> None:
    """The halves of a log that is sorted by action or reward are no samples of its traffic."""
    step = -(-log.rows // _SAMPLE)
    if role := sorted_by(joined([part[np.arange(0, len(part), step)] for part in log.outcomes])):
        raise ValueError(
            f"the log is sorted by {role}, so its halves are not alike; expected rows in the "
            "order they happened. Give --shuffle to split it at random"
        )


def sorted_by(rows: Block) -> str | None:
    for role, values in (("action", rows.played), ("reward", rows.rewards)):
        counts = np.unique(values, return_counts=True)[1]
        steps = np.diff(values)
        grouped = np.count_nonzero(steps) < len(counts) <= len(rows) / 5
        monotone = (steps >= 0).all() or (steps <= 0).all()
        # Items are numbered as they come, so numbers that never repeat rise.
        monotone &= role == "reward" or rows.chosen is None
        if len(rows) - counts.max() >= 10 and (grouped or monotone):
            return role
    return None


def constant_rewards(log: Log) -> list[str]:
    """A caution if every row earned the same, as when only the rewarded rows were kept."""
    ends = [end for part in log.blocks(complete=False) for end in np.quantile(part.rewards, [0, 1])]
    if min(ends) < max(ends):
        return []
    kind, value = ("cost", 0.0 - ends[0]) if log.has_costs else ("reward", ends[0])
    return [
        f"every {kind} is {value:g}, so no action can be told from another. If only the rows with "
        "an outcome were kept, the log needs the others too"
    ]


def scarce_actions(log: Log) -> list[str]:
    """A doubt if some actions were not always on offer, though the log is read as if they were.

    The sum of 1/propensity over an action's rows estimates the number of rows that offered it.
    """
    if not log.fixed_offer:
        return []
    count = len(log.actions)
    sums, squares, rows, heaviest = np.zeros(count), np.zeros(count), 0, 1.0
    for part in log.outcomes:
        first = part[~part.follows]
        assert first.propensities is not None
        sums += np.bincount(first.played, 1 / first.propensities, count)
        squares += np.bincount(first.played, first.propensities**-2.0, count)
        rows, heaviest = rows + len(first), max(heaviest, 1 / first.propensities.min(initial=1))

    def short(total: float, square: float, due: int) -> bool:
        gap = due - total / rows
        # Rows as heavy as the heaviest may be missing by chance.
        variance = max(square / rows - (total / rows) ** 2, gap * heaviest) / rows
        variance *= log.design_effect
        return gap > _ROUNDING * due and gap**2 > _SURE**2 * variance

    scarce = [int(index) for index in np.argsort(sums) if short(sums[index], squares[index], 1)]
    if scarce:
        found = (
            f"{listed([log.actions[index] for index in scarce], 3)} had a chance in only some rows "
            f"({'the first in ' * (len(scarce) > 1)}about {sums[scarce[0]] / rows:.0%})"
        )
    elif short(sums.sum(), squares.sum(), count):
        found = f"a row had about {sums.sum() / rows:.3g} of the {count:,} actions to choose from"
    else:
        return []
    return [
        f"the actions were not always on offer, or the propensities are too high: {found}. "
        "Give --available, a column that lists each row's actions"
    ]
