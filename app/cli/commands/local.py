"""`treegraft fit`, for a site whose rows may not leave it."""

from typer import BadParameter

from app.cli.commands import output
from app.cli.commands.options import (
    Data,
    Label,
    Learner,
    Output,
    Prediction,
    Reading,
    SourceClasses,
    Target,
    check_output,
    names,
    read,
)


def fit(
    reading: Reading,
    data: Data,
    label: Label = None,
    prediction: Prediction = None,
    classes: SourceClasses = None,
    target: Target = None,
    learner: Learner = "tree",
    to: Output = None,
) -> None:
    """Fit a tree, or a surrogate of another model, and write its document. No server is needed."""
    from app.formats.models import surrogate_of_table
    from app.formats.options import TableOptions
    from app.formats.tables import read_training
    from app.formats.tree_document import write_document
    from app.formats.warnings import sentences
    from app.platform.settings import load_settings
    from app.registry.validation import validate
    from core.sources.fitting import fit_source

    check_output(data, to)
    options, limits = validate(TableOptions, reading.given()), load_settings()
    if prediction is not None:
        model, table = surrogate_of_table(
            read(data), prediction, names(classes), target, label, options, limits
        )
        fitted = f"a surrogate, which differs from {prediction} by {model.surrogate:g} on held-out rows."
    elif label is None or classes:
        raise BadParameter("give it, or else --prediction with its --classes.", param_hint="--label")
    else:
        table = read_training(read(data), label, options, limits, target=target or "classes")
        model = fit_source(rows := table.rows.labelled(), learner)
        nodes = len(model.trees.nodes.feature) if model.trees else 0
        fitted = f"a {learner} of {nodes:,} nodes, on {len(rows):,} rows."
    output.warn(sentences(table.warnings))
    output.write(to, output.as_json(write_document(model)))
    output.remark("Fitted", fitted)
