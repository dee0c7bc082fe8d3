"""Warnings about an uploaded model."""

TEMPLATES: dict[str, str] = {}
