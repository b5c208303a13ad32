"""What clients and the operator are told while the database fails."""

import logging

import sqlalchemy as sa

from lmcts.serve._protocol.messages import Refusal
from lmcts.serve._storage.connections import reason

PATIENCE = 8.0
"""Seconds that a request waits for the database."""

FAILURES = (sa.exc.SQLAlchemyError, OSError)
"""What a database that is away or full raises. A timeout is an `OSError`."""

log = logging.getLogger("lmcts.serve")


def unavailable() -> Refusal:
    return Refusal(503, "ServiceUnavailable", "the database is away or full; try again")


class Outage:
    """Logs when a trouble starts and when it ends, not at each attempt."""

    def __init__(self, trouble: str) -> None:
        self._trouble = trouble
        self._reason: str | None = None

    def report(self, error: Exception) -> None:
        if reason(error) != self._reason:
            self._reason = reason(error)
            trace = None if isinstance(error, FAILURES) else error
            log.error("%s: %s", self._trouble, self._reason, exc_info=trace)

    def end(self) -> None:
        if self._reason is not None:
            self._reason = None
            log.info("recovered from: %s", self._trouble)
