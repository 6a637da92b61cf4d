"""Operators that move elements, or make them from their positions."""

import numpy as np

from operators.cases import Cases, Draw, Weight, node


def views(draw: Draw) -> Cases:
    """A view that is an output must be copied, in either engine."""
    x, planes, picture = (draw.floats(*s) for s in (draw.tokens, draw.planes, draw.picture))
    yield node("Reshape", x, [0, 0, 12, -1])
    yield node("Flatten", x)
    yield node("Squeeze", planes, [0])
    yield node("Unsqueeze", x, [1])
    yield node("ms.ExpandDims", x, np.int32(1))
    yield node("Shape", x)
    yield node("Size", x)

    yield node("Transpose of matrices", x, perm=[0, 2, 1])
    yield node("Transpose of heads", x.reshape(*x.shape[:2], 12, -1), perm=[0, 2, 1, 3])
    yield node("Transpose to channels last", planes, perm=[0, 2, 3, 1])
    pixels = picture.transpose(0, 2, 3, 1).copy()
    yield node("Transpose of 3 channels", pixels, perm=[0, 3, 1, 2])
    yield node("Transpose of 3 bytes", draw.bytes(*pixels.shape), perm=[0, 3, 1, 2])
    yield node("DepthToSpace", planes, blocksize=2)
    yield node("DepthToSpace CRD", planes, blocksize=2, mode="CRD")
    yield node("SpaceToDepth", planes, blocksize=2)

    yield node("Slice of rows", x, [0], [128], [2])
    yield node("Slice of every other", planes, [0, 0], [999, 999], [2, 3], [2, 2])
    yield node("Slice backwards", pixels, [-1], [-99], [3], [-1])
    yield node("DynamicSlice", x, [0], [128], [2], opset=9)
    yield node("Crop", planes, opset=8, border=[1, 1, 1, 1])
    yield node("Split last axis", x, axis=2, outputs=3, num_outputs=3)
    yield node("Split of 3 channels", pixels, axis=3, outputs=3, num_outputs=3)
    yield node("Split of planes", planes, axis=1, outputs=2, num_outputs=2)
    yield node("ms.UnfoldTensor", draw.floats(1, draw.pick(1600, 160_000)), size=400, step=160)

    yield node("Expand rows", x[:, :1].copy(), list(x.shape))
    yield node("Expand columns", x[..., :1].copy(), list(x.shape))
    yield node("Tile rows", x[:1], [4, 1, 1])
    yield node("Tile last axis", x[..., :32].copy(), [1, 1, 8])


def joins(draw: Draw) -> Cases:
    x, planes = draw.floats(*draw.tokens), draw.floats(*draw.planes)
    yield node("Concat of planes", planes, planes + 1, axis=1)
    yield node("Concat last axis", x, x + 1, axis=2)
    yield node("Concat of columns", *draw.floats(4, draw.pick(100, 100_000), 1), axis=1)

    for mode in ("constant", "reflect", "edge", "wrap"):
        yield node(f"Pad {mode}", planes, [0, 0, 1, 1] * 2, mode=mode)
    yield node("Pad outer axis", x, [0, 3, 0] * 2)
    yield node("ms.Pad", planes, [0, 0, 1, 1] * 2)
    yield node(
        "CenterCropPad", draw.floats(*draw.picture), draw.pick([32, 32], [224, 224]), axes=[2, 3]
    )


def gathers(draw: Draw) -> Cases:
    x = draw.floats(*draw.tokens)
    samples, tokens, channels = x.shape
    table = draw.weights(4000, channels)
    yield node("Gather of embeddings", table, draw.integers(0, 4000, samples, tokens))
    yield node("Gather last axis", x, draw.integers(0, channels, channels // 2), axis=2)
    yield node("Gather of numbers", draw.weights(4000), draw.integers(0, 4000, *x.shape))
    yield node("Gather of one token", x, 0, axis=1)

    for title, axis in (("last axis", 2), ("outer axis", 1)):
        places = draw.integers(0, x.shape[axis], *x.shape)
        yield node(f"GatherElements {title}", x, places, axis=axis)
    yield node("GatherElements int32 indices", x, places.astype(np.int32), axis=1)

    rows = np.stack([draw.integers(0, size, samples * tokens) for size in x.shape[:2]], -1)
    points = np.stack([draw.integers(0, size, x.size // 8) for size in x.shape], -1)
    yield node("GatherND of rows", x, rows)
    yield node("GatherND of numbers", x, points)
    yield node("ms.GatherND", x, rows)

    yield node("Compress rows", x, draw.flags(tokens), axis=1)
    yield node("Compress numbers", x, draw.flags(x.size))
    yield node("NonZero", x > 0)
    yield node("NonZero sparse", x > 2.5)
    yield node("NonZero of floats", x.clip(0).ravel())
    lengths = draw.integers(1, tokens + 1, samples)
    yield node("ReverseSequence", x, lengths, batch_axis=0, time_axis=1)


def scatters(draw: Draw) -> Cases:
    x = draw.floats(*draw.tokens)
    samples, tokens, channels = x.shape
    for title, axis in (("last axis", 2), ("outer axis", 1)):
        places = x.argsort(axis)
        yield node(f"ScatterElements {title}", x, places, x + 1, axis=axis)
    yield node("ScatterElements add", x, places // 2, x + 1, axis=1, reduction="add")
    yield node("Scatter", x, places, x + 1, axis=1, opset=10)

    matrix = x.reshape(-1, channels)
    rows = draw.random.permutation(len(matrix))[: len(matrix) // 2, None]
    updates = draw.floats(len(rows), channels)
    yield node("ScatterND of rows", matrix, rows, updates)
    yield node("ScatterND of rows, add", matrix, rows, updates, reduction="add")
    points = np.argwhere(x > 1)
    yield node("ScatterND of numbers", x, points, draw.floats(len(points)))
    yield node("ScatterND of known numbers", x, Weight(points), draw.floats(len(points)))

    cache = x.reshape(samples, 4, tokens, -1)
    starts = draw.integers(0, tokens, samples)
    yield node("TensorScatter", cache, cache[:, :, :1] + 1, starts, opset=24)


def patterns(draw: Draw) -> Cases:
    size = draw.pick(32, 1024)
    square = draw.floats(size, size)
    yield node("Trilu", square)
    yield node("Trilu of booleans", square > 0, upper=0)
    yield node("ms.Trilu", square)
    yield node("EyeLike", square)
    yield node("OneHot", draw.integers(0, size, size), size, [0.0, 1.0])
    yield node("OneHot of 10 classes", draw.integers(0, 10, size * 64), 10, [0.0, 1.0])
    yield node("OneHot outer axis", draw.integers(0, 21, 1, size, 64), 21, [0, 1], axis=1)

    yield node("ConstantOfShape", np.array([size, size]))
    yield node("Range", 0, np.array(size * 64), 1)
    yield node("Range of floats", 0.0, np.array(size * 16, np.float32), 0.25)
    yield node("ms.Range", 0, np.array(size * 64), 1)


FAMILIES = [views, joins, gathers, scatters, patterns]
