"""Reading tables, in four steps that every route shares.

1. `files.py` opens any format as a `Sheet` of named columns.
2. `matching.py` picks the features, and the columns that have a role: the label, the id and so on.
3. `columns.py` infers the type of each column that the `Plan` does not know yet.
4. `columns.py`, `categories.py` and `labels.py` convert the cells by the plan.

`training.py` stores what it infers in the plan. `reader.py` only applies a plan, to rows to predict.
"""

from app.formats.tables.files import Data
from app.formats.tables.plan import Plan
from app.formats.tables.reader import Batch, RowReader
from app.formats.tables.training import (
    EarlierRows,
    Table,
    append_labels,
    append_rows,
    read_groups,
    read_training,
)

__all__ = [
    "Batch",
    "Data",
    "EarlierRows",
    "Plan",
    "RowReader",
    "Table",
    "append_labels",
    "append_rows",
    "read_groups",
    "read_training",
]
