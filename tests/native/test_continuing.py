"""`start=draw`: chains that go on from call to call, on a problem that may have changed."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

from lmcts_native import Draw, sample, sample_cholesky, sample_glm
from native.native_oracles import (
    DTYPES,
    FAMILIES,
    assert_moments,
    assert_within,
    glm_problem,
    quadrature,
    with_spectrum,
)

CHAINS = 10_000
SPECTRUM = np.array([1.0, 2, 3, 5, 10])
V, b = with_spectrum(SPECTRUM), np.array([3, -1, 0.5, 2, 0])
FLATTEST, MIDDLE, STIFFEST = np.linalg.eigh(V)[1].T[::2]


def assert_gaussian(draws, V, b, temperature=1.0):
    V = np.asarray(V, float)
    assert_moments(draws, np.linalg.solve(V, b), temperature * np.linalg.inv(V), slack=0.01)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("condition", [1, 1.5, 3, 10, 1000])
def test_a_continued_draw_is_right_and_nearly_independent_in_fewer_steps(dtype, condition):
    matrix = with_spectrum(np.geomspace(1, condition, 5)).astype(dtype)
    first = sample(matrix, b, chains=CHAINS, seed=0)
    second = sample(matrix, b, start=first, chains=CHAINS, seed=1)
    assert second.theta.shape == (CHAINS, 5)
    assert second.steps <= first.steps / 2
    assert_gaussian(second.theta, matrix, b)
    directions = np.linalg.eigh(matrix)[1]
    correlations = np.corrcoef((first.theta @ directions).T, (second.theta @ directions).T)
    assert np.abs(correlations[:5, 5:]).max() < 0.2


CHANGES = {
    "one more row": (V + 4 * np.outer(FLATTEST, FLATTEST), b + 5 * FLATTEST, 1),
    "a little stiffer": (1.2 * V, b, 1),
    "a little flatter": (0.7 * V, b, 1),
    "far stiffer": (1e6 * V, b, 1),
    "far flatter": (1e-6 * V, 1e-6 * b, 1),
    "one direction stiffer": (V + 1000 * np.outer(STIFFEST, STIFFEST), b, 1),
    "one direction flatter": (V - 0.999 * np.outer(FLATTEST, FLATTEST), b, 1),
    "flatter beside a new row": (
        V - 0.999 * np.outer(FLATTEST, FLATTEST) + np.outer(MIDDLE, MIDDLE),
        b,
        1,
    ),
    "the stiffest now flattest": (V - 9.99 * np.outer(STIFFEST, STIFFEST), b, 1),
    "rotated": (with_spectrum(SPECTRUM, seed=1), b, 1),
    "a far mean": (V, 1e5 * b, 1),
    "colder": (V, b, 1e-6),
    "hotter": (V, b, 1e4),
}
each_change = pytest.mark.parametrize(("V2", "b2", "temperature"), CHANGES.values(), ids=CHANGES)


@each_change
def test_many_chains_stay_right_however_the_problem_changes(V2, b2, temperature):
    first = sample(V, b, chains=CHAINS, seed=0)
    second = sample(V2, b2, start=first, temperature=temperature, seed=1)
    assert_gaussian(second.theta, V2, b2, temperature)


@each_change
def test_lone_chains_stay_right_however_the_problem_changes(V2, b2, temperature):
    draws = [
        sample(V2, b2, start=sample(V, b, seed=seed), temperature=temperature, seed=seed + 10**6)
        for seed in range(3000)
    ]
    assert_gaussian(np.array([draw.theta for draw in draws]), V2, b2, temperature)


@pytest.mark.parametrize("dim", [8, 120])
@pytest.mark.parametrize(("end", "factor"), [(0, 0.99), (-1, 1.01), (-1, 1.002)])
def test_many_small_changes_do_not_slip_past_the_kept_bounds(dim, end, factor):
    curvatures, draw = np.geomspace(1, 100, dim), None
    directions = np.linalg.eigh(with_spectrum(curvatures))[1]
    path = []
    for seed in range(600):
        curvatures[end] *= factor
        matrix = (directions * curvatures) @ directions.T
        draw = sample((matrix + matrix.T) / 2, np.zeros(dim), start=draw, seed=seed)
        path.append(draw.theta @ directions[:, end] * curvatures[end] ** 0.5)
    assert np.var(path) == pytest.approx(1, abs=4.5 * np.sqrt(2 / 600))
    assert abs(np.corrcoef(path[1:], path[:-1])[0, 1]) < 0.2 + 3 / np.sqrt(600)


def test_each_chain_of_a_batch_follows_its_own_problem():
    many, targets = np.stack([V, 3 * V]), np.tile(b, (3000, 2, 1))
    first = sample(many, targets, seed=0)
    many[1] /= 300
    targets[1500:, 0] *= 1e4
    theta = sample(many, targets, start=first, seed=1).theta
    assert_gaussian(theta[:1500, 0], V, b)
    assert_gaussian(theta[1500:, 0], V, 1e4 * b)
    assert_gaussian(theta[:, 1], V / 100, b)


@pytest.mark.parametrize(
    "call",
    [
        lambda **run: sample(V, b, **run),
        lambda **run: sample_glm(
            np.linalg.cholesky(V - np.eye(5) / 2).T,
            np.linalg.solve(np.linalg.cholesky(V - np.eye(5) / 2), b),
            family="gaussian",
            ridge=0.5,
            **run,
        ),
    ],
    ids=["linear", "glm"],
)
def test_one_step_at_a_time_keeps_the_law_since_the_momentum_goes_along(call):
    draw = call(chains=CHAINS, seed=0)
    for seed in range(1, 13):
        last, draw = draw, call(start=draw, steps=1, seed=seed)
        assert_gaussian(draw.theta, V, b)
    assert np.corrcoef(last.theta @ FLATTEST, draw.theta @ FLATTEST)[0, 1] > 0.5


@pytest.mark.parametrize(
    "other",
    [
        lambda: sample(V, 1e4 * b, steps=1, chains=CHAINS, seed=5),
        lambda: sample(V, 1e4 * b, temperature=0, chains=CHAINS),
        lambda: sample(V, 1e4 * b, seed=5),
        lambda: sample(V, b, sampler="langevin", chains=CHAINS, seed=5),
        lambda: sample(V.astype(np.float32), b, chains=CHAINS, seed=5),
        lambda: sample_cholesky(V / 1e6, b, chains=CHAINS, seed=5),
        lambda: sample_glm(*glm_problem("poisson", 9, 5), family="poisson", chains=CHAINS, seed=5),
        lambda: Draw(np.full(5, -1e7), None, 0, 0.0),
        lambda: pickle.loads(pickle.dumps(sample(V, b, chains=CHAINS, seed=5))),
    ],
    ids=["short", "cold", "one", "langevin", "float32", "cholesky", "glm", "by hand", "pickled"],
)
def test_any_draw_is_a_sound_start(other):
    for target in b, 1e4 * b:
        draw = sample(V, target, start=other(), chains=CHAINS, seed=1)
        assert_gaussian(draw.theta, V, target)


def test_a_draw_that_was_pickled_without_a_momentum_or_a_memo_is_its_theta():
    old = Draw(np.ones(5), None, 3, 0.1)
    del old._momentum, old._memo
    found = sample(V, b, start=pickle.loads(pickle.dumps(old)), seed=0)
    expected = sample(V, b, start=Draw(np.ones(5), None, 3, 0.1), seed=0)
    np.testing.assert_array_equal(found.theta, expected.theta)


def test_a_start_is_left_as_it_was_and_algorithm_1_takes_only_its_theta():
    draw = sample(V, b, seed=0)
    theta = draw.theta.copy()
    first, second = (sample(V, b, start=draw, seed=1).theta for _ in range(2))
    np.testing.assert_array_equal(first, second)
    run = {"steps": 4, "step_size": 0.05, "seed": 1}
    plain = sample(V, b, start=theta, **run)
    np.testing.assert_array_equal(sample(V, b, start=draw, **run).theta, plain.theta)


def test_a_continued_call_still_refuses_bad_input():
    draw = sample(V, b, seed=0)
    with pytest.raises(ValueError, match=r"start has shape \(5,\); expected \(\.\.\., 2\)"):
        sample(np.eye(2), np.ones(2), start=draw)
    with pytest.raises(ValueError, match="positive definite"):
        sample(V - 1.5 * np.outer(FLATTEST, FLATTEST), b, start=draw)
    with pytest.raises(FloatingPointError):
        sample(V, b, sampler="underdamped", step_size=0.1, start=draw)


@pytest.mark.parametrize("sampler", ["auto", "underdamped"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_glm_stays_right_however_its_rows_change(family, sampler):
    X, rewards = glm_problem(family, 60, 2)
    run = {"family": family, "sampler": sampler, "chains": CHAINS}
    draw = sample_glm(X[:58], rewards[:58], seed=0, **run)
    walled = np.vstack([X, [-300, 0]]), np.append(rewards, 0)
    others = [(X, rewards), (X[:3], rewards[:3]), (30 * X, rewards), (X, rewards[::-1] > 0)]
    for seed, rows in enumerate(others + [walled] * (family == "bernoulli"), 1):
        theta = sample_glm(*rows, start=draw, seed=seed, **run).theta
        assert_within(theta, *quadrature(theta, *rows, 12, family=family), 0.05)


def test_a_continued_mala_draw_keeps_its_pilots_schedule_while_the_rows_barely_change():
    X, rewards = np.array([[1, 3.0], [1, -2]]), np.array([0.0, 1])
    first = sample_glm(X, rewards, family="poisson", sampler="mala", seed=0)
    run = {"family": "poisson", "sampler": "mala", "ridge": 1.02, "seed": 0}
    fresh, continued = (sample_glm(X, 0.9 * rewards, start=each, **run) for each in (None, first))
    assert (continued.steps, continued.step_size) == (first.steps, first.step_size)
    assert (fresh.steps, fresh.step_size) != (first.steps, first.step_size)


def test_the_shuttle_example_has_the_regret_of_exact_thompson_sampling(data_dir):
    mistakes = runpy.run_path(Path(__file__).parents[2] / "examples" / "shuttle.py")["mistakes"]
    table = np.loadtxt(data_dir / "shuttle.csv.gz", delimiter=",", skiprows=1)
    chain, exact = (
        np.array([mistakes(table, 1500, seed, is_exact) for seed in range(24)])
        for is_exact in (False, True)
    )
    gaps = chain - exact
    assert abs(gaps.mean()) < 3 * gaps.std(ddof=1) / np.sqrt(24) < 0.1 * exact.mean()
    assert exact.mean() < 0.2 * 1500  # Always guessing the commonest class is wrong more often.
