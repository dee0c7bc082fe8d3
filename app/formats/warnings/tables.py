"""Warnings about a table."""

TEMPLATES: dict[str, str] = {}
