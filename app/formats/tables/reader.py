"""Rows to predict or evaluate, under a model's features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.formats.limits import Limits
from app.formats.options import TableOptions
from app.formats.tables.files import Data
from app.formats.tables.labels import as_labels, label_roles, unlabelled_warnings
from app.formats.tables.matching import Selection, select_later
from app.formats.tables.pipeline import Converted, read_columns
from app.formats.tables.plain_json import PlainJsonReader
from app.formats.tables.plan import Plan
from app.formats.tables.rules import rules_for
from core.data.rows import Rows
from core.data.schema import Feature, Value
from core.data.target import Classes, Target
from core.notice import Notice
from core.numerics.arrays import Floats


@dataclass(slots=True)
class Batch:
    """Rows that have been read: one line of `x`, as in `Rows.x`, for each row of the table."""

    x: Floats
    warnings: list[Notice]
    roles: dict[str, list[Value | None]]  # The ids if the table has them, and any other column asked for.


@dataclass(slots=True)
class LabelledBatch(Batch):
    rows: Rows  # Their classes are the model's, followed by any that are new.


class RowReader:
    """A reader of one model's rows. It never changes, so threads may share it.

    With `renamed`, the columns have the features' names already. A table may lack the `optional` features.
    `extrapolate` accepts values that would be refused for lying far from the known ones.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: TableOptions,
        limits: Limits,
        *,
        renamed: bool = False,
        optional: Collection[str] = (),
    ) -> None:
        self._features, self._plan, self._limits = tuple(features), Plan.of(options), limits
        self._naming = self._plan.model_copy(update={"rename": None}) if renamed else self._plan
        self._optional = optional
        self._roles = {} if self._plan.id is None else {"id": self._plan.id}
        self._plain = PlainJsonReader(rules_for(features, self._plan), self._roles, self._naming, limits)

    def read(self, data: Data, *, extrapolate: bool = False) -> Batch:
        if plain := self._plain.read(data):
            return Batch(*plain)
        selection, read = self._read(data, {}, None, extrapolate)
        return Batch(read.lines.T.copy(), selection.warnings.notices(), selection.keys())

    def read_labelled(
        self,
        data: Data,
        label: str,
        target: Target,
        *,
        extra: Mapping[str, str] = {},
        extrapolate: bool = False,
    ) -> LabelledBatch:
        """`extra` names more columns to return, by role. The groups are returned if the table has them."""
        group = {} if self._plan.group is None else {"group": self._plan.group}
        roles = label_roles(label, self._plan, target.kind)
        selection, read = self._read(data, {**roles, **group, **extra}, target, extrapolate)
        if classes := read.categories.get(len(self._features)):
            self._limits.check("classes", len(classes))
            if new := classes[len(target.classes) :]:
                selection.warnings.add("unknown_labels", labels=list(new))
            target = Classes(classes)
        x = np.ascontiguousarray(read.lines[:-1].T)
        rows = Rows(self._features, target, x, as_labels(read.lines[-1], target))
        return LabelledBatch(
            x, unlabelled_warnings(rows) + selection.warnings.notices(), selection.keys(), rows
        )

    def _read(
        self, data: Data, roles: dict[str, str], target: Target | None, extrapolate: bool
    ) -> tuple[Selection, Converted]:
        plan, limits, roles = self._plan, self._limits, self._roles | roles
        selection = select_later(
            data, roles, self._features, self._naming, limits, predicting=True, may_lack=self._optional
        )
        rules = rules_for(
            [*self._features, *selection.time_features],
            plan,
            selection.label_feature(target) if target else None,
        )
        return selection, read_columns(selection, rules, plan, limits, learn=False, extrapolate=extrapolate)
