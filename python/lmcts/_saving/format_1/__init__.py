"""The frozen reader of format 1, which release 1 wrote. It gives the same state in format 2.

It uses nothing of the agents, so that no change to them can change what an old file means.
"""

from lmcts._core.types import State
from lmcts._saving.format_1 import dense, encoder, sparse

_NO_REWARDS: State = {"range": None, "rows": 0, "ends": [], "warned": []}


def migrate(state: State) -> State:
    """The other agents' fields are the same in both formats."""
    if "encoder" in state:
        return _bandit(state)
    if "posterior" in state:
        return state | dense.migrate(state["posterior"]) | {"rewards": _NO_REWARDS}
    if "tables" in state:
        return state | {"model": sparse.migrate(state["tables"], state["seed"])}
    return state


def _bandit(state: State) -> State:
    heads = state["heads"]
    if "arrays" in heads:
        learner = dense.migrate(heads) | {"curves": False}
    elif "copies" in heads:
        learner = heads | {"observations": state["observations"]}
    else:
        learner = heads | {"outputs": list(range(heads["count"]))}
    return state | {
        "actions": {"names": state["names"], "on_offer": state["active"].tolist()},
        "schema": encoder.migrate(state["encoder"], state["observations"]),
        "learner": learner,
        "rewards": _NO_REWARDS,
    }
