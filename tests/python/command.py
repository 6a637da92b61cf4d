"""Runs the `headrace` command."""

import json
import subprocess

from support import PROGRAMS

SUCCESS, FAILURE, USAGE, BAD_MODEL, UNSUPPORTED_MODEL, BAD_INPUT, FAILED_VERIFICATION = range(7)


def headrace(line, code=SUCCESS):
    """With None, any exit code will do."""
    result = subprocess.run(
        [PROGRAMS / "headrace", *line.split()], capture_output=True, text=True, errors="replace"
    )
    assert code in (result.returncode, None), result.stderr
    assert bool(result.stderr) == (result.returncode != SUCCESS or "--mock" in line)
    return result


def rows_of(line, code=SUCCESS):
    return [" ".join(row.split()) for row in headrace(line, code).stdout.splitlines()]


def report_of(line, code=SUCCESS):
    return json.loads(headrace(f"{line} --json", code).stdout)
