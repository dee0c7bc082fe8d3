"""Re-express a source in a task's terms, where the two hold the same thing under other names or types.

That is: names and labels that an exporter rewrote; dummy columns, such as `sex_male` for `sex`; 0 and 1 for
false and true; and numbers that are said to be codes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, Feature, Value, loose_key, match_names, value_key
from core.data.target import Classes, Events, Target
from core.errors import InputError
from core.numerics.arrays import Flags
from core.sources.model import SourceModel
from core.sources.recoding import Lookup, Recoding
from core.sources.source import Source
from core.sources.spelling import restore_names, restore_values, words_of

_MISSING_DUMMIES = ("nan", "<na>")  # pandas' dummy_na, and scikit-learn's OneHotEncoder


class Translator:
    """Translates sources for one task. Sources of one layout share the work."""

    def __init__(self, task: Rows) -> None:
        self._task = task
        self._schema = repr(([(f.name, f.type, f.categories) for f in task.features], task.target))
        self._translations: dict[tuple[bytes, bool, bytes | None], Translation] = {}

    def translate(self, source: Source) -> Source:
        """The source itself, if there is nothing to change."""
        if not self.may_change(source):
            return source
        return source.cached("translation", self._schema, lambda: self._translated(source)) or source

    def may_change(self, source: Source) -> bool:
        """Whether any source of this one's layout may have to be translated."""
        if self._task.target.kind == "event" or self._translation(source, source.model):
            return True
        return source.rows is not None and bool(self._translation(source, source.rows))

    def _translated(self, source: Source) -> Source | None:
        model, rows = source.model, source.rows
        try:
            model = self._translation(source, model, binary_inputs(model)).model(model)
        except InputError:  # too large to re-express, so its features are reported as unmatched
            return None
        if rows is not None:
            is_binary = np.all(np.isin(rows.x, (0, 1)) | np.isnan(rows.x), axis=0)
            rows = self._translation(source, rows, is_binary).rows(rows)
        if isinstance(target := self._task.target, Events):
            model, rows = _for_events(model, rows, target)
        is_same = model is source.model and rows is source.rows
        return None if is_same else replace(source, model=model, rows=rows)

    def _translation(
        self, source: Source, side: SourceModel | Rows, binary: Flags | None = None
    ) -> "Translation":
        key = source.layout, side is source.model, None if binary is None else binary.tobytes()
        if key not in self._translations:
            binary = np.ones(len(side.features), bool) if binary is None else binary
            self._translations[key] = Translation(side.features, side.target, binary, self._task)
        return self._translations[key]


class Translation:
    """What to change in a model, or in rows, with these features and this target.

    `binary` says which number features may hold only 0 and 1.
    """

    def __init__(self, features: Sequence[Feature], target: Target, binary: Flags, task: Rows) -> None:
        names = restore_names([f.name for f in features], [f.name for f in task.features])
        self._changes: dict[int, dict[str, Any]] = {index: {"name": name} for index, name in names.items()}
        features = self._respelled(features)
        for index, column in enumerate(match_features(features, task.features).tolist()):
            originals = () if column == UNMATCHED else task.features[column].categories
            if originals and (restored := restore_values(features[index].categories, originals)):
                self._changes.setdefault(index, {})["categories"] = restored
        classes = restore_values(target.classes, task.classes) if target.kind == "classes" else None
        self._target = Classes(classes) if classes else None
        lookups = _lookups(features, binary, task.features)
        self._recoding = Recoding(lookups, len(features)) if lookups else None

    def __bool__(self) -> bool:
        return bool(self._changes or self._target or self._recoding)

    def respell(self, model: SourceModel) -> SourceModel:
        """The model with the task's names and labels, and its own inputs."""
        return model.under(self._respelled(model.features), self._target) if self else model

    def model(self, model: SourceModel) -> SourceModel:
        return self._recoding(self.respell(model)) if self._recoding else self.respell(model)

    def rows(self, rows: Rows) -> Rows:
        if self:
            rows = replace(rows, features=self._respelled(rows.features), target=self._target or rows.target)
        return _recode_rows(rows, self._recoding) if self._recoding else rows

    def _respelled(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(
            replace(f, **self._changes[i]) if i in self._changes else f for i, f in enumerate(features)
        )


def _for_events(model: SourceModel, rows: Rows | None, target: Events) -> tuple[SourceModel, Rows | None]:
    """A model of two classes is taken to predict the event by the horizon. Its rows have no times to use."""
    if model.target.kind == "event":
        return model.at(target.horizon), rows and replace(rows, target=target)
    keys = [loose_key(value) for value in model.classes]
    if sorted(keys) == ["no", "yes"]:
        model = model.under(model.features, Classes(tuple(key == "yes" for key in keys)))
    return model, None


def binary_inputs(model: SourceModel) -> Flags:
    """The features of which nothing in the model says that they go below 0 or above 1."""
    features, numbers = model.landmarks
    beyond = features[(np.abs(numbers - 0.5) > 0.501) & (np.abs(numbers) < 1e30)]
    ends = np.array([[f.min for f in model.features], [f.max for f in model.features]], float)
    return np.asarray(~(np.abs(ends - 0.5) > 0.501).any(axis=0) & ~np.isin(range(ends.shape[1]), beyond))


def _lookups(features: Sequence[Feature], binary: Flags, wanted: Sequence[Feature]) -> dict[int, Lookup]:
    columns = match_names([f.name for f in features], [f.name for f in wanted]).tolist()
    lookups, spare = {}, {}
    for index, (feature, column) in enumerate(zip(features, columns, strict=True)):
        if feature.type != "number":
            continue
        if column == UNMATCHED and binary[index]:
            spare[index] = feature.name
        elif column != UNMATCHED and (lookup := _numbered(feature, wanted[column])):
            lookups[index] = lookup
    taken = set(columns)
    lacking = [f for column, f in enumerate(wanted) if f.categories and column not in taken]
    # The longest name first, so that `pain_type` and not `pain` has `pain_type_dull`.
    for feature in sorted(lacking, key=lambda f: -len(f.name)) if spare else ():
        for index, lookup in _dummies(feature, spare).items():
            lookups[index] = lookup
            del spare[index]
    return lookups


def _numbered(own: Feature, wanted: Feature) -> Lookup | None:
    """For a number that the task has as false and true, or as the codes that it is said to be."""
    keys = [loose_key(category) for category in wanted.categories]
    numbers: dict[Value, float] = {}
    if keys and set(keys) <= {"false", "true"}:
        numbers = {
            category: float(key == "true") for category, key in zip(wanted.categories, keys, strict=True)
        }
        numbers |= {truth: float(truth) for truth in (False, True) if value_key(truth) not in keys}
    elif own.coded:
        for category, key in zip(wanted.categories, keys, strict=True):
            with suppress(ValueError):
                if np.isfinite(number := float(key)):
                    numbers[category] = number
    if not numbers:
        return None
    return Lookup(Feature(own.name, "category", tuple(numbers)), range(len(numbers)), list(numbers.values()))


def _dummies(wanted: Feature, spare: dict[int, str]) -> dict[int, Lookup]:
    """Those of the `spare` inputs that are named after `wanted` and a category, if one is the task's."""
    stem = words_of(wanted.name)
    related = {index: name for index, name in spare.items() if stem and words_of(name).startswith(stem)}
    if not related:
        return {}
    found: dict[int, int] = {}
    for separator in ("_", ""):  # as pandas and as R join them
        joined = [f"{wanted.name}{separator}{value_key(category)}" for category in wanted.categories]
        left = {index: name for index, name in related.items() if index not in found}
        names = list(left.values())
        restored = restore_names(names, joined)
        codes = match_names([restored.get(place, name) for place, name in enumerate(names)], joined).tolist()
        found |= {index: code for index, code in zip(left, codes, strict=True) if code != UNMATCHED}

    categories, prefix = list(wanted.categories), f"{wanted.name}_".casefold()
    codes_by_key, for_missing = {value_key(category): code for code, category in enumerate(categories)}, []
    known = bool(found)
    for index, name in related.items():
        if index in found or not name.casefold().startswith(prefix):
            continue
        suffix = name[len(prefix) :]
        if suffix.casefold() in _MISSING_DUMMIES:
            for_missing.append(index)
            continue
        found[index] = codes_by_key.setdefault(value_key(suffix), len(categories))  # 2.0 is the category 2
        if found[index] == len(categories):
            categories.append(suffix)
        known |= found[index] < len(wanted.categories)
    if not known:
        return {}
    feature = Feature(wanted.name, "category", tuple(categories))
    lookups = {index: Lookup(feature, [code], [1.0], other=0.0, missing=0.0) for index, code in found.items()}
    return lookups | dict.fromkeys(for_missing, Lookup(feature, [], [], other=0.0, missing=1.0))


def _recode_rows(rows: Rows, recoding: Recoding) -> Rows:
    """Where no input names a category, it is the one that has no input of its own, or else unlisted."""
    features = recoding.features(rows.features)
    x = np.full((len(rows), len(features)), np.nan)
    unnamed = {column: set(range(len(feature.categories))) for column, feature in enumerate(features)}
    for index, lookup in recoding.lookups.items():
        unnamed[recoding.columns[index]] -= set(lookup.codes)
    for index, column in enumerate(recoding.columns):
        if index not in recoding.lookups:
            x[:, column] = rows.x[:, index]
        else:
            rest = unnamed[column]
            x[~np.isnan(rows.x[:, index]), column] = min(rest) if len(rest) == 1 else UNMATCHED
    for index, lookup in recoding.lookups.items():
        named = zip(lookup.codes, lookup.values, strict=True)
        for code, value in (*named, (np.nan, lookup.missing or np.nan)):
            x[rows.x[:, index] == value, recoding.columns[index]] = code
    return replace(rows, features=features, x=x)
