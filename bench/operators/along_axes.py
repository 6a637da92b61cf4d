"""Reductions, rankings, running sums, norms and losses."""

import numpy as np

from operators.cases import Cases, Draw, node

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def layouts(draw: Draw) -> dict[str, tuple[tuple[int, ...], int]]:
    """A shape and an axis for each way that lines lie."""
    return {
        "last axis": (draw.tokens, 2),
        "short last axis": (draw.pick((300, 4), (200_000, 4)), 1),
        "one long line": (draw.pick((1, 1000), (1, 150_000)), 1),
        "outer axis": (draw.tokens, 1),
        "short outer axis": (draw.pick((1, 3, 32, 32), (1, 21, 256, 256)), 1),
    }


def reductions(draw: Draw) -> Cases:
    x = draw.uniform(0.9, 1.1, *draw.tokens)
    for name in REDUCTIONS.split():
        yield node(f"Reduce{name} last axis", x, [2])
        yield node(f"Reduce{name} outer axis", x, [1])

    for name in ("ReduceSum", "ReduceMax"):
        for title, (shape, axis) in layouts(draw).items():
            if shape != draw.tokens:
                yield node(f"{name} {title}", draw.uniform(0, 1, *shape), [axis])
        yield node(f"{name} all axes", x)
        for dtype in ("float64", "int32", "int64"):
            yield node(f"{name} {dtype}", (x * 100).astype(dtype), [2])

    planes = draw.floats(*draw.planes)
    yield node("ReduceMean of planes", planes, [2, 3])
    yield node("ReduceMean but for channels", planes.reshape(2, -1, *draw.planes[2:]), [0, 2, 3])


def rankings(draw: Draw) -> Cases:
    for title, (shape, axis) in layouts(draw).items():
        x = draw.floats(*shape)
        yield node(f"ArgMax {title}", x, axis=axis)
        yield node(f"TopK {title}", x, [min(5, shape[axis] - 1)], axis=axis, outputs=2)

    x = draw.floats(*draw.tokens)
    yield node("ArgMin", x, axis=2)
    yield node("ArgMax last index", x, axis=2, select_last_index=1)
    yield node("ArgMax int32", (x * 1000).astype(np.int32), axis=2)
    yield node("Hardmax", x)
    yield node("TopK 1", x, [1], outputs=2)
    yield node("TopK all", x[0], [x.shape[2]], outputs=2)
    yield node("TopK 300", draw.floats(1, draw.pick(1000, 672_000)), [300], outputs=2)

    ids = draw.integers(0, 3000, draw.pick(128, 100_000))
    yield node("Unique", ids, outputs=4)
    yield node("ms.Unique", ids.astype(np.float32), outputs=3)


def running(draw: Draw) -> Cases:
    for title, (shape, axis) in layouts(draw).items():
        yield node(f"CumSum {title}", draw.uniform(0, 1, *shape), axis)

    x = draw.uniform(0.9, 1.1, *draw.tokens)
    yield node("CumSum int64", draw.integers(0, 2, *draw.pick((1, 128), (64, 2048))), 1)
    yield node("CumSum reversed", x, 1, exclusive=1, reverse=1)
    yield node("CumProd", x, 2, opset=26)


def softmaxes(draw: Draw) -> Cases:
    for title, (shape, axis) in layouts(draw).items():
        for name in ("Softmax", "LogSoftmax"):
            yield node(f"{name} {title}", draw.floats(*shape), axis=axis)
    yield node("Softmax float64", draw.floats(*draw.tokens, dtype=np.float64))

    rows, classes = draw.pick((16, 10), (256, 1000))
    scores, labels = draw.floats(rows, classes), draw.integers(0, classes, rows)
    yield node("NegativeLogLikelihoodLoss", scores, labels)
    yield node("SoftmaxCrossEntropyLoss", scores, labels)


def norms(draw: Draw) -> Cases:
    x, y = draw.floats(*draw.tokens), draw.floats(*draw.tokens)
    gain, shift = draw.weights(x.shape[2]), draw.weights(x.shape[2])
    yield node("LayerNormalization", x, gain, shift)
    yield node("RMSNormalization", x, gain)
    yield node("SimplifiedLayerNormalization", x, gain)
    yield node("ms.SkipLayerNormalization", x, y, gain, shift)
    yield node("ms.SkipSimplifiedLayerNormalization", x, y, gain)
    yield node("LpNormalization", x)
    yield node("LpNormalization outer axis", x, axis=1, p=1)

    planes = draw.floats(*draw.planes)
    gain, shift = draw.weights(planes.shape[1]), draw.weights(planes.shape[1])
    yield node("BatchNormalization", planes, gain, shift, shift, [1.5] * planes.shape[1])
    yield node("InstanceNormalization", planes, gain, shift)
    yield node("GroupNormalization", planes, gain, shift, num_groups=8)
    yield node("MeanVarianceNormalization", planes)
    yield node("LRN", planes, size=5)


FAMILIES = [reductions, rankings, running, softmaxes, norms]
