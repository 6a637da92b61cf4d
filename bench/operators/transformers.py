"""Attention and the layers around it, for a decoder's step and for a prompt."""

import numpy as np

from operators.cases import Cases, Draw, node, weight

HEADS, DEPTH = 8, 64
WIDTH = HEADS * DEPTH


def attention(draw: Draw) -> Cases:
    new, old = draw.pick((1, 127), (256, 0))
    queries, keys, values = draw.floats(3, 1, new, WIDTH)
    past = list(draw.floats(2, 1, HEADS, old, DEPTH)) if old else [None, None]
    heads = draw.floats(1, HEADS, new, DEPTH), *draw.floats(2, 1, HEADS, new + old, DEPTH)
    yield node("Attention", *heads)
    yield node("Attention with a mask", *heads, draw.floats(new, new + old))
    yield node(
        "Attention causal",
        queries,
        keys,
        values,
        None,
        *past,
        outputs=3 if old else 1,
        is_causal=1,
        q_num_heads=HEADS,
        kv_num_heads=HEADS,
    )
    yield node(
        "ms.MultiHeadAttention",
        queries,
        keys,
        values,
        None,
        None,
        None,
        *past,
        outputs=3 if old else 1,
        num_heads=HEADS,
    )
    yield node(
        "ms.Attention",
        queries / 4,
        draw.weights(WIDTH, 3 * WIDTH),
        draw.weights(3 * WIDTH),
        num_heads=HEADS,
    )
    yield node("ms.DecoderMaskedMultiHeadAttention", queries[:, :1], *heads[1:], num_heads=HEADS)

    shared = *draw.floats(2, 1, new, 2 * DEPTH), *draw.floats(2, 1, 2, old, DEPTH)
    lengths = np.array([new + old - 1], np.int32), np.array(new + old, np.int32)
    yield node(
        "ms.GroupQueryAttention",
        queries,
        *shared,
        *lengths,
        outputs=3,
        num_heads=HEADS,
        kv_num_heads=2,
    )

    tables = [draw.weights(512, DEPTH // 2) for _ in range(2)]
    positions = np.arange(old, old + new)[None]
    for title, interleaved in (("halves", 0), ("interleaved", 1)):
        yield node(
            f"RotaryEmbedding {title}", heads[0], *tables, positions, interleaved=interleaved
        )
    yield node("ms.RotaryEmbedding", queries, positions, *tables)
    yield node(
        "ms.MRotaryEmbedding",
        heads[0],
        np.stack([positions] * 3),
        *tables,
        mrope_section=[16, 8, 8],
    )


def embeddings(draw: Draw) -> Cases:
    samples, tokens, width = draw.tokens
    ids = [draw.integers(0, end, samples, tokens, dtype=np.int32) for end in (4000, 2)]
    shapes = [(4000, width), (512, width), (2, width), (width,), (width,)]
    mask = np.ones_like(ids[0])
    tables = [draw.weights(*shape) for shape in shapes]
    yield node("ms.EmbedLayerNormalization", *ids, *tables, mask, outputs=2)

    tables = [weight(draw.bytes(*shape)) for shape in shapes]
    parameters = [0.01] * 5 + [np.uint8(128)] * 5
    yield node("ms.QEmbedLayerNormalization", *ids, *tables, mask, *parameters, outputs=2)

    history = draw.integers(0, 9, *draw.pick((1, 20), (8, 200)))
    yield node("ms.NGramRepeatBlock", history, draw.floats(len(history), 32_000), ngram_size=3)


def hybrids(draw: Draw) -> Cases:
    tokens = draw.pick(1, 128)
    x, y, z = draw.floats(3, 1, tokens, WIDTH) / 8
    state = draw.floats(1, HEADS, DEPTH, DEPTH)
    gates = -draw.uniform(0, 1, 1, tokens, HEADS), draw.uniform(0, 1, 1, tokens, HEADS)
    heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS}
    yield node("ms.LinearAttention", x, y, z, state, *gates, outputs=2, **heads)
    yield node("LinearAttention", x, y, z, state, *gates, outputs=2, opset=27, **heads)
    split = [part.reshape(1, tokens, HEADS, DEPTH) for part in (x, y, z)]
    yield node("ms.GatedDeltaNet", *split, None, *gates, state, outputs=2)

    operands = (
        draw.floats(1, WIDTH, tokens),
        draw.weights(WIDTH, 1, 4),
        draw.weights(WIDTH),
        draw.floats(1, WIDTH, 3),
    )
    yield node("ms.CausalConvWithState", *operands, outputs=2, activation="silu")
    yield node("CausalConvWithState", *operands, outputs=2, opset=27, activation="silu")

    yield node("ms.GatedAdd", x, y, draw.floats(1, tokens, 1))
    yield node("ms.GatedRMSNorm", x, draw.weights(DEPTH), y)
    rates = draw.weights(HEADS), draw.weights(HEADS)
    yield node("ms.LinearAttentionGate", gates[0], *rates, gates[1], outputs=2)

    streams, others = draw.floats(2, 1, tokens, 4, WIDTH)
    mix, gains = draw.floats(1, tokens, 4), [draw.weights(4, WIDTH) for _ in range(3)]
    yield node("ms.BranchwiseRMSNorm", streams, gains[0])
    yield node("ms.HyperConnectionPreMix", streams, mix)
    yield node("ms.HyperConnectionPostMix", streams, x, mix, draw.floats(1, tokens, 4, 4))
    yield node("ms.EngramGate", streams, others, x, *gains, outputs=2)


def experts(draw: Draw) -> Cases:
    tokens, count, width = draw.pick(1, 64), 8, 256
    routed = draw.floats(tokens, width), draw.floats(tokens, count)
    attributes = {
        "k": 2,
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "normalize_routing_weights": 1,
    }
    sizes = (2 * width, width)
    first, second = (draw.weights(count, size, width) for size in sizes)
    yield node("ms.MoE", *routed, first, None, second, **attributes)

    up, down = (
        (weight(draw.bytes(count, size, width // 2)), weight(draw.uniform(0.01, 0.03, count, size)))
        for size in sizes
    )
    yield node("ms.QMoE", *routed, *up, None, *down, expert_weight_bits=4, **attributes).within(
        2e-2
    )


FAMILIES = [attention, embeddings, hybrids, experts]
