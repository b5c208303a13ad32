"""The default draws: how right they are, their steps, and a continued chain against Cholesky."""

import time

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from threadpoolctl import threadpool_limits

from kernels_problems import unit_arms
from lmcts_native import sample, sample_cholesky, sample_glm, set_num_threads
from timing import show

CUMULANTS = {"bernoulli": lambda z: np.logaddexp(0, z), "poisson": np.exp}


def with_spectrum(eigenvalues, rng):
    basis = np.linalg.qr(rng.standard_normal((len(eigenvalues), len(eigenvalues))))[0]
    V = (basis * eigenvalues) @ basis.T
    return (V + V.T) / 2


def errors(draws, mean, precision):
    """The mean's error in standard deviations, and the variance's relative one. Each is taken in
    its worst direction, so sampling error adds to it."""
    white = (draws - mean) @ np.linalg.cholesky(precision)
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(white.T)))
    return float(np.linalg.norm(white.mean(axis=0))), float(np.abs(variances - 1).max())


def gaussian_draws(dim=5, chains=400_000):
    rng = np.random.default_rng(0)
    for condition in 10, 1000, 100_000:
        V, b = with_spectrum(np.geomspace(1, condition, dim), rng), rng.standard_normal(dim)
        draw = sample(V, b, chains=chains, seed=0)
        mean_error, variance_error = errors(draw.theta, np.linalg.solve(V, b), V)
        exact = errors(sample_cholesky(V, b, chains=chains, seed=1).theta, np.linalg.solve(V, b), V)
        continued = sample(V, b, start=sample(V, b, seed=0), seed=1)
        yield condition, draw.steps, continued.steps, mean_error, variance_error, exact[1]


def quadrature(X, rewards, family, centre, spread):
    axis = np.linspace(-12, 12, 241)
    points = centre + np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2) * spread
    z = points @ X.T
    loss = (CUMULANTS[family](z) - rewards * z).sum(axis=1) + (points**2).sum(axis=1) / 2
    weights = np.exp(loss.min() - loss)
    return np.average(points, 0, weights), np.linalg.inv(np.cov(points.T, aweights=weights, ddof=0))


def glm_draws(chains=50_000):
    rng = np.random.default_rng(0)
    for family, rows, level in [
        (family, *case) for family in CUMULANTS for case in [(10, -1), (300, -4)]
    ]:
        X = np.column_stack([np.ones(rows), 2 * rng.standard_normal(rows)])
        rate = np.exp(level + X[:, 1] / 2)
        rewards = rng.poisson(rate) if family == "poisson" else rng.random(rows) < rate / (1 + rate)
        for sampler in "auto", "underdamped":
            draw = sample_glm(X, rewards, family=family, sampler=sampler, chains=chains, seed=0)
            exact = quadrature(X, rewards, family, draw.theta.mean(axis=0), draw.theta.std(axis=0))
            mean_error, variance_error = errors(draw.theta, *exact)
            spread_error = 1 - (1 - variance_error) ** 0.5
            yield family, rows, sampler, draw.steps, mean_error, spread_error


def minibatch_draws(rows=2000, dim=5, chains=20_000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, dim), dtype=np.float32)
    z = X @ rng.standard_normal(dim) / 4
    for family, rewards in {
        "gaussian": rng.normal(z),
        "bernoulli": rng.random(rows) < 1 / (1 + np.exp(-z)),
        "poisson": rng.poisson(np.exp(z)),
    }.items():
        model = {"family": family, "chains": chains}
        exact = sample_glm(X, rewards, sampler="mala", seed=1, **model | {"chains": 100_000}).theta
        moments = exact.mean(axis=0), np.linalg.inv(np.cov(exact.T))
        for sampler in "auto", "underdamped":
            draw = sample_glm(X, rewards, sampler=sampler, batch_size=32, seed=0, **model)
            yield family, sampler, draw.steps, *errors(draw.theta, *moments)


def continued_chain(dim, dtype, rounds=100, turns=7):
    """V has a condition number of 10, and the trace of 1,000 unit rows and a prior. Every round
    adds one such row to V and b, outside the timing. The best turn's mean time counts."""
    rng = np.random.default_rng(0)
    spectrum = np.linspace(1, 10, dim) * (1 + 1000 / dim / 5.5)
    first_V = with_spectrum(spectrum, rng).astype(dtype)
    arms, rows = (unit_arms(rng, count, dim).astype(dtype) for count in (50, rounds))
    rewards = rows @ arms[0] + rng.standard_normal(rounds).astype(dtype)
    potrf, trsv = get_lapack_funcs("potrf", (first_V,)), get_blas_funcs("trsv", (first_V,))
    ger = get_blas_funcs("ger", (first_V,))

    def lapack(V, b, *_):
        L, _ = potrf(V.T, lower=True, clean=False)
        whitened = trsv(L, b, lower=True) + rng.standard_normal(dim, dtype=dtype)
        return (arms @ trsv(L, whitened, lower=True, trans=True)).argmax()

    calls = {
        "chain": lambda V, b, last, seed: sample(V, b, arms, start=last, seed=seed),
        "ours": lambda V, b, _, seed: sample_cholesky(V, b, arms, seed=seed),
        "lapack": lapack,
    }

    def play(call):
        V, b = first_V.copy(), first_V @ arms[0]
        last, taken, steps = sample(V, b, seed=0), 0.0, 0
        for seed, (x, reward) in enumerate(zip(rows, rewards, strict=True), 1):
            ger(1, x, x, a=V.T, overwrite_a=True)
            b += reward * x
            started = time.perf_counter()
            last = call(V, b, last, seed)
            taken += time.perf_counter() - started
            steps += getattr(last, "steps", 0)
        return 1e6 * taken / rounds, steps / rounds

    played = [{name: play(call) for name, call in calls.items()} for _ in range(turns)]
    (chain, steps), (ours, _), (theirs, _) = (min(turn[name] for turn in played) for name in calls)

    # Where nothing changes the chain takes its fewest steps, and so remembers the most.
    first = sample(first_V, np.zeros(dim), chains=4000, seed=0)
    second = sample(first_V, np.zeros(dim), start=first, seed=1)
    flattest = np.linalg.eigh(first_V)[1][:, 0]
    correlation = float(np.corrcoef(first.theta @ flattest, second.theta @ flattest)[0, 1])
    return dim, dtype.__name__, steps, chain, ours, theirs, min(ours, theirs) / chain, correlation


def main():
    header = ["κ", "Steps", "Continued", "Mean, sd", "Variance", "That of exact draws"]
    show("Errors of sample(V, b)", header, gaussian_draws())
    header = ["Family", "Rows", "Sampler", "Steps", "Mean, sd", "Spread"]
    show("Errors of sample_glm against quadrature", header, glm_draws())
    header = ["Family", "Sampler", "Steps", "Mean, sd", "Variance"]
    show("Errors with batch_size=32 on 2,000 rows, against MALA", header, minibatch_draws())
    set_num_threads(1)
    header = ["d", "Type", "Steps", "Chain", "sample_cholesky", "LAPACK", "Speed-up", "Correlation"]
    with threadpool_limits(1):
        cases = [(dim, dtype) for dtype in (np.float32, np.float64) for dim in (20, 64, 256, 1024)]
        show("µs for a draw at κ = 10", header, [continued_chain(*case) for case in cases])


if __name__ == "__main__":
    main()
