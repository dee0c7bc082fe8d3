"""Make a surrogate of a fitted object, by asking it about rows that are made up from a sample.

Made-up rows stay close to real ones, so neither kind leaves the caller's machine.
"""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np

from treegraft_models.columns import name_inputs
from treegraft_models.documents import Cell, Json
from treegraft_models.errors import ModelError
from treegraft_models.fitted import as_table, is_survival
from treegraft_models.fitted import predict as predict_numbers
from treegraft_models.readers.regressions import result_classes
from treegraft_models.readers.scikit.objects import as_cell, classes_of
from treegraft_models.surrogate import Examples, Feature, common_categories, fit_surrogate, hold_out

_BATCH, _MOST_ROWS, _MOST_CELLS = 5000, 60_000, 2_000_000
_MOST_SECONDS = 20  # How long a slow model is asked for predictions.
_PROBED_ROWS = 1000
_FEW_VALUES = 10  # A column with no more takes only the values that it has.
_DAY_ZERO = np.datetime64("1899-12-30")  # The service counts dates from it.


def imitate(fitted: Any, sample: Any, names: Sequence[str] | None, classes: Sequence[Cell] | None) -> Json:
    """`classes` names the outputs of an object that does not, such as a function."""
    classes = classes_of(fitted) or result_classes(fitted) or classes
    if isinstance(sample, Sequence) and sample and isinstance(sample[0], Mapping):
        sample = as_table({name: [row.get(name) for row in sample] for name in sample[0]}, framed=True)
    if hasattr(sample, "columns"):  # It may have more columns than the model takes.
        own = list(getattr(fitted, "feature_names_in_", ()))
        sample = sample[own] if own and set(own) <= set(sample.columns) else sample
        sample = sample if names else _without_unused(fitted, sample, classes)
    table, random = _Sample(sample), np.random.default_rng(0)
    learning, held = hold_out(table.size)

    def ask(columns: list[Any]) -> Examples:
        try:
            y = _predict(fitted, table.rebuild(columns), classes)
        except Exception as error:
            raise ModelError(f"The model cannot predict rows like those in `sample`: {error}") from error
        return Examples(table.encode(columns), y).take(np.isfinite(y).all(axis=1))

    held_out = ask([column[held[:_BATCH]] for column in table.columns])
    outputs = held_out.y.shape[1]
    if outputs > 1 and not np.allclose(held_out.y.sum(axis=1), 1, atol=1e-3):
        raise ModelError("The model's outputs are neither one number nor the probabilities of classes.")
    wanted = min(_MOST_CELLS / len(table.columns) / max(outputs - 1, 1), _MOST_ROWS)
    started = time.monotonic()
    tuning, *batches = (ask(table.made_up(learning, random)) for _ in range(2))
    while len(batches) * _BATCH < wanted and time.monotonic() - started < _MOST_SECONDS:
        batches.append(ask(table.made_up(learning, random)))
    training = Examples(*map(np.concatenate, zip(*batches, strict=True)))
    features = zip(name_inputs(table.names, names, len(table.columns)), table.categories, strict=True)
    named = None if outputs == 1 else classes or list(range(outputs))
    return fit_surrogate(
        list[Feature](features), named, training, tuning, held_out, table.size, is_survival(fitted)
    )


def _without_unused(fitted: Any, frame: Any, classes: Sequence[Cell] | None) -> Any:
    """Drop each column without which the model predicts the same, such as a label or people's names."""
    kept, rows = list(frame.columns), frame.head(_PROBED_ROWS)
    with suppress(Exception):  # `imitate` says why a model cannot predict.
        expected = _predict(fitted, rows, classes)
        for column in list(kept):
            others = [other for other in kept if other != column]
            with suppress(Exception):
                if np.allclose(_predict(fitted, rows[others], classes), expected, 1e-12, 0, equal_nan=True):
                    kept = others
    return frame[kept]


def _predict(fitted: Any, table: Any, classes: Sequence[Cell] | None) -> Any:
    """A classifier that gives no probabilities is taken to be sure of its labels."""
    if classes and hasattr(fitted, "classes_") and not hasattr(fitted, "predict_proba"):
        labels = np.ravel(fitted.predict(table))
        return np.array([[label == one for one in classes] for label in labels], float)
    found = predict_numbers(fitted, table)
    return np.column_stack([1 - found, found]) if classes and found.shape[1] == 1 else found


class _Sample:
    """A pandas or polars data frame, or an array, held as its columns."""

    def __init__(self, sample: Any) -> None:
        self.frame = sample if hasattr(sample, "columns") else None
        self.keys = list(getattr(sample, "columns", ()))
        self.names = list(map(str, self.keys)) or None
        if self.frame is None:
            self.columns = list(np.asarray(sample.toarray() if hasattr(sample, "toarray") else sample).T)
        else:
            self.columns = [sample[key].to_numpy() for key in self.keys]
        if not self.columns or np.ndim(self.columns[0]) != 1:
            raise ModelError("`sample` must be a table: a data frame, or an array with a row for each case.")
        self.size = len(self.columns[0])
        self.categories = [self._categories(place) for place in range(len(self.columns))]

    def _categories(self, place: int) -> list[Cell] | None:
        column = self.columns[place]
        kind = "" if self.frame is None else str(self.frame[self.keys[place]].dtype)
        declared = kind.lower().startswith(("categor", "enum"))
        if column.dtype.kind == "M" or (column.dtype.kind in "iuf" and not declared):
            return None
        if any(isinstance(cell, date) for cell in column):
            raise ModelError("`sample` has dates as Python objects. Give their column a type of dates.")
        cells = [as_cell(cell) for cell in column]
        if not declared and all(type(cell) in (int, float) or cell is None for cell in cells):
            return None
        listed = list(dict.fromkeys(cell for cell in cells if cell not in (None, "")))
        codes = {cell: code for code, cell in enumerate(listed)}
        return [listed[code] for code in common_categories(np.array([codes.get(cell, -1) for cell in cells]))]

    def made_up(self, rows: Any, random: np.random.Generator) -> list[Any]:
        """Mix real rows: each takes up to half its cells from another, and its numbers move a little."""
        own, donor, start, end = random.choice(rows, (4, _BATCH))
        rate, stride = random.random((2, _BATCH)) / 2
        columns = []
        for column, categories in zip(self.columns, self.categories, strict=True):
            cells = column[np.where(random.random(_BATCH) < rate, donor, own)]
            if categories is None and column.dtype.kind in "iuf" and len(np.unique(column)) > _FEW_VALUES:
                numbers = column.astype(float)
                moved = cells + stride * np.nan_to_num(numbers[end] - numbers[start])
                moved = moved.clip(np.nanmin(numbers), np.nanmax(numbers))
                cells = (moved if (numbers % 1 > 0).any() else moved.round()).astype(column.dtype)
            columns.append(cells)
        return columns

    def rebuild(self, columns: list[Any]) -> Any:
        """The columns, as a table of the sample's own kind."""
        if self.frame is None:
            return np.column_stack(columns)
        cells = dict(zip(self.keys, columns, strict=True))
        if hasattr(self.frame, "astype"):
            return type(self.frame)(cells).astype(self.frame.dtypes[self.keys])
        lists = {
            key: list(map(as_cell, own)) if own.dtype.kind in "Of" else own for key, own in cells.items()
        }
        return type(self.frame)(lists).cast({key: self.frame.schema[key] for key in self.keys})

    def encode(self, columns: list[Any]) -> Any:
        """The columns as numbers, with codes for categories, and NaN for a missing value."""
        encoded = []
        for column, categories in zip(columns, self.categories, strict=True):
            if categories is not None:
                codes = {category: code for code, category in enumerate(categories)}
                column = [codes.get(cell, math.nan) for cell in column.tolist()]
            elif column.dtype.kind == "M":
                column = (column - _DAY_ZERO) / np.timedelta64(1, "D")
            elif column.dtype == object:
                column = list(map(as_cell, column))
            encoded.append(np.array(column, float))
        return np.column_stack(encoded)
