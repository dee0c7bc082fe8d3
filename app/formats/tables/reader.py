"""Read rows to predict or evaluate, under a model's features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from app.formats.options import TableOptions
from app.formats.tables.files import Data
from app.formats.tables.labels import label_roles
from app.formats.tables.matching import select_later
from app.formats.tables.pipeline import EarlierRows, Table, read_table, unlabelled_warnings
from app.formats.tables.plain_json import PlainJsonReader
from app.formats.tables.plan import Plan
from app.formats.tables.rules import rules_for
from app.platform.limits import Limits
from core.data.rows import Rows
from core.data.schema import Feature, Value
from core.data.target import Quantity, Target
from core.notice import Notice
from core.numerics.arrays import Floats


@dataclass(slots=True)
class Batch:
    """Rows that have been read, with one row of `x`, as in `Rows.x`, for each row of the table."""

    x: Floats
    warnings: list[Notice]
    roles: dict[str, list[Value | None]]  # The ids if the table has them, and any other column asked for.


@dataclass(slots=True)
class LabelledBatch(Batch):
    rows: Rows  # Their classes are the model's, followed by any that are new.


class RowReader:
    """A reader of one model's rows. It never changes, so threads may share it.

    With `renamed`, the columns already have the features' names. A table may lack the `optional` features.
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
        table = self._read(data, self._roles, Quantity(), extrapolate)  # Without labels, any target will do.
        return Batch(table.rows.x, table.warnings, table.roles)

    def read_labelled(
        self,
        data: Data,
        label: str,
        target: Target,
        *,
        extra: Mapping[str, str] = {},
        extrapolate: bool = False,
    ) -> LabelledBatch:
        """`extra` names more columns to return, by role. Any ids and groups are returned too."""
        roles = {**self._plan.roles, **label_roles(label, self._plan, target.kind), **extra}
        table = self._read(data, roles, target, extrapolate)
        return LabelledBatch(
            table.rows.x, unlabelled_warnings(table.rows) + table.warnings, table.roles, table.rows
        )

    def _read(self, data: Data, roles: Mapping[str, str], target: Target, extrapolate: bool) -> Table:
        selection = select_later(data, roles, self._features, self._naming, self._limits, self._optional)
        earlier = EarlierRows(self._features, target)
        return read_table(selection, earlier, self._plan, self._limits, learn=False, extrapolate=extrapolate)
