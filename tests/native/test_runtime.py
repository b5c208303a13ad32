"""Threads, fork, Ctrl-C, memory and the choice of instruction set."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from lmcts_native import build_info, noise, sample, sample_cholesky, sample_glm, set_num_threads
from native.native_oracles import glm_problem, linear_problem, run_python

SMALL, LARGE = linear_problem(20, np.float32), linear_problem(1100, np.float32)
BATCH = linear_problem(12, np.float32, (500,))
TALL, WIDE = glm_problem("poisson", 100_000, 10, np.float32), glm_problem("bernoulli", 9000, 70)
WORK = {
    "chains": lambda: sample(*SMALL, np.eye(20), chains=1001, seed=0),
    "problems": lambda: sample(*BATCH, seed=0),
    "continued": lambda: sample(*BATCH, start=sample(*BATCH, seed=0), seed=1),
    "algorithm 1": lambda: sample(*SMALL, sampler="langevin", chains=1001, seed=0),
    "bands": lambda: sample(*LARGE, steps=9, seed=0),
    "panels": lambda: sample(*LARGE, chains=4, steps=3, seed=0),
    "groups": lambda: sample(*LARGE, chains=21, steps=3, seed=0),
    "tiled segments": lambda: sample_glm(
        *TALL, family="poisson", sampler="langevin", steps=5, seed=0
    ),
    "row segments": lambda: sample_glm(*WIDE, sampler="underdamped", steps=5, chains=3, seed=0),
    "shared passes": lambda: sample_glm(
        *TALL, family="poisson", sampler="underdamped", steps=3, chains=9, seed=0
    ),
    "mala": lambda: sample_glm(*TALL, family="poisson", sampler="mala", chains=9, seed=0),
    "wide mala": lambda: sample_glm(*WIDE, sampler="mala", steps=3, step_size=1, chains=3, seed=0),
    "minibatches": lambda: sample_glm(
        *WIDE,
        sampler="langevin",
        batch_size=500,
        variance_reduction=True,
        steps=20,
        chains=5,
        seed=0,
    ),
    "control variates": lambda: sample_glm(
        *WIDE, sampler="underdamped", batch_size=500, steps=20, chains=5, seed=0
    ),
    "factor": lambda: sample_cholesky(*LARGE, chains=130, seed=0),
    "factors": lambda: sample_cholesky(*BATCH, seed=0),
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def _restore_threads():
    before = build_info()["threads"]
    yield
    set_num_threads(before)


def draw_chains():
    return WORK["chains"]().theta


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_the_thread_count_never_changes_a_result(work):
    set_num_threads(1)
    expected = work()
    for threads in (2, 7):
        set_num_threads(threads)
        found = work()
        for field in ("theta", "arm", "steps", "step_size", "acceptance"):
            np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))


@linux_only
def test_workers_start_only_for_large_work_and_take_a_share_of_it():
    script = """
import os, time, numpy as np
from lmcts_native import sample
count = lambda: len(os.listdir("/proc/self/task"))
before = count()
sample(np.eye(20), np.ones(20), steps=100)
small, own, everyone = count(), time.thread_time(), time.process_time()
sample(np.eye(20), np.ones(20), steps=1000, chains=4000)
share = (time.thread_time() - own) / (time.process_time() - everyone)
print(small - before, count() - before, share)
"""
    small, large, share = run_python("-c", script, LMCTS_NUM_THREADS="3").split()
    assert (small, large) == ("0", "2")
    assert float(share) < 0.9


def test_an_error_on_a_worker_reaches_the_caller_and_the_pool_lives_on():
    set_num_threads(3)
    expected = draw_chains()
    for item in (0, 250, 499):
        V = BATCH[0].copy()
        V[item, 1, 2] = np.nan
        with pytest.raises(ValueError, match="V holds nan"):
            sample(V, BATCH[1], steps=500)
    np.testing.assert_array_equal(draw_chains(), expected)


def test_calls_from_many_threads_agree_while_the_count_changes():
    def resized(turn):
        set_num_threads(1 + turn % 4)
        return draw_chains()

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(resized, range(24)):
            np.testing.assert_array_equal(found, draw_chains())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_works_after_the_parent_used_threads():
    set_num_threads(3)
    expected = draw_chains()
    with multiprocessing.get_context("fork").Pool(1) as child:
        np.testing.assert_array_equal(child.apply_async(draw_chains).get(60), expected)


def test_a_daemon_thread_within_a_call_does_not_spoil_the_exit():
    script = """
import threading, time, numpy as np
from lmcts_native import sample
def serve():
    while True:
        sample(np.eye(20), np.ones(20), steps=1000)
threading.Thread(target=serve, daemon=True).start()
time.sleep(0.05)
print("done")
"""
    assert run_python("-c", script) == "done\n"


FOR_EVER = {"steps": 2_000_000_000}
ENDLESS = {
    "one chain": lambda: sample([[1.0]], [0.0], **FOR_EVER),
    "chains": lambda: sample(*SMALL, chains=100, **FOR_EVER),
    "bands": lambda: sample(*LARGE, **FOR_EVER),
    "problems": lambda: sample(*BATCH, **FOR_EVER),
    "the spectrum": lambda: sample(np.diag(np.geomspace(1, 1e8, 1500)), np.zeros(1500)),
    "rows": lambda: sample_glm(*WIDE, sampler="langevin", **FOR_EVER),
    "shared passes": lambda: sample_glm(
        *TALL, family="poisson", sampler="underdamped", chains=50, **FOR_EVER
    ),
    "mala": lambda: sample_glm([[1.0]], [1], sampler="mala", chains=5, **FOR_EVER),
    "mala's mode": lambda: sample_glm(np.eye(2048), np.ones(2048), sampler="mala", **FOR_EVER),
    "no rows": lambda: sample_glm(np.empty((0, 1)), [], **FOR_EVER),
    "minibatches": lambda: sample_glm(
        *WIDE, sampler="langevin", batch_size=8, chains=4, **FOR_EVER
    ),
    "factor": lambda: sample_cholesky(np.eye(7000), np.zeros(7000)),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("work", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_a_long_call(work, threads):
    set_num_threads(threads)
    # The timer and the limit count CPU time, which a busy machine does not stretch.
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    started = os.times().user
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.15)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert os.times().user - started < 1


def test_a_call_releases_the_gil():
    set_num_threads(1)
    with ThreadPoolExecutor(1) as pool:
        call, turns = pool.submit(sample, *SMALL, steps=3_000_000), 0
        while not call.done():
            time.sleep(0.001)
            turns += 1
    assert turns > 5


@linux_only
def test_memory_grows_neither_with_steps_nor_with_chains_times_the_matrix():
    script = """
import numpy as np
from lmcts_native import sample, sample_glm
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
sample(np.eye(20), np.ones(20), steps=2_000_000)
sample_glm(np.eye(20), np.ones(20), steps=500_000, batch_size=8)
for V in (np.eye(200), np.eye(200, dtype=int), np.eye(200, order="F")):
    sample(np.broadcast_to(V, (1000, 200, 200)), np.ones(200), steps=2)
print(peak() - before)
"""
    # Noise or copies of V for the whole of any call would take 40 MB or more.
    assert int(run_python("-c", script, LMCTS_NUM_THREADS="2")) < 12_000


def test_build_info_describes_the_build():
    set_num_threads(5)
    info = build_info()
    assert set(info) == {"version", "isa", "threads", "cuda_built", "cuda_devices"}
    assert info["threads"] == 5
    assert (
        f'version = "{info["version"]}"'
        in (Path(__file__).parents[2] / "pyproject.toml").read_text()
    )


@pytest.mark.parametrize(
    ("count", "error"), [(0, ValueError), (1025, ValueError), (1.0, TypeError)]
)
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error, match=f"n is {count}"):
        set_num_threads(count)


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("3", "5", 3), ("", "5,2", 5), ("", "", 1)]
)
@linux_only
def test_the_environment_or_else_the_allowed_cpus_set_the_threads(ours, openmp, expected):
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import lmcts_native
print(lmcts_native.build_info()["threads"])
"""
    assert int(run_python("-c", script, LMCTS_NUM_THREADS=ours, OMP_NUM_THREADS=openmp)) == expected


def test_a_bad_thread_count_in_the_environment_is_named():
    command = [sys.executable, "-c", "import lmcts_native"]
    done = subprocess.run(command, env=os.environ | {"LMCTS_NUM_THREADS": "x"}, capture_output=True)
    assert b"LMCTS_NUM_THREADS is 'x'" in done.stderr


def test_the_portable_build_has_the_same_noise():
    script = """
import lmcts_native
print(lmcts_native.build_info()["isa"], *lmcts_native.noise(9, steps=9, chains=3, dim=7).ravel())
"""
    isa, *values = run_python("-c", script, LMCTS_ISA="baseline").split()
    assert isa == "baseline"
    expected = noise(9, steps=9, chains=3, dim=7).ravel()
    np.testing.assert_allclose(np.array(values, dtype=float), expected, atol=2e-6)


def test_the_portable_build_passes_the_replays_and_the_refusals():
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("replay", "arguments")]
    files.append(
        f"{Path(__file__).with_name('test_mala.py')}::test_many_columns_match_importance_sampling"
    )
    output = run_python(
        "-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, LMCTS_ISA="baseline"
    )
    assert " passed" in output
