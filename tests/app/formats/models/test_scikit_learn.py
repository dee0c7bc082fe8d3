"""A model predicts what scikit-learn does, whether it is folded live or from a skops file."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from app.formats.models.read import read_model
from app.formats.tree_document import read_document, write_document
from app.platform.limits import Limits
from core.errors import InputError
from tests.support.pipelines import NUMBERS, TEXTS, classifier, hard_rows, patients, predict, preparations
from treegraft_client import UnsupportedModel, tree_document

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:Skipping features")
nan = np.nan


def imported(model, columns=None):
    """The forest, which must be the same by both ways in."""
    forest, warnings = read_model(skops.io.dumps(model), columns, Limits())
    live = json.loads(json.dumps(tree_document(model, columns), allow_nan=False))
    assert write_document(forest) == write_document(read_document(live, Limits()))
    assert warnings == []
    return forest


def tree_on(x, labels):
    return imported(DecisionTreeClassifier().fit(np.reshape(x, (-1, 1)), list(labels)), ["x"])


def label_of(forest, value):
    return forest.classes[predict(forest, pd.DataFrame({"x": [value]})).argmax()]


def assert_same_predictions(model, rows):
    forest = imported(model)
    hard = hard_rows(forest, rows)
    assert list(forest.classes) == model.classes_.tolist()
    np.testing.assert_allclose(predict(forest, hard), model.predict_proba(hard), atol=1e-12)
    return forest


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", preparations())
def test_pipelines(name, seed):
    rows, labels = patients(seed, classes=2 + seed % 2)
    assert_same_predictions(make_pipeline(*preparations()[name], classifier(seed)).fit(rows, labels), rows)


@pytest.mark.parametrize("seed", range(4))
def test_bare_models_keep_their_own_thresholds(seed):
    rows, labels = patients(seed)
    model = classifier(seed).fit(rows[NUMBERS], labels)
    forest = assert_same_predictions(model, rows[NUMBERS])
    assert forest.trees.precision == "float32"
    assert forest.trees.nodes.threshold[0] == getattr(model, "estimators_", [model])[0].tree_.threshold[0]


@pytest.mark.skipif(not hasattr(DecisionTreeClassifier(), "categorical_features"), reason="New in 1.10.")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("encoded", [False, True])
def test_categorical_features(seed, encoded):
    rows, labels = patients(seed)
    rows["site"] += np.arange(len(rows)) % 40 * 100  # more codes than one word of a bitset holds
    model = classifier(seed).set_params(categorical_features=[*TEXTS, "site"])
    if encoded:
        coded = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        steps = make_column_transformer((coded, TEXTS), remainder="passthrough")
        model = make_pipeline(steps, model.set_params(categorical_features=[0, 1, 5]))
    assert_same_predictions(model.fit(rows, labels), rows)


def with_node_field(model, name, value):
    """The model's skops file, as a later version might write it."""
    archive, file = zipfile.ZipFile(io.BytesIO(skops.io.dumps(model))), io.BytesIO()
    with zipfile.ZipFile(file, "w") as changed:
        for member in archive.namelist():
            content = archive.read(member)
            if b"missing_go_to_left" in content[:1000]:
                nodes = np.load(io.BytesIO(content))
                kept = [field for field in nodes.dtype.names if field != name]
                wider = np.zeros(len(nodes), [*((field, nodes.dtype[field]) for field in kept), (name, "i1")])
                wider[kept], wider[name] = nodes[kept], value
                np.save(saved := io.BytesIO(), wider)
                content = saved.getvalue()
            changed.writestr(member, content)
    return file.getvalue()


def test_what_a_later_version_may_add_is_refused():
    model = DecisionTreeClassifier().fit([[0], [1]], ["a", "b"])
    read_model(with_node_field(model, "is_oblique", 0), ["x"], Limits())
    with pytest.raises(InputError, match="node field 'is_oblique'"):
        read_model(with_node_field(model, "is_oblique", 1), ["x"], Limits())
    with pytest.raises(InputError, match="split_kind 3"):
        read_model(with_node_field(model, "split_kind", 3), ["x"], Limits())
    model._scaler = StandardScaler()
    with pytest.raises(InputError, match="StandardScaler in '_scaler'"):
        read_model(skops.io.dumps(model), ["x"], Limits())
    with pytest.raises(UnsupportedModel, match="StandardScaler in '_scaler'"):
        tree_document(model, ["x"])


def test_values_are_rounded_to_float32():
    assert label_of(tree_on([0.1, 0.2], "ab"), 0.15) == "b"


@pytest.mark.parametrize(("labels", "expected"), [("aabbaa", "a"), ("aabbbb", "b")])
def test_missing_values_keep_their_direction(labels, expected):
    assert label_of(tree_on([0, 1, 2, 3, nan, nan], labels), nan) == expected


def test_an_infinite_threshold_is_written_as_null():
    forest = tree_on([1, 2, nan, nan], "aabb")
    assert write_document(forest)["trees"][0]["nodes"][0]["threshold"] is None
    assert (label_of(forest, 1e30), label_of(forest, nan)) == ("a", "b")


def test_leaves_hold_counts():
    assert write_document(tree_on([1, 1, 1, 1], "aaab"))["trees"][0]["nodes"] == [{"counts": [3, 1]}]


def test_a_threshold_of_minus_two_is_a_split():
    forest = tree_on([-3, -1], "ab")
    assert (forest.trees.nodes.threshold[0], label_of(forest, -3), label_of(forest, -1)) == (-2, "a", "b")


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], ["01", "1"], [1.0, 2.0]])
def test_classes_keep_their_type(labels):
    assert repr(list(tree_on([0, 1], labels).classes)) == repr(labels)


def test_a_file_from_an_older_version():
    old = Path(__file__).parent / "old"
    forest, _ = read_model((old / "forest-1.2.2.skops").read_bytes(), None, Limits())
    expected = json.loads((old / "forest-1.2.2.json").read_text())
    np.testing.assert_allclose(predict(forest, pd.DataFrame(expected["rows"])), expected["probabilities"])
    nodes = forest.trees.nodes
    rows = nodes.cover
    assert rows[nodes.roots].tolist() == [60, 60, 60]
    on_age = nodes.feature == [feature.name for feature in forest.features].index("age")
    assert on_age.any()
    assert (nodes.missing_left == (rows[nodes.left] > rows[nodes.right]))[on_age].all()


def test_dropped_and_empty_columns_are_not_features():
    rows, labels = patients()
    rows["empty"] = nan
    steps = make_column_transformer((SimpleImputer(), ["empty", "dose"]))
    forest = assert_same_predictions(make_pipeline(steps, classifier(0)).fit(rows, labels), rows)
    assert [feature.name for feature in forest.features] == ["dose"]


@pytest.mark.parametrize(
    ("gap", "imputer"),
    [
        ("?", SimpleImputer(missing_values="?", strategy="most_frequent")),
        (None, SimpleImputer(strategy="constant")),
        (None, SimpleImputer(missing_values=None, strategy="constant")),
        ("", "passthrough"),
    ],
)
def test_gaps_in_text_however_they_were_written(gap, imputer):
    rows = pd.DataFrame({"x": ["a", "a", "a", "b", gap, gap]}, dtype=object)
    model = make_pipeline(imputer, OneHotEncoder(), classifier(0)).fit(rows, list("pppqrr"))
    forest = imported(model)
    np.testing.assert_allclose(predict(forest, rows.replace("", None)), model.predict_proba(rows))
    np.testing.assert_allclose(predict(forest, pd.DataFrame({"x": [nan]})), model.predict_proba(rows[-1:]))


def test_columns_name_the_inputs():
    x, labels = [[0, 0], [1, 1]], ["a", "b"]
    unnamed = DecisionTreeClassifier().fit(x, labels)
    named = DecisionTreeClassifier().fit(pd.DataFrame(x, columns=["p", "q"]), labels)
    for model, columns, expected in [(unnamed, "uv", "uv"), (named, "uv", "uv"), (named, "yqp", "pq")]:
        assert [feature.name for feature in imported(model, list(columns)).features] == list(expected)
    for columns, message in [(None, "no names.*`columns`"), (["u"], "2 inputs"), (["u", "u"], "1 of them")]:
        with pytest.raises(InputError, match=message):
            imported(unnamed, columns)


class Rounding(StandardScaler):
    def transform(self, x):
        return super().transform(x).round()


TREE = DecisionTreeClassifier()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(PCA(), TREE), r"'pca' \(PCA\)"),
        (make_pipeline(StandardScaler(), FunctionTransformer(np.abs), TREE), "FunctionTransformer"),
        (make_pipeline(make_column_transformer((KNNImputer(), ["p"])), TREE), "KNNImputer"),
        (make_pipeline(Rounding(), TREE), "Rounding"),
        (make_pipeline(SimpleImputer(missing_values=0), TREE), "imputer that takes 0 for missing"),
        (make_pipeline(StandardScaler(), OneHotEncoder(), TREE), "scales 'p' before its encoder"),
        (
            make_pipeline(
                make_column_transformer((OneHotEncoder(), ["p"]), ("passthrough", ["p"])),
                LogisticRegression(),
            ),
            "'p' both as a number and as a category",
        ),
        (make_pipeline(StandardScaler(), GaussianNB()), "is a GaussianNB"),
    ],
)
def test_what_cannot_be_read_is_named(model, message):
    model.fit(pd.DataFrame({"p": [0, 1, 2, 3], "q": [1, 3, 2, 5]}), [0, 1, 0, 1])
    with pytest.raises(UnsupportedModel, match=message):
        tree_document(model)
    with pytest.raises(InputError, match=message):
        read_model(skops.io.dumps(model), None, Limits())


def test_a_model_must_be_fitted_on_one_label():
    with pytest.raises(UnsupportedModel, match="not fitted"):
        tree_document(make_pipeline(StandardScaler(), RandomForestClassifier()))
    with pytest.raises(UnsupportedModel, match="several labels"):
        tree_document(DecisionTreeClassifier().fit([[0], [1]], [[0, 1], [1, 0]]), ["x"])
