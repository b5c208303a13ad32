# The checks of the CUDA kernels, which docs/gpu.md describes. The Makefile includes this.
GPU_SANITIZERS := gpu-memcheck gpu-racecheck gpu-synccheck gpu-initcheck
.PHONY: cuda-check cuda-compile cuda-host-thread cuda-host-address
.PHONY: gpu-wheels gpu-check gpu-tools gpu-build gpu-tests gpu-bench $(GPU_SANITIZERS)

NVCC ?= $(shell command -v nvcc)
CUDA_BUILD ?= build/cuda
# A sanitizer's report must get past pytest's capture, and these tests need none of its plugins.
GPU_PYTEST := -m pytest -q --capture=sys --confcutdir=tests/gpu --disable-plugin-autoload \
  -p no:cacheprovider

# ---- Without a GPU ----

cuda-check: dev
	$(MAKE) -j$(JOBS) --output-sync cuda-compile cuda-host-thread cuda-host-address

CUDA_HEADERS := $(wildcard csrc/common/*.hpp csrc/cuda/*.hpp csrc/cuda/kernels/*.cuh)

# The real module for every card, with warnings as errors, and what it does here.
ifeq ($(NVCC),)
cuda-compile:
	@echo "There is no nvcc, so the kernels are checked on host threads only."
else
cuda-compile: $(CUDA_BUILD)/registers.txt
	@cat $<
	LMCTS_TEST_MODULE=$$(echo $(CUDA_BUILD)/nvcc/csrc/cuda/_cuda.*.so) \
	  $(PYTHON) $(GPU_PYTEST) -rfE tests/gpu/test_gpu_runtime.py
endif

$(CUDA_BUILD)/registers.txt: $(CUDA_HEADERS) $(wildcard csrc/cuda/*.* csrc/bindings/cuda*)
	LMCTS_CUDA=ON cmake -S . -B $(CUDA_BUILD)/nvcc -G Ninja -DLMCTS_WERROR=ON \
	  -DPython_EXECUTABLE=$(abspath $(PYTHON)) -DCMAKE_CUDA_COMPILER=$(NVCC) \
	  -DCMAKE_CUDA_FLAGS=-Xptxas=-v
	cmake --build $(CUDA_BUILD)/nvcc --target _cuda --clean-first > $@.log || { cat $@.log; false; }
	$(PYTHON) tests/cpp/cuda/report_registers.py < $@.log > $@.new
	mv $@.new $@

# The same sources on host threads, with tests/cpp/cuda/host in place of CUDA.
HOST := tests/cpp/cuda/host
HOST_FLAGS = -std=c++20 -fPIC -g1 -Wall -Wextra -Werror -ftls-model=initial-exec -I$(HOST) -Icsrc
HOST_DRIVER := csrc/bindings/cuda.cpp $(wildcard csrc/cuda/*.cpp)
HOST_INPUTS := $(CUDA_HEADERS) $(wildcard csrc/bindings/*.hpp $(HOST)/*.h* $(HOST)/*/*/*.cuh)
SANITIZE_thread := -fsanitize=thread
SANITIZE_address := -fsanitize=address
# A misaligned load is fatal on a GPU, and an index that overflows is wrong.
SANITIZE_kernels_address := -fsanitize=alignment,signed-integer-overflow -fno-sanitize-recover=all
RUNTIME_thread := libtsan.so
RUNTIME_address := libasan.so

$(CUDA_BUILD)/libhost_cuda.so: $(wildcard $(HOST)/*.cpp $(HOST)/*.h*)
	@mkdir -p $(@D)
	$(CXX) $(HOST_FLAGS) -O1 -shared -pthread $(filter %.cpp,$^) -Wl,-soname,$(@F) -o $@

$(CUDA_BUILD)/%/kernels.o: csrc/cuda/kernels.cu $(HOST_INPUTS)
	@mkdir -p $(@D)
	$(CXX) $(HOST_FLAGS) $(SANITIZE_$*) $(SANITIZE_kernels_$*) -Og -x c++ -c $< -o $@

$(CUDA_BUILD)/%/driver.o: $(HOST_DRIVER) $(HOST_INPUTS)
	@mkdir -p $(@D)
	printf '#include "%s"\n' $(HOST_DRIVER) | $(CXX) $(HOST_FLAGS) $(SANITIZE_$*) -I. \
	  -fvisibility=hidden $$($(PYTHON) -m pybind11 --includes) -DLMCTS_MODULE=_cuda -x c++ -c - -o $@

$(CUDA_BUILD)/%/_cuda.so: $(CUDA_BUILD)/%/kernels.o $(CUDA_BUILD)/%/driver.o $(CUDA_BUILD)/libhost_cuda.so
	$(CXX) -shared $(SANITIZE_$*) $(SANITIZE_kernels_$*) $^ -Wl,-rpath,$(abspath $(CUDA_BUILD)) -o $@

.PRECIOUS: $(CUDA_BUILD)/%/kernels.o $(CUDA_BUILD)/%/driver.o

cuda-host-thread cuda-host-address: cuda-host-%: $(CUDA_BUILD)/%/_cuda.so
	LMCTS_TEST_MODULE=$< LMCTS_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
	  TSAN_OPTIONS=halt_on_error=1 ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD="$$($(CXX) -print-file-name=$(RUNTIME_$*)) $$($(CXX) -print-file-name=libstdc++.so)" \
	  $(PYTHON) $(GPU_PYTEST) -rfE tests/gpu $(GPU_PYTEST_ARGS)

# ---- With a GPU ----

# A Python that has pip, NumPy, and torch with CUDA. CuPy and JAX are tested if it has them too.
# The default is the caller's python3, not the one in VENV.
GPU_PYTHON ?= $(shell PATH='$(subst $(abspath $(VENV))/bin:,,$(PATH))'; command -v python3)
GPU_WHEELS ?= build/gpu-wheels
GPU_BUILD ?= build/gpu
COMPUTE_SANITIZER ?= compute-sanitizer
GPU_NEEDS := -r requirements-build.txt 'pytest>=8.4' rich
GPU_VENV_PYTHON = $(GPU_BUILD)/venv/bin/python
GPU_PACKAGES = $$($(GPU_VENV_PYTHON) -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
GPU_TOOLS = PATH="$(abspath $(GPU_BUILD))/venv/bin:$$PATH"
# Each part ends within 8 minutes, and can be run alone once gpu-build has.
GPU_LIMIT := timeout --verbose --kill-after=10 450

# On a machine with a network. None of these wheels is tied to a version of Python.
gpu-wheels:
	$(GPU_PYTHON) -m pip download --quiet --only-binary=:all: --dest $(GPU_WHEELS) $(GPU_NEEDS)

# Each check runs even if one before it has failed.
gpu-check: gpu-tools
	$(GPU_LIMIT) $(MAKE) gpu-build
	$(MAKE) --keep-going -j1 gpu-tests gpu-bench $(GPU_SANITIZERS)

gpu-tools:
	@$(GPU_PYTHON) tests/gpu/check_tools.py --cxx='$(CXX)' --nvcc='$(or $(NVCC),nvcc)' \
	  --sanitizer='$(COMPUTE_SANITIZER)' --wheels='$(GPU_WHEELS)' -- $(GPU_NEEDS)

# Only the kernels, and only for this machine's card. The new environment sees GPU_PYTHON's packages,
# also where that is itself a virtual environment.
gpu-build:
	$(GPU_PYTHON) -m venv --without-pip $(GPU_BUILD)/venv
	$(GPU_PYTHON) -c 'import sys; print(*filter(None, sys.path), sep="\n")' > "$(GPU_PACKAGES)/base.pth"
	$(GPU_VENV_PYTHON) -m pip install --quiet --ignore-installed --no-index \
	  --find-links $(GPU_WHEELS) $(GPU_NEEDS)
	$(GPU_TOOLS) LMCTS_CUDA=ON LMCTS_CUDA_ARCHITECTURES="$${LMCTS_CUDA_ARCHITECTURES:-native}" \
	  cmake -S . -B $(GPU_BUILD)/cmake -G Ninja -DPython_EXECUTABLE=$(abspath $(GPU_VENV_PYTHON)) \
	  -DEigen3_DIR="$(GPU_PACKAGES)/cmeel.prefix/share/eigen3/cmake" \
	  -DCMAKE_CUDA_COMPILER=$(NVCC) -DCMAKE_CUDA_FLAGS=-lineinfo
	$(GPU_TOOLS) cmake --build $(GPU_BUILD)/cmake --target _cuda _probe kernel_modules
	mkdir -p "$(GPU_PACKAGES)/lmcts_native"
	cp lmcts_native/*.py $$(find $(GPU_BUILD)/cmake -name '_*.so') "$(GPU_PACKAGES)/lmcts_native"

gpu-tests:
	LMCTS_REQUIRE_GPU=1 $(GPU_LIMIT) $(GPU_VENV_PYTHON) $(GPU_PYTEST) -vv tests/gpu $(GPU_PYTEST_ARGS)

gpu-bench:
	$(GPU_LIMIT) $(GPU_VENV_PYTHON) bench/gpu.py --out $(GPU_BUILD)/figures.md

# Small problems with NumPy inputs, so that only our kernels are instrumented. We check every call
# of the runtime ourselves, and some structs that are copied to the host have unwritten padding.
$(GPU_SANITIZERS): gpu-%:
	LMCTS_REQUIRE_GPU=1 $(GPU_LIMIT) $(COMPUTE_SANITIZER) --tool $* --error-exitcode 1 \
	  --report-api-errors no $(if $(filter initcheck,$*),--check-api-memory-access no) \
	  $(GPU_VENV_PYTHON) $(GPU_PYTEST) tests/gpu/test_gpu_linear.py tests/gpu/test_gpu_glm.py \
	  tests/gpu/test_gpu_full_size.py::test_tiles_match_the_cpu
