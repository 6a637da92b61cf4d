"""A caller's boolean is true with any byte but 0, as NumPy has it."""

import numpy as np
import pytest

import headrace as hr
from support import parse

SOURCE = parse("""flags (bool[rows, columns] x) => (negated, number, places) {
  negated = Not(x)
  number = Cast<to = 1>(x)
  places = NonZero(x)
}""").SerializeToString()


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::3], lambda x: np.broadcast_to(x[3], (4, 300))],
    ids=["dense", "transposed", "strided", "broadcast"],
)
def test_any_byte_is_true(view):
    stored = np.random.default_rng(0).choice(np.array([0, 0, 1, 2, 255], np.uint8), (7, 300))
    before = stored.copy()
    expected = view(stored) != 0

    results = hr.load(SOURCE).run({"x": view(stored.view(bool))})
    np.testing.assert_array_equal(results["negated"].view(np.uint8), ~expected)
    np.testing.assert_array_equal(results["number"], expected)
    np.testing.assert_array_equal(results["places"], np.nonzero(expected))
    np.testing.assert_array_equal(stored, before)


@pytest.mark.parametrize("place", [0, 255, 256, 2047, 2048, 2099])
def test_a_lone_stray_byte_is_found(place):
    stored = np.zeros((7, 300), np.uint8)
    stored.flat[place] = 2
    np.testing.assert_array_equal(
        hr.load(SOURCE).run({"x": stored.view(bool)})["number"], stored / 2
    )


def test_a_session_keeps_them_as_ones():
    session = hr.Session()
    session["flags"] = np.array([0, 255, 2], np.uint8).view(bool)
    assert session["flags"].view(np.uint8).tolist() == [0, 1, 1]
