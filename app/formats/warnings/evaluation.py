"""Warnings about predictions, evidence and validation."""

TEMPLATES: dict[str, str] = {}
