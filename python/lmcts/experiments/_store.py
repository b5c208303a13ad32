"""Keeps each finished run in a file named by what it depends on, so that a sweep resumes."""

import inspect
import pickle
import zipfile
import zlib
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from lmcts._core.atomic import replacing
from lmcts.experiments._play import Ending, Feedback, Job, Outcome
from lmcts.problems import Problem

_DATA = (int, float, str, tuple, list, dict, np.ndarray, np.generic)


def _hash(value: object) -> str:
    import joblib

    return str(joblib.hash(value))


def _identity(value: Any, depth: int = 6) -> Any:
    """What sets a factory apart: its code and the values bound to it, in any process alike."""
    inner = partial(_identity, depth=depth - 1)
    if not depth:
        return None
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, dict):
        return [(repr(key), inner(value[key])) for key in sorted(value, key=repr)]
    if isinstance(value, list | tuple):
        return [_identity(item, depth) for item in value]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, inner(value.co_consts)
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        data = [item for item in used if isinstance(item, _DATA)]
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__, cells, data])
    if isinstance(value, type):
        return value.__module__, value.__qualname__
    try:
        return _hash(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(value)


def _problem_identity(problem: Problem) -> Any:
    """Its attributes, and its first rounds, which also show a change to its code."""
    first = [_identity(each) for each in islice(problem.generate(np.random.default_rng(0)), 8)]
    state = {k: v for k, v in getattr(problem, "__dict__", {}).items() if k != "report"}
    return problem.name, problem.family, first, _identity(state)


class Store:
    """The runs of one problem and one kind of feedback, in a folder that others may share."""

    def __init__(self, folder: Path, problem: Problem, feedback: Feedback) -> None:
        self._folder = folder
        self._folder.mkdir(parents=True, exist_ok=True)
        self._problem = _hash((version("lmcts"), _problem_identity(problem), vars(feedback)))
        self._names: dict[int, tuple[object, str]] = {}

    def load(self, job: Job) -> Ending | None:
        """None if the run has not finished, or its file is damaged."""
        try:
            with self._path(job).open("rb") as file, np.load(file) as kept:
                if "diverged" in kept:
                    return FloatingPointError(str(kept["diverged"]))
                return Outcome(kept["regret"], float(kept["seconds"]), float(kept["cpu_seconds"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            return None

    def save(self, job: Job, ending: Ending) -> None:
        arrays: Any = vars(ending) if isinstance(ending, Outcome) else {"diverged": str(ending)}
        with replacing(self._path(job)) as file:
            np.savez_compressed(file, **arrays)

    def _path(self, job: Job) -> Path:
        call = partial(job.factory)  # Nested partials become one.
        options = {option: self._name(value) for option, value in call.keywords.items()}
        name = _hash((self._problem, [*map(self._name, (call.func, *call.args))], options))
        return self._folder / f"{name}-{job.rounds}-{job.seed}.npz"

    def _name(self, part: object) -> str:
        """Found once, since running a factory may change the values that it uses."""
        if id(part) not in self._names:
            self._names[id(part)] = part, repr(_identity(part))
        return self._names[id(part)][1]
