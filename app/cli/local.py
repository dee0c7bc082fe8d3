"""What the commands do with no server: fit a source, and predict from an exported file.

They run the service's own code, which is imported on first use so that other commands start quickly.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from app.cli import output
from treegraft_client import BadArgument, arguments


def fit(
    data: bytes,
    *,
    label: Annotated[str | None, "The table's column of labels."] = None,
    prediction: Annotated[
        str | None, "A column of another model's predictions, to fit a surrogate to."
    ] = None,
    classes: Annotated[Sequence[str] | None, "The classes of --prediction."] = None,
    target: Annotated[Literal["classes", "quantity"] | None, "`quantity` for regression."] = None,
    learner: Annotated[Literal["tree", "forest"], "What to fit."] = "tree",
    **given: Unpack[arguments.TableOptions],
) -> Any:
    """Fit a tree, or a surrogate of another model, and write its document. No server is needed."""
    from app.formats.models.stand_ins import surrogate_of_table
    from app.formats.options import TableOptions
    from app.formats.tables import read_training
    from app.formats.tree_document import write_document
    from app.formats.warnings import sentences
    from app.platform.settings import load_settings
    from app.registry.validation import validate
    from core.sources.fitting import fit_source

    options, limits = validate(TableOptions, dict(given)), load_settings()
    if prediction is not None:
        model, table = surrogate_of_table(
            data, prediction, classes and [*classes], target, label, options, limits
        )
        fitted = f"a surrogate, which differs from {prediction} by {model.surrogate:g} on held-out rows."
    elif label is None or classes:
        raise BadArgument("Give --label, or else --prediction with its --classes.")
    else:
        table = read_training(data, label, options, limits, target=target or "classes")
        model = fit_source(rows := table.rows.labelled(), learner)
        nodes = len(model.trees.nodes.feature) if model.trees else 0
        fitted = f"a {learner} of {nodes:,} nodes, on {len(rows):,} rows."
    output.warn(sentences(table.warnings))
    output.remark("Fitted", fitted)
    return write_document(model)


def is_exported_file(model: str) -> bool:
    """A model's name has no slash. If it ends like a file's name, such a file comes first."""
    path = Path(model)
    return path.name != model or (path.suffix.lower() in (".onnx", ".safetensors") and path.is_file())


def predict(path: Path, data: bytes, options: Mapping[str, Any], as_json: bool) -> Any:
    """Return what the server would answer: parsed JSON, or CSV."""
    from app.formats.exported import read_exported
    from app.platform.json import dump_json
    from app.platform.settings import load_settings
    from app.registry.model_loader import LoadedModel
    from app.registry.validation import validate
    from app.resources.inference import predicting
    from app.resources.inference.schemas import PredictRequest

    file = read_exported(path.read_bytes())
    name = file.name or path.stem
    served = LoadedModel(name, file.version, file.model, file.options, load_settings(), file.caveats)
    answer = predicting.predict(served, validate(PredictRequest, {**options, "data": data}))
    if as_json:
        return json.loads(dump_json(answer))
    output.warn(answer["warnings"])
    return predicting.as_csv(answer)
