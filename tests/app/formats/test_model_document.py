"""treegraft/2: every kind of model against a slow reference."""

import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.formats.json import parse_json
from app.formats.tree_document import TreeDocument, read_document, write_document
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError
from core.sources.codecs import dump_source_model, load_source_model
from tests.support.documents import DOCUMENTS, TWO, document, matrix, reference, some_rows

ROWS = some_rows()
REMOVE = object()


def read(document, **limits):
    return read_document(document, Limits(**limits))


def changed(kind, path, value):
    document = part = json.loads(json.dumps(DOCUMENTS[kind]))
    for key in path[:-1]:
        part = part[key]
    if value is REMOVE:
        del part[path[-1]]
    else:
        part[path[-1]] = value
    return document


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_it_predicts_as_written_and_comes_back_from_storage(kind):
    before = copy.deepcopy(DOCUMENTS[kind])
    stored = dump_source_model(read(DOCUMENTS[kind]))
    model = load_source_model(stored)
    np.testing.assert_allclose(
        model.predict(matrix(model.features, ROWS)), reference(before, ROWS), atol=1e-12
    )
    assert write_document(model) == before == DOCUMENTS[kind]
    TypeAdapter(TreeDocument).validate_python(before)
    for damaged in (stored[:-3], stored[:-40] + bytes([stored[-40] ^ 1]) + stored[-39:]):
        with pytest.raises(InputError, match="damaged"):
            load_source_model(damaged)


def test_which_models_are_a_mean_of_trees():
    forests = {kind for kind, written in DOCUMENTS.items() if read(written).forest is not None}
    assert forests == {"counted", "shares", "summed shares", "surrogates", "presence", "regression forest"}


def test_default_links():
    for kind in ("logistic", "multinomial", "least squares"):
        assert write_document(read(changed(kind, ["link"], REMOVE))) == DOCUMENTS[kind]


def test_cover_is_positive():
    model = read(changed("shares", ["trees", 0, "nodes", 3, "cover"], 0))
    assert 0 < model.trees.nodes.cover[3] < 1e-6
    assert model.trees.has_cover
    unknown = read(DOCUMENTS["presence"])
    assert (unknown.trees.nodes.cover.tolist(), unknown.trees.has_cover, unknown.rows) == (
        [2, 1, 1],
        False,
        None,
    )


def test_float32_rounds_a_number_before_it_meets_a_band():
    term = {"feature": "age", "between": [float(np.float32(0.1)), None], "coefficient": 1}
    score = document({"target": "quantity"}, linear={"terms": [term]})
    for precision, expected in (("float32", 1), ("float64", 0)):
        model = read(write_document(read(score | {"precision": precision})))
        assert model.predict(np.array([[0.1, 0, 0, 0], [0.0999999, 0, 0, 0]])).tolist() == [[expected], [0]]


def test_a_category_may_stand_in_for_a_missing_value():
    term = {"feature": "pain", "category": "mild", "missing": "mild", "coefficient": 2}
    model = read(document({"target": "quantity"}, linear={"terms": [term]}))
    assert model.predict(np.full((1, 4), np.nan)).tolist() == [[2]]


TERMS, NODES = ("linear", "terms"), ("trees", 1, "nodes")


@pytest.mark.parametrize(
    ("kind", "path", "value", "message"),
    [
        ("logistic", (*TERMS, 2, "feature"), "weight", "Term 2: .*'weight' is unknown"),
        ("logistic", (*TERMS, 2, "coefficient"), REMOVE, 'Term 2: it needs "coefficient"'),
        ("logistic", (*TERMS, 2, "coefficient"), [1, 2], "Term 2: .*one number"),
        ("logistic", (*TERMS, 2, "centre"), 1, "Term 2: .*'centre'"),
        ("logistic", (*TERMS, 2, "log"), 10, "Term 2: .*boolean"),
        ("logistic", (*TERMS, 1, "between"), [2, 1], "Term 1: .*lower end first"),
        ("logistic", (*TERMS, 1, "power"), 2, "Term 1: .*cannot have 'power'"),
        ("logistic", (*TERMS, 4, "category"), "awful", "Term 4: 'awful' is not a category"),
        ("logistic", (*TERMS, 4, "category"), REMOVE, "Term 4: 'pain' is a category"),
        ("logistic", (*TERMS, 0, "category"), 1, "Term 0: 'age' is a number"),
        ("logistic", (*TERMS, 7, "times", "coefficient"), 1, "Term 7: it cannot have .coefficient"),
        ("logistic", ["trees"], [], "linear score cannot have 'trees'"),
        ("logistic", ["linear", "intercept"], "n/a", '"intercept" should be a valid number'),
        ("logistic", ["rows"], 0, "at least 1"),
        ("multinomial", (*TERMS, 0, "coefficient"), 1, "Term 0: .*each of the 3 classes"),
        ("least squares", ["link"], "softmax", "'softmax'"),
        ("least squares", ["classes"], [0, 1], "quantity"),
        ("boosted", (*NODES, 3, "value"), [1, 2], "Tree 1, node 3: .*one number"),
        ("boosted", (*NODES, 3, "value"), 1e60, "Tree 1, node 3: .*at most 1e.50"),
        ("boosted", (*NODES, 3, "cover"), -1, "Tree 1, node 3: .*at least 0"),
        ("boosted", (*NODES, 3), {"counts": [1, 2]}, "Tree 1, node 3: every leaf"),
        ("boosted", ["combine"], "vote", "'vote'"),
        ("counted", ["link"], "softmax", '"link".*leaves take a "value"'),
        ("a tree a class", ("trees", 1, "output"), 3, "Tree 1 .*not 0 to 2"),
        ("isotonic", ("calibration", 0, "x"), [0, 2, 1], "increasing"),
        ("calibrated", ("calibration", 0), REMOVE, "one curve for each output"),
        ("surrogates", ("trees", 0, "nodes", 0, "surrogates", 0, "goes"), REMOVE, "node 0: .*goes"),
        ("mean", ("mean", 1, *TERMS, 0, "feature"), 1, "Model 1 of the mean: Term 0"),
        ("mean", ["mean"], [], "1 to 1,000"),
        ("mean", ["link"], "exp", "cannot have 'link'"),
    ],
)
def test_a_fault_is_named(kind, path, value, message):
    with pytest.raises(InputError, match=message):
        read(changed(kind, path, value))


@pytest.mark.parametrize(
    ("kind", "limit", "enough"),
    [
        ("logistic", "terms", 10),
        ("a tree a class", "cells", 14),
        ("mean", "nodes", 18),
        ("isotonic", "nodes", 21),
    ],
)
def test_limits(kind, limit, enough):
    read(DOCUMENTS[kind], **{f"max_{limit}": enough})
    with pytest.raises(TooLarge, match=limit.upper()):
        read(DOCUMENTS[kind], **{f"max_{limit}": enough - 1})


@pytest.mark.parametrize("in_request", [False, True])
def test_too_many_nodes_are_refused_before_they_are_parsed(in_request):
    written = DOCUMENTS["boosted"]
    text = json.dumps({"model": written, "rows": ROWS} if in_request else written).encode()
    parse_json(text, Limits(max_nodes=18))
    with pytest.raises(TooLarge, match="17 nodes"):
        parse_json(text + b" and no longer JSON", Limits(max_nodes=17))


def test_a_term_has_few_factors():
    factor = {"feature": "age"}
    for _ in range(100):
        factor = {"feature": "age", "times": factor}
    with pytest.raises(TooLarge, match="NESTING"):
        read(document(TWO, linear={"terms": [factor | {"coefficient": 1}]}))


def paths(part, path=()):
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
    return [found for key in keys for found in [(*path, key), *paths(part[key], (*path, key))]]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
PLACES = [(kind, path) for kind, written in DOCUMENTS.items() for path in paths(written)]


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(PLACES) - 1), ANYTHING | st.just(REMOVE))
def test_any_change_gives_a_refusal_or_a_model_that_predicts(place, value):
    try:
        model = read(changed(*PLACES[place], value))
    except InputError:
        return
    again = read(json.loads(json.dumps(write_document(model), allow_nan=False)))
    x = matrix(read(DOCUMENTS["mean"]).features, ROWS[:20])[:, : len(model.features)]
    assert np.isfinite(model.predict(x)).all()
    np.testing.assert_allclose(again.predict(x), model.predict(x))
