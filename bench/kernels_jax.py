"""Algorithm 1 in JAX, as one jitted scan, in each way that is the fastest for some work.

A version takes the noise for all steps, of shape (steps, chains, d). `drawing` gives it its own.
"""

import os
from contextlib import contextmanager
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np


@contextmanager
def one_core():
    """Keep this thread, and the threads that it starts, on one core. XLA has no such setting."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def start():
    """XLA sizes its thread pool when it first runs."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    with one_core():
        jnp.zeros(1).block_until_ready()


def _walk(drift, step_size, arms, noise, unroll=1):
    """`drift(theta)` is θ − η∇L(θ)."""

    def step(theta, kick):
        return drift(theta) + kick, None

    kicks = (2 * step_size) ** 0.5 * noise
    theta, _ = jax.lax.scan(step, jnp.zeros_like(noise[0]), kicks, unroll=unroll)
    return theta, (theta @ arms.T).argmax(-1)


def _linear(product, unroll, step_size, V, b, arms, noise):
    A, push = jnp.eye(V.shape[-1]) - step_size * V, step_size * b
    return _walk(lambda theta: product(A, theta) + push, step_size, arms, noise, unroll)


def linear(V, b, arms, step_size):
    """Each version, as a function and its arguments before the noise."""
    if V.ndim == 3:
        products = {
            "einsum": lambda A, theta: jnp.einsum("cij,cj->ci", A, theta),
            "multiply and sum": lambda A, theta: (A * theta[:, :, None]).sum(1),
        }
    else:
        products = {"θ @ A": lambda A, theta: theta @ A, "θ @ A.T": lambda A, theta: theta @ A.T}
    arrays = jax.device_put((V, b, arms))
    return {
        f"{name}, unrolled by {unroll}": (partial(_linear, product, unroll, step_size), arrays)
        for name, product in products.items()
        for unroll in ((1, 10) if V.size < 10_000 else (1,))
    }


def _bernoulli(by_columns, step_size, blocks, X, rewards, arms, noise):
    # The sigmoid is ½ + ½·tanh(z/2), which XLA does faster, and the constant part is summed once.
    constant = (0.5 - rewards) @ X

    def of_block(theta, block):
        if by_columns:
            return jnp.tanh(theta @ block) @ block.T
        return (block.T @ jnp.tanh(block @ theta.T)).T

    def drift(theta):
        half = theta / 2
        total, _ = jax.lax.scan(
            lambda total, block: (total + of_block(half, block), None), 0 * theta, blocks
        )
        return theta - step_size * (total / 2 + constant + theta)

    return _walk(drift, step_size, arms, noise)


def bernoulli(X, rewards, arms, step_size):
    """X is cut into blocks, so that the predictors stay in cache, and is laid out at no charge."""
    versions = {}
    for rows in sorted({min(len(X), rows) for rows in (1000, 5000, len(X))}):
        blocks = X.reshape(-1, rows, X.shape[1])
        for order, matrix in {"rows": blocks, "columns": np.ascontiguousarray(blocks.mT)}.items():
            versions[f"blocks of {rows:,} by {order}"] = (
                partial(_bernoulli, order == "columns", step_size),
                jax.device_put((matrix, X, rewards, arms)),
            )
    return versions


def drawing(function, arrays, shape):
    """A compiled call for each of JAX's two generators."""

    def run(key, *arrays):
        return function(*arrays, jax.random.normal(key, shape))

    def call(compiled, key):
        return jax.block_until_ready(compiled(key, *arrays))

    keys = {name: jax.random.key(0, impl=name) for name in ("threefry2x32", "rbg")}
    compiled = {name: jax.jit(run).lower(key, *arrays).compile() for name, key in keys.items()}
    return {name: partial(call, compiled[name], key) for name, key in keys.items()}
