"""Input past a limit is refused, by the setting's name, before it is unpacked."""

import gzip
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pytest

from app.formats.options import TableOptions
from app.formats.tables import Plan, RowReader, append_rows, read_groups
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from tests.app.formats.tables.reading import earlier, parquet, plain, train, workbook
from tests.app.formats.tables.test_packed import ods, respelled, xls, xlsx
from tests.app.formats.tables.test_packed import parquet as arrow_parquet

FRAME = pl.DataFrame({"a": range(6), "b": range(6), "y": ["p", "q", "r"] * 2})
FORMS = {
    "csv": FRAME.write_csv().encode(),
    "quoted": FRAME.write_csv(quote_style="always").encode(),
    "rows": FRAME.to_dicts(),
    "parquet": parquet(FRAME),
    "xlsx": workbook(data=[FRAME.columns, *FRAME.rows()]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("limit", "size"), [("rows", 6), ("columns", 3), ("cells", 18), ("classes", 3)])
def test_each_limit_is_exact(form, limit, size):
    assert len(train(FORMS[form], limits=Limits(**{f"max_{limit}": size})).rows) == 6
    with pytest.raises(TooLarge, match=f"TREEGRAFT_MAX_{limit.upper()}"):
        train(FORMS[form], limits=Limits(**{f"max_{limit}": size - 1}))


def test_limits_hold_for_predicted_and_added_rows():
    rows = train(FORMS["rows"]).rows
    with pytest.raises(TooLarge):
        RowReader(rows.features, TableOptions(), Limits(max_rows=5)).read(FORMS["rows"])
    with pytest.raises(TooLarge):
        append_rows(earlier(rows), FORMS["rows"], "y", Plan(), Limits(max_rows=5))


def test_groups_times_columns_are_limited():
    rows = [{"site": site, **dict.fromkeys(map(str, range(30)))} for site in range(30)]
    with pytest.raises(TooLarge, match="`split_by`"):
        read_groups(rows, None, "site", TableOptions(), Limits(max_cells=10_000))


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(pa.repeat(0, rows), [text])


def far_cell(row, column):
    return [["x", "y"], *[[]] * (row - 1), [None] * column + [1]]


BOMBS = {
    "gzip": lambda: gzip.compress(bytes(20_000_000)) * 50,
    "gzip of rows": lambda: gzip.compress(b"x,y\n") + gzip.compress(b'1,"a"\n' * 1_000_000) * 6,
    "gzip of cells": lambda: gzip.compress((b"1," * 999 + b"1\n") * 1000) * 6,
    "gzip of objects": lambda: gzip.compress(b"[" + b"{}," * 6_000_000),
    "one long line": lambda: b"," * 1_500_000,
    "xlsx of long cells": lambda: xlsx([["x", "y"], *[["a" * 30_000, 1]] * 3000]),
    "xlsx with a far cell": lambda: xlsx([["x", "y"]], lambda sheet: sheet.write(2**20 - 1, 2**14 - 1, 1)),
    "xlsx merged all over": lambda: respelled(
        xlsx([["x", "y"]], lambda sheet: [sheet.merge_range(f"{c}2:{c}3", 1) for c in "ABCDE"]),
        {f"{c}2:{c}3": f"{c}2:{c}1048576" for c in "ABCDE"},
    ),
    "xls with a far cell": lambda: xls(far_cell(65_535, 255)),
    "ods of repeated rows": lambda: ods([["a" * 1000] * 20], numberrowsrepeated=1_000_000),
    "parquet dictionary": lambda: arrow_parquet({"x": repeated("a" * 100_000, 100_000)}, store_schema=False),
    "parquet prefixes": lambda: arrow_parquet(
        {"x": ["a" * 100_000] * 700}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "parquet page": lambda: parquet(pl.DataFrame({"x": ["a" * 60_000_000]}), statistics=False),
    "parquet rows": lambda: parquet(pl.select(x=pl.repeat(None, 5_000_001, dtype=pl.Int8))),
}
UNDER_A_CAP = """
import pathlib, resource, sys
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from app.formats.tables import Plan, read_training

read_training(b"x\\n1", None, Plan(), Limits())
size = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**26, resource.getrlimit(resource.RLIMIT_AS)[1]))
limits = Limits(max_unpacked_bytes=50_000_000, max_cells=2_000_000)
for file in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_training(file.read_bytes(), None, Plan(), limits)
    except TooLarge:
        print(file.name)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_small_files_that_stand_for_huge_tables(tmp_path):
    for name, write in BOMBS.items():
        (tmp_path / name).write_bytes(write())
    refused = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, tmp_path], capture_output=True, text=True, check=False
    )
    assert sorted(refused.stdout.splitlines()) == sorted(BOMBS), refused.stderr


def test_a_long_list_of_missing_values_over_many_columns():
    """The list is sorted once, and not gone through for each column."""
    rows = [dict.fromkeys(map(str, range(2000)), cell) for cell in (1, 500, 1e6)]
    assert plain(train(rows, None, missing_values=list(range(2, 50_000))).rows.x[:, -1:]) == [
        [1],
        [None],
        [1e6],
    ]


def test_rows_with_no_key_in_common():
    with pytest.raises(TooLarge, match="TREEGRAFT_MAX_CELLS"):
        train([{str(n): 1} for n in range(10_000)])
