"""The frozen reader of format 2, which release 2 wrote. It gives the same state in format 3.

It uses nothing of the agents, so that no change to them can change what an old file means.
"""

from lmcts._core.types import State
from lmcts._saving.format_2 import dense, features, sparse


def migrate(state: State) -> State:
    """A pickle does not name its class here, so the fields tell which agent it is.

    Each reader takes an agent's whole state, and returns it with its own records replaced.
    The other agents' fields are the same in both formats.
    """
    if "rewards" in state:  # Outliers are judged by the rewards from now on.
        old = state["rewards"]
        rewards = {"range": old["range"], "costs": old.get("costs", False), "outliers": {}}
        state = state | {"rewards": rewards}
    if "schema" in state:
        return dense.bandit(features.bandit(state))
    if "warm_start" in state:
        return sparse.ranker(features.ranker(state))
    if "options" in state and "model" in state:
        return dense.lmcts(state) if "rewards" in state else sparse.sparse_lmcts(state)
    return state
