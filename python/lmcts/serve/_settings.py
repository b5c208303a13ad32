"""What the operator sets, checked before anything starts."""

import math
from dataclasses import dataclass, field

from lmcts._core import checks

AGGREGATIONS = ("earliest", "sum")


@dataclass(frozen=True)
class Settings:
    """The flags of `lmcts serve` that outlive its start, and the key."""

    workers: int
    reward_wait: float
    default_reward: float
    reward_range: tuple[float, float] | None
    reward_aggregation: str
    floor: float
    retention_days: float
    key: str = field(repr=False)

    def __post_init__(self) -> None:
        largest = checks.MAX_MAGNITUDE
        low, high = self.reward_range or (-largest, largest)
        _require("--workers", self.workers, 1 <= self.workers <= 256, "1 to 256")
        _require("--reward-wait", self.reward_wait, 0 < self.reward_wait < math.inf, "over 0")
        _require(
            "--reward-range",
            f"{low:g} {high:g}",
            -largest <= low < high <= largest,
            f"LOW below HIGH, both within ±{largest:g}",
        )
        _require(
            "--default-reward",
            self.default_reward,
            low <= self.default_reward <= high,
            f"{low:g} to {high:g}" + ", which --reward-range sets" * bool(self.reward_range),
        )
        _require(
            "--reward-aggregation",
            repr(self.reward_aggregation),
            self.reward_aggregation in AGGREGATIONS,
            " or ".join(AGGREGATIONS),
        )
        _require("--floor", self.floor, 0 <= self.floor <= 1, "0 to 1")
        _require("--retention-days", self.retention_days, self.retention_days > 0, "over 0, or inf")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ValueError("LMCTS_API_KEY cannot be sent in a header; expected printable ASCII")


def _require(flag: str, found: object, holds: bool, expected: str) -> None:
    if not holds:
        raise ValueError(f"{flag} is {found}; expected {expected}")
