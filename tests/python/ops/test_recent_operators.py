"""What opsets 27 to 29 added or corrected, on open shapes and on data that is not noise."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
from single_node import Random, check_by_standard, check_node, feeds, node_model, run_node
from support import assert_same

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, -1, -2, 1]


@pytest.fixture
def random():
    return Random()


def assert_relatively_close(actual, expected):
    """Small results must be as exact as large ones, and a zero must have its sign."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=8 * np.finfo(expected.dtype).eps)
    assert_same(actual[expected == 0], expected[expected == 0])


def test_a_model_with_todays_default_versions_loads():
    graph = onnx.parser.parse_graph("g (float[N] x) => (float[N] y) { y = Relu(x) }")
    model = hr.load(onnx.helper.make_model(graph).SerializeToString())
    assert_same(model.run({"x": np.float32([-1, 2])})["y"], np.float32([0, 2]))


@pytest.mark.parametrize("op_type", ["Log1p", "Expm1"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_near_zero_keep_their_digits(op_type, dtype):
    sizes = np.geomspace(1e-44, 3e38, 3000)
    near_limits = [*np.linspace(88, 89, 200), *(np.geomspace(1e-7, 0.5, 50) - 1)]
    numbers = np.concatenate([sizes, -sizes, near_limits, SPECIAL]).astype(dtype)
    check_by_standard(op_type, [[numbers]], compare=assert_relatively_close)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [3, 1000])
def test_the_log_of_a_confident_softmax_is_not_zero(dtype, length):
    logits = np.full((4, length), -30, dtype)
    logits[0, 1] = logits[1, -1] = 0
    logits[2, :2] = 5
    logits[3] = -np.inf
    logits[3, 0] = 7

    rest = np.exp(-30.0) * (length - 1)
    for axis, array in [(1, logits), (0, logits.T)]:
        peaks = run_node("LogSoftmax", array, axis=axis).max(axis)
        np.testing.assert_allclose(peaks, [-rest, -rest, -np.log(2), 0], rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_log_cum_sum_exp(random, dtype, axis):
    hostile = random.generator.choice([*SPECIAL, 1e30, -1e30, *range(-900, 900, 50)], (5, 6, 19))
    arrays = [
        random.floats(3, 4, 40) * 30,
        hostile,
        np.zeros((2, 0, 3)),
        np.full((2, 2, 2), -np.inf),
    ]
    check_by_standard("LogCumSumExp", [[array.astype(dtype)] for array in arrays], axis=axis)


def test_log_cum_sum_exp_does_not_drift():
    result = run_node("LogCumSumExp", np.zeros(10**6, np.float32), opset=29)
    np.testing.assert_allclose(result, np.log(np.arange(1, 10**6 + 1)), rtol=1e-7)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("SwiGLU", {}), ("SwiGLU", {"alpha": 1.7}), ("GeGLU", {}), ("GeGLU", {"approximate": "tanh"})],
)
def test_gated_units(random, op_type, attributes):
    calls = [[random.floats(*shape) * 4, random.floats(*shape)] for shape in [(3, 50), (0, 2)]]
    check_by_standard(op_type, calls, **attributes)
    with pytest.raises(hr.InputError, match="B"):
        run_node(op_type, random.floats(3, 4), random.floats(1, 4), opset=29)


@pytest.mark.parametrize("constants", [(), (1, 2)])
@pytest.mark.parametrize(("taps", "dilation"), [(4, 1), (1, 1), (3, 5), (70, 1)])
@pytest.mark.parametrize("has_past", [False, True])
def test_causal_convolution(random, constants, taps, dilation, has_past):
    weights = [random.floats(20, 1, taps), random.floats(20)]
    calls = [
        [
            random.floats(batch, 20, length),
            *weights,
            random.floats(batch, 20, (taps - 1) * dilation) if has_past else None,
        ]
        for batch, length in [(2, 40), (1, 1), (3, 0), (1, 2)]
    ]
    attributes = {"dilation": dilation, "activation": "silu" if has_past else "none"}
    check_by_standard("CausalConvWithState", calls, outputs=2, constants=constants, **attributes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", [0, 1])
def test_grouped_matmul(random, dtype, transposed):
    calls = []
    for rows, chosen, groups, depth, columns in [
        (300, 2, 7, 40, 70),
        (1, 3, 50, 600, 130),
        (130, 1, 1, 530, 200),
        (50, 2, 300, 260, 2),
        (4, 0, 2, 3, 3),
        (0, 2, 2, 3, 3),
        (3, 2, 2, 0, 3),
    ]:
        weights = random.floats(groups, depth, columns, dtype=dtype) / 16
        calls.append(
            [
                random.floats(rows, depth, dtype=dtype),
                weights.swapaxes(1, 2) if transposed else weights,
                random.integers(np.int32, rows, chosen, low=0, high=groups - 1),
                random.floats(groups, columns, dtype=dtype),
            ]
        )
    check_by_standard("GroupedMatMul", calls, transB=transposed)
    for call in calls:
        check_by_standard("GroupedMatMul", [call], transB=transposed, constants=[1, 3])


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("constants", [[], [1]])
def test_a_grouped_product_has_the_bits_of_matmul_and_copies_no_weights(
    random, precision, constants
):
    rows, weights = random.floats(500, 600), random.floats(39, 600, 90)
    inputs = [rows, weights, random.integers(np.int64, 500, 2, low=0, high=38)]

    def load(op_type, inputs, **options):
        model = node_model(op_type, inputs, opset=29, **options)
        return hr.load(model.SerializeToString(), precision=precision)

    grouped = load("GroupedMatMul", inputs, constants=constants)
    every = load("MatMul", inputs[:2]).run(feeds(inputs[:2]))["y0"]
    assert_same(
        grouped.run(feeds(inputs, constants))["y0"], every[inputs[2], np.arange(500)[:, None]]
    )
    assert grouped.plan(feeds(inputs, constants)).arena_bytes < weights.nbytes / 2


@pytest.mark.parametrize("group", [-1, 2])
def test_a_group_that_does_not_exist_is_refused(random, group):
    inputs = [random.floats(1, 3), random.floats(2, 3, 4), np.array([[group]])]
    with pytest.raises(hr.InputError, match="2 groups"):
        run_node("GroupedMatMul", *inputs, opset=29)


@pytest.mark.parametrize("shape", [(5,), (4, 5), (2, 4, 5), (2, 0, 4, 5)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_takes_any_rank(random, shape, transposed):
    depth = shape[-2] if transposed and len(shape) > 1 else shape[-1]
    inputs = [random.floats(*shape), random.floats(3, depth), random.floats(3)]
    attributes = {"transA": transposed, "transB": 1, "alpha": 0.5, "beta": 2.0}
    check_by_standard("Gemm", [inputs], **attributes)

    inputs[2] = random.floats(*[1] * len(shape), 3)
    with pytest.raises(hr.Error, match="plus C"):
        run_node("Gemm", *inputs, opset=29, **attributes)


@pytest.mark.parametrize("operator", ["Gemm", "com.microsoft.FusedMatMul"])
def test_an_operand_of_open_rank_is_transposed(random, operator):
    right = random.floats(4, 3)
    model = node_model(operator, [right, right], opset=29, transA=1)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    engine = hr.load(model.SerializeToString())

    for shape in [(4,), (4, 5), (2, 3, 4, 5), (0, 4, 5), (4, 0)]:
        left = random.floats(*shape)
        expected = (left.swapaxes(-1, -2) if left.ndim > 1 else left) @ right
        result = engine.run(feeds([left, right]))["y0"]
        np.testing.assert_allclose(result, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(("alpha", "beta"), [(-2.0, 3.0), (0.5, 0.25), (1.0, -1.5)])
def test_gemm_scales_integers(random, alpha, beta):
    inputs = [
        random.integers(np.int32, *shape, low=-99, high=99) for shape in [(3, 4), (4, 5), (5,)]
    ]
    check_by_standard("Gemm", [inputs], opset=13, alpha=alpha, beta=beta)


def test_an_stft_without_a_window_or_a_length_has_one_frame(random):
    check_by_standard("STFT", [[random.floats(2, size, 1), np.array(4)] for size in (16, 7)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_length_is_right_where_its_squares_are_out_of_range(dtype, keepdims):
    limits = np.finfo(dtype)
    scales = np.array([limits.max / 16, limits.smallest_subnormal, 1, 0, np.inf, np.nan], dtype)
    rows = scales[:, None] * np.array([5, -12], dtype)
    result = run_node("ReduceL2", rows, np.array([1]), keepdims=keepdims)
    np.testing.assert_allclose(result.ravel(), 13 * scales, rtol=2 * limits.eps)

    directions = run_node("LpNormalization", rows[:3])
    np.testing.assert_allclose(directions, [[5 / 13, -12 / 13]] * 3, rtol=2 * limits.eps)


def test_selu_with_an_infinite_alpha_keeps_its_positive_side():
    result = run_node("Selu", np.float32([-1, 0, 3]), alpha=np.inf, gamma=2.0)
    assert result.tolist() == [-np.inf, 0, 6]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32, np.float64])
def test_a_scattered_mean_does_not_overflow(random, dtype):
    def values(*shape):
        if np.dtype(dtype).kind != "f":
            return random.integers(dtype, *shape)
        return (random.generator.uniform(0.2, 1, shape) * np.finfo(dtype).max).astype(dtype)

    indices = random.integers(np.int32, 9, 3, low=-2, high=3)
    elements = [values(7, 3), indices, values(9, 3)]
    check_by_standard("ScatterElements", [elements], reduction="mean")
    check_by_standard("ScatterND", [[values(7, 3), indices[:, :1], values(9, 3)]], reduction="mean")
    check_by_standard("ScatterND", [[values(3), indices[:, :0], values(9, 3)]], reduction="mean")


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_signed_shifts(random, dtype, direction):
    inputs = [random.integers(dtype, 9, 1), np.arange(-3, 70).astype(dtype)]
    check_by_standard("BitShift", [inputs], direction=direction)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_modulo_has_the_divisors_sign(dtype):
    numbers = np.array([*SPECIAL, 2.5, -7.25, 1e-30, -1e-30, 6], dtype)
    check_by_standard("Mod", [[numbers[:, None], numbers]], compare=assert_relatively_close)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_range_of_halves_does_not_stall(dtype):
    bounds = [np.array(number, dtype) for number in (1, 4096, 0.5)]
    check_by_standard("Range", [bounds], stash_type=1, compare=assert_same)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_modes(random, mode):
    calls = [[random.floats(2, 3, 6, 9)], [random.floats(1, 2, 3, 3)]]
    check_by_standard("SpaceToDepth", calls, blocksize=3, mode=mode)


@pytest.mark.parametrize("axes", [[-1], [0, 2]])
def test_mean_variance_normalization_takes_an_epsilon(random, axes):
    calls = [[random.floats(2, 3, 9)], [np.zeros((2, 2, 2), np.float32)]]
    check_by_standard("MeanVarianceNormalization", calls, axes=axes, epsilon=0.25)


@pytest.mark.parametrize("opset", [17, 29])
def test_hamming_windows_keep_the_coefficients_of_their_opset(opset):
    check_by_standard("HammingWindow", [[np.array(33)]], opset=opset)


def test_silence_is_quantized_with_a_scale_of_one():
    calls = [[np.zeros((2, 40), np.float32)]]
    check_by_standard("DynamicQuantizeLinear", calls, outputs=3, compare=assert_same)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(
    ("shortest", "longest", "skip"), [(1, 3, 0), (1, 3, 2), (2, 2, 9), (1, 1, 3)]
)
def test_ngram_counts(random, mode, shortest, longest, skip):
    attributes = {
        "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [3, 0, 6, 1, 2, 5, 4],
        "weights": list(map(float, range(2, 9))),
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": skip,
    }
    for shapes in [[(40,), (1,)], [(3, 30), (2, 2)]]:
        calls = [[random.integers(np.int32, *shape, low=0, high=3)] for shape in shapes]
        check_node("TfIdfVectorizer", calls, mode=mode, **attributes)
