"""Builds the sdist and a self-contained wheel into dist/."""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

ROOT = Path(__file__).parents[1]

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


def add_notices(information: Path) -> None:
    """The licences of the libraries in a wheel ask to be passed on with it."""
    bundled = json.loads(only_match(information, "sboms/*.json").read_bytes())["components"]
    packages = [entry["name"] for entry in bundled if entry["purl"].startswith("pkg:deb/")]

    for package in [*HEADER_PACKAGES, *packages]:
        shutil.copy(f"/usr/share/doc/{package}/copyright", information / "licenses" / package)

    nanobind = distribution("nanobind").read_text("licenses/LICENSE")
    assert nanobind is not None
    (information / "licenses/nanobind").write_text(nanobind)


def build(work: Path, destination: Path) -> None:
    # Unlike one that is built from the sdist, this wheel shares ccache's objects with `make build`.
    run_module("build", "--sdist", "--wheel", "--outdir", work, ROOT)
    run_module("auditwheel", "repair", "--wheel-dir", work / "whole", only_match(work, "*.whl"))

    run_module("wheel", "unpack", "--dest", work / "open", only_match(work, "whole/*.whl"))
    add_notices(only_match(work, "open/*/*.dist-info"))

    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir()
    run_module("wheel", "pack", "--dest-dir", destination, only_match(work, "open/*"))
    shutil.copy(only_match(work, "*.tar.gz"), destination)


def main() -> None:
    with tempfile.TemporaryDirectory() as work:
        build(Path(work), ROOT / "dist")


if __name__ == "__main__":
    main()
