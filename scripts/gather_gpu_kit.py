"""Gathers from a build all that scripts/check_gpu.sh needs on another machine."""

import argparse
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import portable_models

# The other machine has its own of these, and its Python may need newer ones than ours.
STAYS_BEHIND = re.compile(r"lib(c|m|dl|rt|pthread|z|crypto)\.so|libcu")


def libraries_of(program: Path) -> dict[str, str]:
    listing = subprocess.check_output(["ldd", program], text=True)
    return dict(re.findall(r"(\S+) => (/\S+)", listing))


def download_onnx(python: Path, kit: Path) -> None:
    """The conformance cases come from it, and their expected values change with its version."""
    pip = [sys.executable, "-m", "pip", "--python", str(python), "download", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--dest", kit, f"onnx=={version('onnx')}"], check=True)


def gather(build: Path, kit: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(build / "python/headrace", kit / "python/headrace", ignore=ignored)

    (kit / "bin").mkdir()
    shutil.copy(build / "bin/headrace", kit / "bin")

    (kit / "lib").mkdir()
    for program in [build / "bin/headrace", *build.glob("python/headrace/*.so")]:
        for name, path in libraries_of(program).items():
            if not STAYS_BEHIND.match(name):
                shutil.copy(path, kit / "lib" / name)

    portable_models.save_all(kit / "models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("kit", type=Path)
    parser.add_argument("--python", type=Path, default=Path("build-gpu/venv/bin/python"))
    arguments = parser.parse_args()

    gather(arguments.build, arguments.kit)
    download_onnx(arguments.python, arguments.kit)

    size = sum(path.stat().st_size for path in arguments.kit.rglob("*"))
    print(f"{arguments.kit} holds {size / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
