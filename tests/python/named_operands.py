"""Models of an operator with many optional operands, which a test gives by name."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reference import check_against_reference


def floats(random, *shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def integers(random, low, high, count):
    """From `low` to `high`, both included."""
    return random.integers(low, high + 1, count).tolist()


def make_model(nodes, inputs, constants, outputs, opset=22, ranked=True):
    """The inputs have the types and ranks of the arrays in `inputs`, and any sizes."""
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            [None] * array.ndim if ranked else None,
        )
        for name, array in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        declared,
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def single_node(
    operator, names, inputs, constants=None, *, outputs=1, opset=22, ranked=True, **attributes
):
    """`names` orders the inputs and constants. One that is neither is left out."""
    constants = constants or {}
    given = [name if name in inputs or name in constants else "" for name in names.split()]
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(operator, given, results, **attributes)
    return make_model([node], inputs, constants, results, opset, ranked)


def check_node(operator, names, calls, constants=None, **options):
    check_against_reference(single_node(operator, names, calls[0], constants, **options), calls)
