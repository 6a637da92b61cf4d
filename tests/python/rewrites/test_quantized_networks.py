"""Networks that ONNX Runtime's tools quantize, in each format and with each type."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.quant_utils import QuantFormat

import headrace as hr
from classifiers import quantize
from detector import Detector
from headrace import _core
from reference import Comparison, load_reference, relative_error
from single_node import Random, node_model
from support import assert_same

USES_INTEGERS = _core.active_target() in ("AVX-512", "AVX2")
PICTURES = ["batch", 3, "height", "width"]


def detector():
    """All of it can work on bytes."""
    network = Detector()
    fine = network.stage(network.unit("x", 3, 32, size=3, stride=2), 32, 32, 1, residual=True)
    coarse = network.pyramid(network.unit(fine, 32, 48, size=3, stride=2), 48)
    x = network.join(network.upsample(coarse), fine)

    x = network.relu6(network.layer(x, 80, 80, size=3, groups=80))
    x = network.apply("Pad", x, network.integers(0, 0, 1, 0, 0, 0, 0, 1))
    x = network.apply("LeakyRelu", network.layer(x, 80, 24), alpha=0.1)
    x = network.relu(network.apply("Add", network.layer(x, 24, 24), network.layer(x, 24, 24, 3)))
    x = network.apply("Reshape", x, network.integers(0, 24, -1))
    return network.to_bytes(PICTURES, network.apply("Transpose", x, perm=[0, 2, 1]))


def classifier():
    """With a gate, pools, attention and a dense layer."""
    network = Detector()
    x = network.relu(network.layer("x", 3, 32, size=3, stride=2))
    gate = network.layer(network.apply("GlobalAveragePool", x), 32, 32)
    x = network.apply("Mul", x, network.apply("Sigmoid", gate))
    x = network.apply("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])

    keys = network.apply("Reshape", x, network.integers(0, 32, -1))
    tokens = network.apply("Transpose", keys, perm=[0, 2, 1])
    queries = network.apply("MatMul", tokens, network.weights((32, 32), 1000))
    weights = network.apply("Softmax", network.apply("MatMul", queries, keys))
    x = network.apply("Reshape", network.apply("MatMul", weights, tokens), network.integers(-1, 32))

    bias = network.weights((50,), 100)
    return network.to_bytes(
        PICTURES, network.apply("Gemm", x, network.weights((50, 32), 32), bias, transB=1)
    )


def quantized(network, form, activations="QUInt8", weights="QInt8", **options):
    types = {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    return quantize(network(), [{"x": Random().floats(4, 3, 32, 32)}], form, **types, **options)


def along(parameter, x, axis):
    return np.float64(parameter).reshape(
        [-1] + [1] * (x.ndim - 1 - axis) if parameter.size > 1 else []
    )


class QuantizeLinear(OpRun):
    def _run(self, x, scale, point, axis=1, **_):
        limits = np.iinfo(point.dtype)
        steps = np.rint(x / along(scale, x, axis)) + along(point, x, axis)
        return (steps.clip(limits.min, limits.max).astype(point.dtype),)


class DequantizeLinear(OpRun):
    def _run(self, x, scale, point, axis=1, **_):
        return ((np.float64(x) - along(point, x, axis)) * along(scale, x, axis),)


def exact_meaning(model, inputs):
    """Of the QDQ format, in float64."""
    evaluator = ReferenceEvaluator(
        onnx.load_from_string(model), new_ops=[QuantizeLinear, DequantizeLinear]
    )
    return evaluator.run(None, inputs)[0].astype(np.float32)


def output_of(model, inputs, **options):
    (output,) = hr.load(model, **options).run(inputs).values()
    return output


EIGHT_BITS = [("QUInt8", "QInt8"), ("QUInt8", "QUInt8"), ("QInt8", "QInt8")]
OTHER_WIDTHS = [
    ("QUInt16", "QInt8"),
    ("QInt16", "QInt16"),
    ("QUInt8", "QInt4"),
    ("QUInt8", "QUInt4"),
]


@pytest.mark.parametrize("network", [detector, classifier])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "types"),
    [("QOperator", types) for types in EIGHT_BITS]
    + [("QDQ", types) for types in EIGHT_BITS + OTHER_WIDTHS],
    ids=str,
)
def test_is_as_near_to_the_float_network_as_onnx_runtime_is(network, per_channel, form, types):
    model = quantized(network, form, *types, per_channel=per_channel)
    inputs = {"x": Random().floats(3, 3, 24, 40)}
    floats = output_of(network(), inputs)

    for _, actual, expected in Comparison(model).outputs(inputs):
        assert relative_error(actual, floats) < 1.1 * relative_error(expected, floats)


@pytest.mark.parametrize("network", [detector, classifier])
@pytest.mark.parametrize("types", EIGHT_BITS, ids=str)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ActivationSymmetric": True},
        {"AddQDQPairToWeight": True, "DedicatedQDQPair": True, "QDQKeepRemovableActivations": True},
        {"ForceQuantizeNoInputCheck": True, "OpTypesToExcludeOutputQuantization": ["Conv"]},
    ],
    ids=["plain", "symmetric", "as PyTorch writes it", "as NNCF writes it"],
)
def test_is_as_near_to_the_exact_meaning_as_onnx_runtime_is(network, types, options):
    """Most samples of the detector are exact. In the others, some value at a tie has gone the other
    way, and the layers after it have spread that."""
    model = quantized(network, "QDQ", *types, extra_options=options)
    inputs = {"x": Random().floats(9, 3, 16, 24)}
    exact = exact_meaning(model, inputs)

    def typical_error(output):
        return np.median(list(map(relative_error, np.split(output, 9), np.split(exact, 9))))

    for _, actual, expected in Comparison(model).outputs(inputs):
        assert typical_error(actual) < 1.25 * typical_error(expected) + 1e-6


@pytest.mark.skipif(not USES_INTEGERS, reason="this processor multiplies floats faster")
@pytest.mark.parametrize("types", EIGHT_BITS, ids=str)
def test_both_formats_keep_bytes_from_end_to_end(types):
    launches = {}
    for form in ("QDQ", "QOperator"):
        events = []
        engine = hr.load(quantized(detector, form, *types), slicing=False)
        engine.run({"x": Random().floats(1, 3, 32, 32)}, observer=events.append)

        results = [event.details.partition("->")[2] for event in events]
        assert sum("32[" in result for result in results) == 1, results
        launches[form] = sorted(event.kernel for event in events if "->" in event.details)

    assert launches["QDQ"] == launches["QOperator"]


@pytest.mark.parametrize("network", [detector, classifier])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_sample_has_the_same_bits_in_any_company(network, form):
    model = quantized(network, form)
    x = Random().floats(5, 3, 72, 40)
    whole = output_of(model, {"x": x}, threads=1, slicing=False)

    assert_same(output_of(model, {"x": x[:1]}), whole[: len(whole) // 5])
    for options in ({"threads": 3}, {"slicing": (2, 2)}, {"streams": 3}):
        assert_same(output_of(model, {"x": x}, **options), whole)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_dynamic_lstm_is_the_float_one_of_its_dequantized_weights(
    tmp_path, per_channel, direction
):
    random, count = Random(), 2 if direction == "bidirectional" else 1
    weights = [
        random.floats(count, 64, 10) / 3,
        random.floats(count, 64, 16) / 4,
        random.floats(count, 128),
    ]
    x = random.floats(7, 3, 10)
    model = node_model(
        "LSTM",
        [x, *weights],
        opset=21,
        constants=[1, 2, 3],
        outputs=3,
        hidden_size=16,
        direction=direction,
    )

    path = tmp_path / "lstm.onnx"
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}

    # Without VNNI, ONNX Runtime's sums saturate unless the weights have only 7 bits.
    quantize_dynamic(
        onnx.load_from_string(model.SerializeToString()),
        path,
        per_channel=per_channel,
        reduce_range=True,
        extra_options=options,
    )
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]

    quantized = onnx.load(path).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in quantized.initializer}
    names = quantized.node[0].input
    for position, tensor in enumerate(model.graph.initializer[:2]):
        scales, points = (
            stored[name].reshape(count, 1, -1) for name in names[8 + 2 * position :][:2]
        )
        exact = (stored[names[1 + position]].astype(np.float32) - points) * scales
        tensor.CopyFrom(onnx.numpy_helper.from_array(exact.transpose(0, 2, 1), tensor.name))

    for (_, actual, peers), (_, _, exact) in zip(
        Comparison(path).outputs({"x0": x}),
        Comparison(model.SerializeToString()).outputs({"x0": x}),
        strict=True,
    ):
        assert relative_error(actual, exact) < 1e-5 < relative_error(peers, exact) < 0.02


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_weights_of_4_bits_as_qdq_stay_packed(is_symmetric):
    network = Detector()
    indices = network.apply("Cast", network.apply("Abs", "x"), to=onnx.TensorProto.INT64)
    rows = network.apply("Gather", network.weights((100, 96), 3), indices)
    model = network.to_bytes(
        ["count"], network.apply("MatMul", rows, network.weights((96, 70), 96))
    )

    quantizer = MatMulNBitsQuantizer(
        onnx.load_from_string(model),
        block_size=32,
        is_symmetric=is_symmetric,
        quant_format=QuantFormat.QDQ,
    )
    quantizer.process()
    model = quantizer.model.model.SerializeToString()

    events = []
    inputs = {"x": Random().floats(9) * 9}
    (actual,) = hr.load(model).run(inputs, observer=events.append).values()
    assert relative_error(actual, load_reference(model).run(None, inputs)[0]) < 1e-5
    assert any(event.kernel == "nbits_matmul" for event in events)
