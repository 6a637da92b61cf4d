"""Calls whose one kernel would take minutes or more, if a timeout did not reach inside it."""

import signal
import time

import numpy as np
import pytest

import headrace as hr
from support import assert_same, load, parse, run_python

# Longer than any machine needs, so a wait that reaches it has hung.
PATIENCE = 30


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def repeated(*shape):
    return np.broadcast_to(np.float32(1), shape)


def scattered_boxes(count):
    corners = np.arange(count, dtype=np.float32).reshape(1, -1, 1) + np.float32([0, 0, 0.5, 0.5])
    return {"b": corners, "s": ones(1, 1, count), "most": np.int64([count])}


KERNELS = {
    "sum": ("y = ReduceSum(x)", lambda: {"x": repeated(1 << 23, 1 << 23)}),
    "maxima": (
        "y = ReduceMax(x, axes)",
        lambda: {"x": repeated(4096, 1 << 33), "axes": np.int64([1])},
    ),
    "convolution": (
        "y = Conv(x, w)",
        lambda: {"x": ones(1, 1, 3000, 3000), "w": ones(2, 1, 1200, 1200)},
    ),
    "depthwise": (
        "y = Conv<group = 2>(x, w)",
        lambda: {"x": ones(1, 2, 3000, 3000), "w": ones(2, 1, 700, 700)},
    ),
    "transposed": (
        "y = ConvTranspose(x, w)",
        lambda: {"x": ones(1, 1, 2000, 2000), "w": ones(1, 1, 1000, 1000)},
    ),
    "one transposed row": (
        "y = ConvTranspose(x, w)",
        lambda: {"x": ones(1, 1, 1_000_000), "w": ones(1, 1, 1_000_000)},
    ),
    "plain convolution": (
        "y = Conv(x, x2)",
        lambda: {"x": ones(1, 1, 1000, 1000, dtype="f8"), "x2": ones(1, 1, 500, 500, dtype="f8")},
    ),
    "pool": ("y = MaxPool<kernel_shape = [1500, 1500]>(x)", lambda: {"x": ones(1, 1, 4000, 4000)}),
    "pool with indices": (
        "y, i = MaxPool<kernel_shape = [500, 500]>(x)",
        lambda: {"x": ones(1, 1, 1000, 1000)},
    ),
    "attention": (
        "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)",
        lambda: {"x": ones(1 << 19, 16)},
    ),
    "integer product": (
        "y = MatMul(x, x)",
        lambda: {"x": np.broadcast_to(np.int32(1), (6000, 6000))},
    ),
    "suppression": ("y = NonMaxSuppression(b, s, most)", lambda: scattered_boxes(500_000)),
    "regions": (
        "y = RoiAlign<sampling_ratio = 16000>(x, r, i)",
        lambda: {"x": ones(1, 4, 8, 8), "r": ones(100, 4), "i": np.zeros(100, np.int64)},
    ),
    "sum of a shape": (
        "one = Constant<value_float = 1.0>() e = Expand(one, sizes) y = ReduceSum(e)",
        lambda: {"sizes": np.int64([1 << 23, 1 << 23])},
    ),
}

TYPE_NAMES = {"float32": "float", "float64": "double"}


def declaration(name, value):
    sizes = ", ".join("?" * value.ndim)
    return f"{TYPE_NAMES.get(value.dtype.name, value.dtype.name)}[{sizes}] {name}"


def graph_for(nodes, inputs):
    declared = ", ".join(map(declaration, inputs, inputs.values()))
    return f"g ({declared}) => (y) {{ {nodes} }}"


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("nodes", "make_inputs"), KERNELS.values(), ids=KERNELS)
def test_a_timeout_stops_the_kernel(nodes, make_inputs, threads):
    inputs = make_inputs()
    future = load(graph_for(nodes, inputs), threads=threads).submit(inputs, timeout=0.3)
    assert isinstance(future.exception(PATIENCE), hr.DeadlineExceeded)


def test_it_stops_kernels_on_every_stream():
    nodes = "a = ReduceSum(x) b = ReduceMax(x) y = Add(a, b)"
    inputs = {"x": repeated(1 << 23, 1 << 23)}
    future = load(graph_for(nodes, inputs), streams=2).submit(inputs, timeout=0.3)
    assert isinstance(future.exception(PATIENCE), hr.DeadlineExceeded)


TOTAL = """g (float[a, b] x, float[1, 1] total) => (next) {
  sum = ReduceSum(x)
  next = Add(total, sum)
}"""


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cancelled_kernel_leaves_the_session_and_the_model_as_they_were(threads):
    model = load(TOTAL, state={"total": "next"}, threads=threads)
    model.run({"x": ones(2, 3)})

    future = model.submit({"x": repeated(1 << 23, 1 << 23)})
    time.sleep(0.1)
    assert future.cancel()

    model.run({"x": ones(2, 2)}, timeout=PATIENCE)
    assert_same(model.session["total"], np.float32([[10]]))


def test_a_signal_handler_runs_inside_a_kernel_with_ordinary_arithmetic(tmp_path):
    inputs = KERNELS["convolution"][1]()
    path = tmp_path / "long.onnx"
    path.write_bytes(parse(graph_for("y = Conv(x, w)", inputs)).SerializeToString())

    code = f"""
import signal, numpy as np, headrace as hr
model = hr.load({str(path)!r}, threads=1)
x, w = np.ones((1, 1, 3000, 3000), "f4"), np.ones((2, 1, 1200, 1200), "f4")
tiny = 5e-324

def handle(*_):
    print(tiny * 2 > 0, model.run({{"x": x[..., :2, :2], "w": w[..., :2, :2]}})["y"].sum())
    raise KeyboardInterrupt

signal.signal({signal.SIGALRM}, handle)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    model.run({{"x": x, "w": w}})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python("-c", code).split() == ["True", "8.0", "interrupted"]


def test_a_signal_stops_the_constant_work_of_a_load(tmp_path):
    model = parse("""g () => (y) <float one = {1}, int64[2] sizes = {8388608, 8388608}> {
      ones = Expand(one, sizes)
      y = ReduceSum(ones)
    }""")
    (tmp_path / "long.onnx").write_bytes(model.SerializeToString())

    code = f"""
import signal, headrace as hr
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
try:
    hr.load({str(tmp_path / "long.onnx")!r})
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python("-c", code).split() == ["interrupted"]
