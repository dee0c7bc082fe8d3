"""Read a label as classes, and refuse one that does not hold classes."""

import re

import numpy as np

from app.formats.limits import Limits
from app.formats.options import TableOptions
from app.formats.tables.categories import EMPTY, CodedValues, joined, lookalikes, read_values
from app.formats.tables.cells import Column, is_marker
from app.formats.tables.messages import listed, quote
from app.formats.tables.rules import Rule
from core.data.rows import Rows
from core.data.schema import UNMATCHED, match_values
from core.data.target import Labels, Target, TargetKind
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Floats

_MANY = 100
_NO_LABEL = (-99, -999, -9999)
_AMOUNT = re.compile(r"[-+]?[0-9]*(?:[.,](?P<fraction>[0-9]+))?(?:e[-+]?[0-9]+)?")
_IF_MEANT = "If it is a class, name the label in `categorical`."


def read_classes(column: Column, rule: Rule, limits: Limits) -> CodedValues:
    """`rule.feature.categories` are the classes that are known already."""
    if rule.unit:
        raise InputError(f"`units` names the label {quote(rule.name)}, which needs `target=quantity`.")
    # Refuse at once a column with far too many numbers to go through one by one.
    numbers = None if rule.mapping else column.plain_numbers
    count = 0 if numbers is None else len(np.unique(numbers[~np.isnan(numbers)]))
    if count > max(limits.max_classes, _MANY):
        if not rule.categorical:
            raise _not_classes(rule.name, "a measurement", count, len(column))
        limits.check("classes", count, f"The label {quote(rule.name)}")
    labels, known = read_values(column, rule, codes=rule.categorical), rule.feature.categories
    if rule.categorical:
        return labels
    is_new = match_values(labels.values, known) == UNMATCHED
    meant = {"none", *(str(value).lower() for value in rule.mapping.values())}
    if "+" in (*labels.values, *known):
        meant.add("-")
    for code, value in enumerate(labels.values):
        if (is_marker(value) or value in _NO_LABEL) and is_new[code] and str(value).lower() not in meant:
            problem = "may mean that there is no label. If so, list it in `missing_values` or `label_map`."
            raise column.refuse(labels.codes == code, f"{problem} {_IF_MEANT}")
    groups = lookalikes(labels, known)
    for first, second, *_ in groups:
        if is_new[[first, second]].all():
            problem = f"looks like the label {listed([labels.values[first]])}. Join them with `label_map`."
            raise column.refuse(labels.codes == second, f"{problem} {_IF_MEANT}")
    return joined(labels, [sorted(group, key=lambda code: bool(is_new[code])) for group in groups])


def check_classes(labels: CodedValues, earlier: int, rule: Rule, limits: Limits) -> None:
    """Refuse labels that look like measurements or ids, unless `categorical` names them.

    `labels` has every class so far, and `earlier` counts the labels before its own.
    """
    classes, rows = len(labels.values), earlier + int((labels.codes != EMPTY).sum())
    amounts = [_AMOUNT.fullmatch(str(value)) for value in labels.values]
    seldom_repeats = classes > 0.6 * rows
    if not all(amounts):
        wrong = classes > 20 and classes > 0.9 * rows
    elif any(
        match and match["fraction"] not in (None, "0", "5") for match in amounts
    ):  # Grades go in halves.
        wrong = classes > 20 or (classes > 2 and seldom_repeats)
    else:
        wrong = (classes > 10 and seldom_repeats) or classes > max(30, 2 * rows**0.5)
    if wrong and not rule.categorical:
        raise _not_classes(rule.name, "a measurement" if all(amounts) else "an id", classes, rows)
    limits.check("classes", classes, f"The label {quote(rule.name)}")


def _not_classes(name: str, kind: str, classes: int, rows: int) -> InputError:
    return InputError(
        f"The label {quote(name)} looks like {kind}, not a class: it has {classes:,} different values in "
        f"{rows:,} rows. To estimate it, send `target=quantity`. Otherwise group them with `label_map`, or "
        "name it in `categorical` if they are classes."
    )


def label_roles(label: str | None, options: TableOptions, kind: TargetKind) -> dict[str, str]:
    """The columns that hold the labels, by role."""
    if kind == "event" and options.time is None:
        raise InputError(
            "`target=event` needs `time`, the column of times to the event or to the end of follow-up."
        )
    if kind != "event" and options.time is not None:
        raise InputError(f"`time` goes with `target=event`, and the target is {kind}.")
    return {} if label is None else {"label": label} | ({"time": options.time} if options.time else {})


def as_labels(line: Floats, target: Target) -> Labels:
    return line.copy() if target.kind != "classes" else np.nan_to_num(line, nan=EMPTY).astype(np.int32)


def unlabelled_warnings(rows: Rows) -> list[Notice]:
    count = len(rows) - int(rows.target.known(rows.y).sum())
    return [notice("unlabelled_left_out", rows=count)] if count else []
