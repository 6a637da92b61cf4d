"""Kinds of small model that inference engines have been reported to get wrong.

Each case gives a model, the calls to make on it in order, and a function that computes the expected
outputs in NumPy from the operators' definitions.
"""

# ruff: noqa: E501, E731, N806

import math
from functools import partial

import numpy as np
import pytest
from onnx import numpy_helper, parser

import headrace as hr

CASES = []


def case(function):
    CASES.append(function)
    return function


def normal(random, *shape):
    return random.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def precise(values):
    return np.asarray(values, np.float64)


def model(text, opset=17, ir=8, **constants):
    parsed = parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]>\n{text}')
    for name, value in constants.items():
        parsed.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return parsed


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def norm(x, axis, epsilon):
    centered = x - x.mean(axis, keepdims=True)
    return centered / np.sqrt((centered * centered).mean(axis, keepdims=True) + epsilon)


def pool(x, k, s, pads, ceil, kind):
    """2-D pooling in which padding takes no part; a window starting in the end padding is dropped."""
    spans = []
    for a in (0, 1):
        n = x.shape[2 + a]
        q = (n + pads[a] + pads[a + 2] - k[a]) / s[a] + 1
        starts = [i * s[a] - pads[a] for i in range(math.ceil(q) if ceil else math.floor(q))]
        spans.append([slice(max(b, 0), b + k[a]) for b in starts if b < n])
    return np.stack(
        [np.stack([kind(x[:, :, r, c], axis=(2, 3)) for c in spans[1]], -1) for r in spans[0]], -2
    )


@case
def residual_layernorm_rank3_gain(random):
    """Add + LayerNormalization whose gain is [1,1,C]; the residual is broadcast in some calls."""
    g, b = normal(random, 1, 1, 8), normal(random, 1, 1, 8)
    graph = model(
        """g (float[B,T,8] x, float[R,T,8] res) => (float[?,T,8] y) {
        s = Add(x, res)
        y = LayerNormalization<axis=-1, epsilon=0.001>(s, gain, shift) }""",
        gain=g,
        shift=b,
    )
    feeds = [
        {"x": normal(random, B, T, 8), "res": normal(random, R, T, 8)}
        for B, R, T in [(2, 2, 5), (3, 1, 37), (1, 4, 3)]
    ]
    return graph, feeds, lambda x, res: [norm(precise(x) + res, -1, 1e-3) * g + b]


@case
def attention_mask_with_holes(random):
    """Key mask that is not a prefix; a sample with no live key gets uniform weights (finite fill absorbs the scores)."""
    wq, wk, wv = (normal(random, 8, 8) * np.float32(0.4) for _ in range(3))
    low = np.finfo(np.float32).min
    graph = model(
        """g (float[B,T,8] x, int64[B,T] keep) => (float[B,T,8] y) {
        q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm=[0,2,1,3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm=[0,2,3,1]>(k1)
        v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm=[0,2,1,3]>(v1)
        s0 = MatMul(q, k)   s1 = Div(s0, temp)
        m0 = Unsqueeze(keep, mid)  m1 = Cast<to=1>(m0)  m2 = Sub(one, m1)  m3 = Mul(m2, low)
        s2 = Add(s1, m3)    p = Softmax<axis=-1>(s2)
        c0 = MatMul(p, v)   c1 = Transpose<perm=[0,2,1,3]>(c0)  y = Reshape(c1, join) }""",
        wq=wq,
        wk=wk,
        wv=wv,
        split=ints(0, 0, 2, 4),
        join=ints(0, 0, 8),
        temp=np.float32(1.25),
        mid=ints(1, 2),
        one=np.float32(1),
        low=low,
    )

    def expect(x, keep):
        B, T, _ = x.shape
        q, k, v = ((precise(x) @ w).reshape(B, T, 2, 4).transpose(0, 2, 1, 3) for w in (wq, wk, wv))
        s = q @ k.swapaxes(-1, -2) / 1.25 + (1.0 - keep[:, None, None, :]) * float(low)
        return [(softmax(s) @ v).transpose(0, 2, 1, 3).reshape(B, T, 8)]

    masks = [
        [[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]],
        [[0, 0, 1, 1, 1], [1, 0, 1, 0, 1]],
        [[1, 0, 1], [0, 0, 0], [0, 0, 1]],
        random.integers(0, 2, (2, 70)),
    ]
    return (
        graph,
        [{"x": normal(random, *np.shape(k), 8), "keep": np.array(k, np.int64)} for k in masks],
        expect,
    )


@case
def zero_pad_then_pool(random):
    """Explicit zeros are data: they count in an average and can win a maximum."""
    graph = model(
        """g (float[N,2,H,W] x) => (float[N,2,?,?] mean, float[N,2,?,?] mean_padded, float[N,2,?,?] peak) {
        a = Pad(x, pa)  mean = AveragePool<kernel_shape=[3,2], strides=[1,2]>(a)
        b = Pad(x, pb)  mean_padded = AveragePool<kernel_shape=[3,3], pads=[1,0,0,1]>(b)
        c = Pad(x, pc)  peak = MaxPool<kernel_shape=[3,3], strides=[2,2]>(c) }""",
        pa=ints(0, 0, 2, 1, 0, 0, 0, 1),
        pb=ints(0, 0, 1, 0, 0, 0, 1, 1),
        pc=ints(0, 0, 1, 1, 0, 0, 1, 1),
    )

    def expect(x):
        p = lambda h, w: np.pad(precise(x), [(0, 0), (0, 0), h, w])
        return [
            pool(p((2, 0), (1, 1)), (3, 2), (1, 2), (0,) * 4, 0, np.mean),
            pool(p((1, 1), (0, 1)), (3, 3), (1, 1), (1, 0, 0, 1), 0, np.mean),
            pool(p((1, 1), (1, 1)), (3, 3), (2, 2), (0,) * 4, 0, np.max),
        ]

    return (
        graph,
        [{"x": -np.abs(normal(random, 1, 2, 5, 6)) - 1}, {"x": normal(random, 2, 2, 4, 7)}],
        expect,
    )


@case
def matmul_add_widening_bias(random):
    """The addend is larger than the product (or is per row), so MatMul + Add is not Gemm with a column bias."""
    w1, w2, wide, deep = (
        normal(random, 5, 1),
        normal(random, 5, 4),
        normal(random, 1, 6),
        normal(random, 3, 1, 4),
    )
    graph = model(
        """g (float[M,5] x, float[R,1] row) => (float[M,6] y1, float[3,M,4] y2, float[?,4] y3) {
        a = MatMul(x, w1)  y1 = Add(a, wide)
        b = MatMul(x, w2)  y2 = Add(deep, b)
        c = MatMul(x, w3)  y3 = Add(c, row) }""",
        w1=w1,
        w2=w2,
        w3=-w2,
        wide=wide,
        deep=deep,
    )
    feeds = [
        {"x": normal(random, M, 5), "row": normal(random, R, 1)}
        for M, R in [(4, 4), (1, 7), (33, 1)]
    ]
    return (
        graph,
        feeds,
        lambda x, row: [precise(x) @ w1 + wide, deep + precise(x) @ w2, precise(x) @ -w2 + row],
    )


@case
def lossy_cast_round_trips(random):
    """Cast chains that lose information on the way must not be collapsed."""
    graph = model("""g (float[N] x, int64[K] n) => (float[N] whole, bool[N] big, float[N] flag, float[N] half, int64[K] byte) {
        a = Cast<to=6>(x)   whole = Cast<to=1>(a)
        b = Cast<to=7>(x)   big = Cast<to=9>(b)
        c = Cast<to=9>(x)   flag = Cast<to=1>(c)
        e = Cast<to=10>(x)  half = Cast<to=1>(e)
        f = Cast<to=3>(n)   byte = Cast<to=7>(f) }""")

    def expect(x, n):
        with np.errstate(over="ignore"):
            return [
                np.trunc(x) + 0,
                np.trunc(x) != 0,
                x != 0,
                x.astype(np.float16),
                (n + 128) % 256 - 128,
            ]

    return (
        graph,
        [
            {
                "x": np.array(
                    [0.375, -0.875, 2.75, -6.5, 0, 4099, 90000.5, -80000, 3e-10], np.float32
                ),
                "n": ints(5, 127, 128, 300, -129, 2**35 + 9),
            }
        ],
        expect,
    )


@case
def gelu_inner_values_are_outputs(random):
    """Values inside MatMul + bias + erf-GELU are graph outputs; a look-alike has another divisor."""
    w, b = normal(random, 6, 8), normal(random, 8)
    graph = model(
        """g (float[B,T,6] x) => (float[B,T,8] y, float[B,T,8] e, float[B,T,8] prod, float[B,T,8] near) {
        prod = MatMul(x, w)  h = Add(prod, b)
        u = Div(h, root2)  e = Erf(u)  p = Add(e, one)  q = Mul(h, p)  y = Mul(q, half)
        u2 = Div(h, other)  e2 = Erf(u2)  p2 = Add(e2, one)  q2 = Mul(h, p2)  near = Mul(q2, half) }""",
        w=w,
        b=b,
        root2=np.float32(2**0.5),
        other=np.float32(1.4375),
        one=np.float32(1),
        half=np.float32(0.5),
    )
    erf = np.vectorize(math.erf)

    def expect(x):
        h = precise(x) @ w + b
        e = erf(h / 2**0.5)
        return [h * (e + 1) / 2, e, precise(x) @ w, h * (erf(h / 1.4375) + 1) / 2]

    return graph, [{"x": normal(random, 2, 3, 6)}, {"x": normal(random, 3, 41, 6)}], expect


@case
def same_size_new_shape(random):
    """Successive inputs have one element count but different shapes, then the first shape comes back."""
    graph = model(
        """g (float[N,2,H,W] x) => (float[N,2,H,W] back, float[N,2,H] rows, float[N,2,W,H] turned) {
        s = Shape(x)  flat = Reshape(x, squash)  run = CumSum(flat, last)  back = Reshape(run, s)
        rows = ReduceSum<keepdims=0>(back, tail)
        t = Transpose<perm=[0,1,3,2]>(back)
        across = ReduceMean<axes=[0]>(t)  turned = Sub(t, across) }""",
        squash=ints(0, 0, -1),
        last=np.int64(-1),
        tail=ints(-1),
    )

    def expect(x):
        back = precise(x).reshape(*x.shape[:2], -1).cumsum(-1).reshape(x.shape)
        t = back.swapaxes(2, 3)
        return [back, back.sum(-1), t - t.mean(0)]

    shapes = [(2, 2, 4, 6), (2, 2, 6, 4), (24, 2, 1, 2), (2, 2, 4, 6)]
    return graph, [{"x": random.integers(-4, 5, s).astype(np.float32)} for s in shapes], expect


@case
def filter_to_empty_then_reduce(random):
    """One input shape, value-dependent row counts (some, none, all, one); empty max is -inf, empty sum 0."""
    graph = model(
        """g (float[N,3] items, float[N] score) => (float[K,3] kept, float[3] total, float top, float[K] each) {
        ok = Greater(score, cut)  at0 = NonZero(ok)  at = Squeeze(at0, first)
        kept = Gather(items, at)
        total = ReduceSum<keepdims=0>(kept, first)
        top = ReduceMax<keepdims=0>(kept)
        each = ReduceMax<keepdims=0>(kept, last) }""",
        opset=20,
        ir=9,
        cut=np.float32(0),
        first=ints(0),
        last=ints(-1),
    )

    def expect(items, score):
        k = precise(items)[score > 0]
        return [k, k.sum(0), k.max(initial=-np.inf), k.max(-1)]

    scores = [[1, -1, 1, -1, -1, 1], [-1] * 6, [1] * 6, [-1, -1, -1, -1, 1, -1]]
    return (
        graph,
        [{"items": normal(random, 6, 3), "score": np.array(s, np.float32)} for s in scores],
        expect,
    )


@case
def gather_scalar_versus_vector_index(random):
    """Index ranks 0, 1 and 2 with one element give three ranks; size-1 axes survive; negative axis and index."""
    graph = model(
        """g (float[B,T,1] x) => (float[B,1] r0, float[B,1,1] r1, float[B,1,1,1] r2, int64 len0, int64[1] len1, int64[1] lifted) {
        r0 = Gather<axis=-2>(x, i0)  r1 = Gather<axis=-2>(x, i1)  r2 = Gather<axis=-2>(x, i2)
        s = Shape(x)  len0 = Gather(s, j0)  len1 = Gather(s, j1)  lifted = Mul(len0, unit) }""",
        i0=np.int64(-1),
        i1=ints(-1),
        i2=np.array([[-1]], np.int64),
        j0=np.int64(-2),
        j1=ints(-2),
        unit=ints(1),
    )

    def expect(x):
        T = x.shape[1]
        return [x[:, -1], x[:, -1:], x[:, None, -1:], T, [T], [T]]

    return graph, [{"x": normal(random, *s)} for s in [(3, 4, 1), (1, 1, 1), (1, 5, 1)]], expect


@case
def slice_int64_limits(random):
    """Bounds at the ends of int64 with both step signs; backwards towards INT64_MAX selects nothing."""
    hi, lo = 2**63 - 1, -(2**63)
    graph = model(
        """g (float[B,T] x) => (float[?,T] flipped, float[B,?] back3, float[B,?] odd, float[B,?] whole, float[B,?] nothing) {
        flipped = Slice(x, m1, lo, zero, m1)
        back3 = Slice(x, hi, lo, m1, m3)
        odd = Slice(x, one, hi, m1, two)
        whole = Slice(x, lo, hi, one, one)
        nothing = Slice(x, m1, hi, one, m1) }""",
        hi=ints(hi),
        lo=ints(lo),
        m1=ints(-1),
        m3=ints(-3),
        zero=ints(0),
        one=ints(1),
        two=ints(2),
    )
    return (
        graph,
        [{"x": normal(random, *s)} for s in [(3, 7), (1, 1), (35, 6)]],
        lambda x: [x[::-1], x[:, ::-3], x[:, 1::2], x, x[:, :0]],
    )


@case
def resize_whole_scale_modes(random):
    """A whole-number scale is pixel repetition for only some coordinate and rounding modes.  No rounding ties."""
    graph = model(
        """g (float[N,1,H,W] x) => (float[N,1,?,?] a, float[N,1,?,?] b, float[N,1,?,?] c, float[N,1,?,?] e, float[N,1,?,?] f) {
        a = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , k)
        b = Resize<mode="nearest", coordinate_transformation_mode="half_pixel", nearest_mode="floor">(x, , k)
        c = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="ceil">(x, , k)
        e = Resize<mode="linear", coordinate_transformation_mode="half_pixel">(x, , k)
        f = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , k) }""",
        k=np.array([1, 1, 4, 2], np.float32),
    )
    asym, half = lambda o, s, n: o / s, lambda o, s, n: (o + 0.5) / s - 0.5
    corners = lambda o, s, n: o * (n - 1) / (n * s - 1)

    def resize(x, coord, rounding):
        x = precise(x)
        for axis, s in ((2, 4), (3, 2)):
            n = x.shape[axis]
            p = np.clip(coord(np.arange(n * s), s, n), 0, n - 1)
            if rounding:
                x = x.take(rounding(p).astype(int), axis)
            else:
                x = np.apply_along_axis(partial(np.interp, p, np.arange(n)), axis, x)
        return x

    modes = [(asym, np.floor), (half, np.floor), (asym, np.ceil), (half, None), (corners, None)]
    return (
        graph,
        [{"x": normal(random, *s)} for s in [(1, 1, 3, 5), (2, 1, 1, 3)]],
        lambda x: [resize(x, *k) for k in modes],
    )


@case
def ceil_pool_last_window(random):
    """ceil_mode adds a last window for some sizes, but never one that starts in the end padding."""
    graph = model(
        """g (float[N,2,H,W] x) => (float[N,2,?,?] peak, float[N,2,?,?] mean) {
        peak = MaxPool<kernel_shape=[2,3], strides=[2,3], pads=[1,1,1,1], ceil_mode=1>(x)
        mean = AveragePool<kernel_shape=[2,3], strides=[2,3], pads=[1,1,1,1], ceil_mode=1>(x) }""",
        opset=22,
        ir=10,
    )
    feeds = [{"x": normal(random, *s) - 2} for s in [(1, 2, 5, 8), (1, 2, 6, 9), (2, 2, 3, 7)]]
    return (
        graph,
        feeds,
        lambda x: [pool(precise(x), (2, 3), (2, 3), (1,) * 4, 1, k) for k in (np.max, np.mean)],
    )


@case
def grouped_convtranspose(random):
    """Two groups with 2 in and 3 out channels each, dilation, uneven pads and output_padding."""
    w, b = normal(random, 4, 3, 3, 2), normal(random, 6)
    graph = model(
        """g (float[N,4,H,W] x) => (float[N,6,?,?] y) {
        y = ConvTranspose<group=2, strides=[2,3], dilations=[1,2], pads=[1,0,0,1], output_padding=[1,2]>(x, w, b) }""",
        w=w,
        b=b,
    )

    def expect(x):
        N, _, H, W = x.shape
        y = np.zeros((N, 6, 2 * (H - 1) + 3 + 1, 3 * (W - 1) + 3 + 2))
        for c, o, i, j in np.ndindex(*w.shape):
            y[:, c // 2 * 3 + o, i : i + 2 * H - 1 : 2, 2 * j : 2 * j + 3 * W - 2 : 3] += (
                precise(x[:, c]) * w[c, o, i, j]
            )
        return [y[:, :, 1:, :-1] + b[:, None, None]]

    return graph, [{"x": normal(random, 1, 4, 3, 4)}, {"x": normal(random, 2, 4, 1, 2)}], expect


@case
def loop_zero_trips(random):
    """No iteration (count 0, or false at entry) returns the start state and an empty scan; the body reads outer values."""
    graph = model(
        """g (int64 n, bool go, float[D] x) => (float[D] state, float[?] trace) {
        push = Abs(x)  start = Neg(x)
        state, trace = Loop(n, go, start) <body = step (int64 i, bool c, float[D] s) => (bool c2, float[D] s2, float t) {
            h = Mul(s, decay)  s2 = Add(h, push)  t = ReduceSum<keepdims=0>(s2)  c2 = Identity(c) }> }""",
        decay=np.float32(0.5),
    )

    def expect(n, go, x):
        s, trace = -precise(x), []
        for _ in range(int(n) if go else 0):
            s = s * 0.5 + np.abs(x)
            trace.append(s.sum())
        return [s, trace]

    runs = [(3, True, 4), (0, True, 4), (5, False, 2), (6, True, 4)]
    return (
        graph,
        [{"n": np.int64(n), "go": np.bool_(g), "x": normal(random, D)} for n, g, D in runs],
        expect,
    )


@case
def passthrough_and_twin_outputs(random):
    """An input and an initializer are outputs themselves, and several outputs name one value."""
    table = normal(random, 3)
    graph = model(
        """g (float[N,3] x, float tag) => (float[N,3] x, float[N,3] a, float[N,3] b, float[N,3] c, float[N,3] e, float tag, float[3] table) {
        s1 = Add(x, table)  s2 = Add(x, table)
        a = Identity(s1)  b = Identity(s2)  c = Identity(a)  e = Relu(s1) }""",
        table=table,
    )

    def expect(x, tag):
        s = x + table
        return [x, s, s, s, np.maximum(s, 0), tag, table]

    return (
        graph,
        [
            {"x": normal(random, N, 3), "tag": np.float32(t)}
            for N, t in [(2, 7.5), (5, -1.25), (2, 3)]
        ],
        expect,
    )


@case
def one_dim_name_two_sizes(random):
    """Sets 1 and 2 give one dimension name two sizes, as real files do."""
    graph = model("""g (float[L,4] a, float[L,4] b) => (float[?,4] joined, int64[2] size_b) {
        a1 = Tanh(a)  a2 = Mul(a1, a)  m = ReduceMean<axes=[0]>(a2)
        b1 = Add(b, m)  b2 = Sigmoid(b1)  b3 = Mul(b2, b1)
        joined = Concat<axis=0>(b3, a)  size_b = Shape(b3) }""")

    def expect(a, b):
        b1 = b + (np.tanh(precise(a)) * a).mean(0)
        return [np.concatenate([b1 / (1 + np.exp(-b1)), a]), b.shape]

    return (
        graph,
        [
            {"a": normal(random, p, 4), "b": normal(random, q, 4)}
            for p, q in [(3, 3), (3, 9), (7, 2), (3, 3)]
        ],
        expect,
    )


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("make_case", CASES)
def test_reported_fault(make_case, optimize):
    graph, calls, expect = make_case(np.random.default_rng(0))
    engine = hr.load(graph.SerializeToString(), optimize=optimize)

    for inputs in calls:
        results = engine.run(inputs)
        for output, values in zip(engine.outputs, expect(**inputs), strict=True):
            expected = np.asarray(values).astype(output.dtype)
            if output.dtype.kind == "f":
                np.testing.assert_allclose(results[output.name], expected, 1e-4, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(results[output.name], expected, strict=True)
