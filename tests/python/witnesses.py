"""What ONNX Runtime and ONNX's reference evaluator make of a model of one node.

Where both stray from an operator's text, the text is a witness too, and its function here says why.
"""

import copy
import math
import warnings

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from reference import load_reference


def attributes_of(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def with_attributes(model, attributes):
    model = copy.deepcopy(model)
    (node,) = model.graph.node
    node.ClearField("attribute")
    node.attribute.extend(helper.make_attribute(*entry) for entry in attributes.items())
    return model


def by_onnx_runtime(model, feeds):
    return load_reference(model.SerializeToString()).run(None, feeds)


def by_reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def by_reference_in_float64(model, feeds):
    """So that the witness's own rounding does not count."""

    def widened(array):
        return array.astype(np.float64) if array.dtype in (np.float16, np.float32) else array

    model = copy.deepcopy(model)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(widened(numpy_helper.to_array(tensor)), tensor.name)
        )
    return by_reference(model, {name: widened(array) for name, array in feeds.items()})


def pool(model, attributes, x):
    """Both leave the dilations out of automatic padding, and each makes something else of a
    negative one, which ONNX's shape inference takes for none. So it is spelled out."""
    mode = attributes.pop("auto_pad").decode()
    sizes, taps = np.array(x.shape[2:]), np.array(attributes["kernel_shape"])
    strides, dilations = attributes.get("strides", 1), attributes.get("dilations", 1)

    total = np.maximum((sizes - 1) // strides * strides + (taps - 1) * dilations + 1 - sizes, 0)
    before = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}[mode]
    attributes.pop("ceil_mode", None)
    attributes["pads"] = [*before.tolist(), *(total - before).tolist()]
    return by_onnx_runtime(with_attributes(model, attributes), {"x0": x})


def transposed_convolution(model, attributes, x, weights, bias=None):
    """Under automatic padding, ONNX Runtime's result can be short, and the evaluator has few ranks.
    So the padding is cut from the whole result."""
    mode = attributes.pop("auto_pad").decode()
    feeds = {"x0": x, "x1": weights, "x2": None if bias is None else bias * 0}
    model = with_attributes(model, attributes)
    model.graph.ClearField("initializer")
    del model.graph.input[1:]
    model.graph.initializer.extend(
        numpy_helper.from_array(feeds[name], name) for name in model.graph.node[0].input[1:]
    )
    (y,) = by_onnx_runtime(model, {"x0": x})

    wanted = np.multiply(x.shape[2:], attributes.get("strides", 1))
    total = y.shape[2:] - wanted
    before = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}[mode]
    y = np.pad(y, [(0, 0), (0, 0), *[(9, 9)] * len(wanted)])
    y = y[(..., *map(slice, before + 9, before + 9 + wanted))]
    return [y if bias is None else y + bias.reshape(-1, *[1] * len(wanted))]


def group_normalization(model, attributes, x, gain, shift):
    """Both take the mean square less the squared mean, in float32, which cancels."""
    groups = x.astype(float).reshape(len(x), attributes["num_groups"], -1)
    variance = groups.var(2, keepdims=True) + attributes.get("epsilon", 1e-5)
    planes = ((groups - groups.mean(2, keepdims=True)) / np.sqrt(variance)).reshape(x.shape)
    return [(planes.swapaxes(1, -1) * gain + shift).swapaxes(1, -1)]


def gelu(model, attributes, x):
    """The evaluator's erf is float32, and ONNX Runtime has no other."""
    assert attributes.get("approximate", b"none") == b"none"
    return [x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2]


def hamming_window(model, attributes, size):
    """From opset 29 on, the evaluator's is float32 whatever its type, and ONNX Runtime has none."""
    assert model.opset_import[0].version >= 29
    angles = 2 * np.pi * np.arange(size) / (size - 1 + attributes.get("periodic", 1))
    alpha, beta = np.float32([attributes.get("alpha", 0.54), attributes.get("beta", 0.46)])
    return [alpha - beta * np.cos(angles)]


TEXTS = {
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], pool),
    "ConvTranspose": transposed_convolution,
    "Gelu": gelu,
    "GroupNormalization": group_normalization,
    "HammingWindow": hamming_window,
}


def by_text(model, feeds):
    (node,) = model.graph.node
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    operands = [(arrays | feeds)[name] for name in node.input]
    return TEXTS[node.op_type](model, attributes_of(node), *operands)


def witnesses(model, feeds):
    """The outputs of each that runs the model."""
    results = {}
    for witness in (by_onnx_runtime, by_reference, by_reference_in_float64, by_text):
        try:
            with warnings.catch_warnings(action="ignore"):
                results[witness.__name__] = [np.asarray(output) for output in witness(model, feeds)]
        except Exception:
            continue
    return results
