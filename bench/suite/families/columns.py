"""Contexts that are useless, faulty, correlated, wide or not linear."""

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
    turnover,
    zipf,
)


@family(8000)
def useless_columns(rng, n):
    """Many numbers, categories and an identifier, none of which tells anything."""
    columns = numbers(rng, normals(rng, n, 5, 20)) | {"visit": names(np.arange(n))}
    columns |= {f"c{j}": names(rng.integers(6, size=n)) for j in range(count(rng, 1, 4))}
    levels = between(rng, 0.03, 0.1) * np.array([1, 1, between(rng, 1.4, 2)])
    return clicks(rng, columns, every_round(n, levels), batch=20)


@family(3000)
def one_useful_column(rng, n):
    """One column of many matters."""
    x = normals(rng, n, 20, 50)
    means = np.column_stack([x[:, 0], 0.2 + 0 * x[:, 0], -x[:, 0]])
    return gaussian(rng, numbers(rng, x), means, between(rng, 1, 2.5))


@family(3000)
def faulty_column(rng, n):
    """The column that matters is once enormous, and sometimes a code for "unknown"."""
    x, unknown = rng.normal(size=n), rng.random(n) < rng.uniform(0, 0.06)
    unknown[spike := rng.integers(n // 4)] = True
    x[unknown] = 0  # No player can know the true value.
    recorded = np.where(unknown, -999, x)
    recorded[spike] = between(rng, 1e3, 1e9)
    means = np.column_stack([x, 0.2 + 0 * x, -x])
    return gaussian(rng, {"x": x}, means, between(rng, 0.5, 1.5), bad_columns={"x": recorded})


@family(2500)
def topics(rng, n):
    """In each cell of two categories, one topic is read far more than the others."""
    user, time, actions = rng.integers(count(rng, 2, 3), size=n), rng.integers(2, size=n), 7
    cell = 2 * user + time
    read = np.eye(actions)[rng.integers(actions, size=6)[cell]]
    means = rng.uniform(0, 0.1) + rng.uniform(0.5, 0.9) * read
    return clicks(rng, {"user": names(user), "time": names(time)}, means, segment=cell)


@family(3000)
def bumps(rng, n):
    """Each action is linear in all columns, plus a bump in one."""
    x, actions = normals(rng, n, 3, 8), count(rng, 3, 5)
    distance = x[:, rng.integers(3, size=actions)] - rng.uniform(-1, 1, actions)
    means = 2 * np.exp(-between(rng, 1, 3) * distance**2) + linear(rng, x, actions) / 2
    return gaussian(rng, numbers(rng, x), means, between(rng, 0.3, 0.8))


@family(3000)
def products(rng, n):
    """Each action is linear in all columns, plus the product of two."""
    x, actions = normals(rng, n, 4, 8), count(rng, 3, 5)
    first = rng.integers(3, size=actions)
    crossed = x[:, first] * x[:, first + 1] * rng.choice([-1, 1], actions)
    return gaussian(
        rng, numbers(rng, x), crossed + linear(rng, x, actions) / 2, between(rng, 0.3, 0.8)
    )


@family(15_000)
def user_ids(rng, n):
    """A shop whose visitors have an id, and seldom return. Its items come and go."""
    users, actions, on_offer = n // count(rng, 2, 6), count(rng, 12, 20), 8
    user = zipf(rng, users, n, 100)
    country, age = rng.integers(4, size=users)[user], rng.normal(size=users)[user]
    kind = rng.integers(4, size=actions)
    taste = rng.normal(0, 0.4, (4, 4))[country] + np.outer(age, rng.normal(0, 0.25, 4))
    effects = taste[:, kind] + rng.normal(0, 0.4, actions) + rng.normal(0, 0.4, (users, 1))[user]
    columns = {"user_id": user, "country": names(country), "age": np.round(40 + 12 * age)}
    details = {"items": [{"kind": f"k{k}"} for k in kind], "segment": country, "batch": 100}
    offered, _ = turnover(n, on_offer, actions)
    return clicks(rng, columns, rates(between(rng, 0.04, 0.1), effects), offered=offered, **details)


@family(10_000)
def contrast(rng, n):
    """Numbers that are highly correlated, of which only the differences matter."""
    own, rho = normals(rng, n, 5, 10), rng.uniform(0.7, 0.9)
    x = np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * own
    effects = 0.7 * linear(rng, own - own.mean(axis=1, keepdims=True), count(rng, 4, 8))
    return clicks(rng, numbers(rng, x), rates(between(rng, 0.06, 0.2), effects), batch=50)


@family(5000)
def embeddings(rng, n):
    """Visitors and items have embeddings of any width, whose dot product matters."""
    width, actions = count(rng, 12, 48), count(rng, 10, 16)
    taste, style = rng.normal(size=(n, 4)), rng.normal(size=(actions, 4))
    image = np.linalg.qr(rng.normal(size=(width, 4)))[0].T

    def embedded(z):
        vectors = z @ image + rng.normal(size=(len(z), width)) / np.sqrt(width)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    means = rates(between(rng, 0.08, 0.2), 0.4 * taste @ style.T + rng.normal(0, 0.3, actions))
    details = {"items": [{"e": e} for e in embedded(style)], "offered": turnover(n, 6, actions)[0]}
    return clicks(rng, {"e": embedded(taste)}, means, batch=50, **details)
