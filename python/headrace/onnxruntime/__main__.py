"""Runs an untouched program with `import onnxruntime` redirected to Headrace."""

import argparse
import builtins
import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from headrace.onnxruntime import install
from headrace.onnxruntime._options import PRECISIONS


def run_script(path: Path, options: dict[str, Any]) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent)
    install(**options)

    # runpy would take the module away at the script's last line, though threads and pools that are
    # still at work need it to unpickle the script's functions.
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__file__=str(path), __builtins__=builtins)
    exec(compile(path.read_bytes(), path, "exec"), vars(script))


def run_module(name: str, options: dict[str, Any]) -> None:
    install(**options)
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m headrace.onnxruntime", description=__doc__)
    parser.add_argument("-m", action="store_true", help="the program is a module, not a script")
    parser.add_argument("--precision", choices=PRECISIONS, help="of products (default: fp32)")
    parser.add_argument(
        "--skip-padding",
        action="store_true",
        default=None,
        help="make outputs zero at masked tokens and skip those, in the models that allow it",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script and its arguments")
    arguments = parser.parse_args()

    if not arguments.program:
        parser.error("name a script, or -m and a module")

    options = {"precision": arguments.precision, "skip_padding": arguments.skip_padding}
    sys.argv = arguments.program
    if arguments.m:
        run_module(sys.argv[0], options)
    elif Path(sys.argv[0]).is_file():
        run_script(Path(sys.argv[0]).absolute(), options)
    else:
        parser.error(f"there is no script {sys.argv[0]!r}")


if __name__ == "__main__":
    main()
