"""The families of problem. Each draws its sizes, rates, scales and noise from the seed."""

from families import change, columns, exploration, rewards, set_aside, trades  # noqa: F401
from families.parts import FAMILIES

__all__ = ["FAMILIES"]
