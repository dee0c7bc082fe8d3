import numpy as np
import pytest

from core.data.schema import UNMATCHED, Feature, match_names, match_values, unite, value_key
from core.data.target import Classes
from tests.core.builders import table


@pytest.mark.parametrize(
    "same",
    [
        (1, 1.0, "1", " 1.0 ", "1e+00"),
        (0, -0.0, "0.0"),
        (100, "1E+2"),
        (1e22, 10**22),
        (True, "true"),
        ("\u00e9", "e\u0301"),
    ],
)
def test_one_value(same):
    assert len({value_key(value) for value in same}) == 1


@pytest.mark.parametrize(
    "pair", [("01", "1"), ("3E2", "30E1"), (True, 1), (10, 1), (2**53, 2**53 + 1), ("a", "A"), (-1, 1)]
)
def test_two_values(pair):
    assert value_key(pair[0]) != value_key(pair[1])


def test_case_is_overlooked_only_where_one_value_fits():
    assert match_values(["MALE", "other"], ["female", "male"]).tolist() == [1, UNMATCHED]
    assert match_values(["MALE", "Male"], ["male", "Male"]).tolist() == [UNMATCHED, 1]


def test_names_match_in_another_case_or_spacing():
    assert match_names(["Petal Width", "sepal"], ["sepal_width", "petal_width"]).tolist() == [1, UNMATCHED]


def test_a_union_is_sorted_and_keeps_the_first_spelling():
    assert unite([["b", 10], ["B", "10", 2, "a"]]) == (2, 10, "a", "b")


def test_rows_in_another_schema():
    rows = table(["a", "b", None], x=[1, 2, None], c=["p", "q", None], code=[1, 2, 3])
    features = (
        Feature("C", "category", ("z", "q")),
        Feature("new", "number"),
        Feature("x", "number"),
        Feature("code", "category", (1, 2)),
    )
    moved = rows.under(features, Classes(("z", "b")))
    gap = np.nan
    np.testing.assert_array_equal(moved.x, [[UNMATCHED, gap, 1, gap], [1, gap, 2, gap], [gap] * 4])
    assert moved.y.tolist() == [-1, 1, -1]
    assert moved.x.flags.c_contiguous


def test_final_zeros_are_overlooked_only_where_one_code_fits():
    assert match_values(["345.10", "345.1", 345.1], ["345.1", "345.10"]).tolist() == [1, 0, 0]
    assert match_values(["1.00", "+1", "0.50"], [0.5, 1]).tolist() == [1, 1, 0]
