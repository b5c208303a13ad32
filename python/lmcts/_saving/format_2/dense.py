"""The posteriors of `Bandit` and `LMCTS`, as format 2 held them.

All actions shared one scale of the prior, each action's latest rows waited outside its sums, and
a factorisation could be saved half done.
"""

import math
from typing import Any

import numpy as np

from lmcts._core.types import Floats, State

_RENAMED = {
    "whitened.pull": "cache.whitened.precision_times_mean",
    "blend.pull": "stacking.cross_products",
    "blend.": "stacking.",
    "curves.": "forest.",
    "chain.": "cache.chain.",
    "factor.": "cache.factor.",
    "whitened.": "cache.whitened.",
    "remainders.": "cache.pool.",
    "head.rows_to_reexpand": "cache.history.rows_to_reexpand",
    "head.next_to_reexpand": "cache.history.next_to_reexpand",
    "sums.fade": "sums.decay",
    "history.fade": "history.decay",
    "totals.faded_": "totals.discounted_",
}
_DROPPED = ("change.", "scales.", "waiting.", "renewal.", "prior.due", "prior.stated", "sums.pull")
_DROPPED_OF_HEADS = ("head.mode_moved", "head.unprepared_rows")
_PRIOR = ("diagonal", "centre", "precision", "level")


def bandit(state: State) -> State:
    learner = dict(state["learner"])
    if "options" in learner:
        learner = lmcts(learner)
    if "witness" in learner:
        learner["shadow"] = lmcts(learner.pop("witness"))
    return state | {"learner": learner}


def lmcts(state: State) -> State:
    old = state["model"]
    new = {
        _renamed(name): values
        for name, values in old.items()
        if not name.startswith(_DROPPED + _DROPPED_OF_HEADS)
    }
    common, heads = old["scales.common"][0], int(old["head.present"].sum())
    new["prior.head_variance"] = np.full(heads, common)
    standouts = np.maximum(old.get("scales.features", np.empty(0)) - common, 0)
    new["prior.standout_variance"] = np.tile(standouts, heads)
    new["cache.version"] = np.ones(1)
    if heads:
        width, factored = int(old["dim"][0]) + 1, old["factor.stale"] == 0
        new["cache.factor.freedom"] = np.minimum(old["head.weight"], width)[factored]
        new |= _sums(old, width) | _priors(old, width, state["options"])
    else:
        new = {name: new[name] for name in new if name.removeprefix("prior.") not in _PRIOR}
    return state | {"model": new}


def _renamed(name: str) -> str:
    start = next((start for start in _RENAMED if name.startswith(start)), None)
    return name if start is None else _RENAMED[start] + name.removeprefix(start)


def _sums(old: State, width: int) -> State:
    """With the waiting rows added."""
    counts = old["waiting.rows_count"].astype(np.int64)
    names = ("rows", "curvature", "pull", "square")
    rows, *terms = (old.get(f"waiting.{name}", np.empty(0)) for name in names)
    if counts.min() < 0 or counts.sum() * width != len(rows):
        raise ValueError("the field 'waiting.rows' is damaged")
    matrices = old["sums.matrix"].reshape(len(counts), -1).copy()
    vectors, squares = old["sums.pull"].reshape(-1, width).copy(), old["sums.squares"].copy()
    for head, own in enumerate(np.split(np.arange(counts.sum()), counts.cumsum()[:-1])):
        X, (curvature, linear, square) = rows.reshape(-1, width)[own], (t[own] for t in terms)
        matrices[head] += ((X.T * curvature) @ X)[np.tril_indices(width)]
        vectors[head] += linear @ X
        squares[head] += square.sum()
    sums = {"matrix": matrices, "precision_times_mean": vectors, "squares": squares}
    return {f"sums.{name}": values.ravel() for name, values in sums.items()}


def _priors(old: State, width: int, options: State) -> State:
    """Each head's own, or for one with no factor the latest, which came first or was left out."""
    sizes = zip(_PRIOR, (width, width, 1, 1), strict=True)
    columns = [old.get(f"prior.{name}", np.empty(0)).reshape(-1, size) for name, size in sizes]
    stored = iter(zip(*columns, strict=True))
    latest = next(stored) if old["prior.stated"][0] else _unstated_prior(old, options)
    under_way, priors = iter(old.get("renewal.under_way", ())), []
    outdated = old["head.old_prior"].copy()
    for head, stale in enumerate(old["factor.stale"]):
        priors.append(latest if stale else next(stored))
        if not stale and next(under_way):
            next(stored)
            outdated[head] = 1
    fields = zip(_PRIOR, zip(*priors, strict=True), strict=True)
    return {f"prior.{name}": np.hstack(parts) for name, parts in fields} | {
        "head.old_prior": outdated
    }


def _unstated_prior(old: State, options: State) -> tuple[Any, ...]:
    """That of format 1, in which every scale was 1."""
    names = ("origin", "second_value", "mean", "squares", "distinct")
    origin, second, mean, squares, distinct = (old.get(f"features.{n}", np.empty(0)) for n in names)
    ridge, intercept, gaussian = (
        options["ridge"],
        options["intercept"],
        options["family"] == "gaussian",
    )
    spread = 4 * (squares / (old["totals.weight"][0] or 1) + (0 if intercept else mean**2))
    ranges = np.maximum(np.where(distinct == 2, second**2, spread), 1e-200)
    slopes: Floats = np.full(len(mean), ridge) if ridge else np.where(distinct > 1, ranges, 1)
    if not intercept:
        return np.append(1, slopes), np.zeros(len(mean) + 1), 0.0, 0.0
    first, above = old["rewards.origin"][0], old["rewards.mean"][0]
    if ridge:
        return np.append(0, slopes), np.append(1, -origin), ridge, -first * gaussian
    level = above if gaussian else 0.0
    if options["family"] == "poisson":
        level = _log_rate(first + above, 4 * old["totals.faded_weight"][0])
    return np.append(0, slopes), np.append(1, mean), 0.25, level


def _log_rate(count: float, variance: float) -> float:
    """The mode under a normal prior, by the very steps that found it."""
    point, low, high = 0.0, -700.0, 300.0
    for _ in range(500):
        rate = math.exp(point)
        gradient = point + variance * (rate - count)
        low, high = (low, point) if gradient > 0 else (point, high)
        reach = max(1, abs(point) / 2) if rate < 0.1 else 1
        step = min(max(-gradient / (1 + variance * rate), -reach), reach)
        if abs(step) < 1e-3 or high - low < 1e-3:
            break
        point = point + step if low < point + step < high else (low + high) / 2
    return point
