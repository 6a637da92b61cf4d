from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import headrace as hr
from real_models import model_path
from support import DTYPES, assert_same, load, run_python

# Written by version 1 of the format. It must open for good, so it is never written again.
VERSION_1 = Path(__file__).parents[1] / "fixtures/session_version_1.safetensors"

LOG = """
log (float[batch, 1] x, float[batch, past] cache, float[2] total) => (next_cache, next_total) {
  next_cache = Concat<axis = 1>(cache, x)
  one = Constant<value = float {1}>()
  next_total = Add(total, one)
}
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a séance.safetensors"


def load_log():
    return load(LOG, state={"cache": "next_cache", "total": "next_total"})


def test_version_1_opens_whole():
    session = hr.Session.load(VERSION_1)
    assert list(session) == ["cache", "nibbles", "total"]
    assert_same(session["nibbles"], np.array([-8, 7], ml_dtypes.int4))

    load_log().run({"x": [[5], [6]]}, session=session)
    assert session["cache"].tolist() == [[1, 3, 5], [2, 4, 6]]
    assert session["total"].tolist() == [2, 2]

    session.reset()
    assert session["cache"].tolist() == [[1], [2]]
    assert session["total"].tolist() == [0, 0]


def test_every_type_and_shape_comes_back(path):
    session = hr.Session()
    for dtype in [*DTYPES, ml_dtypes.float8_e5m2fnuz, ml_dtypes.uint2]:
        for shape in [(), (0, 3), (3, 1, 2)]:
            session[f"{dtype} {shape}"] = np.arange(np.prod(shape)).reshape(shape).astype(dtype)

    session.save(path)
    loaded = hr.Session.load(path)
    assert list(loaded) == list(session)
    for name, value in session.items():
        assert_same(loaded[name], value)


def test_a_stream_goes_on_in_a_new_process_with_the_same_bits(path):
    start = f"""
import numpy as np, headrace as hr
model = hr.load({str(model_path("silero-vad"))!r}, state={{"state": "stateN"}})
chunks = np.random.default_rng(0).normal(0, 0.1, (40, 1, 576)).astype(np.float32)
def hear(chunks, session):
    for chunk in chunks:
        print(model.run({{"input": chunk, "sr": 16000}}, session=session)["output"].tobytes().hex())
"""
    whole = f"""
session = hr.Session()
session["state"] = np.zeros((2, 1, 128), np.float32)
hear(chunks[:20], session)
session.save({str(path)!r})
hear(chunks[20:], session)
"""
    expected = run_python("-c", start + whole).split()[20:]
    rest = f"hear(chunks[20:], hr.Session.load({str(path)!r}))"

    assert len(set(expected)) == 20
    assert run_python("-c", start + rest).split() == expected


def test_the_safetensors_package_reads_it(path):
    model = load_log()
    model.run({"x": [[3], [4]], "cache": [[1], [2]]})
    model.session.save(path)

    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["version"] == "2"
        assert file.get_tensor("cache").tolist() == [[1, 3], [2, 4]]
        assert file.get_tensor("__start__.cache").tolist() == [[1], [2]]


def test_any_damage_is_an_error_or_changes_nothing(path):
    sound = VERSION_1.read_bytes()
    expected = hr.Session.load(VERSION_1)

    for length in range(len(sound)):
        path.write_bytes(sound[:length])
        with pytest.raises(hr.InputError, match="cannot load the session"):
            hr.Session.load(path)

    opened = 0
    for position in range(len(sound)):
        for bit in (1, 8, 128):
            damaged = bytearray(sound)
            damaged[position] ^= bit
            path.write_bytes(damaged)
            try:
                session = hr.Session.load(path)
            except hr.InputError:
                continue

            opened += 1
            for name, value in expected.items():
                assert_same(session[name], value)
    assert opened < 10


@pytest.mark.parametrize(("shape", "offsets"), [("[2e40]", "[0, 1]"), ("[1]", "[-1e30, 1.5]")])
def test_sizes_and_offsets_must_be_whole_numbers(path, shape, offsets):
    header = f'{{"x": {{"dtype": "U8", "shape": {shape}, "data_offsets": {offsets}}}}}'.encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + b"1")
    with pytest.raises(hr.InputError, match="must be whole numbers"):
        hr.Session.load(path)


def test_other_files_are_named_for_what_they_are(path):
    def assert_refused(message):
        with pytest.raises(hr.InputError, match=message):
            hr.Session.load(path)

    assert_refused("No such file")
    path.write_text("<!DOCTYPE html>")
    assert_refused("not a safetensors file")
    safetensors.numpy.save_file({"weight": np.zeros(3)}, path)
    assert_refused("not one that a session saved")
    path.write_bytes(VERSION_1.read_bytes().replace(b'"version":"1"', b'"version":"3"'))
    assert_refused("version '3'")


def test_saving_again_keeps_links_and_permissions(path):
    target = path.with_name("x" * 250)
    hr.Session().save(target)
    target.chmod(0o600)
    path.symlink_to(target)

    hr.Session.load(VERSION_1).save(path)
    assert (path.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert len(hr.Session.load(target)) == 3


def test_a_save_that_fails_leaves_the_old_file(path):
    session = hr.Session()
    session["kept"] = [1]
    session.save(path)

    session["__metadata__"] = [2]
    with pytest.raises(hr.InputError, match="reserved"):
        session.save(path)
    with pytest.raises(hr.InputError, match="No such file"):
        session.save(path.parent / "absent/file")

    assert list(hr.Session.load(path)) == ["kept"]
    assert list(path.parent.iterdir()) == [path]
