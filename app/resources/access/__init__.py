"""The routes for sharing a source, withdrawing its rows, and the audit log."""
