"""Pair a source's features and classes with a task's. Sources of one layout share the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from core.data.encoding import category_counts
from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, Feature, Value, match_names, match_values
from core.data.target import Target
from core.numerics.arrays import Flags, Floats, Ints
from core.sources.overlap import RowIndex
from core.sources.source import Source
from core.sources.spelling import words_of
from core.trees.graft import Mapping, map_schema
from core.trees.nodes import Forest

# The share of a task's rows with categories that a source does not know: above the first the feature is
# taken to be coded in another way, and above the second that is worth a warning.
_OTHER_CODING, _PARTLY_UNKNOWN = 0.5, 0.2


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
    row_index: RowIndex | None  # finds the task's rows among a source's, if it has rows

    @cached_property
    def joined(self) -> dict[tuple[Source, ...], tuple[Forest, Ints]]:
        """Where `Bundle` keeps the trees that it has joined."""
        return {}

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
    present = np.append(task.filled, False)[columns]
    # Rows know the categories that are too rare for the model to name.
    known = list(model.features)
    if rows is not None:
        own = match_features(model.features, rows.features)
        present &= np.append(rows.filled, False)[own]
        known = [
            f if place == UNMATCHED else rows.features[place] for f, place in zip(known, own, strict=True)
        ]
    unknown = np.zeros(len(names))
    other_coding = np.zeros(len(names), bool)
    for index in np.flatnonzero(present).tolist():
        ours, values = task.features[columns[index]], task.x[:, columns[index]]
        unknown[index], other_coding[index] = _compare_coding(
            model.features[index], known[index], ours, values
        )
    mismatched = other_unit | other_coding
    matched = present & ~mismatched
    shared = np.isin(np.arange(len(task.features)), columns[matched])

    concerns = {
        "source_other_unit": other_unit,
        "source_other_coding": other_coding,
        "source_unknown_categories": matched & (unknown > _PARTLY_UNKNOWN),
        "source_similar_names": has_similar_name(model.features, task.features),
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
        list(compress(task.classes, task.target.match(model.target) == UNMATCHED)),
        None if rows is None else RowIndex(task, rows, shared),
    )


def _compare_coding(theirs: Feature, known: Feature, ours: Feature, values: Floats) -> tuple[float, bool]:
    """The share of the task's values that the source may know by other names, and whether to do without them.

    New categories are no sign of another coding if the task has most of the source's too, or if there is
    only one, such as the task's own site.
    """
    if theirs.type != ours.type:
        return 1.0, True
    spare = np.count_nonzero(match_values(theirs.categories, ours.categories) == UNMATCHED)
    if not spare or 2 * spare < len(theirs.categories):
        return 0.0, False
    counts = category_counts(ours, values)
    unknown = counts[match_values(ours.categories, known.categories) == UNMATCHED]
    share = float(unknown.sum() / max(counts.sum(), 1))
    return share, bool(share > _OTHER_CODING and spare > 1 and np.count_nonzero(unknown) > 1)


def has_similar_name(theirs: Sequence[Feature], ours: Sequence[Feature]) -> Flags:
    """Which unpaired features have one of the task's names, but for punctuation or a last word."""
    their_names, our_names = ([feature.name for feature in side] for side in (theirs, ours))
    lacking = list(compress(our_names, match_names(our_names, their_names) == UNMATCHED))

    def whole(name: str) -> str:
        return words_of(name).replace(" ", "")

    def stem(name: str) -> str:
        return words_of(name).rpartition(" ")[0].replace(" ", "")

    wholes, stems = set(map(whole, lacking)), set(map(stem, lacking))
    is_similar = [
        whole(name) in wholes or whole(name) in stems or stem(name) in wholes for name in their_names
    ]
    return np.asarray(np.array(is_similar, bool) & (match_names(their_names, our_names) == UNMATCHED))
