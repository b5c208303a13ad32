import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from agent_oracles import linear_rows, play
from lmcts import LMCTS, Bandit


def output(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, env=os.environ | environment).strip()


def test_importing_loads_no_heavy_library():
    heavy = "{'torch', 'pandas', 'scipy', 'matplotlib'}"
    assert output(f"import sys, lmcts; print({heavy} & set(sys.modules))") == "set()"


@pytest.mark.parametrize("dim", [4, 100])
def test_threads_that_share_an_agent_lose_no_row(dim):
    X, rewards = linear_rows(2400, dim)
    shared, alone = LMCTS(dim, ridge=1, seed=0), LMCTS(dim, ridge=1, seed=0)

    def work(rows):
        for batch in rows.reshape(-1, 30):
            shared.choose(X[batch].reshape(6, 5, dim))
            shared.update(X[batch[0]], rewards[batch[0]])
            shared.update(X[batch[1:]], rewards[batch[1:]])
        return pickle.loads(pickle.dumps(shared)).observations % 30

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(work, np.split(np.arange(2400), 8))) < 8
    alone.update(X, rewards)
    np.testing.assert_allclose(shared.predict(X), alone.predict(X), atol=1e-8)


def test_threads_may_grow_a_bandit_while_others_use_it():
    bandit = Bandit(["first"], "bernoulli", seed=0)

    def work(worker):
        bandit.add_action(worker)
        for t in range(200):
            context = {"worker": f"w{worker}", f"x{worker}": t}
            bandit.update(context, bandit.choose(context), t % 2)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert (bandit.observations, len(bandit.actions)) == (1200, 7)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_carries_on():
    agent = LMCTS(4, seed=0)
    play(agent, 50, 0)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(writing, bytes(play(agent, 50, 1)))
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    assert list(os.read(reading, 100)) == play(agent, 50, 1)


def test_ctrl_c_stops_a_long_update_and_leaves_none_of_it():
    X, rewards = linear_rows(20_000, 300)
    agent = LMCTS(300, "bernoulli", seed=0)
    before = pickle.dumps(agent)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            agent.update(X, rewards > 1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert pickle.dumps(agent) == before


def test_daemon_threads_inside_calls_let_the_process_end():
    code = (
        "import threading, time, numpy as np, lmcts\n"
        "def work(agent, X):\n"
        "    while True: agent.update(X, X[:, 0] > 0)\n"
        "for kind in (lmcts.LMCTS, lmcts.SparseLMCTS):\n"
        "    arguments = kind(8, 'bernoulli'), np.random.default_rng(0).normal(size=(50, 8))\n"
        "    threading.Thread(target=work, args=arguments, daemon=True).start()\n"
        "time.sleep(0.1); print('done')"
    )
    assert output(code) == "done"


def test_a_million_choices_take_no_more_memory():
    growth = output(
        "import numpy as np, lmcts\n"
        "agent, bandit, arms = lmcts.LMCTS(3), lmcts.Bandit(['a', 'b']), np.eye(3)\n"
        "bandit.update({'x': 1, 'y': 'u'}, 'a', 1)\n"
        "def pages(calls):\n"
        "    for i in range(calls): agent.choose(arms), bandit.choose({'x': i, 'y': 'u'})\n"
        "    return int(open('/proc/self/statm').read().split()[5])\n"
        "print(-pages(1000) + pages(1_000_000))"
    )
    assert int(growth) < 100


def test_the_portable_build_makes_the_same_draws():
    code = (
        "import numpy as np, lmcts\n"
        "X = np.random.default_rng(0).normal(size=(60, 70))\n"
        "for dim in (5, 70):\n"
        "    for family in ('gaussian', 'bernoulli'):\n"
        "        agent = lmcts.LMCTS(dim, family, seed=0)\n"
        "        for row in X[:, :dim]: agent.update(row, row[0] > 0)\n"
        "        print(*agent.sample(1)[0], *agent.rank(X[:, :dim], 5))"
    )
    builds = [np.array(output(code, LMCTS_ISA=isa).split(), float) for isa in ("baseline", "")]
    np.testing.assert_allclose(*builds, atol=1e-4)
