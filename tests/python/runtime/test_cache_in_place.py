"""GroupQueryAttention's cache as a session's variable, against the same cache passed by hand."""

import numpy as np
import pytest

import headrace as hr
from single_node import Random
from support import assert_same, parse

NAMES = {"past_key_values.0.key": "present.0.key", "past_key_values.0.value": "present.0.value"}


def decoder(kind="float", picked="Gather<axis = 2>(y, pick)"):
    """As ONNX Runtime GenAI's builder writes a layer. A bad `pick` fails after the attention."""
    pasts, presents = (
        ", ".join(f'{kind}[batch, 2, {length}, kv_cache_dim] "{name}"' for name in names)
        for length, names in (("past", NAMES), ("total", NAMES.values()))
    )
    return parse(f"""
        g ({kind}[batch, new, 64] x, int64[batch, total] mask, int64 pick, {pasts})
            => ({kind}[batch, new, 32] y, {kind}[] picked, {presents})
        <int64[1] one = {{1}}, int64 second = {{1}}> {{
            lengths = ReduceSum<keepdims = 0>(mask, one)
            wide_last = Sub(lengths, one)
            last = Cast<to = 6>(wide_last)
            sizes = Shape(mask)
            wide_total = Gather(sizes, second)
            total = Cast<to = 6>(wide_total)
            y, "present.0.key", "present.0.value" =
                com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
                    x, "", "", "past_key_values.0.key", "past_key_values.0.value", last, total
                )
            picked = {picked}
        }}
    """).SerializeToString()


def calls(lengths, dtype=np.float32):
    """A prompt that is padded on the right, and then steps."""
    random = Random()
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    yield {"x": random.floats(*mask.shape, 64, dtype=dtype), "mask": mask, "pick": 0}

    for _ in range(12):
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
        yield {"x": random.floats(len(lengths), 1, 64, dtype=dtype), "mask": mask, "pick": 0}


@pytest.mark.parametrize("lengths", [[1], [5], [5, 2, 4]], ids=str)
@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_gives_the_bits_of_a_cache_that_is_copied(lengths, kind, dtype):
    by_hand, model = hr.load(decoder(kind)), hr.load(decoder(kind), state="auto")
    cache = {name: np.zeros((len(lengths), 2, 0, 8), dtype) for name in NAMES}

    for inputs in calls(lengths, dtype):
        expected = by_hand.run(inputs | cache)
        cache = {past: expected[present] for past, present in NAMES.items()}

        assert_same(model.run(inputs)["y"], expected["y"])
        for name, array in cache.items():
            assert_same(model.session[name], array)


def test_a_step_writes_only_its_own_rows():
    model, written = hr.load(decoder(), state="auto"), []
    for inputs in calls([40]):
        events = []
        model.run(inputs, observer=events.append)
        written.append([event.bytes for event in events if event.kernel == "append_to_cache"])

    assert len(written[1]) == 2
    assert max(written[-1]) < min(written[0]) / 10


@pytest.mark.parametrize("hidden", [0, 3])
def test_a_failure_restores_the_rows_that_were_overwritten(hidden):
    """Those are a short sample's padding, and with `hidden` the last rows that a mask drops."""
    model = hr.load(decoder(), state="auto")
    prompt, step, *_ = calls([6, 4])
    model.run(prompt)
    before = {name: model.session[name] for name in NAMES}

    step["mask"][:, :hidden] = 0
    with pytest.raises(hr.InputError, match="index 99"):
        model.run(step | {"pick": 99})

    for name, array in before.items():
        assert_same(model.session[name], array)


def test_a_later_reader_of_the_past_sees_it_as_it_was():
    model = hr.load(decoder(picked='Neg("past_key_values.0.key")'), state="auto")
    prompt, step, *_ = calls([6, 4])
    model.run(prompt)

    before = model.session["past_key_values.0.key"]
    assert_same(model.run(step)["picked"], -before)


def test_refuses_lengths_beyond_the_past():
    model = hr.load(decoder(), state="auto")
    prompt, _, later, *_ = calls([3])
    model.run(prompt)

    with pytest.raises(hr.InputError, match="4 old keys and 1 new ones, but the past has 3"):
        model.run(later)
