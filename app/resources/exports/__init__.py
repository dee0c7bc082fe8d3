"""Exporting a model as a file."""
