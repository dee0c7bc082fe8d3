"""The demo: its data, and its tour of a running service."""
