"""Exports two published classifiers as PyTorch does by default, for the part `padding`.

It runs in the environment of `make test-exports`, which has PyTorch.
"""

import sys
import warnings
from pathlib import Path

import torch
import transformers

CLASSIFIERS = {
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sst-2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}


def export(repository: str, path: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        repository, attn_implementation="eager"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    example = tokenizer(["A text.", "A longer text."], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]

    # ONNX Runtime and OpenVINO both recognize the attention of this exporter.
    torch.onnx.export(
        model.eval(),
        (),
        path,
        kwargs={name: example[name] for name in names},
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in names},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, repository in CLASSIFIERS.items():
        export(repository, folder / f"{name}.onnx")
