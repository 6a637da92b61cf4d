"""A fast method never turns a zero into noise, or a finite result into an infinity or NaN."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper, parser

import headrace as hr
from single_node import Random, run_node

F = np.float32


def results(graph, inputs, **constants):
    """The only output, with the rewrites and without."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {graph}')
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))

    for optimize in (True, False):
        (output,) = hr.load(model.SerializeToString(), optimize=optimize).run(inputs).values()
        yield output


# Subnormal numbers

PRODUCTS = [
    ("MatMul(x, w)", (7, 8), (8, 4)),
    ("Conv<pads = [1, 1, 1, 1]>(x, w)", (1, 8, 16, 16), (8, 8, 3, 3)),
    ("Conv<group = 8>(x, w)", (1, 8, 5, 5), (8, 1, 3, 3)),
    ("Conv(x, w)", (1, 8, 5), (4, 8, 1)),
    ("ConvTranspose(x, w)", (1, 8, 5), (8, 4, 2)),
]


@pytest.mark.parametrize(("product", "x", "w"), PRODUCTS)
def test_a_subnormal_floor_after_a_product(product, x, w):
    graph = f"(float[] x) => (float[] y) {{ s = {product}  t = Add(s, floor)  y = Log(t) }}"
    graph = graph.replace("float[] x", f"float{list(x)} x")

    for y in results(graph, {"x": np.zeros(x, F)}, w=Random().floats(*w), floor=F(1e-38)):
        np.testing.assert_allclose(y, np.log(1e-38), rtol=1e-6)


@pytest.mark.parametrize(("product", "x", "w"), PRODUCTS)
@pytest.mark.parametrize(("x_size", "w_size"), [(1e-39, 1), (1, 1e-39), (1e-20, 1e-20)])
def test_subnormal_operands_and_sums(product, x, w, x_size, w_size):
    graph = f"(float{list(x)} x) => (float[] y) {{ y = {product} }}"
    counts = next(results(graph, {"x": np.ones(x, F)}, w=np.ones(w, F)))

    for y in results(graph, {"x": np.full(x, x_size, F)}, w=np.full(w, w_size, F)):
        np.testing.assert_allclose(y, counts.astype(float) * x_size * w_size, rtol=1e-3)


def test_a_subnormal_number_in_a_right_operand_that_is_no_weight():
    table = F([[1e-40, 1], [1, 1e-41]])
    np.testing.assert_array_equal(run_node("MatMul", np.eye(2, dtype=F), table), table)


@pytest.mark.parametrize(("product", "x", "w"), PRODUCTS)
def test_a_subnormal_weight_beside_normal_ones_counts_as_zero(product, x, w):
    graph = f"(float{list(x)} x) => (float[] y) {{ y = {product} }}"
    weights = Random().floats(*w)
    is_decayed = np.indices(w).sum(0) % 2 == 1
    inputs = {"x": np.where(np.indices(x).sum(0) % 2 == 1, F(1e37), F(0))}

    flushed = next(results(graph, inputs, w=np.where(is_decayed, F(1e-39), weights)))
    zeroed = next(results(graph, inputs, w=np.where(is_decayed, F(0), weights)))
    np.testing.assert_array_equal(flushed, zeroed)


def test_softplus_after_a_product():
    graph = "(float[N, 1] x) => (float[] y) { s = MatMul(x, w)  t = Softplus(s)  y = Log(t) }"
    for y in results(graph, {"x": F([[-88], [-95]])}, w=np.ones((1, 3), F)):
        np.testing.assert_allclose(y[:, 0], [-88, -95], rtol=1e-5)


def test_a_recurrent_state_fades_through_the_subnormal_numbers():
    x, one = np.zeros((135, 1, 1), F), np.ones((1, 1, 1), F)
    states = run_node("RNN", x, one, one / 2, None, None, one, hidden_size=1, activations=["Relu"])
    np.testing.assert_array_equal(states.ravel(), 0.5 ** np.arange(1, 136))


@pytest.mark.parametrize("length", [4, 100])
def test_softmax_gives_subnormal_probabilities(length):
    logits = np.full((2, length), -np.inf, F)
    logits[:, :4] = [0, -88, -95, -103]
    np.testing.assert_allclose(
        run_node("Softmax", logits), np.exp(logits.astype(float)), rtol=2e-5, atol=1.5e-45
    )


# Norms

LEVELS = [10.1, -23.025851, 0.3, 12345.678, 1e37, 1e-30]

NORMS = [
    ("LayerNormalization<epsilon = 1e-12>(x, gain)", 768),
    ("InstanceNormalization<epsilon = 1e-12>(x, gain, shift)", 6),
    ("GroupNormalization<epsilon = 1e-12, num_groups = 2>(x, gain, shift)", 6),
]


@pytest.mark.parametrize(("norm", "count"), NORMS)
@pytest.mark.parametrize("level", LEVELS)
def test_a_constant_has_the_norm_zero(norm, count, level):
    graph = f"(float[N, 6, 768] x) => (float[] y) {{ y = {norm} }}"
    parameters = {"gain": np.ones(count, F), "shift": np.zeros(count, F)}
    for y in results(graph, {"x": np.full((2, 6, 768), level, F)}, **parameters):
        assert not y.any()


@pytest.mark.parametrize("level", LEVELS[:4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_so_it_has_in_the_norms_that_are_formulas(level, dtype):
    x = np.full((3, 2, 7, 37), level, dtype)
    ones, zeros = np.ones(2, dtype), np.zeros(2, dtype)

    assert not run_node("MeanVarianceNormalization", x).any()
    assert not run_node("LayerNormalization", x, np.ones(37, dtype), epsilon=1e-30).any()
    assert not run_node(
        "BatchNormalization", x, ones, zeros, zeros, ones, epsilon=1e-12, training_mode=1, outputs=3
    ).any()


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("shape", [(2, 96, 5, 7), (3, 768, 1, 1), (1, 40_000, 1, 2)])
def test_so_it_has_in_a_norm_that_no_rewrite_matches(level, shape):
    graph = """(float[N, C, H, W] x) => (float[] y) {
        mean = ReduceMean(x, axis)  d = Sub(x, mean)  squares = Mul(d, d)
        variance = ReduceMean(squares, axis)  deviation = Sqrt(variance)
        divisor = Add(deviation, epsilon)  y = Div(d, divisor) }"""
    for y in results(graph, {"x": np.full(shape, level, F)}, axis=[1], epsilon=F(1e-12)):
        assert not y.any()


@pytest.mark.parametrize(("offset", "spread"), [(1e4, 1e-2), (10.1, 1e-6), (0, 1e25), (0, 1e-25)])
@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization"])
def test_a_norm_keeps_its_digits_at_any_offset_and_scale(operator, offset, spread):
    x = F(offset + spread * Random().floats(3, 203, dtype=float))
    deviations = x - x.mean(1, float, keepdims=True) * (operator == "LayerNormalization")
    expected = deviations / np.sqrt((deviations**2).mean(1, keepdims=True))

    actual = run_node(operator, x, np.ones(203, F), epsilon=0.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_batch_normalization_far_from_zero():
    x = F(1e4 + 1e-2 * Random().floats(5, 1))
    parameters = F([1.3]), F([0.2]), F([1e4]), F([1e-4])
    actual = run_node("BatchNormalization", x, *parameters, epsilon=0.0, constants=(1, 2, 3, 4))
    np.testing.assert_allclose(actual, (x - 1e4) * 130 + 0.2, rtol=1e-5, atol=1e-6)


# Long sums


@pytest.mark.parametrize("shape", [(240_000,), (100_000, 17)])
def test_a_running_sum_does_not_drift(shape):
    x = np.full(shape, 440 / 24000, F)
    np.testing.assert_allclose(run_node("CumSum", x, np.array(0)), x.cumsum(0, float), rtol=1e-7)


@pytest.mark.parametrize("window", [(200_000,), (50_000, 1), (400, 400), (40, 40, 40)])
def test_a_large_window_does_not_drift(window):
    x = np.full((1, 2, *window[:-1], window[-1] + 20), 0.1, F)
    weights = np.full((2, 1, *window), 1 / np.prod(window), F)

    np.testing.assert_allclose(run_node("AveragePool", x, kernel_shape=window), 0.1, rtol=2e-6)
    np.testing.assert_allclose(run_node("Conv", x, weights, group=2), 0.1, rtol=2e-6)
    np.testing.assert_allclose(
        run_node("LpPool", x, kernel_shape=window, p=1), 0.1 * np.prod(window), rtol=2e-6
    )


def test_a_large_region_does_not_drift():
    x = F([0.1, -0.7]).reshape(1, 2, 1, 1) * np.ones((600, 600), F)
    result = run_node("RoiAlign", x, F([[1, 1, 599, 599]]), np.array([0]))
    np.testing.assert_allclose(result, x[..., :1, :1], rtol=1e-6)


def test_a_large_window_keeps_an_infinity():
    x = np.ones((1, 1, 2000), F)
    x[..., 100] = np.inf
    result = run_node("AveragePool", x, kernel_shape=[1000], strides=[1000])
    assert result.ravel().tolist() == [np.inf, 1]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mean_whose_sum_overflows(axis):
    x = np.full((300, 300), 3e38, F)
    x[0, 0], x[1, 1], x[2], x[:, 2] = np.inf, np.nan, -3e38, -3e38
    actual = run_node("ReduceMean", x, np.array([axis]), keepdims=0)
    np.testing.assert_allclose(actual, x.mean(axis, float), rtol=1e-6)


@pytest.mark.parametrize("queries", [2, 40])
def test_attention_over_values_whose_sum_overflows(queries):
    random = Random()
    values = np.stack([np.full((512, 4), 3e38, F), random.floats(512, 4)])[None]
    inputs = random.floats(1, 2, queries, 4) / 10, random.floats(1, 2, 512, 4), values

    result = run_node("Attention", *inputs)
    np.testing.assert_allclose(result[0, 0], 3e38, rtol=1e-5)
    alone = run_node("Attention", *(array[:, 1:] for array in inputs))
    np.testing.assert_array_equal(result[:, 1:], alone)


def test_attention_over_many_keys_does_not_drift():
    random = Random()
    queries, keys = random.floats(1, 1, 20, 4), np.zeros((1, 1, 400_000, 4), F)
    values = np.full((1, 1, 400_000, 19), 0.1, F)
    values[..., 1] = random.floats(400_000)

    many = run_node("Attention", queries, keys, values)
    np.testing.assert_allclose(many[0, 0, 0], values[0, 0].mean(0, float), rtol=3e-5, atol=1e-7)

    # A few queries read the values in place, whichever axis is dense.
    for stored in (values, np.asfortranarray(values)):
        few = run_node("Attention", queries[:, :, :2], keys, stored)
        np.testing.assert_array_equal(few, many[:, :, :2])


# Sixteen-bit floats


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = IsInf(square)", [0, 0, 1, 1]),
        ("y = Equal(square, infinity)", [0, 0, 1, 1]),
        ("y = Less(square, infinity)", [1, 1, 0, 0]),
        ("y = Greater(square, zero)", [0, 1, 1, 1]),
        ("y = Sign(square)", [0, 1, 1, 1]),
        ("y = Ceil(square)", [0, 4, np.inf, np.inf]),
        ("y = Cast<to = 1>(square)", [0, 4, np.inf, np.inf]),
        ("y = ArgMax(square)", [2]),
        ("y = NonZero(square)", [[1, 2, 3]]),
        ("over = IsInf(square)  y = Where(over, zero, square)", [0, 4, 0, 0]),
    ],
)
def test_a_float16_that_is_tested_has_the_range_of_its_type(nodes, expected):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 23]>
        g (float16[N] x, float16 zero, float16 infinity) => (float[] y) {{
          square = Mul(x, x)  {nodes} }}""")
    model.graph.output[0].ClearField("type")
    inputs = {"x": [1e-5, 2, 300, -500], "zero": 0, "infinity": np.inf}
    inputs = {name: np.array(value, np.float16) for name, value in inputs.items()}

    for optimize in (True, False):
        result = hr.load(model.SerializeToString(), optimize=optimize).run(inputs)["y"]
        assert result.tolist() == expected


def test_the_overflow_guard_after_a_float16_product():
    graph = """(float16[N, 2] x) => (float16[] y) {
        sums = MatMul(x, w)  over = IsInf(sums)  y = Where(over, cap, sums) }"""
    x = np.float16([[300, 300], [1, 2]])
    for y in results(graph, {"x": x}, w=np.float16([[200], [200]]), cap=np.float16(64000)):
        assert y.tolist() == [[64000], [600]]


@pytest.mark.parametrize("cast", ["Cast<to = 10>(square)", "CastLike(square, x)"])
def test_a_cast_to_the_same_type_rounds(cast):
    graph = f"""(float16[N] x) => (float16[] y) {{
        square = Mul(x, x)  same = {cast}  y = Sqrt(same) }}"""
    for y in results(graph, {"x": np.float16([1e-5, 2, 300])}):
        assert y.tolist() == [0, 2, np.inf]


def test_a_bfloat16_is_compared_with_its_own_precision():
    graph = "(bfloat16[1] x) => (bool[] y) { sum = Add(x, small)  y = Equal(sum, x) }"
    one, small = np.array([[1], [2**-10]], ml_dtypes.bfloat16)
    assert [y.tolist() for y in results(graph, {"x": one}, small=small)] == [[True]] * 2
