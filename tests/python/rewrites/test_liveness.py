"""Unread rows and padding are skipped, and no answer changes by that."""

import json
import pickle
import subprocess

import late_device
import numpy as np
import pytest

import headrace as hr
from encoders import LOWEST, MASKS, MIXERS, POOLINGS, Encoder, random_mask
from reference import assert_close
from support import PROGRAMS, assert_same, assert_same_results, load, minilm_inputs

PLAIN = {"window": None, "fixed": None, "layers": 3}
SHAPES = [(5, 13), (1, 1), (2, 40), (5, 13), (3, 2)]


@pytest.fixture
def inspect(tmp_path):
    """What the command says is skipped, and what is not."""

    def run(encoder, *options):
        path = tmp_path / "model.onnx"
        path.write_bytes(encoder.bytes())
        command = [PROGRAMS / "headrace", "inspect", path, "--json", *options]
        report = json.loads(subprocess.check_output(command))
        return "\n".join(report["skipped"]), "\n".join(report["not_skipped"])

    return run


def check_against_unoptimized(encoder, calls):
    model, reference = hr.load(encoder.bytes()), hr.load(encoder.bytes(), optimize=False)
    for inputs in calls:
        expected = reference.run(inputs)
        for name, result in model.run(inputs).items():
            assert_close(result, expected[name], str(encoder.choices))


def only(results):
    (result,) = results.values()
    return result


@pytest.mark.parametrize("seed", range(200))
def test_random_encoders_agree_with_the_unoptimized_graph(seed):
    encoder = Encoder(seed, depths=[LOWEST, -1e9, -20, -1], mask=MASKS[seed % len(MASKS)])
    check_against_unoptimized(encoder, [encoder.random_call(*shape) for shape in SHAPES])


@pytest.mark.parametrize("head", POOLINGS)
@pytest.mark.parametrize("mask", MASKS)
def test_every_mask_and_pooling_packs_its_layers(mask, head, inspect):
    skipped, not_skipped = inspect(Encoder(0, mask=mask, head=head, **PLAIN))
    reads_a_range = head in ("first", "last", "first two")

    assert f"padding: {2 if reads_a_range else 3} attentions" in skipped
    assert ("unread rows" in skipped) == reads_a_range
    assert not_skipped == ""


@pytest.mark.parametrize("seed", range(40))
def test_every_spelling_of_a_layer_is_packed(seed, inspect):
    skipped, not_skipped = inspect(Encoder(seed, head="mean", layers=2))
    assert "padding: 2 attentions" in skipped
    assert not_skipped == ""


def test_a_dead_token_is_not_even_looked_up():
    encoder = Encoder(0, mask="lowest", head="first", **PLAIN)
    model = hr.load(encoder.bytes())
    inputs = encoder.call(np.array([[1, 1, 1, 0, 0], [1, 0, 1, 0, 1]]))

    expected = only(model.run(inputs))
    inputs["ids"] = np.where(inputs["mask"], inputs["ids"], 10**9)
    assert_same(only(model.run(inputs)), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"mask": "weak"}, "no attention has a mask"),
        ({"head": "plain mean"}, "(ReduceMean) mixes positions"),
        ({"head": "convolution"}, "(Conv) mixes positions"),
        ({"head": "running sum"}, "(CumSum) mixes positions"),
        ({"between": "plain mean"}, "(ReduceMean) mixes positions"),
        ({"between": "convolution"}, "(Conv) mixes positions"),
        ({"head": "states"}, "has every token"),
    ],
)
def test_what_needs_the_padding_gets_it_and_is_named(choices, reason, seed, inspect):
    encoder = Encoder(seed, **PLAIN | {"mask": "lowest"} | choices)
    assert reason in inspect(encoder)[1]
    check_against_unoptimized(encoder, [encoder.random_call(*shape) for shape in SHAPES])


def test_a_mask_of_fractions_is_decided_by_its_values():
    encoder = Encoder(0, mask="ten thousand", head="mean", **PLAIN)
    encoder.inputs[1] = (encoder.mask, np.dtype(np.float32))

    mask = np.array([[1, 1, 0.9999, 0], [1, 0.5, 0, 0], [0, 1, 0, 1]], np.float32)
    check_against_unoptimized(encoder, [encoder.call(mask)])


def test_a_sample_with_no_key_stays_nan():
    encoder = Encoder(0, mask="additive", head="mean", **PLAIN)
    inputs = encoder.call(np.array([[1, 1, 0], [0, 0, 0]]))
    inputs["scores"] = np.where(inputs["mask"], 0, -np.inf).astype(np.float32)[:, None, None]

    result = only(hr.load(encoder.bytes()).run(inputs))
    assert np.isnan(result).any(axis=(1, 2)).tolist() == [False, True]
    check_against_unoptimized(encoder, [inputs])


@pytest.mark.parametrize("head", ["first", "mean"])
def test_one_mask_may_serve_all_texts_and_one_text_all_masks(head):
    encoder = Encoder(0, mask="lowest", head=head, merges_rows=False, sizes_from="itself", **PLAIN)
    inputs = encoder.random_call(4, 9)
    calls = [inputs | {name: inputs[name][:1]} for name in ("mask", "ids")]
    check_against_unoptimized(encoder, calls)


def test_a_reshape_that_would_join_samples_is_refused():
    encoder = Encoder(0, mask="lowest", head="mean", merges_rows=False, sizes_from="ids", **PLAIN)
    inputs = encoder.random_call(4, 9)
    with pytest.raises(hr.InputError, match="takes 1 for the size of an axis that has 4"):
        hr.load(encoder.bytes()).run(inputs | {"ids": inputs["ids"][:1]})


@pytest.mark.parametrize("head", ["first", "mean"])
def test_a_plan_follows_from_the_masks_shape_alone(head):
    encoder = Encoder(0, mask="lowest", head=head, **PLAIN)
    plan = hr.load(encoder.bytes()).plan({"ids": (4, 9), "mask": (4, 9)})
    assert list(plan.outputs.values()) == [(4, 16) if head == "first" else (4, 1, 16)]


@pytest.mark.parametrize("seed", range(24))
def test_company_slices_and_threads_change_no_bits(seed):
    precision = ("fp32", "bf16", "int8")[seed % 3]
    encoder = Encoder(seed, fixed=None)
    inputs = encoder.random_call(7, 33)

    def engine(**options):
        return hr.load(encoder.bytes(), precision=precision, **options)

    plain = engine(threads=1, slicing=False)
    for other in (engine(threads=2), engine(slicing=(1, 1)), engine(slicing=(3, 2), streams=2)):
        assert_same_results(other, plain, inputs)

    together = plain.run(inputs)
    for sample in range(7):
        alone = plain.run({name: array[sample : sample + 1] for name, array in inputs.items()})
        for name, result in alone.items():
            assert_same(result[0], together[name][sample])


@pytest.mark.parametrize("seed", range(4))
def test_a_device_that_does_not_pack_agrees(seed):
    encoder = Encoder(seed, head="first")
    inputs = encoder.random_call(3, 9)
    result = only(late_device.Model(encoder.bytes(), 2, seed=seed).run(inputs))
    assert_close(result, only(hr.load(encoder.bytes()).run(inputs)))


@pytest.mark.parametrize("seed", range(40))
def test_skip_padding_gives_zeros_and_changes_nothing_else(seed):
    mask = [kind for kind in MASKS if kind != "pairs"][seed % 6]
    window = [None, "causal", "near"][seed // 6 % 3]
    encoder = Encoder(seed, mask=mask, window=window, head="states", depths=[LOWEST, -1e9])
    model = hr.load(encoder.bytes(), skip_padding=True)
    reference = hr.load(encoder.bytes(), optimize=False)

    for shape in SHAPES:
        inputs = encoder.random_call(*shape)
        is_live = inputs["mask"] == 1
        result = only(model.run(inputs))
        assert not result[~is_live].any()
        assert_close(result[is_live], only(reference.run(inputs))[is_live], str(encoder.choices))


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"mask": "weak"}, "no attention has a mask"),
        *(({"head": mixer}, "mixes positions") for mixer in MIXERS),
        *(({"between": mixer}, "mixes positions") for mixer in MIXERS),
    ],
)
def test_skip_padding_says_why_it_cannot(choices, reason):
    encoder = Encoder(0, **PLAIN | {"mask": "lowest", "head": "states"} | choices)
    with pytest.raises(hr.UnsupportedError, match=f"padding cannot be skipped: .*{reason}"):
        hr.load(encoder.bytes(), skip_padding=True)


ATTENTION = """
g (float[b, t, 4] x, bool[b, t] mask) => (float[] y{})
    <int64[1] one = {{1}}, float hidden = {{-1e9}}> {{
  keys = Transpose<perm = [0, 2, 1]>(x)
  scores = MatMul(x, keys)
  seen = Unsqueeze(mask, one)
  masked = Where(seen, scores, hidden)
  [weigh] weights = Softmax(masked)
  y = MatMul(weights, x)
}}"""


def test_attention_with_no_heads_and_nothing_around_it_skips_padding():
    x = np.random.default_rng(0).standard_normal((2, 5, 4), np.float32)
    inputs = {"x": x, "mask": np.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 0]], bool)}

    expected = load(ATTENTION.format("")).run(inputs)["y"] * inputs["mask"][..., None]
    assert_close(load(ATTENTION.format(""), skip_padding=True).run(inputs)["y"], expected)


def test_a_pooled_text_may_be_broadcast_against_many_and_reshaped_with_its_own_size():
    graph = """g (float[b, t, 4] x, float[n, 4] texts) => (float[] y)
        <int64 zero = {0}, int64[1] rest = {-1}> {
      keys = Transpose<perm = [0, 2, 1]>(x)
      scores = MatMul(x, keys)
      weights = Softmax(scores)
      states = MatMul(weights, x)
      pooled = Gather<axis = 1>(states, zero)
      products = Mul(pooled, texts)
      queries = Shape<end = 1>(x)
      shape = Concat<axis = 0>(queries, rest)
      y = Reshape(products, shape)
    }"""
    inputs = {"x": np.ones((1, 5, 4), np.float32), "texts": np.full((3, 4), 2, np.float32)}
    assert_close(load(graph).run(inputs)["y"], np.full((1, 12), 2, np.float32))


def test_attention_that_is_not_fused_is_named():
    with pytest.raises(hr.UnsupportedError, match=r"around node 'weigh' .* is not fused"):
        load(ATTENTION.format(", float[] weights"), skip_padding=True)


@pytest.mark.parametrize("rows", ["0", "n"])
@pytest.mark.parametrize("start", [0, -1, -(2**63)])
def test_a_slice_of_a_product_may_have_any_bounds_and_no_rows(rows, start):
    graph = f"""g (float[{rows}, 2] x, float[k] other) => (float[] y)
        <float[2, 2] w = {{1, 2, 3, 4}}, int64[1] start = {{{start}}}> {{
      product = MatMul(x, w)
      end = Shape(other)
      y = Slice(product, start, end)
    }}"""
    for count in [0] if rows == "0" else [0, 1, 5]:
        inputs = {"x": np.ones((count, 2), np.float32), "other": np.ones(3, np.float32)}
        assert_same_results(load(graph), load(graph, optimize=False), inputs)


def test_skip_padding_needs_attention_and_the_rewrites():
    graph = "g (float[n] x) => (float[n] y) { y = Relu(x) }"
    with pytest.raises(hr.UnsupportedError, match="has no attention"):
        load(graph, skip_padding=True)
    with pytest.raises(hr.InputError, match="optimize"):
        load(graph, skip_padding=True, optimize=False)


@pytest.mark.parametrize("head", ["states", "first", "mean"])
def test_dynamic_scales_see_padding_unless_it_is_skipped(head, inspect):
    encoder = Encoder(0, mask="lowest", head=head, quantizes=True, **PLAIN)
    skipped, not_skipped = inspect(encoder)
    assert "padding" not in skipped
    assert "DynamicQuantizeLinear" in not_skipped

    padded = encoder.call((np.arange(30) < [[6], [6]]).astype(np.int64))
    dense = {name: array[:, :6] for name, array in padded.items()}
    model = hr.load(encoder.bytes())
    expected = only(model.run(dense))
    tokens = np.s_[:, :6] if head == "states" else np.s_[:]

    assert abs(only(model.run(padded))[tokens] - expected).max() > 1e-3
    assert_close(only(hr.load(encoder.bytes(), skip_padding=True).run(padded))[tokens], expected)


def test_skip_padding_comes_before_a_selection():
    encoder = Encoder(0, mask="lowest", head="states", **PLAIN)
    name = encoder.outputs[0].name
    inputs = encoder.call(random_mask(encoder.random, 12, 9))
    whole = hr.load(encoder.bytes(), skip_padding=True).run(inputs)[name]

    for index in (np.s_[:, 0], np.s_[:, -3:], np.s_[2:5], np.s_[..., :4]):
        model = hr.load(encoder.bytes(), skip_padding=True, select={name: index})
        assert_close(model.run(inputs)[name], whole[index])


def test_minilm_skips_padding_and_survives_pickling(minilm, minilm_path):
    inputs = minilm_inputs(6, 70)
    is_live = inputs["attention_mask"] == 1
    model = pickle.loads(pickle.dumps(hr.load(minilm_path, skip_padding=True)))

    result = only(model.run(inputs))
    assert not result[~is_live].any()
    assert_close(result[is_live], only(minilm.run(inputs))[is_live])
