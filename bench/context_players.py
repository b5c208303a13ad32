"""Other libraries behind `Bandit`'s `choose` and `update`, for bench/traffic.py and bakeoff.py."""

from collections import defaultdict, deque

import numpy as np


class Wabbit:
    """Vowpal Wabbit with action-dependent features. A reward r is the loss `offset` − r."""

    def __init__(self, actions, seed, flags="", offset=0):
        import vowpalwabbit

        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf --quiet -q sa {flags}")
        self.lines = [f"|a action{action}" for action in range(actions)]
        self.rng, self.offset = np.random.default_rng(seed), offset
        self.chances = defaultdict(deque)  # Of the choices whose rewards have yet to come.

    @staticmethod
    def _shared(context):
        words = []
        for place, value in enumerate(context.values()):
            if isinstance(value, str):
                words.append(f"f{place}={value.encode().hex()}")
            elif isinstance(value, np.ndarray):
                words += [f"f{place}_{k}:{number:.6g}" for k, number in enumerate(value)]
            elif value is not None:
                words.append(f"f{place}:{value:.6g}")
        return f"shared |s {' '.join(words)} always"

    def choose(self, context):
        chances = np.array(self.workspace.predict([self._shared(context), *self.lines]))
        action = min(int(np.searchsorted(chances.cumsum(), self.rng.random())), len(chances) - 1)
        self.chances[id(context), action].append(chances[action])
        return action

    def update(self, contexts, actions, rewards):
        for context, action, reward in _rows(contexts, actions, rewards):
            lines = self.lines.copy()
            chance = self.chances[id(context), action].popleft()
            lines[action] = f"0:{self.offset - reward}:{chance} {lines[action]}"
            self.workspace.learn([self._shared(context), *lines])


class BayesianBandits:
    """Thompson sampling with one regression for each action, on numbers and one-hot text."""

    def __init__(self, actions, family, seed, contexts):
        import bayesianbandits as bb

        def learner():
            if family == "gaussian":
                return bb.NormalInverseGammaRegressor()
            link = "logit" if family == "bernoulli" else "log"
            return bb.BayesianGLM(link=link, approximator=bb.LaplaceApproximator(n_iter=1))

        arms = [bb.Arm(action, learner=learner()) for action in range(actions)]
        self.agent = bb.ContextualAgent(arms, bb.ThompsonSampling(), random_seed=seed)
        texts = {item for c in contexts[:100] for item in c.items() if isinstance(item[1], str)}
        self.texts = sorted(texts)

    def _row(self, context):
        numbers = [value for value in context.values() if not isinstance(value, str)]
        flags = [context[key] == text for key, text in self.texts]
        return np.hstack([1.0, *numbers, *flags])[None]

    def choose(self, context):
        return self.agent.pull(self._row(context))[0]

    def update(self, contexts, actions, rewards):
        for context, action, reward in _rows(contexts, actions, rewards):
            self.agent.select_for_update(action).update(self._row(context), np.array([reward]))


def _rows(contexts, actions, rewards):
    if isinstance(contexts, dict):
        return [(contexts, actions, rewards)]
    return zip(contexts, actions, rewards, strict=True)
