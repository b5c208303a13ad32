import csv
import gzip
import json
import signal
import subprocess
import sys
import time

import pytest

from lmcts.cli import main
from lmcts.experiments import load, run

SMALL = ("--rounds", "40", "--seeds", "2", "--workers", "1")

OWN_AGENT = """
import os, time

class First:
    def choose(self, offer):
        return self.choice

    def update(self, *lesson):
        pass

def make(problem, seed, arm=0):
    with open("calls", "a") as file:
        print(arm, seed, file=file)
    while arm == 2 and os.path.exists("hold"):
        time.sleep(0.05)
    agent = First()
    agent.choice = problem.actions[arm] if problem.actions else arm
    return agent
"""


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `lmcts` in an empty folder, and gives its status and both outputs."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        return ended.value.code, *capsys.readouterr()

    return call


def test_run_prints_one_json_object_and_writes_nothing(command, tmp_path):
    status, out, err = command("run", "linear", *SMALL, "--json")
    (row,) = json.loads(out)["results"]
    expected = run("linear", "lmcts", rounds=40, seeds=2).table().loc["lmcts"]
    assert list(row) == ["agent", "regret_mean", "regret_stderr", "seconds_per_round"]
    assert list(row.values())[:3] == ["lmcts", expected.regret_mean, expected.regret_stderr]
    assert (status, "100%" in err, list(tmp_path.iterdir())) == (0, True, [])


def test_run_delays_and_batches_survives_a_divergence_and_saves_every_run(command, tmp_path):
    agents = ("--agent", "lmcts-plain:step_size=50", "--agent", "lints")
    flags = ("--delay", "7", "--batch", "3", "--json", "--out", "o", "--dpi", "30")
    status, out, err = command("run", "linear", *agents, *SMALL, *flags)
    assert (status, list(json.loads(out)["diverged"])) == (0, ["lmcts-plain:step_size=50"])
    assert "lmcts-plain:step_size=50 diverged, seed 0" in err
    expected = run("linear", "lints", rounds=40, seeds=2, delay=7, batch=3)
    assert load("o").regret["lints"].tolist() == expected.regret["lints"].tolist()
    assert int.from_bytes((tmp_path / "o/regret.png").read_bytes()[16:20]) == 7 * 30
    assert (tmp_path / "o/regret.pdf").read_bytes().startswith(b"%PDF")


def test_sweep_widens_its_grid(command):
    grid = ("--agent", "lints", "--grid", "temperature=10,100")
    assert (
        json.loads(command("sweep", "linear", *grid, *SMALL, "--json")[1])["best"]["temperature"]
        < 10
    )


def test_one_seed_has_no_standard_error(command):
    _, out, _ = command("run", "linear", "--rounds", "5", "--seeds", "1", "--json")
    assert json.loads(out)["results"][0]["regret_stderr"] is None


def test_run_plays_a_users_file_by_the_label_that_they_name(command, tmp_path):
    (tmp_path / "pets.csv").write_text("pet;legs\n" + "cat;4\nhen;2\nhen;2\nhen;2\n" * 5)
    (tmp_path / "own.py").write_text(OWN_AGENT)
    agents = ("--agent", "own.py:make", "--agent", "own.py:make:arm=1")
    _, out, err = command("run", "pets.csv", "--label", "pet", *agents, *SMALL, "--json")
    assert [row["regret_mean"] for row in json.loads(out)["results"]] == [30, 10]
    assert "label 'pet': 2 classes" in err


def test_users_text_stays_text_in_every_output(command, tmp_path):
    table, agent = "[red]$\\bad$\x1b[2J:smile:.csv", "=[b]1+1.py"
    (tmp_path / table).write_text("x,y\n" + "1,a\n2,b\n" * 5)
    (tmp_path / agent).write_text(OWN_AGENT)
    status, out, err = command("run", table, "--agent", f"{agent}:make", *SMALL, "--out", "o")
    assert status == 0
    assert "\x1b" not in out + err
    assert "[red]$\\bad$\\x1b[2J:smile:.csv" in out
    assert agent in out
    with (tmp_path / "o/regret.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header[1] == f"'{agent}:make mean"
    assert rows[-1] == ["40", "20.0", "0.0"]


def test_the_demo_prints_a_table_and_writes_a_plot(command, tmp_path):
    status, out, _ = command("demo", "--rounds", "30")
    agents = [line.split()[0] for line in out.splitlines()[3:]]
    assert (status, agents) == (0, ["lmcts", "lmcts-plain", "lints", "linucb", "eps-greedy"])
    assert (tmp_path / "lmcts-demo/regret.png").read_bytes().startswith(b"\x89PNG")


def test_sweep_reports_the_search_and_the_fresh_seeds(command):
    grid = ("--grid", "step-size=50,0.5", "--grid", "temperature=0.1", "--widen", "0")
    _, out, _ = command("sweep", "linear", "--agent", "lmcts-plain", *grid, *SMALL, "--json")
    found = json.loads(out)
    assert found["best"] == {"step_size": 0.5, "temperature": 0.1}
    assert [bool(row["diverged"]) for row in found["search"]] == [True, False]
    fresh = run("linear", "lmcts-plain:step_size=0.5,temperature=0.1", rounds=40, seeds=2)
    assert found["results"][0]["regret_mean"] == fresh.table().regret_mean.item()


def test_a_killed_sweep_resumes_in_a_new_process(command, tmp_path):
    (tmp_path / "own.py").write_text(OWN_AGENT)
    (tmp_path / "hold").touch()
    calls = tmp_path / "calls"
    calls.touch()
    arguments = ["sweep", "linear", "--agent", "own.py:make", "--grid", "arm=1,2", *SMALL]
    arguments += ["--search-seeds", "2", "--widen", "0", "--out", "o"]
    with subprocess.Popen([sys.executable, "-m", "lmcts", *arguments]) as process:
        while "2 1000" not in calls.read_text() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (tmp_path / "hold").unlink()
    calls.unlink()
    status, out, _ = command(*arguments)
    assert (status, "Best: arm=" in out) == (0, True)
    assert calls.read_text().splitlines()[:-2] == ["2 1000", "2 1001"]


def test_reproduce_searches_every_baseline_alike_and_takes_an_extra_agent(command, tmp_path):
    (tmp_path / "own.py").write_text(OWN_AGENT)
    arguments = (
        "reproduce",
        "--only",
        "logistic",
        "--agent",
        "own.py:make",
        "--out",
        "o",
        "--json",
    )
    _, out, _ = command(*arguments, "--rounds", "25", "--seeds", "1", "--workers", "1")
    (panel,) = json.loads(out)["panels"]
    searched = {agent: len(tried) for agent, tried in panel["search"].items()}
    assert (searched.pop("lmcts"), searched.pop("own.py:make"), len(searched)) == (0, 0, 6)
    for agent, count in searched.items():
        assert 8 <= count <= 16
        tried = [row for row in panel["search"][agent] if not row["diverged"]]
        for option, best in min(tried, key=lambda row: row["regret_mean"])["setting"].items():
            values = [row["setting"][option] for row in panel["search"][agent]]
            assert min(values) < best < max(values) or count == 16 or best == 1
    row = panel["results"][2]
    again = run(
        "logistic", "glm-tsl:temperature={temperature}".format(**row["setting"]), rounds=25, seeds=1
    )
    assert row["regret_mean"] == again.table().regret_mean.item()
    assert (tmp_path / "o/figure1.png").is_file()
    assert load("o/logistic.npz").table().regret_mean["glm-tsl"] == row["regret_mean"]


def test_reproduce_draws_a_tables_figure_and_the_run_times(command, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (tmp_path / "shuttle.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,a\n2,b\n" * 5))
    monkeypatch.setenv("LMCTS_DATA_DIR", str(tmp_path))
    sizes = ("--rounds", "6", "--seeds", "1", "--steps", "2", "--workers", "1")
    _, out, _ = command("reproduce", "--only", "shuttle", "--only", "time", *sizes, "--out", "o")
    assert "shuttle (10 rows): 6 rounds, 1 seed" in out
    assert "lmcts-neural-plain 2 of 32 rows, neural baselines 1 or 2" in out
    assert "lmcts-neural-plain 2, neural baselines 2" in out
    found = json.loads((tmp_path / "o/results.json").read_text())
    assert len(found["panels"][0]["results"]) == 8
    searched = {agent: len(tried) for agent, tried in found["panels"][0]["search"].items()}
    assert searched.pop("lmcts-neural") == 0
    assert all(8 <= count <= 16 for count in searched.values())
    assert {row["setting"]["steps"] for row in found["panels"][0]["search"]["neural-ts"]} == {1, 2}
    assert found["time"]["cpu_seconds"]["shuttle"]["neural-ts"] > 0
    assert {path.name for path in tmp_path.glob("o/*.png")} == {"figure2.png", "time.png"}


def test_the_further_problems_search_the_neural_baselines_too(command):
    pytest.importorskip("torch")
    sizes = ("--rounds", "3", "--seeds", "1", "--workers", "1", "--dpi", "10")
    _, out, _ = command("reproduce", "--only", "uplift", *sizes, "--out", "o", "--json")
    (panel,) = json.loads(out)["panels"]
    searched = {agent for agent, tried in panel["search"].items() if len(tried) >= 8}
    networks = {f"neural-{name}" for name in ("ucb", "ts", "linucb", "eps-greedy")}
    assert searched == {"lints", "linucb", "eps-greedy", *networks}


def test_version_is_that_of_the_kernels(command):
    import lmcts_native

    assert command("--version")[1] == f"lmcts {lmcts_native.build_info()['version']}\n"


def test_the_list_of_commands_cuts_no_summary_short(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = command("-h")[1].partition("Commands:")[2]
    assert "evaluate" in listed
    assert "..." not in listed


def test_info_reports_the_kernels_in_use(command):
    import lmcts_native

    assert json.loads(command("info", "--json")[1]).items() >= lmcts_native.build_info().items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("frobnicate", "No such command"),
        ("run", "PROBLEM"),
        ("run absent.csv", "no such file"),
        ("run .", "."),
        ("run linear --rounds many", "--rounds"),
        ("run linear --rounds -3", "rounds is -3"),
        ("run linear --delay -1", "delay is -1"),
        ("run linear --dpi 0", "--dpi"),
        ("run wheel:delta=2", "delta is 2"),
        ("run linear --agent nobody", "agent is 'nobody'"),
        ("run linear --agent absent.py:make", "absent.py"),
        ("run linear --agent broken.py:make", "broken.py, line 1"),
        ("run linear --label y", "no option 'label'"),
        ("run linear --family bernoulli --workers 1", "expected values in [0, 1]"),
        ("run linear --agent lmcts-plain:step_size=50 --workers 1", "seed 0"),
        ("run linear --out broken.py/o", "is a file; expected a folder"),
        ("sweep linear --grid temperature", "expected OPTION=VALUE"),
        ("reproduce --out o --only figure9", "--only is 'figure9'"),
    ],
)
def test_bad_input_gets_one_line_and_status_two(command, tmp_path, arguments, message):
    (tmp_path / "broken.py").write_text("def make(:\n")
    status, out, err = command(*arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err


def test_help_loads_nothing_heavy():
    script = "import sys, lmcts.cli\ntry: lmcts.cli.main(['--help'])\nfinally: print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {"demo", "run", "sweep", "reproduce", "fit", "evaluate", "info"} <= words
    assert not words & {"torch", "pandas", "scipy", "matplotlib", "joblib", "pyarrow", "ray"}
