"""Continues a text with DistilGPT2, whose cache stays in the engine from token to token.

    pip install huggingface_hub onnx safetensors tokenizers
    python examples/generate_text.py "The water runs down to the mill, where"

The first run downloads the weights (350 MB) from Hugging Face.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import gpt2_graph
import headrace as hr


def next_token(model: hr.Model, session: hr.Session, past: int, new: list[int]) -> int:
    """The likeliest one after `new`. The session has seen `past` tokens before those."""
    total = past + len(new)
    inputs = {
        "input_ids": np.array([new], np.int64),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(past, total, dtype=np.int64)[None],
    }
    taken = {info.name: inputs[info.name] for info in model.inputs}
    return int(model.run(taken, session=session)["logits"][0, -1].argmax())


def generate(model: hr.Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, again and again. The model was loaded with `state="auto"`."""
    session = hr.Session()
    new, past = prompt, 0

    while True:
        token = next_token(model, session, past, new)
        yield token
        new, past = [token], past + len(new)


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a text with the likeliest tokens.")
    parser.add_argument("prompt", nargs="?", default="The water runs down to the mill, where")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to add")
    parser.add_argument(
        "--repository", default="distilbert/distilgpt2", help="has the tokenizer and the weights"
    )
    parser.add_argument("--model", type=Path, help="an ONNX decoder to use in place of the weights")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(arguments.repository, "tokenizer.json"))
    settings = json.loads(Path(hf_hub_download(arguments.repository, "config.json")).read_bytes())
    codec = tokenizer.compile()

    prompt = list(codec.encode(arguments.prompt).ids)
    longest = settings.get("n_positions") or settings["max_position_embeddings"]
    if not 0 < len(prompt) < longest:
        parser.error(f"the prompt has {len(prompt)} tokens, but must have 1 to {longest - 1}")
    if arguments.tokens < 0:
        parser.error("--tokens cannot be negative")

    source = arguments.model or gpt2_graph.pretrained(arguments.repository).SerializeToString()
    model = hr.load(source, state="auto")

    ends = np.atleast_1d(settings["eos_token_id"])
    tokens = islice(generate(model, prompt), min(arguments.tokens, longest - len(prompt)))
    print(codec.decode([*prompt, *takewhile(lambda token: token not in ends, tokens)]))


if __name__ == "__main__":
    main()
