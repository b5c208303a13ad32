"""Families that are played for the final figures only. No default may be chosen on them."""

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
    objects,
    orders,
    rates,
    sigmoid,
    zipf,
)
from traffic import Traffic


@family(5000)
def coupons(rng, n):
    """A larger coupon sells more at a lower margin, and only some customers respond to it."""
    x, cuts = normals(rng, n, 3, 8), np.linspace(0, 0.3, count(rng, 3, 4))
    response = between(rng, 6, 12) * sigmoid(2 * linear(rng, x, 1))
    chances = rates(between(rng, 0.08, 0.2), 0.4 * linear(rng, x, 1) + response * cuts)
    margins, items = between(rng, 20, 200) * (0.5 - cuts), [{"cut": c} for c in cuts.tolist()]
    return orders(rng, numbers(rng, x), chances, margins, 0.4, items=items, batch=10)


@family(8000)
def send_time(rng, n):
    """A mail is opened most at an hour that depends on the reader's time zone."""
    zone, hours = zipf(rng, count(rng, 3, 6), n), np.arange(0, 24, count(rng, 3, 4))
    phase = 2 * np.pi * (hours - rng.uniform(0, 24, 6)[zone, None]) / 24
    means = rates(between(rng, 0.1, 0.25), rng.uniform(0.4, 0.8) * np.cos(phase))
    items = [{"hour": float(hour)} for hour in hours]
    return clicks(rng, {"zone": names(zone)}, means, items=items, segment=zone, batch=100, delay=1)


@family(2000)
def dosing(rng, n):
    """The right dose follows weight and a genotype. The loss is the squared error."""
    x, gene, doses = (
        normals(rng, n, 2, 6),
        zipf(rng, 3, n),
        np.linspace(-1.5, 1.5, count(rng, 3, 6)),
    )
    right = 0.7 * x[:, 0] + rng.normal(0, 0.6, 3)[gene]
    columns, items = numbers(rng, x) | {"gene": names(gene)}, [{"dose": d} for d in doses.tolist()]
    return gaussian(
        rng, columns, -((doses - right[:, None]) ** 2), between(rng, 0.5, 2), items=items
    )


@family(6000)
def payment_routing(rng, n):
    """Nearly every payment succeeds. Which acquirer fails least depends on the card."""
    card, acquirers = zipf(rng, count(rng, 3, 6), n), count(rng, 2, 4)
    amount = rng.lognormal(3.5, 1, n)
    effects = rng.normal(0, 0.6, (6, acquirers))[card] - 0.2 * (np.log(amount)[:, None] - 3.5)
    columns = {"card": names(card), "amount": amount.round(2)}
    return clicks(rng, columns, rates(rng.uniform(0.88, 0.97), effects), segment=card, batch=10)


@family(4000)
def lending(rng, n):
    """Declining pays nothing. A loan earns a little interest, or loses most of its principal."""
    x, loss = normals(rng, n, 4, 10), between(rng, 4, 10)
    risk = rates(between(rng, 0.05, 0.15), 1.5 * linear(rng, x, 1))
    earned = 1 - (1 + loss) * (rng.random(risk.shape) < risk)
    means, rewards = (np.hstack([0 * risk, 100 * own]) for own in (1 - (1 + loss) * risk, earned))
    return Traffic(numbers(rng, x), means, rewards, batch=10, delay=10)


@family(3000)
def star_ratings(rng, n):
    """One to five stars, from viewers with lists of tags."""
    tags, actions = count(rng, 6, 15), count(rng, 4, 8)
    held = rng.random((n, tags)) < 2.5 / tags
    effects = held @ rng.normal(0, 0.4, (tags, actions)) + rng.normal(0, 0.3, actions)
    liking = rates(0.7, effects)
    columns = {"tags": objects(names(row.nonzero()[0]).tolist() for row in held)}
    return Traffic(columns, 1 + 4 * liking, 1.0 + rng.binomial(4, liking))


@family(4000)
def bidding(rng, n):
    """A bid wins if it beats the market, and earns the impression's value less the bid."""
    x, bids = normals(rng, n, 2, 4), np.geomspace(0.3, 1.6, count(rng, 4, 7))
    value, market = 1.5 * np.exp(0.4 * x[:, :1]), 0.3 * x[:, 1:2] + rng.normal(-0.3, 0.2)
    wins, surplus = (
        sigmoid((np.log(bids) - market) / 0.25),
        between(rng, 0.001, 10) * (value - bids),
    )
    rewards, items = surplus * (rng.random(wins.shape) < wins), [{"bid": b} for b in bids.tolist()]
    return Traffic(numbers(rng, x), wins * surplus, rewards, items=items)


@family(3000)
def half_filled_forms(rng, n):
    """Many values are missing, and that one is missing says something too."""
    x, actions = normals(rng, n, 4, 8), count(rng, 3, 5)
    missing = rng.random(x.shape) < rng.uniform(0.1, 0.5, x.shape[1])
    means = linear(rng, x * ~missing, actions) + np.outer(
        missing[:, 0], rng.normal(0, 0.5, actions)
    )
    return gaussian(rng, numbers(rng, np.where(missing, np.nan, x)), means, between(rng, 0.5, 1.2))


@family(6000)
def long_tail_of_cities(rng, n):
    """A category with hundreds of values, each with a taste of its own beside the common one."""
    cities, actions = count(rng, 100, 400), count(rng, 3, 5)
    city = zipf(rng, cities, n)
    effects = rng.normal(0, 0.6, (cities, actions))[city] + rng.normal(0, 0.3, actions)
    means = rates(between(rng, 0.1, 0.3), effects)
    return clicks(rng, {"city": names(city)}, means, segment=np.minimum(city, 20), batch=10)


@family(3000)
def support_tickets(rng, n):
    """A ticket's words say which team can solve it."""
    teams, length = count(rng, 3, 6), count(rng, 5, 12)
    team, telling = rng.integers(teams, size=n), rng.random((n, length)) < rng.uniform(0.2, 0.4)
    words = np.where(
        telling,
        1000 + teams * zipf(rng, 8, telling.shape) + team[:, None],
        zipf(rng, 500, telling.shape, 5),
    )
    columns = {"ticket": np.array([" ".join(row) for row in names(words, "w")])}
    return clicks(
        rng, columns, 0.25 + rng.uniform(0.4, 0.65) * np.eye(teams)[team], text=("ticket",)
    )


@family(3000)
def shipping_thresholds(rng, n):
    """Carriers' costs step up at weights of their own."""
    weight, carriers = rng.lognormal(0.5, 0.8, n), count(rng, 3, 5)
    steps = weight[:, None] > between(rng, 0.7, 4, carriers)
    costs = (
        rng.uniform(4, 6, carriers) + steps * rng.uniform(1, 4, carriers) + 0.3 * weight[:, None]
    )
    columns = numbers(rng, normals(rng, n, 1, 3)) | {"weight": weight}
    return gaussian(rng, columns, -costs, between(rng, 0.5, 1.5))


@family(12_000)
def game_spending(rng, n):
    """Few players pay, and what they pay has a Pareto tail."""
    segment, offers, shape = zipf(rng, 2, n), count(rng, 3, 5), rng.uniform(1.8, 3)
    chances = rates(between(rng, 0.04, 0.1), rng.normal(0, 0.5, (2, offers))[segment])
    amounts = between(rng, 3, 10, offers)
    sizes = amounts * (1 + rng.pareto(shape, chances.shape)) * (shape - 1) / shape
    rewards = sizes * (rng.random(chances.shape) < chances)
    return Traffic(
        {"platform": names(segment)}, chances * amounts, rewards, segment=segment, batch=25
    )


@family(3000)
def faulty_meter(rng, n):
    """Now and then a reading is recorded in units a thousand times smaller."""
    x = normals(rng, n, 2, 5)
    traffic = gaussian(
        rng, numbers(rng, x), 5 + linear(rng, x, count(rng, 3, 5)), between(rng, 0.5, 1)
    )
    faults = rng.choice(np.arange(50, n), count(rng, 2, 4), replace=False)
    traffic.bad_rewards = {t: 1000 * traffic.rewards[t].mean() for t in faults.tolist()}
    return traffic


@family(15_000)
def novelty(rng, n):
    """A new design draws clicks at first, and settles below the old one."""
    fading = np.exp(-np.arange(n) / (n * between(rng, 0.08, 0.2)))
    new = rng.uniform(0.7, 1.1) * fading - rng.uniform(0.2, 0.4)
    means = rates(between(rng, 0.1, 0.3), np.column_stack([0 * new, new, 0 * new - 0.4]))
    return clicks(rng, {}, means, batch=50, changes=True)


@family(8000)
def seasons(rng, n):
    """Each product sells best in a season of its own, over two or three years."""
    products, year = count(rng, 3, 6), 2 * np.pi * rng.uniform(2, 3) * np.arange(n)[:, None] / n
    logs = rng.uniform(0.3, 0.6) * np.sin(year + rng.uniform(0, 2 * np.pi, products))
    return counts(rng, {}, between(rng, 1, 5) * np.exp(logs), batch=20, changes=True)


@family(8000)
def growing_market(rng, n):
    """Every action's takings grow severalfold, with a sale week, while their order stays."""
    t, segment = np.arange(n)[:, None] / n, rng.integers(2, size=n)
    level = between(rng, 2, 5) ** t * np.where(abs(t - rng.uniform(0.3, 0.8)) < 0.03, 2, 1)
    means = level * np.exp(rng.normal(0, 0.12, (2, count(rng, 3, 6))))[segment]
    return gaussian(rng, {"channel": names(segment)}, means, 0.5 * level, batch=20)


@family(4000)
def new_audience(rng, n):
    """A campaign brings visitors of another kind. The truth stays as it was."""
    x, actions = normals(rng, n, 3, 6), count(rng, 3, 6)
    x[int(n * rng.uniform(0.3, 0.6)) :] += rng.normal(0, 1.5, x.shape[1])
    return clicks(
        rng, numbers(rng, x), rates(between(rng, 0.15, 0.4), 0.8 * linear(rng, x, actions))
    )


@family(5000)
def stock_outs(rng, n):
    """Only some products are in stock at a time. Their features tell most of their worth."""
    actions, segment = count(rng, 15, 30), rng.integers(3, size=n)
    traits = rng.normal(size=(actions, 2))
    effects = (rng.normal(0, 0.4, (3, 2)) @ traits.T)[segment] + rng.normal(0, 0.25, actions)
    offered = rng.random((n, actions)).argsort(axis=1) < count(rng, 4, 8)
    items = [{"size": 40 + 5 * a, "rating": 4 + 0.3 * b} for a, b in traits.tolist()]
    details = {"items": items, "offered": offered, "segment": segment, "batch": 20}
    return clicks(rng, {"store": names(segment)}, rates(between(rng, 0.1, 0.3), effects), **details)


@family(3000)
def solver_choice(rng, n):
    """Solvers' running times are products of powers of the instance's skewed sizes."""
    logs, solvers = normals(rng, n, 2, 4), count(rng, 3, 5)
    means = np.exp(0.5 * linear(rng, logs, solvers) + 0.5 * logs[:, :1])
    columns = {f"size{j}": np.round(1000 * np.exp(column)) for j, column in enumerate(logs.T)}
    shape = between(rng, 2, 10)
    return Traffic(columns, -means, -means * rng.gamma(shape, 1 / shape, means.shape))


@family(10_000)
def near_ties(rng, n):
    """An ordinary test: variants that differ by a few percent, and fields that move all alike."""
    x, device = normals(rng, n, 2, 4), zipf(rng, 3, n)
    level = 0.4 * linear(rng, x, 1) + rng.normal(0, 0.4, (3, 1))[device]
    means = rates(between(rng, 0.15, 0.4), level + rng.normal(0, 0.12, count(rng, 3, 5)))
    return clicks(rng, numbers(rng, x) | {"device": names(device)}, means, batch=50)


@family(6000)
def reminders(rng, n):
    """A reminder by text or by telephone has a cost, and helps those who often miss a visit."""
    missed, days = rng.poisson(between(rng, 0.4, 1.2), n), rng.integers(1, 60, n)
    risk = 0.6 * missed + 0.02 * days + rng.normal(-2, 0.3)
    comes = 1 - sigmoid(risk[:, None] - np.array([0, rng.uniform(0.3, 0.6), rng.uniform(1, 1.6)]))
    costs = np.array([0, between(rng, 2, 5), between(rng, 12, 20)])
    rewards, columns = (
        100 * (rng.random(comes.shape) < comes),
        {"missed": 1.0 * missed, "days": 1.0 * days},
    )
    return Traffic(columns, 100 * comes - costs, rewards - costs, batch=50, delay=2)


@family(8000)
def failing_supplier(rng, n):
    """The best supplier slowly gets worse, and one of the others is suddenly mended."""
    suppliers, t = count(rng, 3, 5), np.arange(n) / n
    means = every_round(n, np.sort(rng.normal(0, 0.3, suppliers)))
    means[:, -1] -= between(rng, 0.5, 1.5) * t
    means[t > rng.uniform(0.4, 0.7), 0] += between(rng, 0.7, 1.5)
    return gaussian(
        rng, {"site": names(rng.integers(3, size=n))}, 8 + means, 1, batch=10, changes=True
    )
