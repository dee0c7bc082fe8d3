"""Short ways to read a table and to look at the result."""

import io
import math
from dataclasses import replace

import numpy as np
import openpyxl

from app.formats.options import TableOptions
from app.formats.tables import EarlierRows, Plan, RowReader, append_rows, read_training
from app.formats.warnings import sentences
from app.platform.limits import Limits
from core.data.ranges import count_distinct

LIMITS = Limits()


def train(data, label="y", limits=LIMITS, known=(), target="classes", **options):
    data = data.encode() if isinstance(data, str) else data
    table = read_training(data, label, TableOptions(**options), limits, known=known, target=target)
    return worded(replace(table, options=with_totals(table.options, table.rows)))


def with_totals(plan, rows):
    """What a task records of its columns."""
    cells = dict(zip([feature.name for feature in rows.features], rows.x.T, strict=True))
    gaps = {name: float(np.isnan(line).mean()) for name, line in cells.items()}
    longest = np.nanmax(abs(rows.y), initial=0) if rows.target.kind == "event" else 0
    return plan.with_findings(
        rows=len(rows),
        follow_up=longest,
        gaps=gaps,
        distinct={name: int(count_distinct(line)) for name, line in cells.items()},
    )


def worded(table):
    return replace(table, warnings=sentences(table.warnings))


def stored(table, **request):
    """The plan as it comes back from storage, with a request's options."""
    return Plan(**table.options.model_dump(exclude_none=True)).with_request(TableOptions(**request))


def earlier(rows):
    known = rows.labelled().y
    ends = (known.min(), known.max()) if len(known) and not rows.classes else ()
    return EarlierRows(rows.features, rows.target, len(rows), len(known), *ends)


def append(table, data, label="y", extrapolate=False, **request):
    """Gives the table's rows followed by the new ones."""
    data = data.encode() if isinstance(data, str) else data
    plan = stored(table, **request)
    added = append_rows(earlier(table.rows), data, label, plan, LIMITS, extrapolate=extrapolate)
    old, new = table.rows.under(added.rows.features, added.rows.target), added.rows
    both = replace(new, x=np.vstack([old.x, new.x]), y=np.append(old.y, new.y))
    return worded(replace(added, rows=both.trimmed()))


class Reader:
    """Gives what was read, and its warnings as sentences."""

    def __init__(self, features, plan):
        self.reader = RowReader(features, plan, LIMITS)

    def read(self, data, **options):
        batch = self.reader.read(data.encode() if isinstance(data, str) else data, **options)
        return batch.x, sentences(batch.warnings)

    def read_labelled(self, data, label, target, **options):
        batch = self.reader.read_labelled(data, label, target, **options)
        return batch.rows, sentences(batch.warnings)


def reader(table, **request):
    return Reader(table.rows.features, stored(table, **request))


def column_file(cells, separator="\t"):
    return f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)


def plain(x):
    return [[None if math.isnan(cell) else cell for cell in row] for row in x.tolist()]


def columns(rows):
    """Each column's values, by name."""
    return {
        feature.name: [
            feature.categories[int(cell)] if cell is not None and feature.type == "category" else cell
            for cell in cells
        ]
        for feature, cells in zip(rows.features, plain(rows.x.T), strict=True)
    }


def labels(rows):
    return [None if index < 0 else rows.classes[index] for index in rows.y]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet(frame, **options):
    frame.write_parquet(stream := io.BytesIO(), **options)
    return stream.getvalue()
