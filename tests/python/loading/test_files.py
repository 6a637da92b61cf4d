"""Models in files, as the `onnx` package saves them."""

import shutil

import numpy as np
import onnx
import pytest

import headrace as hr
from support import DTYPES, assert_same, parse, run_python

WEIGHTS = np.arange(256 * 300, dtype=np.float32).reshape(256, 300)

LAYOUTS = {
    "inside": {},
    "one data file": {"save_as_external_data": True, "location": "weights.bin"},
    "a file each": {"save_as_external_data": True, "all_tensors_to_one_file": False},
}


def save(folder, **layout):
    model = parse("""
    g (float[1, 256] x) => (float[1, 300] product, float[256, 300] copy) {
      product = MatMul(x, weights)
      copy = Identity(negated)
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "weights"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(-WEIGHTS, "negated"))

    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx", **layout)
    return folder / "model.onnx"


def check(model):
    results = model.run({"x": np.eye(1, 256, 5, np.float32)})
    assert_same(results["product"], WEIGHTS[5:6])
    assert_same(results["copy"], -WEIGHTS)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_model_outlives_its_files(tmp_path, layout):
    folder = tmp_path / "mes modèles 模型"
    model = hr.load(str(save(folder, **layout)))

    for path in folder.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    check(model)

    shutil.rmtree(folder)
    check(model)


def test_a_model_outlives_its_bytes(tmp_path):
    content = bytearray(save(tmp_path).read_bytes())
    model = hr.load(content)

    content[:] = bytes(len(content))
    check(model)


def test_finds_data_beside_a_relative_path(tmp_path, monkeypatch):
    save(tmp_path, **LAYOUTS["one data file"])
    monkeypatch.chdir(tmp_path)
    check(hr.load("model.onnx"))


def test_names_a_missing_file(tmp_path):
    path = save(tmp_path, **LAYOUTS["one data file"])

    (tmp_path / "weights.bin").unlink()
    with pytest.raises(hr.NoSuchFile, match=r"weights\.bin.*no such file"):
        hr.load(path)

    path.unlink()
    with pytest.raises(hr.NoSuchFile, match=r"model\.onnx.*no such file"):
        hr.load(path)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reads_constants_from_typed_fields(dtype):
    values = np.array([[0, 1, -2], [100, -100, 127]]).astype(dtype)
    number = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    constant = onnx.helper.make_tensor("constant", number, values.shape, values)
    assert not constant.raw_data

    model = parse("g () => (y) { y = Identity(constant) }")
    model.graph.initializer.append(constant)
    assert_same(hr.load(model.SerializeToString()).run({})["y"], values)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_reads_tensors_of_any_size_wherever_they_lie(tmp_path, dtype, raw):
    number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    arrays = [np.arange(count, dtype=dtype) for count in (1, 1023, 1024, 2047, 2048, 70_000, 0)]

    model = parse("""g (bool c) => (y) {
      y = If(c) <then_branch = t () => (r) {}, else_branch = e () => (r) {}>
    }""")
    for branch in (attribute.g for attribute in model.graph.node[0].attribute):
        names = [f"w{index}" for index in range(len(arrays))]
        for name, array in zip(names, arrays, strict=True):
            content = array.tobytes() if raw else array
            tensor = onnx.helper.make_tensor(name, number, array.shape, content, raw=raw)
            if branch.name == "t":
                branch.initializer.append(tensor)
            else:
                branch.node.append(onnx.helper.make_node("Constant", [], [name], value=tensor))
        branch.node.append(onnx.helper.make_node("Concat", names, ["r"], axis=0))

    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    for condition in (False, True):
        result = hr.load(tmp_path / "model.onnx").run({"c": condition})["y"]
        assert_same(result, np.concatenate(arrays))


def test_a_model_may_have_more_data_files_than_a_process_may_open(tmp_path):
    names = [f"w{index}" for index in range(100)]
    model = parse(f"g () => (y) {{ y = Sum({', '.join(names)}) }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(WEIGHTS[0], n) for n in names)
    onnx.save(model, tmp_path / "model.onnx", **LAYOUTS["a file each"])
    assert len(list(tmp_path.iterdir())) == 101

    code = f"""
import resource, headrace as hr
resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))
print(hr.load({str(tmp_path / "model.onnx")!r}).run({{}})["y"][2])
"""
    assert run_python("-c", code).strip() == "200.0"
