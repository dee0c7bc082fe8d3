"""A task's contents, and the edits that can be made to them. None of this needs the database."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from app.formats.options import ROLES
from app.formats.tables import Data, Plan, Table, append_labels, append_rows, read_training
from app.formats.tables.messages import listed, quote
from app.platform.errors import NotFound
from app.platform.limits import Limits
from app.registry.row_index import RowIndex, id_key
from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, Value
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Ints

_REPEATED_ID = "If they are visits or repeated forms, name that column in `group` rather than `id`."


@dataclass(frozen=True)
class TaskContents:
    """A task's rows with their index, and how its tables are read."""

    rows: Rows
    index: RowIndex
    label: str | None
    options: Plan
    revision: int = 0  # The one that an edit starts from.
    warnings: list[Notice] = field(default_factory=list)


def replaced(old: TaskContents, data: Data, label: str | None, options: Plan, limits: Limits) -> TaskContents:
    """A row that was there before keeps its history, and its label unless it has another."""
    table = read_training(data, label, options, limits, target=old.rows.target.kind)
    kept, repeats = _distinct_rows(table, 0)
    rows, roles = table.rows.take(kept), _taken(table.roles, kept)
    if "id" in roles and options.id == old.options.id:
        origins = old.index.places(roles["id"])
        rows = _with_old_labels(rows, old.rows, origins)
        index = _index_of(rows, roles, old, origins)
    else:
        index = _index_of(rows, roles, old, _equal_rows(rows, old.rows))
        index = replace(index, last_number=old.index.last_number).renumbered(np.arange(len(rows)))
    return TaskContents(
        rows, index, label, table.options, old.revision, _warnings(rows, repeats + table.warnings)
    )


def appended(
    old: TaskContents, data: Data, label: str | None, options: Plan, limits: Limits, *, extrapolate: bool
) -> TaskContents:
    """A row with a known id takes the old one's place. `label` and `options` hold for these rows only."""
    for role in ROLES:
        if getattr(options, role) != (column := getattr(old.options, role)):
            has = f"has no `{role}`" if column is None else f"has {role}={quote(column)}"
            raise InputError(f"The task {has}. To change that, replace the rows.")
    count = len(old.rows)
    table = append_rows(old.rows, data, label, options, limits, extrapolate=extrapolate)
    added, repeats = _distinct_rows(table, count)
    known = old.index.places(table.roles.get("id", [None] * len(added)))[added]
    kept = np.append(np.arange(count), count + added[known == UNMATCHED])
    kept[known[known != UNMATCHED]] = count + added[known != UNMATCHED]
    origins = np.append(np.arange(count), np.full(len(kept) - count, UNMATCHED))
    rows = _with_old_labels(table.rows.take(kept), old.rows, origins).trimmed()
    roles = _taken({role: [*old.index.roles[role], *values] for role, values in table.roles.items()}, kept)
    return TaskContents(
        rows,
        _index_of(rows, roles, old, origins),
        label if old.label is None else old.label,
        old.options.with_findings_of(table.options),
        old.revision,
        _warnings(rows, repeats + table.warnings),
    )


def relabelled(
    old: TaskContents, labels: Sequence[tuple[Value, Value | None]], limits: Limits
) -> TaskContents:
    """`labels` are pairs of an id and a label, which is read as it would be in a table."""
    ids, count = [row_id for row_id, _ in labels], len(old.rows)
    places = old.index.places(ids)
    if unknown := [row_id for row_id, place in zip(ids, places, strict=True) if place == UNMATCHED]:
        raise InputError(f"The task has no row with the id {listed(unknown)}. No label was changed.")
    table = append_labels(old.rows, [label for _, label in labels], old.label or "label", old.options, limits)
    y, given = table.rows.y[:count], table.rows.y[count:]
    y[places] = given
    if (differs := (y[places] != given) & ~(np.isnan(y[places]) & np.isnan(given))).any():
        raise InputError(f"The id {quote(ids[differs.argmax()])} is given two labels. No label was changed.")
    rows, warnings = replace(old.rows, target=table.rows.target, y=y).trimmed(), table.warnings
    if len(old.rows.classes) > 1 and (new := [c for c in rows.classes if c not in old.rows.classes]):
        warnings = [*warnings, notice("new_classes", labels=new)]
    index = _index_of(rows, old.index.roles, old, np.arange(count))
    options = old.options.with_findings_of(table.options)
    return replace(old, rows=rows, index=index, options=options, warnings=warnings)


def erased(old: TaskContents, row_id: Value) -> TaskContents:
    """With the row go the categories, classes and extremes that only it had, and warnings that quote it."""
    place = old.index.places([row_id])[0]
    if place == UNMATCHED:
        raise NotFound(f"The task has no row with the id {quote(row_id)}.")
    kept = np.delete(np.arange(len(old.rows)), place)
    index = old.index.following(kept, _taken(old.index.roles, kept))
    return replace(old, rows=old.rows.take(kept).trimmed(), index=index, warnings=[])


def _taken(roles: Mapping[str, Sequence[Value | None]], places: Ints) -> dict[str, list[Value | None]]:
    return {role: list(map(values.__getitem__, places.tolist())) for role, values in roles.items()}


def _warnings(rows: Rows, of_table: list[Notice]) -> list[Notice]:
    """A task keeps the rows with no label, which any other table leaves out."""
    unlabelled = len(rows) - int(rows.target.known(rows.y).sum())
    others = [warning for warning in of_table if warning.code != "unlabelled_left_out"]
    return [notice("unlabelled_kept", rows=unlabelled), *others] if unlabelled else others


def _distinct_rows(table: Table, start: int) -> tuple[Ints, list[Notice]]:
    """Return the places of the rows from `start` on, each id once. Rows that share an id must be equal."""
    places = np.arange(len(table.rows) - start)
    if (ids := table.roles.get("id")) is None:
        return places, []
    column = quote(table.options.id or "")
    if None in ids:
        raise InputError(f"Column {column}, row {ids.index(None) + 1}: every row needs an id.")
    seen: dict[str, int] = {}
    first = np.array([seen.setdefault(id_key(value), place) for place, value in enumerate(ids)])
    if not len(again := np.flatnonzero(first != places)):
        return places, []
    a, b = (
        np.c_[table.rows.x[which], table.rows.y[which]] for which in (start + first[again], start + again)
    )
    same = ((a == b) | (np.isnan(a) & np.isnan(b))).all(axis=1)
    for values in table.roles.values():
        same &= np.array([id_key(values[row]) == id_key(values[first[row]]) for row in again])
    if not same.all():
        row = again[same.argmin()]
        rows = f"rows {first[row] + 1} and {row + 1}"
        raise InputError(
            f"Column {column}, {rows}: the id {quote(id_key(ids[row]))} names different rows. {_REPEATED_ID}"
        )
    repeated = list(dict.fromkeys(ids[row] for row in again))
    return np.flatnonzero(first == places), [notice("repeated_rows", count=len(repeated), ids=repeated[:20])]


def _with_old_labels(rows: Rows, old: Rows, origins: Ints) -> Rows:
    """Give each row that has no label the one that it had at `origins`. Only PATCH takes a label away."""
    lacking = np.flatnonzero(~rows.target.known(rows.y) & (origins != UNMATCHED))
    earlier = old.take(origins[lacking])
    if not earlier.target.known(earlier.y).any():
        return rows
    target = rows.target.unite([old.target])
    y = rows.target.relabel(rows.y, target).copy()
    y[lacking] = old.target.relabel(earlier.y, target)
    return replace(rows, target=target, y=y).trimmed()


def _index_of(
    rows: Rows, roles: Mapping[str, Sequence[Value | None]], old: TaskContents, origins: Ints
) -> RowIndex:
    """Return the index of rows that were at `origins`, noting each label that was gained, lost or changed."""
    changed, stayed = rows.target.known(rows.y), origins != UNMATCHED
    before = old.rows.y[origins[stayed]]
    differs = old.rows.target.relabel(before, rows.target) != rows.y[stayed]
    changed[stayed] = np.where(changed[stayed], differs, old.rows.target.known(before))
    return old.index.following(origins, roles).with_changed_labels(changed, old.revision + 1)


def _equal_rows(rows: Rows, old: Rows) -> Ints:
    """For each row, find an old one with the same label and values in the shared columns, or UNMATCHED."""
    found = match_features(rows.features, old.features)
    shared = tuple(
        feature for feature, column in zip(rows.features, found, strict=True) if column != UNMATCHED
    )
    if not shared:
        return np.full(len(rows), UNMATCHED)

    def keys(some: Rows) -> list[bytes]:
        some = some.under(shared, rows.target)
        return [line.tobytes() for line in np.nan_to_num(np.column_stack([some.x, some.y]), nan=np.inf)]

    places = defaultdict(list)
    for place, key in enumerate(keys(old)):
        places[key].append(place)
    return np.array([places[key].pop() if places[key] else UNMATCHED for key in keys(rows)])
