"""One interface to `Bandit` and `Ranker`, for the offline tools and the service."""

from typing import Any

from lmcts._agents.adapters.bandit import BanditAdapter
from lmcts._agents.adapters.base import Adapter
from lmcts._agents.adapters.ranker import RankerAdapter
from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker

__all__ = ["Adapter", "BanditAdapter", "RankerAdapter", "adapt", "is_adaptable"]


def is_adaptable(agent: object) -> bool:
    return isinstance(agent, Bandit | Ranker)


def adapt(agent: Bandit[Any] | Ranker) -> Adapter[Any]:
    return RankerAdapter(agent) if isinstance(agent, Ranker) else BanditAdapter(agent)
