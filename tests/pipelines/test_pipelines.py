"""Pipelines of scikit-learn, XGBoost and LightGBM, as their converters write them.

Each runs from raw columns to labels, and must give ONNX Runtime's results.
"""

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import xgboost
from onnxmltools.convert.common import data_types as booster_types
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common import data_types
from sklearn import (
    calibration,
    cluster,
    decomposition,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher, text
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import headrace.onnxruntime

# The converters warn of what their libraries have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = np.array(["spam", "égg", "ham"])


def assert_agrees(ours, theirs):
    if isinstance(theirs, list):
        assert [row.keys() for row in ours] == [row.keys() for row in theirs]
        ours, theirs = (pd.DataFrame(rows)[list(theirs[0])].to_numpy() for rows in (ours, theirs))

    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)
    else:
        np.testing.assert_array_equal(ours, theirs)


def check(model, *feeds):
    data = model.SerializeToString()

    # With more threads it adds a forest's votes in another order, and so breaks ties otherwise.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(data, options)
    ours = headrace.onnxruntime.InferenceSession(data)

    for side in ("get_inputs", "get_outputs"):
        described = [
            [(arg.name, arg.type) for arg in getattr(session, side)()] for session in (ours, theirs)
        ]
        assert described[0] == described[1]

    for feed in feeds:
        for pair in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert_agrees(*pair)


def check_rows(model, rows):
    name = model.graph.input[0].name
    check(model, {name: rows}, {name: rows[:1]})


def draw_table(seed, count=400, missing=0.0):
    """Rows, and a number that depends on them. The first column holds categories."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(count, 6)).astype(np.float32)
    rows[:, 0] = random.integers(0, 12, count)
    rows[:, 1] *= random.random(count) < 0.3
    target = rows[:, 1] + rows[:, 2] * rows[:, 3] + rows[:, 0] % 3 + random.normal(0, 0.3, count)
    rows[random.random(rows.shape) < missing] = np.nan
    return rows, target


def classes_of(target, count):
    return np.digitize(target, np.quantile(target, np.arange(1, count) / count))


def draw_texts(seed, count=120):
    random = np.random.default_rng(seed)
    words = ["The", "a", "Win", "money", "NOW", "naïve", "café", "meeting", "at", "10"]
    words += ["notes,", "re:", "free!", "東京", "x_y"]
    texts = [" ".join(random.choice(words, random.integers(0, 15))) for _ in range(count)]
    return np.array(texts, object), NAMES[[("Win" in line) + ("café" in line) for line in texts]]


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.TfidfVectorizer(),
        text.TfidfVectorizer(ngram_range=(1, 2), stop_words=["the", "at"], sublinear_tf=True),
        text.CountVectorizer(ngram_range=(2, 3), lowercase=False, binary=True),
        text.TfidfVectorizer(analyzer="char", ngram_range=(1, 1)),
    ],
)
def test_tf_idf_into_a_linear_model(vectorizer):
    pipeline = make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(*draw_texts(0))

    # ONNX Runtime needs the locale to be installed, and this one always is.
    options = {id(vectorizer): {"locale": "C.UTF-8"}}
    types = [("text", data_types.StringTensorType([None, 1]))]
    check_rows(
        convert_sklearn(pipeline, initial_types=types, options=options), draw_texts(1)[0][:, None]
    )


def test_hashed_words():
    hasher = FeatureHasher(n_features=16, input_type="string")
    rows = np.random.default_rng(0).choice(NAMES, (20, 2)).astype(object)
    types = [("x", data_types.StringTensorType([None, 2]))]
    check_rows(convert_sklearn(hasher.fit(rows), initial_types=types), rows)


def draw_frame(seed):
    rows, target = draw_table(seed, missing=0.1)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rows[:, 2], "fare": rows[:, 3]})
    frame["port"] = random.choice(["Cobh", "Kiel", "Århus", "", f"only {seed}"], len(frame))
    frame["deck"] = random.integers(0, 4 + seed, len(frame))
    return frame, NAMES[classes_of(target + (frame["port"] == "Kiel"), 3)]


@pytest.mark.parametrize("classes", [2, 3])
def test_one_hot_columns_with_missing_values_into_a_forest(classes):
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    fill = SimpleImputer(missing_values="", strategy="constant", fill_value="unknown")
    columns = ColumnTransformer(
        [
            (
                "numbers",
                make_pipeline(SimpleImputer(), preprocessing.StandardScaler()),
                ["age", "fare"],
            ),
            ("port", make_pipeline(fill, one_hot), ["port"]),
            ("deck", one_hot, ["deck"]),
        ]
    )
    frame, labels = draw_frame(0)
    frame["port"] = frame["port"].astype(object)
    labels = labels if classes == 3 else NAMES[(labels == "ham").astype(int)]
    pipeline = make_pipeline(columns, ensemble.RandomForestClassifier(30, random_state=0))
    model = to_onnx(pipeline.fit(frame, labels), frame[:1])

    unseen = draw_frame(1)[0]
    feed = {name: unseen[[name]].to_numpy() for name in unseen}
    check(model, feed, {name: column[:1] for name, column in feed.items()})


CLASSIFIERS = [
    svm.SVC(probability=True, random_state=0),
    svm.SVC(kernel="poly"),
    svm.NuSVC(kernel="sigmoid", probability=True, random_state=0),
    svm.LinearSVC(),
    linear_model.LogisticRegression(),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    linear_model.RidgeClassifier(),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.ExtraTreesClassifier(20, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=20, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    ensemble.BaggingClassifier(n_estimators=3, random_state=0),
    calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), method="isotonic"),
    neighbors.KNeighborsClassifier(),
    neural_network.MLPClassifier((8,), max_iter=30, random_state=0),
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_classifiers(classifier, classes):
    rows, target = draw_table(0)
    labels = NAMES[classes_of(target, classes)] if classes == 3 else classes_of(target, classes)
    check_rows(to_onnx(classifier.fit(rows, labels), rows[:1]), draw_table(1)[0])


OTHERS = [
    svm.SVR(),
    svm.OneClassSVM(),
    linear_model.Ridge(),
    ensemble.RandomForestRegressor(10, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0),
    ensemble.IsolationForest(n_estimators=5, random_state=0),
    neighbors.KNeighborsRegressor(),
    cluster.KMeans(3, random_state=0),
    decomposition.PCA(3),
    preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
    preprocessing.PolynomialFeatures(),
    preprocessing.Normalizer(),
    preprocessing.Binarizer(),
    preprocessing.RobustScaler(),
]


@pytest.mark.parametrize("model", OTHERS, ids=lambda model: type(model).__name__)
def test_regressors_and_transformers(model):
    rows, target = draw_table(0)
    opsets = {"": 21, "ai.onnx.ml": 3}
    check_rows(to_onnx(model.fit(rows, target), rows[:1], target_opset=opsets), draw_table(1)[0])


def test_the_leaves_and_paths_of_a_forest():
    rows, target = draw_table(0)
    forest = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0)
    options = {"decision_leaf": True, "decision_path": True, "zipmap": False}
    model = to_onnx(forest.fit(rows, classes_of(target, 3)), rows[:1], options=options)
    check_rows(model, draw_table(1)[0])


def test_a_forest_in_float64():
    rows, target = draw_table(0)
    forest = ensemble.RandomForestRegressor(10, random_state=0).fit(rows, target)
    model = to_onnx(forest, rows[:1].astype(np.float64))

    # The converter declares float64, against the standard, and ONNX Runtime refuses that.
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    check_rows(model, draw_table(1)[0].astype(np.float64))


def test_dicts_into_a_linear_model():
    rows, target = draw_table(0, 50)
    dicts = [
        {f"f{at}": value for at, value in enumerate(row.tolist()) if value > 0} for row in rows
    ]
    pipeline = make_pipeline(DictVectorizer(sparse=False), linear_model.Ridge()).fit(dicts, target)

    kind = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([])
    )
    check(
        convert_sklearn(pipeline, initial_types=[("x", kind)]),
        *({"x": row} for row in dicts if row),
    )


BOOSTER_TYPES = [("x", booster_types.FloatTensorType([None, 6]))]


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_xgboost(classes):
    rows, target = draw_table(0, missing=0.1)
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    model = kind(n_estimators=40, n_jobs=1).fit(
        rows, classes_of(target, classes) if classes else target
    )
    check_rows(
        onnxmltools.convert_xgboost(model, initial_types=BOOSTER_TYPES),
        draw_table(1, missing=0.1)[0],
    )


@pytest.mark.parametrize("classes", [None, 2, 3])
@pytest.mark.parametrize("categories", [[], [0]])
def test_lightgbm(classes, categories):
    rows, target = draw_table(0, 1500, missing=0.1)
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=20, n_jobs=1, verbose=-1, min_data_per_group=10)
    model.fit(
        rows, classes_of(target, classes) if classes else target, categorical_feature=categories
    )
    check_rows(
        onnxmltools.convert_lightgbm(model, initial_types=BOOSTER_TYPES),
        draw_table(1, missing=0.1)[0],
    )
