"""A load shares its work among the model's threads, and no more."""

import numpy as np
import onnx
import pytest

import headrace as hr
from single_node import Random, feeds, node_model
from support import assert_same, run_python

COUNT_NEW_THREADS = """
import os, sys
import headrace as hr

before = len(os.listdir("/proc/self/task"))
hr.load(sys.argv[1], threads=int(sys.argv[2]))
print(len(os.listdir("/proc/self/task")) - before)
"""


def look_up(table):
    """Nothing packs its weights, so only reading them is work to share."""
    inputs = [table, np.arange(len(table))]
    return node_model("Gather", inputs, constants=[0]), feeds(inputs, [0])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_load_starts_no_more_threads_than_the_model_may_use(tmp_path, threads):
    onnx.save(look_up(Random().floats(1500, 1001))[0], path := tmp_path / "model.onnx")
    started = int(run_python("-c", COUNT_NEW_THREADS, path, threads))
    assert started < threads


@pytest.mark.parametrize("form", ["file", "external", "bytes"])
@pytest.mark.parametrize("threads", [1, 4])
def test_every_weight_arrives(tmp_path, form, threads):
    table = Random().floats(1500, 1001)
    model, inputs = look_up(table)
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=form == "external")

    loaded = hr.load(path.read_bytes() if form == "bytes" else path, threads=threads)
    assert_same(*loaded.run(inputs).values(), table)
