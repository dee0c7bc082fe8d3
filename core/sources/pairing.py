"""Pair a source's features and classes with a task's. Sources of one layout share the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from core.data.encoding import category_counts
from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, Feature, Value, match_names, match_values, unmatched
from core.data.target import Target
from core.numerics.arrays import Flags, Floats, Ints
from core.sources.overlap import hash_inputs, hash_rows
from core.sources.source import Source
from core.sources.spelling import words_of
from core.trees.graft import Mapping, map_schema
from core.trees.nodes import Forest

# Shares of a task's rows with categories that a source does not know: see `_compare_coding`.
_MOSTLY_UNKNOWN, _PARTLY_UNKNOWN, _NOTICEABLE = 0.5, 0.2, 0.1


@dataclass(frozen=True)
class Alignment:
    """The source's features, by what became of them.

    The task has no values for a `missing` feature. It has a `mismatched` one in another unit, type or coding.
    The source predicts without either.
    """

    matched: list[str]
    missing: list[str]
    mismatched: list[str]


@dataclass(frozen=True, eq=False)
class Pairing:
    """How a source reads rows that have these `features`, and predicts this `target`."""

    features: tuple[Feature, ...]
    target: Target
    typical: Floats  # a typical value of each of `features`, or NaN
    shared: Flags  # which of `features` the source reads
    mapping: Mapping  # from the model's features to `features`
    outputs: Ints  # the place in `target` of each of the model's outputs, or UNMATCHED
    mismatched: Flags  # for each of the model's features
    alignment: Alignment
    concerns: dict[str, Flags]  # by the code of a warning, the model's features that it concerns
    unknown_classes: list[Value]  # the task's, which the source cannot predict
    row_columns: Ints  # the shared features among the columns of the source's rows, if it has rows
    task_hashes: Ints  # of the task's labelled rows, as they would be among the source's
    task_inputs: Ints  # the same, without the labels
    joined: dict[tuple[Source, ...], tuple[Forest, Ints]] = field(init=False, default_factory=dict)  # a cache

    def under(self, source: Source, features: tuple[Feature, ...], target: Target) -> "Pairing":
        columns = match_features(features, self.features)
        shared = np.append(self.shared, False)[columns]
        return replace(
            self,
            features=features,
            target=target,
            typical=np.append(self.typical, np.nan)[columns],
            shared=shared,
            mapping=map_schema(source.model.features, features, shared),
            outputs=source.model.target.match(target),
        )


def pair(task: Rows, typical: Floats, source: Source, other_unit: Flags) -> Pairing:
    """`other_unit` marks the model's features that are to be left out for their unit."""
    model, rows = source.model, source.rows
    names = [feature.name for feature in model.features]
    columns = match_names(names, [feature.name for feature in task.features])
    present, known = np.append(task.filled, False)[columns], model.features
    if rows is not None:  # They know the categories that are too rare for the model to name.
        own = match_features(model.features, rows.features)
        present &= np.append(rows.filled, False)[own]
        known = tuple(rows.features[place] for place in own.tolist())
    is_new, other_coding = np.zeros((2, len(names)), bool)
    for index in np.flatnonzero(present).tolist():
        ours = task.features[columns[index]], task.x[:, columns[index]]
        is_new[index], other_coding[index] = _compare_coding(model.features[index], known[index], *ours)
    mismatched = other_unit | other_coding
    matched = present & ~mismatched
    shared = np.isin(np.arange(len(task.features)), columns[matched])

    row_columns = task_hashes = task_inputs = np.empty(0, np.intp)
    if rows is not None:
        row_columns = np.sort(own[matched]).astype(np.intp)
        labelled = task.labelled().under(rows.features, rows.target)
        task_hashes = np.sort(hash_rows(labelled, row_columns))
        task_inputs = hash_inputs(labelled, row_columns)
    concerns = {
        "source_other_unit": other_unit,
        "source_other_coding": other_coding,
        "source_unknown_categories": matched & is_new,
        "source_similar_names": _has_similar_name(names, [feature.name for feature in task.features]),
    }
    return Pairing(
        task.features,
        task.target,
        typical,
        shared,
        map_schema(model.features, task.features, shared),
        model.target.match(task.target),
        mismatched,
        Alignment(*(list(compress(names, flags)) for flags in (matched, ~present, mismatched))),
        {code: flags for code, flags in concerns.items() if flags.any()},
        unmatched(task.classes, model.classes),
        row_columns,
        task_hashes,
        task_inputs,
    )


def _compare_coding(theirs: Feature, known: Feature, ours: Feature, values: Floats) -> tuple[bool, bool]:
    """Whether many of the task's rows have categories that the source lacks, and whether they are renamed.

    They are renamed if the task lacks one of the source's and has just one common category besides, or if
    most of each side's are unknown to the other. A task's only category may well be new, such as its site.
    """
    if theirs.type != ours.type:
        return True, True
    spare = len(unmatched(theirs.categories, ours.categories))
    if not spare:
        return False, False
    counts = category_counts(ours, values)
    unknown = counts[match_values(ours.categories, known.categories) == UNMATCHED]
    share = float(unknown.sum() / max(counts.sum(), 1))
    new, is_pair = int(np.count_nonzero(unknown)), len(ours.categories) == len(known.categories) == 2
    if is_pair or new == 1 < len(ours.categories):
        return share > _NOTICEABLE, share > _PARTLY_UNKNOWN
    if 2 * spare < len(theirs.categories):
        return share > _PARTLY_UNKNOWN and new <= spare, False
    return share > _PARTLY_UNKNOWN, share > _MOSTLY_UNKNOWN and spare > 1 and new > 1


def _has_similar_name(names: Sequence[str], others: Sequence[str]) -> Flags:
    """Which unpaired names are unpaired `others`, but for punctuation or a last word."""

    def forms(name: str) -> tuple[str, str]:
        words = words_of(name).split()
        return "".join(words), "".join(words[:-1])

    spare = [forms(name) for name in compress(others, match_names(others, names) == UNMATCHED)]
    wholes, either = {whole for whole, _ in spare}, {form for both in spare for form in both}
    is_similar = np.array([whole in either or stem in wholes for whole, stem in map(forms, names)], bool)
    return np.asarray(is_similar & (match_names(names, others) == UNMATCHED))
