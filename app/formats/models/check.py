"""Make sure that a model was read rightly: settle what its file leaves open, and compare it with `check`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.formats.models.options import apply_options, by_feature
from app.formats.models.read import OTHER_WAY_IN
from app.formats.options import TableOptions
from app.formats.tables import Data, RowReader
from app.platform.limits import Limits
from core.data.schema import Feature, Value, listed, unmatched, value_key
from core.errors import InputError
from core.notice import Notice
from core.numerics.arrays import Floats
from core.sources.model import SourceModel
from core.sources.ranks import as_sum, only_ranks

OPEN_QUESTIONS = ("zeros_were_missing", "categories_by_position")
"""The codes by which a reader says that a file is ambiguous. These are never shown as warnings."""

TOLERANCE = 1e-4  # Of the difference, which is relative for predictions above 1.
_HORIZON = "prediction_horizon"
_MOST_HORIZONS = 100
_ANY = 1e300  # A range that every number lies in.


def settle_questions(
    model: SourceModel, notices: list[Notice], options: TableOptions
) -> tuple[SourceModel, TableOptions]:
    """Refuse an ambiguous XGBoost file, unless the options say what it means.

    Returns the model with every position that `value_map` names, and the options for reading `check`.
    """
    sparse, positional = (
        [notice.values["feature"] for notice in notices if notice.code == code] for code in OPEN_QUESTIONS
    )
    if sparse and options.missing_values is None:
        raise InputError(
            f"The model's splits on {listed(sparse)} show that it was fitted on a sparse matrix, where "
            "XGBoost takes a zero for a missing value. Its file does not say so: send `missing_values=0`, or "
            "`missing_values=[]` if zeros were real values."
        )
    features, value_map = list(model.features), {}
    named, coded = (by_feature(features, options, o) for o in (options.value_map, options.categorical))
    for column in by_feature(features, TableOptions(), positional):
        feature = features[column]
        if column not in named | coded:
            raise InputError(
                f"The file has the categories of {listed(positional)} only as positions, counted from 0. "
                f'Name them with `value_map`, as in {{"{feature.name}": {{"0": "east", "1": "north"}}}}. '
                "If those numbers are the categories themselves, list the columns in `categorical`."
            )
        if column in named:  # The file lists no position past the last that a split names.
            value_map[feature.name] = named[column]
            later = (int(key) for key in unmatched(named[column], feature.categories) if key.isdecimal())
            features[column] = replace(feature, categories=(*feature.categories, *later))
    settled = TableOptions(value_map=value_map, decimal=options.decimal, encoding=options.encoding)
    return model.under(tuple(features)), settled


def check_model(
    model: SourceModel, table: Data, options: TableOptions, limits: Limits, own_classes: Sequence[Value]
) -> dict[str, Any]:
    """Return `rows` and `largest_difference`, or refuse. The table may name classes as `own_classes` does."""
    model = apply_options(model, options)
    used = model.used_features.tolist() or [0]
    outputs = _output_columns(model, own_classes)
    numbers = [*outputs, _HORIZON] if model.baseline else list(outputs)
    columns = [*(model.features[index] for index in used), *(Feature(name, "number") for name in numbers)]
    unbounded = [replace(f, min=-_ANY, max=_ANY) if f.type == "number" else f for f in columns]
    reader = RowReader(unbounded, options, limits, optional=numbers)
    try:
        cells = reader.read(table, extrapolate=True).x
    except InputError as error:
        raise type(error)(f"In `check`: {error}") from None
    expected = cells[:, len(used) : len(used) + len(outputs)]
    compared = ~np.isnan(expected)
    if not compared.any():
        raise InputError(f"`check` needs the original model's predictions, as {listed(list(outputs))}.")

    limits.check("cells", len(cells) * len(model.features))
    x = np.full((len(cells), len(model.features)), np.nan)
    x[:, used] = cells[:, : len(used)]
    found = _predict(model, x, cells[:, -1])[:, list(outputs.values())]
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


def _predict(model: SourceModel, x: Floats, horizons: Floats) -> Floats:
    """A Cox model gives each row's risk by its `horizons`, which default to a baseline's only time."""
    if not model.baseline:
        return (as_sum(model) if only_ranks(model) else model).predict(x)
    if len(model.baseline.times) == 1:
        horizons = np.nan_to_num(horizons, nan=model.baseline.times[0])
    if not (horizons > 0).all() or len(distinct := np.unique(horizons)) > _MOST_HORIZONS:
        raise InputError(
            f"For a Cox model, `check` needs the column {_HORIZON!r}: the time by which each row's risk is "
            f"given. It may have up to {_MOST_HORIZONS} different values, all above 0."
        )
    found = np.empty((len(x), 2))
    for horizon in distinct.tolist():
        found[horizons == horizon] = model.at(horizon).predict(x[horizons == horizon])
    return found


def _output_columns(model: SourceModel, own_classes: Sequence[Value]) -> dict[str, int]:
    """Each name that a column of predictions may have, and its output."""
    if not model.classes or only_ranks(model):
        return {"prediction": 0}
    columns: dict[str, int] = {}
    for spell in (value_key, lambda value: value_key(value) if isinstance(value, bool) else str(value)):
        for output, value in (*enumerate(model.classes), *enumerate(own_classes)):
            columns.setdefault(f"probability_{spell(value)}", output)
    return columns
