"""A data frame that the client has packed, against the same rows in JSON."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from app.formats.tables import RowReader, read_training
from app.formats.tables.plan import Plan
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError
from tests.app.formats.tables.reading import reader, train, workbook
from treegraft_client.uploads import Columns, as_rows, body

DAY = datetime.date(2024, 1, 31)
CELLS = {
    "id": [2**60 + number for number in range(60)],
    "amount": [0.1, None, -2.5] * 20,
    "count": [1, 2, None] * 20,
    "code": ["01", "1", " a,b"] * 20,
    "text": ["é", None, "NA"] * 20,
    "day": [DAY, None, DAY + datetime.timedelta(2)] * 20,
    "flag": [True, False, None] * 20,
    "y": [1, 0, 7] * 20,
}
FRAMES = {
    "pandas": pd.DataFrame(CELLS).assign(mixed=[True, 1, "x"] * 20),
    "typed": pd.DataFrame(CELLS).astype(
        {
            "amount": "float32",
            "count": "Int64",
            "text": "category",
            "day": "datetime64[ns]",
            "flag": "boolean",
        }
    ),
    "polars": pl.DataFrame(CELLS),
}


def packed(frame):
    return body({}, frame)["files"]["data"][1]


@pytest.mark.parametrize("library", FRAMES)
def test_a_packed_frame_reads_as_its_rows_do(library):
    tables, plan = (packed(FRAMES[library]), as_rows(FRAMES[library])), Plan(id="id", categorical=["count"])
    ours, plain = (read_training(table, "y", plan, Limits()) for table in tables)
    assert (ours.rows.features, ours.rows.classes) == (plain.rows.features, plain.rows.classes)
    np.testing.assert_array_equal(ours.rows.x, plain.rows.x)
    ours, plain = map(RowReader(plain.rows.features, plain.options, Limits()).read, tables)
    np.testing.assert_array_equal(ours.x, plain.x)
    assert (ours.roles, ours.warnings) == (plain.roles, plain.warnings)


@pytest.mark.parametrize("repeats", [1, 20], ids=["JSON", "packed"])
def test_durations_are_days_in_every_kind_of_table(repeats):
    spans = [datetime.timedelta(hours=27), None, datetime.timedelta(-2), datetime.timedelta(0, 1)] * repeats
    cells = {"stay": spans, "y": np.array([0, 1, 1, 0] * repeats)}
    frames = [pd.DataFrame(cells).astype({"stay": f"m8[{unit}]"}) for unit in ("s", "ns")]
    frames += [pl.DataFrame(cells), Columns(cells | {"stay": np.array(spans, "m8[s]")})]
    tables = [packed(frame) if repeats > 1 else as_rows(frame) for frame in frames]
    for table in (*tables, frames[0].to_parquet(), frames[1].to_parquet()):
        days = read_training(table, "y", Plan(), Limits()).rows.x[:, 0]
        np.testing.assert_array_equal(days, [1.125, np.nan, -2, 1 / 86_400] * repeats)


def test_a_frames_days_are_not_taken_for_a_spreadsheets_hours():
    frame = pd.DataFrame({"stay": pd.to_timedelta([1, 5, 27, 90], "h"), "y": [0, 1, 0, 1]})
    in_hours, in_days = (
        train(workbook(stays=[list(frame), *frame.to_numpy().tolist()])),
        train(as_rows(frame)),
    )
    for row in (as_rows(frame[2:3]), frame[2:3].to_parquet()):
        assert reader(in_days).read(row)[0].item() == 1.125
        with pytest.raises(InputError, match="earlier rows have h"):
            reader(in_hours).read(row)


def test_a_damaged_or_oversized_frame_is_refused():
    whole = packed(pd.DataFrame({"x": 1, "y": ["a" * 1000, "b"] * 30}))
    for damaged in (whole[:-1], whole[:-4] + b"\2\0\0\0", whole.replace(b'"rows"', b'"r"'), whole[:30]):
        with pytest.raises(InputError):
            read_training(damaged, "y", Plan(), Limits())
    for limits in (Limits(max_rows=59), Limits(max_unpacked_bytes=30_000)):
        with pytest.raises(TooLarge):
            read_training(whole, "y", Plan(), limits)
