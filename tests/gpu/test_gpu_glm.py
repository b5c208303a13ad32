import numpy as np
import pytest

from gpu.gpu_problems import card, compare, f32, f64, glm
from lmcts_native import sample_glm

pytestmark = pytest.mark.usefixtures("gpu")

FAMILIES = ("gaussian", "bernoulli", "poisson")
SGLD = {"batch_size": 19}
SVRG = {"batch_size": 19, "variance_reduction": True}


def given(X):
    """A step size that the trace proves stable, which saves the pretend GPUs time."""
    return {"steps": 3, "step_size": 0.5 / (1 + np.sum(X.astype(f64) ** 2))}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("estimate", [{}, SGLD, SVRG], ids=["full", "sgld", "svrg"])
def test_each_family_and_gradient_matches_the_cpu(family, estimate):
    X, rewards, arms = glm(23, 2, family)
    weights = np.arange(23) % 3
    options = {"family": family, "weights": weights, "ridge": 2.0} | estimate | given(X)
    compare(sample_glm, X, rewards, arms, **options)


@pytest.mark.parametrize(
    ("device", "rows", "dim", "chains", "dtype", "estimate", "kernel"),
    [
        (0, 45, 33, 2, f32, {}, "GlmCrews"),
        (0, 21, 31, None, f64, SVRG, "GlmCrews"),
        (0, 21, 70, None, f64, {}, "GlmCrews"),
        (0, 23, 127, None, f32, SGLD, "GlmCrews"),
        (0, 21, 131, None, f32, SVRG, "GlmCrews"),
        (0, 515, 5, None, f32, {}, "GlmCrews cooperative"),
        (1, 521, 3, None, f32, {"batch_size": 515, "variance_reduction": True}, "cooperative"),
        (0, 13, 259, None, f32, {}, "GlmCrews cooperative"),
        (1, 21, 257, None, f64, SVRG, "GlmCrews cooperative"),
        (1, 41, 6, 5, f32, SVRG, "GlmCrews"),
        (2, 251, 35, None, f32, {}, "GlmCrews"),
        (2, 35, 261, None, f32, {}, "GlmCrews"),
        (1, 9, 70, None, f64, {}, "GlmCrews"),
        (0, 150, 70, 61, f64, {}, "TileGradient"),
        (0, 70, 131, 43, f32, {}, "TileGradient"),
        (0, 23, 7, 75, f32, {}, "GlmFused IfLi2"),
        (0, 171, 14, 200, f32, {}, "GlmFused IfLi4"),
        (0, 9, 41, 35, f32, {}, "GlmFused IfLi6"),
        (0, 5, 125, 33, f32, {}, "GlmFused IfLi8"),
        (0, 7, 29, 43, f64, {}, "GlmFused IdLi4"),
        (1, 9, 1, 99, f32, {}, "GlmFused"),
        (0, 501, 3, 31, f64, {}, "FusedUpdate"),
        (2, 601, 3, 37, f32, {}, "FusedUpdate"),
    ],
)
def test_each_layout_matches_the_cpu(device, rows, dim, chains, dtype, estimate, kernel):
    X, rewards, arms = glm(rows, dim, dtype=dtype)
    options = {"start": arms[0], "weights": 0.5 + rewards, "chains": chains} | estimate | given(X)
    compare(sample_glm, X, rewards, device=card(device), kernel=kernel, **options)


def test_fused_chains_serve_other_families_and_start_at_the_mode():
    X, rewards, _ = glm(60, 1, "poisson")
    options = {"family": "poisson", "chains": 400, "steps": 2}
    compare(sample_glm, X, rewards, kernel="GlmFused", **options)


@pytest.mark.parametrize(("device", "rows"), [(1, 9), (0, 501)])
def test_fused_chains_keep_their_own_starts_from_piece_to_piece(device, rows):
    X, rewards, _ = glm(rows, 3, "gaussian")
    start = np.random.default_rng(0).normal(size=(64 if rows == 9 else 31, 3))
    options = given(X) | {"family": "gaussian", "start": start, "steps": 9 if rows == 9 else 2}
    compare(sample_glm, X, rewards, device=card(device), kernel="GlmFused", **options)


def test_float64_keeps_its_precision_without_noise():
    X, rewards, _ = glm(29, 4, dtype=f64)
    compare(sample_glm, X, rewards, temperature=0, tolerance=1e-13, **given(X))


@pytest.mark.parametrize(
    ("family", "options"),
    [("gaussian", {}), ("bernoulli", {"steps": 2, "batch_size": 1}), ("poisson", {"steps": 2})],
)
def test_the_defaults_are_the_cpus(family, options):
    X, rewards, arms = glm(13, 2, family, f64)
    compare(sample_glm, X, rewards, arms, family=family, ridge=5.0, **options)


def test_a_default_step_that_throws_a_chain_off_is_shortened():
    options = {"family": "poisson", "steps": 4, "seed": 0}
    at_mode = sample_glm([[1.0]], [0], **options).step_size
    assert compare(sample_glm, [[1.0]], [0], start=[7.0], **options).step_size < at_mode


def test_no_rows_leave_the_prior():
    compare(sample_glm, np.zeros((0, 3)), np.zeros(0), np.eye(3), chains=2, steps=2)


def test_a_row_of_weight_zero_may_overflow():
    X, rewards = np.array([[1.0], [1e6]], f32), [5, 0]
    compare(sample_glm, X, rewards, family="poisson", weights=[1, 0], steps=2)
