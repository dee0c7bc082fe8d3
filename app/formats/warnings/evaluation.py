"""Warnings about predictions, evidence and validation."""

TEMPLATES: dict[str, str] = {
    "suggested_labels": (
        "{suggested:,} of the {labelled:,} labelled rows were chosen by active learning, so they are not a "
        "random sample. No rate is estimated from them, and the held-out errors are those of rows that are "
        "harder than most. To measure the model, evaluate it on rows that were labelled at random."
    ),
    "source_has_task_rows": (
        "The source {source} contains {rows:,} of the task's {labelled:,} labelled rows, so the held-out "
        "figures are too good."
    ),
    "few_rows_for_rate": (
        "The labelled rows are too few for the {rate}: it takes {needed:,} of the class that it concerns, "
        "and the model has {rows:,}. It may be anywhere from {low:.0%} to {high:.0%}."
    ),
    "training_rows_left_out": "Left out {rows:row/rows} that {model} was trained on.",
    "training_rows_unchecked": (
        "Any rows that were used in training are still counted, and make the figures too good. They are left "
        "out only for keys that may read the task's rows."
    ),
    "certain_errors": (
        "In {rows:row/rows}, the outcome was one that had a predicted probability of 0. The calibration "
        "intercept and slope count such a probability as at most 0.001."
    ),
    "typical_values": "A typical value stands in for {columns}, where a row has none that the score can use.",
    "features_without_values": "The source uses {columns!r}, for which the table has no value.",
    "surrogate_evaluated": "This source is a surrogate, so these figures do not validate the original model.",
    "few_rows_for_drift": "With so few rows in the {side} ({rows}), only a large change can show.",
    "no_margins": "This model has no margins: only cdv and cdv-cvm give them.",
    "no_sites": "The model's task has no `site`, so there are no sites to list.",
    "no_held_out_predictions": (
        "The model has no held-out predictions. It was trained on too few labels, with `evaluate: false`, "
        "or before they were recorded."
    ),
}
