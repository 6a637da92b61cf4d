"""Branches, loops, sequences and optional values, each in the least graph that has it."""

from typing import Any

import numpy as np
from onnx import parser

from operators.cases import Case, Cases, Draw, graph_case


def program(operator: str, text: str, **operands: Any) -> Case:
    """`text` is nodes in ONNX's syntax, whose result is y."""
    nodes = parser.parse_graph(f"g () => () {{ {text} }}").node
    return graph_case(operator, "", list(nodes), operands, ["y"])


def flow(draw: Draw) -> Cases:
    steps, width = draw.pick((4, 64), (500, 512))
    x = draw.floats(steps, width)
    yield program(
        "If",
        """y = If(c) <then_branch = a () => (float[n, m] p) { p = Relu(x) },
                      else_branch = b () => (float[n, m] q) { q = Neg(x) }>""",
        c=np.array(True),
        x=x,
    )
    yield program(
        "Loop",
        """last, y = Loop(n, "", x) <body = b (int64 i, bool c, float[m] s)
               => (bool d, float[m] t, float[m] u) { d = Identity(c) t = Tanh(s) u = Neg(t) }>""",
        n=np.array(steps),
        x=x[0],
    )
    yield program(
        "Scan",
        """last, y = Scan(first, x) <num_scan_inputs = 1, body = b (float[m] s, float[m] r)
               => (float[m] t, float[m] u) { t = Add(s, r) u = Neg(t) }>""",
        first=x[0],
        x=x,
    )


def sequences(draw: Draw) -> Cases:
    x = draw.floats(*draw.pick((4, 64), (128, 2048)))
    split = "s = SplitToSequence(x)"
    join = "y = ConcatFromSequence <axis = 0> (t)"
    body = "b (float[n, m] p) => (float[n, m] q) { q = Relu(p) }"
    for operator, text in {
        "SplitToSequence": "y = SplitToSequence(x)",
        "ConcatFromSequence": f"t = SplitToSequence(x) {join}",
        "SequenceConstruct": "y = SequenceConstruct(x, x)",
        "SequenceEmpty": "s = SequenceEmpty() y = SequenceInsert(s, x)",
        "SequenceInsert": f"{split} t = SequenceInsert(s, x) {join}",
        "SequenceErase": f"{split} t = SequenceErase(s) {join}",
        "SequenceAt": f"{split} i = Constant <value_int = 2> () y = SequenceAt(s, i)",
        "SequenceLength": f"{split} y = SequenceLength(s)",
        "SequenceMap": f"{split} t = SequenceMap <body = {body}> (s) {join}",
        "Optional": "y = Optional(x)",
        "OptionalGetElement": "o = Optional(x) y = OptionalGetElement(o)",
        "OptionalHasElement": "o = Optional(x) y = OptionalHasElement(o)",
    }.items():
        yield program(operator, text, x=x)


FAMILIES = [flow, sequences]
