# `make demo` and `make test` need Python 3.11 or later, make and a C++20 compiler. Everything else
# is installed into .venv, and built under build/.
.PHONY: demo test setup dev lint sanitize fuzz package-check bench api clean

VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= OFF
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
	  --config-settings=cmake.args="-DLMCTS_WERROR=$(WERROR);-DLMCTS_CUDA=$(LMCTS_CUDA);-DLMCTS_TESTS=OFF;-DLMCTS_BENCH=OFF"
	rm -f $(VENV)/installed-*
	touch $@

lint: dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	find csrc tests bench -regex '.*\.\(cpp\|hpp\|h\|cu\|cuh\)' | xargs clang-format --dry-run -Werror

sanitize: $(VENV)/build-tools
	cmake -S . -B build/sanitize -G Ninja -DPython_EXECUTABLE=$(abspath $(PYTHON)) \
	  -DLMCTS_PYTHON=OFF -DLMCTS_CUDA=OFF -DLMCTS_TESTS=ON -DLMCTS_SANITIZE=address,undefined \
	  $(if $(ISAS),-DLMCTS_ISAS="$(ISAS)")
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure

# Needs clang, with its sanitizers' runtime.
fuzz: dev
	$(PIP) atheris
	tests/fuzz/run.sh $(FUZZ_SECONDS)

# Needs qemu-x86_64.
package-check: dev
	tests/package/check.sh $(or $(ALL),$(REUSE))

# Needs Google Benchmark (libbenchmark-dev on Debian).
bench: dev
	$(PIP) $$($(PYTHON) -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['bench'])")
	cmake $(BUILD) -DLMCTS_BENCH=ON
	cmake --build $(BUILD)
	$(BUILD)/bench/bench_kernels
	$(BUILD)/bench/bench_online --benchmark_counters_tabular=true
	for script in $$(grep -l __main__ bench/*.py | grep -v gpu); do $(PYTHON) $$script || exit; done

api: dev
	$(PYTHON) docs/write_api.py > docs/api.md

clean:
	rm -rf build $(VENV)

include gpu.mk
