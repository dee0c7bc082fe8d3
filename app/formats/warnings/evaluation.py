"""Warnings about predictions, evidence and validation."""

TEMPLATES: dict[str, str] = {
    "suggested_labels": (
        "{suggested:,} of the {labelled:,} labelled rows were chosen by active learning, so they are not a "
        "random sample. Rates are not estimated from them, and held-out errors are higher than for typical "
        "rows. To measure the model, evaluate it on rows that were labelled at random."
    ),
    "source_has_task_rows": (
        "The source {source} contains {rows:,} of the task's {labelled:,} labelled rows, so the held-out "
        "figures are too optimistic."
    ),
    "few_rows_for_rate": (
        "There are too few labelled rows to estimate the {rate} well: it needs {needed:,} rows of the "
        "relevant class, and the model has {rows:,}. It may be anywhere from {low:.0%} to {high:.0%}."
    ),
    "training_rows_left_out": "Left out {rows:row/rows} that {model} was trained on.",
    "training_rows_unchecked": (
        "Rows that were used in training are included, which makes the figures too optimistic. They are left "
        "out only for keys that may read the task's rows."
    ),
    "certain_errors": (
        "In {rows:row/rows}, the observed outcome had a predicted probability of 0. The calibration "
        "intercept and slope use a probability of at most 0.001 instead."
    ),
    "typical_values": (
        "A typical value stands in for {columns} in rows where the value is missing or unknown."
    ),
    "features_without_values": "The table has no values for {columns!r}, which the source uses.",
    "surrogate_evaluated": "This source is a surrogate, so these figures do not validate the original model.",
    "few_rows_for_drift": "With so few rows in the {side} ({rows}), only a large change can be detected.",
    "no_margins": "This model has no margins: only cdv and cdv-cvm give them.",
    "no_sites": "The model's task has no `site`, so there are no sites to list.",
    "no_held_out_predictions": (
        "The model has no held-out predictions. It was trained on too few labels, with `evaluate: false`, or "
        "by an earlier release."
    ),
}
