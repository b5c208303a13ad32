"""Sizes that fill a real GPU. tests/cpp/cuda/plan_test.cpp shows their layouts on an H100."""

import numpy as np
import pytest

from gpu.gpu_problems import compare, f32, f64, glm, linear
from lmcts_native import sample, sample_glm

pytestmark = [pytest.mark.usefixtures("real_gpu"), pytest.mark.parametrize("dtype", [f32, f64])]


@pytest.mark.parametrize(
    ("dim", "leading", "chains"),
    [
        (20, (10_001,), None),
        (70, (301,), None),
        (1021, (), None),
        (515, (5,), None),
        (4099, (), None),
        (253, (), 4093),
        (50, (), 9001),
        (601, (), 515),
    ],
)
def test_linear_chains_match_the_cpu(dim, leading, chains, dtype):
    compare(sample, *linear(dim, leading, dtype), chains=chains, steps=21, step_size=0.1)


def test_tiles_match_the_cpu(dtype):
    """About the smallest calls that a large GPU gives to tiles or fuses, for compute-sanitizer."""
    for dim, chains in (50, 3001), (261, 1001):
        compare(sample, *linear(dim, dtype=dtype), chains=chains, steps=2, step_size=0.1)
    for rows, dim, chains in (1003, 131, 1001), (1003, 41, 1001), (53, 11, 4001):
        compare(sample_glm, *glm(rows, dim, dtype=dtype), chains=chains, steps=2, step_size=1e-3)


@pytest.mark.parametrize(("dim", "leading"), [(20, (5001,)), (1021, ())])
def test_a_bare_call_takes_the_cpus_schedule(dim, leading, dtype):
    V, b, _ = linear(dim, leading, dtype)
    found, expected = sample(V, b, seed=0, device="cuda"), sample(V, b, seed=0)
    # Rounding can move where a search stops, and so its answer within the promised tenth.
    np.testing.assert_allclose(found.step_size, expected.step_size, rtol=0.1)
    assert np.median(np.abs(found.step_size / expected.step_size - 1)) < 1e-3
    assert found.steps == pytest.approx(expected.steps, rel=0.1)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize(
    ("rows", "dim", "options"),
    [
        (200_003, 64, {}),
        (5003, 20, {}),
        (5003, 300, {"chains": 2}),
        (2003, 50, {"chains": 1001}),
        (2003, 150, {"chains": 1001}),
        (200_003, 20, {"chains": 63}),
        (5003, 20, {"chains": 301, "batch_size": 50}),
        (9001, 130, {"batch_size": 2000, "variance_reduction": True}),
    ],
)
def test_glm_chains_match_the_cpu(rows, dim, options, family, dtype):
    X, rewards, arms = glm(rows, dim, family, dtype)
    given = {"steps": 11, "step_size": 0.05 * dim / rows, "start": arms[0] / 10}
    compare(sample_glm, X, rewards, arms, family=family, **given, **options)


def test_draws_have_the_closed_form_mean_and_covariance(dtype):
    V, b, _ = linear(40, dtype=dtype)
    steps, step_size, chains = 15, 0.2, 200_000
    theta = sample(
        V, b, chains=chains, steps=steps, step_size=step_size, seed=0, device="cuda"
    ).theta
    curvatures, axes = np.linalg.eigh(V.astype(f64))
    kept = (1 - step_size * curvatures) ** steps
    mean = (1 - kept) * (b @ axes) / curvatures
    variance = (1 - kept**2) / (curvatures * (1 - step_size * curvatures / 2))
    whitened = (theta @ axes - mean) / np.sqrt(variance)
    assert np.abs(whitened.mean(0)).max() < 5 / np.sqrt(chains)
    assert np.abs(np.cov(whitened.T) - np.eye(40)).max() < 7 / np.sqrt(chains)


def test_a_seed_gives_the_same_bits_every_time(dtype):
    problems = (sample, linear(1021, dtype=dtype)), (sample_glm, glm(50_001, 40, dtype=dtype))
    for sampler, arrays in problems:
        first, *others = (sampler(*arrays, steps=200, seed=1, device="cuda") for _ in range(4))
        for other in others:
            np.testing.assert_array_equal(other.theta, first.theta)


def test_default_draws_and_their_continuations_have_the_exact_law(dtype):
    V, b, _ = linear(40, dtype=dtype)
    chains, draw = 200_000, None
    for seed, matrix in enumerate([V, V + 1]):
        draw = sample(matrix, b, start=draw, chains=chains, seed=seed, device="cuda")
        exact = matrix.astype(f64)
        whitened = (draw.theta - np.linalg.solve(exact, b)) @ np.linalg.cholesky(exact)
        assert np.abs(whitened.mean(0)).max() < 5 / np.sqrt(chains)
        assert np.abs(np.cov(whitened.T) - np.eye(40)).max() < 7 / np.sqrt(chains)
