import json
import os
import subprocess
from pathlib import Path

import onnx
import pytest
from huggingface_hub import hf_hub_download
from hypothesis import settings

import headrace as hr
from support import PROGRAMS

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def minilm_path():
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.fixture(scope="session")
def minilm(minilm_path):
    return hr.load(minilm_path)


@pytest.fixture
def inspect(tmp_path):
    def run(model):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, tmp_path / "model.onnx")
            model = tmp_path / "model.onnx"
        command = [PROGRAMS / "headrace", "inspect", model, "--json"]
        return json.loads(subprocess.check_output(command))

    return run
