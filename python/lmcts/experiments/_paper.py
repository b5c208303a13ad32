"""The paper's experiments: which agents meet on which problem, and at what budget."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from lmcts._core.catalogue import AGENTS, Grid
from lmcts.experiments import _agents
from lmcts.problems import Problem

PAPER_STEPS = 100
TIMED_AGENTS = ("lmcts-neural-plain", "neural-ts", "lmcts-neural")

# The paper's own algorithm comes first, and this library's default form of it last.
_RIDGES = ("linucb", "lints", "eps-greedy")
_LINEAR = ("lmcts-plain", *_RIDGES, "lmcts-underdamped", "lmcts")
_GLM = ("lmcts-plain", "ucb-glm", "glm-tsl", "sgd-ts", "eps-greedy", "lmcts-underdamped", "lmcts")
_NETWORKS = ("neural-ucb", "neural-ts", "neural-linucb", "neural-eps-greedy")
_NONLINEAR = ("lmcts-neural-plain", "linucb", "lints", *_NETWORKS, "lmcts-neural")
_IMAGES = ("lmcts-neural-plain", *_NETWORKS, "lmcts-neural")
_FURTHER = (*_agents.DEFAULT_AGENTS, *_RIDGES, *_NETWORKS)

# η₀ in η₀/t, and the temperature: eight settings, as many as each baseline gets.
_PLAIN_GRID: Grid = {"step_size": [0.2, 1.0], "temperature": [0.0125, 0.05, 0.2, 0.8]}


@dataclass(frozen=True)
class Budget:
    """What every agent of a panel gets.

    Attributes:
        rounds: The length of a reported run.
        seeds: How many runs are reported.
        search_rounds: The length of a run of the grid search.
        search_seeds: How many such runs each setting gets. With none, the defaults are used.
        steps: Steps a round of `lmcts-neural-plain`. `lmcts-plain` always takes the paper's.
        baseline_steps: Steps a round of the neural baselines. Their search also tries one.
        batch_size: Rows in a step of every agent, in a panel of networks. None is their own.
        plain_batch_size: The same for `lmcts-neural-plain` alone.
    """

    rounds: int
    seeds: int
    search_rounds: int
    search_seeds: int
    steps: int = PAPER_STEPS
    baseline_steps: int = PAPER_STEPS
    batch_size: int | None = None
    plain_batch_size: int | None = None

    def resized(self, rounds: int | None, seeds: int | None, steps: int | None) -> "Budget":
        """With the sizes that are given. The search is never the larger part."""
        rounds, seeds = rounds or self.rounds, seeds or self.seeds
        return replace(
            self,
            rounds=rounds,
            seeds=seeds,
            search_rounds=min(rounds, self.search_rounds),
            search_seeds=min(seeds, self.search_seeds),
            steps=steps or self.steps,
            baseline_steps=steps or self.baseline_steps,
        )

    def options(self, agent: str) -> dict[str, Any]:
        steps: dict[str, int] = dict.fromkeys(_NETWORKS, self.baseline_steps)
        steps["lmcts-neural-plain"] = self.steps
        options = {"steps": steps[agent]} if agent in steps else {}
        rows = (agent == "lmcts-neural-plain" and self.plain_batch_size) or self.batch_size
        return options | ({"batch_size": rows} if rows else {})

    def steps_text(self, agents: Collection[str]) -> str:
        rows = f" of {self.plain_batch_size} rows" if self.plain_batch_size else ""
        either = "1 or " if self.search_seeds and self.baseline_steps > 1 else ""
        texts = {
            "lmcts-plain": f"lmcts-plain {PAPER_STEPS}",
            "lmcts-neural-plain": f"lmcts-neural-plain {self.steps}{rows}",
            "neural-ts": f"neural baselines {either}{self.baseline_steps}",
        }
        steps = f"steps of {self.batch_size} rows" if self.batch_size else "steps a round"
        return f"{steps}: {', '.join(texts[agent] for agent in texts if agent in agents)}"


FULL = Budget(rounds=10_000, seeds=10, search_rounds=10_000, search_seeds=5)
TIMED = Budget(rounds=1000, seeds=1, search_rounds=0, search_seeds=0)


@dataclass(frozen=True)
class Panel:
    """One problem of a figure. Its first agent is compared with each of the others."""

    figure: str
    agents: tuple[str, ...]
    quick: Budget
    full: Budget = FULL


_SIMULATED = Budget(rounds=10_000, seeds=40, search_rounds=3000, search_seeds=12)
# On fixed arms too little exploration shows only late and in few runs, so the search runs the full
# length, and there are more seeds.
_FIXED = Budget(rounds=10_000, seeds=100, search_rounds=10_000, search_seeds=12)
_LOGISTIC = replace(_FIXED, seeds=60, search_seeds=8)
# The neural baselines train by Adam, so they need fewer steps than the plain chain does.
_SHORT = Budget(rounds=2000, seeds=20, search_rounds=2000, search_seeds=3, baseline_steps=10)
_UPLIFT = replace(_SHORT, rounds=5000, search_rounds=5000)
_NEURAL = Budget(
    rounds=10_000,
    seeds=5,
    search_rounds=2000,
    search_seeds=1,
    steps=50,
    baseline_steps=10,
    plain_batch_size=32,
)
_CIFAR10 = Budget(
    rounds=5000, seeds=1, search_rounds=0, search_seeds=0, steps=2, baseline_steps=1, batch_size=32
)

PANELS = {
    "linear-fixed": Panel("figure1", _LINEAR, _FIXED, _FIXED),
    "linear": Panel("figure1", _LINEAR, _SIMULATED, replace(_SIMULATED, search_rounds=10_000)),
    "logistic": Panel("figure1", _GLM, _LOGISTIC, _FIXED),
    "quadratic": Panel("figure1", _NONLINEAR, _NEURAL),
    "shuttle": Panel("figure2", _NONLINEAR, _NEURAL),
    "magic": Panel("figure2", _NONLINEAR, _NEURAL),
    "mushroom": Panel("figure2", _NONLINEAR, _NEURAL),
    "covertype": Panel("figure2", _NONLINEAR, _NEURAL),
    "cifar10": Panel("figure3", _IMAGES, _CIFAR10, replace(FULL, seeds=5)),
    "wheel": Panel("further", _FURTHER, _SHORT, _SHORT),
    "mushroom-risk": Panel("further", _FURTHER, _SHORT, _SHORT),
    "uplift": Panel("further", _FURTHER, _UPLIFT, _UPLIFT),
}


def grid(agent: str, problem: Problem, budget: Budget) -> Grid:
    """The library's default agents promise to need no tuning, so they get none."""
    if agent in _agents.DEFAULT_AGENTS:
        return {}
    if AGENTS[agent].neural:
        return dict(_agents.neural().doubled_grid(agent, problem, budget.baseline_steps))
    return _PLAIN_GRID if agent == "lmcts-plain" else _agents.grid(agent, problem)
