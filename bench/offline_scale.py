"""Time and peak memory of `lmcts evaluate`, `fit` and `decide` on long logs.

Each log has 20 context columns and 0/1 rewards. A CSV's numbers are written with all their digits,
which is the hardest case for the reader. Each command runs in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from timing import show

NUMERIC, CATEGORICAL, BLOCK = 18, 2, 50_000
ROLES = ["--action", "action", "--reward", "reward", "--propensity", "propensity"]
ONE_THREAD = dict.fromkeys(("LMCTS_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Run(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    printed: str


def blocks(rows: int, actions: int, seed: int) -> Iterator[pa.Table]:
    theta = np.random.default_rng(0).normal(size=(actions, NUMERIC)) / np.sqrt(NUMERIC)
    rng, words = np.random.default_rng([1, seed]), np.array(["north", "south", "east", "west"])
    for _ in range(rows // BLOCK):
        numbers, played = rng.normal(size=(NUMERIC, BLOCK)), rng.integers(actions, size=BLOCK)
        clicks = rng.logistic(size=BLOCK) < np.einsum("rd,dr->r", theta[played], numbers) - 1
        block = {f"x{index}": column for index, column in enumerate(numbers)}
        block |= {f"c{index}": rng.choice(words, BLOCK) for index in range(CATEGORICAL)}
        block |= {"action": played, "reward": 1 * clicks, "propensity": np.full(BLOCK, 1 / actions)}
        yield pa.table(block)


def write_log(folder: Path, form: str, rows: int, actions: int = 10, seed: int = 0) -> Path:
    path, parts = folder / f"{rows}-{actions}-{seed}.{form}", blocks(rows, actions, seed)
    if not path.exists():
        first = next(parts)
        options = {} if form == "csv" else {"use_dictionary": ["c0", "c1"]}
        writer = csv.CSVWriter if form == "csv" else parquet.ParquetWriter
        with writer(path, first.schema, **options) as file:
            file.write_table(first)
            for part in parts:
                file.write_table(part)
    return path


def run(name: str, log: Path, *flags: object) -> Run:
    """The CPU time and the memory are the command's own, without its workers'."""
    if name == "decide":
        words = [lesson(log.parent), log, "--out", log.with_name("decisions.parquet")]
    else:
        output = ["--json"] if name == "evaluate" else ["--out", log.with_suffix(".lmcts")]
        words = [log, *ROLES, *output]
    command = [sys.executable, "-m", "lmcts", name, *map(str, [*words, *flags])]
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with subprocess.Popen(
            command, stdout=out, stderr=err, env=os.environ | ONE_THREAD
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        out.seek(0)
        err.seek(0)
        if status:
            raise RuntimeError(err.read())
        printed = out.read()
    if name == "evaluate" and json.loads(printed)["verdict"] == "worse":
        raise RuntimeError(f"the policy is worse than chance: {printed}")
    return Run(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024 / 1e6, printed)


def lesson(folder: Path) -> Path:
    """A model that was fitted on other rows."""
    log = write_log(folder, "parquet", 100_000, seed=1)
    if not log.with_suffix(".lmcts").exists():
        run("fit", log, "--seed", 0)
    return log.with_suffix(".lmcts")


def lengths(folder: Path, form: str, sizes: tuple[int, ...], names: tuple[str, ...]) -> None:
    rows = []
    for size in sizes:
        log = write_log(folder, form, size)
        for name in names:
            cpu, _, peak, _ = run(name, log)
            rows.append((name, f"{size:,}", log.stat().st_size / 1e6, cpu, cpu / size * 1e6, peak))
    header = ("Command", "Rows", "File, MB", "CPU seconds", "µs a row", "Peak memory, MB")
    show(f"Long logs, {form}", header, rows)


def workers(folder: Path) -> None:
    rows = []
    for form, size in (("parquet", 3_000_000), ("csv", 1_000_000)):
        log, policy = write_log(folder, form, size), lesson(folder)
        one, two = (run("evaluate", log, "--policy", policy, "--workers", n) for n in (1, 2))
        if one.printed != two.printed:
            raise RuntimeError("two workers gave another answer")
        rows.append((form, f"{size:,}", one.wall, two.wall, one.wall / two.wall))
    show("A saved policy", ("Log", "Rows", "One worker, s", "Two workers, s", "Ratio"), rows)


def actions(folder: Path) -> None:
    runs = {n: run("evaluate", write_log(folder, "parquet", 100_000, n)) for n in (100, 300, 900)}
    rows = [(n, found.cpu, found.cpu / n * 1e3, found.megabytes) for n, found in runs.items()]
    show("100,000 rows", ("Actions", "CPU seconds", "ms an action", "Peak memory, MB"), rows)


PARTS = {
    "csv": lambda folder: lengths(folder, "csv", (100_000, 1_000_000), ("evaluate", "fit")),
    "parquet": lambda folder: lengths(folder, "parquet", (1_000_000, 10_000_000), ("evaluate",)),
    "decide": lambda folder: lengths(folder, "parquet", (1_000_000, 10_000_000), ("decide",)),
    "workers": workers,
    "actions": actions,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--folder", type=Path, help="keeps the logs for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else PARTS:
            PARTS[name](arguments.folder or Path(scratch))


if __name__ == "__main__":
    main()
