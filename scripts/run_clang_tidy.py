"""Runs clang-tidy on every source file of a build, several files at a time.

Most of its time goes on the standard headers, so files with the same flags are checked as one unit.
A unit that fails is checked again file by file, and only that counts.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

MOST_FILES_PER_UNIT = 12

# Names at the start of a line's declaration, and the members of enums that have no scope.
DECLARED = re.compile(
    r"^(?:class|struct|enum(?: class)?|using|concept) (\w+)"
    r"|^[\w[][^\n(=]*?[ *&](\w+)(?:\(| =|\{|;)",
    re.MULTILINE,
)
ENUMERATORS = re.compile(r"^enum (?!class)[^{]*\{([^}]*)\}", re.MULTILINE)


@dataclass
class Unit:
    flags: str
    files: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def names_in(path: str) -> set[str]:
    """Roughly what the file declares. Two files that share a name cannot be one unit."""
    text = Path(path).read_text()
    names = {first or second for first, second in DECLARED.findall(text)}
    names.update(re.findall(r"\w+", " ".join(ENUMERATORS.findall(text))))
    return names


def make_units(build: Path) -> list[Unit]:
    units: list[Unit] = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if (
            not path.is_relative_to(Path.cwd())
            or path.is_relative_to(build)
            or ".venv" in path.parts
        ):
            continue

        # Highway includes such a file again for each target, so it must be alone.
        is_alone = "HWY_TARGET_INCLUDE" in path.read_text()
        flags = entry["file"] if is_alone else entry["command"].partition(" -o ")[0]
        names = names_in(entry["file"])

        for unit in units:
            if (
                unit.flags == flags
                and len(unit.files) < MOST_FILES_PER_UNIT
                and not unit.names & names
            ):
                break
        else:
            units.append(unit := Unit(flags))
        unit.files.append(entry["file"])
        unit.names |= names
    return sorted(units, key=lambda unit: -len(unit.files))


def find_faults(build: Path, files: list[str]) -> str:
    command = ["clang-tidy", "-p", str(build), "--quiet", files[0]]
    command += [f"--extra-arg=-include{file}" for file in files[1:]]
    result = subprocess.run(command, capture_output=True, text=True)

    if result.returncode == 0:
        return ""
    if len(files) == 1:
        return result.stdout + result.stderr

    print(f"Checking {len(files)} files one by one: {result.stdout.partition(os.linesep)[0]}")
    return "".join(find_faults(build, [file]) for file in files)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        faults = "".join(pool.map(lambda unit: find_faults(build, unit.files), make_units(build)))
    sys.exit(faults or None)


if __name__ == "__main__":
    main()
