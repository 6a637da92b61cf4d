"""What ONNX Runtime GenAI's builder writes for models that mix attention with recurrent layers."""

import numpy as np
import pytest

import headrace as hr
from reference import assert_close
from single_node import Random, check_node, run_node
from support import load


@pytest.fixture
def random():
    return Random()


@pytest.mark.parametrize(
    ("queries", "keys", "values"), [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4), (4, 1, 2)]
)
@pytest.mark.parametrize("decays", [1, 8])
def test_linear_attention(random, queries, keys, values, decays):
    calls = [
        [
            random.floats(2, length, queries * 8),
            random.floats(2, length, keys * 8) / 3,
            random.floats(2, length, values * 5),
            random.floats(2, values, 8, 5),
            -abs(random.floats(2, length, values * decays)),
            random.scales(2, length, values),
        ]
        for length in (7, 1)
    ]
    heads = {"q_num_heads": queries, "kv_num_heads": values}
    check_node("com.microsoft.LinearAttention", calls, outputs=2, state_window=0, **heads)


def test_linear_attention_refuses_keys_that_do_not_divide_the_values(random):
    inputs = [random.floats(1, 2, heads * 8) for heads in (4, 3, 4)]
    attributes = {"q_num_heads": 4, "kv_num_heads": 4, "update_rule": "linear"}
    with pytest.raises(hr.InputError, match="3 heads of keys"):
        run_node("com.microsoft.LinearAttention", *inputs, **attributes)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("dilation", [1, 2])
def test_causal_convolution(random, channels_last, dilation):
    def positions(count):
        return random.floats(*((2, count, 5) if channels_last else (2, 5, count)))

    weights = [random.floats(5, 1, 4), random.floats(5)]
    calls = [[positions(length), *weights, positions(3 * dilation)] for length in (9, 1)]
    attributes = {"channels_last": channels_last, "dilation": dilation, "activation": "silu"}
    check_node(
        "com.microsoft.CausalConvWithState",
        calls,
        outputs=2,
        constants=[1, 2],
        ndim=1,
        **attributes,
    )


def test_gates(random):
    x, y = random.floats(2, 3, 12) * 10, random.floats(2, 3, 12)
    check_node("com.microsoft.GatedAdd", [[x, y, random.floats(2, 3, 1)]])
    check_node(
        "com.microsoft.LinearAttentionGate",
        [[x, random.floats(12), random.floats(12), y]],
        outputs=2,
    )
    for activation in ("silu", "sigmoid"):
        check_node("com.microsoft.GatedRMSNorm", [[x, random.floats(4), y]], activation=activation)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
def test_rotation_by_three_positions(random, layout, interleaved, shape):
    positions = random.integers(np.int64, 3, 2, 5, low=0, high=19)
    inputs = [random.floats(*shape), positions, random.floats(20, 6), random.floats(20, 6)]
    attributes = {"mrope_layout": layout, "interleaved": interleaved, "rotary_embedding_dim": 12}
    check_node(
        "com.microsoft.MRotaryEmbedding",
        [inputs],
        mrope_section=[3, 2, 1],
        num_heads=3,
        **attributes,
    )


@pytest.mark.parametrize(
    ("past", "present"), [("past.0.conv", "present.0.conv"), ("past_conv.0", "present_conv.0")]
)
def test_a_session_keeps_their_state(random, past, present):
    model = load(
        f"""
        g (float[batch, 2, length] x, float[batch, 2, 2] "{past}")
            => (float[batch, 2, length] y, float[batch, 2, 2] "{present}")
        <float[2, 1, 3] w = {{1, 2, 3, -1, 0.5, 2}}> {{
            y, "{present}" = com.microsoft.CausalConvWithState(x, w, "", "{past}")
        }}
        """,
        state="auto",
    )
    x = random.floats(3, 2, 9)
    whole = model.run({"x": x}, session=hr.Session())["y"]
    parts = [model.run({"x": part})["y"] for part in np.split(x, [4, 5], axis=2)]

    assert_close(whole[..., 0], x[..., 0] * np.float32([3, 2]))
    assert_close(np.concatenate(parts, axis=2), whole)
    assert list(model.session) == [past]
