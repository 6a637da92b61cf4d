"""Makes `import onnxruntime` give `headrace.onnxruntime`."""

import os
import sys
import warnings
from pathlib import Path

from headrace.onnxruntime._options import PRECISION_VARIABLE, PRECISIONS, SKIP_PADDING_VARIABLE

_OURS = "headrace.onnxruntime"

# It holds a module named onnxruntime, which redirects the process that imports it.
_SEARCH_PATH = str(Path(__file__).with_name("_search_path"))


def install(*, precision: str | None = None, skip_padding: bool | None = None) -> None:
    """Redirects `import onnxruntime` from now on, here and in the processes that this one starts.

    Call it before importing whatever uses ONNX Runtime. A second call does no harm.

    Args:
        precision: As for `headrace.load`, for all sessions made from now on.
        skip_padding: Likewise, for the models that allow it. The others run as usual.
    """
    if precision is not None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, but is {precision!r}")
        os.environ[PRECISION_VARIABLE] = precision
    if skip_padding is not None:
        os.environ[SKIP_PADDING_VARIABLE] = "1" if skip_padding else "0"

    if sys.modules.get("onnxruntime") not in (None, sys.modules[_OURS]):
        warnings.warn(
            "onnxruntime was imported before headrace.onnxruntime.install(), "
            "and the modules that imported it go on using it",
            RuntimeWarning,
            stacklevel=2,
        )

    redirect_imports()

    # multiprocessing hands sys.path to its workers, and other children inherit the environment.
    # Programs take the first entry for their own folder, so that stays.
    if _SEARCH_PATH not in sys.path:
        sys.path.insert(1, _SEARCH_PATH)

    inherited = os.environ.get("PYTHONPATH", "")
    if _SEARCH_PATH not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_SEARCH_PATH, inherited]))


def redirect_imports() -> None:
    for name in _modules_of("onnxruntime"):
        del sys.modules[name]

    for name in _modules_of(_OURS):
        sys.modules[name.removeprefix("headrace.")] = sys.modules[name]


def _modules_of(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]
