"""Tree ensembles, drawn at random, against ONNX Runtime and against a plain walk."""

import operator
from dataclasses import dataclass, field

import numpy as np
import pytest
from onnx import numpy_helper

import headrace as hr
from single_node import check_node, feeds, node_model, run_node
from support import assert_same

REGRESSOR = "ai.onnx.ml.TreeEnsembleRegressor"
CLASSIFIER = "ai.onnx.ml.TreeEnsembleClassifier"
ENSEMBLE = "ai.onnx.ml.TreeEnsemble"

FEATURES = 5
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}

# Rows and thresholds share them, so that many tests are decided by a tie.
VALUES = np.array([-np.inf, -3e38, -1.5, -1e-45, -0.0, 0, 1e-45, 0.1, 1, 2, 3, 3e38, np.inf], "f4")


def draw_rows(seed, count, dtype=np.float32):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "i":
        return random.integers(-2, 5, (count, FEATURES)).astype(dtype)

    with np.errstate(over="ignore"):
        values = VALUES.astype(dtype)
        near = [np.nextafter(values, dtype(way)) for way in (-np.inf, np.inf)]
    return random.choice(
        np.concatenate([values, values, *near, [dtype("nan")] * 6]), (count, FEATURES)
    )


@dataclass
class Forest:
    """Columns of attributes, in the spelling in which nodes have ids."""

    nodes: list = field(default_factory=list)
    votes: list = field(default_factory=list)

    @classmethod
    def draw(
        cls, seed, *, trees=11, depth=5, modes=tuple(TESTS), targets_of=lambda tree: [0], low=-1
    ):
        random, forest = np.random.default_rng(seed), cls()

        def grow(tree, first, levels):
            position = len(forest.nodes)
            forest.nodes.append((tree, position - first, "LEAF", 0, 0.0, 0, 0, 0))
            if levels == 0 or random.random() < 0.15:
                for target in targets_of(tree):
                    weight = (
                        0.0 if random.random() < 0.1 else float(np.float32(random.uniform(low, 1)))
                    )
                    forest.votes.append((tree, position - first, target, weight))
            else:
                test = (
                    str(random.choice(modes)),
                    int(random.integers(FEATURES)),
                    float(random.choice(VALUES)),
                )
                children = grow(tree, first, levels - 1), grow(tree, first, levels - 1)
                forest.nodes[position] = (
                    tree,
                    position - first,
                    *test,
                    *children,
                    int(random.integers(2)),
                )
            return position - first

        for tree in range(trees):
            grow(tree, len(forest.nodes), depth)
        return forest

    def attributes(self, role="target"):
        names = "treeids nodeids modes featureids values truenodeids falsenodeids"
        node_names = [f"nodes_{name}" for name in [*names.split(), "missing_value_tracks_true"]]
        vote_names = [f"{role}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        columns = [*zip(*self.nodes, strict=True), *zip(*self.votes, strict=True)]
        return {"version": 3} | dict(zip(node_names + vote_names, map(list, columns), strict=True))

    def sums(self, rows, targets):
        """By the standard's words, in the rows' type and the trees' order."""
        nodes = {(tree, node): rest for tree, node, *rest in self.nodes}
        votes = {}
        for tree, node, *vote in self.votes:
            votes.setdefault((tree, node), []).append(vote)

        sums = np.zeros((len(rows), targets), rows.dtype)
        for row, result in zip(rows.tolist(), sums, strict=True):
            for tree in sorted({tree for tree, _ in nodes}):
                at = 0
                while (node := nodes[tree, at])[0] != "LEAF":
                    mode, feature, threshold, if_true, if_false, if_missing = node
                    value = row[feature]
                    is_true = TESTS[mode](value, threshold) or (if_missing and np.isnan(value))
                    at = if_true if is_true else if_false
                for target, weight in votes[tree, at]:
                    result[target] += rows.dtype.type(weight)
        return sums.astype(np.float32)


def load_regressor(forest, rows, targets=1, **options):
    model = node_model(REGRESSOR, [rows], n_targets=targets, **forest.attributes())
    return hr.load(model.SerializeToString(), **options)


TARGETS = {
    "one": lambda tree: [0],
    "by tree": lambda tree: [tree % 3],
    "all": lambda tree: [2, 0, 1],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize(("trees", "depth"), [(1, 0), (3, 1), (8, 4), (21, 6), (4, 13)])
def test_a_row_gets_the_bits_of_a_plain_walk_in_any_company(trees, depth, targets, dtype):
    forest = Forest.draw(trees, trees=trees, depth=depth, targets_of=TARGETS[targets])
    rows = draw_rows(depth, 61, dtype)
    expected = forest.sums(rows, 3)

    for threads in (1, 2):
        model = load_regressor(forest, rows, 3, threads=threads)
        for count in (0, 1, 7, 8, 9, 61):
            assert_same(model.run({"x0": rows[:count]})["y0"], expected[:count])
        assert_same(model.run({"x0": np.tile(rows, (90, 1))})["y0"], np.tile(expected, (90, 1)))


def test_no_number_passes_a_test_against_nan_but_for_being_unequal():
    forest = Forest.draw(1, trees=30, depth=2)
    forest.nodes = [(*node[:4], float("nan"), *node[5:]) for node in forest.nodes]
    rows = draw_rows(0, 40)

    assert_same(load_regressor(forest, rows).run({"x0": rows})["y0"], forest.sums(rows, 1))


def test_thresholds_in_float64_are_not_rounded_to_the_input():
    forest = Forest.draw(2, trees=30, depth=3)
    forest.nodes = [(*node[:4], 0.1, *node[5:]) for node in forest.nodes]
    attributes = forest.attributes()
    attributes["nodes_values_as_tensor"] = numpy_helper.from_array(
        np.array(attributes.pop("nodes_values"))
    )

    for rows in (
        draw_rows(0, 99),
        np.nextafter(0.1, np.random.default_rng(0).choice([0, 0.1, 1], (99, 5))),
    ):
        assert_same(run_node(REGRESSOR, rows, n_targets=1, **attributes), forest.sums(rows, 1))


@pytest.mark.parametrize("function", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("base", [{}, {"base_values": [0.5, -1.0, 2.0, 0.0]}])
def test_regressor(function, transform, base):
    forest = Forest.draw(3, targets_of=TARGETS["all"])
    calls = [[draw_rows(count, count)] for count in (1, 50)]
    options = {"aggregate_function": function, "post_transform": transform, **base}
    check_node(REGRESSOR, calls, n_targets=4, **options, **forest.attributes())


@pytest.mark.parametrize("function", ["SUM", "MAX"])
@pytest.mark.parametrize("targets", [1, 2])
def test_a_vote_that_is_repeated(function, targets):
    forest = Forest.draw(4, targets_of=lambda tree: [0, 0, 0])
    options = {"aggregate_function": function, "n_targets": targets}
    check_node(REGRESSOR, [[draw_rows(0, 20)]], **options, **forest.attributes())


def test_probit():
    forest = Forest.draw(4, low=0)
    options = {"aggregate_function": "AVERAGE", "post_transform": "PROBIT", "n_targets": 1}
    check_node(REGRESSOR, [[draw_rows(0, 20)]], **options, **forest.attributes())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, 5, 9]}, {"classlabels_strings": ["a", "é", ""]}]
)
def test_classifier_of_three_classes(labels, transform, dtype):
    forest = Forest.draw(5, targets_of=TARGETS["by tree"])
    options = {"post_transform": transform, "base_values": [0.1, 0.2, -0.3], **labels}
    calls = [[draw_rows(count, count, dtype)] for count in (1, 50)]
    check_node(CLASSIFIER, calls, outputs=2, **options, **forest.attributes("class"))


@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("base", [{}, {"base_values": [-0.25]}])
def test_classifier_with_one_score_for_two_classes(low, transform, base):
    forest = Forest.draw(6, trees=2, low=low)
    options = {"post_transform": transform, "classlabels_strings": ["no", "yes"], **base}
    check_node(CLASSIFIER, [[draw_rows(0, 99)]], outputs=2, **options, **forest.attributes("class"))


def test_two_classes_that_both_have_votes_give_the_better_ones_label():
    """ONNX Runtime gives 1 here, whatever the labels are."""
    forest = Forest.draw(7, low=0, targets_of=lambda tree: [0, 1])
    rows = draw_rows(0, 50)
    labels = run_node(CLASSIFIER, rows, classlabels_int64s=[5, 7], **forest.attributes("class"))

    assert_same(labels, np.array([5, 7])[forest.sums(rows, 2).argmax(axis=1)])
    assert set(labels) == {5, 7}


def sets_ensemble(dtype, **changes):
    """Two trees of one node each, which test for a large set and for an empty one."""
    members = [*range(0, 40, 3), 0, np.nan, np.nan]
    return {
        "version": 5,
        "n_targets": 2,
        "tree_roots": [0, 1],
        "nodes_featureids": [0, 1],
        "nodes_modes": numpy_helper.from_array(np.array([6, 6], np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.zeros(2, dtype)),
        "nodes_truenodeids": [0, 2],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 1],
        "nodes_falseleafs": [1, 1],
        "nodes_missing_value_tracks_true": [1, 0],
        "membership_values": numpy_helper.from_array(np.array(members, dtype)),
        "leaf_targetids": [0, 1, 0],
        "leaf_weights": numpy_helper.from_array(np.array([1, 2, 4], dtype)),
    } | changes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sets_of_members(dtype):
    column = np.append(np.arange(-2, 42, 0.5), np.nan).astype(dtype)
    is_member = np.isin(column, range(0, 40, 3)) | np.isnan(column)
    result = run_node(ENSEMBLE, np.stack([column, column], axis=1), **sets_ensemble(dtype))

    assert_same(result, np.where(is_member[:, None], [1, 2], [0, 4]).astype(dtype))


@pytest.mark.parametrize("function", range(4))
def test_each_aggregate_of_the_newest_spelling(function):
    attributes = sets_ensemble(
        np.float32, aggregate_function=function, leaf_targetids=[0, 0, 0], n_targets=1
    )
    attributes["nodes_modes"] = numpy_helper.from_array(np.array([0, 3], np.uint8))
    del attributes["membership_values"]
    check_node(ENSEMBLE, [[draw_rows(0, 40)]], **attributes)


def chain(length, *, second_child):
    """Each branch leads to the next, and the last to a leaf."""
    nodes = [(0, at, "BRANCH_LEQ", 0, 1.0, at + 1, second_child(at), 0) for at in range(length)]
    return Forest([*nodes, (0, length, "LEAF", 0, 0.0, 0, 0, 0)], [(0, length, 0, 3.0)])


@pytest.mark.parametrize("second_child", [lambda at: at + 1, lambda at: 200_000])
def test_a_deep_tree_with_shared_nodes_needs_no_stack_and_no_unfolding(second_child):
    rows = draw_rows(0, 9)
    model = load_regressor(chain(200_000, second_child=second_child), rows)

    assert model.run({"x0": rows})["y0"].tolist() == [[3]] * 9


def test_a_long_walk_can_be_stopped():
    rows = np.zeros((1_000_000, 1), np.float32)
    model = load_regressor(chain(200_000, second_child=lambda at: at + 1), rows)
    with pytest.raises(hr.DeadlineExceeded):
        model.run({"x0": rows}, timeout=0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 2, 3, 0]}, "cycle"),
        ({"nodes_falsenodeids": [3, 3, 1, 0]}, "cycle"),
        ({"nodes_truenodeids": [1, 2, 9, 0]}, "tree 0 has no node 9"),
        ({"nodes_treeids": [0, 0, 1, 0]}, "has no node"),
        ({"nodes_nodeids": [0, 1, 1, 3]}, "tree 0 has two nodes 1"),
        ({"nodes_featureids": [0, -1, 0, 0]}, "no feature -1"),
        ({"nodes_featureids": [0, 0, 0]}, "nodes_featureids must hold 4 items, but holds 3"),
        ({"nodes_modes": ["BRANCH_LEQ", "", "LEAF", "LEAF"]}, "'' is not the mode"),
        ({"target_ids": [1]}, "no target 1, of 1"),
        ({"target_ids": [-1]}, "no target -1"),
        ({"target_nodeids": [4]}, "has no node 4"),
        ({"n_targets": 2**40}, "cannot have 1099511627776 targets"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 scores"),
    ],
)
def test_malformed_trees_are_refused_at_load(changes, message):
    attributes = {"n_targets": 1} | chain(3, second_child=lambda at: 3).attributes() | changes
    model = node_model(REGRESSOR, [draw_rows(0, 1)], **attributes)
    with pytest.raises(hr.ModelError, match=message):
        hr.load(model.SerializeToString())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": [0, 1]}, "cycle"),
        ({"nodes_truenodeids": [0, 3]}, "no leaf 3, of 3"),
        ({"tree_roots": [2]}, "no node 2, of 2"),
        ({"leaf_targetids": [0, 2, 0]}, "no target 2, of 2"),
        ({"membership_values": numpy_helper.from_array(np.ones(1, "f"))}, "fewer sets"),
        ({"nodes_modes": numpy_helper.from_array(np.array([6, 7], "u1"))}, "7 is not the mode"),
        ({"aggregate_function": 4}, "aggregate_function cannot be 4"),
    ],
)
def test_malformed_trees_of_the_newest_spelling_are_refused_at_load(changes, message):
    model = node_model(ENSEMBLE, [draw_rows(0, 1)], **sets_ensemble(np.float32, **changes))
    with pytest.raises(hr.ModelError, match=message):
        hr.load(model.SerializeToString())


def test_a_feature_out_of_range_is_an_error_as_soon_as_the_width_is_known():
    rows = draw_rows(0, 2)
    model = node_model(REGRESSOR, [rows], n_targets=1, **Forest.draw(0).attributes())
    with pytest.raises(hr.InputError, match="read feature 4, but the input has only 4"):
        hr.load(model.SerializeToString()).run(feeds([rows[:, :4]]))

    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 4
    with pytest.raises(hr.ModelError, match="read feature 4, but the input has only 4"):
        hr.load(model.SerializeToString())
