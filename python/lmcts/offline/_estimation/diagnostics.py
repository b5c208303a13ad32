"""What the judged rows' weights and rewards say about how far to trust the estimates."""

import numpy as np

from lmcts.offline._estimation.estimators import Sample
from lmcts.tables import counted

_FEW_ROWS = 30
_FEW_REWARDS = 10
_DECISIVE_ROWS = 3


def weak_evidence(sample: Sample) -> list[str]:
    cautions = []
    level = f"the weights average {sample.mean_weight:.3g} where they should average 1"
    if sample.imbalance() < 0:
        cautions.append(
            f"{level}: the log seldom or never took some actions that the policy takes, or the "
            "propensities are too high. Trust the intervals, not the values"
        )
    elif sample.imbalance() > 0:
        cautions.append(
            f"{level}: the propensities are too low, or a context column reveals the action. "
            "Trust neither the values nor the intervals"
        )
    if sample.effective_size < _FEW_ROWS:
        cautions.append("the effective sample size is small, so a few rows decide the values")
    if sample.paid < _FEW_REWARDS:
        cautions.append(
            f"{counted(sample.paid, 'row')} had both a reward and an action that the policy takes"
        )
    return cautions


def decisive_rows(sample: Sample) -> list[str]:
    """A caution if a few rows make up most of the gain's variance."""
    if sample.rows < _FEW_ROWS * _DECISIVE_ROWS:
        return []
    terms = sample.each(lambda part: part.doubly_robust() - part.rewards)
    centre = np.median([np.median(gains) for _, gains in terms()])
    total = variation = 0.0
    furthest: list[tuple[float, float, float]] = []
    for part, gains in terms():
        squares = (gains - centre) ** 2
        total, variation = total + gains.sum(), variation + squares.sum()
        rows = np.argpartition(-squares, min(_DECISIVE_ROWS, len(gains) - 1))[:_DECISIVE_ROWS]
        furthest += zip(squares[rows], gains[rows], part.rewards[rows], strict=True)
    squares, gains, rewards = np.transpose(sorted(furthest, reverse=True)[:_DECISIVE_ROWS])
    if squares.sum() <= variation / 2:
        return []
    few = int(np.argmax(np.cumsum(squares) > variation / 2)) + 1
    shown = ", ".join(f"{reward:g}" for reward in rewards[:few])
    without = (total - gains[:few].sum()) / (sample.rows - few)
    return [
        f"a few rows decide the verdict: without {counted(few, 'row')} (reward {shown}), "
        f"the gain would be {without:+.3g} and not {total / sample.rows:+.3g}"
    ]
