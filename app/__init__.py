"""The service: HTTP, storage and jobs."""
