"""A checked model, a surrogate of a table's predictions, and what a model file leaves open."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit, softmax

from tests.support.boosters import NUMBERS, patients, saved
from tests.support.registry import fresh_name
from treegraft_client import Client, ServiceError, TreegraftError

ROWS, LABELS = patients()
X = ROWS[NUMBERS]
XGB = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}
MODEL = xgboost.XGBClassifier(**XGB).fit(X, LABELS["two"])
CHECK = X.assign(probability_1=MODEL.predict_proba(X)[:, 1])


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def name():
    return fresh_name()


def csv(frame):
    return frame.to_csv(index=False).encode()


def chances(client, name, rows):
    return np.array(client.predict_source(name, rows, extrapolate=True)["probabilities"])


@pytest.mark.parametrize("column", ["probability_1", "probability_ill"])
def test_a_model_is_checked_before_it_is_put_in_other_terms(client, name, column):
    options = {"classes": ["well", "ill"], "rename": {"age": "years"}, "units": {"dose": {"times": 10}}}
    check = csv(CHECK.rename(columns={"probability_1": column}).assign(note="passed over"))
    checked = client.add_source(name, model=saved(MODEL), check=check, **options)["checked"]
    assert checked["rows"] == len(X)
    assert checked["largest_difference"] < 1e-6
    assert client.source(name)["checked"] == client.source_versions(name)[0]["checked"] == checked
    assert client.add_source(name, model=saved(MODEL))["checked"] is None


@pytest.mark.parametrize(("separator", "decimal"), [(";", ","), ("\t", ","), (";", ".")])
def test_a_check_is_read_whole_with_either_decimal_mark(client, name, separator, decimal):
    check = CHECK.to_csv(sep=separator, decimal=decimal).encode()
    assert client.add_source(name, model=saved(MODEL), check=check)["checked"]["rows"] == len(X)


def test_a_difference_is_refused_with_its_worst_row(client, name):
    check = CHECK.astype(float)
    check.loc[[4, 11], "probability_1"] += [2e-4, 3e-4]
    with pytest.raises(ServiceError, match=r"on 2 of 300 rows.*row 12,.*`prediction`") as refusal:
        client.add_source(name, model=saved(MODEL), check=check)
    assert refusal.value.status == 422


def test_a_difference_is_relative_above_one(client, name):
    model = xgboost.XGBRegressor(**XGB).fit(X, 1e6 + 1e4 * LABELS["quantity"])
    client.add_source(name, model=saved(model), check=X.assign(prediction=model.predict(X) + 50))
    with pytest.raises(ServiceError, match="differs"):
        client.add_source(name, model=saved(model), check=X.assign(prediction=model.predict(X) + 200))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": saved(MODEL), "check": X}, "probability_0, probability_1"),
        ({"model": saved(MODEL), "check": CHECK.drop(columns="age")}, "In `check`.*'age'"),
        ({"data": CHECK, "label": "dose", "check": CHECK}, "'check' goes with 'model'"),
        ({"model": saved(MODEL), "score": "risk"}, "different ways"),
        ({"model": saved(MODEL), "link": "rank"}, "'link' goes with 'score'"),
        ({"score": "risk"}, "`classes`.*target=quantity"),
        ({"score": "risk", "classes": [0, 1, 2]}, "two `classes`"),
        ({"data": CHECK, "prediction": "probability_1"}, "`classes`.*target=quantity"),
        ({"data": CHECK, "prediction": "risk", "target": "quantity"}, "names 'risk'"),
        ({"data": CHECK, "prediction": "dose", "classes": [0, 1]}, "from 0 to 1"),
        ({"data": CHECK[:9], "prediction": "dose", "target": "quantity"}, "at least 20 rows"),
        ({"data": saved(MODEL), "label": "y"}, "goes in 'model'"),
        ({"data": json.dumps({"features": [], "format": "treegraft/2"}).encode()}, "goes in 'model'"),
        ({"model": csv(CHECK)}, "goes in 'data'"),
    ],
)
def test_a_request_that_cannot_be_meant(client, name, fields, message):
    with pytest.raises(ServiceError, match=message):
        client.add_source(name, **fields)


@pytest.mark.parametrize("as_file", [True, False])
def test_xgboost_that_was_fitted_on_a_sparse_matrix(client, name, as_file):
    rows = pd.get_dummies(ROWS[["dose", "ward"]]).astype(float)
    matrix = sparse.csr_matrix(rows.to_numpy())
    model = xgboost.XGBClassifier(**XGB).fit(matrix, LABELS["two"])
    sent = saved(model) if as_file else model
    with pytest.raises(TreegraftError, match=r"sparse.*missing_values"):
        client.add_source(name, model=sent, columns=list(rows))
    source = client.add_source(name, model=sent, columns=list(rows), missing_values=[0])
    assert source["warnings"] == []
    np.testing.assert_allclose(chances(client, name, rows), model.predict_proba(matrix), atol=1e-6)


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_a_number_that_the_model_takes_for_missing(client, name, booster):
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1, missing=-1, booster=booster).fit(X, LABELS["two"])
    check = X.assign(probability_1=model.predict_proba(X)[:, 1])
    with pytest.raises(ServiceError, match=r"differs.*`missing_values`"):
        client.add_source(name, model=saved(model), check=check)
    assert client.add_source(name, model=saved(model), check=check, missing_values=[-1])["checked"]


def test_xgboost_whose_categories_are_only_positions(client, name):
    rows = ROWS[["age", "ward"]]
    model = xgboost.XGBClassifier(**XGB, enable_categorical=True).fit(rows, LABELS["two"])
    content = json.loads(saved(model))
    del content["learner"]["gradient_booster"]["model"]["cats"]  # as R, and Python before 3.1, save it
    content, check = json.dumps(content).encode(), rows.assign(probability_1=model.predict_proba(rows)[:, 1])
    with pytest.raises(ServiceError, match=r"ward only as positions.*`value_map`"):
        client.add_source(name, model=content)
    value_map = {"ward": dict(enumerate([*rows.ward.cat.categories, "west"]))}
    assert client.add_source(name, model=content, value_map=value_map, check=check)["warnings"] == []
    np.testing.assert_allclose(chances(client, name, rows), model.predict_proba(rows), atol=1e-6)
    assert client.add_source(name, model=content, categorical=["ward"])["warnings"] == []


def test_a_surrogate_of_a_column_of_probabilities(client, name):
    rows = ROWS.dropna()
    table = rows.assign(risk=expit(rows.age + 2 * (rows.ward == "east")), outcome=rows.age > 0)
    source = client.add_source(name, csv(table), prediction="risk", classes=["no", "yes"], label="outcome")
    assert (source["kind"], source["data"], source["rows"], source["checked"]) == (
        "linear",
        "withheld",
        None,
        None,
    )
    assert source["surrogate"]["mean_difference"] < 1e-4
    assert {"risk", "outcome"}.isdisjoint(feature["name"] for feature in source["features"])
    np.testing.assert_allclose(chances(client, name, rows)[:, 1], table.risk, atol=1e-3)


def test_the_other_classs_probability_is_no_input_of_a_surrogate(client, name):
    rows = X.dropna()
    risk = expit(rows.age * rows.dose)
    table = rows.assign(no=(1 - risk).round(3), yes=risk.round(3))
    source = client.add_source(name, table, prediction="yes", classes=["no", "yes"])
    assert [feature["name"] for feature in source["features"]] == NUMBERS


def test_a_table_of_predictions_takes_options_and_needs_no_labels(client, name):
    options = {"rename": {"p": "risk"}, "label_map": {0: "well", 1: "ill"}}
    table = X.dropna().assign(p=lambda rows: expit(rows.age))
    source = client.add_source(name, table, prediction="p", classes=[0, 1], **options)
    assert (source["classes"], source["warnings"]) == (["ill", "well"], [])
    np.testing.assert_allclose(chances(client, name, X.dropna())[:, 0], table.p, atol=1e-3)


def test_a_surrogate_of_several_classes(client, name):
    rows = X.dropna()
    shares = softmax(rows.to_numpy(), axis=1)
    table = rows.assign(**dict(zip("pqr", shares.T, strict=True)))
    client.add_source(name, table, prediction="p,q,r", classes=list("abc"))
    np.testing.assert_allclose(chances(client, name, rows), shares, atol=1e-3)


def test_a_surrogate_of_a_quantity_says_how_far_off_it_is(client, name):
    seen, new = (patients(1000, seed)[0] for seed in (0, 1))
    cost = [np.abs(rows.score) * 10 + 5 * (rows.ward == "east") * (rows.dose > 0) for rows in (seen, new)]
    source = client.add_source(name, seen.assign(cost=cost[0]), prediction="cost", target="quantity")
    found = np.abs(client.predict_source(name, new)["values"] - cost[1]).mean()
    assert source["kind"] == "boosted"
    assert found / 2 < source["surrogate"]["mean_difference"] < found * 2 < 1
