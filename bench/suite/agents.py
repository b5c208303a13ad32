"""`Bandit` and `Ranker` as players. They are told nothing but which columns hold free text."""

import json

import lmcts


class _Agent:
    def __init__(self, traffic):
        self.traffic, self.contexts = traffic, traffic.contexts
        self.recorded = traffic.rewards.copy()
        for row, reward in traffic.bad_rewards.items():
            self.recorded[row] = reward

    def learn(self, rounds, actions):
        rewards = self.recorded[rounds, actions].tolist()
        played = [self.played[action] for action in actions.tolist()]
        rows = [self.contexts[t] for t in rounds.tolist()], played, rewards
        for _ in range(self.traffic.copies):
            self.agent.update(*(rows if len(rounds) > 1 else [part[0] for part in rows]))


class Bandit(_Agent):
    def __init__(self, traffic, **options):
        super().__init__(traffic)
        self.played = range(traffic.actions)
        self.agent = lmcts.Bandit(self.played, text=traffic.text, **options)

    def choose(self, start, stop, offer):
        among = offer.tolist() if len(offer) < len(self.played) else None
        asked = self.contexts[start:stop] if stop - start > 1 else self.contexts[start]
        return self.agent.choose(asked, among=among)


class Ranker(_Agent):
    def __init__(self, traffic, **options):
        super().__init__(traffic)
        self.played = [{"id": f"item {k}"} | item for k, item in enumerate(traffic.items)]
        self.agent = lmcts.Ranker(text=traffic.text, **options)

    def choose(self, start, stop, offer):
        items = [self.played[action] for action in offer.tolist()]
        return offer[[self.agent.choose(c, items) for c in self.contexts[start:stop]]]


def agent(description, traffic, seed):
    """From "Bandit" or "Ranker:discount=1:family=known". A known family is bernoulli for clicks."""
    name, *settings = description.split(":")
    options = {key: _value(text) for key, text in (each.split("=") for each in settings)}
    if options.get("family") == "known":
        options["family"] = "bernoulli" if traffic.binary else "gaussian"
    return {"Bandit": Bandit, "Ranker": Ranker}[name](traffic, seed=seed, **options)


def _value(text):
    try:
        return json.loads(text)
    except ValueError:
        return text
