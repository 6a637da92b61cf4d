"""Each kernel against the CPU's, at the sizes and strides where it changes its method."""

import ml_dtypes
import numpy as np
import pytest

import headrace as hr
from gpu import check_against_cpu, counting, load
from reference import relative_error
from single_node import Random, feeds, node_model, type_number
from support import DTYPES, parse

INFINITY = np.float32(np.inf)


def floats(*shape):
    return Random().floats(*shape)


def check(operator, *inputs, constants=(), **attributes):
    model = node_model(operator, inputs, constants=constants, **attributes)
    check_against_cpu(model.SerializeToString(), [feeds(inputs, constants)])


def check_graph(graph, **inputs):
    check_against_cpu(parse(graph).SerializeToString(), [inputs])


def telling_numbers(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, 0, 1, 2, 7, limits.max - 1, limits.max], dtype)

    sizes = np.array([0, 1e-3, 0.5, 1, 1.5, 2.5, 9, 200, 6e4, np.inf, np.nan])
    return np.concatenate([sizes, -sizes]).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_casts(dtype):
    for target in DTYPES:
        model = node_model("Cast", [telling_numbers(dtype)], to=type_number(target))
        inputs = {"x0": telling_numbers(dtype)}

        actual = hr.load(model.SerializeToString(), device="cuda").run(inputs)["y0"]
        expected = hr.load(model.SerializeToString()).run(inputs)["y0"]
        assert actual.dtype == target
        if target == ml_dtypes.bfloat16:
            actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_array_equal(actual, expected, err_msg=str(target))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_floats(dtype):
    x = telling_numbers(np.dtype(dtype))

    names = "Neg Abs Sign Reciprocal Sqrt Exp Log Sin Cos Asin Acos Atan Sinh Cosh Tanh Asinh Acosh"
    for operator in f"{names} Atanh Erf Sigmoid Relu Floor Ceil Round IsNaN Softplus Elu".split():
        check(operator, x)
    for operator in ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Equal", "Less"]:
        check(operator, x[:, None], x)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind in "iu"], ids=str)
def test_functions_of_integers(dtype):
    x = telling_numbers(dtype)

    for operator in ["Add", "Sub", "Mul", "Min", "Max", "LessOrEqual", "BitwiseXor"]:
        check(operator, x[:, None], x)
    for operator in ["Div", "Mod"]:
        check(operator, x[:, None], np.append(x[x != 0], ~dtype.type(0)))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((2, 3, 5, 33), (33, 7)),
        ((5, 33), (2, 3, 33, 7)),
        ((2, 1, 5, 33), (3, 33, 7)),
        ((2, 3, 1, 9), (2, 3, 9, 1)),
        ((9,), (4, 9, 2)),
        ((3, 0), (0, 4)),
        ((0, 3), (3, 4)),
    ],
)
def test_products(left, right):
    check("MatMul", floats(*left), floats(*right))
    check("MatMul", floats(*left), floats(*right), constants=[1])


@pytest.mark.parametrize(
    "view", ["Transpose <perm = [1, 0, 2]> (x)", "Slice(x, last, end, a, back)"]
)
def test_a_product_of_a_view_with_an_epilogue(view):
    check_graph(
        f"""
        product (float[a, b, 9] x, float[9, 5] w, float[5] bias) => (float[] y, float[] z)
        <int64[1] last = {{-1}}, int64[1] end = {{-99}}, int64[1] a = {{1}}, int64[1] back = {{-1}}>
        {{
          v = {view}
          p = MatMul(v, w)  y = Add(p, bias)
          q = MatMul(x, w)  r = Sub(bias, q)  z = Tanh(r)
        }}
        """,
        x=floats(3, 4, 9),
        w=floats(9, 5),
        bias=floats(5),
    )


@pytest.mark.parametrize(("precision", "error"), [("tf32", 2e-3), ("fp16", 1e-3), ("bf16", 1e-2)])
def test_products_are_rounded_only_on_request(precision, error):
    graph = "product (float[a, b] x, float[b, c] w) => (float[a, c] y) { y = MatMul(x, w) }"
    random = Random()

    for depth, is_rounded in [(256, True), (8, False)]:
        inputs = {"x": random.floats(128, depth), "w": random.floats(depth, 128)}
        exact = (inputs["x"].astype(np.float64) @ inputs["w"]).astype(np.float32)

        rounded = relative_error(load(graph, precision=precision).run(inputs)["y"], exact)
        assert relative_error(load(graph).run(inputs)["y"], exact) < 1e-6
        assert (1e-5 < rounded < error) if is_rounded else rounded < 1e-6


@pytest.mark.parametrize(
    ("shape", "filters", "attributes"),
    [
        ((2, 4, 9, 8), (20, 4, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 4, 9, 8), (20, 4, 3, 3), {"pads": [0, 2, 1, 0], "strides": [2, 3]}),
        ((1, 4, 10, 10), (20, 4, 3, 2), {"pads": [3, 0, 0, 0], "strides": [4, 4]}),
        ((1, 4, 9, 8), (40, 2, 2, 3), {"group": 2, "dilations": [2, 1]}),
        ((1, 6, 9, 8), (12, 1, 3, 3), {"group": 6, "pads": [1, 0, 2, 1]}),
        ((2, 5, 31), (18, 5, 4), {"pads": [3, 0]}),
        ((1, 3, 4, 5, 6), (18, 3, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
        ((0, 4, 9, 8), (20, 4, 3, 3), {}),
    ],
)
def test_convolutions(shape, filters, attributes):
    check("Conv", floats(*shape), floats(*filters), floats(filters[0]), constants=[1], **attributes)


@pytest.mark.parametrize("group", [1, 2, 6])
def test_transposed_convolutions(group):
    attributes = {"strides": [2, 3], "pads": [1, 0, 0, 2], "dilations": [1, 2], "group": group}
    check("ConvTranspose", floats(2, 6, 5, 4), floats(6, 3, 3, 2), floats(3 * group), **attributes)


@pytest.mark.simulated
@pytest.mark.parametrize("left", [(70_000, 2, 3), (2, 3)])
def test_a_batch_that_is_larger_than_a_grid(left):
    check("MatMul", floats(*left), floats(70_000, 3, 2))


def test_the_libraries_do_the_products():
    model = load(
        """
        both (float[1, 4, 6, 6] x, float[20, 4, 3, 3] w, float[4, 4] m) => (float[] y) {
          c = Conv(x, w)  y = MatMul(c, m)
        }
        """
    )
    with counting() as counts:
        model.run({"x": floats(1, 4, 6, 6), "w": floats(20, 4, 3, 3), "m": floats(4, 4)})
    assert (counts["convolutions"], counts["products"]) == (1, 1)


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_pools(count_include_pad):
    window = {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1], "strides": [2, 2], "ceil_mode": 1}
    check("AveragePool", floats(2, 5, 8, 7), count_include_pad=count_include_pad, **window)
    check("MaxPool", floats(2, 5, 8, 7), dilations=[2, 1], **window)


# Teams of one thread, of part of a warp, of a warp and of a block, along and across memory.
LINES = [((5, 1), 1), ((7, 5), 1), ((3, 100), 1), ((2, 5000), 1), ((9, 4), 0), ((3, 20_000), 0)]


@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_softmax(shape, axis):
    x = 20 * floats(*shape)
    x.flat[0], x.flat[-1] = -INFINITY, np.nan
    check("Softmax", x, axis=axis)
    check("LogSoftmax", x, axis=axis)


@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_reductions(shape, axis):
    numbers = Random().integers(np.int8, *shape)
    for operator in ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"]:
        for x in (numbers.astype(np.float32), numbers, numbers.astype(np.uint64)):
            check(operator, x, np.int64([axis]), constants=[1])
    check("ReduceProd", numbers.astype(np.int32) | 1, np.int64([axis]), constants=[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.uint8])
def test_reductions_of_nothing(dtype):
    for operator in ["ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"]:
        check(operator, np.zeros((2, 0), dtype), np.int64([1]), constants=[1])


@pytest.mark.parametrize("length", [1, 5, 384, 5000])
def test_norms(length):
    check("LayerNormalization", floats(3, length) + 30, floats(length), floats(length))
    check("RMSNormalization", floats(3, length), floats(length))


ATTENTION = """
attend (float[a, b, c, d] q, float[a, e, d, f] k, float[a, e, f, g] v, float[a, 1, h, f] mask)
    => (float[] y) <float scale = {0.125}> {
  products = MatMul(q, k)
  scaled = Mul(products, scale)
  scores = Add(scaled, mask)
  weights = Softmax(scores)
  y = MatMul(weights, v)
}
"""


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width"),
    [
        (1, 1, 1, 1),
        (5, 7, 32, 32),
        (3, 70, 33, 8),
        (2, 9, 100, 130),
        (1, 2100, 8, 8),
        (4200, 3, 4, 4),
    ],
)
def test_attention(queries, keys, depth, width):
    random = Random()
    mask = np.where(random.floats(2, 1, queries, keys) > 0.5, -INFINITY, np.float32(0))
    mask[1, 0, 0] = -INFINITY

    check_graph(
        ATTENTION,
        q=random.floats(2, 2, queries, depth),
        k=random.floats(2, 1, depth, keys),
        v=random.floats(2, 1, keys, width),
        mask=mask,
    )


def test_attention_for_a_query_that_sees_no_key():
    guarded = ATTENTION.replace("{0.125}", "{0.125}, float zero = {0}").replace(
        "y = MatMul(weights, v)",
        "n = IsNaN(weights)  w = Where(n, zero, weights)  y = MatMul(w, v)",
    )
    mask = np.zeros((1, 1, 3, 6), np.float32)
    mask[0, 0, 1] = -INFINITY
    check_graph(
        guarded, q=floats(1, 2, 3, 4), k=floats(1, 2, 4, 6), v=floats(1, 2, 6, 5), mask=mask
    )


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.float32, np.int64])
def test_movement(dtype):
    x = (5 * floats(4, 5, 6)).astype(dtype)

    check("Transpose", x, perm=[2, 0, 1])
    check("Concat", x, x[:, :0], x[:, ::2], axis=-2)
    check("Gather", x, np.int32([[0, -1], [4, 4]]), axis=1)
    check("GatherElements", x, Random().integers(np.int64, 3, 9, 6, low=-5, high=4), axis=1)
    check("GatherND", x, Random().integers(np.int64, 4, 3, 1, low=-5, high=4), batch_dims=1)


def test_the_last_of_many_updates_to_one_place_counts():
    indices = Random().integers(np.int64, 5000, 3, low=-4, high=3)
    check("ScatterElements", floats(4, 3), indices, floats(5000, 3))
    check("ScatterND", floats(4, 4, 2), indices[:, :2], floats(5000, 2))
