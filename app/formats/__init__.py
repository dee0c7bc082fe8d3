"""Readers and writers of the files that users bring: tables and models."""
