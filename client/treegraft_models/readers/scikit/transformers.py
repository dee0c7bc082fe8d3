"""What each of scikit-learn's transformers does to the columns."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any

from treegraft_models import steps
from treegraft_models.columns import Column
from treegraft_models.documents import Cell
from treegraft_models.errors import ModelError
from treegraft_models.readers.scikit.objects import as_cell, as_cells, class_name, class_path
from treegraft_models.readers.scikit.selectors import SELECTORS, support

_PIPELINES = ("Pipeline", "imblearn.pipeline.Pipeline")
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
_SAMPLERS = tuple(
    f"imblearn.{name}" for name in ("over_sampling.", "under_sampling.", "combine.", "base.FunctionSampler")
)


def flatten(name: str, step: Any) -> list[tuple[str, Any]]:
    """The steps that act in predicting, out of any nesting of pipelines, searches and frozen estimators."""
    kind = class_name(step)
    if kind in _PIPELINES:
        return [found for inner in step.steps for found in flatten(*inner)]
    if kind == "FrozenEstimator":
        return flatten(name, step.estimator)
    if kind.startswith("sksurv.metrics."):  # It changes only how a search scores the estimator.
        return flatten(name, step.estimator_)
    if kind in _SEARCHES:
        if not hasattr(step, "best_estimator_"):
            raise ModelError(f"The {kind} is not fitted, or was fitted with refit=False.")
        return flatten(name, step.best_estimator_)
    idle = step is None or step == "passthrough" or (kind == "FunctionTransformer" and step.func is None)
    return [] if idle or class_path(step).startswith(_SAMPLERS) else [(name, step)]


def check_step(name: str, step: Any) -> None:
    kind = class_name(step)
    if kind != "ColumnTransformer" and kind not in _TRANSFORMS:
        known = ", ".join(known for known in _TRANSFORMS if known not in SELECTORS)
        raise ModelError(
            f"The step {name!r} ({kind}) cannot be read exactly. "
            f"These can: ColumnTransformer, {known}, and feature selectors."
        )


def transform(
    listed: list[tuple[str, Any]], columns: list[Column], sparse: bool = False
) -> tuple[list[Column], bool]:
    """The columns after the steps, and whether they then are a sparse matrix."""
    for name, step in listed:
        check_step(name, step)
        kind = class_name(step)
        if kind == "ColumnTransformer":
            columns, sparse = list(_column_transformer(step, columns)), step.sparse_output_
            continue
        columns = list(_TRANSFORMS[kind](step, columns, sparse))
        if kind == "OneHotEncoder":
            sparse = step.sparse_output if hasattr(step, "sparse_output") else step.sparse
    return columns, sparse


def _column_transformer(step: Any, columns: list[Column]) -> Iterator[Column]:
    inputs, weights = step._transformer_to_input_indices, step.transformer_weights or {}
    for name, transformer, _ in step.transformers_:
        if transformer == "drop" or len(inputs[name]) == 0:
            continue
        for column in transform(flatten(name, transformer), [columns[i] for i in inputs[name]])[0]:
            yield steps.calculate("*", column, float(weights[name])) if name in weights else column


def _each(make: Callable[[Column, float], Column], columns: list[Column], numbers: Any) -> list[Column]:
    return [make(column, number) for column, number in zip(columns, numbers.tolist(), strict=True)]


def _rescale(columns: list[Column], centres: Any, scales: Any, sparse: bool) -> list[Column]:
    if centres is not None:
        columns = _each(steps.center, columns, centres)
    if scales is None:
        return columns
    # A sparse matrix is multiplied by the reciprocal, which rounds differently.
    return _each(partial(steps.calculate, "*" if sparse else "/"), columns, 1 / scales if sparse else scales)


def _standard_scaler(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    return _rescale(columns, step.mean_ if step.with_mean else None, step.scale_, sparse)


def _max_abs_scaler(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    columns = _rescale(columns, None, step.scale_, sparse)
    return [steps.clip(column, -1.0, 1.0) for column in columns] if getattr(step, "clip", False) else columns


def _min_max_scaler(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    columns = _each(partial(steps.calculate, "*"), columns, step.scale_)
    columns = _each(partial(steps.calculate, "+"), columns, step.min_)
    low, high = map(float, step.feature_range)
    return [steps.clip(column, low, high) for column in columns] if step.clip else columns


def _marked(step: Any, column: Column) -> Column:
    """The column, missing where it holds what the step takes for a missing value."""
    if column.input and column.verbatim and column.at(None) is None:
        column.input.blank = step.missing_values
    return steps.marked_missing(column, as_cell(step.missing_values))


def _simple_imputer(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    filled = [
        steps.fill(_marked(step, column), value)
        for column, value in zip(columns, as_cells(step.statistics_), strict=True)
        if value is not None or getattr(step, "keep_empty_features", False)
    ]
    return filled + _missing_indicator(step.indicator_, columns, sparse) if step.add_indicator else filled


def _missing_indicator(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    return [steps.is_missing(_marked(step, columns[index])) for index in step.features_.tolist()]


def _one_hot_encoder(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    dropped = getattr(step, "_drop_idx_after_grouping", step.drop_idx_)
    pools_unknown = step.handle_unknown in ("infrequent_if_exist", "warn")
    encoded = []
    for index, (column, keys, codes, infrequent) in enumerate(_encoder_inputs(step, columns)):
        outputs = steps.one_hot(column, keys, codes, infrequent if pools_unknown else None)
        if dropped is not None and dropped[index] is not None:
            del outputs[dropped[index]]
        encoded += outputs
    return encoded


def _ordinal_encoder(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    # An unknown category that scikit-learn would refuse goes the way of a missing value.
    unknown = as_cell(step.unknown_value) if step.handle_unknown == "use_encoded_value" else None
    missing = {int(index): int(place) for index, place in step._missing_indices.items()}
    encoded = []
    for index, (column, keys, codes, _) in enumerate(_encoder_inputs(step, columns)):
        table: dict[Cell, Cell] = dict(zip(keys, codes, strict=False))
        if index in missing:
            table[keys[missing[index]]] = as_cell(getattr(step, "encoded_missing_value", None))
        encoded.append(steps.encode(column, table, unknown, unknown))
    return encoded


def _encoder_inputs(
    step: Any, columns: list[Column]
) -> Iterator[tuple[Column, list[Cell], list[int], int | None]]:
    """Each column with its categories, their codes, and the code that the infrequent ones share."""
    pooled = getattr(step, "_infrequent_enabled", False)
    groups = step._default_to_infrequent_mappings if pooled else [None] * len(columns)
    for column, categories, group in zip(columns, step.categories_, groups, strict=True):
        keys = as_cells(categories)
        if None in keys and column.input and column.verbatim:
            # Missing values reached the encoder, as None does through an imputer that looks for NaN.
            column.input.blank = categories[keys.index(None)]
            column = steps.if_missing(column, None)
        codes = list(range(len(keys))) if group is None else group.tolist()
        if not 0 <= min(codes) <= max(codes) < len(keys):
            raise ModelError(f"The {class_name(step)} has more codes than categories.")
        yield column, keys, codes, None if group is None else max(codes)


def _survival_encoder(step: Any, columns: list[Column], sparse: bool) -> list[Column]:
    """scikit-survival's OneHotEncoder encodes categorical columns in place, without their first category."""
    encoded = []
    for name, column in zip(step.feature_names_in_, columns, strict=True):
        keys = as_cells(step.categories_[name]) if name in step.categories_ else None
        if keys is None or (len(keys) < 2 and not step.allow_drop):
            encoded.append(column)
        else:
            encoded += steps.one_hot(steps.pandas_category(column, keys), keys, range(len(keys)))[1:]
    return encoded


_TRANSFORMS: dict[str, Callable[[Any, list[Column], bool], list[Column]]] = {
    "SimpleImputer": _simple_imputer,
    "MissingIndicator": _missing_indicator,
    "StandardScaler": _standard_scaler,
    "MinMaxScaler": _min_max_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "RobustScaler": lambda step, columns, sparse: _rescale(columns, step.center_, step.scale_, sparse),
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": _ordinal_encoder,
    "sksurv.preprocessing.OneHotEncoder": _survival_encoder,
    **dict.fromkeys(SELECTORS, lambda step, columns, _: list(compress(columns, support(step, len(columns))))),
}
