"""Bandit problems whose regret can be counted: simulations, named data sets and your tables."""

from lmcts._core.public import publish
from lmcts.problems._names import get
from lmcts.problems._protocol import Problem

__all__ = ["Problem", "get"]

publish(__name__, Problem)
