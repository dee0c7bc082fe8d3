"""What is written reads back, a row keeps its meaning in any batch, and every way of reading agrees."""

import csv
import gzip
import io
import json
from datetime import date

import polars as pl
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from core.data.ranges import MISSING_CODES
from core.errors import InputError
from tests.app.formats.tables.reading import (
    append,
    columns,
    labels,
    parquet,
    plain,
    reader,
    train,
    workbook,
)

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None, phases=[Phase.generate])

_WORDS = (
    "a A b é NA ? none true 1 01 +1 1.0 1.10 1.1 -0 1,0 1,5 2.5 1.234 1,234 1.234,5 5% $1 (1) inf 1e999 1e-3"
)
WORDS = [
    "",
    " ",
    *_WORDS.split(),
    "9" * 30,
    "-999",
    "2024-01-31",
    "01/02/2024",
    "13/1/24",
    "1/13/24",
    "1.2.2024",
]
SCALARS = st.sampled_from([*WORDS, 0, 1, 1.0, 1.1, 2.5, -999, 2**60, True, False])
CELLS = st.none() | SCALARS | st.floats() | st.integers() | st.text(max_size=4)
MAPS = st.dictionaries(st.sampled_from(WORDS), st.none() | SCALARS, max_size=3)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "categorical": st.just(["a"]),
        "dates": st.just(["b"]),
        "rename": st.sampled_from([{"a": "b", "b": "a"}, {"a": "c"}]),
        "value_map": st.fixed_dictionaries({"a": MAPS}),
        "missing_values": st.lists(SCALARS, max_size=2),
        "units": st.just({"b": {"times": 2, "plus": 1}}),
        "decimal": st.sampled_from(".,"),
    },
)
TEXT = st.text("ab é女,;\t|\"'\n\r1.", max_size=6).map(lambda text: f"w{text}w")
NUMBERS = st.floats(-1e9, 1e9) | st.integers(-5000, 5000).map(lambda n: n / 1000)
AMOUNTS = NUMBERS.filter(lambda number: number not in MISSING_CODES)
TABLES = st.lists(
    st.fixed_dictionaries(
        {
            "amount": st.none() | AMOUNTS,
            "text": st.none() | TEXT,
            "day": st.none() | st.dates(date(1950, 1, 1), date(2050, 1, 1)),
            "y": st.integers(0, 3),
        }
    ),
    min_size=1,
    max_size=5,
)


def as_csv(rows, separator):
    writer = csv.DictWriter(stream := io.StringIO(), sorted(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


def assert_reads_back(rows, data, **options):
    """As a first table, as rows to predict, and as added rows."""
    table = train(data, **options)
    written = {name: [row[name] for row in rows] for name in rows[0]}
    written["day"] = [day and (day - date(1899, 12, 30)).days for day in written["day"]]
    assert {**columns(table.rows), "y": labels(table.rows)} == written
    assert plain(reader(table).read(data)[0]) == plain(table.rows.x)
    assert plain(append(table, data).rows.x) == 2 * plain(table.rows.x)


@quick
@given(TABLES, st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_a_written_file_reads_back(rows, separator, encoding, zipped):
    data = as_csv(rows, separator).encode(encoding)
    mark = None if separator == "," else "."  # Elsewhere, 1.329 may be a thousand.
    assert_reads_back(rows, gzip.compress(data) if zipped else data, decimal=mark)


@quick
@given(TABLES, st.sampled_from(";\t"), st.sampled_from(["dmy", "mdy"]))
def test_local_spellings_read_back_under_their_options(rows, separator, order):
    def spelled(row):
        amount = None if row["amount"] is None else f"{row['amount']:_}".replace(".", ",").replace("_", ".")
        day = row["day"] and row["day"].strftime("%d/%m/%Y" if order == "dmy" else "%m/%d/%Y")
        return row | {"amount": amount, "day": day}

    assert_reads_back(
        rows, as_csv(list(map(spelled, rows)), separator).encode(), decimal=",", date_order=order
    )


@quick
@given(TABLES, st.booleans())
def test_json_reads_back(rows, as_file):
    text = json.dumps(rows, default=str)
    assert_reads_back(rows, text.encode() if as_file else json.loads(text))


@settings(quick, max_examples=8)
@given(TABLES)
def test_parquet_reads_back(rows):
    assert_reads_back(rows, parquet(pl.DataFrame(rows)))


def outcome(read, data):
    """The result, or None for a refusal."""
    try:
        x, warnings = read(data)
    except InputError:
        return None
    return plain(x), sorted(warnings)


FRAME = pl.DataFrame({"a": [1.5, None], "b": ["a", "b"], "y": [1, 2]})
MODEL = reader(train(FRAME.to_dicts()))
CHECKSUMMED = [
    workbook(data=[FRAME.columns, *FRAME.rows()]),
    gzip.compress(FRAME.write_csv().encode(), mtime=0),
]


@settings(quick, max_examples=12)
@given(st.sampled_from(CHECKSUMMED), st.integers(4, 9999), st.integers(1, 255))
def test_a_damaged_file_is_refused_or_unchanged(file, place, change):
    data = bytearray(file)
    data[max(place % len(data), 4)] ^= change
    assert outcome(MODEL.read, bytes(data)) in (None, ([[1.5, 0], [None, 1]], []))


@quick
@given(st.lists(st.sampled_from([*WORDS, *',,,;\t"\n\n\n\r\0', "sep=;\n"]), max_size=25).map("".join))
def test_whatever_follows_a_row_is_refused_or_leaves_it_alone(tail):
    result = outcome(MODEL.read, ("a,b,y\n" + "1.5,b,1\n" * 30 + tail).encode())
    assert result[0][:30] == [[1.5, 1]] * 30 if result else tail.strip()


FIRST_CELLS = [
    ["1,5", "2000"],
    ["2.5", "2000"],
    ["1", "2"],
    ["31/01/2024"],
    ["2024-01-31"],
    ["1.1", "a", "b"],
    [""],
]


@settings(quick, max_examples=60)
@given(
    st.sampled_from(FIRST_CELLS),
    st.sampled_from(",;"),
    st.sampled_from([",", ";", "\t", None]),
    st.lists(st.sampled_from(WORDS), min_size=2, max_size=5),
    st.sampled_from([{}, {"decimal": ","}, {"decimal": "."}, {"date_order": "mdy"}]),
)
def test_a_batch_does_not_change_a_row_s_meaning(first, first_separator, separator, cells, request_options):
    table = train(as_csv([{"a": cell, "b": 1, "y": "p"} for cell in first], first_separator))
    model = reader(table, **request_options)

    def read(cells):
        rows = [{"a": cell, "b": 1} for cell in cells]
        result = outcome(model.read, as_csv(rows, separator).encode() if separator else rows)
        return result and result[0]

    alone = {cell: read([cell]) for cell in [*cells, ""]}
    sound = [cell for cell in alone if alone[cell]]
    # Only a cell with two readings may be settled by its batch. A batch that contradicts itself is refused.
    together = read(sound)
    for cell, row in zip(sound, together or (), strict=False):
        assert row == alone[cell][0] or cell in ("1.234", "1,234", "01/02/2024")


@settings(quick, max_examples=60)
@given(
    st.lists(SCALARS, min_size=1, max_size=4),
    OPTIONS,
    st.lists(st.tuples(CELLS, st.none() | SCALARS), min_size=1, max_size=2),
)
def test_the_hot_path_agrees_with_the_full_reader(values, options, cells):
    try:
        table = train([{"a": value, "b": 1, "y": "p"} for value in values], **options)
    except InputError:
        return
    model, rows = reader(table), [{"a": a, "b": b} for a, b in cells]

    def read_fully(rows):
        result, warnings = model.read_labelled([{**row, "y": "p"} for row in rows], "y", table.rows.target)
        return result.x, warnings

    assert outcome(model.read, rows) == outcome(read_fully, rows)
