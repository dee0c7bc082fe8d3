"""Sources for a model that cannot be read: a surrogate of its predictions, or its column of scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.formats.lists import split_list
from app.formats.models.options import apply_options
from app.formats.options import TableOptions
from app.formats.tables import Data, Table, read_training
from app.formats.tree_document import read_document
from app.platform.limits import Limits
from core.data.schema import UNMATCHED, Value, listed, match_names
from core.data.target import TargetKind
from core.errors import InputError
from core.numerics.arrays import Floats
from core.sources.model import SourceModel
from treegraft_models.documents import Json
from treegraft_models.errors import ModelError

_MOST_ROWS = 125_000
_ROUNDING = 0.02  # Of the sum of probabilities that were printed to a few digits.


def _require_kind(option: str, classes: Sequence[Value] | None, target: str | None) -> None:
    if bool(classes) == (target in ("quantity", "event")):
        raise InputError(
            f"`{option}` needs either `classes`, to be the probability of the second; or target=quantity; or "
            "target=event, for a score that rises with the risk. For a risk by one horizon, give `classes`."
        )


def score_document(name: str, classes: Sequence[Value] | None, target: str | None, link: str | None) -> Json:
    """A model whose prediction is one of the task's own columns."""
    _require_kind("score", classes, target)
    if classes and len(classes) != 2:
        raise InputError("A `score` is for two `classes`, or for a quantity.")
    if target == "event" and link not in (None, "rank"):
        raise InputError("With target=event, a `score` only ranks. For a risk, give `classes` in its place.")
    return {
        "format": "treegraft/2",
        "features": [{"name": name.strip(), "type": "number"}],
        **({"classes": list(classes)} if classes else {"target": target}),
        "linear": {"terms": [{"feature": name.strip(), "coefficient": 1}]},
        "link": link or ("rank" if target == "event" else "identity"),
    }


def surrogate_of_table(
    data: Data,
    prediction: str,
    classes: Sequence[Value] | None,
    target: str | None,
    label: str | None,
    options: TableOptions,
    limits: Limits,
) -> tuple[SourceModel, Table]:
    """Fit a surrogate to the column `prediction`. For more than two classes, that lists a column for each.

    The table's true `label` and `time`, if it has them, are left out.
    """
    from treegraft_models.surrogate import Examples, fit_surrogate, hold_out  # It is slow to import.

    _require_kind("prediction", classes, target)
    names = split_list(prediction) if len(classes or ()) > 2 else [prediction]
    names = [(options.rename or {}).get(name, name) for name in names]
    if classes and len(classes) != max(len(names), 2):
        raise InputError("With other than two `classes`, `prediction` must list a column for each of them.")
    kind: TargetKind = "event" if options.time else "quantity" if target == "quantity" else "classes"
    table = read_training(data, label, options, limits, target=kind)
    rows = table.rows.sample(_MOST_ROWS, seed=0)
    places = match_names(names, [feature.name for feature in rows.features]).tolist()
    for name, place in zip(names, places, strict=True):
        if place == UNMATCHED or rows.features[place].type != "number":
            columns = listed([feature.name for feature in rows.features if feature.type == "number"])
            raise InputError(f"`prediction` names {name!r}, but the columns of numbers are {columns}.")

    y = _as_probabilities(rows.x[:, places], names) if classes else rows.x[:, places]
    known = ~np.isnan(y).any(axis=1)
    if len(classes or ()) == 2:  # Most programs write the first class's probability too, and it is no input.
        twins = (np.abs(rows.x[known] - y[known, :1]) <= _ROUNDING / 10).all(axis=0)
        places += [place for place in np.flatnonzero(twins) if rows.features[place].type == "number"]
    examples = Examples(np.delete(rows.x, places, axis=1), y).take(known)
    features = [
        (feature.name, feature.categories if feature.type == "category" else None)
        for place, feature in enumerate(rows.features)
        if place not in places
    ]
    try:
        learning, held = hold_out(len(examples.y))
        # The rows that choose among surrogates would understate the chosen one's error.
        training, tuning, held_out = map(examples.take, (learning, held[::2], held[1::2]))
        parts = training, tuning, held_out
        document = fit_surrogate(features, classes or None, *parts, len(table.rows), target == "event")
    except ModelError as error:
        raise InputError(str(error)) from None
    # Rows without a label were used, so that warning does not apply.
    warnings = [one for one in table.warnings if one.code != "unlabelled_left_out"]
    mapped = apply_options(read_document(document, limits), TableOptions(label_map=options.label_map))
    return mapped, replace(table, warnings=warnings)


def _as_probabilities(columns: Floats, names: Sequence[str]) -> Floats:
    y = np.column_stack([1 - columns, columns]) if len(names) == 1 else columns
    if ((y < 0) | (y > 1)).any() or (np.abs(y.sum(axis=1) - 1) > _ROUNDING).any():
        raise InputError(
            f"With `classes`, {listed(names)} must hold probabilities, from 0 to 1. Convert percentages with "
            "`units`, or ask the model for its response in place of its log-odds."
        )
    return np.asarray(y / y.sum(axis=1, keepdims=True))
