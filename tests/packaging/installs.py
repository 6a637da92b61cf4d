"""Installs a package in a clean environment, and gives it work."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from real_models import model_path

ROOT = Path(__file__).parents[2]

WITH_HEADRACE = """
import headrace as hr, numpy as np
np.savez("python.npz", **hr.load("model.onnx").run(dict(np.load("inputs.npz"))))
"""

FOR_ONNXRUNTIME = """
import numpy as np, onnxruntime
(states,) = onnxruntime.InferenceSession("model.onnx").run(None, dict(np.load("inputs.npz")))
np.savez("redirected.npz", last_hidden_state=states)
"""

MEAN_POOL = """
<ir_version: 10, opset_import: ["": 21, "example": 1]>
embed (float[a, b, 2] tokens, int64[c, d] mask) => (float[a, 2] means) {
  means = example.MeanPool(tokens, mask)
}
"""

WITH_PLUGIN = """
import headrace as hr
model = hr.load("pool.onnx", plugins=["./mean_pool.so"])
try:
    model.run({"tokens": [[[1, 2], [3, 4]]], "mask": [[1, 1, 1]]})
except hr.InputError as error:
    print(error)
print(model.run({"tokens": [[[1, 2], [3, 4]]], "mask": [[1, 1]]})["means"].tolist())
"""


def built(pattern):
    (package,) = (ROOT / "dist").glob(pattern)
    return package


def run(*command, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def install(requirement, folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "--quiet", "--no-compile", requirement, folder=folder)

    installed = json.loads(run(*pip, "list", "--format=json"))
    assert {package["name"] for package in installed} == {"headrace", "numpy"}
    return folder


def check_main_job(environment, folder):
    """Runs MiniLM from Python, through the redirect and with the command."""
    ids = np.random.default_rng(0).integers(1000, 30000, (3, 20))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    (expected,) = onnxruntime.InferenceSession(model_path("minilm")).run(None, inputs)

    np.savez(folder / "inputs.npz", **inputs)
    (folder / "model.onnx").symlink_to(model_path("minilm"))
    (folder / "program.py").write_text(FOR_ONNXRUNTIME)

    python, command = environment / "bin/python", environment / "bin/headrace"
    run(python, "-c", WITH_HEADRACE, folder=folder)
    run(python, "-m", "headrace.onnxruntime", "program.py", folder=folder)
    run(command, "run", "model.onnx", "inputs.npz", "--save", "command.npz", folder=folder)

    for front in ("python", "redirected", "command"):
        with np.load(folder / f"{front}.npz") as results:
            np.testing.assert_allclose(results["last_hidden_state"], expected, atol=1e-4)


def check_plugin(environment, folder):
    """The exceptions of the folder's mean_pool.so pass the engine, to Python and the command."""
    onnx.save(onnx.parser.parse_model(MEAN_POOL), folder / "pool.onnx")
    complaint = "the mask must have an element for each token"

    error, means = run(environment / "bin/python", "-c", WITH_PLUGIN, folder=folder).splitlines()
    assert complaint in error
    assert means == "[[2.0, 3.0]]"

    command = [environment / "bin/headrace", "run", "pool.onnx", "--plugin", "./mean_pool.so"]
    shapes = ["--shape", "tokens=1,2,2", "--shape", "mask=1,3"]
    result = subprocess.run([*command, *shapes], cwd=folder, capture_output=True, text=True)
    assert result.returncode > 0
    assert complaint in result.stderr
