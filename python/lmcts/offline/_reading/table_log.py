"""A `Log` from a table with one row for each decision."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from lmcts import tables
from lmcts._core.progress import Advance
from lmcts._features import names_identifiers
from lmcts.offline._log import subjects
from lmcts.offline._log.block import Block
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE, ROWS_AT_ONCE, Completion, Known, Log, Roles
from lmcts.offline._reading import item_tables, leakage, uniformity
from lmcts.offline._reading.table_rows import TableRows, are_slots
from lmcts.tables import Spool, counted, listed, quoted, spellings, terminal_text

_FEWEST_PEOPLE, _FEWEST_GROUPS = 5, 30


def table_log(
    table: tables.Table, roles: Roles, family: str | None, known: Known, advance: Advance
) -> Log:
    has_items = known.ranks_items or any(
        role is not None for role in (roles.items, roles.position, roles.slate)
    )
    columns, learns_costs = _columns(table, roles, has_items), roles.cost is not None
    rows = TableRows(
        table,
        columns,
        family,
        known,
        has_items=has_items,
        learns_costs=learns_costs,
        blank_reward=roles.blank_reward,
    )
    subject = _subject(table, roles, columns, len(rows.actions))
    if has_items and roles.items is None:
        rows.catalogue = item_tables.bare_catalogue(rows.actions, known)
    elif has_items and "items" not in columns:
        rows.catalogue = item_tables.read_catalogue(
            roles.items, columns["action"], rows.actions, known
        )

    parts = partial(table.parts, ITEM_ROWS_AT_ONCE if has_items else ROWS_AT_ONCE)
    outcomes: Spool[Block] = Spool()
    binary, count = True, 0
    for part in parts([*columns.values(), *filter(None, [subject])]):
        outcomes[len(outcomes)] = block = rows.next_outcomes(part, subject, uniform=roles.uniform)
        binary &= bool(np.isin(block.rewards, (0, -1 if learns_costs else 1)).all())
        count += len(block)
        advance(part.rows)
    if not count:
        raise ValueError(f"every reward of {table.source} is blank; expected some to learn from")
    if rows.blanks:
        done = "skipped {}" if roles.blank_reward == "skip" else "counted {} as 0"
        table.notes.append(done.format(f"{counted(rows.blanks, 'row')} with a blank reward"))

    def completions() -> Iterator[Completion]:
        wide = [columns[role] for role in ("available", "items") if role in columns]
        wide = [*wide, *features.columns] or [columns["action"]]
        return (partial(rows.completed, features, part) for part in parts(wide))

    log = Log(
        outcomes,
        completions,
        count,
        rows.actions,
        family or ("bernoulli" if binary else "auto"),
        has_items=has_items,
        key=rows.catalogue.key if rows.catalogue else rows.key,
        fixed_offer=not rows.offers_vary,
        has_propensities=roles.uniform or "propensity" in columns,
        has_costs="cost" in columns,
        learns_costs=learns_costs,
        cautions=_near_repeats(rows.actions),
    )
    if subject is not None:
        subjects.note(log, subject)
    features = _context(table, columns, rows, known, log)
    is_person = subject is not None and (
        roles.subject is not None or subjects.names_people(subject)
    )
    if (
        is_person
        and subject in features.features
        and subject not in features.included
        and known.columns is None
    ):
        features.leave_out(str(subject), "the subject")
        log.categories.pop(str(subject), None)
    _describe(log, table, columns, features, rows.catalogue)
    table.drop_sample()
    return log


def _columns(table: tables.Table, roles: Roles, has_items: bool) -> dict[str, str]:
    """Each role's column. Vowpal Wabbit's logs name their own."""
    asked = vars(roles) | dict.fromkeys(("uniform", "subject", "blank_reward"))
    asked["items"] = item_tables.column_of(table, roles.items)
    columns = {role: table.find(name, role) for role, name in asked.items() if name is not None}
    replaced = {"cost": roles.reward is not None, "propensity": roles.uniform}
    columns |= {k: v for k, v in table.roles.items() if k not in columns and not replaced.get(k)}
    for needed in (["action"], ["reward", "cost"]):
        if not columns.keys() & needed:
            raise ValueError(
                f"no {' or '.join(needed)} was given; expected --{' or --'.join(needed)} to name "
                f"a column of {table.source}: {listed(table.names, 25)}"
            )
    if {"available", "items"} <= columns.keys():
        raise ValueError(
            f"available was given, but column {quoted(columns['items'])} already holds each row's "
            "items; expected one of the two"
        )
    if len(set(columns.values())) < len(columns):
        raise ValueError(
            f"{', '.join(columns)} are {listed(list(columns.values()))}; expected different columns"
        )
    if has_items and "position" not in columns:
        options = table.options
        spoken_for = {*columns.values(), *options.exclude, *options.include, *options.categorical}
        for name in table.matches("position")[:1]:
            if name not in spoken_for and are_slots(table.sample.parse(name, {}).values).all():
                columns["position"] = name
    return columns


def _subject(
    table: tables.Table, roles: Roles, columns: dict[str, str], actions: int
) -> str | None:
    """The column that was named. Else the coarsest repeating identifier, of people if any is."""
    if roles.subject is not None:
        return None if roles.subject == subjects.NONE else table.find(roles.subject, "--subject")
    found = []
    for name in table.names:
        people = subjects.names_people(name)
        if name in columns.values() or not (people or names_identifiers(name)):
            continue
        sizes = pd.Series(
            table.sample.cells(name).drop_null().to_pylist(), dtype=str
        ).value_counts()
        if len(sizes) < _FEWEST_PEOPLE or sizes.max() == 1:
            continue
        if people or subjects.effective_count(sizes) > max(_FEWEST_GROUPS, actions):
            found.append((not people, len(sizes), name))
    return min(found)[-1] if found else None


def _context(
    table: tables.Table, columns: dict[str, str], rows: TableRows, known: Known, log: Log
) -> tables.Context:
    """The features, less those that leak. What they show of the logging goes into `log`."""
    sample = uniformity.sampled(table.sample, list(columns.values()), rows, log.design_effect)
    declared = log.has_propensities and "propensity" not in columns
    if known.columns is None:
        features = suspects = tables.context(table, columns.values())
    else:
        features = suspects = tables.known_context(table, columns.values(), known.columns)
        if declared and features.left_out:
            # The logging may have followed a column that the policy does not use.
            with suppress(ValueError):
                suspects = tables.context(table, columns.values())
    frame = suspects.frame_of(table.sample)
    leaks = {}
    if known.columns is None or suspects is not features:
        leaks = leakage.leaks(
            frame.drop(columns=[*suspects.included], errors="ignore"), sample.rows
        )
        for name, reason in leaks.items():
            suspects.leave_out(name, reason)
        frame = frame.drop(columns=list(leaks))
    if suspects is features:
        categorical = (name for name in frame.columns if frame[name].dtype == "category")
        log.categories = {str(name): len(frame[name].cat.categories) for name in categorical}
    if declared:
        fixed = [name for name, reason in leaks.items() if reason == leakage.FIXED]
        log.doubts += uniformity.doubts_of_declared(sample, frame, log.actions, fixed)
    elif sample.looks_uniform():
        log.doubts += uniformity.doubts(sample, frame, log.actions)
    return features


def _describe(
    log: Log,
    table: tables.Table,
    columns: dict[str, str],
    features: tables.Context,
    catalogue: item_tables.Catalogue | None,
) -> None:
    used = ", ".join(f"{role} {quoted(name)}" for role, name in columns.items())
    kind = f"{log.kind} {'costs' if log.learns_costs else 'rewards'}"
    log.report[:0] = tables.report(table, features)
    log.report.insert(1, terminal_text(f"  {used}; {counted(len(log.actions), 'action')}; {kind}"))
    log.mended = table.notes + features.notes
    if catalogue:
        log.report += catalogue.report
        log.categories |= catalogue.categories


def _near_repeats(actions: list[object]) -> list[str]:
    groups = [listed([actions[index] for index in group]) for group in spellings(actions)[:3]]
    return [f"the actions {group} differ only in spelling, and were kept apart" for group in groups]
