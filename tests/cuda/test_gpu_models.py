"""Whole networks against the CPU. A simulated GPU takes minutes over the larger ones."""

import os
from functools import partial
from pathlib import Path

import pytest

import headrace as hr
import portable_models
from measure import TOLERANCE
from real_models import magika_inputs, text_pictures
from reference import relative_error
from workloads import NETWORKS, WORKLOADS, minilm_inputs, silero_inputs

pytestmark = pytest.mark.skipif(
    "HEADRACE_PORTABLE_MODELS" not in os.environ, reason="scripts/check_gpu.sh runs these"
)

PUBLISHED = {
    "magika": partial(magika_inputs, [Path(__file__)]),
    "minilm": partial(minilm_inputs, 2, 37),
    "ocr-detector": lambda: {"x": text_pictures(1, 96, 160)},
    "ocr-orientation": lambda: {"x": text_pictures(2, 48, 192)},
    "silero-vad": silero_inputs,
}

GENERATED = {
    "detector": "detector-640",
    "lstm": "lstm-200",
    "mobilenetv2": "mobilenetv2-224",
    "resnet50": "resnet50-224",
    "vit": "vit-224",
}


def check_network(data, inputs):
    expected = hr.load(data).run(inputs)
    model = hr.load(data, device="cuda")

    # The first call launches, the second records, and the third replays.
    for _ in range(3):
        for name, actual in model.run(inputs).items():
            assert relative_error(actual, expected[name]) < TOLERANCE, name


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model(name):
    check_network(portable_models.load(name), PUBLISHED[name]())


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_network(name):
    check_network(NETWORKS[name](), WORKLOADS[GENERATED[name]].inputs())
