"""Give a source's model, or its stored rows, other names, classes, categories and units."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from app.formats.options import TableOptions, Unit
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
    quote,
    recode,
    unmatched,
    value_key,
)
from core.data.target import Classes, Target, move_outputs
from core.errors import InputError
from core.sources.cox import TIME
from core.sources.ensemble import TreeEnsemble
from core.sources.model import SourceModel
from core.sources.recoding import Lookup, Recoding
from core.sources.spelling import restore_names
from core.sources.units import Conversion, convert_features, convert_quantity

ValueMap = Mapping[str, Value | None]


def by_position(
    model: SourceModel, columns: Sequence[str] | None = None, classes: Sequence[Value] | None = None
) -> TableOptions:
    """The options that give a model's inputs and classes these names, in order.

    Classes 0, 1 and so on take their names by number, and classes that have the names already keep them.
    """
    inputs = [feature.name for feature in model.features]
    if classes is not None and model.target.kind != "classes":
        raise InputError(f"The model has target={model.target.kind}, so it takes no 'classes'.")
    for option, names, own in (("columns", columns, inputs), ("classes", classes, model.classes)):
        if names is not None and not len(names) == len(set(map(value_key, names))) == len(own):
            raise InputError(
                f"'{option}' needs {len(own)} different names, in order, for the model's {listed(own)}."
            )
    numbers = match_values(model.classes, range(len(model.classes))).tolist()
    if classes and UNMATCHED not in numbers:
        classes = [classes[number] for number in numbers]
    elif classes and not unmatched(model.classes, classes):
        classes = None
    label_map = dict(zip(map(value_key, model.classes), classes or (), strict=False))
    return TableOptions(rename=dict(zip(inputs, columns or (), strict=False)), label_map=label_map)


def apply_options(model: SourceModel, options: TableOptions, label: str | None = None) -> SourceModel:
    """Entries that name nothing in the model are ignored, since they may be for a table sent with it."""
    value_maps, units, coded = _column_options(model.features, options)
    features = list(_renamed(model.features, options))
    for column in coded:
        features[column] = replace(features[column], coded=features[column].type == "number")
    model = model.under(tuple(features))
    if options.label_map and model.target.kind == "classes":
        model = _map_classes(model, options.label_map)
    if lookups := {f: _lookup(features[f], mapping) for f, mapping in value_maps.items() if mapping}:
        model = Recoding(lookups, len(features))(model)
    for column in units:
        if (feature := model.features[column]).type == "category" or feature.coded:
            raise InputError(f"`units` names {feature.name!r}, which does not hold numbers.")
    if units:
        model = convert_features(model, {f: Conversion(unit.times, unit.plus) for f, unit in units.items()})
    for unit in _label_units(model.target, options, label).values():
        model = convert_quantity(model, Conversion(unit.times, unit.plus))
    return model


def apply_to_rows(rows: Rows, options: TableOptions, label: str | None = None) -> Rows:
    """Change a source's rows as `apply_options` changes its model. Rows that lose their label are dropped."""
    value_maps, units, coded = _column_options(rows.features, options)
    features, x = list(_renamed(rows.features, options)), rows.x.copy()
    for column, number in _missing_numbers(rows.features, options).items():
        x[x[:, column] == number, column] = np.nan
    for column in coded | value_maps:
        present, feature = ~np.isnan(x[:, column]), features[column]
        old, codes = feature.categories, x[present, column].astype(np.int32)
        if feature.type == "number":
            numbers, codes = np.unique(x[present, column], return_inverse=True)
            old = tuple(int(number) if number.is_integer() else number for number in numbers.tolist())
        categories, places = _mapped(old, value_maps.get(column, {}))
        x[present, column] = np.array([np.nan if place == UNMATCHED else place for place in places])[codes]
        features[column] = Feature(feature.name, "category", categories)
    for column, unit in units.items():
        if features[column].type == "number":
            x[:, column] = x[:, column] * unit.times + unit.plus
    rows = replace(rows, features=tuple(features), x=x)
    if options.label_map and rows.target.kind == "classes":
        classes, places = _mapped(rows.classes, options.label_map)
        rows = replace(rows, target=Classes(classes), y=recode(rows.y, np.array(places))).labelled()
    for unit in _label_units(rows.target, options, label).values():
        rows = replace(rows, y=rows.y * unit.times + unit.plus)
    return rows


def mark_missing(model: SourceModel, options: TableOptions) -> SourceModel:
    """Make the model take the number in `missing_values` for a missing value, as XGBoost's `missing` does."""
    features = list(model.features)
    for column, number in _missing_numbers(features, options).items():
        features[column] = replace(features[column], missing_value=number)
    return model.under(tuple(features))


def check_options(model: SourceModel, options: TableOptions, label: str | None = None) -> None:
    """Refuse an option that names no feature of the model, or a map that does not fit its values."""
    of_label = _label_units(model.target, options, label)
    named = {
        "rename": [old for old, new in (options.rename or {}).items() if label not in (old, new)],
        "value_map": options.value_map,
        "categorical": options.categorical,
        "units": [key for key in options.units or {} if key not in of_label],
        "missing_values": options.missing_values if isinstance(options.missing_values, dict) else (),
        "dates": options.dates,
        "ignore": options.ignore,
    }
    for option, keys in named.items():
        names = list(keys or ())
        found = _find(names, model.features) if option == "rename" else locate(model.features, options, names)
        if unknown := [name for name, column in zip(names, found, strict=True) if column == UNMATCHED]:
            raise InputError(
                f"`{option}` names {quote(unknown)}, but the model has no such feature. "
                f"It has {listed([feature.name for feature in model.features])}."
            )
    if options.ignore:
        raise InputError(f"`ignore` cannot take {options.ignore[0]!r} out of a model. Fit it without that.")
    if options.label_map and model.target.kind != "classes":
        raise InputError(f"`label_map` is for classes, and the model has target={model.target.kind}.")
    _check_map("`label_map`", options.label_map or {}, model.classes)
    for column, mapping in by_feature(model.features, options, options.value_map).items():
        feature = model.features[column]
        _check_map(f"`value_map` for {feature.name!r}", mapping, feature.categories)


def _check_map(subject: str, mapping: ValueMap, values: Sequence[Value]) -> None:
    """A map may list more values than the model has, unless one could be meant for a value that it omits."""
    omitted = unmatched(values, list(mapping))
    # An entry that drops its value, or merges it into one of those, as {"3": 2} does, cannot be.
    renamed = {key: new for key, new in mapping.items() if new is not None}
    is_new = match_values(list(renamed.values()), omitted) == UNMATCHED
    if omitted and (unknown := unmatched(compress(renamed, is_new), values)):
        raise InputError(
            f"{subject} names {quote(unknown)}, which the model lacks, and omits its {quote(omitted)}. "
            "Correct the map, or list every value of the model."
        )


def locate(features: Sequence[Feature], options: TableOptions, keys: Sequence[str]) -> list[int]:
    """The feature that each key calls by its new or its old name, or UNMATCHED."""
    if not keys:
        return []
    new, old = _find(keys, _renamed(features, options)), _find(keys, features)
    return [by_old if by_new == UNMATCHED else by_new for by_new, by_old in zip(new, old, strict=True)]


def by_feature(features: Sequence[Feature], options: TableOptions, option: Any) -> dict[int, Any]:
    """The entries of an option, which is an object or a list of names, by the position of their feature."""
    entries = option if isinstance(option, dict) else dict.fromkeys(option or ())
    pairs = zip(locate(features, options, list(entries)), entries.values(), strict=True)
    return {column: entry for column, entry in pairs if column != UNMATCHED}


def _column_options(features: Sequence[Feature], options: TableOptions) -> list[dict[int, Any]]:
    return [by_feature(features, options, o) for o in (options.value_map, options.units, options.categorical)]


def _find(keys: Sequence[str], features: Sequence[Feature]) -> list[int]:
    """The feature that each key names, perhaps as it was before an exporter rewrote it."""
    names = [feature.name for feature in features]
    restored = restore_names(names, keys) if keys else {}
    return list(match_names(keys, [restored.get(place, name) for place, name in enumerate(names)]).tolist())


def _renamed(features: Sequence[Feature], options: TableOptions) -> Sequence[Feature]:
    if not options.rename:
        return features
    names = dict(zip(_find(list(options.rename), features), options.rename.values(), strict=True))
    renamed = [replace(f, name=names[i].strip()) if i in names else f for i, f in enumerate(features)]
    for name, count in Counter(feature.name for feature in renamed).items():
        if not name:
            raise InputError("A feature of the model cannot be given an empty name.")
        if count > 1:
            raise InputError(f"Two features of the model cannot both have the name {name!r}.")
    return renamed


def _missing_numbers(features: Sequence[Feature], options: TableOptions) -> dict[int, float]:
    given, found = options.missing_values, {}
    every = dict.fromkeys(range(len(features)), given)
    listings = by_feature(features, options, given) if isinstance(given, dict) else every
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


def _label_units(target: Target, options: TableOptions, label: str | None) -> dict[str, Unit]:
    """The entry of `units`, if any, that names a quantity's label or the times, by a new or an old name."""
    label = (options.time or TIME) if target.kind == "event" else label
    if target.kind == "classes" or label is None or not options.units:
        return {}
    names = {label}
    for pair in (options.rename or {}).items():
        names.update(pair if match_names([label], pair)[0] != UNMATCHED else ())
    is_label = match_names(list(options.units), list(names)) != UNMATCHED
    return dict(list(compress(options.units.items(), is_label))[:1])


def _map_classes(model: SourceModel, mapping: ValueMap) -> SourceModel:
    classes, places = _mapped(model.classes, mapping)
    if len(classes) == len(places):
        return model.under(model.features, Classes(classes))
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
    is_number = feature.type == "number"
    categories, codes = _mapped(list(mapping) if is_number else feature.categories, mapping)
    inputs = [_number(key, feature) for key in mapping] if is_number else range(len(codes))
    kept = [code != UNMATCHED for code in codes]
    mapped, other = Feature(feature.name, "category", categories), np.nan if is_number else UNMATCHED
    return Lookup(mapped, list(compress(codes, kept)), list(compress(inputs, kept)), other)


def _mapped(values: Sequence[Value], mapping: ValueMap) -> tuple[tuple[Value, ...], list[int]]:
    """The distinct values after the map, and each old value's place among them, or UNMATCHED if dropped."""
    new = dict(zip(match_values(list(mapping), values).tolist(), mapping.values(), strict=True))
    distinct: dict[str, tuple[int, Value]] = {}
    places = [
        UNMATCHED if value is None else distinct.setdefault(value_key(value), (len(distinct), value))[0]
        for value in map(new.get, range(len(values)), values)
    ]
    return tuple(value for _, value in distinct.values()), places


def _number(key: str, feature: Feature) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(key, key))
    except ValueError:
        raise InputError(
            f"value_map names {key!r} under {feature.name!r}, which the model takes as a number."
        ) from None
