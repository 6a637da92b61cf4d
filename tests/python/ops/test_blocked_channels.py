"""Files in which ONNX Runtime's optimizer has put the channels in blocks, of 8 or of 16."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import headrace as hr
from real_models import model_path, text_pictures
from reference import load_reference, relative_error

BLOCKED = "com.microsoft.nchwc"


class Network:
    """Writes a model from `x` to the value that `model` is given."""

    def __init__(self, *shape):
        self.random = np.random.default_rng(0)
        self.shape = shape
        self.nodes = []
        self.constants = []

    def node(self, op_type, *inputs, **attributes):
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def weights(self, filters, channels, size, spread=0.3):
        """As after training, each filter has a magnitude of its own."""
        magnitudes = np.exp(spread * self.floats(filters, 1, 1, 1)) / (size * channels**0.5)
        return self.floats(filters, channels, size, size) * magnitudes

    def convolve(self, x, channels, filters, size=3, group=1, **attributes):
        weights = self.weights(filters, channels // group, size)
        attributes.setdefault("pads", [size // 2] * 4)
        return self.node("Conv", x, weights, self.floats(filters), group=group, **attributes)

    def model(self, output):
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(BLOCKED, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def check(saved, original, pictures):
    reference = load_reference(original)
    for optimize in (False, True):
        model = hr.load(saved, optimize=optimize)
        for x in pictures:
            (result,) = model.run({"x": x}).values()
            assert relative_error(result, reference.run(None, {"x": x})[0]) < 1e-4


def check_optimized(folder, original, pictures):
    """Returns the types of the saved file's nodes, with a star for the blocked ones."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path := folder / "optimized.onnx")
    onnxruntime.InferenceSession(original, options)

    types = {node.op_type + "*" * (node.domain == BLOCKED) for node in onnx.load(path).graph.node}
    if "ReorderOutput*" not in types:
        pytest.skip("ONNX Runtime uses no blocks on this processor")
    check(path, original, pictures)
    return types


def test_convolutions_pools_and_what_lies_between(tmp_path):
    net = Network("n", 3, "h", "w")
    stem = net.node("Relu", net.convolve("x", 3, 32, strides=[2, 1]))
    x = net.node("Add", net.convolve(stem, 32, 32, group=32), stem)
    x = net.node("Clip", net.convolve(x, 32, 64, group=2), np.float32(-1), np.float32(2))
    x = net.node("BatchNormalization", x, *net.floats(3, 64), abs(net.floats(64)) + 1, epsilon=0.1)
    highest = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    mean = net.node("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.node("Concat", net.node("Tanh", highest), net.node("Sigmoid", mean), axis=1)
    x = net.convolve(x, 128, 20, dilations=[2, 1], pads=[2, 0, 1, 1])
    x = net.node("Transpose", net.convolve(x, 20, 5, size=1), perm=[0, 2, 3, 1])

    pictures = [net.floats(2, 3, 21, 18), net.floats(1, 3, 16, 33), np.zeros((1, 3, 20, 20), "f")]
    types = check_optimized(tmp_path, net.model(x), pictures)
    assert types >= {"Conv*", "MaxPool*", "AveragePool*", "Concat", "Tanh"}


@pytest.mark.parametrize("pool", ["GlobalAveragePool", "GlobalMaxPool"])
def test_a_sum_that_broadcasts(tmp_path, pool):
    net = Network("n", "h", "w", 32)
    x = net.convolve(net.node("Transpose", "x", perm=[0, 3, 1, 2]), 32, 32)
    x = net.node("Add", x, net.convolve(net.node(pool, x), 32, 32, size=1))

    types = check_optimized(tmp_path, net.model(x), [net.floats(2, 5, 7, 32)])
    assert types >= {"ReorderInput*", pool + "*", "Reshape"}


@pytest.mark.parametrize(
    ("mode", "coordinates"),
    [
        ("nearest", "asymmetric"),
        *(("linear", name) for name in ("asymmetric", "align_corners", "half_pixel")),
    ],
)
def test_upsampling(tmp_path, mode, coordinates):
    net = Network("n", 20, "h", "w")
    x = net.node(
        "Resize",
        net.convolve("x", 20, 40),
        "",
        np.float32([1, 1, 3, 7]),
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode="floor",
    )
    pictures = [net.floats(2, 20, 5, 23), net.floats(1, 20, 1, 2)]
    assert "Upsample*" in check_optimized(tmp_path, net.model(x), pictures)


@pytest.mark.parametrize(
    ("name", "height"), [("ocr-detector", 96), ("ocr-orientation", 48), ("ocr-recognizer", 48)]
)
def test_a_real_model(tmp_path, name, height):
    check_optimized(tmp_path, model_path(name), [text_pictures(2, height, 192)])


def in_blocks(weights, block):
    """Filters are padded to whole blocks, and so are channels that fill one."""
    filters, channels, *sizes = weights.shape
    inner = block if channels >= block else 1
    padded = np.pad(weights, [(0, -filters % block), (0, -channels % inner), (0, 0), (0, 0)])
    blocks = padded.reshape(-1, block, padded.shape[1] // inner, inner, *sizes)
    return blocks.transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)


def written_with_blocks(block, all_weights):
    """A chain of convolutions, as a machine with that block size saves it, and as it was."""
    channels = all_weights[0].shape[1]
    saved, original = (Network(1, channels, 4, 4) for _ in range(2))
    x = saved.node("ReorderInput", "x", domain=BLOCKED) if channels >= block else "x"
    plain = "x"

    for weights in all_weights:
        x = saved.node("Conv", x, in_blocks(weights, block), domain=BLOCKED, auto_pad="SAME_UPPER")
        plain = original.node("Conv", plain, weights, auto_pad="SAME_UPPER")

    x = saved.node("ReorderOutput", x, domain=BLOCKED, channels=len(all_weights[-1]))
    return saved.model(x), original.model(plain)


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("size", [1, 3])
def test_the_magnitudes_of_filters_tell_the_block_size(block, size):
    net = Network()
    weights = [net.weights(128, 128, size) for _ in range(4)]
    check(*written_with_blocks(block, weights), [net.floats(1, 128, 4, 4)])


@pytest.mark.parametrize(
    ("block", "channels"),
    [(8, (16, 24, 16)), (8, (8, 16, 16)), (8, (3, 16, 4)), (16, (12, 16, 32)), (16, (20, 32, 24))],
)
def test_sizes_that_only_one_block_size_gives(block, channels):
    net = Network()
    weights = [net.weights(after, before, 3, spread=0) for before, after in pairwise(channels)]
    check(*written_with_blocks(block, weights), [net.floats(1, channels[0], 4, 4)])


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("kind", ["noise", "identity", "nearly identity", "standardized"])
def test_filters_that_tell_nothing_are_refused(block, kind):
    net = Network()
    noise = [net.weights(64, 64, 1, spread=0) for _ in range(40)]
    identity = np.eye(64, dtype=np.float32)[..., None, None]
    weights = {
        "noise": noise,
        "identity": [identity] * 40,
        "nearly identity": [identity + part / 1000 for part in noise],
        "standardized": [part / np.linalg.norm(part, axis=1, keepdims=True) for part in noise],
    }[kind]
    with pytest.raises(hr.UnsupportedError, match=r"8 or 16.*ORT_ENABLE_EXTENDED"):
        hr.load(written_with_blocks(block, weights)[0])


@pytest.mark.parametrize(("reader", "message"), [(None, "the output 'v0'"), ("Softmax", "'v1'")])
def test_what_would_see_the_order_of_the_blocks_is_refused(reader, message):
    net = Network(1, 16, 4, 4)
    x = net.node("ReorderInput", "x", domain=BLOCKED)
    with pytest.raises(hr.UnsupportedError, match=f"blocks of channels.*{message}"):
        hr.load(net.model(net.node(reader, x) if reader else x))
