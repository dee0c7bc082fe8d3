"""The readers' errors."""

from app.platform.errors import TooLarge, UnknownFormat

__all__ = ["TooLarge", "UnknownFormat"]
