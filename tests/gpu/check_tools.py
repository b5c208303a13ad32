"""Names everything that `make gpu-check` needs and this machine lacks, before anything is built.

It uses only the standard library, and is run by the Python that the checks will use.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

CUDA_SOURCE = """
#include <cuda_runtime.h>
#include <cuda/atomic>
static_assert(CUDART_VERSION >= 12000, "CUDA is older than 12.0");
__global__ void kernel(int* word) { cuda::atomic_ref<int>(*word).store(1); }
int main() { kernel<<<1, 1>>>(nullptr); }
"""
CXX_SOURCE = "#include <span>\nint main() { return std::span<int>().size(); }\n"


def failure(*command: object) -> str | None:
    """None if the command succeeds, and otherwise the most telling line of its output."""
    try:
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    lines = (done.stdout + done.stderr).splitlines() or [f"exit status {done.returncode}"]
    return next((line for line in reversed(lines) if "error:" in line.lower()), lines[-1]).strip()


def problems(options: argparse.Namespace, folder: Path) -> dict[str, str | None]:
    def python(code: str) -> str | None:
        return failure(sys.executable, "-c", code)

    def compiles(name: str, source: str, *command: object) -> str | None:
        (folder / name).write_text(source)
        return failure(*command, "-std=c++20", folder / name, "-o", folder / "trial")

    cxx = shlex.split(options.cxx)
    headers = f"-I{sysconfig.get_path('include')}"
    pip = sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--no-index"
    return {
        "Python 3.11 or later": None if sys.hexversion >= 0x030B0000 else f"found {sys.version}",
        "Python's venv and pip": python("import pip, venv"),
        "NumPy 2": python("import numpy; numpy.ones((1, 1)).mT"),
        "torch with CUDA, and a GPU": python("import torch; torch.zeros(1, device='cuda')"),
        "A C++20 compiler": compiles("plain.cpp", CXX_SOURCE, *cxx),
        "Python.h": compiles("python.cpp", "#include <Python.h>\n", *cxx, headers, "-c"),
        "nvcc 12.0 or later, with CUDA's headers and static runtime": compiles(
            "trial.cu", CUDA_SOURCE, options.nvcc, "--cudart=static"
        ),
        "compute-sanitizer": failure(options.sanitizer, "--version"),
        "timeout": None if shutil.which("timeout") else "it is not on the PATH",
        "The wheels of `make gpu-wheels`": failure(
            *pip, "--find-links", options.wheels, *options.requirements
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cxx", "nvcc", "sanitizer", "wheels"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("requirements", nargs="+", help="pip's arguments, after --")
    with tempfile.TemporaryDirectory() as folder:
        found = problems(parser.parse_args(), Path(folder))
    for need, problem in found.items():
        print(f"MISSING  {need}: {problem}" if problem else f"found    {need}")
    if any(found.values()):
        sys.exit("make gpu-check cannot run here. docs/gpu.md says what it needs.")


if __name__ == "__main__":
    main()
