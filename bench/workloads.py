"""The table of workloads. A new one needs only an entry in `WORKLOADS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from engines import Inputs


@dataclass(frozen=True)
class Workload:
    model: Callable[[], Path]
    inputs: Callable[[], Inputs]

    flops: float
    """The multiplies and adds in a call's matrix products, which no engine can avoid."""


@cache
def minilm_path() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_inputs(batch: int, length: int) -> Inputs:
    shape = (batch, length)
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, shape),
        "attention_mask": np.ones(shape, np.int64),
        "token_type_ids": np.zeros(shape, np.int64),
    }


def minilm(batch: int, length: int) -> Workload:
    layers, width, inner_width = 6, 384, 1536
    products_per_token = 4 * width**2 + 2 * width * inner_width + 2 * width * length
    flops = 2 * layers * batch * length * products_per_token
    return Workload(minilm_path, partial(minilm_inputs, batch, length), flops)


WORKLOADS = {
    "minilm-1x16": minilm(1, 16),
    "minilm-1x128": minilm(1, 128),
    "minilm-1x512": minilm(1, 512),
    "minilm-16x128": minilm(16, 128),
}
