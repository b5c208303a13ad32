"""Every code path, against float64 NumPy on the same noise. test_runtime.py runs these again on
the portable build, so the sizes straddle the vector widths and layout switches of both."""

import numpy as np
import pytest

from lmcts_native import noise, sample, sample_cholesky, sample_glm
from native.native_oracles import (
    DTYPES,
    FAMILIES,
    assert_close,
    glm_problem,
    linear_problem,
    philox,
    replay_glm,
    replay_linear,
)

RUN = {"steps": 7, "step_size": 0.11, "temperature": 0.6, "seed": 2**63 + 5}
# Three steps are too few for the flat directions, so their number alone tunes the momentum.
each_update = pytest.mark.parametrize(
    "run",
    [RUN, RUN | {"sampler": "underdamped", "steps": 3, "step_size": 0.03}],
    ids=["langevin", "underdamped"],
)
pytestmark = pytest.mark.parametrize("dtype", DTYPES)


def start_for(*shape, dtype):
    return (np.random.default_rng(1).normal(size=shape) / 4).astype(dtype)


@each_update
def test_one_chain_at_every_width_of_panel_and_triangle(dtype, run):
    for dim in [*range(1, 106), 511, 513, 725, 1023, 1030, 2055]:
        V, b = linear_problem(dim, dtype)
        start = start_for(dim, dtype=dtype)
        draw = sample(V, b, start=start, **run)
        assert draw.theta.dtype == dtype
        assert_close(draw.theta, replay_linear(V, b, start, **run), dtype)


@pytest.mark.parametrize("chains", [2, 3, 4, 5, 9, 37])
@each_update
def test_chains_on_one_matrix_at_every_ragged_edge(dtype, chains, run):
    for dim in [*range(1, 27), 47, 48, 49, 97, 259]:
        V, _ = linear_problem(dim, dtype)
        start = start_for(chains, dim, dtype=dtype)
        b = start[::-1] * 3
        assert_close(
            sample(V, b, start=start, **run).theta, replay_linear(V, b, start, **run), dtype
        )


@pytest.mark.parametrize(("dim", "chains", "steps"), [(3, 1, 1700), (20, 6, 160), (130, 1, 50)])
def test_long_runs_cross_blocks_of_noise(dtype, dim, chains, steps):
    V, b = linear_problem(dim, dtype)
    run = RUN | {"steps": steps, "step_size": 0.005}
    expected = replay_linear(V, b, np.zeros((chains, dim)), **run)
    assert_close(sample(V, b, chains=chains, **run).theta, expected, dtype)


@pytest.mark.parametrize(
    ("of_V", "of_b", "of_start", "of_arms", "chains"),
    [
        ((4,), (4,), (), (4,), None),
        ((3, 1), (5,), (1, 1), (3, 5), None),
        ((2,), (), (4, 1), (), 3),
        ((2, 1, 3), (4, 1), (3,), (2, 1, 1), 2),
        ((), (), (), (6,), None),
    ],
)
def test_leading_axes_broadcast_and_number_the_chains_in_c_order(
    dtype, of_V, of_b, of_start, of_arms, chains
):
    V, b = linear_problem(5, dtype, of_V)[0], linear_problem(5, dtype, of_b)[1]
    start, arms = start_for(*of_start, 5, dtype=dtype), start_for(*of_arms, 11, 5, dtype=dtype)
    shape = (*([chains] if chains else []), *np.broadcast_shapes(of_V, of_b, of_start, of_arms))
    draw = sample(V, b, arms, start=start, chains=chains, **RUN)
    expected = replay_linear(V, b, np.broadcast_to(start, (*shape, 5)), **RUN)
    assert_close(draw.theta, expected, dtype)
    np.testing.assert_array_equal(draw.arm, (arms @ expected[..., None])[..., 0].argmax(-1))


def test_the_best_arm_is_chosen_and_ties_go_to_the_lowest_index(dtype):
    for dim, count in [(1, 1), (1, 9), (3, 2), (7, 8), (8, 17), (9, 7), (20, 50), (101, 33)]:
        V, b = linear_problem(dim, dtype)
        arms = start_for(count, dim, dtype=dtype)
        draw = sample(V, b, np.tile(arms, (3, 1)), chains=40, **RUN)
        np.testing.assert_array_equal(draw.arm, (draw.theta.astype(float) @ arms.T).argmax(-1))


def check_glm(family, rows, dim, dtype, chains=2, **given):
    X, rewards = glm_problem(family, rows, dim, dtype)
    weights = np.random.default_rng(2).integers(0, 4, rows).astype(dtype) / 2
    start = start_for(chains, dim, dtype=dtype)
    options = RUN | {"family": family, "ridge": 0.7, "weights": weights, **given}
    options["step_size"] = 0.05 / (1 + rows / min(dim, given.get("batch_size", dim)))
    draw = sample_glm(X, rewards, start=start, **options)
    assert draw.theta.dtype == dtype
    assert_close(draw.theta, replay_glm(X, rewards, start, tuned=0.5625, **options), dtype)


@pytest.mark.parametrize("family", FAMILIES)
def test_full_gradients_in_tiles_rows_and_segments(dtype, family):
    for dim in [1, 2, 3, 4, 5, 7, 8, 9, 20, 63, 64, 65, 130, 300, 1100]:
        for rows in [0, 1, 15, 17, 31, 33, 63, 64, 65, 129]:
            check_glm(family, rows, dim, dtype)
    check_glm(family, 7000, 20, dtype)
    check_glm(family, 2100, 70, dtype)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("chains", [1, 3, 4, 14, 53])
def test_chains_that_share_a_pass_at_every_ragged_edge(dtype, family, chains):
    for rows, dim in [(70, 1), (129, 7), (3400, 20), (65, 33), (67, 64), (530, 67)]:
        check_glm(family, rows, dim, dtype, chains)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"sampler": "underdamped", "steps": 3},
        {"batch_size": 9},
        {"batch_size": 9, "variance_reduction": True},
    ],
    ids=["langevin", "underdamped", "sgld", "svrg"],
)
def test_a_prior_of_ones_own_and_offsets_in_every_layout(dtype, family, given):
    for rows, dim, chains in [(70, 1, 1), (129, 7, 2), (200, 20, 14), (67, 67, 3)]:
        ridge, prior_mean = np.linspace(0.2, 1.2, dim), np.linspace(-1, 2, dim)
        own = {"ridge": ridge, "prior_mean": prior_mean, "offset": np.linspace(-2, 0.5, rows)}
        check_glm(family, rows, dim, dtype, chains, **own, **given)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sampler", ["langevin", "underdamped", "mala"])
def test_a_glm_chain_has_the_same_bits_however_many_run_beside_it(dtype, family, sampler):
    for rows, dim in [(2000, 21), (300, 70)]:
        X, rewards = glm_problem(family, rows, dim, dtype)
        run = RUN | {"family": family, "sampler": sampler, "step_size": 0.001}
        everyone = sample_glm(X, rewards, chains=29, **run).theta
        for chains in (1, 2, 3, 4, 13):
            some = sample_glm(X, rewards, chains=chains, **run).theta
            np.testing.assert_array_equal(some, everyone[:chains])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("variance_reduction", [False, True])
def test_minibatch_gradients(dtype, family, variance_reduction):
    for dim, batch_size in [(1, 3), (3, 1), (5, 7), (8, 8), (9, 17), (20, 32), (67, 33), (4, 69)]:
        check_glm(
            family, 70, dim, dtype, batch_size=batch_size, variance_reduction=variance_reduction
        )


@pytest.mark.parametrize("chains", [1, 2, 65])
def test_cholesky_draws_solve_with_the_first_step_of_noise(dtype, chains):
    for dim in [1, 2, 9, 33, 127, 128, 129, 390]:
        V, b = linear_problem(dim, dtype, (2,))
        draw = sample_cholesky(V, b, chains=chains, temperature=0.25, seed=3)
        kicks = noise(3, steps=1, chains=2 * chains, dim=dim).reshape(chains, 2, dim)
        for item, matrix in enumerate(V.astype(float)):
            spread = np.linalg.solve(np.linalg.cholesky(matrix).T, kicks[:, item].T).T
            assert_close(draw.theta[:, item], np.linalg.solve(matrix, b[item]) + spread / 2, dtype)


def test_the_noise_is_box_muller_on_philox(dtype):
    def normals(chain, step, block):
        words = np.array(philox(RUN["seed"], chain, step, block))
        radius = np.sqrt(-2 * np.log(((words[:2] >> 1) + 0.5) / 2**31))
        angle = (1 + (words[2:].astype(np.int32) >> 2) / 2**29) * np.pi / 4
        signs = 1 - 2 * np.concatenate([words[2:] & 1, words[2:] >> 1 & 1])
        return signs * np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])

    expected = np.array([normals(*index) for index in np.ndindex(3, 9, 3)]).reshape(3, 9, 12)
    found = noise(RUN["seed"], steps=9, chains=3, dim=11)
    np.testing.assert_allclose(found, expected.swapaxes(0, 1)[..., :11], atol=1e-5)
    # With V = I and a step of 1, each step forgets the last and leaves only its own noise.
    run = RUN | {"steps": 9, "step_size": 1.0, "temperature": 0.5}
    theta = sample(np.eye(11, dtype=dtype), np.zeros(11), chains=3, **run).theta
    assert_close(theta, found[-1], dtype)
