"""Loads the installed portable modules without NumPy, on a CPU that has no AVX."""

import importlib
import sys
import sysconfig
import types
from pathlib import Path

# In place of the package's own __init__, which imports NumPy.
folder = Path(sysconfig.get_path("platlib"), "lmcts_native")
sys.modules["lmcts_native"] = package = types.ModuleType("lmcts_native")
package.__path__ = [str(folder)]

assert not importlib.import_module("lmcts_native._probe").HAS_AVX2
for name in ("_kernels_baseline", "_online_baseline"):
    importlib.import_module(f"lmcts_native.{name}")
print("The portable modules load without AVX")
