"""Source models and rows from other sites, and how they are aligned with a task."""
