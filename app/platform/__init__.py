"""Shared infrastructure: settings, the database, the queue, errors, caches, logs and metrics."""
