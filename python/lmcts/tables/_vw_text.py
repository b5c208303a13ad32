"""Vowpal Wabbit's text format for contextual bandits.

A line is `[label] [tag]|namespace[:scale] feature[:value] …|…`, and a label is
`action:cost:probability`. In the single-line form each line is a decision among numbered actions.
In the action-dependent form an optional `shared` line is followed by a line for each action, one
of them labelled, and an empty line ends the decision.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from lmcts._core.checks import MAX_MAGNITUDE
from lmcts.tables._events import Event, Events
from lmcts.tables._output import quoted

SINGLE_LINE = "Vowpal Wabbit text, single-line"
ACTION_DEPENDENT = "Vowpal Wabbit text, action-dependent"
SLATES = (
    "it is a Vowpal Wabbit log of slates, whose several slots share one cost; "
    "expected a cost for each choice"
)
_CCB = (
    "it is a Vowpal Wabbit text log with several slots (ccb); expected one choice a decision, "
    "or that log as DSJSON"
)

_MOST_ACTIONS = 100_000
_FLOAT = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NUMBER = re.compile(rf"{_FLOAT}|[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_LABEL = re.compile(rf"([0-9]{{1,9}}):({_FLOAT}):({_FLOAT})")
_LABELLED = re.compile(
    rf"\s*+(?:\d++(?::{_FLOAT})?\s++)*+\d++:[-+\w.]++:(?!\d\d\b){_FLOAT}(?:\s[^|]*+)?\|"
)
_SHARED = re.compile(r"\s*+(?:(ccb|slates) )?shared(?:\s[^|]*+)?\|")
# Lines of other kinds of learning are recognised too, so that they are refused by name.
_UNLABELLED = re.compile(
    r"\s*+\|[^\s|]*+ .*[^|\s]\s*+$"
    rf"|(?:{_FLOAT}[ :,])++[^\s|]*+\|(?:.*[^\s\d:]:{_FLOAT}|\s*+[^\s|]++ [^\s|][^|]*+$)"
)
_WORD = re.compile(r"[^ \t\r\n]+")

Features: TypeAlias = dict[tuple[str, str], float]
"""Values by namespace and name. The default namespace is ""."""


def recognises(sample: Sequence[str]) -> bool:
    """Whether these lines are Vowpal Wabbit's, and not a table with bars between its fields."""
    if not sample or sum("|" in text for text in sample) <= len(sample) / 2:
        return False
    if any(map(_LABELLED.match, sample)):
        return True
    if shared := _SHARED.match(sample[0]):
        return bool(shared[1]) or any(text.lstrip().startswith("|") for text in sample[1:2])
    return all(map(_UNLABELLED.match, sample))


def _form_of(head: Sequence[str]) -> str:
    """Which of the two forms the first lines have."""
    if any(map(_SHARED.match, head)):
        return ACTION_DEPENDENT
    groups = [[text for _, text in group] for group in _groups(enumerate(head))]
    labels = [sum(bool(_LABELLED.match(text)) for text in group) for group in groups]
    several = [count for count, group in zip(labels, groups, strict=True) if len(group) > 1]
    dependent = sum(count <= 1 for count in several) > len(several) / 2
    return ACTION_DEPENDENT if dependent else SINGLE_LINE


def read(source: str, head: list[str], lines: Iterable[tuple[int, str]], log: Events) -> str:
    """Returns its form, as the `head` of its lines shows it.

    The events have `Features`. A single line's items are its actions' numbers, the chosen first.
    """
    if (form := _form_of(head)) == SINGLE_LINE:
        found = (_single(source, line, text) for line, text in lines if text.strip())
    else:
        found = (_multiple(source, group) for group in _groups(lines))
    for event in found:
        if event is None:
            log.skipped["without a label"] += 1
        else:
            log.add(event)
    return form


def _groups(lines: Iterable[tuple[int, str]]) -> Iterator[Iterator[tuple[int, str]]]:
    return (group for filled, group in groupby(lines, lambda row: bool(row[1].strip())) if filled)


def _single(source: str, line: int, text: str) -> Event | None:
    words, label, features = _parse(line, text)
    if "shared" in words:
        raise ValueError(f"line {line} is shared; expected single lines, as the file began with")
    if label is None:
        return None
    actions = list(dict.fromkeys([label[0], *map(int, words)]))
    if 0 in actions:
        raise ValueError(
            f"line {line} has the action 0; expected actions from 1 in Vowpal Wabbit's single-line "
            "form. If each line is an action, put an empty line after each decision"
        )
    return Event(source, line, features, actions, 0, *label[1:])


def _multiple(source: str, group: Iterable[tuple[int, str]]) -> Event | None:
    shared: Features = {}
    actions: list[Features] = []
    found = None
    for at, (line, text) in enumerate(group):
        words, label, features = _parse(line, text)
        if "shared" in words and not at:
            shared = features
            continue
        if "shared" in words or (label and found):
            what = "a second label" if label else "shared features"
            raise ValueError(
                f"line {line} has {what} within a decision; expected an empty line before each one"
            )
        if at > _MOST_ACTIONS:
            raise ValueError(f"line {line}: expected at most {_MOST_ACTIONS:,} actions a decision")
        if label:
            found = line, len(actions), label
        actions.append(features)
    if found is None:
        return None
    line, chosen, label = found
    return Event(source, line, shared, actions, chosen, *label[1:])


def _parse(line: int, text: str) -> tuple[list[str], tuple[int, float, float] | None, Features]:
    """A line's "shared" or its bare action numbers, its label and its features."""
    head, bar, body = text.partition("|")
    words = _WORD.findall(head)
    if words[:1] in (["ccb"], ["slates"]):
        raise ValueError(_CCB if words[0] == "ccb" else SLATES)
    try:
        if not bar:
            raise ValueError(f"it is {quoted(text.strip())}; expected a | before the features")
        # A tag touches the bar. So may a label, which Vowpal Wabbit would lose as a tag.
        if words and (words[-1].startswith("'") or not head[-1].isspace()):
            tag = words.pop()
            if not words and (tag == "shared" or _LABEL.fullmatch(tag)):
                words = [tag]
        if any(map(_LABEL.fullmatch, words)):  # A cost with no probability was not observed.
            words = [re.sub(rf"^([0-9]+):{_FLOAT}$", r"\1", word) for word in words]
        bare = [word for word in words if re.fullmatch("shared|[0-9]{1,9}", word)]
        labels = [parse_label(word) for word in words if word not in bare]
        if len(labels) > 1:
            raise ValueError(f"it has {len(labels)} costs; expected that of the one action taken")
        return bare, labels[0] if labels else None, _features(body)
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None


def parse_label(word: str) -> tuple[int, float, float]:
    match = _LABEL.fullmatch(word)
    if not match or not abs(float(match[2])) <= MAX_MAGNITUDE:
        raise ValueError(
            f"the label is {quoted(word)}; expected Vowpal Wabbit's action:cost:probability"
        )
    return int(match[1]), float(match[2]), checked_probability(float(match[3]))


def checked_probability(value: float) -> float:
    if not 1e-50 <= value <= 1:
        raise ValueError(f"the probability is {value:g}; expected above 0 and at most 1")
    return value


def _features(body: str) -> Features:
    """A feature that occurs twice adds up. One without a name is named by its position."""
    features: Features = {}
    for section in body.split("|"):
        words = _WORD.findall(section)
        namespace, scale, unnamed = "", 1.0, 0
        if words and section[0] not in " \t":
            namespace, colon, factor = words.pop(0).partition(":")
            scale = _value(factor, namespace) if colon else 1.0
        for word in words:
            name, value = _feature(word) if ":" in word else (word, 1.0)
            if not name:
                name, unnamed = str(unnamed), unnamed + 1
            features[namespace, name] = features.get((namespace, name), 0.0) + scale * value
    return features


def _feature(word: str) -> tuple[str, float]:
    """`name:number`; or `name:text` and `name:text:number`, which count as `name=text`."""
    name, _, rest = word.partition(":")
    if _NUMBER.fullmatch(rest) or not rest or re.fullmatch(r"[-+]?\d+,\d+", rest):
        return name, _value(rest, name)
    text, colon, number = rest.rpartition(":")
    if colon and _NUMBER.fullmatch(number) and not _NUMBER.fullmatch(text):
        return f"{name}={text}", _value(number, name)
    return f"{name}={rest}", 1.0


def _value(text: str, name: str) -> float:
    if not (_NUMBER.fullmatch(text) and abs(float(text)) <= MAX_MAGNITUDE):
        raise ValueError(f"the value of {quoted(name)} is {quoted(text)}; expected a finite number")
    return float(text)
