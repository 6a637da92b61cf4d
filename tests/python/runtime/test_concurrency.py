"""Threads, the GIL and fork."""

import itertools
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as hr
from support import (
    ARITHMETIC,
    ROOT,
    assert_same,
    check_arithmetic,
    load,
    minilm_inputs,
    run_python,
)


def test_many_threads_share_a_transformer(minilm):
    shapes = [(1 + seed % 3, 1 + seed * 7 % 23) for seed in range(64)]
    calls = [minilm_inputs(*shape, seed) for seed, shape in enumerate(shapes)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(minilm.run, calls))

    for inputs, result in zip(calls, results, strict=True):
        assert_same(result["last_hidden_state"], minilm.run(inputs)["last_hidden_state"])


def test_one_threads_errors_leave_the_others_alone():
    model = load(ARITHMETIC)

    def work(seed):
        for rows in np.random.default_rng(seed).integers(0, 500, 300):
            check_arithmetic(model, rows)
            with pytest.raises(hr.InputError):
                model.run({"x": np.zeros((rows, 4), np.float32), "bias": [1, 2, 3]})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def lets_other_threads_run(call):
    """With no forced switches, a waiting thread gets the GIL only if `call` gives it up."""
    start, has_run = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: start.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)

    try:
        thread.start()
        start.set()
        call()
        return has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_run_and_load_release_the_gil(minilm, minilm_path):
    inputs, path = minilm_inputs(4, 256), str(minilm_path)

    assert lets_other_threads_run(lambda: minilm.run(inputs))
    assert lets_other_threads_run(lambda: hr.load(path))
    assert not lets_other_threads_run(lambda: sum(range(1_000_000)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_runs_its_parents_model(minilm):
    inputs = minilm_inputs(4, 64)
    expected = minilm.run(inputs)["last_hidden_state"]

    def check():
        assert_same(minilm.run(inputs)["last_hidden_state"], expected)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    check()
    child.join(120)
    assert child.exitcode == 0


def test_a_child_works_that_was_forked_while_other_threads_ran(minilm):
    inputs = minilm_inputs(2, 9)
    expected = minilm.run(inputs)["last_hidden_state"]
    stop = threading.Event()

    def serve(call):
        for length in itertools.cycle(range(1, 200)):
            call(minilm_inputs(1, length))
            if stop.is_set():
                return

    def check():
        assert_same(minilm.run(inputs)["last_hidden_state"], expected)
        assert_same(minilm.submit(inputs).result()["last_hidden_state"], expected)

    with ThreadPoolExecutor() as pool:
        servers = [
            pool.submit(serve, call)
            for call in (minilm.run, minilm.plan, lambda given: minilm.submit(given).result())
        ]
        try:
            for _ in range(20):
                child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
                child.start()
                child.join(120)
                assert child.exitcode == 0
        finally:
            stop.set()

        for server in servers:
            server.result()


def test_python_exits_while_daemon_threads_convert_their_inputs():
    script = """
import sys, threading, time
import headrace as hr

model = hr.load(sys.argv[1])
started = threading.Semaphore(0)

class Slow:
    def __array__(self, *_, **__):
        started.release()
        while True:
            time.sleep(0.0001)

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

lingering = Lingering()
for _ in range(3):
    threading.Thread(target=lambda: model.run({"text": Slow()}), daemon=True).start()
    started.acquire()
print("done")
"""
    assert run_python("-c", script, ROOT / "examples/languages/model.onnx") == "done\n"


@pytest.mark.parametrize("length", [1, 256])
def test_python_exits_while_daemon_threads_run(minilm_path, length):
    script = f"""
import sys, threading, time
import numpy as np
import headrace as hr

model = hr.load(sys.argv[1])
inputs = {{value.name: np.ones((1, {length}), np.int64) for value in model.inputs}}

def serve():
    while True:
        model.run(inputs)

for _ in range(3):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert run_python("-c", script, minilm_path) == "done\n"
