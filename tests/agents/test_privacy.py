"""A saved `Bandit` or `Ranker` holds no one person's exact numbers or rare text."""

import numpy as np
import pytest

import lmcts
from either_agent import KINDS, Either, saved_contents
from lmcts import PlainLMCTS
from lmcts.baselines import GLMTSL, LinTS

pytestmark = pytest.mark.filterwarnings("ignore:context column .* holds both")

PLACES = {
    "number": lambda secret, row: {"salary": secret},
    "negative": lambda secret, row: {"debt": -secret},
    "nested": lambda secret, row: {"user": [{"salary": secret}]},
    "vector": lambda secret, row: {"pay": [row % 3, secret]},
    "bag": lambda secret, row: {"pay": [secret] * (1 + row % 3)},
    "often missing": lambda secret, row: {"salary": secret if row % 2 else None, "x": 1},
    "rare": lambda secret, row: {"salary": secret} if row % 97 == 5 else {"x": row % 2},
    "outlier": lambda secret, row: {"age": secret if row % 41 == 9 else row % 60},
    "array": lambda secret, row: np.array([secret, row % 2]),
}


def salaries(count, seed=0):
    """With odd cents, so that none is round by chance."""
    rng = np.random.default_rng(seed)
    return rng.integers(20_000, 120_000, count) + rng.choice([0.17, 0.37, 0.63, 0.83], count)


def readable(secrets, arrays):
    """Those that an array holds to its own precision, as they are or measured from the first."""
    origins = [0, secrets[0], -secrets[0]]
    wanted = np.concatenate([sign * secrets - origin for sign in (1, -1) for origin in origins])
    wanted = wanted[(np.abs(wanted - wanted.round()) > 0.1) & (np.abs(wanted) > 10_000)]
    found = np.zeros(len(wanted), bool)
    for array in (array for array in arrays if array.dtype.kind == "f" and array.size):
        numbers, slack = np.sort(array, None).astype(float), 0.004 if array.itemsize < 8 else 1e-6
        above = np.searchsorted(numbers, wanted - slack).clip(max=len(numbers) - 1)
        found |= np.abs(numbers[above] - wanted) <= slack
    return wanted[found]


def taught(agent, contexts, batch=False):
    return agent.teach(contexts, np.random.default_rng(1).integers(2, size=len(contexts)), batch)


@pytest.mark.parametrize("rows", [1, 2, 7, 300])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_no_number_can_be_read_back(kind, place, rows, tmp_path):
    secrets = salaries(rows)
    contexts = [PLACES[place](secret, row) for row, secret in enumerate(secrets.tolist())]
    agent = taught(Either(kind, "bernoulli"), contexts)
    assert not len(readable(secrets, saved_contents(agent.agent, tmp_path / "a")[0]))


@pytest.mark.parametrize("order", ["shuffled", "sorted", "returning"])
@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_nor_in_any_order_or_batches(kind, batch, order, tmp_path):
    secrets = salaries(400)
    secrets = {"sorted": np.sort(secrets), "returning": secrets[:20].repeat(20)}.get(order, secrets)
    agent = taught(Either(kind), [{"salary": secret} for secret in secrets.tolist()], batch)
    assert not len(readable(secrets, saved_contents(agent.agent, tmp_path / "a")[0]))


@pytest.mark.parametrize("model", [PlainLMCTS, LinTS, GLMTSL])
def test_nor_with_another_model(model, tmp_path):
    secrets = salaries(60)
    agent = Either("Bandit", "gaussian" if model is LinTS else "bernoulli", model=model)
    taught(agent, [{"salary": secret} for secret in secrets.tolist()], batch=True)
    assert not len(readable(secrets, saved_contents(agent.agent, tmp_path / "a")[0]))


def test_the_search_finds_the_numbers_that_a_given_ridge_takes_as_they_are(tmp_path):
    secrets = salaries(60)
    agent = taught(Either("Bandit", "bernoulli", ridge=1), [{"salary": s} for s in secrets])
    assert len(readable(secrets, saved_contents(agent.agent, tmp_path / "a")[0])) > 10


@pytest.mark.parametrize("rows", [10, 400])
@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_no_reward_can_be_read_back(kind, batch, rows, tmp_path):
    secrets, contexts = salaries(rows), [{"x": row % 17} for row in range(rows)]
    agent = Either(kind).teach(contexts, secrets, batch).agent
    assert not len(readable(secrets, saved_contents(agent, tmp_path / "a")[0]))


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_nor_can_a_shops_orders_or_its_visitors_salaries(kind, batch, tmp_path):
    pay, orders, shop = salaries(400), salaries(100, 1), Either(kind, "auto")
    contexts, rewards = [{"salary": each} for each in pay], np.zeros(400)
    rewards[3::4] = orders
    for rows in [slice(None)] if batch else range(400):
        shop.agent.update(contexts[rows], shop.actions[0], rewards[rows])
    arrays = saved_contents(shop.agent, tmp_path / "a")[0]
    assert not len(readable(pay, arrays))
    assert not len(readable(orders, arrays))


def test_an_items_numbers_are_rounded_too(tmp_path):
    ranker, secrets = Either("Ranker").agent, salaries(200)
    ranker.update(None, [{"salary": secret} for secret in secrets], np.arange(200) % 2)
    assert not len(readable(secrets, saved_contents(ranker, tmp_path / "a")[0]))


TEXTS = {
    "value": lambda text: {"email": text},
    "tag": lambda text: {"emails": [text] * 9},
    "key": lambda text: {"contacts": {text: 1}},
    "key of text": lambda text: {text: "x"},
    "key of a bag": lambda text: {"c": [{text: 1}, {text: 2}]},
    "word": lambda text: {"note": f"write to {text}"},
}


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("place", TEXTS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_rare_text_can_be_read_back(kind, place, repeats, tmp_path):
    people = [f"person{number}@example.com" for number in range(60) for _ in range(repeats)]
    contexts = [TEXTS[place](person) | {"plan": "free"} for person in people]
    agent = Either(kind, text=["note"]).agent
    agent.update(contexts, {} if kind == "Ranker" else "a", np.arange(len(people)) % 2, 50)
    contents = saved_contents(agent, tmp_path / "a")[1]
    assert b"plan" in contents
    assert b"person" not in contents


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_file_leaves_unnamed_is_still_known_and_gets_its_name_back(kind, tmp_path):
    contexts = [{"plan": "free"}] * 20 + [{"plan": "gold", "coupon": 3.0 + k} for k in range(3)]
    one, other = (Either(kind).teach(contexts, [0] * 20 + [1, 2, 3]) for _ in "ab")
    assert b"coupon" not in saved_contents(other.reloaded().agent, tmp_path / "a")[1]
    for agent in (one, other):
        agent.teach(contexts[-3:], [1, 2, 3])
    assert one.means(contexts).tolist() == other.means(contexts).tolist()
    assert b"coupon" in saved_contents(other.agent, tmp_path / "a")[1]


@pytest.mark.parametrize("batch", [False, True])
def test_a_network_keeps_no_exact_reward_but_one_that_came_alone_and_first(batch, tmp_path):
    pytest.importorskip("torch")
    secrets, contexts = salaries(100), [{"x": row % 17} for row in range(100)]
    agent = Either("Bandit", "gaussian", model=lmcts.NeuralLMCTS).teach(contexts, secrets, batch)
    found = readable(secrets, saved_contents(agent.agent, tmp_path / "a")[0])
    assert set(abs(found)) <= (set() if batch else {secrets[0]})
