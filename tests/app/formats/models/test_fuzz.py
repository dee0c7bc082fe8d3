"""A damaged file of any format gives a model that works, or a refusal. FUZZ_ROUNDS sets a longer run."""

import json
import os
import random
from functools import cache

import catboost
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from app.formats.models.read import read_model
from app.formats.tree_document import read_document, write_document
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError
from tests.support import mutation, pipelines
from tests.support.boosters import NUMBERS, patients, pmml_files, saved
from tests.support.documents import DOCUMENTS

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
ROWS, LABELS = patients(80)
FULL = ROWS[NUMBERS].fillna(0)
SMALL = {"n_estimators": 2, "max_depth": 2}


def xgboost_files(kind):
    models = [
        xgboost.XGBClassifier(**SMALL, n_jobs=1, enable_categorical=True, booster=b)
        for b in ("gbtree", "dart")
    ]
    fitted = [model.fit(ROWS, LABELS[y]) for model, y in zip(models, ("three", "two"), strict=True)]
    fitted.append(xgboost.XGBRegressor(booster="gblinear", n_jobs=1).fit(FULL, LABELS["quantity"]))
    return [bytes(model.get_booster().save_raw(kind)) for model in fitted]


def lightgbm_files():
    model = lightgbm.LGBMClassifier(**SMALL, n_jobs=1, verbose=-1, min_child_samples=3, min_data_per_group=3)
    return [saved(model.fit(ROWS, LABELS[y])) for y in ("two", "three")]


def catboost_files():
    quiet = SMALL | {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    ways = ("SymmetricTree", "three"), ("Depthwise", "two")
    fitted = [
        catboost.CatBoostClassifier(**quiet, grow_policy=way).fit(ROWS[NUMBERS], LABELS[y]) for way, y in ways
    ]
    return [saved(model) for model in fitted]


@cache
def scikit_learn_models():
    calibrated = CalibratedClassifierCV(LogisticRegression(), cv=2, ensemble=False)
    models = [
        GradientBoostingClassifier(**SMALL),
        make_pipeline(StandardScaler(), SelectKBest(k=2), calibrated),
        make_pipeline(pipelines.usual_steps().transformers[0][1], pipelines.classifier(1)),
        HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=9),
    ]
    return [model.fit(FULL.to_numpy(np.float32), LABELS["three"]) for model in models]


def onnx_files():
    first = FULL.to_numpy(np.float32)[:1]
    return [pipelines.to_onnx(model, first).SerializeToString() for model in scikit_learn_models()[:3]]


def skops_files():
    whole = make_pipeline(pipelines.usual_steps(), pipelines.classifier(0)).fit(*pipelines.patients(size=40))
    return [skops.io.dumps(model) for model in (*scikit_learn_models(), whole)]


FORMATS = {
    "XGBoost JSON": (lambda: xgboost_files("json"), mutation.in_json),
    "XGBoost UBJSON": (lambda: xgboost_files("ubj"), mutation.in_bytes),
    "LightGBM": (lightgbm_files, mutation.in_words),
    "CatBoost": (catboost_files, mutation.in_json),
    "ONNX": (onnx_files, mutation.in_onnx),
    "skops": (skops_files, mutation.in_skops),
    "PMML": (
        lambda: [text for name, text in pmml_files().items() if name.endswith(".pmml")],
        mutation.in_xml,
    ),
    "document": (lambda: [json.dumps(written).encode() for written in DOCUMENTS.values()], mutation.in_json),
}


def is_read(content, kind):
    """If so, the model must also predict numbers, and be written as a document that reads again."""
    try:
        model, _ = read_model(content, NUMBERS if kind in ("ONNX", "skops") else None, Limits(), True)
    except InputError as error:
        assert len(str(error)) < 1000  # noqa: PT017
        return False
    assert np.isfinite(model.predict(np.tile([[0], [1], [np.nan]], len(model.features)))).all()
    read_document(json.loads(json.dumps(write_document(model), allow_nan=False)), Limits())
    return True


@pytest.mark.slow
@pytest.mark.parametrize("kind", FORMATS)
def test_damage_gives_a_model_or_a_refusal(kind):
    (make, change), chance = FORMATS[kind], random.Random(0)
    files = make()
    read = [is_read(mutation.mutant(chance.choice(files), change, chance), kind) for _ in range(ROUNDS)]
    assert any(read)
    assert not all(read)


@pytest.mark.parametrize("kind", ["ONNX", "skops"])
def test_the_limit_on_nodes(kind):
    with pytest.raises(TooLarge, match="NODES"):
        read_model(FORMATS[kind][0]()[0], NUMBERS, Limits(max_nodes=8))
