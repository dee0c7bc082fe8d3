"""Warnings about what is stored, and about who may use it."""

TEMPLATES: dict[str, str] = {
    # A sentence that was stored before warnings had codes.
    "text": "{text}",
}
