import numpy as np
import pytest

from core import storage
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes
from core.errors import InputError
from core.methods.table import METHODS
from core.sources.codecs import dump_source_model, load_source_model
from tests.core.builders import fit, random_forest, random_rows, source


def test_rows_keep_their_values_and_the_types_of_their_labels():
    values = (True, 1.5, -1, 2**70, "01", "é", "")
    features = (Feature("<x>", "number", min=-1e300, max=5e-324), Feature("c", "category", values))
    x = np.asfortranarray([[np.nan, 0], [1e300, 6], [-0.0, np.nan]])
    rows = Rows(features, Classes(values), x, np.int32([0, -1, 6]))
    loaded = storage.load_rows(storage.dump_rows(rows))
    assert repr((loaded.features, loaded.classes)) == repr((features, values))
    np.testing.assert_array_equal(loaded.x, x, strict=True)
    np.testing.assert_array_equal(loaded.y, rows.y, strict=True)


@pytest.mark.parametrize("seed", range(5))
def test_forests(seed):
    rng = np.random.default_rng(seed)
    forest = random_forest(rng, random_rows(rng, 20))
    loaded = load_source_model(dump_source_model(forest))
    assert (loaded.features, loaded.classes, loaded.trees.precision) == (
        forest.features,
        forest.classes,
        forest.trees.precision,
    )
    for found, expected in zip(loaded.trees.nodes, forest.trees.nodes, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("method", "params"), [*((name, {}) for name in METHODS), ("cdv", {"kernel": "linear"})]
)
def test_a_loaded_model_predicts_the_same(method, params):
    rows = random_rows(np.random.default_rng(1), 100)
    model = fit(method, rows.take(slice(20)), [source("s", rows.take(slice(20, 100)))], **params).model
    content = storage.dump_model(model)
    loaded, x = storage.load_model(content), rows.under(model.features, model.target).x
    for found, expected in zip(
        loaded.probabilities_and_margins(x), model.probabilities_and_margins(x), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    assert (loaded.has_margins, loaded.nbytes) == (method.startswith("cdv"), model.nbytes)
    assert storage.dump_model(loaded) == content


def test_another_kind_and_a_newer_format_are_refused(monkeypatch):
    rows = random_rows(np.random.default_rng(0), 5)
    with pytest.raises(InputError, match="Expected a stored model"):
        storage.load_model(storage.dump_rows(rows))
    content = storage.dump_rows(rows)
    monkeypatch.setattr("core.data.container.FORMAT", 0)
    with pytest.raises(InputError, match="newer"):
        storage.load_rows(content)
