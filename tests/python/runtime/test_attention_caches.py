"""The attention operators' past and present, as a session's variables or in one buffer."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import headrace as hr
import headrace.onnxruntime
from decoders import DECODERS, tokens
from reference import assert_close, load_reference, relative_error
from single_node import feeds, node_model, run_node
from support import assert_same, assert_same_results, load

HEADS, SIZE = 2, 16
WIDTH = HEADS * SIZE
RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def standard(new, past):
    hidden = [noise(2, HEADS, new, SIZE) for _ in range(3)]
    return [*hidden, None, noise(2, HEADS, past, SIZE), noise(2, HEADS, past, SIZE)]


def multi_head(new, past):
    hidden = [noise(2, new, WIDTH) for _ in range(3)]
    return [*hidden, None, None, None, noise(2, HEADS, past, SIZE), noise(2, HEADS, past, SIZE)]


def projected(new, past):
    weights = [noise(WIDTH, 3 * WIDTH), noise(3 * WIDTH)]
    return [noise(2, new, WIDTH), *weights, None, noise(2, 2, HEADS, past, SIZE)]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("op_type", "inputs_for", "state", "attributes"),
    [
        ("Attention", standard, {"x4": "y1", "x5": "y2"}, {"is_causal": 1}),
        (
            "com.microsoft.MultiHeadAttention",
            multi_head,
            {"x6": "y1", "x7": "y2"},
            {"num_heads": HEADS},
        ),
        ("com.microsoft.Attention", projected, {"x4": "y1"}, {"num_heads": HEADS}),
    ],
)
def test_the_present_is_appended_to_the_past(op_type, inputs_for, state, attributes, dtype):
    def typed(new, past):
        return [x if x is None else x.astype(dtype) for x in inputs_for(new, past)]

    file = node_model(op_type, typed(1, 1), outputs=1 + len(state), **attributes)
    by_hand = hr.load(file.SerializeToString(), threads=1)
    stateful = hr.load(file.SerializeToString(), threads=1, state=state)

    def without_past(inputs):
        return {name: array for name, array in inputs.items() if name not in state}

    past = {name: feeds(typed(1, 0))[name] for name in state}
    stateful.session.update(past)
    for new in [3, 1, 1, 1, 40, 1]:
        inputs = without_past(feeds(typed(new, 0)))
        expected = by_hand.run(inputs | past)
        past = {name: expected[present] for name, present in state.items()}

        assert_same(stateful.run(inputs)["y0"], expected["y0"])
        for name in state:
            assert_same(stateful.session[name], past[name])

    # With a long past, a step neither returns a copy of it nor holds one in between.
    inputs = feeds(typed(1, 4000))
    stateful.session.update({name: inputs[name] for name in state})
    stateful.run(without_past(inputs))

    events = []
    stateful.run(without_past(inputs), observer=events.append)
    cache_bytes = sum(inputs[name].nbytes for name in state)
    assert cache_bytes <= sum(event.bytes for event in events) < 1.5 * cache_bytes


def grouped(new, capacity, length, dtype=np.float32):
    hidden = [noise(2, new, WIDTH).astype(dtype) for _ in range(3)]
    pasts = noise(2, 2, HEADS, capacity, SIZE).astype(dtype)
    return [*hidden, *pasts, np.int32([length - 1] * 2), np.array(length, np.int32)]


def with_length(new, capacity, length, dtype=np.float32):
    inputs = [x if x is None else x.astype(dtype) for x in multi_head(new, capacity)]
    return [*inputs, np.int32([length - new])]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("op_type", "inputs_for", "pairs", "attributes"),
    [
        ("GroupQueryAttention", grouped, {"x3": "y1", "x4": "y2"}, {"kv_num_heads": HEADS}),
        ("MultiHeadAttention", with_length, {"x6": "y1", "x7": "y2"}, {"unidirectional": 1}),
    ],
)
def test_the_past_and_the_present_may_be_one_buffer(
    op_type, inputs_for, pairs, attributes, dtype, optimize
):
    attributes = attributes | {"num_heads": HEADS, "outputs": 3}
    file = node_model(f"com.microsoft.{op_type}", inputs_for(1, 1, 1, dtype), **attributes)
    model = hr.load(file.SerializeToString(), optimize=optimize)

    buffers = {name: np.full((2, HEADS, 64, SIZE), np.nan, dtype) for name in pairs}
    past, length = {name: array[:, :, :0] for name, array in buffers.items()}, 0

    for new in [3, 1, 1, 40, 1]:
        length += new
        inputs = feeds(inputs_for(new, 0, length, dtype))
        expected = model.run(inputs | past)
        past = {name: expected[present] for name, present in pairs.items()}

        out = {present: buffers[name] for name, present in pairs.items()}
        assert_same(model.run(inputs | buffers, out=out)["y0"], expected["y0"])
        for name, buffer in buffers.items():
            assert_same(buffer[:, :, :length], past[name])
            assert np.isnan(buffer[:, :, length:]).all()


def test_a_binding_of_one_buffer_gives_what_it_does_in_onnx_runtime():
    inputs = grouped(1, 50, 7)
    attributes = {"num_heads": HEADS, "kv_num_heads": HEADS, "outputs": 3}
    file = node_model("com.microsoft.GroupQueryAttention", inputs, **attributes).SerializeToString()

    def run(api):
        session = api.InferenceSession(file)
        binding = session.io_binding()
        values = {
            name: api.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in feeds(inputs).items()
        }
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)

        binding.bind_output("y0")
        binding.bind_ortvalue_output("y1", values["x3"])
        binding.bind_ortvalue_output("y2", values["x4"])
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    for actual, expected in zip(run(headrace.onnxruntime), run(onnxruntime), strict=True):
        assert_close(actual, expected)


def test_a_past_with_a_length_gives_what_one_of_that_length_does():
    *inputs, length = with_length(3, 20, 10)
    short = [*inputs[:6], *(past[:, :, :7] for past in inputs[6:])]

    attributes = {"num_heads": HEADS, "unidirectional": 1}
    actual = run_node("com.microsoft.MultiHeadAttention", *inputs, length, **attributes)
    assert_same(actual, run_node("com.microsoft.MultiHeadAttention", *short, **attributes))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_tensor_scatter_updates_a_cache_that_is_its_own_buffer(dtype):
    inputs = [noise(2, 3, 9, 4).astype(dtype), noise(2, 3, 2, 4).astype(dtype), np.int64([1, 5])]
    model = hr.load(node_model("TensorScatter", inputs, opset=24).SerializeToString())

    expected = inputs[0].copy()
    expected[0, :, 1:3], expected[1, :, 5:7] = inputs[1]
    model.run(feeds(inputs), out={"y0": inputs[0]})
    assert_same(inputs[0], expected)


def test_an_initializer_that_could_wake_another_reader_forbids_one_buffer():
    model = load("""
        g (float[3] x, bool flag) => (y, z)
        <bool flag = {0}, int64[1] place = {1}, float[1] seven = {7}> {
          y = ScatterElements(x, place, seven)
          z = If(flag) <then_branch = a () => (r) { r = Sub(y, x) },
                        else_branch = b () => (s) { s = Neg(y) }>
        }
    """)
    x = np.zeros(3, np.float32)
    with pytest.raises(hr.InputError, match="overlaps input"):
        model.run({"x": x, "flag": True}, out={"y": x})


def test_any_other_overlap_is_still_refused():
    inputs = grouped(1, 8, 5)
    attributes = {"num_heads": HEADS, "kv_num_heads": HEADS, "outputs": 3}
    file = node_model("com.microsoft.GroupQueryAttention", inputs, **attributes)
    model, keys = hr.load(file.SerializeToString()), inputs[3]

    for given, out in [
        ({}, {"y2": keys}),
        ({"x4": keys}, {"y1": keys}),
        ({"x3": keys[::-1]}, {"y1": keys}),
    ]:
        with pytest.raises(hr.InputError, match="overlaps input"):
            model.run(feeds(inputs) | given, out=out)

    file.graph.node.append(helper.make_node("Neg", ["x3"], ["negated"]))
    file.graph.output.append(helper.make_empty_tensor_value_info("negated"))
    with pytest.raises(hr.InputError, match="overlaps input"):
        hr.load(file.SerializeToString()).run(feeds(inputs), out={"y1": keys})


@pytest.mark.parametrize("kind", DECODERS)
def test_threads_that_share_a_long_context_give_the_bits_of_one(kind):
    file = DECODERS[kind]().SerializeToString()
    one, several = (hr.load(file, state="auto", threads=threads) for threads in (1, None))

    for past, new in [(0, 1500), (1500, 1), (1501, 3)]:
        assert_same_results(several, one, tokens(one, past, new))


@pytest.mark.parametrize("kind", ["grouped", "window and sinks", "hybrid"])
def test_a_whole_decoder_agrees_with_onnx_runtime(kind):
    file = DECODERS[kind]().SerializeToString()
    model, reference = hr.load(file, state="auto"), load_reference(file)

    state = {
        info.name: np.zeros([1, *(0 if n == "past" else n for n in info.shape[1:])], np.float32)
        for info in reference.get_inputs()[2:]
    }
    for past, new in [(0, 140), (140, 1), (141, 1), (142, 9)]:
        inputs = tokens(model, past, new)
        logits, *present = reference.run(None, inputs | state)
        state = dict(zip(state, present, strict=True))
        assert relative_error(model.run(inputs)["logits"], logits) < 1e-5
