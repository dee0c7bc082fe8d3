"""Warnings about what is stored, and about who may use it."""

TEMPLATES: dict[str, str] = {
    # A sentence that was stored before warnings had codes.
    "text": "{text}",
    "task_deleted": "The task {task} was deleted, and its rows with it.",
    "grantee_without_key": (
        "No key belongs to {owners}. Check the spelling: whoever gets a key under such a name gets this "
        "share too."
    ),
    "policy_without_task": (
        "The task {task} was deleted or is another owner's, so the model cannot be retrained. Train it on a "
        "task of yours, and put the policy again."
    ),
    "policy_without_alias": "There is no {model}@{alias} until you set it, or a retraining does.",
    "retraining_failed": "The last retraining failed. {error}",
    "few_unlabelled_rows": "Only {rows:,} of the rows of {task} had no label. Add more to choose from.",
}
