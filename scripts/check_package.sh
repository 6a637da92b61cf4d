#!/bin/sh
# Installs the package as a user would, into a clean environment, and uses both of its fronts.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
model=$root/examples/languages/model.onnx
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

"${PYTHON:-python3}" -m venv environment
environment/bin/pip install --quiet "$root" "$@"

environment/bin/headrace inspect "$model" --shape text=1,20 >/dev/null
environment/bin/python -I - "$model" <<'PYTHON'
import importlib.resources, sys
import headrace as hr

model = hr.load(sys.argv[1])
probabilities = model.run({"text": [list(b" Where is the library? ")]})["probabilities"]
assert model.metadata["languages"].split()[probabilities.argmax()] == "English"
assert all((importlib.resources.files(hr) / name).is_file() for name in ["py.typed", "_core.pyi"])
PYTHON
echo "The installed package works."
