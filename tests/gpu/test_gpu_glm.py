import numpy as np
import pytest

from gpu.gpu_problems import assert_same_draw, card, compare, f32, f64, glm
from lmcts_native import sample_glm

pytestmark = pytest.mark.usefixtures("gpu")

FAMILIES = ("gaussian", "bernoulli", "poisson")
SGLD = {"batch_size": 19}
SVRG = {"batch_size": 19, "variance_reduction": True}
UNDERDAMPED = {"sampler": "underdamped"}


def own_prior(X):
    rows, dim = X.shape
    return {
        "ridge": np.linspace(0.5, 1, dim),
        "prior_mean": np.linspace(-1, 1, dim),
        "offset": np.linspace(-1, 0.5, rows),
    }


def given(X):
    """A step size that the trace proves stable, which saves the pretend GPUs time."""
    return {"steps": 3, "step_size": 0.5 / (1 + np.sum(X.astype(f64) ** 2))}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "estimate",
    [{}, SGLD, SVRG, UNDERDAMPED, UNDERDAMPED | SGLD],
    ids=["full", "sgld", "svrg", "underdamped", "control variates"],
)
def test_each_family_and_gradient_matches_the_cpu(family, estimate):
    X, rewards, arms = glm(23, 2, family)
    weights = np.arange(23) % 3
    options = {"family": family, "weights": weights} | own_prior(X) | estimate | given(X)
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
        (0, 515, 2, None, f32, UNDERDAMPED, "GlmCrews cooperative"),
        (1, 41, 3, 5, f32, UNDERDAMPED | SGLD, "GlmCrews"),
        (0, 70, 131, 43, f32, UNDERDAMPED, "TileGradient"),
        (0, 23, 7, 75, f32, UNDERDAMPED, "GlmFused"),
        (1, 9, 1, 99, f32, UNDERDAMPED, "GlmFused"),
        (0, 501, 3, 31, f64, UNDERDAMPED, "FusedUpdate"),
    ],
)
def test_each_layout_matches_the_cpu(device, rows, dim, chains, dtype, estimate, kernel):
    X, rewards, arms = glm(rows, dim, dtype=dtype)
    options = {"start": arms[0], "weights": 0.5 + rewards, "chains": chains} | estimate | given(X)
    compare(sample_glm, X, rewards, device=card(device), kernel=kernel, **options, **own_prior(X))


def test_fused_chains_serve_other_families_and_start_at_the_mode():
    X, rewards, _ = glm(60, 1, "poisson")
    options = {"family": "poisson", "sampler": "langevin", "chains": 400, "steps": 2}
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
@pytest.mark.parametrize("sampler", ["langevin", "underdamped"])
def test_the_defaults_are_the_cpus(family, options, sampler):
    X, rewards, arms = glm(13, 2, family, f64)
    compare(
        sample_glm,
        X,
        rewards,
        arms,
        family=family,
        sampler=sampler,
        ridge=5.0,
        offset=X[:, 0],
        **options,
    )


def test_auto_is_underdamped_here_and_continues_a_draw():
    X, rewards, _ = glm(13, 2, dtype=f64)
    first = sample_glm(X[:12], rewards[:12], seed=0, device="cuda")
    expected = sample_glm(X[:12], rewards[:12], sampler="underdamped", seed=0)
    assert_same_draw(first, expected, None)
    for steps in None, 2:
        compare(sample_glm, X, rewards, start=first, steps=steps, **UNDERDAMPED)


def test_a_default_step_that_throws_a_chain_off_is_shortened():
    options = {"family": "poisson", "sampler": "langevin", "steps": 4, "seed": 0}
    at_mode = sample_glm([[1.0]], [0], **options).step_size
    assert compare(sample_glm, [[1.0]], [0], start=[7.0], **options).step_size < at_mode


def test_no_rows_leave_the_prior():
    compare(sample_glm, np.zeros((0, 3)), np.zeros(0), np.eye(3), chains=2, steps=2, **UNDERDAMPED)


def test_a_row_of_weight_zero_may_overflow():
    X, rewards = np.array([[1.0], [1e6]], f32), [5, 0]
    compare(sample_glm, X, rewards, family="poisson", weights=[1, 0], steps=2, **UNDERDAMPED)
