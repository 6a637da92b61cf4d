# Each target installs what it lacks: Debian or Ubuntu packages, and Python packages in .venv.
#
#   make run     build, and run the bundled model
#   make test    run all tests
#   make lint    check formatting, clang-tidy, ruff and mypy
#   make format  format all code
#   make bench   time Headrace beside its peers; BENCH_FLAGS=--help lists the choices
#   make build   build the library, build/bin/headrace and the Python package, for use from .venv
#   make dist    build the sdist and a self-contained wheel into dist/
#
# CONTRIBUTING.md lists the other targets, which are further tests and benchmarks.

PYTHON ?= python3
WARNINGS_AS_ERRORS ?= OFF
UNITY_BUILD ?= ON
BENCH_FLAGS ?=
FUZZER ?= onnx
FUZZ_SECONDS ?= 1200
LLVM ?= 22

# The CUDA toolkit and cuDNN are too large to install unasked, and Debian's are too old.
NVCC := $(realpath $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc)))
CUDNN := $(wildcard $(addsuffix /cudnn_graph.h,$(dir $(NVCC))../include /usr/include /usr/include/*))
HAS_CUDA ?= $(if $(and $(NVCC),$(CUDNN)),ON,OFF)

# Of the version that the machine with the GPU has.
GPU_PYTHON ?= $(PYTHON)

# GCC 16 and CMake 4.4 must be there already, since Debian 12's are too old.
BUILD_PACKAGES := ninja-build ccache git python3-dev python3-venv libfmt-dev libhwy-dev \
  libprotozero-dev libxxhash-dev nlohmann-json3-dev libcli11-dev libzip-dev libgtest-dev \
  libgmock-dev libbenchmark-dev libkissfft-dev libleptonica-dev robin-map-dev libre2-dev \
  libutf8proc-dev
TEST_PACKAGES := graphviz
LINT_PACKAGES := clang-format-$(LLVM) clang-tidy-$(LLVM)
SANITIZER_PACKAGES := clang-$(LLVM) libclang-rt-$(LLVM)-dev llvm-$(LLVM)
ARM_PACKAGES := clang-$(LLVM) binutils-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

CONFIGURE = cmake -S . -G Ninja --log-level=WARNING \
  -DHEADRACE_WARNINGS_AS_ERRORS=$(WARNINGS_AS_ERRORS) -DHEADRACE_UNITY_BUILD=$(UNITY_BUILD) \
  -DHEADRACE_BUILD_TESTS=ON
WITH_PYTHON = -DHEADRACE_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python"
WITH_BENCH = PYTHONPATH=$(CURDIR)/build/python:$(CURDIR)/bench
CTEST = ctest --parallel $$(nproc) --output-on-failure --no-tests=error --progress

# Packages are built with the same compiler name and flags, so ccache already has their objects.
ifeq ($(origin CXX),default)
  export CXX := c++
endif
export CMAKE_ARGS := -DHEADRACE_WARNINGS_AS_ERRORS=$(WARNINGS_AS_ERRORS)

SANITIZED_TESTS := conformance faulty_cases reported_faults

CPP_FOLDERS := bench cli dropin examples include python src tests
CPP_FILES = $(shell find $(CPP_FOLDERS) -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu')

.PHONY: run test lint format bench build dist clean configure packages lint-packages
.PHONY: test-packages test-integration test-exports test-threads test-clang test-arm bench-clients
.PHONY: test-dropin bench-dropin bench-java test-generation bench-generation test-pipelines bench-pipelines
.PHONY: bench-embedders configure-cuda build-cuda test-cuda configure-sanitized test-memory fuzz
.PHONY: has-cuda gpu-kit
.NOTPARALLEL:

run: build
	@build/bin/languages examples/languages/model.onnx

test: build .venv/has-test .venv/has-models
	@scripts/install_packages.sh $(TEST_PACKAGES)
	cmake --build build
	$(CTEST) --test-dir build
	.venv/bin/pytest

test-packages: build dist .venv/has-test .venv/has-lint
	.venv/bin/pytest tests/packaging --ignore tests/packaging/test_manylinux.py

test-manylinux: dist-manylinux .venv/has-test .venv/has-models .venv/has-lint
	.venv/bin/pytest tests/packaging/test_wheel.py tests/packaging/test_manylinux.py

test-integration: build .venv/integration/created
	PYTHONPATH=$(CURDIR)/build/python .venv/integration/bin/pytest tests/integration

test-dropin: build .venv/has-test
	cmake --build build --target ort_programs
	.venv/bin/pytest tests/dropin

test-pipelines: build .venv/pipelines/created
	PYTHONPATH=build/python .venv/pipelines/bin/pytest tests/pipelines

test-exports: build .venv/exports/created
	PYTHONPATH=build/python .venv/exports/bin/pytest tests/exports

test-generation: build .venv/has-test .venv/optimum/created build/generation/exported build/optimum/exported
	.venv/bin/pytest tests/generation

test-threads: packages
	$(CONFIGURE) -B build-threads -DHEADRACE_SANITIZE_THREADS=ON
	cmake --build build-threads --target stream_tests
	build-threads/tests/cpp/streams/stream_tests --gtest_brief=1

has-cuda:
	@echo $(HAS_CUDA)

# The distribution's own GCC is for nvcc.
configure-cuda: .venv/has-build
	@scripts/install_packages.sh g++
	$(CONFIGURE) -B build-cuda $(WITH_PYTHON) -DHEADRACE_CUDA=ON

build-cuda: configure-cuda
	cmake --build build-cuda --target headrace_command _core simulated_command simulated_core

# First on a simulated GPU, then on the real one. Without that, its tests report themselves skipped.
test-cuda: build-cuda .venv/has-test
	PYTHONPATH=$(CURDIR)/build-cuda/simulated/python .venv/bin/pytest tests/cuda
	PYTHONPATH=$(CURDIR)/build-cuda/python .venv/bin/pytest tests/cuda

# All that scripts/check_gpu.sh needs, in build-gpu/kit. It takes no GPU.
gpu-kit: .venv/has-test .venv/has-models
	$(GPU_PYTHON) -m venv --without-pip build-gpu/venv
	.venv/bin/pip --python build-gpu/venv/bin/python install --quiet --group build
	$(CONFIGURE) -B build-gpu -DHEADRACE_CUDA=ON -DHEADRACE_BUILD_PYTHON=ON \
	  "-DPython_EXECUTABLE=$(CURDIR)/build-gpu/venv/bin/python"
	cmake --build build-gpu --target headrace_command _core
	$(WITH_BENCH):$(CURDIR)/bench/gpu .venv/bin/python scripts/gather_gpu_kit.py build-gpu build-gpu/kit

configure-sanitized: .venv/has-build
	@scripts/install_packages.sh $(SANITIZER_PACKAGES)
	$(CONFIGURE) -B build-sanitized $(WITH_PYTHON) -DCMAKE_CXX_COMPILER=clang++-$(LLVM) \
	  -DCMAKE_BUILD_TYPE=Sanitized -DHEADRACE_SANITIZE_MEMORY=ON

# Python is not built with the sanitizers, so their library must come first, and with it C++'s, whose
# exceptions it intercepts. The interpreter never frees all that it has.
test-memory: .venv/has-test configure-sanitized
	cmake --build build-sanitized --target cpp_tests _core late_device ort_tour
	$(CTEST) --test-dir build-sanitized
	LD_PRELOAD="$$(clang++-$(LLVM) -print-file-name=libclang_rt.asan-$$(uname -m).so) libstdc++.so.6" \
	  ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$(CURDIR)/build-sanitized/python \
	  .venv/bin/pytest --capture=sys $(SANITIZED_TESTS:%=tests/python/standard/test_%.py) \
	  tests/python/ml/test_strings.py tests/dropin -k 'not command'

# Entropic scheduling would take four fifths of the time.
fuzz: build .venv/has-test .venv/has-models configure-sanitized
	cmake --build build-sanitized --target $(FUZZER)_fuzzer
	test -d build-sanitized/corpus || { cmake --build build --target late_device && \
	  .venv/bin/python tests/fuzz/collect_seeds.py build-sanitized/corpus; }
	build-sanitized/bin/$(FUZZER)_fuzzer -max_total_time=$(FUZZ_SECONDS) -entropic=0 \
	  -mutate_depth=2 -max_len=2500 -len_control=0 -timeout=60 -malloc_limit_mb=128 \
	  -artifact_prefix=build-sanitized/ build-sanitized/corpus/$(FUZZER)

test-clang: .venv/has-build .venv/has-test .venv/has-models
	@scripts/install_packages.sh clang-$(LLVM) $(TEST_PACKAGES)
	$(CONFIGURE) -B build-clang $(WITH_PYTHON) -DCMAKE_CXX_COMPILER=clang++-$(LLVM) -DHEADRACE_UNITY_BUILD=OFF
	cmake --build build-clang
	$(CTEST) --test-dir build-clang
	PYTHONPATH=$(CURDIR)/build-clang/python .venv/bin/pytest

# The two tests that are left out fork among threads and start their own program, which QEMU cannot.
test-arm: packages build-arm/libraries/usr
	@scripts/install_packages.sh $(ARM_PACKAGES)
	$(CONFIGURE) -B build-arm --toolchain cmake/aarch64.cmake -DHEADRACE_BUILD_CLI=OFF
	cmake --build build-arm --target cpu_tests
	$(CTEST) --test-dir build-arm/tests/cpp/cpu --exclude-regex 'ThreadPool.*InTheMiddleOfACall'

# clang-tidy sees src/cuda and its simulation only in a build that has them.
LINTED = $(if $(filter ON,$(HAS_CUDA)),-cuda)

lint: configure$(LINTED) lint-packages .venv/has-lint
	@echo clang-format; clang-format-$(LLVM) --dry-run --Werror $(CPP_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python scripts/check_includes.py
	@echo clang-tidy; run-clang-tidy-$(LLVM) -p build$(LINTED) -quiet '^(?!.*/([.]venv|_deps)/|.*[.]cu$$)' \
	  > build$(LINTED)/tidy.log 2>&1 || { cat build$(LINTED)/tidy.log; false; }
	$(if $(LINTED),,@echo 'clang-tidy left out the CUDA device, for lack of the toolkit or cuDNN')

format: lint-packages .venv/has-lint
	@clang-format-$(LLVM) -i $(CPP_FILES)
	.venv/bin/ruff format

bench: build .venv/has-bench .venv/has-models build/classifiers/exported
	cmake --build build --target executor_benchmarks
	.venv/bin/python bench/compare.py $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,build/bench/executor_benchmarks)
	$(if $(BENCH_FLAGS),,$(MAKE) bench-pipelines bench-embedders bench-generation bench-dropin)

bench-clients: build .venv/integration/created
	$(WITH_BENCH) .venv/integration/bin/python bench/clients/whole_jobs.py $(BENCH_FLAGS)

bench-pipelines: build .venv/pipelines/created
	$(WITH_BENCH) .venv/pipelines/bin/python bench/pipelines/compare_pipelines.py $(BENCH_FLAGS)

bench-embedders: build .venv/embedders/created
	$(WITH_BENCH) .venv/embedders/bin/python bench/clients/embedders.py $(BENCH_FLAGS)

bench-generation: build build/generation/exported build/optimum/exported
	$(WITH_BENCH):$(CURDIR)/examples .venv/generation/bin/python bench/generation/compare_generation.py \
	  build/generation build/optimum/whisper $(BENCH_FLAGS)

COMPARE_LIBRARIES = $(WITH_BENCH):$(CURDIR)/bench/clients .venv/generation/bin/python \
  bench/dropin/compare_libraries.py build

bench-dropin: build build/clients/exported build/generation/exported
	@scripts/install_packages.sh espeak-ng-data
	cmake --build build --target ort_programs c_api_benchmarks
	build/bench/c_api_benchmarks
	$(COMPARE_LIBRARIES) $(BENCH_FLAGS)

bench-java: build build/clients/exported
	@scripts/install_packages.sh default-jdk-headless maven
	mvn --quiet dependency:copy -Dartifact=com.microsoft.onnxruntime:onnxruntime:1.17.0 \
	  -DoutputDirectory=build/clients -Dmdep.stripVersion
	$(COMPARE_LIBRARIES) --jobs java $(BENCH_FLAGS)

build/clients/exported: bench/dropin/gather_speech.py bench/dropin/export_whisper.py \
  | .venv/has-test .venv/has-models .venv/generation/created
	$(WITH_BENCH) .venv/bin/python bench/dropin/gather_speech.py $(@D)
	.venv/generation/bin/python bench/dropin/export_whisper.py $(@D)
	@touch $@

build/generation/exported: bench/generation/export.py | .venv/generation/created
	.venv/generation/bin/python $< $(@D)
	@touch $@

OPTIMUM_EXPORT = .venv/optimum/bin/optimum-cli export onnx --model

build/optimum/exported: | .venv/optimum/created
	$(OPTIMUM_EXPORT) openai/whisper-tiny $(@D)/whisper
	$(OPTIMUM_EXPORT) HuggingFaceTB/SmolLM2-135M-Instruct $(@D)/smollm2
	@touch $@

build/classifiers/exported: bench/export_classifiers.py | .venv/exports/created
	.venv/exports/bin/python $< $(@D)
	@touch $@

# .venv uses the package and the command where they are built, so the C++ is compiled only once.
build: configure
	cmake --build build --target headrace_command headrace_shared _core languages
	@echo "$(CURDIR)/build/python" > \
	  "$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/headrace.pth"
	@ln -sf ../../build/bin/headrace .venv/bin/headrace

# auditwheel looks for patchelf on the path.
BUILD_DISTRIBUTIONS = PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python scripts/build_packages.py

dist: .venv/has-build .venv/has-dist
	$(BUILD_DISTRIBUTIONS)

.PHONY: dist-manylinux test-manylinux

dist-manylinux: .venv/has-build .venv/has-dist build-toolchain/installed
	$(BUILD_DISTRIBUTIONS) --manylinux

# CMake reads a toolchain's flags only into a new build folder.
build-toolchain/installed: scripts/install_manylinux_toolchain.sh cmake/manylinux.cmake
	rm -rf build-manylinux
	$< $(@D)
	@touch $@

clean:
	rm -rf build build-* dist

configure: .venv/has-build
	$(CONFIGURE) -B build $(WITH_PYTHON)

packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

lint-packages:
	@scripts/install_packages.sh $(LINT_PACKAGES)

build-arm/libraries/usr:
	scripts/unpack_arm_libraries.sh $(@D)

# pip reads dependency groups from 25.1 on.
.venv/created: | packages
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet 'pip>=25.1'
	@touch $@

.venv/has-models: pyproject.toml .venv/created
	.venv/bin/pip install --quiet --no-deps --group models
	@touch $@

# A group with an environment of its own, since it needs an older tokenizers than the examples do.
.venv/%/created: pyproject.toml .venv/created
	$(PYTHON) -m venv --without-pip $(@D)
	.venv/bin/pip --python $(@D)/bin/python install --quiet --no-compile --group $*
	@touch $@

.venv/has-%: pyproject.toml .venv/created
	.venv/bin/pip install --quiet --group $*
	@touch $@
