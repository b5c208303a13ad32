"""What shops, mailings, pricing, routing and trials meet. set_aside.py has more of these."""

import numpy as np

from families.parts import (
    between,
    clicks,
    count,
    counts,
    every_round,
    family,
    gaussian,
    linear,
    names,
    normals,
    numbers,
    orders,
    rates,
    sigmoid,
    walk,
    zipf,
)
from traffic import Traffic


@family(4000)
def price_ladder(rng, n):
    """One of several prices is shown. Willingness to pay depends on the visitor."""
    x, prices = normals(rng, n, 2, 4), between(rng, 5, 200) * np.geomspace(0.5, 2, count(rng, 4, 7))
    limit = np.log(np.median(prices)) + 0.4 * linear(rng, x, 1)
    chances = sigmoid((limit - np.log(prices)) / between(rng, 0.15, 0.35))
    items = [{"price": price} for price in prices.tolist()]
    return orders(rng, numbers(rng, x), chances, prices, 0, items=items)


@family(12_000)
def subject_lines(rng, n):
    """A mailing goes out in a dozen waves, with many subject lines."""
    means = every_round(n, rates(between(rng, 0.1, 0.3), rng.normal(0, 0.25, count(rng, 6, 20))))
    return clicks(rng, {"list": names(zipf(rng, 3, n))}, means, batch=n // count(rng, 8, 16))


@family(3000)
def latency(rng, n):
    """Requests go to servers. The reward is minus a lognormal time that grows with their size."""
    size, servers = rng.lognormal(0, 0.7, n), count(rng, 3, 6)
    fixed = between(rng, 10, 60, servers)
    means = fixed + np.outer(size, 900 / fixed * between(rng, 0.8, 1.25, servers))
    sigma = rng.uniform(0.3, 0.8)
    times = means * rng.lognormal(-(sigma**2) / 2, sigma, means.shape)
    return Traffic({"bytes": np.round(4000 * size)}, -means, -times)


@family(600)
def small_trial(rng, n):
    """A few hundred patients, some arms, and one marker that changes which is best."""
    x, marker, arms = normals(rng, n, 2, 5), rng.random(n) < 0.35, count(rng, 2, 4)
    effects = rng.normal(0, 0.6, (2, arms))[1 * marker] + 0.5 * linear(rng, x, 1)
    columns = numbers(rng, x) | {"marker": marker}
    return clicks(rng, columns, rates(rng.uniform(0.3, 0.6), effects), delay=10, segment=1 * marker)


@family(3000)
def pages_viewed(rng, n):
    """Counts that depend on the layout and on the visitor."""
    x, layouts = normals(rng, n, 2, 6), count(rng, 3, 6)
    logs = 0.3 * linear(rng, x, layouts) + 0.4 * linear(rng, x, 1) + rng.normal(0, 0.15, layouts)
    return counts(rng, numbers(rng, x), between(rng, 0.5, 8) * np.exp(logs))


@family(3000)
def strong_baseline(rng, n):
    """Spending depends greatly on the customer, and only a little on the treatment."""
    x, actions = normals(rng, n, 4, 10), count(rng, 2, 5)
    effects = rng.normal(0, 0.25, actions) + 0.25 * linear(rng, x[:, :2], actions)
    return gaussian(rng, numbers(rng, x), 20 + between(rng, 2, 6) * linear(rng, x, 1) + effects, 1)


@family(5000)
def many_creatives(rng, n):
    """Dozens of advertisements, most of them poor, and no context."""
    return clicks(
        rng, {}, every_round(n, rng.beta(1.5, between(rng, 6, 20), count(rng, 25, 60))), batch=10
    )


@family(5000)
def moving_slopes(rng, n):
    """What each action's reward owes to the context drifts."""
    x, actions = normals(rng, n, 2, 4), count(rng, 3, 4)
    slopes = walk(rng, n, x.shape[1] * actions, between(rng, 0.3, 1)).reshape(n, -1, actions)
    means = np.einsum("td,tdk->tk", x, slopes) / np.sqrt(x.shape[1])
    return gaussian(rng, numbers(rng, x), means, between(rng, 0.5, 1.2), batch=10, changes=True)


@family(6000)
def retention_calls(rng, n):
    """A call costs money, keeps some customers and drives others away."""
    x, worth = normals(rng, n, 3, 8), between(rng, 50, 500)
    effects = linear(rng, x, 1) + np.hstack(
        [np.zeros((n, 1)), 0.2 + 0.6 * linear(rng, x[:, :2], 1)]
    )
    stays, cost = (
        rates(rng.uniform(0.6, 0.85), effects),
        worth * np.array([0, between(rng, 0.02, 0.06)]),
    )
    rewards = worth * (rng.random(stays.shape) < stays) - cost
    return Traffic(numbers(rng, x), worth * stays - cost, rewards, batch=20, delay=3)


@family(4000)
def niche_segment(rng, n):
    """An action that is poor for most visitors is by far the best for a small segment."""
    segment, actions = zipf(rng, count(rng, 5, 8), n), count(rng, 3, 5)
    means = every_round(n, rng.normal(0, 0.3, actions))
    means[:, 0] = np.where(segment == segment.max(), between(rng, 1.5, 3), -1)
    return gaussian(rng, {"segment": names(segment)}, means, between(rng, 0.7, 1.5))
