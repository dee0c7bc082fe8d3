"""Turn data frames, rows, files and models into request bodies."""

import datetime
import decimal
import json
import math
import os
import struct
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, Protocol

from treegraft_client.answers import Json, Value
from treegraft_client.errors import BadArgument

_FEWEST_PACKED_ROWS = 50  # The service reads fewer rows faster as JSON.
_PACKED_SIGNATURE = b"\x89Treegraft frame 1\n"
_EXACT = 2**53  # A double holds every whole number below this.


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


class Columns(dict[str, Any]):
    """A table as a series or a NumPy array for each column name."""


Table = str | os.PathLike[str] | bytes | IO[bytes] | IO[str] | Frame | Columns | Iterable[Mapping[str, Any]]
"""A path, a file's content, an open file, a data frame, or a dictionary for each row."""


def is_frame(thing: object) -> bool:
    return hasattr(type(thing), "columns")


def is_file(thing: object) -> bool:
    # A data frame has an attribute for each column, and one may be named "read".
    return isinstance(thing, str | os.PathLike | bytes) or (hasattr(thing, "read") and not is_frame(thing))


def columns_of(frame: Any) -> Columns:
    if repeated := [name for name, count in Counter(map(str, frame.columns)).items() if count > 1]:
        raise BadArgument(f"The data frame has more than one column named {repeated[0]!r}.")
    return Columns({str(name): frame[name] for name in frame.columns})


def body(fields: Mapping[str, Any], table: Any = None, model: Any = None, check: Any = None) -> Json:
    """Return httpx's arguments: JSON, which keeps the types of labels, or a form if there is a file."""
    given = {name: _plain(value) for name, value in fields.items() if value is not None}
    table = columns_of(table) if is_frame(table) else table
    if isinstance(table, Columns) and len(next(iter(table.values()), ())) >= _FEWEST_PACKED_ROWS:
        table = _pack(table)
    tables = {"data": table, "check": check}
    parts = {name: one if is_file(one) else as_rows(one) for name, one in tables.items() if one is not None}
    parts |= {} if model is None else {"model": model}
    if not any(map(is_file, parts.values())):
        return {"json": given | {"rows" if name == "data" else name: part for name, part in parts.items()}}
    form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
    return {"data": form, "files": {name: (name, _content(part)) for name, part in parts.items()}}


def _content(part: Any) -> bytes:
    if isinstance(part, str | os.PathLike):
        return Path(part).read_bytes()
    if isinstance(part, bytes):
        return part
    content: str | bytes = part.read() if is_file(part) else json.dumps(part)
    return content.encode() if isinstance(content, str) else content


def _pack(table: Columns) -> bytes:
    """Write a table in the service's binary form: a line of JSON, and then a block for each column.

    A block holds either doubles, or each cell's index in the column's `values`.
    """
    columns, blocks = [], []
    for name, column in table.items():
        values, block = None, _doubles(column)
        if block is None:
            values, block = _indexed(name, _cells(column))
        columns.append({"name": name, "values": values})
        blocks.append(block)
    header = json.dumps({"rows": len(column), "columns": columns}).encode()
    return b"".join([_PACKED_SIGNATURE, header, b"\n", *blocks])


def _doubles(column: Any) -> bytes | None:
    """Return None unless the cells are numbers that doubles hold exactly."""
    if find_spec("numpy") is None:  # polars works without it
        return None
    cells = column.to_numpy() if hasattr(column, "to_numpy") else column
    if cells.dtype.kind not in "iuf":
        return None
    numbers = cells.astype("<f8")
    return None if (abs(numbers) >= _EXACT).any() else bytes(numbers.tobytes())


def _indexed(name: str, cells: list[Any]) -> tuple[list[Value | None], bytes]:
    """Return a column's values, and each cell's index among them."""
    kinds = set(map(type, cells))
    # Text is usually repeated. Cells of mixed types are not merged, because True == 1 in Python.
    if kinds <= {str, float, type(None)} or kinds <= {bool, type(None)}:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        distinct, indices = list(places), list(map(places.__getitem__, cells))
    else:
        distinct, indices = cells, list(range(len(cells)))
    values: list[Value | None] = []
    try:
        for cell in distinct:
            values.append(_scalar(cell))
    except BadArgument as error:
        raise BadArgument(f"Column {name!r}, row {indices.index(len(values)) + 1}: {error}") from None
    return values, struct.pack(f"<{len(indices)}I", *indices)


def _cells(column: Any) -> list[Any]:
    return list(column.to_list() if hasattr(column, "to_list") else column)


def as_rows(table: Any) -> list[Json]:
    table = columns_of(table) if is_frame(table) else table
    if isinstance(table, Columns):
        lines = zip(*map(_cells, table.values()), strict=True)
        table = [dict(zip(table, cells, strict=True)) for cells in lines]
    rows: list[Json] = []
    for row in table:
        if not isinstance(row, Mapping):
            raise BadArgument(
                "Columns match by name, so a table must be a file, a data frame, "
                "or a list with a dictionary for each row."
            )
        rows.append({})
        for name, cell in row.items():
            try:
                rows[-1][str(name)] = _scalar(cell)
            except BadArgument as error:
                raise BadArgument(f"Column {name!r}, row {len(rows)}: {error}") from None
    return rows


def _plain(value: Any) -> Any:
    """Convert an option to JSON's types: lists, and objects whose keys are text."""
    if isinstance(value, Mapping):
        keys = (key if isinstance(key, str) else json.dumps(_scalar(key)) for key in value)
        return dict(zip(keys, map(_plain, value.values()), strict=True))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return _scalar(value)


def _scalar(cell: Any) -> Value | None:
    if cell is None or isinstance(cell, str | int):
        return cell
    if isinstance(cell, float | decimal.Decimal):
        if math.isinf(cell):
            raise BadArgument("an infinite number cannot be sent. Use None for a missing value.")
        return None if math.isnan(cell) else float(cell)
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):  # With its unit, since a spreadsheet's are read as hours.
        return f"{cell.total_seconds() / 86_400} days"
    if getattr(cell, "shape", None) == () and (kind := cell.dtype.kind) in "biufmM":  # a NumPy scalar
        return _scalar((cell.astype(f"{kind}8[us]") if kind in "mM" else cell).item())
    raise BadArgument(f"a {type(cell).__name__} is not text, a number, a boolean, a date or a duration.")
