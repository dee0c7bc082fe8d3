"""Boosted, linear and calibrated models, and regressors, predict what scikit-learn does."""

import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import calibration
from sklearn import feature_selection as selection
from sklearn import linear_model as linear
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.tree import DecisionTreeRegressor

from app.formats.models.read import read_model
from app.formats.models.skops_file import read_skops
from app.platform.limits import Limits
from core.errors import InputError
from tests.support.pipelines import (
    NUMBERS,
    TEXTS,
    hard_rows,
    patients,
    predict,
    preparations,
    stays,
    to_onnx,
    usual_steps,
)
from treegraft_client import Client, UnsupportedModel, tree_document

pytestmark = pytest.mark.filterwarnings(
    "ignore:Found unknown categories", "ignore::sklearn.exceptions.ConvergenceWarning"
)
METHODS = ["sigmoid", "isotonic", "temperature"]


def assert_same_predictions(model, rows, tolerance=1e-9):
    """The live model and its skops file give one document, which predicts what the model does."""
    document = json.dumps(tree_document(model), allow_nan=False).encode()
    assert read_skops(skops.io.dumps(model), None, Limits()).document == json.loads(document)
    source, _ = read_model(document, None, Limits())
    hard = pd.concat([rows, hard_rows(source, rows, 400)], ignore_index=True)
    expected = model.predict(hard)[:, None] if is_regressor(model) else model.predict_proba(hard)
    np.testing.assert_allclose(predict(source, hard), expected, rtol=tolerance, atol=tolerance)
    assert list(source.classes) == list(getattr(model, "classes_", []))
    return json.loads(document)


def fitted(*steps, classes=2):
    """A pipeline of copies of the steps, fitted, and its rows."""
    model = clone(make_pipeline(*steps))
    model.set_params(**{name: 0 for name in model.get_params() if name.endswith("random_state")})
    rows, labels = stays() if is_regressor(model) else patients(classes=classes)
    return model.fit(rows, labels), rows


CLASSIFIERS = [
    GradientBoostingClassifier(n_estimators=4, subsample=0.8),
    GradientBoostingClassifier(n_estimators=30, init="zero", n_iter_no_change=1, tol=0.05),
    HistGradientBoostingClassifier(max_iter=4, class_weight="balanced"),
    linear.LogisticRegression(),
    linear.LogisticRegression(fit_intercept=False),
    linear.SGDClassifier(loss="log_loss", alpha=0.1),
    linear.SGDClassifier(loss="modified_huber", alpha=0.1),
    LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1),
]
REGRESSORS = [
    DecisionTreeRegressor(max_depth=5),
    RandomForestRegressor(3, max_depth=4),
    ExtraTreesRegressor(3, max_depth=4),
    GradientBoostingRegressor(n_estimators=4),
    GradientBoostingRegressor(n_estimators=4, loss="quantile", alpha=0.8),
    *(
        HistGradientBoostingRegressor(max_iter=4, loss=loss)
        for loss in ("absolute_error", "poisson", "gamma")
    ),
    *(linear.Ridge(), linear.RidgeCV(), linear.Lasso(0.1), linear.Lasso(1e9), linear.ElasticNetCV(cv=2)),
    *(linear.LinearRegression(), linear.BayesianRidge(), linear.HuberRegressor(), linear.SGDRegressor()),
    *(LinearSVR(), linear.PoissonRegressor(), linear.GammaRegressor()),
    *(
        linear.TweedieRegressor(power=0),
        linear.TweedieRegressor(power=1.5),
        linear.TweedieRegressor(link="log"),
    ),
    TransformedTargetRegressor(linear.Ridge(), func=np.log, inverse_func=np.exp),
    TransformedTargetRegressor(RandomForestRegressor(2), func=np.log1p, inverse_func=np.expm1),
    TransformedTargetRegressor(RandomForestRegressor(2), transformer=StandardScaler()),
    TransformedTargetRegressor(linear.Ridge(), transformer=StandardScaler(with_mean=False)),
]


def kind(model):
    return type(model).__name__


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=kind)
def test_classifiers(model, classes):
    assert_same_predictions(*fitted(usual_steps(), model, classes=classes))


def test_the_exponential_loss():
    assert_same_predictions(
        *fitted(usual_steps(), GradientBoostingClassifier(n_estimators=4, loss="exponential"))
    )


@pytest.mark.parametrize("model", REGRESSORS, ids=kind)
def test_regressors(model):
    assert assert_same_predictions(*fitted(usual_steps(), model))["target"] == "quantity"


@pytest.mark.parametrize("classes", [2, 3])
def test_histogram_boosting_on_raw_columns(classes):
    rows, labels = patients(classes=classes)
    rows["site"] += np.arange(len(rows)) % 12 * 100
    model = HistGradientBoostingClassifier(
        max_iter=5, min_samples_leaf=4, categorical_features=[*TEXTS, "site"]
    )
    document = assert_same_predictions(model.fit(rows, labels), rows)
    assert [feature["name"] for feature in document["features"]] == list(rows)
    assert (document["rows"], document["precision"]) == (len(rows), "float64")


@pytest.mark.parametrize("name", preparations())
def test_steps_before_a_linear_model(name):
    late_imputer = SimpleImputer(strategy="constant", fill_value=-3)
    assert_same_predictions(*fitted(*preparations()[name], late_imputer, linear.Ridge()), tolerance=1e-7)


def test_a_missing_value_filled_past_a_clip():
    steps = make_pipeline(MinMaxScaler(clip=True), SimpleImputer(strategy="constant", fill_value=-1))
    assert_same_predictions(*fitted(make_column_transformer((steps, NUMBERS)), linear.Ridge()))


def test_a_linear_score_is_in_raw_units():
    rows = pd.DataFrame({"age": [20.0, 30, 70, np.nan]})
    model = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), linear.LinearRegression())
    document = tree_document(model.fit(rows, [41, 61, 141, 61]))
    assert document["features"] == [{"name": "age", "type": "number", "typical": 37.5}]
    term = {"feature": "age", "missing": 30, "center": 37.5, "coefficient": pytest.approx(2)}
    assert document["linear"] == {"intercept": pytest.approx(76), "terms": [term]}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "model",
    [
        linear.LogisticRegression(),
        LinearSVC(),
        RandomForestClassifier(3, max_depth=6),
        GradientBoostingClassifier(n_estimators=3),
    ],
    ids=kind,
)
def test_calibration(model, method, classes):
    if method == "temperature" and not hasattr(calibration, "_TemperatureScaling"):
        pytest.skip("New in scikit-learn 1.8.")
    calibrated = CalibratedClassifierCV(model, method=method, cv=2, ensemble=False)
    assert_same_predictions(*fitted(usual_steps(), calibrated, classes=classes), tolerance=2e-6)


def test_each_fold_of_a_calibrator_has_its_own_steps():
    rows, labels = patients()
    rows.loc[0, "ward"] = "only in one fold"
    inner = make_pipeline(usual_steps(), linear.RidgeClassifier())
    document = assert_same_predictions(CalibratedClassifierCV(inner, cv=2).fit(rows, labels), rows)
    assert len(document["mean"]) == 2


def test_a_frozen_search_inside_a_calibrator():
    rows, labels = patients()
    inner = make_pipeline(usual_steps(), GradientBoostingClassifier(n_estimators=3, loss="exponential"))
    search = GridSearchCV(inner, {"gradientboostingclassifier__max_depth": [1, 2]}, cv=2).fit(rows, labels)
    assert_same_predictions(search, rows)
    model = CalibratedClassifierCV(FrozenEstimator(search)).fit(*patients(1))
    assert_same_predictions(model, rows, tolerance=2e-6)


def test_a_search_that_ends_a_pipeline_can_still_give_the_first_format():
    search = RandomizedSearchCV(RandomForestClassifier(2), {"max_depth": [2, 3]}, n_iter=2, cv=2)
    assert assert_same_predictions(*fitted(usual_steps(), search))["trees"]


@pytest.mark.parametrize(
    "selector",
    [
        selection.VarianceThreshold(0.2),
        selection.SelectKBest(k=4),
        selection.SelectPercentile(percentile=30),
        selection.SelectFpr(alpha=0.3),
        selection.SelectFdr(alpha=0.9),
        selection.SelectFwe(alpha=0.9),
        selection.GenericUnivariateSelect(mode="k_best", param=3),
        selection.RFE(linear.RidgeClassifier(), step=3),
        selection.SelectFromModel(linear.LogisticRegression()),
        selection.SelectFromModel(LinearSVC(penalty="l1", C=0.05)),
        selection.SelectFromModel(
            linear.LogisticRegression(), threshold=-np.inf, max_features=3, norm_order=2
        ),
        selection.SelectFromModel(RandomForestClassifier(3), threshold="1.1*median"),
    ],
    ids=kind,
)
def test_selectors(selector):
    model, rows = fitted(usual_steps(), selector, linear.LogisticRegression(), classes=3)
    assert not model[1].get_support().all()
    assert_same_predictions(model, rows)


def test_a_selector_that_takes_the_raw_columns():
    rows, labels = stays()
    model = make_pipeline(
        selection.SelectFromModel(DecisionTreeRegressor(max_depth=2)), DecisionTreeRegressor()
    )
    document = assert_same_predictions(model.fit(rows[NUMBERS], labels), rows[NUMBERS])
    assert [feature["name"] for feature in document["features"]] == model[0].get_feature_names_out().tolist()


def test_a_sampler_acts_only_in_fitting():
    imblearn = pytest.importorskip("imblearn", exc_type=ImportError)  # it trails scikit-learn's releases
    steps = [imblearn.under_sampling.RandomUnderSampler(), usual_steps(), imblearn.over_sampling.SMOTE()]
    rows, labels = patients()
    model = imblearn.pipeline.make_pipeline(*steps, linear.LogisticRegression())
    assert_same_predictions(model.fit(rows, labels), rows)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(), "LinearSVC gives no probabilities.*CalibratedClassifierCV"),
        (linear.SGDClassifier(), "SGDClassifier gives no probabilities"),
        (
            GradientBoostingClassifier(n_estimators=1, init=linear.LogisticRegression()),
            "`init` estimator 'Logistic",
        ),
        (GridSearchCV(linear.Ridge(), {"alpha": [1]}, cv=2, refit=False), "refit=False"),
        (CalibratedClassifierCV(CalibratedClassifierCV(cv=2), cv=2), "inside another"),
        (TransformedTargetRegressor(func=np.sqrt, inverse_func=np.square), "inverse_func is numpy.exp"),
    ],
)
def test_what_cannot_be_read_is_named(model, message):
    model.fit(pd.DataFrame({"x": np.arange(16.0)}), np.arange(16) % 2)
    with pytest.raises(UnsupportedModel, match=message):
        tree_document(model)
    with pytest.raises(InputError, match=message):
        read_model(skops.io.dumps(model), None, Limits())


def test_several_quantities_are_refused():
    with pytest.raises(UnsupportedModel, match="several labels"):
        tree_document(linear.Ridge().fit([[0], [1]], [[0, 1], [1, 0]]), ["x"])


@pytest.mark.parametrize("way", ["client", "skops", "onnx"])
def test_each_way_into_the_service(server, way):
    rows, labels = patients()
    x = rows[NUMBERS].fillna(0).to_numpy(np.float32)
    model = GradientBoostingClassifier(n_estimators=3).fit(x, labels)
    sent = skops.io.dumps(model) if way == "skops" else model
    sent = to_onnx(model, x[:1]).SerializeToString() if way == "onnx" else sent
    with Client(server.url) as client:
        client.add_source(f"boosted-by-{way}", model=sent, columns=NUMBERS)
        stored, _ = read_model(
            json.dumps(client.source_document(f"boosted-by-{way}")).encode(), None, Limits()
        )
    assert [feature.name for feature in stored.features] == NUMBERS
    np.testing.assert_allclose(stored.predict(x.astype(float)), model.predict_proba(x), atol=1e-5)
