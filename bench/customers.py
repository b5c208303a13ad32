"""The traffic on which rounds are timed."""

import numpy as np


def customers(actions, family="gaussian"):
    """Dicts of eight numbers and two categories, with rewards linear in them, for ever."""
    rng = np.random.default_rng(0)
    slopes, effects = rng.normal(size=(actions, 8)) / 4, rng.normal(size=(2, 4, actions)) / 4
    while True:
        numbers, (plan, region) = rng.normal(size=8), rng.integers(4, size=2)
        context = {f"x{j}": value for j, value in enumerate(numbers.tolist())}
        context |= {"plan": "abcd"[plan], "region": "nesw"[region]}
        means = slopes @ numbers + effects[0, plan] + effects[1, region]
        if family == "gaussian":
            yield context, means, means + 0.5 * rng.normal()
        else:
            rates = 1 / (1 + np.exp(1 - 2 * means))
            yield context, rates, 1.0 * (rng.random() < rates)
