"""Warnings about what is stored, and about who may use it."""

TEMPLATES: dict[str, str] = {
    # A sentence that was stored before warnings had codes.
    "text": "{text}",
    "task_deleted": "The task {task} was deleted, and its rows with it.",
    "grantee_without_key": (
        "No key belongs to {owners}. Check the spelling, since anyone who later gets a key under that name "
        "will have access."
    ),
    "policy_without_task": (
        "The task {task} was deleted or belongs to another owner, so the model cannot be retrained. Train it "
        "on one of your tasks, and put the policy again."
    ),
    "policy_without_alias": (
        "The alias {model}@{alias} does not exist until you set it or a retraining sets it."
    ),
    "retraining_failed": "The last retraining failed. {error}",
    "few_unlabelled_rows": "Only {rows:,} of the rows of {task} had no label. Add more to choose from.",
}
