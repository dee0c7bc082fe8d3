"""The worker, which runs queued jobs in training processes."""
