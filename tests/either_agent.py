"""A `Bandit` and a `Ranker` behind one face, for what both promise about contexts."""

import io
import pickle
import zipfile

import numpy as np

import lmcts

KINDS = ["Bandit", "Ranker"]


class Either:
    """Has two actions. The first earns the reward that it is given, and the second its negative."""

    def __init__(self, kind, family="gaussian", **options):
        self.is_ranker = kind == "Ranker"
        self.actions = [{"id": "a"}, {"id": "b"}] if self.is_ranker else ["a", "b"]
        arguments = [family] if self.is_ranker else [self.actions, family]
        self.agent = getattr(lmcts, kind)(*arguments, **{"seed": 0} | options)
        self._mirror = float(family == "bernoulli")

    def teach(self, contexts, rewards, batch=False):
        """The actions take turns, by a rule that no test's contexts follow."""
        turns = np.random.default_rng([7, self.agent.observations]).integers(2, size=len(contexts))
        played = [self.actions[turn] for turn in turns]
        rewards = np.where(turns, self._mirror - np.asarray(rewards, float), rewards)
        if batch:
            self.agent.update(contexts, played, rewards)
        else:
            for row in zip(contexts, played, rewards.tolist(), strict=True):
                self.agent.update(*row)
        return self

    def means(self, contexts):
        if self.is_ranker:
            return np.array([self.agent.predict(each, self.actions)[0] for each in contexts])
        return np.array([self.agent.predict(each)["a"] for each in contexts])

    def error(self, contexts, truths):
        """The root mean square, as a share of the truths' standard deviation."""
        return np.sqrt(np.mean((self.means(contexts) - truths) ** 2)) / np.std(truths)

    def reloaded(self):
        self.agent = pickle.loads(pickle.dumps(self.agent))
        return self


def saved_contents(agent, path):
    """Every number in the agent's file, by array, and all the bytes of that and of its pickle."""
    agent.save(path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    arrays = [np.load(io.BytesIO(data)) for name, data in members.items() if name.endswith(".npy")]
    return arrays, b"".join([*members.values(), pickle.dumps(agent)])
