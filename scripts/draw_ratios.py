"""Redraws docs/ratios.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"

# A workload, then for one thread and for two: milliseconds, and the ratios to both peers.
ROW = re.compile(r"^\| ([^|]+) \|" + 2 * r" [\d.]+ \| ([\d.]+)x \| ([\d.]+)x \|", re.MULTILINE)

LEFT, TOP, ROW_HEIGHT, BAR_HEIGHT = 170, 50, 24, 9
UNIT, LONGEST_BAR = 150, 3.2
SERIES = [("One thread", "#1f6fb2"), ("Two threads", "#8fbfe0")]


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{BAR_HEIGHT}" fill="{colour}"/>'


def draw_row(top: float, name: str, ratios: list[float]) -> list[str]:
    parts = [text(LEFT - 8, top + BAR_HEIGHT + 4, name, "end")]
    for index, (ratio, (_, colour)) in enumerate(zip(ratios, SERIES, strict=True)):
        y, width = top + index * (BAR_HEIGHT + 1), min(ratio, LONGEST_BAR) * UNIT
        parts += [bar(LEFT, y, width, colour), text(LEFT + width + 4, y + 8, f"{ratio:g}x", size=9)]
    return parts


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    bottom = TOP + len(rows) * ROW_HEIGHT

    parts = [text(LEFT, 18, "Speed relative to the faster peer; the line is level")]
    for index, (name, colour) in enumerate(SERIES):
        x = LEFT + 120 * index
        parts += [bar(x, 28, 16, colour), text(x + 22, 37, name)]

    for index, (name, *cells) in enumerate(rows):
        ratios = [min(map(float, cells[:2])), min(map(float, cells[2:]))]
        parts += draw_row(TOP + index * ROW_HEIGHT, name, ratios)
    parts.append(f'<path d="M{LEFT + UNIT} {TOP - 4}V{bottom}" stroke="#444"/>')

    size = f'width="{LEFT + LONGEST_BAR * UNIT + 50:g}" height="{bottom + 8}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">',
        f'<rect {size} fill="white"/>',
        *parts,
        "</svg>",
    ]
    (DOCS / "ratios.svg").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
