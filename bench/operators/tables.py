"""`ai.onnx.ml` and text. The small size is one record, and the large a batch."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from operators.cases import Case, Cases, Draw, node

WORDS = [f"word{number}" for number in range(1000)]


def with_map(case: Case, entries: dict[Any, float], keys: int) -> Case:
    """Gives a node of one input a map for that."""
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    case.graph.input[0].type.CopyFrom(helper.make_map_type_proto(keys, floats))
    return replace(case, inputs={"x0": entries})


def features(draw: Draw) -> Cases:
    x = draw.floats(*draw.table)
    rows, columns = x.shape
    row = draw.floats(columns).tolist()
    yield node("ml.ArrayFeatureExtractor", x, [3, 5, 8, 13])
    yield node("ml.Binarizer", x)
    yield node("ml.FeatureVectorizer", x, x + 1, inputdimensions=[columns] * 2)
    yield node(
        "ml.Imputer",
        np.where(x > 1, np.nan, x),
        imputed_value_floats=row,
        replaced_value_float=np.nan,
    )
    yield node("ml.Normalizer", x, norm="L2")
    yield node("ml.Scaler", x, offset=row, scale=row)

    words, ids = draw.words(rows), draw.integers(0, 1000, rows)
    numbers = list(range(1000))
    yield node("ml.CategoryMapper", words, cats_strings=WORDS, cats_int64s=numbers)
    yield node("ml.LabelEncoder of strings", words, keys_strings=WORDS, values_int64s=numbers)
    yield node("ml.LabelEncoder of numbers", ids, keys_int64s=numbers, values_int64s=numbers[::-1])
    yield node("ml.OneHotEncoder of strings", words, cats_strings=WORDS[:50])
    yield node("ml.OneHotEncoder of numbers", ids % 50, cats_int64s=numbers[:50])

    yield node("ml.ZipMap", x[:, :3].copy(), classlabels_int64s=[0, 1, 2])
    size = draw.pick(10, 1000)
    entries = dict(enumerate(draw.floats(size).tolist()))
    yield with_map(node("ml.CastMap", x), entries, TensorProto.INT64)
    yield with_map(
        node("ml.DictVectorizer", x, int64_vocabulary=numbers), entries, TensorProto.INT64
    )


def linear_models(draw: Draw) -> Cases:
    x = draw.floats(*draw.table)
    columns = x.shape[1]

    def numbers(count: int) -> list[float]:
        return [float(number) for number in draw.floats(count)]

    yield node("ml.LinearRegressor", x, coefficients=numbers(columns), intercepts=[0.5])
    yield node(
        "ml.LinearClassifier",
        x,
        outputs=2,
        coefficients=numbers(3 * columns),
        intercepts=numbers(3),
        classlabels_ints=[0, 1, 2],
        post_transform="SOFTMAX",
    )

    machine: dict[str, Any] = {
        "kernel_type": "RBF",
        "kernel_params": [0.03, 0.0, 3.0],
        "support_vectors": numbers(150 * columns),
    }
    yield node(
        "ml.SVMRegressor", x[:1000], n_supports=150, coefficients=numbers(150), rho=[0.5], **machine
    )
    yield node(
        "ml.SVMClassifier",
        x[:1000],
        outputs=2,
        vectors_per_class=[50] * 3,
        coefficients=numbers(300),
        rho=numbers(3),
        classlabels_ints=[0, 1, 2],
        **machine,
    )


def trees(draw: Draw) -> Cases:
    """Full trees, whose nodes are numbered as in a heap."""
    x = draw.floats(*draw.table)[:2000]
    count, forks = 100, 63
    ids = np.tile(np.arange(2 * forks + 1), count)
    owners = np.repeat(np.arange(count), 2 * forks + 1)
    is_leaf = ids >= forks
    tested, limits = draw.integers(0, x.shape[1], len(ids)), draw.floats(len(ids))
    votes = draw.floats(count * (forks + 1))

    nodes: dict[str, Any] = {
        "nodes_treeids": owners.tolist(),
        "nodes_nodeids": ids.tolist(),
        "nodes_featureids": tested.tolist(),
        "nodes_values": limits.tolist(),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1).tolist(),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2).tolist(),
    }

    def leaves(kind: str, targets: int) -> dict[str, Any]:
        return {
            f"{kind}_treeids": owners[is_leaf].tolist(),
            f"{kind}_nodeids": ids[is_leaf].tolist(),
            f"{kind}_ids": (owners[is_leaf] % targets).tolist(),
            f"{kind}_weights": votes.tolist(),
        }

    yield replace(
        node("ml.TreeEnsembleRegressor", x, n_targets=1, **nodes, **leaves("target", 1)), ml_opset=3
    )
    yield replace(
        node(
            "ml.TreeEnsembleClassifier",
            x,
            outputs=2,
            classlabels_int64s=[0, 1, 2],
            **nodes,
            **leaves("class", 3),
        ),
        ml_opset=3,
    )

    sides: dict[str, Any] = {}
    for side, step in (("true", 1), ("false", 2)):
        child, owner = 2 * ids[~is_leaf] + step, owners[~is_leaf]
        places = np.where(child < forks, owner * forks + child, owner * (forks + 1) + child - forks)
        sides[f"nodes_{side}nodeids"] = places.tolist()
        sides[f"nodes_{side}leafs"] = (child >= forks).astype(int).tolist()
    yield node(
        "ml.TreeEnsemble",
        x,
        n_targets=1,
        tree_roots=list(range(0, count * forks, forks)),
        nodes_featureids=tested[~is_leaf].tolist(),
        nodes_splits=numpy_helper.from_array(limits[~is_leaf]),
        nodes_modes=numpy_helper.from_array(np.zeros(count * forks, np.uint8)),
        leaf_targetids=[0] * len(votes),
        leaf_weights=numpy_helper.from_array(votes),
        **sides,
    )


def text(draw: Draw) -> Cases:
    words = draw.words(draw.pick(1, 200), 20)
    lines = np.array([" ".join(row) for row in words], object)
    yield node("StringConcat", words, words[::-1].copy())
    yield node("StringSplit", lines, outputs=2)
    yield node("StringNormalizer", words.ravel(), case_change_action="UPPER", locale="C.UTF-8")
    yield node("RegexFullMatch", words, pattern=r"word\d*7")
    yield node("Equal of strings", words, words[::-1].copy())
    yield node(
        "Cast of numbers to strings", draw.integers(0, 9999, *words.shape), to=TensorProto.STRING
    )
    yield node("ms.MurmurHash3", words)
    yield node("ms.Tokenizer", lines, mark=0, mincharnum=1, pad_value="#", tokenexp=r"\w+")
    yield node(
        "TfIdfVectorizer",
        words,
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=list(range(1000)),
        pool_strings=WORDS,
    )


FAMILIES = [features, linear_models, trees, text]
