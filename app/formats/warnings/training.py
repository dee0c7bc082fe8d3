"""Warnings about training, and about how sources align with a task."""

TEMPLATES: dict[str, str] = {
    "no_usable_source": "No source could be used, so the model was trained on the task's rows alone.",
    "source_other_unit": (
        "{sources} could not use {names}, which the task seems to have in another unit. Convert the source "
        "with `units`."
    ),
    "source_other_coding": (
        "{sources} could not use {names}, which the task has with other categories or with another type. "
        "Match the categories with `value_map`, or name columns of codes in `categorical`."
    ),
    "source_unknown_categories": (
        "{sources} did not know the category of {names} in many of the task's rows. If the categories are "
        "only named differently, use `value_map`."
    ),
    "source_similar_names": (
        "{sources} could not use {names}, which the task may have under a similar name. Use `rename`, or for "
        "dummy columns name the task's column in `categorical`."
    ),
    "source_unknown_classes": (
        "{sources} cannot predict the task's {names}. If the classes are only named differently, use "
        "`label_map`."
    ),
    "source_shares_rows": (
        "{sources} had up to {rows:,} of the task's labelled rows in training, which inflates `similarity` "
        "and `performance`."
    ),
    "task_rows_left_out": (
        "Copies of the task's rows were found in {sources}, and were not used for training."
    ),
    "leaking_sources": (
        "The task's labelled rows seem to have leaked into the training data of {sources}. Such a source "
        "gets a fixed weight, and the evidence and intervals describe the model without it."
    ),
    "only_leaking_sources": (
        "The task's labelled rows seem to have leaked into the training data of {sources}. Such a source is "
        "used unchanged, with no evidence or intervals. Use auto, or evaluate it on newer rows."
    ),
    "source_contradicted": "This source gets no weight, because {reason}.",
    "solver_stopped": "The solver stopped near the optimum, with a duality gap of {duality_gap:.2g}.",
}
