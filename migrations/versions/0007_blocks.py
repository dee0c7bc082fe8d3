"""Store tasks' rows in blocks, which jobs pin, and models' files in chunks, which they share."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import safetensors.numpy
import sqlalchemy as sa
from alembic import op

from migrations.released import Column, Damaged, read_table, value_key

revision = "0007"
down_revision = "0006"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_BLOCK_ROWS = _BUCKETS = 1024
_MOVED = {
    "tasks": ("id", "rows", "row_index"),
    "job_inputs": ("job_id", "rows", "row_index"),
    "model_contents": ("model_id", "predictor", "profile", "row_index"),
}


def upgrade() -> None:
    blocks, chunks, links = _create_tables()
    op.add_column("tasks", sa.Column("layout", sa.JSON()))
    op.add_column("job_inputs", sa.Column("layout", sa.JSON()))
    op.add_column("job_inputs", sa.Column("snapshot", ID))
    for task, rows, index in _take("tasks"):
        layout = _store_rows(blocks, {"task_id": task, "since": 0}, rows, index)
        _update("tasks", task, sa.column("layout", sa.JSON), layout)
    # A job's rows may be any that its task once had, so each job gets an earlier snapshot of its own.
    op.execute("UPDATE job_inputs SET snapshot = -job_id")
    for job, rows, index in _take("job_inputs"):
        task = _scalar("SELECT task_id FROM job_inputs WHERE job_id = :id", job)
        layout = _store_rows(blocks, {"task_id": task, "since": -job, "until": 1 - job}, rows, index)
        _update("job_inputs", job, sa.column("layout", sa.JSON), layout)
    for model, predictor, profile, index in _take("model_contents"):
        files = {"predictor": predictor, "profile": profile}
        if index is not None:
            files["row_numbers"] = safetensors.numpy.save({"number": safetensors.numpy.load(index)["number"]})
        _store_files(chunks, links, model, files)


def _create_tables() -> tuple[sa.Table, sa.Table, sa.Table]:
    blocks = op.create_table(
        "task_blocks",
        sa.Column("task_id", ID, sa.ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("number", ID, primary_key=True),
        sa.Column("since", ID, primary_key=True),
        sa.Column("until", ID),
        sa.Column("labelled", sa.Boolean()),
        sa.Column("unlabelled", sa.Boolean()),
        sa.Column("changed_in", sa.Integer()),
        sa.Column("checksum", sa.BigInteger(), nullable=False),
        sa.Column("padding", sa.LargeBinary(), nullable=False, default=bytes(4096)),
        sa.Column("extremes", sa.LargeBinary()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    for column in ("until", "changed_in"):
        where = sa.column(column).is_not(None)
        name = f"ix_task_blocks_task_id_{column}"
        op.create_index(name, "task_blocks", ["task_id", column], sqlite_where=where, postgresql_where=where)
    chunks = op.create_table(
        "chunks",
        sa.Column("digest", sa.LargeBinary(), primary_key=True),
        sa.Column("padding", sa.LargeBinary(), nullable=False, default=bytes(4096)),
        sa.Column("content", sa.LargeBinary(), nullable=False),
    )
    links = op.create_table(
        "model_chunks",
        sa.Column("model_id", ID, sa.ForeignKey("models.id"), primary_key=True),
        sa.Column("file", sa.String(16), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("digest", sa.LargeBinary(), sa.ForeignKey("chunks.digest"), nullable=False, index=True),
    )
    return blocks, chunks, links


def _take(name: str) -> Iterator[Any]:
    """Yield each record's key and the files that move, and then drop their columns."""
    key, *files = _MOVED[name]
    table = sa.table(name, sa.column(key), *(sa.column(file, sa.LargeBinary) for file in files))
    for record_id in op.get_bind().scalars(sa.select(table.c[key])).all():
        record = op.get_bind().execute(table.select().where(table.c[key] == record_id)).one()
        # PostgreSQL would keep the bytes of a dropped column, and SQLite can now reuse their space.
        op.execute(table.update().where(table.c[key] == record_id).values(dict.fromkeys(files, b"")))
        yield record
    for file in files:
        op.drop_column(name, file)


def _update(name: str, record_id: int, column: sa.ColumnClause[Any], value: Any) -> None:
    key = sa.column(_MOVED[name][0], ID)
    op.execute(sa.table(name, key, column).update().where(key == record_id).values({column: value}))


def _scalar(query: str, record_id: int) -> Any:
    return op.get_bind().scalar(sa.text(query), {"id": record_id})


def _store_rows(
    table: sa.Table, shared: dict[str, int], content: bytes, stored_index: bytes
) -> dict[str, Any]:
    """Store the rows as blocks, and return their layout."""

    def add(kind: str, number: int, content: bytes, **described: Any) -> None:
        block = {"kind": kind, "number": int(number), "content": content, "checksum": zlib.crc32(content)}
        op.get_bind().execute(table.insert(), shared | block | described)

    try:
        rows = read_table(content)
    except Damaged:  # It stays as damaged as it was.
        add("labels", 0, content, checksum=-1, labelled=True, unlabelled=True)
        return {"kind": "classes", "label": {"name": "label", "type": "number"}, "columns": []}
    index = safetensors.numpy.load(stored_index)
    last_number, numbers = int(index.pop("last_number")[0]), index["number"]
    ids = orjson.loads(index.pop("ids").tobytes()) if "ids" in index else None
    index.setdefault("changed_in", np.zeros_like(numbers))
    labels, order = rows.labels, numbers.argsort(kind="stable")
    blocks, starts = np.unique(numbers[order] // _BLOCK_ROWS, return_index=True)
    for block, places in zip(blocks, np.split(order, starts)[1:], strict=True):
        arrays = {name: values[places] for name, values in index.items()}
        arrays |= {"label": labels[places], "roles": np.frombuffer(b"{}", np.uint8)}
        missing = np.isnan(labels[places])
        described: dict[str, Any] = {"labelled": not missing.all(), "unlabelled": bool(missing.any())}
        described |= {"changed_in": int(arrays["changed_in"].max()), "extremes": _extremes(labels[places])}
        add("labels", block, safetensors.numpy.save(arrays), **described)
        add("features", block, rows.x[places].tobytes(), extremes=_extremes(rows.x[places]))
        if ids is not None:
            add("ids", block, orjson.dumps([ids[place] for place in places]))
    buckets = defaultdict(list)
    for row_id, number in zip(ids or (), numbers.tolist(), strict=False):
        hashed = zlib.crc32(_id_key(row_id).encode())
        buckets[hashed % _BUCKETS].append((hashed, number))
    for bucket, entries in buckets.items():
        add("lookup", bucket, np.array(entries, "<u4,<i8").tobytes(), padding=b"")
    return {
        "kind": "classes" if rows.label.type == "category" else "quantity",
        "label": _totals(rows.label if rows.label.categories else rows.label._replace(type="number"), labels),
        "columns": list(map(_totals, rows.features, rows.x.T)),
        "rows": len(labels),
        "last_number": last_number,
        "has_ids": ids is not None,
        "snapshot": shared["since"],
    }


def _id_key(value: Any) -> str:
    """Equal for ids that name one row: 7 and "7", but not "07". "1e3" may be a hash, so it is not 1000."""
    if value is None:
        return ""
    if type(value) is str and value.isascii() and value[:1].isalpha() and not value[-1].isspace():
        return value
    return str(value) if type(value) is int or "e" in str(value).lower() else value_key(value)


def _extremes(cells: Any) -> bytes:
    return np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)]).tobytes()


def _totals(column: Column, line: Any) -> dict[str, Any]:
    (name, kind, categories), values = column, line[~np.isnan(line)]
    totals = {"name": name, "type": kind, "filled": len(values), "distinct": min(len(np.unique(values)), 50)}
    if kind == "category":
        counts = np.bincount(values.astype(np.int64), minlength=len(categories)).tolist()
        return totals | {"categories": categories, "counts": counts, "codes": list(range(len(categories)))}
    return totals | {"min": float(values.min()), "max": float(values.max())} if len(values) else totals


def _store_files(chunks: sa.Table, links: sa.Table, model: int, files: dict[str, bytes]) -> None:
    connection, owner = op.get_bind(), _scalar("SELECT owner FROM models WHERE id = :id", model)
    for file, content in files.items():
        for position, (start, end) in enumerate(pairwise(_cuts(content))):
            digest = hashlib.sha256(owner.encode() + b"\0" + content[start:end]).digest()
            if not connection.scalar(sa.select(sa.exists().where(chunks.c.digest == digest))):
                connection.execute(
                    chunks.insert(), {"digest": digest, "content": zlib.compress(content[start:end], 1)}
                )
            link = {"model_id": model, "file": file, "position": position, "digest": digest}
            connection.execute(links.insert(), link)


def _cuts(content: bytes) -> list[int]:
    body, cuts = 8 + int.from_bytes(content[:8], "little"), {0, len(content)}
    with suppress(ValueError, LookupError):  # A damaged file stays whole.
        for array in orjson.loads(content[8:body]).values():
            start, end = (body + offset for offset in array["data_offsets"])
            if end - start >= 4096:
                cuts.update(range(start, end, 1 << 20), [end])
    return sorted(cuts)
