"""Patterns and types for names, references and tags."""

import re
from typing import Annotated

from pydantic import Field, StringConstraints

NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"
NAME_PATTERN = f"^{NAME}$"
REFERENCE_PATTERN = f"^{NAME}(@{NAME})?$"
GRANTEE_PATTERN = rf"^(\*|{NAME})$"
IDEMPOTENCY_PATTERN = r"^[ -~]{0,255}$"
TAG_PATTERN = r"^[^\x00-\x1f,]{1,128}$"
# A form field that lists owners. A name with a dot needs a JSON list, so that a file name never matches.
OWNERS_TEXT = re.compile(rb'[\w*, -]+|\[[\w*.,\s"-]*\]')

_NAME_RULE = "A name starts with a letter or digit, and has up to 128 of A-Z, a-z, 0-9, '.', '_' and '-'"
PATTERN_RULES = {
    NAME_PATTERN: _NAME_RULE,
    REFERENCE_PATTERN: f"Give name, name@version or name@alias. {_NAME_RULE}",
    GRANTEE_PATTERN: f"Give an owner's name, or * for everyone. {_NAME_RULE}",
    IDEMPOTENCY_PATTERN: "Give up to 255 printable ASCII characters, such as a UUID",
    TAG_PATTERN: "A tag has 1 to 128 characters, and no comma or control character",
}

Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN), Field(description=f"{_NAME_RULE}.")]
Reference = Annotated[str, StringConstraints(pattern=REFERENCE_PATTERN)]
"""`name` for the latest version, `name@3` for a version, `name@production` for an alias."""
Tag = Annotated[str, StringConstraints(pattern=TAG_PATTERN)]
