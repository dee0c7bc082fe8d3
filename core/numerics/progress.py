"""Report the progress of a long computation."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""A callback that takes the share of the work that is done, and the name of the current stage."""


def quietly(done: float, stage: str) -> None:
    """Ignore the progress."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Return the callback for a step that covers the work from `start` to `end`."""
    return lambda done, stage: progress(start + done * (end - start), stage)
