"""CatBoost's files give CatBoost's own predictions."""

import json

import catboost
import numpy as np
import pytest

from core.errors import InputError
from tests.support.boosters import NUMBERS, Upload, hard_rows, patients, saved

CATEGORIES = ["ward", "site"]
WITH_GAPS, LABELS = patients()


def filled(rows):
    """CatBoost takes no gap in a category."""
    return rows.assign(**{name: rows[name].astype(object).fillna(77).astype(str) for name in CATEGORIES})


ROWS = filled(WITH_GAPS)
SETTINGS = {"iterations": 5, "depth": 4, "learning_rate": 0.3, "one_hot_max_size": 9, "thread_count": 1}


def fit(y, pool=None, watched=None, **settings):
    kind = catboost.CatBoostRegressor if y.dtype == float else catboost.CatBoostClassifier
    model = kind(**SETTINGS | settings, verbose=0, allow_writing_files=False)
    return model.fit(pool or catboost.Pool(ROWS, y, cat_features=CATEGORIES), eval_set=watched)


@pytest.fixture
def upload(tmp_path):
    def save_and_read(model, named=True, format="json"):
        pool = catboost.Pool(ROWS, cat_features=CATEGORIES) if named else None
        model.save_model(str(tmp_path / "model"), format=format, pool=pool)
        return Upload((tmp_path / "model").read_bytes())

    return save_and_read


def check(source, model):
    rows = filled(hard_rows(WITH_GAPS, source.thresholds()))
    source.check(rows, getattr(model, "predict_proba", model.predict)(rows))


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(
    "settings", [{}, {"nan_mode": "Max"}, {"grow_policy": "Lossguide"}, {"grow_policy": "Depthwise"}], ids=str
)
def test_predictions(upload, label, settings):
    model = fit(LABELS[label], **settings)
    model.set_scale_and_bias(0.7, [0.1, -0.2, 0.5] if label == "three" else 0.3)
    check(upload(model), model)


@pytest.mark.parametrize(
    ("label", "loss"),
    [
        *(("quantity", loss) for loss in ("MAE", "MAPE", "Quantile", "Expectile:alpha=0.3", "Huber:delta=1")),
        *(("quantity", loss) for loss in ("Lq:q=3", "LogCosh", "Poisson", "Tweedie:variance_power=1.5")),
        *(("two", loss) for loss in ("CrossEntropy", "MultiClass", "Focal:focal_alpha=0.4;focal_gamma=2")),
    ],
)
def test_objectives(upload, label, loss):
    model = fit(LABELS[label], loss_function=loss)
    check(upload(model), model)


@pytest.mark.parametrize(
    ("label", "names", "settings"),
    [
        ("two", ["well", "ill"], {}),
        ("two", ["well", "ill"], {"class_names": ["well", "ill"]}),
        ("two", [False, True], {}),
        ("three", [30, 10, 20], {}),
        ("three", ["low", "mid", "high"], {"class_names": ["mid", "low", "high"]}),
    ],
)
def test_classes_keep_their_names(upload, label, names, settings):
    model = fit(np.array(names)[LABELS[label]], **settings)
    source = upload(model)
    assert source.document["classes"] == model.classes_.tolist()
    check(source, model)


@pytest.mark.parametrize("label", ["two", "three"])
def test_one_against_rest_is_divided_by_its_sum_with_a_warning(upload, label):
    model = fit(LABELS[label], loss_function="MultiClassOneVsAll")
    source, own = upload(model), model.predict_proba(ROWS)
    source.check(ROWS, own / own.sum(axis=1, keepdims=True))
    assert "divided by their sum" in source.warnings[0]


def test_a_file_whose_keys_were_reordered():
    content = saved(fit(LABELS["two"], catboost.Pool(ROWS[NUMBERS], LABELS["two"])))
    reordered = json.dumps(dict(reversed(json.loads(content).items()))).encode()
    assert Upload(reordered).document == Upload(content).document


def test_early_stopping_on_an_array(upload):
    x, y = ROWS[NUMBERS].to_numpy(), LABELS["two"]
    model = fit(y, catboost.Pool(x[:50], y[:50]), (x[50:], y[50:]), iterations=30, learning_rate=1)
    source = upload(model, named=False)
    assert len(source.document["trees"]) == model.get_best_iteration() + 1 < 30
    source.check(ROWS[NUMBERS].set_axis(["x0", "x1", "x2"], axis=1), model.predict_proba(x))


@pytest.mark.parametrize(
    ("settings", "saving", "cause"),
    [
        ({"one_hot_max_size": 2}, {}, "target statistics.*one_hot_max_size"),
        ({}, {"named": False}, "only hashes for the categories of 'ward'.*pool="),
        ({"loss_function": "RMSEWithUncertainty"}, {}, "objective 'RMSEWithUncertainty'"),
        ({}, {"format": "cbm"}, 'format="json"'),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(upload, settings, saving, cause):
    with pytest.raises(InputError, match=cause):
        upload(fit(LABELS["quantity"], **settings), **saving)
