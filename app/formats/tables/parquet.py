"""Parquet files."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import polars as pl

from app.formats.limits import Limits
from app.formats.tables.cells import (
    BLOCK_CELLS,
    EXACT,
    LITERAL,
    NO_WORD,
    PADDING,
    Block,
    Cells,
    Sheet,
    join_blocks,
    word_block,
)
from app.formats.tables.messages import quote
from app.formats.tables.parquet_size import check_size
from core.errors import InputError


def open_parquet(data: bytes, limits: Limits) -> Sheet:
    with _as_input_error():
        check_size(data, limits)
        schema = pl.read_parquet_schema(io.BytesIO(data))
    return Sheet(list(schema), partial(_read, data, list(schema.items()), limits))


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException):
        raise InputError("The Parquet file is damaged, and cannot be read.") from None


def _read(data: bytes, schema: list[tuple[str, pl.DataType]], limits: Limits, which: Sequence[int]) -> Cells:
    for name, kind in (schema[column] for column in which):
        if kind.is_nested():
            raise InputError(f"Column {quote(name)} holds lists or records. Leave it out with `ignore`.")
    with _as_input_error():
        frame = pl.read_parquet(io.BytesIO(data), columns=sorted(which))
        columns = [_simple(frame.get_column(schema[column][0])) for column in which]
        # A long text that is stored once may stand in every row.
        size = sum(
            int(column.str.len_bytes().cast(pl.Int64).sum())
            for column in columns
            if column.dtype == pl.String
        )
        limits.check("unpacked_bytes", size, "The Parquet file")
        cells = join_blocks(_blocks(columns), 1)
    shape = len(which), len(frame)
    return Cells(cells.numbers.reshape(shape).T.copy(), cells.codes.reshape(shape).T.copy(), cells.words)


def _simple(column: pl.Series) -> pl.Series:
    """As float64, or as words."""
    kind = column.dtype
    if kind == pl.Float32:  # By way of its shortest spelling, so that 0.1 stays 0.1.
        column = column.cast(pl.String)
    if kind.is_numeric():
        numbers = column.cast(pl.Float64)
        if not kind.is_integer() or not (np.abs(numbers.to_numpy()) >= EXACT).any():
            return numbers
    if kind.is_integer() or kind == pl.Boolean:
        return LITERAL + column.cast(pl.String)
    try:
        text = column.dt.to_string() if kind.is_temporal() else column.cast(pl.String)
    except pl.exceptions.ComputeError:
        raise InputError(
            f"Column {quote(column.name)} holds binary data. Leave it out with `ignore`."
        ) from None
    return text.str.strip_chars(PADDING)


def _blocks(columns: list[pl.Series]) -> Iterator[Block]:
    """Column after column."""
    for column in columns:
        if column.dtype == pl.String:
            for start in range(0, len(column), BLOCK_CELLS):
                text = column.slice(start, BLOCK_CELLS)
                yield word_block(np.full(len(text), np.nan), np.ones(len(text), dtype=bool), text)
        else:
            yield Block(
                column.to_numpy(), np.full(len(column), NO_WORD, dtype=np.int32), pl.Series(dtype=pl.String)
            )
