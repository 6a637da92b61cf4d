"""Runs an untouched program with `import onnxruntime` redirected to Headrace."""

import argparse
import atexit
import builtins
import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from headrace.onnxruntime import install
from headrace.onnxruntime._compare.journal import report
from headrace.onnxruntime._original import find_original
from headrace.onnxruntime._redirect import JOURNAL_VARIABLE, PRECISIONS


def report_at_exit() -> None:
    """Turns the redirect into a comparison."""
    descriptor, name = tempfile.mkstemp(prefix="headrace-compare-", suffix=".jsonl")
    os.close(descriptor)
    os.environ[JOURNAL_VARIABLE] = name
    path, launcher = Path(name), os.getpid()

    @atexit.register
    def print_report() -> None:
        # A forked child inherits the handler.
        if os.getpid() == launcher:
            print(f"\n{report(path)}", file=sys.stderr)
            path.unlink()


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
    parser.add_argument(
        "--compare",
        action="store_true",
        help="give the program ONNX Runtime's results, and report how Headrace's compare",
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="of products (default: fp32)")
    parser.add_argument(
        "--skip-padding",
        action="store_true",
        default=None,
        help="make outputs zero at masked tokens and skip those, in the models that allow it",
    )
    parser.add_argument("--plugin", action="append", metavar="FILE", help="a library of operators")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script and its arguments")
    arguments = parser.parse_args()

    if not arguments.program:
        parser.error("name a script, or -m and a module")

    if not arguments.m and not Path(arguments.program[0]).is_file():
        parser.error(f"there is no script {arguments.program[0]!r}")

    if arguments.compare:
        if find_original() is None:
            parser.error("--compare needs the package onnxruntime")
        report_at_exit()

    options = {
        "precision": arguments.precision,
        "skip_padding": arguments.skip_padding,
        "plugins": arguments.plugin,
    }
    sys.argv = arguments.program
    if arguments.m:
        run_module(sys.argv[0], options)
    else:
        run_script(Path(sys.argv[0]).absolute(), options)


if __name__ == "__main__":
    main()
