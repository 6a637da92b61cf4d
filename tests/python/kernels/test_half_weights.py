"""Float32 weights that 16 bits hold exactly are stored in those, which changes no bit."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

import headrace as hr
from awkward_data import awkward
from single_node import Random, feeds, node_model
from support import assert_same

HALVES = [np.float16, ml_dtypes.bfloat16]


def multiply(op_type, inputs, constants, **attributes):
    """The result, and the kernel of the product."""
    model = hr.load(
        node_model(op_type, inputs, constants=constants, **attributes).SerializeToString()
    )
    events = []
    result = model.run(feeds(inputs, constants), observer=events.append)["y0"]
    return result, next(event.kernel for event in events if "matmul" in event.kernel)


def rounded_weights(dtype, *shape):
    """Those of float16 include subnormal ones."""
    random = Random()
    weights = random.floats(*shape) * 10.0 ** random.integers(np.int32, *shape, low=-7, high=1)
    return weights.astype(dtype).astype(np.float32)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 6, 29, 200])
@pytest.mark.parametrize("shape", [(384, 384), (1101, 133), (65, 2050)], ids=str)
@pytest.mark.parametrize("dtype", HALVES)
def test_the_bits_are_those_of_weights_that_come_with_the_call(dtype, shape, rows):
    x = awkward(np.random.default_rng(rows), (rows, shape[0]), np.dtype(np.float32))
    weights, bias = rounded_weights(dtype, *shape), Random().floats(shape[1])

    for stored, attributes in [(weights, {}), (weights.T.copy(), {"transB": 1})]:
        actual, kernel = multiply("Gemm", [x, stored, bias], [1, 2], **attributes)
        expected, plain_kernel = multiply("Gemm", [x, stored, bias], [2], **attributes)

        assert (kernel, plain_kernel) == ("half_matmul", "unpacked_matmul")
        assert_same(actual, expected)


@pytest.mark.parametrize("misfit", [1 + 2**-11, 65536 + 64, 3 * 2**-25 + 2**-33, 2**-130, np.nan])
@pytest.mark.parametrize("dtype", HALVES)
def test_one_weight_that_does_not_fit_keeps_all_in_float32(dtype, misfit):
    weights = rounded_weights(dtype, 384, 384)
    weights[-1, -1] = np.uint32(0x7FC00001).view(np.float32) if np.isnan(misfit) else misfit
    assert multiply("MatMul", [Random().floats(1, 384), weights], [1])[1] == "matmul"


def test_a_cast_that_rounds_is_not_looked_through():
    weights = rounded_weights(np.float16, 384, 384) * 100
    file = node_model("MatMul", [x := Random().floats(1, 384), weights], constants=[1])
    file.graph.initializer[0].CopyFrom(
        numpy_helper.from_array(weights.astype(np.float16), "stored")
    )
    for position, (source, target, kind) in enumerate([("stored", "whole", 6), ("whole", "x1", 1)]):
        file.graph.node.insert(position, helper.make_node("Cast", [source], [target], to=kind))

    whole = weights.astype(np.float16).astype(np.int32).astype(np.float32)
    assert_same(
        hr.load(file.SerializeToString()).run({"x0": x})["y0"],
        multiply("MatMul", [x, whole], [])[0],
    )
