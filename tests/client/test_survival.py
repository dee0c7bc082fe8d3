"""Survival models as sources: Cox models exactly, against their libraries' own risks, and others as ranks."""

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from scipy.stats import spearmanr
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.support.events import cox_document, log_hazard, make_patients, true_risks
from treegraft_client import ServiceError, UnsupportedModel, tree_document

lifelines = pytest.importorskip("lifelines")
pytest.importorskip("sksurv")

from sksurv import ensemble, linear_model, preprocessing, util  # noqa: E402

PATIENTS = make_patients(200)
ROWS = pd.DataFrame(PATIENTS).assign(
    ward=pd.Categorical(["west", "east", "north", "east"] * 50, ["west", "north", "east"]),
    grade=[1, 2, 3, 3, 1] * 40,
    late=lambda rows: rows.stage == "late",
    **{"birth year": lambda rows: 2020 - rows.age + np.arange(200) % 7},
)
NUMBERS = ROWS[["age", "late"]].astype(float)
LABELS = util.Surv.from_arrays(ROWS.died, ROWS.years)
FIRST, SECOND = np.sort(ROWS.years[ROWS.died == 1])[[20, 21]].tolist()
HORIZONS = [ROWS.years.min() / 2, FIRST, FIRST / 2 + SECOND / 2, SECOND - 1e-6, 5, ROWS.years.max()]


pytestmark = pytest.mark.usefixtures("quick_surrogates")


def assert_same_risks(client, name, model, survivals):
    """`survivals` has a row for each patient, and a column for each horizon."""
    source = client.add_source(name, model=model)
    assert (source["target"], source["surrogate"]) == ("event", None)
    assert isinstance(model, bytes) or source["checked"]["rows"] >= 100
    for horizon, expected in zip(HORIZONS, np.asarray(survivals).T, strict=True):
        found = client.predict_source(name, ROWS, horizon=horizon)["probabilities"]
        np.testing.assert_allclose(np.array(found)[:, 0], expected, atol=1e-6)


def assert_ranks(client, name, least=0.8):
    assert client.source(name)["target"] == "event"
    assert spearmanr(client.predict_source(name, ROWS)["values"], log_hazard(PATIENTS))[0] > least


def survivals_of(model, rows):
    return np.exp([-hazard(HORIZONS) for hazard in model.predict_cumulative_hazard_function(rows)])


def fit_lifelines(fitter, *columns, **options):
    return fitter.fit(ROWS[[*columns, "years", "died"]], "years", "died", **options)


@pytest.mark.parametrize(
    "formula",
    [
        None,
        "age * stage + ward + C(grade)",
        "I(age > 60) + I(grade >= 3) + I(grade <= 1):late + I(grade < 2)",
        "np.log(age) + I(age**2) + `birth year` + ward:late",
        "scale(age) + C(ward, contr.sum):C(stage, contr.treatment('late')) + I(`birth year` / 10)",
    ],
)
def test_lifelines_cox(client, name, formula):
    columns = ["age", "late", "birth year", *(["stage", "ward", "grade"] if formula else [])]
    model = fit_lifelines(lifelines.CoxPHFitter(penalizer=0.01), *columns, formula=formula)
    assert_same_risks(client, name, model, model.predict_survival_function(ROWS, times=HORIZONS).T)


@pytest.mark.parametrize(
    ("steps", "columns"),
    [
        ([linear_model.CoxPHSurvivalAnalysis(ties="efron")], ["age", "late", "birth year"]),
        ([preprocessing.OneHotEncoder(), linear_model.CoxPHSurvivalAnalysis()], ["ward", "age"]),
        (
            [
                make_column_transformer((OneHotEncoder(), ["stage"]), remainder=SimpleImputer()),
                StandardScaler(),
                linear_model.CoxnetSurvivalAnalysis(fit_baseline_model=True, n_alphas=5),
            ],
            ["age", "stage", "grade"],
        ),
    ],
)
def test_scikit_survival_cox(client, name, steps, columns):
    model = (make_pipeline(*steps) if len(steps) > 1 else steps[0]).fit(ROWS[columns], LABELS)
    assert_same_risks(client, name, model, survivals_of(model, ROWS[columns]))


def test_a_cox_model_in_a_skops_file(client, name):
    model = linear_model.CoxPHSurvivalAnalysis().fit(NUMBERS, LABELS)
    assert_same_risks(client, name, skops.io.dumps(model), survivals_of(model, NUMBERS))


def test_a_task_learns_from_a_baseline_of_steps(client, name):
    client.add_source(name, model=linear_model.CoxPHSurvivalAnalysis().fit(NUMBERS, LABELS))
    site = pd.DataFrame(make_patients(40, seed=1)).assign(late=lambda rows: (rows.pop("stage") == "late") * 1)
    client.add_task(name, site, label="died", target="event", time="years", horizon=5)
    client.train(name, name, sources=[name])
    risks = np.array(client.predict(name, NUMBERS)["probabilities"])[:, 1]
    assert np.abs(risks - true_risks(PATIENTS)).mean() < 0.1


def test_a_coxnet_without_a_baseline_ranks(client, name):
    model = linear_model.CoxnetSurvivalAnalysis(n_alphas=5).fit(NUMBERS, LABELS)
    assert client.add_source(name, model=model)["checked"]
    np.testing.assert_allclose(client.predict_source(name, ROWS)["values"], model.predict(NUMBERS), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"), [({"strata": "grade"}, "strata"), ({"formula": "bs(age, df=3) + late"}, "bs")]
)
def test_a_cox_model_that_cannot_be_read_is_named(options, cause):
    model = fit_lifelines(lifelines.CoxPHFitter(), "age", "late", "grade", **options)
    with pytest.raises(UnsupportedModel, match=f"{cause}.*sample=X"):
        tree_document(model)


def time_varying():
    rows = ROWS[["age", "late", "years", "died"]].assign(start=0.0)
    return lifelines.CoxTimeVaryingFitter().fit(rows, "died", "start", "years")


@pytest.mark.parametrize(
    "fit",
    [
        lambda: fit_lifelines(lifelines.WeibullAFTFitter(), "age", "late"),
        lambda: fit_lifelines(lifelines.CoxPHFitter(), "age", "late", "grade", strata="grade"),
        time_varying,
        lambda: ensemble.RandomSurvivalForest(5, max_depth=3, random_state=0).fit(NUMBERS, LABELS),
        lambda: ensemble.GradientBoostingSurvivalAnalysis(n_estimators=10).fit(NUMBERS, LABELS),
        lambda: linear_model.IPCRidge().fit(NUMBERS[ROWS.died == 1], LABELS[ROWS.died == 1]),
    ],
)
def test_other_survival_models_become_surrogates_that_rank(client, name, fit):
    assert client.add_source(name, model=fit(), sample=NUMBERS.assign(grade=ROWS.grade)[::-1])["surrogate"]
    assert_ranks(client, name, least=0.5)


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
@pytest.mark.parametrize("as_file", [False, True])
def test_xgboost_ranks(client, name, objective, as_file):
    bounds = {"label_lower_bound": ROWS.years, "label_upper_bound": ROWS.years.where(ROWS.died == 1, np.inf)}
    data = xgboost.DMatrix(NUMBERS, ROWS.years * (2 * ROWS.died - 1), **bounds)
    booster = xgboost.train({"objective": objective, "max_depth": 1, "nthread": 1}, data, 10)
    source = client.add_source(name, model=bytes(booster.save_raw()) if as_file else booster)
    assert (source["surrogate"], source["checked"] is None) == (None, as_file)
    assert_ranks(client, name)


@pytest.mark.parametrize("labels", [{}, {"label": "died", "time": "years"}])
def test_a_table_of_risk_scores(client, name, labels):
    table = ROWS[["age", "stage", *labels.values()]].assign(hazard=np.exp(log_hazard(PATIENTS)))
    source = client.add_source(name, table, prediction="hazard", target="event", **labels)
    assert [feature["name"] for feature in source["features"]] == ["age", "stage"]
    assert_ranks(client, name, least=0.999)


def test_a_column_of_risk_scores(client, name):
    with pytest.raises(ServiceError, match="only ranks"):
        client.add_source(name, score="age", target="event", link="logistic")
    client.add_source(name, score="age", target="event")
    assert_ranks(client, name, least=0.7)


def test_a_typed_cox_model_is_checked_at_each_rows_horizon(client, name):
    rows = ROWS[["age", "stage"]].assign(probability_true=true_risks(PATIENTS))
    with pytest.raises(ServiceError, match="prediction_horizon"):
        client.add_source(name, model=cox_document(), check=rows)
    with pytest.raises(ServiceError, match="on 100 of 200 rows"):
        client.add_source(name, model=cox_document(), check=rows.assign(prediction_horizon=[5, 4] * 100))
    one_time = cox_document(baseline=cox_document()["baseline"][1:2])
    assert client.add_source(name, model=one_time, check=rows)["checked"]["rows"] == 200
