"""Functions of each element, and random numbers."""

import math

import numpy as np

from operators.cases import Cases, Draw, node, onnx_type, weight

ON_ALL_NUMBERS = """
    Abs Asinh Atan Ceil Celu Cos Cosh Dropout Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity
    IsInf IsNaN LeakyRelu MemcpyFromHost MemcpyToHost Mish Neg Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh ThresholdedRelu ms.FastGelu ms.Gelu
    ms.QuickGelu ms.SampleOp ms.ScaledSiLU
"""
ARITHMETIC = "Add Sub Mul Div Max Min Equal Greater GreaterOrEqual Less LessOrEqual"
CASTS = """
    float32>float16 float16>float32 float32>int32 float32>int64 int64>float32 int64>int32
    int32>int64 uint8>float32 float32>uint8 float32>bool bool>float32 int64>bool bool>int64
    float32>float64 float64>float32
"""


def unary(draw: Draw) -> Cases:
    x = draw.floats(*draw.tokens)
    for name in ON_ALL_NUMBERS.split():
        yield node(name, x)
    for name in ("Acos", "Asin", "Atanh"):
        yield node(name, np.tanh(x))
    for name in ("Acosh", "Log", "Sqrt"):
        yield node(name, 1 + abs(x))
    for name in ("Abs", "Exp", "Log", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh"):
        yield node(f"{name} float64", abs(x).astype(np.float64))
    for name in ("Abs", "Neg", "Sign"):
        yield node(f"{name} int64", (x * 9).astype(np.int64))

    yield node("Gelu tanh", x, approximate="tanh")
    yield node("Swish", x, opset=24)
    yield node("Clip", x, 0.0, 1.0)
    yield node("Clip int64", (x * 9).astype(np.int64), 0, 7)
    yield node("Not", x > 0)
    yield node("BitwiseNot", (x * 9).astype(np.int32))
    for name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield node(name, x, opset=8, alpha=2.0, beta=0.3)
    yield node("Scale", x, opset=8, scale=3.0)


def binary(draw: Draw) -> Cases:
    x, y = draw.floats(*draw.tokens), draw.floats(*draw.tokens)
    left, right = (draw.integers(1, 1000, *draw.tokens) for _ in range(2))
    for name in ARITHMETIC.split():
        yield node(name, x, y)
        yield node(f"{name} int64", left, right)
    for name in ("Add", "Mul", "Div", "Less"):
        yield node(f"{name} float64", x.astype(np.float64), y.astype(np.float64))
        yield node(f"{name} int32", left.astype(np.int32), right.astype(np.int32))

    planes, picture = draw.floats(*draw.planes), draw.floats(*draw.picture)
    yield node("Add of a row", x, draw.weights(x.shape[-1]))
    yield node("Add float16", x.astype(np.float16), y.astype(np.float16))
    yield node("Add uint8", left.astype(np.uint8), right.astype(np.uint8))
    yield node("Sub of 3 channels", picture.transpose(0, 2, 3, 1).copy(), draw.weights(3))
    yield node("Mul by a number", x, 0.5)
    yield node("Mul by channel", planes, draw.floats(planes.shape[1], 1, 1))
    yield node("Div by a column", x, y[..., :1].copy())
    yield node("Equal to a number, int64", left, 0)
    yield node("PRelu", planes, draw.weights(planes.shape[1], 1, 1))
    yield node("ImageScaler", picture, opset=8, scale=0.5, bias=[1.0, 2.0, 3.0])
    yield node("Sum", x, y, x * y)
    yield node("Mean", x, y, x * y)
    yield node("ms.BiasGelu", x, draw.weights(x.shape[-1]))

    for exponent in (2.0, 3.0, 0.5, -1.0, 0.3):
        yield node(f"Pow by {exponent}", abs(x) + 1, exponent)
    yield node("Pow by a tensor", abs(x), y)
    yield node("Pow by 2.0, float64", x.astype(np.float64), weight(2.0))
    yield node("Mod", x, y, fmod=1)
    yield node("Mod int64", left, 7)

    for name in ("And", "Or", "Xor"):
        yield node(name, x > 0, y > 0)
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield node(name, left.astype(np.int32), right.astype(np.int32))
    yield node("BitShift", left.astype(np.uint32), weight(3, np.uint32), direction="RIGHT")

    yield node("Where", x > 0, x, y)
    yield node("Where int64", x > 0, left, right)
    yield node("Where with a mask", x[..., :1] > 0, x, -1e4)


def casts(draw: Draw) -> Cases:
    x = draw.uniform(0, 100, *draw.tokens)
    for pair in CASTS.split():
        source, target = pair.split(">")
        yield node(f"Cast {source} to {target}", x.astype(source), to=onnx_type(target))
    yield node("CastLike", x, weight(0, np.int32))
    yield node("BitCast", x, opset=26, to=onnx_type(np.int32))


def random(draw: Draw) -> Cases:
    x = draw.uniform(0, 1, *draw.tokens)
    for case in (
        node("RandomNormal", shape=x.shape, opset=21),
        node("RandomUniform", shape=x.shape, opset=21),
        node("RandomNormalLike", x, opset=21),
        node("RandomUniformLike", x, opset=21),
        node("Bernoulli", x, opset=15),
        node("Multinomial", draw.floats(*draw.pick((1, 1000), (8, 32_000))), opset=21),
    ):
        yield case.within(math.inf)


FAMILIES = [unary, binary, casts, random]
