"""Attention's masks and windows, FlexAttention and LinearAttention, against ONNX's reference."""

import numpy as np
import onnx
import pytest

import headrace as hr
from single_node import Random, check_by_standard, feeds, node_model, run_node
from support import assert_same

# A batch, the queries and the keys.
SIZES = [(2, 5, 7), (1, 1, 9), (3, 6, 4), (2, 70, 70)]

WINDOWS = [
    {},
    {"is_causal": 1},
    {"is_causal": 1, "left_window_size": 2, "softcap": 1.5},
    {"left_window_size": 0, "right_window_size": 1},
    {"right_window_size": 0, "left_window_size": 2**63 - 1},
]


@pytest.fixture
def random():
    return Random()


def heads(random, batch, queries, keys, key_heads=2):
    return [
        random.floats(batch, 4, queries, 8),
        random.floats(batch, key_heads, keys, 8),
        random.floats(batch, key_heads, keys, 6),
    ]


def sparse_mask(random, kind, batch, queries, keys):
    """It leaves many queries without a key."""
    if kind is None:
        return None
    shape = {"keys": (batch, 1, 1, keys), "heads": (4, queries, keys), "short": (queries, keys - 1)}
    is_shown = random.floats(*shape[kind]) > 0.8
    if kind == "heads":
        return np.where(is_shown, random.floats(*is_shown.shape), -np.inf)
    return is_shown


@pytest.mark.parametrize("attributes", WINDOWS)
@pytest.mark.parametrize("mask_kind", [None, "keys", "heads", "short"])
@pytest.mark.parametrize("cache", [None, "past", "lengths"])
def test_masks_windows_and_caches_compose(random, attributes, mask_kind, cache):
    calls = []
    for batch, queries, keys in SIZES:
        past = 3 if cache == "past" else 0
        call = heads(random, batch, queries, keys, key_heads=4 if cache is None else 2)
        mask = sparse_mask(random, mask_kind, batch, queries, past + keys)

        # The reference takes the count of queries from a causal mask's shape.
        if mask_kind == "keys" and attributes == {"is_causal": 1}:
            mask = mask.repeat(queries, 2)
        call.append(mask)

        if cache == "past":
            call += heads(random, batch, 0, past)[1:]
        elif cache == "lengths":
            call += [None, None, random.integers(np.int64, batch, low=0, high=keys)]
        calls.append(call)
    check_by_standard("Attention", calls, **attributes)


def test_a_causal_mask_of_keys_serves_every_query(random):
    inputs = heads(random, 2, 6, 6)
    mask = sparse_mask(random, "keys", 2, 6, 6)
    assert_same(
        run_node("Attention", *inputs, mask, is_causal=1),
        run_node("Attention", *inputs, mask & np.tri(6, dtype=bool)),
    )


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_each_stage_of_the_scores_can_be_returned(random, mode):
    calls = [[*heads(random, *sizes), sparse_mask(random, "heads", *sizes)] for sizes in SIZES]
    attributes = {"is_causal": 1, "softcap": 2.0, "qk_matmul_output_mode": mode}
    check_by_standard("Attention", calls, outputs=4, **attributes)


def test_the_first_stage_is_the_product_before_the_cap(random):
    query, key, value = heads(random, 1, 3, 5, key_heads=4)
    model = node_model("Attention", [query, key, value], outputs=4, softcap=0.5, scale=1.0)
    scores = hr.load(model.SerializeToString()).run(feeds([query, key, value]))["y3"]
    np.testing.assert_allclose(scores, query @ key.swapaxes(2, 3), atol=1e-5)


def test_nan_shows_in_a_query_that_sees_a_key_and_in_no_other(random):
    query, key, value = heads(random, 1, 2, 3)
    query[:] = np.nan
    result = run_node("Attention", query, key, value, np.array([[False] * 3, [True] * 3]))
    assert (result[:, :, 0] == 0).all()
    assert np.isnan(result[:, :, 1]).all()


def arena_bytes(model, inputs):
    return hr.load(model.SerializeToString()).plan(feeds(inputs)).arena_bytes


def test_windows_and_a_mask_of_keys_take_memory_linear_in_length(random):
    length = 2048
    inputs = [*heads(random, 1, length, length), np.ones((1, 1, 1, length), bool)]
    inputs += [None, None, np.array([length])]
    model = node_model("Attention", inputs, opset=25, is_causal=1, left_window_size=100)
    assert arena_bytes(model, inputs) < length * length


CAUSAL_WITH_SLOPES = onnx.parser.parse_graph("""
causal (float[B, H, L, S] scores) => (float[B, H, L, S] masked)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}, int64[1] last = {-1},
 float slope = {0.25}, float hidden = {-inf}> {
  sizes = Shape(scores)
  query_count = Gather(sizes, two)
  key_count = Gather(sizes, three)
  rows = Range(zero, query_count, one)
  queries = Unsqueeze(rows, last)
  keys = Range(zero, key_count, one)
  steps = Sub(keys, queries)
  distance = Cast<to = 1>(steps)
  bias = Mul(distance, slope)
  biased = Add(scores, bias)
  is_seen = LessOrEqual(keys, queries)
  masked = Where(is_seen, biased, hidden)
}""")

SQUARED = onnx.parser.parse_graph("squared (float[] p) => (float[] q) { q = Mul(p, p) }")


@pytest.mark.parametrize("key_heads", [4, 2])
@pytest.mark.parametrize(
    "attributes", [{"scale": 0.2}, {"score_mod": CAUSAL_WITH_SLOPES, "prob_mod": SQUARED}]
)
def test_flex_attention(random, key_heads, attributes):
    calls = [heads(random, *sizes, key_heads) for sizes in SIZES]
    check_by_standard("ai.onnx.preview.FlexAttention", calls, **attributes)


def test_flex_attention_takes_memory_linear_in_length(random):
    inputs = heads(random, 1, 2048, 2048)
    model = node_model("ai.onnx.preview.FlexAttention", inputs, score_mod=CAUSAL_WITH_SLOPES)
    assert arena_bytes(model, inputs) < 2048 * 2048


def recurrent_inputs(random, rule, counts, batch, tokens, depth, width):
    query_heads, key_heads, value_heads = counts
    value_heads = value_heads or key_heads
    key = random.floats(batch, tokens, key_heads, depth)
    key /= np.linalg.norm(key, axis=-1, keepdims=True)

    # The shapes choose between one gate for a head, or for all, and finer ones.
    is_fine = depth % 2 == 0
    decay = -np.abs(random.floats(batch, tokens, value_heads * (depth if is_fine else 1)))
    beta = random.scales(batch, tokens, value_heads if is_fine else 1) * 10
    return [
        random.floats(batch, tokens, query_heads * depth),
        key.reshape(batch, tokens, key_heads * depth),
        random.floats(batch, tokens, value_heads * width),
        random.floats(batch, value_heads, depth, width),
        decay if "gated" in rule else None,
        beta if "delta" in rule else None,
    ]


def head_counts(counts):
    return dict(zip(["q_num_heads", "kv_num_heads", "v_num_heads"], counts, strict=True))


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize("counts", [(2, 2, 0), (6, 2, 0), (2, 2, 6)])
def test_linear_attention(random, rule, counts):
    sizes = [(2, 5, 4, 3), (1, 1, 7, 70), (3, 0, 2, 2), (1, 20, 64, 128)]
    calls = [recurrent_inputs(random, rule, counts, *size) for size in sizes]
    check_by_standard("LinearAttention", calls, outputs=3, update_rule=rule, **head_counts(counts))


def test_linear_attention_gives_the_same_bits_a_token_at_a_time(random):
    inputs = recurrent_inputs(random, "gated_delta", (4, 2, 0), 2, 40, 32, 80)
    model = node_model("LinearAttention", inputs, opset=29, outputs=2, **head_counts((4, 2, 0)))
    whole = hr.load(model.SerializeToString(), threads=2).run(feeds(inputs))

    stepper = hr.load(model.SerializeToString(), threads=1)
    state = inputs[3]
    for token in range(40):
        step = [array[:, token : token + 1] for array in inputs]
        step[3] = state
        output, state = stepper.run(feeds(step)).values()
        assert_same(output, whole["y0"][:, token : token + 1])
    assert_same(state, whole["y1"])


@pytest.mark.parametrize(("index", "name"), [(1, "key"), (3, "past_state"), (4, None), (5, None)])
def test_linear_attention_refuses_operands_that_do_not_fit(random, index, name):
    inputs = recurrent_inputs(random, "gated_delta", (4, 4, 0), 1, 3, 4, 4)
    inputs[index] = inputs[index][..., : inputs[index].shape[-1] // 2]
    with pytest.raises(hr.InputError, match=name):
        run_node("LinearAttention", *inputs, opset=29, **head_counts((4, 4, 0)))
