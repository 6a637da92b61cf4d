"""Optimum's classes, unmodified, generate the same tokens under the redirect as without it."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PROGRAMS = {
    "smollm2": """
model = ORTModelForCausalLM.from_pretrained(folder, use_io_binding=binds)
inputs = AutoTokenizer.from_pretrained(folder)("The capital of France is", return_tensors="pt")
""",
    "whisper": """
model = ORTModelForSpeechSeq2Seq.from_pretrained(folder, use_io_binding=binds)
inputs = {"input_features": torch.randn(1, 80, 3000, generator=torch.Generator().manual_seed(0))}
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_generate_gives_the_same_tokens(name, tmp_path):
    script = tmp_path / "generate.py"
    script.write_text(f"""
import onnxruntime, torch
from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSpeechSeq2Seq
from transformers import AutoTokenizer

print(onnxruntime.__name__)
folder = {str(ROOT / "build/optimum" / name)!r}
for binds in False, True:
    exec({PROGRAMS[name]!r})
    print(model.generate(**inputs, max_new_tokens=12, do_sample=False).tolist())
""")

    def run(*launcher):
        command = [ROOT / ".venv/optimum/bin/python", *launcher, script]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    (our_package, *ours), (their_package, *theirs) = run("-m", "headrace.onnxruntime"), run()
    assert (our_package, their_package) == ("headrace.onnxruntime", "onnxruntime")
    assert ours == theirs
    assert len(ours) == 2
