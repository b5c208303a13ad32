"""The posteriors of `Ranker` and `SparseLMCTS`, as format 2 held them."""

from lmcts._core.types import State


def ranker(state: State) -> State:
    return state


def sparse_lmcts(state: State) -> State:
    return state
