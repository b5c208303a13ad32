"""A `Log` from a table with one row for each decision."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from lmcts import tables
from lmcts._core.progress import Advance
from lmcts._features import names_identifiers
from lmcts.offline._log import subjects
from lmcts.offline._log.block import Block
from lmcts.offline._log.log import ITEM_ROWS_AT_ONCE, ROWS_AT_ONCE, Known, Log, Roles
from lmcts.offline._reading import leakage, uniformity
from lmcts.offline._reading.table_rows import TableRows
from lmcts.tables import Spool, counted, listed, quoted, spellings, terminal_text

_FEWEST_GROUPS = 30


def table_log(
    table: tables.Table,
    roles: Roles,
    family: str | None,
    known: Known,
    advance: Advance,
    *,
    judged: bool,
) -> Log:
    rows = TableRows(table, roles, family, known)
    columns, learns_costs = rows.columns, roles.cost is not None
    subject = _subject(table, roles, rows)
    size = min(ITEM_ROWS_AT_ONCE if rows.has_items else ROWS_AT_ONCE, table.capacity // 4 + 1)
    outcomes, binary, count = Spool[Block](), True, 0
    for part in table.parts(size, [*columns.values(), *filter(None, [subject])]):
        outcomes.append(block := rows.next_outcomes(part, subject))
        binary &= bool(np.isin(block.rewards, (0, -1 if learns_costs else 1)).all())
        count += len(block)
        advance(part.rows)
    if not count:
        raise ValueError(f"every reward of {table.source} is blank; expected some to learn from")
    if rows.blanks:
        done = "skipped {}" if roles.blank_reward == "skip" else "counted {} as 0"
        table.notes.append(done.format(f"{counted(rows.blanks, 'row')} with a blank reward"))

    def sources() -> Iterator[tables.Table]:
        wide = [columns[role] for role in ("available", "items") if role in columns]
        return table.parts(size, [*wide, *features.columns] or [columns["action"]])

    log = Log(
        outcomes,
        sources,
        lambda part, block: rows.completed(features, part, block),
        size,
        count,
        rows.actions,
        family or ("bernoulli" if binary else "auto"),
        has_items=rows.has_items,
        key=rows.key,
        fixed_offer=not rows.offers_vary,
        has_propensities=roles.uniform or "propensity" in columns,
        has_costs="cost" in columns,
        learns_costs=learns_costs,
        cautions=_near_repeats(rows.actions),
    )
    if subject is not None:
        subjects.note(log, subject)
    features = _context(table, rows, known, log, judged)
    is_person = roles.subject is not None or subjects.names_people(subject or "")
    if (
        is_person
        and known.columns is None
        and subject in features.features.keys() - features.included
    ):
        features.leave_out(str(subject), "the subject")
        log.categories.pop(str(subject), None)
    used = ", ".join(f"{role} {quoted(name)}" for role, name in columns.items())
    kind = f"{log.kind} {'costs' if learns_costs else 'rewards'}"
    log.report[:0] = tables.report(table, features)
    log.report.insert(1, terminal_text(f"  {used}; {counted(len(log.actions), 'action')}; {kind}"))
    log.mended = table.notes + features.notes
    if rows.catalogue:
        log.report += rows.catalogue.report
        log.categories |= rows.catalogue.categories
    table.drop_sample()
    return log


def _subject(table: tables.Table, roles: Roles, rows: TableRows) -> str | None:
    """The column that was named. Else the coarsest repeating identifier, of people if any is."""
    if roles.subject is not None:
        return None if roles.subject == subjects.NONE else table.find(roles.subject, "--subject")
    found = []
    for name in table.names:
        people = subjects.names_people(name)
        if name in rows.columns.values() or not (people or names_identifiers(name)):
            continue
        sizes = np.array(
            [*Counter(map(str, table.sample.cells(name).drop_null().tolist())).values()]
        )
        if len(sizes) < subjects.FEWEST or sizes.max() == 1:
            continue
        if people or subjects.effective_count(sizes) > max(_FEWEST_GROUPS, len(rows.actions)):
            found.append((not people, len(sizes), name))
    return min(found)[-1] if found else None


def _context(
    table: tables.Table, rows: TableRows, known: Known, log: Log, judged: bool
) -> tables.Context:
    """The features, less those that leak. What they show of the logging goes into `log`."""
    columns, sample = rows.columns, uniformity.sampled(table.sample, rows, log.design_effect)
    declared = judged and log.has_propensities and "propensity" not in columns
    tested = declared or (judged and sample.looks_uniform())
    if known.columns is None:
        features = suspects = tables.context(table, columns.values())
    else:
        features = suspects = tables.known_context(table, columns.values(), known.columns)
        if declared and features.left_out:
            # The logging may have followed a column that the policy does not use.
            with suppress(ValueError):
                suspects = tables.context(table, columns.values())
        if not tested:
            return features
    frame, leaks = suspects.frame_of(table.sample), {}
    if known.columns is None or suspects is not features:
        unasked = frame.drop(columns=[*suspects.included], errors="ignore")
        for name, reason in (leaks := leakage.leaks(unasked, sample.rows)).items():
            suspects.leave_out(name, reason)
            del frame[name]
    log.categories = {n: len(frame[n].cat.categories) for n in suspects.of_kind("categorical")}
    if tested:
        log.doubts += uniformity.uneven(sample, log.actions)
        log.doubts += uniformity.foreseen(sample, frame, len(log.actions))
    fixed = [name for name, reason in leaks.items() if reason == leakage.FIXED]
    if declared and (fixed or not log.doubts):
        log.doubts += uniformity.doubts_of_declared(sample, fixed, len(log.actions))
    return features


def _near_repeats(actions: list[object]) -> list[str]:
    groups = [listed([actions[index] for index in group]) for group in spellings(actions)[:3]]
    return [f"the actions {group} differ only in spelling, and were kept apart" for group in groups]
