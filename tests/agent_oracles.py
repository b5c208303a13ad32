"""What the dense agents' posteriors should be, worked out in NumPy alone."""

import numpy as np
from scipy.optimize import minimize

CUMULANT = {"bernoulli": lambda z: np.logaddexp(0, z), "poisson": np.exp}
MEAN = {"bernoulli": lambda z: np.exp(-np.logaddexp(0, -z)), "poisson": np.exp}
VARIANCE = {"bernoulli": lambda mean: mean * (1 - mean), "poisson": lambda mean: mean}


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def linear_rows(rows, dim, seed=0, noise=0.5):
    """Correlated features, and rewards linear in them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, dim)) + 0.7 * rng.normal(size=(rows, 1)) + 0.3
    return X, X @ rng.normal(size=dim) / np.sqrt(dim) + 1 + noise * rng.normal(size=rows)


def rewards_for(family, predictors, rng):
    if family == "gaussian":
        return predictors + 0.5 * rng.normal(size=np.shape(predictors))
    means = MEAN[family](predictors)
    return 1.0 * (rng.binomial(1, means) if family == "bernoulli" else rng.poisson(means))


def ridge_posterior(X, rewards, weights, ridge):
    V = ridge * np.eye(X.shape[1]) + X.T @ (weights[:, None] * X)
    return np.linalg.solve(V, X.T @ (weights * rewards)), np.linalg.inv(V)


def default_posterior(X, rewards, variances):
    """Under the documented prior, given its variances: mean and covariance, the intercept last."""
    two_valued = np.array([len(set(column)) == 2 for column in X.T])
    ranges = np.where(two_valued, np.ptp(X, axis=0), 2 * X.std(axis=0))
    A, centre, noise = with_ones(X), with_ones(X).mean(axis=0), rewards.var()
    for _ in range(
        100
    ):  # The prior is in units of the rewards' variance, and the loss in the noise's.
        ratio = min(1, noise / rewards.var())
        precision, level = np.diag([*(ratio * ranges**2 / variances), 0]), ratio / 2
        V = A.T @ A + precision + level * np.outer(centre, centre)
        mean = np.linalg.solve(V, A.T @ rewards + level * rewards.mean() * centre)
        twice_loss = np.sum((A @ mean - rewards) ** 2) + mean @ precision @ mean
        twice_loss += level * (centre @ mean - rewards.mean()) ** 2
        noise = (2 * rewards.var() + twice_loss) / (2 + len(X))
    return mean, np.linalg.inv(V) * noise


def glm_loss(thetas, X, rewards, weights, family, ridge):
    z = thetas @ X.T
    return (CUMULANT[family](z) - rewards * z) @ weights + ridge * np.sum(thetas**2, axis=-1) / 2


def laplace(X, rewards, weights, family, ridge):
    def gradient(theta):
        return (weights * (MEAN[family](X @ theta) - rewards)) @ X + ridge * theta

    def hessian(theta):
        curvature = weights * VARIANCE[family](MEAN[family](X @ theta))
        return X.T @ (curvature[:, None] * X) + ridge * np.eye(len(theta))

    mode = minimize(
        lambda theta: glm_loss(theta, X, rewards, weights, family, ridge),
        np.zeros(X.shape[1]),
        jac=gradient,
        hess=hessian,
        method="trust-exact",
    ).x
    return mode, np.linalg.inv(hessian(mode))


def quadrature(X, rewards, weights, family, ridge, temperature=1.0, reach=14):
    """The mean and covariance of a two-dimensional posterior, on a grid around its mode."""
    mode, covariance = laplace(X, rewards, weights, family, ridge)
    axis = np.linspace(-reach, reach, 71)
    unit = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    grid = mode + unit @ np.linalg.cholesky(temperature * covariance).T
    with np.errstate(over="ignore"):
        loss = glm_loss(grid, X, rewards, weights, family, ridge)
    mass = np.exp((loss.min() - loss) / temperature)
    assert mass[np.abs(unit).max(axis=1) == reach].sum() < 1e-4 * mass.sum()
    return np.average(grid, axis=0, weights=mass), np.cov(grid.T, aweights=mass, bias=True)


def errors(found, expected):
    """How far a mean is off, in standard deviations, and a standard deviation, as a fraction.

    Both are for the worst direction.
    """
    whiten = np.linalg.inv(np.linalg.cholesky(expected[1]))
    widths = np.sqrt(np.linalg.eigvalsh(whiten @ found[1] @ whiten.T))
    return np.linalg.norm(whiten @ (found[0] - expected[0])), np.abs(widths - 1).max()


def moments(draws):
    return draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))


def assert_draws_match(draws, expected, slack=0.0):
    """Within the sampling error of nearly independent draws, plus `slack`."""
    count, dim = draws.shape
    mean_error, width_error = errors(moments(draws), expected)
    allowed = 1.15 * (np.sqrt(dim) + 3.5) / np.sqrt(count) + slack
    assert mean_error < allowed
    assert width_error < allowed


def play(agent, rounds, seed, family="gaussian", dim=4):
    """The choices of an agent over arms, in a world that `seed` fixes."""
    rng = np.random.default_rng(seed)
    choices = []
    for _ in range(rounds):
        arms = rng.normal(size=(6, dim))
        rewards = rewards_for(family, arms @ np.linspace(-0.2, 0.3, dim), rng)
        choices.append(agent.choose(arms))
        agent.update(arms[choices[-1]], rewards[choices[-1]])
    return choices


def serve(bandit, rounds, seed, family="gaussian"):
    """The choices of a `Bandit` on dicts with text and missing values."""
    rng = np.random.default_rng(seed)
    choices = []
    for _ in range(rounds):
        age, plan = rng.uniform(18, 80), rng.integers(3)
        context = {"age": age if rng.random() > 0.1 else None, "plan": ["a", "b", "c"][plan]}
        rewards = rewards_for(family, np.array([age / 50 - 1, plan - 1, 0.2]), rng)
        choices.append(bandit.choose(context))
        bandit.update(context, choices[-1], rewards[bandit.actions.index(choices[-1])])
    return choices
