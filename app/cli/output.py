"""Printing. Results go to standard output, and warnings and other remarks to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer
from rich.cells import cell_len

# Control characters, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def text(value: Any) -> str:
    """Format a value. Text from the service was written by users, so it must not control the terminal."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.3f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:.3g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{text(key)}={text(item)}" for key, item in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(text, value)) or "-"
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def say(line: str = "") -> None:
    typer.echo(text(line))


def remark(kind: str, line: str) -> None:
    typer.echo(f"{typer.style(kind + ':', bold=True)} {text(line)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        remark("Warning", warning)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns. Under a header, numbers are aligned to the right."""
    columns = []
    for values in zip(*([header] if header else []), *rows, strict=True):
        cells = list(map(text, values))
        lengths = list(map(len if "".join(cells).isascii() else cell_len, cells))
        width, numeric = max(lengths), header and any(type(value) in (int, float) for value in values)
        padded = ((cell, " " * (width - length)) for cell, length in zip(cells, lengths, strict=True))
        columns.append([padding + cell if numeric else cell + padding for cell, padding in padded])
    typer.echo("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def listing(items: Sequence[Mapping[str, Any]], keys: str) -> None:
    """Print a line for each item. `keys` are separated by spaces, and those that no item has are left out."""
    shown = [key for key in keys.split() if not items or any(key in item for item in items)]
    table(shown, ([item.get(key) for key in shown] for item in items))


def details(item: Mapping[str, Any], keys: str) -> None:
    """Print a line for each of the `keys` that the item has."""
    table((), ([key, item[key]] for key in keys.split() if key in item))


def show(answer: Any, view: Callable[[Any], None], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(answer, indent=2))
    else:
        view(answer)
        warn(answer.get("warnings", ()) if isinstance(answer, dict) else ())


def save(path: Path | None, answer: bytes | str | Mapping[str, Any]) -> None:
    """Write bytes, text or JSON to a file, or else to standard output."""
    content = json.dumps(answer) + "\n" if isinstance(answer, Mapping) else answer
    content = content.encode() if isinstance(content, str) else content
    if path is not None:
        path.write_bytes(content)
    elif sys.stdout.isatty():
        for line in content.decode().splitlines():
            say(line)
    else:
        typer.echo(content, nl=False)
