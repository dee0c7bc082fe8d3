"""Give a source's model, or its stored rows, other names, classes, categories and units."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from app.formats.options import TableOptions
from core.data.rows import Rows
from core.data.schema import (
    UNMATCHED,
    Feature,
    Value,
    is_numeric,
    listed,
    match_names,
    match_values,
    number_key,
    recode,
    unmatched,
    value_key,
)
from core.data.target import Classes, Target, move_outputs
from core.errors import InputError
from core.notice import Notice, notice
from core.sources.cox import TIME
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from core.sources.recoding import Lookup, Recoding
from core.sources.spelling import restore_names
from core.sources.units import Conversion, convert_features, convert_quantity

ValueMap = Mapping[str, Value | None]
Entry = TypeVar("Entry")

OPEN_QUESTIONS = ("zeros_were_missing", "categories_by_position")
"""The codes by which a reader says that a file is ambiguous. These are never shown as warnings."""


def has_names(model: SourceModel) -> bool:
    """Readers call the inputs of a file that names none x0, x1 and so on."""
    return any(feature.name != f"x{place}" for place, feature in enumerate(model.features))


def name_inputs(model: SourceModel, columns: Sequence[str]) -> SourceModel:
    names = [name.strip() for name in columns]
    if len(names) != len(model.features):
        raise InputError(
            f"'columns' has {len(names)} names, and the model has {len(model.features)} inputs "
            f"({listed([feature.name for feature in model.features])}). Name every one, in order."
        )
    return model.under(_with_names(model.features, dict(enumerate(names))))


def name_classes(model: SourceModel, classes: Sequence[Value]) -> SourceModel:
    """Classes 0, 1 and so on take their names by number, and any others by position."""
    if not model.classes:
        raise InputError("The model predicts a quantity, so it takes no 'classes'.")
    if len(classes) != len(model.classes):
        raise InputError(
            f"'classes' has {len(classes)} names, and the model has {len(model.classes)} classes "
            f"({listed(model.classes)}). Name every one, in order."
        )
    _refuse_repeats("classes", [value_key(value) for value in classes])
    numbers = match_values(model.classes, range(len(classes))).tolist()
    if UNMATCHED in numbers and UNMATCHED not in match_values(model.classes, classes):
        return model  # it has these names already
    named = classes if UNMATCHED in numbers else [classes[number] for number in numbers]
    return model.under(model.features, Classes(tuple(named)))


def _refuse_repeats(kind: str, names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two {kind} of the model cannot both have the name {repeated[0]!r}.")


def apply_options(model: SourceModel, options: TableOptions, label: str | None = None) -> SourceModel:
    """Entries that name nothing in the model are ignored, since they may be for a table sent with it."""
    value_maps = _by_feature(model.features, options, options.value_map or {})
    units = _by_feature(model.features, options, options.units or {})
    coded = _by_feature(model.features, options, dict.fromkeys(options.categorical or ()))
    if options.rename:
        model = model.under(_renamed(model.features, options.rename))
    if options.label_map and model.target.kind != "event":
        model = _map_classes(model, options.label_map)
    if lookups := {f: _lookup(model.features[f], mapping) for f, mapping in value_maps.items() if mapping}:
        model = Recoding(lookups, len(model.features))(model)
    if coded:
        numbers = [column for column in coded if model.features[column].type == "number"]
        model = model.under(_changed(model.features, "coded", dict.fromkeys(numbers, True)))
    for column in units:
        if (feature := model.features[column]).type == "category" or feature.coded:
            raise InputError(f"`units` names {feature.name!r}, which does not hold numbers.")
    if units:
        model = convert_features(model, {f: Conversion(unit.times, unit.plus) for f, unit in units.items()})
    if options.units and (key := _label_key(model.target, options, label)):
        model = convert_quantity(model, Conversion(options.units[key].times, options.units[key].plus))
    return model


def mark_missing(model: SourceModel, options: TableOptions) -> SourceModel:
    """Make the model take the number in `missing_values` for a missing value, as XGBoost's `missing` does."""
    return model.under(_changed(model.features, "missing_value", _missing_numbers(model.features, options)))


def _changed(features: Sequence[Feature], field: str, values: Mapping[int, Any]) -> tuple[Feature, ...]:
    """The features, with new values of one field at some positions."""
    return tuple(replace(f, **{field: values[i]}) if i in values else f for i, f in enumerate(features))


def _missing_numbers(features: Sequence[Feature], options: TableOptions) -> dict[int, float]:
    if not (given := options.missing_values):
        return {}
    found = {}
    every = dict.fromkeys(range(len(features)), given)
    listings = _by_feature(features, options, given) if isinstance(given, dict) else every
    for column, values in listings.items():
        numbers = {float(number_key(value)) for value in values or () if is_numeric(value)}
        if numbers and features[column].type == "number":
            if len(numbers) > 1:
                raise InputError(
                    "A model takes one number for a missing value, and `missing_values` gives "
                    f"{features[column].name!r} several. Name the others in the task's `missing_values`."
                )
            found[column] = numbers.pop()
    return found


def settle_questions(
    model: SourceModel, notices: Sequence[Notice], options: TableOptions
) -> tuple[SourceModel, TableOptions]:
    """Refuse an ambiguous file, unless the options say what it means.

    Returns the model with every position that `value_map` names, and the options that name just those.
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
    named = _by_feature(model.features, options, options.value_map or {})
    coded = _by_feature(model.features, options, dict.fromkeys(options.categorical or ()))
    columns = _find(positional, model.features)
    if unnamed := [model.features[column].name for column in columns if column not in named | coded]:
        raise InputError(
            f"The file has the categories of {listed(unnamed)} only as positions, counted from 0. Name them "
            f'in order with `value_map`, as in {{"{unnamed[0]}": {{"0": "east", "1": "north"}}}}. If those '
            "numbers are the categories themselves, list the columns in `categorical`."
        )
    features, value_map = list(model.features), {}
    for column in filter(named.__contains__, columns):
        feature = features[column]  # The file lists no position past the last that a split names.
        value_map[feature.name] = named[column]
        later = (int(key) for key in unmatched(named[column], feature.categories) if key.isdecimal())
        features[column] = replace(feature, categories=(*feature.categories, *later))
    return model.under(tuple(features)), TableOptions(value_map=value_map)


def apply_to_rows(rows: Rows, options: TableOptions, label: str | None = None) -> Rows:
    """Change a source's rows as `apply_options` changes its model. Rows that lose their label are dropped."""
    features, x = list(_renamed(rows.features, options.rename or {})), rows.x.copy()
    for column, number in _missing_numbers(rows.features, options).items():
        x[x[:, column] == number, column] = np.nan
    value_maps = _by_feature(rows.features, options, options.value_map or {})
    for column in _by_feature(rows.features, options, dict.fromkeys(options.categorical or ())) | value_maps:
        present, feature = ~np.isnan(x[:, column]), features[column]
        old, codes = feature.categories, x[present, column].astype(np.int32)
        if feature.type == "number":
            numbers, codes = np.unique(x[present, column], return_inverse=True)
            old = tuple(int(number) if number.is_integer() else number for number in numbers.tolist())
        categories, places = _merge(_mapped(old, value_maps.get(column, {})))
        x[present, column] = np.array([np.nan if place == UNMATCHED else place for place in places])[codes]
        features[column] = Feature(feature.name, "category", categories)
    for column, unit in _by_feature(rows.features, options, options.units or {}).items():
        if features[column].type == "number":
            x[:, column] = x[:, column] * unit.times + unit.plus
    rows = replace(rows, features=tuple(features), x=x)
    if options.label_map and rows.target.kind == "classes":
        classes, places = _merge(_mapped(rows.classes, options.label_map))
        rows = replace(rows, target=Classes(classes), y=recode(rows.y, np.array(places))).labelled()
    if options.units and (key := _label_key(rows.target, options, label)):
        rows = replace(rows, y=rows.y * options.units[key].times + options.units[key].plus)
    return rows


def check_options(model: SourceModel, options: TableOptions, label: str | None = None) -> list[Notice]:
    """Refuse an option that names no feature of the model, and warn of values that it lacks."""
    label_key, value_maps = _label_key(model.target, options, label), options.value_map or {}
    named = {
        "rename": [old for old, new in (options.rename or {}).items() if label not in (old, new)],
        "value_map": list(value_maps),
        "categorical": options.categorical or [],
        "units": [key for key in options.units or {} if key != label_key],
        "missing_values": list(options.missing_values) if isinstance(options.missing_values, dict) else [],
        "dates": options.dates or [],
        "ignore": options.ignore or [],
    }
    for option, keys in named.items():
        found = _find(keys, model.features) if option == "rename" else locate(model.features, options, keys)
        if unknown := [repr(key) for key, column in zip(keys, found, strict=True) if column == UNMATCHED]:
            raise InputError(
                f"`{option}` names {listed(unknown)}, but the model has no such feature. "
                f"It has {listed([feature.name for feature in model.features])}."
            )
    if options.ignore:
        raise InputError(f"`ignore` cannot take {options.ignore[0]!r} out of a model. Fit it without that.")

    notices = []
    if classes := unmatched(options.label_map or {}, model.classes):
        notices.append(notice("unknown_model_classes", classes=classes))
    for column, mapping in _by_feature(model.features, options, value_maps).items():
        feature = model.features[column]
        if feature.type == "category" and (categories := unmatched(mapping, feature.categories)):
            notices.append(notice("unknown_model_categories", categories=categories, feature=feature.name))
    return notices


def _find(keys: Sequence[str], features: Sequence[Feature]) -> list[int]:
    """The feature that each key names, perhaps as it was before an exporter rewrote it."""
    names = [feature.name for feature in features]
    restored = restore_names(names, keys) if keys else {}
    return list(match_names(keys, [restored.get(place, name) for place, name in enumerate(names)]).tolist())


def locate(features: Sequence[Feature], options: TableOptions, keys: Sequence[str]) -> list[int]:
    """The feature that each key calls by its new or its old name."""
    if not keys:
        return []
    new, old = _find(keys, _renamed(features, options.rename or {})), _find(keys, features)
    return [by_old if by_new == UNMATCHED else by_new for by_new, by_old in zip(new, old, strict=True)]


def _by_feature(
    features: Sequence[Feature], options: TableOptions, entries: Mapping[str, Entry]
) -> dict[int, Entry]:
    pairs = zip(locate(features, options, list(entries)), entries.values(), strict=True)
    return {column: entry for column, entry in pairs if column != UNMATCHED}


def _label_key(target: Target, options: TableOptions, label: str | None) -> str | None:
    """The entry of `units` that names the label of a quantity, or the times, by its new or its old name."""
    if target.kind == "event":
        label = options.time or TIME
    if target.kind == "classes" or label is None:
        return None
    names = [label]
    for pair in (options.rename or {}).items():
        names += pair if match_names([label], pair)[0] != UNMATCHED else ()
    keys = list(options.units or {})
    return next(compress(keys, match_names(keys, list(dict.fromkeys(names))) != UNMATCHED), None)


def _renamed(features: Sequence[Feature], rename: Mapping[str, str]) -> tuple[Feature, ...]:
    return _with_names(features, dict(zip(_find(list(rename), features), rename.values(), strict=True)))


def _with_names(features: Sequence[Feature], names: Mapping[int, str]) -> tuple[Feature, ...]:
    renamed = _changed(features, "name", {column: name.strip() for column, name in names.items()})
    if not all(feature.name for feature in renamed):
        raise InputError("A feature of the model cannot be given an empty name.")
    _refuse_repeats("features", [feature.name for feature in renamed])
    return renamed


def _map_classes(model: SourceModel, mapping: ValueMap) -> SourceModel:
    classes, places = _merge(_mapped(model.classes, mapping))
    if len(classes) == len(places):
        return model.under(model.features, Classes(classes) if classes else None)
    if (trees := model.trees) and trees.counts is not None:
        counts = move_outputs(trees.counts, np.array(places), len(classes))
        if not counts.any(axis=1).all():
            raise InputError("label_map cannot drop that class: a leaf would be left with no rows.")
        merged = TreeEnsemble.from_counts(trees.nodes, counts, trees.precision, surrogates=trees.surrogates)
        rows = None if UNMATCHED in places else model.rows
        return SourceModel.of(model.features, Classes(classes), merged, rows=rows, surrogate=model.surrogate)
    if not classes:
        raise InputError("label_map cannot drop every class of the model.")
    return model.merge_classes(classes, places)


def _lookup(feature: Feature, mapping: ValueMap) -> Lookup:
    """A feature of numbers becomes one of categories: each number named goes where it went before."""
    if feature.type == "category":
        categories, codes = _merge(_mapped(feature.categories, mapping))
        inputs: Sequence[float] = range(len(codes))
    else:
        categories, codes = _merge(list(mapping.values()))
        inputs = [_number(key, feature) for key in mapping]
    kept = [code != UNMATCHED for code in codes]
    other = UNMATCHED if feature.type == "category" else np.nan
    mapped = Feature(feature.name, "category", categories)
    return Lookup(mapped, list(compress(codes, kept)), list(compress(inputs, kept)), other)


def _mapped(values: Sequence[Value], mapping: ValueMap) -> list[Value | None]:
    mapped: list[Value | None] = list(values)
    for index, target in zip(match_values(list(mapping), values).tolist(), mapping.values(), strict=True):
        if index != UNMATCHED:
            mapped[index] = target
    return mapped


def _merge(values: Sequence[Value | None]) -> tuple[tuple[Value, ...], list[int]]:
    """The distinct values, and where each of `values` is among them. None is UNMATCHED."""
    distinct: dict[str, tuple[int, Value]] = {}
    codes = [
        UNMATCHED if value is None else distinct.setdefault(value_key(value), (len(distinct), value))[0]
        for value in values
    ]
    return tuple(value for _, value in distinct.values()), codes


def _number(key: str, feature: Feature) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(key, key))
    except ValueError:
        raise InputError(
            f"value_map names {key!r} under {feature.name!r}, which the model takes as a number."
        ) from None
