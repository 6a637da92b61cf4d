"""How a load's time and memory grow with the number of nodes. Each load has a fresh process."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from measure import print_table

SIZES = (10_000, 100_000)

MEASURE = """
import sys, time
import headrace as hr

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024

before, start = peak(), time.perf_counter()
hr.load(sys.argv[1], threads=2)
print(time.perf_counter() - start, peak() - before)
"""

Node = onnx.NodeProto


def chain_of(*kinds: str) -> Callable[[int], list[Node]]:
    return lambda count: [
        helper.make_node(kinds[index % len(kinds)], [f"v{index}"], [f"v{index + 1}"])
        for index in range(count)
    ]


def residual_blocks(count: int) -> list[Node]:
    return [
        helper.make_node("Add", [f"v{index}", f"v{index - 1}"], [f"v{index + 1}"])
        if index % 2
        else helper.make_node("MatMul", [f"v{index}", "weights"], [f"v{index + 1}"])
        for index in range(count)
    ]


def one_input_for_all(count: int) -> list[Node]:
    return [
        helper.make_node("Add", [f"v{index}", "v0"], [f"v{index + 1}"]) for index in range(count)
    ]


def a_constant_for_each(count: int) -> list[Node]:
    return [
        helper.make_node("Add", [f"v{index}", f"constant{index}"], [f"v{index + 1}"])
        for index in range(count)
    ]


GRAPHS = {
    "a chain of Relu and Neg": chain_of("Relu", "Neg"),
    "a chain of four kinds": chain_of("Neg", "Softmax", "Abs", "Transpose"),
    "residual blocks": residual_blocks,
    "one input for all": one_input_for_all,
    "a constant for each": a_constant_for_each,
}


def save(nodes: list[Node], path: Path) -> None:
    ends = [
        [helper.make_tensor_value_info(f"v{index}", TensorProto.FLOAT, ["rows", "columns"])]
        for index in (0, len(nodes))
    ]
    weights = [helper.make_tensor("weights", TensorProto.FLOAT, [2, 2], [1, 0, 0, 1])] + [
        helper.make_tensor(node.input[-1], TensorProto.FLOAT, [1], [index])
        for index, node in enumerate(nodes)
        if node.input[-1].startswith("constant")
    ]
    graph = helper.make_graph(nodes, "large", ends[0], ends[1], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def report() -> None:
    rows = [["", *(f"{size:,}: {unit}" for size in SIZES for unit in ("s", "MiB"))]]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.onnx"
        for name, make_nodes in GRAPHS.items():
            rows.append([name])
            for size in SIZES:
                save(make_nodes(size), path)
                output = subprocess.check_output([sys.executable, "-c", MEASURE, path], text=True)
                seconds, mebibytes = map(float, output.split())
                rows[-1] += [f"{seconds:.2f}", f"{mebibytes:.0f}"]

    print_table("A load by the number of nodes (target: linear, and under 3 s)", rows)
