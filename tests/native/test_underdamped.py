"""The underdamped sampler, and the draws that `sampler="auto"` gives."""

import json

import numpy as np
import pytest

from lmcts_native import sample, sample_glm
from native.native_oracles import (
    DTYPES,
    FAMILIES,
    assert_moments,
    assert_within,
    glm_problem,
    importance_moments,
    quadrature,
    with_intercept,
    with_spectrum,
)


def assert_gaussian(draws, V, b, temperature=1.0, slack=0.0):
    V = np.asarray(V, float)
    assert_moments(draws, np.linalg.solve(V, b), temperature * np.linalg.inv(V), slack)


def test_the_default_variance_is_right_to_two_percent():
    linear = sample(np.eye(3), np.zeros(3), chains=100_000, seed=0)
    glm = sample_glm(np.eye(3), np.zeros(3), family="gaussian", chains=100_000, seed=0)
    np.testing.assert_allclose(linear.theta.var(axis=0), 1, rtol=0.02)
    np.testing.assert_allclose(glm.theta.var(axis=0), 0.5, rtol=0.02)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("condition", "most_steps"), [(10, 30), (1000, 300), (100_000, 3000)])
def test_default_draws_are_right_in_steps_that_grow_as_the_root_of_kappa(
    dtype, condition, most_steps
):
    V, b = with_spectrum(np.geomspace(1, condition, 4)).astype(dtype), np.array([3, -1, 0.5, 2])
    draw = sample(V, b, chains=10_000, temperature=0.7, seed=0)
    assert draw.steps <= most_steps
    assert_gaussian(draw.theta, V, b, 0.7)


@pytest.mark.parametrize("dim", [30, 300])
@pytest.mark.parametrize("shape", [np.linspace, np.geomspace])
@pytest.mark.parametrize(("condition", "most_steps"), [(10, 30), (1000, 300), (100_000, 3000)])
def test_every_direction_of_a_large_matrix_forgets_its_start(dim, shape, condition, most_steps):
    V = with_spectrum(shape(1, condition, dim))
    curvatures, directions = np.linalg.eigh(V)
    start = directions @ curvatures**-0.5
    first, second = (sample(V, np.zeros(dim), start=each, seed=0) for each in (start, None))
    assert first.steps <= most_steps
    assert sample(V, V @ np.random.default_rng(0).normal(size=dim)).steps <= most_steps
    assert np.abs((first.theta - second.theta) @ directions * curvatures**0.5).max() < 1.1e-3


@pytest.mark.parametrize("share", [1, 0.1])
def test_any_stable_step_size_gives_the_exact_law(share):
    V, b = with_spectrum([1.0, 2.0, 5.0, 9.0]), np.array([3e6, -1, 0.5, 2])
    draw = sample(V, b, sampler="underdamped", step_size=share / 18, chains=20_000, seed=0)
    assert draw.step_size == share / 18
    assert_gaussian(draw.theta, V, b)


@pytest.mark.parametrize(
    "call",
    [
        lambda **run: sample(np.diag([1.0, 9.0]), np.ones(2), **run),
        lambda **run: sample_glm(np.diag([0.0, 8**0.5]), np.ones(2), family="gaussian", **run),
    ],
)
def test_a_step_size_too_long_for_the_momentum_is_refused(call):
    with pytest.raises(FloatingPointError, match=r"a stable choice is step_size=0\.0555"):
        call(sampler="underdamped", step_size=0.07)


@pytest.mark.parametrize("dim", [4, 150])
def test_a_far_mean_is_reached_along_whichever_direction_it_lies(dim):
    V = with_spectrum(np.geomspace(1, 1000, dim))
    directions = np.linalg.eigh(V)[1]
    for mean in 1e4 * directions[:, 0], 1e4 * directions[:, -1], 1e4 * directions.sum(axis=1):
        error = sample(V, V @ mean, seed=0, temperature=1e-4).theta - mean
        assert error @ V @ error < 1e-4 * (dim + 5 * np.sqrt(2 * dim))


def test_too_few_steps_for_the_flat_directions_still_settle_the_stiff_ones():
    V, b = np.diag([1.0, 3e5, 1e6]), np.array([0, 3e6, 1e7])
    draw = sample(V, b, steps=100, chains=5000, seed=0)
    assert_gaussian(draw.theta[:, 1:], V[1:, 1:], b[1:])


@pytest.mark.parametrize(
    ("V", "message"),
    [
        (np.diag([1, 1e10]), "over 100,000 steps"),
        (np.ones((3, 3)), "over 100,000 steps"),
        (with_spectrum([1, 30, 3e7]).astype(np.float32), "expected V in float64"),
    ],
)
def test_a_matrix_beyond_reach_is_refused_unless_steps_are_given(V, message):
    with pytest.raises(ValueError, match=message):
        sample(V, np.zeros(len(V)))
    assert np.isfinite(sample(V, np.zeros(len(V)), steps=50).theta).all()


SKEWED = {
    "a wall": ([[8.0]], [1], "bernoulli", 1.0),
    "one click": (np.ones((100, 1)), np.arange(100) == 0, "bernoulli", 0.1),
    "separable": (with_intercept(np.linspace(-2, 2, 10)), np.arange(10) > 4, "bernoulli", 0.3),
    "no counts": (np.full((3, 1), 2.0), np.zeros(3), "poisson", 0.5),
    "few counts": (with_intercept(np.linspace(-2, 1, 8)), [0, 0, 1, 0, 0, 0, 2, 0], "poisson", 0.5),
}


@pytest.mark.parametrize("sampler", ["auto", "underdamped"])
@pytest.mark.parametrize(("X", "rewards", "family", "ridge"), SKEWED.values(), ids=SKEWED)
def test_skewed_posteriors_match_quadrature(sampler, X, rewards, family, ridge):
    model = {"family": family, "ridge": ridge}
    draws = sample_glm(X, rewards, sampler=sampler, chains=20_000, seed=0, **model).theta
    assert_within(draws, *quadrature(draws, X, rewards, **model), 0.05)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_wide_glm_matches_importance_sampling(family):
    X, rewards = glm_problem(family, 40, 130, np.float32)
    draw = sample_glm(X, rewards, family=family, chains=4000, seed=0)
    assert draw.acceptance is None
    # The rows span 40 directions, and leave the others to the prior.
    basis = np.linalg.svd(X.astype(float))[2].T
    seen, unseen = np.split(draw.theta @ basis, [40], axis=1)
    model = {"X": X @ basis[:, :40], "rewards": rewards, "family": family}
    mean, covariance, effective = importance_moments(seen, 40_000, **model)
    assert effective > 4000
    assert_moments(seen, mean, covariance, slack=2 / np.sqrt(effective))
    assert_moments(unseen, np.zeros(90), np.eye(90))


@pytest.mark.parametrize("sampler", ["auto", "underdamped"])
@pytest.mark.parametrize("family", FAMILIES)
def test_minibatches_keep_the_variance_within_a_tenth(family, sampler):
    X, rewards = glm_problem(family, 2000, 2, np.float32)
    run = {"family": family, "sampler": sampler, "chains": 10_000, "seed": 0}
    draw = sample_glm(X, rewards, batch_size=32, **run)
    assert_within(draw.theta, *quadrature(draw.theta, X, rewards, 8, family=family), 0.048)
    assert (
        draw.steps > sample_glm(X, rewards, **run | {"sampler": "underdamped", "chains": 1}).steps
    )


def test_a_few_heavy_rows_do_not_widen_minibatch_draws():
    X, rewards = glm_problem("gaussian", 300, 2)
    X[:, 1] = 9 * (np.arange(300) < 2)
    run = {"family": "gaussian", "chains": 4000, "seed": 0}
    draw = sample_glm(X, rewards, sampler="underdamped", batch_size=100, **run)
    assert_gaussian(draw.theta, np.eye(2) + X.T @ X, rewards @ X, slack=0.03)
    full = sample_glm(X, rewards, **run)
    np.testing.assert_array_equal(sample_glm(X, rewards, batch_size=100, **run).theta, full.theta)


@pytest.mark.parametrize("family", FAMILIES)
def test_auto_takes_raw_units_and_any_temperature(family):
    X, rewards = with_intercept(1e9 + 1e5 * np.arange(12.0)), np.arange(12) % 3 == 0
    draw = sample_glm(X, rewards, family=family, chains=10_000, seed=0)
    assert_within(draw.theta, *quadrature(draw.theta, X, rewards, family=family), 0.05)
    again = sample_glm(
        X, rewards, family=family, chains=10_000, seed=0, steps=draw.steps, step_size=draw.step_size
    )
    np.testing.assert_array_equal(again.theta, draw.theta)
    X = with_intercept(np.arange(12.0) / 6)
    mode = sample_glm(X, rewards, family=family, sampler="mala", temperature=0).theta
    for temperature in 0, 1e-300:
        cold = sample_glm(X, rewards, family=family, temperature=temperature)
        np.testing.assert_allclose(cold.theta, mode, atol=1e-7)


CALLS = {
    "linear": lambda **run: sample(with_spectrum([1, 4, 90]), np.ones(3), **run),
    "batched": lambda **run: sample([np.diag([1, top]) for top in (2, 50)], np.ones(2), **run),
    "gaussian": lambda **run: sample_glm(*glm_problem("gaussian", 50, 3), family="gaussian", **run),
    "bernoulli": lambda **run: sample_glm(*glm_problem("bernoulli", 50, 3), **run),
    "poisson": lambda **run: sample_glm(*glm_problem("poisson", 50, 3), family="poisson", **run),
    "minibatches": lambda **run: sample_glm(
        *glm_problem("bernoulli", 900, 2), batch_size=20, **run
    ),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize("sampler", ["auto", "underdamped", "langevin"])
def test_a_schedule_that_is_given_back_repeats_the_draw_even_through_json(call, sampler):
    draw = call(sampler=sampler, seed=0)
    stored = json.dumps({"steps": draw.steps, "step_size": np.asarray(draw.step_size).tolist()})
    for given in {"steps": draw.steps, "step_size": draw.step_size}, json.loads(stored):
        again = call(sampler=sampler, seed=0, **given)
        np.testing.assert_array_equal(again.theta, draw.theta)
        np.testing.assert_array_equal(again.step_size, draw.step_size)


@each_call
def test_any_other_given_step_size_means_algorithm_1(call):
    draw = call(seed=0)
    assert np.all(draw.step_size <= 1.001 * call(sampler="langevin", steps=1).step_size)
    for given in {"steps": draw.steps + 1}, {}:
        run = {"step_size": draw.step_size, "seed": 0, **given}
        np.testing.assert_array_equal(call(**run).theta, call(sampler="langevin", **run).theta)


def test_each_matrix_may_be_given_its_own_step_size():
    V, b = np.array([np.diag([1.0, top]) for top in (2, 50)]), np.ones(2)
    draw = sample(V, b, step_size=[0.1, 0.01], steps=3, temperature=0)
    for item, step_size in enumerate([0.1, 0.01]):
        alone = sample(V[item], b, step_size=step_size, steps=3, temperature=0)
        np.testing.assert_array_equal(draw.theta[item], alone.theta)
    for bad, error, message in [
        ([0.1, 0.1], FloatingPointError, "step_size=0.1; a stable choice is step_size=0.01"),
        ([0.1, np.nan], ValueError, "step_size is nan"),
        ([0.1] * 3, ValueError, r"step_size has shape \(3,\); expected a number, or \(2,\)"),
        (["a", "b"], TypeError, "step_size has dtype"),
    ]:
        with pytest.raises(error, match=message):
            sample(V, b, step_size=bad)
    with pytest.raises(ValueError, match="V is broadcast"):
        sample(np.broadcast_to(V[0], (2, 2, 2)), b, step_size=[0.1, 0.01])
