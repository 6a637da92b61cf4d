"""That padding is skipped in each way that PyTorch and ONNX Runtime write an encoder, against
PyTorch itself. The models are small and have random weights."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore")

COMMAND = Path(hr.__file__).parents[2] / "bin" / "headrace"
LAYERS, WIDTH, HEADS = 3, 32, 4

# Weights this large make a key that is wrongly seen or skipped change the result.
SIZES = {
    "vocab_size": 100,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "intermediate_size": 64,
    "initializer_range": 0.2,
}

CONFIGS = {
    "bert": lambda: transformers.BertConfig(**SIZES),
    "distilbert": lambda: transformers.DistilBertConfig(**SIZES, hidden_dim=64),
    "roberta": lambda: transformers.RobertaConfig(**SIZES),
    "mpnet": lambda: transformers.MPNetConfig(**SIZES),
    "t5": lambda: transformers.T5Config(
        vocab_size=100, d_model=WIDTH, d_kv=8, d_ff=64, num_layers=LAYERS, num_heads=HEADS
    ),
    "qwen": lambda: transformers.Qwen3Config(
        **SIZES, num_key_value_heads=2, head_dim=8, use_cache=False
    ),
}

# The attention, whether the exporter is the newer one, and the opset. From 23 it writes the
# standard Attention operator.
STYLES = {
    "eager": ("eager", False, 17),
    "sdpa": ("sdpa", False, 17),
    "dynamo": ("sdpa", True, 18),
    "eager dynamo": ("eager", True, 18),
    "standard": ("sdpa", True, 23),
}

# MPNet has no SDPA, and the newer exporter fails on T5's.
EXPORTS = [
    *((family, style) for family in ("bert", "distilbert", "roberta") for style in STYLES),
    *((family, style) for family in ("mpnet", "t5") for style in ("eager", "eager dynamo")),
    ("t5", "sdpa"),
    ("qwen", "sdpa"),
    ("qwen", "standard"),
]

POSITIONS = np.arange(19)
ON_THE_RIGHT = [POSITIONS < 5, POSITIONS < 19, POSITIONS < 1]
ELSEWHERE = [POSITIONS >= 7, POSITIONS % 3 != 1]


class Encoder(torch.nn.Module):
    """Returns every token's state, the first token's, and their masked mean."""

    def __init__(self, family, attention):
        super().__init__()
        config = CONFIGS[family]()
        config._attn_implementation = attention
        make = transformers.T5EncoderModel if family == "t5" else transformers.AutoModel.from_config
        self.model = make(config)

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        states = self.model(input_ids, attention_mask=attention_mask, **types).last_hidden_state

        weights = attention_mask.unsqueeze(-1).expand(states.size()).float()
        return states, states[:, 0], (states * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


def make_inputs(family, rows):
    mask = torch.tensor(np.array(rows, np.int64))
    inputs = {"input_ids": torch.randint(3, 100, mask.shape), "attention_mask": mask}
    return inputs | (
        {"token_type_ids": torch.randint(0, 2, mask.shape)} if family == "bert" else {}
    )


def export(family, style, path):
    torch.manual_seed(0)
    attention, dynamo, opset = STYLES[style]
    model = Encoder(family, attention).eval()
    inputs = make_inputs(family, ON_THE_RIGHT)

    if dynamo:
        axes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
        options = {"dynamic_shapes": dict.fromkeys(inputs, axes)}
    else:
        options = {"dynamic_axes": {name: {0: "batch", 1: "tokens"} for name in inputs}}

    names = {"input_names": list(inputs), "output_names": ["states", "first", "pooled"]}
    arguments = tuple(inputs.values())
    torch.onnx.export(
        model, arguments, path, dynamo=dynamo, opset_version=opset, **names, **options
    )
    return model


def skipped(path, *options):
    report = json.loads(subprocess.check_output([COMMAND, "inspect", path, "--json", *options]))
    assert report["not_skipped"] == []
    return "\n".join(report["skipped"])


def check(model, path, inputs):
    assert f"padding: {LAYERS} attentions" in skipped(path, "--skip-padding")
    assert f"padding: {LAYERS} attentions" in skipped(path, "--output", "pooled")
    assert f"padding: {LAYERS - 1} attentions" in skipped(path, "--output", "first")

    with torch.no_grad():
        states, first, mean = (tensor.numpy() for tensor in model(**inputs))
    is_live = inputs["attention_mask"].numpy() == 1
    expected = {"states": states * is_live[..., None], "first": first, "pooled": mean}

    engines = [hr.load(path, outputs=[name]) for name in ("first", "pooled")]
    for engine in [*engines, hr.load(path, skip_padding=True)]:
        for name, actual in engine.run(inputs).items():
            np.testing.assert_allclose(actual, expected[name], rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(("family", "style"), EXPORTS)
def test_an_export_skips_its_padding(family, style, tmp_path):
    path = tmp_path / "model.onnx"
    model = export(family, style, path)

    # Under a causal mask, a first token that is padding sees no key, and PyTorch has no one answer.
    rows = ON_THE_RIGHT + ELSEWHERE[family == "qwen" :]
    check(model, path, make_inputs(family, rows))


@pytest.mark.parametrize("operator", ["Attention", "MultiHeadAttention"])
def test_so_does_what_onnx_runtime_fuses(operator, tmp_path):
    path = str(tmp_path / "model.onnx")
    model = export("bert", "eager", path)

    options = FusionOptions("bert")
    options.use_multi_head_attention = operator == "MultiHeadAttention"
    fused = optimize_model(path, "bert", HEADS, WIDTH, optimization_options=options, opt_level=0)
    assert fused.get_fused_operator_statistics()[operator] == LAYERS
    fused.save_model_to_file(path)

    # It turns the mask into lengths.
    check(model, path, make_inputs("bert", ON_THE_RIGHT))
