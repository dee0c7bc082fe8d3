"""Read labels that are classes or times to an event, and refuse those that cannot be."""

import re
from collections.abc import Sequence

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables.categories import EMPTY, CodedValues, extend, lookalikes, read_values
from app.formats.tables.cells import Column, is_marker
from app.formats.tables.plan import Rule
from app.platform.limits import Limits
from core.data.follow_up import FAR_LONGER, find_time_copies, signed_times
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Value, loose_key, match_values, quote
from core.data.target import TargetKind
from core.errors import InputError
from core.notice import notice
from core.numerics.arrays import Floats

_NO_LABEL = (-99, -999, -9999)
_AMOUNT = re.compile(r"[-+]?[0-9]*(?:[.,](?P<fraction>[0-9]+))?(?:e[-+]?[0-9]+)?")
_IF_CLASS = "If it is a class, name the label in `categorical`."
_HAPPENED = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | {str(n): np.nan for n in _NO_LABEL}
_HAPPENED |= dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
_USUAL_LABELS = 5  # With so many labels for each class, a task has seen most of its classes.
_MANY_EVENTS = 5  # So many, and no censored row, suggest that censored rows were left blank.


def label_roles(label: str | None, options: TableOptions, kind: TargetKind) -> dict[str, str]:
    """Return the names of the columns that hold the labels, by role."""
    if kind == "event" and options.time is None:
        raise InputError("`target=event` needs `time`, the column of times to the event or end of follow-up.")
    if kind != "event" and options.time is not None:
        raise InputError(f"`time` goes with `target=event`, and the target is {kind}.")
    return {} if label is None else {"label": label} | ({"time": options.time} if options.time else {})


def read_classes(column: Column, rule: Rule, limits: Limits, labelled: int | None) -> CodedValues:
    """`labelled` counts the stored labels that these will join. For a model's rows, it is None.

    A model's classes keep their order, and new ones follow them.
    """
    # Refuse at once a column with far too many numbers to go through one by one.
    numbers = None if rule.mapping else column.plain_numbers
    count = 0 if numbers is None else len(np.unique(numbers[~np.isnan(numbers)]))
    if count > max(limits.max_classes, 100):
        _check_count(rule, "a measurement", count, len(column), limits)
    labels, known, learn = read_values(column, rule), len(rule.feature.categories), labelled is not None
    labels = extend(labels if rule.categorical else _checked(labels, column, rule), column, rule, learn=learn)
    new, is_settled = list(labels.values[known:]), (labelled or 0) >= _USUAL_LABELS * known
    if is_settled and len(new) == known > 1 and not np.isin(labels.codes, range(known)).any():
        problem = "is unknown, and there is a new label for each class. Map them with `label_map`."
        column.doubt(labels.codes != EMPTY, problem)
    if new and (known > 1 or not learn):
        column.warnings.append(notice("new_classes" if learn else "unknown_labels", labels=new))
    rows = (labelled or 0) + int((labels.codes != EMPTY).sum())
    _check_count(rule, _resemblance(labels.values, rows) if learn else None, len(labels.values), rows, limits)
    return CodedValues.of(*labels) if learn else labels


def _checked(labels: CodedValues, column: Column, rule: Rule) -> CodedValues:
    """Refuse new labels that may mean no label, or that are spelled almost alike."""
    known = rule.feature.categories
    is_new = match_values(labels.values, known) == UNMATCHED
    meant = {"none", *(str(value).lower() for value in rule.mapping.values())}
    if "+" in (*labels.values, *known):
        meant.add("-")
    for code, value in enumerate(labels.values):
        if (is_marker(value) or value in _NO_LABEL) and is_new[code] and str(value).lower() not in meant:
            problem = "may mean that there is no label. If so, list it in `missing_values` or `label_map`."
            column.refuse(labels.codes == code, f"{problem} {_IF_CLASS}")
    moves = lookalikes(labels, known)
    for code, first in (moves | _same_truths(labels.values)).items():
        if is_new[code] and is_new[first]:
            problem = f"looks like the label {quote(labels.values[first])}. Join them with `label_map`."
            column.refuse(labels.codes == code, f"{problem} {_IF_CLASS}")
    return labels.joined(moves)


def _same_truths(values: Sequence[Value]) -> dict[int, int]:
    """If all are ways to write yes and no, map each later spelling to the first of its meaning."""
    truths = [_HAPPENED.get(loose_key(value)) for value in values]
    # N and F may be the initials of classes, such as normal and faulty.
    if set(truths) != {0, 1} or all(re.fullmatch("[A-Za-z]", str(value)) for value in values):
        return {}
    return {code: first for code, truth in enumerate(truths) if (first := truths.index(truth)) != code}


def _resemblance(classes: Sequence[Value], rows: int) -> str | None:
    """Say what the labels look like, if they repeat too seldom to be classes."""
    amounts = [match for value in classes if (match := _AMOUNT.fullmatch(str(value)))]
    if len(amounts) < len(classes):
        return "an id" if len(classes) > max(20, 0.9 * rows) else None
    if any(match["fraction"] not in (None, "0", "5") for match in amounts):  # Grades may go in halves.
        most = min(20, max(2, 0.6 * rows))
    else:
        most = min(max(10, 0.6 * rows), max(30, 2 * rows**0.5))
    return "a measurement" if len(classes) > most else None


def _check_count(rule: Rule, looks_like: str | None, classes: int, rows: int, limits: Limits) -> None:
    if looks_like and not rule.categorical:
        raise InputError(
            f"The label {quote(rule.name)} looks like {looks_like}, not a class: it has {classes:,} values "
            f"in {rows:,} rows. For regression, send `target=quantity`. Otherwise group them with "
            "`label_map`, or name the label in `categorical` if they are classes."
        )
    limits.check("classes", classes, f"The label {quote(rule.name)}")


def read_events(column: Column, rule: Rule) -> Floats:
    """Return 1 where the event happened, 0 where follow-up ended without it, and NaN for no label."""
    values, codes = read_values(column, rule)
    flags = [np.nan if is_marker(value) else _HAPPENED.get(loose_key(value), -1) for value in values]
    happened: Floats = np.array([*flags, np.nan])[codes]
    advice = 'Use 1 or true for an event, and 0 or false for none, or a `label_map` like {"1": 0, "2": 1}.'
    column.refuse(happened < 0, f"is not an event indicator. {advice}")
    return happened


def event_labels(happened: Floats, times: Floats, column: Column, rule: Rule) -> Floats:
    """Join events and their times into signed times. `column` and `rule` are those of the times."""
    is_labelled = ~np.isnan(happened)
    column.refuse(times < 0, "is a negative time. Times count from the start of follow-up.")
    column.refuse(
        is_labelled & np.isnan(times), "leaves a labelled row without its time. Give both, or neither."
    )
    if (happened == 1).sum() >= _MANY_EVENTS and not (happened == 0).any():
        problem = "is a time with no label, and no row is censored. Label it 0 if follow-up ended then"
        column.refuse(~is_labelled & ~np.isnan(times), f"{problem}, or else leave the time out.")
    is_far = is_labelled & (times > FAR_LONGER * (longest := rule.feature.max or np.inf))
    if 4 * is_far.sum() > is_labelled.sum():
        problem = f"seems to be in another unit than the task's times, which end at about {longest:g}."
        column.doubt(is_far, f"{problem} Convert the column with `units`.")
    return np.where(is_labelled, signed_times(times, happened > 0), np.nan)


def check_time_copies(rows: Rows) -> None:
    """Refuse a feature that gives away the time to the event, as the same time in another unit does."""
    copies = find_time_copies(rows.x, rows.y).tolist() if rows.target.kind == "event" else []
    if names := [rows.features[place].name for place in copies if rows.features[place].type == "number"]:
        raise InputError(
            f"Column {quote(names)} orders the rows as their times do, so it cannot have been known at the "
            "start of follow-up. Send the table with that column in `ignore`."
        )
