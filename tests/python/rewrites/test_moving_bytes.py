"""What lies between a DequantizeLinear and a QuantizeLinear, where that needs no floats."""

import numpy as np
import pytest

import headrace as hr
from single_node import Random
from support import assert_same, parse

CONSTANTS = """
    float s = {0.037}, float t = {0.052}, float negative = {-0.037}, float odd = {0.1},
    TYPE z = {Z}, TYPE w = {W}, float[4] twice = {1, 1, 2, 2}, float zero = {0}, float six = {6},
    int64[2] flat = {0, -1}, int64[8] pads = {0, 0, 1, 2, 0, 1, 0, 1}, int64[3] picks = {2, 0, -1},
    int64[1] one = {1}, int64[1] three = {3}, int64[1] minus = {-1}, int64[1] back = {-99}
"""


def run(body, dtype):
    """Checks the bits against the graph as it is written. Returns the launches that give floats,
    and the names of all."""
    name = np.dtype(dtype).name
    points = ("120", "3") if dtype == np.uint8 else ("-8", "-125")
    constants = CONSTANTS.replace("TYPE", name).replace("Z", points[0]).replace("W", points[1])
    body = body.replace("DQ(", "DequantizeLinear(").replace("Q(", "QuantizeLinear(")
    model = parse(f"g ({name}[?, 6, ?, ?] x) => (y) <{constants}> {{ {body} }}").SerializeToString()

    events = []
    x = Random().integers(dtype, 2, 6, 9, 37)
    actual = hr.load(model).run({"x": x}, observer=events.append)["y"]
    assert_same(actual, hr.load(model, optimize=False).run({"x": x})["y"])

    launches = [event for event in events if "->" in event.details]
    floats = [event for event in launches if "float32" in event.details.split("->")[1]]
    return floats, [event.kernel for event in launches]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "movement",
    [
        "b = Identity(a)",
        "b = Reshape(a, flat)",
        "turned = Transpose<perm = [0, 2, 3, 1]>(a) b = Flatten(turned)",
        "b = Slice(a, minus, back, three, minus)",
        "first, b = Split<axis = 1, num_outputs = 2>(a)",
        "first, second = Split<axis = 1, num_outputs = 2>(a) b = Concat<axis = 2>(second, first)",
        "b = Gather<axis = 1>(a, picks)",
        'b = Resize<mode = "nearest">(a, "", twice)',
        "b = Pad(a, pads)",
        "b = Pad(a, pads, odd)",
        'b = Pad<mode = "reflect">(a, pads)',
    ],
)
def test_moves_bytes(movement, dtype):
    floats, kernels = run(f"a = DQ(x, s, z) {movement} y = Q(b, s, z)", dtype)
    assert not floats
    assert "look_up" not in kernels


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_pools_bytes(dtype):
    pool = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"
    _, kernels = run(f"a = DQ(x, s, z) b = {pool}(a) c = Q(b, s, z) y = {pool}(c)", dtype)
    assert kernels == run(f"b = {pool}(x) y = {pool}(b)", dtype)[1]


def test_dequantizes_in_order_where_floats_are_wanted():
    body = "a = DQ(x, s, z) b = Transpose(a) c = Q(b, s, z) d = DQ(c, s, z) y = ReduceMax(d)"
    floats, _ = run(body, np.uint8)
    assert floats[0].details.startswith("uint8[2, 6, 9, 37]")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "functions",
    [
        "b = Identity(a)",
        "b = Gelu(a)",
        "b = Log(a)",
        "c = Sigmoid(a) d = Q(c, s, w) e = DQ(d, s, w) b = Mul(a, e)",
        "c = Greater(a, odd) d = Tanh(a) b = Where(c, a, d)",
        "c = DQ(x, t, w) b = Concat<axis = 1>(a, c)",
        "c = Transpose(a) b = HardSwish(c)",
        "c, d = Split<axis = 3, num_outputs = 2>(a) b = Elu(d)",
    ],
)
def test_a_function_of_bytes_is_one_table(functions, dtype):
    floats, kernels = run(f"a = DQ(x, s, z) {functions} y = Q(b, t, w)", dtype)
    assert not floats
    assert kernels.count("look_up") == 1
    assert "pointwise" not in kernels


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "body",
    [
        "a = DQ(x, negative, z) b = MaxPool<kernel_shape = [2, 2]>(a) y = Q(b, negative, z)",
        "a = DQ(x, s, z) y = Pad(a, pads, odd)",
        "a = DQ(x, s, w) y = Pad(a, pads, six)",
        "a = DQ(x, s, z) b = DQ(x, s, w) y = Concat<axis = 0>(a, b)",
        'a = DQ(x, s, z) b = Resize<mode = "linear">(a, "", twice) y = Q(b, s, z)',
        "a = DQ(x, s, z) y, b = Split<axis = 1, num_outputs = 2>(a)",
        "a = DQ(x, s, z) b = ReduceMax(a) c = Sub(a, b) d = Exp(c) y = Q(d, t, w)",
        "a = DQ(x, s, z) b = Cast<to = 6>(a) c = Cast<to = 1>(b) y = Q(c, t, w)",
    ],
)
def test_near_misses_keep_their_meaning(body, dtype):
    run(body, dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("clamp", ["Identity(c)", "Relu(c)", "Clip(c, zero, six)", "Clip(c, odd)"])
@pytest.mark.parametrize("point", ["z", "w", "lowest"])
@pytest.mark.parametrize("step", [2**-6, 2**-3])
def test_a_sum_of_bytes_is_one_pass(clamp, point, step, dtype):
    """Its scales are powers of two, so dividing them by each other rounds nothing."""
    number = {np.uint8: 2, np.int8: 3}[dtype]
    body = f"""p = Constant<value_float = 0.0625>() q = Constant<value_float = 0.03125>()
        r = Constant<value_float = {step}>() least = Constant<value_int = {np.iinfo(dtype).min}>()
        lowest = Cast<to = {number}>(least) turned = Slice(x, minus, back, three, minus)
        a = DQ(x, p, z) b = DQ(turned, q, z) c = Add(a, b) d = {clamp} y = Q(d, r, {point})"""

    floats, kernels = run(body, dtype)
    assert not floats
    assert kernels == ["pointwise"]
