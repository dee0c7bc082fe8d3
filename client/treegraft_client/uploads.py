"""Data frames, rows, files and models as request bodies."""

import datetime
import decimal
import json
import math
import os
import struct
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, Literal, Protocol, TypedDict, cast

from treegraft_client.answers import Json, Value
from treegraft_client.errors import BadArgument


class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


File = str | os.PathLike[str] | bytes | IO[bytes] | IO[str]
"""A path, a file's content, or an open file."""

Table = File | Frame | Iterable[Mapping[str, Any]]


_PACKED_ROWS = 50  # Fewer go as JSON, which the service answers soonest.
_PACKED_SIGNATURE = b"\x89Treegraft frame 1\n"
_EXACT = 2**53  # A double holds every whole number below this.


class TableOptions(TypedDict, total=False):
    """How the service is to read a table."""

    categorical: Sequence[str] | None
    ignore: Sequence[str] | None
    id: str | None
    group: str | None
    site: str | None
    columns: Sequence[str] | None
    rename: Mapping[str, str] | None
    label_map: Mapping[Any, Value | None] | None
    value_map: Mapping[str, Mapping[Any, Value | None]] | None
    missing_values: Sequence[Value] | Mapping[str, Sequence[Value]] | None
    units: Mapping[str, Mapping[str, float]] | None
    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy"] | None
    dates: Sequence[str] | None
    sheet: str | None
    encoding: str | None
    extrapolate: bool | None


def is_file(thing: object) -> bool:
    # A data frame answers to the name of any of its columns, so ask its class.
    return isinstance(thing, str | os.PathLike | bytes) or (
        hasattr(thing, "read") and not hasattr(type(thing), "columns")
    )


def body(
    fields: Mapping[str, Any], table: Table | None = None, model: Any = None, check: Table | None = None
) -> dict[str, Any]:
    """httpx's arguments: JSON, which keeps the types of labels, or a form if there is a file to send."""
    given = {name: _plain(value) for name, value in fields.items() if value is not None}
    if hasattr(table, "columns") and len(cast(Any, table)) >= _PACKED_ROWS:
        table = _packed(table)
    tables = {"data": table, "check": check}
    parts = {name: one if is_file(one) else as_rows(one) for name, one in tables.items() if one is not None}
    parts |= {} if model is None else {"model": model}
    if not any(map(is_file, parts.values())):
        return {"json": given | {"rows" if name == "data" else name: part for name, part in parts.items()}}
    files = {
        name: _content(part) if is_file(part) else json.dumps(part).encode() for name, part in parts.items()
    }
    form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in given.items()}
    return {"data": form, "files": {name: (name, content) for name, content in files.items()}}


def _content(file: Any) -> bytes:
    if isinstance(file, str | os.PathLike):
        return Path(file).read_bytes()
    content: str | bytes = file if isinstance(file, bytes) else file.read()
    return content.encode() if isinstance(content, str) else content


def _packed(frame: Any) -> bytes:
    """A data frame column by column, in the binary form that the service reads as it does JSON rows."""
    columns, blocks = [], []
    has_numpy = find_spec("numpy") is not None  # polars does without
    for name, series in _columns(frame).items():
        block = _doubles(series.to_numpy()) if has_numpy else None
        values, block = (None, block) if block else _indexed(name, series.to_list())
        columns.append({"name": name, "values": values})
        blocks.append(block)
    header = json.dumps({"rows": len(frame), "columns": columns}).encode()
    return b"".join([_PACKED_SIGNATURE, header, b"\n", *blocks])


def _doubles(cells: Any) -> bytes | None:
    """None unless the cells are numbers that doubles hold exactly."""
    if cells.dtype.kind not in "iuf":
        return None
    numbers = cells.astype("<f8")
    return None if (abs(numbers) >= _EXACT).any() else bytes(numbers.tobytes())


def _indexed(name: str, cells: list[Any]) -> tuple[list[Value | None], bytes]:
    """A column's values, and each cell's index among them."""
    kinds = set(map(type, cells))
    # Text is usually repeated. Cells of mixed types stay apart, since Python takes True for 1.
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


def _columns(frame: Any) -> dict[str, Any]:
    names = [str(name) for name in frame.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BadArgument(f"The data frame has more than one column named {repeated[0]!r}.")
    return {str(name): frame[name] for name in frame.columns}


def as_rows(table: Any) -> list[Json]:
    if hasattr(table, "columns"):
        columns = {name: series.to_list() for name, series in _columns(table).items()}
        table = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    rows = []
    for number, row in enumerate(table, 1):
        if not isinstance(row, Mapping):
            raise BadArgument(
                "A table is a file, a data frame, or a list with a dictionary for each row, "
                "since columns match by name."
            )
        cells = {}
        for name, cell in row.items():
            try:
                cells[str(name)] = _scalar(cell)
            except BadArgument as error:
                raise BadArgument(f"Column {name!r}, row {number}: {error}") from None
        rows.append(cells)
    return rows


def _plain(value: Any) -> Any:
    """An option as JSON has it: with lists, and with text for keys."""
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
    if getattr(cell, "shape", None) == () and cell.dtype.kind in "biufM":  # one of numpy's scalars
        return _scalar((cell.astype("datetime64[us]") if cell.dtype.kind == "M" else cell).item())
    raise BadArgument(f"a {type(cell).__name__} is not text, a number, a boolean or a date.")
