"""What PyTorch's two exporters make of well-known architectures, against PyTorch itself.

The models are small and have random weights, since it is the graphs that are tested. Run these with
`make test-exports`, which installs PyTorch.
"""

import numpy as np
import pytest
import torch
import transformers

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore")

LAYERS = 2


class Wrapped(torch.nn.Module):
    """Gives a model positional tensors in and a tuple of tensors out."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def tokens(batch, length):
    return torch.randint(0, 100, (batch, length))


def image_case(model, has_open_size=True):
    def inputs(batch, size):
        side = 16 * size + 7 if has_open_size else 32
        return (torch.randn(batch, 3, side, side + 9 * has_open_size),)

    wrapped = Wrapped(model, lambda model, x: (model(x).last_hidden_state,))
    return wrapped, inputs, [(0, 2, 3) if has_open_size else (0,)]


def resnet():
    config = transformers.ResNetConfig(hidden_sizes=[32, 64, 64, 128], depths=[1, 2, 1, 1])
    return image_case(transformers.ResNetModel(config))


def mobilenet():
    config = transformers.MobileNetV2Config(tf_padding=False, initializer_range=0.2)
    return image_case(transformers.MobileNetV2Model(config))


def vit():
    config = transformers.ViTConfig(
        hidden_size=48,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        intermediate_size=96,
        image_size=32,
        patch_size=8,
    )
    return image_case(transformers.ViTModel(config), has_open_size=False)


def gpt2_with_cache():
    def call(model, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)

        result = model(ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return (result.logits, *(part for layer in layers for part in (layer.keys, layer.values)))

    def inputs(batch, size):
        past = [torch.randn(batch, 4, 2 * size, 8) for _ in range(2 * LAYERS)]
        return (tokens(batch, size), torch.ones(batch, 3 * size, dtype=torch.int64), *past)

    config = transformers.GPT2Config(vocab_size=100, n_embd=32, n_layer=LAYERS, n_head=4)
    open_axes = [(0, 1), (0, 1), *[(0, 2)] * (2 * LAYERS)]
    return Wrapped(transformers.GPT2LMHeadModel(config), call), inputs, open_axes


def translate(model, source, target):
    # Without a mask, Whisper looks for packed sequences in a way that the older exporter lacks.
    decoder = {"decoder_input_ids": target, "decoder_attention_mask": torch.ones_like(target)}
    return (model(source, **decoder, use_cache=False).logits,)


def t5():
    config = transformers.T5Config(
        vocab_size=100, d_model=32, d_kv=8, d_ff=64, num_layers=LAYERS, num_heads=4
    )

    # PyTorch's newer exporter fails on T5's default attention.
    config._attn_implementation = "eager"
    model = Wrapped(transformers.T5ForConditionalGeneration(config), translate)
    return model, lambda batch, size: (tokens(batch, 5 * size), tokens(batch, size)), [(0, 1)] * 2


def whisper():
    config = transformers.WhisperConfig(d_model=48, max_source_positions=20, encoder_layers=LAYERS)
    model = Wrapped(transformers.WhisperForConditionalGeneration(config), translate)

    def inputs(batch, size):
        return (torch.randn(batch, 80, 40), tokens(batch, size))

    return model, inputs, [(0,), (0, 1)]


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("make", [resnet, mobilenet, vit, gpt2_with_cache, t5, whisper])
def test_an_export_agrees_with_pytorch(make, dynamo, tmp_path):
    torch.manual_seed(0)
    model, inputs, open_axes = make()
    names = [f"input_{index}" for index in range(len(open_axes))]

    if dynamo:
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in open_axes)
        options = {"dynamic_shapes": (shapes,)}
    else:
        options = {"dynamic_axes": dict(zip(names, map(list, open_axes), strict=True))}

    path = tmp_path / "model.onnx"
    torch.onnx.export(model.eval(), inputs(2, 3), path, input_names=names, dynamo=dynamo, **options)
    engines = [hr.load(path), hr.load(path, optimize=False)]

    for batch, size in [(2, 3), (1, 5), (3, 2)]:
        arguments = inputs(batch, size)
        with torch.no_grad():
            expected = [tensor.numpy() for tensor in model(*arguments)]

        for engine in engines:
            results = engine.run(dict(zip(names, arguments, strict=True)))
            for actual, wanted in zip(results.values(), expected, strict=True):
                assert actual.shape == wanted.shape
                assert np.linalg.norm(actual - wanted) < 1e-4 * np.linalg.norm(wanted)
