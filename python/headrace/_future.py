"""The outcome of a call that was queued on a stream."""

import asyncio
import concurrent.futures
import contextlib
import logging
import threading
import time
from collections.abc import Generator, Iterable
from typing import Any

from numpy.typing import NDArray

from headrace import _core
from headrace._errors import Cancelled, DeadlineExceeded

Results = dict[str, NDArray[Any]]

# A call that is still queued at its deadline ends only when something looks at it. The collector
# looks at all that have one, this often.
_SECONDS_BETWEEN_LOOKS = 0.02
_with_deadlines: set["Future"] = set()


class Future(concurrent.futures.Future[Results]):
    """What `Model.submit` returns. It can be awaited, and works with `concurrent.futures`."""

    __module__ = "headrace"

    def __init__(self, task: _core.Task) -> None:
        super().__init__()
        self._task = task
        self.set_running_or_notify_cancel()

        if task.has_deadline():
            _with_deadlines.add(self)
            self.add_done_callback(_with_deadlines.discard)
            _core.wake_collector()

    def result(self, timeout: float | None = None) -> Results:
        """The call's outputs, or its error. At a `Timeout` the call goes on."""
        self._task.wait(timeout)
        self._settle()
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._task.wait(timeout)
        self._settle()
        return super().exception()

    def done(self) -> bool:
        """Whether the call has ended, and so no longer touches its inputs and buffers."""
        self._settle()
        return super().done()

    def cancel(self) -> bool:
        """Stops the call. Returns False if it is too late for that."""
        return self._task.cancel() or self.cancelled()

    def cancelled(self) -> bool:
        error = super().exception() if self.done() else None
        return isinstance(error, Cancelled) and not isinstance(error, DeadlineExceeded)

    def __await__(self) -> Generator[Any, None, Results]:
        return self._wait().__await__()

    async def _wait(self) -> Results:
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wake(_: object) -> None:
            # The loop may have been closed since.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        self.add_done_callback(wake)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            # Until it has stopped, it may still write to the caller's arrays.
            self.cancel()
            await ended.wait()
            raise
        return self.result()

    def _settle(self) -> None:
        """Takes over the task's outcome, if it has one. Several threads may race to."""
        if super().done() or not self._task.done():
            return

        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                results = self._task.result()
            except Exception as error:
                self.set_exception(error.with_traceback(None))
            else:
                self.set_result(results)


def _settle_all(candidates: Iterable[object]) -> None:
    for candidate in candidates:
        try:
            if isinstance(candidate, Future):
                candidate._settle()
        except BaseException:
            # Not even SystemExit from a callback may end the thread that all futures rely on.
            logging.getLogger("concurrent.futures").exception("a future's callback failed")


def _collect() -> None:
    next_look = 0.0
    while True:
        _settle_all(_core.collect_returned(_SECONDS_BETWEEN_LOOKS if _with_deadlines else None))

        if time.monotonic() >= next_look:
            _settle_all(_with_deadlines.copy())
            next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS


def start_collector() -> None:
    """Starts the thread that settles futures, and lets go of the arrays that their calls held."""
    threading.Thread(target=_collect, name="headrace-futures", daemon=True).start()
