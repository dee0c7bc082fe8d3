"""Tables of times to an event are read as any other table is."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from app.formats.options import TableOptions
from app.formats.tables import read_groups
from core.errors import InputError
from tests.app.formats.tables.reading import LIMITS, append, columns, plain, reader, train, workbook

CLEAN = "age,years,died\n61,1.5,1\n48,4,0\n55,,\n"
LABELS = [[1.5, -4, None]]


def events(data, label="died", **options):
    return train(data, label, **{"target": "event", "time": "years"} | options)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CLEAN, {}),
        ("age;years;died\n61;1,5;1,0\n48;4,0;0,0\n55;;\n", {}),
        ("age,years,died\n61,1.5,TRUE\n48,4,FALSE\n55,NA,NA\n", {}),
        ("AGE,Years,Died\n61,1.5 years,Yes\n48,4 years,no\n55,?,?\n", {}),
        (CLEAN + "Total,5.5,1\n", {}),
        ("age,years,died\n61,1.5,1\n48,4,0\n55,2,\n", {}),
        ("age,years,died\n61,1.5,1\n48,4,0\n55,-999,-999\n", {}),
        (workbook(data=[["age", "years", "died"], [61, 1.5, True], [48, 4, False], [55]]), {}),
        ([{"age": 61, "years": 1.5, "died": True}, {"age": 48, "years": 4, "died": 0}, {"age": 55}], {}),
        ("age,Jahre,tot\n61,1.5,1\n48,4,0\n55,,\n", {"rename": {"Jahre": "years", "tot": "died"}}),
        (
            "age,years,died\n61,3,2\n48,8,1\n55,,\n",
            {"label_map": {"2": 1, "1": 0}, "units": {"years": {"times": 0.5}}},
        ),
    ],
)
def test_every_form_gives_the_same_labels(data, options):
    table = events(data, **options)
    assert (list(columns(table.rows).values()), plain(table.rows.y[None])) == ([[61, 48, 55]], LABELS)
    assert plain(append(table, data, "died").rows.y[None, 3:]) == LABELS
    file = data.encode() if isinstance(data, str) else data
    assert plain(reader(table).read_labelled(file, "died", table.rows.target)[0].y[None]) == LABELS
    assert plain(reader(table).read(data)[0]) == plain(reader(table).read("age\n61\n48\n55")[0])


def test_an_spss_file_gives_its_codes_unless_the_map_names_its_labels(tmp_path):
    frame, path = pd.DataFrame({"age": [61, 48], "years": [1.5, 4], "died": [1, 0]}), tmp_path / "table.sav"
    pyreadstat.write_sav(frame, str(path), variable_value_labels={"died": {0: "alive", 1: "dead"}})
    for options in ({}, {"label_map": {"alive": 0, "dead": 1}}):
        assert events(path.read_bytes(), **options).rows.y.tolist() == [1.5, -4]


def test_split_by():
    data = b"site,age,years,died\na,61,1.5,1\nb,48,4,0\na,55,2,0\n"
    groups = read_groups(data, "died", "site", TableOptions(time="years"), LIMITS, target="event")
    assert {name: table.rows.y.tolist() for name, table in groups.items()} == {"a": [1.5, -2], "b": [-4]}


def test_with_no_label_yet_the_times_are_not_a_feature():
    for data in ("age,years\n61,1.5\n", "age\n61\n"):
        table = events(data, None)
        assert (columns(table.rows), plain(table.rows.y[None])) == ({"age": [61]}, [[None]])
        assert append(table, CLEAN, "died").rows.y[1:3].tolist() == [1.5, -4]


def test_later_times_must_keep_their_unit():
    table = events("age,years,died\n61,2 years,1\n48,4 years,0\n")
    with pytest.raises(InputError, match=r"'years', row 1.*`units`"):
        append(table, "age,years,died\n61,3 months,1\n", "died")


def cohort(count, **copies):
    random = np.random.default_rng(0)
    risk = random.normal(size=count)
    onset, end = random.exponential(np.exp(-2 * risk)) * 5, random.uniform(1, 10, count)
    frame = pd.DataFrame({"risk": risk, "years": np.minimum(onset, end), "died": onset < end})
    return frame.assign(**{name: copy(frame["years"]) for name, copy in copies.items()}).to_csv(index=False)


@pytest.mark.parametrize("count", [15, 1000])
@pytest.mark.parametrize("copy", [np.positive, np.log, np.round, lambda years: 2024 - 12 * years])
def test_a_copy_of_the_times_is_refused_as_a_feature(copy, count):
    with pytest.raises(InputError, match=r"'seen'.*`ignore`"):
        events(cohort(count, seen=copy))
    assert list(columns(events(cohort(count, seen=copy), ignore="seen").rows)) == ["risk"]


def test_with_rare_events_a_copy_is_refused_and_a_date_of_entry_is_not():
    random = np.random.default_rng(0)
    entry, onset = random.uniform(2010, 2020, 3000), random.exponential(500, 3000)
    frame = pd.DataFrame(
        {"entry": entry, "years": np.minimum(onset, 2020 - entry), "died": onset < 2020 - entry}
    )
    assert list(columns(events(frame.to_csv(index=False)).rows)) == ["entry"]
    with pytest.raises(InputError, match="Column 'days' orders"):
        events(frame.assign(days=365 * frame["years"]).to_csv(index=False))
