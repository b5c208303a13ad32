"""From a log to an evaluation: split the rows, fit on some and judge on the others."""

from collections.abc import Sequence
from typing import Any

from lmcts import tables
from lmcts._agents.adapters import Adapter, adapt, is_adaptable
from lmcts._core import checks
from lmcts._core.progress import bar
from lmcts._core.types import Seed
from lmcts._core.workers import Workers
from lmcts.offline._estimation import diagnostics, estimators
from lmcts.offline._estimation.weighting import ONLY_CONTROL, Judgement, judge
from lmcts.offline._log import soundness
from lmcts.offline._log.log import LOGGER, Log, Roles
from lmcts.offline._policy import fitting, loading
from lmcts.offline._reading.opening import read_log
from lmcts.offline._result import Evaluation, SingleAction

DRAWS = 10
_FLATTERY = (
    "which would flatter it; expected later ones. Give another log, or leave out --policy to fit "
    "on the first half and judge on the second"
)


def evaluate(
    log: Any,
    *,
    action: str | int | None = None,
    reward: str | int | None = None,
    cost: str | int | None = None,
    propensity: str | int | None = None,
    available: str | int | None = None,
    items: Any = None,
    position: str | int | None = None,
    slate: str | int | None = None,
    subject: str | int | None = None,
    blank_reward: str | None = None,
    policy: Any = None,
    uniform: bool = False,
    family: str | None = None,
    shuffle: bool = False,
    draws: int = DRAWS,
    max_categories: int = fitting.MAX_CATEGORIES,
    seed: Seed = 0,
    exclude: Sequence[str | int] = (),
    workers: int | None = 1,
    ray: str | None = None,
    progress: bool = False,
    **reading: Any,
) -> Evaluation:
    """Estimate the mean reward that a policy would have earned on logged traffic.

    The policy explores as `choose` does. No row is judged by a policy that has learned from it.

    Args:
        log: A path, a list of paths, a folder of Parquet files, or a pandas or Polars frame, with
            one row for each decision. The columns that are not named here are the context. Vowpal
            Wabbit's text and DSJSON logs need no columns to be named.
        action: The column of the actions taken.
        reward: The column of their rewards: numbers, true/false or yes/no.
        cost: In place of `reward`, a column in which lower is better. It is reported as
            reward = −cost.
        propensity: The column of the probability that each action had, in (0, 1].
        available: The column that lists the actions on offer in each row. None is all of them.
        items: A table of the items' features, keyed by action, as a path or a frame; or the column
            that holds each row's candidates. The policy is then a `Ranker`.
        position: The column of the slot that each item had, from 0 or from 1. With items, a column
            named "position" is taken for it.
        slate: A column that is the same in the consecutive rows of one slate. Each propensity is
            then given the slots before it, as from `decide_slate`.
        subject: The column that says whom a row is about, for intervals that allow for people who
            return. None takes a repeating identifier such as `user_id`, and "none" takes none.
        blank_reward: "zero" counts a blank reward as 0, and "skip" leaves its row out.
        policy: None fits one on the first half of the log. It is judged on the second half, and
            learns each few rows once it has been judged on them. A `Bandit`, a `Ranker` or the
            path of a saved one learns nothing, and is judged on every row that `fit` did not fit
            it on. Any other object whose `choose(context)` takes a dict and gives an action, or
            whose `choose(context, items)` gives an index, is judged on the second half. A policy
            that is passed is left unchanged.
        uniform: In place of `propensity`, declares that the actions on offer were equally likely
            in every row.
        family: "auto", "gaussian", "bernoulli" or "poisson". None is bernoulli if every reward is
            0 or 1, and else "auto".
        shuffle: Split the rows at random, and not in their order.
        draws: How many times the policy chooses in each row. More narrow the intervals a little.
        max_categories: For the `Bandit` that is fitted.
        seed: An integer or a NumPy Generator; None takes one from the system.
        exclude: Columns that are no context.
        workers: How many processes judge a `policy` that was given; None is one for each CPU. The
            answer is the same.
        ray: The address of a running Ray cluster to judge on, or "auto".
        progress: Show a progress bar on standard error.
        **reading: `include`, `categorical`, `missing`, `separator`, `decimal`, `encoding`,
            `header`, `skip_lines` and `sheet`, like the command line's flags.

    Returns:
        An `Evaluation`. Its cautions, and any rows or cells that the reader skipped, are also
        issued as warnings.

    Raises:
        ValueError: The log cannot be read, or a row's action, reward or propensity is missing or
            out of range. The message names the file and the row.
    """
    roles = Roles(
        action=action,
        reward=reward,
        cost=cost,
        propensity=propensity,
        uniform=uniform,
        available=available,
        items=items,
        position=position,
        slate=slate,
        blank_reward=blank_reward,
        subject=subject,
    )
    options, shuffle = tables.Options(exclude=exclude, **reading), checks.flag("shuffle", shuffle)
    if uniform and propensity is not None:
        raise _no_single_propensity("both")
    draws = checks.integer("draws", draws, highest=10_000)
    max_categories = checks.integer("max_categories", max_categories)
    rng, pool = checks.generator(seed), Workers(workers, ray)
    policy = None if policy is None else loading.opened(policy)
    model = adapt(policy) if is_adaptable(policy) else None
    saved, known = model is not None, loading.known_to(model)
    read = read_log(
        log, roles, family, options, known, learned=not saved, judged=True, progress=progress
    )
    if not read.has_propensities:
        raise _no_single_propensity("neither")
    LOGGER.info("\n".join(read.report))
    if not any(part.treated().any() for part in read.outcomes):
        raise ValueError(ONLY_CONTROL)
    if len(read.actions) < 2:
        raise ValueError(f"the log has one action, {read.actions[0]!r}; expected two or more")
    read.doubts += soundness.scarce_actions(read)

    if model is not None:
        loading.require_suited(model, read)
        rows = range(loading.rows_learned(model, read, _FLATTERY), read.rows)
        read.cautions += _cautions_of_saved(model, read, rows)
    else:
        # A policy that knows a subject's action and earnings would cheat on their later rows.
        if shuffle or read.design_effect > 1:
            read = read.shuffled(rng)
        else:
            soundness.require_unsorted(read)
        if not (rows := range(read.cut_from(read.rows // 2), read.rows)):
            raise ValueError("the log's second half is one slate or subject; expected more of them")
        model = fitting.new_agent(read, max_categories, rng)
        fitting.fit(model, read, range(rows.start), progress=progress)
    with bar("Judging", len(rows), shown=progress, stays=False) as advance:
        found = judge(read, rows, model, policy, draws, pool, rng, advance)
    if saved and model.agent.observations:
        found.cautions += diagnostics.stale_forecasts(found.policy)
    result = _concluded(read, found, int(rng.integers(2**62)), rows.start, learned=policy is None)
    read.warn(result.cautions)
    return result


def _cautions_of_saved(model: Adapter[Any], log: Log, rows: range) -> list[str]:
    cautions = loading.strangers(model, log, rows)
    if model.holds_costs and not log.has_costs:
        cautions.append(
            "the policy learned from costs, and is judged by a reward, where higher is better. "
            "If that column holds costs, give it as --cost"
        )
    if rows.start and log.design_effect > 1:
        cautions.append(
            "subjects keep their action, so the policy is flattered by any that it was fitted on. "
            "Leave out --policy to fit on some subjects and judge on the others"
        )
    return cautions


def _no_single_propensity(found: str) -> ValueError:
    return ValueError(
        f"{found} of propensity and uniform were given; expected the column of logged "
        "probabilities (--propensity), or else, if every action was equally likely, --uniform"
    )


def _concluded(log: Log, found: Judgement, seed: int, fitted: int, *, learned: bool) -> Evaluation:
    sample = found.policy
    *estimates, gain = estimators.estimates(sample, seed)
    sound = not (log.doubts or sample.imbalance())
    single = None
    if found.single and found.against:
        value, lead = estimators.rivalry(found.against, found.single)
        always = log.fixed_offer and log.outcomes[0].positions is None
        single = SingleAction(
            found.order[0],
            *(value.value, value.low, value.high),
            gain=lead,
            verdict=_verdict(lead, sound and not found.single.imbalance()),
            rows_judged=found.single.rows,
            order=() if always else found.order,
        )
    weak = diagnostics.weak_evidence(sample) + diagnostics.decisive_rows(sample)
    return Evaluation(
        tuple(estimates),
        gain,
        _verdict(gain, sound),
        sample.effective_size,
        fitted,
        sample.rows,
        (*log.doubts, *log.cautions, *found.cautions, *weak),
        tuple(log.report),
        single,
        log.has_costs,
        learned,
    )


def _verdict(gain: estimators.Estimate, sound: bool) -> str:
    if not sound or gain.low <= 0 <= gain.high:
        return "unclear"
    return "better" if gain.low > 0 else "worse"
