"""Makes `import onnxruntime` give `headrace.onnxruntime`."""

import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

from headrace.onnxruntime._original import NAME, SEARCH_PATH, ToolFinder, modules_of, take_modules

_OURS = "headrace.onnxruntime"

# Each new session reads these. The processes that a program starts inherit them.
PRECISION_VARIABLE = "HEADRACE_PRECISION"
SKIP_PADDING_VARIABLE = "HEADRACE_SKIP_PADDING"
PLUGINS_VARIABLE = "HEADRACE_PLUGINS"
PRECISIONS = ("fp32", "bf16", "int8")

# It names the journal of a comparison, which all processes of the program write to.
JOURNAL_VARIABLE = "HEADRACE_COMPARE_JOURNAL"


def install(
    *,
    precision: str | None = None,
    skip_padding: bool | None = None,
    plugins: Iterable[str | os.PathLike[str]] | None = None,
) -> None:
    """Redirects `import onnxruntime` from now on, here and in the processes that this one starts.

    Call it before importing whatever uses ONNX Runtime. A second call does no harm.

    Args:
        precision: As for `headrace.load`, for all sessions made from now on.
        skip_padding: Likewise, for the models that allow it. The others run as usual.
        plugins: Likewise, as paths of shared libraries.
    """
    if precision is not None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, but is {precision!r}")
        os.environ[PRECISION_VARIABLE] = precision
    if skip_padding is not None:
        os.environ[SKIP_PADDING_VARIABLE] = "1" if skip_padding else "0"
    if plugins is not None:
        os.environ[PLUGINS_VARIABLE] = os.pathsep.join(map(os.path.abspath, plugins))

    if NAME in sys.modules and not _is_redirected():
        warnings.warn(
            "onnxruntime was imported before headrace.onnxruntime.install(), "
            "and the modules that imported it go on using it",
            RuntimeWarning,
            stacklevel=2,
        )

    redirect_imports()

    # multiprocessing hands sys.path to its workers, and other children inherit the environment.
    # Programs take the first entry for their own folder, so that stays.
    if SEARCH_PATH not in sys.path:
        sys.path.insert(1, SEARCH_PATH)

    inherited = os.environ.get("PYTHONPATH", "")
    if SEARCH_PATH not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SEARCH_PATH, inherited]))


def redirect_imports() -> None:
    if _is_redirected():
        return

    take_modules()
    if JOURNAL_VARIABLE in os.environ:
        from headrace.onnxruntime._compare.sessions import import_compared

        import_compared(Path(os.environ[JOURNAL_VARIABLE]))
        return

    for name in modules_of(_OURS):
        sys.modules[name.removeprefix("headrace.")] = sys.modules[name]
    sys.meta_path.append(ToolFinder)


def _is_redirected() -> bool:
    session_class = getattr(sys.modules.get(NAME), "InferenceSession", None)
    return session_class is not None and session_class.__module__.startswith(_OURS)
