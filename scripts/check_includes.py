"""Checks that the tree's includes follow its design, and prints each that does not."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]

# A folder of src/ may include its own headers, the public ones, and those of the folders after it.
FOLDERS = """
    tools/verification  tools  tools/drawing  tools/arrays

    api  api/views  api/inspection  api/sessions  api/calls  api/devices

    cpu  cpu/trees  cpu/resize  cpu/resize/microkernels  cpu/recurrent  cpu/recurrent/microkernels
    cpu/attention  cpu/attention/microkernels  cpu/unpacked  cpu/unpacked/microkernels
    cpu/conv  cpu/conv/microkernels
    cpu/gemm  cpu/gemm/formats  cpu/gemm/microkernels  cpu/reduce  cpu/reduce/microkernels
    cpu/pointwise  cpu/pointwise/microkernels  cpu/movement  cpu/movement/microkernels
    cpu/simd  cpu/threads  cpu/tiles

    cuda/kernels  cuda  cuda/threads

    rewrite  rewrite/placement  rewrite/liveness  rewrite/quantization  rewrite/fusions
    rewrite/simplify  rewrite/matching

    onnx  extension

    ops/ml  ops/text
    ops/contrib  ops/generation  ops/control  ops/quantized  ops/transformer  ops/image
    ops/signal  ops/random  ops/tensor  ops/neural  ops/sequence  ops/math  ops/shape
    ops/pointwise  ops

    lowering  lowering/slices  lowering/emit  lowering/exec_graph

    runtime  runtime/state  runtime/streams  runtime/plans  runtime/memory  runtime/program
    runtime/device

    graph  primitives  primitives/scalar  base  base/unicode  platform
"""
DEPTHS = {folder: depth for depth, folder in enumerate(FOLDERS.split())}

# Outside a device's own folders, only its factory is seen, and only from here.
DEVICES = ("cpu", "cuda")
DEVICE_USERS = "api/devices"

# The standard's headers have no dot. These are the libraries', and any other is the system's.
LIBRARY_HEADER = re.compile(
    r"(CLI|fmt|hwy|nanobind|nlohmann|numpy|protozero|re2|sanitizer|tsl)/"
    r"|cuda[._]|cublas|cudnn|kissfft|onnxruntime_|utf8proc|xxhash|zip"
)

# Each may include its own headers, those of the folders beside it here, the public ones and the
# libraries'. The public headers may include only each other and the standard's.
FRONT_ENDS = {"cli": ("dropin",), "dropin": (), "python/src": ("dropin",)}

INCLUDE = re.compile(r'^#include (["<])([^">]+)', re.MULTILINE)
SOURCE_SUFFIXES = (".h", ".cpp", ".cu")

SYSTEM_FAULT = "is the system's, for src/platform alone"

# The drop-in library has a folder for those too, and includes lists that CMake writes.
OUTSIDE_PLATFORM = "dropin/platform"
GENERATED_SUFFIX = ".inc"

MOST_FILES = 30
COUNTED_FOLDERS = ("bench", "cli", "dropin", "include", "python", "src", "tests")


def is_systems(header: str) -> bool:
    return "." in header and not LIBRARY_HEADER.match(header)


def fault_of(folder: str, header: str, is_own: bool) -> str | None:
    """What is wrong with an include in that folder of src/, if anything."""
    if not is_own:
        return SYSTEM_FAULT if is_systems(header) and folder != "platform" else None

    target = str(Path(header).parent)
    if target == "headrace":
        return None
    if DEPTHS.get(target, -1) < DEPTHS[folder]:
        return "lies in a higher folder"

    layer = target.partition("/")[0]
    is_foreign_device = layer in DEVICES and layer != folder.partition("/")[0]
    if is_foreign_device and (folder, header) != (DEVICE_USERS, f"{layer}/device.h"):
        return "is a device's own"
    return None


def include_faults(root: Path) -> Iterator[str]:
    for path in sorted((root / "src").rglob("*")):
        if path.suffix not in SOURCE_SUFFIXES:
            continue

        name, folder = path.relative_to(root), str(path.parent.relative_to(root / "src"))
        if folder not in DEPTHS:
            yield f"{name}: its folder has no place in {Path(__file__).name}"
            continue

        for quote, header in INCLUDE.findall(path.read_text()):
            if fault := fault_of(folder, header, quote == '"'):
                yield f"{name}: {header} {fault}"


def outside_fault_of(root: Path, top: str, header: str, is_own: bool) -> str | None:
    """What is wrong with an include in a front end or a public header, if anything."""
    if not is_own:
        if is_systems(header):
            return SYSTEM_FAULT
        return "is a library's" if top == "include" and "." in header else None

    path = Path(header)
    folders = (top, *FRONT_ENDS.get(top, ()), "include")
    is_found = any((root / folder / path).is_file() for folder in folders)
    return None if is_found and ".." not in path.parts else "is not public"


def outside_faults(root: Path) -> Iterator[str]:
    for top in (*FRONT_ENDS, "include"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix not in SOURCE_SUFFIXES:
                continue

            for quote, header in INCLUDE.findall(path.read_text()):
                is_of_platform = path.parent == root / OUTSIDE_PLATFORM and quote == "<"
                if is_of_platform or header.endswith(GENERATED_SUFFIX):
                    continue
                if fault := outside_fault_of(root, top, header, quote == '"'):
                    yield f"{path.relative_to(root)}: {header} {fault}"


def crowded_folders(root: Path) -> Iterator[str]:
    counts = Counter(
        path.parent.relative_to(root)
        for top in COUNTED_FOLDERS
        for path in (root / top).rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
    )
    for folder, count in sorted(counts.items()):
        if count > MOST_FILES:
            yield f"{folder}: {count} files, of at most {MOST_FILES}; give it sub-folders by job"


def main() -> int:
    faults = [*include_faults(ROOT), *outside_faults(ROOT), *crowded_folders(ROOT)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
