"""What a `Ranker` has learned, against a dense model worked out in NumPy with the same prior."""

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from agent_oracles import MEAN, VARIANCE, rewards_for
from lmcts import Ranker

COUNTRIES, KINDS = 3, 4
ITEMS = [{"kind": f"k{k}"} for k in range(KINDS)]
CONTEXTS = [{"country": f"c{c}"} for c in range(COUNTRIES)]
CELLS = np.divmod(np.arange(COUNTRIES * KINDS), KINDS)
# By its number in a saved file: 64 times the context's group, plus the item's.
PAIRS = {"kind": 1, "country": 64, "country × kind": 65}
LINK = {"gaussian": np.asarray, "bernoulli": logit, "poisson": np.log}


def log(family, rows, crossed=0.7):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, crossed, (COUNTRIES, KINDS)) + np.linspace(-0.6, 0.6, KINDS)
    countries, kinds = rng.integers(COUNTRIES, size=rows), rng.integers(KINDS, size=rows)
    return countries, kinds, rewards_for(family, truth[countries, kinds], rng)


def taught(family, countries, kinds, rewards, parts=1, weights=None, **options):
    ranker = Ranker(family, seed=0, **options)
    for rows in np.array_split(np.arange(len(rewards)), parts):
        contexts, items = [CONTEXTS[c] for c in countries[rows]], [ITEMS[k] for k in kinds[rows]]
        ranker.update(contexts, items, rewards[rows], None if weights is None else weights[rows])
    return ranker


def predictions(ranker):
    return np.concatenate([ranker.predict(context, ITEMS) for context in CONTEXTS])


def prior_variances(ranker):
    saved = ranker._state()["model"]
    found = dict(zip(saved["prior.pair"], np.exp(saved["prior.log_variance"]), strict=True))
    return {name: found[pair] for name, pair in PAIRS.items()}


def key_of(item):
    ranker = Ranker()
    ranker.update(None, item, 1)
    return ranker._state()["model"]["item_categories.key"][-1]


def design(countries, kinds):
    cells = np.eye(COUNTRIES * KINDS)[countries * KINDS + kinds]
    return np.column_stack(
        [np.eye(KINDS)[kinds], np.eye(COUNTRIES)[countries], cells, 1 + 0 * kinds]
    )


def exact(ranker, countries, kinds, rewards):
    """The mean and covariance of all the cells' linear predictors."""
    variances = np.repeat(
        [*prior_variances(ranker).values()], [KINDS, COUNTRIES, COUNTRIES * KINDS]
    )
    family, X = ranker.family, design(countries, kinds)
    gaussian = family == "gaussian"
    # Each kind's crosses have a variance of their own too.
    saved = ranker._state()["model"]
    first_seen = saved["item_categories.key"].tolist()
    own = [saved["item_categories.variance"][first_seen.index(key_of(item))] for item in ITEMS]
    variances[KINDS + COUNTRIES :] += np.tile(own, COUNTRIES)
    variances[KINDS : KINDS + COUNTRIES] += saved["item_categories.variance"][0]  # The constant's.
    prior, theta = np.diag([*1 / variances, 1e-6 if gaussian else 0.1]), np.zeros(X.shape[1])
    for _ in range(20):
        means = X @ theta if gaussian else MEAN[family](X @ theta)
        curvature = np.ones_like(means) if gaussian else VARIANCE[family](means)
        hessian = X.T @ (curvature[:, None] * X) + prior
        theta += np.linalg.solve(hessian, X.T @ (rewards - means) - prior @ theta)
    noise = np.mean((rewards - means) ** 2) if gaussian else 1
    cells = design(*CELLS)
    return cells @ theta, noise * cells @ np.linalg.solve(hessian, cells.T)


@pytest.mark.parametrize("parts", [1, 7, 3000])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_predictions_are_at_the_posteriors_mode(family, parts):
    rows = log(family, 3000)
    ranker = taught(family, *rows, parts)
    mode, covariance = exact(ranker, *rows)
    found = LINK[family](predictions(ranker))
    assert np.sqrt(np.mean((found - mode) ** 2 / np.diag(covariance))) < 0.7


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_the_spread_of_a_difference_is_near_the_posteriors(family):
    rows = log(family, 3000)
    ranker = taught(family, *rows, temperature=1)
    _, covariance = exact(ranker, *rows)
    for country, context in enumerate(CONTEXTS):
        drawn = LINK[family](ranker.sample_means(context, ITEMS, 20_000))
        own = slice(country * KINDS, (country + 1) * KINDS)
        contrasts = np.diff(np.eye(KINDS), axis=0)
        ratios = np.diag(np.cov(contrasts @ drawn.T)) / np.diag(
            contrasts @ covariance[own, own] @ contrasts.T
        )
        assert ratios.min() > 0.8
        assert ratios.max() < 1.8


def test_items_that_share_a_field_share_its_uncertainty():
    items = [{"id": k, "kind": kind} for k, kind in enumerate("aab")]
    covariance = np.cov(logit(Ranker("bernoulli", seed=0).sample_means({}, items, 20_000)).T)
    gaps = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
    assert gaps[0, 1] == pytest.approx(gaps[0, 2] / 2, rel=0.1)
    assert gaps[1, 2] == pytest.approx(gaps[0, 2], rel=0.06)


@pytest.mark.parametrize("temperature", [0.2, 1])
def test_an_item_wins_as_often_as_a_tempered_posterior_says(temperature):
    rewards = np.random.default_rng(0).normal(size=(2, 400))
    rewards = (rewards - rewards.mean(axis=1, keepdims=True) + [[0], [0.04]]).ravel()
    ranker = Ranker(temperature=temperature, seed=0)
    ranker.update(None, [ITEMS[0]] * 400 + [ITEMS[1]] * 400, rewards)
    saved = ranker._state()["model"]
    precision = 400 + np.exp(-saved["prior.log_variance"].item())
    gap = np.diff(ranker.predict(None, ITEMS[:2])).item()
    chance = norm.cdf(gap / np.sqrt(temperature * 2 * rewards.var() / precision))
    found = ranker.decide(None, ITEMS[:2], draws=50_000, floor=0).probabilities[1]
    assert found == pytest.approx(chance, abs=0.01)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_the_prior_switches_off_a_cross_that_tells_nothing(family):
    useful, useless = (taught(family, *log(family, 6000, crossed)) for crossed in (0.7, 0))
    cross = "country × kind"
    assert prior_variances(useless)[cross] < 0.1 * prior_variances(useful)[cross]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_a_weight_counts_as_so_many_rows(family):
    rows = log(family, 1500)
    weights = np.random.default_rng(1).integers(4, size=1500)
    repeated = taught(family, *(np.repeat(column, weights) for column in rows))
    weighted = taught(family, *rows, weights=weights)
    assert predictions(weighted) == pytest.approx(predictions(repeated), abs=0.03)


@pytest.mark.parametrize("parts", [2, 50, 2000])
@pytest.mark.parametrize("rising", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_sorted_rows_past_those_stored_give_the_rows_own_rates(family, rising, parts):
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=40_000)
    rewards = 1.0 * (rng.random(40_000) < 0.02 * (1 + kinds))
    order = np.argsort(rewards if rising else -rewards, kind="stable")
    ranker = taught(family, 0 * kinds, kinds[order], rewards[order], parts)
    rates = [rewards[kinds == kind].mean() for kind in range(2)]
    assert ranker.predict(CONTEXTS[0], ITEMS[:2]) == pytest.approx(rates, rel=0.1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6), (100, -5)])
def test_units_and_offsets_do_not_matter(scale, offset):
    rng = np.random.default_rng(0)
    ages, prices = rng.normal(size=(2, 2000))
    rewards = ages * prices - prices + rng.normal(size=2000)

    def found(scale, offset):
        ranker = Ranker(seed=0)
        contexts = [{"age": scale * age + offset} for age in ages]
        items = [{"price": scale * price + offset} for price in prices]
        ranker.update(contexts, items, scale * rewards + offset)
        return (ranker.predict(contexts[0], items[:50]) - offset) / scale

    assert found(scale, offset) == pytest.approx(found(1, 0), abs=0.05)
    assert np.corrcoef(found(1, 0), (ages[0] - 1) * prices[:50])[0, 1] > 0.99


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_intervals_cover_the_true_means(family):
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        truth = rng.normal(0, 0.5, (COUNTRIES, KINDS))
        countries, kinds = rng.integers(COUNTRIES, size=600), rng.integers(KINDS, size=600)
        ranker = taught(family, countries, kinds, rewards_for(family, truth[countries, kinds], rng))
        means = truth if family == "gaussian" else MEAN[family](truth)
        for context, own in zip(CONTEXTS, means, strict=True):
            estimates = ranker.explain(context, ITEMS).values()
            covered += [e.low <= mean <= e.high for e, mean in zip(estimates, own, strict=True)]
    assert 0.93 <= np.mean(covered) < 1


@pytest.mark.parametrize("level", [0.01, 1, 1e6])
def test_counts_of_any_size_are_learned(level):
    rng = np.random.default_rng(0)
    kinds = rng.integers(2, size=20_000)
    counts = rng.poisson(level * (1 + kinds))
    ranker = taught("poisson", 0 * kinds, kinds, counts, 200)
    means = [counts[kinds == kind].mean() for kind in range(2)]
    assert ranker.predict(CONTEXTS[0], ITEMS[:2]) == pytest.approx(means, rel=0.05)


def test_an_explanation_names_the_cross_that_drives_it():
    ranker = taught("gaussian", *log("gaussian", 3000, crossed=3))
    explanation = ranker.explain(CONTEXTS[0], ITEMS)
    assert [e.mean for e in explanation.values()] == pytest.approx(predictions(ranker)[:KINDS])
    assert sum(e.chance_best for e in explanation.values()) == pytest.approx(1)
    assert next(iter(ranker.summary()["all items"].drivers)) == "country × kind"
    for estimate in explanation.values():
        assert estimate.baseline + sum(estimate.drivers.values()) == pytest.approx(estimate.mean)
