"""The C++ headers that the package carries."""

from pathlib import Path


def get_include() -> str:
    """The folder to give a compiler for `#include <headrace/...>`."""
    return str(Path(__file__).with_name("include"))
