import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
from single_node import feeds, node_model, run_node
from strided_views import expected_view, random_layout, random_view
from support import assert_same, identity

# Each reads the view `v` of `t`. The numbers are small integers, so sums are exact.
CONSUMERS = {
    "y = Identity(v)": lambda t, v: v,
    "y = Add(v, v)": lambda t, v: v + v,
    "y = Flatten<axis = 0>(v)": lambda t, v: v.reshape(1, -1),
    "y = Concat<axis = 0>(v, v)": lambda t, v: np.concatenate([v, v]),
    "y = ReduceSum(v, one)": lambda t, v: v.sum(1, keepdims=True),
    "y = CumSum(v, one)": lambda t, v: v.cumsum(1),
    "y = Gather(v, last)": lambda t, v: v[[-1]],
    "w = Transpose(v) y = MatMul(v, w)": lambda t, v: v @ v.T,
    "w = Transpose(v) y = MatMul(w, v)": lambda t, v: v.T @ v,
    "a = Reshape(v, last) b = Reshape(t, last) y = Concat<axis = 0>(a, b, a)": (
        lambda t, v: np.concatenate([v, t, v], axis=None)
    ),
    "n = Size(v) k = Reshape(n, last) s = Sub(n, one) y = headrace.AsStrided(v, k, last, s)": (
        lambda t, v: v.reshape(-1)[::-1]
    ),
}


def load(graph, **options):
    header = '<ir_version: 10, opset_import: ["": 21, "headrace": 1]>'
    return hr.load(onnx.parser.parse_model(header + graph).SerializeToString(), **options)


def as_inputs(view):
    return [np.array(numbers, np.int64) for numbers in view]


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, ml_dtypes.float8_e5m2, np.int64])
@pytest.mark.parametrize("constants", [(), (1, 2, 3), (0, 1, 2, 3)])
def test_equals_numpy_on_random_views(dtype, constants):
    random = np.random.default_rng(0)
    cube = random.integers(0, 100, (6, 7, 8)).astype(dtype)

    for _ in range(25):
        x = random_layout(random, cube)
        view = random_view(random, x.size)
        result = run_node("headrace.AsStrided", x, *as_inputs(view), constants=constants)
        assert_same(result, expected_view(x, *view))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("consumer", CONSUMERS)
def test_other_operators_read_the_view(consumer, optimize):
    model = load(
        f"""
        views (float[n] x, int64[2] shape, int64[2] strides, int64 offset) => (float[] y)
        <int64[1] one = {{1}}, int64[1] last = {{-1}}> {{
          t = Neg(x)
          v = headrace.AsStrided(t, shape, strides, offset)
          {consumer}
        }}""",
        optimize=optimize,
    )

    # First those of as many elements as `t`, which the memory plan could take for all of it.
    views = [([20, 20], strides, 0) for strides in ([20, 1], [1, 20], [1, 1], [0, 1])]
    views += [([20, 20], [-20, -1], 399), ([19, 20], [20, 1], 20)]
    random = np.random.default_rng(0)
    views += [random_view(random, 400, ranks=[2]) for _ in range(40)]

    for view in views:
        x = random.integers(1, 10, 400).astype(np.float32)
        inputs = dict(zip(["shape", "strides", "offset"], as_inputs(view), strict=True))
        expected = CONSUMERS[consumer](-x, expected_view(-x, *view))
        assert_same(model.run({"x": x, **inputs})["y"], expected)


def test_frames_of_a_signal_of_any_length_are_a_free_view():
    model = load("""
        frames (float[n] x) => (float[] y)
        <int64[1] width = {400}, int64[1] hop = {160}, int64[1] one = {1},
         int64[2] strides = {160, 1}> {
          length = Shape(x)
          rest = Sub(length, width)
          hops = Div(rest, hop)
          count = Add(hops, one)
          shape = Concat<axis = 0>(count, width)
          frames = headrace.AsStrided(x, shape, strides)
          y = Abs(frames)
        }""")

    for length in (400, 16000):
        x = np.arange(length, dtype=np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(x, 400)[::160]
        assert_same(model.run({"x": -x})["y"], frames)
        assert model.plan({"x": x}).arena_bytes == 0


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (([2, 3], [3, 1], 1), "reaches element 6"),
        (([2, 3], [-1, 1], 0), "reaches element -1"),
        (([2, 3], [1, 2**62], 0), "overflows"),
        (([2, -3], [0, 0], 0), "negative"),
        (([2, 3], [1], 0), "one stride for each axis"),
    ],
)
def test_refuses_a_bad_view_and_stays_usable(view, message):
    x = np.arange(6)
    valid = [x, *as_inputs(([2, 0], [9, 9], 9))]
    model = hr.load(node_model("headrace.AsStrided", valid).SerializeToString())

    with pytest.raises(hr.InputError, match=f"AsStrided.*{message}"):
        model.run(feeds([x, *as_inputs(view)]))
    assert model.run(feeds(valid))["y0"].shape == (2, 0)


def test_refuses_at_load_a_view_that_no_call_could_fit():
    with pytest.raises(hr.ModelError, match="reaches element 4"):
        load("""
            outside (float[4] x) => (float[] y) <int64[1] shape = {3}, int64[1] strides = {2}> {
              y = headrace.AsStrided(x, shape, strides)
            }""")


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_model_cannot_hold_complex_numbers(dtype):
    with pytest.raises(hr.UnsupportedError, match=dtype):
        load(identity(dtype))
