import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from treegraft_client import BadArgument, ServiceError
from treegraft_client.sklearn import TreegraftClassifier


def points(seed, size):
    x = pd.DataFrame(np.random.default_rng(seed).normal(size=(size, 2)), columns=["u", "label"])
    return x.mask(x > 2), (x.u > 0).to_numpy(int)


@pytest.fixture
def classifier(server, client, name):
    x, y = points(0, 200)
    client.add_source(name, x.assign(y=y), label="y")
    return TreegraftClassifier(
        name, method="stdt", params={"evaluate": False}, sources=[name], url=server.url
    )


def test_in_a_pipeline_under_cross_validation(classifier, client, name):
    before = client.tasks()
    pipeline = make_pipeline(SimpleImputer(), classifier).set_output(transform="pandas")
    assert (
        cross_val_score(pipeline, *points(1, 60), cv=3, scoring="roc_auc", error_score="raise").min() > 0.85
    )
    assert len(client.model_versions(name)) == 3
    assert client.tasks() == before


def test_it_keeps_to_the_version_that_it_trained(classifier, client, name):
    x, y = points(1, 30)
    with pytest.raises(NotFittedError):
        classifier.predict(x)
    fitted = classifier.set_params(columns=["u", "label"]).fit(x.to_numpy(), y)
    client.add_task(name, x.assign(y=y), label="y")
    client.train(name, name, method="cdv", sources=[name], params={"evaluate": False})
    probabilities = fitted.predict_proba(x.to_numpy())
    assert probabilities.tolist() == client.predict(f"{name}@1", x)["probabilities"]
    assert fitted.classes_.tolist() == [0, 1]
    assert fitted.predict(x.to_numpy()).tolist() == probabilities.argmax(axis=1).tolist()


@pytest.mark.parametrize("size", [30, 60])
def test_every_kind_of_x_gives_the_same_predictions(classifier, relay, size):
    x, y = points(1, size)
    fitted = classifier.set_params(columns=list(x)).fit(x.to_numpy(), y)
    expected = fitted.set_params(url=relay.url).predict_proba(x.to_numpy())
    assert (b"Treegraft frame" in relay.seen[0].body) == (size == 60)
    for table in (x.to_numpy().tolist(), x.to_numpy(object), csr_array(x.to_numpy())):
        assert np.array_equal(fitted.predict_proba(table), expected)
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(fitted.predict_proba(pl.DataFrame(x.to_dict("list"))), expected)


def test_a_failed_fit_leaves_no_task(classifier, client):
    x, y = points(1, 30)
    before = client.tasks()
    with pytest.raises(BadArgument, match="columns"):
        classifier.fit(x.to_numpy(), y)
    with pytest.raises(ServiceError, match="no-such-source"):
        classifier.set_params(sources=["no-such-source"]).fit(x, y)
    assert client.tasks() == before


def test_recalibration_with_groups(classifier):
    x, y = points(1, 30)
    classifier.set_params(method="recalibrate", params={}).fit(x, y, groups=np.arange(30) % 4)
    assert classifier.score(x, y) > 0.9
    assert {"intercept", "slope"} <= classifier.model_["params"].keys()
    assert (classifier.model_["positive"], classifier.model_["evidence"]["folds"]) == (1, 4)
