"""Effective samples a second of `sampler="mala"` and of BlackJAX's NUTS, in float32 on one core.

Each end of one of our chains is one independent sample, and our time is a whole call at the
defaults, with the search for the mode and the pilot. NUTS is timed after its compilation and its
warm-up, which starts at the mode with the right metric, and the best of its versions counts.
Its sample size is that of the worst coordinate.
"""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import kernels_jax
from kernels_problems import bernoulli_problem
from lmcts_native import sample_glm, set_num_threads
from timing import seconds, show

SAMPLES = 1600


def log_density(X, rewards, family):
    """With the gradient written out, on X by columns, which is faster than JAX's own gradient."""
    columns, rewards = jnp.asarray(np.ascontiguousarray(X.T)), jnp.asarray(rewards)

    def value_and_gradient(theta):
        z = theta @ columns
        if family == "poisson":
            cumulant = mean = jnp.exp(z)
        else:
            odds = jnp.exp(-jnp.abs(z))
            cumulant = jnp.maximum(z, 0) + jnp.log(1 + odds)
            mean = jnp.where(z > 0, 1, odds) / (1 + odds)
        value = (rewards * z - cumulant).sum() - theta @ theta / 2
        return value, columns @ (rewards - mean) - theta

    density = jax.custom_vjp(lambda theta: value_and_gradient(theta)[0])
    density.defvjp(value_and_gradient, lambda gradient, scale: (scale * gradient,))
    return density


def nuts_versions(blackjax, density, mode, covariance):
    """Compiled calls that return (chains, draws, d), for one chain and for several at once."""
    warm_up = blackjax.window_adaptation(
        blackjax.nuts,
        density,
        is_mass_matrix_diagonal=False,
        initial_inverse_mass_matrix=jnp.asarray(covariance, jnp.float32),
    )
    (start, settings), _ = warm_up.run(jax.random.key(0), jnp.asarray(mode), num_steps=1000)
    step = blackjax.nuts(density, **settings).step

    def advance(state, key):
        state, _ = step(key, state)
        return state, state.position

    def chain(keys):
        return jax.lax.scan(advance, start, keys)[1]

    alone, together = jax.jit(chain), jax.jit(jax.vmap(chain))
    keys = jax.random.split(jax.random.key(1), SAMPLES)
    return {
        "one chain": lambda: np.asarray(alone(keys))[None],
        "16 chains at once": lambda: np.asarray(together(keys.reshape(16, -1))),
    }


def check_agreement(ours, theirs):
    """Whitened by our draws, theirs have mean 0 and variance 1, within their sampling error."""
    factor = np.linalg.cholesky(np.cov(ours.T))
    white = np.linalg.solve(factor, (theirs.reshape(-1, len(factor)) - ours.mean(0)).T)
    np.testing.assert_allclose(white.mean(1), 0, atol=0.2)
    np.testing.assert_allclose(white.std(1), 1, atol=0.2)


def compare(X, rewards, family):
    import blackjax  # This starts XLA, which `main` has to do first.

    ours = partial(sample_glm, X, rewards, family=family, sampler="mala", seed=0)
    draw = ours(chains=SAMPLES)
    mode, covariance = ours(temperature=0).theta, np.cov(draw.theta.T)
    versions = nuts_versions(blackjax, log_density(X, rewards, family), mode, covariance)
    draws = {name: call() for name, call in versions.items()}
    sizes = {name: float(blackjax.ess(each).min()) for name, each in draws.items()}
    calls = {"": partial(ours, chains=SAMPLES), **versions}
    taken = seconds(calls, repeats=9, budget=0, clock=time.process_time)
    best = max(versions, key=lambda name: sizes[name] / taken[name])
    check_agreement(draw.theta, draws[best])
    rate, rival = SAMPLES / taken[""], sizes[best] / taken[best]
    return draw.steps, draw.acceptance, rate, best, rival, rate / rival


def problems():
    X, clicks, arms, _ = bernoulli_problem(5000, 20)
    yield "Bernoulli, 5,000 rows, d = 20", X, clicks, "bernoulli"
    yield "Bernoulli, 200 rows, d = 20", X[:200], clicks[:200], "bernoulli"
    counts = np.random.default_rng(0).poisson(np.exp(X @ arms[0])).astype(np.float32)
    yield "Poisson, 5,000 rows, d = 20", X, counts, "poisson"


def main():
    set_num_threads(1)
    kernels_jax.start()
    with kernels_jax.one_core():
        rows = [(name, *compare(*problem)) for name, *problem in problems()]
    header = ["Posterior", "Steps", "Acceptance", "lmcts", "Best NUTS", "Its rate", "Ratio"]
    show("Effective samples a second", header, rows)


if __name__ == "__main__":
    main()
