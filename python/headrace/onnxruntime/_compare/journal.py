"""What a comparison has found: a line of JSON for each event, and the report that sums them up.

Workers of a pool end without running any exit handler. So no process keeps a tally: each appends
its events to one file as they happen, and the launcher reads that last.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace.onnxruntime._compare.difference import Difference


@dataclass(frozen=True)
class Journal:
    """The part about one model."""

    path: Path
    model: str

    def add_load(self) -> None:
        self._add()

    def add_call(self, ours: float, theirs: float, found: Difference) -> None:
        """With each engine's seconds."""
        self._add(seconds=[ours, theirs], difference=[found.is_too_large, found.size])

    def add_refusal(self, message: str) -> None:
        self._add(refusal=message)

    def add_finding(self, message: str) -> None:
        self._add(finding=message)

    def _add(self, **event: Any) -> None:
        # One write in append mode is not interleaved with another process's.
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"model": self.model, **event}).encode() + b"\n")


@dataclass
class _Tally:
    calls: int = 0
    differing_calls: int = 0
    our_seconds: float = 0.0
    their_seconds: float = 0.0
    largest_difference: float = 0.0
    refusals: Counter[str] = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"seconds": [ours, theirs], "difference": [is_too_large, size]}:
                self.calls += 1
                self.differing_calls += is_too_large
                self.our_seconds += ours
                self.their_seconds += theirs
                self.largest_difference = max(self.largest_difference, size)
            case {"refusal": message}:
                self.refusals[message] += 1
            case {"finding": message}:
                self.findings.append(message)

    def lines(self) -> list[str]:
        lines = [] if self.calls or self.refusals else ["never called"]

        if self.calls:
            verdict = f"{self.differing_calls} DIFFER" if self.differing_calls else "all agree"
            lines += [
                f"calls: {self.calls}, {verdict}; largest difference {self.largest_difference:.1e}",
                f"Headrace {self.our_seconds * 1e3:,.2f} ms, "
                f"ONNX Runtime {self.their_seconds * 1e3:,.2f} ms: "
                f"{self.their_seconds / self.our_seconds:.2f}x",
            ]

        lines += self.findings
        for message, count in self.refusals.items():
            lines += f"REFUSED{f' {count} times' if count > 1 else ''}: {message}".splitlines()
        return lines


def report(path: Path) -> str:
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    with path.open("rb") as file:
        for event in map(json.loads, file):
            tallies[event["model"]].add(event)

    lines = ["Headrace beside ONNX Runtime"]
    for model, tally in tallies.items():
        lines += ["", model, *(f"  {line}" for line in tally.lines())]
    return "\n".join(lines if tallies else [*lines, "No model was loaded through `onnxruntime`."])
