from collections.abc import Iterable, Mapping
from typing import Any, final

from numpy.typing import NDArray

from headrace._records import Plan, ValueInfo

__version__: str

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

    def run(
        self,
        inputs: Mapping[str, object],
        outputs: Iterable[str] | None = None,
        *,
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Computes the outputs, or the named ones, into new arrays or those in `out`."""

    def plan(self, inputs: Mapping[str, object]) -> Plan:
        """Finds what a call would do, from shapes, or from arrays where values decide a shape."""

def load_file(path: str, threads: int | None, optimize: bool, outputs: object) -> Model: ...
def load_bytes(data: bytes, threads: int | None, optimize: bool, outputs: object) -> Model: ...
def from_dlpack(capsule: object) -> NDArray[Any]: ...
def as_strided(
    x: NDArray[Any],
    shape: list[int],
    strides: list[int],
    offset: int,
    out: NDArray[Any] | None,
    threads: int | None,
) -> NDArray[Any]: ...
def operators() -> list[tuple[str, str, int]]: ...
def active_target() -> str: ...
def measure_peak_flops() -> float: ...
