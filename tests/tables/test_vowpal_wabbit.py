"""Vowpal Wabbit's text and DSJSON, beside that package's own parser."""

import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from lmcts import tables


@pytest.fixture
def scan(tmp_path):
    def scan(*texts, **options):
        paths = [tmp_path / f"{index}.log" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            lines = text if isinstance(text, str) else "\n".join(map(json.dumps, text))
            path.write_text(lines, encoding="utf-8")
        return tables.scan(paths, tables.Options(**options))

    return scan


@pytest.fixture
def workspace():
    vowpalwabbit = pytest.importorskip("vowpalwabbit")
    return lambda flags: vowpalwabbit.Workspace(f"{flags} --quiet --noconstant -b 22")


def theirs(example):
    """The values of an example's features, by their hashes."""
    values = Counter()
    for index, value in example.iter_features():
        values[index % 2**22] += value
    return pytest.approx({index: value for index, value in values.items() if value}, rel=1e-5)


def ours(vw, fields):
    """The same for our fields, by the naming that the manual gives."""
    values = Counter()
    for field, value in fields.items():
        namespace, _, name = field.rpartition(".")
        if isinstance(value, list):
            features = dict.fromkeys(value, 1)
        else:
            features = {f"{name}={value}": 1} if isinstance(value, str) else {name: value}
        for word, number in features.items():
            if number and number == number:
                seed = vw.hash_space(namespace) if namespace else 0
                values[vw.hash_feature(word, seed) % 2**22] += number
    return dict(values)


def label_of(example):
    for at in range(example.get_cbandits_num_costs()):
        if example.get_cbandits_probability(at) > 0:
            outcome = example.get_cbandits_cost(at), example.get_cbandits_probability(at)
            return example.get_cbandits_class(at), pytest.approx(outcome, rel=1e-5)
    return None


def features(rng):
    """The part of a line from its tag on, in all the ways that it can be written."""
    text = rng.choice(["", "", "'tag ", "tag"])
    for namespace in rng.choice(["", "User", "Page:2", "User"], rng.integers(1, 4)):
        words = [f"x:{rng.normal():.3f}", "y:1e-2", "y:-3", "y", "new", "é", "17:2", "z:0"]
        words += [f"city={rng.choice(['Oslo', 'Rome'])}", "a=b=c", "pet=cat", "pet=dog"]
        chosen = rng.choice(words, rng.integers(5))
        text += f"|{namespace} {rng.choice([' ', '  ']).join(chosen)} "
    return text


def test_action_dependent_text_agrees_with_vowpal_wabbit(scan, workspace):
    vw, rng = workspace("--cb_explore_adf"), np.random.default_rng(0)
    decisions = []
    for _ in range(60):
        lines = [features(rng) for _ in range(rng.integers(2, 6))]
        pmf = np.array(vw.predict([f"shared {features(rng)}", *lines]))
        chosen = rng.choice(len(lines), p=pmf / pmf.sum())
        lines[chosen] = f"{rng.integers(3)}:{rng.normal():.4f}:{pmf[chosen]} {lines[chosen]}"
        decisions.append([f"shared {features(rng)}"] * rng.integers(2) + lines)
        vw.learn(decisions[-1])
    events = scan("\n\n".join(map("\n".join, decisions)))
    for event, lines in zip(events, decisions, strict=True):
        parsed = vw.parse(lines)
        actions = parsed[lines[0].startswith("shared") :]
        assert ours(vw, event.context) == ({} if len(actions) == len(parsed) else theirs(parsed[0]))
        assert [ours(vw, item) for item in event.items] == list(map(theirs, actions))
        assert label_of(actions[event.chosen])[1] == (event.cost, event.probability)


def test_single_line_text_agrees_with_vowpal_wabbit(scan, workspace):
    vw, rng = workspace("--cb_explore 3"), np.random.default_rng(1)
    lines = []
    for _ in range(100):
        pmf = np.array(vw.predict(line := features(rng)))
        action = rng.choice(3, p=pmf / pmf.sum())
        lines.append(f"{action + 1}:{rng.normal():.4f}:{pmf[action]} {line}")
        vw.learn(lines[-1])
    table = scan("\n".join(lines))
    assert table.roles == {"action": "action", "cost": "cost", "propensity": "probability"}
    rows = tables.context(table, ()).frame.to_dict("records")
    for row, line in zip(rows, lines, strict=True):
        example = vw.parse(line)
        assert label_of(example) == (row.pop("action"), (row.pop("cost"), row.pop("probability")))
        assert ours(vw, row) == theirs(example)


def test_a_frame_that_vowpal_wabbit_writes_as_text_comes_back(scan):
    writer = pytest.importorskip("vowpalwabbit.dftovw")
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 9, 30).round(2),
            "city": rng.choice(["Oslo", "Rome"], 30),
            "action": rng.integers(1, 4, 30),
            "cost": rng.normal(size=30).round(3),
            "probability": rng.uniform(0.1, 1, 30).round(3),
        }
    )
    lines = writer.DFtoVW(
        frame,
        label=writer.ContextualbanditLabel("action", "cost", "probability"),
        features=[writer.Feature("age"), writer.Feature("city")],
    ).convert_df()
    found = tables.context(scan("\n".join(lines)), ()).frame
    assert found.to_dict("list") == frame.to_dict("list")


def decision(**changes):
    """A line of Personalizer's log. A change to None removes that key."""
    multi = [
        {"_tag": name, "i": {"constant": 1, "id": name}, "j": [{"price": price}, {"_note": "x"}]}
        for name, price in [("tea", 2.345), ("cake", 4), ("7", 1)]
    ]
    shared = [{"user": {"age": 31}, "_text": "hot day"}, {"user": {"city": "Oslo"}}]
    record = {"_label_cost": -1, "_label_probability": 0.8, "_label_Action": 2, "_labelIndex": 1}
    record |= {"a": [2, 1, 3], "c": {"FromUrl": shared, "_multi": multi}, "p": [0.8, 0.15, 0.05]}
    return {key: value for key, value in (record | changes).items() if value is not None}


def test_dsjson_gives_the_features_of_the_request(scan):
    events = scan([decision()])
    (event,) = events
    assert event.context == {"user": {"age": 31, "city": "Oslo"}, "_text": "hot day"}
    assert event.items[:2] == [{"price": 2.345, "id": "tea"}, {"price": 4, "id": "cake"}]
    assert (event.chosen, event.cost, event.probability) == (1, -1, 0.8)


def test_dsjson_names_features_as_the_service_does(scan):
    msgspec = pytest.importorskip("msgspec")
    from lmcts.serve._protocol import features, messages

    groups = [{"a": {"x": 1, "_no": 2}, "b": 1}, {"a": {"y": [{"z": "u"}]}, "b": ["t"], "id": 5}]
    body = json.dumps({"contextFeatures": groups, "actions": [{"id": "7", "features": groups}]})
    request = msgspec.json.decode(body, type=messages.RankRequest)
    served = [features.context_of(request), features.items_of(request, {}.get)]
    multi = [{"_tag": "7", "i": {"constant": 1, "id": "7"}, "j": groups}]
    (event,) = scan([decision(c={"FromUrl": groups, "_multi": multi}, _labelIndex=0)])
    assert [event.context, event.items] == features.without_comments(served)


def test_dsjson_labels_agree_with_vowpal_wabbit(scan, workspace):
    vw, rng = workspace("--cb_adf --dsjson"), np.random.default_rng(2)
    records = [
        decision(
            _label_cost=rng.normal(),
            _label_probability=rng.uniform(0.1, 1),
            _labelIndex=index,
            _label_Action=index + 1,
            pdrop=rng.choice([None, 0.25, 0.9]),
        )
        for index in rng.integers(3, size=30).tolist()
    ]
    for event, record in zip(scan(records), records, strict=True):
        actions = vw.parse(json.dumps(record))[1:]
        assert label_of(actions[event.chosen])[1] == (event.cost, event.probability)
        assert event.weight == pytest.approx(1 / (1 - record.get("pdrop", 0)))


def test_dsjson_features_agree_with_vowpal_wabbit(scan, workspace):
    vw, rng = workspace("--cb_adf --dsjson"), np.random.default_rng(4)

    def namespaces():
        values = {"x": rng.normal(), "n": 3, "zero": 0, "city": "Oslo", "new": True, "old": False}
        values |= {"price": "2.5", "_note": "no feature", "absent": None}
        names = rng.choice(["User", "Page", "_private"], rng.integers(4)).tolist()
        return {name: {k: v for k, v in values.items() if rng.random() < 0.5} for name in names}

    def hashed(fields):
        values = {}
        for namespace in fields.keys() - {"id"}:
            for name, value in fields[namespace].items():
                word, number = (name + value, 1) if isinstance(value, str) else (name, value)
                if number:
                    values[vw.hash_feature(word, vw.hash_space(namespace)) % 2**22] = number
        return values

    def side(wrapper):
        return {wrapper: [namespaces()]} if rng.random() < 0.5 else namespaces()

    records = [
        decision(c=side("FromUrl") | {"_multi": [side("j") for _ in range(3)]}) for _ in range(30)
    ]
    for event, record in zip(scan(records), records, strict=True):
        found = [hashed(fields) for fields in (event.context, *event.items)]
        assert found == list(map(theirs, vw.parse(json.dumps(record))))


def test_dsjson_without_an_index_counts_actions_from_one(scan):
    assert [event.chosen for event in scan([decision(_labelIndex=None, _label_Action=3)])] == [2]


def test_events_that_teach_nothing_are_skipped_and_counted(scan):
    records = [
        {"RewardValue": 1, "EventId": "late"},
        decision(_skipLearn=True),
        decision(_label_cost=None),
        decision(pdrop=1),
        decision(),
    ]
    events = scan(records, records)
    assert [event.where.rpartition("/")[2] for event in events] == [
        "0.log, line 5",
        "1.log, line 5",
    ]
    assert [note[:16] for note in events.notes] == ["skipped 2 events"] * 4


def test_plain_json_may_label_the_action_itself(scan):
    records = [
        {"User": {"a": 1}, "_multi": [{"x": 1}, {"x": 2, "_label": label}]}
        for label in ("0:2.5:0.25", {"Action": 2, "Cost": 2.5, "Probability": 0.25})
    ]
    assert [(e.chosen, e.cost, e.probability) for e in scan(records)] == [(1, 2.5, 0.25)] * 2


def test_each_slot_of_a_request_is_an_event(scan):
    shared = decision()["c"] | {"_slots": [{"sj": [{"size": "big"}]}, {"_inc": [0, 2]}]}
    outcomes = [
        {"_label_cost": 0, "_a": [2, 0, 1], "_p": [0.5, 0.3, 0.2]},
        {"_label_cost": -1, "_a": [0], "_p": [1.0]},
    ]
    first, second = scan([{"c": shared, "_outcomes": outcomes}])
    assert (first.context["slot"], first.position, first.chosen) == ({"size": "big"}, 0, 2)
    assert [item["id"] for item in second.items] == ["tea", "7"]
    assert (second.position, second.chosen, second.cost) == (1, 0, -1)


def test_slots_on_lines_of_their_own_have_their_positions(scan):
    events = scan([decision(_slot=0), decision(_slot=1, _labelIndex=2), decision(_slot=0)])
    assert [event.position for event in events] == [0, 1, 0]
    assert events.slots


def test_a_slots_offer_may_stand_among_its_features(scan):
    shared = decision()["c"] | {"_slots": [{"sj": [{"size": "big"}, {"_inc": [0, 2]}]}]}
    (event,) = scan([{"c": shared, "_outcomes": [{"_label_cost": 0, "_a": [2], "_p": [0.5]}]}])
    assert [item["id"] for item in event.items] == ["tea", "7"]


def test_an_action_without_a_name_is_known_by_its_features(scan):
    (event,) = scan([decision(c={"_multi": [{"topic": "art"}, {"topic": "food"}]})])
    assert event.items == [{"topic": "art"}, {"topic": "food"}]


def test_labels_in_capitals_and_checkpoints_are_read_as_vowpal_wabbit_reads_them(scan):
    line = json.dumps(decision()).replace("_cost", "_Cost").replace("_prob", "_Prob")
    events = scan(f"[checkpoint 1]\n{line}\ncheckpoint 2\n")
    assert [(e.chosen, e.cost, e.probability) for e in events] == [(1, -1, 0.8)]
    assert "checkpoints" in events.notes[0]


def test_of_a_cost_for_every_action_only_the_observed_one_counts(scan):
    table = scan("1:5 2:-1:0.5 3:7 | x\n1:2:0.25 2:9 | y\n")
    found = [table.values(table.roles[role]) for role in ("action", "cost", "available")]
    assert found == [[2, 1], [-1, 2], [[1, 2, 3], [1, 2]]]


def test_apprentice_mode_is_left_out_by_name(scan):
    def event(index, cost, original):
        labels = {"_labelIndex": index, "_label_Action": index + 1, "_label_cost": cost}
        return decision(**labels, _original_label_cost=original, o=[{"v": -original}])

    apprentice = [event(1, 0, 0), event(0, -1, 0), event(2, 0, -1), event(0, -1, -1)]
    online = [event(1, -1, -1), event(0, 0, 0), event(2, 0, 0)]
    with pytest.raises(ValueError, match=r"skipped 4 events .*apprentice mode"):
        scan(apprentice)
    events = scan(apprentice + online)
    assert ([e.chosen for e in events], "apprentice" in events.notes[0]) == ([1, 0, 2], True)
    assert scan(online[::-1]).rows == 3


def test_events_that_each_list_a_whole_catalogue_are_read_a_few_at_a_time(scan):
    items = [{"_tag": f"{index}", "about": "x" * 4000} for index in range(100)]
    events = scan([decision(c={"_multi": items})] * 70)
    assert (events.rows, events.capacity < 200) == (70, True)


def test_fields_can_be_excluded(scan):
    (event,) = scan([decision()], exclude=["User.Age,price"])
    assert (event.context["user"], event.items[0]) == ({"city": "Oslo"}, {"id": "tea"})
    with pytest.raises(ValueError, match=r"--exclude is 'age'.*'user\.age'"):
        scan([decision()], exclude=["age"])


def test_features_are_named_alike_in_every_file(scan):
    first, second = scan(
        "shared |U age:1 city=Oslo new\n0:1:0.5 |A a\n|A b price:2\n",
        "shared |U age:31 city:Rome\n|A a\n0:-1:0.25 |A b\n",
    )
    assert first.context == {"U.age": 1, "U.city": "Oslo", "U.tags": ["new"]}
    assert second.context == {"U.age": 31, "U.city": "Rome"}
    assert first.items == [{"A.price": 0, "A.tags": ["a"]}, {"A.price": 2, "A.tags": ["b"]}]


def test_a_single_line_may_list_the_actions_on_offer(scan):
    table = scan("1:2:0.5 3 | cost:4\n2:0:0.25| cost:5\n1 2 | cost:6\n")
    assert table.values(table.roles["available"]) == [[1, 3], [1, 2, 3]]
    assert (table.values("cost"), table.values(table.roles["cost"])) == ([4, 5], [2, 0])
    assert table.notes == ["skipped 1 event without a label"]


def test_single_lines_of_very_many_words_become_events(scan):
    events = scan("".join(f"{row % 2 + 1}:0:0.5 | w{row} x:{row}\n" for row in range(1100)))
    last = list(events)[-1]
    assert last.context == {"x": 1099, "tags": ["w1099"]}
    assert (last.items, last.chosen) == ([{"id": "1"}, {"id": "2"}], 1)


TEXT = "shared |U é\n0:1:0.5 |A a\n|A b\n\n|A a\n0:0:0.5 |A b\n"


@pytest.mark.parametrize("text", [TEXT, json.dumps(decision()) + "\n"], ids=["text", "dsjson"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", " \r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace("\n\n", "\n\t\n\n")).encode("utf-8-sig"),
    ],
)
def test_a_log_reads_alike_however_it_was_saved(scan, tmp_path, text, save):
    (path := tmp_path / "saved").write_bytes(save(text))
    clean, found = (
        [(e.context, e.items, e.cost) for e in log] for log in (scan(text), tables.scan(path))
    )
    assert found == clean


@pytest.mark.parametrize(
    "text",
    [
        "1|2|3\n4|5|6\n7|8|9\n",
        "1 | 2.5 | 3\n4 | 5.5 | 6\n",
        "12:30:00|1|2\n12:31:01|3|4\n",
        "shared|x|y\n1|2|3\n4|5|6\n",
        "|x|y\n0|2|3\n1|5|6\n",
        [{"_label_cost": 1, "c": 2}],
    ],
)
def test_a_table_is_not_taken_for_a_log(scan, text):
    table = scan(text)
    assert (table.roles, len(table.names) >= 2) == ({}, True)


GOOD = "1:0:0.5 | a\n2:0:0.5 | b\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "1:0:1.5 | a\n", "line 3: the probability is 1.5"),
        (GOOD + "1:0:0 | a\n", "line 3: the probability is 0"),
        (GOOD + "1:0.5 | a\n", "line 3: the label is '1:0.5'"),
        (GOOD + "1:0:0.5 | x:nan\n", "line 3: the value of 'x'"),
        (GOOD + "1:0:0.5 | x:0,5\n", "line 3: the value of 'x'"),
        (GOOD + "1:0:0.5 2:1:0.5 | a\n", "line 3: it has 2 costs"),
        (GOOD + "1:0:0.", r"line 3: .*expected a \|"),
        (GOOD + "0:0:0.5 | a\n", "line 3 has the action 0"),
        (TEXT + "0:0:0.5 |A c\n", "line 7 has a second label"),
        (TEXT + TEXT, "line 7 has shared features"),
        ("shared | a\n| b\n| c\n", "Vowpal Wabbit log.*no labels"),
        ("| a:1 b\n| a:2\n", "Vowpal Wabbit log.*no labels"),
        ("-1 |f a:1\n0.5 |f a:2\n", "the label is '-1'; expected Vowpal Wabbit's"),
        ("ccb shared | a\nccb action | b\nccb slot 0:1:0.5 | c\n", r"several slots \(ccb\)"),
        ("slates shared 1 | a\nslates action 0 | b\n", "log of slates"),
        ([{"c": {"_multi": [{"_slot_id": 0}], "_slots": [{}]}}], "log of slates"),
        ([decision(), decision(_labelIndex=3)], "line 2: _labelIndex is 3; expected 0 to 2"),
        ([decision(_label_probability=None)], "line 1: _label_probability is missing"),
        ([decision(_label_cost="high")], "line 1: _label_cost is 'high'"),
        ([decision(pdrop=2)], "line 1: pdrop is 2"),
        ([decision(), decision(c={"_multi": [1]})], "line 2: _multi is"),
        (json.dumps(decision()) + '\n{"_label_cost": ', "line 2 is not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_log_that_cannot_be_used_is_refused_by_file_line_and_cause(scan, text, message):
    with pytest.raises(ValueError, match=rf"0\.log: .*{message}"):
        scan(text)


def test_a_log_is_not_mixed_with_a_table_or_taken_for_one(scan, tmp_path):
    with pytest.raises(ValueError, match=r"action-dependent and .* is a table"):
        scan(TEXT, "a,b\n1,2\n")
    with pytest.raises(ValueError, match="log of decisions among items"):
        tables.read(tmp_path / "0.log")


def test_vowpal_wabbits_own_logs_give_its_labels(data_dir, workspace):
    for path in sorted((data_dir / "logs" / "vw").iterdir()):
        if path.name == "LICENSE" or path.name.startswith(("ccb", "slates")):
            continue
        is_json = path.suffix.endswith("json")
        vw = workspace("--cb_adf" + " --dsjson" * is_json)
        expected = []
        for text in filter(str.strip, path.read_text().split("\n" if is_json else "\n\n")):
            parsed = vw.parse(text if is_json else text.strip("\n").split("\n"))
            actions = parsed[is_json or text.lstrip().startswith("shared") :]
            labels = enumerate(map(label_of, actions))
            expected += [(index, label[1]) for index, label in labels if label]
        assert expected
        assert [(e.chosen, (e.cost, e.probability)) for e in tables.scan(path)] == expected


def test_vowpal_wabbits_own_logs_of_several_slots(data_dir):
    events = tables.scan(data_dir / "logs/vw/ccb_simple.json")
    assert [(e.position, e.chosen, e.probability) for e in events] == [(0, 2, 0.5), (1, 1, 0.5)]
    with pytest.raises(ValueError, match="slates"):
        tables.scan(data_dir / "logs/vw/slates_simple.txt")
