"""Weights of a few bits behind a DequantizeLinear, which stay packed."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
from reference import assert_close
from single_node import Random
from support import assert_same, parse

ROWS, COLUMNS = 200, 256
TYPES = ["int4", "uint4", "int2", "uint2", "int8"]


def quantized_matrix(dtype, axis, block_size, has_zero_points=True):
    """The constants of `w = DequantizeLinear(...)`, that node, and the floats that it gives."""
    random, limits = Random(), ml_dtypes.iinfo(np.dtype(dtype))
    shape = [ROWS, COLUMNS]

    def integers(*sizes):
        return random.integers(np.int32, *sizes, low=limits.min, high=limits.max)

    def spread(parameter):
        if block_size == 0:
            return np.expand_dims(parameter, 1 - axis)
        return parameter.repeat(block_size, axis).take(range(shape[axis]), axis)

    small = shape[axis : axis + 1]
    if block_size > 0:
        small = [-(-size // block_size) if i == axis else size for i, size in enumerate(shape)]

    numbers, scales = integers(*shape), random.scales(*small) / limits.max
    points = integers(*small) * has_zero_points
    constants = {"numbers": numbers.astype(dtype), "scales": scales}
    if has_zero_points:
        constants["points"] = points.astype(dtype)

    node = f"w = DequantizeLinear<axis = {axis}, block_size = {block_size}>({', '.join(constants)})"
    return constants, node, (numbers - spread(points)).astype(np.float32) * spread(scales)


def model_of(inputs, body, constants):
    model = parse(f"g ({inputs}) => (y) {{ {body} }}")
    model.opset_import[0].version = 25
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in constants.items()
    )
    return model.SerializeToString()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("product", "axis", "block_size", "is_packed"),
    [
        ("MatMul", 0, 32, True),
        ("MatMul", 1, 0, True),
        ("Gemm<transB = 1>", 1, 64, True),
        ("Gemm<transB = 1>", 0, 0, True),
        ("MatMul", 1, 32, False),
        ("MatMul", 0, 0, False),
        ("MatMul", 0, 7, False),
    ],
)
def test_multiplies_by_them(dtype, has_zero_points, product, axis, block_size, is_packed):
    constants, node, floats = quantized_matrix(dtype, axis, block_size, has_zero_points)
    model = model_of("float[?, ?] x", f"{node} y = {product}(x, w)", constants)
    matrix = floats if product == "MatMul" else floats.T
    x = Random().floats(7, len(matrix))

    events = []
    for engine in (hr.load(model, optimize=False), hr.load(model)):
        assert_close(engine.run({"x": x}, observer=events.append)["y"], x @ matrix)

    assert any(event.kernel == "nbits_matmul" for event in events) == is_packed


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("indices", [5, [[3, -1, 0], [199, 3, -200]]])
@pytest.mark.parametrize("gathered", [0, 1])
@pytest.mark.parametrize(("axis", "block_size"), [(0, 0), (1, 0), (1, 64), (0, 64)])
def test_gathers_from_them(dtype, indices, gathered, axis, block_size):
    constants, node, floats = quantized_matrix(dtype, axis, block_size)
    indices = np.array(indices)
    inputs = "int64[?, ?] x" if indices.ndim else "int64 x"
    model = model_of(inputs, f"{node} y = Gather<axis = {gathered}>(w, x)", constants)

    for engine in (hr.load(model, optimize=False), hr.load(model)):
        events = []
        actual = engine.run({"x": indices}, observer=events.append)["y"]
        assert_same(actual, floats.take(indices, gathered))

    if gathered == 0 and (axis, block_size) != (0, 64):
        row_bytes = COLUMNS * ml_dtypes.iinfo(np.dtype(dtype)).bits // 8
        tables = [event.details for event in events if event.kernel == "gather"]
        assert any(f"int8[{ROWS}, {row_bytes}]" in table for table in tables), tables


def test_they_can_be_read_whole_and_overridden():
    constants, _, _ = quantized_matrix("int4", 0, 0)
    numbers = constants["numbers"]

    for inputs in ("", f"int4[{ROWS}, {COLUMNS}] numbers"):
        engine = hr.load(model_of(inputs, "y = Identity(numbers)", {"numbers": numbers}))
        assert_same(engine.run({})["y"], numbers)
    assert_same(engine.run({"numbers": numbers[::-1]})["y"], numbers[::-1])
