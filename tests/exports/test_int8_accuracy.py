"""Published models with `precision="int8"`, against themselves in float32."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore")

# Short and odd texts are the hardest, since no mean over many tokens evens their errors out.
ODD_TEXTS = [
    *["", "a", "hi", "OK.", "!!!", "?", "...", "0", "12345 67890", "3.14159", "the the the the"],
    *["def f(x): return x+1", "https://example.org/a?b=c", "SELECT * FROM t;", ":-)", "ERROR 404"],
    *["Où est la gare ?", "Das ist nicht mein Problem.", "東京は日本の首都です", "Привет, мир"],
]


def manual_sentences():
    text = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    return re.findall(r"(?<=\. )[A-Z][^.|#]{20,200}\.", " ".join(text.split()))[:80]


def reviews():
    subjects = ["The film", "Her performance", "The plot", "This sequel", "The ending"]
    verdicts = ["is a delight", "drags", "is not bad", "could be worse", "left me cold", "is fine"]
    verdicts += ["never quite works", "is long", "surprised me", "is what you would expect"]
    endings = [".", ", sadly.", ", and the music is lovely.", ", though the jokes fall flat."]
    return [f"{a} {b}{c}" for a, b, c in itertools.product(subjects, verdicts, endings)]


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(input_ids=tokens)[0]


def results_of(name, kind, texts, folder):
    """Each text's first output in float32, and in int8."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = FirstOutput(kind.from_pretrained(name, attn_implementation="eager")).eval()
    path = folder / "model.onnx"
    torch.onnx.export(
        model,
        (torch.tensor([tokenizer("An example of a text.").input_ids]),),
        path,
        input_names=["tokens"],
        output_names=["y"],
        dynamic_axes={"tokens": {1: "length"}},
        dynamo=False,
    )

    inputs = [{"tokens": np.int64([tokenizer(text).input_ids])} for text in texts]
    engines = (hr.load(path, precision=precision) for precision in ("fp32", "int8"))
    return ([engine.run(each)["y"][0] for each in inputs] for engine in engines)


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "all-mpnet-base-v2"])
def test_every_embedding_keeps_its_direction(name, tmp_path):
    texts = ODD_TEXTS + manual_sentences() + reviews()[::7]
    exact, near = (
        np.stack([tokens.mean(axis=0) for tokens in results])
        for results in results_of(
            f"sentence-transformers/{name}", transformers.AutoModel, texts, tmp_path
        )
    )

    lengths = np.linalg.norm(exact, axis=1) * np.linalg.norm(near, axis=1)
    cosines = (exact * near).sum(axis=1) / lengths
    print(f"{len(texts)} texts: least cosine {cosines.min():.4f}, mean {cosines.mean():.4f}")
    assert 0.995 < cosines.min() < 1 - 1e-6, texts[cosines.argmin()]


def test_a_classifier_keeps_its_labels(tmp_path):
    texts = ODD_TEXTS + manual_sentences() + reviews()
    exact, near = (
        np.argmax(logits, axis=1)
        for logits in results_of(
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            transformers.AutoModelForSequenceClassification,
            texts,
            tmp_path,
        )
    )

    print(f"{(exact == near).sum()} of {len(texts)} labels stay")
    assert 0.2 < exact.mean() < 0.8
    assert (exact == near).mean() >= 0.99
