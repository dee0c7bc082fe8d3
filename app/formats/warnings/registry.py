"""Warnings about what is stored, and about who may use it."""

TEMPLATES: dict[str, str] = {
    # A sentence that was stored before warnings had codes.
    "text": "{text}",
    "task_deleted": "The task {task} was deleted, and its rows with it.",
    "few_unlabelled_rows": "Only {rows:,} of the rows of {task} had no label. Add more to choose from.",
}
