"""An ONNX export reads each row as the service reads it by itself, or gives NaN."""

import random
from datetime import date, timedelta

import numpy as np
import pytest

from app.formats.onnx_export.model import write_onnx
from app.formats.tables import Plan, RowReader
from app.formats.tables.plan import Findings
from app.platform.limits import Limits
from core.data.schema import Feature
from core.data.target import Classes
from core.errors import InputError
from core.predictors.model import Model
from core.predictors.parts import Chain, Linear
from core.predictors.scores import NUMBER, Factors
from tests.support.runtime import open_onnx, run_onnx

MISSING = -12345.5


def both_read(features, plan, rows, extrapolate=False, labels=(1.5, 2.5)):
    """Each row's first cell as the graph and the service read it, or NaN if refused; and the labels."""
    first, none = np.zeros(1, np.int32), np.zeros(0, np.int32)
    cell = Factors(
        first, first + NUMBER, np.array([[0.0, 0, 1]]), np.zeros(2, np.int32), none, first + MISSING
    )
    model = Model(tuple(features), Classes((0, 1)), Chain((cell, Linear(np.ones((1, 2)), np.zeros(2)))))
    written = write_onnx(model, plan, np.array(labels), 0.9, extrapolate=extrapolate)
    found, reader = (
        run_onnx(open_onnx(written.SerializeToString()), rows),
        RowReader(features, plan, Limits()),
    )

    def read(row):
        try:
            return model.predict(reader.read([row], extrapolate=extrapolate).x)[0, 0]
        except InputError:
            return np.nan

    return found["probabilities"][:, 0], np.array(list(map(read, rows))), found["label"]


def categories_read(categories, texts, **options):
    features = [Feature("c", "category", categories)]
    return both_read(features, Plan(findings=Findings(), **options), [{"c": text} for text in texts])[:2]


def respelled(text, rng):
    for _ in range(rng.randrange(1, 4)):
        at, other = rng.randrange(len(text) + 1), rng.choice(" \t\xa0\0\u200b\u0301+-.00e1xé")
        text = rng.choice(
            [
                text[:at] + other + text[at:],
                text[:at] + text[at:][:1].swapcase() + text[at + 1 :],
                text + other,
                other + text,
                text[:at],
                text.upper(),
                text.replace(" ", "  ").replace("k", "\u212a").replace("é", "e\u0301"),
            ]
        )
    return text


@pytest.mark.parametrize(
    ("categories", "options"),
    [
        (("female", "male"), {"value_map": {"c": {"M": "male"}}, "missing_values": ["not asked"]}),
        (("Ill", "ill", "North East", "McKay", "café", "Straße", "#1", "NA"), {}),
        ((0, 3, 12, 0.05, -2.5, 100), {}),
        (("345.1", "345.10", "3E2", "V58", "007"), {"categorical": ["c"]}),
        ((False, True), {}),
        (("No", "Yes"), {}),
    ],
)
def test_any_text_gets_the_services_category_or_no_answer(categories, options):
    rng = random.Random(0)
    seeds = [
        *map(str, categories),
        "m",
        "not asked",
        "Y",
        "false",
        "n/a",
        "#N/A",
        "#DIV/0!",
        "30e-1",
        "0.5e-1",
        "1.2e1",
        "1e2",
    ]
    found, expected = categories_read(
        categories, seeds + [respelled(rng.choice(seeds), rng) for _ in range(1500)], **options
    )
    answered = ~np.isnan(found)
    np.testing.assert_array_equal(found[answered], expected[answered])
    assert answered[: len(categories)].all()


@pytest.mark.parametrize(
    ("categories", "texts"),
    [
        (("female", "male"), ["male ", " Male", "FEMALE", "", "other", "Unknown", "NA", "mal", "many", "X"]),
        (("North", "Zürich"), ["North East", "Zug", "zürich", "ZÜRICH ", "Zu\u0308rich"]),
        (
            tuple(f"site_{number}" for number in range(11, 900)),
            ["site_1", "site_900", "site_110a", "Site_12"],
        ),
        (tuple(range(1, 61)), ["61", "70", "100", "3.0", "0", "NA", "999"]),
    ],
)
def test_usual_spellings_and_new_categories_are_answered(categories, texts):
    found, expected = categories_read(categories, texts)
    assert not np.isnan(found).any()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize("first_day", [45000, 300])
def test_numbers_in_a_column_of_dates(first_day, extrapolate):
    days = [date(1899, 12, 25) + timedelta(days) for days in range(0, 80_000, 397)]
    numbers = [
        20240101,
        20240229,
        20230229,
        21000229,
        20241301,
        20240100,
        20240431,
        10000101,
        99991231,
        20240101.5,
    ]
    numbers += [
        45292,
        45292.25,
        19723,
        2023,
        0,
        -999,
        240101,
        1.7e9,
        1.7e12,
        -1e9,
        2e13,
        1e300,
        None,
        99999999,
    ]
    numbers += [int(f"{day:%Y%m%d}") for day in days]
    features = [Feature("d", "number", min=first_day, max=45400)]
    plan = Plan(
        findings=Findings(), dates=["d"], missing_values=[99999999], value_map={"d": {"7": "2024-01-01"}}
    )
    found, expected, _ = both_read(features, plan, [{"d": number} for number in [*numbers, 7]], extrapolate)
    np.testing.assert_array_equal(found, expected)
    assert found[0] == found[-1] == 45292


@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize("options", [{}, {"units": {"a": {"times": 38.67}}}, {"missing_values": {"a": []}}])
def test_other_units_and_codes_for_a_missing_value(options, extrapolate):
    rng = np.random.default_rng(0)
    features = [Feature(name, "number", min=150, max=320) for name in "abc"]
    plan = Plan(findings=Findings(distinct=dict.fromkeys("abc", 50)), **options)
    stock = [200, 250, 5.2, 0, 90, 600, 5000, 1e9, -200, -999, 9999, 999, np.inf, None]
    rows = [
        {name: stock[rng.integers(len(stock))] if rng.random() < 0.6 else 200 for name in "abc"}
        for _ in range(400)
    ]
    found, expected, labels = both_read(features, plan, rows, extrapolate)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.isnan(labels), np.isnan(found))
    assert 0 < np.isnan(found).mean() < 0.9


def test_a_percentage_that_is_not_given_as_a_fraction():
    features, plan = [Feature("p", "number", min=0, max=0.8)], Plan(findings=Findings(symbols={"p": "%"}))
    rows, labels = [{"p": 0.5}, {"p": 1.2}, {"p": 5}], np.array(["a", "b"], object)
    found, expected, labels = both_read(features, plan, rows, labels=labels)
    np.testing.assert_array_equal(found, expected)
    assert labels.tolist() == ["a", "a", ""]


def test_a_date_that_stands_for_none_is_missing():
    features, plan = [Feature("seen", "number", (), 45300, 45400)], Plan(findings=Findings(), dates=["seen"])
    exported, served, _ = both_read(features, plan, [{"seen": day} for day in (99991231, 19000101, 20240115)])
    assert exported.tolist() == served.tolist() == [MISSING, MISSING, 45306]
