"""Attention in its several spellings, rotary embeddings and fused layers, against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from single_node import Random, check_node, feeds, node_model, run_node
from support import assert_same

# A batch, the new positions and the past ones.
STEPS = [(2, 5, 3), (1, 1, 8), (3, 2, 1)]


@pytest.fixture
def random():
    return Random()


def padding_mask(random, batch, length):
    lengths = random.integers(np.int32, batch, low=1, high=length)
    return np.arange(length) < lengths[:, None]


@pytest.mark.parametrize("key_heads", [4, 2, 1])
@pytest.mark.parametrize("mask_kind", [None, "float", "bool"])
@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1, "scale": 0.3}])
def test_standard_attention(random, key_heads, mask_kind, attributes):
    calls = []
    for batch, new, past in STEPS:
        masks = {
            None: None,
            "float": random.floats(1, 4, new, past + new),
            "bool": padding_mask(random, new, past + new),
        }
        calls.append(
            [
                *(random.floats(batch, new, width) for width in (32, key_heads * 8, key_heads * 6)),
                masks[mask_kind],
                *(random.floats(batch, key_heads, past, size) for size in (8, 6)),
            ]
        )
    check_node("Attention", calls, outputs=3, q_num_heads=4, kv_num_heads=key_heads, **attributes)


def test_a_cap_does_not_reveal_hidden_keys(random):
    calls = [[random.floats(2, 2, length, 4) for _ in range(3)] for length in (5, 2)]
    check_node("Attention", calls, is_causal=1, softcap=1.5)


@pytest.mark.parametrize("key_heads", [4, 2])
def test_standard_attention_takes_memory_linear_in_length(random, key_heads):
    def inputs(length):
        return [random.floats(1, heads, length, 8) for heads in (4, key_heads, key_heads)]

    model = hr.load(node_model("Attention", inputs(1), is_causal=1).SerializeToString())
    assert model.plan(feeds(inputs(2048))).arena_bytes < 2048 * 2048


@pytest.mark.parametrize("mask_rank", [None, 1, 2, 3])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention(random, mask_rank, unidirectional):
    separate, projected = [], []
    for batch, new, past in STEPS:
        visible = padding_mask(random, batch, past + new).astype(np.int32)
        masks = {1: visible.sum(1, np.int32), 2: visible, 3: visible[:, None].repeat(new, 1)}
        mask, bias = masks.get(mask_rank), random.floats(36)
        cache = random.floats(2, batch, 3, past, 4)
        hidden = random.floats(3, batch, new, 12)

        separate.append([*hidden, bias, mask, random.floats(1, 3, new, past + new), *cache])
        projected.append([hidden[0], random.floats(12, 36) / 4, bias, mask, cache])

    attributes = {"num_heads": 3, "unidirectional": unidirectional}
    check_node("com.microsoft.MultiHeadAttention", separate, outputs=3, **attributes)
    check_node("com.microsoft.Attention", projected, outputs=2, **attributes)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("are_heads", [False, True])
def test_cross_attention(random, are_heads, unidirectional):
    calls = []
    for batch, queries, keys in STEPS:
        shape = (batch, 3, keys, 4) if are_heads else (batch, keys, 12)
        calls.append(
            [random.floats(batch, queries, 12), *random.floats(2, *shape), random.floats(36)]
        )
    check_node(
        "com.microsoft.MultiHeadAttention", calls, num_heads=3, unidirectional=unidirectional
    )


def test_attention_with_narrower_values(random):
    calls = [[random.floats(2, n, 5), random.floats(5, 20), random.floats(20)] for n in (4, 1)]
    check_node("com.microsoft.Attention", calls, num_heads=2, qkv_hidden_sizes=[8, 8, 4])


def decoder_inputs(random, new, capacity, lengths, is_packed=False):
    batch = len(lengths)
    hidden = [random.floats(batch, new, heads * 32) for heads in (4, 2, 2)]
    return [
        *([np.concatenate(hidden, 2), None, None] if is_packed else hidden),
        *random.floats(2, batch, 2, capacity, 32),
        np.int32(lengths) - 1,
        np.array(max(lengths), np.int32),
    ]


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("pairs", "attributes"),
    [
        (0, {}),
        (0, {"local_window_size": 2, "softcap": 1.5, "scale": 0.5}),
        (16, {"do_rotary": 1}),
        (8, {"do_rotary": 1, "rotary_interleaved": 1}),
    ],
)
def test_group_query_attention(random, is_packed, pairs, attributes):
    tables = list(random.floats(2, 16, pairs)) if pairs else []
    steps = [(5, 0, [5, 5]), (1, 5, [6, 3]), (3, 4, [7]), (1, 9, [4, 2])]
    calls = [decoder_inputs(random, *step, is_packed) + tables for step in steps]
    heads = {"num_heads": 4, "kv_num_heads": 2}
    check_node("com.microsoft.GroupQueryAttention", calls, outputs=3, **heads, **attributes)


@pytest.mark.parametrize("attributes", [{}, {"smooth_softmax": 1}, {"local_window_size": 70}])
@pytest.mark.parametrize("deviation", [None, 1, 200])
def test_group_query_attention_with_sinks(random, attributes, deviation):
    sinks = [None] * 4 + [random.floats(4) * deviation] if deviation else []
    steps = [(200, 0, [200]), (1, 5, [6, 3]), (3, 4, [7]), (1, 900, [901])]
    calls = [decoder_inputs(random, *step) + sinks for step in steps]
    heads = {"num_heads": 4, "kv_num_heads": 2}
    check_node("com.microsoft.GroupQueryAttention", calls, outputs=3, **heads, **attributes)


@pytest.mark.parametrize("new", [1, 40])
def test_what_lies_far_before_a_sliding_window_is_never_read(random, new):
    inputs = decoder_inputs(random, new, 1000, [1000 + new])
    file = node_model(
        "com.microsoft.GroupQueryAttention",
        inputs,
        num_heads=4,
        kv_num_heads=2,
        local_window_size=99,
    )
    model = hr.load(file.SerializeToString())
    expected = model.run(feeds(inputs))["y0"]

    for past in inputs[3:5]:
        past[:, :, :896] = np.nan
    assert_same(model.run(feeds(inputs))["y0"], expected)


def test_sinks_take_no_memory_for_every_pair_of_tokens(random):
    inputs = decoder_inputs(random, 2000, 0, [2000]) + [None] * 4 + [random.floats(4)]
    file = node_model("com.microsoft.GroupQueryAttention", inputs, num_heads=4, kv_num_heads=2)
    assert hr.load(file.SerializeToString()).plan(feeds(inputs)).arena_bytes < 2000 * 2000 * 4


@pytest.mark.parametrize("attributes", [{}, {"do_rotary": 1}, {"local_window_size": 2}])
def test_a_layer_that_reads_the_cache_of_another_brings_no_keys(random, attributes):
    tables = list(random.floats(2, 16, 16)) if "do_rotary" in attributes else []
    calls = []
    for new, length, batch in [(5, 5, 2), (1, 6, 2), (3, 9, 1)]:
        query, key, value, *rest = decoder_inputs(random, new, length, [length] * batch)
        calls.append([query, key[:, :0], value[:, :0], *rest, *tables])

    heads = {"num_heads": 4, "kv_num_heads": 2}
    check_node("com.microsoft.GroupQueryAttention", calls, outputs=3, **heads, **attributes)


def test_the_first_prompt_counts_on_from_its_first_position(random):
    tables = list(random.floats(2, 32, 16))
    calls = []
    for new, capacity, lengths in [(5, 0, [5, 5]), (4, 9, [4, 4]), (1, 5, [6, 3]), (3, 4, [7])]:
        positions = random.integers(np.int64, len(lengths), new, low=1, high=20)
        calls.append([*decoder_inputs(random, new, capacity, lengths), *tables, positions])

    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    check_node("com.microsoft.GroupQueryAttention", calls, outputs=3, **attributes)


@pytest.mark.parametrize(
    ("lowest", "attributes"),
    [
        (-np.inf, {}),
        (-1e30, {}),
        (np.finfo(np.float32).min, {}),
        (np.finfo(np.float32).min, {"softcap": 1.5}),
        (np.finfo(np.float32).min, {"local_window_size": 2}),
    ],
)
def test_the_lowest_bias_does_not_reveal_later_keys(random, lowest, attributes):
    calls = []
    for new, capacity, lengths in [(5, 0, [5, 5]), (4, 9, [4, 4]), (1, 9, [6, 6])]:
        bias = random.floats(2, 1, new, max(lengths))
        bias[0, ..., :2] = lowest
        calls.append([*decoder_inputs(random, new, capacity, lengths), None, None, None, bias])

    heads = {"num_heads": 4, "kv_num_heads": 2}
    check_node("com.microsoft.GroupQueryAttention", calls, outputs=3, **heads, **attributes)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2}, {"causal": 0}])
def test_a_prompt_that_is_padded_on_the_right(random, attributes):
    calls = [decoder_inputs(random, 7, 0, [7, 2, 4])]
    check_node(
        "com.microsoft.GroupQueryAttention", calls, num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("lowest", [-1e4, np.finfo(np.float32).min])
def test_multi_head_attention_with_queries_that_see_no_key(random, unidirectional, lowest):
    visible = np.int32([[0, 0, 1, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 0, 0]])
    bias = np.where(visible, 0, lowest).astype(np.float32)[:, None, None].repeat(5, 2)

    # Multiples of 1/16 are not rounded by the addition of the mask.
    hidden = np.round(random.floats(3, 3, 5, 12) * 2) / 2
    attributes = {"num_heads": 3, "unidirectional": unidirectional, "mask_filter_value": lowest}
    for masks in ([visible], [None, bias], [visible, bias]):
        check_node("com.microsoft.MultiHeadAttention", [[*hidden, None, *masks]], **attributes)


def test_group_query_attention_refuses_a_length_beyond_its_cache(random):
    inputs = decoder_inputs(random, 1, 3, [9])
    with pytest.raises(hr.InputError):
        run_node("com.microsoft.GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2)


def test_an_option_that_is_missing_is_refused_by_name(random):
    attributes = {"num_heads": 4, "kv_num_heads": 2, "sliding_window_cache": 1}
    with pytest.raises(hr.UnsupportedError, match="sliding_window_cache"):
        run_node(
            "com.microsoft.GroupQueryAttention", *decoder_inputs(random, 1, 3, [4]), **attributes
        )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [0, 4])
@pytest.mark.parametrize("are_heads", [False, True])
def test_rotary_embedding(random, interleaved, rotated, are_heads):
    tables = random.floats(2, 16, (rotated or 8) // 2)
    standard, listed, started = [], [], []

    for batch, new, past in STEPS:
        x = random.floats(batch, 3, new, 8) if are_heads else random.floats(batch, new, 24)
        positions = random.integers(np.int64, batch, new, low=0, high=15)
        standard.append([x, *tables, positions])
        listed.append([x, positions, *tables])
        started.append([x, np.array([past]), *tables])

    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotated}
    check_node("RotaryEmbedding", standard, num_heads=3, **attributes)
    for calls in (listed, started):
        check_node(
            "com.microsoft.RotaryEmbedding", calls, num_heads=3 if rotated else 0, **attributes
        )


@pytest.mark.parametrize(("kind", "vectors"), [("", 3), ("", 1), ("Simplified", 2)])
def test_skip_normalization(random, kind, vectors):
    calls = [[*random.floats(2, b, n, 12), *random.floats(vectors, 12)] for b, n, _ in STEPS]
    check_node(f"com.microsoft.Skip{kind}LayerNormalization", calls, outputs=4, epsilon=0.1)


def test_simplified_normalization(random):
    calls = [[random.floats(batch, new, 12), random.floats(12)] for batch, new, _ in STEPS]
    check_node("SimplifiedLayerNormalization", calls, opset=14, outputs=2, epsilon=0.1)


@pytest.mark.parametrize("has_options", [False, True])
def test_embedding(random, has_options):
    words, places, segments = random.floats(3, 8, 12)
    gain, shift = random.floats(2, 12)
    calls = []
    for batch, new, _ in STEPS:
        tokens, kinds, positions = random.integers(np.int32, 3, batch, new, low=0, high=7)
        call = [tokens, None, words, places, None, gain, shift]
        if has_options:
            call[1], call[4] = kinds, segments
            call += [padding_mask(random, batch, new).astype(np.int32), positions]
        calls.append(call)
    check_node("com.microsoft.EmbedLayerNormalization", calls, outputs=3, constants=range(2, 7))


@pytest.mark.parametrize(("name", "biases"), [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 1)])
def test_gelu(random, name, biases):
    check_node(f"com.microsoft.{name}", [[random.floats(2, 3, 9), *random.floats(biases, 9)]])


@pytest.mark.parametrize(
    "flags", [["transA"], ["transB"], ["transBatchA", "transB"], ["transBatchB", "transB"]]
)
def test_fused_matmul(random, flags):
    calls = [list(random.floats(2, size, size, size, size)) for size in (3, 2)]
    check_node("com.microsoft.FusedMatMul", calls, alpha=0.5, **dict.fromkeys(flags, 1))


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        (
            "GroupQueryAttention",
            {"kv_num_heads": 2, "rotary_interleaved": 1, "k_quant_type": "NONE"},
        ),
        ("GroupQueryAttention", {"kv_num_heads": 2, "qk_norm_epsilon": 0.1, "smooth_softmax": -1}),
        ("MultiHeadAttention", {"mask_filter_value": -5.0}),
        ("Attention", {"rotary_embedding_dim": 32, "mask_filter_value": -5.0}),
    ],
)
def test_attributes_that_these_inputs_make_idle_are_accepted(random, op_type, attributes):
    inputs = {
        "GroupQueryAttention": decoder_inputs(random, 1, 3, [4]),
        "MultiHeadAttention": list(random.floats(3, 1, 2, 8)),
        "Attention": [random.floats(1, 2, 8), random.floats(8, 24), random.floats(24)],
    }
    outputs = 3 if op_type == "GroupQueryAttention" else 1
    check_node(
        f"com.microsoft.{op_type}", [inputs[op_type]], outputs=outputs, num_heads=4, **attributes
    )
