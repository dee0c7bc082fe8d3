"""A warning, as a code and its values. The service turns it into a sentence when it answers."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Notice:
    """Something worth knowing about a result that is right anyway.

    Notices are stored, so the values are JSON, and a released code keeps its meaning and its values' names.
    """

    code: str
    values: dict[str, Any] = field(default_factory=dict)


def notice(code: str, /, **values: Any) -> Notice:
    return Notice(code, values)
