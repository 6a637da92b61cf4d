import asyncio
import concurrent.futures
import gc
import sys
import threading
import weakref

import numpy as np
import pytest

import headrace as hr
from support import ARITHMETIC, arithmetic_inputs, assert_same, load, parse, run_python

# Longer than any machine needs, so a wait that reaches it has hung.
PATIENCE = 60

COUNTER = """
counter (int64 trips, float[1] x) => (float[1] y) {
  y = Loop(trips, , x) <body = step (int64 trip, bool more, float[1] total)
                                 => (bool more_after, float[1] next) {
    more_after = Identity(more)
    one = Constant<value = float {1}>()
    next = Add(total, one)
  }>
}
"""

LOOKUP = """
lookup (float[3] table, int64[1] index) => (float[1] y) { y = Gather(table, index) }
"""

ENDLESS = {"trips": 2**62, "x": [0]}
BAD_LOOKUP = {"table": [1, 2, 3], "index": [7]}


@pytest.fixture(scope="module")
def counter():
    return load(COUNTER)


@pytest.fixture
def blocked(counter):
    """A stream, and the future that keeps it busy."""
    stream = hr.Stream()
    blocker = counter.submit(ENDLESS, stream=stream)
    yield stream, blocker
    blocker.cancel()


def count(trips, start=0):
    return {"trips": trips, "x": [start]}


def run_script(tmp_path, code):
    """The script gets `hr`, `model` and `ENDLESS`."""
    path = tmp_path / "counter.onnx"
    path.write_bytes(parse(COUNTER).SerializeToString())
    start = f"import headrace as hr\nmodel = hr.load({str(path)!r})\nENDLESS = {ENDLESS}\n"
    return run_python("-c", start + code).split()


def test_a_future_gives_what_run_gives():
    model = load(ARITHMETIC)
    buffer = np.empty((2, 3), np.float32)
    future = model.submit(arithmetic_inputs(), ["product"], out={"product": buffer})

    assert list(future.result()) == ["product"]
    assert future.result()["product"] is buffer
    assert_same(buffer, model.run(arithmetic_inputs())["product"])
    assert (future.done(), future.cancel(), future.cancelled()) == (True, False, False)


def test_events_order_work_across_streams(counter):
    streams = [hr.Stream(), hr.Stream(device="cpu")]
    buffers = [np.zeros(1, np.float32), np.zeros(1, np.float32)]

    for step in range(100):
        this, other = step % 2, 1 - step % 2
        inputs = {"trips": 100, "x": buffers[this]}
        counter.submit(inputs, out={"y": buffers[other]}, stream=streams[this])
        streams[other].wait(streams[this].record())

    streams[0].synchronize(PATIENCE)
    assert buffers[0] == 10_000


def test_a_wait_that_times_out_leaves_the_work_running(counter, blocked):
    stream, blocker = blocked
    future = counter.submit(count(3), stream=stream)

    for wait in (future.result, future.exception, stream.synchronize, stream.record().synchronize):
        with pytest.raises(hr.Timeout):
            wait(timeout=0.01)

    assert counter.submit(count(2)).result(PATIENCE)["y"] == 2
    assert blocker.cancel()
    assert future.result(PATIENCE)["y"] == 3
    assert blocker.cancelled()
    with pytest.raises(hr.Cancelled):
        blocker.result()


def test_a_deadline_stops_an_endless_loop(counter):
    with pytest.raises(hr.DeadlineExceeded):
        counter.run(ENDLESS, timeout=0.05)
    with pytest.raises(hr.DeadlineExceeded):
        counter.submit(ENDLESS, timeout=0.05).result(PATIENCE)
    assert counter.run(count(4), timeout=PATIENCE)["y"] == 4


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_timeout_must_be_a_duration(counter, timeout):
    with pytest.raises(hr.InputError, match="timeout"):
        counter.run(count(1), timeout=timeout)
    assert counter.run(count(1), timeout=float("inf"))["y"] == 1


def test_a_failure_reaches_the_future_and_the_stream():
    model = load(LOOKUP)
    stream = hr.Stream()
    future = model.submit(BAD_LOOKUP, stream=stream)
    concurrent.futures.wait([future], PATIENCE)

    with pytest.raises(hr.InputError, match="Gather"):
        stream.synchronize(PATIENCE)
    assert isinstance(future.exception(), hr.InputError)
    assert model.submit({**BAD_LOOKUP, "index": [2]}, stream=stream).result(PATIENCE)["y"] == 3
    stream.synchronize(PATIENCE)


def test_inputs_live_until_the_call_ends_and_no_longer(blocked):
    stream, blocker = blocked
    inputs = arithmetic_inputs(1000)
    expected = inputs["x"] + inputs["bias"]
    freed = threading.Event()
    weakref.finalize(inputs["x"], freed.set)

    future = load(ARITHMETIC).submit(inputs, stream=stream)
    inputs.clear()
    gc.collect()
    assert not freed.is_set()

    blocker.cancel()
    assert_same(future.result(PATIENCE)["sum"], expected)
    assert freed.wait(PATIENCE)


def test_a_strided_copy_takes_its_turn(counter, blocked):
    stream, blocker = blocked
    source = np.zeros(1, np.float32)
    counter.submit(count(3), out={"y": source}, stream=stream)
    repeated = hr.as_strided(source, [4], [0], stream=stream)
    with pytest.raises(hr.InputError):
        hr.as_strided(source, [4], [1], stream=stream)

    blocker.cancel()
    stream.synchronize(PATIENCE)
    assert repeated.tolist() == [3, 3, 3, 3]


def test_futures_work_with_the_standard_library(counter):
    futures = [counter.submit(count(trips), stream=hr.Stream()) for trips in range(20)]
    called = threading.Event()
    futures[-1].add_done_callback(lambda _: called.set())

    ended = concurrent.futures.as_completed(futures, PATIENCE)
    assert sorted(future.result()["y"] for future in ended) == list(range(20))
    assert called.wait(PATIENCE)


def test_a_deadline_in_the_queue_reaches_a_waiter_that_does_not_ask(counter, blocked):
    future = counter.submit(count(1), timeout=0.02, stream=blocked[0])
    assert concurrent.futures.wait([future], PATIENCE).done == {future}
    assert isinstance(future.exception(), hr.DeadlineExceeded)


def test_a_callback_that_exits_ends_nothing_else(counter, blocked):
    stream, blocker = blocked
    counter.submit(count(1), stream=stream).add_done_callback(lambda _: sys.exit())
    later = counter.submit(count(1000), stream=stream)

    blocker.cancel()
    assert concurrent.futures.wait([later], PATIENCE).done == {later}


def test_asyncio_awaits_results_and_errors(counter, blocked):
    async def main():
        results = await asyncio.gather(*(counter.submit(count(trips)) for trips in range(5)))
        assert [result["y"] for result in results] == list(range(5))

        with pytest.raises(hr.InputError):
            await load(LOOKUP).submit(BAD_LOOKUP)
        with pytest.raises(hr.DeadlineExceeded):
            await counter.submit(count(1), timeout=0.02, stream=blocked[0])

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_cancelling_the_awaiting_task_stops_the_call(counter):
    future = counter.submit(ENDLESS)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(future, 0.02)
        assert future.done()

    asyncio.run(main())
    assert isinstance(future.exception(PATIENCE), hr.Cancelled)


@pytest.mark.parametrize(
    "call",
    [
        "model.run(ENDLESS)",
        "model.submit(ENDLESS).result()",
        "stream.synchronize()",
        "model.submit(ENDLESS), len(model.session)",
    ],
)
def test_ctrl_c_interrupts(tmp_path, call):
    code = f"""
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
stream = hr.Stream()
model.submit(ENDLESS, stream=stream)
try:
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    {call}
except KeyboardInterrupt:
    print("interrupted", model.run({count(3)})["y"][0])
"""
    assert run_script(tmp_path, code) == ["interrupted", "3.0"]


def test_a_forked_child_drops_queued_work_and_goes_on(tmp_path):
    code = f"""
import os
future = model.submit(ENDLESS)
if os.fork() == 0:
    if future.done() and future.cancelled():
        print("dropped", model.submit({count(3)}).result({PATIENCE})["y"][0], flush=True)
    os._exit(0)
os.wait()
print(future.done())
"""
    assert run_script(tmp_path, code) == ["dropped", "3.0", "False"]


def test_unknown_devices_and_counts_are_refused():
    with pytest.raises(hr.InputError, match="'abacus'"):
        hr.Stream("abacus")
    with pytest.raises(hr.InputError, match="'abacus'"):
        load(ARITHMETIC, device="abacus")
    with pytest.raises(hr.InputError, match="at least 1, but is 0"):
        load(ARITHMETIC, streams=0)


def test_no_failed_buffer_is_forgotten_however_many_follow(counter, blocked):
    stream, blocker = blocked
    failing = load(LOOKUP)
    buffers = [np.zeros(1, np.float32) for _ in range(10_000)]
    for buffer in buffers:
        failing.submit(BAD_LOOKUP, out={"y": buffer}, stream=stream)

    readers = [counter.submit({"trips": 1, "x": x}, stream=stream) for x in buffers[::999]]
    bystander = counter.submit({"trips": 1, "x": np.float32([4])}, stream=stream)
    blocker.cancel()

    assert bystander.result(PATIENCE)["y"] == 5
    assert all(isinstance(reader.exception(), hr.InputError) for reader in readers)


def test_failed_buffers_that_nobody_can_reach_are_freed():
    failing, stream = load(LOOKUP), hr.Stream()
    buffers = []
    for _ in range(3000):
        buffer = np.zeros(2, np.float32)
        buffers.append(weakref.ref(buffer))
        future = failing.submit(BAD_LOOKUP, out={"y": buffer[1:]}, stream=stream)
        assert concurrent.futures.wait([future], PATIENCE).done

    assert sum(buffer() is not None for buffer in buffers) < 1000


def test_a_wait_that_raises_frees_all_failed_buffers_for_new_use(counter):
    failing, stream = load(LOOKUP), hr.Stream()
    buffers = np.zeros((200, 1), np.float32)
    for buffer in buffers:
        failing.submit(BAD_LOOKUP, out={"y": buffer}, stream=stream)
    with pytest.raises(hr.InputError):
        stream.synchronize(PATIENCE)

    buffers[...] = 4
    for buffer in buffers:
        assert counter.submit({"trips": 1, "x": buffer}).result(PATIENCE)["y"] == 5
