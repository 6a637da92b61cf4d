"""Models of scikit-learn, XGBoost and LightGBM, trained on seeded data and converted to ONNX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import datasets, ensemble, linear_model, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

ROWS = 10_000
FEATURES = 30

Array = NDArray[Any]


@dataclass(frozen=True)
class Pipeline:
    file: bytes

    rows: Array
    """None of them was trained on."""

    native: Callable[[int], Callable[[Array], object]] | None = None
    """For a count of threads, the library's own fastest predictor."""


def draw_table(classes: int = 2) -> tuple[Array, Array, Array]:
    """Rows to train on, their labels, and other rows."""
    rows, labels = datasets.make_classification(
        2 * ROWS, FEATURES, n_informative=20, n_classes=classes, flip_y=0.05, random_state=0
    )
    return rows[:ROWS].astype(np.float32), labels[:ROWS], rows[ROWS:].astype(np.float32)


def boosted_trees() -> Pipeline:
    training, labels, rows = draw_table()
    model = xgboost.XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.05)
    model.fit(training, labels)
    types = [("x", FloatTensorType([None, FEATURES]))]

    def native(threads: int) -> Callable[[Array], object]:
        booster = model.get_booster().copy()
        booster.set_param({"nthread": threads})
        return partial(booster.inplace_predict, validate_features=False)

    converted = onnxmltools.convert_xgboost(model, initial_types=types)
    return Pipeline(converted.SerializeToString(), rows, native)


def leafwise_trees() -> Pipeline:
    training, labels, rows = draw_table(3)
    model = lightgbm.LGBMClassifier(n_estimators=100, verbose=-1).fit(training, labels)
    types = [("x", FloatTensorType([None, FEATURES]))]
    converted = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    return Pipeline(converted.SerializeToString(), rows)


def classifier(model: Any, classes: int, *, count: int = ROWS, zipmap: bool = False) -> Pipeline:
    training, labels, rows = draw_table(classes)
    model.fit(training[:count], labels[:count])
    return Pipeline(to_onnx(model, rows[:1], options={"zipmap": zipmap}).SerializeToString(), rows)


def forest(classes: int, *, zipmap: bool = False) -> Pipeline:
    model = ensemble.RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return classifier(model, classes, zipmap=zipmap)


def support_vectors() -> Pipeline:
    return classifier(svm.SVC(probability=True, random_state=0), 3, count=1000)


def tf_idf() -> Pipeline:
    """Texts of 5 to 60 words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(random.choice(letters, random.integers(2, 10))) for _ in range(5000)])
    texts = [
        " ".join(words[random.zipf(1.2, random.integers(5, 60)) % len(words)]).capitalize() + "."
        for _ in range(2 * ROWS)
    ]

    vectorizer = TfidfVectorizer()
    model = make_pipeline(vectorizer, linear_model.LogisticRegression())
    model.fit(texts[:ROWS], random.integers(0, 3, ROWS))
    converted = convert_sklearn(
        model,
        initial_types=[("x", StringTensorType([None, 1]))],
        options={id(vectorizer): {"locale": "C.UTF-8"}, id(model[-1]): {"zipmap": False}},
    )
    return Pipeline(converted.SerializeToString(), np.array(texts[ROWS:], object)[:, None])


PIPELINES: dict[str, Callable[[], Pipeline]] = {
    "xgboost": boosted_trees,
    "forest": partial(forest, 2),
    "forest-5-classes": partial(forest, 5),
    "forest-zipmap": partial(forest, 2, zipmap=True),
    "lightgbm": leafwise_trees,
    "svm": support_vectors,
    "tf-idf": tf_idf,
}
