"""ONNX Runtime's own package, where it is installed beside the redirect.

Its tools are Python programs that write model files. They are imported from its folder and run on
Headrace's API, and only what they need of its compiled code is the original's.
"""

import importlib.util
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from headrace.onnxruntime._options import SessionOptions
from headrace.onnxruntime._providers import CPU_PROVIDER

NAME = "onnxruntime"
TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")

# It holds a module named onnxruntime, which redirects the process that imports it.
SEARCH_PATH = str(Path(__file__).with_name("_search_path"))

_package: ModuleType | None = None


def find_original() -> ModuleSpec | None:
    return PathFinder.find_spec(NAME, [entry for entry in sys.path if entry != SEARCH_PATH])


def original() -> ModuleType:
    """The package itself, whatever `import onnxruntime` gives.

    Raises:
        ModuleNotFoundError: It is not installed.
    """
    imported = importlib.import_module(NAME)
    if imported.__name__ == NAME:
        return imported

    if _package is None:
        redirected = take_modules()
        try:
            import_original()
        finally:
            take_modules()
            sys.modules.update(redirected)

    assert _package is not None
    return _package


def import_original() -> ModuleType:
    """Imports the package under its own name, which no other module may have at the time."""
    spec = find_original()
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("this needs the package onnxruntime, too", name=NAME)

    package = sys.modules[NAME] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(package)
    except BaseException:
        del sys.modules[NAME]
        raise
    return package


def take_modules() -> dict[str, ModuleType]:
    """Frees all names under `onnxruntime`, and returns what had them."""
    global _package
    taken = {name: sys.modules.pop(name) for name in modules_of(NAME)}

    # Compiled code can be imported only once, so the original is kept for `original`.
    package = taken.get(NAME)
    if package is not None and package.__name__ == NAME and hasattr(package, "__path__"):
        _package = package
    return taken


def modules_of(package: str) -> list[str]:
    return [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]


def write_optimized_model(
    source: str | os.PathLike[str] | bytes, options: SessionOptions, others: Mapping[str, object]
) -> None:
    """The file is what ONNX Runtime's optimizer makes of a model, so only that can write it."""
    if find_original() is None:
        warnings.warn("optimized_model_filepath needs the package onnxruntime, too", stacklevel=3)
        return

    package = original()
    theirs = package.SessionOptions()
    theirs.optimized_model_filepath = options.optimized_model_filepath
    theirs.log_severity_level = options.log_severity_level
    theirs.graph_optimization_level = package.GraphOptimizationLevel(
        int(options.graph_optimization_level)
    )
    for key, value in options._native.entries.items():
        theirs.add_session_config_entry(key, value)

    # Its options hold no reference to these.
    arrays = options._added("initializer", "external_initializer")
    values = {name: package.OrtValue.ortvalue_from_numpy(array) for name, array in arrays.items()}

    for kind, name, value in options._additions:
        match kind:
            case "initializer":
                theirs.add_initializer(name, values[name])
            case "external_initializer":
                theirs.add_external_initializers([name], [values[name]])
            case "external_file":
                theirs.add_external_initializers_from_files_in_memory([name], [value], [len(value)])
            case "size_by_name":
                theirs.add_free_dimension_override_by_name(name, value)
            case "size_by_denotation":
                theirs.add_free_dimension_override_by_denotation(name, value)

    package.InferenceSession(source, theirs, [CPU_PROVIDER], **others)


class ToolFinder:
    """An entry of `sys.meta_path`, for `import onnxruntime.quantization` and the like."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, tool = name.partition(".")
        if package != NAME or tool not in TOOLS or (spec := find_original()) is None:
            return None
        return PathFinder.find_spec(name, spec.submodule_search_locations)
