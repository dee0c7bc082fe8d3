"""Compare a model, as it was read, with its original's own predictions on the rows of a `check` table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.formats.limits import Limits
from app.formats.models.read import OTHER_WAY_IN
from app.formats.options import TableOptions
from app.formats.tables import Data, RowReader
from core.data.schema import Feature, Value, listed, value_key
from core.errors import InputError
from core.sources.model import SourceModel
from core.sources.ranks import as_sum, only_ranks

TOLERANCE = 1e-4
"""Of the difference, which is relative for predictions above 1."""

_ANY = 1e300  # A range that every number lies in.


def check_model(
    model: SourceModel, table: Data, options: TableOptions, limits: Limits, own_classes: Sequence[Value] = ()
) -> dict[str, Any]:
    """Return `rows` and `largest_difference`, or refuse. The table may name classes as `own_classes` does."""
    used = model.used_features.tolist() or [0]
    outputs = _output_columns(model, own_classes)
    columns = [*(model.features[index] for index in used), *(Feature(name, "number") for name in outputs)]
    reader = RowReader(list(map(_unbounded, columns)), options, limits, optional=outputs)
    try:
        cells = reader.read(table, extrapolate=True).x
    except InputError as error:
        raise type(error)(f"In `check`: {error}") from None
    expected = cells[:, len(used) :]
    compared = ~np.isnan(expected)
    if not compared.any():
        raise InputError(f"`check` needs the original model's predictions, as {listed(list(outputs))}.")

    limits.check("cells", len(cells) * len(model.features))
    x = np.full((len(cells), len(model.features)), np.nan)
    x[:, used] = cells[:, : len(used)]
    found = (as_sum(model) if only_ranks(model) else model).predict(x)[:, list(outputs.values())]
    differences = np.where(compared, np.abs(found - expected) / np.maximum(np.abs(expected), 1), 0)
    row, column = np.unravel_index(differences.argmax(), differences.shape)
    if (largest := float(differences[row, column])) > TOLERANCE:
        wrong = np.count_nonzero(differences.max(axis=1) > TOLERANCE)
        raise InputError(
            f"The model, as it was read, differs from `check` on {wrong:,} of {len(x):,} rows. The worst is "
            f"row {row + 1}, where {list(outputs)[column]!r} is {expected[row, column]:.6g}, but the source "
            f"would give {found[row, column]:.6g}. Its file may leave something out, such as "
            f"`missing_values`. {OTHER_WAY_IN}"
        )
    return {"rows": int(compared.any(axis=1).sum()), "largest_difference": largest}


def _output_columns(model: SourceModel, own_classes: Sequence[Value]) -> dict[str, int]:
    """Each name that a column of predictions may have, and its output."""
    if not model.classes or only_ranks(model):
        return {"prediction": 0}
    columns: dict[str, int] = {}
    for spell in (value_key, lambda value: value_key(value) if isinstance(value, bool) else str(value)):
        for output, value in (*enumerate(model.classes), *enumerate(own_classes)):
            columns.setdefault(f"probability_{spell(value)}", output)
    return columns


def _unbounded(feature: Feature) -> Feature:
    return replace(feature, min=-_ANY, max=_ANY) if feature.type == "number" else feature
