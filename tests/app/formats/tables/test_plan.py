"""How to read is decided once, and a request has the last word."""

import numpy as np
import pytest

from app.formats.tables import Plan, read_training
from core.data.schema import Feature
from core.errors import InputError
from tests.app.formats.tables.reading import (
    LIMITS,
    Reader,
    append,
    column_file,
    columns,
    labels,
    plain,
    reader,
    train,
    workbook,
)


def values(model, data):
    return [row[0] for row in plain(model.read(data.encode() if isinstance(data, str) else data)[0])]


def test_the_first_table_settles_the_decimal_mark():
    assert columns(train("a;b;y\n1,234;0,5;p\n").rows)["a"] == [1.234]
    assert columns(train("a;b;y\n1,234;0.5;p\n").rows)["a"] == [1234]
    assert columns(train(column_file(["1,234"]), decimal=".").rows)["x"] == [1234]
    assert columns(train('a,b,y\n"1,234",0.5,p\n', decimal=",").rows) == {"a": [1.234], "b": [0.5]}
    with pytest.raises(InputError, match=r"'b', row 1.*decimal point"):
        train("a;b;y\n1,234;0.5;p\n", decimal=",")


@pytest.mark.parametrize("options", [{"decimal": ","}, {}])
def test_a_stored_decimal_comma_is_obeyed(options):
    model = reader(train("a;b;y\n2,5;1;p\n2.000;1;q\n", **options))
    assert values(model, "a;b\n1.500;1\n1,500;1\n1e-3;1\n") == [1500, 1.5, 0.001]
    with pytest.raises(InputError, match="`decimal`"):
        values(model, "a;b\n1.500;1\n2.5;1\n")
    for rows in ("a,b\n1.500,1\n2.5,1\n", [{"a": "1.500", "b": 1}, {"a": 2.5, "b": 1}]):
        assert values(model, rows) == [1.5, 2.5]


def test_a_request_beats_the_plan():
    table = train("a;d;y\n2,5;31/01/2024;p\n")
    x, _ = reader(table, decimal=".", date_order="mdy").read(b"a;d\n1.500;01/02/2024\n")
    assert plain(x) == [[1.5, 45293]]


def test_each_column_keeps_its_own_mark_and_order():
    model = reader(train("a;b;d;e;y\n0,5;0.5;31/01/2024;01/31/2024;p\n"))
    assert plain(model.read(b"a;b;d;e\n1.500;1.500;01/02/2024;01/02/2024\n")[0]) == [
        [1500, 1.5, 45323, 45293]
    ]


def test_in_another_kind_of_file_the_task_s_range_settles_a_doubt():
    model = reader(train("grams,density,y\n2700,0.99,p\n6300,1.01,q\n"))
    for rows in (b"grams;density\n3.750;1,001\n", b"grams;density\n3,750;1.001\n"):
        assert plain(model.read(rows)[0]) == [[3750, 1.001]]


def test_a_point_that_may_group_thousands():
    with pytest.raises(InputError, match=r"'a', row 1.*`decimal`"):
        train("a;y\n1.250;p\n950;q\n")
    assert columns(train("a;b;y\n1.250;0,5;p\n950;1;q\n").rows)["a"] == [1250, 950]
    model = reader(train("kg,income,y\n50.5,9000,a\n96,90000,b\n"))
    for data in (workbook(data=[["kg", "income"], ["75,3", "46.442"]]), b'kg,income\n"75,3",46.442\n'):
        assert plain(model.read(data)[0]) == [[75.3, 46442]]


def test_the_order_of_day_and_month():
    assert columns(train(column_file(["01/02/2024"]), date_order="mdy").rows) == {"x": [45293]}
    assert columns(train(column_file(["01.02.2024"]), date_order="mdy").rows) == {"x": [45293]}
    assert columns(train(column_file(["01.02.2024"])).rows) == {"x": [45323]}
    assert values(reader(train(column_file(["01/31/2024"]))), "x\n01.02.2024\n01/02/2024") == [45323, 45293]
    iso, day_first = (reader(train(column_file([first]))) for first in ("2024-01-31", "31/01/2024"))
    assert values(iso, "x\n01/02/2024\n19/01/2024") == [45323, 45310]
    assert values(day_first, "x\n01/31/2024") == [45322]
    for model, rows in [(iso, "x\n01/02/2024"), (day_first, "x\n01/02/2024\n01/31/2024")]:
        with pytest.raises(InputError, match="`date_order`"):
            values(model, rows)


def test_added_rows_settle_what_was_open_and_new_rows_replace_a_guess():
    table = train(column_file(["2024-01-31"]))
    grown = append(table, b"x\n13/02/2024\n01/02/2024\n", None)
    assert values(reader(grown), "x\n02/01/2024") == [45293]
    replaced = read_training(b"x,y\n01/31/2024,a\n01/02/2024,a\n", "y", grown.options, LIMITS)
    assert columns(replaced.rows) == {"x": [45322, 45293]}
    assert values(reader(replaced), "x\n02/01/2024") == [45323]


def test_a_stored_code_page_gives_way_to_unicode():
    for saved in ("gbk", "utf-16-le"):
        model = reader(train("x,y\n北京,a\n".encode(saved), encoding=saved))
        for later in (saved, "utf-8", "utf-16"):
            assert values(model, "x\n北京\n".encode(later)) == [0]
            assert values(model, "x\nplain\n".encode(later)) == [-1]


def test_what_the_release_stored_has_no_findings_and_reads_as_before():
    features = [Feature("n", "number", min=1, max=2000), Feature("dose", "category", ("0.5", "high"))]
    features.append(Feature("seen", "number", min=45000, max=45400))
    model = Reader(features, Plan(decimal=",", date_order="mdy", dates=["seen"]))
    assert plain(model.read(b"n;dose;seen\n1.500;high;01.02.2024\n")[0]) == [[1500, 1, 45323]]
    x, warnings = model.read(b"n,dose,seen\n1.500,0.50,01/02/2024\n")
    assert (plain(x), warnings) == ([[1.5, 0, 45293]], [])


def test_what_an_earlier_release_inferred_is_not_taken_for_the_caller_s_word():
    findings = {
        "separator": ";",
        "decimals": {"n": ","},
        "date_orders": {},
        "guessed": ["decimal"],
        "gaps": {},
    }
    model = Reader([Feature("n", "number", min=1, max=2000)], Plan(decimal=",", findings=findings))
    assert values(model, "n;other\n1.500;1\n") + values(model, "n;other\n2.5;1\n") == [1500, 2.5]
    assert values(model, "n\n50%\n") == [0.5]


def test_a_request_s_options_are_merged_column_by_column():
    options = {"units": {"a": {"times": 2}, "B": {"times": 3}}, "missing_values": {"c": [0]}}
    table, rows = train("a,b,c,y\n1,1,1,p\n", **options), "a,b,c\n1,1,0\n7,1,7\n"
    model = reader(table, units={"b": {"times": 5}}, missing_values=[7])
    assert plain(model.read(rows)[0]) == [[2, 5, None], [None, 5, None]]


@pytest.mark.parametrize(
    ("first", "later", "read"),
    [
        ("$5", "7", 7),
        ("$5", "€7", None),
        ("5", "7%", None),
        ("5", "$7", None),
        ("5%", "0.07", 0.07),
        ("5%", "7", None),
        ("5 mg", "7mg", 7),
        ("5 mg", "7 g", None),
    ],
)
def test_later_rows_keep_the_task_s_symbol(first, later, read):
    model = reader(train(column_file([first])))
    for rows in (f"x\n{later}\n", [{"x": later}], [{"x": 7 if later == "7" else later}]):
        if read is None:
            with pytest.raises(InputError, match="'x', row 1"):
                values(model, rows)
        else:
            assert values(model, rows) == [read]


def test_a_label_as_a_quantity():
    options = {"target": "quantity", "units": {"y": {"times": 2}}, "missing_values": [-9]}
    table = train("x;y\n1;1,25\n2;NA\n3;-9\n4;7,5\n", **options)
    assert (table.rows.target.kind, plain(table.rows.y[None])) == ("quantity", [[2.5, None, None, 15]])
    assert table.warnings == ["Left out 2 rows with no label."]
    assert append(table, [{"x": 1, "y": 9}]).rows.y[-1] == 18
    assert np.isnan(append(table, [{"x": 1}], None).rows.y[-1])
    assert reader(table).read_labelled(b"x;y\n1;0,5\n", "y", table.rows.target)[0].y.tolist() == [1]
    with pytest.raises(InputError, match=r"'y', row 2.*'high'"):
        train("x,y\n1,2\n1,high\n", target="quantity")
    with pytest.raises(InputError, match="`target=quantity`"):
        train("x,y\n1,1.37\n2,2.81\n3,0.22\n")


@pytest.mark.parametrize(
    ("cells", "options", "read"),
    [
        (["345.1", "345.10", "008.45"], {"categorical": "x"}, ["345.1", "345.10", "008.45"]),
        (["345.1", "345.10", "250.00", "250"], {"categorical": "x"}, ["345.1", "345.10", "250.00", "250"]),
        (["345.1", "345.10", "V58.6"], {}, ["345.1", "345.10", "V58.6"]),
        (["1", "1.0", "+1", "1.00", "2"], {"categorical": "x"}, [1, 1, 1, 1, 2]),
        (["3E2", "30E1", "300"], {"categorical": "x"}, ["3E2", "30E1", "300"]),
        (["345.1", "345.10"], {}, [345.1, 345.1]),
    ],
)
def test_codes_that_look_like_numbers(cells, options, read):
    table = train(column_file(cells, ","), **options)
    assert repr(columns(table.rows)["x"]) == repr(read)
    for rows in (column_file(cells, ";").encode(), [{"x": cell} for cell in cells]):
        assert plain(reader(table).read(rows)[0]) == plain(table.rows.x)


def test_codes_as_labels_and_in_later_rows():
    assert labels(train("x,y\n1,345.1\n1,345.10\n").rows) == ["345.1", "345.10"]
    assert labels(train("x,y\n1,0.50\n1,1.00\n").rows) == [0.5, 1]
    table = train("x,y\n345.1,a\n401.9,a\n", categorical="x")
    for rows in ([{"x": "345.10"}], "x\n345.10"):
        x, [warning] = reader(table).read(rows)
        assert (plain(x), "never seen" in warning) == ([[-1]], True)
    grown = append(table, b"x,y\n345.10,a\n345.1,a\n")
    assert columns(grown.rows) == {"x": [345.1, 401.9, "345.10", 345.1]}


def test_a_bad_quantity_is_given_advice_that_fits_a_label():
    with pytest.raises(InputError, match=r"'abc'.*`label_map`.*leave out `target=quantity`"):
        train("x,y\n1,1.5\n2,abc\n", target="quantity")
