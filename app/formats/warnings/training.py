"""Warnings about training, and about how sources align with a task."""

TEMPLATES: dict[str, str] = {}
