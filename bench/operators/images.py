"""Windows over pictures, resampling and detection. Inputs and outputs have channels first."""

import numpy as np

from operators.cases import Array, Cases, Draw, node


def convolutions(draw: Draw) -> Cases:
    channels, side = draw.pick((32, 14), (64, 56))
    x, bias = draw.floats(1, channels, side, side), draw.weights(channels)
    filters, padded = draw.weights(channels, channels, 3, 3), [1] * 4
    yield node("Conv 3x3", x, filters, bias, pads=padded)
    yield node("Conv 3x3, stride 2", x, filters, bias, pads=padded, strides=[2, 2])
    yield node("Conv 1x1", x, draw.weights(channels, channels, 1, 1), bias)
    yield node("Conv depthwise", x, draw.weights(channels, 1, 3, 3), pads=padded, group=channels)
    yield node(
        "Conv of a picture",
        draw.floats(1, 3, side * 4, side * 4),
        draw.weights(32, 3, 3, 3),
        strides=[2, 2],
    )
    yield node("Conv 1-D", x.reshape(1, channels, -1), draw.weights(channels, channels, 5))
    yield node("ms.FusedConv", x, filters, bias, pads=padded, activation="Relu")
    yield node("ConvTranspose", x, draw.weights(channels, 32, 4, 4), pads=padded, strides=[2, 2])
    yield node("ms.ConvTransposeWithDynamicPads", x, filters, padded)
    yield node("DeformConv", x, filters, draw.floats(1, 18, side, side), pads=padded)
    yield node("Col2Im", draw.floats(1, 16 * 9, side * side), [side, side], [3, 3], pads=padded)


def pools(draw: Draw) -> Cases:
    x = draw.floats(*draw.planes)
    for name in ("MaxPool", "AveragePool", "LpPool"):
        yield node(f"{name} 2x2", x, kernel_shape=[2, 2], strides=[2, 2])
        yield node(f"{name} 3x3", x, kernel_shape=[3, 3], pads=[1] * 4)
    yield node("MaxPool 2x2 with indices", x, outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    yield node("MaxPool 3x3 with indices", x, outputs=2, kernel_shape=[3, 3], pads=[1] * 4)
    yield node("MaxPool uint8", draw.bytes(*x.shape), kernel_shape=[2, 2], strides=[2, 2])
    pixels = draw.bytes(1, *x.shape[2:], x.shape[1])
    yield node("ms.NhwcMaxPool", pixels, kernel_shape=[2, 2], strides=[2, 2])
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield node(name, x, opset=21)

    corners = np.arange(x.size).reshape(x.shape)[..., ::2, ::2].copy()
    yield node(
        "MaxUnpool", draw.floats(*corners.shape), corners, kernel_shape=[2, 2], strides=[2, 2]
    )


def resizes(draw: Draw) -> Cases:
    x = draw.floats(*draw.pick((1, 32, 10, 10), (1, 128, 40, 40)))
    picture = draw.floats(*draw.picture)
    side = draw.pick(32, 224)
    for mode in ("nearest", "linear", "cubic"):
        yield node(f"Resize {mode}, doubling", x, None, [1.0, 1.0, 2.0, 2.0], mode=mode)
        yield node(
            f"Resize {mode}, of a picture", picture, None, None, [1, 3, side, side], mode=mode
        )
    yield node(
        "Resize antialiased", picture, None, None, [1, 3, side, side], mode="linear", antialias=1
    )
    yield node("Upsample", x, [1.0, 1.0, 2.0, 2.0], opset=9)

    # ONNX Runtime cuts off the fraction of a byte, where the standard rounds.
    planes = draw.bytes(*draw.picture)
    pixels = planes.transpose(0, 2, 3, 1).copy()
    for title, source, sizes in (
        ("bytes", planes, [1, 3, side, side]),
        ("bytes, channels last", pixels, [1, side, side, 3]),
        ("bytes, doubling", draw.bytes(*x.shape), [*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]]),
    ):
        for mode in ("nearest", "linear"):
            yield node(f"Resize {mode}, {title}", source, None, None, sizes, mode=mode).within(1e-2)


def grids(draw: Draw) -> Cases:
    theta = np.array([[[0.9, 0.2, 0.05], [-0.2, 0.9, 0]]], np.float32)
    for title, shape in (
        ("a picture", draw.picture),
        ("features", draw.pick((1, 32, 14, 14), (1, 64, 64, 64))),
    ):
        x = draw.floats(*shape)
        across, down = np.meshgrid(np.linspace(-1, 1, shape[3]), np.linspace(-1, 1, shape[2]))
        grid = (np.stack([across, down, np.ones_like(down)], -1) @ theta[0].T)[None].astype("f")
        for mode in ("linear", "nearest", "cubic"):
            yield node(f"GridSample {mode}, of {title}", x, grid, mode=mode).within(
                1e-2 if mode == "nearest" else 1e-4
            )
        yield node(f"GridSample border, of {title}", x, grid, padding_mode="border")
    yield node("ms.GridSample", x, grid)

    side = draw.pick(8, 32)
    volume, places = (
        draw.floats(1, 4, side, side, side),
        draw.uniform(-1, 1, 1, side, side, side, 3),
    )
    yield node("GridSample of a volume", volume, places)
    yield node("AffineGrid", theta, list(draw.picture))


def boxes(draw: Draw, count: int, side: float) -> Array:
    corners = draw.uniform(0, 0.7 * side, count, 2)
    return np.concatenate([corners, corners + draw.uniform(0.05 * side, 0.3 * side, count, 2)], 1)


def detection(draw: Draw) -> Cases:
    count, classes = draw.pick((100, 1), (8400, 80))
    found = boxes(draw, count, 640)[None]
    scores = draw.uniform(0, 1, 1, classes, count)
    yield node(
        "NonMaxSuppression of few candidates",
        found,
        scores**200 if draw.is_large else scores**8,
        [100],
        [0.5],
        [0.25],
    )
    yield node("NonMaxSuppression keeping 100", found, scores[:, :1], [100], [0.5])
    yield node(
        "NonMaxSuppression keeping all", found[:, :2000], scores[:, :1, :2000], [2000], [0.5]
    )

    count, channels = draw.pick((4, 32), (100, 256))
    x, regions = draw.floats(1, channels, 50, 50), boxes(draw, count, 49)
    samples = np.zeros(count, np.int64)
    yield node(
        "RoiAlign", x, regions, samples, output_height=7, output_width=7, sampling_ratio=2, opset=21
    )
    yield node("RoiAlign adaptive", x, regions, samples, output_height=7, output_width=7, opset=21)
    yield node("MaxRoiPool", x, np.pad(regions, [(0, 0), (1, 0)]), pooled_shape=[7, 7], opset=21)
    yield node(
        "ms.CropAndResize", x, regions / 49, samples.astype(np.int32), np.full(2, 7, np.int32)
    )


FAMILIES = [convolutions, pools, resizes, grids, detection]
