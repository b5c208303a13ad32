"""The benchmark suite runs, keeps its families aside, and its references learn."""

import json
import subprocess
import sys
from pathlib import Path

SUITE = Path(__file__).parents[1] / "bench" / "suite"


def suite(*arguments):
    command = [sys.executable, SUITE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_family_is_played_and_a_run_equals_its_repeat(tmp_path):
    small = ("--scale", 0.05, "--seeds", 1, "--players", "Bandit")
    assert suite(*small, "--out", tmp_path / "first").returncode == 0
    again = suite(*small, "--families", "change", "--against", tmp_path / "first").stdout
    [worst] = [line for line in again.splitlines() if "Worst" in line]
    assert worst.split("|")[5].strip() == "1.00"
    played, listed = json.loads((tmp_path / "first").read_text()), suite("--list").stdout
    assert listed.count("set-aside/") == listed.count("\n") - len(played) >= len(played) / 2


def test_a_family_that_is_set_aside_needs_final():
    assert "set aside" in suite("--families", "coupons").stderr


def test_the_references_are_far_better_than_guessing(tmp_path):
    families = ("--families", "topics,rare-large-order", "--players", "references")
    suite(*families, "--seeds", 3, "--out", tmp_path / "out")
    results = json.loads((tmp_path / "out").read_text())
    pairs = [("topics", "Beta"), ("topics", "linear 1"), ("rare-large-order", "Beta × amount")]
    for family, name in pairs:
        shares = sorted(regret / guessing for regret, guessing, _ in results[family][name].values())
        assert shares[1] < 0.2, name
