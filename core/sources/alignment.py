"""Align sources with a task, once, and skip those that cannot be read in its terms.

The tests that compare a source's predictions with each row's label are in `screening`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import attrgetter

import numpy as np

from core.data.copies import originals
from core.data.follow_up import time_of
from core.data.rows import Rows, typical_row
from core.data.schema import Feature, listed, match_names, unite
from core.data.target import Events, Target, move_outputs
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.parts import Chain, Linear, Part, Trees
from core.sources.cox import TIME, other_time_unit
from core.sources.fitting import SOURCE_LEAF_ROWS, fit_source
from core.sources.importance import feature_importance
from core.sources.linear import LinearScore
from core.sources.magnitudes import roughly, task_magnitudes, unit_ratios
from core.sources.model import SourceModel
from core.sources.overlap import hash_inputs, hash_rows, matches_beyond_chance
from core.sources.pairing import Alignment, Pairing, pair
from core.sources.performance import Performance
from core.sources.source import DEFAULT_REQUEST, Skipped, Source, SourceRequest
from core.sources.translation import Translator
from core.trees.graft import Mapping, graft
from core.trees.nodes import Forest

# The shares of a source's importance, in features that it cannot use, at which it is skipped.
_MOST_MISMATCHED, _MOST_MISSING = 1 / 3, 1 / 2

# No usable score puts so many rows in one class, and leaves the others so small a chance (log-odds of 10).
_FEWEST_ROWS, _CERTAIN = 10, 5e-5

_DOUBT = 0.2  # The odds of another unit of time, from which a source's baseline is not trusted.
_SAMPLE_ROWS, _IMPORTANCE_ROWS = 2000, 200
_PREDICTS = {"classes": "classes", "quantity": "a quantity", "event": "a time to an event"}
_CONVERT = "convert it with `units`, or give times=1 there if it is the same"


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

    def predict(self, x: Floats) -> Floats:
        """Predict its own outputs, for rows in the task's schema."""
        return self.model.predictor(self.mapping, self.typical)(x)

    @cached_property
    def predictor(self) -> Part:
        """Its predictions of those classes that the schema lists."""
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
    def overlap(self) -> tuple[int, Ints]:
        """How many of the task's labelled rows are among its own, and which of its own those are."""
        rows, columns, ours = self.source.rows, self.pairing.row_columns, self.pairing.task_hashes
        if rows is None:
            return 0, ours[:0]
        # Most of a registry's sources have none of them, which a search of their sorted hashes shows.
        ordered = self.source.cached("hashes", columns.tobytes(), lambda: np.sort(hash_rows(rows, columns)))
        if not np.count_nonzero(ordered.take(ordered.searchsorted(ours), mode="clip") == ours):
            return 0, ours[:0]
        theirs = hash_rows(rows, columns)
        found = ours[matches_beyond_chance(ours, theirs[originals(rows)])]
        # Those with another label count too. Removing only the rows that agree would reverse the source.
        is_shared = np.isin(hash_inputs(rows, columns), self.pairing.task_inputs if len(found) else ())
        return len(found), np.flatnonzero(is_shared)

    def without_task_rows(self, needs_model: bool = True) -> Source | None:
        """The source without the task's rows, if it has some and its model can be fitted again."""
        rows, model, (count, shared) = self.source.rows, self.model, self.overlap
        if rows is None or not count:
            return None
        rest = rows.take(np.delete(np.arange(len(rows)), shared))
        is_reproducible = model.rows == len(rows) and (model.kind in ("tree", "forest") or model.baseline)
        if len(rest) < SOURCE_LEAF_ROWS or (needs_model and not is_reproducible):
            return None
        refitted = fit_source(rest, "forest" if model.kind == "forest" else "tree")
        return replace(self.source, rows=rest, model=refitted)

    @property
    def notices(self) -> list[Notice]:
        """What is worth knowing besides its `alignment`. A feature that it never reads does not matter."""
        model, notices, sources = self.model, [], [self.name]
        for code, flags in self.pairing.concerns.items():
            used = model.used_features
            if names := [model.features[index].name for index in used[flags[used]].tolist()]:
                notices.append(notice(code, sources=sources, names=names))
        if names := self.pairing.unknown_classes:
            notices.append(notice("source_unknown_classes", sources=sources, names=names))
        if model.target.kind == "event" and not model.baseline:
            notices.append(notice("source_without_baseline", sources=sources))
        if self.source.rows is not None and (count := self.overlap[0]):
            notices.append(notice("source_shares_rows", sources=sources, rows=count))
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
        if need_rows and isinstance(result, AlignedSource) and result.source.rows is None:
            fault = "are withheld" if source.rows is None else "have no times in the task's unit"
            result = f"its rows {fault}; use a method or a basis that needs only its model"
        if isinstance(result, AlignedSource):
            aligned.append(result)
        else:
            skipped.append(Skipped(source.name, source.version, result))
    return aligned, [*skipped, *request.unreadable]


def main_feature_in_other_unit(source: Source, x: Floats) -> tuple[str, float] | None:
    """If rows under the source's own features would get it skipped for a unit, the feature and its ratio."""
    model = source.model
    ratios = unit_ratios(source.magnitudes, task_magnitudes(model.features, x))
    if len(x) < _FEWEST_ROWS or not ratios.any():
        return None
    shares = feature_importance(model, x / np.where(ratios > 0, ratios, 1)) * (ratios > 0)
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
        self._task, self._request, sample = task, request, task.sample(_SAMPLE_ROWS, seed=0)
        self._labelled = task.labelled().sample(_SAMPLE_ROWS, seed=0)
        self._few_rows = sample.sample(_IMPORTANCE_ROWS, seed=0)
        self._typical = typical_row(task.features, sample.x)
        # The last two rows are for the negative columns of features that the task lacks.
        self._magnitudes = np.vstack([task_magnitudes(task.features, sample.x), np.full((2, 2), np.nan)])
        self._pairings: dict[tuple[bytes, bytes], Pairing] = {}
        self.translator = Translator(task)

    def align_all(self, sources: Sequence[Source]) -> list[AlignedSource | str]:
        """Each aligned source, or the reason to skip it. Trees of one layout are mostly checked together."""
        sources, usual = list(map(self.translator.translate, sources)), dict[Source, Pairing]()
        groups: dict[tuple[bytes, int | None], list[Source]] = defaultdict(list)
        for source in sources:
            if source.importance is not None and not source.model.baseline:
                groups[source.layout, source.task_id].append(source)
        for group in groups.values():
            magnitudes = np.array([source.magnitudes for source in group])
            is_usual = self.sure_to_keep(group[0], magnitudes, np.array([one.importance for one in group]))
            usual |= dict.fromkeys(compress(group, is_usual.tolist()), self.pairing(group[0]))
        return [AlignedSource(s, usual[s]) if s in usual else self._align(s) for s in sources]

    def sure_to_keep(self, like: Source, magnitudes: Floats, importance: Floats) -> Flags:
        """Which of many tree models like this one are sure to be kept, with the pairing of their layout."""
        pairing = self.pairing(like)
        if self._other_task(like) or self._other_classes(like, pairing):
            return np.zeros(len(magnitudes), bool)
        columns, most_lost = pairing.mapping.columns, 1 if self._request.named is None else _MOST_MISSING
        return np.asarray(
            ~unit_ratios(magnitudes, self._magnitudes[columns]).any(axis=1)
            & (importance @ pairing.mismatched < _MOST_MISMATCHED - 1e-9)
            & (importance @ (columns >= 0) > 1 - most_lost + 1e-9)
        )

    def pairing(self, source: Source, other_unit: Flags | None = None) -> Pairing:
        flags = np.zeros(len(source.model.features), bool) if other_unit is None else other_unit
        if (key := (source.layout, flags.tobytes())) not in self._pairings:
            self._pairings[key] = pair(self._task, self._typical, source, flags)
        return self._pairings[key]

    def _align(self, source: Source) -> AlignedSource | str:
        if reason := self._other_task(source):
            return reason
        ratios = unit_ratios(source.magnitudes, self._magnitudes[self.pairing(source).mapping.columns])
        aligned = AlignedSource(source, self.pairing(source, ratios > 0))
        reason = self._lost_features(aligned, ratios) or self._other_classes(source, aligned.pairing)
        checked = reason or self._with_checked_times(aligned)
        return checked if isinstance(checked, str) else self._saturated(aligned, ratios) or checked

    def _other_task(self, source: Source) -> str | None:
        if source.task_id is not None and source.task_id == self._request.task_id:
            return "it was made from this task and has seen its labels, so it can only serve other tasks"
        if _is_one_place_off(source.model.features, self._task.features):
            return "its inputs have no names, and the task's x1 may be its x0; name them in `columns`"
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
        if not len(self._labelled) or len(pairing.unknown_classes) < target.width:
            return None
        return (
            f"shares no class with the task: it has {listed(source.model.classes)}, "
            f"and the task has {listed(target.classes)}; use `label_map` to pair them"
        )

    def _with_checked_times(self, aligned: AlignedSource) -> AlignedSource | str:
        """Hazard ratios have no unit. So if the unit of time is in doubt, only they are kept."""
        model, rows = aligned.model, self._labelled
        if not model.baseline or not isinstance(rows.target, Events) or TIME in aligned.source.same_unit:
            return aligned
        horizon, longest = rows.target.horizon, np.abs(rows.y).max(initial=0)
        evidence = model.baseline, horizon, aligned.predict(rows.x)[:, 1], rows.y
        if not other_time_unit(*evidence, least_odds=_DOUBT):
            return aligned
        if other_time_unit(*evidence):
            ours = f", and the task's at {time_of(longest):g}" if len(rows) else ""
            return (
                f"its times seem to be in another unit than the task's: the horizon is {horizon:g}, its "
                f"follow-up ends at about {model.baseline.rough_end:g}{ours}; convert the times that are "
                f'not in the horizon\'s unit with `units`, as in {{"{TIME}": {{"times": 12}}}}, or give the '
                "source times=1 there if the unit is the same"
            )
        if longest < horizon:  # The task's labels cannot tell the risk by themselves.
            return aligned
        ranking = replace(model, members=(replace(model.members[0], link="rank"),), baseline=None)
        return replace(aligned, source=replace(aligned.source, model=ranking, rows=None))

    def _lost_features(self, aligned: AlignedSource, ratios: Floats) -> str | None:
        """Why the source cannot do without its missing and mismatched features, if it cannot."""
        if len(aligned.alignment.matched) == len(ratios):
            return None
        model, mismatched, lost = aligned.model, aligned.pairing.mismatched, aligned.mapping.columns < 0
        shares, used = self._importance(aligned, ratios), model.used_features
        if shares @ mismatched >= _MOST_MISMATCHED:
            problem = "relies on features that do not match the task's"
            culprits = np.flatnonzero(mismatched & (shares > 0))
        elif lost.all():
            problem, culprits = "shares no feature with the task", np.flatnonzero(lost)
        elif len(used) and lost[used].all():
            problem, culprits = "shares no feature that it uses with the task", used
        elif len(culprits := used[(lost & _needs_value(model))[used]]):
            problem = "is a linear score, and gives no typical value for a feature that it must do without"
        elif not self._request.names(aligned.source) and shares @ lost > _MOST_MISSING:
            problem = "relies mostly on features that the task lacks (name it in `sources` to use it anyway)"
            culprits = np.flatnonzero(lost & (shares > 0))
        else:
            return None
        culprits = culprits[np.argsort(-shares[culprits], kind="stable")]
        return f"{problem}: {'; '.join(_remedies(model, culprits, mismatched, ratios))}"

    def _saturated(self, aligned: AlignedSource, ratios: Floats) -> str | None:
        """A linear score need not give a feature's size. Another unit then shows only in its predictions."""
        source, model, used = aligned.source, aligned.model, aligned.model.used_features
        is_score = source.importance is None and model.members[0].link not in ("identity", "rank")
        if not (is_score and model.classes) or len(self._task) < _FEWEST_ROWS:
            return None
        is_unsized = np.isnan(source.magnitudes[:, 0]) & (self._magnitudes[aligned.mapping.columns, 0] > 0)
        if not (
            unsized := [i for i in used[is_unsized[used]] if model.features[i].name not in source.same_unit]
        ):
            return None
        predictions = aligned.predict(self._few_rows.x)
        if np.ptp(predictions.argmax(axis=1)) or np.median(predictions.max(axis=1)) < 1 - _CERTAIN:
            return None
        unsized.sort(key=self._importance(aligned, ratios).item, reverse=True)
        return (
            "it predicts one class with near certainty for every row, so it seems to have one of "
            f"{listed([model.features[index].name for index in unsized])} in another unit ({_CONVERT})"
        )

    def _importance(self, aligned: AlignedSource, ratios: Floats) -> Floats:
        """A linear score's is measured on some of the task's rows, converted to its own units."""
        if aligned.source.importance is not None:
            return aligned.source.importance
        x = self._few_rows.under(aligned.model.features).x / np.where(ratios > 0, ratios, 1)
        is_known = (aligned.mapping.columns >= 0) | (ratios > 0)
        return feature_importance(aligned.model, np.where(is_known, x, np.nan))


def _is_one_place_off(theirs: Sequence[Feature], ours: Sequence[Feature]) -> bool:
    """Inputs with no names are called x0, x1 and so on, whereas people number columns from 1."""
    if any(feature.name != f"x{place}" for place, feature in enumerate(theirs)):
        return False
    first, beyond = match_names(["x0", f"x{len(theirs)}"], [feature.name for feature in ours])
    return bool(first < 0 <= beyond)


def _needs_value(model: SourceModel) -> Flags:
    """The numbers that a linear score reads, for which it has no typical value, range or centre."""
    is_number, needed = [f.type == "number" for f in model.features], np.zeros(len(model.features), bool)
    for member in model.members:
        if isinstance(member, LinearScore):
            stand_ins = member.stand_ins(model.features, np.full(len(needed), np.nan))
            needed[member.used_features] |= np.isnan(stand_ins[member.used_features])
    return needed & is_number


def _remedies(model: SourceModel, lost: Ints, mismatched: Flags, ratios: Floats) -> Iterable[str]:
    """What is wrong with the `lost` features, and the options that would fix it."""

    def names(flags: Flags) -> str:
        return listed([model.features[index].name for index in lost[flags[lost]]])

    for first in lost[ratios[lost] > 0][:1]:
        yield (
            f"it seems to have {names(ratios > 0)} in another unit, as the task's "
            f"{model.features[first].name} is about {roughly(ratios[first])} times its own ({_CONVERT})"
        )
    if recoded := names(mismatched & (ratios == 0)):
        yield (
            f"the task has {recoded} with other categories, or as a number for a category or the reverse "
            "(pair them with `value_map`, where null drops one that the task lacks, or list codes under "
            "`categorical`)"
        )
    if missing := names(~mismatched):
        yield (
            f"the task has no {missing} (use `rename` if they have other names, `columns` if the model gives "
            "none, or for dummy columns list the task's column under `categorical`)"
        )
