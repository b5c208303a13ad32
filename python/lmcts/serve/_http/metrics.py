"""Prometheus metrics: each loop's totals, and this machine's requests."""

import mmap
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from lmcts.serve._settings import DEFAULT_LOOP
from lmcts.serve._storage.totals import Totals

# Labels come only from these lists and the loops' names, never from a request.
ROUTES = ("rank", "reward", "activate", "other")
_CODES = (200, 201, 204, 308, 400, 401, 403, 404, 405, 409, 413, 500, 503)
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)

_FIRST_BUCKET = len(_CODES)
_SUM = _FIRST_BUCKET + len(_BOUNDS) + 1
_WIDTH = _SUM + 1

_COUNTERS = {
    "decisions": "Events logged.",
    "rewards": "Rewards joined to their event.",
    "late_rewards": "Rewards that came after the wait, and replaced the default.",
    "repeated_rewards": "Rewards for an event or slot that had one.",
    "unknown_rewards": "Rewards for an id that the log does not hold.",
    "refused_requests": "Requests other than GET that got an error.",
    "learned": "Events that the model has learned.",
    "not_activated": "Deferred events that were not activated in time.",
    "refused": "Events that the model refused, or that were rolled back or erased unlearned.",
    "rolled_back": "Events that a rollback discarded.",
    "erased_events": "Events that were deleted with their subject.",
    "learned_slots": "Slots of the events that were learned.",
    "lift.control.events": "Events of the control group whose wait has ended.",
    "lift.treated.events": "Events that the model decided whose wait has ended.",
}
_GAUGES = {
    "waiting": "Events that are not yet learned or dropped.",
    "waiting_corrections": "Events whose late rewards are not yet learned.",
    "reward_sum": "The sum of the rewards that were learned.",
    "lag_seconds": "How long the oldest event that could be learned has waited for the learner.",
    "model_version": "How many times the model has changed.",
    "paused": "Whether learning is paused.",
    "items": "Items in the catalogue.",
    "lift.control.mean": "The control group's mean reward.",
    "lift.treated.mean": "The mean reward of the events that the model decided.",
    "lift.difference": "The model's mean reward less the control group's.",
    "lift.low": "The lower end of that difference's 95% confidence sequence.",
    "lift.high": "Its upper end.",
}


class Requests:
    """A loop's counts, in memory that forked workers share. Each has its own rows, and no lock.

    The client library's own multiprocess mode maps files, and a full disk would crash it.
    """

    def __init__(self, workers: int) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * workers * len(ROUTES) * _WIDTH)).cast("d")

    def add(self, worker: int, route: str, status: int, seconds: float) -> None:
        cells, row = self._cells, (worker * len(ROUTES) + ROUTES.index(route)) * _WIDTH
        cells[row + _CODES.index(status)] += 1
        cells[row + _FIRST_BUCKET + bisect_left(_BOUNDS, seconds)] += 1
        cells[row + _SUM] += seconds

    def report(self, counts: Metric, times: Metric, of_loop: dict[str, str]) -> None:
        rows = np.array(self._cells).reshape(-1, len(ROUTES), _WIDTH).sum(axis=0)
        for route, row in zip(ROUTES, rows, strict=True):
            labels = of_loop | {"route": route}
            for code, count in zip(_CODES, row, strict=False):
                if count:
                    counts.add_sample(f"{counts.name}_total", labels | {"code": str(code)}, count)
            within = row[_FIRST_BUCKET:_SUM].cumsum()
            for bound, count in zip([*_BOUNDS, "+Inf"], within, strict=True):
                times.add_sample(f"{times.name}_bucket", labels | {"le": str(bound)}, count)
            times.add_sample(f"{times.name}_count", labels, within[-1])
            times.add_sample(f"{times.name}_sum", labels, row[_SUM])


@dataclass
class Scrape:
    """One answer to /metrics. `totals` is empty while the database is away."""

    requests: dict[str, Requests]
    totals: dict[str, Totals]

    def collect(self) -> Iterator[Metric]:
        counts = Metric("lmcts_requests", "Requests that this machine answered.", "counter")
        times = Metric("lmcts_request_seconds", "Time to answer, with the commit.", "histogram")
        for loop, requests in self.requests.items():
            requests.report(counts, times, _label(loop))
        is_up = GaugeMetricFamily("lmcts_database_up", "Whether it answers.", bool(self.totals))
        yield from (counts, times, is_up)
        for kind, suffix, meanings in (("counter", "_total", _COUNTERS), ("gauge", "", _GAUGES)):
            for path, meaning in meanings.items():
                metric = Metric(f"lmcts_{path.replace('.', '_')}", meaning, kind)
                for loop, totals in self.totals.items():
                    if (value := attrgetter(path)(totals)) is not None:
                        metric.add_sample(metric.name + suffix, _label(loop), value)
                yield metric


def _label(loop: str) -> dict[str, str]:
    return {} if loop == DEFAULT_LOOP else {"loop": loop}
