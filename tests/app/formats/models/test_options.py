import math

import numpy as np
import pytest

from app.formats.models.options import (
    apply_options,
    apply_to_rows,
    by_position,
    check_options,
    mark_missing,
)
from app.formats.options import TableOptions
from app.formats.tree_document import read_document, write_document
from app.platform.limits import Limits
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Quantity
from core.errors import InputError
from core.sources.codecs import dump_source_model, load_source_model
from core.sources.units import Conversion
from tests.support.documents import DOCUMENTS, matrix, reference, some_rows

DOCUMENT = {
    "format": "treegraft/1",
    "features": [
        {"name": "Sex", "type": "number"},
        {"name": "ward", "type": "category", "categories": [1, 2, 3, "?"]},
    ],
    "classes": [0, 1, 2],
    "trees": [
        {
            "nodes": [
                {"feature": "Sex", "threshold": 0.5, "missing": "left", "left": 1, "right": 2},
                {"counts": [5, 1, 2]},
                {"feature": "ward", "categories": [1, 2, "?"], "missing": "right", "left": 3, "right": 4},
                {"counts": [0, 3, 4]},
                {"counts": [1, 0, 0]},
            ]
        }
    ],
}


def applied(**options):
    given = TableOptions(**options)
    return write_document(apply_options(mark_missing(read_document(DOCUMENT, Limits()), given), given))


def test_rename_overlooks_case_and_columns_that_the_model_lacks():
    document = applied(rename={"sex": "gender", "outcome": "label"})
    assert [feature["name"] for feature in document["features"]] == ["gender", "ward"]
    assert document["trees"][0]["nodes"][0]["feature"] == "gender"


@pytest.mark.parametrize(
    "option",
    [
        {"label_map": {"0": "well", "1.0": "ill", "2": "ill", "3": "ill"}},
        {"label_map": {"2": 1, "3": 1, "unknown": None}},
        {"value_map": {"ward": {"1": "east"}, "sex": {"0": "f"}}},
    ],
)
def test_a_map_may_list_more_values_than_the_model_has_or_fewer(option):
    assert check_options(read_document(DOCUMENT, Limits()), TableOptions(**option)) is None


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"label_map": {"1": "well", "2": "ill", "3": "ill"}}, "`label_map` names '3', .* omits its 0"),
        ({"label_map": {"1": 0, "2": 1, "3": 2}}, "`label_map` names '3', .* omits its 0"),
        ({"value_map": {"ward": {"1": "east", "9": "west"}}}, "for 'ward' names '9', .* omits its 2, 3"),
    ],
)
def test_a_map_whose_value_may_be_misspelt_is_refused(option, message):
    with pytest.raises(InputError, match=message):
        check_options(read_document(DOCUMENT, Limits()), TableOptions(**option))


@pytest.mark.parametrize(
    "option",
    [
        {"rename": {"town": "city"}},
        {"value_map": {"town": {}}},
        {"units": {"town": {"times": 2}}},
        {"missing_values": {"town": [0]}},
        *({name: ["ward", "town"]} for name in ("categorical", "dates", "ignore")),
    ],
)
def test_an_option_that_names_no_feature_is_refused(option):
    with pytest.raises(InputError, match=f"`{next(iter(option))}` names 'town'"):
        check_options(read_document(DOCUMENT, Limits()), TableOptions(**option))


def test_classes_that_map_to_one_are_merged():
    document = applied(label_map={"0": "well", "1.0": "ill", "2": "ill"})
    assert document["classes"] == ["well", "ill"]
    assert [node["counts"] for node in document["trees"][0]["nodes"] if "counts" in node] == [
        [5, 3],
        [0, 7],
        [1, 0],
    ]


def test_a_class_can_be_dropped():
    assert applied(label_map={"2": None})["trees"][0]["nodes"][1] == {"counts": [5, 1]}


@pytest.mark.parametrize("key", ["ward", "unit"])
def test_categories_are_mapped_under_either_name(key):
    document = applied(rename={"ward": "unit"}, value_map={key: {"1": "east", "2": "east", "?": None}})
    assert document["features"][1]["categories"] == ["east", 3]
    assert document["trees"][0]["nodes"][2]["categories"] == ["east"]


def test_codes_that_the_model_took_as_numbers_become_categories():
    document = applied(value_map={"sex": {"1": "male", "0": "female"}})
    assert document["features"][0] == {"name": "Sex", "type": "category", "categories": ["male", "female"]}
    nodes = document["trees"][0]["nodes"]
    assert nodes[0]["categories"] == ["female"]
    assert nodes[1:] == DOCUMENT["trees"][0]["nodes"][1:]


def test_so_do_booleans():
    document = applied(value_map={"Sex": {"false": False, "true": True}})
    assert document["features"][0]["categories"] == [False, True]
    assert document["trees"][0]["nodes"][0]["categories"] == [False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"Sex": "ward"}}, "Two features.*'ward'"),
        ({"rename": {"Sex": " "}}, "empty name"),
        ({"units": {"ward": {"times": 2}}}, "'ward', which does not hold numbers"),
        ({"units": {"sex": {"times": 1e300}}}, "too large"),
        ({"label_map": {"0": None}}, "no rows"),
        ({"missing_values": [-1, -9]}, "one number"),
        ({"value_map": {"ward": {"2": "x", "3": "x"}}}, "'ward' into 'x'.*different ways"),
        ({"value_map": {"Sex": {"m": "male"}}}, "'m' under 'Sex'"),
    ],
)
def test_what_would_change_the_model_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        applied(**options)


ROWS = some_rows(120)
EVERY_KIND = pytest.mark.parametrize("kind", DOCUMENTS)


def predictions(kind, rows, label=None, **options):
    """With the options applied, after a trip through storage and through the document."""
    given = TableOptions(**options)
    model = apply_options(mark_missing(read_document(DOCUMENTS[kind], Limits()), given), given, label)
    model = read_document(write_document(load_source_model(dump_source_model(model))), Limits())
    return model.predict(matrix(model.features, rows))


def changed(rows, **changes):
    return [
        {k: changes[k](v) if k in changes and v is not None else v for k, v in row.items()} for row in rows
    ]


@EVERY_KIND
def test_units_change_no_prediction(kind):
    units = {"age": {"times": 1.8, "plus": 32}, "dose": {"times": 38.67, "plus": -1}}
    rows = changed(ROWS, age=lambda age: round(age * 1.8 + 32, 9), dose=lambda dose: dose * 38.67 - 1)
    np.testing.assert_allclose(
        predictions(kind, rows, units=units), reference(DOCUMENTS[kind], ROWS), atol=1e-9
    )


def test_a_value_at_a_strict_threshold_stays_above_it():
    unit = Conversion(1.8, 32)
    for value in np.arange(30, 45, 0.1).round(1).tolist():
        typed = round(value * 1.8 + 32, 2)
        assert unit.of_threshold(math.nextafter(value, 0)) < typed <= unit.of_threshold(value)


@pytest.mark.parametrize("kind", [kind for kind, written in DOCUMENTS.items() if "target" in written])
def test_units_may_name_the_label(kind):
    found = predictions(
        kind, ROWS, "stay", rename={"stay": "hours"}, units={"hours": {"times": 24, "plus": -3}}
    )
    np.testing.assert_allclose(found, reference(DOCUMENTS[kind], ROWS) * 24 - 3)


@EVERY_KIND
def test_value_map_changes_no_prediction(kind):
    doses = {0: "none", 0.5: "half", 1: "one", 2: "two", 2.5: "more", 9: "most"}
    value_map = {
        "smokes": {"0": "no", "1": "yes"},
        "dose": {str(dose): name for dose, name in doses.items()},
        "pain": {"severe": "bad", "none": 0},
    }
    rows = changed(
        ROWS, smokes=["no", "yes"].__getitem__, dose=doses.get, pain=lambda p: value_map["pain"].get(p, p)
    )
    np.testing.assert_allclose(
        predictions(kind, rows, value_map=value_map), reference(DOCUMENTS[kind], ROWS), atol=1e-9
    )


@pytest.mark.parametrize("kind", ["counted", "boosted", "logistic", "mean"])
def test_missing_values_make_a_number_missing(kind):
    blanked = changed(ROWS, dose=lambda dose: None if dose == 2 else dose)
    found = predictions(kind, ROWS, missing_values={"dose": [2]})
    np.testing.assert_allclose(found, predictions(kind, blanked), atol=1e-12)


def test_missing_values_apply_to_a_sources_rows():
    rows = Rows((Feature("dose", "number"),), Quantity(), np.array([[2.0], [3.0]]), np.zeros(2))
    np.testing.assert_array_equal(apply_to_rows(rows, TableOptions(missing_values=[2])).x, [[np.nan], [3]])


def test_a_score_cannot_merge_values_that_it_tells_apart():
    with pytest.raises(InputError, match="'pain' into 'some'"):
        predictions("logistic", ROWS, value_map={"pain": {"mild": "some", "severe": "some"}})


@pytest.mark.parametrize("kind", ["a tree a class", "multinomial", "calibrated"])
def test_any_models_classes_can_be_merged_or_dropped(kind):
    b, c, a = reference(DOCUMENTS[kind], ROWS).T
    np.testing.assert_allclose(predictions(kind, ROWS, label_map={"a": "b"}).T, [a + b, c])
    np.testing.assert_allclose(predictions(kind, ROWS, label_map={"b": None}).T, [c, a] / (a + c))


@EVERY_KIND
def test_categorical_changes_no_prediction(kind):
    found = predictions(kind, ROWS, categorical=["dose"])
    np.testing.assert_allclose(found, reference(DOCUMENTS[kind], ROWS), atol=1e-12)


def test_columns_and_classes_name_by_position():
    model = read_document(DOCUMENT | {"classes": [2, 0, 1]}, Limits())
    named = apply_options(model, by_position(model, ["ward", "Sex"], ["zero", "one", "two"]))
    assert named.classes == ("two", "zero", "one")
    assert [feature.name for feature in named.features] == ["ward", "Sex"]
    assert apply_options(named, by_position(named, None, ["one", "two", "zero"])).classes == named.classes
    for names in ({"classes": "ab"}, {"classes": "aba"}, {"columns": "abc"}, {"columns": "aa"}):
        with pytest.raises(InputError, match="different names, in order"):
            by_position(model, **names)
