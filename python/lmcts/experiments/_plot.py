"""Regret curves. pyplot is not used, so no window opens and no global state changes."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lmcts._core.catalogue import AGENTS
from lmcts._core.types import Floats
from lmcts.experiments._statistics import standard_error
from lmcts.tables import plot_label

_POINTS = 400
_SPARE = ("#0072b2", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#7f7f7f", "#6a3d9a", "#8c564b")


def styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    """Distinct colours, a named agent's own where it is free. Langevin agents get solid lines."""
    colours: dict[str, str] = {}
    for label in labels:
        if label in AGENTS and AGENTS[label].colour not in colours.values():
            colours[label] = AGENTS[label].colour
    spare = [colour for colour in _SPARE if colour not in colours.values()] or list(_SPARE)
    for index, label in enumerate(label for label in labels if label not in colours):
        colours[label] = spare[index % len(spare)]
    return {
        label: {"color": colours[label], "linestyle": "-" if label.startswith("lmcts") else "--"}
        for label in labels
    }


def draw(axes: Any, regrets: dict[str, Floats], *, average: bool = False) -> None:
    """Each agent's mean, with a band of one standard error. The legend runs from worst to best."""
    last = next(iter(regrets.values())).shape[1]
    first = 1 + average * last // 20  # Averages over fewer rounds are mostly noise.
    rounds = np.unique(np.linspace(first, last, _POINTS).round().astype(int))
    style = styles(list(regrets))
    for agent, regret in sorted(regrets.items(), key=lambda item: -item[1][:, -1].mean()):
        curves = regret[:, rounds - 1] / (rounds if average else 1)
        mean, error = curves.mean(axis=0), standard_error(curves)
        axes.plot(rounds, mean, label=plot_label(agent), linewidth=1.5, **style[agent])
        if error is not None:
            colour = style[agent]["color"]
            axes.fill_between(rounds, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="round", ylabel="regret per round" if average else "cumulative regret")
    axes.set_xlim(0, last)
    axes.set_ylim(bottom=None if average else 0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="best", fontsize=8, frameon=False)


def regret_figure(regrets: dict[str, Floats], problem: str, extent: str) -> Figure:
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    draw(axes, regrets)
    band = "; mean ± standard error" * (len(next(iter(regrets.values()))) > 1)
    axes.set_title(f"{plot_label(problem)}: {extent}{band}", fontsize=11)
    return figure


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    figure.savefig(path, dpi=100)
