"""Rolling a session's growing variables back."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import headrace as hr
from support import load

FIXTURES = Path(__file__).parents[1] / "fixtures"

APPEND = """
append (float[batch, new] x, float[batch, past] cache) => (next_cache, y) {
  next_cache = Concat<axis = 1>(cache, x)
  y = Neg(next_cache)
}
"""
COUNT = "count (float[2] x, float[2] total) => (next_total) { next_total = Add(total, x) }"


@pytest.fixture
def model():
    model = load(APPEND, state={"cache": "next_cache"})
    model.session["cache"] = np.float32([[1], [2]])
    model.run({"x": [[3, 5, 7], [4, 6, 8]]})
    return model


def forks(session):
    return [session.copy(), pickle.loads(pickle.dumps(session)), session]


@pytest.mark.parametrize("length", [0, 1, 3, 4])
def test_the_next_call_appends_from_there(model, length):
    for session in forks(model.session):
        session.truncate(length)
        y = model.run({"x": [[9], [10]]}, session=session)["y"]
        assert (-y).tolist() == [[*[1, 3, 5, 7][:length], 9], [*[2, 4, 6, 8][:length], 10]]

        session.reset()
        assert session["cache"].tolist() == [[1], [2]]


def test_what_calls_have_not_changed_stays(model):
    model.session["voice"] = np.arange(9)
    model.session.truncate(2)
    assert model.session["voice"].tolist() == list(range(9))


def test_a_value_that_is_set_anew_is_cut_too_and_keeps_its_start(model):
    model.session["cache"] = np.float32([[7, 8, 9]])
    model.session.truncate(1)
    model.run({"x": [[0]]})
    assert model.session["cache"].tolist() == [[7, 0]]

    model.session.reset()
    assert model.session["cache"].tolist() == [[7, 8, 9]]


def test_recurrent_state_refuses_and_nothing_changes(model):
    load(COUNT, state={"total": "next_total"}).run({"x": [1, 1]}, session=model.session)

    for session in forks(model.session):
        with pytest.raises(hr.InputError, match="'total' cannot be rolled back"):
            session.truncate(1)
        assert session["cache"].shape == (2, 4)


@pytest.mark.parametrize(("length", "message"), [(5, "no 5 positions"), (-1, "length -1")])
def test_refuses_a_length_that_it_never_had(model, length, message):
    with pytest.raises(hr.InputError, match=message):
        model.session.truncate(length)
    assert model.session["cache"].shape == (2, 4)


def test_a_file_of_version_1_can_be_truncated_after_its_next_call(model):
    session = hr.Session.load(FIXTURES / "session_version_1.safetensors")
    del session["total"]
    with pytest.raises(hr.InputError, match="no variable that a call has appended to"):
        session.truncate(1)

    model.run({"x": [[5], [6]]}, session=session)
    session.truncate(1)
    assert session["cache"].tolist() == [[1], [2]]


def test_a_variable_at_its_start_is_saved_once(model, tmp_path):
    model.session["voice"] = np.arange(9)
    model.session.save(path := tmp_path / "session.safetensors")
    assert set(safetensors.numpy.load_file(path)) == {"cache", "__start__.cache", "voice"}

    loaded = hr.Session.load(path)
    loaded["voice"][:] = 0
    loaded.reset()
    assert loaded["voice"].tolist() == list(range(9))
