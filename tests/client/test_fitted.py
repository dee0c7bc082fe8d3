"""Any fitted object goes in: exactly and checked, or else as a surrogate."""

import json

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tests.support.boosters import NUMBERS, patients
from treegraft_client import Client, ServiceError, UnsupportedModel, tree_document

ROWS, LABELS = patients()
TEXT = ROWS.astype({"ward": object, "site": int})
NEW = patients(seed=1)[0].astype(TEXT.dtypes)
FULL = TEXT.dropna().assign(level=lambda rows: rows.dose + 3, big=lambda rows: rows.score > 0)
XGB = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
LGBM = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_child_samples": 5}


pytestmark = pytest.mark.usefixtures("quick_surrogates")


def own(model, rows):
    found = np.asarray(getattr(model, "predict_proba", model.predict)(rows))
    return found if found.ndim == 1 else found[:, -1]


def served(client, name, rows):
    answer = client.predict_source(name, rows, extrapolate=True)
    return np.array(answer["values"]) if "values" in answer else np.array(answer["probabilities"])[:, -1]


def assert_exact(client, name, model, rows, expected=None, **options):
    source = client.add_source(name, model=model, **options)
    assert source["surrogate"] is None
    assert source["checked"]["rows"] >= 100
    expected = own(model, rows) if expected is None else expected
    np.testing.assert_allclose(served(client, name, rows), expected, rtol=1e-5, atol=1e-5)
    return source


def steps(*numbers, sparse=False, encoder=None):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    numbers = make_pipeline(*numbers) if numbers else "passthrough"
    return make_column_transformer(
        (numbers, NUMBERS), (encoder, ["ward", "site"]), sparse_threshold=float(sparse)
    )


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "numbers",
    [
        (),
        (SimpleImputer(strategy="median"),),
        (SimpleImputer(), StandardScaler()),
        (SimpleImputer(strategy="median"), RobustScaler()),
        (MinMaxScaler(),),
    ],
    ids=str,
)
def test_a_pipeline_that_ends_in_xgboost(client, name, numbers, sparse):
    """In a sparse matrix, XGBoost takes whatever the steps turn into 0 for a missing value."""
    model = make_pipeline(steps(*numbers, sparse=sparse), xgboost.XGBClassifier(**XGB))
    assert_exact(client, name, model.fit(TEXT, LABELS["three"]), NEW)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (make_pipeline(steps(encoder=OrdinalEncoder()), lightgbm.LGBMClassifier(**LGBM)), "three"),
        (make_pipeline(steps(sparse=True), lightgbm.LGBMRegressor(**LGBM)), "quantity"),
        (CalibratedClassifierCV(make_pipeline(steps(), xgboost.XGBClassifier(**XGB)), cv=2), "two"),
        (make_pipeline(steps(), CalibratedClassifierCV(xgboost.XGBClassifier(**XGB), cv=2)), "three"),
        (make_pipeline(steps(), CalibratedClassifierCV(lightgbm.LGBMClassifier(**LGBM), cv=2)), "two"),
        (
            TransformedTargetRegressor(
                make_pipeline(steps(), xgboost.XGBRegressor(**XGB)), func=np.log1p, inverse_func=np.expm1
            ),
            "quantity",
        ),
    ],
)
def test_a_booster_inside_a_wrapper(client, name, model, label):
    assert_exact(client, name, model.fit(TEXT, LABELS[label]), NEW)


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(**XGB, enable_categorical=True),
        lightgbm.LGBMClassifier(**LGBM, min_data_per_group=5),
    ],
)
def test_a_booster_that_was_fitted_after_filling_in_empty_text(client, name, model):
    rows = TEXT.fillna({"ward": ""}).astype({"ward": "category"})
    model.fit(rows, (rows.ward == "").astype(int))
    assert_exact(client, name, model, TEXT, own(model, rows), classes=np.array(["named", "unnamed"]))


def test_boosters_that_give_raw_scores(client, name):
    x, y = ROWS[NUMBERS], LABELS["two"]
    raw = xgboost.train({"objective": "binary:logitraw", "nthread": 1}, xgboost.DMatrix(x, y), 5)
    assert_exact(client, name, raw, x, expit(raw.predict(xgboost.DMatrix(x))))
    custom = lightgbm.LGBMClassifier(**LGBM, objective=lambda y, z: (expit(z) - y, expit(z) * expit(-z)))
    assert_exact(client, name, custom.fit(x, y), x, expit(custom.predict(x, raw_score=True)))


@pytest.mark.parametrize(
    ("make", "formula", "options"),
    [
        (smf.logit, "two ~ age + np.log(level) + C(ward) + big", {}),
        (smf.probit, "two ~ age * ward + I(score ** 2) + Q('dose')", {}),
        (smf.ols, "quantity ~ C(site, Sum) : big + np.sqrt(level) + np.log1p(level) : age - 1", {}),
        (smf.glm, "quantity ~ age + C(ward, Treatment('north'))", {"family": sm.families.Poisson()}),
    ],
)
def test_statsmodels_with_a_formula(client, name, make, formula, options):
    rows = FULL.assign(**{label: values[FULL.index] for label, values in LABELS.items()})
    assert_exact(client, name, make(formula, rows, **options).fit(disp=0), rows)


def test_statsmodels_predicts_the_first_of_two_named_classes(client, name):
    rows = FULL.assign(state=np.array(["well", "ill"])[LABELS["two"][FULL.index]])
    model = smf.glm("state ~ age", rows, family=sm.families.Binomial()).fit()
    assert assert_exact(client, name, model, rows, 1 - model.predict(rows))["classes"] == ["ill", "well"]


@pytest.mark.parametrize("framed", [False, True])
def test_statsmodels_without_a_formula(client, name, framed):
    x = sm.add_constant(FULL[NUMBERS] if framed else FULL[NUMBERS].to_numpy())
    model = sm.Logit(LABELS["two"][FULL.index], x).fit(disp=0)
    source = assert_exact(client, name, model, FULL, model.predict(x), columns=None if framed else NUMBERS)
    assert [feature["name"] for feature in source["features"]] == NUMBERS


def test_statsmodels_with_an_intercept_of_another_name(client, name):
    model = sm.OLS(FULL.score, FULL[["age", "dose"]].assign(intercept=1)).fit()
    assert_exact(client, name, model, FULL[["age", "dose"]], model.fittedvalues)


def test_the_check_has_rows_where_a_logarithm_is_defined(client, name):
    rows = FULL.assign(years=FULL.age + 60)
    assert_exact(client, name, smf.ols("score ~ np.log(years - 40) + dose", rows).fit(), rows)


def test_the_check_has_missing_values_and_thresholds_and_no_real_row(relay, name):
    model = DecisionTreeClassifier(max_depth=4).fit(ROWS[NUMBERS], LABELS["two"])
    Client(relay.url).add_source(name, model=model)
    check = pd.DataFrame(json.loads(relay.seen[0].body)["check"])
    assert check[NUMBERS].isna().any().all()
    assert model.tree_.threshold[0] in set(check[NUMBERS[model.tree_.feature[0]]])
    assert not set(check.score) & set(ROWS.score)


def test_rows_that_the_object_rejects_are_left_out_of_the_check(client, name):
    model = LogisticRegression().fit(FULL[NUMBERS], FULL.big)
    assert assert_exact(client, name, model, FULL[NUMBERS])["checked"]["rows"] < 300


def test_an_object_that_is_misread_is_refused_or_imitated(client, name):
    model = LogisticRegression().fit(FULL[NUMBERS], LABELS["two"][FULL.index])
    plain = model.predict_proba
    model.predict_proba = lambda rows: plain(rows.assign(age=-rows.age))
    with pytest.raises(ServiceError, match="differs from `check`"):
        client.add_source(name, model=model)
    assert client.add_source(name, model=model, sample=FULL)["surrogate"]["mean_difference"] < 0.001


@pytest.mark.parametrize(
    ("model", "label", "kind"),
    [
        (make_pipeline(steps(SimpleImputer()), PCA(4), LogisticRegression()), "three", "linear"),
        (
            make_pipeline(steps(), BaggingClassifier(DecisionTreeClassifier(max_depth=3), 3, random_state=0)),
            "two",
            "boosted",
        ),
    ],
)
def test_a_surrogate(relay, name, model, label, kind):
    client = Client(relay.url)
    with pytest.raises(UnsupportedModel, match="sample=X"):
        client.add_source(name, model=model.fit(TEXT, LABELS[label]))
    source = client.add_source(name, model=model, sample=TEXT.astype({"site": "category"}))
    assert not [value for value in TEXT.score if repr(value).encode() in relay.seen[0].body]
    assert (source["kind"], source["checked"], source["classes"]) == (kind, None, model.classes_.tolist())
    assert source["surrogate"]["mean_difference"] < 0.03
    assert np.abs(served(client, name, NEW) - own(model, NEW)).mean() < 0.03
    assert client.source_document(name)["surrogate"] == source["surrogate"]


@pytest.mark.parametrize("form", [pl.DataFrame, pd.DataFrame, list])
def test_a_surrogate_of_a_function_on_any_kind_of_table(client, name, form):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(FULL)), "D")
    rows = FULL[["age", "ward", "big"]].assign(day=days).to_dict("records")

    def risk(table):
        late = (table["day"].to_numpy() - np.datetime64("2024-01-01")) / np.timedelta64(200, "D")
        return expit(
            table["age"].to_numpy()
            + (table["ward"].to_numpy() == "east")
            - table["big"].to_numpy() * 1
            + late
        )

    client.add_source(name, model=risk, sample=form(rows), classes=["well", "ill"])
    found = client.predict_source(name, pd.DataFrame(rows), dates=["day"])["probabilities"]
    np.testing.assert_allclose(np.array(found)[:, 0], risk(pd.DataFrame(rows)), atol=1e-3)


def test_a_surrogate_of_a_classifier_that_gives_only_labels(client, name):
    x = FULL[NUMBERS].to_numpy()
    model = LinearSVC().fit(x, np.where(x[:, 0] > x[:, 2], "ill", "well"))
    client.add_source(name, model=model, sample=x, columns=NUMBERS)
    assert np.mean(client.predict_source(name, FULL)["labels"] == model.predict(x)) > 0.97


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (FULL[NUMBERS][:5], "at least 20 rows"),
        (FULL[["age"]], "cannot predict"),
        (FULL.age, "must be a table"),
    ],
)
def test_a_sample_that_will_not_do(sample, message):
    with pytest.raises(UnsupportedModel, match=message):
        tree_document(GaussianNB().fit(FULL[NUMBERS], FULL.big), sample=sample)


def test_a_surrogate_leaves_out_the_columns_that_the_model_does_not_take():
    rows = FULL.assign(y=FULL.big * 1, surname=np.where(FULL.age > 0, "Okafor", "Lindqvist"))
    document = tree_document(smf.logit("y ~ np.tanh(age) + dose", rows).fit(disp=0), sample=rows)
    assert [feature["name"] for feature in document["features"]] == ["age", "dose"]
    assert document["classes"] == [0, 1]
    assert "Okafor" not in json.dumps(document)


def test_a_surrogate_of_a_pipeline_that_drops_a_column():
    model = make_pipeline(make_column_transformer((PCA(1), ["age", "dose"])), LogisticRegression())
    document = tree_document(model.fit(FULL, FULL.big), sample=FULL)
    assert [feature["name"] for feature in document["features"]] == ["age", "dose"]
