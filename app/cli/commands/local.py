"""`treegraft fit`, for a site whose rows may not leave it."""

from typing import Annotated

from typer import Option

from app.cli.commands import output
from app.cli.commands.options import Data, Learner, Output, Reading, Target, check_output, read


def fit(
    reading: Reading,
    data: Data,
    label: Annotated[str, Option(help="The table's column of labels.")],
    target: Target = None,
    learner: Learner = "tree",
    to: Output = None,
) -> None:
    """Fit a tree on this machine and write its tree document. No server is needed."""
    from app.formats.options import TableOptions
    from app.formats.tables import read_training
    from app.formats.tree_document import write_document
    from app.formats.warnings import sentences
    from app.platform.settings import load_settings
    from app.registry.validation import validate
    from core.sources.fitting import fit_source

    check_output(data, to)
    options = validate(TableOptions, reading.given())
    table = read_training(read(data), label, options, load_settings(), target=target or "classes")
    output.warn(sentences(table.warnings))
    rows = table.rows.labelled()
    document = write_document(fit_source(rows, learner))
    output.write(to, output.as_json(document))
    nodes = sum(len(tree["nodes"]) for tree in document["trees"])
    output.remark("Fitted", f"a {learner} of {nodes:,} nodes, on {len(rows):,} rows.")
