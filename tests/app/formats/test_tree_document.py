import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from app.formats.tree_document import TreeDocument, read_document, write_document
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError

DOCUMENT = {
    "format": "treegraft/2",
    "rows": 2,
    "precision": "float64",
    "features": [
        {"name": "dose", "type": "number", "min": 0, "max": 9.5},
        {"name": "ward", "type": "category", "categories": ["west", 1, "01", True]},
    ],
    "classes": ["well", "ill"],
    "trees": [
        {"nodes": [{"counts": [1, 1]}]},
        {
            "nodes": [
                {"feature": "dose", "threshold": 0.15, "missing": "right", "left": 4, "right": 2},
                {"counts": [0, 8]},
                {"feature": "ward", "categories": [True, "west"], "missing": "left", "left": 3, "right": 1},
                {"counts": [1.5, 0.5]},
                {"counts": [30, 0]},
            ]
        },
    ],
}
NODES = ("trees", 1, "nodes")
REMOVE = object()


def changed(path, value):
    document = part = copy.deepcopy(DOCUMENT)
    for key in path[:-1]:
        part = part[key]
    if value is REMOVE:
        del part[path[-1]]
    else:
        part[path[-1]] = value
    return document


def chance_of_ill(document, *rows):
    return read_document(document, Limits()).predict(np.array(rows, dtype=float))[:, 1].tolist()


def test_a_download_equals_the_upload():
    written = write_document(read_document(DOCUMENT, Limits()))
    assert written == DOCUMENT
    assert json.dumps(written["features"][1]) == json.dumps(DOCUMENT["features"][1])
    TypeAdapter(TreeDocument).validate_python(written)


def test_the_first_format_is_read_and_comes_back_as_the_second():
    first = changed(["rows"], REMOVE) | {"format": "treegraft/1"}
    assert write_document(read_document(first, Limits())) == DOCUMENT


def test_a_forest_predicts_the_mean_of_its_leaf_frequencies():
    rows = [0.15, 0], [1, 0], [1, 1], [1, -1], [np.nan, np.nan]
    assert chance_of_ill(DOCUMENT, *rows) == [0.25, 0.375, 0.75, 0.75, 0.375]


def test_precision():
    assert chance_of_ill(changed(["precision"], "float32"), [0.15, 0]) == [0.375]
    assert chance_of_ill(changed(["precision"], REMOVE), [0.15, 0]) == [0.25]


def test_a_null_threshold_sends_every_value_left():
    document = changed((*NODES, 0, "threshold"), None)
    assert chance_of_ill(document, [1e300, 0], [np.nan, 0]) == [0.25, 0.375]
    assert write_document(read_document(document, Limits())) == document


@pytest.mark.parametrize(("node", "side"), [(0, "left"), (2, "right")])
def test_missing_values_go_to_the_larger_child_by_default(node, side):
    forest = read_document(changed((*NODES, node, "missing"), REMOVE), Limits())
    assert write_document(forest)["trees"][1]["nodes"][node]["missing"] == side


def test_a_split_names_categories_by_value():
    forest = read_document(changed((*NODES, 2, "categories"), ["1", 1.0, "01"]), Limits())
    assert forest.trees.nodes.set_codes.tolist() == [1, 2]


def test_a_chain_5000_deep():
    nodes = []
    for depth in range(5000):
        split = {"feature": "dose", "threshold": depth, "missing": "left"}
        nodes += [split | {"left": 2 * depth + 1, "right": 2 * depth + 2}, {"counts": [1, 0]}]
    document = changed(["trees"], [{"nodes": [*nodes, {"counts": [0, 1]}]}])
    assert chance_of_ill(document, [4999, 0], [5000, 0]) == [0, 1]
    assert write_document(read_document(document, Limits())) == document


@pytest.mark.parametrize(
    ("node", "key", "value", "message"),
    [
        (2, "left", 0, "cycle"),
        (2, "left", 2, "cycle"),
        (2, "left", 4, "child that is reached twice"),
        (2, "left", 1, "shared"),
        (0, "right", 5, "0 to 4"),
        (0, "right", -1, "0 to 4"),
        (0, "right", True, "integer"),
        (0, "left", REMOVE, 'needs "left"'),
        (0, "feature", "age", "'age' is unknown"),
        (0, "feature", REMOVE, "needs"),
        (0, "threshold", REMOVE, '"threshold"'),
        (0, "threshold", "1", "valid number"),
        (0, "threshold", float("nan"), "finite number"),
        (0, "threshold", 10**400, "valid number"),
        (0, "categories", ["west"], "either"),
        (0, "feature", "ward", "is a category"),
        (0, "missing", "up", "'up'"),
        (0, "mising", "left", "'mising'"),
        (2, "feature", "dose", "is a number"),
        (2, "categories", ["east"], "'east' is not a category of 'ward'"),
        (3, "counts", [-1, 2], "at least 0"),
        (3, "counts", [1e308, 1e308], "at most"),
        (3, "counts", [0, 0], "all zero"),
        (3, "counts", [1], "each of the 2 classes"),
        (3, "left", 1, "cannot have 'left'"),
    ],
)
def test_a_bad_node_is_named(node, key, value, message):
    with pytest.raises(InputError, match=f"Tree 1, node {node}: .*{message}"):
        read_document(changed((*NODES, node, key), value), Limits())


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ((*NODES, 2), {"counts": [1, 1]}, "Tree 1, node 1: it is unreachable"),
        (NODES, [], "Tree 1 .*at least one node"),
        (["format"], "treegraft/3", "treegraft/1"),
        (["precision"], "float16", "float16"),
        (["trees"], [], "one tree"),
        (["classes"], [], "one class"),
        (["classes"], [1, "1.0"], "twice"),
        (["classes"], ["a", None], "null"),
        (["features", 1, "name"], "dose", "'dose' is listed twice"),
        (["features", 0, "type"], "date", 'Feature 0: "type"'),
        (["features", 0, "min"], 10, "above"),
        (["features", 1, "categories"], REMOVE, "'ward'.* needs a list"),
    ],
)
def test_other_faults_are_named(path, value, message):
    with pytest.raises(InputError, match=message):
        read_document(changed(path, value), Limits())


@pytest.mark.parametrize(("limit", "enough"), [("max_nodes", 6), ("max_columns", 2), ("max_classes", 2)])
def test_limits(limit, enough):
    read_document(DOCUMENT, Limits(**{limit: enough}))
    with pytest.raises(TooLarge, match=limit.upper()):
        read_document(DOCUMENT, Limits(**{limit: enough - 1}))


def paths(part, path=()):
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
    return [found for key in keys for found in [(*path, key), *paths(part[key], (*path, key))]]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(paths(DOCUMENT)), ANYTHING | st.just(REMOVE))
def test_any_change_gives_a_refusal_or_a_document_that_reads_again(path, value):
    try:
        forest = read_document(changed(path, value), Limits())
    except InputError:
        return
    written = json.loads(json.dumps(write_document(forest), allow_nan=False))
    assert write_document(read_document(written, Limits())) == written
