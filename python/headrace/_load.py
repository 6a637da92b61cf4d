"""Loading a model."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Literal

from headrace import _core
from headrace._mock import Mock, MockWarning
from headrace._operator import Operator
from headrace._pickling import remembering_origin
from headrace._selection import Selection, plain_selections
from headrace._slicing import Slicing, with_checked_results


@remembering_origin
def load(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    threads: int | None = None,
    device: str = "cpu",
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8"] = "fp32",
    optimize: bool = True,
    outputs: Iterable[str] | None = None,
    select: Mapping[str, Selection] | None = None,
    skip_padding: bool = False,
    streams: int | None = None,
    slicing: Slicing = True,
    state: Mapping[str, str] | Literal["auto"] | None = None,
    state_prefix: str = "",
    mock: bool | Mock = False,
    plugins: Iterable[str | os.PathLike[str] | Operator] = (),
    memory_limit: int | None = None,
) -> _core.Model:
    """Loads an ONNX model. Once this returns, the model no longer depends on any file.

    Args:
        path_or_bytes: The path of an ONNX file, or the bytes of one that has no external data.
        threads: The most threads that one call may use, the caller's included. By default, as
            many as the process may run at once.
        device: "cpu", or in a build with CUDA, "cuda" or "cuda:N".
        precision: "bf16" rounds the operands of matrix products, convolutions and attention to
            bfloat16, and "int8" quantizes those of products with a matrix of weights. Tensors are
            float32 either way. A GPU has "fp16" and "tf32" in place of "int8".
        optimize: With False, the graph runs as written, without rewrites.
        outputs: The values to compute, inner ones too. By default, the graph's outputs.
        select: Outputs to return only a part of, each with an index such as `np.s_[:, -1:]`. Only
            what that part needs is computed.
        skip_padding: Makes outputs zero at the tokens that attention's mask hides, so that those
            need not be computed.
        streams: The most streams that the graph's independent branches are spread over. By
            default, a branch gets another stream only where that is likely to pay.
        slicing: Whether large tensors run a slice at a time. A pair fixes the size of a slice and
            how many are in flight, and a function of k, b and the extent returns such a pair.
        state: Inputs to keep as variables of the session, each with the output that it is assigned
            from after a call. "auto" pairs `past_key_values.*` with `present.*`.
        state_prefix: Goes in front of the name of each of the model's variables.
        mock: Whether nodes that Headrace cannot run get stand-ins, which yield zeros. If any does,
            there is a `MockWarning`.
        plugins: Further operators, for this model alone: paths of shared libraries, and what
            `headrace.operator` makes. Of two with one name, the later wins.
        memory_limit: The most bytes that the model may take at once: its graph, its weights, and
            all that its calls compute, until they return it.

    Raises:
        ModelError: The model cannot be read, is not ONNX, or contradicts itself.
        UnsupportedError: The model needs what Headrace lacks. The message lists all of it. Or
            padding is to be skipped, and the graph has no mask or mixes padding into other tokens.
        OutOfMemory: The weights do not fit the limit, or the system.
    """
    options = _core.LoadOptions(
        threads=threads,
        device=device,
        precision=precision,
        optimize=bool(optimize),
        outputs=outputs,
        select=plain_selections(select),
        skip_padding=bool(skip_padding),
        streams=streams,
        slicing=with_checked_results(slicing),
        state=state,
        state_prefix=state_prefix,
        mock=mock,
        plugins=plugins,
        memory_limit=memory_limit,
    )
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        model = _core.load_bytes(bytes(path_or_bytes), options)
    else:
        model = _core.load_file(os.fspath(path_or_bytes), options)

    # The caller is beyond the decorator's wrapper.
    for message in model._warnings:
        warnings.warn(message, MockWarning, stacklevel=3)
    return model
