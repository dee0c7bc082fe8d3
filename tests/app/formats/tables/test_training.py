"""Options, groups and added rows."""

import pytest

from app.formats.options import TableOptions
from app.formats.tables import read_groups
from core.data.schema import Feature
from core.errors import InputError
from tests.app.formats.tables.reading import LIMITS, append, columns, labels, plain, reader, train, worded


def test_the_schema():
    table = train("n,empty,same,code,y\n1,,5,3,b\n2,,5,?,a\n3,,5,1.0,b\n", categorical="code")
    assert table.rows.features == (
        Feature("n", "number", min=1, max=3),
        Feature("empty", "number"),
        Feature("same", "number", min=5, max=5),
        Feature("code", "category", (1, 3)),
    )
    assert plain(table.rows.x) == [[1, None, 5, 1], [2, None, 5, None], [3, None, 5, 0]]
    assert (table.rows.classes, table.rows.y.tolist(), table.warnings) == (("a", "b"), [1, 0, 1], [])
    assert table.rows.x.flags.c_contiguous


def test_no_label_yet():
    assert labels(train("a,b\n1,2\n", None).rows) == labels(train("a,y\n1,\n").rows) == [None]


def test_a_model_decides_its_columns_types():
    known = [Feature("Code", "category", (1, 2)), Feature("flag", "number", min=0, max=1)]
    rows = train("code,flag,y\n1,True,a\n2,False,b\n", known=known).rows
    assert [feature.type for feature in rows.features] == ["category", "number"]
    assert columns(rows) == {"code": [1, 2], "flag": [1, 0]}
    with pytest.raises(InputError, match="'flag', row 1"):
        train("code,flag,y\n1,high,a\n", known=known)


SITE = "Nr;Alter;Sex;chol;grade;Befund\n1;63;1;0;low;2\n2;-999,0;0;204;high;0\n3;41;9;-999;low;9\n"
OPTIONS = {
    "ignore": "nr",
    "rename": {"Alter": "age", "Befund": "y"},
    "value_map": {"sex": {"1": "male", "0": "female", "9": None}, "grade": {"low": 0.125, "high": 2}},
    "label_map": {"0": False, "2": True, "9": None},
    "missing_values": {"chol": [0, -999], "Alter": [-999]},
}


@pytest.mark.parametrize("label", ["y", "Befund"])
def test_a_site_with_its_own_names_and_codes(label):
    table = train(SITE, label, **OPTIONS)
    assert columns(table.rows) == {
        "age": [63, None, 41],
        "Sex": ["male", "female", None],
        "chol": [None, 204, None],
        "grade": [0.125, 2, 0.125],
    }
    assert repr(labels(table.rows)) == "[True, False, None]"
    rows, _ = reader(table).read_labelled(SITE.encode(), label, table.rows.target)
    assert (plain(rows.x), labels(rows)) == (plain(table.rows.x), labels(table.rows))
    assert columns(append(table, SITE.encode(), label).rows)["Sex"] == ["male", "female", None] * 2
    for row in (
        {"Alter": 50, "Sex": 1, "chol": 0, "grade": "high"},
        {"age": 50, "Sex": "male", "chol": None, "grade": 2},
    ):
        assert plain(reader(table).read([row])[0]) == [[50, 1, None, 2]]


def test_missing_values_in_every_column():
    rows = train("a,b,y\n-999,unknown,p\n1,red,-999\nunknown,-999,q\n", missing_values="-999, unknown").rows
    assert columns(rows) == {"a": [None, 1, None], "b": [None, "red", None]}
    assert labels(rows) == ["p", None, "q"]


def test_an_option_that_does_nothing_is_reported():
    table = train("x,z,y\n1,2,a\n", ignore="z")
    for option in ("categorical", "ignore", "dates", "id"):
        for read in (
            train,
            lambda data, **given: append(table, data, **given),
            lambda data, **given: reader(table, **given).read(data),
        ):
            with pytest.raises(InputError, match=f"{option}.* 'w'"):
                read([{"x": 1, "y": "a"}], **{option: "w"})
    assert len(append(table, "x,y\n1,a\n").rows) == 2  # A stored option may name a column that is absent.
    assert "matched no value" in train("x,y\n1,a\n", label_map={"b": "c"}).warnings[0]


def test_groups_share_only_their_types():
    data = b"site,n,kind,y\nb,1,x,p\na,5,3,q\nb,2,z,r\n,9,x,p\n"
    groups = read_groups(data, "y", "site", TableOptions(), LIMITS)
    assert list(groups) == ["a", "b"]
    assert groups["a"].rows.features == (
        Feature("n", "number", min=5, max=5),
        Feature("kind", "category", ("3",)),
    )
    assert columns(groups["b"].rows) == {"n": [1, 2], "kind": ["x", "z"]}
    assert groups["b"].rows.classes == ("p", "r")
    assert any("1 row with no value in 'site'" in warning for warning in worded(groups["a"]).warnings)


def test_added_rows_give_what_one_upload_would():
    header, old, new = "n,kind,late,when,y\n", "1,m,,,b\n2,z,,,\n", "9,NA,red,2024-01-31,a\n0,m,,,b\n"
    grown, whole = append(train(header + old), (header + new).encode()), train(header + old + new)
    assert (grown.rows.features, grown.rows.classes) == (whole.rows.features, whole.rows.classes)
    assert (plain(grown.rows.x), labels(grown.rows)) == (plain(whole.rows.x), labels(whole.rows))
    assert grown.options.dates == ["when"]


def test_added_rows_keep_the_old_columns_and_spellings():
    table = train([{"n": 1, "sex": "male", "gap": None, "y": "1"}])
    grown = append(table, b"SEX,N,note,y\nMALE,2,hi,1.0\n")
    assert columns(grown.rows) == {"n": [1, 2], "sex": ["male", "male"], "gap": [None, None]}
    assert grown.rows.classes == ("1",)
    assert "'note'" in grown.warnings[0]
    assert labels(append(table, [{"n": 1, "sex": None}], None).rows) == ["1", None]
    with pytest.raises(InputError, match="'n', row 1"):
        append(table, [{"n": "tall", "sex": "male", "y": 1}])
    with pytest.raises(InputError, match="lacks the column 'n'"):
        append(table, [{"sex": "male", "y": 1}])


def test_units_convert_every_later_row_once():
    units = {"Temp": {"times": 1.8, "plus": 32}}
    table = train("Temp,y\n10,a\n-999,b\n", rename={"Temp": "t"}, missing_values=[-999], units=units)
    assert columns(append(table, b"t,y\n20,a\n").rows) == {"t": [50, None, 68]}
    for data in ([{"t": 20}, {"t": -999}], b"Temp\n20\n-999\n"):
        assert plain(reader(table).read(data)[0]) == [[68], [None]]
    for data, message in [("Temp,y\nhot,a\n", "holds no numbers"), ("Temp,y\n1e308,a\n", "too large")]:
        with pytest.raises(InputError, match=message):
            train(data, units=units)


@pytest.mark.parametrize("name", ["id", "patient_id", "PatientID", "Record No", "subjectId"])
def test_an_id_is_left_out_of_the_features(name):
    table = train(f"{name},x,y\n1,5,a\n2,5,a\n4,6,b\n")
    assert columns(table.rows) == {"x": [5, 5, 6]}
    assert f"Left out '{name}' as an id" in table.warnings[0]
    assert append(table, f"{name},x,y\n5,5,a\n").warnings == []


@pytest.mark.parametrize(
    ("name", "cells"), [("ward_id", [1, 2, 1]), ("lipid", [1, 2, 3]), ("index", [0.5, 1, 2])]
)
def test_a_column_that_is_not_an_id(name, cells):
    assert columns(train([{name: cell, "y": 1} for cell in cells]).rows) == {name: cells}
