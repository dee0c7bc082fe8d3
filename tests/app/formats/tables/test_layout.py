"""Rows that are not data: totals and second headers."""

import io
from itertools import product

import numpy as np
import polars as pl
import pytest

from core.errors import InputError
from tests.app.formats.tables.reading import append, columns, parquet, plain, reader, train, workbook

HEADER, BODY = "ward,n,dose,y\n", "a,3,1.5,p\nb,4,2,q\na,5,1,p\nb,6,3,q\n"


@pytest.mark.parametrize(
    "last",
    [
        "Total,,,",
        "TOTAL,18,7.5,",
        "Mean,4.5,1.875,",
        ",18,7.5,",
        "Yhteensä,18,7.5,",
        ",Sum:,7.5,",
        "Total (n=4),,7.5,",
        "Median,4.5,1.75,",
    ],
)
def test_a_last_row_of_totals_is_left_out(last):
    table, text = train(HEADER + BODY), HEADER + BODY + last
    assert table.warnings == []
    frame = pl.read_csv(io.StringIO(text))
    book = workbook(data=[line.split(",") for line in text.split("\n")])
    for data in (text, book, frame.to_dicts(), frame.write_json(), parquet(frame)):
        first, (x, warnings), grown = train(data), reader(table).read(data), append(table, data)
        assert plain(first.rows.x) == plain(x) == plain(grown.rows.x[4:]) == plain(table.rows.x)
        assert first.warnings == warnings == grown.warnings == ["Left out row 5, which holds totals."]


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("Total,14\n{0}{0}", 1),
        ("{0}{0}Sum of all,14\nSD,0.6\n", 5),
        ("{0}Subtotal,7\n{0}Subtotal,7\n{0}", 3),
        ("{0}{0}Total,14\nMean,3.5\nSource: the ward,\n", 5),
    ],
)
def test_totals_elsewhere_are_refused(rows, total):
    with pytest.raises(InputError, match=f"row {total} .* is a total"):
        train("kind,n\n" + rows.format("a,3\nb,4\n"), None)


@pytest.mark.parametrize(
    "data",
    [
        "kind,n,y\n" + "partial,3,a\npartial,4,a\ntotal,9,b\n" * 2,
        "kind,n,y\npartial,3,a\npartial,4,a\npartial,4,a\ntotal,9,\n",
        "a,b,c,d,e,y\n" + "3,1,0,2,0,1\n0,0,1,0,1,0\n" * 2 + "6,0,1,0,0,1\n",
        "grade,n,y\npoor,1,a\ngood,3,a\naverage,2,b\ngood,2,a\naverage,2,\n",
        "kind,n,y\npartial,1,a\npartial,2,a\ntotal,3,b\npartial,2,a\n",
        "kind,n,m,y\npartial,3,1,a\npartial,4,1,a\ntotal hip,4,2,b\ntotal knee,,,b\n",
        "x,y\n1,a\n2,a\n3,b\n6,b\n",
    ],
)
def test_rows_that_only_look_like_totals(data):
    assert len(train(data).rows) == data.count("\n") - 1


def test_a_total_is_found_beside_json_cells_that_are_not_read():
    rows = [{"tags": [n], "name": f"p{n}", "a": n, "b": 2 * n} for n in (3, 4, 5)]
    model = reader(train(rows, None, ignore="tags,name"))
    x, warnings = model.read([*rows, {"tags": [], "name": "Total", "a": 12, "b": 24}])
    assert (len(x), warnings) == (3, ["Left out row 4, which holds totals."])


def test_a_total_of_the_quantity_alone():
    assert train("x,y\n" + "1,5\n2,6\n" * 2 + ",22\n", target="quantity").rows.y.tolist() == [5, 6, 5, 6]


@pytest.mark.parametrize("body", ["yes,daily,a\nno,never,b\n" * 3, "yes,7,a\nno,0,b\n"])
def test_a_second_header(body):
    head, more = "Q1,Q2,y\n", "Do you smoke?,How often?,Outcome\n"
    for read in (train, reader(train(head + body)).read):
        with pytest.raises(InputError, match=r"row 1.*second header"):
            read(head + more + body)


def test_a_row_of_dashes_under_the_header():
    with pytest.raises(InputError, match="second header"):
        train(HEADER + "-,-,-,\n" + BODY)


def test_a_mean_that_is_not_the_last_row_is_refused():
    with pytest.raises(InputError, match=r"row 5 .* is a total"):
        train(HEADER + BODY + "Mean,4.5,1.875,\nSD,1.3,0.9,\n")


@pytest.mark.parametrize(
    ("name", "cells", "is_id"),
    [
        *(
            (name, range(101, 116), True)
            for name in ("PATID", "subjid", "Nr", "Case", "obs", "study_no", "patient #", "Patienten-Nr")
        ),
        ("patient_id", [7, *range(7, 21)], True),
        ("paid", [n * 37 % 101 for n in range(15)], False),
        ("week", range(15), False),
        ("ward_id", [n % 5 for n in range(15)], False),
    ],
)
def test_which_columns_are_ids(name, cells, is_id):
    table = train([{name: cell, "x": 1, "y": "a"} for cell in cells])
    assert (name not in columns(table.rows), len(table.warnings)) == (is_id, is_id)


def test_columns_share_a_warning():
    [warning] = train("a,b,c,y\n5%,6%,7%,p\n").warnings
    assert "In 'a', 'b', 'c', percentages" in warning


def test_refusals_name_the_option_that_helps():
    with pytest.raises(InputError, match="`value_map`"):
        train("x,y\n<0.5,a\n1.2,a\n3,a\n")
    assert columns(train("x,y\n<0.5,a\n3,a\n", value_map={"x": {"<0.5": 0.25}}).rows) == {"x": [0.25, 3]}
    with pytest.raises(InputError, match="`ignore`"):
        train("note,x,note,y\na,1,b,p\n")
    assert columns(train("note,x,note,y\na,1,b,p\n", ignore="note").rows) == {"x": [1]}


PATIENTS = "name,age,chol,dose,y\n" + "".join(
    f"p{n},{30 + n * 7 % 41},{150 + n * 37 % 149},{1 + n * 13 % 29 / 10},{'ab'[n % 2]}\n" for n in range(30)
)
FRAME = pl.read_csv(io.StringIO(PATIENTS)).select("age", "chol", "dose")
FOOTER = {
    name: ",".join(f"{number:.{digits}f}" for number in row.row(0))
    for name, row, digits in [
        ("Max", FRAME.max(), 1),
        ("Count", FRAME.count(), 0),
        ("Mean", FRAME.mean(), 1),
        ("SD", FRAME.std(), 2),
        ("min.", FRAME.min(), 1),
    ]
}


@pytest.mark.parametrize("name", FOOTER)
def test_a_last_row_of_statistics_is_left_out(name):
    for cell in (name, "") if name in ("Max", "Count") else (name,):
        table = train(f"{PATIENTS}{cell},{FOOTER[name]},\n", ignore="name")
        assert (len(table.rows), table.warnings) == (30, ["Left out row 31, which holds totals."])


def test_several_rows_of_statistics_are_refused():
    with pytest.raises(InputError, match=r"row 31 .* summary"):
        train(PATIENTS + "".join(f"{name},{cells},\n" for name, cells in FOOTER.items()), ignore="name")


def test_rows_that_only_look_like_statistics():
    for last in ("Max,70,200,2.5,", f"Max,{FOOTER['Mean']},", f"p30,{FOOTER['Max']},a"):
        assert len(train(PATIENTS + last, ignore="name").rows) == 31
    grid = [dict(zip("abcd", row, strict=True)) for row in product(range(1, 8), repeat=4)]
    assert len(train(grid, None).rows) == len(grid)
    model = reader(train(PATIENTS, ignore="name"))
    assert len(model.read(f"{PATIENTS},{FOOTER['Max']},\n")[0]) == 31


@pytest.mark.parametrize(
    ("scale", "last"), [(2, "p,1,0,1,1,1,0,1,1"), (2, "Max,1,0,1,1,1,0,1,1"), (5, ",4,4,4,4,4,4,4,4")]
)
def test_a_last_row_of_top_answers_is_data(scale, last):
    answers = np.random.default_rng(0).integers(scale, size=(40, 8))
    rows = [f"p{n}," + ",".join(map(str, row)) for n, row in enumerate(answers)]
    for has_names in (True, False):
        lines = [
            line if has_names else line.partition(",")[2] for line in ("name,a,b,c,d,e,f,g,y", *rows, last)
        ]
        assert len(train("\n".join(lines)).rows) == 41
