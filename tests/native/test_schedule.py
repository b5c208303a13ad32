"""Algorithm 1's default step size and steps, and divergence."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root

import lmcts_native
from native.native_oracles import DTYPES, FAMILIES, MEANS, glm_problem, with_spectrum

sample = partial(lmcts_native.sample, sampler="langevin")
sample_glm = partial(lmcts_native.sample_glm, sampler="langevin")

SPECTRA = {
    "one": [3.0],
    "equal": [2.0] * 9,
    "even": np.linspace(1, 30, 20),
    "geometric": np.geomspace(1, 1000, 60),
    "one stiff": [1.0] * 199 + [1.3],
    "one flat": [0.01, *np.linspace(0.9, 1, 199)],
    "crowded top": 50 - np.geomspace(1e-3, 49, 300),
    "tiny": np.linspace(1e-22, 1e-21, 12),
    "huge": np.linspace(1e21, 1e22, 12),
}
each_spectrum = pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def named_step_size(error):
    return float(re.search(r"stable choice is step_size=(\S+)", str(error.value))[1])


def largest_curvature(X, curvatures, ridge):
    return np.linalg.eigvalsh((X.T * curvatures) @ X)[-1] + ridge


def poisson_mode(X, counts):
    guess = np.log(counts.mean()) * np.eye(X.shape[1])[0]
    return root(lambda theta: (np.exp(X @ theta) - counts) @ X + theta, guess, tol=1e-12).x


def counts_problem(mean_count):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(2000), rng.normal(size=(2000, 3))])
    return X, rng.poisson(mean_count * np.exp(X[:, 1] / 4)).astype(float)


@each_dtype
@each_spectrum
def test_default_steps_close_a_gap_to_a_thousandth_without_waste(dtype, spectrum):
    V, low, high = with_spectrum(spectrum), min(spectrum), max(spectrum)
    flattest = np.linalg.eigh(V)[1][:, 0] * 100 / np.sqrt(low)
    first, second = (
        sample(V.astype(dtype), 0 * flattest, start=start, seed=1) for start in (None, flattest)
    )
    assert first.step_size == pytest.approx(0.5 / high, rel=0.03)
    assert np.linalg.norm(first.theta - second.theta) < 1e-3 * np.linalg.norm(flattest)
    assert first.steps < 1.2 * np.log(1e-3) / np.log(1 - low / high / 2) + 1


@pytest.mark.parametrize("share", [0.01, 1.9, 1.99])
def test_default_steps_follow_a_given_step_size(share):
    V, start = with_spectrum(np.linspace(1, 10, 30)), np.ones(30)
    draw = sample(V, np.zeros(30), start=start, step_size=share / 10, temperature=0)
    assert np.linalg.norm(draw.theta) < 1e-3 * np.linalg.norm(start)


def test_each_matrix_has_its_own_step_size_and_the_slowest_sets_the_steps():
    V = np.array([np.diag([1.0, top]) for top in (2, 50, 5)])
    draw = sample(np.broadcast_to(V, (2, 3, 2, 2)), np.ones(2), chains=4)
    np.testing.assert_allclose(draw.step_size, [[0.25, 0.01, 0.1]] * 2, rtol=1e-5)
    assert draw.steps == sample(V[1], np.ones(2)).steps


def test_passing_a_draws_schedule_back_repeats_it():
    V, b = with_spectrum(np.linspace(1, 10, 7)), np.arange(7)
    draw = sample(V, b, seed=0)
    again = sample(V, b, seed=0, steps=draw.steps, step_size=draw.step_size)
    np.testing.assert_array_equal(again.theta, draw.theta)


@each_dtype
def test_default_steps_stop_at_a_hundred_thousand(dtype):
    assert sample(np.diag([1, 6000]).astype(dtype), np.zeros(2)).steps > 80_000
    for V in (np.diag([1, 8000]), with_spectrum(np.geomspace(1, 1e5, 200)), np.ones((3, 3))):
        with pytest.raises(
            ValueError, match=r"give steps, scale the features, or use lmcts\.LMCTS"
        ):
            sample(V.astype(dtype), np.zeros(len(V)))


@each_dtype
def test_raw_shuttle_is_refused_and_scaled_shuttle_is_not(dtype, data_dir):
    table = pd.read_csv(data_dir / "shuttle.csv.gz")
    X, labels = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1]
    rewards = (labels == labels.mode()[0]).to_numpy(float)
    V = (np.eye(9) + X.T @ X).astype(dtype)
    with pytest.raises(ValueError, match="100,000 steps"):
        sample(V, rewards @ X)
    with pytest.raises(ValueError, match="100,000 steps"):
        sample_glm(X.astype(dtype), rewards)
    assert np.isfinite(sample(V, rewards @ X, steps=100).theta).all()
    X = ((X - X.mean(axis=0)) / X.std(axis=0))[:500]
    assert sample((np.eye(9) + X.T @ X).astype(dtype), rewards[:500] @ X).steps <= 100_000


@each_dtype
@each_spectrum
def test_an_unstable_step_raises_before_anything_grows(dtype, spectrum):
    V, b, top = with_spectrum(spectrum).astype(dtype), np.zeros(len(spectrum)), max(spectrum)
    for share in (2.01, 2.1, 1e6):
        with pytest.raises(FloatingPointError) as error:
            sample(V, b, steps=1, step_size=share / top)
        assert named_step_size(error) == pytest.approx(0.5 / top, rel=0.03)
    assert np.isfinite(sample(V, b, steps=10, step_size=1.99 / top).theta).all()


def test_one_unstable_problem_in_a_batch_raises():
    V = np.eye(3) * np.array([1, 1, 21, 1])[:, None, None]
    with pytest.raises(FloatingPointError):
        sample(V, np.ones(3), steps=5, step_size=0.1)


@pytest.mark.parametrize(("family", "curvature"), [("gaussian", 1), ("bernoulli", 0.25)])
@pytest.mark.parametrize("dim", [6, 80])
def test_a_glms_largest_curvature_sets_its_step_and_its_limit(family, curvature, dim):
    X, rewards = glm_problem(family, 300, dim)
    model = {"family": family, "weights": np.linspace(0, 5, 300), "ridge": 3.0, "steps": 2}
    top = largest_curvature(X, curvature * model["weights"], 3.0)
    assert sample_glm(X, rewards, **model).step_size == pytest.approx(0.5 / top, rel=0.03)
    assert sample_glm(X, rewards, step_size=1.9 / top, **model).step_size == 1.9 / top
    with pytest.raises(FloatingPointError) as error:
        sample_glm(X, rewards, step_size=2.1 / top, **model)
    assert named_step_size(error) == pytest.approx(0.5 / top, rel=0.03)


@each_dtype
@pytest.mark.parametrize("mean_count", [0.01, 10, 1000])
def test_poisson_starts_at_the_mode_and_measures_its_curvature_there(dtype, mean_count):
    X, counts = counts_problem(mean_count)
    mode = poisson_mode(X, counts)
    top = largest_curvature(X, np.exp(X @ mode), 1.0)
    covariance = np.linalg.inv((X.T * np.exp(X @ mode)) @ X + np.eye(4))
    deviations, X = np.sqrt(np.diag(covariance)), X.astype(dtype)
    cold = sample_glm(X, counts, family="poisson", steps=1, temperature=0)
    assert np.abs((cold.theta - mode) / deviations).max() < 0.01
    assert cold.step_size == pytest.approx(0.5 / top, rel=0.03)
    draws = sample_glm(X, counts, family="poisson", chains=100, seed=0).theta
    assert np.abs((draws.mean(axis=0) - mode) / deviations).max() < 0.8
    np.testing.assert_allclose(draws.std(axis=0), 1.1 * deviations, rtol=0.3)
    with pytest.raises(FloatingPointError):
        sample_glm(X, counts, family="poisson", steps=1, step_size=2.1 / top)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_glms_default_steps_forget_the_start(family):
    X, rewards = glm_problem(family, 400, 5)
    X *= [3, 1, 1, 0.5, 0.2]
    start = np.array([0.5, -1, 1, -2, 3])
    first, second = (
        sample_glm(X, rewards, family=family, start=s, seed=0) for s in (start, -start)
    )
    assert np.linalg.norm(first.theta - second.theta) < 1e-3 * np.linalg.norm(2 * start)
    cold = sample_glm(X, rewards, family=family, temperature=0).theta
    assert np.abs((MEANS[family](X @ cold) - rewards) @ X + cold).max() < 1e-8


def test_separable_rows_still_forget_the_start():
    X = np.random.default_rng(0).normal(size=(300, 3))
    first, second = (sample_glm(X, X[:, 0] > 0, start=[s, s, s], seed=0) for s in (-10, 30))
    assert np.linalg.norm(first.theta - second.theta) < 1e-3 * 40


def test_the_default_step_shortens_where_few_counts_leave_steep_walls():
    X, counts = np.random.default_rng(0).normal(size=(30, 20)), np.zeros(30)
    run = {"family": "poisson", "chains": 200, "seed": 0}
    at_mode = sample_glm(X, counts, temperature=0, **run).step_size
    with pytest.raises(FloatingPointError):
        sample_glm(X, counts, step_size=at_mode, **run)
    draw = sample_glm(X, counts, **run)
    fine = sample_glm(X, counts, step_size=at_mode / 40, steps=3000, **run)
    assert draw.step_size < at_mode
    assert draw.theta.var(axis=0).sum() == pytest.approx(fine.theta.var(axis=0).sum(), rel=0.2)


def test_a_poisson_chain_thrown_off_by_its_start_raises_while_finite():
    X, counts = counts_problem(10)
    run = {"family": "poisson", "start": [15, 0, 0, 0], "steps": 50, "seed": 0}
    with pytest.raises(FloatingPointError) as error:
        sample_glm(X, counts, **run)
    assert 2 < sample_glm(X, counts, step_size=named_step_size(error), **run).theta[0] < 15


@pytest.mark.parametrize("variance_reduction", [False, True])
def test_a_step_too_long_for_its_minibatches_raises_and_the_default_is_not(variance_reduction):
    X, rewards = glm_problem("gaussian", 500, 40)
    run = {"family": "gaussian", "steps": 200, "seed": 0}
    full = sample_glm(X, rewards, **run).step_size
    run |= {"batch_size": 1, "variance_reduction": variance_reduction}
    with pytest.raises(FloatingPointError) as error:
        sample_glm(X, rewards, step_size=full, **run)
    draw = sample_glm(X, rewards, **run)
    assert draw.step_size == pytest.approx(named_step_size(error), rel=1e-4)
    assert np.abs(draw.theta).max() < 10
    assert sample_glm(X, rewards, **run | {"batch_size": 64}).step_size == pytest.approx(full)
