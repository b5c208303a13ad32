"""The draws against the K-step closed form, quadrature and the normal law."""

import numpy as np
import pytest
from scipy import stats

from lmcts_native import noise, sample, sample_cholesky, sample_glm
from native.native_oracles import (
    CUMULANTS,
    DTYPES,
    FAMILIES,
    assert_moments,
    glm_problem,
    with_spectrum,
)

V = with_spectrum([1.0, 2.0, 5.0, 9.0])
b = np.array([3.0, -1.0, 0.5, 2.0])


def test_the_normals_are_right_in_their_body_and_tails():
    draws = noise(0, steps=500, chains=100, dim=200).ravel()
    edges = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, np.inf])
    edges = np.concatenate([-edges[:0:-1], edges])
    expected = len(draws) * np.diff(stats.norm.cdf(edges))
    counts = np.histogram(draws, edges)[0]
    assert np.abs((counts - expected) / np.sqrt(expected)).max() < 4
    assert 5 < np.abs(draws).max() < 6.66


def test_the_noise_is_independent_across_seeds_steps_chains_and_coordinates():
    draws = np.stack([noise(seed, steps=4001, chains=3, dim=5) for seed in (0, 1, 2**32)], axis=1)
    pairs = np.hstack([draws[:-1:2].reshape(2000, -1), draws[1::2].reshape(2000, -1)])
    for values in (pairs, pairs**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(90)).max() < 5 / np.sqrt(2000)


def test_the_noise_does_not_depend_on_how_much_is_asked_for():
    larger = noise(7, steps=900, chains=5, dim=22)
    np.testing.assert_allclose(noise(7, steps=3, chains=2, dim=5), larger[:3, :2, :5], atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("steps", [1, 4, 60])
@pytest.mark.parametrize("shared", [True, False])
def test_moments_match_the_k_step_closed_form(dtype, steps, shared):
    chains, step_size, temperature, start = 20_000, 0.15, 0.5, np.array([2.0, 2.0, -1.0, 0.0])
    matrices = V if shared else np.tile(V, (chains, 1, 1))
    run = {"steps": steps, "step_size": step_size, "temperature": temperature, "seed": steps}
    draw = sample(matrices.astype(dtype), b, start=np.tile(start, (chains, 1)), **run)
    kept = np.linalg.matrix_power(np.eye(4) - step_size * V, steps)
    mean = np.linalg.solve(V, b)
    widened = np.linalg.inv(V - step_size * V @ V / 2)
    covariance = temperature * (np.eye(4) - kept @ kept) @ widened
    assert_moments(draw.theta, mean + kept @ (start - mean), covariance)


@pytest.mark.parametrize("offset", [1, 1e6])
def test_a_bare_call_is_a_posterior_draw_however_far_the_mean(offset):
    draw = sample(V, offset * b, chains=20_000, seed=0)
    assert_moments(draw.theta, np.linalg.solve(V, offset * b), np.linalg.inv(V))


@pytest.mark.parametrize("offset", [1, 1e6])
def test_algorithm_1_adds_a_third_to_the_variance_at_its_default_step(offset):
    draw = sample(V, offset * b, sampler="langevin", chains=20_000, seed=0)
    covariance = np.linalg.inv(V - draw.step_size * V @ V / 2)
    assert_moments(draw.theta, np.linalg.solve(V, offset * b), covariance)
    stiffest = np.linalg.eigh(V)[1][:, -1]
    assert np.var(draw.theta @ stiffest) * 9 == pytest.approx(4 / 3, rel=0.05)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cholesky_draws_are_exact(dtype):
    draw = sample_cholesky(V.astype(dtype), b, chains=20_000, temperature=2.0, seed=0)
    assert_moments(draw.theta, np.linalg.solve(V, b), 2 * np.linalg.inv(V))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "gradient",
    [{}, {"batch_size": 12}, {"batch_size": 6, "variance_reduction": True}],
    ids=["full", "sgld", "svrg"],
)
def test_glm_draws_match_quadrature(family, gradient):
    X, rewards = glm_problem(family, 24, 2, seed=4)
    X[:, 1] += X[:, 0] / 2
    weights, ridge, temperature = np.linspace(0.5, 1.5, 24), 1.5, 1.3
    axis = np.linspace(-5, 5, 201)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    z = grid @ X.T
    loss = (CUMULANTS[family](z) - rewards * z) @ weights + ridge * (grid**2).sum(axis=1) / 2
    density = np.exp((loss.min() - loss) / temperature)

    model = {"family": family, "weights": weights, "ridge": ridge, "temperature": temperature}
    step_size = sample_glm(X, rewards, sampler="langevin", steps=1, **model).step_size / 12
    draw = sample_glm(
        X.astype(np.float32),
        rewards,
        chains=6000,
        steps=300,
        step_size=step_size,
        seed=0,
        **model,
        **gradient,
    )
    mean, covariance = np.average(grid, axis=0, weights=density), np.cov(grid.T, aweights=density)
    # A twelfth of the default step widens the stiffest direction by 2%.
    assert_moments(draw.theta, mean, covariance, slack=0.02)


def test_variance_reduction_removes_the_widening_that_minibatches_cause():
    X, rewards = glm_problem("gaussian", 1000, 2)

    def variance(**gradient):
        draw = sample_glm(
            X,
            rewards,
            family="gaussian",
            sampler="langevin",
            chains=1000,
            steps=60,
            seed=0,
            **gradient,
        )
        return draw.theta.var(axis=0).mean()

    full = variance()
    assert variance(batch_size=100) > 2 * full
    assert variance(batch_size=100, variance_reduction=True) == pytest.approx(full, rel=0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_with_no_rows_the_draws_are_the_priors(family):
    draw = sample_glm(np.empty((0, 3)), [], family=family, ridge=4.0, chains=5000, seed=0)
    assert_moments(draw.theta, np.zeros(3), np.eye(3) / 4)
