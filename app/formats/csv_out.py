"""Write responses as CSV."""

import csv
import io
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import orjson

from core.data.schema import Value
from core.numerics.arrays import Floats

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def write_csv(header: Sequence[Value], columns: Sequence[Floats | Sequence[Value | None]]) -> bytes:
    """Write UTF-8. NaN is empty, and text that a spreadsheet would run as a formula gets an apostrophe."""
    stream, cell = io.StringIO(), lru_cache(typed=True)(_cell)
    writer = csv.writer(stream)
    writer.writerow(map(cell, header))
    written = (_numbers(c) if isinstance(c, np.ndarray) else map(cell, c) for c in columns)
    writer.writerows(zip(*written, strict=True))
    return stream.getvalue().encode()


def _numbers(column: Floats) -> list[str]:
    """Write numbers as in JSON. orjson does it twenty times as fast as `repr`."""
    text = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[1:-1].replace("null", "").split(",")


def _cell(value: Value | None) -> Value | None:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    return str(value).lower() if isinstance(value, bool) else value
