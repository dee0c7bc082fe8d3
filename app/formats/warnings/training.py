"""Warnings about training, and about how sources align with a task."""

TEMPLATES: dict[str, str] = {
    "no_usable_source": "No source could be used, so the model was trained on the task's rows alone.",
    "source_other_unit": (
        "{sources} had to do without {names}, which the task seems to have in another unit. "
        "Convert the source with `units`."
    ),
    "source_other_coding": (
        "{sources} had to do without {names}, which the task has with other categories, or as a number for a "
        "category or the reverse. Pair them with `value_map`, or list codes under `categorical`."
    ),
    "source_unknown_categories": (
        "{sources} did not know the category of {names} in many of the task's rows. If it only has another "
        "name, use `value_map`."
    ),
    "source_similar_names": (
        "{sources} had to do without {names}, which the task may have under a similar name. Use `rename`, or "
        "for dummy columns list the task's column under `categorical`."
    ),
    "source_unknown_classes": (
        "{sources} cannot predict the task's {names}. If a class only has another name, use `label_map`."
    ),
    "source_shares_rows": (
        "{sources} had up to {rows:,} of the task's labelled rows in training, which raises `similarity` and "
        "`performance`."
    ),
    "task_rows_left_out": "The task's own rows were found among those of {sources}, and left out there.",
    "leaking_sources": (
        "The task's labelled rows seem to have been in the training data of {sources}, and so cannot measure "
        "it. It has a fixed weight, and the evidence and intervals are those of the model without it."
    ),
    "only_leaking_sources": (
        "The task's labelled rows seem to have been in the training data of {sources}, and so cannot measure "
        "it. It is used unchanged, with no evidence or intervals. Use auto, or evaluate it on newer rows."
    ),
    "source_contradicted": "This source gets no weight, because {reason}.",
    "solver_stopped": "The solver stopped near the optimum, with a duality gap of {duality_gap:.2g}.",
}
