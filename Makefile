# `make demo` and `make test` need Python 3.11 or later, make and a C++20 compiler. Everything else
# is installed into .venv, and built under build/.
.PHONY: demo test setup dev rebuild lint docs sanitize fuzz package-check bench clean
.PHONY: lowest-check python-check aarch64-check cross-check

VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= OFF
# ON compiles each library as one file: a faster first build, and slower rebuilds.
UNITY ?= OFF
FUZZ_SECONDS ?= 60
# The CUDA kernels take minutes to compile. `make LMCTS_CUDA=AUTO ...` includes them.
export LMCTS_CUDA ?= OFF
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

PYTHON = $(VENV)/bin/python
PIP = $(PYTHON) -m pip install --quiet --disable-pip-version-check
BUILD := build/main
NATIVE_SOURCES := CMakeLists.txt $(shell find csrc -type f)
INSTALLED := $(VENV)/installed-cuda-$(LMCTS_CUDA)

demo: UNITY = ON
demo: setup
	$(PYTHON) -m lmcts demo

test: dev
	cmake $(BUILD) -DLMCTS_TESTS=ON
	cmake --build $(BUILD)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(PYTHON) -m pytest --numprocesses=$(JOBS) $(PYTEST_ARGS)

setup: $(INSTALLED)

dev: setup $(VENV)/dev-tools

$(VENV)/build-tools: requirements-build.txt
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PIP) -r $<
	touch $@

$(VENV)/dev-tools: requirements-dev.txt $(VENV)/build-tools
	$(PIP) -r $<
	touch $@

$(INSTALLED): $(VENV)/build-tools pyproject.toml $(NATIVE_SOURCES)
	@echo "Installing lmcts. The first build takes a few minutes."
	$(PIP) --no-build-isolation --editable . --config-settings=build-dir=$(BUILD) \
	  --config-settings=cmake.define.CMAKE_UNITY_BUILD=$(UNITY) \
	  --config-settings=cmake.args="-DLMCTS_WERROR=$(WERROR);-DLMCTS_CUDA=$(LMCTS_CUDA);-DLMCTS_TESTS=OFF;-DLMCTS_BENCH=OFF"
	rm -f $(VENV)/installed-*
	touch $@

# After a C++ edit. MODULE=_online_avx2, say, compiles only that one and leaves the others stale.
rebuild:
	cmake --build $(BUILD) $(if $(MODULE),--target $(MODULE))
	cmake --install $(BUILD) --prefix $(wildcard $(VENV)/lib/python*/site-packages)

docs: dev
	mkdocs build

lint: docs
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	find csrc tests bench -regex '.*\.\(cpp\|hpp\|h\|cu\|cuh\)' | xargs clang-format --dry-run -Werror

sanitize: $(VENV)/build-tools
	cmake -S . -B build/sanitize -G Ninja -DPython_EXECUTABLE=$(abspath $(PYTHON)) \
	  -DLMCTS_PYTHON=OFF -DLMCTS_CUDA=OFF -DLMCTS_TESTS=ON -DLMCTS_SANITIZE=address,undefined \
	  -DCMAKE_UNITY_BUILD=ON $(if $(ISAS),-DLMCTS_ISAS="$(ISAS)")
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure

# Needs clang, with its sanitizers' runtime.
fuzz: dev
	$(PIP) atheris
	tests/fuzz/run.sh $(FUZZ_SECONDS)

# Needs qemu-x86_64.
package-check: dev
	tests/package/check.sh $(or $(ALL),$(REUSE))

# Other environments and platforms, which .ci/run has no time for. CONTRIBUTING.md describes them.
lowest-check python-check: $(VENV)/build-tools
	$(PIP) uv
	tests/package/environment.sh $(if $(filter lowest-check,$@),lowest,$(WITH)) $(PYTEST_ARGS)

# Needs g++-aarch64-linux-gnu and qemu-aarch64.
aarch64-check: $(VENV)/build-tools
	cmake -S . -B build/aarch64 -G Ninja -DPython_EXECUTABLE=$(abspath $(PYTHON)) \
	  -DLMCTS_PYTHON=OFF -DLMCTS_TESTS=ON -DLMCTS_WERROR=ON -DCMAKE_UNITY_BUILD=ON \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
	  -DCMAKE_CROSSCOMPILING_EMULATOR='qemu-aarch64;-L;/usr/aarch64-linux-gnu'
	cmake --build build/aarch64
	ctest --test-dir build/aarch64 --parallel $(JOBS) --output-on-failure

cross-check: $(VENV)/build-tools
	$(PIP) ziglang
	$(PYTHON) tests/package/cross_compile.py

# Needs Google Benchmark (libbenchmark-dev on Debian).
bench: dev
	$(PIP) $$($(PYTHON) -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['bench'])")
	cmake $(BUILD) -DLMCTS_BENCH=ON
	cmake --build $(BUILD)
	$(BUILD)/bench/bench_kernels
	$(BUILD)/bench/bench_bandit_loop
	$(BUILD)/bench/bench_online --benchmark_counters_tabular=true
	$(PYTHON) bench/suite --final
	for script in $$(grep -l __main__ bench/*.py | grep -v gpu); do $(PYTHON) $$script || exit; done

clean:
	rm -rf build $(VENV)

include gpu.mk
