"""Give warnings codes, and fill in what release 0.1.0 did not store, so that every record has one form."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from alembic import op

from migrations.released import Column, Damaged, read_model_columns, read_table, value_key

revision = "0003"
down_revision = "0002"

_JSON = ("summary", "details", "request", "selection")
_MARKS, _FEWEST_ROWS = 11, 5  # of a summary: the marks of a column, and the rows that each needs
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
        with suppress(Damaged):
            return _summarise(bytes(stored[0]), bytes(stored[1]))
    return None


def _summarise(rows: bytes, predictor: bytes) -> bytes:
    """Return the counts of each column, and the hashes of the labelled rows, as release 0.2.0 stored them."""
    table, (features, label) = read_table(rows), read_model_columns(predictor)
    given = {column.name: (column, line) for column, line in zip(table.features, table.x.T, strict=True)}
    absent = Column("", "", []), np.empty(len(table.x))
    lines = [_recoded(feature, *given.get(feature.name, absent)) for feature in features]
    marks, yes, rare = map(np.array, zip(*map(_count_column, features, lines), strict=True))
    labels = _recoded(label, table.label, table.labels)
    cells = np.nan_to_num(np.column_stack([*lines, labels])[labels >= 0], nan=np.inf) + 0.0
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in cells.astype("<f8"))
    hashes = np.sort(np.frombuffer(b"".join(digests), "<i8"))
    return safetensors.numpy.save({"marks": marks, "yes": yes, "rare": rare, "labelled": hashes})


def _recoded(wanted: Column, column: Column, line: Any) -> Any:
    """Return a task's column in a model's coding, where -1 is a category that the model lacks."""
    if column.type != wanted.type:
        return np.full(len(line), np.nan)
    if column.type == "number":
        return line
    codes = {value_key(value): code for code, value in enumerate(wanted.categories)}
    mapping = np.array([*(codes.get(value_key(value), -1) for value in column.categories), np.nan])
    return mapping[np.nan_to_num(line, nan=len(column.categories)).astype(int)]


def _count_column(column: Column, line: Any) -> tuple[Any, list[int], int]:
    """Return its marks, which are quantiles or common categories, its counts, and its rare categories."""
    values, marks = np.sort(line[~np.isnan(line)]), np.full(_MARKS, np.nan)
    if column.type == "category":
        codes, counts = np.unique(values, return_counts=True)
        common = np.argsort(-counts, kind="stable")[:_MARKS]
        found = codes[common[counts[common] >= _FEWEST_ROWS]]
        rare, single = len(codes) - len(found), int((counts == 1).sum())
    else:
        parts = min(max(len(values) // _FEWEST_ROWS, 1), _MARKS - 1)
        ranks = np.arange(1, parts) * len(values) // parts
        found = np.unique(np.r_[values[:1], values[ranks - 1] / 2 + values[ranks] / 2, values[-1:]])
        found, rare, single = found[: _MARKS if len(values) >= 3 else 0], 0, 0  # Fewer would be revealed.
    marks[: len(found)] = found
    below, above = values.searchsorted(marks, "left"), len(values) - values.searchsorted(marks, "right")
    pairs = (len(values) - below - above, below + above) if column.type == "category" else (below, above)
    return marks, [len(line) - len(values), len(values), single, *np.column_stack(pairs).ravel()], rare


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
