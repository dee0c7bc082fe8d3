"""Turn warnings, which are codes with values, into sentences."""

from collections.abc import Iterable, Mapping
from string import Formatter
from typing import Any

from app.formats.warnings.templates import TEMPLATES
from core.data.schema import listed, quote
from core.notice import Notice


class _Templates(Formatter):
    """Like `str.format`, with three additions.

    A list is written as its first few items. `{name!r}` quotes text, or each text in a list, and shortens it.
    `{rows:row/rows}` writes a count with its noun: "1 row" or "2,000 rows".
    """

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return quote(value) if conversion == "r" else value

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            return listed(value)
        if "/" in format_spec:
            return f"{value:,} {format_spec.split('/')[value != 1]}"
        return format(value, format_spec)


def sentence(notice: Notice) -> str:
    return _Templates().vformat(TEMPLATES[notice.code], (), notice.values)


def sentences(notices: Iterable[Notice]) -> list[str]:
    """Return the notices' sentences in order, without repeats."""
    return list(dict.fromkeys(map(sentence, notices)))


def load_notices(stored: Iterable[Mapping[str, Any] | str]) -> list[Notice]:
    """Read notices back from JSON. Files that were exported in format 2 have sentences instead."""
    return [Notice("text", {"text": item}) if isinstance(item, str) else Notice(**item) for item in stored]
