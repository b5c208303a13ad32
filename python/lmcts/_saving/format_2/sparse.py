"""The posteriors of `Ranker` and `SparseLMCTS`, as format 2 held them.

Each had a store of its own. The rows come over with no sites, so a weight's `precision` is that
of the folded rows alone, and restoring adds the stored ones.
"""

from typing import Any

import numpy as np

from lmcts._core.types import Floats, State

_GROUPS = 64
_INTERCEPT = 2**31 - 1


class _Fields:
    """A record whose fields are taken out as they are converted. An empty one was left out."""

    def __init__(self, record: State) -> None:
        self.record = dict(record)

    def take(self, name: str) -> Floats:
        return np.asarray(self.record.pop(name, ()), dtype=np.float64)

    def put(self, group: str, dtype: type = np.float64, /, **fields: Any) -> None:
        for name, values in fields.items():
            self.record[f"{group}.{name}".lstrip(".")] = np.ravel(values).astype(dtype)

    def rename(self, group: str, **old_names: str) -> None:
        self.put(group, **{name: self.take(old) for name, old in old_names.items()})


def ranker(state: State) -> State:
    fields, family = _Fields(state["model"]), state["options"]["family"]
    record = fields.record
    pairs = fields.take("weights.pair").astype(np.int64)
    ridges = _ridges_by_pair(record, family)[pairs]
    pull, precision = fields.take("weights.pull"), fields.take("weights.precision")
    theta, folded = pull / (precision + ridges), fields.take("weights.anchor")
    fields.put("weights", group=pairs, theta=theta, precision=folded, folded=folded)
    fields.put("weights", linear=fields.take("weights.errors"))
    total, origin = record["totals.weight"], record["origin"]
    seen = precision * total / max(precision[pairs == 0].sum(), 1e-300)
    fields.put("weights", np.float32, seen=np.minimum(seen, 1e38), last_seen=0 * seen)

    rewards = fields.take("rows.reward") - origin
    means = rewards - fields.take("rows.residual")
    chances = means.clip(1e-16, 1 - 1e-16)
    predictors = means if family == "gaussian" else np.log(chances / (1 - chances))
    fields.put("rows", first=0, reward=rewards, mean=means, predictor=predictors)
    for name in ("errors", "squares", "variance", "tolerance"):
        fields.take(f"change.{name}")
    fields.take("rows.sites")
    kinds = fields.take("terms.kind")
    fields.put("terms", np.float32, kind=kinds // 2 * 4 + kinds // 8 * 16 + kinds % 2)

    fields.rename("totals", uniforms="lots", noise_variance="noise_variance")
    fields.rename("totals", rows_to_fit="rows_to_fit", error_sum="recent.error_sum")
    fields.rename("totals", error_size="recent.error_size")
    fields.put("totals", rows_learned=record["observations"])
    fields.put("totals", reward_mean=record["totals.reward_mean"] - origin)
    fields.put("totals", reward_squares=np.maximum(record["totals.reward_squares"], 0))
    return state | {"model": record}


def _ridges_by_pair(record: State, family: str) -> Floats:
    of_context, of_item, of_cross = np.exp(-record["prior.levels"])
    ridges = np.full(_GROUPS * _GROUPS + 1, of_cross)
    ridges[:_GROUPS], ridges[::_GROUPS] = of_item, of_context
    fitted = np.asarray(record.get("prior.pair", ()), dtype=np.int64)
    ridges[fitted] = np.exp(-np.asarray(record.get("prior.log_variance", ())))
    ridges[0], ridges[-1] = 1e-6 if family == "gaussian" else 0.1, 0.05
    return ridges


def sparse_lmcts(state: State) -> State:
    fields, gaussian = _Fields(state["model"]), state["family"] == "gaussian"
    record = fields.record
    high, low = (int(fields.take(f"stream.seed_{half}").item()) for half in ("high", "low"))
    fields.put("stream", seed=(high << 32 | low) % 2**53, used=fields.take("totals.used"))

    row_size = fields.take("totals.row_size")
    fields.put("", row_size=row_size, priors_row_size=np.maximum(1, row_size))
    keys, scales = fields.take("features.key"), fields.take("features.scale")
    ridges = (0.25 if gaussian else 1) * np.maximum(1, row_size) * np.where(scales, scales**2, 1)
    if state["options"]["ridge"] is not None:
        ridges[:] = state["options"]["ridge"]
    ridges[keys == _INTERCEPT] = 1e-12 if gaussian else 0.1
    # A feature with an origin kept what rounding took from it in place of its weight.
    origins, seen = fields.take("features.origin"), fields.take("features.weight")
    folded = fields.take("features.precision")
    fields.put("weights", key=keys, ridge=ridges, precision=folded, folded=folded)
    fields.put("weights", origin=np.where(origins, origins + seen, 0))
    fields.put("weights", np.float32, seen=np.where(origins, 1, seen), last_seen=0 * seen)
    fields.rename("weights", count="features.count", theta="features.mode")

    predictors = np.asarray(record.get("rows.predictor", ()))
    means = predictors if gaussian else np.exp(-np.logaddexp(0, -predictors))
    weights = np.asarray(record.get("rows.weight", ()))
    residuals = np.asarray(record.get("rows.reward", ())) - means
    sizes, indices, values = map(fields.take, ("rows.links", "links.slot", "links.value"))
    pulls = np.repeat(weights * residuals, sizes.astype(np.int64)) * values
    linear = np.bincount(indices.astype(np.int64), pulls, len(keys))
    fields.put("weights", linear=fields.take("features.linear") + linear)
    fields.put("rows", first=0, mean=means, freedom=np.ones_like(means), entries=sizes)
    fields.put("entries", count=fields.take("links.count"), index=indices)
    fields.put("entries", np.float32, x=values)

    slots = fields.take("columns.slot")
    deviations = fields.take("features.deviation")[slots.astype(np.int64)]
    fields.put("chain", np.float32, deviation=deviations, noise=fields.take("columns.noise"))
    fields.put("chain", weight=slots)
    fields.rename("chain", count="columns.count", step_size="columns.step_size")
    fields.rename("chain", credit="columns.draw_credit", sweep_next="totals.draw_next")
    fields.rename("chain", sweep_credit="totals.draw_credit")

    observations, total = fields.take("totals.observations"), record["totals.weight"]
    squares = np.maximum(record["totals.reward_squares"], 0)
    errors, noise = fields.take("totals.error_squares"), 1.0
    if gaussian and squares > 0:
        noise = (2 * squares / total + errors) / (2 + total)
    stored = weights @ residuals**2
    fields.put("", observations=observations)
    fields.put("totals", rows=observations, rows_learned=observations, reward_squares=squares)
    fields.put("totals", noise_variance=noise, folded_squares=np.maximum(errors - stored, 0))
    fields.put("totals", folded_freedom=np.maximum(total - weights.sum(), 0))
    fields.put("totals", uniforms=0, rows_to_fit=0, error_sum=0, error_size=1)
    for name in ("typical_weight", "update_next", "update_credit"):
        fields.take(f"totals.{name}")
    fields.take("columns.update_credit")
    return state | {"model": record}
