#!/bin/sh
# All checks that need a GPU. It uses no network, and docs/gpu.md says what must be there.
#
#   scripts/check_gpu.sh [BUILD_FOLDER]
set -u
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
PYTHONPATH="$(realpath "${1:-build-cuda}")/python${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONPATH HEADRACE_REQUIRE_GPU=1

failures=

# A failure does not end the run, since time on a GPU is scarce.
check() {
  title=$1
  shift
  echo "== $title"
  "$@" || failures="$failures
  $title"
}

sanitized() {
  tool=$1
  shift
  compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -m pytest -q \
    tests/cuda/test_gpu_kernels.py "$@"
}

check "Conformance cases, random graphs, kernels and the device" \
  "$python" -m pytest -q tests/cuda -m "not downloads"
check "compute-sanitizer: memory" sanitized memcheck
check "compute-sanitizer: races" sanitized racecheck -k "softmax or reductions or norms or attention"
check "compute-sanitizer: barriers" sanitized synccheck -k "softmax or reductions or norms or attention"
check "Speed beside PyTorch" "$python" bench/gpu.py

[ -z "$failures" ] || { echo "Failed:$failures"; exit 1; }
echo "All passed"
