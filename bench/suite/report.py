"""Tables of results. A result is `results[family][player][seed]`: regret, guessing's, and µs.

Seeds differ in their scale, so each regret is taken as a share of guessing's before any mean.
"""

import numpy as np

AGENTS = ("Bandit", "Ranker")


def ratio(ours, theirs):
    """Of mean regrets over the seeds that both played, and its logarithm's standard error."""
    seeds = sorted(ours.keys() & theirs.keys())
    if not seeds:
        return np.nan, np.nan
    a, b = (np.array([runs[seed] for seed in seeds]) for runs in (ours, theirs))
    if not np.allclose(a[:, 1], b[:, 1]):
        raise ValueError("the two runs met different traffic: play both at one scale and version")
    a, b = a[:, 0] / a[:, 1], b[:, 0] / b[:, 1]
    paired = a / a.mean() - b / b.mean()  # The delta method.
    error = paired.std(ddof=1) / np.sqrt(len(seeds)) if len(seeds) > 1 else np.nan
    return a.mean() / b.mean(), error


def best_reference(players):
    """The one with the least mean regret, of those that suit every seed."""
    found = {name: runs for name, runs in players.items() if not name.startswith(AGENTS)}
    seeds = max(map(len, found.values()), default=0)
    found = {name: runs for name, runs in found.items() if len(runs) == seeds}
    shares = {name: np.mean([r / g for r, g, _ in runs.values()]) for name, runs in found.items()}
    name = min(shares, key=shares.get, default="")
    return name, found.get(name, {}), shares.get(name, np.nan)


def _slowdown(ours, theirs):
    seeds = ours.keys() & theirs.keys()
    if not seeds:
        return np.nan, np.nan
    return sum(ours[s][2] for s in seeds) / sum(theirs[s][2] for s in seeds), np.nan


def _cell(value, error):
    if np.isnan(value):
        return ""
    return f"{value:.2f}" if np.isnan(error) else f"{value:.2f} ± {value * error:.2f}"


def _summary(title, figures):
    """`figures` is (families, columns, 2). Families are independent, so their errors add."""
    means, worst = [], []
    for column in figures.transpose(1, 0, 2):
        values, errors = column[~np.isnan(column[:, 0])].T
        mean = np.exp(np.log(values).mean()) if len(values) else np.nan
        means.append(_cell(mean, np.hypot.reduce(errors) / len(values) if len(values) else np.nan))
        worst.append(_cell(max(values, default=np.nan), np.nan))
    return [[f"Geometric mean{title}", "", "", *means], [f"Worst{title}", "", "", *worst]]


def table(results, earlier, set_aside):
    """Markdown. `earlier` holds references, and agents to compare with seed by seed."""
    agents = sorted({p for players in results.values() for p in players if p.startswith(AGENTS)})
    header, rows, figures = ["Family", "Best reference", "Its share of guessing's regret"], [], []
    for agent in agents:
        header += [f"{agent} / reference", *["/ earlier", "time / earlier"] * bool(earlier)]
    for family, players in results.items():
        before = earlier.get(family, {})
        name, reference, share = best_reference(before | players)
        own = []
        for agent in agents:
            runs, old = players.get(agent, {}), before.get(agent, before.get(agent[:6], {}))
            own += [
                ratio(runs, reference),
                *[ratio(runs, old), _slowdown(runs, old)] * bool(earlier),
            ]
        figures.append(own)
        label = family + " (set aside)" * (family in set_aside)
        rows.append([label, name, f"{share:.1%}" if name else "", *(_cell(*f) for f in own)])
    figures = np.array(figures).reshape(len(rows), -1, 2)
    rows += _summary("", figures)
    if (aside := np.isin(list(results), list(set_aside))).any():
        rows += _summary(", set aside", figures[aside])
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
