"""Rows to predict and to evaluate."""

import pytest

from core.data.target import Classes
from core.errors import InputError
from tests.app.formats.tables.reading import labels, plain, reader, train

READER = reader(train("body mass,sex,code,gap,y\n1,male,1,,a\n2,female,2,,b\n", categorical="code"))
ROW = {"body mass": 1, "sex": "male", "code": 2, "gap": None}


@pytest.mark.parametrize(
    "data",
    [
        [ROW],
        [{"GAP": None, "Code": "2", " sex": "MALE", "Body_Mass": "1"}],
        [{**ROW, "body mass": 1.0, "code": 2.0, "other": {"any": []}}],
        [{"body mass": 1, "sex": " male ", "code": 2}],
        [{"body mass": 1, "sex": "ｍａｌｅ.", "code": 2}],
        b"code,sex,gap,BODY MASS,other\n2.0,male,,1,x\n",
    ],
)
def test_names_and_values_match_loosely(data):
    x, warnings = READER.read(data)
    assert (plain(x), warnings) == ([[1, 1, 1, None]], [])


@pytest.mark.parametrize("value", ["other", "autré", "NA", True])
def test_a_category_never_seen(value):
    x, warnings = READER.read([{**ROW, "sex": value}, ROW])
    assert x[:, 1].tolist() == [-1, 1]
    assert "'sex' has a category that the model has never seen, in 1 row" in warnings[0]


def test_case_is_overlooked_only_where_one_category_fits():
    read = reader(train("x,y\nab,1\nAB,1\n", categorical="x")).read
    assert plain(read([{"x": "AB"}, {"x": "ab"}, {"x": "Ab"}])[0]) == [[0], [1], [-1]]


def test_a_marker_is_missing_among_codes():
    assert plain(READER.read([{**ROW, "code": "?", "body mass": "N/A"}])[0]) == [[None, 1, None, None]]


@pytest.mark.parametrize(
    ("value", "read"),
    [(5, 5), ("red", None), ("1,234", None), ("01/02/2024", None)],
)
def test_a_column_that_was_empty_accepts_any_value(value, read):
    assert plain(READER.read([{**ROW, "gap": value}])[0])[0][3] == read


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"sex": "male", "code": 1}], "lacks the column 'body mass'"),
        ([ROW, {**ROW, "body mass": "12 kg"}], "'body mass', row 2: '12 kg'"),
        ([{**ROW, "body mass": float("inf")}], "finite"),
        ([{**ROW, "sex": ["male"]}], "'sex', row 1"),
        (b"body mass,sex,code,sex\n1,male,1,female\n", "more than one column named 'sex'"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        READER.read(data)


def test_new_classes_follow_the_given_ones():
    rows, warnings = READER.read_labelled(
        [{**ROW, "y": y} for y in ("B", "0", None, "a")], "y", Classes(("b", "a"))
    )
    assert (rows.classes, labels(rows)) == (("b", "a", "0"), ["b", "0", None, "a"])
    assert "1 row with no label" in warnings[0]
    assert "'0'" in warnings[1]
    with pytest.raises(InputError, match="lacks the label column"):
        READER.read_labelled([ROW], "y", Classes(("a",)))


def test_a_categorical_label_keeps_apart_two_spellings_in_one_table():
    model = reader(train("x,y\n1,ab\n2,cd\n", categorical="y"))
    assert labels(model.read_labelled(b"x,y\n1,ab\n1,AB\n", "y", Classes(("ab", "cd")))[0]) == ["ab", "AB"]


def test_true_and_false_are_numbers_where_a_number_is_expected():
    for data in ([{**ROW, "body mass": False}], b"body mass,sex,code\nFALSE,male,2\n"):
        assert plain(READER.read(data)[0]) == [[0, 1, 1, None]]
