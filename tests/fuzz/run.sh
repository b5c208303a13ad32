#!/usr/bin/env bash
# Builds the schema's extension with coverage and the sanitizers, and fuzzes it for $1 seconds.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build/fuzz
cmake -S "$root" -B "$build" -G Ninja -DPython_EXECUTABLE="$(command -v python)" -DLMCTS_CUDA=OFF \
  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Debug -DLMCTS_SANITIZE=address,undefined \
  -DCMAKE_CXX_FLAGS="-fsanitize=fuzzer-no-link" >/dev/null
cmake --build "$build" --target _online_baseline
mkdir -p "$build/corpus"

# That build takes the installed one's place. Atheris's runtime lacks the checks of C++ types.
runtime=$(python -c "import atheris; print(atheris.path())")/asan_with_fuzzer.so
for library in libstdc++.so libubsan.so; do runtime+=" $(c++ -print-file-name=$library)"; done
cd "$build"
LMCTS_ISA=baseline LD_PRELOAD=$runtime ASAN_OPTIONS=detect_leaks=0 python -c "
import runpy, sys
sys.path.insert(0, 'csrc/online')
import _online_baseline
sys.modules['lmcts_native._online_baseline'] = _online_baseline
sys.argv[1:] = ['corpus', '-max_total_time=$1', '-max_len=600', '-len_control=0']
runpy.run_path('$root/tests/fuzz/schema.py', run_name='__main__')"
