"""The narrower precisions of a float32 file, beside the peers and beside Headrace's float32."""

from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from engines import Inputs, Loaded, Precision, load_headrace, load_onnxruntime, load_openvino
from measure import print_table, speedup, time_in_turns
from workloads import Workload

FAMILIES = {"bf16": ("minilm-1", "resnet50-224", "vit"), "int8": ("minilm-1", "vit")}


def least_cosine(model: Loaded, exact: Loaded, inputs: Inputs) -> str:
    """Over the rows of the first output, such as each token's embedding."""
    rows, exact_rows = (
        next(iter(each.arrays(each.run(inputs)))).astype(np.float64) for each in (model, exact)
    )
    lengths = np.linalg.norm(rows, axis=-1) * np.linalg.norm(exact_rows, axis=-1)
    return f"{((rows * exact_rows).sum(axis=-1) / lengths).min():.5f}"


@cache
def load_all(path: Path, threads: int, precision: Precision) -> dict[str, Loaded]:
    """Of the peers, only OpenVINO has bfloat16, and neither quantizes a file by itself."""
    peers = (
        {"openvino bf16": load_openvino(path, threads, "bf16")}
        if precision == "bf16"
        else {
            "onnxruntime": load_onnxruntime(path, threads),
            "openvino": load_openvino(path, threads),
        }
    )
    return {
        "headrace": load_headrace(path, threads, precision),
        **peers,
        "fp32": load_headrace(path, threads),
    }


def report(
    precision: Precision, workloads: dict[str, Workload], thread_counts: list[int], rounds: int
) -> None:
    for threads in thread_counts:
        rows: list[list[str]] = []

        for name, workload in workloads.items():
            if not name.startswith(FAMILIES[precision]):
                continue

            models, inputs = load_all(workload.model(), threads, precision), workload.inputs()
            others = list(models)[1:]
            narrow = [each for each in models if each == "headrace" or each.endswith("bf16")]
            rows = rows or [
                [
                    "",
                    "headrace",
                    *(f"vs {each}" for each in others),
                    *(f"cosine of {each}" for each in narrow),
                ]
            ]

            times = time_in_turns(models, inputs, rounds)
            rows.append(
                [
                    name,
                    f"{median(times['headrace']) * 1e3:.3g}",
                    *(speedup(times, each) for each in others),
                    *(least_cosine(models[each], models["fp32"], inputs) for each in narrow),
                ]
            )

        load_all.cache_clear()
        if rows:
            print_table(f"Milliseconds a call in {precision}, threads={threads}", rows)
