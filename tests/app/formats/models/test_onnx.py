"""An ONNX model predicts what onnxruntime does."""

import os
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from onnx import ModelProto, TensorProto, helper, numpy_helper
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

from app.formats.models.read import read_model
from app.formats.tree_document import read_document, write_document
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError
from tests.support.pipelines import NUMBERS, TEXTS, classifier, hard_rows, patients, predict, stays, to_onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime")

DTYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": float,
    "tensor(int64)": np.int64,
    "tensor(string)": object,
}


def run(content, rows):
    model = ModelProto.FromString(content)
    for output in model.graph.output:
        output.ClearField("type")  # skl2onnx says float64 where onnxruntime gives float32
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    rows = rows.fillna(dict.fromkeys(TEXTS, ""))
    feed = {
        item.name: (rows[[item.name]] if item.name in rows else rows).to_numpy(DTYPES[item.type])
        for item in session.get_inputs()
    }
    return pd.DataFrame(session.run(None, feed)[-1]).to_numpy()


def assert_same_predictions(model, rows, columns=None, unseen=True, tolerance=2e-6):
    content = model.SerializeToString()
    forest, warnings = read_model(content, columns, Limits())
    hard = hard_rows(forest, rows)
    if not unseen:
        hard = hard[(hard[[*TEXTS, "site"]] != ["cellar", "cellar", 7]).all(axis=1)]
    hard = hard[~np.isnan(run(content, hard)).any(axis=1)]  # a linear model without an imputer
    assert len(hard) > 500
    np.testing.assert_allclose(predict(forest, hard), run(content, hard), rtol=tolerance, atol=tolerance)
    return forest, warnings


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_trees_and_forests(seed, dtype):
    rows, labels = patients(seed, classes=2 + seed // 2)
    x = rows[NUMBERS].fillna(0).to_numpy(dtype)
    model = to_onnx(classifier(seed).fit(x, labels), x[:1], options={"zipmap": bool(seed % 2)})
    forest, warnings = assert_same_predictions(model, rows[NUMBERS], NUMBERS)
    assert list(forest.classes) == sorted(set(labels))
    assert (forest.rows, forest.trees.has_cover) == (None, False)
    assert [found.code for found in warnings] == ["no_leaf_counts", "no_missing_direction"]
    written = write_document(forest)
    assert (written["format"], "rows" in written) == ("treegraft/2", False)
    again, hard = read_document(written, Limits()), rows[NUMBERS].to_numpy(float)
    np.testing.assert_allclose(again.predict(hard), forest.predict(hard), atol=1e-6)


def steps_of(name):
    fill_text = SimpleImputer(missing_values="", strategy="most_frequent")
    coded = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return {
        "usual": [
            (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS),
            (make_pipeline(fill_text, OneHotEncoder(handle_unknown="ignore")), TEXTS),
            (coded, ["site"]),
        ],
        "scalers": [
            (MinMaxScaler(clip=True), ["dose"]),
            (RobustScaler(), ["stamp"]),
            (MaxAbsScaler(), ["trace"]),
            (OneHotEncoder(handle_unknown="ignore"), ["site"]),
            (coded, TEXTS),
        ],
        "pooled": [
            (OneHotEncoder(min_frequency=15, handle_unknown="infrequent_if_exist"), TEXTS),
            (OneHotEncoder(drop="first"), ["stage"]),
            ("passthrough", NUMBERS),
        ],
    }[name]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("usual", np.float32), ("scalers", np.float32), ("scalers", np.float64), ("pooled", np.float32)],
)
def test_pipelines(name, dtype, seed):
    rows, labels = patients(seed, classes=2 + seed)
    rows = rows.fillna(dict.fromkeys(TEXTS, "") | dict.fromkeys(NUMBERS[1:], 0) | {"dose": 1})
    rows = rows.astype(dict.fromkeys(NUMBERS, dtype))
    model = make_pipeline(make_column_transformer(*steps_of(name)), classifier(seed)).fit(rows, labels)
    forest, _ = assert_same_predictions(to_onnx(model, rows[:1]), rows, unseen=name != "pooled")
    assert "None" in next(feature for feature in forest.features if feature.name == "ward").categories


def test_categories_inside_one_matrix():
    rows, labels = patients()
    rows = rows[["dose", "site"]]
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), [0]), (OneHotEncoder(handle_unknown="ignore"), [1])
    )
    x = rows.to_numpy(np.float32)
    model = to_onnx(make_pipeline(steps, classifier(1)).fit(x, labels), x[:1])
    forest, _ = assert_same_predictions(model, rows, ["dose", "site"])
    assert forest.features[1].categories == (3, 10, 42)


def test_categories_that_float32_cannot_hold():
    x = np.array([[0.1], [0.2], [0.3], [0.1]], np.float32)
    model = make_pipeline(OrdinalEncoder(), classifier(0)).fit(x, list("abca"))
    content = to_onnx(model, x[:1]).SerializeToString()
    forest, _ = read_model(content, ["x"], Limits())
    rows = pd.DataFrame({"x": [0.1, 0.2, 0.3]})
    assert forest.features[0].categories == (0.1, 0.2, 0.3)
    assert predict(forest, rows).tolist() == run(content, rows).tolist() == np.eye(3).tolist()


def converted(model, classes=2, dtype=np.float32, **options):
    """The usual steps and the model in ONNX, with rows for it."""
    rows, labels = stays() if is_regressor(model) else patients(classes=classes)
    rows = rows.fillna(dict.fromkeys(TEXTS, "")).astype(dict.fromkeys(NUMBERS, dtype))
    rows["stamp"] -= 1e6  # else onnxruntime's own rounding is above the tolerance
    steps = steps_of("usual")
    if dtype == np.float64:  # ONNX has no imputer of float64
        rows, steps = rows[NUMBERS].fillna(0), [(StandardScaler(), NUMBERS)]
    pipeline = make_pipeline(make_column_transformer(*steps), clone(model))
    pipeline.set_params(**{name: 0 for name in pipeline.get_params() if name.endswith("random_state")})
    pipeline.fit(rows, labels)
    return to_onnx(pipeline, rows[:1], options={id(pipeline[-1]): options} if options else None), rows


def kind(model):
    return type(model).__name__


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=4),
        HistGradientBoostingClassifier(max_iter=4),
        LogisticRegression(),
        LinearDiscriminantAnalysis(),
        SGDClassifier(loss="log_loss", alpha=0.1),
        CalibratedClassifierCV(LinearSVC(), cv=2),
        CalibratedClassifierCV(RandomForestClassifier(3, max_depth=3), cv=2),
        CalibratedClassifierCV(GradientBoostingClassifier(n_estimators=3), cv=2, ensemble=False),
    ],
    ids=kind,
)
def test_boosted_linear_and_calibrated_classifiers(model, classes):
    source, _ = assert_same_predictions(*converted(model, classes), tolerance=1e-5)
    assert list(source.classes) == sorted(set(patients(classes=classes)[1]))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_classifier_in_float64_is_a_matrix_product(classes):
    source, warnings = assert_same_predictions(
        *converted(LogisticRegression(), classes, np.float64, zipmap=False)
    )
    assert (source.classes[0], warnings) == ("ill", [])


def test_an_output_for_each_class():
    whole, rows = converted(LogisticRegression(), 3)
    apart, _ = converted(LogisticRegression(), 3, zipmap="columns")
    source, _ = read_model(apart.SerializeToString(), None, Limits())
    rows = hard_rows(source, rows)
    np.testing.assert_allclose(predict(source, rows), run(whole.SerializeToString(), rows), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3, max_depth=4),
        GradientBoostingRegressor(n_estimators=4),
        Ridge(),
        PoissonRegressor(),
        VotingRegressor(
            [("line", Ridge()), ("trees", RandomForestRegressor(2, max_depth=3))], weights=np.array([1, 3])
        ),
    ],
    ids=kind,
)
def test_regressors(model):
    source, _ = assert_same_predictions(*converted(model), tolerance=1e-5)
    assert not source.classes


@pytest.mark.parametrize("objective", ["two", "three", "poisson"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_other_libraries(library, objective, tmp_path):
    module, tools = pytest.importorskip(library), pytest.importorskip("onnxmltools")
    rows, labels = stays() if objective == "poisson" else patients(classes=2 + (objective == "three"))
    labels = labels if objective == "poisson" else np.unique(labels, return_inverse=True)[1]
    rows = rows[["dose", "trace"]].assign(site=rows.site % 7 + np.arange(len(rows)) % 2 * 7)
    x, task = rows.to_numpy(np.float32), "Regressor" if objective == "poisson" else "Classifier"
    inputs = [("X", tools.convert.common.data_types.FloatTensorType([None, 3]))]
    if library == "lightgbm":
        options = {"min_data_per_group": 5, "cat_smooth": 1, "verbose": -1}
        model = getattr(module, f"LGBM{task}")(
            n_estimators=4, objective="poisson" * (task == "Regressor") or None
        )
        model = tools.convert_lightgbm(
            model.set_params(**options).fit(x, labels, categorical_feature=[2]), initial_types=inputs
        )
    elif library == "xgboost":
        options = {"objective": "count:poisson"} if objective == "poisson" else {}
        model = getattr(module, f"XGB{task}")(n_estimators=4, max_depth=3, **options).fit(x, labels)
        model = tools.convert_xgboost(model, initial_types=inputs)
    else:
        model = getattr(module, f"CatBoost{task}")(4, depth=3, verbose=0, allow_writing_files=False)
        model.fit(x, labels).save_model(tmp_path / "model.onnx", format="onnx")
        model = ModelProto.FromString((tmp_path / "model.onnx").read_bytes())
    source, _ = assert_same_predictions(model, rows, list(rows), tolerance=1e-5)
    assert (source.features[2].type == "category") == (library == "lightgbm")


def linked_ensemble(outputs=1, link="Identity", **changes):
    """A tree of three splits and a tree of one leaf, as the operator of ai.onnx.ml 5."""
    attributes = {
        "n_targets": outputs,
        "tree_roots": [0, 3],
        "nodes_modes": numpy_helper.from_array(np.array([1, 6, 2, 0], np.uint8)),
        "nodes_featureids": [0, 1, 0, 1],
        "nodes_splits": numpy_helper.from_array(np.array([0.1, 0, 2.5, 0], np.float32)),
        "membership_values": numpy_helper.from_array(np.array([3, 42, np.nan], np.float32)),
        "nodes_missing_value_tracks_true": [1, 0, 0, 0],
        "nodes_truenodeids": [1, 0, 2, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 4],
        "nodes_falseleafs": [0, 1, 1, 1],
        "leaf_targetids": [leaf % outputs for leaf in range(5)],
        "leaf_weights": numpy_helper.from_array(np.array([1, -2, 0.5, 3, 0.25], np.float32)),
    }
    node = helper.make_node("TreeEnsemble", ["X"], ["Z"], domain="ai.onnx.ml", **attributes | changes)
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        [node, helper.make_node(link, ["Z"], ["Y"])],
        "trees",
        [describe("X", TensorProto.FLOAT, [None, 2])],
        [describe("Y", TensorProto.FLOAT, None)],
    )
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)],
        ir_version=10,
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"aggregate_function": 0}, {"link": "Exp"}, {"outputs": 3, "link": "Softmax"}],
)
def test_the_newer_tree_ensemble(changes):
    assert_same_predictions(linked_ensemble(**changes), patients()[0][["dose", "site"]], ["dose", "site"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 2, 4]}, "Node 0 of a tree is reached twice"),
        ({"nodes_truenodeids": [1, -1, 2, 4]}, "Node -1"),
        ({"nodes_featureids": [0, 0, 0, 0]}, "both for equality and against thresholds on 'dose'"),
        ({"post_transform": 2}, "disagree"),
        ({"aggregate_function": 3}, "MAX"),
        ({"outputs": 3}, "several quantities"),
        ({"n_targets": 2**40}, "too much memory"),
    ],
)
def test_what_the_newer_tree_ensemble_cannot_be(changes, message):
    with pytest.raises(InputError, match=message):
        read_model(linked_ensemble(**changes).SerializeToString(), ["dose", "site"], Limits())


def stump(**changes):
    attributes = {
        "classlabels_int64s": [0, 1, 2],
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.1, 0.0, 0.0],
        "nodes_truenodeids": [2, 0, 0],
        "nodes_falsenodeids": [1, 0, 0],
        "class_treeids": [0, 0, 0],
        "class_nodeids": [1, 2, 2],
        "class_ids": [0, 1, 2],
        "class_weights": [1.0, 0.25, 0.75],
    }
    node = helper.make_node(
        "TreeEnsembleClassifier", ["X"], ["label", "p"], domain="ai.onnx.ml", **attributes | changes
    )
    describe = helper.make_tensor_value_info
    outputs = [describe("label", TensorProto.INT64, [None]), describe("p", TensorProto.FLOAT, [None, 3])]
    graph = helper.make_graph([node], "stump", [describe("X", TensorProto.FLOAT, [None, 1])], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 3)], ir_version=8)


@pytest.mark.parametrize("missing_true", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GT", "GTE", "EQ", "NEQ"])
def test_every_comparison(mode, missing_true):
    model = stump(
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"], nodes_missing_value_tracks_true=[missing_true, 0, 0]
    )
    content = model.SerializeToString()
    rows = pd.DataFrame({"x": [0.0999999, 0.1, 0.1000001, np.nan]})
    np.testing.assert_allclose(predict(read_model(content, ["x"], Limits())[0], rows), run(content, rows))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "Node 0 .*reached twice"),
        ({"nodes_truenodeids": [9, 0, 0]}, "Node 9 .*not in the ONNX model"),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1.*twice"),
        ({"nodes_featureids": [4, 0, 0]}, "column 4"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "BRANCH_ODD"),
        ({"class_weights": [-0.3, 0.2, 2.0]}, "nor each class's probability"),
        ({"post_transform": "PROBIT"}, "TreeEnsembleClassifier"),
        ({"class_ids": [0, 1, -1]}, "damaged"),
        ({"nodes_values": [0.1]}, "damaged"),
    ],
)
def test_broken_trees(changes, message):
    with pytest.raises(InputError, match=message):
        read_model(stump(**changes).SerializeToString(), ["x"], Limits())


def test_data_in_another_file_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").write_bytes(bytes(4))
    model = stump()
    tensor = model.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL
    )
    tensor.external_data.add(key="location", value="weights")
    with pytest.raises(InputError, match="another file"):
        read_model(model.SerializeToString(), ["x"], Limits())


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        (classifier(0), None, "no names.*`columns`"),
        (classifier(0), ["a"], "3 inputs"),
        (make_pipeline(PCA(2), classifier(0)), NUMBERS, "MatMul"),
        (LinearSVC(), NUMBERS, "raw scores"),
        (SVC(), NUMBERS, "no tree ensemble.*SVMClassifier"),
        (AdaBoostClassifier(n_estimators=2), NUMBERS, "cannot be read exactly"),
        (CalibratedClassifierCV(classifier(0), method="isotonic", cv=2), NUMBERS, "isotonic.*skops"),
    ],
)
def test_what_cannot_be_read_is_named(model, columns, message):
    x = np.random.default_rng(0).random((40, 3), np.float32)
    content = to_onnx(model.fit(x, np.arange(40) % 2), x[:1]).SerializeToString()
    with pytest.raises(InputError, match=message):
        read_model(content, columns, Limits())


@pytest.mark.slow
def test_a_long_chain_on_many_columns_is_refused():
    model = stump()
    (trees,) = model.graph.node
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 20_000
    model.graph.initializer.append(numpy_helper.from_array(np.ones(1, np.float32), "one"))
    names = ["X", *map(str, range(90))]
    trees.input[0] = names[-1]
    for place, (source, made) in enumerate(pairwise(names)):
        model.graph.node.insert(place, helper.make_node("Add", [source, "one"], [made]))
    with pytest.raises(TooLarge):
        read_model(model.SerializeToString(), [f"c{i}" for i in range(20_000)], Limits())
