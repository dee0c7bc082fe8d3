"""Turn an upload into sources that are ready to store. This is the slow part, and needs no database."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from app.formats.models.check import OPEN_QUESTIONS, check_model, settle_questions
from app.formats.models.options import apply_options, by_position, check_options, mark_missing
from app.formats.models.read import has_names, model_format, read_model
from app.formats.models.stand_ins import score_document, surrogate_of_table
from app.formats.options import TableOptions
from app.formats.tables import Plan, Table, read_groups, read_training
from app.formats.warnings import sentence
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from app.resources.sources.schemas import NewSource
from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, quote, unmatched
from core.data.target import TargetKind
from core.errors import InputError
from core.notice import Notice, notice
from core.sources.fitting import TooManyLeaves, fit_source
from core.sources.model import SourceModel
from core.sources.translation import Translation, binary_inputs

_NAME_LENGTH = 128
_WAYS_IN = ("model", "prediction", "score")
_GOES_WITH = {"check": ["model"], "link": ["score"], "classes": _WAYS_IN}
_INSTEAD = {"link": 'A document has its own "link".', "classes": "For a table's labels, use 'label_map'."}
_NO_NAMES = notice("unnamed_inputs")


@dataclass(frozen=True)
class SourceDraft:
    """A source that is ready to store. `table_warnings` may quote cells, so they are not stored."""

    name: str
    model: SourceModel
    options: TableOptions
    rows: Rows | None = None
    model_warnings: list[Notice] = field(default_factory=list)
    table_warnings: list[Notice] = field(default_factory=list)
    group: str | None = None
    checked: dict[str, Any] | None = None


def draft_sources(upload: NewSource, limits: Limits) -> list[SourceDraft]:
    _check_request(upload)
    if upload.score is not None:
        document = score_document(upload.score, upload.classes, upload.target, upload.link)
        upload = upload.model_copy(update={"model": document, "classes": None})
    if upload.model is not None:
        return [_from_model(upload, limits)]
    data, label, options = upload.table(), upload.label, upload.options()
    if (column := upload.prediction) is not None:
        model, table = surrogate_of_table(data, column, upload.classes, upload.target, label, options, limits)
        return [SourceDraft(upload.name, model, table.options, table_warnings=table.warnings)]
    most_bytes, target = limits.max_stored_bytes // 2, upload.target or "classes"  # Half is for the rows.
    if upload.split_by is None:
        table = read_training(data, label, options, limits, target=target)
        return [_fit(upload, upload.name, table, most_bytes)]
    groups = read_groups(data, label, upload.split_by, options, limits, target=target)
    names, drafts = _group_names(upload.name, groups), []
    for group, table in groups.items():
        drafts.append(_fit(upload, names[group], table, most_bytes, group))
        most_bytes -= drafts[-1].model.nbytes
    return drafts


def _check_request(upload: NewSource) -> None:
    """Refuse fields that do not go together."""
    given = [way for way in _WAYS_IN if getattr(upload, way) is not None]
    if upload.split_by is not None or upload.learner != "tree":
        given.append("learner" if upload.split_by is None else "split_by")
    if len(given) > 1:
        raise InputError(f"'{given[0]}' and '{given[1]}' are different ways to make a source. Send only one.")
    for option, ways in _GOES_WITH.items():
        if getattr(upload, option) is not None and not set(given) & set(ways):
            raise InputError(
                f"'{option}' goes with {' or '.join(map(repr, ways))}. {_INSTEAD.get(option, '')}".strip()
            )
    if upload.data is not None and (kind := model_format(upload.data)):
        raise InputError(f"The file in 'data' is a model ({kind}), which goes in 'model'.")
    if upload.has_table and upload.score is not None:
        raise InputError("'score' names a column of the task's own rows, so it takes no table.")
    if upload.has_table and not (upload.label or upload.prediction):
        raise InputError("The field 'label' is required with a table: it names the column to predict.")
    if not upload.has_table and upload.model is None and upload.score is None:
        raise InputError(
            "A source needs a 'model', a 'score', or a table ('rows', or the file 'data') with its 'label' "
            "or its 'prediction'."
        )


def draft_from_task(upload: NewSource, rows: Rows, plan: Plan, limits: Limits) -> SourceDraft:
    """`rows` and `plan` are those of the task that the upload names. Only labelled rows go in."""
    refused = "rows", "data", "label", "split_by", *_WAYS_IN, *_GOES_WITH, *TableOptions.model_fields
    if given := [field for field in refused if getattr(upload, field) is not None]:
        raise InputError(
            f"A source made from a 'task' takes no {given[0]!r}: the task's rows are already read."
        )
    _check_target(upload, rows.target.kind, "task")
    if not len(rows.labelled()):
        raise InputError(f"No row of the task {upload.task!r} has a label.")
    return _fit(upload, upload.name, Table(rows.labelled().trimmed(), [], plan), limits.max_stored_bytes // 2)


def _check_target(upload: NewSource, kind: TargetKind, holder: str) -> None:
    """A model or a task has its own target, which the upload need not repeat."""
    if upload.target not in (None, kind):
        raise InputError(f"The upload has target={upload.target}, but its {holder} has target={kind}.")


def _labelled(table: Table, group: str | None = None) -> Rows:
    rows = table.rows.labelled()
    if not len(rows):
        raise InputError(f"No row of {'the table' if group is None else f'the group {group!r}'} has a label.")
    return rows


def _fit(
    upload: NewSource, name: str, table: Table, most_bytes: int, group: str | None = None
) -> SourceDraft:
    rows = _labelled(table, group)
    try:
        model = fit_source(rows, upload.learner, most_bytes)
    except TooManyLeaves:
        raise TooLarge(
            f"The fitted {upload.learner} would be too large to store (TREEGRAFT_MAX_STORED_BYTES). "
            f"Send fewer rows or classes{', or use learner=tree' if upload.learner == 'forest' else ''}."
        ) from None
    except InputError as error:
        raise error if group is None else InputError(f"The group {group!r} is unusable. {error}") from None
    kept = rows if upload.keep_data else None
    return SourceDraft(name, model, table.options, kept, table_warnings=table.warnings, group=group)


def _from_model(upload: NewSource, limits: Limits) -> SourceDraft:
    inputs, options = upload.columns, upload.options()
    if inputs and upload.has_table:  # Then they name all of the table's columns.
        inputs = [column for column in inputs if column not in (upload.label, *upload.left_out)]
    read, notices = read_model(
        upload.model, inputs, limits, upload.has_table, upload.classes or (), upload.target
    )
    _check_target(upload, read.target.kind, "model")
    model = apply_options(read, by_position(read, classes=upload.classes))
    model, reading = settle_questions(model, notices, options)
    # With a table, `missing_values` is about its cells. Only a booster can have been fitted on those codes.
    if not upload.has_table or model.kind == "boosted":
        model = mark_missing(model, options)
    checked = None
    if upload.check is not None:
        checked = check_model(model, upload.check, reading, limits, read.classes)
    warnings = [one for one in notices if one.code not in OPEN_QUESTIONS]
    if not upload.has_table:
        check_options(model, options, upload.label)
        warnings += [] if inputs or has_names(model) else [_NO_NAMES]
    model = apply_options(model, options, upload.label)
    draft = SourceDraft(upload.name, model, options, model_warnings=warnings, checked=checked)
    return _with_table(draft, upload, limits) if upload.has_table else draft


def _with_table(draft: SourceDraft, upload: NewSource, limits: Limits) -> SourceDraft:
    """Add the rows that an uploaded model was fitted on."""
    model, options = draft.model, upload.options()
    known = [replace(f, type="category") if f.coded else f for f in model.features]
    table = read_training(
        upload.table(), upload.label, options, limits, known=known, target=model.target.kind
    )
    rows = _labelled(table)
    # Only the spelling is stored: the rest of the translation could name the table's rare categories.
    translation = Translation(model.features, model.target, binary_inputs(model), rows)
    warnings = table.warnings + _disagreements(translation.model(model), rows)
    model = translation.respell(model)
    kept = rows.under(rows.features, model.target).labelled() if upload.keep_data else None
    return replace(draft, model=model, options=table.options, rows=kept, table_warnings=warnings)


def _disagreements(model: SourceModel, rows: Rows) -> list[Notice]:
    """Raises if the rows cannot be the model's, or if a class may have two names."""
    unknown = unmatched(rows.classes, model.classes)
    if unknown and (unseen := unmatched(model.classes, rows.classes)):
        raise InputError(
            f"Only the table has the classes {quote(unknown)}, and only the model has {quote(unseen)}. "
            "Use 'label_map' to pair them, or to drop the table's with null."
        )
    is_absent = match_features(model.features, rows.features) == UNMATCHED
    absent = [feature.name for feature in compress(model.features, is_absent)]
    if absent and len(absent) == len(model.features):
        remedy = "" if has_names(model) else f" {sentence(_NO_NAMES)}"
        raise InputError(f"The table has none of the model's features ({quote(absent)}).{remedy}")
    warnings = [notice("classes_not_in_model", classes=unknown)] if unknown else []
    if absent:
        warnings.append(notice("features_not_in_table", features=absent))
    return warnings


def _group_names(name: str, groups: Iterable[str]) -> dict[str, str]:
    """NAME-VALUE, with a digest of the value where its spelling in ASCII would not tell it apart."""
    spelled = {group: _in_ascii(group) for group in groups}
    counts = Counter(spelled.values())
    names = {}
    for group, ascii_only in spelled.items():
        names[group] = f"{name}-{ascii_only}".rstrip("-")
        lost_letters = any(letter.isalnum() and not _in_ascii(letter) for letter in group)
        if lost_letters or not ascii_only or counts[ascii_only] > 1 or len(names[group]) > _NAME_LENGTH:
            digest = hashlib.sha256(f"{name}\n{group}".encode()).hexdigest()[:8]
            names[group] = f"{names[group][: _NAME_LENGTH - 9]}-{digest}"
    return names


def _in_ascii(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9._-]+", "-", letters).strip("-")
