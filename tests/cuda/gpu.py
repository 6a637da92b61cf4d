"""The GPU that these tests run on, which may be that of tests/cpp/simulated_gpu."""

import ctypes
from collections import Counter
from contextlib import contextmanager

import numpy as np

import headrace as hr
from headrace import _core
from support import parse

LIBRARY = ctypes.CDLL(_core.__file__)
IS_SIMULATED = hasattr(LIBRARY, "simulated_counts")

try:
    hr.Stream("cuda")
    REFUSAL = None
except hr.UnsupportedError as error:
    REFUSAL = str(error)


@contextmanager
def counting():
    """Gives what the simulated GPU does meanwhile."""
    names = ["kernels", "graphs", "transfers", "products", "convolutions", "allocations"]
    names += ["captures", "context 0", "context 1"]
    totals = (ctypes.c_int64 * len(names)).in_dll(LIBRARY, "simulated_counts")

    before = list(totals)
    counts = Counter()
    yield counts
    counts.update({name: totals[index] - before[index] for index, name in enumerate(names)})


@contextmanager
def refusing(action):
    """Has the simulated GPU refuse that meanwhile."""
    actions = ["", "begin capture", "launch in capture", "end capture", "instantiate graph"]
    actions += ["launch graph", "choose convolution", "convolve"]

    refusal = ctypes.c_int32.in_dll(LIBRARY, "simulated_refusal")
    refusal.value = actions.index(action)
    try:
        yield
    finally:
        refusal.value = 0


def load(graph, **options):
    return hr.load(parse(graph).SerializeToString(), **{"device": "cuda", **options})


def on_gpu(inputs):
    """Strings, sequences and absent values stay as they are."""
    return {
        name: hr.Tensor(value) if isinstance(value, np.ndarray) and value.dtype != object else value
        for name, value in inputs.items()
    }


def on_host(results):
    return {
        name: value.numpy() if isinstance(value, hr.Tensor) else value
        for name, value in results.items()
    }


def check_against_cpu(data, calls, **options):
    """The tolerance is that of the CPU against its own reference."""
    reference = hr.load(data)
    model = hr.load(data, device="cuda", **options)

    for inputs in calls:
        expected = reference.run(inputs)
        for name, actual in model.run(inputs).items():
            wanted = expected[name]
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), name
            if wanted.dtype in (np.float32, np.float64):
                np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=2e-5, err_msg=name)
            else:
                np.testing.assert_array_equal(actual, wanted, err_msg=name)
