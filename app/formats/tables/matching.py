"""Pick a table's features, and the columns that have a role, by name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables.cells import Column, Sheet
from app.formats.tables.files import Data, NoRows, open_table
from app.formats.tables.layout import FileHints, check_has_header, is_number
from app.formats.tables.plan import Plan, is_empty, locate, renamed
from app.platform.limits import Limits
from core.data.schema import UNMATCHED, Feature, match_names, name_key, quote
from core.errors import InputError
from core.notice import Notice, notice

_UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")
_NAMING_OPTIONS = ("rename", "categorical", "value_map", "missing_values", "units", "ignore", "dates")
_ID = re.compile(
    r"(?i:index|rownames?|mrn|(.*[-_ .])?(id|identifier|uuid)|id[-_ .].*"
    r"|(patient|subject|person|participant|record|case|sample|customer|user|row|encounter|serial)(en)?"
    r"[-_ .]*(id|no|nr|num|number|key|#)\.?)|.*[a-z](Id|ID)"
)
# These may be ids or not: PATID is one, and paid is not.
_PERHAPS_ID = re.compile(
    r"(?i).*id\d*|id(no|nr|num)|(.*[-_ ])?n[or]\.?|#|serial|patient|subject|row|obs|record|case|sample"
)


@dataclass
class Selection:
    """The columns to read, under their new names."""

    rows: int
    features: list[Column]
    roles: dict[str, Column]
    warnings: list[Notice]
    ids: Sequence[str] = ()  # The columns of a first table that were left out as ids.


def select_first(
    data: Data, roles: Mapping[str, str], known: Sequence[str], plan: Plan, limits: Limits
) -> Selection:
    """Take every column as a feature unless it has a role, is ignored, has no name or is an id."""
    sheet = _open(data, _file_hints([*roles.values(), *known], plan, first=True), known, plan, limits)
    names = renamed([name.strip() for name in sheet.names], plan)
    special = find_roles({**roles, "site": plan.site} if plan.site else roles, sheet.names, plan)
    site = special.pop("site", None)
    if list(special.values()).count(special.get("label", UNMATCHED)) > 1:
        raise InputError(f"The label {quote(roles['label'])} cannot have another role as well.")
    if not plan.columns:
        check_has_header(sheet)
    unused = _unused(names, special.values(), plan)
    if site is not None and site not in unused:
        raise InputError(f"The site column {quote(names[site])} cannot be ignored, or have another role.")
    kept = [site, *locate([*(plan.categorical or ()), *(plan.dates or ()), *known], names, plan)]
    features, ids = [], []
    for index in unused:
        column = sheet.column(index, names[index])
        if _UNNAMED.fullmatch(column.name):
            if any(value is not None for value in column.distinct.values):
                sheet.warnings.append(notice("unnamed_column", position=index + 1))
        elif index not in kept and _is_id(column):
            ids.append(column.name)
            column.warn("id_left_out")
        else:
            features.append(column)
    if not features:
        raise InputError("The table has no column to learn from.")
    _refuse_repeated([name for name, count in Counter(c.name for c in features).items() if count > 1])
    by_role = {role: sheet.column(index, names[index]) for role, index in special.items()}
    return Selection(sheet.rows, features, by_role, sheet.warnings, ids)


def select_later(
    data: Data,
    roles: Mapping[str, str],
    features: Sequence[Feature],
    plan: Plan,
    limits: Limits,
    optional: Collection[str] | None = None,
) -> Selection:
    """Find the known features. For rows to predict, `optional` lists the features that they may lack.

    Such rows may also lack their id and group, and an empty one still counts as a row.
    """
    wanted, predicting = [feature.name for feature in features], optional is not None
    spare_roles = ("id", "group") if predicting else ()
    needed = [name for role, name in roles.items() if role not in spare_roles]
    sheet = _open(data, _file_hints(wanted + needed, plan, predicting=predicting), (), plan, limits)
    limits.check("cells", sheet.rows * len(features))
    found = find_columns(wanted, sheet.names, plan)
    absent = [feature for feature, index in zip(features, found, strict=True) if index == UNMATCHED]
    required = [feature for feature in absent if not (is_empty(feature) or feature.name in (optional or ()))]
    if lacking := [feature.name for feature in (absent if len(absent) == len(features) else required)]:
        raise InputError(f"{_lacking(lacking, sheet.names)} For a missing value, send null or an empty cell.")
    names, special = renamed(sheet.names, plan), find_roles(roles, sheet.names, plan, spare_roles)
    if special.get("label") in found:
        raise InputError(f"The label {quote(roles['label'])} is one of the features.")
    unused = [] if predicting else [names[i] for i in _unused(names, [*found, *special.values()], plan)]
    if extra := [name for name in unused if not (_UNNAMED.fullmatch(name) or name in plan.findings.left_out)]:
        sheet.warnings.append(notice("extra_columns", columns=extra))
    columns = [
        sheet.column(index, name)
        if index != UNMATCHED
        else Column([None] * sheet.rows, name=name, warnings=sheet.warnings)
        for index, name in zip(found, wanted, strict=True)
    ]
    by_role = {role: sheet.column(index, names[index]) for role, index in special.items()}
    return Selection(sheet.rows, columns, by_role, sheet.warnings)


def _open(data: Data, hints: FileHints, known: Sequence[str], plan: Plan, limits: Limits) -> Sheet:
    sheet = open_table(data, hints, limits)
    check_options(sheet.names, known, plan)
    if not sheet.rows:
        raise NoRows("The table has no rows.")
    return sheet


def check_options(names: Sequence[str], known: Sequence[str], plan: Plan) -> None:
    """An option that is sent with a table must name its columns, or the `known` inputs of its model."""
    for option in _NAMING_OPTIONS:
        given = plan.requested.get(option)
        if not given or (option == "missing_values" and isinstance(given, list)):
            continue
        keys = set(map(name_key, [*names, *known, *renamed([*names, *known], plan)]))
        spellings = zip(given, renamed(list(given), plan), strict=True)
        if unknown := [old for old, new in spellings if not keys & {name_key(old), name_key(new)}]:
            raise InputError(f"`{option}` names {quote(unknown)}, but the columns are {quote(names)}.")


def _file_hints(
    names: Sequence[str], plan: Plan, *, first: bool = False, predicting: bool = False
) -> FileHints:
    """Describe a table that should have these columns, under their old or their new names."""
    keys = set(map(name_key, names))
    for old, new in (plan.rename or {}).items():
        if keys & {name_key(old), name_key(new)}:
            keys |= {name_key(old), name_key(new)}
    columns = plan.columns or []
    layouts = [columns] if columns else []
    if columns and not first:  # Later rows may come without the label, or without all that is not needed.
        needed = [name_key(name) in keys for name in columns]
        ignored = set(locate([*plan.left_out, *plan.findings.left_out], renamed(columns, plan), plan))
        layouts.append([name for index, name in enumerate(columns) if needed[index] or index in ignored])
        layouts.append([name for index, name in enumerate(columns) if needed[index]])
    keys = (keys | set(map(name_key, [*columns, *renamed(columns, plan)]))) - {""}
    return FileHints(frozenset(keys), layouts, plan, predicting)


def find_columns(wanted: Sequence[str], names: Sequence[str], options: TableOptions) -> list[int]:
    """Return each wanted column's position, or UNMATCHED. A table may have the old names or the new."""
    attempts = []
    for spelled in (renamed(names, options), names) if options.rename else (names,):
        found: list[int] = match_names(wanted, spelled).tolist()
        exact, loose, uses = Counter(spelled), Counter(map(name_key, spelled)), Counter(found)
        # One column cannot stand for both `age` and `Age`.
        found = [
            UNMATCHED if uses[i] > 1 and name not in exact else i
            for name, i in zip(wanted, found, strict=True)
        ]
        twice = [name for name in wanted if (exact[name] or loose[name_key(name)]) > 1]
        attempts.append((len(twice), found.count(UNMATCHED), twice, found))
    *_, twice, found = min(attempts, key=lambda attempt: attempt[:2])
    _refuse_repeated(twice)
    return found


def find_roles(
    roles: Mapping[str, str], names: Sequence[str], plan: Plan, optional: Collection[str] = ()
) -> dict[str, int]:
    """Return the position of each role's column, which may be called by its new or its old name."""
    found = {}
    for role, name in roles.items():
        places = (find_columns([spelling], names, plan)[0] for spelling in (name, *renamed([name], plan)))
        if (place := next((place for place in places if place != UNMATCHED), None)) is not None:
            found[role] = place
        elif role not in optional or role in plan.requested:
            raise InputError(_lacking([name], names, f"{role} column"))
    return found


def _unused(names: Sequence[str], used: Collection[int], plan: Plan) -> list[int]:
    ignored = {names[index] for index in locate(plan.left_out, names, plan) if index != UNMATCHED}
    taken = set(used)
    return [index for index, name in enumerate(names) if index not in taken and name not in ignored]


def _is_id(column: Column) -> bool:
    """Whether its name suggests an id, and nearly every row has a different whole number or text."""
    if not (is_named := _ID.fullmatch(column.name)) and not _PERHAPS_ID.fullmatch(column.name):
        return False
    if (numbers := column.plain_numbers) is not None and (numbers % 1 > 0).any():
        return False
    if not is_named and (numbers is None or len(numbers) < 10 or (np.diff(numbers) > 0).mean() < 0.9):
        return False  # A doubtful name counts only if the numbers keep rising.
    filled = column.distinct.counts()[np.array([value is not None for value in column.distinct.values])]
    return bool(len(filled) > 2 and len(filled) >= 0.9 * filled.sum() and 2 * len(filled) > len(column))


def _refuse_repeated(names: Sequence[str]) -> None:
    if names:
        advice = "Leave them out with `ignore`, or give each a different name."
        raise InputError(f"The table has more than one column named {quote(names)}. {advice}")


def _lacking(wanted: Sequence[str], names: Sequence[str], role: str = "column") -> str:
    problem = f"The table lacks the {role}{'s' if len(wanted) > 1 else ''} {quote(wanted)}."
    if any(map(is_number, names)):
        return f"{problem} If it has no header, add one or name the columns in `columns`."
    return f"{problem} It has {quote(names)}." if names else problem
