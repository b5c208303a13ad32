"""Carries out the paper's experiments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lmcts.experiments import _agents, _grid, _paper
from lmcts.experiments._agents import Factory
from lmcts.experiments._grid import Setting
from lmcts.experiments._paper import Budget, Panel
from lmcts.experiments._play import Outcome
from lmcts.experiments._result import Result, extent
from lmcts.experiments._run import require_room
from lmcts.experiments._runner import Runner
from lmcts.experiments._statistics import Difference
from lmcts.experiments._sweep import FIRST_SEARCH_SEED, WIDEN, Search


@dataclass(frozen=True)
class Comparison:
    """What one panel gave.

    Attributes:
        panel: Its agents and its figure.
        budget: What each agent was given.
        result: The runs on fresh seeds.
        settings: What the search chose for each agent.
        searches: Every setting's regret on the search seeds.
    """

    panel: Panel
    budget: Budget
    result: Result
    settings: dict[str, Setting]
    searches: dict[str, list[dict[str, Any]]]

    def caption(self) -> str:
        rows = self.result.options.get("rows")
        name = f"{self.result.problem} ({rows:,} rows)" if rows else self.result.problem
        return f"{name}: {extent(self.result)}\n{self.budget.steps_text(self.panel.agents)}".strip()

    def differences(self) -> dict[str, Difference]:
        """The regret of the panel's first agent, less each other agent's."""
        first, played = self.panel.agents[0], self.result.regret
        others = [agent for agent in played if agent != first] if first in played else []
        return {agent: self.result.compare(first, agent) for agent in others}

    def verdict(self) -> str:
        """Whether the first agent has less regret than every baseline, by the paired intervals."""
        if self.panel.agents[0] in self.result.diverged:
            return "no"
        baselines = [agent for agent in self.panel.agents if not agent.startswith("lmcts")]
        gaps = [gap for agent, gap in self.differences().items() if agent in baselines]
        if any(gap.low > 0 for gap in gaps):
            return "no"
        return "yes" if all(gap.high < 0 for gap in gaps) else "a tie"


def compare(runner: Runner, panel: Panel, budget: Budget, extra: Sequence[str]) -> Comparison:
    """Search each of the panel's agents, and run the best settings and `extra` on fresh seeds."""
    require_room(budget.rounds * budget.seeds * (len(panel.agents) + len(extra)))
    seeds = tuple(range(budget.seeds))
    first = max(FIRST_SEARCH_SEED, budget.seeds)
    search_seeds = tuple(range(first, first + budget.search_seeds))
    results, settings, searches, diverged = [], {}, {}, {}
    for name in dict.fromkeys((*panel.agents, *extra)):
        own = name in panel.agents
        factory = _within(budget, name) if own else _agents.factory(name)
        search = Search(runner, name, factory, budget.search_rounds, search_seeds)
        try:
            if own and search_seeds and (grid := _paper.grid(name, runner.problem, budget)):
                search.try_all(_grid.combinations(grid))
                search.widen(WIDEN)
                settings[name], result = search.confirm(budget.rounds, seeds)
            else:
                settings[name], result = {}, runner.result({name: factory}, budget.rounds, seeds)
            results.append(result)
        except FloatingPointError as error:
            diverged[name] = str(error)
        searches[name] = [trial.row() for trial in search.trials]
    merged = replace(Result.merge(*results), diverged=diverged)
    return Comparison(panel, budget, merged, settings, searches)


def time_networks(runner: Runner, budget: Budget) -> dict[str, float]:
    """Each agent's processor seconds for one run, unless it diverges."""
    factories = [_within(budget, name) for name in _paper.TIMED_AGENTS]
    with runner.endings(factories, budget.rounds, [0], "time") as played:
        runs = zip(_paper.TIMED_AGENTS, played, strict=True)
        return {name: run.cpu_seconds for name, (run,) in runs if isinstance(run, Outcome)}


def _within(budget: Budget, name: str) -> Factory:
    return partial(_agents.factory(name), **budget.options(name))
