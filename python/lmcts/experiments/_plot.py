"""Regret curves. pyplot is not used, so no window opens and no global state changes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

from lmcts._core import checks
from lmcts._core.catalogue import AGENTS
from lmcts._core.display import plot_label
from lmcts._core.types import Floats
from lmcts.experiments._agents import IN_A_FILE
from lmcts.experiments._statistics import standard_error

_POINTS = 400
_MARKS = 5
_LINE = 60

# Each colour has a marker of its own, which tells the curves apart in grey print too.
_MARKERS = {
    "#0072b2": "s",
    "#009e73": "^",
    "#e69f00": "v",
    "#cc79a7": "X",
    "#56b4e9": "D",
    "#6a3d9a": "P",
    "#8c564b": "*",
    "#d7191c": "o",
    "#000000": "d",
    "#7f7f7f": "p",
    "#a6b01e": "<",
    "#f032e6": ">",
}


def styles(labels: Sequence[str], drawn: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
    """A colour and marker for each of twelve, and then the same again with other dashes.

    A named agent has its own colour where that is free, and Langevin agents have solid lines.
    The colours that are `drawn` already are not free.
    """
    colours: dict[str, str] = {}
    for label in labels:
        if label in AGENTS and AGENTS[label].colour not in (*drawn, *colours.values()):
            colours[label] = AGENTS[label].colour
    spare = [(colour, "") for colour in _MARKERS if colour not in (*drawn, *colours.values())]
    others = cycle(spare + [(colour, dashes) for dashes in (":", "-.") for colour in _MARKERS])
    chosen = {}
    for label in labels:
        colour, dashes = (colours[label], "") if label in colours else next(others)
        dashes = dashes or ("-" if label.startswith("lmcts") else "--")
        chosen[label] = {"color": colour, "marker": _MARKERS[colour], "linestyle": dashes}
    return chosen


def _legend_label(label: str) -> str:
    """As it is if it holds valid mathematics, unless it is made from the name of a user's file."""
    if "$" in label and label.isprintable() and not IN_A_FILE.fullmatch(label):
        with suppress(ValueError):
            MathTextParser("path").parse(label)
            return f" {label}" if label.startswith("_") else label
    # Wrapped, since long labels often differ only in their last option.
    return "\n".join(plot_label(label[at : at + _LINE]) for at in range(0, len(label), _LINE))


def draw(axes: Axes, regrets: dict[str, Floats], *, average: bool = False) -> None:
    """Each agent's mean, with a band of one standard error. The legend runs from worst to best."""
    last = next(iter(regrets.values())).shape[1]
    first = 1 + average * last // 20  # Averages over fewer rounds are mostly noise.
    rounds = np.unique(np.linspace(first, last, _POINTS).round().astype(int))
    style = styles(list(regrets), [to_hex(line.get_color()) for line in axes.lines])
    gap = -(-len(rounds) // _MARKS)
    ranked = sorted(regrets.items(), key=lambda item: -item[1][:, -1].mean())
    for place, (agent, regret) in enumerate(ranked, start=1):
        curves = regret[:, rounds - 1] / (rounds if average else 1)
        mean, error = curves.mean(axis=0), standard_error(curves)
        style[agent] |= {"markevery": (gap * place // len(ranked), gap), "markersize": 4.5}
        axes.plot(rounds, mean, label=_legend_label(agent), lw=1.3, **style[agent])
        if error is not None:
            colour = style[agent]["color"]
            axes.fill_between(rounds, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="round", ylabel="regret per round" if average else "cumulative regret")
    # Sticky edges, unlike limits, leave room for whatever else is drawn in these axes.
    axes.lines[-1].sticky_edges.x.extend([0, last])
    axes.lines[-1].sticky_edges.y.append(0)
    axes.update_datalim([(0, 0)], updatey=not average)
    axes.autoscale_view()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="best", fontsize=8, frameon=False, handlelength=3)


def regret_figure(
    regrets: dict[str, Floats],
    problem: str,
    extent: str,
    path: str | os.PathLike[str] | None,
    axes: Axes | None,
    dpi: int,
) -> Figure:
    dpi = checks.integer("dpi", dpi, lowest=10, highest=2400)
    if axes is None:
        axes = Figure(figsize=(7, 4.5), layout="constrained").subplots()
        band = "; mean ± standard error" * (len(next(iter(regrets.values()))) > 1)
        axes.set_title(f"{plot_label(problem)}: {extent}{band}", fontsize=11)
    elif not isinstance(axes, Axes):
        raise TypeError(f"ax is a {type(axes).__name__}; expected one matplotlib Axes")
    draw(axes, regrets)
    figure: Figure = axes.figure.figure  # The axes may lie in a subfigure.
    if path is not None:
        save(figure, path, dpi)
    return figure


def save(figure: Figure, path: str | os.PathLike[str], dpi: int) -> None:
    """With TrueType fonts, since publishers refuse matplotlib's default of Type 3."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.savefig(path, dpi=dpi)
