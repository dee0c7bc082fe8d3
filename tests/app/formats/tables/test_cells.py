"""What a cell means."""

from datetime import date

import pytest

from core.data.schema import Feature
from core.errors import InputError
from tests.app.formats.tables.reading import append, column_file, columns, labels, plain, reader, train


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "1.0", "+1", "1.", ".5", "1E3", "1e20"], [1, 1, 1, 1, 0.5, 1000, 1e20]),
        (["1", "?", "NA", "n/a", "NaN", "None", "#N/A", "-", ""], [1] + [None] * 8),
        (["−2.5", "(2.5)", "2.5-", "２.５"], [-2.5, -2.5, -2.5, 2.5]),
        (["1,234.5", "2,000", "1,23,456", "1'234"], [1234.5, 2000, 123456, 1234]),
        (["1.234,5", "2.000", "1\xa0234,5", "7"], [1234.5, 2000, 1234.5, 7]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12.3%", "50 %"], [0.123, 0.5]),
        (["007", "12"], [7, 12]),
        (["01", "1"], ["01", "1"]),
        (["NA", "None", "EU", "US", "1"], ["NA", "None", "EU", "US", "1"]),
        (["None", "None"], ["None", "None"]),
        (["NA", "NA"], [None, None]),
        (["TRUE", "False", "true"], ["true", "false", "true"]),
        (["1", "2", "more"] * 5, ["1", "2", "more"] * 5),
        (["2", "3", "4", "5more"] * 2, ["2", "3", "4", "5more"] * 2),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["5 mg", "10mg", "0", "2,5 mg"], [5, 10, 0, 2.5]),
        (["5mcg", "25 MCG"], [5, 25]),
        (["120 mm Hg", "130 mmHg"], [120, 130]),
        (["60 mL/min/1.73m2", "7.5 mL/min/1.73m2"], [60, 7.5]),
        (["5 Tablets", "1 Tablet"], [5, 1]),
        (["5 мг", "10 мг"], [5, 10]),
        (["2 Bedroom", "3 Bedroom", "Studio"], ["2 Bedroom", "3 Bedroom", "Studio"]),
        (["1 day", "14 days"], [1, 14]),
        (["USD 5", "USD 7.50"], [5, 7.5]),
        (["01:15:00", "0:45"], [1.25, 0.75]),
        (["2024-01", "Feb 2024", "3/2024", "Q2 2024", "2024-W01"], [45292, 45323, 45352, 45383, 45292]),
        (["1 low", "2 high"], ["1 low", "2 high"]),
        (["1A", "2A", "1st", "4wd", "10-19"], ["1A", "2A", "1st", "4wd", "10-19"]),
        (["mild", "Mild", "mild.", "mild"], ["mild"] * 4),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["red", "#NULL!", "#N/A"], ["red", None, None]),
    ],
)
def test_a_column(cells, values):
    assert columns(train(column_file(cells)).rows)["x"] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["11", "12 kg", "13"], r"'x', row 2 \(line 3\): '12 kg' does not have the unit"),
        (["11", "12 stone", "13"], "row 2.*unit"),
        (["5 tablets", "2 tablets", "3"], "row 3.*unit"),
        (["11", "tall", "13"], "'tall' is not a finite number"),
        ([*range(12), *["not done"] * 20], "row 13.*`missing_values`"),
        (["5 mg", "7 mg", "1 g"], "row 3.*unit"),
        (["5 ms", "7 ms", "1 m"], "row 3.*unit"),
        (["36.6 °C", "37 °C", "98.6 °F"], "row 3.*unit"),
        (["red", "#REF!"], "row 2.*spreadsheet's error"),
        (["1.250", "950"], "row 1.*`decimal`"),
        (["1", "inf"], "row 2"),
        (["1", "1e999"], "row 2"),
        (["1", "#DIV/0!"], "row 2"),
        (["1", "2", "3%"], "row 3.*unit"),
        (["$1", "$2", "€3"], "row 3.*unit"),
        (["1.5", "2,5"], "row 2.*decimal comma"),
        (["12", "1,234"], "row 2.*`decimal`"),
        (["01/02/2024", "03/04/2024"], "row 1.*`date_order`"),
        (["13/02/2024", "14/02/2024", "02/13/2024"], "row 3.*the month first"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], "row 2.*not a date"),
        (["2024-01-31", "2024-02-01", "2023"], "row 3.*not a date"),
        (["2024-01-31", "2024-02-01", "-999"], "row 3.*not a date"),
    ],
)
def test_a_cell_that_is_wrong_or_ambiguous(cells, message):
    with pytest.raises(InputError, match=message):
        train(column_file(cells))


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ([f"p{n}" for n in range(30)], "`ignore`"),
        (["007", "12"], "leading zeros"),
        (["5%", "6%"], "fractions"),
        (["mild", "Mild", "mild"], "'mild', 'Mild'"),
        (["a", "b", "a", "3"], "numbers and text"),
        ([f"{n % 6} kg" for n in range(12)], "without their unit"),
        (["31/01/24"] * 2, "two digits"),
    ],
)
def test_a_guess_is_reported(cells, warning):
    assert warning in train(column_file(cells)).warnings[0]


@pytest.mark.parametrize(
    "day",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-24", "31 Jan 2024"),
        *("31-Jan-24", "31JAN2024", "January 31st, 2024", "Wed, 31 Jan 2024 00:00:00 GMT", "2024年1月31日"),
        *("2024-01-31T00:00:00.000Z", "2024-01-31 01:00:00+01:00", "1/31/2024 12:00 AM", "45322"),
    ],
)
def test_a_date_is_the_day_that_a_spreadsheet_gives_it(day):
    assert train(column_file([day, "NA"])).rows.features == (Feature("x", "number", min=45322, max=45322),)
    read = reader(train(column_file(["2020-05-05"]))).read
    assert plain(read([{"x": day}])[0]) == [[45322]]


@pytest.mark.parametrize("number", [20240131, 1706659200, 1706659200000])
def test_dates_spelled_as_numbers(number):
    assert columns(train(column_file([number]), dates="x").rows) == {"x": [45322]}


@pytest.mark.parametrize("number", [240131, 20240131120000])
def test_numbers_that_would_be_dates_centuries_away(number):
    with pytest.raises(InputError, match="not a date"):
        train(column_file([number]), dates="x")


@pytest.mark.parametrize("sent", [[-1, 1], [False, True], ["01", "1"], ["0", "1"], ["=1+1", "é"], [0.5, 2]])
def test_json_labels_come_back_as_sent(sent):
    assert repr(train([{"x": 1, "y": label} for label in sent[::-1]]).rows.classes) == repr(tuple(sent))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "1.0", "-1", "?", ""], [1, 1, -1, None, None]),
        (["01", "1"], ["01", "1"]),
        (["yes", "True", "None"], ["yes", "True", "None"]),
        (["9007199254740993", "9007199254740992"], [9007199254740993, 9007199254740992]),
    ],
)
def test_labels_in_a_file(cells, values):
    assert repr(labels(train("x,y\n" + "".join(f"1,{cell}\n" for cell in cells)).rows)) == repr(values)


@pytest.mark.parametrize(
    ("values", "refused"),
    [
        ([n % 8 for n in range(15)], False),
        ([n % 10 for n in range(15)], False),
        ([n % 26 for n in range(200)], False),
        ([0.5, 1, 1.5], False),
        ([1.37, 2.81, 0.22, 5.1], True),
        (["1,37", "2,81", "0,22"], True),
        ([180 + 7 * n for n in range(15)], True),
        ([n % 60 for n in range(500)], True),
        ([n / 7 for n in range(2000)], True),
    ],
)
def test_a_label_that_is_a_measurement(values, refused):
    data = "x;y\n" + "".join(f"1;{value}\n" for value in values)
    if refused:
        with pytest.raises(InputError, match="measurement"):
            train(data)
    if len(values) < 1000:
        table = train(data, categorical=["y"] if refused else None)
        assert len(table.rows.classes) == len(set(values))


@pytest.mark.parametrize("labels", ["FN", "FNT", "0N"])
def test_initials_are_not_taken_for_spellings_of_no(labels):
    assert len(train("x,y\n" + "".join(f"1,{label}\n" for label in labels)).rows.classes) == len(labels)


@pytest.mark.parametrize(
    ("cells", "option"),
    [
        (["ill", "NA", "well"], "missing_values"),
        ([0, -999, 1], "missing_values"),
        (["ill", "?", "well"], "label_map"),
        (["Ill", "ill", "well"], "label_map"),
        (["Y", "Yes", "No"], "label_map"),
        (["1", "TRUE", "0"], "label_map"),
    ],
)
def test_labels_that_are_classes_only_if_the_caller_says_so(cells, option):
    data = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells)
    with pytest.raises(InputError, match=f"'y', row 2.*`{option}`"):
        train(data)
    assert labels(train(data, categorical="y").rows) == cells


def test_labels_that_only_look_like_missing_values():
    assert labels(train("x,y\n1,+\n2,-\n3,None\n").rows) == ["+", "-", "None"]


def test_added_labels_may_have_another_case_but_not_a_marker():
    table = train("x,y\n1,ill\n2,well\n")
    assert labels(append(table, "x,y\n1,ILL\n1,Ill\n1,ill\n").rows)[2:] == ["ill"] * 3
    with pytest.raises(InputError, match="`missing_values`"):
        append(table, "x,y\n1,NA\n")


def test_added_labels_of_another_coding_are_reported():
    [warning] = append(train("x,y\n1,ill\n2,well\n"), "x,y\n1,0\n2,1\n").warnings
    assert "a class that the task did not have" in warning


def test_a_new_label_for_each_class_is_refused_once_the_classes_are_settled():
    table = train("x,y\n" + "1,ill\n2,well\n" * 5)
    with pytest.raises(InputError, match=r"'y', row 1.*`label_map`"):
        append(table, "x,y\n1,0\n2,1\n")
    assert len(append(table, "x,y\n1,0\n2,1\n", extrapolate=True).rows.classes) == 4
    assert len(append(table, "x,y\n1,dead\n2,lost\n1,ill\n").rows.classes) == 4


def test_two_digit_years_of_birth_lie_in_the_past():
    born = train(column_file(["14.03.55", "02.11.01"]))
    assert columns(born.rows) == {"x": [20162, 37197]}
    assert plain(reader(born).read("x\n14.03.55")[0]) == [[20162]]
    assert columns(train("DOB,y\n14.03.30,a\n").rows) == {"DOB": [11031]}
    next_year = date(date.today().year + 1, 1, 31)
    assert columns(train(column_file([f"{next_year:%d.%m.%y}"])).rows) == columns(
        train(column_file([next_year])).rows
    )


def test_later_rows_may_have_other_words_for_yes_and_no():
    table, later = train("x,y\nYes,Yes\nNo,No\n"), "x,y\nY,TRUE\nn,No\nYes,Yes\n"
    grown = append(table, later)
    assert (grown.rows.features, grown.rows.classes) == (table.rows.features, table.rows.classes)
    assert grown.rows.x[2:, 0].tolist() == grown.rows.y[2:].tolist() == [1, 0, 1]
    x, warnings = reader(table).read([{"x": True}, {"x": "N"}])
    assert (x.tolist(), warnings) == ([[1], [0]], [])
    assert "never seen" in reader(table).read([{"x": 1}])[1][0]
