"""Rewrites the lists at the end of docs/operators.md from the operator registry."""

from itertools import groupby
from pathlib import Path
from textwrap import fill

from headrace import _core

PAGE = Path(__file__).parents[1] / "docs/operators.md"
MARK = "<!-- scripts/write_operator_page.py writes the rest. -->"

# No operator's opset is worth a mention if it is this old.
OLDEST_OPSET = 7


def current_page() -> str:
    parts = [PAGE.read_text().partition(MARK)[0] + MARK]

    for domain, rows in groupby(_core.operators(), key=lambda row: row[0]):
        names = [name + (f" ({opset})" if opset > OLDEST_OPSET else "") for _, name, opset in rows]
        title = f"`{domain}`" if domain else "The default domain"
        parts += [f"## {title}: {len(names)} operators", fill(", ".join(names) + ".", width=100)]

    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
