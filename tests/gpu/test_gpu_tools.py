import subprocess
import sys
from pathlib import Path

import pytest

from gpu import gpu_pretence


@pytest.mark.skipif(gpu_pretence.RUNTIME is not None, reason="runs no kernel")
def test_the_check_of_the_tools_names_all_that_is_missing_and_fails(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('a torch without CUDA')")
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho 'error: no cuda/atomic'; echo stop; exit 1")
    (tmp_path / "nvcc").chmod(0o755)
    tools = "--cxx=true", "--nvcc=./nvcc", "--sanitizer=./absent", f"--wheels={tmp_path}"
    script = Path(__file__).with_name("check_tools.py").resolve()
    done = subprocess.run(
        [sys.executable, script, *tools, "--", "ninja"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    missing = [line for line in done.stdout.splitlines() if line.startswith("MISSING")]
    causes = "a torch without CUDA", "no cuda/atomic", "./absent", "ninja"
    assert all(cause in line for cause, line in zip(causes, missing, strict=True)), done.stdout
    assert done.returncode == 1
