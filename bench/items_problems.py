"""Problems whose items have features, and a loop that plays them.

A problem takes a NumPy Generator and gives a `Market`. The tests play quick versions of these.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd


@dataclass
class Market:
    """For each round: a context, the items on offer, and each one's mean and reward."""

    contexts: list
    offers: list
    means: list
    rewards: list
    family: str = "bernoulli"
    text: tuple = ()

    def without_context(self):
        return replace(self, contexts=[{}] * len(self.contexts))


def play(agent, market):
    """Each round's regret."""
    regrets = []
    for context, items, means, rewards in zip(
        market.contexts, market.offers, market.means, market.rewards, strict=True
    ):
        place = agent.choose(context, items)
        agent.update(context, items[place], float(rewards[place]))
        regrets.append(max(means) - means[place])
    return np.array(regrets)


@cache
def _table(folder, name):
    return pd.read_csv(
        folder / "items" / f"{name}.csv.gz", keep_default_na=name == "jester_ratings"
    )


def coat(rng, folder, rounds=3000):
    """A shopper and the 16 coats that they were asked to rate. Four stars or more is a click."""
    users = _table(folder, "coat_users").astype(str).to_dict("records")
    coats = _table(folder, "coat_items").astype(str).to_dict("records")
    rated = {
        user: ([coats[item] for item in rows["item"]], 1.0 * (rows.rating >= 4).to_numpy())
        for user, rows in _table(folder, "coat_random").groupby("user")
    }
    visitors = rng.integers(len(users), size=rounds)
    offers, clicks = zip(*(rated[user] for user in visitors), strict=True)
    return Market([users[user] for user in visitors], offers, clicks, clicks)


def jester(rng, folder, rounds=10_000):
    """A reader's ten gauge ratings, and 20 other jokes that they rated. Over 5 is a click."""
    table = _table(folder, "jester_ratings")
    gauge = [f"j{k}" for k in (5, 7, 8, 13, 15, 16, 17, 18, 19, 20)]
    table = table[table.drop(columns=gauge).count(axis=1) >= 20].dropna(subset=gauge)
    readers, others = table[gauge].to_dict("records"), table.drop(columns=gauge)
    jokes, ratings = [{"joke": name} for name in others], others.to_numpy()
    market = Market([], [], [], [])
    for reader in rng.integers(len(table), size=rounds):
        shown = rng.choice(np.flatnonzero(~np.isnan(ratings[reader])), 20, replace=False)
        market.contexts.append(readers[reader])
        market.offers.append([jokes[k] for k in shown])
        market.means.append(1.0 * (ratings[reader, shown] > 5))
    return replace(market, rewards=market.means)


def bibtex(rng, folder):
    """One pass over the entries' words, with the 20 commonest tags. A right tag is a click."""
    table = _table(folder, "multilabel_bibtex")
    table = table.iloc[rng.permutation(len(table))]
    tags = table.tags.str.split()
    common = tags.explode().value_counts().sort_index().nlargest(20).index
    clicks = [1.0 * common.isin(own) for own in tags]
    offers = [[{"tag": tag} for tag in common]] * len(table)
    return Market(table[["words"]].to_dict("records"), offers, clicks, clicks, text=("words",))


def routing(rng, folder):
    """One pass over the prompts' text, with four models. The reward is quality − 10 × cost."""
    table = _table(folder, "llm_pareto")
    table = table.iloc[rng.permutation(len(table))]
    quality, cost = (table.filter(like=f"{kind}:") for kind in ("reward", "cost"))
    rewards = quality.to_numpy() - 10 * cost.to_numpy()
    offers = [[{"model": name.removeprefix("reward:")} for name in quality]] * len(table)
    prompts = table[["prompt"]].to_dict("records")
    return Market(prompts, offers, rewards, rewards, "gaussian", ("prompt",))


def shop(rng, rounds=10_000, *, stock=200, offered=20, turnover=20, family="bernoulli"):
    """One product is replaced every `turnover` rounds.

    Segments like kinds, countries like brands, income offsets price, and each product has an appeal
    of its own. The other fields tell nothing.
    """
    tastes, loyalties = rng.normal(0, 0.8, (6, 8)), rng.normal(0, 0.4, (5, 15))
    of_kinds, of_brands = rng.normal(0, 0.4, 8), rng.normal(0, 0.3, 15)

    def product(number):
        kind, brand, dearness = rng.integers(8), rng.integers(15), rng.normal()
        item = {"id": f"p{number}", "kind": f"k{kind}", "brand": f"b{brand}"}
        item |= {"price": round(40 * np.exp(dearness / 2), 2), "colour": f"c{rng.integers(10)}"}
        appeal = of_kinds[kind] + of_brands[brand] - 0.3 * dearness + rng.normal(0, 0.4)
        return item, kind, brand, dearness, appeal

    products = [product(number) for number in range(stock)]
    market = Market([], [], [], [], family)
    for t in range(rounds):
        if t % turnover == 0:
            products[rng.integers(stock)] = product(stock + t)
        segment, country, wealth = rng.integers(6), rng.integers(5), rng.normal()
        context = {"segment": f"s{segment}", "country": f"n{country}", "device": f"d{t % 3}"}
        context |= {"income": 50_000 * np.exp(wealth / 2), "age": int(rng.integers(18, 80))}
        shown = [products[k] for k in rng.choice(stock, offered, replace=False)]
        items, kinds, brands, dearness, appeal = map(list, zip(*shown, strict=True))
        liking = tastes[segment, kinds] + loyalties[country, brands]
        means = liking + appeal + 0.4 * wealth * np.array(dearness) - 2.5
        if family == "bernoulli":
            means = 1 / (1 + np.exp(-means))
            market.rewards.append(1.0 * (rng.random(offered) < means))
        else:
            market.rewards.append(means + rng.normal(0, 2, offered))
        market.contexts.append(context)
        market.offers.append(items)
        market.means.append(means)
    return market


def matching(rng, rounds=5000, *, width=64, stock=500, offered=20):
    """Visitors and articles have embeddings of one model. Those that are alike click."""
    topics = rng.normal(size=(12, width))

    def embeddings(count):
        vectors = topics[rng.integers(12, size=count)] + 0.7 * rng.normal(size=(count, width))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    visitors, articles = embeddings(rounds), embeddings(stock)
    items = [{"id": f"a{k}", "about": vector} for k, vector in enumerate(articles)]
    shown = [rng.choice(stock, offered, replace=False) for _ in range(rounds)]
    alike = np.einsum("tkw,tw->tk", articles[shown], visitors)
    means = 1 / (1 + np.exp(3 - 4 * alike))
    offers = [[items[k] for k in places] for places in shown]
    clicks = 1.0 * (rng.random(means.shape) < means)
    return Market([{"likes": vector} for vector in visitors], offers, means, clicks)


def play_slates(ranker, rng, rounds=3000, *, positions=True, seen=(1.0, 0.4, 0.15)):
    """Each round's regret on pages of three slots, of which the lower are seldom seen.

    The ranker starts on the log of an old page, which always had the best items at the bottom.
    """
    rates, seen = np.linspace(0.3, 0.08, 12), np.array(seen)
    items, slots = [{"id": f"a{k}"} for k in range(len(rates))], np.arange(len(seen))

    def show(page):
        clicks = rng.random(len(page)) < rates[page] * seen
        ranker.update(None, [items[k] for k in page], clicks, position=slots if positions else None)

    for _ in range(rounds):
        show([rng.integers(6, 12), rng.integers(3, 9), rng.integers(0, 6)])
    regrets = []
    for _ in range(rounds):
        page = [decision.arm for decision in ranker.decide_slate(None, items, len(seen), floor=0)]
        show(page)
        regrets.append((rates[slots] - rates[page]) @ seen)
    return np.array(regrets)
