"""Pickling a model, as the call of `load` that made it.

Stored pickles name `load_again` in this module, so neither it nor its arguments may ever change.
"""

import copyreg
import functools
import os
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

import headrace
from headrace._core import Model
from headrace._errors import ModelError
from headrace._mock import Mock
from headrace._operator import Operator

Arguments = ParamSpec("Arguments")


class Origin(NamedTuple):
    path_or_bytes: str | bytes
    options: dict[str, Any]


_origins: weakref.WeakKeyDictionary[Model, Origin] = weakref.WeakKeyDictionary()


def remembering_origin(load: Callable[Arguments, Model]) -> Callable[Arguments, Model]:
    """Makes `load` note its arguments for each model, whichever options it has."""
    original: Callable[..., Model] = load

    def load_and_remember(path_or_bytes: Any, **given: Any) -> Model:
        options: dict[str, Any] = {name: _snapshot(value) for name, value in given.items()}

        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            source: str | bytes = bytes(path_or_bytes)
            model = original(source, **options)
        else:
            model = original(path_or_bytes, **options)
            source = _absolute(path_or_bytes)

        if "plugins" in options:
            options["plugins"] = [
                plugin if isinstance(plugin, Operator) else _absolute(plugin)
                for plugin in options["plugins"]
            ]

        _origins[model] = Origin(source, options)
        return model

    wrapper: Callable[..., Model] = functools.wraps(load)(load_and_remember)
    return wrapper


def reduce_model(model: Model) -> tuple[Callable[..., Model], tuple[Any, ...]]:
    return load_again, (*_origins[model], model._provenance["checksum"])


def load_again(path_or_bytes: str | bytes, options: dict[str, Any], checksum: str) -> Model:
    try:
        model = headrace.load(path_or_bytes, **options)
    except ModelError as error:
        raise type(error)(f"cannot unpickle the model: {error}") from None

    if model._provenance["checksum"] != checksum:
        raise ModelError(
            f"cannot unpickle the model: {path_or_bytes!r} or its external data has changed since "
            "the pickled model was loaded from it"
        )
    return model


def _absolute(path: str | bytes | os.PathLike[str]) -> str:
    return str(Path(os.fsdecode(path)).absolute())


def _snapshot(value: object) -> object:
    """The caller may change a list after the call, and an iterator can be read only once."""
    if isinstance(value, Mock):
        fields: dict[str, Any] = {name: _snapshot(field) for name, field in vars(value).items()}
        return Mock(**fields)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Collection | Iterator) and not isinstance(value, str | bytes | tuple):
        return list(value)
    return value


copyreg.pickle(Model, reduce_model)
