"""How things read in a terminal and in a plot, where users' text must stay text."""

_LONGEST = 60


def described(agent: object, family: str, **counts: int) -> str:
    """An agent's `repr`."""
    listed = " ".join(f"{name}={count}" for name, count in counts.items())
    return f"<{type(agent).__name__} {family} {listed}>"


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def terminal_text(text: object) -> str:
    """The text with control characters spelled out, so that none reaches a terminal.

    Print it with `typer.echo`, or with rich's markup and emoji off.
    """
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def plot_label(text: object) -> str:
    """A short label in which matplotlib finds no mathematics, and that a legend will not hide."""
    label = terminal_text(shortened(str(text))).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label
