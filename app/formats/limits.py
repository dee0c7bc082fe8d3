"""The limits on an upload."""

from app.platform.limits import Limit, Limits

__all__ = ["Limit", "Limits"]
