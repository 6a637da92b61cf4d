"""How ragged rows run: in every number format, and in slices that fit them."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import headrace as hr
from support import assert_same, minilm_inputs


def padded(lengths, width):
    mask = np.arange(width) < np.array(lengths)[:, None]
    inputs = minilm_inputs(len(lengths), width)
    return inputs | {"attention_mask": mask.astype(np.int64)}


def embed(model, inputs, **options):
    return model.run(inputs, **options)["last_hidden_state"]


def in_4_bits(path):
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32)
    quantizer.process()
    return quantizer.model.model.SerializeToString()


@pytest.mark.parametrize("form", ["fp32", "bf16", "int8", "4 bits", "dynamic"])
def test_padding_changes_no_bit_in_any_number_format(minilm_path, form):
    if form == "dynamic":
        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    else:
        source = in_4_bits(minilm_path) if form == "4 bits" else minilm_path

    precision = form if form in ("bf16", "int8") else "fp32"
    skipping = hr.load(source, precision=precision, skip_padding=True)
    plain = hr.load(source, precision=precision)

    for length in (1, 4, 5, 6, 37, 130):
        inputs = padded([length], 200)
        alone = {name: array[:, :length] for name, array in inputs.items()}
        assert_same(embed(skipping, inputs)[:, :length], embed(plain, alone))


@pytest.mark.parametrize("threads", [1, 2])
def test_slices_with_few_live_rows_run_as_one(minilm_path, threads):
    model = hr.load(minilm_path, skip_padding=True, threads=threads)
    whole = hr.load(minilm_path, skip_padding=True, slicing=False)

    def count_slices(lengths):
        inputs = padded(lengths, 256)
        kernels = []
        result = embed(model, inputs, observer=lambda event: kernels.append(event.kernel))
        assert_same(result, embed(whole, inputs))
        return kernels.count("find_rows")

    shapes = dict.fromkeys(padded([1], 256), (33, 256))
    planned = max(region.slice_count for region in model.plan(shapes).regions)

    assert count_slices([200] * 33) == planned
    assert 1 < count_slices([3] * 33) < planned * 0.7
    count_slices([0, 2, 3] * 5 + [256, 100, 1] + [4] * 15)


def test_masks_are_sliced_too_so_memory_does_not_grow_with_the_batch(minilm_path):
    model = hr.load(minilm_path, skip_padding=True, threads=1)
    small, large = (
        model.plan(dict.fromkeys(padded([1], 256), (batch, 256))).arena_bytes for batch in (64, 640)
    )
    assert large == small


def test_a_profile_counts_only_live_rows(minilm_path):
    def flops(inputs, **options):
        profile = hr.Profile()
        embed(hr.load(minilm_path, **options), inputs, observer=profile)
        return sum(entry.flops for entry in profile.operators)

    assert flops(padded([20] * 3, 50), skip_padding=True) == pytest.approx(
        flops(padded([20] * 3, 20))
    )
