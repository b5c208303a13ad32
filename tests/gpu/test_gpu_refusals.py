"""Whatever the CPU refuses, the GPU refuses in the same words."""

import re

import numpy as np
import pytest

from gpu.gpu_problems import f32, f64, glm, linear
from lmcts_native import sample, sample_glm

pytestmark = pytest.mark.usefixtures("gpu")

NUMBER = r"-?\d+\.\d+(?:e[-+]\d+)?"


def assert_refused_alike(error, call, **arguments):
    messages = []
    for device in ("cpu", "cuda"):
        with pytest.raises(error) as refusal:
            call(**{"seed": 0, "steps": 2} | arguments, device=device)
        messages.append(str(refusal.value))
    expected, found = messages
    assert re.sub(NUMBER, "#", found) == re.sub(NUMBER, "#", expected)
    numbers = [[float(number) for number in re.findall(NUMBER, text)] for text in messages]
    np.testing.assert_allclose(numbers[1], numbers[0], rtol=1e-2)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("name", ["V", "b", "arms", "start"])
def test_linear_values_must_be_finite(name, value):
    V, b, arms = linear(5, (3,))
    arrays = {"V": V, "b": b, "arms": arms, "start": b.copy()}
    arrays[name].flat[-2] = value
    assert_refused_alike(ValueError, sample, **arrays)


@pytest.mark.parametrize("dim", [11, 99])
@pytest.mark.parametrize(
    ("place", "value"), [((2, -1), 9.0), ((-1, -2), 9.0), ((-1, -1), 0.0), ((0, -1), np.nan)]
)
def test_v_must_be_symmetric_with_a_positive_diagonal(dim, place, value):
    V, b, _ = linear(dim, dtype=f64)
    V[place] = value
    assert_refused_alike(ValueError, sample, V=V, b=b)


def test_asymmetry_from_rounding_is_accepted():
    V, b, _ = linear(9)
    V[7, 2] = np.nextafter(V[7, 2], f32(9))
    assert np.isfinite(sample(V, b, steps=1, step_size=0.1, device="cuda").theta).all()


@pytest.mark.parametrize(("dim", "leading"), [(4, ()), (4, (3,)), (67, ())])
def test_a_step_just_past_the_limit_is_refused_while_values_are_finite(dim, leading):
    V, b, _ = linear(dim, leading)
    V = V + 1
    step_size = 2.1 / np.linalg.eigvalsh(V).max()
    assert_refused_alike(FloatingPointError, sample, V=V, b=b, step_size=step_size)


@pytest.mark.parametrize(
    "arguments",
    [
        {"V": [[1, 2], [2, 1]], "b": [1, 0]},
        {"V": [[1, 2], [2, 1]], "b": [1, -1], "step_size": 0.3, "steps": 30},
        {"V": f32([[1, 2], [2, 1]]), "b": [1, -1], "step_size": 0.3, "steps": 400},
        {"V": np.diag([1, 1e-9]), "b": [1, 0], "steps": None, "sampler": "langevin"},
        {"V": np.diag([1, 1e-12]), "b": [1, 0], "steps": None},
        {"V": f32(np.diag([1, 1e-8])), "b": [0, 0], "steps": None},
        {"V": f32([[1e-30]]), "b": [1e30]},
        {"V": f32([[1]]), "b": [1e30], "arms": [[1e30]]},
        {"V": np.eye(2), "b": [1, 2, 3]},
        {"V": np.eye(2), "b": [1, 2], "arms": np.zeros((0, 2))},
        {"V": np.eye(2), "b": [1, 2], "steps": 0},
        {"V": np.eye(2), "b": [1, 2], "chains": 2_000_000_000},
    ],
    ids=[
        "indefinite",
        "runs-off",
        "overflows",
        "slow",
        "slow-with-momentum",
        "unresolved",
        "large-b",
        "large-arms",
        "shape",
        "no-arms",
        "steps",
        "size",
    ],
)
def test_linear_problems_without_a_sound_draw_are_refused(arguments):
    assert_refused_alike(ValueError, sample, **arguments)


@pytest.mark.parametrize("b", [None, ["a", "b"], [1j, 2]])
def test_what_is_not_numbers_is_refused(b):
    assert_refused_alike(TypeError, sample, V=np.eye(2), b=b)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (name, np.nan)
        for name in ("X", "rewards", "weights", "arms", "start", "offset", "ridge", "prior_mean")
    ]
    + [("ridge", 0), ("rewards", 1.5), ("rewards", -1), ("weights", -1)],
)
def test_glm_values_must_be_in_range(name, value):
    X, rewards, arms = glm(70, 3)
    arrays = {"X": X, "rewards": rewards, "arms": arms, "weights": np.ones(70), "start": np.ones(3)}
    arrays |= {"offset": np.ones(70), "ridge": np.ones(3), "prior_mean": np.ones(3)}
    arrays[name].flat[-1] = value
    assert_refused_alike(ValueError, sample_glm, **arrays)


@pytest.mark.parametrize(
    "arguments",
    [
        {"family": "bernoulli", "step_size": 5.0},
        {"family": "poisson", "sampler": "langevin", "start": [12, 12], "steps": 4},
        {"family": "poisson", "sampler": "underdamped", "start": [25, 25], "steps": 4},
        {"family": "bernoulli", "sampler": "underdamped", "step_size": 0.5},
    ],
)
def test_a_diverging_glm_chain_is_refused(arguments):
    X, rewards, _ = glm(13, 2, dtype=f64)
    assert_refused_alike(FloatingPointError, sample_glm, X=X, rewards=rewards, **arguments)
