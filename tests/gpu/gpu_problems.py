"""Random problems, and the comparison of a GPU's draw with the CPU's."""

import numpy as np

from gpu import gpu_pretence

f32, f64 = np.float32, np.float64


def card(index):
    """One of the pretend GPUs. A real machine's own stands for them all."""
    return f"cuda:{index}" if gpu_pretence.RUNTIME else "cuda"


def linear(dim, leading=(), dtype=f32, arms=11):
    """V, whose eigenvalues lie between about 1 and 5, b and arms."""
    rng = np.random.default_rng(dim)
    factor = rng.normal(size=(*leading, dim, min(dim, 64))) / np.sqrt(max(dim, 2))
    V = np.eye(dim) + factor @ factor.swapaxes(-1, -2)
    arrays = V, rng.normal(size=(*leading, dim)), rng.normal(size=(arms, dim))
    return [array.astype(dtype) for array in arrays]


def glm(rows, dim, family="bernoulli", dtype=f32):
    """X, rewards and arms."""
    rng = np.random.default_rng(rows + dim)
    X = rng.normal(size=(rows, dim)) / np.sqrt(dim)
    predictor = X @ rng.normal(size=dim)
    rewards = {
        "gaussian": lambda: predictor + rng.normal(size=rows),
        "bernoulli": lambda: rng.random(rows) < 1 / (1 + np.exp(-predictor)),
        "poisson": lambda: rng.poisson(np.exp(predictor / 2)),
    }[family]()
    return [array.astype(dtype) for array in (X, rewards, rng.normal(size=(11, dim)))]


def assert_same_draw(found, expected, arms, tolerance=None):
    # The noise is float32 in both precisions, and its last bit may differ between devices.
    tolerance = tolerance or (1e-4 if expected.theta.dtype == f32 else 5e-6)
    assert found.steps == expected.steps
    np.testing.assert_allclose(found.step_size, expected.step_size, rtol=tolerance, strict=True)
    np.testing.assert_allclose(
        found.theta,
        expected.theta,
        rtol=0,
        atol=tolerance * np.abs(expected.theta).max(),
        equal_nan=False,
        strict=True,
    )
    assert type(found.arm) is type(expected.arm)
    if arms is not None:
        # Arms that rounding could swap are equally right.
        scores = np.einsum("...nd,...d->...n", np.asarray(arms, f64), found.theta.astype(f64))
        chosen = np.take_along_axis(scores, np.asarray(found.arm)[..., None], -1)[..., 0]
        assert np.all(chosen >= scores.max(-1) - 1e-5 * np.abs(scores).max(-1))


def compare(call, *arrays, device="cuda", kernel="", tolerance=None, **options):
    """Draws on both devices. On a pretend GPU, also checks that `kernel` was launched."""
    options.setdefault("seed", 2**63 + 5)
    if gpu_pretence.RUNTIME:
        gpu_pretence.launches()
    found = call(*arrays, device=device, **options)
    if gpu_pretence.RUNTIME:
        launched = gpu_pretence.launches()
        assert any(all(word in job for word in kernel.split()) for job in launched), launched
    arms = arrays[2] if len(arrays) > 2 else None
    assert_same_draw(found, call(*arrays, **options), arms, tolerance)
    return found
