"""The commands' output. Results go to standard output, and remarks to standard error."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

# Control characters, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NO_WRAPPING = 100_000


def text(value: Any) -> str:
    """A value for people. Text from the service is users' text, so it may not drive the terminal."""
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


def reference(item: Mapping[str, Any]) -> str:
    return f"{item['name']}@{item['version']}"


def say(line: str) -> None:
    typer.echo(text(line))


def remark(kind: str, line: str) -> None:
    typer.echo(f"{typer.style(kind + ':', bold=True)} {text(line)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        remark("Warning", warning)


def skipped(sources: Iterable[Mapping[str, Any]]) -> None:
    for source in sources:
        remark("Skipped", f"{reference(source)}: {source['reason']}")


def table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=None, pad_edge=False, show_header=header is not None)
    rows = list(rows)
    for index, title in enumerate(header or [""] * len(rows[0])):
        numeric = header is not None and any(type(row[index]) in (int, float) for row in rows)
        drawn.add_column(Text(text(title)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(text(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _NO_WRAPPING)
    with console.capture() as captured:
        console.print(drawn)
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def listing(items: Iterable[Mapping[str, Any]], *keys: str) -> None:
    table(keys, ([item.get(key) for key in keys] for item in items))


def details(item: Mapping[str, Any], *keys: str) -> None:
    table(None, ([key, item.get(key)] for key in keys))


def features(described: Iterable[Mapping[str, Any]]) -> None:
    def values(feature: Mapping[str, Any]) -> Any:
        ends = [feature[end] for end in ("min", "max") if end in feature]
        return feature.get("categories") or " to ".join(f"{end:.10g}" for end in ends) or None

    typer.echo()
    table(["feature", "type", "values"], ([item["name"], item["type"], values(item)] for item in described))


def evidence(found: Mapping[str, Any] | None) -> None:
    """A model's held-out figures beside its rivals'."""
    if not found or not found["model"]:
        return
    figures = [key for key in ("brier", "auc", "accuracy", "rmse", "mae", "r2") if key in found["model"]]
    scored = [key for key in ("model", "target_only", "sources_alone") if found.get(key)]
    typer.echo()
    table(["held out", *figures], ([key, *(found[key][figure] for figure in figures)] for key in scored))
    for rival, gain in (("target_only", found["gain"]), ("sources_alone", found["gain_over_sources"])):
        if gain is None:
            continue
        ends = f"{found['confidence']:.0%} interval {gain['low']:+.3g} to {gain['high']:+.3g}"
        say(f"Gain over {rival}: {gain['estimate']:+.3g} ({ends})")


def as_json(answer: Any, indent: int | None = None) -> bytes:
    return json.dumps(answer, indent=indent).encode() + b"\n"


def write(path: Path | None, content: bytes) -> None:
    """Into a file, or to standard output."""
    if path is not None:
        path.write_bytes(content)
    elif sys.stdout.isatty():
        for line in content.decode().splitlines():
            say(line)
    else:
        typer.echo(content, nl=False)
