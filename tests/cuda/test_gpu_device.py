import ctypes
import gc
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import gpt2_graph
import headrace as hr
from command import report_of, rows_of
from gpu import IS_SIMULATED, check_against_cpu, counting, load, on_gpu, on_host, refusing
from reference import relative_error
from support import (
    ARITHMETIC,
    arithmetic_inputs,
    assert_same,
    check_arithmetic,
    minilm_inputs,
    parse,
)

LAYERS = """
layers (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {0, 1, 1, 0}> {
  a = MatMul(x, w)
  b = Softmax(a)
  c = Relu(b)
  y = MatMul(c, w)
}
"""

WITHOUT_WORKSPACE = """
plain (float[n, 2] x) => (float[n, 2] y) {
  a = LogSoftmax(x)
  b = LogSoftmax(a)
  y = Softmax(b)
}
"""

TOTAL = """
total (float[2] x, float[2] before) => (float[2] y, float[2] after) {
  after = Add(before, x)
  y = Neg(after)
}
"""

LOOK_UP = """
look_up (float[3] table, int64[n] i) => (float[n] y) {
  picked = Gather(table, i)
  y = Softmax(picked)
}
"""

WITH_FALLBACK = """
fallback (float[n] x) => (float[n] y) <int64 axis = {0}> {
  a = Softmax(x)
  b = CumSum(a, axis)
  y = Softmax(b)
}
"""

CONVOLUTION = """
convolution (float[1, 2, n] x) => (float[1, 2, m] y) <float[2, 2, 1] w = {1, 2, 3, 4}> {
  a = Conv(x, w)
  y = Softmax(a)
}
"""


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def check_layers(model, x, given=None):
    result = on_host(model.run({"x": x if given is None else given}))["y"]
    np.testing.assert_allclose(result, softmax(x), rtol=1e-5)


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 2), np.float32)


class Foreign:
    """Another library's array on a GPU."""

    def __init__(self, array):
        self.tensor = hr.Tensor(array)
        self.streams = []

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.tensor.__dlpack__()

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.without_gpu
def test_asking_for_a_gpu_names_the_cause():
    with pytest.raises(hr.UnsupportedError, match="no NVIDIA GPU can be used"):
        load(ARITHMETIC)
    check_arithmetic(load(ARITHMETIC, device="cpu"))


def test_a_gpu_that_is_not_there():
    with pytest.raises(hr.UnsupportedError, match="there is no GPU 99"):
        load(ARITHMETIC, device="cuda:99")


def test_results_are_where_the_inputs_were():
    model = load(ARITHMETIC, device="cuda:0")
    check_arithmetic(model)

    inputs = arithmetic_inputs()
    total = model.run({**inputs, "x": hr.Tensor(inputs["x"])})["sum"]
    assert (total.device, total.shape, total.dtype) == ("cuda:0", (2, 3), np.float32)
    assert total.__dlpack_device__() == (2, 0)
    assert_same(np.from_dlpack(total, device="cpu"), total.numpy())
    assert_same(total.numpy(), inputs["x"] + inputs["bias"])


def test_results_belong_to_the_caller_though_calls_are_replayed():
    model = load(LAYERS)
    results = [model.run({"x": hr.Tensor(rows(3, seed))})["y"] for seed in range(6)]
    del model

    for seed, result in enumerate(results):
        np.testing.assert_allclose(result.numpy(), softmax(rows(3, seed)), rtol=1e-5)


def test_another_library_s_arrays_go_in_and_are_filled():
    x, out = Foreign(rows(3)), Foreign(np.zeros((3, 2), np.float32))

    assert load(LAYERS).run({"x": x}, out={"y": out})["y"] is out
    assert x.streams == out.streams == [1]
    np.testing.assert_allclose(out.tensor.numpy(), softmax(rows(3)), rtol=1e-5)


def test_pytorch_s_tensors_go_in_and_out():
    if IS_SIMULATED:
        pytest.skip("PyTorch needs a real GPU")
    torch = pytest.importorskip("torch")

    model = load(LAYERS)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.randn(2, 100_000, device="cuda").T
        future = model.submit({"x": x}, stream=hr.Stream("cuda", handle=side.cuda_stream))

    torch.testing.assert_close(torch.from_dlpack(future.result()["y"]), x.softmax(-1))


def test_the_cpu_refuses_an_array_on_a_gpu():
    with pytest.raises(hr.InputError, match="input 'x' is on cuda:0, but the model runs on cpu"):
        load(LAYERS, device="cpu").run({"x": hr.Tensor(rows(3))})
    with pytest.raises(hr.InputError, match="not in the CPU's memory"):
        hr.as_strided(hr.Tensor(rows(3)), [2], [1])


@pytest.mark.simulated
def test_each_gpu_has_its_own_tensors():
    model = load(LAYERS, device="cuda:1")
    assert model.run({"x": hr.Tensor(rows(3), "cuda:1")})["y"].device == "cuda:1"

    with pytest.raises(hr.InputError, match="is on cuda:0, but the model runs on cuda:1"):
        model.run({"x": hr.Tensor(rows(3))})


@pytest.mark.simulated
def test_a_user_of_one_gpu_gets_no_context_on_another():
    def use_second_gpu():
        x = np.ones((1, 2, 3), np.float32)
        model = load(CONVOLUTION, device="cuda:1", streams=2)
        for _ in range(4):
            model.run({"x": x})
        model.run({"x": hr.Tensor(x, "cuda:1")})["y"].numpy()
        model.submit({"x": x}, stream=hr.Stream("cuda:1", handle=0)).result()
        del model
        gc.collect()

    gc.collect()
    with counting() as counts, ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(use_second_gpu).result()
    assert counts["context 0"] == 0 < counts["context 1"]


@pytest.mark.skipif(IS_SIMULATED, reason="it asks the real driver")
def test_a_thread_without_a_context_is_left_without_one():
    def context_after_a_call():
        check_layers(load(LAYERS), rows(3))
        context = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    with ThreadPoolExecutor(1) as fresh_thread:
        assert fresh_thread.submit(context_after_a_call).result() is None


def test_an_input_on_the_gpu_may_decide_a_shape_and_so_may_its_data():
    model = load(
        """
        shapes (float[n] x, int64[2] shape) => (float[a, b] y, int64[1, c] places) {
          y = Reshape(x, shape)
          positive = Relu(x)
          places = NonZero(positive)
        }
        """
    )
    x = np.float32([1, -1, 2, -2])
    results = model.run(on_gpu({"x": x, "shape": np.int64([2, 2])}))

    assert_same(results["y"].numpy(), x.reshape(2, 2))
    assert_same(results["places"].numpy(), np.int64([[0, 2]]))


@pytest.mark.simulated
@pytest.mark.parametrize(("place", "transfers"), [(np.asarray, 2), (hr.Tensor, 0)])
def test_a_shape_that_is_seen_again_is_one_launch(place, transfers):
    model = load(LAYERS)
    with counting() as first:
        check_layers(model, rows(5), place(rows(5)))

    for seed in range(3):
        check_layers(model, rows(5, seed), place(rows(5, seed)))
        check_layers(model, rows(2, seed), place(rows(2, seed)))

    x = place(rows(5))
    with counting() as later:
        model.run({"x": x})
    assert (first["graphs"], later["graphs"], later["transfers"]) == (0, 1, transfers)


@pytest.mark.simulated
@pytest.mark.parametrize(
    "action",
    ["begin capture", "launch in capture", "end capture", "instantiate graph", "launch graph"],
)
def test_what_cannot_be_replayed_is_launched_plainly_and_not_tried_again(action):
    model = load(LAYERS)
    with refusing(action), counting() as counts:
        for seed in range(6):
            check_layers(model, rows(3, seed))
    assert (counts["captures"], counts["graphs"]) == (1, 0)


@pytest.mark.simulated
@pytest.mark.parametrize("action", ["choose convolution", "convolve"])
def test_a_convolution_that_the_library_refuses_takes_our_own_kernel(action):
    with refusing(action), counting() as counts:
        check_against_cpu(parse(CONVOLUTION).SerializeToString(), [{"x": rows(5).T[None]}] * 3)
    assert counts["convolutions"] == 0


def test_recordings_do_not_outlive_the_arena_that_they_point_into():
    model = load(WITHOUT_WORKSPACE)
    for count in [3, 3, 3, 4000, 3, 3, 3, 40_000, 3]:
        check_layers(model, rows(count, seed=count))


def test_an_index_out_of_range_names_its_node_and_the_model_works_on():
    model = load(LOOK_UP)
    table = np.float32([1, 2, 3])

    for _ in range(4):
        with pytest.raises(hr.InputError, match=r"'picked' \(Gather\).*index 7 .* \[-3, 2\]"):
            model.run({"table": table, "i": [0, 7]})
        assert_same(model.run({"table": table, "i": [2, -1]})["y"], np.float32([0.5, 0.5]))


def test_a_division_by_zero_is_an_error():
    model = load("divide (int32[n] x, int32[n] z) => (int32[n] y) { y = Div(x, z) }")
    with pytest.raises(hr.InputError, match="divided by zero"):
        model.run({"x": [1, 2], "z": [1, 0]})


def test_a_variable_can_be_read_saved_and_shared_with_the_cpu(tmp_path):
    gpu, cpu = (load(TOTAL, device=name, state={"before": "after"}) for name in ("cuda", "cpu"))
    session = hr.Session()

    for step, model in enumerate([gpu, gpu, gpu, gpu, cpu, cpu, gpu], start=1):
        result = model.run({"x": np.float32([1, 2])}, session=session)["y"]
        assert_same(result, np.float32([-step, -2 * step]))

    session.save(tmp_path / "session")
    assert_same(hr.Session.load(tmp_path / "session")["before"], np.float32([7, 14]))

    session["before"] = hr.Tensor(np.float32([1, 1]))
    assert_same(gpu.run({"x": np.float32([1, 2])}, session=session)["y"], np.float32([-2, -3]))


@pytest.mark.simulated
def test_a_variable_stays_on_the_gpu():
    model = load(TOTAL, state={"before": "after"})
    model.run({"x": np.float32([1, 2])})

    with counting() as counts:
        model.run({"x": np.float32([1, 2])})
    assert counts["transfers"] == 2


def test_a_decoder_keeps_its_cache():
    data = gpt2_graph.seeded(2, 2, 32, 50, 64).SerializeToString()
    gpu, cpu = (hr.load(data, device=name, state="auto") for name in ("cuda", "cpu"))

    seen = 0
    for count in (5, 1, 1, 1):
        positions = np.arange(seen, seen := seen + count)[None]
        given = {
            "input_ids": positions + 3,
            "position_ids": positions,
            "attention_mask": np.ones((1, seen), np.int64),
        }
        inputs = {declared.name: given[declared.name] for declared in cpu.inputs}
        assert relative_error(gpu.run(inputs)["logits"], cpu.run(inputs)["logits"]) < 1e-5


@pytest.mark.downloads
def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check_against_cpu(path, [minilm_inputs(2, 7, seed) for seed in range(3)])


def test_inspect_lists_what_is_left_on_the_cpu(tmp_path):
    check_against_cpu(parse(WITH_FALLBACK).SerializeToString(), [{"x": rows(3)[:, 0]}] * 3)

    onnx.save(parse(WITH_FALLBACK), path := tmp_path / "model.onnx")
    assert report_of(f"inspect {path} --device cuda")["on_host"] == {"CumSum": 1}
    assert "CumSum 1 node" in rows_of(f"inspect {path} --device cuda")


def test_queued_calls_and_many_threads():
    model = load(LAYERS, streams=2)
    stream = hr.Stream("cuda", handle=0)

    def call(seed):
        x = rows(1 + seed % 3, seed)
        check_layers(model, x)
        result = model.submit({"x": hr.Tensor(x)}, stream=stream).result()["y"]
        np.testing.assert_allclose(result.numpy(), softmax(x), rtol=1e-5)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(60)))
    stream.synchronize(timeout=60)


@pytest.mark.parametrize("through_event", [False, True])
def test_later_work_on_a_wrapped_stream_follows_a_call(through_event):
    wrapped = hr.Stream("cuda", handle=0)
    stream = hr.Stream("cuda") if through_event else wrapped
    out = hr.Tensor(np.zeros((3, 2), np.float32))

    future = load(LAYERS).submit(
        {"x": rows(3)}, out={"y": out}, stream=stream, observer=lambda _: time.sleep(0.01)
    )
    if through_event:
        wrapped.wait(stream.record())

    # This copy is on the default stream, which is the one that is wrapped.
    np.testing.assert_allclose(out.numpy(), softmax(rows(3)), rtol=1e-5)
    future.result()


def test_a_timeout_stops_a_loop():
    model = load(
        """
        endless (float[n] x) => (float[n] y) <bool yes = {1}> {
          y = Loop("", yes, x) <body = b (int64 i, bool c, v) => (c, w) { w = Softmax(v) }>
        }
        """
    )
    for x in (np.float32([1, 2]), hr.Tensor(np.float32([1, 2]))):
        with pytest.raises(hr.DeadlineExceeded):
            model.run({"x": x}, timeout=0.05)


FILLED = """
filled (int64[1] size) => (float y) {
  ones = ConstantOfShape <value = float[1] {1}> (size)
  shares = Softmax(ones)
  y = ReduceMax <keepdims = 0> (shares)
}
"""


@pytest.mark.parametrize(("limit", "size"), [(None, 1 << 38), (1 << 20, 1 << 20)])
def test_a_lack_of_memory_is_an_error_and_the_model_works_on(limit, size):
    model = load(FILLED, memory_limit=limit)
    with pytest.raises(hr.OutOfMemory):
        model.run({"size": [size]})
    assert model.run({"size": [4]})["y"] == 0.25


@pytest.mark.simulated
def test_a_model_gives_its_memory_back():
    gc.collect()
    with counting() as counts:
        model = load(LAYERS)
        for _ in range(4):
            check_layers(model, rows(3), hr.Tensor(rows(3)))
        del model
        gc.collect()
    assert counts["allocations"] == 0


def test_a_pickled_model_keeps_its_device():
    model = pickle.loads(pickle.dumps(load(LAYERS)))
    assert model.run({"x": hr.Tensor(rows(3))})["y"].device == "cuda:0"
