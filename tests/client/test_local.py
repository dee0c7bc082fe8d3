"""The private service, and the estimators on it."""

import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score, cross_validate

from tests.support.servers import is_gone, wait_until
from treegraft_client import (
    BadArgument,
    Client,
    NoLocalService,
    ServiceError,
    UnsupportedModel,
    local,
    private,
)
from treegraft_client.sklearn import TreegraftClassifier, TreegraftRegressor

QUICK = {"evaluate": False}
NOTEBOOK = """
import time, treegraft_client
with treegraft_client.local() as client:
    print(client.is_ready(), flush=True)
    time.sleep(600)
"""


def points(seed, size):
    x = pd.DataFrame(np.random.default_rng(seed).normal(size=(size, 2)), columns=["u", "v"])
    return x, (3 * x.u + x.v + np.random.default_rng(seed + 9).normal(size=size) / 2).rename("y")


@pytest.fixture(scope="module")
def own():
    before = set(psutil.Process().children(recursive=True))
    with local() as client:
        started = set(psutil.Process().children(recursive=True)) - before
        yield client
    get_reusable_executor().shutdown()
    assert started
    assert all(map(is_gone, started))


def is_empty(client):
    return client.sources() == client.tasks() == client.models() == []


def test_nobody_else_may_call_it(own):
    with pytest.raises(ServiceError, match="key"):
        Client(private.running[-1].url).sources()


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_cross_validation_on_fitted_models_and_frames_leaves_nothing(own, jobs):
    x, y = points(0, 200)
    sources = [
        RandomForestClassifier(5).fit(x, y > 0),
        LogisticRegression().fit(x.to_numpy(), y > 0),
        x.assign(y=y > 0, other=1),
        (x.to_numpy(), y > 0),
    ]
    x, y = points(1, 40)
    classifier = TreegraftClassifier(sources=sources, params=QUICK)
    scoring = ["accuracy", "roc_auc"]
    found = cross_validate(classifier, x, y > 0, cv=2, scoring=scoring, n_jobs=jobs, error_score="raise")
    assert is_empty(own)
    assert found["test_roc_auc"].min() > 0.9


def test_a_regressor_with_intervals_whose_copy_outlives_its_model(own):
    x, y = points(0, 200)
    sources = [LinearRegression().fit(x, y), LGBMRegressor(n_estimators=30, verbose=-1).fit(x.to_numpy(), y)]
    regressor, (x, y) = TreegraftRegressor(sources=[*sources, x.assign(z=y)], params=QUICK), points(1, 30)
    assert cross_val_score(regressor, x, y, cv=2, error_score="raise").min() > 0.9
    fitted, (x, y) = clone(regressor).fit(x, y), points(2, 300)
    assert len(fitted.model_["sources"]) == 3
    low, high = fitted.predict_interval(x, 0.8).T
    assert 0.6 < ((low < y) & (y < high)).mean() < 0.95
    with pytest.warns(UserWarning, match="needs 99"):
        assert np.isnan(fitted.predict_interval(x[:1], 0.99)).tolist() == [[True, True]]
    values, saved = fitted.predict(x), pickle.dumps(fitted)
    del fitted
    assert is_empty(own)
    assert pickle.loads(saved).predict(x) == pytest.approx(values)
    assert is_empty(own)


def test_a_bad_source_is_named_and_leaves_nothing(own):
    x, y = points(0, 30)
    for bad, error, words in [
        (LinearRegression(), UnsupportedModel, "not fitted"),
        (x, BadArgument, "its label"),
        ((x, y[:5]), BadArgument, "5 labels"),
    ]:
        with pytest.raises(error, match=words):
            TreegraftRegressor(sources=[(x, y), bad]).fit(x, y)
    with pytest.warns(UserWarning, match=r"sources\[1\] was not used"):
        clone(TreegraftRegressor(sources=[(x, y), LogisticRegression().fit(x, y > 0)], params=QUICK)).fit(
            x, y
        )
    assert is_empty(own)


@pytest.mark.slow
def test_it_ends_when_the_notebook_is_killed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", NOTEBOOK], stdout=subprocess.PIPE) as notebook:
        try:
            assert notebook.stdout.readline() == b"True\n"
            started = psutil.Process(notebook.pid).children(recursive=True)
            assert list(Path(tmp_path).glob("*/local.db"))
        finally:
            notebook.send_signal(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, started)))
    assert not list(Path(tmp_path).glob("treegraft-*"))


def test_a_failed_start_gives_its_cause(monkeypatch):
    monkeypatch.setenv("TREEGRAFT_MAX_ROWS", "many")
    with pytest.raises(NoLocalService, match="TREEGRAFT_MAX_ROWS"), local():
        pass
