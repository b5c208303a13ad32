"""The problems that the kernels' benchmarks share, and Algorithm 1 in NumPy."""

import numpy as np

from lmcts_native import noise, sample

STEPS = 100


def unit_arms(rng, count, dim):
    arms = rng.standard_normal((count, dim), dtype=np.float32)
    return arms / np.linalg.norm(arms, axis=1, keepdims=True)


def linear_problem(dim):
    """V and b after 1,000 rounds, 50 arms, and Algorithm 1's default step size."""
    rng = np.random.default_rng(0)
    played, arms = unit_arms(rng, 1000, dim), unit_arms(rng, 50, dim)
    V = np.eye(dim, dtype=np.float32) + played.T @ played
    b = (played @ arms[0] + rng.standard_normal(1000, dtype=np.float32) / 2) @ played
    return V, b, arms, sample(V, b, sampler="langevin", steps=1).step_size


def bernoulli_problem(rows, dim):
    """X, clicks, 50 arms, and Algorithm 1's default step size."""
    rng = np.random.default_rng(0)
    X, arms = unit_arms(rng, rows, dim), unit_arms(rng, 50, dim)
    rewards = (rng.random(rows) < 1 / (1 + np.exp(-X @ arms[0]))).astype(np.float32)
    return X, rewards, arms, 0.5 / float(np.linalg.eigvalsh(X.T @ X)[-1] / 4 + 1)


def own_noise(dim, chains=1):
    """The noise that the kernels use with seed 0."""
    return noise(0, steps=STEPS, chains=chains, dim=dim).astype(np.float32)


def numpy_linear(times_V, b, arms, step_size, noise):
    theta = np.zeros_like(noise[0])
    for kick in (2 * step_size) ** 0.5 * noise:
        theta = theta - step_size * (times_V(theta) - b) + kick
    return theta, (theta @ arms.T).argmax(-1)


def check(draw, theta, arm):
    """A rival given the same noise must reach the same draw."""
    np.testing.assert_allclose(draw.theta, theta, atol=1e-4 * np.abs(theta).max(), equal_nan=False)
    assert np.mean(draw.arm == arm) > 0.99
