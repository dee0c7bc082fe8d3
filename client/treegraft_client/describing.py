"""Turn a fitted object into a model document, on the caller's machine.

The work is done by `treegraft_models`, which is imported on first use because it needs NumPy.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from treegraft_client.answers import Json
from treegraft_client.errors import UnsupportedModel
from treegraft_models.errors import ModelError

_ADVICE = "To upload a surrogate of it instead, pass `sample=X`: some rows like those that it was fitted on."


def tree_document(model: Any, columns: Sequence[str] | None = None, *, sample: Any = None) -> Json:
    """Convert a fitted model or pipeline to a model document. Nothing is sent anywhere.

    `columns` names the inputs of a model that was fitted without column names. If the model cannot be read
    exactly and there is a `sample` of rows, the document is of a surrogate, and has the key `surrogate`.
    """
    try:
        return read_exactly(model, columns, None, checked=False)[0]
    except UnsupportedModel:
        if sample is None:
            raise
    return surrogate_document(model, sample, columns)


def read_exactly(
    model: Any, columns: Sequence[str] | None, missing_values: Any, checked: bool
) -> tuple[Json, list[Json]]:
    """Return the model's document and, if `checked`, made-up rows with its predictions for them."""
    import numpy

    from treegraft_models import check, fitted

    with _as_unsupported(_ADVICE):
        read = fitted.read_fitted(
            model, None if columns is None else list(columns), missing_values is not None
        )
        lists = missing_values.values() if isinstance(missing_values, Mapping) else [missing_values]
        missing = [value for listed in lists for value in numpy.ravel(listed) if value is not None]
        return read.document, check.check_rows(model, read, missing) if checked else []


def surrogate_document(
    model: Any, sample: Any, columns: Sequence[str] | None, classes: Sequence[Any] | None = None
) -> Json:
    try:
        from treegraft_models import imitation
    except ModuleNotFoundError as error:
        raise UnsupportedModel(
            "A surrogate needs scikit-learn: install treegraft-client[sklearn]."
        ) from error
    with _as_unsupported():
        classes = None if classes is None else list(classes)
        return imitation.imitate(model, sample, columns, classes)


@contextmanager
def _as_unsupported(advice: str = "") -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise UnsupportedModel(f"{error} {advice}".strip()) from error.__cause__
