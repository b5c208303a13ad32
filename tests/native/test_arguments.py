"""What the samplers accept, and what they refuse."""

import numpy as np
import pytest

import lmcts_native
from lmcts_native import noise, sample, sample_cholesky, sample_glm
from native.native_oracles import DTYPES, glm_problem, linear_problem, with_spectrum

V, b = linear_problem(3)
X, rewards = glm_problem("bernoulli", 6, 3)
ARMS = np.eye(3)[:2]
CALLS = {
    sample: {"V": V, "b": b, "arms": ARMS, "start": b},
    sample_cholesky: {"V": V, "b": b, "arms": ARMS},
    sample_glm: {"X": X, "rewards": rewards, "arms": ARMS, "weights": rewards + 1, "start": b},
}
each_sampler = pytest.mark.parametrize("sampler", CALLS)


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def test_only_the_documented_names_are_public():
    public = {name for name in vars(lmcts_native) if not name.startswith("_")}
    assert public - {"extend_path"} == set(lmcts_native.__all__)


@each_sampler
@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[::-1].copy()[::-1],
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: array.astype(">f8"),
        lambda array: array.astype(object),
        unaligned,
    ],
    ids=["list", "fortran", "strided", "reversed", "read-only", "swapped", "object", "unaligned"],
)
def test_any_form_of_array_gives_the_same_draw_and_is_left_alone(sampler, disguise):
    arguments = {name: disguise(value.copy()) for name, value in CALLS[sampler].items()}
    found, expected = sampler(**arguments, seed=1), sampler(**CALLS[sampler], seed=1)
    np.testing.assert_array_equal(found.theta, expected.theta)
    assert found.arm == expected.arm
    for name, value in arguments.items():
        np.testing.assert_array_equal(value, CALLS[sampler][name])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int32, bool])
def test_only_a_float32_matrix_computes_in_float32(dtype):
    expected = np.float32 if dtype == np.float32 else np.float64
    for other in DTYPES:
        for sampler in CALLS:
            assert sampler(np.eye(3, dtype=dtype), np.ones(3, other)).theta.dtype == expected


def test_strided_and_broadcast_batches_read_the_right_items():
    many = linear_problem(3, leading=(6,))[0]
    for view in (many[::2], many[::-1], np.broadcast_to(many[:, None], (6, 2, 3, 3))):
        expected = sample(view.copy(), b, seed=0).theta
        np.testing.assert_allclose(sample(view, b, seed=0).theta, expected, atol=1e-12)
    repeated = sample(V, np.broadcast_to(2.0, 3), seed=0)
    np.testing.assert_array_equal(repeated.theta, sample(V, [2, 2, 2], seed=0).theta)


@each_sampler
def test_a_draws_fields_have_plain_types(sampler):
    one, many = sampler(**CALLS[sampler]), sampler(**CALLS[sampler], chains=np.int8(1))
    assert (type(one.arm), type(one.steps), type(one.step_size)) == (int, int, float)
    assert (one.theta.shape, many.theta.shape, many.arm.shape) == ((3,), (1, 3), (1,))
    assert many.arm.dtype == np.int64
    assert sampler(**CALLS[sampler] | {"arms": None}).arm is None


@each_sampler
def test_seeds(sampler):
    def drawn(seed):
        return tuple(sampler(**CALLS[sampler], seed=seed).theta)

    generator = np.random.default_rng(5)
    assert drawn(0) == drawn(0) == drawn(np.uint8(0))
    assert drawn(np.random.default_rng(5)) == drawn(generator)
    seeds = [0, 1, 2**32, 2**64 - 1, None, None, generator, generator]
    assert len({drawn(seed) for seed in seeds}) == len(seeds)


def test_a_minibatch_of_all_the_rows_is_the_full_gradient():
    draw = sample_glm(X, rewards, batch_size=6, variance_reduction=True, seed=0)
    np.testing.assert_array_equal(draw.theta, sample_glm(X, rewards, seed=0).theta)


def test_a_row_of_no_weight_counts_for_nothing_even_if_its_mean_overflows():
    run = {"family": "poisson", "steps": 30, "seed": 0, "chains": 8}
    with_row = sample_glm([*X, [1e6, 0, 0]], [*rewards, 1], weights=[1] * 6 + [0], **run)
    np.testing.assert_allclose(with_row.theta, sample_glm(X, rewards, **run).theta, atol=1e-9)


@each_sampler
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_refused_by_name(sampler, bad):
    for name, value in CALLS[sampler].items():
        spoilt = value.copy()
        spoilt.flat[-1] = bad
        with pytest.raises(ValueError, match=f"{name} holds {bad}; expected finite"):
            sampler(**CALLS[sampler] | {name: spoilt})


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [2, 9, 19, 267])
def test_a_fault_anywhere_in_the_matrix_is_found(dtype, dim):
    matrix, vector = linear_problem(dim, dtype)
    places = {0, 1, 7, 8, 255, 256, dim // 2, dim - 2, dim - 1} & set(range(dim))
    for i, j in np.array(np.meshgrid(list(places), list(places))).reshape(2, -1).T:
        faults = [(-9, "positive definite" if i == j else "symmetric")]
        for value, message in [*faults, (np.nan, "V holds nan"), (np.inf, "V holds inf")]:
            spoilt = matrix.copy()
            spoilt[i, j] = value
            with pytest.raises(ValueError, match=message):
                sample(spoilt, vector, steps=1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_asymmetry_is_judged_at_each_features_own_scale(dtype):
    scales = np.geomspace(1e-3, 1e3, 12)
    matrix = (linear_problem(12)[0] * scales * scales[:, None]).astype(dtype)
    rounded = matrix * (1 + np.tri(12, dtype=dtype) * 8 * np.finfo(dtype).eps)
    assert np.isfinite(sample(rounded, scales, steps=1).theta).all()
    matrix[1, 0] += 1e-8
    with pytest.raises(ValueError, match=r"V\[1, 0\] is \S+ but V\[0, 1\] is"):
        sample(matrix, scales, steps=1)


@pytest.mark.parametrize("dim", [8, 150])
@pytest.mark.parametrize(
    "schedule", [{}, {"steps": 300, "step_size": 0.1}, {"steps": 30_000, "step_size": 0.1}, None]
)
def test_an_indefinite_matrix_is_refused(dim, schedule):
    matrix = with_spectrum([-0.5, *np.linspace(2, 3, dim - 1)]).astype(np.float32)
    assert (np.diag(matrix) > 0).all()
    sampler = sample_cholesky if schedule is None else sample
    with pytest.raises(ValueError, match="positive definite"):
        sampler(matrix, np.ones(dim), seed=0, **schedule or {})


def huge(*shape):
    return np.broadcast_to(np.float16(1), shape)


SHARED = [
    ({"arms": np.empty((0, 3))}, ValueError, r"arms has shape \(0, 3\); expected at least one arm"),
    ({"arms": np.ones(3)}, ValueError, r"arms has shape \(3,\); expected \(\.\.\., n, 3\)"),
    ({"arms": np.ones((2, 4))}, ValueError, r"arms has shape \(2, 4\)"),
    ({"arms": np.ones((0, 2, 3))}, ValueError, "no empty axis"),
    ({"arms": np.ones((1,) * 11)}, ValueError, "arms has 11 axes; expected at most 10"),
    ({"arms": np.ones((1,) * 9 + (3,)), "chains": 1}, ValueError, "chains makes 9 leading axes"),
    ({"arms": huge(10**9, 3)}, ValueError, "arms would hold 3e.09 numbers"),
    ({"arms": huge(10**6, 10**6, 1, 3)}, ValueError, "theta, over all chains, would hold"),
    ({"arms": [[1, 2, 3], [1]]}, TypeError, "arms is a list that is no array"),
    ({"arms": [["1", "2", "3"]]}, TypeError, "arms has dtype <U1"),
    ({"arms": [[1, None, 3]]}, TypeError, "arms has dtype object"),
    ({"arms": ARMS + 0j}, TypeError, "arms has dtype complex128"),
    ({"arms": ARMS * 1e308, "temperature": 1e9}, ValueError, "an arm's score overflows float64"),
    ({"chains": 0}, ValueError, "chains is 0; expected an integer from 1"),
    ({"chains": 10**9}, ValueError, "would hold 3e.09 numbers"),
    ({"chains": 10**30}, ValueError, "chains is 1000"),
    ({"chains": 2.0}, TypeError, "chains is 2.0; expected an integer"),
    ({"chains": True}, TypeError, "chains is True"),
    ({"temperature": -1}, ValueError, "temperature is -1; expected a finite number, 0 or more"),
    ({"temperature": np.nan}, ValueError, "temperature is nan"),
    ({"temperature": "1"}, TypeError, "temperature is '1'; expected a number"),
    ({"seed": -1}, ValueError, "seed is -1"),
    ({"seed": 2**64}, ValueError, "seed is 18446744073709551616"),
    ({"seed": 1.5}, TypeError, "seed is 1.5"),
]
STEPPED = [
    ({"start": np.ones(4)}, ValueError, r"start has shape \(4,\); expected \(\.\.\., 3\)"),
    ({"start": np.ones((4, 3)), "arms": np.ones((5, 2, 3))}, ValueError, r"broadcast with \(5,\)"),
    ({"sampler": "hmc"}, ValueError, "sampler is 'hmc'; expected 'auto', 'langevin'"),
    ({"sampler": 1}, TypeError, "sampler is 1; expected 'auto', 'langevin'"),
    ({"steps": 0}, ValueError, "steps is 0"),
    ({"steps": 2**31}, ValueError, "steps is 2147483648; expected an integer from 1 to 2000000000"),
    ({"steps": 1.5}, TypeError, "steps is 1.5"),
    ({"step_size": 0}, ValueError, "step_size is 0; expected a finite number above 0"),
    ({"step_size": np.inf}, ValueError, "step_size is inf"),
    ({"step_size": np.ones(2)}, TypeError, "step_size is array"),
    ({"device": "gpu"}, ValueError, "device is 'gpu'; expected 'cpu', 'cuda' or 'cuda:N'"),
    ({"device": 0}, TypeError, "device is 0"),
]
LINEAR = [
    ({"V": None}, TypeError, "V is None"),
    ({"V": 1.0}, ValueError, r"V has shape \(\)"),
    ({"V": np.ones((3, 4))}, ValueError, r"V has shape \(3, 4\); expected \(\.\.\., d, d\)"),
    ({"V": np.ones((0, 0))}, ValueError, r"V has shape \(0, 0\)"),
    ({"V": huge(40_000, 40_000)}, ValueError, "d from 1 to 32768"),
    ({"V": V + np.tri(3) / 100}, ValueError, "expected a symmetric matrix"),
    ({"V": -V}, ValueError, "expected a positive definite matrix"),
    ({"b": 1.0}, ValueError, r"b has shape \(\)"),
    ({"b": b[:, None]}, ValueError, r"b has shape \(3, 1\)"),
    ({"V": V.astype(np.float32), "b": b * 1e60}, ValueError, "expected finite float32"),
    ({"V": V.astype(np.float32) * 1e-9, "b": b * 1e35}, ValueError, "theta overflows float32"),
]
GLM = [
    ({"X": np.ones(6)}, ValueError, r"X has shape \(6,\); expected \(rows, d\)"),
    ({"X": np.ones((6, 0))}, ValueError, r"X has shape \(6, 0\)"),
    ({"X": huge(10**9, 3)}, ValueError, "X would hold"),
    ({"X": (X * 1e30).astype(np.float32)}, ValueError, "curvature overflows float32"),
    ({"rewards": rewards[1:]}, ValueError, r"rewards has shape \(5,\); expected \(6,\)"),
    ({"rewards": rewards + 1.5}, ValueError, "from 0 to 1 for family 'bernoulli'"),
    ({"rewards": rewards - 2, "family": "poisson"}, ValueError, "rewards holds -"),
    ({"weights": -np.ones(6)}, ValueError, "weights holds -1; expected finite numbers of 0 or"),
    ({"weights": np.ones((6, 1))}, ValueError, r"weights has shape \(6, 1\)"),
    ({"family": "gamma"}, ValueError, "family is 'gamma'; expected one of 'gaussian'"),
    ({"family": None}, TypeError, "family is None"),
    ({"ridge": 0}, ValueError, "ridge is 0; expected a finite number above 0"),
    ({"batch_size": 0}, ValueError, "batch_size is 0"),
    ({"variance_reduction": True}, ValueError, "batch_size is None"),
    ({"variance_reduction": "yes"}, TypeError, "expected True or False"),
]
REFUSALS = {
    sample: [*SHARED, *STEPPED, *LINEAR, ({"sampler": "mala"}, ValueError, "or 'underdamped'")],
    sample_cholesky: SHARED + LINEAR,
    sample_glm: SHARED + STEPPED + GLM,
}


@pytest.mark.parametrize(
    ("sampler", "change", "error", "message"),
    [(sampler, *case) for sampler, cases in REFUSALS.items() for case in cases],
)
def test_bad_input_is_refused_with_what_was_found(sampler, change, error, message):
    with pytest.raises(error, match=message):
        sampler(**CALLS[sampler] | {"seed": 0} | change)


def test_noise_refuses_bad_sizes():
    with pytest.raises(ValueError, match="dim is 0"):
        noise(0, steps=1, chains=1, dim=0)
    with pytest.raises(ValueError, match=r"the noise would hold 1e\+27 numbers"):
        noise(0, steps=10**9, chains=10**9, dim=10**9)


def test_a_gpu_is_used_only_when_asked_for():
    class OnGpu:
        def __dlpack_device__(self):
            return 2, 0

    np.testing.assert_array_equal(
        sample(V, b, device="cpu", seed=0).theta, sample(V, b, seed=0).theta
    )
    with pytest.raises(ValueError, match="an array is on a GPU"):
        sample(V, OnGpu(), device="cpu")
    if lmcts_native.build_info()["cuda_devices"] == 0:
        for sampler in (sample, sample_glm):
            with pytest.raises(RuntimeError):
                sampler(**CALLS[sampler], device="cuda")
