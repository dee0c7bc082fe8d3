"""Open the binary formats. All but the client's data frames are unpacked in a child, by `binary_tables`."""

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, PositiveInt, ValidationError

from app.formats import binary_tables as child
from app.formats.json import parse_json
from app.formats.tables.arrow import ArrowColumn
from app.formats.tables.cells import Column, Distinct, Sheet, cell_value
from app.formats.tables.layout import HEAD_ROWS, FileHints, data_rows, find_header
from app.platform.isolation import run_isolated
from app.platform.limits import Limits
from core.data.schema import quote
from core.errors import InputError

_DAMAGED_FRAME = "The packed data frame is damaged."


def open_binary(data: bytes, kind: str, hints: FileHints, limits: Limits) -> Sheet:
    if kind == "workbook":
        return _open_workbook(data, hints, limits)
    if kind in ("frame", "parquet"):
        return (_open_frame if kind == "frame" else _open_parquet)(data, limits)
    encoding = hints.plan.requested.get("encoding", "").replace("_", "-") or None
    unpack, subject = child.unpack_statistics, child.STATISTICS
    cells, labels = run_isolated(
        unpack, data, kind, encoding, limits=limits, subject=subject, imports=["pyreadstat"]
    )
    columns = [Column(column, value_labels=labels.get(name, {})) for name, column in cells.items()]
    return Sheet(list(cells), len(columns[0]), columns.__getitem__)


def _open_workbook(data: bytes, hints: FileHints, limits: Limits) -> Sheet:
    """Open the sheet that is named, or else the one visible sheet with most of the expected columns."""
    wanted = hints.plan.sheet or ""
    names, sheets = run_isolated(
        child.unpack_workbook,
        data,
        wanted,
        limits=limits,
        subject=child.WORKBOOK,
        imports=["python_calamine"],
        memory=2 * limits.max_unpacked_bytes,  # Both calamine and Python hold the cells.
    )
    if "sheet" in hints.plan.requested and child.sheet_key(wanted) not in map(child.sheet_key, names):
        raise InputError(f"The workbook has no sheet {quote(wanted)}, only {quote(names)}.")
    candidates = []
    for name, rows, merged in sheets:
        head = [[str(cell if cell == "" else cell_value(cell)) for cell in row] for row in rows[:HEAD_ROWS]]
        if (header := find_header(head, hints)).names:
            score = header.hits, len(rows) > header.start, len(header.names) > 1
            candidates.append((score, name, header, rows, merged))
    if not candidates:
        raise InputError("The workbook is empty.")
    best, _, header, rows, merged = max(candidates, key=lambda candidate: candidate[0])
    if len(tied := [name for score, name, *_ in candidates if score == best]) > 1:
        raise InputError(f"The sheets {quote(tied)} could each hold the table. Name one in `sheet`.")
    if merged > header.start:
        raise InputError(f"Line {merged} has a cell that is merged across columns. Unmerge it.")
    limits.check("columns", len(header.names))
    first = header.start + 1
    body = list(header.fitted(enumerate(rows[header.start :], start=first)))
    # An empty cell is None, so that a column of numbers with some missing is still read in one step.
    columns = [
        Column([None if row[index] == "" else row[index] for row in body], typed=False)
        for index in range(len(header.names))
    ]
    return data_rows(columns, header, lambda row: first + row, hints)


def _open_parquet(data: bytes, limits: Limits) -> Sheet:
    imports = ["pyarrow.parquet", "pyarrow.compute"]
    names, packed = run_isolated(
        child.unpack_parquet, data, limits=limits, subject=child.PARQUET, imports=imports
    )
    table = pa.ipc.open_stream(packed, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

    def fetch(index: int) -> Column:
        try:
            return _plain_column(table[str(index)].combine_chunks())
        except (KeyError, pa.ArrowException) as error:
            content = "lists or records" if isinstance(error, KeyError) else "binary data"
        raise InputError(f"Column {quote(names[index])} holds {content}. Leave it out with `ignore`.")

    return Sheet(names, len(table), fetch)


def _plain_column(cells: Any) -> Column:
    """Convert to numbers or text. A float32 goes by way of its shortest spelling, so that 0.1 stays 0.1."""
    kind = cells.type
    if pa.types.is_integer(kind) or kind == pa.float64():
        return ArrowColumn(cells)
    if kind == pa.bool_():
        return Column(cells.to_pylist())
    if pa.types.is_duration(kind):  # With their unit, since a spreadsheet's are read as hours.
        days = pa.array(np.asarray(cells) / np.timedelta64(1, "D"), from_pandas=True).cast(pa.string())
        return ArrowColumn(pc.binary_join_element_wise(days, "days", " "))
    if pa.types.is_timestamp(kind):
        cells = cells.cast(pa.timestamp("us"), safe=False)  # In UTC.
    text = (cells.cast(pa.float32()) if kind == pa.float16() else cells).cast(pa.string())
    is_number = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return ArrowColumn(text.cast(pa.float64()) if is_number else text)


class _FrameColumn(BaseModel):
    name: str
    values: list[Any] | None


class _FrameHeader(BaseModel):
    rows: PositiveInt
    columns: list[_FrameColumn]


def _open_frame(data: bytes, limits: Limits) -> Sheet:
    """Open a data frame that the Python client packed. It reads exactly as the same rows would in JSON.

    After the signature's line comes a line of JSON, the `_FrameHeader`, and then each column's cells. They
    are little-endian: doubles if the column's `values` is null, and otherwise 32-bit indices into it.
    """
    start = data.find(b"\n") + 1
    end = data.find(b"\n", start) + 1
    try:
        header = _FrameHeader.model_validate(parse_json(data[start:end], limits))
    except ValidationError:
        raise InputError(_DAMAGED_FRAME) from None
    rows, columns = header.rows, header.columns
    child.check_shape(rows, len(columns), limits)
    starts = list(accumulate((rows * (8 if c.values is None else 4) for c in columns), initial=end))
    if starts[-1] != len(data) or not columns:
        raise InputError(_DAMAGED_FRAME)

    def fetch(index: int) -> Column:
        if (values := columns[index].values) is None:
            numbers = np.frombuffer(data, "<f8", rows, starts[index]).copy()
            return ArrowColumn(pa.array(numbers, from_pandas=True))
        codes = np.frombuffer(data, "<u4", rows, starts[index])
        if codes.max() >= len(values) or not (counts := np.bincount(codes, minlength=len(values))).all():
            raise InputError(_DAMAGED_FRAME)
        limits.check("unpacked_bytes", int(counts @ [len(str(value)) for value in values]))
        distinct = Column(values).distinct
        if all(value is None or type(value) is str for value in values):
            column: Column = ArrowColumn(pa.array(values, pa.string()).take(codes))
        else:
            column = Column(np.array(values, object)[codes].tolist())
        column.distinct = Distinct(distinct.values, distinct.codes[codes])  # It saves a pass over the cells.
        return column

    return Sheet([column.name for column in columns], rows, fetch)
