"""MatMulNBits with quantized rows, and a table that shares its weights."""

import numpy as np
import onnx
import pytest

import headrace as hr
from headrace import _core
from reference import load_reference, relative_error
from single_node import Random, check_node, node_model
from support import assert_same, parse

USES_INTEGERS = _core.active_target() in ("AVX-512", "AVX2")

# A smaller table's Reshape would be folded into a constant of its own.
DEPTH, COLUMNS = 128, 2048


def product(bits, block_size, has_zero_points, **attributes):
    random, blocks = Random(), DEPTH // block_size
    inputs = [
        random.floats(1, DEPTH),
        random.integers(np.uint8, COLUMNS, blocks, block_size * bits // 8),
        random.scales(COLUMNS, blocks) / 2**bits,
        random.integers(np.uint8, COLUMNS, -(-blocks * bits // 8)) if has_zero_points else None,
    ]
    attributes |= {"K": DEPTH, "N": COLUMNS, "bits": bits, "block_size": block_size}
    model = node_model("com.microsoft.MatMulNBits", inputs, constants=[1, 2, 3], **attributes)
    return model.SerializeToString()


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block_size", [32, 128])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_level_4_rounds_the_rows_to_bytes(bits, block_size, has_zero_points):
    inputs = {"x0": Random().floats(9, DEPTH)}
    plain = product(bits, block_size, has_zero_points)
    (exact,) = load_reference(plain).run(None, inputs)

    rounded = hr.load(product(bits, block_size, has_zero_points, accuracy_level=4))
    actual = rounded.run(inputs)["y0"]
    assert_same(hr.load(plain, precision="int8").run(inputs)["y0"], actual)
    assert_same(rounded.run({"x0": inputs["x0"][4:5]})["y0"], actual[4:5])

    # A step is 1/127 of a block's largest number, which is about 2.4 deviations.
    assert relative_error(actual, exact) < 0.007
    assert (relative_error(actual, exact) > 0.003) == USES_INTEGERS


@pytest.mark.parametrize(("level", "block_size"), [(1, 32), (3, 32), (4, 16)])
def test_other_levels_and_small_blocks_stay_float32(level, block_size):
    inputs = {"x0": Random().floats(3, DEPTH)}
    assert_same(
        hr.load(product(4, block_size, True, accuracy_level=level)).run(inputs)["y0"],
        hr.load(product(4, block_size, True)).run(inputs)["y0"],
    )


def tied_model(scales):
    model = parse(f"""
        g (int64[batch, tokens] ids) => (float[batch, tokens, ?] embedded, float[batch, ?, ?] y)
        <int64[2] rows = {{{COLUMNS}, {DEPTH // 2}}}> {{
            table = Reshape(numbers, rows)
            embedded = com.microsoft.GatherBlockQuantized<block_size = 32>(table, ids, scales)
            y = com.microsoft.MatMulNBits<K = {DEPTH}, N = {COLUMNS}, block_size = 32>(
                embedded, numbers, scales
            )
        }}
    """)
    numbers = Random().integers(np.uint8, COLUMNS, DEPTH // 32, 16)
    for name, array in {"numbers": numbers, "scales": scales}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("last_scale", "scale_bytes"),
    [(0, 2), (-3 / 128, 2), (2**20, 2), (1 + 2**-10, 2), (1 + 2**-11, 4)],
)
def test_tied_weights_are_packed_once_with_scales_as_short_as_is_exact(
    inspect, tmp_path, last_scale, scale_bytes
):
    scales = Random().integers(np.int8, COLUMNS, DEPTH // 32).astype(np.float32) / 1024
    scales[-1, -1] = last_scale
    (path := tmp_path / "tied.onnx").write_bytes(tied_model(scales))

    events, inputs = [], {"ids": np.array([[0, -1, 64], [COLUMNS - 1, 5, 5]])}
    engine = hr.load(path)
    actual = engine.run(inputs, observer=events.append)
    embedded, y = load_reference(path).run(None, inputs)
    assert_same(actual["embedded"], embedded)
    assert relative_error(actual["y"], y) < 1e-6

    kernels = {stage["name"]: stage["kernels"] for stage in inspect(path)["stages"]}
    assert kernels["load"]["pack_blocks"] == 1
    (gather,) = (event for event in events if event.kernel == "nbits_gather")
    assert gather.details.startswith(f"uint8[{COLUMNS * DEPTH // 32 * (16 + scale_bytes)}]")

    with pytest.raises(hr.InputError, match=f"index {COLUMNS}"):
        engine.run({"ids": np.array([[COLUMNS]])})


@pytest.mark.parametrize(("rows", "depth", "columns"), [(0, 32, 4), (2, 32, 0), (2, 0, 4)])
def test_an_empty_product(rows, depth, columns):
    random = Random()
    blocks = depth // 32
    weights = [random.integers(np.uint8, columns, blocks, 16), random.scales(columns * blocks)]
    sizes = {"K": depth, "N": columns, "block_size": 32}
    check_node(
        "com.microsoft.MatMulNBits",
        [[random.floats(rows, depth), *weights]],
        constants=(1, 2),
        **sizes,
    )
