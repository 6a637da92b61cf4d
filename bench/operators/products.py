"""Products of matrices, linear algebra, recurrent layers and transforms."""

import numpy as np

from operators.cases import Cases, Draw, node


def matrices(draw: Draw) -> Cases:
    rows, depth, columns = draw.pick((16, 64, 96), (128, 768, 768))
    x, y = draw.floats(rows, depth), draw.floats(depth, columns)
    weights, bias = draw.weights(depth, columns), draw.weights(columns)
    yield node("MatMul by weights", x, weights)
    yield node("MatMul by an input", x, y)
    yield node("MatMul one row by weights", x[:1], weights)
    yield node("MatMul one row by an input", x[:1], y)
    yield node("MatMul four rows by an input", x[:4], y)
    yield node("MatMul by a vector", y.T.copy(), x[0])
    yield node("MatMul of weights by a column", draw.weights(columns, depth), y[:, :1].copy())
    yield node("MatMul of heads", draw.floats(12, rows, 64), draw.floats(12, 64, rows))
    yield node("MatMul one row of heads", draw.floats(12, 1, depth), draw.floats(12, depth, 64))
    yield node("MatMul of 4x4 matrices", *draw.floats(2, rows * 32, 4, 4))
    yield node("MatMul float64", x.astype(np.float64), y.astype(np.float64))
    doubles = draw.weights(depth, columns, dtype=np.float64)
    yield node("MatMul float64, one row", x[:1].astype(np.float64), doubles)
    for dtype in ("int32", "int64"):
        yield node(f"MatMul {dtype}", (x[:16] * 9).astype(dtype), (y * 9).astype(dtype))
    yield node("ms.MatMulInteger16", (x[:16] * 9).astype(np.int16), (y * 9).astype(np.int16))

    yield node("Gemm", x, draw.weights(columns, depth), bias, transB=1)
    yield node("Gemm one row by a transposed input", x[:1], y.T.copy(), transB=1)
    yield node("Gemm transposed left", x.T.copy(), y, transA=1)
    yield node("Gemm float64", x.astype(np.float64), doubles, draw.weights(columns, dtype="d"))
    yield node("ms.FusedGemm", x, weights, bias, activation="Relu")
    for name in ("ms.FusedMatMul", "ms.TransposeMatMul"):
        yield node(name, x, y.T.copy(), transB=1, alpha=0.5)
    yield node("ms.CDist", x, draw.weights(columns, depth), metric="sqeuclidean")


def einsums(draw: Draw) -> Cases:
    batch, size = draw.pick((4, 32), (12, 256))
    x, y = draw.floats(2, batch, size, size)
    for equation in ("bij,bjk->bik", "bid,bjd->bij", "bij,bij->b", "bij,bij->bij"):
        yield node(f"Einsum {equation}", x, y, equation=equation)
    for equation in ("bij->bji", "bij->bi", "bii->bi", "bii->b"):
        yield node(f"Einsum {equation}", x, equation=equation)
    yield node("Einsum bi,bj->bij", x[:, 0].copy(), y[:, 0].copy(), equation="bi,bj->bij")
    yield node("Einsum bij,bj->bi", x, y[:, 0].copy(), equation="bij,bj->bi")


def linear_algebra(draw: Draw) -> Cases:
    for name in ("Det", "ms.Inverse"):
        for count, size in (draw.pick((8, 3), (10_000, 3)), draw.pick((1, 16), (1, 256))):
            x = draw.floats(count, size, size) / size + np.eye(size, dtype=np.float32)
            yield node(f"{name} of {'3x3 matrices' if size == 3 else 'one matrix'}", x)


def recurrent(draw: Draw) -> Cases:
    steps, batch, width = draw.pick((1, 1, 128), (32, 8, 256))
    x = draw.floats(steps, batch, width)
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = [draw.weights(1, gates * width, width) for _ in range(2)]
        yield node(name, x, *weights, hidden_size=width).within(1e-2 if gates == 1 else 1e-4)


def signals(draw: Draw) -> Cases:
    frames = draw.pick(1, 300)
    yield node("DFT real", draw.floats(frames, 512, 1), onesided=1)
    yield node("DFT inverse", draw.floats(frames, 512, 2), inverse=1)
    yield node("DFT of 400", draw.floats(draw.pick(1, 30), 400, 1), onesided=1)
    signal = draw.floats(1, 352 + 160 * frames, 1)
    yield node("STFT", signal, 160, np.hanning(512).tolist())

    size = np.array(draw.pick(400, 4096))
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield node(name, size)
    yield node("MelWeightMatrix", 80, size, 16_000, 0.0, 8000.0)
    yield node("ms.DynamicTimeWarping", draw.floats(*draw.pick((8, 50), (100, 1500))))


FAMILIES = [matrices, einsums, linear_algebra, recurrent, signals]
