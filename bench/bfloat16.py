"""`precision="bf16"` beside OpenVINO's and beside float32. ONNX Runtime has no such mode."""

from functools import cache
from pathlib import Path
from statistics import median

import numpy as np

from engines import Inputs, Loaded, load_headrace, load_openvino
from measure import print_table, speedup, time_in_turns
from workloads import Workload

FAMILIES = ("minilm-1", "resnet50-224", "vit")


def least_cosine(model: Loaded, exact: Loaded, inputs: Inputs) -> str:
    """Over the rows of the first output, such as each token's embedding."""
    rows, exact_rows = (
        next(iter(each.arrays(each.run(inputs)))).astype(np.float64) for each in (model, exact)
    )
    lengths = np.linalg.norm(rows, axis=-1) * np.linalg.norm(exact_rows, axis=-1)
    return f"{((rows * exact_rows).sum(axis=-1) / lengths).min():.5f}"


@cache
def load_all(path: Path, threads: int) -> dict[str, Loaded]:
    return {
        "headrace": load_headrace(path, threads, "bf16"),
        "openvino": load_openvino(path, threads, "bf16"),
        "fp32": load_headrace(path, threads),
    }


def report(workloads: dict[str, Workload], thread_counts: list[int], rounds: int) -> None:
    for threads in thread_counts:
        rows = [["", "headrace", "vs openvino", "vs fp32", "cosine", "openvino's cosine"]]

        for name, workload in workloads.items():
            if not name.startswith(FAMILIES):
                continue

            models, inputs = load_all(workload.model(), threads), workload.inputs()
            times = time_in_turns(models, inputs, rounds)
            rows.append(
                [
                    name,
                    f"{median(times['headrace']) * 1e3:.3g}",
                    speedup(times, "openvino"),
                    speedup(times, "fp32"),
                    least_cosine(models["headrace"], models["fp32"], inputs),
                    least_cosine(models["openvino"], models["fp32"], inputs),
                ]
            )

        load_all.cache_clear()
        print_table(f"Milliseconds a call in bfloat16, threads={threads}", rows)
