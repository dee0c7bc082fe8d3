"""Validate a model or a source on a labelled table, in JSON or as a report."""
