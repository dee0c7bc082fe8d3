"""Read tables. Every route takes the same three steps.

1. `files.open_table` opens any format as named columns of raw cells.
2. `matching` picks the features and the columns that have a role, such as the label or the id.
3. `inference.infer_plan` decides what the `Plan` leaves open, and `pipeline.read_table` converts the cells.

For rows that are stored, the inferred plan is stored with them. `reader` discards it after each request.
"""

from app.formats.tables.files import Data
from app.formats.tables.pipeline import EarlierRows, Table, append_rows, read_groups, read_training
from app.formats.tables.plan import Plan
from app.formats.tables.reader import Batch, RowReader

__all__ = [
    "Batch",
    "Data",
    "EarlierRows",
    "Plan",
    "RowReader",
    "Table",
    "append_rows",
    "read_groups",
    "read_training",
]
