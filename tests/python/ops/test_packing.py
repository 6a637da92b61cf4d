"""Pack, Unpack and DequantizePacked, against ONNX's reference."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import headrace as hr
from single_node import Random, check_by_standard, run_node
from support import assert_same

CODES = [
    *({"bits": bits} for bits in range(1, 9)),
    *(
        {"radix": r, "group_size": g}
        for r, g in [(3, 5), (5, 3), (3, 39), (256, 7), (2, 62), (7, 1)]
    ),
]


@pytest.mark.parametrize("code", CODES, ids=str)
@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("axis", [1, -1])
def test_codes_are_packed_and_come_back(code, word, axis):
    random = Random()
    radix = code.get("radix") or 2 ** code["bits"]
    shapes = [(2, 67, 3), (1, 1, 130), (0, 4, 4), (2, 0, 0)]
    arrays = [random.integers(np.uint8, *shape, high=radix - 1) for shape in shapes]
    arrays.append(np.full((1, 80, 80), radix - 1, np.uint8))
    check_by_standard("Pack", [[array] for array in arrays], axis=axis, output_type=word, **code)

    for array in arrays:
        packed = run_node("Pack", array, opset=29, axis=axis, output_type=word, **code)
        count = np.array(array.shape[axis])
        assert_same(run_node("Unpack", packed, count, opset=29, axis=axis, **code), array)


def test_codes_and_counts_that_do_not_fit_are_refused():
    with pytest.raises(hr.InputError, match="radix 8"):
        run_node("Pack", np.uint8([8]), opset=29, bits=3)
    with pytest.raises(hr.InputError, match="digits"):
        run_node("Unpack", np.uint8([243]), np.array(5), opset=29, radix=3, group_size=5)
    with pytest.raises(hr.InputError, match="words"):
        run_node("Unpack", np.uint8([1]), np.array(3), opset=29, bits=3)
    with pytest.raises(hr.ModelError, match="int64"):
        run_node("Pack", np.uint8([1]), opset=29, radix=2, group_size=63)


def assert_same_but_for_nan(actual, expected):
    is_nan = np.isnan(expected)
    assert_same(np.isnan(actual), is_nan)
    assert_same(actual[~is_nan], expected[~is_nan])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_every_gguf_format_gives_the_references_bits(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]

    # Enough blocks to meet every entry of the largest codebook.
    blocks = Random().integers(np.uint8, 800, size)
    blocks[0], blocks[1] = 0, 255
    check_by_standard(
        "DequantizePacked",
        [[blocks.ravel()]],
        format=name,
        shape=[400, 2 * elements],
        compare=assert_same_but_for_nan,
    )


def test_packed_bytes_must_fill_their_shape():
    options = {"opset": 29, "format": "gguf:q4_0"}
    with pytest.raises(hr.InputError, match="number of bytes"):
        run_node("DequantizePacked", np.zeros(35, np.uint8), shape=[2, 32], **options)
    with pytest.raises(hr.ModelError, match="whole blocks"):
        run_node("DequantizePacked", np.zeros(18, np.uint8), shape=[2, 16], **options)
    with pytest.raises(hr.Error):
        run_node("DequantizePacked", np.zeros(0, np.uint8), shape=[2**40, 2**40], **options)
