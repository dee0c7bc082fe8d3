"""Pick a table's features, and the columns that have a role, by name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.formats.errors import NoRows
from app.formats.limits import Limits
from app.formats.options import TableOptions
from app.formats.tables.categories import read_keys
from app.formats.tables.cells import Column, Sheet
from app.formats.tables.files import Data, open_table
from app.formats.tables.header import FileHints, is_number
from app.formats.tables.messages import Warnings, listed, quote
from app.formats.tables.plan import Plan
from app.formats.tables.rules import is_empty, locate, renamed
from core.data.schema import UNMATCHED, Feature, Value, match_names, name_key
from core.data.target import Target
from core.errors import InputError

_UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
_NAMING_OPTIONS = ("rename", "categorical", "value_map", "missing_values", "units", "ignore", "dates")
_ID = re.compile(
    r"(?i:index|rownames?|mrn|(.*[-_ .])?(id|identifier|uuid)|id[-_ .].*"
    r"|(patient|subject|person|participant|record|case|sample|customer|user|row|encounter|serial)(en)?"
    r"[-_ .]*(id|no|nr|num|number|key|#)\.?)|.*[a-z](Id|ID)"
)
# Such as PATID, but also paid.
_PERHAPS_ID = re.compile(r"(?i).*id\d*|id(no|nr|num)|n[or]\.?|#|serial|patient|subject")


@dataclass
class Selection:
    """The columns to read, under their new names."""

    rows: int
    features: list[Column | None]  # None for one that was always empty, and that the table lacks.
    roles: dict[str, Column]
    warnings: Warnings
    others: list[str]  # The first table's ids, or the columns of a later one that nothing names.

    @property
    def columns(self) -> list[Column | None]:
        return [*self.features, *(self.roles[role] for role in ("time", "label") if role in self.roles)]

    @property
    def time_features(self) -> list[Feature]:
        """The times are read as one more number, of any size."""
        return [Feature(self.roles["time"].name, "number")] if "time" in self.roles else []

    def label_feature(self, target: Target) -> Feature:
        kind: Literal["number", "category"] = "number" if target.kind == "quantity" else "category"
        return Feature(self.roles["label"].name, kind, target.classes if target.kind == "classes" else ())

    def keys(self) -> dict[str, list[Value | None]]:
        """Return the values of each column that has a role, but for the label and its time."""
        return {
            role: read_keys(column) for role, column in self.roles.items() if role not in ("time", "label")
        }


def select_first(
    data: Data, roles: Mapping[str, str], known: Sequence[Feature], plan: Plan, limits: Limits
) -> Selection:
    """Take every column as a feature unless it has a role, is ignored, has no name or is an id."""
    known_names = [feature.name for feature in known]
    hints = _file_hints([*roles.values(), *known_names], plan, first=True)
    sheet, warnings = _open(data, hints, plan, limits, known_names)
    names = renamed([name.strip() for name in sheet.names], plan)
    special = _find_roles(roles, (), sheet.names, plan)
    if special.get("label", UNMATCHED) in (index for role, index in special.items() if role != "label"):
        raise InputError(f"The label {quote(roles['label'])} cannot have another role as well.")
    if isinstance(data, bytes) and not plan.columns:
        _check_has_header(names, warnings, labelled="label" in roles)
    features, ids = [], []
    unused = _unused(names, special.values(), plan)
    site = _find_roles({"site": plan.site} if plan.site else {}, (), sheet.names, plan).get("site")
    if site is not None and site not in unused:
        raise InputError(f"The site column {quote(names[site])} cannot be ignored, or have another role.")
    kept = [site, *locate([*(plan.categorical or ()), *(plan.dates or ()), *known_names], names, plan)]
    for index in unused:
        column = _column(sheet, index, names[index])
        if _UNNAMED.fullmatch(column.name):
            if any(value is not None for value in column.distinct.values):
                warnings.add("unnamed_column", position=index + 1)
        elif index not in kept and _is_id(column):
            ids.append(column.name)
            warnings.about(column.name, "id_left_out")
        else:
            features.append(column)
    if not features:
        raise InputError("The table has no column to learn from.")
    if twice := [name for name, count in Counter(column.name for column in features).items() if count > 1]:
        raise _duplicate_error(twice)
    by_role = {role: _column(sheet, index, names[index]) for role, index in special.items()}
    return Selection(sheet.rows, list(features), by_role, warnings, ids)


def select_later(
    data: Data,
    roles: Mapping[str, str],
    features: Sequence[Feature],
    plan: Plan,
    limits: Limits,
    *,
    predicting: bool = False,
    may_lack: Collection[str] = (),
) -> Selection:
    """Find known features. In rows to predict the id and group are optional, and an empty row is a row."""
    wanted, optional = [feature.name for feature in features], ("id", "group") if predicting else ()
    needed = [name for role, name in roles.items() if role not in optional]
    hints = replace(_file_hints(wanted + needed, plan, first=False), keep_empty_rows=predicting)
    sheet, warnings = _open(data, hints, plan, limits, ())
    limits.check("cells", sheet.rows * len(features))
    found = find_columns(wanted, sheet.names, plan)
    absent = [feature for feature, index in zip(features, found, strict=True) if index == UNMATCHED]
    required = [feature for feature in absent if not (is_empty(feature) or feature.name in may_lack)]
    if lacking := [feature.name for feature in (absent if len(absent) == len(features) else required)]:
        raise InputError(f"{_lacking(lacking, sheet.names)} Send null or an empty cell for what is unknown.")
    names, special = renamed(sheet.names, plan), _find_roles(roles, optional, sheet.names, plan)
    if special.get("label", len(names)) in found:
        raise InputError(f"The label {quote(roles['label'])} is one of the features.")
    pairs = zip(found, wanted, strict=True)
    columns = [None if index == UNMATCHED else _column(sheet, index, name) for index, name in pairs]
    by_role = {role: _column(sheet, index, names[index]) for role, index in special.items()}
    taken = range(len(names)) if predicting else [*found, *special.values()]
    unused = [names[index] for index in _unused(names, taken, plan)]
    others = [name for name in unused if not _UNNAMED.fullmatch(name) and name not in plan.findings.left_out]
    return Selection(sheet.rows, columns, by_role, warnings, others)


def _open(
    data: Data, hints: FileHints, plan: Plan, limits: Limits, known: Sequence[str]
) -> tuple[Sheet, Warnings]:
    sheet = open_table(data, hints, limits)
    check_options(sheet.names, known, plan)
    if not sheet.rows:
        raise NoRows("The table has no rows.")
    return sheet, Warnings(sheet.warnings)


def check_options(names: Sequence[str], known: Sequence[str], plan: Plan) -> None:
    """An option that is sent with a table must name its columns, or the `known` inputs of its model."""
    for option in _NAMING_OPTIONS:
        given = plan.requested.get(option)
        if not given or (option == "missing_values" and isinstance(given, list)):
            continue
        keys = set(map(name_key, [*names, *known, *renamed([*names, *known], plan)]))
        spellings = zip(given, renamed(list(given), plan), strict=True)
        if unknown := [old for old, new in spellings if not keys & {name_key(old), name_key(new)}]:
            raise InputError(f"`{option}` names {listed(unknown)}, but the columns are {listed(names, 10)}.")


def _column(sheet: Sheet, index: int, name: str) -> Column:
    column = sheet.column(index)
    column.name, column.place = name, sheet.place
    return column


def _file_hints(names: Sequence[str], plan: Plan, *, first: bool) -> FileHints:
    """Describe a table that should have these columns, under their old or their new names."""
    keys = set(map(name_key, names))
    for old, new in (plan.rename or {}).items():
        if keys & {name_key(old), name_key(new)}:
            keys |= {name_key(old), name_key(new)}
    layouts = []
    if columns := plan.columns:
        layouts.append(columns)
        if not first:  # Rows to predict may come without the label, or without all that is not needed.
            needed = [name_key(name) in keys for name in columns]
            ignored = set(locate([*plan.left_out, *plan.findings.left_out], renamed(columns, plan), plan))
            layouts.append([name for index, name in enumerate(columns) if needed[index] or index in ignored])
            layouts.append([name for index, name in enumerate(columns) if needed[index]])
        keys |= set(map(name_key, [*columns, *renamed(columns, plan)]))
    return FileHints(frozenset(keys - {""}), layouts, plan.sheet, plan.encoding, frozenset(plan.requested))


def find_columns(wanted: Sequence[str], names: Sequence[str], options: TableOptions) -> list[int]:
    """Return each wanted column's position, or UNMATCHED. A table may have the old names or the new."""
    attempts = []
    for spelled in (renamed(names, options), names) if options.rename else (names,):
        found: list[int] = match_names(wanted, spelled).tolist()
        exact, loose = Counter(spelled), Counter(map(name_key, spelled))
        # One column cannot stand for both `age` and `Age`.
        uses = Counter(found)
        found = [
            UNMATCHED if uses[index] > 1 and name not in exact else index
            for name, index in zip(wanted, found, strict=True)
        ]
        twice = [name for name in wanted if (exact[name] or loose[name_key(name)]) > 1]
        attempts.append((len(twice), found.count(UNMATCHED), twice, found))
    *_, twice, found = min(attempts, key=lambda attempt: attempt[:2])
    if twice:
        raise _duplicate_error(twice)
    return found


def find_role(name: str, names: Sequence[str], options: TableOptions) -> int:
    """Return the position of a column that is called by its new or its old name, or UNMATCHED."""
    found = (find_columns([spelling], names, options)[0] for spelling in (name, *renamed([name], options)))
    return next((index for index in found if index != UNMATCHED), UNMATCHED)


def _find_roles(
    roles: Mapping[str, str], optional: Collection[str], names: Sequence[str], plan: Plan
) -> dict[str, int]:
    found = {role: find_role(name, names, plan) for role, name in roles.items()}
    for role, index in found.items():
        if index == UNMATCHED and (role not in optional or role in plan.requested):
            raise InputError(_lacking([roles[role]], names, f"{role} column"))
    return {role: index for role, index in found.items() if index != UNMATCHED}


def _unused(names: Sequence[str], used: Collection[int], plan: Plan) -> list[int]:
    ignored = {names[index] for index in locate(plan.left_out, names, plan) if index != UNMATCHED}
    taken = set(used)
    return [index for index, name in enumerate(names) if index not in taken and name not in ignored]


def _is_id(column: Column) -> bool:
    """Whether its name says so, and nearly every row has a whole number or a text of its own."""
    if not (is_named := _ID.fullmatch(column.name)) and not _PERHAPS_ID.fullmatch(column.name):
        return False
    if (numbers := column.plain_numbers) is not None and (numbers % 1 > 0).any():
        return False
    if not is_named and (numbers is None or len(numbers) < 10 or (np.diff(numbers) > 0).mean() < 0.9):
        return False  # A doubtful name counts only if the numbers run on.
    filled = column.distinct.counts()[np.array([value is not None for value in column.distinct.values])]
    return bool(len(filled) > 2 and len(filled) >= 0.9 * filled.sum() and 2 * len(filled) > len(column))


def _check_has_header(names: Sequence[str], warnings: Warnings, *, labelled: bool) -> None:
    """Numbers as names may be a row of data, unless they count from 0."""
    numbers = [name for name in names if is_number(name)]
    if numbers == [str(number) for number in range(len(numbers))]:
        return
    if not labelled and 2 * len(numbers) >= len(names):
        raise InputError("The first row holds numbers. If it is not a header, name the columns in `columns`.")
    warnings.add("numbers_in_header")


def _duplicate_error(names: Sequence[str]) -> InputError:
    advice = "Leave them out with `ignore`, or give each a name of its own."
    return InputError(f"The table has more than one column named {listed(names)}. {advice}")


def _lacking(wanted: Sequence[str], names: Sequence[str], role: str = "column") -> str:
    problem = f"The table lacks the {role}{'s' if len(wanted) > 1 else ''} {listed(wanted, 10)}."
    if any(map(is_number, names)):
        return f"{problem} If it has no header, add one or name the columns in `columns`."
    return f"{problem} It has {listed(names, 10)}." if names else problem
