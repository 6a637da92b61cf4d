"""Builds the sdist and a self-contained wheel into dist/."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Where cmake/manylinux.cmake has its compiler and libraries.
TOOLCHAIN = ROOT / "build-toolchain"

MANYLINUX_REPAIR = ["--plat", "manylinux_2_28_x86_64", "--only-plat"]

# Debian's packages of the libraries that are compiled into the wheel's files.
HEADER_PACKAGES = [
    "libcli11-dev",
    "libkissfft-dev",
    "libprotozero-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
    "robin-map-dev",
]


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def only_match(folder: Path, pattern: str) -> Path:
    (match,) = folder.glob(pattern)
    return match


def bundled_libraries(wheel: Path) -> set[str]:
    """By the names that their files had before auditwheel put a hash in them."""
    return {re.sub(r"-[0-9a-f]{8}(?=\.)", "", path.name) for path in wheel.glob("*.libs/*")}


def debian_package_of(library: str) -> str:
    # auditwheel's own list lacks the libraries that dpkg knows under /lib, not /usr/lib.
    search = ["dpkg-query", "--search", f"*-linux-gnu/{library}"]
    return subprocess.check_output(search, text=True).partition(":")[0]


def add_toolchain_notices(libraries: set[str], licences: Path) -> set[str]:
    """Returns those of the libraries that are not conda-forge's."""
    runtime = TOOLCHAIN / "compiler/share/licenses/libstdc++"
    shutil.copytree(runtime, licences / "libstdc++")

    for record in TOOLCHAIN.glob("libraries/conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if its_own := {name for name in libraries if f"lib/{name}" in package["files"]}:
            notices = Path(package["extracted_package_dir"], "info/licenses")
            shutil.copytree(notices, licences / package["name"])
            libraries = libraries - its_own

    return libraries


def add_notices(wheel: Path, manylinux: bool) -> None:
    """The licences of the libraries in a wheel ask to be passed on with it."""
    licences = only_match(wheel, "*.dist-info/licenses")
    libraries = bundled_libraries(wheel)
    if manylinux:
        libraries = add_toolchain_notices(libraries, licences)

    for package in [*HEADER_PACKAGES, *map(debian_package_of, libraries)]:
        shutil.copy(f"/usr/share/doc/{package}/copyright", licences / package)

    nanobind = distribution("nanobind").read_text("licenses/LICENSE")
    assert nanobind is not None
    (licences / "nanobind").write_text(nanobind)

    # For its C header.
    onnxruntime = distribution("onnxruntime").locate_file("onnxruntime/LICENSE")
    (licences / "onnxruntime").write_text(onnxruntime.read_text())


def build(work: Path, destination: Path, manylinux: bool) -> None:
    # Unlike one that is built from the sdist, this wheel shares ccache's objects with `make build`.
    system = "manylinux" if manylinux else "distribution"
    settings = [f"-Cbuild-dir=build-{system}", f"-Ccmake.toolchain-file=cmake/{system}.cmake"]
    run_module("build", "--sdist", "--wheel", *settings, "--outdir", work, ROOT)

    policy = MANYLINUX_REPAIR if manylinux else []
    wheel = only_match(work, "*.whl")
    run_module("auditwheel", "repair", *policy, "--wheel-dir", work / "whole", wheel)

    run_module("wheel", "unpack", "--dest", work / "open", only_match(work, "whole/*.whl"))
    add_notices(only_match(work, "open/*"), manylinux)

    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir()
    run_module("wheel", "pack", "--dest-dir", destination, only_match(work, "open/*"))
    shutil.copy(only_match(work, "*.tar.gz"), destination)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--manylinux", action="store_true", help="build for glibc 2.28, not for this machine's"
    )
    arguments = parser.parse_args()

    if arguments.manylinux:
        os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = str(TOOLCHAIN / "libraries/lib")

    with tempfile.TemporaryDirectory() as work:
        build(Path(work), ROOT / "dist", arguments.manylinux)


if __name__ == "__main__":
    main()
