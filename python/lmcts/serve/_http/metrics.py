"""Prometheus metrics: the service's totals, and this machine's requests."""

import mmap
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from lmcts.serve._storage.service_totals import Totals

# Labels come only from these lists, never from a request.
ROUTES = ("rank", "reward", "activate", "other")
_CODES = ("200", "201", "204", "400", "401", "403", "404", "405", "409", "413", "500", "503")
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

_CODE_PLACES = {int(code): place for place, code in enumerate(_CODES)}
_FIRST_BUCKET = len(_CODES)
_SUM = _FIRST_BUCKET + len(_BOUNDS) + 1
_WIDTH = _SUM + 1

_COUNTERS = {
    "decisions": "Events logged.",
    "rewards": "Rewards joined to their event.",
    "late_rewards": "Rewards that came after the wait, and replaced the default.",
    "repeated_rewards": "Rewards for an event or slot that had one.",
    "unknown_rewards": "Rewards for an id that the log does not hold.",
    "refused_requests": "Requests to rank, reward or activate that got an error.",
    "learned": "Events in the stored model.",
    "not_activated": "Deferred events that were not activated in time.",
    "refused": "Events that the model refused after their wait.",
    "learned_slots": "Slots of the events that were learned.",
}
_GAUGES = {
    "waiting": "Events that are not yet learned or dropped.",
    "waiting_corrections": "Events whose late rewards are not yet learned.",
    "reward_sum": "The sum of the rewards that were learned.",
    "lag_seconds": "How long the oldest event that could be learned has waited for the learner.",
    "model_version": "How many times the model has changed.",
}


class Requests:
    """Counts in memory that forked workers share. Each has its own rows, so none needs a lock.

    The client library's own multiprocess mode maps files, and a full disk would crash it.
    """

    def __init__(self, workers: int) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * workers * len(ROUTES) * _WIDTH)).cast("d")

    def add(self, worker: int, route: str, status: int, seconds: float) -> None:
        cells, row = self._cells, (worker * len(ROUTES) + ROUTES.index(route)) * _WIDTH
        cells[row + _CODE_PLACES.get(status, _CODE_PLACES[500])] += 1
        cells[row + _FIRST_BUCKET + bisect_left(_BOUNDS, seconds)] += 1
        cells[row + _SUM] += seconds

    def collect(self) -> Iterator[Metric]:
        rows = np.array(self._cells).reshape(-1, len(ROUTES), _WIDTH).sum(axis=0)
        counts = CounterMetricFamily(
            "lmcts_requests", "Requests that this machine answered.", labels=["route", "code"]
        )
        times = HistogramMetricFamily(
            "lmcts_request_seconds", "Time to answer, with the commit.", labels=["route"]
        )
        for route, row in zip(ROUTES, rows, strict=True):
            for code, count in zip(_CODES, row, strict=False):
                if count:
                    counts.add_metric([route, code], count)
            bounds = [*map(str, _BOUNDS), "+Inf"]
            buckets = list(zip(bounds, row[_FIRST_BUCKET:_SUM].cumsum(), strict=True))
            times.add_metric([route], buckets, row[_SUM])
        yield from (counts, times)


@dataclass
class Scrape:
    """One answer to /metrics. `status` is None while the database is away."""

    requests: Requests
    status: Totals | None

    def collect(self) -> Iterator[Metric]:
        yield from self.requests.collect()
        reachable = self.status is not None
        yield GaugeMetricFamily("lmcts_database_up", "Whether the database answers.", reachable)
        if reachable:
            for name, meaning in _COUNTERS.items():
                yield CounterMetricFamily(f"lmcts_{name}", meaning, getattr(self.status, name))
            for name, meaning in _GAUGES.items():
                yield GaugeMetricFamily(f"lmcts_{name}", meaning, getattr(self.status, name))

    def text(self) -> bytes:
        return generate_latest(self)
