"""Turn a fitted object into a model document, on the caller's machine.

The work is in `treegraft_models`, which is imported late because it needs NumPy.
"""

from collections.abc import Sequence
from typing import Any

from treegraft_client.answers import Json
from treegraft_client.errors import UnsupportedModel
from treegraft_models.errors import ModelError


def tree_document(model: Any, columns: Sequence[str] | None = None) -> Json:
    """A fitted model or pipeline as a model document. Nothing is sent anywhere.

    `columns` names the inputs of a model that was fitted without column names.
    """
    from treegraft_models import builder, document, fitted

    try:
        return document.write(builder.build(fitted.read_fitted(model, columns and list(columns))))
    except ModelError as error:
        raise UnsupportedModel(str(error)) from error.__cause__
