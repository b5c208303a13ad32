"""How near `LMCTS`'s bernoulli and poisson draws come to the posterior, on real features.

The truth is Hamiltonian Monte Carlo, whose own error here is about 0.02 standard deviations. Each
row's linear predictor is compared, at a temperature of 0.4.
"""

import itertools

import numpy as np
from scipy.special import expit

import lmcts
from timing import show

ROWS, DRAWS, CHAINS, TEMPERATURE = 2000, 4000, 16, 0.4
MEAN = {"bernoulli": expit, "poisson": np.exp}
CUMULANT = {"bernoulli": lambda z: np.logaddexp(0, z), "poisson": np.exp}


def table(name, action):
    rounds = lmcts.problems.get(name).generate(np.random.default_rng(0))
    contexts, _, rewards = map(np.array, zip(*itertools.islice(rounds, ROWS), strict=True))
    return np.column_stack([contexts / 2, np.ones(ROWS)]), rewards[:, action]


def laplace(X, rewards, family):
    """The mode, by Newton's method with bounded steps, and a square root of the covariance."""
    theta = np.zeros(X.shape[1])
    for _ in range(200):
        mean = MEAN[family](X @ theta)
        variance = mean * (1 - mean) if family == "bernoulli" else mean
        hessian = X.T @ (variance[:, None] * X) + np.eye(len(theta))
        step = np.linalg.solve(hessian, (rewards - mean) @ X - theta)
        theta = theta + step / max(1, np.abs(X @ step).max() / 2)
        if np.abs(step).max() < 1e-8:
            return theta, np.linalg.cholesky(TEMPERATURE * np.linalg.inv(hessian))
    raise AssertionError("Newton's method has not converged")


def hamiltonian(X, rewards, family, mode, root, rng):
    def energy(position):
        theta = mode + position @ root.T
        z = np.minimum(theta @ X.T, 100)
        loss = (CUMULANT[family](z) - rewards * z).sum(axis=1) + (theta**2).sum(axis=1) / 2
        return loss / TEMPERATURE, ((MEAN[family](z) - rewards) @ X + theta) @ root / TEMPERATURE

    position, draws, accepted = np.zeros((CHAINS, len(mode))), [], []
    for _ in range(30 + DRAWS // CHAINS):
        momentum, step = rng.normal(size=position.shape), rng.uniform(0.1, 0.3)
        proposal, (potential, gradient) = position, energy(position)
        before = potential + (momentum**2).sum(axis=1) / 2
        for _ in range(8):
            momentum = momentum - step / 2 * gradient
            proposal = proposal + step * momentum
            potential, gradient = energy(proposal)
            momentum = momentum - step / 2 * gradient
        accepted.append(
            -rng.exponential(size=CHAINS) < before - potential - (momentum**2).sum(1) / 2
        )
        position = np.where(accepted[-1][:, None], proposal, position)
        draws.append(mode + position @ root.T)
    assert np.mean(accepted) > 0.5
    return np.concatenate(draws[30:])


def compare(name, action, family):
    X, rewards = table(name, action)
    mode, root = laplace(X, rewards, family)
    truth = hamiltonian(X, rewards, family, mode, root, np.random.default_rng(0)) @ X.T
    agent = lmcts.LMCTS(X.shape[1], family, ridge=1, intercept=False, seed=0)
    for row, reward in zip(X, rewards, strict=True):
        agent.update(row, reward)
    ours = agent.sample(DRAWS, temperature=TEMPERATURE) @ X.T

    def worst_error(means):
        return float(np.abs((means - truth.mean(axis=0)) / truth.std(axis=0)).max())

    widths = ours.std(axis=0) / truth.std(axis=0)
    scaled = (ours - ours.mean(axis=0)) / ours.std(axis=0)
    correlations = (scaled[1:] * scaled[:-1]).mean(axis=0)
    return [
        f"{name}, class {action + 1}, {family}",
        f"{worst_error(X @ mode):.2f}",
        f"{worst_error(ours.mean(axis=0)):.2f}",
        f"{widths.min():.2f} to {widths.max():.2f}",
        f"{np.median(correlations):.2f}, {correlations.max():.2f}",
    ]


if __name__ == "__main__":
    cases = [("shuttle", 0, "bernoulli"), ("shuttle", 3, "bernoulli"), ("shuttle", 4, "poisson")]
    cases += [("covertype", 2, "bernoulli"), ("mushroom", 0, "bernoulli")]
    header = ["Posterior", "Laplace's error", "Our error", "Our width", "Correlation: median, most"]
    show("Worst row's error, in standard deviations", header, [compare(*case) for case in cases])
