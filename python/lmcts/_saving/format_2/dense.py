"""The posteriors of `Bandit` and `LMCTS`, as format 2 held them."""

from lmcts._core.types import State


def bandit(state: State) -> State:
    return state


def lmcts(state: State) -> State:
    return state
