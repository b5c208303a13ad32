"""Problems that are lost by exploring too little, or too much."""

import numpy as np

from families.parts import (
    between,
    clicks,
    count,
    every_round,
    family,
    gaussian,
    linear,
    names,
    normals,
    numbers,
    rates,
    zipf,
)
from traffic import Traffic


def _uplift(rng, n):
    x = normals(rng, n, 4, 16)
    w = rng.normal(size=x.shape[1])
    gain = x @ w / np.linalg.norm(w) - rng.uniform(0.6, 1.2)
    return numbers(rng, x), np.column_stack([0 * gain, gain])


@family(4000)
def uplift(rng, n):
    """A control that pays nothing, and an offer that suits a minority."""
    return gaussian(rng, *_uplift(rng, n), between(rng, 0.6, 1.5))


@family(6000)
def uplift_clicks(rng, n):
    """The same, with clicks."""
    columns, gain = _uplift(rng, n)
    return clicks(rng, columns, rates(between(rng, 0.08, 0.3), gain))


@family(2000)
def wheel(rng, n):
    """A safe action, and four that pay richly in their own part of a disc's rim."""
    radius, angle = np.sqrt(rng.random(n)), rng.uniform(0, 2 * np.pi, n)
    means, rim = every_round(n, [1, 1, 1, 1, 1.2]), radius > rng.uniform(0.7, 0.95)
    means[rim, (angle[rim] // (np.pi / 2)).astype(int)] = between(rng, 20, 80)
    x = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return gaussian(rng, numbers(rng, x), means, 0.01)


@family(2000)
def mushroom_risk(rng, n):
    """Passing pays nothing. Eating pays a little, or loses much. Categories tell which."""
    kinds, width = count(rng, 12, 30), count(rng, 5, 10)
    kind, poisonous = rng.integers(kinds, size=n), np.arange(kinds) % 2 == 0
    traits = rng.integers(4, size=(kinds, width))[kind]
    traits[:, 0] = np.where(rng.random(kinds) < 0.8, 2 * poisonous, 1)[kind]
    loss, rewards, means = between(rng, 25, 60), np.zeros((n, 2)), np.zeros((n, 2))
    rewards[:, 1] = 5 - loss * (poisonous[kind] & (rng.random(n) < 0.5))
    means[:, 1] = 5 - loss * poisonous[kind] / 2
    return Traffic({f"trait{j}": names(t) for j, t in enumerate(traits.T)}, means, rewards)


@family(3000)
def dense_linear(rng, n):
    """Every column matters to every action."""
    x = normals(rng, n, 3, 12)
    return gaussian(rng, numbers(rng, x), linear(rng, x, count(rng, 3, 8)), between(rng, 0.2, 1.2))


@family(8000)
def unplayed_segment(rng, n):
    """A log in which two actions were each shown to one segment only, and then live traffic."""
    segment, past = rng.integers(2, size=n), n // 3
    effects = np.array([[0, -4, rng.normal(0, 0.7)], [0, rng.normal(0, 1), rng.normal(0, 0.4)]])
    logged = np.where(rng.random(past) < 0.5, 0, 1 + segment[:past])
    means = rates(between(rng, 0.02, 0.08), effects[segment])
    return clicks(rng, {"plan": names(segment)}, means, logged=logged, segment=segment, batch=20)


@family(1500)
def priced_routing(rng, n):
    """Prompts go to models with prices. The reward is quality less cost, and words tell little."""
    models, topic = count(rng, 3, 5), rng.integers(4, size=n)
    words = zipf(rng, 2000, (n, count(rng, 8, 25)), 3) * 4 + topic[:, None] * (
        rng.random((n, 1)) < 0.8
    )
    price = np.sort(between(rng, 0.1, 10, models))
    quality = 0.8 + 0.02 * np.log(price) + rng.normal(0, 0.03, (4, models))[topic]
    columns = {"prompt": np.array([" ".join(row) for row in names(words, "w")])}
    means, items = quality - 0.3 * price / price[-1], [{"price": p} for p in price.tolist()]
    return gaussian(rng, columns, means, between(rng, 0.1, 0.25), items=items, text=("prompt",))


@family(2000)
def few_rates(rng, n):
    """A few click rates that are well apart, and no context."""
    levels = rng.uniform(0.45, 0.7) - rng.uniform(0.06, 0.1) * np.arange(count(rng, 2, 5))
    return clicks(rng, {}, every_round(n, levels))


@family(10_000)
def late_clicks(rng, n):
    """Rare clicks, which are learned a twentieth of the run late."""
    means = every_round(n, rates(between(rng, 0.02, 0.06), rng.normal(0, 0.5, count(rng, 3, 6))))
    return clicks(rng, numbers(rng, normals(rng, n, 2, 4)), means, batch=n // 200, delay=10)
