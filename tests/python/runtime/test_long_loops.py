"""Loops with so many trips that copying what they carry in each would never end."""

import numpy as np
import pytest

import headrace as hr
from support import assert_same, load

TRIPS = 50_000
LARGE = np.arange(1 << 22, dtype=np.float32)

# Each gives `a_next` and `b_next` without changing an element, and after an even number of trips
# leaves `a` as it was.
BODIES = {
    "identity": "a_next = Identity(a) b_next = Identity(b)",
    "swap": "a_next = Identity(b) b_next = Identity(a)",
    "outer value": "a_next = Identity(x) b_next = Identity(b)",
    "reshape": """flat = Flatten(a) last = Constant<value_ints = [-1]>()
        a_next = Reshape(flat, last) b_next = Identity(b)""",
    "branch": """none = Constant<value_int = 0>() is_never = Less(trip, none)
        a_next = If(is_never) <then_branch = t () => (float[] r) { r = Neg(a) },
                               else_branch = e () => (float[] r) { r = Identity(a) }>
        b_next = Identity(b)""",
    "inner loop": """two = Constant<value_int = 2>()
        a_next = Loop(two, , a) <body = inner (int64 i, bool c, float[] v) => (bool d, float[] w) {
          d = Identity(c) w = Identity(v) }>
        b_next = Identity(b)""",
}


def carrying(body):
    return f"""g (int64 trips, float[n] x) => (float[] y, float[] z, float[] picked) {{
      y, z, picked = Loop(trips, , x, x) <body = step (int64 trip, bool more, float[] a, float[] b)
          => (bool more_next, float[] a_next, float[] b_next, float item) {{
        more_next = Identity(more)
        item = Gather(a, trip)
        {body}
      }}>
    }}"""


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_loop_passes_an_unchanged_value_on(body, optimize):
    results = load(carrying(body), optimize=optimize).run({"trips": TRIPS, "x": LARGE}, timeout=60)

    assert_same(results["picked"], LARGE[:TRIPS])
    for name, other in (("y", "z"), ("z", "y")):
        assert_same(results[name], LARGE)
        assert not np.shares_memory(results[name], LARGE)
        assert not np.shares_memory(results[name], results[other])


def test_so_does_a_scan():
    model = load("""g (float[n] x, int64[t] places) => (float[] y, float[] picked) {
      y, picked = Scan(x, places) <num_scan_inputs = 1,
        body = step (float[] a, int64 place) => (float[] a_next, float item) {
          a_next = Identity(a)
          item = Gather(a, place)
        }>
    }""")
    results = model.run({"x": LARGE, "places": np.arange(TRIPS)}, timeout=60)
    assert_same(results["y"], LARGE)
    assert_same(results["picked"], LARGE[:TRIPS])


def test_a_counter_that_is_passed_on_keeps_its_value():
    model = load("""g (int64 trips, int64 first) => (int64 last, int64[] seen, int64[] trips_seen) {
      last, seen, trips_seen = Loop(trips, , first) <body = step (int64 trip, bool more, int64 old)
          => (bool more_next, int64 new, int64 item, int64 own) {
        more_next = Identity(more)
        new = Identity(trip)
        item = Identity(old)
        own = Identity(trip)
      }>
    }""")
    results = model.run({"trips": 4, "first": 9})
    assert [result.tolist() for result in results.values()] == [3, [9, 0, 1, 2], [0, 1, 2, 3]]


def editing(edit):
    return f"""g (int64 trips) => (int64[] y) {{
      empty = SequenceEmpty<dtype = 7>()
      all = Loop(trips, , empty) <body = step (int64 trip, bool more, seq(int64) old)
          => (bool more_next, seq(int64) new) {{
        more_next = Identity(more)
        front = Constant<value_int = 0>()
        {edit}
      }}>
      y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
    }}"""


COUNT = 200_000
EDITS = {
    "append": ("new = SequenceInsert(old, trip)", range(COUNT)),
    "prepend": ("new = SequenceInsert(old, trip, front)", range(COUNT)[::-1]),
    "push and pop": (
        "a = SequenceInsert(old, front) b = SequenceErase(a) new = SequenceInsert(b, trip)",
        range(COUNT),
    ),
    "queue": (
        "a = SequenceInsert(old, trip) b = SequenceInsert(a, trip) new = SequenceErase(b, front)",
        np.repeat(range(COUNT // 2, COUNT), 2),
    ),
}


@pytest.mark.parametrize(("edit", "expected"), EDITS.values(), ids=EDITS)
def test_a_sequence_is_edited_without_a_copy(edit, expected):
    result = load(editing(edit)).run({"trips": COUNT}, timeout=60)["y"]
    assert_same(result, np.array(expected, np.int64))


def test_a_sequence_of_one_shared_item_still_meets_the_memory_limit():
    model = load(editing("new = SequenceInsert(old, front)"), memory_limit=1_000_000)
    with pytest.raises(hr.OutOfMemory):
        model.run({"trips": 2**62}, timeout=60)
