"""LightGBM's files give LightGBM's own predictions."""

import json
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from app.formats.tree_document import write_document
from core.errors import InputError
from core.sources.codecs import dump_source_model, load_source_model
from tests.support.boosters import NUMBERS, Upload, hard_rows, patients

ROWS, LABELS = patients()
SETTINGS = {"num_leaves": 8, "min_data_in_leaf": 5, "min_data_per_group": 5, "verbose": -1, "num_threads": 1}
OBJECTIVES = {
    "two": {"objective": "binary"},
    "three": {"objective": "multiclass", "num_class": 3},
    "quantity": {"objective": "regression"},
}


def fit(label="two", rows=ROWS, categorical="auto", **settings):
    data = lightgbm.Dataset(rows, LABELS[label], categorical_feature=categorical)
    return lightgbm.train(SETTINGS | OBJECTIVES[label] | settings, data, 6)


def upload(booster):
    return Upload(booster.model_to_string().encode())


def check(booster, rows=ROWS):
    source = upload(booster)
    rows = hard_rows(rows, source.thresholds())
    for name in rows.select_dtypes("category"):
        rows[name] = rows[name].cat.add_categories([77])
        rows.loc[::13, name] = 77
    source.check(rows, booster.predict(rows))
    return source


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"max_cat_to_onehot": 1, "sigmoid": 0.4},
        {"min_data_in_leaf": 1000},
    ],
    ids=str,
)
def test_predictions(label, settings):
    check(fit(label, **settings))


@pytest.mark.parametrize(
    "objective", ["l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"]
)
def test_objectives_of_a_quantity(objective):
    check(fit("quantity", objective=objective))


def test_cross_entropy():
    check(fit(objective="cross_entropy"))


@pytest.mark.parametrize(("label", "classes"), [("two", 2), ("three", 3)])
def test_one_against_rest_is_divided_by_its_sum_with_a_warning(label, classes):
    booster = fit(label, objective="multiclassova", sigmoid=2, num_class=classes)
    source, own = upload(booster), booster.predict(ROWS)
    source.check(ROWS, own / own.sum(axis=1, keepdims=True))
    assert "divided by their sum" in source.warnings[0]


def test_the_threshold_just_below_zero():
    booster, rows = fit(), ROWS.assign(dose=-float(np.float32(1e-35)))
    assert "-1.0000000180025095e-35" in booster.model_to_string()
    upload(booster).check(rows, booster.predict(rows))


@pytest.mark.parametrize("settings", [{}, {"zero_as_missing": True}], ids=str)
def test_names_find_their_columns_among_ordered_constant_and_coded_categories(settings):
    rows = ROWS.assign(ward=ROWS.ward.cat.as_ordered(), dose=(ROWS.dose + 2) * 20)
    rows.insert(0, "flag", (ROWS.score > 0).astype(float))
    rows.insert(2, "country", pd.Categorical(["ch"] * len(rows)))
    booster = fit(rows=rows, categorical=["dose", "site"], **settings)
    source = check(booster, rows)
    assert {f["name"]: f["categories"] for f in source.document["features"] if f["type"] == "category"} == {
        "country": ["ch"],
        "ward": ["a b", "east", "north", "south"],
        "dose": [0, 20, 40, 60, 80],
        "site": [3, 10, 200],
    }


def test_names_that_fit_two_columns_are_refused():
    rows = pd.DataFrame({"flag": (ROWS.score > 0) * 1, "big": pd.Categorical(ROWS.dose > 0, ordered=True)})
    with pytest.raises(InputError, match="whether 'flag' or 'big' was a pandas category"):
        upload(fit(rows=rows))


def test_an_array_gives_numbered_features():
    assert upload(fit(rows=ROWS[NUMBERS].to_numpy())).names == ["x0", "x1", "x2"]


def test_rows_are_stated_only_without_bagging():
    assert upload(fit()).document["rows"] == len(ROWS)
    assert "rows" not in upload(fit(bagging_fraction=0.5, bagging_freq=100)).document


def test_a_file_saved_on_windows():
    booster = fit()
    content = b"\xef\xbb\xbf" + booster.model_to_string().replace("\n", "\r\n").encode()
    assert Upload(content).document == upload(booster).document


@pytest.mark.parametrize(
    ("label", "settings", "cause"),
    [
        ("quantity", {"linear_tree": True}, "linear trees"),
        ("quantity", {"reg_sqrt": True}, "reg_sqrt"),
        ("two", {"objective": "cross_entropy_lambda"}, "objective 'cross_entropy_lambda'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(label, settings, cause):
    with pytest.raises(InputError, match=cause):
        upload(fit(label, **settings))


def test_a_dump_is_told_how_to_save():
    with pytest.raises(InputError, match="save_model"):
        Upload(json.dumps(fit().dump_model()).encode())


def test_a_loss_of_the_users_own_is_a_quantity_unless_classes_are_named():
    booster = fit(objective=lambda z, data: (expit(z) - data.label, expit(z) * expit(-z)))
    upload(booster).check(ROWS, booster.predict(ROWS))
    Upload(booster.model_to_string().encode(), ["well", "ill"]).check(ROWS, expit(booster.predict(ROWS)))


def test_a_split_on_a_code_that_the_header_omits():
    booster = fit(rows=(rows := ROWS[NUMBERS].assign(dose=ROWS.dose + 2)), categorical=["dose"])
    text = re.sub(r"(?m)^(feature_infos=\S+ )\S+", r"\g<1>-1:1", booster.model_to_string())
    Upload(text.encode()).check(rows, booster.predict(rows))


@pytest.mark.parametrize("seed", range(8))
def test_pandas_categories_among_constant_columns_and_flags(seed):
    random, flag = np.random.default_rng(seed), (ROWS.score > 0) * 1
    columns = {
        "ward": ROWS.ward,
        "sex": pd.Categorical(np.where(ROWS.dose > 0, "f", "m")),
        "unit": pd.Categorical(["a"] * len(ROWS), ["a", "b"]),
        "country": pd.Categorical(["ch"] * len(ROWS)),
        "flag": flag,
        "other": 1 - flag,
        "zero": 0,
        "year": 2020,
    }
    rows = pd.DataFrame(columns)[random.permutation(list(columns))]
    source = upload(booster := fit(rows=rows))
    source.check(rows, booster.predict(rows))
    categorical = {
        feature["name"] for feature in source.document["features"] if feature["type"] == "category"
    }
    assert categorical == {"ward", "sex", "unit", "country"}


def test_many_classes_are_stored_at_about_the_files_size():
    data = lightgbm.Dataset(ROWS, np.arange(len(ROWS)) % 30)
    booster = lightgbm.train(SETTINGS | {"objective": "multiclass", "num_class": 30}, data, 3)
    source = check(booster)
    stored = dump_source_model(source.model)
    assert len(stored) < len(booster.model_to_string())
    assert write_document(load_source_model(stored)) == Upload(source.document).document == source.document
