"""Values that cannot be meant as they stand, and unusual ones that can."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from core.data.ranges import overlapping_ranges
from core.data.schema import Feature
from core.errors import InputError
from tests.app.formats.tables.reading import append, column_file, columns, plain, reader, train

CHOLESTEROL = [233, 286, 229, 250, 204, 236, 268, 354, 254, 203, 192, 294, 256, 263, 199]
TASK = train([{"x": value, "y": "a"} for value in CHOLESTEROL])


def every_way(table, cells):
    """Calls that predict from JSON and CSV, evaluate, and add rows. Each returns the warnings."""
    rows = [{"x": cell, "y": "a"} for cell in cells]
    file, model = column_file(["" if cell is None else cell for cell in cells], ","), reader(table)
    return [
        lambda **options: model.read(rows, **options)[1],
        lambda **options: model.read(file, **options)[1],
        lambda **options: model.read_labelled(rows, "y", table.rows.target, **options)[1],
        lambda **options: append(table, file, **options).warnings,
    ]


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        ([5.2], 1),
        ([value / 38.67 for value in CHOLESTEROL], 1),
        ([value * 3 for value in CHOLESTEROL], 1),
        ([240, 210, 6.1], 3),
        ([0, None, 240_000], 3),
    ],
)
def test_another_unit(cells, row):
    for read in every_way(TASK, cells):
        with pytest.raises(InputError, match=f"'x', row {row}.*`units`.*`extrapolate=true`"):
            read()
        assert "far outside the known range, 192 to 354" in read(extrapolate=True)[0]


@pytest.mark.parametrize(
    "cells", [[None], [0], [85], [603], [900] * 30, [value + 150 for value in CHOLESTEROL]]
)
def test_unusual_values_that_are_real(cells):
    assert [read() for read in every_way(TASK, cells)] == [[]] * 4


def test_an_empty_column_gets_a_warning():
    for read in every_way(TASK, [None] * 3):
        assert ["every cell is empty" in text for text in read()] == [True]


@pytest.mark.parametrize("others", [CHOLESTEROL, [*CHOLESTEROL * 60, 126, 564]])
@pytest.mark.parametrize("stray", [5.2, 6, 24_000])
def test_one_far_value_in_a_batch_is_refused(others, stray):
    for read in every_way(TASK, [*others, stray]):
        with pytest.raises(InputError, match=f"'x', row {len(others) + 1}.*`extrapolate=true`"):
            read()


@pytest.mark.parametrize("tail", [[90, 40, 15, 6.2], [0.01], [700, 1800, 4100]])
def test_the_end_of_a_long_tail_and_a_reading_of_nearly_zero_are_real(tail):
    for read in every_way(TASK, [*CHOLESTEROL * 5, *tail]):
        assert "far outside" in read()[0]


KILOGRAMS = [58, 61, 64, 67, 70, 72, 75, 77, 79, 82, 85, 88, 93, 99, 108]


@pytest.mark.parametrize(
    ("values", "factor", "single"),
    [
        ([0, 0, *CHOLESTEROL], 1 / 38.67, True),
        (KILOGRAMS, 2.2046, False),
        ([value * 2.2046 for value in KILOGRAMS], 1 / 2.2046, False),
        (range(155, 190, 2), 0.01, True),
        ([36 + n / 5 for n in range(15)], 2.66, True),
        (range(0, 101, 7), 0.01, False),
        (range(45300, 45400, 7), 0.516, True),
    ],
)
def test_common_changes_of_unit(values, factor, single):
    table, changed = train(column_file(values)), [value * factor for value in values if value]
    for cells in [changed, changed[7:8]][: 1 + single]:
        for read in every_way(table, cells):
            with pytest.raises(InputError, match="`units`"):
                read()


@pytest.mark.parametrize(
    "values", [[1.5**n for n in range(15)], [1, 2, 3] * 5, range(-70, 80, 10)], ids=["wide", "few", "signed"]
)
def test_no_range_allows_a_value_a_thousand_times_too_large(values):
    table, most = train(column_file(values)), max(values)
    for cells in ([500 * most], [*values, 500 * most]):
        for read in every_way(table, cells):
            with pytest.raises(InputError, match=f"'x', row {len(cells)}.*`units`"):
                read()
    assert [read() for read in every_way(table, [30 * most])] == [[]] * 4


def test_added_rows_extend_a_range_that_has_zeros():
    grown = append(train(column_file([0, *CHOLESTEROL])), column_file([2]), extrapolate=True)
    assert [read() for read in every_way(grown, [5.2])] == [[]] * 4


def test_one_stray_value_is_refused_where_the_range_is_well_known():
    table = train(column_file(range(150, 350)))
    for read in every_way(table, [*CHOLESTEROL * 5, 5.2]):
        with pytest.raises(InputError, match="'x', row 76"):
            read()


def test_a_far_value_and_another_unit_are_found_in_a_table_that_is_sampled():
    for cells, row in [([*CHOLESTEROL * 300, 5.2], 4501), ([value * 3 for value in CHOLESTEROL * 300], 1)]:
        with pytest.raises(InputError, match=f"'x', row {row} "):
            reader(TASK).read(column_file(cells))


def test_a_site_that_differs_in_many_columns_is_not_in_another_unit():
    read = reader(train([dict.fromkeys("abc", value) for value in KILOGRAMS], None)).read
    assert len(read([dict.fromkeys("abc", 2 * value) for value in KILOGRAMS])[0]) == 15


@pytest.mark.parametrize(("low", "high", "is_real"), [(-5, 40, True), (2, 15, False), (None, None, False)])
def test_values_that_the_sources_have_are_real(low, high, is_real):
    summer, winter = train(column_file(range(22, 37))), [{"x": value} for value in range(3, 13)]
    ranges = overlapping_ranges(summer.rows.features, [[Feature("X", "number", min=low, max=high)]])
    read = reader(replace(summer, options=summer.options.with_findings(elsewhere=ranges))).read
    assert (read(winter, extrapolate=True)[1] == []) == is_real


def test_a_source_with_zeros_does_not_vouch_for_another_unit():
    model = reader(replace(TASK, options=TASK.options.with_findings(elsewhere={"x": (0, 600)})))
    with pytest.raises(InputError, match="`units`"):
        model.read([{"x": 5.2}])


def test_skewed_columns_counts_and_zeros_are_never_refused():
    random = np.random.default_rng(0)
    for size in (2, 5, 15) * 20:
        draw = partial(random.lognormal, size=size + 30)
        x = np.c_[
            random.normal(size=size + 30), draw(sigma=2), random.poisson(draw()), draw(8) * (draw() > 3)
        ]
        rows = [dict(zip("abcd", row, strict=True)) for row in x.tolist()]
        read = reader(train(rows[:size], None)).read
        assert len(read(rows[size:])[0]) == sum(len(read([row])[0]) for row in rows[size:]) == 30


@pytest.mark.parametrize(
    "code", [-999, -99, -9999, 9999, -1, -9, -888, 9998, 999, 888, 7777, 8888, -32768, 65535]
)
def test_a_code_for_a_missing_value(code):
    first = train([{"x": value, "y": value} for value in (code, *CHOLESTEROL)], target="quantity")
    assert (columns(first.rows)["x"][0], np.isnan(first.rows.y[0])) == (None, True)
    assert f"'x' has {code}, which was read as a missing value" in first.warnings[1]
    for read in every_way(TASK, [code]):
        assert read() == [first.warnings[1]]
    assert plain(reader(TASK, units={"x": {"times": 2}}).read([{"x": code}])[0]) == [[None]]
    literal = train(column_file([code, *CHOLESTEROL]), missing_values={"x": []})
    assert columns(literal.rows)["x"][0] == code


def test_a_negative_code_stays_one_in_later_rows_that_have_a_wider_range():
    first = train([{"x": days, "y": "a"} for days in (-1, 38, 90, 150, 200, 280, 364)])
    assert columns(first.rows)["x"][0] is None
    for read in every_way(first, [-1, 40, 850]):
        assert read() == first.warnings
    assert columns(append(first, column_file([-1, 40, 850], ",")).rows)["x"][-3:] == [None, 40, 850]


@pytest.mark.parametrize(
    "cells",
    [
        [999, 20, 450, 80],
        [99, 0, 3, 1, 7],
        [-99, 5000, 120, 0],
        [-999, -400, 800, 3],
        [-1, 4, 9, 12, 15, 21],
        [199, 249, 299, 399, 499, 999],
        [999, 3, 12, 40, 150, 410],
    ],
)
def test_nines_that_are_real(cells):
    assert columns(train(column_file(cells)).rows) == {"x": cells}


@pytest.mark.parametrize("fill", [9.96921e36, 9.9e37, -3.4028235e38, 3.40282e38])
def test_an_instruments_fill_value_in_a_first_table(fill):
    assert columns(train(column_file([fill, *CHOLESTEROL])).rows)["x"] == [None, *CHOLESTEROL]
    assert columns(train(column_file([fill, 1e30, 1e35])).rows)["x"][0] == fill


@pytest.mark.parametrize("none", ["9999-12-31", "9999-12-31 23:59:59", "1900-01-01", "0001-01-01"])
def test_a_date_that_stands_for_none(none):
    first = train(column_file([none, *(f"2024-01-{day}" for day in range(10, 20))]))
    assert columns(first.rows)["x"][:2] == [None, 45301]
    assert f"'x' has {none[:10]}" in first.warnings[0]
    for read in every_way(first, [none]):
        assert read() == first.warnings


def test_the_first_date_of_a_series_is_real():
    assert columns(train(column_file([f"{1900 + 5 * n}-01-01" for n in range(9)])).rows)["x"][0] == 2


def test_nines_among_measurements_are_missing_unless_other_values_lead_up_to_them():
    table = train(column_file([0, 999, 85, 603, *CHOLESTEROL]))
    assert columns(table.rows)["x"][:2] == [0, None]
    for cells, read in [([999, 240], [None, 240]), ([999, 850], [999, 850])]:
        for data in (column_file(cells), [{"x": cell} for cell in cells]):
            assert plain(reader(table).read(data)[0].T) == [read]


def test_day_numbers_from_another_epoch():
    days = [45300 + 7 * week for week in range(15)]
    dates, numbers = train(column_file(days), dates="x"), train(column_file(days))
    for table in (dates, numbers):
        for read in every_way(table, [days[0] - 25569]):
            with pytest.raises(InputError, match=r"'x', row 1.*`extrapolate=true`"):
                read()
        assert [read() for read in every_way(table, [day + 3000 for day in days])] == [[]] * 4
    assert [read() for read in every_way(dates, ["2099-01-01", "1930-01-01", "1931-01-01"])] == [[]] * 4


def test_an_early_day_number_in_a_long_span_is_real():
    born = train(column_file(range(18000, 33000, 1000)), dates="x")
    assert [read() for read in every_way(born, [12500])] == [[]] * 4


def test_another_coding_of_categories():
    table = train(column_file(["male", "female"] * 3))
    for read in every_way(table, ["M", "F"] * 10):
        with pytest.raises(InputError, match=r"'x', row 1.*'female', 'male' with `value_map`"):
            read()
        read(extrapolate=True)
    assert plain(reader(table, value_map={"x": {"M": "male"}}).read([{"x": "M"}])[0]) == [[1]]


@pytest.mark.parametrize(
    "cells",
    [
        ["M", "F"] * 9,
        ["other"] * 40,
        ["M", "F", "male"] * 9,
        [f"name {n}" for n in range(40)],
        ["apr", "may"] * 10,
    ],
)
def test_new_categories_that_may_be_meant(cells):
    for read in every_way(train(column_file(["male", "female"] * 3)), cells)[:3]:
        assert "never seen" in read()[0]
