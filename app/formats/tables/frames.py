"""A data frame as the Python client packs it, which costs neither side any parsing of numbers.

After `SIGNATURE` comes a line of JSON, {"rows": n, "columns": [{"name": ..., "values": ...}]}, and then each
column's n cells. They are little-endian: doubles if `values` is null, and otherwise 32-bit indices into it.
It reads exactly as the same rows would in JSON.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, PositiveInt, ValidationError

from app.formats.json import parse_json
from app.formats.limits import Limits
from app.formats.tables.cells import Column, Distinct, Sheet
from core.errors import InputError

SIGNATURE = b"\x89Treegraft frame 1\n"

_DAMAGED = "The packed data frame is damaged."


class _Column(BaseModel):
    name: str
    values: list[Any] | None


class _Header(BaseModel):
    rows: PositiveInt
    columns: list[_Column]


def open_frame(data: bytes, limits: Limits) -> Sheet:
    first = data.find(b"\n", len(SIGNATURE)) + 1
    try:
        header = _Header.model_validate(parse_json(data[len(SIGNATURE) : first], limits))
    except ValidationError:
        raise InputError(_DAMAGED) from None
    rows, columns = header.rows, header.columns
    limits.check("rows", rows)
    limits.check("columns", len(columns))
    limits.check("cells", rows * len(columns))
    starts = list(accumulate((rows * (8 if c.values is None else 4) for c in columns), initial=first))
    if starts[-1] != len(data) or not columns:
        raise InputError(_DAMAGED)

    def column(index: int) -> Column:
        if (values := columns[index].values) is None:
            return Column(pa.array(np.frombuffer(data, "<f8", rows, starts[index]).copy(), from_pandas=True))
        return _indexed(values, np.frombuffer(data, "<u4", rows, starts[index]), limits)

    return Sheet([column.name for column in columns], rows, column)


def _indexed(values: list[Any], indices: Any, limits: Limits) -> Column:
    if indices.max() >= len(values) or not (counts := np.bincount(indices, minlength=len(values))).all():
        raise InputError(_DAMAGED)
    limits.check("unpacked_bytes", int(counts @ [len(str(value)) for value in values]))
    distinct = Column(values).distinct
    column = Column(np.array(values, object)[indices].tolist())
    column.distinct = Distinct(distinct.values, distinct.codes[indices])  # which spares a pass over the cells
    return column
