"""Mappings that the receiving site gives with its request."""

import json
from dataclasses import replace

import numpy as np
import pytest

from app.formats.tree_document import read_document, write_document
from app.platform.limits import Limits
from app.registry.source_loader import SelectedSource
from app.resources.sources.mapping import map_sources
from core.data.schema import Feature
from core.errors import InputError
from core.sources.alignment import align
from core.sources.ranges import Bins, read_as_number
from core.sources.source import Source
from tests.core.builders import amounts, forest_of, random_tree, source, table
from tests.support.documents import DOCUMENTS, reference, some_rows
from tests.support.registry import add_source, add_task, answer, predict, refusal, submit, train

SIZES = {"<=20": [None, 20], "20-50": [20, 50], ">50": [50, None]}
MAPPING = {
    "rename": {"pgr": "progesterone"},
    "units": {"progesterone": {"times": 0.1}},
    "label_map": {"1": "well", "0": "relapse"},
    "value_map": {"meno": {"0": "pre", "1": "post"}, "size": SIZES},
}


def mapped(one, task, label="y", **mapping):
    chosen = SelectedSource(one.name, one.version, 1, with_rows=True, mapping=mapping)
    return map_sources([one], [chosen], task, label)[0]


def patients(count, seed):
    """The same rows as the task has them, and as the source does."""
    random, ours, theirs = np.random.default_rng(seed), [], []
    for _ in range(count):
        size, level, post = int(random.integers(5, 70)), int(random.integers(1, 60)), bool(random.integers(2))
        band = "<=20" if size <= 20 else "20-50" if size <= 50 else ">50"
        well = (band == "20-50") + (level > 30) + post >= 2
        ours.append({"size": size, "progesterone": level, "meno": ["pre", "post"][post]})
        ours[-1]["y"] = "well" if well else "relapse"
        theirs.append({"size": band, "pgr": 10 * level, "meno": int(post), "y": int(well)})
    return ours, theirs


def as_table(rows):
    return table([row["y"] for row in rows], **{name: [r[name] for r in rows] for name in list(rows[0])[:-1]})


TASK, THEIRS = as_table(patients(40, 0)[0]), source("s", as_table(patients(300, 1)[1]))


@pytest.mark.parametrize("kind", [kind for kind in DOCUMENTS if kind != "surrogates"])
def test_categories_become_ranges_in_every_kind_of_model(kind):
    model, rows = read_document(DOCUMENTS[kind], Limits()), some_rows(80)
    numbers = {"none": [-1, 0], "mild": [1e-9, 2, 3], "severe": [3.001, 9]}
    rows = [row for row in rows if row["pain"] is None or row["pain"] in numbers]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    columns["pain"] = [
        pain and numbers[pain][n % len(numbers[pain])] for n, pain in enumerate(columns["pain"])
    ]
    task = replace(table([None] * len(rows), **columns), target=model.target)
    ranges = {"none": [None, 0], "mild": [0, 3], "severe": [3, None]}
    found = mapped(Source("s", 1, model), task, value_map={"pain": ranges}).model
    for one in (found, read_document(json.loads(json.dumps(write_document(found))), Limits())):
        predictions = one.predict(task.under(one.features).x)
        np.testing.assert_allclose(predictions, reference(DOCUMENTS[kind], rows), atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_random_trees_send_a_number_where_its_category_went(seed):
    random = np.random.default_rng(seed)
    features = Feature("band", "category", tuple("pqrst")), Feature("u", "number")
    model = forest_of(features, "ab", *(random_tree(random, features, 2, 5) for _ in range(2)))
    codes = random.permutation(5).tolist()
    bins = Bins.of([(0, 1), (1, 2), (2, 3), (4, 5), (5, np.inf)], codes)
    numbers = np.array([0, 0.5, 1, 2, 2.5, 3.5, 5, 6, np.nan])
    categories = np.array([-1, codes[0], codes[0], codes[1], codes[2], -1, codes[3], codes[4], np.nan])
    places, others = (
        random.integers(len(numbers), size=300),
        random.choice([np.nan, *np.arange(10) / 10], 300),
    )
    found = read_as_number(model, 0, bins)
    np.testing.assert_allclose(
        found.predict(np.c_[numbers[places], others]), model.predict(np.c_[categories[places], others])
    )
    nodes = found.trees.nodes
    splits = nodes.feature >= 0
    np.testing.assert_allclose(
        nodes.cover[splits], (nodes.cover[nodes.left] + nodes.cover[nodes.right])[splits]
    )


def test_the_rows_are_mapped_with_the_model():
    ours, found = as_table(patients(300, 1)[0]), mapped(THEIRS, TASK, **MAPPING)
    rows = found.rows.under(ours.features, ours.target)
    np.testing.assert_allclose(rows.x[:, 1:], ours.x[:, 1:])
    assert rows.y.tolist() == ours.y.tolist()
    assert (
        np.searchsorted([20, 50], rows.x[:, 0]).tolist() == np.searchsorted([20, 50], ours.x[:, 0]).tolist()
    )
    (aligned,), _ = align(ours, [found])
    assert aligned.alignment.matched == ["size", "progesterone", "meno"]
    assert aligned.predictor(ours.x) == pytest.approx(THEIRS.model.predict(THEIRS.rows.x))


def test_inputs_and_classes_are_named_by_position():
    found = mapped(THEIRS, TASK, columns=["band", "level", "meno"], classes=["relapse", "well"])
    for side in (found.model, found.rows):
        assert ([f.name for f in side.features], side.classes) == (
            ["band", "level", "meno"],
            ("relapse", "well"),
        )


def test_codes_become_the_numbers_that_the_task_has():
    theirs = source("s", table("ab" * 10, sex=[1, 2] * 10))
    task = table("ab", sex=[1, 0])
    found = mapped(theirs, task, value_map={"sex": {"1": 1, "2": 0}})
    assert found.model.predict(task.x).tolist() == [[1, 0], [0, 1]]
    assert found.rows.x[:2, 0].tolist() == [1, 0]


@pytest.mark.parametrize(("their_label", "key"), [("cost", "cost"), ("cost", "y"), (None, "y")])
def test_a_quantity_is_converted_by_either_sides_name_for_it(their_label, key):
    rows = amounts(50, 0)
    theirs = replace(source("s", rows), label=their_label)
    found = mapped(theirs, rows, units={key: {"times": 2, "plus": 1}})
    assert found.model.predict(rows.x) == pytest.approx(2 * theirs.model.predict(rows.x) + 1)
    assert found.rows.y == pytest.approx(2 * rows.y + 1)


def test_a_unit_of_one_overrules_the_screening():
    theirs, task = source("s", table("a" * 9 + "b" * 9, x=range(1, 19))), table("aab", x=[200, 300, 400])
    assert "times=1" in align(task, [theirs])[1][0].reason
    assert align(task, [mapped(theirs, task, units={"x": {"times": 1}})])[1] == []
    assert align(task, [mapped(theirs, task, units={"x": {"times": 0.5}})])[0] == []


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"rename": {"pgrr": "progesterone"}}, "s@1 does not fit it. `rename` names 'pgrr'"),
        ({"units": {"size": {"times": 2}}}, "does not hold numbers"),
        ({"label_map": {"yes": "well"}}, "names 'yes', which the model lacks, and omits its 0, 1"),
        ({"value_map": {"size": {"<=20": [None, 20], "20-50": [20, None]}}}, "no range for >50"),
        ({"value_map": {"size": SIZES | {">50": [40, None]}}}, "must not overlap"),
        ({"value_map": {"size": SIZES | {"20-50": [50, 20]}}}, "must each be"),
        ({"value_map": {"size": SIZES | {">50": [50, 55]}}}, "no range for .., which the task has"),
        ({"value_map": {"meno": {"0": [None, 0], "1": [0, None]}}}, "not a number in the task"),
        ({"columns": ["a"]}, "needs 3 different names"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(mapping, message):
    with pytest.raises(InputError, match=message):
        mapped(THEIRS, TASK, **mapping)


@pytest.mark.parametrize("method", ["auto", "stdt", "cdv"])
def test_a_mapped_source_is_scored_trained_on_and_recorded(server, method):
    task, name = add_task(server, patients(30, 2)[0]), add_source(server, rows=patients(400, 1)[1])
    entry, path = {"name": f"{name}@1"} | MAPPING, f"/v1/tasks/{task}/scores"
    assert "`value_map`" in refusal(server.http.post(path, json={"sources": [name]}), 422)
    (scored,) = answer(server.http.post(path, json={"sources": [name, entry]}))["sources"]
    assert scored["alignment"] == {
        "matched": ["size", "progesterone", "meno"],
        "missing": [],
        "mismatched": [],
    }
    assert scored["performance"]["auc"] > 0.9

    model, test = train(server, task, [entry], method), patients(200, 3)[0]
    (use,) = answer(server.http.get(f"/v1/models/{model}"))["sources"]
    assert use["mapping"] == MAPPING | {"units": {"progesterone": {"times": 0.1, "plus": 0}}}
    assert (use["alignment"], use["performance"]) == (scored["alignment"], scored["performance"])
    labels = predict(server, model, test)["labels"]
    assert np.mean([label == row["y"] for label, row in zip(labels, test, strict=True)]) > 0.85
    assert server.http.get(f"/v1/models/{model}/report").status_code == 200
    assert answer(server.http.get(f"/v1/sources/{name}"))["classes"] == [0, 1]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"renames": {}}], "renames' is not known"),
        ([{"value_map": {"x": {"a": [1, 2, 3]}}}], "value_map"),
        ([{"rename": {"x": "u"}}, {"rename": {"x": "v"}}], "in two ways"),
        ([{"rename": {"nothing": "x"}}], "no such feature"),
    ],
)
def test_a_bad_entry_is_refused_at_once(server, entries, message):
    name = add_source(server)
    assert message in refusal(submit(server, add_task(server), [{"name": name} | e for e in entries]), 422)
