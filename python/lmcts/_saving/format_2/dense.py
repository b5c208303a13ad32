"""The posteriors of `Bandit` and `LMCTS`, as format 2 held them."""

from lmcts._core.types import State


def bandit(state: State) -> State:
    learner = dict(state["learner"])
    if "witness" in learner:
        learner["shadow"] = learner.pop("witness")
    return state | {"learner": learner}


def lmcts(state: State) -> State:
    return state
