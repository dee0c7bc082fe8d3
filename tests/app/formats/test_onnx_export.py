"""Each part's translation, run by onnxruntime, against the part itself."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from app.formats.onnx_export.model import write_onnx
from app.formats.tables import Plan
from app.formats.tree_document import read_document
from app.platform.limits import Limits
from core.data.schema import Feature
from core.data.target import Classes
from core.predictors.model import Model
from core.predictors.parts import Link, Trees, within
from core.predictors.scores import Curve, InverseLink
from core.storage import load_model
from core.trees.graft import identity_mapping, map_schema
from tests.core.builders import amounts, fit, forest_of, random_forest, random_rows, source, split
from tests.support.documents import DOCUMENTS, matrix, some_rows
from tests.support.runtime import open_onnx, run_onnx


def translated(model, x):
    """Return onnxruntime's outputs for a matrix."""
    labels, literal = np.arange(len(model.classes)), Plan(missing_values={f.name: [] for f in model.features})
    session = open_onnx(write_onnx(model, literal, labels, 0.8, extrapolate=True).SerializeToString())

    def cell(feature, value):
        is_code = feature.type == "category" and not np.isnan(value)
        return (*feature.categories, "unseen")[int(value)] if is_code else None if np.isnan(value) else value

    return run_onnx(
        session, [{f.name: cell(f, v) for f, v in zip(model.features, r, strict=True)} for r in x]
    )


def check(features, width, part, x, **tolerance):
    model = Model(tuple(features), Classes(tuple(range(width))), part)
    found = translated(model, x)["probabilities"]
    np.testing.assert_allclose(found, part(x), **{"rtol": 1e-9, "atol": 1e-12} | tolerance)


def awkward(model, count=300):
    """Rows with missing and huge values, unseen categories, and values on and beside the thresholds."""
    rng, columns = np.random.default_rng(0), []
    forests = [part.nodes for part in within(model.predictor) if isinstance(part, Trees)]
    for column, feature in enumerate(model.features):
        cuts = np.concatenate([[0.0], *(nodes.threshold[nodes.feature == column] for nodes in forests)])
        cuts = cuts[np.isfinite(cuts)]
        stock = [cuts, np.nextafter(cuts, np.inf), rng.normal(size=99), [np.nan, np.nan, 1e300, -1e30, 0]]
        if feature.type == "category":
            stock = [[np.nan, *range(-1, len(feature.categories))]]
        columns.append([rng.choice(stock[kind]) for kind in rng.integers(len(stock), size=count)])
    return np.array(columns).T.copy()


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_every_kind_of_source_with_all_its_features_and_without_each(kind):
    own = read_document(DOCUMENTS[kind], Limits())
    features = own.features
    for usable in [np.ones(len(features), bool), *~np.eye(len(features), dtype=bool)]:
        part = own.predictor(map_schema(features, features, usable), np.ones(len(features)))
        x = np.vstack([matrix(features, some_rows()), awkward(Model(features, own.target, part))])
        check(features, own.target.width, part, x)


@pytest.mark.parametrize("seed", range(8))
def test_random_forests_sharp_and_soft(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 40)
    forest = random_forest(rng, rows)
    part = forest.predictor(identity_mapping(rows.features), np.zeros(len(rows.features)))
    x = awkward(Model(rows.features, rows.target, part))
    for widths in (np.empty(0), rng.choice([0, 0.3], len(part.values))):
        check(rows.features, rows.target.width, replace(part, widths=widths), x)


def test_a_very_deep_tree_and_a_split_on_very_many_categories():
    features = Feature("x", "number"), Feature("c", "category", tuple(f"c{code}" for code in range(3000)))
    deep = wide = [1, 2]
    for level in range(3000):
        deep = (
            split("x", -level / 1000, [level % 7, 1], deep) if level % 2 else split("x", level, deep, [1, 3])
        )
    for size in (70, 50, 100, 60):
        wide = split("c", set(features[1].categories[:size]), wide, [size, 30], missing_left=size > 60)
    widest = split("c", set(features[1].categories[::2]), wide, [3, 1])
    x = np.column_stack([np.linspace(-3, 3, 200), np.append(np.arange(-1, 198), np.nan)])
    for own, trees in ((features[:1], [deep]), (features, [wide, widest])):
        part = forest_of(own, "ab", *trees).predictor(identity_mapping(own), x[0, : len(own)])
        check(own, 2, part, x[:, : len(own)].copy())


@pytest.mark.parametrize("link", ["identity", "logistic", "softmax", "exp", "probit", "cloglog"])
@pytest.mark.parametrize(("scores", "classes"), [(1, 0), (1, 2), (2, 2), (3, 3)])
def test_links_far_into_their_tails(link, scores, classes):
    x = np.random.default_rng(0).normal(size=(300, scores)) * np.geomspace(1e-3, 9, 300)[:, None]
    x = np.vstack([x, np.full((3, scores), [[-25], [1e50], [0]])])
    features = [Feature(str(k), "number") for k in range(scores)]
    step = Curve(np.array([0, 0.3, 0.3, 0.7, 1]), np.array([0.1, 0.2, 0.5, 0.6, 0.9]))
    for calibration in ((), (step,) * scores):
        check(features, classes or 1, InverseLink(link, classes, calibration), x, rtol=1e-7, atol=1e-8)


def test_log_softplus():
    x = np.linspace(-80, 80, 999)[:, None]
    check([Feature("x", "number")], 1, Link("log_softplus", 0.5), x, atol=1e-7)


def test_a_model_of_the_first_release():
    folder = Path(__file__).parents[2] / "promises" / "releases" / "0.1.0"
    model = load_model((folder / "stdt.safetensors").read_bytes())
    x = awkward(model)
    np.testing.assert_allclose(translated(model, x)["probabilities"], model.predict(x), atol=1e-12)


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 1e-5), ("recalibrate", 1e-6), ("stdt", 1e-8)])
def test_a_quantity_far_from_zero_keeps_its_digits(method, tolerance):
    def rows(count, seed):
        return amounts(count, seed, lambda x: 1e6 + np.exp(x[:, 0]) + x[:, 1])

    sources = [source(kind, rows(200, 1), withheld=True, learner=kind) for kind in ("tree", "forest")]
    model = fit(method, rows(30, 0), sources).model
    x = awkward(model)
    found, values = translated(model, x), model.predict(x)[:, 0]
    np.testing.assert_allclose(found["value"], values, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found["interval"], model.intervals(values, 0.8), rtol=0, atol=2 * tolerance)
    assert translated(model, x[:0])["interval"].shape == (0, 2)
    assert found["interval"].min() >= 0
    assert np.isnan(translated(fit(method, rows(3, 0), sources).model, x)["interval"]).all()
