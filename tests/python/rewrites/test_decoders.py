"""Attention as decoders are exported: with a cache, repeated heads and a guard against NaN."""

from itertools import islice

import numpy as np
import pytest

import gpt2_graph
import headrace as hr
from generate_text import generate
from placements import check_placement_changes_no_bits
from reference import check_against_reference, load_reference
from support import assert_same, parse

KEY_HEADS, GROUP, SIZE = 2, 3, 32
HEADS = KEY_HEADS * GROUP


def integers(name, values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def merged_shape(name):
    return f"""
        {integers(f"{name}_heads", [HEADS])} {integers(f"{name}_size", [SIZE])}
        {name}_batch = Shape<end = 1>({name})
        {name}_length = Shape<start = 2, end = 3>({name})
        {name}_merged = Concat<axis = 0>({name}_batch, {name}_heads, {name}_length, {name}_size)
    """


def repeat(name, axis=2, sizes=(KEY_HEADS, GROUP)):
    """From `name` to `name`_repeated. With another axis, the heads come in another order."""
    return (
        integers(f"{name}_axis", [axis])
        + integers(f"{name}_sizes", [1, *sizes, 1, 1])
        + f"""
        {name}_split = Unsqueeze({name}, {name}_axis)
        {name}_expanded = Expand({name}_split, {name}_sizes)
        {name}_repeated = Reshape({name}_expanded, {name}_merged)
        """
    )


def tile(name):
    return repeat(name, axis=1, sizes=(GROUP, KEY_HEADS))


TRANSPOSE = "transposed = Transpose<perm = [0, 1, 3, 2]>(keys_repeated)\n"

# As PyTorch's newer exporter has it.
TRANSPOSE_AS_STACK = f"""
    {integers("rest", [-1])}
    stack_shape = Concat<axis = 0>(rest, keys_length, keys_size)
    stack = Reshape(keys_repeated, stack_shape)
    turned = Transpose<perm = [0, 2, 1]>(stack)
    turned_shape = Concat<axis = 0>(keys_batch, keys_heads, keys_size, keys_length)
    transposed = Reshape(turned, turned_shape)
"""

# The right shape, with the elements in the wrong order.
RESHAPE_FOR_TRANSPOSE = """
    turned_shape = Concat<axis = 0>(keys_batch, keys_heads, keys_size, keys_length)
    transposed = Reshape(keys_repeated, turned_shape)
"""

SWAP_GROUPS_FIRST = f"""
    {integers("axis", [2])} {integers("sizes", [1, KEY_HEADS, GROUP, 1, 1])}
    split = Unsqueeze(keys, axis)
    expanded = Expand(split, sizes)
    swapped = Transpose<perm = [0, 2, 1, 3, 4]>(expanded)
    keys_repeated = Reshape(swapped, keys_merged)
"""

BOTH = repeat("keys") + repeat("values")


def guard(filler=0.0, tested="softmax"):
    return f"""
        filler = Constant<value_float = {filler}>()
        is_nan = IsNaN({tested})
        weights = Where(is_nan, filler, softmax)
    """


def step(repeats=BOTH, transpose=TRANSPOSE, weights="weights = Identity(softmax)", mask_rank=4):
    """One layer's attention. The keys pass through a Concat of one piece, as PyTorch's do."""
    cache = f"float[batch, {KEY_HEADS}, past, {SIZE}]"
    new = f"float[batch, {KEY_HEADS}, new, {SIZE}]"
    return parse(f"""step (
        float[batch, query_heads, new, {SIZE}] query, {new} key, {new} value,
        {cache} past_keys, {cache} past_values, float[{", ".join("?" * mask_rank)}] mask
    ) => (float[] result, float[] keys, float[] values) {{
        whole_past = Concat<axis = 2>(past_keys)
        keys = Concat<axis = 2>(whole_past, key)
        values = Concat<axis = 2>(past_values, value)

        {merged_shape("keys")}
        {merged_shape("values")}
        {repeats}
        {transpose}

        products = MatMul(query, transposed)
        scores = Add(products, mask)
        softmax = Softmax(scores)
        {weights}
        result = MatMul(weights, values_repeated)
    }}""")


def feeds(batch, new, past, mask_shape=None, query_heads=HEADS):
    random = np.random.default_rng(past)
    shapes = {
        "query": (batch, query_heads, new, SIZE),
        **dict.fromkeys(["key", "value"], (batch, KEY_HEADS, new, SIZE)),
        **dict.fromkeys(["past_keys", "past_values"], (batch, KEY_HEADS, past, SIZE)),
        "mask": mask_shape or (batch, 1, new, past + new),
    }
    return {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def calls():
    return [feeds(1, 1, 40), feeds(2, 9, 0), feeds(3, 2, 17, (3, HEADS, 1, 19))]


def copies_the_cache(model):
    inputs = feeds(2, 1, 2000)
    plan = hr.load(model.SerializeToString(), threads=1).plan(inputs)
    return plan.arena_bytes >= inputs["past_keys"].nbytes / 4


@pytest.mark.parametrize(
    "choices",
    [
        {},
        {"transpose": TRANSPOSE_AS_STACK},
        {"weights": guard()},
        {"repeats": tile("keys") + tile("values")},
    ],
    ids=["plain", "stacked", "guarded", "tiled"],
)
def test_repeated_heads_are_not_copied(choices):
    model = step(**choices)

    check_against_reference(model, calls())
    check_placement_changes_no_bits(model, calls())
    assert not copies_the_cache(model)


@pytest.mark.parametrize(
    "choices",
    [
        {"repeats": tile("keys") + repeat("values")},
        {"repeats": SWAP_GROUPS_FIRST + repeat("values")},
        {"transpose": RESHAPE_FOR_TRANSPOSE},
    ],
    ids=["two orders", "swapped groups", "no transpose"],
)
def test_what_only_looks_like_repeated_heads_is_computed_as_written(choices):
    check_against_reference(step(**choices), calls())


def test_a_reshape_may_merge_the_groups_at_one_call_and_not_at_the_next():
    model = parse("""g (float[b, h, 1, 4] query, float[?, 2, 1, ?, 4] cache, int64[4] merged)
        => (float[] result) <int64[4] sizes = {2, 3, 1, 1}> {
      expanded = Expand(cache, sizes)
      repeated = Reshape(expanded, merged)
      transposed = Transpose<perm = [0, 1, 3, 2]>(repeated)
      scores = MatMul(query, transposed)
      weights = Softmax(scores)
      result = MatMul(weights, repeated)
    }""")
    random = np.random.default_rng(0)

    def call(batch, heads, length):
        return {
            "query": random.standard_normal((batch, heads, 1, 4), np.float32),
            "cache": random.standard_normal((2, 2, 1, 10, 4), np.float32),
            "merged": np.array([batch, heads, length, 4]),
        }

    check_against_reference(model, [call(2, 6, 10), call(4, 6, 5), call(3, 4, 10), call(1, 1, 120)])


@pytest.mark.parametrize("mask_shape", [(12,), (2, 12), (HEADS, 1, 12), (4, 1, 1, 2, 12)])
@pytest.mark.parametrize("query_heads", [1, HEADS])
def test_operands_still_broadcast_against_repeated_heads(mask_shape, query_heads):
    model = step(mask_rank=len(mask_shape))
    check_against_reference(model, [feeds(3, 2, 10, mask_shape, query_heads)])


def test_a_wrong_number_of_query_heads_is_refused():
    with pytest.raises(hr.InputError, match="broadcast"):
        hr.load(step().SerializeToString()).run(feeds(1, 1, 5, query_heads=KEY_HEADS))


@pytest.mark.parametrize(
    "weights", [guard(), guard(filler=0.5), guard(tested="scores")], ids=["zero", "half", "scores"]
)
def test_a_query_that_sees_no_key_gets_what_the_guard_says(weights):
    inputs = feeds(2, 3, 6)
    inputs["mask"][1, 0, 2] = -np.inf
    check_against_reference(step(weights=weights), [inputs])


def test_a_cache_that_grows_in_place_gives_the_bits_of_one_passed_by_hand():
    data = step().SerializeToString()
    by_hand = hr.load(data)
    stateful = hr.load(data, state={"past_keys": "keys", "past_values": "values"})
    cache = {name: array for name, array in feeds(2, 1, 3).items() if name.startswith("past")}
    stateful.session.update(cache)

    for past in range(3, 80):
        inputs = {name: array for name, array in feeds(2, 1, past).items() if name not in cache}
        expected, cache["past_keys"], cache["past_values"] = by_hand.run(inputs | cache).values()
        assert_same(stateful.run(inputs)["result"], expected)


def reference_tokens(data, prompt, count):
    """Greedy, in ONNX Runtime with the cache passed by hand."""
    reference = load_reference(data)
    cache = {
        info.name: np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32)
        for info in reference.get_inputs()[3:]
    }
    tokens, past = list(prompt), 0

    for _ in range(count):
        inputs = {
            "input_ids": np.array([tokens[past:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(past, len(tokens))[None],
        }
        logits, *present = reference.run(None, inputs | cache)
        cache, past = dict(zip(cache, present, strict=True)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    ("build", "prompt"),
    [
        (lambda: gpt2_graph.seeded(layers=2, heads=3, width=48, vocabulary=500), [7, 300, 21]),
        (lambda: gpt2_graph.pretrained("distilbert/distilgpt2"), [464, 1660, 4539, 866, 284]),
    ],
    ids=["seeded", "distilgpt2"],
)
def test_greedy_gpt2_gives_the_references_tokens(build, prompt):
    data = build().SerializeToString()
    expected = reference_tokens(data, prompt, 30)

    assert len(set(expected)) > 5
    assert list(islice(generate(hr.load(data, state="auto"), prompt), 30)) == expected
