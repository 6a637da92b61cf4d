"""The operators of `ai.onnx.ml` other than trees, against ONNX Runtime."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import headrace as hr
import headrace.onnxruntime
from reference import assert_close, check_against_reference, load_reference
from single_node import check_node, feeds, node_model, run_node
from support import PROGRAMS

LABELS = [{"classlabels_ints": [7, 5, 9, 1]}, {"classlabels_strings": ["a", "é", "", "d"]}]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def draw(seed, *shape, dtype=np.float32):
    """Noise, with a row of zeros and a constant one where there is room."""
    numbers = np.random.default_rng(seed).normal(0, 2, shape)
    if len(shape) == 2 and shape[0] > 2:
        numbers[1], numbers[2] = 0, -1
    return numbers.astype(dtype)


def floats(seed, count):
    return (draw(seed, count) / 4).tolist()


def check_ml(name, calls, **options):
    """Also with no rank declared, as old converters write it."""
    model = node_model(f"ai.onnx.ml.{name}", calls[0], **options)
    check_against_reference(model, map(feeds, calls))

    for declared in model.graph.input:
        declared.type.tensor_type.ClearField("shape")
    check_against_reference(model, map(feeds, calls))


def check_rows(name, dtype=np.float32, **options):
    check_ml(name, [[draw(rows, rows, 3, dtype=dtype)] for rows in (1, 40)], **options)
    check_ml(name, [[draw(0, 3, dtype=dtype)]], **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize("count", [1, 3])
def test_scaler(count, dtype):
    check_rows("Scaler", dtype, offset=floats(1, count), scale=floats(2, count))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm, dtype):
    check_rows("Normalizer", dtype, norm=norm)


def test_binarizer():
    check_rows("Binarizer", threshold=-1.0)


@pytest.mark.parametrize("count", [1, 3])
def test_imputer(count):
    rows = draw(0, 9, 3)
    rows[4:7, 1] = rows[5] = np.nan
    for replaced in (np.nan, -1.0):
        options = {"imputed_value_floats": floats(1, count), "replaced_value_float": replaced}
        check_ml("Imputer", [[rows]], **options)

    large = 2**60 + 1
    options = {"imputed_value_int64s": [large] * count, "replaced_value_int64": large + 1}
    check_ml("Imputer", [[large + np.arange(6).reshape(2, 3)]], **options)


@pytest.mark.parametrize("shape", [(4,), (5, 4), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, str])
def test_array_feature_extractor(shape, dtype):
    data = draw(0, *shape, dtype=dtype).astype(object if dtype is str else dtype)
    for indices in (np.array(2), np.array([3, 0, 3]), np.array([[1], [2]])):
        check_ml("ArrayFeatureExtractor", [[data, indices]])


def test_feature_vectorizer_cuts_and_fills():
    inputs = [draw(0, 4, 3), draw(1, 4, 2, 2), draw(2, 4, 1)]
    check_ml("FeatureVectorizer", [inputs], inputdimensions=[3, 3, 4])
    check_ml("FeatureVectorizer", [[draw(0, 5, dtype=np.int64)]], inputdimensions=[5])


COLUMNS = {
    "int64s": np.array([3, -1, 2**40, 0]),
    "floats": np.array([0.5, np.nan, 0, -np.inf], np.float32),
    "strings": np.array(["a", "", "é", "ab"], object),
}
OTHERS = {"int64s": [4, 1], "floats": [-0.0, 1], "strings": ["b", "A"]}


def queries(kind):
    values = np.append(COLUMNS[kind], np.array(OTHERS[kind], COLUMNS[kind].dtype))
    return np.random.default_rng(0).choice(values, (7, 5))


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("keys", COLUMNS)
@pytest.mark.parametrize("values", COLUMNS)
def test_label_encoder(keys, values, version):
    lists = {f"keys_{keys}": COLUMNS[keys].tolist(), f"values_{values}": COLUMNS[values].tolist()}
    defaults = {"default_int64": 11, "default_float": 1.5, "default_string": "?"}

    # ONNX Runtime finds NaN only from opset 4 on, which the next test is for.
    asked = queries(keys)
    if version == 2 and keys == "floats":
        asked[np.isnan(asked)] = np.inf
    for given in ({}, defaults):
        check_ml("LabelEncoder", [[asked]], version=version, **lists, **given)


def test_nan_is_a_key_at_opset_2_as_the_standard_says():
    options = {"keys_floats": [0.5, np.nan], "values_int64s": [3, 4], "version": 2}
    assert run_node("ai.onnx.ml.LabelEncoder", np.array([np.nan], "f"), **options) == [4]


def test_label_encoder_with_tensors():
    tensors = {
        "keys_tensor": np.array([0.1, np.nan]),
        "values_tensor": np.array([2**53 + 1, 2]),
        "default_tensor": np.array([-5]),
    }
    options = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    check_ml("LabelEncoder", [[np.array([0.1, np.float32(0.1), np.nan])]], version=4, **options)


def test_the_last_of_equal_keys_counts_from_opset_4_on():
    """As the standard says. ONNX Runtime keeps the first in all versions."""
    options = {"keys_int64s": [1, 1], "values_int64s": [3, 4]}
    assert run_node("ai.onnx.ml.LabelEncoder", np.array([1]), version=2, **options) == [3]
    assert run_node("ai.onnx.ml.LabelEncoder", np.array([1]), version=4, **options) == [4]


@pytest.mark.parametrize("kind", ["int64s", "strings"])
def test_encoders_that_go_either_way(kind):
    names = COLUMNS["strings"].tolist()
    defaults = {"default_int64": 11, "default_string": "?"}
    lists = {"cats_int64s": COLUMNS["int64s"].tolist(), "cats_strings": names}

    check_ml("CategoryMapper", [[queries(kind)]], **lists, **defaults)
    check_ml("LabelEncoder", [[queries(kind)]], classes_strings=names, **defaults)


def test_categories_that_are_repeated():
    names, numbers = ["a", "b", "a", "c"], [1, 2, 3, 2]
    for asked in (np.array(["a", "c"], object), np.array([1, 2])):
        check_ml("CategoryMapper", [[asked]], cats_strings=names, cats_int64s=numbers)
        check_ml("LabelEncoder", [[asked]], classes_strings=names)
    check_ml("OneHotEncoder", [[np.array([1, 2])]], cats_int64s=numbers)


def test_one_hot_encoder():
    for kind in ("int64s", "strings"):
        check_ml("OneHotEncoder", [[queries(kind)]], **{f"cats_{kind}": COLUMNS[kind].tolist()})
    check_ml("OneHotEncoder", [[draw(0, 9, 2)]], cats_int64s=[-1, 0, 2])

    with pytest.raises(hr.InputError, match="'b' is not among its categories"):
        run_node("ai.onnx.ml.OneHotEncoder", np.array(["b"], object), cats_strings=["a"], zeros=0)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_linear_regressor(transform):
    options = {"coefficients": floats(0, 6), "post_transform": transform, "targets": 2}
    check_rows("LinearRegressor", intercepts=[0.0, 1.0], **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("labels", LABELS)
def test_linear_classifier(labels, transform, dtype):
    options = {"coefficients": floats(0, 12), "intercepts": floats(1, 4), **labels}
    check_rows("LinearClassifier", dtype, outputs=2, post_transform=transform, **options)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_linear_classifier_with_one_score(transform):
    options = {"coefficients": floats(0, 3), "intercepts": [0.1], "classlabels_ints": [7, 5]}
    check_rows("LinearClassifier", outputs=2, post_transform=transform, **options)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "one_class": one_class}
    vectors = {"n_supports": 37, "support_vectors": floats(0, 111), "coefficients": floats(1, 37)}
    check_rows("SVMRegressor", rho=[0.1], **options, **vectors)
    check_rows("SVMRegressor", rho=[0.1], **options, coefficients=floats(0, 3))


def svm(counts, labels):
    classes, vectors = len(counts), sum(counts)
    return {
        "outputs": 2,
        "vectors_per_class": counts,
        "support_vectors": floats(0, 3 * vectors),
        "coefficients": floats(1, (classes - 1) * vectors),
        "rho": floats(2, classes * (classes - 1) // 2),
        "kernel_params": [0.3, 0.5, 2.0],
        **{name: values[:classes] for name, values in labels.items()},
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("counts", [[3, 4], [2, 30, 0, 5]])
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_svm_classifier(kernel, counts, labels, has_probabilities):
    options = svm(counts, labels)
    if has_probabilities:
        pairs = len(options["rho"])
        options |= {"prob_a": floats(3, pairs), "prob_b": floats(4, pairs)}
    check_rows("SVMClassifier", kernel_type=kernel, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vectors_per_class": [3, -1]}, "a count for each"),
        ({"vectors_per_class": [3, 5]}, "21 numbers do not make 8 support vectors"),
        ({"coefficients": [1.0]}, "coefficients must hold 7 numbers, but holds 1"),
        ({"rho": [1.0, 2.0]}, "rho must hold 1 numbers"),
        ({"prob_a": [1.0]}, "prob_b must hold 1 numbers, but holds 0"),
        ({"kernel_params": [1.0]}, "kernel_params must hold 3"),
    ],
)
def test_a_malformed_svm_is_refused(changes, message):
    with pytest.raises(hr.ModelError, match=message):
        run_node("ai.onnx.ml.SVMClassifier", draw(0, 2, 3), **svm([3, 4], LABELS[0]) | changes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(metric, dtype):
    calls = [[draw(0, 2, 5, dtype=dtype), draw(1, count, 5, dtype=dtype)] for count in (1, 70)]
    check_node("com.microsoft.CDist", calls, metric=metric)

    far = draw(2, 40, 5, dtype=dtype) + 1000
    assert not run_node("com.microsoft.CDist", far, far, metric=metric).diagonal().any()


def zip_map(labels):
    return node_model("ai.onnx.ml.ZipMap", [draw(0, 1, 2)], **labels)


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, -5]}, {"classlabels_strings": ["é", "a"]}]
)
def test_zip_map_gives_a_list_of_dicts(labels):
    data = zip_map(labels).SerializeToString()
    theirs, ours = load_reference(data), headrace.onnxruntime.InferenceSession(data)
    assert ours.get_outputs()[0].type == theirs.get_outputs()[0].type

    for rows in (draw(0, 1, 2), draw(1, 2, 9).T, draw(2, 0, 2)):
        # As text, since the order of the keys counts too.
        assert repr(ours.run(None, {"x0": rows})) == repr(theirs.run(None, {"x0": rows}))
    with pytest.raises(hr.InputError, match="the scores"):
        hr.load(data).run({"x0": draw(0, 1, 3)})


def test_values_and_bindings_know_maps_and_strings():
    value_of = headrace.onnxruntime.OrtValue.ortvalue_from_numpy
    data = zip_map({"classlabels_strings": ["a", "b"]}).SerializeToString()
    session = headrace.onnxruntime.InferenceSession(data)
    (maps,) = session.run_with_ort_values(None, {"x0": value_of(draw(0, 1, 2))})
    assert (maps.data_type(), maps.is_tensor_sequence()) == (
        "seq(map(string,tensor(float)))",
        False,
    )

    data = node_model("Cast", [np.arange(2)], to=TensorProto.STRING).SerializeToString()
    session, texts = headrace.onnxruntime.InferenceSession(data), np.array(["", ""], object)
    binding = session.io_binding()
    binding.bind_cpu_input("x0", np.array([4, 56]))
    binding.bind_ortvalue_output("y0", value_of(texts))
    session.run_with_iobinding(binding)
    assert texts.tolist() == ["4", "56"]


def test_the_command_saves_and_verifies_maps(tmp_path):
    onnx.save(zip_map({"classlabels_strings": ["é", "a"]}), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", rows := draw(0, 3, 2))
    for arguments in (["run", "--save", "out.npz"], ["verify"]):
        command = [PROGRAMS / "headrace", arguments[0], "model.onnx", "x.npy", *arguments[1:]]
        subprocess.check_output(command, cwd=tmp_path)

    saved = np.load(tmp_path / "out.npz")
    assert saved["y0.keys"].tolist() == ["a", "é"]
    np.testing.assert_array_equal(saved["y0.values"], rows[:, ::-1])


def map_model(name, keys, values, **attributes):
    model = node_model(f"ai.onnx.ml.{name}", [draw(0, 1)], **attributes)
    scalar = helper.make_tensor_type_proto(values, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(keys, scalar))
    return model.SerializeToString()


def check_maps(data, maps):
    theirs, ours = load_reference(data), headrace.onnxruntime.InferenceSession(data)
    assert ours.get_inputs()[0].type == theirs.get_inputs()[0].type
    for given in maps:
        assert_close(ours.run(None, {"x0": given})[0], theirs.run(None, {"x0": given})[0])


def test_dict_vectorizer():
    by_name = {"string_vocabulary": ["b", "é", "a", "b"]}
    data = map_model("DictVectorizer", TensorProto.STRING, TensorProto.FLOAT, **by_name)
    check_maps(data, [{"a": 1.5, "b": -2.0}, {"other": 1.0, "é": 3.0}])
    assert hr.load(data).run({"x0": {}})["y0"].tolist() == [[0, 0, 0, 0]]

    by_number = {"int64_vocabulary": [5, -1]}
    check_maps(
        map_model("DictVectorizer", TensorProto.INT64, TensorProto.FLOAT, **by_number),
        [{-1: 2.0, 3: 1.0}],
    )

    with pytest.raises(hr.InputError, match="input 'x0' is a map from string to float32, but got"):
        hr.load(data).run({"x0": draw(0, 4)})
    with pytest.raises(hr.InputError, match="input 'x0' cannot be read as float32"):
        hr.load(data).run({"x0": {"a": "b"}})


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_INT64"])
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(cast_to, form):
    options = {"cast_to": cast_to, "map_form": form, "max_map": 5}
    data = map_model("CastMap", TensorProto.INT64, TensorProto.FLOAT, **options)
    check_maps(data, [{3: 1.5, 0: -2.5, 9: 4.0}, {1: 7.0}])


def test_a_map_is_no_tensor_and_no_sequence_of_them():
    for name in ("Relu", "SequenceLength", "Shape"):
        model = zip_map({"classlabels_int64s": [1, 2]})
        model.graph.node.append(helper.make_node(name, ["y0"], ["z"]))
        with pytest.raises(hr.ModelError, match=name):
            hr.load(model.SerializeToString())
