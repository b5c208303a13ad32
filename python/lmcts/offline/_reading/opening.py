"""Opens a log, which is a table or another tool's events."""

from typing import Any

from lmcts import tables
from lmcts._core import checks
from lmcts._core.families import GLM_FAMILIES
from lmcts._core.progress import bar
from lmcts.offline._log.log import Known, Log, Roles
from lmcts.offline._reading.event_log import event_log
from lmcts.offline._reading.table_log import table_log


def read_log(
    source: Any,
    roles: Roles,
    family: str | None,
    options: tables.Options,
    known: Known | None = None,
    *,
    progress: bool = False,
) -> Log:
    """Every row's action, reward and propensity is checked before this returns."""
    if family is not None:
        checks.one_of("family", family, GLM_FAMILIES)
    if roles.reward is not None and roles.cost is not None:
        raise ValueError("both of reward and cost were given; expected one of the two")
    if roles.cost is not None and family == "poisson":
        raise ValueError("the family is poisson; expected gaussian or bernoulli for a cost")
    wanted = [roles.action, roles.reward, roles.cost, roles.propensity, roles.available]
    with bar("Reading", None, shown=progress, stays=False) as advance:
        opened = tables.scan(source, options, wanted)
        if isinstance(opened, tables.Table):
            log = table_log(opened, roles, family, known or Known(), advance)
        else:
            _refuse_columns(opened, roles)
            log = event_log(opened, family, advance)
    if log.has_costs:
        log.report.append("  it holds costs, which are reported as reward = -cost")
    return log


def _refuse_columns(events: tables.Events, roles: Roles) -> None:
    if given := [k for k, v in vars(roles).items() if v is not None and v is not False]:
        raise ValueError(
            f"{given[0]} was given, but {events.source} is a log with its own actions, costs and "
            f"probabilities ({events.form[0]}); expected no --{given[0]}"
        )
