"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest

import headrace as hr
from named_operands import check_node, floats, single_node
from support import assert_same

INPUTS = {"RNN": "x w r b lengths h", "GRU": "x w r b lengths h", "LSTM": "x w r b lengths h c p"}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}


def weights(random, operator, directions, hidden):
    rows = GATES[operator] * hidden
    constants = {
        "w": floats(random, directions, rows, 5),
        "r": floats(random, directions, rows, hidden) / np.float32(np.sqrt(hidden)),
        "b": floats(random, directions, 2 * rows),
    }
    if operator == "LSTM":
        constants["p"] = floats(random, directions, 3 * hidden)
    return constants


def call(random, operator, directions, hidden, steps, batch):
    inputs = {
        "x": floats(random, steps, batch, 5),
        "lengths": random.integers(1, steps + 1, batch, np.int32),
        "h": floats(random, directions, batch, hidden),
    }
    if operator == "LSTM":
        inputs["c"] = floats(random, directions, batch, hidden)
    return inputs


def without(arrays, names):
    return {name: array for name, array in arrays.items() if name not in names}


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("operator", GATES)
def test_random_layers(operator, seed):
    random = np.random.default_rng(seed)
    direction = ["forward", "reverse", "bidirectional"][seed % 3]
    directions = 2 if direction == "bidirectional" else 1
    hidden = int(random.choice([1, 8, 19, 70]))

    attributes = {"direction": direction, "hidden_size": hidden}
    if random.random() < 0.3:
        attributes["clip"] = 0.8
    if operator != "RNN":
        attributes["input_forget" if operator == "LSTM" else "linear_before_reset"] = seed % 2

    absent = [name for name in ("b", "lengths", "h", "c", "p") if random.random() < 0.3]
    calls = [
        without(call(random, operator, directions, hidden, steps, batch), absent)
        for steps, batch in [(1, 1), (7, 3), (3, 50)]
    ]
    constants = without(weights(random, operator, directions, hidden), absent)
    outputs = random.integers(1, OUTPUTS[operator] + 1)
    check_node(
        operator,
        INPUTS[operator],
        calls,
        constants,
        outputs=outputs,
        ranked=seed % 4 > 0,
        **attributes,
    )


@pytest.mark.parametrize(
    ("activations", "alphas", "betas"),
    [
        (["HardSigmoid", "ScaledTanh", "Softsign"], [0.3, 1.2], [0.4, 0.7]),
        (["Sigmoid", "LeakyRelu", "Affine"], [0.1, 0.5], [0.2]),
        (["Sigmoid", "Elu", "ThresholdedRelu"], [0.8, 0.1], [0.0]),
        (["Sigmoid", "Relu", "Softplus"], [0.0], [0.0]),
    ],
)
def test_activations(activations, alphas, betas):
    random = np.random.default_rng(0)
    attributes = {"activations": activations, "activation_alpha": alphas, "activation_beta": betas}
    calls = [call(random, "LSTM", 1, 9, steps=3, batch=2)]
    constants = weights(random, "LSTM", 1, 9)
    check_node("LSTM", INPUTS["LSTM"], calls, constants, outputs=3, hidden_size=9, **attributes)


def load_layer(operator, inputs, threads=1, **attributes):
    constants = weights(np.random.default_rng(0), operator, 2, 200)
    attributes = {"direction": "bidirectional", "outputs": OUTPUTS[operator], **attributes}
    model = single_node(operator, INPUTS[operator], inputs, constants, **attributes)
    return hr.load(model.SerializeToString(), threads=threads)


@pytest.mark.parametrize("operator", GATES)
def test_a_sample_keeps_its_bits_in_any_layout_and_company(operator):
    inputs = call(np.random.default_rng(1), operator, 2, 200, steps=4, batch=9)
    states, *last = load_layer(operator, inputs).run(inputs).values()

    few = {
        name: (array if name == "lengths" else array.swapaxes(0, 1))[2:5]
        for name, array in inputs.items()
    }
    few_states, *few_last = load_layer(operator, few, threads=4, layout=1).run(few).values()

    assert_same(few_states, states.transpose(2, 0, 1, 3)[2:5])
    for actual, expected in zip(few_last, last, strict=True):
        assert_same(actual, expected.swapaxes(0, 1)[2:5])


def test_lengths_may_be_zero_but_not_past_the_end():
    inputs = call(np.random.default_rng(2), "GRU", 2, 200, steps=4, batch=2)
    model = load_layer("GRU", inputs)

    for result in model.run({**inputs, "lengths": np.int32([0, 4])}).values():
        assert not result[..., 0, :].any()
        assert result[..., 1, :].all()
    with pytest.raises(hr.InputError, match="from 0 to 4, but is 5"):
        model.run({**inputs, "lengths": np.int32([1, 5])})
