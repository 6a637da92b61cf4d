#!/bin/sh
# The checks that need a GPU. They use no network and build nothing: docs/gpu.md says how to prepare.
#
#   scripts/check_gpu.sh [STEP...]
set -u
cd "$(dirname "$0")/.."

all_steps="device conformance graphs models memcheck racecheck synccheck bench"
python=${PYTHON:-python3}
kit=$(realpath -e "${KIT:-build-gpu/kit}") || { echo "Run 'make gpu-kit' first" >&2; exit 2; }

# Where the system has no cuBLASLt or cuDNN, those of NVIDIA's Python packages serve.
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))') || exit 2
LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
for folder in "$packages"/nvidia/*/lib /usr/local/cuda/lib64; do
  [ -d "$folder" ] && LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$folder"
done

unpacked=$(mktemp -d)
trap 'rm -r "$unpacked"' EXIT
"$python" -m zipfile --extract "$kit"/onnx-*.whl "$unpacked" || exit 2

export LD_LIBRARY_PATH PYTHONUNBUFFERED=1 HEADRACE_PORTABLE_MODELS="$kit/models"
export PYTHONPATH="$kit/python:$unpacked:$PWD/bench:$PWD/examples${PYTHONPATH:+:$PYTHONPATH}"
export HEADRACE_REQUIRE_GPU="${HEADRACE_REQUIRE_GPU-1}"

pytest() {
  "$python" -m pytest -q --tb=short -m "not downloads" "$@"
}

sanitized() {
  tool=$1
  shift
  compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
    "$python" -m pytest -q --tb=short tests/cuda/test_gpu_kernels.py "$@"
}

run_step() {
  case $1 in
    device) pytest tests/cuda/test_gpu_device.py tests/cuda/test_gpu_kernels.py ;;
    conformance) pytest tests/cuda/test_gpu_conformance.py ;;
    graphs) pytest tests/cuda/test_gpu_random_graphs.py ;;
    models) pytest tests/cuda/test_gpu_models.py ;;
    memcheck) sanitized memcheck ;;
    # Only these kernels' threads work together.
    racecheck | synccheck) sanitized "$1" -k "softmax or reductions or norms or attention" ;;
    bench) "$python" bench/gpu/compare_gpu.py ${BENCH_FLAGS:-} ;;
    *) echo "There is no such step. They are: $all_steps"; false ;;
  esac
}

# A failure does not end the run, since time on a GPU is scarce.
failures=
for step in ${*:-$all_steps}; do
  echo "== $step"
  run_step "$step" || failures="$failures $step"
done

[ -z "$failures" ] || { echo "Failed:$failures"; exit 1; }
echo "All passed"
