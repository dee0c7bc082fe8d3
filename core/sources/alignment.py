"""Align sources with a task, once, and skip those that cannot be read in its terms.

Nothing here reads which row has which label. The tests that do are in `screening`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import attrgetter

import numpy as np

from core.data.rows import Rows, typical_row
from core.data.schema import Feature, listed, match_names, unite
from core.data.target import Events, Target, move_outputs
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.parts import Chain, Linear, Part, Trees
from core.sources.cox import TIME, other_time_unit
from core.sources.importance import feature_importance
from core.sources.linear import LinearScore
from core.sources.magnitudes import MAGNITUDES, roughly, task_magnitudes, unit_ratios
from core.sources.model import SourceModel
from core.sources.overlap import Overlap
from core.sources.pairing import Alignment, Pairing, has_similar_name, pair
from core.sources.performance import Performance
from core.sources.source import DEFAULT_REQUEST, Skipped, Source, SourceRequest
from core.sources.translation import Translator
from core.trees.graft import Mapping, graft
from core.trees.nodes import Forest

# The shares of a source's importance, in features that it cannot use, at which it is skipped.
_MOST_MISMATCHED, _MOST_MISSING = 1 / 3, 1 / 2

# No usable score puts so many rows in one class, and leaves the others so small a chance (log-odds of 10).
_FEWEST_ROWS, _CERTAIN = 10, 5e-5

_SAMPLE_ROWS, _IMPORTANCE_ROWS = 2000, 200
_PREDICTS = {"classes": "classes", "quantity": "a quantity", "event": "a time to an event"}


@dataclass(frozen=True, eq=False)
class AlignedSource:
    """A source in a task's terms. Screening adds the last two fields."""

    source: Source
    pairing: Pairing
    performance: Performance | None = None
    contradiction: str | None = None  # why the task's labels rule it out, if they do

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def version(self) -> int:
        return self.source.version

    @property
    def model(self) -> SourceModel:
        return self.source.model

    @property
    def alignment(self) -> Alignment:
        return self.pairing.alignment

    @property
    def mapping(self) -> Mapping:
        return self.pairing.mapping

    @property
    def outputs(self) -> Ints:
        return self.pairing.outputs

    @property
    def typical(self) -> Floats:
        return self.pairing.typical

    @cached_property
    def rows(self) -> Rows | None:
        """Its rows, if they may be used, without the mismatched features."""
        rows, mismatched = self.source.rows, self.alignment.mismatched
        if rows is None or not mismatched:
            return rows
        columns = match_names(mismatched, [feature.name for feature in rows.features])
        return rows.under(tuple(f for place, f in enumerate(rows.features) if place not in columns))

    @cached_property
    def predictor(self) -> Part:
        """Its own predictions, of those classes that the schema lists."""
        part, width = self.model.predictor(self.mapping, self.typical), self.pairing.target.width
        if np.array_equal(self.outputs, np.arange(width)):
            return part
        if isinstance(part, Trees):
            return replace(part, values=move_outputs(part.values, self.outputs, width))
        moves = move_outputs(np.eye(len(self.outputs)), self.outputs, width)
        return Chain((part, Linear(moves, np.zeros(width))))

    @cached_property
    def forest(self) -> Forest | None:
        """The model's `forest`, for the schema's columns and outputs."""
        if (forest := self.model.forest) is None:
            return None
        values = move_outputs(forest.values, self.outputs, self.pairing.target.width)
        return Forest(graft(forest.nodes, self.mapping), values)

    @cached_property
    def overlap(self) -> Overlap:
        """The task's labelled rows among its own."""
        index, rows = self.pairing.row_index, self.source.rows
        return index.find_in(rows) if index and rows is not None else Overlap(0, np.zeros(0, bool))

    @property
    def notices(self) -> list[Notice]:
        """What is worth knowing besides its `alignment`. A feature that it never reads does not matter."""
        notices = []
        for code, flags in self.pairing.concerns.items():
            used = self.model.used_features
            if names := [self.model.features[index].name for index in used[flags[used]].tolist()]:
                notices.append(notice(code, sources=[self.name], names=names))
        if self.pairing.unknown_classes:
            notices.append(
                notice("source_unknown_classes", sources=[self.name], names=self.pairing.unknown_classes)
            )
        if self.source.rows is not None and (count := self.overlap.task_rows):
            notices.append(notice("source_shares_rows", sources=[self.name], rows=count))
        return notices

    def under(self, features: tuple[Feature, ...], target: Target) -> "AlignedSource":
        """The same source, for rows in a schema that `model_schema` gave."""
        return replace(self, pairing=self.pairing.under(self.source, features, target))


def align(
    task: Rows, sources: Iterable[Source], request: SourceRequest = DEFAULT_REQUEST, need_rows: bool = False
) -> tuple[list[AlignedSource], list[Skipped]]:
    """The sources that can be read in the task's terms and the rest, each in order of name."""
    aligned, skipped, ordered = [], [], sorted(sources, key=attrgetter("name", "version"))
    for source, result in zip(ordered, Aligner(task, request).align_all(ordered), strict=True):
        if need_rows and source.rows is None and isinstance(result, AlignedSource):
            result = "its rows are withheld; use a method or a basis that needs only its model"
        if isinstance(result, AlignedSource):
            aligned.append(result)
        else:
            skipped.append(Skipped(source.name, source.version, result))
    return aligned, [*skipped, *request.unreadable]


def main_feature_in_other_unit(source: Source, x: Floats) -> tuple[str, float] | None:
    """If rows under the source's own features would get it skipped for a unit, the feature and its ratio."""
    model = source.model
    rows = Rows(model.features, model.target, x, model.target.unlabelled(len(x)))
    ratios = unit_ratios(source.magnitudes, task_magnitudes(rows), np.arange(x.shape[1], dtype=np.int32))
    if len(x) < _FEWEST_ROWS or not ratios.any():
        return None
    shares = feature_importance(model, rows.x / np.where(ratios > 0, ratios, 1)) * (ratios > 0)
    main = int(shares.argmax())
    return (model.features[main].name, ratios[main]) if shares.sum() >= _MOST_MISMATCHED else None


def model_schema(task: Rows, sources: Iterable[AlignedSource]) -> tuple[tuple[Feature, ...], Target]:
    """The task's filled features, and its categories and classes with those that the sources declare."""
    models = {source.pairing: source.model for source in sources}
    groups = {feature.name: [feature.categories] for feature in task.features}
    for pairing, model in models.items():
        for feature, column in zip(model.features, pairing.mapping.columns.tolist(), strict=True):
            if column >= 0:
                groups[pairing.features[column].name].append(feature.categories)
    features = tuple(
        replace(feature, categories=unite(groups[feature.name])) if feature.type == "category" else feature
        for feature in compress(task.features, task.filled)
    )
    return features, task.target.unite(model.target for model in models.values())


class Aligner:
    """Aligns sources with one task. Sources of one layout share the work."""

    def __init__(self, task: Rows, request: SourceRequest) -> None:
        self._task, self._request, self._sample = task, request, task.sample(_SAMPLE_ROWS, seed=0)
        self._has_labels = bool(task.target.known(task.y).any())
        self._typical = typical_row(task.features, self._sample.x)
        self._pairings: dict[tuple[bytes, bytes], Pairing] = {}
        self._few_rows = self._sample.sample(_IMPORTANCE_ROWS, seed=0)
        self._magnitudes = task_magnitudes(self._sample)
        self._translator = Translator(task)

    def align_all(self, sources: Sequence[Source]) -> list[AlignedSource | str]:
        """Each aligned source, or the reason to skip it. Trees of one layout are mostly checked together."""
        sources, usual = list(map(self._translator.translate, sources)), dict[Source, Pairing]()
        groups: dict[tuple[bytes, int | None], list[Source]] = defaultdict(list)
        for source in sources:
            if source.importance is not None:
                groups[source.layout, source.task_id].append(source)
        for group in groups.values():
            magnitudes = np.array([source.magnitudes for source in group])
            importance = np.array([source.importance for source in group])
            is_usual = self.takes_trees(group[0], magnitudes, importance).tolist()
            usual |= dict.fromkeys(compress(group, is_usual), self.pairing(group[0]))
        return [AlignedSource(s, usual[s]) if s in usual else self._align(s) for s in sources]

    def _align(self, source: Source) -> AlignedSource | str:
        if reason := self._other_task(source):
            return reason
        whole = pairing = self.pairing(source)
        ratios = unit_ratios(source.magnitudes, self._magnitudes, whole.mapping.columns)
        if np.count_nonzero(ratios):
            pairing = self.pairing(source, ratios > 0)
        reason = self._lost_features(source, pairing, whole, ratios) or self._other_classes(source, pairing)
        reason = reason or self._other_time_unit(source, pairing) or self._saturated(source, pairing)
        return reason or AlignedSource(source, pairing)

    def _other_time_unit(self, source: Source, pairing: Pairing) -> str | None:
        model, rows = source.model, self._task.labelled().sample(_SAMPLE_ROWS, seed=0)
        if not model.baseline or not isinstance(rows.target, Events) or TIME in source.same_unit:
            return None
        risks = model.predictor(pairing.mapping, pairing.typical)(rows.x)[:, 1]
        return other_time_unit(model.baseline, rows.target.horizon, risks, rows.y)

    def pairing(self, source: Source, other_unit: Flags | None = None) -> Pairing:
        key = source.layout, b"" if other_unit is None else other_unit.tobytes()
        if key not in self._pairings:
            flags = np.zeros(len(source.model.features), bool) if other_unit is None else other_unit
            self._pairings[key] = pair(self._task, self._typical, source, flags)
        return self._pairings[key]

    def may_translate(self, like: Source) -> bool:
        return self._translator.may_change(like)

    def takes_trees(self, like: Source, magnitudes: Floats, importance: Floats) -> Flags:
        """Which of many tree models like this one are sure to be kept, with the pairing of their layout."""
        pairing = self.pairing(like)
        if self._other_task(like) or self._other_classes(like, pairing):
            return np.zeros(len(magnitudes), bool)
        columns, most_lost = pairing.mapping.columns, 1 if self._request.named is None else _MOST_MISSING
        ratios = unit_ratios(
            magnitudes.reshape(-1, MAGNITUDES).copy(), self._magnitudes, np.tile(columns, len(magnitudes))
        )
        return np.asarray(
            ~ratios.reshape(len(magnitudes), -1).any(axis=1)
            & (importance @ pairing.mismatched < _MOST_MISMATCHED - 1e-9)
            & (importance @ (columns >= 0) > 1 - most_lost + 1e-9)
        )

    def _other_task(self, source: Source) -> str | None:
        if source.task_id is not None and source.task_id == self._request.task_id:
            return "it was made from this task and has seen its labels, so it can only serve other tasks"
        theirs, ours = source.model.target.kind, self._task.target.kind
        if theirs == ours or (ours == "event" and len(source.model.classes) == 2):
            return None
        return (
            f"it predicts {_PREDICTS[theirs]}, and the task's target is {_PREDICTS[ours]}; "
            "set `target` when you upload it"
        )

    def _other_classes(self, source: Source, pairing: Pairing) -> str | None:
        target = self._task.target
        if target.kind == "event" and pairing.unknown_classes:
            return (
                f"its classes are {listed(source.model.classes)}, and it is not known which is the event; "
                "use `label_map` to make that one true, and the other false"
            )
        if not self._has_labels or len(pairing.unknown_classes) < target.width:
            return None
        return (
            f"shares no class with the task: it has {listed(source.model.classes)}, "
            f"and the task has {listed(self._task.classes)}; use `label_map` to pair them"
        )

    def _lost_features(self, source: Source, pairing: Pairing, whole: Pairing, ratios: Floats) -> str | None:
        """Why the source cannot do without its missing and mismatched features, if it cannot."""
        if len(pairing.alignment.matched) == len(ratios):
            return None
        model, lost, shares = source.model, pairing.mapping.columns < 0, source.importance
        if shares is None:
            shares = feature_importance(model, self._own_sample(model, whole, ratios))
        used, unknown = model.used_features, _without_stand_in(model, lost)
        if shares @ pairing.mismatched >= _MOST_MISMATCHED:
            problem = "relies on features that do not match the task's"
            culprits = pairing.mismatched & (shares > 0)
        elif not pairing.alignment.matched:
            problem, culprits = "shares no feature with the task", lost
        elif len(used) and lost[used].all():
            problem = "shares no feature that it uses with the task"
            culprits = np.isin(range(len(lost)), used)
        elif unknown:
            problem = "is a linear score, and gives no typical value for a feature that it must do without"
            culprits = np.isin(range(len(lost)), unknown)
        elif not self._request.names(source) and shares @ lost > _MOST_MISSING:
            problem = "relies mostly on features that the task lacks (name it in `sources` to use it anyway)"
            culprits = lost & (shares > 0)
        else:
            return None
        order = [index for index in np.argsort(-shares, kind="stable").tolist() if culprits[index]]
        return f"{problem}: {'; '.join(self._remedies(model, pairing, ratios, order))}"

    def _saturated(self, source: Source, pairing: Pairing) -> str | None:
        """A linear score need not give a feature's size. Another unit then shows only in its predictions."""
        model, columns = source.model, pairing.mapping.columns
        is_score = source.importance is None and model.members[0].link not in ("identity", "rank")
        if not (is_score and model.classes) or len(self._sample) < _FEWEST_ROWS:
            return None
        used = model.used_features[columns[model.used_features] >= 0]
        unsized = used[np.isnan(source.magnitudes[used, 0]) & ~np.isnan(self._magnitudes[columns[used], 1])]
        unsized = unsized[[model.features[index].name not in source.same_unit for index in unsized]]
        if not len(unsized):
            return None
        predictions = model.predictor(pairing.mapping, pairing.typical)(self._few_rows.x)
        if np.ptp(predictions.argmax(axis=1)) or np.median(predictions.max(axis=1)) < 1 - _CERTAIN:
            return None
        shares = feature_importance(model, self._own_sample(model, pairing, np.zeros(len(columns))))
        suspects = unsized[np.argsort(-shares[unsized], kind="stable")]
        return (
            "it predicts one class with near certainty for every row, so it seems to have one of "
            f"{listed([model.features[index].name for index in suspects])} in another unit "
            "(convert it with `units`, or give times=1 there if it is the same)"
        )

    def _own_sample(self, model: SourceModel, whole: Pairing, ratios: Floats) -> Floats:
        """Some of the task's rows under the model's features, and in its units."""
        x = self._few_rows.under(model.features).x
        return np.where(whole.mapping.columns < 0, np.nan, x / np.where(ratios > 0, ratios, 1))

    def _remedies(self, model: SourceModel, pairing: Pairing, ratios: Floats, lost: list[int]) -> list[str]:
        """What is wrong with these features, and the options that would fix it."""

        def names(flags: Flags) -> str:
            return listed([model.features[index].name for index in lost if flags[index]])

        remedies = []
        if converted := [index for index in lost if ratios[index]]:
            first, ratio = model.features[converted[0]].name, roughly(ratios[converted[0]])
            remedies.append(
                f"it seems to have {names(ratios > 0)} in another unit, as the task's {first} is about "
                f"{ratio} times its own (convert it with `units`, or give times=1 there if it is the same)"
            )
        if recoded := names(pairing.mismatched & (ratios == 0)):
            remedies.append(
                f"the task has {recoded} with other categories, or as a number for a category or the reverse "
                "(pair them with `value_map`, or list codes under `categorical`)"
            )
        if missing := names(~pairing.mismatched):
            remedies.append(
                f"the task has no {missing} ({_naming_advice(model.features, self._task.features)})"
            )
        return remedies


def _without_stand_in(model: SourceModel, lost: Flags) -> list[int]:
    """The lost numbers that a linear score reads, for which it has no typical value, range or centre."""
    unseen = np.full(len(lost), np.nan)
    return [
        index
        for member in model.members
        if isinstance(member, LinearScore)
        for index in np.flatnonzero(lost & np.isnan(member.stand_ins(model.features, unseen))).tolist()
        if model.features[index].type == "number" and index in member.used_features
    ]


def _naming_advice(theirs: Sequence[Feature], ours: Sequence[Feature]) -> str:
    if all(feature.name == f"x{place}" for place, feature in enumerate(theirs)):
        return "the model's inputs have no names: give them in `columns`"
    advice = "use `rename` if the columns have other names"
    if any(feature.name[-1].isdigit() for feature in compress(theirs, has_similar_name(theirs, ours))):
        return f"{advice}, and dummy columns need the task's column listed under `categorical`"
    return advice
