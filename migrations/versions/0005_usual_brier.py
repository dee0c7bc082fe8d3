"""Halve the stored Brier scores of two classes, and give tasks, models and evidence their new fields."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_SCORES = ("model", "target_only", "sources_alone")
_PAIRS = (["0", "1"], ["false", "true"], ["no", "yes"])
_NUMBER = r"[+−]?[\d,]+(?:\.\d+)?(?:e[+-]\d+)?"


def upgrade() -> None:
    connection = op.get_bind()
    for name, key in (("tasks", "id"), ("model_contents", "model_id")):
        table = sa.table(name, sa.column(key), sa.column("summary", sa.JSON), sa.column("details", sa.JSON))
        for record_id in connection.scalars(sa.select(table.c[key])).all():
            _, summary, details = connection.execute(table.select().where(table.c[key] == record_id)).one()
            summary["positive"] = _default_positive(summary["classes"])
            if evidence := details.get("evidence"):
                _complete(evidence, details["warnings"])
                if len(summary["classes"]) == 2 and evidence["gain"]:
                    _halve(evidence)
            connection.execute(
                table.update().where(table.c[key] == record_id).values(summary=summary, details=details)
            )


def _default_positive(classes: list[Any]) -> Any:
    keys = [str(value).strip().casefold().removesuffix(".0") for value in classes]
    return classes[keys.index(max(keys))] if sorted(keys) in _PAIRS else None


def _complete(evidence: dict[str, Any], warnings: list[dict[str, Any]]) -> None:
    for field in ("sources_alone", "gain", "gain_over_sources", "labels_needed"):
        evidence.setdefault(field, None)
    evidence.setdefault("baseline", "forest")
    leaks = [warning for warning in warnings if warning["code"] == "source_has_task_rows"]
    evidence["seen_by"] = [leak["values"]["source"] for leak in leaks]


def _halve(evidence: dict[str, Any]) -> None:
    for scores in filter(None, (evidence[field] for field in _SCORES)):
        scores["brier"] /= 2
    gain = evidence["gain"] = {end: value / 2 for end, value in evidence["gain"].items()}
    for words, text in {
        f"Brier score was {_NUMBER}": f"Brier score was {evidence['model']['brier']:#.3g}",
        f"against {_NUMBER} for auto": f"against {evidence['target_only']['brier']:#.3g} for auto",
        f"gain: {_NUMBER} to {_NUMBER}": f"gain: {_signed(gain['low'])} to {_signed(gain['high'])}",
    }.items():
        evidence["summary"] = re.sub(words, text, evidence["summary"])


def _signed(number: float) -> str:
    return f"{'+' if number > 0 else '−'}{abs(number):#.2g}" if number else "0"
