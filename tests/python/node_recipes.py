"""For each operator, how to draw inputs that fit each other. See `drawn_nodes.py`."""

import numpy as np

RECIPES = {}


def recipe(operators):
    def register(function):
        RECIPES.update(dict.fromkeys(operators.split(), function))
        return function

    return register


def floats(values):
    return np.asarray(values, np.float32)


# Elements


@recipe("""
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Dropout Elu Erf Exp Expm1 Floor Gelu
    HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg NonZero Not Reciprocal
    Relu Round Selu Shape Shrink Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Swish Tan Tanh
    ThresholdedRelu
""")
def unary(draw):
    dtype = np.float32 if draw.schema.name in ("Erf", "Shrink") else draw.dtype()
    return draw.node(draw.data(draw.shape(), dtype))


@recipe("Add And Equal Greater GreaterOrEqual Less LessOrEqual Mul Or PRelu Sub Xor")
def binary(draw):
    shape, dtype = draw.shape(), draw.dtype()
    return draw.node(draw.data(shape, dtype), draw.data(draw.broadcasting(shape), dtype))


@recipe("Div Mod")
def division(draw):
    shape, dtype = draw.shape(), draw.dtype()
    divisor = draw.data(draw.broadcasting(shape), dtype)
    is_float = divisor.dtype.kind == "f"
    if not is_float:
        divisor = np.where(divisor == 0, dtype(3), divisor)

    fmod = 1 if is_float and draw.opset < 28 else draw.integer(0, 1)
    return draw.node(draw.data(shape, dtype), divisor, fmod=fmod)


@recipe("Pow")
def power(draw):
    shape = draw.shape()
    exponent = draw.pick([floats(2), floats(0.5), floats(-1), draw.weights(*shape)])
    return draw.node(draw.data(shape), exponent)


@recipe("Max Mean Min Sum")
def variadic(draw):
    shape, dtype = draw.shape(), draw.dtype()
    shapes = [draw.broadcasting(shape) if draw.opset >= 8 else shape for _ in range(3)]
    return draw.node(*[draw.data(shape, dtype) for shape in shapes[: draw.integer(1, 3)]])


@recipe("Where")
def where(draw):
    shape = draw.shape()
    condition = draw.data(draw.broadcasting(shape), np.bool_)
    return draw.node(condition, draw.data(shape), draw.data(draw.broadcasting(shape)))


@recipe("Clip")
def clip(draw):
    bounds = {"min": draw.pick([-1, 0, 2]), "max": draw.pick([0.5, 6])}
    bounds = {name: draw.maybe(floats(bound)) for name, bound in bounds.items()}
    return draw.node(draw.data(draw.shape()), **bounds)


@recipe("Cast")
def cast(draw):
    return draw.node(draw.data(draw.shape(), draw.dtype()), to=draw.pick([1, 6, 7, 9, 10, 11]))


# Along axes


@recipe("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare
""")
def reduction(draw):
    shape = draw.shape()
    data = draw.data(shape, draw.pick([np.float32, np.float32, np.float64]))
    if draw.schema.name == "ReduceProd":
        data = data.clip(-1.1, 1.1)
    if draw.schema.name == "ReduceLogSum":
        data = abs(data)
    return draw.node(data, axes=draw.maybe(draw.axes(len(shape))))


@recipe("ArgMax ArgMin Flatten Hardmax LogSoftmax LpNormalization Softmax")
def along_an_axis(draw):
    shape = draw.shape(2)
    return draw.node(draw.data(shape), axis=draw.maybe(draw.axis(len(shape))))


@recipe("CumProd CumSum LogCumSumExp")
def running(draw):
    shape = draw.shape()
    data = draw.data(shape)
    if draw.schema.name == "CumProd":
        data = data.clip(-1.1, 1.1)
    return draw.node(data, axis=np.array(draw.axis(len(shape))))


@recipe("TopK")
def top_k(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    k = draw.integer(1, shape[axis])
    return draw.node(draw.data(shape), outputs=2, axis=axis, k=k, K=[k])


@recipe("Unique")
def unique(draw):
    shape = draw.shape(1, 3)
    return draw.node(draw.data(shape), outputs=4, axis=draw.maybe(draw.axis(len(shape))))


# Movement


@recipe("Transpose")
def transpose(draw):
    shape = draw.shape()
    return draw.node(draw.data(shape), perm=draw.maybe(draw.random.permutation(len(shape))))


@recipe("Reshape")
def reshape(draw):
    shape = draw.shape(2)
    target = draw.random.permutation(shape)
    target[draw.integer(0, len(shape) - 1)] = -1
    return draw.node(draw.data(shape), target)


@recipe("Squeeze")
def squeeze(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return draw.node(draw.data(shape), axes=draw.maybe(axes))


@recipe("Unsqueeze")
def unsqueeze(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    return draw.node(draw.data(shape[len(axes) :]), axes=axes)


@recipe("Slice")
def slice_(draw):
    shape = draw.shape()
    axes = draw.axes(len(shape))
    starts, ends = (draw.integers(-6, 9, len(axes)) for _ in range(2))
    steps = draw.maybe([draw.pick([1, 2, -1, -3]) for _ in axes])
    return draw.node(draw.data(shape), starts=starts, ends=ends, axes=axes, steps=steps)


@recipe("Split")
def split(draw):
    shape, sizes = draw.shape(), draw.integers(0, 4, 3)
    axis = draw.axis(len(shape))
    is_even = draw.pick([False, True])
    shape[axis] = 3 * (sizes[0] + 1) if is_even else sum(sizes)

    return draw.node(
        draw.data(shape),
        outputs=3,
        axis=axis,
        split=None if is_even else sizes,
        num_outputs=3 if is_even else None,
    )


@recipe("Concat")
def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    pieces = [draw.data(shape).take(range(draw.integer(0, shape[axis])), axis) for _ in range(3)]
    return draw.node(*pieces, axis=axis)


@recipe("Expand")
def expand(draw):
    shape = draw.shape()
    return draw.node(draw.data(draw.broadcasting(shape)), np.int64(draw.broadcasting(shape)))


@recipe("Tile")
def tile(draw):
    shape = draw.shape()
    return draw.node(draw.data(shape), draw.integers(0, 3, len(shape)))


@recipe("Pad")
def pad(draw):
    shape = [size + 2 for size in draw.shape()]
    axes = draw.maybe(draw.axes(len(shape))) if draw.opset >= 18 else None
    modes = ["constant", "reflect", "edge", *["wrap"] * (draw.opset >= 19)]
    value = draw.maybe(floats(1.5))

    return draw.node(
        draw.data(shape),
        pads=draw.integers(0, 2, 2 * len(axes or shape)),
        mode=draw.maybe(draw.pick(modes)),
        value=value,
        constant_value=value,
        axes=axes,
    )


@recipe("CenterCropPad")
def center_crop_pad(draw):
    shape = draw.shape()
    axes = draw.maybe(draw.axes(len(shape)))
    return draw.node(draw.data(shape), draw.integers(1, 9, len(axes or shape)), axes=axes)


@recipe("Gather GatherElements")
def gather(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    is_plain = draw.schema.name == "Gather"
    places = draw.shape(0, 2) if is_plain else [draw.integer(1, size) for size in shape]
    return draw.node(draw.data(shape), draw.indices(shape[axis], places), axis=axis)


@recipe("GatherND")
def gather_nd(draw):
    shape = draw.shape(3)
    batch = draw.integer(0, 1) if draw.opset >= 12 else 0
    indexed = shape[batch : batch + draw.integer(1, 2)]
    places = np.stack([draw.indices(size, [*shape[:batch], 3]) for size in indexed], -1)
    return draw.node(draw.data(shape), places, batch_dims=batch)


def scatter_reduction(draw):
    since = {"none": 0, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
    return draw.pick([name for name, opset in since.items() if draw.opset >= opset])


@recipe("ScatterElements")
def scatter_elements(draw):
    shape, reduction = draw.shape(), scatter_reduction(draw)
    axis = draw.axis(len(shape))

    # Without a reduction, no place may be written twice.
    places = draw.random.random(shape).argsort(axis)
    if reduction != "none":
        places = draw.indices(shape[axis], shape)
    return draw.node(draw.data(shape), places, draw.weights(*shape), axis=axis, reduction=reduction)


@recipe("ScatterND")
def scatter_nd(draw):
    shape, reduction = draw.shape(), scatter_reduction(draw)
    rows = draw.random.permutation(shape[0]) if reduction == "none" else draw.indices(shape[0], 5)
    updates = draw.weights(len(rows), *shape[1:])
    return draw.node(draw.data(shape), rows[:, None], updates, reduction=reduction)


@recipe("Compress")
def compress(draw):
    shape = draw.shape()
    axis = draw.maybe(draw.axis(len(shape)))
    return draw.node(draw.data(shape), draw.data([shape[axis or 0]], np.bool_), axis=axis)


@recipe("OneHot")
def one_hot(draw):
    shape = draw.shape(1, 3)
    axis = draw.maybe(draw.axis(len(shape) + 1))
    return draw.node(draw.indices(7, shape), np.array(5), floats([0.5, 3]), axis=axis)


@recipe("Trilu")
def trilu(draw):
    return draw.node(draw.data(draw.shape(2)), draw.maybe(np.array(draw.integer(-5, 5))))


@recipe("EyeLike")
def eye_like(draw):
    return draw.node(draw.data(draw.shape(2, 2)))


@recipe("ReverseSequence")
def reverse_sequence(draw):
    shape, time = draw.shape(2), draw.integer(0, 1)
    lengths = draw.integers(1, shape[time], shape[1 - time])
    return draw.node(draw.data(shape), lengths, time_axis=time, batch_axis=1 - time)


@recipe("DepthToSpace SpaceToDepth")
def blocks(draw):
    size = draw.integer(1, 3)
    shape = np.multiply(draw.shape(4), [1, size * size, size, size])
    return draw.node(draw.data(shape), blocksize=size)


# Products


@recipe("MatMul")
def matmul(draw):
    batch, (rows, depth, columns) = draw.shape(0, 2), draw.shape(3, 3)
    left = draw.pick([[depth], [*draw.broadcasting(batch), rows, depth]])
    right = draw.pick([[depth], [*draw.broadcasting(batch), depth, columns]])
    return draw.node(draw.data(left), draw.weights(*right))


@recipe("Gemm")
def gemm(draw):
    rows, depth, columns = draw.shape(3, 3)
    left, right = draw.data([rows, depth]), draw.weights(depth, columns)
    addend = draw.data(draw.broadcasting([rows, columns]))
    turns_left, turns_right = draw.integers(0, 1, 2)

    return draw.node(
        left.T if turns_left else left,
        right.T if turns_right else right,
        draw.maybe(addend) if draw.opset >= 11 else addend,
        transA=turns_left,
        transB=turns_right,
    )


@recipe("Einsum")
def einsum(draw):
    sizes = dict(zip("ijkl", draw.shape(4), strict=True))
    terms = ["".join(draw.random.permutation(list(sizes))[: draw.integer(1, 3)]) for _ in range(3)]
    terms = terms[: draw.integer(1, 3)]
    kept = "".join(label for label in sizes if label in "".join(terms) and draw.maybe(True))
    dots, batch = draw.pick([("", []), ("...", draw.integers(1, 3, 2))])

    operands = [
        draw.weights(*[draw.pick([1, size, size]) for size in [*batch, *map(sizes.get, term)]])
        for term in terms
    ]
    equation = ",".join(dots + term for term in terms) + draw.pick(["", f"->{dots}{kept}"])
    return draw.node(*operands, equation=equation)


@recipe("Attention")
def attention(draw):
    batch, groups, shared = draw.integers(1, 2, 3)
    queries, keys, depth = draw.shape(3, 3)
    past = draw.pick([0, 0, 3])

    operands = [
        draw.weights(batch, groups * shared, queries, depth),
        draw.weights(batch, groups, keys, depth),
        draw.data([batch, groups, keys, 5]),
    ]
    is_flat = draw.pick([False, True])
    if is_flat:
        operands = [array.swapaxes(1, 2).reshape(batch, array.shape[2], -1) for array in operands]

    seen = draw.data([*draw.pick([[], [batch, 1]]), queries, past + keys], np.bool_)
    hidden = draw.pick([-np.inf, -30])
    return draw.node(
        *operands,
        outputs=3 if past else 1,
        attn_mask=draw.pick([None, seen, floats(np.where(seen, 0.5, hidden))]),
        past_key=draw.weights(batch, groups, past, depth) if past else None,
        past_value=draw.data([batch, groups, past, 5]) if past else None,
        nonpad_kv_seqlen=None if past else draw.maybe(draw.integers(1, keys, batch)),
        q_num_heads=groups * shared if is_flat else None,
        kv_num_heads=groups if is_flat else None,
    )


@recipe("GRU LSTM RNN")
def recurrent(draw):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[draw.schema.name]
    direction = draw.pick(["forward", "reverse", "bidirectional"])
    ways = 2 if direction == "bidirectional" else 1
    steps, batch, features, hidden = *draw.integers(1, 5, 3), draw.pick([1, 3, 20])
    activations = [draw.pick(["Tanh", "Sigmoid", "HardSigmoid"]) for _ in range(ways * functions)]
    has_parameters = "HardSigmoid" in activations
    is_plain = draw.pick([False, True])

    return draw.node(
        draw.data([steps, batch, features]).clip(-30, 30),
        draw.weights(ways, gates * hidden, features),
        draw.weights(ways, gates * hidden, hidden) / 4,
        outputs=3,
        B=draw.maybe(draw.weights(ways, 2 * gates * hidden)),
        sequence_lens=draw.maybe(np.int32(draw.integers(1, steps, batch))),
        initial_h=draw.maybe(draw.weights(ways, batch, hidden)),
        initial_c=draw.maybe(draw.weights(ways, batch, hidden)),
        P=draw.maybe(draw.weights(ways, 3 * hidden)),
        hidden_size=hidden,
        direction=direction,
        layout=draw.maybe(0),
        activations=None if is_plain else activations,
        activation_alpha=[0.25] * len(activations) if has_parameters and not is_plain else None,
        activation_beta=[0.5] * len(activations) if has_parameters and not is_plain else None,
    )


# Windows


def window(draw):
    """The attributes, and sizes that hold it."""
    rank = draw.integer(1, 3)
    taps = draw.pick([draw.integers(1, 4, rank), [3] * rank])
    auto_pad = draw.pick([None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    dilations = draw.maybe(draw.integers(1, 2, rank))
    pads = [draw.integer(0, count - 1) for count in taps * 2]

    attributes = {
        "kernel_shape": taps,
        "strides": draw.maybe(draw.integers(1, 3, rank)),
        "dilations": dilations,
        "auto_pad": auto_pad,
        "pads": draw.maybe(pads) if auto_pad in (None, "NOTSET") else None,
    }
    return attributes, [2 * count - 1 + draw.integer(0, 18 // rank**2 + 2) for count in taps]


@recipe("Conv ConvTranspose")
def convolution(draw):
    attributes, sizes = window(draw)
    groups, channels, filters = draw.pick([(1, 3, 8), (1, 9, 5), (2, 3, 2), (5, 1, 1), (3, 1, 2)])
    is_plain = draw.schema.name == "Conv"
    leading = [groups * filters, channels] if is_plain else [groups * channels, filters]
    extra = [draw.integer(0, stride - 1) for stride in attributes["strides"] or []]

    return draw.node(
        draw.data([draw.integer(1, 2), groups * channels, *sizes]),
        draw.weights(*leading, *attributes["kernel_shape"]),
        draw.maybe(draw.weights(groups * filters)),
        group=groups,
        output_padding=draw.maybe(extra or None),
        output_shape=None,
        **attributes,
    )


@recipe("AveragePool LpPool MaxPool")
def pool(draw):
    attributes, sizes = window(draw)
    data = draw.data([draw.integer(1, 2), draw.integer(1, 3), *sizes])
    return draw.node(data, outputs=draw.integer(1, 2), **attributes)


@recipe("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def global_pool(draw):
    return draw.node(draw.data(draw.shape(3)))


@recipe("MaxUnpool")
def max_unpool(draw):
    pooled = draw.shape(4)
    shape = [*pooled[:2], *[2 * size for size in pooled[2:]]]
    stated = draw.maybe([*shape[:2], *[size + draw.integer(0, 1) for size in shape[2:]]])
    places = draw.random.permutation(np.prod(stated or shape))[: np.prod(pooled)].reshape(pooled)
    return draw.node(
        draw.data(pooled), places, stated, kernel_shape=[2, 2], strides=[2, 2], pads=None
    )


@recipe("Resize")
def resize(draw):
    shape = [*draw.integers(1, 2, 2), *draw.integers(4, 12, 2)]
    mode = draw.pick(["nearest", "linear", *["cubic"] * (draw.opset >= 11)])
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    mapping = draw.pick(
        [*mappings, "tf_crop_and_resize", *["half_pixel_symmetric"] * (draw.opset >= 19)]
    )

    axes = draw.maybe(draw.pick([[2, 3], [3, 2]])) if draw.opset >= 18 else None
    kept = 0 if axes else 2
    has_sizes = draw.opset >= 11 and draw.pick([False, True])
    scales = [1] * kept + [draw.pick([0.3, 0.5, 0.75, 1, 1.7, 2, 3]) for _ in range(2)]
    region = [*[0] * kept, 0.13, -0.21, *[1] * kept, 0.83, 1.17]
    nothing = floats([]) if draw.opset < 13 else None
    policy = draw.pick(["stretch", "not_larger", "not_smaller"])

    return draw.node(
        draw.data(shape),
        roi=floats(region) if mapping == "tf_crop_and_resize" else nothing,
        scales=nothing if has_sizes else floats(scales),
        sizes=shape[:kept] + draw.integers(1, 20, 2) if has_sizes else None,
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=mapping,
        keep_aspect_ratio_policy=policy if axes and has_sizes else None,
        antialias=None if mode == "nearest" else draw.integer(0, 1),
        exclude_outside=draw.integer(0, 1) if mode == "cubic" else None,
    )


@recipe("GridSample")
def grid_sample(draw):
    modes = ["linear", "cubic"] if draw.opset >= 20 else ["bilinear", "bicubic"]
    grid = floats(draw.random.uniform(-1.4, 1.4, [2, 3, 4, 2]))
    data = draw.data([2, *draw.integers(2, 6, 3)])
    return draw.node(data, grid, mode=draw.maybe(draw.pick([*modes, "nearest"])))


# Norms and losses


@recipe("BatchNormalization")
def batch_normalization(draw):
    shape = draw.shape(2)
    gain, shift, mean, deviation = (draw.weights(shape[1]) for _ in range(4))
    is_training = draw.opset >= 14 and draw.pick([False, True])

    return draw.node(
        *(draw.data(shape), gain, shift, mean, deviation**2),
        outputs=3 if is_training else 1,
        training_mode=int(is_training),
    )


@recipe("InstanceNormalization GroupNormalization")
def plane_normalization(draw):
    shape, groups = draw.shape(3), draw.integer(1, 3)
    shape[1] *= groups
    operands = draw.data(shape), draw.weights(shape[1]), draw.weights(shape[1])
    return draw.node(*operands, num_groups=groups)


@recipe("LayerNormalization RMSNormalization")
def layer_normalization(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    gain, shift = draw.weights(*shape[axis:]), draw.weights(*shape[axis:])
    return draw.node(
        draw.data(shape), gain, B=draw.maybe(shift), axis=axis, outputs=draw.integer(1, 3)
    )


@recipe("MeanVarianceNormalization")
def mean_variance_normalization(draw):
    return draw.node(draw.data(draw.shape(4)), axes=draw.maybe(draw.axes(4)))


@recipe("LRN")
def local_response_normalization(draw):
    return draw.node(draw.data(draw.shape(4)), size=draw.pick([1, 3, 5]))


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(draw):
    shape = draw.shape(2)
    labels = draw.random.integers(0, shape[1], [shape[0], *shape[2:]])
    weights = draw.maybe(abs(draw.weights(shape[1])) + floats(0.5))
    return draw.node(draw.data(shape), labels, weights, outputs=draw.integer(1, 2))


# Signals


@recipe("DFT")
def dft(draw):
    is_inverse, is_one_sided = draw.pick([(0, 0), (0, 1), (1, 0)])
    parts = 1 if is_one_sided else draw.integer(1, 2)
    return draw.node(
        draw.data([*draw.shape(3, 3), parts]),
        draw.maybe(np.array(draw.pick([4, 7, 53]))),
        axis=np.array(draw.pick([1, 2, -2])),
        inverse=is_inverse,
        onesided=is_one_sided,
    )


@recipe("STFT")
def stft(draw):
    length = draw.pick([4, 9, 20, 59])
    signal = draw.data([2, length + draw.integer(0, 30), 1])
    step = np.array(draw.integer(1, 9))
    return draw.node(signal, step, draw.maybe(floats(np.hanning(length))), np.array(length))


@recipe("BlackmanWindow HammingWindow HannWindow")
def spectral_window(draw):
    return draw.node(np.array(draw.integer(2, 40)))
