"""Warnings about training, and about how sources align with a task."""

TEMPLATES: dict[str, str] = {
    "no_usable_source": "No source could be used, so the model was trained on the task's rows alone.",
    "solver_stopped": (
        "The solver stopped at its iteration limit, with a duality gap of {duality_gap:.2g}. "
        "A smaller `C`, a larger tolerance or `standardize` would help."
    ),
    "core_set_too_large": (
        "A core set of {rows:,} rows leaves no room to give any source a whole offset, so large sources may "
        "outvote the task. Set `max_core_set` well below {fitting:,}, or use cdv."
    ),
}
