"""Give warnings codes, and fill in what release 0.1.0 did not store, so that every record has one form."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from alembic import op

from app.registry.task_summary import dump_summary, summarise
from core.errors import InputError
from core.storage import load_model, load_rows

revision = "0003"
down_revision = "0002"

_JSON = ("summary", "details", "request", "selection")
_SUGGESTED = re.compile(r"([\d,]+) of the ([\d,]+) labelled rows were suggested, so they are no sample ")
_LEAK = re.compile(r": (\S+) holds ([\d,]+) of the task's ([\d,]+) labelled rows, which flatters the figures")


def upgrade() -> None:
    for source in _records("source_contents", "source_id", "summary", "details"):
        kind = "tree" if source["summary"]["trees"] == 1 else "forest"
        defaults = {"kind": kind, "target": "classes", "checked": None, "surrogate": None}
        source["summary"] = defaults | source["summary"]
        source["details"] = _with_notices(source["details"])
    for task in _records("tasks", "id", "summary", "details"):
        task["summary"] = {"target": "classes"} | task["summary"]
        task["details"] = _with_notices(task["details"])
    for model in _records("model_contents", "model_id", "summary", "details", "request"):
        model["summary"] = {"target": "classes"} | model["summary"]
        model["details"] = _with_notices(model["details"])
        model["request"] = model["request"] or _request(model)
    for model in _records("model_contents", "model_id", "details", "profile", "task_summary"):
        if model["task_summary"] is None:
            model["task_summary"] = _task_summary(model["model_id"])
            model["profile"] = _profile(model["profile"], len(model["details"]["sources"]))
    for job in _records("job_inputs", "job_id", "selection", "row_index"):
        job["selection"] = job["selection"] or {"sources": _pinned_sources(job["job_id"])}
        job["row_index"] = job["row_index"] or _unknown_rows(job["job_id"])


def _records(name: str, key: str, *columns: str) -> Iterator[dict[str, Any]]:
    """Yield a table's records one at a time, and write back the columns that the caller replaces."""
    typed = [sa.column(column, sa.JSON if column in _JSON else sa.LargeBinary) for column in columns]
    table, connection = sa.table(name, sa.column(key), *typed), op.get_bind()
    for record_id in connection.scalars(sa.select(table.c[key])).all():
        before = connection.execute(table.select().where(table.c[key] == record_id)).mappings().one()
        yield (after := dict(before))
        if changed := {column: value for column, value in after.items() if value != before[column]}:
            connection.execute(table.update().where(table.c[key] == record_id).values(changed))


def _select(query: str, record_id: int) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(query), {"id": record_id})


def _with_notices(details: dict[str, Any]) -> dict[str, Any]:
    """The two sentences that decide something get their codes. The others are kept as text."""
    notices = []
    for text in details["warnings"]:
        if found := _SUGGESTED.match(text):
            suggested, labelled = map(_count, found.groups())
            notices.append(_notice("suggested_labels", suggested=suggested, labelled=labelled))
        else:
            notices.append(_notice("text", text=text))
    if found := _LEAK.search((details.get("evidence") or {}).get("summary", "")):
        counts = {"rows": _count(found[2]), "labelled": _count(found[3])}
        notices.append(_notice("source_has_task_rows", source=found[1], **counts))
    return details | {"warnings": notices}


def _notice(code: str, **values: Any) -> dict[str, Any]:
    return {"code": code, "values": values}


def _count(digits: str) -> int:
    return int(digits.replace(",", ""))


def _request(model: dict[str, Any]) -> dict[str, Any]:
    """What a policy repeats. The request was not kept, so the sources and parameters as used stand in."""
    names = _select(
        "SELECT DISTINCT name FROM sources JOIN lineage ON source_name = name WHERE model_id = :id",
        model["model_id"],
    )
    return {"sources": sorted(names.scalars()), "params": model["summary"]["params"]}


def _pinned_sources(job_id: int) -> list[str]:
    query = "SELECT DISTINCT name FROM sources JOIN job_sources ON source_id = id WHERE job_id = :id"
    return sorted(_select(query, job_id).scalars())


def _unknown_rows(job_id: int) -> bytes:
    """An index for rows that the task no longer has. No row of a task has the number 0."""
    rows = safetensors.numpy.load(
        _select('SELECT "rows" FROM job_inputs WHERE job_id = :id', job_id).scalar_one()
    )
    labels = rows[json.loads(rows["outline"].tobytes())["content"]["fields"]["y"]["array"]]
    return safetensors.numpy.save({"number": np.zeros(len(labels), np.int64), "last_number": np.array([0])})


def _task_summary(model_id: int) -> bytes | None:
    """For drift. The task's present rows stand in for those that the model was trained on."""
    query = (
        'SELECT tasks."rows", predictor FROM models JOIN tasks ON tasks.id = task_id '
        "JOIN model_contents ON model_id = models.id WHERE model_id = :id"
    )
    if stored := _select(query, model_id).first():
        with suppress(InputError):  # one damaged record must not stop the upgrade
            return dump_summary(summarise(load_rows(bytes(stored[0])), load_model(bytes(stored[1]))))
    return None


def _profile(content: bytes, sources: int) -> bytes:
    """Rewrite a profile that has an outline of its own, and each tree as a file within the file."""
    if b'"baseline"' not in content[: 8 + int.from_bytes(content[:8], "little")]:
        return content
    arrays = safetensors.numpy.load(content)
    outline = json.loads(arrays.pop("outline").tobytes())
    trees = []
    for place, usable, out_of in outline["trees"]:
        tree = safetensors.numpy.load(arrays.pop(f"tree {place}").tobytes())
        text = tree.pop("outline").tobytes().decode()
        model = json.loads(re.sub(r'\{"array": ?"', f'{{"array":"{place} ', text))["content"]
        arrays |= {f"{place} {key}": array for key, array in tree.items()}
        arrays[f"{place} usable"] = np.array(usable, bool)
        trees.append([place, model, {"array": f"{place} usable"}, out_of])
    fields = {name: {"array": name} for name in ("baseline", "importance", "leaning")}
    unrecorded = dict.fromkeys(["leaning_category", "importance_error", "importance_rows", "held_out"])
    similarities = [[*similarity, None] for similarity in outline["similarities"]]
    lists = {"similarities": similarities, "trees": trees, "scores": [], "kinds": ["tree"] * sources}
    text = json.dumps({"format": 2, "content": {"kind": "Profile", "fields": fields | unrecorded | lists}})
    return safetensors.numpy.save(arrays | {"outline": np.frombuffer(text.encode(), np.uint8)})
