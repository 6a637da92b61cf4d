"""What each way of saving does to whatever is at the path already."""

import io
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace as hr
from command import FAILURE, headrace
from support import ARITHMETIC, parse

NOBODY = 65534


def save_session(path):
    session = hr.Session()
    session["numbers"] = np.arange(100_000)
    session.save(path)


def save_timeline(path):
    hr.Profile().save_timeline(path)


def save_outputs(path):
    model = path.with_name("model.onnx")
    model.write_bytes(parse(ARITHMETIC).SerializeToString())
    headrace(f"run {model} --shape x=2,3 --shape bias=3 --save {path}")
    model.unlink()


IS_COMPLETE = {
    save_session: lambda data: data.endswith(np.arange(100_000).tobytes()),
    save_timeline: lambda data: json.loads(data)["traceEvents"] == [],
    save_outputs: lambda data: np.load(io.BytesIO(data))["sum"].shape == (2, 3),
}

each_way = pytest.mark.parametrize("save", IS_COMPLETE)


@each_way
def test_a_pipe_is_written_to(tmp_path, save):
    path = tmp_path / "pipe.npz"
    os.mkfifo(path)

    with ThreadPoolExecutor() as pool:
        received = pool.submit(path.read_bytes)
        save(path)
        assert IS_COMPLETE[save](received.result())
    assert stat.S_ISFIFO(path.stat().st_mode)


def test_a_pipe_without_a_reader_is_an_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(hr.InputError, match="nothing reads"):
        save_session(tmp_path / "pipe")
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


@each_way
def test_a_file_keeps_its_owner_its_permissions_and_its_links(tmp_path, save):
    path, link = tmp_path / "old", tmp_path / "link.npz"
    link.symlink_to("old")
    save(link)
    assert IS_COMPLETE[save](path.read_bytes())

    path.write_text("old")
    path.chmod(0o640)
    if os.getuid() == 0:
        os.chown(path, NOBODY, NOBODY)
    before = path.stat()

    save(link)
    after = path.stat()
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert after.st_mode == before.st_mode
    assert IS_COMPLETE[save](path.read_bytes())
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, path]


@pytest.mark.parametrize("mode", [0o666, 0o644])
def test_another_users_file_is_written_to_or_refused(tmp_path, mode):
    """Only root can be another user. Anyone else checks that the owner may save."""
    path = tmp_path / "theirs"
    path.write_text("old" * 1_000_000)
    path.chmod(mode)
    tmp_path.chmod(0o777)
    is_root = os.getuid() == 0

    if (child := os.fork()) == 0:
        try:
            os.chdir(tmp_path)
            os.setuid(NOBODY if is_root else os.getuid())
            save_session("theirs")
            os._exit(0)
        finally:
            os._exit(1)

    was_saved = os.waitpid(child, 0)[1] == 0
    assert was_saved == (mode == 0o666 or not is_root)
    assert path.stat().st_uid == os.getuid()
    if was_saved:
        assert hr.Session.load(path)["numbers"][-1] == 99_999
    else:
        assert path.read_text() == "old" * 1_000_000


def test_outputs_without_an_array_are_saved_as_an_empty_archive(tmp_path):
    model = parse("g () => (seq(float) y) { y = SequenceEmpty() }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    headrace(f"run {tmp_path}/model.onnx --save {tmp_path}/out.npz")
    assert np.load(tmp_path / "out.npz").files == []


def test_two_arrays_of_one_name_are_not_saved_as_one(tmp_path):
    model = parse("g (float[2] x) => (seq(float) y, z) { y = SequenceConstruct(x) z = Neg(x) }")
    model.graph.node[1].output[0] = model.graph.output[1].name = "y[0]"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    line = f"run {tmp_path}/model.onnx --shape x=2 --save {tmp_path}/out.npz"
    assert "'y[0]'" in headrace(line, FAILURE).stderr
