"""`sample_glm` with a prior of the caller's own, and with offsets."""

import numpy as np
import pytest

from lmcts_native import sample_glm
from native.native_oracles import (
    DTYPES,
    FAMILIES,
    assert_moments,
    assert_within,
    glm_problem,
    quadrature,
)

PRIOR = {"ridge": np.array([0.4, 6.0]), "prior_mean": np.array([-1.0, 2.0])}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "run",
    [
        {},
        {"sampler": "mala"},
        {"sampler": "underdamped"},
        {"sampler": "underdamped", "batch_size": 20},
        {"sampler": "langevin", "step_size": 0.004, "steps": 500},
    ],
    ids=["auto", "mala", "underdamped", "minibatches", "langevin"],
)
def test_every_sampler_draws_from_that_posterior(family, run):
    X, rewards = glm_problem(family, 40, 2, np.float32)
    offset = np.linspace(-2, 0.5, 40)
    model = {"family": family, "offset": offset, "temperature": 0.3, **PRIOR}
    draws = sample_glm(X, rewards, chains=6000, seed=0, **model, **run).theta
    assert_within(draws, *quadrature(draws, X, rewards, 8, **model), 0.05)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sampler", ["auto", "underdamped", "mala"])
def test_with_no_rows_the_draws_are_that_prior(family, sampler, dtype):
    run = {"family": family, "sampler": sampler, "chains": 5000, "seed": 0}
    draw = sample_glm(np.empty((0, 2), dtype), [], offset=[], **PRIOR, **run)
    assert_moments(draw.theta, PRIOR["prior_mean"], np.diag(1 / PRIOR["ridge"]))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "run",
    [{"sampler": each} for each in ("auto", "underdamped", "langevin")]
    + [{"sampler": "langevin", "batch_size": 30, "variance_reduction": True}],
)
def test_a_far_prior_mean_that_the_offset_cancels_only_moves_the_draws(family, run):
    X, rewards = glm_problem(family, 60, 2)
    shift = np.array([9.0, -7.0])
    run = run | {"family": family, "chains": 2000, "seed": 0}
    plain = sample_glm(X, rewards, **run).theta
    moved = sample_glm(X, rewards, prior_mean=shift, offset=-X @ shift, **run).theta
    assert_moments(moved - shift, plain.mean(axis=0), np.cov(plain.T))


@pytest.mark.parametrize("sampler", ["auto", "underdamped", "langevin", "mala"])
def test_a_constant_vector_is_the_number(sampler):
    X, rewards = glm_problem("bernoulli", 30, 3)
    vectors = {"ridge": [2.0] * 3, "prior_mean": np.zeros(3), "offset": np.zeros(30)}
    found = sample_glm(X, rewards, sampler=sampler, seed=0, **vectors)
    expected = sample_glm(X, rewards, sampler=sampler, ridge=np.array(2.0), seed=0)
    np.testing.assert_allclose(found.theta, expected.theta, atol=1e-6)


@pytest.mark.parametrize("sampler", ["auto", "underdamped", "langevin", "mala"])
@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (
            {"ridge": [1, 2, 3]},
            ValueError,
            r"ridge has shape \(3,\); expected \(2,\), one for each",
        ),
        ({"ridge": np.eye(2)}, ValueError, r"ridge has shape \(2, 2\)"),
        ({"ridge": [1, 0]}, ValueError, "ridge holds 0; expected finite float64 numbers above 0"),
        ({"ridge": [1, np.inf]}, ValueError, "ridge holds inf"),
        ({"ridge": [np.nan, 1]}, ValueError, "ridge holds nan"),
        ({"ridge": "1"}, TypeError, "ridge is '1'; expected a number"),
        ({"ridge": None}, TypeError, "ridge is None; expected a number"),
        ({"prior_mean": 1.0}, ValueError, r"prior_mean has shape \(\); expected \(2,\)"),
        ({"prior_mean": [0, np.nan]}, ValueError, "prior_mean holds nan; expected finite"),
        ({"prior_mean": ["a", "b"]}, TypeError, "prior_mean has dtype"),
        ({"offset": [0, 0]}, ValueError, r"offset has shape \(2,\); expected \(3,\), one for each"),
        ({"offset": [0, 0, -np.inf]}, ValueError, "offset holds -inf; expected finite"),
        ({"offset": [0, 0, 1e4], "family": "poisson"}, ValueError, "overflows float64"),
    ],
)
def test_a_wrong_shape_or_value_is_refused_by_name(sampler, given, error, message):
    with pytest.raises(error, match=message):
        sample_glm(np.ones((3, 2)), [0, 1, 0], sampler=sampler, **given)
