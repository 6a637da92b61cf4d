import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from headrace._future import Future
from headrace._records import KernelEvent, Plan, ProfileEntry, ValueInfo
from headrace._session import Session

__version__: str

@final
class Tensor:
    """An array on a GPU, which other libraries take through DLPack."""

    def __init__(self, array: object, device: str = "cuda") -> None:
        """Copies an array to the device."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
    def numpy(self) -> NDArray[Any]:
        """A copy in the CPU's memory."""

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Event:
    """The point that a stream's work had reached at `Stream.record`."""

    def done(self) -> bool: ...
    def synchronize(self, timeout: float | None = None) -> None:
        """As `Stream.synchronize`, for the work before the event."""

@final
class Stream:
    """Runs the work queued on it in order, and side by side with other streams."""

    def __init__(self, device: str = "cpu", *, handle: int | None = None) -> None:
        """With `handle`, its work is in order with that `cudaStream_t`'s, and queuing waits."""

    def record(self) -> Event: ...
    def wait(self, event: Event) -> None:
        """Holds back the work that is queued from now on until the event."""

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all work queued so far, and raises its first error that is not yet reported."""

@final
class Profile:
    """Adds up where the time goes, in the calls that it observes."""

    def __init__(self) -> None: ...
    @property
    def calls(self) -> int: ...
    @property
    def seconds(self) -> float: ...
    @property
    def nodes(self) -> list[ProfileEntry]: ...
    @property
    def operators(self) -> list[ProfileEntry]: ...
    def table(self, most_nodes: int = 20) -> str:
        """Each operator and the slowest nodes, per call, for people to read."""

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        """Writes the events as JSON that Perfetto opens."""

@final
class Model:
    """A loaded model, made by `headrace.load`. Any number of threads may call it at once."""

    @property
    def inputs(self) -> list[ValueInfo]: ...
    @property
    def outputs(self) -> list[ValueInfo]: ...
    @property
    def metadata(self) -> dict[str, str]:
        """The file's key-value pairs."""

    @property
    def session(self) -> Session:
        """The session of calls that name none."""

    @property
    def _warnings(self) -> list[str]: ...
    @property
    def _accepted_inputs(self) -> list[ValueInfo]: ...
    @property
    def _provenance(self) -> dict[str, Any]: ...
    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None = None,
        *,
        out: Mapping[str, object] | None = None,
        session: Session | None = None,
        timeout: float | None = None,
        observer: Profile | Callable[[KernelEvent], object] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Computes the outputs, or the named ones, into new arrays or those in `out`."""

    def run_many(
        self,
        inputs: Sequence[Mapping[str, object]],
        outputs: Iterable[str] | None = None,
        *,
        sessions: Sequence[Session] | None = None,
        timeout: float | None = None,
    ) -> list[dict[str, NDArray[Any]]]:
        """Makes several calls together, which read the weights once, and lists their results."""

    def submit(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None = None,
        *,
        out: Mapping[str, object] | None = None,
        session: Session | None = None,
        timeout: float | None = None,
        stream: Stream | None = None,
        observer: Profile | Callable[[KernelEvent], object] | None = None,
    ) -> Future:
        """Queues the same call on a stream, by default the session's, and returns a future."""

    def plan(self, inputs: Mapping[str, object], *, session: Session | None = None) -> Plan:
        """Finds what a call would do, from shapes, or from arrays where values decide a shape."""

class Task:
    def done(self) -> bool: ...
    def cancel(self) -> bool: ...
    def wait(self, timeout: float | None) -> None: ...
    def result(self) -> dict[str, NDArray[Any]]: ...
    def has_deadline(self) -> bool: ...

class Variables:
    @staticmethod
    def load(path: str) -> Variables: ...
    def save(self, path: str) -> None: ...
    @staticmethod
    def from_bytes(file: bytes) -> Variables: ...
    def to_bytes(self) -> bytes: ...
    def names(self) -> list[str]: ...
    def contains(self, name: str) -> bool: ...
    def get(self, name: str) -> NDArray[Any]: ...
    def set(self, name: str, value: NDArray[Any]) -> None: ...
    def erase(self, name: str) -> bool: ...
    def reset(self) -> None: ...
    def truncate(self, length: int) -> None: ...
    def copy(self) -> Variables: ...

class OpenSize: ...

class LoadOptions:
    def __init__(self, **options: object) -> None: ...

class OrtSessionOptions:
    entries: dict[str, str]
    intra_op_num_threads: int
    graph_optimization_level: int
    enable_profiling: bool
    profile_file_prefix: str
    def add_entry(self, key: str, value: str, /) -> None: ...
    def add_initializer(self, name: str, value: NDArray[Any], /) -> None: ...
    def add_external_initializer(self, name: str, value: NDArray[Any], /) -> None: ...
    def add_external_file(self, location: str, contents: NDArray[np.uint8]) -> None: ...
    def add_size_by_name(self, name: str, size: int, /) -> None: ...
    def add_size_by_denotation(self, denotation: str, size: int, /) -> None: ...

class OrtRunOptions:
    entries: dict[str, str]
    terminate: bool
    def add_entry(self, key: str, value: str, /) -> None: ...

class OrtSession:
    @staticmethod
    def load_file(path: str, options: OrtSessionOptions, /) -> OrtSession: ...
    @staticmethod
    def load_bytes(data: bytes, options: OrtSessionOptions, /) -> OrtSession: ...
    @staticmethod
    def adopt(model: Model, /) -> OrtSession: ...
    @property
    def model(self) -> Model: ...
    @property
    def model_version(self) -> int: ...
    @property
    def profiling_start_time_ns(self) -> int: ...
    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None,
        out: Mapping[str, object] | None,
        options: OrtRunOptions | None,
    ) -> dict[str, Any]: ...
    def end_profiling(self) -> str: ...

ort_cpu_provider: str

def ort_library_path() -> os.PathLike[str]: ...
def ort_set_seed(seed: int, /) -> None: ...
def ort_with_process_defaults(entries: dict[str, str], /) -> dict[str, str]: ...
def load_file(path: str, options: LoadOptions, /) -> Model: ...
def load_bytes(data: bytes, options: LoadOptions, /) -> Model: ...
def collect_returned(timeout: float | None) -> list[object]: ...
def wake_collector() -> None: ...
def from_dlpack(capsule: object) -> NDArray[Any] | Tensor: ...
def as_strided(
    x: NDArray[Any],
    shape: list[int],
    strides: list[int],
    offset: int,
    out: NDArray[Any] | None,
    stream: Stream | None,
    threads: int | None,
) -> NDArray[Any]: ...
def operators() -> list[tuple[str, str, int]]: ...
def active_target() -> str: ...
def measure_peak_flops() -> float: ...
