"""The players that bench/online.py times, each used as its own documentation advises.

`choose` and `update` are timed. `present` and `label`, which turn a round into what the library
takes, are not.
"""

import numpy as np
import vowpalwabbit
from bayesianbandits import (
    Arm,
    ArmFeaturizer,
    BayesianGLM,
    LaplaceApproximator,
    LipschitzContextualAgent,
    NormalInverseGammaRegressor,
    ThompsonSampling,
)

import lmcts


class Player:
    def present(self, offer):
        return (offer,)

    def label(self, offer, arm, reward):
        return offer[arm], reward


class Ours(Player):
    def __init__(self, dim, family, seed):
        agent = lmcts.LMCTS(dim, family, seed=seed)
        self.choose, self.update = agent.choose, agent.update


class OurBandit(Player):
    """It calls `decide`, which gives a probability to log, as Vowpal Wabbit's `predict` does."""

    def __init__(self, actions, family, seed, **options):
        bandit = lmcts.Bandit(range(actions), family, seed=seed, **options)
        self.decide, self.update = bandit.decide, bandit.update

    def choose(self, context):
        return self.decide(context).action

    def label(self, offer, arm, reward):
        return offer, arm, reward


class NumpyLinTS(Player):
    """Keeps a square root of V⁻¹ by Potter's rank-one update, so a round factorises nothing."""

    def __init__(self, dim, seed, temperature=0.1):
        self.root, self.mean = np.eye(dim), np.zeros(dim)
        self.rng, self.scale = np.random.default_rng(seed), temperature**0.5

    def choose(self, arms):
        noise = self.rng.standard_normal(len(self.mean))
        return (arms @ (self.mean + self.scale * (self.root @ noise))).argmax()

    def update(self, features, reward):
        whitened = features @ self.root
        gain = self.root @ whitened
        total = 1 + whitened @ whitened
        self.mean += gain * ((reward - features @ self.mean) / total)
        self.root -= (gain / (total + total**0.5))[:, None] * whitened


class _ArmRows(ArmFeaturizer):
    """The one context holds every arm's features, side by side."""

    def __init__(self, dim):
        self.dim = dim

    def transform(self, X, *, action_tokens):
        return X.reshape(-1, self.dim)[list(action_tokens)]


def _bayesian_learner(family, seed):
    if family == "gaussian":
        return NormalInverseGammaRegressor(random_state=seed)
    return BayesianGLM(approximator=LaplaceApproximator(n_iter=1), random_state=seed)


class BayesianBandits(Player):
    """Its agent for arms that share one model."""

    def __init__(self, dim, arms, family, seed):
        self.agent = LipschitzContextualAgent(
            [Arm(token, learner=None) for token in range(arms)],
            ThompsonSampling(),
            _ArmRows(dim),
            _bayesian_learner(family, seed),
            random_seed=seed,
        )

    def present(self, offer):
        return (offer.reshape(1, -1),)

    def choose(self, context):
        return self.agent.pull(context)[0]

    def label(self, offer, arm, reward):
        return offer.reshape(1, -1), arm, np.array([reward])

    def update(self, context, arm, rewards):
        self.agent.select_for_update(arm).update(context, rewards)


def _features(values):
    pairs = values.items() if isinstance(values, dict) else enumerate(values.tolist())
    return " ".join(f"f{k}={v}" if isinstance(v, str) else f"f{k}:{v:.6g}" for k, v in pairs)


class Wabbit(Player):
    """SquareCB on prepared lines of text. With `parsed`, their parsing is not timed either."""

    def __init__(self, seed, *, parsed, actions=None):
        crossed = " -q sa" if actions else ""
        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf --squarecb --quiet{crossed}")
        self.rng = np.random.default_rng(seed)
        self.parsed, self.actions = parsed, actions
        self.examples = None

    def _input(self, lines):
        if not self.parsed:
            return (lines,)
        if self.examples is not None:
            self.workspace.finish_example(self.examples)
        self.examples = self.workspace.parse(lines)
        return (self.examples,)

    def present(self, offer):
        if self.actions:
            self.shared = [f"shared |s {_features(offer)}"]
            self.lines = [f"|a action{action}" for action in range(self.actions)]
        else:
            self.shared, self.lines = [], [f"|a {_features(arm)}" for arm in offer]
        self.point = self.rng.random()
        return self._input(self.shared + self.lines)

    def choose(self, examples):
        left = self.point
        for arm, chance in enumerate(self.workspace.predict(examples)):  # noqa: B007
            left -= chance
            if left < 0:
                break
        self.chance = chance
        return arm

    def label(self, offer, arm, reward):
        self.lines[arm] = f"0:{-reward}:{self.chance} {self.lines[arm]}"
        return self._input(self.shared + self.lines)

    def update(self, examples):
        self.workspace.learn(examples)
