"""The CPU kernels against NumPy, torch, JAX and numba: float32, 100 steps, a given step size and
50 arms. Compilation is not timed. Words on the command line choose the comparisons that hold them.
"""

import os
import sys
import time
from functools import partial

import jax
import numpy as np
import torch
from scipy.linalg.blas import ssymv
from threadpoolctl import threadpool_limits

import kernels_jax
import kernels_numba
from kernels_problems import (
    STEPS,
    bernoulli_problem,
    check,
    linear_problem,
    numpy_linear,
    own_noise,
)
from lmcts_native import sample, sample_cholesky, sample_glm, set_num_threads
from timing import seconds, show


def compiled(model, draw, *problem):
    """The fastest version in JAX and in numba, once each has been checked on our noise."""
    *_, dim = draw.theta.shape
    noise = own_noise(dim, draw.theta.size // dim)
    rng = np.random.Generator(np.random.SFC64(0))
    calls = {"JAX": {}, "numba": {}}

    def check_version(theta, arm):
        check(draw, np.reshape(theta, draw.theta.shape), np.reshape(arm, np.shape(draw.arm)))

    for name, (function, arrays) in getattr(kernels_jax, model)(*problem).items():
        check_version(*jax.jit(function)(*arrays, noise))
        for generator, call in kernels_jax.drawing(function, arrays, noise.shape).items():
            calls["JAX"][f"{name}, {generator}"] = call
    for name, function in getattr(kernels_numba, model)(*problem).items():
        check_version(*function(noise))
        calls["numba"][name] = lambda f=function: f(rng.standard_normal(noise.shape, np.float32))
    rivals = {}
    for library, versions in calls.items():
        repeats, budget = (1, 0) if np.size(problem[0]) > 1_000_000 else (5, 0.01)
        taken = seconds(versions, repeats, budget, clock=time.process_time)
        # The runner-up goes on too, in case a noisy spell has hidden the best.
        for name in sorted(taken, key=taken.get)[:2]:
            rivals[f"{library}: {name}"] = versions[name]
    return rivals


def one_chain(dim):
    """Ours, and rivals that have been checked on our noise."""
    V, b, arms, step_size = linear_problem(dim)
    rng = np.random.default_rng(0)

    def ours():
        return sample(V, b, arms, steps=STEPS, step_size=step_size, seed=0)

    def loop(times_V, noise=None):
        if noise is None:
            noise = rng.standard_normal((STEPS, dim), dtype=np.float32)
        return numpy_linear(times_V, b, arms, step_size, noise)

    def folded(noise=None):
        if noise is None:
            noise = rng.standard_normal((STEPS, dim), dtype=np.float32)
        A = np.eye(dim, dtype=np.float32) - step_size * V
        theta = np.zeros_like(b)
        for push in step_size * b + (2 * step_size) ** 0.5 * noise:
            theta = A.dot(theta) + push
        return theta, arms.dot(theta).argmax()

    rivals = {
        "NumPy loop, V @ θ": partial(loop, V.__matmul__),
        "NumPy loop, θ @ V": partial(loop, V.__rmatmul__),
    }
    if dim <= 64:
        rivals["NumPy loop on a folded θ ← Aθ + c"] = folded
    else:
        rivals["The loop on BLAS's ssymv"] = partial(loop, partial(ssymv, 1.0, V.T))
    for rival in rivals.values():
        check(ours(), *rival(own_noise(dim)[:, 0]))
    if dim > 64:
        mean = sample_cholesky(V, b, temperature=0).theta
        np.testing.assert_allclose(V @ mean, b, atol=1e-3 * np.abs(b).max())
        rivals["Eigen's Cholesky (sample_cholesky)"] = lambda: sample_cholesky(V, b, arms, seed=0)
    return ours, rivals | compiled("linear", ours(), V, b, arms, step_size)


def many_chains(dim, chains):
    V, b, arms, step_size = linear_problem(dim)
    thetas = np.ones((chains, dim), dtype=np.float32)
    product = np.empty_like(thetas)

    def ours():
        return sample(V, b, arms, chains=chains, steps=STEPS, step_size=step_size, seed=0)

    def bare_products():
        for _ in range(STEPS):
            np.matmul(thetas, V, out=product)

    check(ours(), *numpy_linear(V.__rmatmul__, b, arms, step_size, own_noise(dim, chains)))
    rivals = {"NumPy's bare matrix products": bare_products}
    return ours, rivals | compiled("linear", ours(), V, b, arms, step_size)


def many_problems(dim, count):
    V, b, arms, step_size = linear_problem(dim)
    shares = np.random.default_rng(0).uniform(0.5, 1, count).astype(np.float32)
    V, b = shares[:, None, None] * V, shares[:, None] * b
    ours = partial(sample, V, b, arms, steps=STEPS, step_size=step_size, seed=0)
    return ours, compiled("linear", ours(), V, b, arms, step_size)


def bernoulli(rows, dim):
    rng = np.random.default_rng(0)
    X, rewards, arms, step_size = bernoulli_problem(rows, dim)
    scale = (2 * step_size) ** 0.5
    # The rivals get whichever order of X is faster for them, at no charge.
    columns = np.asfortranarray(X)

    def ours():
        return sample_glm(X, rewards, arms, steps=STEPS, step_size=step_size, seed=0)

    def numpy_loop(X, noise=None):
        if noise is None:
            noise = rng.standard_normal((STEPS, dim), dtype=np.float32)
        theta = np.zeros(dim, dtype=np.float32)
        for kick in scale * noise:
            gradient = (1 / (1 + np.exp(-(X @ theta))) - rewards) @ X + theta
            theta = theta - step_size * gradient + kick
        return theta, (arms @ theta).argmax()

    def torch_loop(X, noise=None):
        noise = torch.randn(STEPS, dim) if noise is None else torch.from_numpy(noise)
        features, targets = torch.from_numpy(X), torch.from_numpy(rewards)
        theta = torch.zeros(dim, requires_grad=True)
        for kick in scale * noise:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                features @ theta, targets, reduction="sum"
            )
            (gradient,) = torch.autograd.grad(loss + theta @ theta / 2, theta)
            with torch.no_grad():
                theta += kick - step_size * gradient
        return theta.detach().numpy(), (arms @ theta.detach().numpy()).argmax()

    rivals = {}
    for name, loop in {"NumPy loop": numpy_loop, "torch autograd loop": torch_loop}.items():
        for order, matrix in {"X by rows": X, "X by columns": columns}.items():
            check(ours(), *loop(matrix, own_noise(dim)[:, 0]))
            rivals[f"{name}, {order}"] = partial(loop, matrix)
    return ours, rivals | compiled("bernoulli", ours(), X, rewards, arms, step_size)


def bernoulli_chains(rows, dim, chains):
    *arrays, step_size = problem = bernoulli_problem(rows, dim)
    ours = partial(sample_glm, *arrays, chains=chains, steps=STEPS, step_size=step_size, seed=0)
    return ours, compiled("bernoulli", ours(), *problem)


def shared_pass(rows, dim, chains):
    *arrays, step_size = bernoulli_problem(rows, dim)
    call = partial(sample_glm, *arrays, step_size=step_size, seed=0)
    ours = partial(call, chains=chains, steps=STEPS)
    np.testing.assert_array_equal(ours().theta[0], call(steps=STEPS).theta)
    return ours, {"One chain that takes as many steps in all": partial(call, steps=chains * STEPS)}


def two_threads(dim, chains):
    V, b, arms, step_size = linear_problem(dim)

    def with_threads(count):
        set_num_threads(count)
        draw = sample(V, b, arms, chains=chains, steps=STEPS, step_size=step_size, seed=0)
        set_num_threads(1)
        return draw

    np.testing.assert_array_equal(with_threads(2).theta, with_threads(1).theta)
    return partial(with_threads, 2), {"One thread": partial(with_threads, 1)}


ON_ONE_CORE = {
    "One chain, d = 20": partial(one_chain, 20),
    "One chain, d = 2,048": partial(one_chain, 2048),
    "256 chains on one V, d = 256": partial(many_chains, 256, 256),
    "10,000 problems, d = 20": partial(many_problems, 20, 10_000),
    "Bernoulli, 5,000 rows, d = 20": partial(bernoulli, 5000, 20),
    "64 bernoulli chains, 5,000 rows": partial(bernoulli_chains, 5000, 20, 64),
    "64 bernoulli chains, 200,000 rows": partial(bernoulli_chains, 200_000, 20, 64),
    "32 bernoulli chains, 200,000 rows": partial(shared_pass, 200_000, 20, 32),
}
ON_TWO_CORES = {
    "256 chains, d = 256, two threads": partial(two_threads, 256, 256),
    "4,096 chains, d = 20, two threads": partial(two_threads, 20, 4096),
    "One chain, d = 2,048, two threads": partial(two_threads, 2048, None),
}


def measured(comparisons, clock):
    for work, prepare in comparisons.items():
        if sys.argv[1:] and not any(word in work for word in sys.argv[1:]):
            continue
        ours, rivals = prepare()
        slow = seconds({"": ours}, repeats=1, budget=0)[""] > 0.5
        repeats, budget = (3, 0) if slow else (21, 0.01)
        best = seconds({"": ours, **rivals}, repeats, budget, clock)
        for name in rivals:
            yield work, 1e6 * best[""], name, 1e6 * best[name], best[name] / best[""]


def main():
    set_num_threads(1)
    torch.set_num_threads(1)
    kernels_jax.start()
    with kernels_jax.one_core():
        rows = list(measured(ON_ONE_CORE, time.process_time))
    if len(os.sched_getaffinity(0)) > 1:
        rows += measured(ON_TWO_CORES, time.perf_counter)
    show("CPU kernels", ["Work", "lmcts, µs", "Against", "Its µs", "Ratio"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
