import numpy as np
import pytest

from gpu import gpu_pretence
from gpu.gpu_problems import card, compare, f32, f64, linear
from lmcts_native import Draw, sample

pytestmark = pytest.mark.usefixtures("gpu")

GIVEN = {"steps": 3, "step_size": 0.1}
each_update = pytest.mark.parametrize(
    "given",
    [GIVEN, {"sampler": "underdamped", "steps": 5, "step_size": 0.02}],
    ids=["langevin", "underdamped"],
)


@pytest.mark.parametrize(
    ("dim", "dtype"),
    [(dim, f32) for dim in (1, 6, 9, 16, 19, 23, 26, 32)]
    + [(dim, f64) for dim in (3, 5, 12, 13, 20)],
)
@each_update
def test_small_problems_in_registers_match_the_cpu(dim, dtype, given):
    V, b, _ = linear(dim, (3,), dtype)
    compare(sample, V, b, chains=5, start=b[::-1], kernel="Registers", **given)


@pytest.mark.parametrize(
    ("device", "dim", "leading", "chains", "dtype", "kernel"),
    [
        (0, 33, (3,), None, f32, "LinearCrews"),
        (0, 21, (2,), 2, f64, "LinearCrews"),
        (0, 131, (), None, f32, "LinearCrews"),
        (0, 187, (), None, f32, "LinearCrews cooperative"),
        (0, 261, (), None, f64, "LinearCrews cooperative"),
        (1, 185, (), None, f64, "LinearCrews cooperative"),
        (1, 141, (3,), None, f64, "LinearCrews"),
        (2, 189, (), None, f32, "LinearCrews cooperative"),
        (0, 37, (), 43, f32, "LinearTiles"),
        (0, 75, (), 61, f64, "LinearTiles"),
        (1, 45, (), 75, f32, "LinearTiles"),
        (1, 27, (), 41, f64, "LinearTiles"),
        (2, 259, (), 21, f32, "LinearTiles"),
        (1, 18, (), 53, f32, "Registers"),
    ],
)
@each_update
def test_each_layout_matches_the_cpu(device, dim, leading, chains, dtype, kernel, given):
    V, b, arms = linear(dim, leading, dtype)
    arrays = (V, b) if chains else (V, b, arms)
    compare(sample, *arrays, start=-b, chains=chains, device=card(device), kernel=kernel, **given)


@pytest.mark.parametrize(("dim", "chains"), [(7, 3), (35, 1), (35, 40)])
def test_float64_keeps_its_precision_without_noise(dim, chains):
    V, b, _ = linear(dim, dtype=f64)
    compare(sample, V, b, chains=chains, temperature=0, tolerance=1e-13, **GIVEN)


@pytest.mark.parametrize(("dim", "count"), [(5, 4), (34, 2), (34, 23)])
def test_leading_axes_broadcast(dim, count):
    V, _, _ = linear(dim, () if count > 4 else (2, 1))
    rng = np.random.default_rng(0)
    b, start = rng.normal(size=(count, dim)), rng.normal(size=(2, 1, dim))
    compare(sample, V, b, rng.normal(size=(count, 3, dim)), start=start, **GIVEN)


@pytest.mark.parametrize(
    ("device", "dim", "leading"), [(0, 6, (3,)), (0, 35, (2,)), (1, 9, (3,)), (1, 183, ())]
)
def test_the_default_step_size_is_the_cpus(device, dim, leading):
    V, b, _ = linear(dim, leading, f64)
    V = V + 4 * np.ones(dim) / np.sqrt(dim)  # One eigenvalue stands out, so few rows find it.
    draw = compare(sample, V, b, steps=2, device=card(device), kernel="PlanMatrices")
    np.testing.assert_allclose(draw.step_size, 0.5 / np.linalg.eigvalsh(V)[..., -1], rtol=0.1)


def test_a_broadcast_matrix_gets_a_step_size_for_each_place():
    V, b, _ = linear(3, (2,))
    compare(sample, np.broadcast_to(V, (2, 2, 3, 3)), b, steps=1)


@pytest.mark.parametrize(("device", "leading"), [(0, ()), (0, (2,)), (1, (2,))])
@pytest.mark.parametrize("sampler", ["auto", "langevin"])
def test_default_steps_are_the_cpus_and_follow_the_longest_b(device, leading, sampler):
    V, _, _ = linear(3, leading, f64)
    b = np.array([[[1.0, 0, 0]], [[300, 400, 0]]])
    far = compare(sample, V, b, sampler=sampler, device=card(device))
    assert far.steps > sample(V, b[0], sampler=sampler, seed=0).steps


@pytest.mark.parametrize(
    ("device", "dim", "chains", "kernel"),
    [(1, 4, 3, "Registers"), (0, 35, None, "LinearCrews"), (1, 37, 43, "LinearTiles")],
)
def test_a_chain_goes_on_with_its_momentum_on_either_device(device, dim, chains, kernel):
    V, b, _ = linear(dim)
    run = {"sampler": "underdamped", "chains": chains, "steps": 4, "step_size": 0.02}
    first = compare(sample, V, b, device=card(device), **run)
    second = compare(sample, V, b, start=first, seed=1, device=card(device), kernel=kernel, **run)
    from_theta = sample(V, b, start=Draw(first.theta, None, 0, 0.0), seed=1, **run)
    assert np.abs(second.theta - from_theta.theta).max() > 0.01


def test_default_steps_cover_the_distance_of_a_draw_from_another_problem():
    V, b, _ = linear(3, dtype=f64)
    far = sample(V, 1e6 * b, seed=0)
    draw = sample(V, b, start=far, temperature=1e-6, seed=1, device="cuda")
    np.testing.assert_allclose(draw.theta, np.linalg.solve(V, b), atol=5e-3)


@pytest.mark.parametrize("sampler", ["langevin", "underdamped"])
@pytest.mark.parametrize("device", [0, 1])
def test_each_matrix_may_be_given_its_own_step_size(sampler, device):
    V, b, _ = linear(3, (2,))
    compare(sample, V, b, sampler=sampler, steps=3, step_size=[0.01, 0.05], device=card(device))


def test_a_given_step_size_costs_no_extra_wait_and_no_lanczos_if_a_bound_proves_it(pretence):
    V, b, _ = linear(97)  # Several warps screen it. Its eigenvalues reach 4, and its bound 10.

    def cost(step_size):
        gpu_pretence.launches(), pretence.host_downloads()
        sample(V, b, steps=1, step_size=step_size, device="cuda:0")
        tested = any("PlanMatrices" in job for job in gpu_pretence.launches())
        return tested, pretence.host_downloads()

    # The findings before the steps and after them, and theta.
    assert [cost(0.1), cost(0.3)] == [(False, 3), (True, 3)]
    with pytest.raises(FloatingPointError, match="a stable choice is step_size"):
        cost(0.7)


def test_a_long_call_goes_in_pieces_with_the_same_result(pretence):
    V, b, _ = linear(4)
    whole = sample(V, b, chains=2, steps=9, step_size=0.1, seed=0, device="cuda:0")
    gpu_pretence.launches()
    pieces = sample(V, b, chains=2, steps=9, step_size=0.1, seed=0, device="cuda:1")
    assert sum("Registers" in job for job in gpu_pretence.launches()) > 2
    np.testing.assert_array_equal(pieces.theta, whole.theta)


@pytest.mark.parametrize("chains", [None, 7])
def test_tied_arms_go_to_the_lowest_index(chains):
    V, b, arms = linear(5, arms=45)
    arms[[13, 22, 44]] = 100 * np.linalg.solve(V, b)
    draw = sample(V, b, arms, chains=chains, temperature=0, device="cuda", **GIVEN)
    assert np.all(draw.arm == 13)


def test_lists_integers_and_strided_arrays_work():
    V = np.asfortranarray([[4, 1], [1, 3]])
    compare(sample, V, [1, 2], np.arange(12.0).reshape(2, 6).T[::-2], **GIVEN)
