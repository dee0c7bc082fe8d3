"""Sources that hold a task's columns under other names or types."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest

from app.formats.tree_document import read_document
from app.platform.limits import Limits
from core.data.schema import Feature
from core.sources.alignment import align
from core.sources.source import Source
from core.sources.spelling import restore_names, restore_values
from tests.core.builders import fit, forest_of, source, split, table
from tests.support.documents import DOCUMENTS, reference, some_rows

ROWS = some_rows(60)
EVERY_KIND = pytest.mark.parametrize("kind", DOCUMENTS)


def task_of(model, **changes):
    """ROWS, with no labels, and with some columns replaced by (name, function)."""
    columns = {}
    for name in ROWS[0]:
        new, change = changes.get(name, (name, lambda value: value))
        columns[new] = [None if row[name] is None else change(row[name]) for row in ROWS]
    rows = table([None] * len(ROWS), **columns)
    return replace(rows, target=model.target, y=model.target.unlabelled(len(ROWS)))


def lined_up(model, task):
    (usable,), _ = align(task, [Source("s", 1, model)])
    assert align(task, [usable.source])[0][0].source is usable.source
    assert (usable.alignment.missing, usable.alignment.mismatched) == ([], [])
    return usable.predictor(task.x)


def read(kind, **names):
    text = json.dumps(DOCUMENTS[kind])
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"')
    return read_document(json.loads(text), Limits())


@EVERY_KIND
@pytest.mark.parametrize("dummy", ["habit_heavy smoker", "habitheavy.smoker"])
def test_a_dummy_column_meets_its_category(kind, dummy):
    model = read(kind, smokes=dummy, age="age__years_")
    task = task_of(model, smokes=("habit", ["never", "heavy smoker"].__getitem__), age=("Age (years)", float))
    zero_for_a_gap = [row | {"smokes": row["smokes"] or 0} for row in ROWS]
    np.testing.assert_allclose(lined_up(model, task), reference(DOCUMENTS[kind], zero_for_a_gap), atol=1e-12)


@EVERY_KIND
def test_numbers_meet_truths_and_codes(kind):
    model = read(kind)
    model = model.under(tuple(replace(f, coded=f.name == "dose") for f in model.features))
    task = task_of(model, smokes=("smokes", lambda n: str(bool(n))), dose=("dose", str))
    np.testing.assert_allclose(lined_up(model, task), reference(DOCUMENTS[kind], ROWS), atol=1e-12)


def dummies(values, *named):
    return {
        f"pain_{name}": [float(str(value).replace("None", "nan") == name) for value in values]
        for name in named
    }


PAIN = ["none", "mild", "severe", None] * 10
LABELS = "abba" * 10


@pytest.mark.parametrize("named", [("none", "mild", "severe"), ("mild", "severe", "nan")])
def test_a_sources_rows_are_aligned_with_its_model(named):
    own = source("s", table(LABELS, **dummies(PAIN, *named)))
    task = table("ab", pain=["none", "mild"])
    (aligned,), _ = align(task, [own])
    (feature,) = aligned.rows.features
    assert [feature.categories[int(code)] for code in aligned.rows.x[:3, 0]] == PAIN[:3]
    later = table("aba", pain=PAIN[1:4])
    for method in ("stdt", "cdv", "auto"):
        model = fit(method, task, [own]).model
        assert model.predict(later.under(model.features).x)[:2].argmax(axis=1).tolist() == [1, 1]


def test_a_measurement_is_no_dummy():
    features = (Feature("ward_a", "number"), Feature("ward_size", "number"))
    model = forest_of(features, "ab", split("ward_a", 0.5, [1, 0], split("ward_size", 30, [1, 0], [0, 1])))
    (aligned,), _ = align(table("ab", ward=["a", "b"]), [Source("s", 1, model)])
    assert [feature.name for feature in aligned.model.features] == ["ward", "ward_size"]


def test_a_source_follows_each_task_in_turn():
    own = Source(
        "s", 1, forest_of((Feature("sex_male", "number"),), "ab", split("sex_male", 0.5, [9, 0], [0, 9]))
    )
    tasks = [
        table("ab", sex=["female", "male"]),
        table("ab", sex_male=["False", "True"]),
        table("ab", sex_male=[0, 1]),
    ]
    for task in itertools.chain(tasks, tasks):
        assert align(task, [own])[0][0].predictor(task.x).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("names", "originals", "expected"),
    [
        (["body_mass__kg_", "age"], ["age", "body mass (kg)"], {0: "body mass (kg)"}),
        (
            ["body.mass..kg.", "X1st.visit", "_2nd"],
            ["1st visit", "2nd", "body mass (kg)"],
            {0: "body mass (kg)", 1: "1st visit"},
        ),
        (["body_mass_kg"], ["body mass (kg)"], {0: "body mass (kg)"}),
        (["CD4_"], ["CD4+", "CD4-"], {}),
        (["CD4+"], ["CD4-"], {}),
        (["a_b", "a.b"], ["a_b"], {}),
    ],
)
def test_rewritten_names(names, originals, expected):
    assert restore_names(names, originals) == expected


@pytest.mark.parametrize(
    ("values", "originals", "expected"),
    [
        (["X..50K", "X.50K"], [">50K", "<=50K"], ("<=50K", ">50K")),
        (["X0", "X1"], [0, 1], (0, 1)),
        (["not_sick", "sick"], ["not sick", "sick"], ("not sick", "sick")),
        ([0, 1], [True], (False, True)),
        ([0, 1], [-1, 0], None),
        ([0, 1], ["no", "yes"], None),
    ],
)
def test_rewritten_labels(values, originals, expected):
    assert repr(restore_values(values, originals)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "columns", "option"),
    [
        ("CD4_", {"CD4+": [1, 2], "CD4-": [1, 2]}, "`rename`"),
        ("x0", {"age": [1, 2]}, "`columns`"),
        ("deck_2", {"deck": [1, 2]}, "`categorical`"),
    ],
)
def test_the_reason_names_the_option_that_helps(name, columns, option):
    model = forest_of((Feature(name, "number"),), "ab", split(name, 0.5, [1, 0], [0, 1]))
    assert option in align(table("ab", **columns), [Source("s", 1, model)])[1][0].reason
