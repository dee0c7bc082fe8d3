"""Open workbooks, Parquet, and SPSS, Stata and SAS files, which `binary_tables.py` unpacks in a child."""

from typing import Any

import pyarrow as pa

from app.formats import binary_tables as binary
from app.formats.limits import Limits
from app.formats.tables.cells import Column, Sheet, cell_value
from app.formats.tables.header import HEAD_ROWS, FileHints, find_header
from app.formats.tables.layout import data_rows
from app.formats.tables.messages import listed, quote
from app.platform.isolation import run_isolated
from core.errors import InputError


def open_workbook(data: bytes, hints: FileHints, limits: Limits) -> Sheet:
    """Open the sheet that is named, or else the one visible sheet with most of the expected columns."""
    names, sheets = run_isolated(
        binary.unpack_workbook,
        data,
        hints.sheet or "",
        limits=limits,
        subject=binary.WORKBOOK,
        imports=["python_calamine"],
        memory=2 * limits.max_unpacked_bytes,  # Both calamine and Python hold the cells.
    )
    if "sheet" in hints.requested and binary.sheet_key(hints.sheet or "") not in map(binary.sheet_key, names):
        raise InputError(f"The workbook has no sheet {quote(hints.sheet or '')}, only {listed(names)}.")
    candidates = []
    for name, rows, merged in sheets:
        head = [[str(cell if cell == "" else cell_value(cell)) for cell in row] for row in rows[:HEAD_ROWS]]
        if (header := find_header(head, hints)).names:
            fit = header.hits, len(rows) > header.start, len(header.names) > 1
            candidates.append((fit, name, header, rows, merged))
    if not candidates:
        raise InputError("The workbook is empty.")
    best, _, header, rows, merged = max(candidates, key=lambda candidate: candidate[0])
    if len(tied := [name for fit, name, *_ in candidates if fit == best]) > 1:
        raise InputError(f"The sheets {listed(tied)} could each hold the table. Name one in `sheet`.")
    if merged > header.start:
        raise InputError(f"Line {merged} has a cell that is merged across columns. Unmerge it.")
    limits.check("columns", len(header.names))
    fitted, first = header.fitter(), header.start + 1
    body = [fitted(cells, row + 1, first + row) for row, cells in enumerate(rows[header.start :])]
    # An empty cell is None, so that a column of numbers with some missing is still read in one step.
    columns = [
        Column([None if row[index] == "" else row[index] for row in body], typed=False)
        for index in range(len(header.names))
    ]
    return data_rows(columns, header, lambda row: first + row, hints, limits)


def open_statistics(data: bytes, kind: str, hints: FileHints, limits: Limits) -> Sheet:
    encoding = hints.encoding.replace("_", "-") if hints.encoding and "encoding" in hints.requested else None
    cells, labels = run_isolated(
        binary.unpack_statistics,
        data,
        kind,
        encoding,
        limits=limits,
        subject=binary.STATISTICS,
        imports=["pyreadstat"],
    )
    columns = [Column(column, value_labels=labels.get(name, {})) for name, column in cells.items()]
    return Sheet(list(cells), len(columns[0]), columns.__getitem__)


def open_parquet(data: bytes, limits: Limits) -> Sheet:
    names, stream = run_isolated(
        binary.unpack_parquet,
        data,
        limits=limits,
        subject=binary.PARQUET,
        imports=["pyarrow.parquet", "pyarrow.compute"],
    )
    table = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

    def column(index: int) -> Column:
        holds = "lists or records"
        if table.schema.get_field_index(str(index)) >= 0:
            try:
                return Column(_plain_array(table[str(index)].combine_chunks()))
            except pa.ArrowException:
                holds = "binary data"
        raise InputError(f"Column {quote(names[index])} holds {holds}. Leave it out with `ignore`.")

    return Sheet(names, len(table), column)


def _plain_array(cells: Any) -> Any:
    """Return numbers or text. A float32 goes by way of its shortest spelling, so that 0.1 stays 0.1."""
    kind = cells.type
    if pa.types.is_integer(kind) or kind == pa.float64():
        return cells
    if kind == pa.bool_():
        return cells.to_pylist()
    if pa.types.is_timestamp(kind):
        cells = cells.cast(pa.timestamp("us"), safe=False)  # In UTC.
    text = (cells.cast(pa.float32()) if kind == pa.float16() else cells).cast(pa.string())
    return text.cast(pa.float64()) if pa.types.is_floating(kind) or pa.types.is_decimal(kind) else text
