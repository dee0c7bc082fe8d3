"""How sources line up with a task: what they share, what to warn of, and which cannot be used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import attrgetter

import numpy as np

from core.data.rows import Rows, match_features, typical_row
from core.data.schema import UNMATCHED, Feature, Value, listed, match_names, match_values, unite
from core.data.target import Target, move_outputs
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints, compiled
from core.predictors.parts import Chain, Linear, Part, Trees
from core.sources.alignment import Aligner, Alignment
from core.sources.model import SourceModel
from core.sources.overlap import RowIndex
from core.sources.source import Skipped, Source
from core.sources.spelling import words_of
from core.trees.graft import Mapping, graft, map_schema
from core.trees.nodes import ABSENT, LEAF, Forest

_TYPICAL_ROWS = 2000
_FEW_LABELS, _PROBE_ROWS = 5, 32
_PREDICTS = {"classes": "classes", "quantity": "a quantity"}


@dataclass(frozen=True, eq=False)
class Lineup:
    """What a task shares with the sources of one layout."""

    shared: Flags  # for each of the task's features
    mapping: Mapping  # from the model's features to the task's
    outputs: Ints  # the task's index of each of the model's outputs, or UNMATCHED
    warnings: list[str]
    row_index: RowIndex | None  # finds the task's rows among a source's, if it has rows


class Matcher:
    """Lines sources up with one task. Sources of one layout share the work."""

    def __init__(self, task: Rows) -> None:
        self.task = task
        self._has_labels = bool(task.target.known(task.y).any())
        self._lineups: dict[bytes, Lineup] = {}
        self._aligner = Aligner(task)

    @cached_property
    def ranges(self) -> Floats:
        """(2, features): the least and greatest value in the task's rows, or NaN."""
        x = self.task.x
        return np.array([np.fmin.reduce(x, initial=np.nan), np.fmax.reduce(x, initial=np.nan)])

    @cached_property
    def typical(self) -> Floats:
        """A typical value of each of the task's features, or NaN."""
        return typical_row(self.task.features, self.task.sample(_TYPICAL_ROWS, seed=0).x)

    @cached_property
    def _gaps_and_lows(self) -> tuple[Flags, Floats]:
        """For each column, and then for the two negative indices."""
        gaps = np.isnan(self.task.x).any(axis=0)
        return np.append(gaps, [False, False]), np.append(self.ranges[0], [np.nan, np.nan])

    def lineup(self, source: Source) -> Lineup:
        if (lineup := self._lineups.get(source.layout)) is None:
            lineup = self._lineups[source.layout] = _line_up(self.task, source)
        return lineup

    def select(
        self, sources: Iterable[Source], need_rows: bool = False
    ) -> tuple[list[Source], list[Skipped]]:
        """The usable sources and the rest, each in order of name. There may be none of either.

        A usable source comes back in the task's terms: see `Aligner`.
        """
        usable, skipped = [], []
        for source in map(self._aligner.align, sorted(sources, key=attrgetter("name", "version"))):
            reason = self._obstacle(source)
            if reason is None and need_rows and source.rows is None:
                reason = "its rows are withheld"
            if reason is None:
                usable.append(source)
            else:
                skipped.append(Skipped(source.name, source.version, reason))
        return usable, skipped

    def suits_as_it_is(self, source: Source) -> bool:
        """Whether the source's model can be used, and no model of its layout has to be aligned first."""
        features, target = source.model.features, source.model.target
        may_change = Alignment(features, target, np.ones(len(features), bool), self.task)
        return not may_change and self._obstacle(source) is None

    def predictor(self, source: Source) -> Part:
        """The source's own predictions for the task's rows, of those classes that the task lists."""
        lineup, width = self.lineup(source), self.task.target.width
        part = source.model.predictor(lineup.mapping, self.typical)
        if np.array_equal(lineup.outputs, np.arange(width)):
            return part
        if isinstance(part, Trees):
            return replace(part, values=move_outputs(part.values, lineup.outputs, width))
        moves = move_outputs(np.eye(len(lineup.outputs)), lineup.outputs, width)
        return Chain((part, Linear(moves, np.zeros(width))))

    def graft(self, source: Source, forest: Forest) -> Forest:
        """The source's `forest`, for the task's rows and outputs."""
        lineup = self.lineup(source)
        values = move_outputs(forest.values, lineup.outputs, self.task.target.width)
        return Forest(graft(forest.nodes, lineup.mapping), values)

    def warnings(self, source: Source) -> list[str]:
        """What would otherwise go wrong in silence."""
        lineup = self.lineup(source)
        warnings = lineup.warnings.copy()
        apart = _ranges_apart(source.ranges, self.ranges, lineup.mapping.columns)
        if len(apart):
            names = [self.task.features[column].name for column in apart]
            warnings.append(f"its range of {listed(names)} does not meet the task's: another unit?")
        if source.model.forest is None and (guessed := self._guessed(source.model, lineup)):
            warnings.append(f"a typical value stands in for {listed(guessed)}, in rows that lack one")
        if self._predicts_apart(source):
            warnings.append("what it predicts does not meet the range of the task's labels: another unit?")
        if lineup.row_index and source.rows is not None and (count := lineup.row_index.count_in(source.rows)):
            warnings.append(
                f"{count} of the task's rows {'is' if count == 1 else 'are'} also in this source, "
                "which flatters its score and the held-out evidence"
            )
        return warnings

    def model_warnings(self, sources: Sequence[Source]) -> list[Notice]:
        """The warnings of a model that is built on these sources. Sources with the same warning share it."""
        if not sources:
            return [notice("no_usable_source")]
        names: dict[str, list[str]] = {}
        for source in sources:
            for warning in self.warnings(source):
                names.setdefault(warning, []).append(source.name)
        return [notice("text", text=f"{listed(group)}: {warning}") for warning, group in names.items()]

    @cached_property
    def _quantities(self) -> tuple[Floats, float, float] | None:
        """Some rows, and the least and greatest label, if there are enough labels of a quantity to tell."""
        if self.task.target.kind != "quantity" or len(rows := self.task.labelled()) < _FEW_LABELS:
            return None
        return rows.sample(_PROBE_ROWS, seed=0).x, float(rows.y.min()), float(rows.y.max())

    def _predicts_apart(self, source: Source) -> bool:
        if self._quantities is None:
            return False
        (x, low, high), forest = self._quantities, source.model.forest
        # The leaves of a single tree are quicker to look at than its predictions.
        if forest is not None and len(forest.nodes.roots) == 1:
            said = forest.values[forest.nodes.feature == LEAF]
        else:
            said = self.predictor(source)(x)
        return bool(said.max() < low or high < said.min())

    def _guessed(self, model: SourceModel, lineup: Lineup) -> list[str]:
        """The features for which a linear score takes a typical value, in some or all of the task's rows."""
        columns = lineup.mapping.columns
        has_gaps, lows = self._gaps_and_lows
        guessed = model.guessed_features(columns == ABSENT, has_gaps[columns], lows[columns])
        return [model.features[index].name for index in guessed.tolist()]

    def _obstacle(self, source: Source) -> str | None:
        lineup, model = self.lineup(source), source.model
        if (theirs := model.target.kind) != (ours := self.task.target.kind):
            return f"it predicts {_PREDICTS[theirs]}, and the task's target is {_PREDICTS[ours]}"
        shares_feature, uses_one, shares_class = _sharing(
            lineup.mapping.columns, model.used_features, lineup.outputs
        )
        if not shares_feature:
            return "; ".join(["shares no feature with the task", *_remedies(self.task, source)])
        if self._has_labels and not shares_class:
            return (
                f"shares no class with the task: it has {listed(model.classes)}, "
                f"and the task has {listed(self.task.classes)} (`label_map` can line them up)"
            )
        if not uses_one:
            names = [model.features[index].name for index in model.used_features]
            uses = "uses" if model.forest is None else "splits on"
            reason = f"shares no feature that it {uses} with the task: it {uses} {listed(names)}"
            return "; ".join([reason, *_remedies(self.task, source)])
        return None


def require_some(usable: Sequence[Source], skipped: Sequence[Skipped]) -> None:
    """Raise, with the reasons, if no source can be used."""
    if usable:
        return
    if not skipped:
        raise InputError("There is no source to use. Upload one, or widen the selection.")
    reasons = [f"{item.name}@{item.version} ({item.reason})" for item in skipped]
    raise InputError(f"No source can be used: {listed(reasons)}.")


def model_schema(task: Rows, sources: Sequence[Source]) -> tuple[tuple[Feature, ...], Target]:
    """The task's filled features, and its categories and classes with those that the sources declare."""
    features = task.without_empty_columns().features
    models = list({source.layout: source.model for source in sources}.values())
    groups = [[feature.categories] for feature in features]
    for model in models:
        for index, column in enumerate(match_features(features, model.features).tolist()):
            if column != UNMATCHED:
                groups[index].append(model.features[column].categories)
    widened = tuple(
        replace(feature, categories=unite(group)) if feature.type == "category" else feature
        for feature, group in zip(features, groups, strict=True)
    )
    return widened, task.target.unite(model.target for model in models)


def _line_up(task: Rows, source: Source) -> Lineup:
    model, rows = source.model, source.rows
    columns = match_features(task.features, model.features)
    shared = task.filled & (columns != UNMATCHED)
    if rows is not None:
        shared &= np.append(rows.filled, False)[match_features(task.features, rows.features)]
    mapping = map_schema(model.features, task.features, shared)
    outputs = model.target.match(task.target)

    conflicts = _remedies(task, source) if (mapping.columns < 0).any() else []
    lacking = [f.name for f, lacks in zip(task.features, task.filled & ~shared, strict=True) if lacks]
    extra = [f.name for f, column in zip(model.features, mapping.columns, strict=True) if column < 0]
    warnings = [
        *conflicts,
        *_note("lacks the {}", ("feature", "features"), lacking),
        *_note("has the {}, which the task lacks", ("feature", "features"), extra),
    ]
    if task.classes:
        warnings += _one_sided(("class", "classes"), task.classes, model.classes, model.classes, "")
    # Only what the model declares is named. A category that is rare in the rows stays private.
    private = model.features if rows is None else rows.features
    for feature, column, own, is_shared in zip(
        task.features, columns, match_features(task.features, private), shared, strict=True
    ):
        if is_shared and feature.type == "category":
            declared, known = model.features[column].categories, private[own].categories
            nouns = ("category", "categories")
            warnings += _one_sided(nouns, feature.categories, declared, known, f" of {feature.name}")
    row_index = None if rows is None else RowIndex(task, rows, shared)
    return Lineup(shared, mapping, outputs, warnings, row_index)


def _remedies(task: Rows, source: Source) -> list[str]:
    """The features that nearly match, each with the option that would line it up."""
    theirs = [feature.name for feature in source.model.features]
    ours = [feature.name for feature in task.features]
    spare = list(compress(theirs, match_names(theirs, ours) == UNMATCHED))
    if spare == theirs and theirs[:1] == ["x0"]:
        return ["its inputs have no names (upload it with `columns`)"]
    lacking = list(compress(task.features, match_names(ours, theirs) == UNMATCHED))
    alike = {words_of(feature.name).replace(" ", "") for feature in lacking}
    near = [name for name in spare if words_of(name).replace(" ", "") in alike]
    stems = {stem for name in spare for stem, _, code in [words_of(name).rpartition(" ")] if code.isdigit()}
    coded = [f.name for f in lacking if f.type == "number" and words_of(f.name) in stems]
    return [
        *_type_conflicts(task, source),
        *([f"its {listed(near)} may be the task's under another name (`rename` says which)"] if near else []),
        *(
            [f"it may have dummy columns for {listed(coded)} (list it under `categorical` in the task)"]
            if coded
            else []
        ),
    ]


def _type_conflicts(task: Rows, source: Source) -> list[str]:
    theirs = source.model.features
    columns = match_names([feature.name for feature in task.features], [feature.name for feature in theirs])
    return [
        f"{feature.name} is a {theirs[column].type} here and a {feature.type} in the task "
        "(list it under `categorical` on both sides if its numbers are codes)"
        for feature, column, filled in zip(task.features, columns.tolist(), task.filled, strict=True)
        if filled and column != UNMATCHED and theirs[column].type != feature.type
    ]


def _one_sided(
    nouns: tuple[str, str], ours: Sequence[Value], declared: Sequence[Value], known: Sequence[Value], of: str
) -> list[str]:
    lacking = [ours[index] for index in np.flatnonzero(match_values(ours, known) == UNMATCHED).tolist()]
    extra = [declared[index] for index in np.flatnonzero(match_values(declared, ours) == UNMATCHED).tolist()]
    return [
        *(note + of for note in _note("lacks the {}", nouns, lacking)),
        *(f"{note}{of}, which the task lacks" for note in _note("has the {}", nouns, extra)),
    ]


def _note(template: str, nouns: tuple[str, str], items: Sequence[Value]) -> list[str]:
    return [template.format(f"{nouns[len(items) > 1]} {listed(items)}")] if items else []


@compiled
def _sharing(columns: Ints, used_features: Ints, classes: Ints) -> tuple[bool, bool, bool]:
    uses_one = len(used_features) == 0
    for feature in used_features:
        uses_one |= columns[feature] >= 0
    return bool((columns >= 0).any()), uses_one, bool((classes >= 0).any())


@compiled
def _ranges_apart(theirs: Floats, ours: Floats, columns: Ints) -> Ints:
    """The task's columns whose values all lie to one side of the source's."""
    apart, count = np.empty(len(columns), np.int32), 0
    for feature, column in enumerate(columns):
        if column < 0:
            continue
        # A sparse count may well stay below every threshold.
        below = ours[1, column] < theirs[0, feature] and (theirs[2, feature] or ours[0, column] > 0)
        if below or theirs[1, feature] < ours[0, column]:
            apart[count] = column
            count += 1
    return apart[:count]
