"""Limits on the size of an upload, of what is stored, and of an answer."""

from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from app.platform.errors import TooLarge

Limit = Literal[
    "rows", "columns", "cells", "classes", "nodes", "terms", "nesting", "unpacked_bytes", "stored_bytes"
]

_UNITS = {
    "nesting": "levels of nesting",
    "unpacked_bytes": "bytes when unpacked",
    "stored_bytes": "bytes when stored",
}

READABLE_BYTES = 500 * 2**20
"""PostgreSQL sends a row as hexadecimal text of at most 1 GiB, so it cannot give back much more than this."""

CELL_BYTES = 20
"""The size of a number in JSON. This much text counts as one cell of a response."""


class Limits(BaseModel, frozen=True):
    """The limits, which are also settings. docs/settings.md says what each one counts."""

    max_rows: PositiveInt = 5_000_000
    max_columns: PositiveInt = 20_000
    max_cells: PositiveInt = 50_000_000
    max_classes: PositiveInt = 1_000
    max_nodes: PositiveInt = 2_000_000
    max_terms: PositiveInt = 200_000
    max_nesting: PositiveInt = 64
    max_unpacked_bytes: PositiveInt = 512 * 2**20
    max_stored_bytes: int = Field(default=480 * 2**20, gt=0, le=READABLE_BYTES)
    max_answer_cells: PositiveInt = 10_000_000

    def check(self, limit: Limit, count: int, subject: str = "The table") -> None:
        """Refuse a count that is past its limit."""
        most: int = getattr(self, f"max_{limit}")
        if count > most:
            unit = _UNITS.get(limit, limit)
            raise TooLarge(f"{subject} has more than {most:,} {unit} (TREEGRAFT_MAX_{limit.upper()}).")

    def check_stored(self, subject: str, *records: dict[str, Any]) -> None:
        """Refuse records whose files together are past the limit."""
        files = (value for record in records for value in record.values() if isinstance(value, bytes))
        self.check("stored_bytes", sum(map(len, files)), subject)

    def check_answer(self, rows: int, cells_per_row: int) -> None:
        """Refuse a response with too many cells, before it is computed."""
        if rows * cells_per_row > self.max_answer_cells:
            raise TooLarge(
                f"The answer would have more than {self.max_answer_cells:,} cells "
                "(TREEGRAFT_MAX_ANSWER_CELLS). "
                f"Send this model at most {self.max_answer_cells // cells_per_row:,} rows at a time."
            )

    def check_text(self, answer: object) -> None:
        """Refuse a response that repeats long texts too often, before writing it makes a copy of each."""
        self.check_characters(_characters(answer))

    def check_characters(self, count: int) -> None:
        if count > self.max_answer_cells * CELL_BYTES:
            raise TooLarge(
                f"The answer would have more than {self.max_answer_cells * CELL_BYTES:,} characters of names "
                "and categories (TREEGRAFT_MAX_ANSWER_CELLS)."
            )


def _characters(item: object) -> int:
    if isinstance(item, str):
        return len(item)
    if isinstance(item, list | tuple):
        return sum(map(_characters, item))
    if isinstance(item, dict):
        return sum(map(_characters, item.values()))
    return _characters(vars(item)) if hasattr(item, "__dict__") else 0
