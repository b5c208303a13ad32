"""The columns of `Bandit` and `Ranker`, as format 2 held them."""

from lmcts._core.types import State


def bandit(state: State) -> State:
    return state


def ranker(state: State) -> State:
    return state
