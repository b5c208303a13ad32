"""Comparing, plotting, saving and merging results."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import stats

from lmcts import problems
from lmcts.experiments import Result, load, run
from lmcts.experiments._paper import FULL, Panel
from lmcts.experiments._reproduce import Comparison


def result_of(finals, problem="toy"):
    """Three rounds, from each agent's final regret for each seed."""
    regret = {agent: np.outer(own, [0.2, 0.7, 1]) for agent, own in finals.items()}
    seeds = len(next(iter(finals.values())))
    return Result(problem, 3, tuple(range(seeds)), regret, dict.fromkeys(finals, np.ones(seeds)))


def small(agents=("lints", "linucb"), problem="linear:dim=3", **options):
    return run(problem, agents, **{"rounds": 30, "seeds": 3} | options)


def test_compare_is_a_paired_t_interval():
    first, second = [105, 212, 298, 407], [100, 200, 300, 400]
    found = result_of({"a": first, "b": second}).compare("a", "b")
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (found.difference, found.low, found.high) == pytest.approx((5.5, *expected))


def test_one_seed_decides_nothing():
    found = result_of({"a": [1], "b": [4]}).compare("a", "b")
    assert (found.difference, found.low, found.high) == (-3, -np.inf, np.inf)


def test_compare_names_the_agents_that_it_has():
    with pytest.raises(ValueError, match="second is 'c'; expected one of 'a', 'b'"):
        result_of({"a": [1], "b": [4]}).compare("a", "c")


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [([5, 6, 7], "yes"), ([9, -2, 5], "a tie"), ([-9, 2, -5], "a tie"), ([-5, -6, -7], "no")],
)
def test_a_verdict_rests_on_the_paired_intervals_against_the_baselines(gaps, verdict):
    own = np.array([100, 500, 900])
    finals = {"lmcts-plain": own, "lints": own + gaps, "linucb": own + 50, "lmcts": own - 50}
    panel = Panel("figure1", tuple(finals), FULL)
    assert Comparison(panel, FULL, result_of(finals), {}, {}).verdict() == verdict


def test_plot_draws_in_the_given_axes_and_leaves_room_for_more():
    figure = Figure()
    left, right = figure.subfigures(1, 2)[0].subplots(1, 2)
    right.set_title("mine")
    assert result_of({"a": [1, 2]}).plot(ax=right) is figure
    result_of({"b": [50, 70]}).plot(ax=right)
    assert (len(left.lines), len(right.lines), right.get_title()) == (0, 2, "mine")
    assert right.get_ylim()[0] == 0
    assert right.get_ylim()[1] >= 70
    with pytest.raises(TypeError, match="ax is a Figure"):
        result_of({"a": [1]}).plot(ax=figure)


def test_a_dozen_agents_differ_in_colour_and_in_marker_and_more_in_their_dashes():
    names = ["lmcts", "lmcts-neural", "eps-greedy", "neural-eps-greedy", *map(str, range(26))]

    def lines(count):
        return result_of({name: [1] for name in names[:count]}).plot().axes[0].lines

    assert len({line.get_color() for line in lines(12)}) == 12
    assert len({line.get_marker() for line in lines(12)}) == 12
    assert len({(line.get_color(), line.get_linestyle()) for line in lines(30)}) == 30


def test_a_second_result_in_the_same_axes_takes_other_styles():
    (axes,) = result_of({"lints": [1], "a": [2]}).plot().axes
    axes.plot([0, 3], [0, 1], color=np.zeros(3))
    result_of({"lints": [3], "b": [4], "lmcts": [5]}).plot(ax=axes)
    assert len({to_hex(line.get_color()) for line in axes.lines}) == 6


def test_long_labels_keep_their_last_option():
    label = "lmcts-neural-plain:step_size=0.005,temperature=0.3,batch_size=32"
    (text,) = result_of({label: [1]}).plot().axes[0].get_legend().texts
    assert text.get_text().split("\n") == [label[:60], label[60:]]


def test_pictures_have_the_given_resolution_and_pdfs_truetype_fonts(tmp_path):
    result = result_of({r"$\tau = 1$": [1, 2]})
    result.plot(tmp_path / "a.png", dpi=40)
    assert int.from_bytes((tmp_path / "a.png").read_bytes()[16:20]) == 7 * 40
    result.plot(tmp_path / "a.pdf")
    assert b"/FontFile2" in (tmp_path / "a.pdf").read_bytes()
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


def test_labels_may_hold_mathematics_but_names_of_files_stay_text():
    finals = {r"$\epsilon$-greedy": [3], "$x$.py:make": [2], r"$\frac$": [1]}
    (axes,) = result_of(finals, "$y$.csv").plot().axes
    labels = [text.get_text() for text in axes.get_legend().texts]
    assert labels == [r"$\epsilon$-greedy", r"\$x\$.py:make", r"\$\frac\$"]
    assert axes.get_title().startswith(r"\$y\$.csv")


def assert_same(found, expected):
    assert (repr(found), list(found.regret)) == (repr(expected), list(expected.regret))
    for agent, regret in expected.regret.items():
        np.testing.assert_array_equal(found.regret[agent], regret)


def test_a_saved_result_loads_whole(tmp_path):
    result = replace(small({"../é $a$": "lints"}, delay=2, batch=3), diverged={"x": "seed 0: hot"})
    result.save(tmp_path / "kept")
    assert_same(load(tmp_path / "kept"), result)
    assert load(tmp_path / "kept").table().equals(result.table())


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    path = tmp_path / "kept.npz"
    small().save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    about = json.loads(str(arrays["about"]))
    for content in (b"", b"round,regret\n", whole[:-40], whole[:400] + b"?" * 40 + whole[440:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not a saved result"):
            load(path)
    for change, message in (({"version": 2}, "newer"), ({"rounds": 7}, "do not fit")):
        np.savez(path, **arrays | {"about": json.dumps(about | change)})
        with pytest.raises(ValueError, match=message):
            load(path)


def test_pieces_merge_into_the_result_of_one_call():
    pieces = small("lints", seeds=2), small("linucb", seeds=[2, 0, 1]), small("lints", seeds=[1, 2])
    assert_same(pieces[0].merge(*pieces[1:]), small())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"problem": "linear-fixed:dim=3"}, "problem 'linear-fixed'"),
        ({"problem": "linear:dim=3,noise=2"}, "'noise': 2.0"),
        ({"rounds": 31}, "rounds 31"),
        ({"delay": 1}, "delay 1"),
        ({"agents": "eps-greedy", "seeds": 2}, r"'eps-greedy' lacks the seeds \[2\]"),
        ({"agents": {"lints": "linucb"}}, "two different runs for seed 0"),
    ],
)
def test_results_that_do_not_belong_together_are_not_merged(other, message):
    with pytest.raises(ValueError, match=message):
        small().merge(small(**other))


@pytest.mark.parametrize("change", [{"label": "z"}, {"raw": True}])
def test_results_of_a_table_with_other_options_are_not_merged(change):
    frame = pd.DataFrame({"x": np.arange(8.0), "y": [0, 1] * 4, "z": [0, 0, 1, 1] * 2})
    first = small("lints", problems.get(frame, label="y"))
    with pytest.raises(ValueError, match="a result has options"):
        first.merge(small("linucb", problems.get(frame, **{"label": "y"} | change)))


def test_a_result_that_records_no_options_merges_but_hides_no_conflict():
    old, new = replace(small("lints"), options={}), small("linucb")
    assert_same(old.merge(new), small())
    with pytest.raises(ValueError, match=r"'noise': 2\.0"):
        old.merge(new, small("eps-greedy", "linear:dim=3,noise=2"))
