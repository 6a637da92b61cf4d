"""The binaries export the public API, all of it and nothing else."""

import re
import subprocess

import headrace as hr
from support import PROGRAMS, ROOT

BUILD = PROGRAMS.parent

# extension.h needs no symbol, as the example plugin shows by linking against nothing.
HEADERS = "".join(
    path.read_text() for path in (ROOT / "include/headrace").glob("*.h") if path.stem != "extension"
)

# clang-format starts what a namespace declares at the left margin.
CLASSES = set(re.findall(r"^(?:class|struct) (\w+)[^;{]*\{", HEADERS, re.MULTILINE))
FUNCTIONS = set(
    re.findall(
        r"^(?!inline|using)[\w[][^(=\n]* (\w+)\((?:[^{;]|\{\})*\)(?: noexcept)?;$",
        HEADERS,
        re.MULTILINE,
    )
)


def symbols(binary, *options):
    """The demangled name of each symbol that other files can link to, with nm's letter for it."""
    command = ["nm", "--defined-only", "--extern-only", "--demangle", *options, binary]
    listing = subprocess.check_output(command, text=True)
    return {name: kind for kind, name in re.findall(r"^\w+ (\w) (.*)", listing, re.MULTILINE)}


def owner(symbol):
    """The class or the function of Headrace's namespace that a symbol belongs to."""
    match = re.match(r"(?:typeinfo for )?headrace::(\w+)", symbol)
    return match and match[1]


def test_the_library_exports_what_the_headers_declare():
    exported = symbols(BUILD / "lib/libheadrace.so", "--dynamic")
    owners = set(map(owner, exported))
    assert FUNCTIONS <= owners <= CLASSES | FUNCTIONS

    everything = symbols(BUILD / "src/libheadrace.a")
    methods = {name for name, kind in everything.items() if kind == "T" and owner(name) in CLASSES}
    assert len(methods) > 50
    assert methods - set(exported) == set(), "add their class to cmake/headrace.map"


def test_the_python_module_exports_only_its_entry_point():
    assert list(symbols(hr._core.__file__, "--dynamic")) == ["PyInit__core"]


def test_the_front_ends_take_the_engine_from_the_shared_library():
    for binary in (hr._core.__file__, PROGRAMS / "headrace"):
        listing = subprocess.check_output(["nm", "--dynamic", "--demangle", binary], text=True)
        assert " U headrace::Model::load(" in listing
