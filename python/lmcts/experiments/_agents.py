"""The factories that the names of agents stand for."""

import hashlib
import inspect
import math
import re
import sys
import tokenize
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

from lmcts._agents.bandit import Bandit
from lmcts._core.catalogue import AGENTS, Grid
from lmcts.problems import Problem, _options

Factory: TypeAlias = Callable[..., Any]
"""`factory(problem, seed, **options)` gives an `Agent`, or for a table a `ContextAgent`."""

DEFAULT_AGENTS = ("lmcts", "lmcts-linear", "lmcts-neural")
"""This library's own, which promise to need no tuning."""

IN_A_FILE = re.compile(r"(.+\.py):(\w+)(?::(.*))?", re.DOTALL)


def default(problem: Problem) -> str:
    return "lmcts-sparse" if problem.name == "sparse-clicks" else "lmcts"


def factories(agents: object) -> dict[str, Factory]:
    """By label, from one name, several, or a dict from labels to names or factories."""
    if isinstance(agents, str):
        agents = [agents]
    if isinstance(agents, Mapping):
        labelled = list(agents.items())
    else:
        labelled = [(a, a) for a in agents] if isinstance(agents, Iterable) else [(None, agents)]
    if not all(isinstance(label, str) for label, _ in labelled):
        raise TypeError(f"agents is {agents!r}; expected names, or a dict from labels to factories")
    if not labelled:
        raise ValueError("agents is empty; expected at least one")
    return {label: factory(agent) for label, agent in labelled}


def factory(agent: object) -> Factory:
    """For a callable, or for "NAME" or "FILE.py:FUNCTION", each with optional ":OPTION=VALUE,…"."""
    if callable(agent):
        return agent
    if not isinstance(agent, str):
        raise TypeError(f"agent is {agent!r}; expected a name, or a factory(problem, seed)")
    name, _, written = agent.partition(":")
    if name in AGENTS:
        return partial(_build, name, **_options.parse("agent", written))
    if not (found := IN_A_FILE.fullmatch(agent)):
        raise ValueError(
            f"agent is {agent!r}; expected FILE.py:FUNCTION or one of {', '.join(AGENTS)}"
        )
    path, function, written = found.groups("")
    with tokenize.open(path) as file:
        source = file.read()
    _function(path, source, function)
    return partial(_from_source, path, source, function, **_options.parse("agent", written))


def grid(agent: object, problem: Problem) -> Grid:
    """A named agent's own grid, less the options that its name sets."""
    name, _, written = agent.partition(":") if isinstance(agent, str) else ("", "", "")
    if name not in AGENTS:
        raise ValueError("grid is missing; expected one, since only named agents have their own")
    whole = neural().grid(name, problem) if AGENTS[name].neural else AGENTS[name].grid
    return {k: v for k, v in whole.items() if k not in _options.parse("agent", written)}


def try_out(made: Factory, problem: Problem) -> None:
    """Make a named agent once, so that a wrong option stops everything before the first run."""
    if isinstance(made, partial) and made.func is _build:
        made(problem, 0)


def neural() -> Any:
    """The module that sets networks up, which loads torch."""
    return import_module("lmcts.experiments._neural")


def _build(name: str, problem: Problem, seed: int, /, **options: Any) -> Any:
    sparse = name == "lmcts-sparse"
    if sparse and problem.actions is not None:
        raise ValueError(f"lmcts-sparse takes arms, and {problem.name} is a table; use lmcts")
    if not sparse and default(problem) == "lmcts-sparse":
        raise ValueError(f"{name} takes dense arms, and {problem.name} has none; use lmcts-sparse")
    if problem.actions is not None and name not in DEFAULT_AGENTS:
        # A Bandit clips outlying rewards unless it is given a range. The papers' methods clip none.
        options = {"reward_range": (-math.inf, math.inf)} | options
    if AGENTS[name].neural:
        return neural().make(name, problem, seed, **options)
    model = AGENTS[name].load()
    known = [key for key in inspect.signature(model).parameters if key not in ("dim", "seed")]
    in_bandit = [] if problem.actions is None else ["reward_range"]
    _options.require_known(name, options, dict.fromkeys(known + in_bandit))
    options = {"family": problem.family, **AGENTS[name].options} | options
    if problem.actions is None:
        return model(problem.dim, seed=seed, **options)
    return Bandit(problem.actions, model=model, seed=seed, **AGENTS[name].in_bandit, **options)


def _from_source(
    path: str, source: str, function: str, problem: Problem, seed: int, /, **options: Any
) -> Any:
    """The text travels with the factory, so workers need no copy and a sweep notices an edit."""
    return _function(path, source, function)(problem, seed, **options)


def _function(path: str, source: str, function: str) -> Any:
    name = f"lmcts_agent_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    if not callable(found := getattr(sys.modules[name], function, None)):
        raise ValueError(f"{path} has no {function!r}; expected a function of (problem, seed)")
    return found
