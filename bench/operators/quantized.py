"""Operators of bytes, and of weights in blocks."""

import numpy as np
from onnx import helper

from operators.cases import Cases, Draw, Weight, node, weight

# A result on a boundary may round either way.
ONE_STEP = 1e-2

UNSIGNED = (0.05, np.uint8(128))
SIGNED = (0.002, np.int8(0))


def small_weights(draw: Draw, *shape: int) -> Weight:
    """ONNX Runtime's sums of bytes saturate on larger ones, without dot-product instructions."""
    return Weight(draw.integers(-63, 64, *shape, dtype=np.int8))


def conversions(draw: Draw) -> Cases:
    x, steps = draw.floats(*draw.tokens), draw.bytes(*draw.tokens)
    scales = weight(draw.uniform(0.01, 0.1, x.shape[1]))
    for domain in ("", "ms."):
        yield node(f"{domain}QuantizeLinear", x, *UNSIGNED).within(ONE_STEP)
        yield node(f"{domain}DequantizeLinear", steps, *UNSIGNED)
    yield node("QuantizeLinear by channel", x, scales).within(ONE_STEP)
    yield node("DequantizeLinear by channel", steps, scales)
    blocks = draw.uniform(0.01, 0.1, *x.shape[:2], x.shape[2] // 32)
    yield node("DequantizeLinear in blocks", steps, blocks, axis=2, block_size=32)
    yield node("DynamicQuantizeLinear", x, outputs=3).within(ONE_STEP)


def functions(draw: Draw) -> Cases:
    x, y = ((draw.bytes(*draw.planes), *UNSIGNED) for _ in range(2))
    rows = (draw.bytes(*draw.tokens), *UNSIGNED)
    softmax = node("ms.QLinearSoftmax", *rows, 1 / 256, np.uint8(0))
    softmax.graph.node[0].attribute.append(helper.make_attribute("opset", 13))

    for case in (
        node("ms.QLinearAdd", *x, *y, *UNSIGNED),
        node("ms.QLinearMul", *x, *y, *UNSIGNED),
        node("ms.QLinearLeakyRelu", *x, *UNSIGNED),
        node("ms.QLinearSigmoid", *x, 1 / 256, np.uint8(0)),
        softmax,
        node("ms.QLinearWhere", draw.flags(*draw.planes), *x, *y, 0.06, np.uint8(120)),
        node("ms.QLinearConcat", 0.06, np.uint8(120), *x, *y, axis=1),
        node("ms.QLinearAveragePool", *x, *UNSIGNED, kernel_shape=[2, 2], strides=[2, 2]),
        node("ms.QLinearGlobalAveragePool", *x, *UNSIGNED),
    ):
        yield case.within(ONE_STEP)


def products(draw: Draw) -> Cases:
    rows, width = draw.pick((1, 256), (128, 768))
    x, floats = draw.bytes(rows, width), draw.floats(rows, width)
    matrix = small_weights(draw, width, width)
    result = (0.2, np.uint8(128))
    yield node("MatMulInteger", x, matrix, UNSIGNED[1])
    yield node("MatMulInteger by an input", x, matrix.array, UNSIGNED[1])
    yield node("ms.MatMulIntegerToFloat", x, matrix, 0.05, 0.002, UNSIGNED[1])
    yield node("ms.DynamicQuantizeMatMul", floats, matrix, *SIGNED).within(ONE_STEP)
    yield node("QLinearMatMul", x, *UNSIGNED, matrix, *SIGNED, *result).within(ONE_STEP)
    yield node("ms.QGemm", x, *UNSIGNED, matrix, *SIGNED, None, *result).within(ONE_STEP)

    channels, side = draw.pick((32, 14), (64, 56))
    planes, filters = draw.bytes(1, channels, side, side), small_weights(draw, 64, channels, 3, 3)
    yield node("ConvInteger", planes, filters, UNSIGNED[1], pads=[1] * 4)
    others = (*UNSIGNED, filters, *SIGNED, *result)
    yield node("QLinearConv", planes, *others, pads=[1] * 4).within(ONE_STEP)
    pixels = planes.transpose(0, 2, 3, 1).copy()
    yield node("ms.QLinearConv", pixels, *others, pads=[1] * 4, channels_last=1).within(ONE_STEP)

    projection = small_weights(draw, width, 3 * width), draw.weights(3 * width)
    yield node("ms.QAttention", x[None], *projection, 0.01, 0.001, None, UNSIGNED[1], num_heads=4)

    steps, batch, width = draw.pick((1, 1, 128), (32, 8, 256))
    gates = [small_weights(draw, 1, width, 4 * width) for _ in range(2)]
    parameters = [[0.001], weight([0], np.int8)] * 2
    operands = draw.floats(steps, batch, width), *gates, *[None] * 5, *parameters
    yield node("ms.DynamicQuantizeLSTM", *operands, hidden_size=width).within(5e-2)


def blocks(draw: Draw) -> Cases:
    rows, width = draw.pick((1, 512), (64, 1024))
    x, scales = draw.floats(rows, width), draw.uniform(0.01, 0.1, width, width // 32)
    sizes = {"K": width, "N": width, "block_size": 32}
    for bits in (4, 8):
        packed = weight(draw.bytes(width, width // 32, 4 * bits)), weight(scales)
        yield node(f"ms.MatMulNBits {bits} bits", x, *packed, bits=bits, **sizes)
        yield node(
            f"ms.MatMulNBits {bits} bits, by bytes",
            x,
            *packed,
            bits=bits,
            accuracy_level=4,
            **sizes,
        ).within(ONE_STEP)

    nibbles = draw.bytes(width, width // 2)
    yield node(
        "ms.MatMulBnb4", x, weight(nibbles.ravel()), weight(scales.ravel()), quant_type=1, **sizes
    )
    ids = draw.integers(0, width, 1, rows * 4)
    yield node("ms.GatherBlockQuantized", weight(nibbles), ids, weight(scales), block_size=32)


FAMILIES = [conversions, functions, products, blocks]
