"""From a log to an agent that has learned from it."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from lmcts import tables
from lmcts._agents.adapters import Adapter, BanditAdapter
from lmcts._agents.bandit import Bandit
from lmcts._agents.ranker import Ranker
from lmcts._core import checks
from lmcts._core.types import Seed
from lmcts.offline._log import subjects
from lmcts.offline._log.log import Known, Log, Roles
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
    uniform = checks.flag("uniform", uniform)
    roles = Roles(action, reward, cost, propensity, uniform, available, items, position, slate)
    learned, rows, _ = fitted(
        log,
        replace(roles, blank_reward=blank_reward),
        tables.Options(exclude=exclude, **reading),
        start=model,
        family=family,
        max_categories=max_categories,
        seed=seed,
        progress=checks.flag("progress", progress),
        on_read=lambda rows: None,
    )
    for caution in (*rows.mended, *rows.cautions):
        warnings.warn(tables.terminal_text(caution), stacklevel=2)
    agent: Bandit[Any] | Ranker = learned.agent
    return agent


def fitted(
    source: Any,
    roles: Roles,
    options: tables.Options,
    *,
    start: Any,
    family: str | None,
    max_categories: int,
    seed: Seed,
    progress: bool,
    on_read: Callable[[Log], None],
) -> tuple[Adapter[Any], Log, int]:
    """`fit`, for the command line too: the agent, the log, and how many of its rows were new."""
    max_categories = checks.integer("max_categories", max_categories)
    model, known = None if start is None else loading.agent(start), Known()
    if model is not None:
        if family not in (None, model.family):
            raise ValueError(f"family is {family!r}; expected the model's own, {model.family!r}")
        family, known = model.family, loading.known_to(model)
        if not model.agent.observations:  # It has yet to meet its columns.
            known = replace(known, columns=None, item_columns=None)
    roles = replace(roles, subject=subjects.NONE)
    log = read_log(source, roles, family, options, known, progress=progress)
    on_read(log)
    if model is None:
        first, model = 0, fitting.new_agent(log, max_categories, 0 if seed is None else seed)
        if seed is None:
            model.forget_seed()
    else:
        loading.require_suited(model, log)
        first = loading.rows_learned(model, log, "which it would learn twice; expected later ones")
        model = _with_actions(model if seed is None else model.reseeded(seed), log)
    # In order, the agent would forget the rows from before the base rate moved.
    lesson = log.shuffled(checks.generator(0)) if log.poolable and not first else log
    fitting.fit(model, lesson, range(first, log.rows), progress=progress)
    log.cautions = lesson.cautions
    # So that these rows never judge it, and so that the service knows the items' key.
    model.note_warm_start(log.rows, log.digest(log.rows), log.key)
    return model, log, log.rows - first


def _with_actions(model: Adapter[Any], log: Log) -> Adapter[Any]:
    if not isinstance(model, BanditAdapter):
        return model
    known = Columns(model.known_actions, log.actions)
    for action in log.actions:
        if known.of(action) == len(known.names):
            model.agent.add_action(action)
    return BanditAdapter(model.agent)
