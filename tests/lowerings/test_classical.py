"""ai.onnx.ml, as scikit-learn exports it and in the forms that other exporters write."""

import itertools
import json

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree

import passes
from tests.lowerings.harness import Const, floats, integers, normal, single_node
from tests.support import assert_equivalent, assert_same, consumer

X = normal(120, 5)
SCORE = X @ normal(5) + normal(120) / 2
TARGETS = {"real": SCORE, 2: (SCORE > 0) * 4 + 3, 4: np.digitize(SCORE, [-1, 0, 1])}
FEW = {"n_estimators": 10, "random_state": 0}


def exported(estimator, y, **options):
    options = (
        {"zipmap": False} | options if hasattr(estimator, "predict_proba") or "SVC" in repr(estimator) else {}
    )
    options = {} if isinstance(estimator, svm.LinearSVC) else options
    proto = to_onnx(
        estimator.fit(X, y), X[:1], options=options or None, target_opset={"": 20, "ai.onnx.ml": 3}
    )
    return proto if options.get("zipmap") else ir.from_proto(proto)  # onnx-ir has no type for a map.


def steps(*parts):
    return pipeline.make_pipeline(*parts, linear_model.Ridge())


ESTIMATORS = [
    *itertools.product(
        [
            ensemble.RandomForestClassifier(**FEW),
            ensemble.GradientBoostingClassifier(**FEW),
            tree.DecisionTreeClassifier(random_state=0),
            linear_model.LogisticRegression(),
            svm.LinearSVC(),
            svm.SVC(),
            svm.SVC(probability=True, kernel="poly", random_state=0),
        ],
        [2, 4],
    ),
    *itertools.product(
        [
            ensemble.ExtraTreesRegressor(**FEW),
            svm.SVR(kernel="sigmoid"),
            svm.SVR(gamma=5),
            svm.OneClassSVM(),
            steps(impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()),
            steps(preprocessing.Binarizer(threshold=0.3)),
        ],
        ["real"],
    ),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "task"), ESTIMATORS, ids=str)
def test_scikit_learn_exports(estimator, task):
    model = exported(estimator, TARGETS[task])
    converted = passes.run(model, "webgl", input_shapes={"X": [200, 5]}).model
    assert_equivalent(model, converted, {"X": normal(200, 5, seed=1)}, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "on"),
    [("webgl", "webgl"), ("webgpu", "webgpu"), ("tvm", "tvm"), ("tensorrt-strong", "tensorrt")],
)
def test_a_classifier_with_its_maps_and_names_runs(name, on):
    names = np.array(["ant", "bee", "cat", "dog"])[TARGETS[4]]
    model = exported(ensemble.RandomForestClassifier(**FEW), names, zipmap=True)
    shapes = {"X": [50, 5]} if name == "webgl" else None
    result = passes.run(model, name, input_shapes=shapes, consumer="cpu")
    original = onnxruntime.InferenceSession(model.SerializeToString())
    labels = json.loads(result.model.metadata_props["passes.labels"])
    assert [note.kind for note in result.report.notes].count("interface") == 2
    for count in (50, *[1] * (on != "webgl"), *[0] * (on == "tvm")):
        feeds = {"X": normal(count, 5, seed=2)}
        feeds["X"][::7, 1] = np.nan
        index, chances = consumer(on).run(result.model, feeds)
        label, maps = original.run(None, feeds) if count else ([], [])
        assert [labels["output_label"][int(i)] for i in index] == list(label)
        expected = [[row[name] for name in labels["output_probability"]] for row in maps]
        assert_same(chances, np.reshape(expected, (count, 4)))


def ml(operator, *operands, version=3, **attributes):
    model, feeds = single_node(f"ai.onnx.ml.{operator}", *operands, opset=20, **attributes)
    model.opset_imports["ai.onnx.ml"] = version
    return model, feeds


def assert_lowered(operator, *operands, **attributes):
    model, feeds = ml(operator, *operands, **attributes)
    assert_equivalent(model, passes.run(model, "tvm").model, feeds, atol=1e-4)


def forest(stem, dice, trees, depth, targets, *, signed=True, modes=("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")):
    """Full trees, each of whose leaves has a weight for the targets that `targets(dice)` gives."""
    ids = np.tile(np.arange(2 ** (depth + 1) - 1), trees)
    of_tree, is_leaf = np.repeat(np.arange(trees), len(ids) // trees), ids >= 2**depth - 1
    entries = np.array(
        [(t, i, c) for t, i in zip(of_tree[is_leaf], ids[is_leaf], strict=True) for c in targets(dice)]
    )
    lists = {
        "nodes_treeids": of_tree,
        "nodes_nodeids": ids,
        "nodes_featureids": dice.integers(0, 5, len(ids)),
        "nodes_values": dice.choice([-1, 0, 0.5, 1, np.inf, -np.inf], len(ids)),
        "nodes_modes": np.where(is_leaf, "LEAF", np.char.add("BRANCH_", dice.choice(modes, len(ids)))),
        "nodes_truenodeids": (2 * ids + 1) * ~is_leaf,
        "nodes_falsenodeids": (2 * ids + 2) * ~is_leaf,
        "nodes_missing_value_tracks_true": dice.integers(0, 2, len(ids)),
        **dict(zip((f"{stem}_treeids", f"{stem}_nodeids", f"{stem}_ids"), entries.T, strict=True)),
        f"{stem}_weights": dice.uniform(-signed, 1, len(entries)) / trees,
    }
    return {name: array.tolist() for name, array in lists.items()}


ODD = np.random.default_rng(0).choice(floats(-1, 0, 0.5, 1, 2, np.inf, -np.inf, np.nan), (150, 5))
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]


@pytest.mark.parametrize("seed", range(8))
def test_every_mode_and_aggregate_on_missing_and_infinite_values(seed):
    dice, count = np.random.default_rng(seed), 1 + seed // 4 * 2
    lists = forest("target", dice, 3, 3, lambda dice: dice.permutation(count)[:1])
    aggregate = ["SUM", "AVERAGE", "MIN", "MAX"][seed % 4]
    more = {"post_transform": TRANSFORMS[seed % 4], "base_values": [0.5] * count} if seed % 3 else {}
    assert_lowered(
        "TreeEnsembleRegressor", ODD, n_targets=count, aggregate_function=aggregate, **lists, **more
    )


@pytest.mark.parametrize("transform", TRANSFORMS[:3])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("labels", "classes", "bases"),
    [
        ([3, 8], [0], 0),
        ([3, 8], [0], 1),
        ([3, 8], [1], 0),
        ([0, 1], [0, 1], 0),
        ([3, 8], [0, 1], 1),
        ([0, 1], [0, 1], 2),
        ([5, 1, 2], [], 0),
        ([5, 1, 2], [], 3),
    ],
    ids=str,
)
def test_the_forms_of_a_classifier(labels, classes, bases, signed, transform):
    lists = forest(
        "class", np.random.default_rng(1), 2, 2, lambda d: classes or d.permutation(3)[:1], signed=signed
    )
    lists |= {"base_values": [0.1, -0.2, 0.3][:bases]} if bases else {}
    assert_lowered(
        "TreeEnsembleClassifier", ODD, outputs=2, classlabels_int64s=labels, post_transform=transform, **lists
    )


def test_sets_and_leaves_of_the_newer_form():
    tensor = onnx.numpy_helper.from_array
    assert_lowered(
        "TreeEnsemble",
        ODD,
        version=5,
        n_targets=2,
        tree_roots=[0],
        nodes_modes=tensor(np.uint8([0, 6, 6])),
        nodes_featureids=[0, 1, 2],
        nodes_splits=tensor(floats(0.5, 0, 0)),
        membership_values=tensor(floats(0.5, 2, -1, np.nan, 1, np.nan)),
        nodes_truenodeids=[1, 0, 2],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 3],
        nodes_falseleafs=[0, 1, 1],
        leaf_targetids=[0, 1, 0, 1],
        leaf_weights=tensor(floats(1, 10, 100, 1000)),
    )


def test_a_forest_stays_linear_in_its_size():
    def converted(trees, depth):
        lists = forest("target", np.random.default_rng(0), trees, depth, lambda _: [0], modes=["LEQ"])
        return passes.run(ml("TreeEnsembleRegressor", ODD, n_targets=1, **lists)[0], "webgl").report

    few, many = converted(5, 8), converted(100, 8)
    assert many.after.nodes == few.after.nodes and many.after.bytes < many.before.bytes


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_an_svms_probabilities_settle_within_the_sweeps_that_are_made(classes):
    """On pairs that contradict each other as much as they can."""
    dice, pairs = np.random.default_rng(classes), classes * (classes - 1) // 2
    lists = {
        "support_vectors": (classes, 5),
        "coefficients": (classes, classes - 1),
        "rho": pairs,
        "prob_a": pairs,
        "prob_b": pairs,
    }
    assert_lowered(
        "SVMClassifier",
        normal(300, 5) * np.geomspace(0.01, 10, 300, dtype=np.float32)[:, None],
        outputs=2,
        classlabels_ints=list(range(classes)),
        vectors_per_class=[1] * classes,
        kernel_params=[0.0, 0.0, 0.0],
        **{name: dice.standard_normal(shape).ravel().tolist() for name, shape in lists.items()},
    )


@pytest.mark.parametrize(
    ("operator", "operands", "attributes"),
    [
        ("Normalizer", [normal(4, 3).round() * floats(0, 1, 1, 1)[:, None]], {"norm": "MAX"}),
        (
            "Imputer",
            [integers(0, 3, 4, 2, dtype=np.int64)],
            {"imputed_value_int64s": [7, 8], "replaced_value_int64": 2},
        ),
        ("OneHotEncoder", [normal(4, 2) * 2], {"cats_int64s": [1, -1, 0]}),
        ("ArrayFeatureExtractor", [normal(2, 3, 4), Const([3, 0])], {}),
        ("FeatureVectorizer", [normal(2, 3), normal(2, 1)], {"inputdimensions": [2, 3]}),
        (
            "LabelEncoder",
            [integers(-2, 12, 40, dtype=np.int64)],
            {"keys_int64s": [9, 0, 4, 5], "values_floats": [0.5, 1, 2, 3]},
        ),
        ("LabelEncoder", [ODD], {"keys_floats": [0.5, np.nan], "values_int64s": [4, 5], "version": 4}),
        (
            "LinearRegressor",
            [abs(normal(5, 2)) / 9],
            {"coefficients": [1.0, 0.5, 0.2, 1.0], "targets": 2, "post_transform": "PROBIT"},
        ),
        (
            "LinearClassifier",
            [normal(5, 2)],
            {"coefficients": [1.0, 2.0], "intercepts": [0.5], "classlabels_ints": [4, 2], "outputs": 2},
        ),
        (
            "SVMClassifier",
            [normal(5, 1)],
            {
                "coefficients": [1.0, 2.0, -1.0],
                "rho": [0.5],
                "classlabels_ints": [4, 2, 1],
                "outputs": 2,
                "kernel_params": [0.0] * 3,
            },
        ),
    ],
)
def test_single_operators(operator, operands, attributes):
    assert_lowered(operator, *operands, **attributes)
