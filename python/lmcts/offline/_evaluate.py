"""From a log to an evaluation: split the rows, fit on some and judge on the others."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lmcts import tables
from lmcts._agents.bandit import Bandit
from lmcts._agents.inspection import Inspection
from lmcts._core import checks
from lmcts._core.types import Seed
from lmcts.offline import _estimators, _fit, _policies
from lmcts.offline._estimators import Sample
from lmcts.offline._log import Log, Roles, read_log
from lmcts.offline._result import Evaluation
from lmcts.tables import counted

DRAWS = 10
_FEW_ROWS = 30
_FEW_REWARDS = 10
_DECISIVE_ROWS = 3


def evaluate(
    log: Any,
    *,
    action: str | int,
    reward: str | int,
    propensity: str | int | None = None,
    policy: Any = None,
    uniform: bool = False,
    family: str | None = None,
    shuffle: bool = False,
    draws: int = DRAWS,
    max_categories: int = _fit.MAX_CATEGORIES,
    seed: Seed = 0,
    exclude: Sequence[str | int] = (),
    **reading: Any,
) -> Evaluation:
    """Estimate the mean reward that a policy would have earned on logged traffic.

    The policy explores as `choose` does, and learns nothing while it is judged. No row is used
    both to fit and to judge.

    Args:
        log: A path, or a pandas or Polars frame, with one row for each decision. The columns that
            are not named here are the context.
        action: The column of the actions taken.
        reward: The column of their rewards: numbers, true/false or yes/no.
        propensity: The column of the probability that each action had, in (0, 1].
        policy: A `Bandit` or the path of a saved one, which is judged on every row that
            `lmcts fit` did not fit it on. None fits one on the first half of the log and judges
            it on the second. Any other object whose `choose(context)` takes a dict and gives an
            action is judged on the second half. A policy that is passed is left unchanged.
        uniform: In place of `propensity`, declares that all of the log's actions were equally
            likely in every row.
        family: "gaussian", "bernoulli" or "poisson". None is bernoulli if every reward is 0 or 1,
            and else gaussian.
        shuffle: Split the rows at random, and not in their order.
        draws: How many times the policy chooses in each row. More narrow the intervals a little.
        max_categories: For the `Bandit` that is fitted.
        seed: An integer or a NumPy Generator; None takes one from the system.
        exclude: Columns that are no context.
        **reading: `include`, `categorical`, `missing`, `separator`, `decimal`, `encoding`,
            `header`, `skip_lines` and `sheet`, like the command line's flags.

    Returns:
        An `Evaluation`. Its cautions, and any rows or cells that the reader skipped, are also
        issued as warnings.

    Raises:
        ValueError: The log cannot be read, or a row's action, reward or propensity is missing or
            out of range. The message names the row.
    """
    mended: list[str] = []
    result = evaluation(
        log,
        Roles(action, reward, propensity, checks.flag("uniform", uniform)),
        tables.Options(exclude=exclude, **reading),
        policy=policy,
        family=family,
        shuffle=checks.flag("shuffle", shuffle),
        draws=draws,
        max_categories=max_categories,
        seed=seed,
        on_read=lambda rows: mended.extend(rows.mended),
    )
    for caution in (*mended, *result.cautions):
        warnings.warn(tables.terminal_text(caution), stacklevel=2)
    return result


def evaluation(
    source: Any,
    roles: Roles,
    options: tables.Options,
    *,
    policy: Any,
    family: str | None,
    shuffle: bool,
    draws: int,
    max_categories: int,
    seed: Seed,
    on_read: Callable[[Log], None],
) -> Evaluation:
    """`evaluate`, for the command line too. `on_read` gets the log before the long part."""
    if roles.uniform == (roles.propensity is not None):
        raise ValueError(
            f"{'both' if roles.uniform else 'neither'} of propensity and uniform were given; "
            "expected the column of logged probabilities (--propensity), or else, if every action "
            "was equally likely, --uniform"
        )
    draws = checks.integer("draws", draws, highest=10_000)
    max_categories = checks.integer("max_categories", max_categories)
    rng = checks.generator(seed)
    if policy is not None:
        policy = _policies.private_copy(policy, rng)
    log = read_log(source, roles, family, options, _policies.known_to(policy))
    on_read(log)
    cautions = list(log.cautions)
    if len(log.actions) < 2:
        raise ValueError(f"the log has one action, {log.actions[0]!r}; expected two or more")
    if isinstance(policy, Bandit):
        fitted, model = _rows_learned(policy, log), policy
    else:
        log = log[rng.permutation(len(log))] if shuffle else _unsorted(log)
        fitted = len(log) // 2
        model, of_fitting = _fit.fit(log[:fitted], max_categories, rng)
        cautions += of_fitting
    sample, unknown = _policies.judged(
        log[fitted:], model if policy is None else policy, model, draws
    )
    *estimates, gain = _estimators.estimates(sample, rng)
    cautions += unknown + _weak_evidence(sample) + _decisive_rows(sample)
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"
    return Evaluation(
        tuple(estimates),
        gain,
        verdict if sample.imbalance() <= 0 else "unclear",
        sample.effective_size,
        fitted,
        len(log) - fitted,
        tuple(cautions),
        tuple(log.report),
    )


def _rows_learned(policy: Bandit[Any], log: Log) -> int:
    """How many rows at the start of this log the policy was fitted on."""
    origin = Inspection(policy).warm_start
    if origin is None or origin["digest"] != log[: origin["rows"]].digest():
        return 0
    if origin["rows"] == len(log):
        raise ValueError(
            f"the policy was fitted on these very {len(log):,} rows, which would flatter it; "
            "expected later ones. Give another log, or leave out --policy to fit on the first "
            "half and judge on the second"
        )
    return int(origin["rows"])


def _unsorted(log: Log) -> Log:
    """The halves of a log that is sorted by action or reward are no samples of its traffic."""
    for role, values in (("action", log.played), ("reward", log.rewards)):
        counts = np.unique(values, return_counts=True)[1]
        steps = np.diff(values)
        grouped = np.count_nonzero(steps) < len(counts) <= len(log) / 5
        if len(log) - counts.max() >= 10 and (grouped or (steps >= 0).all() or (steps <= 0).all()):
            raise ValueError(
                f"the log is sorted by {role}, so its halves are not alike; expected rows in the "
                "order they happened. Give --shuffle to split it at random"
            )
    return log


def _weak_evidence(sample: Sample) -> list[str]:
    cautions = []
    level = f"the weights average {sample.weights.mean():.3g} where they should average 1"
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
    paid = int(np.count_nonzero(sample.rewards * sample.weights))
    if paid < _FEW_REWARDS:
        cautions.append(
            f"{counted(paid, 'row')} had both a reward and an action that the policy takes"
        )
    return cautions


def _decisive_rows(sample: Sample) -> list[str]:
    """A caution if a few rows make up most of the gain's variance."""
    gains = sample.doubly_robust() - sample.rewards
    gaps = np.abs(gains - np.median(gains))
    if len(gains) < _FEW_ROWS * _DECISIVE_ROWS or not gaps.any():
        return []
    furthest = np.argsort(-gaps)[:_DECISIVE_ROWS]
    shares = np.cumsum((gaps[furthest] / gaps.max()) ** 2) / np.sum((gaps / gaps.max()) ** 2)
    if shares[-1] <= 0.5:
        return []
    few = furthest[: np.argmax(shares > 0.5) + 1]
    rewards = ", ".join(f"{reward:g}" for reward in sample.rewards[few])
    return [
        f"a few rows decide the verdict: without {counted(len(few), 'row')} (reward {rewards}), "
        f"the gain would be {np.delete(gains, few).mean():+.3g} and not {gains.mean():+.3g}"
    ]
