"""Render templates, as pages that run no script and fetch nothing."""

import base64
import hashlib
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from core.explain.spelling import spell
from core.numerics.figures import figure


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if round(count) == 1 else f"{count:,.0f} {plural or noun + 's'}"


def percent(share: float | None) -> str:
    """A whole percentage. A small share is never shown as 0%, nor a large one as 100%."""
    if share is None:
        return "–"
    if 1e-9 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def share(value: float) -> str:
    """A percentage with three significant digits, for a threshold."""
    return f"{100 * value:.3g}%"


def number(value: float | None, digits: int | None = None, places: int = 2) -> str:
    """To so many significant digits, or else decimal places. A dash stands for None."""
    if value is None:
        return "–"
    text = f"{value:z,.{places}f}" if digits is None else figure(value, digits) if value else "0"
    return re.sub("^-", "−", text)


def shorten(text: str, most: int) -> str:
    """Keeps both ends, since long names often differ only in their last words."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def distinct_figures(numbers: list[float]) -> list[str]:
    """Format the numbers with enough digits to show which are larger."""
    texts = [[figure(number, digits) for number in numbers] for digits in range(3, 7)]
    return max(texts, key=lambda shown: len(set(shown)))


_LOADER = PackageLoader(__package__)
_TEMPLATES = Environment(loader=_LOADER, autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)
for _filter in (counted, distinct_figures, number, percent, share, shorten, spell):
    _TEMPLATES.filters[_filter.__name__] = _filter
_STYLE = _TEMPLATES.get_template("style.css").render()
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # what is shown depends on the key, and on sharing that may be revoked
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def render(template: str, values: dict[str, Any], status: int = 200) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status, _HEADERS)
