"""The attention operators' past and present, as a session's variables."""

import numpy as np
import pytest

import headrace as hr
from single_node import feeds, node_model
from support import assert_same

HEADS, SIZE = 2, 16
WIDTH = HEADS * SIZE
RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def standard(new, past):
    hidden = [noise(2, HEADS, new, SIZE) for _ in range(3)]
    return [*hidden, None, noise(2, HEADS, past, SIZE), noise(2, HEADS, past, SIZE)]


def multi_head(new, past):
    hidden = [noise(2, new, WIDTH) for _ in range(3)]
    return [*hidden, None, None, None, noise(2, HEADS, past, SIZE), noise(2, HEADS, past, SIZE)]


def projected(new, past):
    weights = [noise(WIDTH, 3 * WIDTH), noise(3 * WIDTH)]
    return [noise(2, new, WIDTH), *weights, None, noise(2, 2, HEADS, past, SIZE)]


@pytest.mark.parametrize(
    ("op_type", "inputs_for", "state", "attributes"),
    [
        ("Attention", standard, {"x4": "y1", "x5": "y2"}, {"is_causal": 1}),
        (
            "com.microsoft.MultiHeadAttention",
            multi_head,
            {"x6": "y1", "x7": "y2"},
            {"num_heads": HEADS},
        ),
        ("com.microsoft.Attention", projected, {"x4": "y1"}, {"num_heads": HEADS}),
    ],
)
def test_the_present_is_appended_to_the_past(op_type, inputs_for, state, attributes):
    file = node_model(op_type, inputs_for(1, 1), outputs=1 + len(state), **attributes)
    by_hand = hr.load(file.SerializeToString(), threads=1)
    stateful = hr.load(file.SerializeToString(), threads=1, state=state)

    def without_past(inputs):
        return {name: array for name, array in inputs.items() if name not in state}

    past = {name: feeds(inputs_for(1, 0))[name] for name in state}
    stateful.session.update(past)
    for new in [3, 1, 1, 1, 40, 1]:
        inputs = without_past(feeds(inputs_for(new, 0)))
        expected = by_hand.run(inputs | past)
        past = {name: expected[present] for name, present in state.items()}

        assert_same(stateful.run(inputs)["y0"], expected["y0"])
        for name in state:
            assert_same(stateful.session[name], past[name])

    # With a long past, a step neither returns a copy of it nor holds one in between.
    inputs = feeds(inputs_for(1, 4000))
    stateful.session.update({name: inputs[name] for name in state})
    stateful.run(without_past(inputs))

    events = []
    stateful.run(without_past(inputs), observer=events.append)
    cache_bytes = sum(inputs[name].nbytes for name in state)
    assert cache_bytes <= sum(event.bytes for event in events) < 1.5 * cache_bytes
