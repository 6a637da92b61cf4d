"""What ONNX Runtime runs beyond the standard, and what its optimizer writes, against itself."""

import numpy as np
import onnx
import onnxruntime
import pytest

import headrace as hr
from awkward_data import awkward
from real_models import model_path, text_pictures
from reference import Comparison
from single_node import Random, check_node, feeds, node_model, run_node


@pytest.fixture
def random():
    return Random()


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Affine", {"alpha": 0.5, "beta": -2.0}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.3}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 30.0}),
        ("ThresholdedRelu", {"alpha": 0.2}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        *(
            (
                "MeanVarianceNormalization",
                {"across_channels": across, "normalize_variance": divides},
            )
            for across in (0, 1)
            for divides in (0, 1)
        ),
        ("com.microsoft.QuickGelu", {}),
        ("com.microsoft.QuickGelu", {"alpha": 1.0}),
    ],
)
def test_functions_of_a_picture(random, op_type, attributes):
    calls = [[random.floats(2, 3, 5, 7) + 1], [random.floats(1, 3, 9, 6)]]
    check_node(op_type, calls, opset=8, **attributes)


@pytest.mark.parametrize(
    "attributes", [{"border": [4, 0, 4, 0]}, {"border": [0, 1, 0, 0], "scale": [5, 1]}]
)
def test_a_crop_that_does_not_fit_is_refused(random, attributes):
    with pytest.raises(hr.InputError, match="the crop"):
        run_node("Crop", random.floats(1, 1, 5, 7), opset=8, **attributes)


def test_image_scaler_needs_a_bias_for_each_channel(random):
    with pytest.raises(hr.InputError, match="axis 1 of the pictures"):
        run_node("ImageScaler", random.floats(1, 1, 2, 2), opset=8, bias=[1.0, 2.0])


def test_dynamic_slice(random):
    bounds = [np.int64([1, -3]), np.int64([99, -1])]
    check_node("DynamicSlice", [[random.floats(4, 5, 6), *bounds]], opset=9)
    check_node("DynamicSlice", [[random.floats(4, 5, 6), *bounds, np.int64([2, 0])]], opset=9)


@pytest.mark.parametrize("opset", [11, 16])
def test_layer_normalization_before_the_standard_had_it(random, opset):
    calls = [[random.floats(2, n, 3, 8), *random.floats(2, 3, 8)] for n in (1, 4)]
    check_node("LayerNormalization", calls, opset=opset, outputs=3, axis=2, epsilon=0.1)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("ExpandDims", [(2, 3), np.array(-2, np.int32)], {}),
        ("GatherND", [(4, 3, 2), np.int64([[3, 0], [1, 2]])], {}),
        ("GatherND", [(4, 3), np.int32([[3], [1]])], {}),
        ("GridSample", [(1, 2, 5, 4), (1, 3, 3, 2)], {"mode": "bicubic", "align_corners": 1}),
        ("MatMulInteger16", [np.int16([[30000, -2]]), np.int16([[30000], [7]])], {}),
        ("Pad", [(3, 4), np.int64([[0, 2, 1, -1]]), (1,)], {}),
        ("Pad", [(3, 4), np.int64([1, 2, 1, 0])], {"mode": "reflect"}),
        ("Range", [np.int32([2]), np.int32([7])], {}),
        ("Range", [np.array(2.0), np.array(-1.0), np.array(-0.75)], {}),
        ("TransposeMatMul", [(2, 4, 3), (5, 4)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        ("Trilu", [(2, 4, 5), np.array(1)], {"upper": 0}),
        ("Unique", [np.float32([2, 1, 1, 3, 4, 3, 2, 2])], {"outputs": 3}),
    ],
)
def test_forerunners_of_standard_operators(random, op_type, inputs, attributes):
    arrays = [random.floats(*x) if isinstance(x, tuple) else x for x in inputs]
    check_node(f"com.microsoft.{op_type}", [arrays], **attributes)


@pytest.mark.parametrize("has_residual", [False, True])
@pytest.mark.parametrize(
    ("activation", "values"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_convolution(random, activation, values, has_residual):
    inputs = [random.floats(2, 4, 6, 5), random.floats(6, 2, 3, 3), random.floats(6)]
    inputs += [random.floats(2, 6, 3, 5)] if has_residual else []
    attributes = {"activation": activation, "activation_params": values, "group": 2}
    attributes |= {"strides": [2, 1], "pads": [1] * 4, "constants": [1, 2]}
    check_node("com.microsoft.FusedConv", [inputs], **attributes)

    events = []
    model = hr.load(node_model("com.microsoft.FusedConv", inputs, **attributes).SerializeToString())
    model.run(feeds(inputs, [1, 2]), observer=events.append)
    assert has_residual or "pointwise" not in [event.kernel for event in events]


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]),
        *((name, {"alpha": 0.3}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]),
        *((name, {"alpha": 0.3, "beta": 0.6}) for name in ["HardSigmoid", "ScaledTanh"]),
        ("Selu", {"alpha": 0.3, "gamma": 2.0}),
    ],
)
def test_fused_gemm(random, activation, parameters):
    rows = awkward(random.generator, (3, 4), np.dtype(np.float32)).clip(-9, 9)
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    attributes |= {"activation": activation, "transB": 1, "alpha": 0.5, "beta": 2.0}
    inputs = [rows, random.floats(5, 4), random.floats(5)]
    check_node("com.microsoft.FusedGemm", [inputs], **attributes)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"activation": "Softmax"}, "activation 'Softmax'"),
        ({"activation": "Clip", "activation_params": [0.0]}, "lacks the activation's max"),
        ({"activation": "Relu", "stride": [2]}, "attribute 'stride'"),
    ],
)
def test_a_fused_node_that_is_wrong_is_refused(random, attributes, message):
    with pytest.raises(hr.Error, match=message):
        run_node("com.microsoft.FusedConv", *random.floats(2, 1, 1, 3), **attributes)


@pytest.mark.parametrize(("name", "height"), [("ocr-detector", 96), ("ocr-recognizer", 48)])
def test_a_real_model_as_its_optimizer_saves_it(tmp_path, name, height):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path := tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(model_path(name), options)

    assert "com.microsoft" in {node.domain for node in onnx.load(path).graph.node}
    Comparison(path).run({"x": text_pictures(1, height, 160)})
