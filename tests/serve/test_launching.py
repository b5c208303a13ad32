"""The commands of docs/launching.md, and the systemd unit."""

import ast
import gzip
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_launch_goes_as_the_page_says(launcher, data_dir, tmp_path):
    with gzip.open(data_dir / "logs" / "hillstrom.csv.gz") as log:
        # The published file lacks the last column, of propensities.
        (tmp_path / "hillstrom.csv").write_bytes(re.sub(rb",[^,\n]*\n", b"\n", log.read()))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "\n".join(re.findall(r"^\$ (.*)", (ROOT / "docs/launching.md").read_text(), re.M))
    script = script.replace("localhost:8000", f"localhost:{port}")
    script = script.replace("serve state/", f"serve state/ --port {port}")
    script = script.replace(
        "replay_hillstrom.py", f"replay_hillstrom.py --url http://127.0.0.1:{port}"
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "LMCTS_API_KEY": "", "LMCTS_DATABASE": ""},
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        shell.wait(600)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    output = (tmp_path / "output").read_text()
    print(output)
    assert shell.returncode == 0

    for fine in ('"refused_requests": 0', '"unknown_rewards": 0'):
        assert fine in output
    assert output.count('"context": []') == output.count('"actions": []') == 2
    lift = ast.literal_eval(re.search(r"^\{'control'.*", output, re.M)[0])
    assert 0 < lift["low"] < 0.183 - 0.106 < lift["high"]  # The men's e-mail over none, in the log.
    *_, good, bad = (
        int(n.replace(",", "")) for n in re.findall(r"learned ([\d,]+) events", output)
    )
    assert (
        int(re.search(r"without ([\d,]+) events", output)[1].replace(",", "")) >= bad - good > 400
    )
    assert (tmp_path / "launch" / "log.dsjson").stat().st_size


def test_the_units_command_serves(sqlite):
    command = re.search(r"^ExecStart=\S+ (.*)", (ROOT / "deploy/lmcts.service").read_text(), re.M)[
        1
    ]
    (sqlite.folder / "lmcts.toml").write_text("port = 0")
    command = command.replace("/var/lib/lmcts", str(sqlite.state))
    running = sqlite.run(*command.replace("/etc/lmcts", str(sqlite.folder)).split())
    assert sqlite.attach(running).rank().status == 201
