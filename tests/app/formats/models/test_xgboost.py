"""XGBoost's files give XGBoost's own predictions."""

import json

import numpy as np
import pytest
import xgboost

from core.errors import InputError
from tests.support.boosters import NUMBERS, Upload, hard_rows, patients
from treegraft_client import tree_document

ROWS, LABELS = patients()
CODED = ROWS.assign(ward=ROWS.ward.cat.codes.replace(-1, np.nan), site=ROWS.site.cat.codes * 20.0)
KINDS = ["q", "c", "q", "c", "q"]


def fit(label="two", rows=ROWS, **settings):
    kind = xgboost.XGBRegressor if label == "quantity" else xgboost.XGBClassifier
    model = kind(**{"n_estimators": 5, "n_jobs": 1, "enable_categorical": True, "verbosity": 0} | settings)
    watched = [(rows[200:], LABELS[label][200:])]
    return model.fit(rows[:200], LABELS[label][:200], eval_set=watched, verbose=False)


def check(model, rows=ROWS):
    source = Upload(model.get_booster().save_raw("json"))
    assert Upload(model.get_booster().save_raw("ubj")).document == source.document
    rows = hard_rows(rows, source.thresholds())
    source.check(rows, getattr(model, "predict_proba", model.predict)(rows))
    return source


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (ROWS.columns, {}),
        (ROWS.columns, {"max_cat_to_onehot": 1, "base_score": 0.3}),
        (ROWS.columns, {"booster": "dart", "rate_drop": 0.5}),
        (ROWS.columns, {"num_parallel_tree": 3, "subsample": 0.6}),
        (NUMBERS, {"tree_method": "exact", "gamma": 2, "enable_categorical": False}),  # leaves pruned nodes
        (NUMBERS, {"multi_strategy": "multi_output_tree"}),
        (NUMBERS, {"booster": "gblinear"}),
    ],
)
def test_predictions(label, columns, settings):
    check(fit(label, ROWS[columns], **settings), ROWS[columns])


@pytest.mark.parametrize(
    "objective",
    [
        "reg:squaredlogerror",
        "reg:pseudohubererror",
        "reg:absoluteerror",
        "count:poisson",
        "reg:gamma",
        "reg:tweedie",
    ],
)
def test_objectives_of_a_quantity(objective):
    check(fit("quantity", objective=objective))


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("two", {"objective": "multi:softprob", "num_class": 2}),
        ("two", {"objective": "reg:logistic"}),
        ("quantity", {"objective": "reg:quantileerror", "quantile_alpha": 0.3}),
        ("quantity", {"objective": "survival:aft"}),
    ],
)
def test_other_objectives(label, settings):
    y = LABELS[label]
    data = xgboost.DMatrix(ROWS, y, label_lower_bound=y, label_upper_bound=y, enable_categorical=True)
    booster = xgboost.train(settings | {"nthread": 1}, data, 5)
    Upload(booster.save_raw(), target="quantity").check(ROWS, booster.predict(data))


@pytest.mark.parametrize("label", LABELS)
def test_early_stopping(label):
    model = fit(label, n_estimators=40, learning_rate=1, num_parallel_tree=2, early_stopping_rounds=3)
    source = check(model)
    assert "stopped early" in source.warnings[0]

    old = json.loads(model.get_booster().save_raw("json"))
    forest = old["learner"]["gradient_booster"]["model"]
    del forest["iteration_indptr"]  # new in XGBoost 2
    assert Upload(json.dumps(old).encode()).document == source.document
    del forest["gbtree_model_param"]["num_parallel_tree"]  # new in 1.6
    old["learner"]["attributes"]["best_ntree_limit"] = str(2 * model.best_iteration + 2)
    assert Upload(json.dumps(old).encode()).document == source.document


@pytest.mark.parametrize("missing", [np.nan, 0.0, 0.1, -2])
def test_coded_categories_with_unseen_codes_and_the_wrappers_missing_value(missing):
    model = fit(rows=CODED.to_numpy(), feature_types=KINDS, missing=missing, max_cat_to_onehot=1)
    source = Upload(tree_document(model))
    assert source.names == ["x0", "x1", "x2", "x3", "x4"]
    rows = hard_rows(CODED, source.thresholds(CODED.columns))
    rows[["ward", "site"]] = rows[["ward", "site"]].round().abs()
    rows.loc[::5, ["ward", "site"]] = 77, 7
    source.check(rows.set_axis(source.names, axis=1), model.predict_proba(rows.to_numpy()))


def test_nan_in_the_json_as_older_releases_write_it():
    model = fit()
    content = json.loads(model.get_booster().save_raw("json"))
    for tree in content["learner"]["gradient_booster"]["model"]["trees"]:
        for node in tree["categories_nodes"]:
            tree["split_conditions"][node] = np.nan
    Upload(json.dumps(content, indent=1).encode()).check(ROWS, model.predict_proba(ROWS))


def test_names_that_are_not_ascii_are_read_only_where_they_were_saved_whole():
    rows = ROWS.assign(ward=ROWS.ward.cat.rename_categories({"east": "Zürich"}))
    model = fit(rows=rows)
    if tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 4):
        check(model, rows)
    else:
        with pytest.raises(InputError, match="not ASCII"):
            check(model, rows)


@pytest.mark.parametrize(
    ("objective", "y", "cause"),
    [
        ("binary:hinge", LABELS["two"], "objective 'binary:hinge'"),
        ("rank:pairwise", LABELS["two"], "objective 'rank:pairwise'"),
        ("reg:squarederror", np.c_[LABELS["two"], LABELS["three"]], "several targets"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(objective, y, cause):
    booster = xgboost.train({"objective": objective, "nthread": 1}, xgboost.DMatrix(ROWS[NUMBERS], y), 1)
    with pytest.raises(InputError, match=cause):
        Upload(booster.save_raw())


@pytest.mark.parametrize("dump_format", ["text", "json"])
def test_a_dump_is_told_how_to_save(dump_format, tmp_path):
    fit().get_booster().dump_model(tmp_path / "dump", dump_format=dump_format)
    with pytest.raises(InputError, match="save_model"):
        Upload((tmp_path / "dump").read_bytes())


@pytest.mark.parametrize("opening", [b"binf", b""])
def test_the_old_binary_format_is_told_how_to_save(opening):
    names = b"".join(len(name).to_bytes(8, "little") + name for name in (b"binary:logistic", b"gbtree"))
    with pytest.raises(InputError, match=r"XGBoost's old binary.*save_model"):
        Upload(opening + np.float32(0.5).tobytes() + bytes(132) + names + bytes(200))
