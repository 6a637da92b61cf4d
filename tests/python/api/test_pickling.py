"""Models and sessions, as they travel to other processes."""

import copy
import gc
import pickle
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import headrace as hr
import headrace.onnxruntime as ort
from support import (
    ARITHMETIC,
    arithmetic_inputs,
    assert_same,
    check_arithmetic,
    load,
    parse,
    run_python,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"

TOTAL = """
total (float[2] x, float[2] old) => (float[2] new, float[2] seen) {
  new = Add(old, x)
  seen = Identity(new)
}
"""


@pytest.fixture
def path(tmp_path):
    onnx.save(parse(ARITHMETIC), tmp_path / "modèle.onnx")
    return tmp_path / "modèle.onnx"


def through_pickle(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


def save_scaling(path, **options):
    """A model with 4 MB of weights."""
    model = parse("scale (float[1] x) => (float[n] y) { y = Mul(x, weights) }")
    weights = np.arange(2**20, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, path, **options)
    return weights


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol_will_do(path, protocol):
    session = hr.Session()
    session["x"] = np.arange(3)

    values = [hr.load(path), session, hr.Session(), ort.InferenceSession(path)]
    model, session, empty, inference = through_pickle(values, protocol)

    check_arithmetic(model)
    assert (session["x"].tolist(), len(empty)) == ([0, 1, 2], 0)
    assert inference._model_path == str(path)


def test_a_model_from_a_path_travels_without_its_weights(tmp_path):
    weights = save_scaling(tmp_path / "model.onnx")
    pickled = pickle.dumps(hr.load(tmp_path / "model.onnx"))

    assert len(pickled) < 1000
    assert_same(pickle.loads(pickled).run({"x": [2]})["y"], 2 * weights)


def test_a_relative_path_holds_in_another_process_and_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    model = hr.load(path.name)

    monkeypatch.chdir("/")
    code = f"""
import pickle
model = pickle.loads({pickle.dumps(model)!r})
print(model.run({{"x": [[1, 2, 3]], "bias": [1, 1, 1]}})["sum"])
"""
    assert run_python("-c", code) == "[[2. 3. 4.]]\n"


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_from_bytes_carries_them(kind):
    contents = bytearray(parse(ARITHMETIC).SerializeToString())
    source = kind(contents)
    model = hr.load(source)

    contents[:] = bytes(len(contents))
    if kind is bytearray:
        source.clear()
    check_arithmetic(through_pickle(model))


def test_a_session_from_bytes_carries_them_once(tmp_path):
    weights = save_scaling(tmp_path / "model.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    pickled = pickle.dumps(ort.InferenceSession((tmp_path / "model.onnx").read_bytes(), options))

    assert len(pickled) < weights.nbytes + 2000
    session = pickle.loads(pickled)
    assert session.get_session_options().intra_op_num_threads == 1
    assert_same(session.run(None, {"x": [3]})[0], 3 * weights)


def test_options_travel_as_they_were_at_the_load(path):
    names = ["negated"]
    models = [hr.load(path, outputs=names), hr.load(path_or_bytes=path, outputs=iter(names))]
    names[0] = "sum"

    for model in through_pickle(through_pickle(models)):
        assert list(model.run(arithmetic_inputs())) == ["negated"]


@pytest.mark.parametrize("changed", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize("before_pickling", [False, True])
def test_a_changed_file_is_an_error(tmp_path, changed, before_pickling):
    external = {"save_as_external_data": True, "location": "weights.bin"}
    save_scaling(tmp_path / "model.onnx", **external)
    model = hr.load(tmp_path / "model.onnx")
    pickled = pickle.dumps(model)

    file = tmp_path / changed
    original = file.read_bytes()
    file.write_bytes(
        original.replace(b"Mul", b"Add") if changed == "model.onnx" else original[:-1] + b"\0"
    )
    with pytest.raises(hr.ModelError, match=r"model\.onnx.* has changed"):
        pickle.loads(pickle.dumps(model) if before_pickling else pickled)

    # Only the contents count, so a copy on another machine will do.
    file.unlink()
    file.write_bytes(original)
    assert pickle.loads(pickled).run({"x": [2]})["y"][3] == 6


def test_a_missing_file_is_named(path):
    pickled = pickle.dumps(hr.load(path))
    path.unlink()
    with pytest.raises(hr.ModelError, match=r"cannot unpickle.*modèle\.onnx.*no such file"):
        pickle.loads(pickled)


def test_a_stream_goes_on_from_a_pickled_session():
    model = load(TOTAL, state={"old": "new"}, state_prefix="a.")
    model.session["nibbles"] = np.array([-8, 7], ml_dtypes.int4)
    model.run({"x": [1, 2]})

    other, session = through_pickle((model, model.session))
    assert other.run({"x": [1, 2]}, session=session)["seen"].tolist() == [2, 4]
    assert_same(session["nibbles"], model.session["nibbles"])
    assert model.session["a.old"].tolist() == [1, 2]
    assert len(other.session) == 0

    session.reset()
    assert session["a.old"].tolist() == [0, 0]


def test_a_damaged_session_is_an_error():
    session = hr.Session()
    session["x"] = np.frombuffer(b"sound", np.uint8)
    with pytest.raises(hr.InputError, match="damaged"):
        pickle.loads(pickle.dumps(session).replace(b"sound", b"wound"))


def test_a_model_can_be_copied_and_freed(path):
    model = copy.deepcopy(hr.load(path))
    check_arithmetic(model)

    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_the_first_releases_pickles_open_whole(monkeypatch):
    """The first model's path was made relative, so that it leads to the file beside the pickle."""
    monkeypatch.chdir(FIXTURES)
    from_path, from_bytes, session, inference = pickle.loads(Path("version_1.pickle").read_bytes())

    assert from_path.run({"x": [1, 2]}, session=session)["seen"].tolist() == [4, 6]
    assert from_bytes.run({"x": [1, 2]}, session=session)["seen"].tolist() == [5, 8]
    assert inference.run(["new"], {"x": [1, 2], "old": [1, 1]})[0].tolist() == [2, 3]
    assert inference.get_session_options().execution_mode == ort.ExecutionMode.ORT_PARALLEL
    assert through_pickle(inference).run(["new"], {"x": [1, 2], "old": [1, 1]})[0][1] == 3
