# Each target installs what it lacks: Debian or Ubuntu packages, and Python packages in .venv.
#
#   make run     build, and run the bundled model
#   make test    run all tests
#   make lint    check formatting, clang-tidy, ruff and mypy
#   make format  format all code
#   make bench   time Headrace beside its peers; BENCH_FLAGS=--help lists the choices
#   make build   build the library, build/bin/headrace and the Python package, for use from .venv
#
# `make test-threads` runs the tests of streams under ThreadSanitizer.
# `make test-exports` checks what PyTorch exports. It installs PyTorch, so CI leaves it out.

PYTHON ?= python3
WARNINGS_AS_ERRORS ?= OFF
BENCH_FLAGS ?=

BUILD_PACKAGES := g++ cmake ninja-build ccache python3-dev python3-venv libfmt-dev libhwy-dev \
  libprotozero-dev libxxhash-dev nlohmann-json3-dev libcli11-dev libzip-dev libgtest-dev \
  libgmock-dev libbenchmark-dev libkissfft-dev
LINT_PACKAGES := clang-format clang-tidy

CPP_FOLDERS := bench cli examples include python src tests
CPP_FILES = $(shell find $(CPP_FOLDERS) -name '*.h' -o -name '*.cpp')

.PHONY: run test test-threads test-exports lint format bench build clean configure packages lint-packages
.NOTPARALLEL:

run: build
	@build/bin/languages examples/languages/model.onnx

test: build .venv/has-test .venv/has-models
	cmake --build build
	ctest --test-dir build --parallel $$(nproc) --output-on-failure --no-tests=error --progress
	.venv/bin/pytest

test-exports: build .venv/has-exports
	PYTHONPATH=build/python .venv/exports/bin/pytest tests/exports

test-threads: packages
	cmake -S . -B build/threads -G Ninja --log-level=WARNING -DHEADRACE_BUILD_TESTS=ON \
	  -DHEADRACE_SANITIZE_THREADS=ON -DHEADRACE_WARNINGS_AS_ERRORS=$(WARNINGS_AS_ERRORS)
	cmake --build build/threads --target stream_tests
	build/threads/tests/cpp/streams/stream_tests --gtest_brief=1

lint: configure lint-packages .venv/has-lint
	@echo clang-format; clang-format --dry-run --Werror $(CPP_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	.venv/bin/python -u scripts/run_clang_tidy.py build

format: lint-packages .venv/has-lint
	@clang-format -i $(CPP_FILES)
	.venv/bin/ruff format

bench: build .venv/has-bench .venv/has-models
	cmake --build build --target executor_benchmarks
	.venv/bin/python bench/compare.py $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,build/bench/executor_benchmarks)

# .venv uses the package and the command where they are built, so the C++ is compiled only once.
build: configure
	cmake --build build --target headrace_command _core languages
	@echo "$(CURDIR)/build/python" > \
	  "$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/headrace.pth"
	@ln -sf ../../build/bin/headrace .venv/bin/headrace

clean:
	rm -rf build

configure: .venv/has-build
	cmake -S . -B build -G Ninja --log-level=WARNING -DHEADRACE_BUILD_PYTHON=ON \
	  -DHEADRACE_BUILD_TESTS=ON -DHEADRACE_WARNINGS_AS_ERRORS=$(WARNINGS_AS_ERRORS) \
	  "-DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python"

packages:
	@scripts/install_packages.sh $(BUILD_PACKAGES)

lint-packages:
	@scripts/install_packages.sh $(LINT_PACKAGES)

# pip reads dependency groups from 25.1 on.
.venv/created: | packages
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet 'pip>=25.1'
	@touch $@

.venv/has-models: pyproject.toml .venv/created
	.venv/bin/pip install --quiet --no-deps --group models
	@touch $@

# An environment of its own, since transformers needs an older tokenizers than the examples do.
.venv/has-exports: pyproject.toml .venv/created
	$(PYTHON) -m venv --without-pip .venv/exports
	.venv/bin/pip --python .venv/exports/bin/python install --quiet --group exports
	@touch $@

.venv/has-%: pyproject.toml .venv/created
	.venv/bin/pip install --quiet --group $*
	@touch $@
