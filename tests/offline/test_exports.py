"""The service's exports: a control group, subjects, and a `Bandit` that was served."""

import json

import numpy as np
import pandas as pd
import pytest

import lmcts
from lmcts._agents.adapters import adapt
from lmcts.offline import evaluate, fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RATES = {"old": 0.2, "new": 0.6}


def export(path, rows=2000, control=0.5, seed=0):
    """200 people, of whom the control group always gets "old". The others get either."""
    rng, lines = np.random.default_rng(seed), []
    for person in rng.integers(200, size=rows).tolist():
        held = person < 200 * control
        index = 0 if held else int(rng.integers(2))
        clicked = rng.random() < list(RATES.values())[index] + 0.3 * (person % 2) - 0.15
        line = {"_label_cost": -int(clicked), "_label_probability": 1 if held else 0.5}
        line |= {"_labelIndex": index, "_subject": f"p{person}"} | (
            {"_control": True} if held else {}
        )
        actions = [{"i": {"constant": 1, "id": name}} for name in RATES]
        lines.append(line | {"c": {"FromUrl": [{"x": rng.normal()}], "_multi": actions}})
    path.write_text("\n".join(map(json.dumps, lines)))
    return lines


class New:
    def choose(self, context, items):
        return 1


def test_a_ranker_gets_an_exports_ids_under_the_key_of_its_table_of_items(tmp_path):
    log = pd.DataFrame({"sku": list(RATES) * 50, "reward": [0, 1, 1, 0] * 25})
    start = fit(log, action="sku", reward="reward", items=log[["sku"]][:2], seed=0)
    export(path := tmp_path / "log.dsjson", control=0)
    later = fit(path, model=start)
    means = later.predict({"x": 0.0}, [{"sku": name} for name in RATES])
    assert means == pytest.approx(list(RATES.values()), abs=0.07)
    assert adapt(later).id_column == "sku"


def test_control_events_judge_no_policy_and_are_reported(tmp_path):
    lines = export(path := tmp_path / "log.dsjson")
    treated = [line for line in lines[1000:] if "_control" not in line]
    result = evaluate(path, policy=New(), draws=1)
    assert (result.rows_fitted, result.rows_judged) == (1000, len(treated))
    assert result["logged"].value == pytest.approx(-np.mean([e["_label_cost"] for e in treated]))
    earned = [-2 * line["_label_cost"] * line["_labelIndex"] for line in treated]
    assert result["ips"].value == pytest.approx(np.mean(earned))
    assert result["dr"].low < RATES["new"] < result["dr"].high
    assert (result.verdict, result.cautions) == ("better", ())
    held = [-line["_label_cost"] for line in lines if "_control" in line]
    assert f"has {len(held):,} events, with a mean reward of {np.mean(held):.4g}" in str(result)


def test_the_exports_subjects_widen_the_intervals_and_are_no_feature(tmp_path):
    export(path := tmp_path / "log.dsjson", 6000, control=0)
    found, rows = (evaluate(path, policy=New(), draws=1, subject=s) for s in (None, "none"))
    assert "share a '_subject'" in str(found)
    assert "context fields: 'x'\n" in str(found)
    widths = [result["logged"].high - result["logged"].low for result in (found, rows)]
    assert widths[0] > 1.3 * widths[1]


def test_a_log_of_the_control_group_alone_is_learned_but_cannot_judge(tmp_path):
    export(path := tmp_path / "log.dsjson", 300, control=1)
    assert fit(path).observations == 300
    with pytest.raises(ValueError, match="control group"):
        evaluate(path)


def test_a_served_bandit_is_judged_on_an_export_and_goes_on_from_it(tmp_path):
    export(path := tmp_path / "log.dsjson")
    bandit = fit(path, model=lmcts.Bandit(list(RATES), seed=0))
    assert bandit.predict({"x": 0}) == pytest.approx(RATES, abs=0.07)
    export(path, seed=1)
    result = evaluate(path, policy=bandit)
    assert result["dr"].low < RATES["new"] < result["dr"].high
    assert result.verdict == "better"
