"""The operators of ONNX Runtime that few models have, against itself."""

import numpy as np
import onnxruntime
import pytest

import headrace as hr
from reference import Comparison, assert_close, check_against_reference
from single_node import Random, check_node, feeds, node_model, run_node


@pytest.fixture
def random():
    return Random()


def check(op_type, calls, **options):
    check_node(f"com.microsoft.{op_type}", calls, **options)


@pytest.mark.parametrize("op_type", ["MemcpyFromHost", "MemcpyToHost", "com.microsoft.SampleOp"])
def test_what_passes_its_input_on(random, op_type):
    check_node(op_type, [[random.floats(2, 3)]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inverse(random, dtype):
    matrices = [random.floats(3, size, size) + 3 * np.eye(size)[::-1] for size in (1, 2, 7)]
    matrices.append(np.eye(4)[None, [2, 0, 3, 1]])
    check("Inverse", [[matrix.astype(dtype)] for matrix in matrices])


def test_a_singular_matrix_is_refused():
    with pytest.raises(hr.InputError, match="singular"):
        run_node("com.microsoft.Inverse", np.float32([[1, 2], [2, 4]]))


@pytest.mark.parametrize(
    "attributes", [{"size": 3}, {"size": 2, "dim": 0, "step": 3}, {"size": 4, "dim": -2, "step": 2}]
)
def test_unfolding(random, attributes):
    check("UnfoldTensor", [[random.floats(2, 4, 3)], [random.floats(9, 7, 5)]], **attributes)


def test_a_window_longer_than_its_axis_is_refused(random):
    with pytest.raises(hr.InputError, match="outside the range"):
        run_node("com.microsoft.UnfoldTensor", random.floats(2), size=3)


@pytest.mark.parametrize("batch", [(), (1,)])
def test_time_warping(random, batch):
    costs = [random.floats(*batch, *shape) for shape in [(1, 1), (1, 5), (6, 1), (7, 30), (20, 9)]]
    ties = [costs[3].round(), np.zeros_like(costs[4])]
    check("DynamicTimeWarping", [[matrix] for matrix in costs + ties])


@pytest.mark.parametrize("size", [1, 2, 4])
def test_blocking_repeats(random, size):
    calls = [
        [random.integers(np.int64, 3, length, low=0, high=2), random.floats(3, 5)]
        for length in (1, 3, 4, 40)
    ]
    check("NGramRepeatBlock", calls, ngram_size=size)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_crops(random, mode):
    whole, flipped, nowhere = [0, 0, 1, 1], [1, 0.75, 0, 0.25], [np.nan, 0, 1, 1]
    boxes = np.float32([whole, flipped, nowhere, *random.floats(5, 4) / 2 + 0.5])
    samples = random.integers(np.int32, 8, low=0, high=1)
    calls = [
        [random.floats(2, 3, *shape), boxes, samples, np.int32(size)]
        for shape, size in [((5, 8), (9, 3)), ((7, 3), (1, 6)), ((1, 4), (4, 1))]
    ]
    check("CropAndResize", calls, mode=mode, extrapolation_value=-7.0)


@pytest.mark.parametrize("sample", [-1, 2])
def test_a_crop_of_an_image_that_does_not_exist_is_refused(random, sample):
    inputs = [random.floats(2, 1, 3, 3), np.float32([[0, 0, 1, 1]]), np.int32([sample])]
    with pytest.raises(hr.InputError, match="outside the range"):
        run_node("com.microsoft.CropAndResize", *inputs, np.int32([2, 2]))


@pytest.mark.parametrize("attributes", [{}, {"strides": [2, 3], "output_padding": [1, 2]}])
def test_a_transposed_convolution_with_its_pads_as_an_input(random, attributes):
    calls = [
        [random.floats(2, 4, 5, 6), random.floats(4, 3, 3, 2), np.int64(pads), random.floats(3)]
        for pads in ([0, 0, 0, 0], [1, 0, 2, 1])
    ]
    check("ConvTransposeWithDynamicPads", calls, **attributes)


@pytest.mark.parametrize("scale", [None, np.array(0.3, np.float32)])
def test_scaled_silu(random, scale):
    check("ScaledSiLU", [[random.floats(3, 9) * 20, scale]], alpha=1.7)


STREAMS = [((2, 5, 3, 4), 0), ((2, 5, 12), 3)]


@pytest.mark.parametrize(("shape", "branches"), STREAMS)
@pytest.mark.parametrize("scale", [None, (4,), (12,), (3, 4)])
def test_branchwise_norm(random, shape, branches, scale):
    gain = scale and random.floats(*scale)
    calls = [[random.floats(*shape) * size, gain] for size in (1, 1e-3, 0)]
    check("BranchwiseRMSNorm", calls, num_branches=branches)


@pytest.mark.parametrize(("shape", "branches"), STREAMS)
@pytest.mark.parametrize("gates", [(3,), (3, 1), (3, 4)])
def test_mixing_streams(random, shape, branches, gates):
    streams, mix = random.floats(*shape), random.floats(2, 5, *gates)
    check("HyperConnectionPreMix", [[streams, mix]], num_branches=branches, reduction_scale=0.4)
    for matrix in (None, random.floats(2, 5, 3, 3)):
        inputs = [streams, random.floats(2, 5, 4), mix, matrix]
        check("HyperConnectionPostMix", [inputs], num_branches=branches)


def test_mixing_streams_of_unknown_rank_is_refused(random):
    inputs = [random.floats(*shape) for shape in [(2, 12), (2, 4), (2, 3), (2, 3, 3)]]
    model = node_model("com.microsoft.HyperConnectionPostMix", inputs, num_branches=3)
    model.graph.input[0].type.tensor_type.ClearField("shape")

    with pytest.raises(hr.UnsupportedError, match="the rank of the streams"):
        hr.load(model.SerializeToString())


def test_flat_streams_with_flat_gates(random):
    check("HyperConnectionPreMix", [[*random.floats(2, 5, 12)]], num_branches=3)


def test_engram_gate(random):
    key, query = random.floats(2, 2, 5, 3, 8)
    key[0, 0] = 0
    check("EngramGate", [[key, query, random.floats(2, 5, 8), *random.floats(3, 3, 8)]], outputs=2)


def check_delta_net(inputs, **attributes):
    """Its heads must be fixed, so only the first axis is open."""
    model = node_model("com.microsoft.GatedDeltaNet", inputs, outputs=2, **attributes)
    for declared, array in zip(model.graph.input, feeds(inputs).values(), strict=True):
        for dimension, size in list(
            zip(declared.type.tensor_type.shape.dim, array.shape, strict=True)
        )[1:]:
            dimension.dim_value = size
    check_against_reference(model, [feeds(inputs)])


@pytest.mark.parametrize("tokens", [(2, 5), (10,)])
@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("activation", "per_key"),
    [("none", ()), ("softplus", ()), ("qwen", (8,)), ("kda", (8,)), ("sigmoid", ())],
)
def test_gated_delta_net(random, tokens, is_packed, activation, per_key):
    heads = [*random.floats(2, *tokens, 2, 8), random.floats(*tokens, 4, 6)]
    heads[0][0] *= 1e-5
    heads[1][1] = 0
    if is_packed:
        heads = [np.concatenate([part.reshape(*tokens, -1) for part in heads], -1), None, None]

    gates = [-abs(random.floats(*tokens, 4, *per_key)), random.floats(*tokens, 4)]
    rates = [] if activation == "none" else [random.floats(4), random.floats(4, *per_key)]
    inputs = [*heads, None, *gates, random.floats(2, 4, 6, 8), *rates]
    check_delta_net(inputs, gate_activation=activation, beta_activation="sigmoid", qk_l2_norm=1)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta"])
def test_the_simpler_rules_of_a_delta_net(random, rule):
    gate = random.scales(2, 5, 3)
    gates = [-gate if rule == "gated" else None, gate if rule == "delta" else None]
    check_delta_net([*random.floats(3, 2, 5, 3, 4), None, *gates], update_rule=rule, scale=0.7)


def run_in_place(session, inputs):
    """ONNX Runtime's SparseAttention needs each present to be the past's own buffer."""
    binding = session.io_binding()
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in inputs.items()
    }
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y0")
    binding.bind_ortvalue_output("y1", values["x3"])
    binding.bind_ortvalue_output("y2", values["x4"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def one_sample(inputs, index):
    """It is wrong for a sample that is shorter than another in the batch, so it gets each alone."""
    own = {name: inputs[name][index : index + 1] for name in ("x0", "x1", "x2", "x3", "x4", "x8")}
    return inputs | own | {"x7": own["x8"]}


@pytest.mark.parametrize("rotates", [0, 1])
def test_sparse_attention(random, rotates):
    layouts = [
        np.int32([[0, 1, 3, 5, 8], [0, 1, 2, 4, 7]]),
        np.int32([[0, 0, 1, 1, 2, 1, 2, 3], [0, 1, 0, 2, 0, 2, 3, -1]]),
    ]

    def call(new, lengths):
        past = random.floats(2, 2, 2, 64, 16)
        past *= (np.arange(64) < np.int32(lengths)[:, None] - new)[:, None, :, None]
        tokens = [random.floats(2, new, 64), *random.floats(2, 2, new, 32)]
        tables = [*random.floats(2, 64, 8)] * rotates
        return [*tokens, *past, *layouts, np.int32([max(lengths)]), np.int32(lengths), *tables]

    calls = [call(55, [55, 55]), call(1, [64, 33]), call(1, [17, 49])]
    heads = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16, "do_rotary": rotates}
    model = node_model("com.microsoft.SparseAttention", calls[0], outputs=3, **heads)
    comparison = Comparison(model.SerializeToString())

    for inputs in map(feeds, calls):
        alone = [run_in_place(comparison.reference, one_sample(inputs, index)) for index in (0, 1)]
        for engine in comparison.engines:
            for actual, *expected in zip(engine.run(inputs).values(), *alone, strict=True):
                assert_close(actual, np.concatenate(expected))
