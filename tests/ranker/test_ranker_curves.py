"""The forest, which corrects a `Ranker` whose items are few and stay on offer."""

import pickle

import numpy as np
import pytest

from lmcts import Ranker
from lmcts._agents.adapters.ranker import RankerAdapter

ITEMS = [{"id": "same"}, {"id": "opposite"}]
CORNERS = [{"a": a, "b": b} for a, b in [(1, 1), (1, -1), (-1, 1), (-1, -1)]]


def log(rows):
    """Which item pays depends on the sign of a product, which no cross can tell."""
    rng = np.random.default_rng(0)
    x, played = rng.normal(size=(rows, 2)), rng.integers(2, size=rows)
    rewards = rng.random(rows) < np.where((x.prod(axis=1) < 0) == played, 0.8, 0.2)
    return np.array([{"a": a, "b": b} for a, b in x.tolist()]), np.array(ITEMS)[played], rewards


def taught(family, contexts, items, rewards, parts=10):
    ranker = Ranker(family, seed=0)
    for rows in np.array_split(np.arange(len(rewards)), parts):
        ranker.update(list(contexts[rows]), list(items[rows]), rewards[rows])
    return ranker


def error_of(ranker):
    """The mean error of its rates, away from the axes. Without the curves it is 0.3."""
    grid = [-1.5, -1, -0.5, 0.5, 1, 1.5]
    points = np.array([(a, b) for a in grid for b in grid])
    rates = np.where((points.prod(axis=1) < 0)[:, None] == [0, 1], 0.8, 0.2)
    return np.abs(ranker.predict([{"a": a, "b": b} for a, b in points], ITEMS) - rates).mean()


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_it_learns_the_product_of_two_numbers(family):
    ranker = taught(family, *log(4000))
    assert error_of(ranker) < 0.08
    assert ranker.choose(CORNERS, ITEMS) == [0, 1, 1, 0]
    means = [estimate.mean for estimate in ranker.explain(CORNERS[0], ITEMS).values()]
    assert means == pytest.approx(ranker.predict(CORNERS[0], ITEMS))


def test_sorted_rows_past_those_stored_keep_the_curves_true():
    rows = log(45_000)
    ranker = taught("bernoulli", *(column[rows[2].argsort(kind="stable")] for column in rows))
    assert error_of(ranker) < 0.08


def test_copies_keep_the_curves():
    ranker = taught("bernoulli", *log(1500))
    twin, light = (
        pickle.loads(pickle.dumps(each)) for each in (ranker, RankerAdapter(ranker).for_deciding())
    )
    assert light.predict(CORNERS, ITEMS).tolist() == ranker.predict(CORNERS, ITEMS).tolist()
    for each in (ranker, twin):
        each.update(*map(list, log(300)))
    assert pickle.dumps(twin) == pickle.dumps(ranker)


def test_a_burst_of_other_items_stops_the_curves_only_for_a_while():
    ranker = taught("bernoulli", *log(500))
    ranker.update(CORNERS[0], [{"id": k} for k in range(100)], np.arange(100) % 2)
    assert "sample.reward" not in ranker._state()["model"]
    for rows in np.array_split(np.arange(8000), 4):
        ranker.update(*(list(column[rows]) for column in log(8000)))
    assert ranker.choose(CORNERS, ITEMS) == [0, 1, 1, 0]
