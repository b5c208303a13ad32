"""Vowpal Wabbit behind `Bandit`'s `choose` and `update`, for bench/bakeoff.py."""

import numpy as np


class Wabbit:
    """Vowpal Wabbit with action-dependent features. Each choice is learned before the next."""

    def __init__(self, actions, seed, flags=""):
        import vowpalwabbit

        self.workspace = vowpalwabbit.Workspace(f"--cb_explore_adf --quiet -q sa {flags}")
        self.lines = [f"|a action{action}" for action in range(actions)]
        self.rng = np.random.default_rng(seed)

    @staticmethod
    def _shared(context):
        words = []
        for place, value in enumerate(context.values()):
            if isinstance(value, str):
                words.append(f"f{place}={value.encode().hex()}")
            elif value is not None:
                words.append(f"f{place}:{value:.6g}")
        return f"shared |s {' '.join(words)} always"

    def choose(self, context):
        chances = np.array(self.workspace.predict([self._shared(context), *self.lines]))
        action = min(int(np.searchsorted(chances.cumsum(), self.rng.random())), len(chances) - 1)
        self.chance = chances[action]
        return action

    def update(self, context, action, reward):
        lines = self.lines.copy()
        lines[action] = f"0:{-reward}:{self.chance} {lines[action]}"
        self.workspace.learn([self._shared(context), *lines])
