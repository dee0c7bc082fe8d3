"""
The database's tables. A change here needs a migration.

What is scanned (names, versions) is kept apart from what is large (contents, blocks and chunks).
Users' free text goes only into JSON columns, which hold any character on every database.
"""

from typing import Any, Literal

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_NAME = sa.String(128)
_TIME = sa.DateTime(timezone=True)
_OPTIONAL_JSON = sa.JSON(none_as_null=True)


def _column(name: str, kind: Any, *, nullable: bool = False, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=nullable, **options)


def _owned(name: str, *columns: sa.Column[Any] | sa.Constraint) -> sa.Table:
    """A table of things that have an owner. Ids are never reused, so a cache may keep them for good."""
    return sa.Table(
        name,
        metadata,
        _column("id", _ID, primary_key=True),
        _column("owner", _NAME),
        _column("created_at", _TIME),
        *columns,
        sqlite_autoincrement=True,
    )


def _part_of(parent: str) -> sa.Column[Any]:
    """The key of a row that belongs to its parent, and goes when the parent goes."""
    key = sa.ForeignKey(f"{parent}s.id", ondelete="CASCADE")
    return sa.Column(f"{parent}_id", _ID, key, primary_key=True, autoincrement=False)


def _padding() -> sa.Column[Any]:
    """
    A page of zeros, to put before users' values. SQLite keeps a record's first page in its tree, where
    rebalancing can leave a copy that `secure_delete` misses. PostgreSQL compresses the zeros.
    """
    return _column("padding", sa.LargeBinary, default=bytes(4096))


def _index_where_set(*columns: str) -> sa.Index:
    """An index of only the rows that have a value in the last column."""
    is_set = sa.column(columns[-1]).is_not(None)
    return sa.Index(None, *columns, sqlite_where=is_set, postgresql_where=is_set)


# One row, counting the changes that make a cache stale.
changes = sa.Table("changes", metadata, _column("generation", sa.BigInteger))

# The last version number given out under each name. It outlives deletes.
names = sa.Table(
    "names",
    metadata,
    _column("kind", sa.String(16), primary_key=True),
    _column("name", _NAME, primary_key=True),
    _column("owner", _NAME),
    _column("last_version", sa.Integer),
)

aliases = sa.Table(
    "aliases",
    metadata,
    _column("kind", sa.String(16), primary_key=True),
    _column("name", _NAME, primary_key=True),
    _column("alias", _NAME, primary_key=True),
    _column("owner", _NAME),
    _column("version", sa.Integer),
    _column("previous", sa.Integer, nullable=True),  # the version that a rollback goes to
)

sources = _owned(
    "sources",
    _column("name", _NAME),
    _column("version", sa.Integer),
    _column("has_rows", sa.Boolean),
    _column("task_id", _ID, nullable=True),  # the task that it was made from, which it may outlive
    sa.UniqueConstraint("name", "version"),
)

source_contents = sa.Table(
    "source_contents",
    metadata,
    _part_of("source"),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _column("forest", sa.LargeBinary),
    _column("rows", sa.LargeBinary, nullable=True),
)

# What scoring with a limit reads in place of a small forest: see `StoredTrees`.
source_trees = sa.Table(
    "source_trees",
    metadata,
    _part_of("source"),
    *(_column(name, sa.LargeBinary) for name in ("form", "nodes", "set_codes", "features")),
    _column("checksum", sa.BigInteger),
)

source_tags = sa.Table(
    "source_tags", metadata, _part_of("source"), _column("tag", _NAME, primary_key=True, index=True)
)

tasks = _owned(
    "tasks",
    _column("name", _NAME, unique=True),
    _column("revision", sa.Integer),
    _column("updated_at", _TIME),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _column("layout", sa.JSON, nullable=True),  # of its rows: see `app.registry.task_store`
)

# A block is part of the snapshots from `since` up to but not including `until`.
task_blocks = sa.Table(
    "task_blocks",
    metadata,
    _part_of("task"),
    _column("kind", sa.String(16), primary_key=True),
    _column("number", _ID, primary_key=True),
    _column("since", _ID, primary_key=True),
    _column("until", _ID, nullable=True),
    # So that a search need not read the content: whether any row has a label and any has none, the last
    # revision in which a label changed, and in `extremes` each column's least and greatest value.
    _column("labelled", sa.Boolean, nullable=True),
    _column("unlabelled", sa.Boolean, nullable=True),
    _column("changed_in", sa.Integer, nullable=True),
    _column("checksum", sa.BigInteger),
    _padding(),
    _column("extremes", sa.LargeBinary, nullable=True),
    _column("content", sa.LargeBinary),
    _index_where_set("task_id", "until"),
    _index_where_set("task_id", "changed_in"),
)

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]

jobs = _owned(
    "jobs",
    _column("uuid", sa.String(36), unique=True),
    _column("state", sa.String(16), index=True),
    _column("progress", sa.Float),
    _column("stage", sa.JSON),
    _column("error", _OPTIONAL_JSON, nullable=True),
    _column("model_name", _NAME, index=True),
    _column("model_version", sa.Integer),
    _column("task", _NAME),
    _column("method", sa.String(32)),
    _column("started_at", _TIME, nullable=True),
    _column("finished_at", _TIME, nullable=True),
    _column("by_policy", sa.Boolean, server_default=sa.false()),
    _column("promotion", _OPTIONAL_JSON, nullable=True),
)

# What a job was given, held until it ends. Meanwhile the task and the sources cannot be deleted.
job_inputs = sa.Table(
    "job_inputs",
    metadata,
    _part_of("job"),
    sa.Column("task_id", _ID, sa.ForeignKey("tasks.id"), nullable=False, index=True),
    _column("params", sa.JSON),
    _column("label", sa.JSON),
    _column("options", sa.JSON),
    _column("task_revision", sa.Integer, nullable=True),
    _column("layout", sa.JSON, nullable=True),
    _column("snapshot", _ID, nullable=True),  # the layout's, which pins the task's blocks
    _column("selection", _OPTIONAL_JSON, nullable=True),
)

job_sources = sa.Table(
    "job_sources",
    metadata,
    _part_of("job"),
    sa.Column("source_id", _ID, sa.ForeignKey("sources.id"), primary_key=True, index=True),
    _column("with_rows", sa.Boolean),
    _column("mapping", _OPTIONAL_JSON, nullable=True),
)

models = _owned(
    "models",
    _column("name", _NAME),
    _column("version", sa.Integer),
    _column("job", sa.String(36), unique=True),
    _column("task", _NAME),
    _column("method", sa.String(32)),
    # The rows that it was trained on. There is no foreign key, since a model outlives its task.
    _column("task_id", _ID, nullable=True),
    _column("task_revision", sa.Integer, nullable=True),
    sa.UniqueConstraint("name", "version"),
)

model_contents = sa.Table(
    "model_contents",
    metadata,
    _part_of("model"),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _column("task_summary", sa.LargeBinary, nullable=True),  # for drift, and to know its training rows again
    _column("request", _OPTIONAL_JSON, nullable=True),  # the selection of sources and the params, as given
    _column("contains_rows", sa.Boolean, server_default=sa.false()),
)

# The pieces of models' files, each under a hash of its owner and its content.
chunks = sa.Table(
    "chunks",
    metadata,
    _column("digest", sa.LargeBinary, primary_key=True),
    _padding(),
    _column("content", sa.LargeBinary),
)

# Nothing cascades here, so a model cannot be deleted without a thought for its chunks.
model_chunks = sa.Table(
    "model_chunks",
    metadata,
    sa.Column("model_id", _ID, sa.ForeignKey("models.id"), primary_key=True),
    _column("file", sa.String(16), primary_key=True),
    _column("position", sa.Integer, primary_key=True),
    sa.Column("digest", sa.LargeBinary, sa.ForeignKey("chunks.digest"), nullable=False, index=True),
)

# The sources that a model was built on. There is no foreign key, since a model outlives its sources.
lineage = sa.Table(
    "lineage",
    metadata,
    _part_of("model"),
    _column("source_id", _ID, primary_key=True, index=True),
    _column("source_name", _NAME, index=True),
    _column("source_version", sa.Integer),
    _column("source_owner", _NAME),
    _column("uses_rows", sa.Boolean),
)

# When to retrain the model of this name, and which alias to move.
policies = sa.Table(
    "policies",
    metadata,
    _column("name", _NAME, primary_key=True),
    _column("retrain_after", sa.Integer),
    _column("alias", _NAME),
    _column("keep", sa.Integer, nullable=True),
    # What it repeats. There is no foreign key, since a policy outlives its task.
    _column("task", _NAME),
    _column("task_id", _ID, nullable=True),
    _column("request", sa.JSON),
    _column("owners", sa.JSON),  # those whose new sources it admits
    _column("checked_revision", sa.Integer, server_default="0"),  # in which the labels were last counted
)

webhooks = _owned(
    "webhooks",
    _column("uuid", sa.String(36), unique=True),
    _column("url", sa.JSON),
    _column("events", sa.JSON),
    _column("secret", _NAME),
    _column("last_error", _OPTIONAL_JSON, nullable=True),
    _column("paused_until", _TIME, nullable=True),  # its receiver asked for a pause
    _column("disabled", sa.Boolean, server_default=sa.false()),  # its receiver answered 410
)

# The outbox: an event stays here until its webhook's receiver has taken it.
deliveries = sa.Table(
    "deliveries",
    metadata,
    _column("id", _ID, primary_key=True),
    sa.Column(
        "webhook_id", _ID, sa.ForeignKey("webhooks.id", ondelete="CASCADE"), nullable=False, index=True
    ),
    _column("message", sa.String(36)),
    _column("body", sa.LargeBinary),
    _column("attempts", sa.Integer),
    _column("due_at", _TIME, index=True),
    sqlite_autoincrement=True,
)

# A live worker keeps writing the time on its own clock, in milliseconds since 1970.
workers = sa.Table(
    "workers", metadata, _column("id", sa.String(36), primary_key=True), _column("last_beat", sa.BigInteger)
)

keys = sa.Table(
    "keys",
    metadata,
    _column("id", sa.String(16), primary_key=True),
    _column("owner", _NAME),
    _column("role", sa.String(16)),
    _column("digest", sa.LargeBinary),
    _column("created_at", _TIME),
    _column("revoked_at", _TIME, nullable=True),
)

# Who, beside its owner, may `use` a source, use its `rows` or see its `model`. It holds for every version.
shares = sa.Table(
    "shares",
    metadata,
    _column("source_name", _NAME, primary_key=True),
    _column("part", sa.String(16), primary_key=True),
    _column("grantee", _NAME, primary_key=True, index=True),
)

audit = sa.Table(
    "audit",
    metadata,
    _column("id", _ID, primary_key=True),
    _column("at", _TIME),
    _column("actor", _NAME, index=True),
    _column("key", sa.String(16), nullable=True),
    _column("action", sa.String(16)),
    _column("kind", sa.String(16)),
    _column("name", _NAME, index=True),
    _column("details", sa.JSON),
    sqlite_autoincrement=True,
)

# What each write with an Idempotency-Key gave.
receipts = sa.Table(
    "receipts",
    metadata,
    _column("owner", _NAME, primary_key=True),
    _column("key", sa.String(255), primary_key=True),
    _column("request", sa.LargeBinary),
    _column("result", sa.JSON),
    _column("expires_at", _TIME, index=True),
)

# What each receipt's answer describes.
receipt_subjects = sa.Table(
    "receipt_subjects",
    metadata,
    _column("owner", _NAME, primary_key=True),
    _column("key", sa.String(255), primary_key=True),
    _column("subject", sa.String(160), primary_key=True, index=True),
    sa.ForeignKeyConstraint(["owner", "key"], ["receipts.owner", "receipts.key"], ondelete="CASCADE"),
)
