#!/usr/bin/env bash
# Installs lmcts outside the checkout, as users do, and runs it: from a wheel that was built from the
# sdist, on this CPU and on an emulated one without AVX, and as a service. With `all`, also from the
# sdist itself and from a git URL, which compiles it twice more. With `reuse`, the wheel is packed
# from what `make setup` compiled, and the sdist is only checked to hold every source file.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

build() { python -m build --outdir dist "$@" "$root" >build.log 2>&1 || { cat build.log; exit 1; }; }
if [[ ${1:-} == reuse ]]; then
  build --no-isolation --sdist --wheel -Cbuild-dir="$root/build/main"
  git -C "$root" ls-files CMakeLists.txt csrc lmcts_native python | sort >tracked
  missing=$(tar -tzf dist/*.tar.gz | cut -d/ -f2- | sort | comm -13 - tracked)
  [[ -z $missing ]] || { echo "The sdist lacks $missing"; exit 1; }
else
  build
fi
python -m venv user
sources=(dist/*.whl)
if [[ ${1:-} == all ]]; then sources+=(dist/*.tar.gz "git+file://$root"); fi

for source in "${sources[@]}"; do
  echo "From $source"
  user/bin/pip uninstall --quiet --yes lmcts 2>/dev/null
  user/bin/pip install --quiet --disable-pip-version-check --no-compile "$source"
  user/bin/lmcts demo --rounds 500 --seeds 2
  user/bin/python "$root/tests/package/installed.py"
done

user/bin/pip install --quiet --disable-pip-version-check --no-compile "${sources[0]}[serve]"
user/bin/python "$root/tests/package/service.py"

[[ $(uname -m) == x86_64 ]] || exit 0
emulated() { qemu-x86_64 -cpu Nehalem user/bin/python "$@"; }
emulated "$root/tests/package/without_avx.py"
if [[ -n ${OPENBLAS_CORETYPE:-} ]]; then
  echo "== SKIPPED the kernels without AVX: OPENBLAS_CORETYPE ties NumPy to this machine's CPU"
else
  emulated "$root/tests/package/installed.py" baseline
fi
