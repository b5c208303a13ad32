"""From a log to an agent that has learned from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lmcts import tables
from lmcts._agents.adapters import Adapter, BanditAdapter
from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker
from lmcts._core import checks
from lmcts._core.types import Seed
from lmcts.offline._log import subjects
from lmcts.offline._log.log import LOGGER, Known, Log, Roles
from lmcts.offline._policy import fitting, loading
from lmcts.offline._policy.fixed_actions import Columns
from lmcts.offline._reading.opening import read_log


def fit(
    log: Any,
    *,
    action: str | int | None = None,
    reward: str | int | None = None,
    cost: str | int | None = None,
    propensity: str | int | None = None,
    available: str | int | None = None,
    items: Any = None,
    position: str | int | None = None,
    slate: str | int | None = None,
    uniform: bool = False,
    blank_reward: str | None = None,
    model: Any = None,
    family: str | None = None,
    max_categories: int = fitting.MAX_CATEGORIES,
    seed: Seed = None,
    exclude: Sequence[str | int] = (),
    progress: bool = False,
    **reading: Any,
) -> Bandit[Any] | Ranker:
    """A `Bandit`, or with items a `Ranker`, that has learned from a log.

    The log and its columns are given as to `evaluate`, but fitting needs no propensities. Cautions,
    and any rows or cells that the reader skipped, are issued as warnings.

    Args:
        log: As for `evaluate`, like the arguments that are not listed here.
        model: An agent, or the path of a saved one, of which a copy goes on learning. It keeps its
            settings and its columns, and gains any new actions. Where the log starts with the one
            that it was last fitted on, those rows are passed over.
        seed: Makes every load of the agent choose alike. With None a new agent takes a new random
            stream on each load, and `model` stays as it was.

    Raises:
        ValueError: The log cannot be read, or does not suit `model`.
    """
    roles = Roles(
        action=action,
        reward=reward,
        cost=cost,
        propensity=propensity,
        uniform=uniform,
        available=available,
        items=items,
        position=position,
        slate=slate,
        blank_reward=blank_reward,
        subject=subjects.NONE,
    )
    max_categories = checks.integer("max_categories", max_categories)
    model, known = None if model is None else loading.agent(model), Known()
    if model is not None:
        if family not in (None, model.family):
            raise ValueError(f"family is {family!r}; expected the model's own, {model.family!r}")
        family, known = model.family, loading.known_to(model)
        if not model.agent.observations:  # It has yet to meet its columns.
            known = replace(known, columns=None, item_columns=None)
    options = tables.Options(exclude=exclude, **reading)
    read = read_log(
        log, roles, family, options, known, learned=True, judged=False, progress=progress
    )
    LOGGER.info("\n".join(read.report))
    if model is None:
        first, model = 0, fitting.new_agent(read, max_categories, 0 if seed is None else seed)
        if seed is None:
            model.forget_seed()
    else:
        loading.require_suited(model, read)
        first = loading.rows_learned(model, read, "which it would learn twice; expected later ones")
        model = _with_actions(model if seed is None else model.reseeded(seed), read)
    # In order, the agent would forget the rows from before the base rate moved.
    lesson = read.shuffled(checks.generator(0)) if read.poolable and not first else read
    fitting.fit(model, lesson, range(first, read.rows), progress=progress)
    # So that these rows never judge it, and so that the service knows the items' key.
    model.note_warm_start(read.rows, read.digest(read.rows), read.key)
    for caution in read.cautions:
        LOGGER.info(tables.terminal_text(f"Caution: {caution}."))
    read.warn(read.cautions)
    agent: Bandit[Any] | Ranker = model.agent
    return agent


def _with_actions(model: Adapter[Any], log: Log) -> Adapter[Any]:
    if not isinstance(model, BanditAdapter):
        return model
    known = Columns(model.known_actions, log.actions)
    for action in log.actions:
        if known.of(action) == len(known.names):
            model.agent.add_action(action)
    return BanditAdapter(model.agent)
