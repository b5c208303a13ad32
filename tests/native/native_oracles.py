"""Float64 NumPy versions of the samplers, and the problems that the tests share."""

import os
import subprocess
import sys

import numpy as np
from scipy import stats
from scipy.special import expit, softmax

from lmcts_native import noise

DTYPES = [np.float32, np.float64]
FAMILIES = ["gaussian", "bernoulli", "poisson"]
MEANS = {"gaussian": lambda z: z, "bernoulli": expit, "poisson": np.exp}
CUMULANTS = {
    "gaussian": lambda z: z * z / 2,
    "bernoulli": lambda z: np.logaddexp(0, z),
    "poisson": np.exp,
}
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


def with_spectrum(eigenvalues, seed=0):
    """A matrix with these eigenvalues and random eigenvectors."""
    dim = len(eigenvalues)
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(dim, dim)))[0]
    V = (basis * eigenvalues) @ basis.T
    return (V + V.T) / 2


def linear_problem(dim, dtype=np.float64, leading=(), seed=0):
    """V with eigenvalues from 1 to about 5, and b."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(*leading, min(dim, 40), dim)) / np.sqrt(dim)
    V = np.eye(dim) + rows.mT @ rows
    return V.astype(dtype), rng.normal(size=(*leading, dim)).astype(dtype)


def glm_problem(family, rows, dim, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, dim)) / np.sqrt(dim)
    mean = MEANS[family](X @ rng.normal(size=dim) / 2)
    draws = {
        "gaussian": rng.normal,
        "bernoulli": lambda p: rng.binomial(1, p),
        "poisson": rng.poisson,
    }
    return X.astype(dtype), draws[family](mean).astype(dtype)


def replay(gradient, start, *, steps, step_size, temperature, seed, sampler="langevin", tuned=0.8):
    """Algorithm 1 from `start` (..., d), where `gradient(theta, step)` is that of all chains.

    An underdamped chain is tuned for curvatures from this share of the highest.
    """
    theta = np.array(start, dtype=np.float64)
    dim = theta.shape[-1]
    noises = noise(seed, steps=steps, chains=theta.size // dim, dim=dim).reshape(-1, *theta.shape)
    if sampler == "langevin":
        for step, epsilon in enumerate(noises):
            kick = np.sqrt(2 * step_size * temperature) * epsilon
            theta = theta - step_size * gradient(theta, step) + kick
        return theta
    high = 1.15 / (2 * step_size)
    low = tuned * high
    alpha = 4 / (high**0.5 + low**0.5) ** 2
    beta = ((high**0.5 - low**0.5) / (high**0.5 + low**0.5)) ** 2
    before, last_epsilon = theta, 0
    for step, epsilon in enumerate(noises):
        kick = np.sqrt(alpha * (1 - beta) * temperature / 2) * (epsilon + last_epsilon)
        after = theta - alpha * gradient(theta, step) + beta * (theta - before) + kick
        theta, before, last_epsilon = after, theta, epsilon
    return theta


def replay_linear(V, b, start, **schedule):
    V = np.asarray(V, dtype=np.float64)
    return replay(lambda theta, _: (V @ theta[..., None])[..., 0] - b, start, **schedule)


def philox(seed, chain, step, block):
    """Philox4x32-10 in Python's integers."""
    mask = 2**32 - 1
    words, key = [block, step, chain & mask, chain >> 32], [seed & mask, seed >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [
            (second >> 32) ^ words[1] ^ key[0],
            second & mask,
            (first >> 32) ^ words[3] ^ key[1],
            first & mask,
        ]
        key = [(key[0] + 0x9E3779B9) & mask, (key[1] + 0xBB67AE85) & mask]
    return words


def replay_glm(
    X,
    rewards,
    start,
    *,
    family,
    ridge,
    weights,
    prior_mean=0.0,
    offset=0.0,
    batch_size=None,
    variance_reduction=False,
    **run,
):
    """`start` has shape (chains, d)."""
    X, rows, anchors = X.astype(np.float64), len(X), {}
    offset = np.broadcast_to(offset, rows)

    def over(picked, theta):
        residuals = MEANS[family](X[picked] @ theta + offset[picked]) - rewards[picked]
        return (weights[picked] * residuals) @ X[picked]

    def estimate(chain, theta, step):
        if batch_size is None:
            return over(slice(None), theta)
        blocks = [philox(run["seed"], chain, step, 2**31 + k) for k in range(-(-batch_size // 4))]
        picked = [word * rows >> 32 for block in blocks for word in block][:batch_size]
        if not variance_reduction:
            return rows / batch_size * over(picked, theta)
        if step % -(-rows // batch_size) == 0:
            anchors[chain] = theta
        change = over(picked, theta) - over(picked, anchors[chain])
        return over(slice(None), anchors[chain]) + rows / batch_size * change

    def gradient(thetas, step):
        of_rows = np.array([estimate(*each, step) for each in enumerate(thetas)])
        return of_rows + ridge * (thetas - prior_mean)

    return replay(gradient, start, **run)


def assert_close(found, expected, dtype):
    scale = max(1.0, np.abs(expected).max())
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


def assert_moments(draws, mean, covariance, slack=0.0):
    """Whitened, the draws' means and covariances are within 4.5 standard errors, plus `slack`."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    error = 4.5 / np.sqrt(len(draws))
    assert np.abs(white.mean(axis=1)).max() < error + slack
    assert np.abs(np.cov(white) - np.eye(len(mean))).max() < np.sqrt(2) * error + slack


def loss(
    thetas, X, rewards, family, ridge=1.0, prior_mean=0.0, offset=0.0, weights=None, temperature=1.0
):
    z = thetas @ np.asarray(X, float).T + offset
    with np.errstate(over="ignore"):
        rows = CUMULANTS[family](z) - rewards * z
    rows = rows.sum(-1) if weights is None else rows @ weights
    return (rows + (ridge * (thetas - prior_mean) ** 2).sum(-1) / 2) / temperature


def moments(points, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    return np.average(points, 0, weights), np.atleast_2d(np.cov(points.T, aweights=weights, ddof=0))


def quadrature(draws, X, rewards, reach=16, **model):
    """The draws only place the grid, whose edges, `reach` deviations out, must hold no mass."""
    dim = draws.shape[1]
    axis = np.linspace(-reach, reach, {1: 4001, 2: 401 if reach == 16 else 10 * reach + 1}[dim])
    grid = np.stack(np.meshgrid(*[axis] * dim), axis=-1).reshape(-1, dim)
    points = draws.mean(0) + grid @ np.linalg.cholesky(np.atleast_2d(np.cov(draws.T))).T
    losses = loss(points, X, np.asarray(rewards), **model)
    assert losses[np.abs(grid).max(1) == reach].min() > losses.min() + 12
    return moments(points, -losses)


def assert_within(draws, mean, covariance, deviations):
    """The mean and the spread, in every direction."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert np.linalg.norm(white.mean(axis=1)) < deviations
    assert np.abs(np.linalg.eigvalsh(np.atleast_2d(np.cov(white))) ** 0.5 - 1).max() < deviations


def with_intercept(column):
    return np.column_stack([np.ones(len(column)), column])


def importance_moments(draws, count, X, rewards, **model):
    """The draws only shape the proposal, which is wider than they are and has heavier tails."""
    factor = np.linalg.cholesky(np.cov(draws.T))
    proposal = stats.multivariate_t(np.zeros(len(factor)), df=20, seed=0)
    white = proposal.rvs(count)
    points = draws.mean(0) + white @ factor.T
    losses = [loss(part, X, rewards, **model) for part in np.array_split(points, count // 100)]
    log_weights = -np.concatenate(losses) - proposal.logpdf(white)
    weights = softmax(log_weights)
    return *moments(points, log_weights), 1 / (weights @ weights)


def run_python(*arguments, **variables):
    """The output of a new interpreter, which must succeed, with these variables set or unset."""
    environment = {
        name: value for name, value in (os.environ | variables).items() if value is not None
    }
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
