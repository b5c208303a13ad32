"""`evaluate`, on logs whose truth is known."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lmcts
from lmcts.offline import evaluate
from offline.logged_traffic import ACTIONS, COLUMNS, LOGGING, MEANS, PEOPLE, make_log, true_value

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LOG = make_log(600, seed=0)
CONTEXT = ["age", "plan"]


def taught(log, context=CONTEXT, **options):
    bandit = lmcts.Bandit(sorted(set(log.action)), seed=0, **options)
    bandit.update(log[context], log.action, log.reward)
    return bandit


class Always:
    def __init__(self, action):
        self.action = action

    def choose(self, context):
        return self.action


def assert_honest(results, truths):
    """Over seeds, no bias beyond 3.5 standard errors, and coverage near 95%."""
    found = np.array([[(e.value, e.low, e.high) for e in r.estimates] for r in results])
    errors = found[..., 0] - truths
    assert (abs(errors.mean(axis=0)) < 3.5 * errors.std(axis=0) / np.sqrt(len(found))).all()
    covered = (found[..., 1] <= truths) & (truths <= found[..., 2])
    assert covered.mean(axis=0).min() >= 0.95 - 3 * np.sqrt(0.05 * 0.95 / len(found))
    # Wide intervals would cover too.
    widths = (found[..., 2] - found[..., 1]).mean(axis=0)
    assert (widths < 1.5 * 3.92 * errors.std(axis=0)).all()


@pytest.mark.parametrize("logging", LOGGING)
def test_estimates_are_unbiased_and_intervals_cover(logging):
    policy = taught(make_log(100, seed=1000))
    results = [
        evaluate(make_log(1500, seed, logging), **COLUMNS, policy=policy, draws=2, seed=seed)
        for seed in range(100)
    ]
    logged = (LOGGING[logging] * MEANS).sum(axis=1).mean()
    assert_honest(results, np.array([logged, *[true_value(policy)] * 4]))


def test_a_real_table_under_skewed_logging_is_estimated_honestly(data_dir):
    table = pd.read_csv(data_dir / "magic.csv.gz")
    classes = np.array(["g", "h"])
    world = {"means": 1.0 * (table.pop("label").to_numpy()[:, None] == classes), "people": table}
    logging = np.where((table.fAlpha > 20).to_numpy()[:, None], [0.95, 0.05], [0.2, 0.8])

    def log(rows, seed):
        return make_log(rows, seed, logging, actions=classes, **world)

    policy = taught(log(500, 1000), list(table.columns))
    results = [evaluate(log(1000, s), **COLUMNS, policy=policy, draws=1, seed=s) for s in range(50)]
    logged = (logging * world["means"]).sum(axis=1).mean()
    assert_honest(results, np.array([logged, *[true_value(policy, **world, repeats=2)] * 4]))


def test_pure_noise_shows_no_gain():
    """With many columns to overfit, so that judging on the fitted rows would show one."""
    rng = np.random.default_rng(0)
    results = []
    for seed in range(40):
        noise = rng.normal(size=(300, 12))
        log = make_log(300, seed).assign(**{f"x{i}": x for i, x in enumerate(noise.T)})
        results.append(evaluate(log.assign(reward=rng.normal(size=300)), **COLUMNS, draws=2))
    gains = np.array([result.gain.value for result in results])
    assert abs(gains.mean()) < 3.5 * gains.std() / np.sqrt(len(gains))
    unclear = [result for result in results if result.verdict == "unclear"]
    assert len(unclear) >= 35
    assert "cannot tell the two policies apart" in str(unclear[0])


def test_the_default_policy_learns_from_the_first_half_and_is_judged_on_the_second():
    log = make_log(4001, seed=1)
    result = evaluate(log, **COLUMNS)
    assert (result.rows_fitted, result.rows_judged) == (2000, 2001)
    assert result["logged"].value == pytest.approx(log.reward[2000:].mean())
    assert result["dr"].value == pytest.approx(0.7, abs=0.06)
    assert result.verdict == "better"
    misled = taught(log[:2000].assign(reward=1 - log.reward[:2000]))
    assert evaluate(log[2000:], **COLUMNS, policy=misled).verdict == "worse"


def test_a_fixed_rule_gets_the_textbook_values():
    log = make_log(600, 2, "skewed")
    result = evaluate(log, **COLUMNS, policy=Always("none"), draws=1)
    judged = log[300:]
    weights = (judged.action == "none") / judged.propensity
    assert result["ips"].value == pytest.approx((weights * judged.reward).mean())
    assert result["snips"].value == pytest.approx(np.average(judged.reward, weights=weights))
    assert result.effective_sample_size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_replay_of_a_uniform_log_is_the_mean_where_the_actions_agree():
    result = evaluate(LOG, **COLUMNS, policy=Always("push"), draws=1)
    assert result["replay"].value == pytest.approx(
        LOG[300:].query("action == 'push'").reward.mean()
    )


def test_the_doubly_robust_value_corrects_the_policys_own_predictions():
    policy = taught(make_log(300, 3), model=lmcts.baselines.LinUCB)
    means = policy.predict(LOG[CONTEXT])
    terms = [
        mean[choice] + (row.action == choice) * (row.reward - mean[choice]) / row.propensity
        for mean, choice, row in zip(
            means, policy.choose(LOG[CONTEXT]), LOG.itertuples(), strict=True
        )
    ]
    result = evaluate(LOG, **COLUMNS, policy=policy, draws=1)
    assert result["dr"].value == pytest.approx(np.mean(terms))
    assert result.gain.value == pytest.approx(np.mean(terms) - LOG.reward.mean())


def test_a_policy_and_its_file_are_left_unchanged(tmp_path):
    policy = taught(make_log(50, 4))
    policy.save(path := tmp_path / "policy.lmcts")
    before = pickle.dumps(policy), path.read_bytes()
    assert evaluate(LOG, **COLUMNS, policy=policy) == evaluate(LOG, **COLUMNS, policy=path)
    assert (pickle.dumps(policy), path.read_bytes()) == before


def test_intervals_allow_for_rows_that_share_an_unsure_policys_draws():
    """The worst case: with no context, one draw decides for all of its rows alike."""
    means = np.tile([1.0, 0.0, 0.0], (len(PEOPLE), 1))
    policy = lmcts.Bandit(ACTIONS, "bernoulli", seed=0)
    policy.update([{}] * 3, ACTIONS, [1, 1, 0])
    results = [
        evaluate(make_log(1600, seed, means=means), **COLUMNS, policy=policy, draws=4, seed=seed)
        for seed in range(60)
    ]
    truth = np.mean(np.array(policy.choose([{}] * 100_000)) == "mail")
    assert_honest(results, np.array([1 / 3, *[truth] * 4]))


def test_an_untaught_policy_is_uniform():
    result = evaluate(LOG, **COLUMNS, policy=lmcts.Bandit(ACTIONS))
    assert result["ips"].value == pytest.approx(LOG.reward.mean())
    assert result.effective_sample_size == pytest.approx(len(LOG))


def test_a_policy_sees_the_context_as_it_learned_it():
    """The reader on its own would drop the index, and take "NA" as missing."""
    names = {"free": "NA", "paid": "EU", "mail": "null", "none": "none", "push": "push"}

    def renamed(log):
        columns = {"plan": log.plan.map(names), "action": log.action.map(names)}
        return log.assign(**columns).rename(columns={"age": "index"})

    lesson = make_log(300, 5)
    plain = taught(lesson, model=lmcts.baselines.LinUCB)
    odd = taught(renamed(lesson), ["index", "plan"], model=lmcts.baselines.LinUCB)
    log = renamed(LOG).rename(columns=str.upper).assign(extra=1.5)
    found = evaluate(log, **COLUMNS, policy=odd, draws=1)["dr"].value
    assert found == pytest.approx(evaluate(LOG, **COLUMNS, policy=plain, draws=1)["dr"].value)


def test_a_policy_taught_with_arrays_takes_the_columns_in_order():
    lesson, log = (make_log(900, s).assign(plan=lambda t: 1.0 * (t.plan == "paid")) for s in (6, 7))
    policy = lmcts.Bandit(ACTIONS, seed=0)
    policy.update(lesson[CONTEXT].to_numpy(), lesson.action, lesson.reward)
    assert evaluate(log, **COLUMNS, policy=policy).verdict == "better"
    with pytest.raises(ValueError, match="expected 2 columns"):
        evaluate(log, **COLUMNS, policy=policy, exclude="age")


def test_files_and_frames_agree(tmp_path):
    LOG.rename(columns=str.title).to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    expected = evaluate(LOG, **COLUMNS).estimates
    for log in (tmp_path / "log.csv", pl.from_pandas(LOG), LOG[LOG.columns[::-1]]):
        assert evaluate(log, **COLUMNS).estimates == expected


def test_declared_uniform_logging_stands_in_for_propensities():
    declared = evaluate(LOG, action="action", reward="reward", uniform=True)
    assert declared.estimates == evaluate(LOG, **COLUMNS).estimates
    with pytest.warns(UserWarning, match="does not look uniform"):
        evaluate(make_log(600, 0, "skewed"), action="action", reward="reward", uniform=True)


def test_a_log_needs_no_context():
    log = make_log(1000, 8, means=np.tile([0.1, 0.1, 0.6], (len(PEOPLE), 1)))
    assert evaluate(log, **COLUMNS, exclude=CONTEXT).verdict == "better"


def test_columns_known_only_after_the_action_are_left_out():
    log = LOG.assign(
        price=LOG.action.map({"mail": 1.5, "none": 0, "push": 0.1}),
        spent=LOG.reward * LOG.age,
        outcome=np.where(LOG.reward, "bought", "left"),
    )
    result = evaluate(log, **COLUMNS)
    assert result.estimates == evaluate(LOG, **COLUMNS).estimates
    assert "'price': fixed by the action" in str(result)
    assert "'spent', 'outcome': gives the reward away" in str(result)
    assert "'age', 'price'" in str(evaluate(log, **COLUMNS, include=["price"]))


@pytest.mark.parametrize("column", ["action", "reward"])
def test_a_sorted_log_must_be_shuffled(column):
    log = LOG.sort_values(column)
    with pytest.raises(ValueError, match=f"sorted by {column}.*--shuffle"):
        evaluate(log, **COLUMNS)
    assert evaluate(log, **COLUMNS, shuffle=True).verdict == "better"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.assign(propensity=0.1), "propensities are too low"),
        (LOG.assign(propensity=1.0), "propensities are too high"),
        (LOG.assign(reward=0), "0 rows had both a reward"),
        (LOG[:40], "effective sample size is small"),
        (LOG.replace({"action": {"push": "Mail"}}), "'Mail', 'mail' differ only"),
        (LOG.assign(action=["Mail", *LOG.action[1:]]), "'Mail' as 'mail', from row 1"),
        (LOG.assign(age=["old", *LOG.age[1:]]), "'old' in row 1"),
        (LOG.assign(town=[f"t{row % 40}" for row in range(600)]), "past the commonest 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_mislead_gets_a_warning(log, message):
    with pytest.warns(UserWarning, match=message):
        result = evaluate(log, **COLUMNS)
    assert message in str(result)
    assert all(e.low <= e.value <= e.high for e in result.estimates)


def test_propensities_that_are_plainly_too_low_get_no_verdict():
    result = evaluate(LOG.assign(propensity=0.2), **COLUMNS)
    assert result.gain.low > 0
    assert result.verdict == "unclear"


@pytest.mark.parametrize("unit", [1e-12, 1e45])
def test_the_rewards_units_change_nothing(unit):
    plain, scaled = (
        evaluate(LOG.assign(reward=LOG.reward * u), **COLUMNS, family="gaussian") for u in (1, unit)
    )
    assert scaled.gain.low / unit == pytest.approx(plain.gain.low, abs=0.02)


def test_a_sound_log_gets_no_warning():
    assert evaluate(LOG, **COLUMNS).cautions == ()


def test_an_action_that_the_log_never_took_widens_the_interval():
    policy = taught(make_log(2000, 9))
    logging = np.tile([0.5, 0.0, 0.5], (len(PEOPLE), 1))
    with pytest.warns(UserWarning, match=r"never show \('none'\)"):
        result = evaluate(make_log(2000, 10, logging), **COLUMNS, policy=policy)
    truth = true_value(policy, repeats=2)
    assert result["ips"].value < truth - 0.2
    assert all(e.low < truth < e.high for e in result.estimates[1:])


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(("propensity", cell) for cell in (None, 0, -0.2, 1.01, np.inf, "high", 1e-300)),
        *(("reward", cell) for cell in (None, np.inf, "maybe")),
        ("action", None),
    ],
)
def test_a_bad_cell_is_an_error_that_names_its_row(column, cell):
    log = LOG.astype(object).reset_index(drop=True)
    log.loc[16, column] = cell
    with pytest.raises(ValueError, match=rf"row 17 \(index 16\): the {column}"):
        evaluate(log, **COLUMNS)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"propensity": None}, ValueError, "neither of propensity and uniform"),
        ({"uniform": True}, ValueError, "both of propensity and uniform"),
        ({"reward": "click"}, ValueError, "reward is 'click'"),
        ({"reward": "action"}, ValueError, "different columns"),
        ({"reward": "age", "family": "bernoulli"}, ValueError, "row 1 .*0 to 1"),
        ({"family": "binary"}, ValueError, "family is 'binary'"),
        ({"draws": 0}, ValueError, "draws is 0"),
        ({"exclude": ["agee"]}, ValueError, "'agee'"),
        ({"seperator": ";"}, TypeError, "seperator"),
        ({"policy": 3}, TypeError, "policy is a int"),
        ({"policy": Always("call")}, ValueError, "in none of the 300 rows"),
        ({"log": LOG.query("action == 'mail'")}, ValueError, "one action"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        evaluate(**{"log": LOG, **COLUMNS, **arguments})


def test_a_policy_that_does_not_suit_the_log_is_refused():
    with pytest.raises(ValueError, match="uses a column 'plan'"):
        evaluate(LOG.drop(columns="plan"), **COLUMNS, policy=taught(LOG))
    with pytest.raises(TypeError, match="LMCTS; expected a Bandit"):
        evaluate(LOG, **COLUMNS, policy=lmcts.LMCTS(2))


@pytest.mark.parametrize("name", ["random", "bts"])
def test_forty_clicks_give_a_wide_interval(data_dir, name):
    """Without the 80 affinity columns, which would take most of the time."""
    affinities = [f"user-item_affinity_{item}" for item in range(80)]
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    result = evaluate(data_dir / f"obd_{name}_all.csv.gz", **columns, exclude=affinities)
    assert result.verdict == "unclear"
    assert all(e.high > 2 * result["logged"].value for e in result.estimates[1:])


@pytest.mark.parametrize(("row", "caution"), [(3000, "a few rows decide"), (10, "far outside")])
def test_one_wild_reward_gets_a_caution(row, caution):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=4000), "action": rng.choice(["a", "b"], 4000)})
    log["reward"] = log.x * (log.action == "a") + rng.normal(size=4000)
    assert not evaluate(log, action="action", reward="reward", uniform=True).cautions
    log.loc[row, "reward"] = 10_000
    with pytest.warns(UserWarning, match=caution):
        result = evaluate(log, action="action", reward="reward", uniform=True)
    assert any(caution in text and "10000" in text for text in result.cautions)
