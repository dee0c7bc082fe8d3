"""
The database's tables. A change here needs a migration.

Columns that are scanned (names, versions) are kept apart from large ones (contents, blocks and chunks).
Users' free text goes only into JSON columns, which hold any character on every database.
"""

from functools import partial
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
_JSON_OR_NULL = sa.JSON(none_as_null=True)

_column = partial(sa.Column, nullable=False)
_optional = partial(sa.Column, nullable=True)
_key = partial(sa.Column, primary_key=True)


def _table(name: str, *columns: sa.schema.SchemaItem, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *columns, **options)


def _owned(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """A table of resources that have an owner. Ids are never reused, so caches can rely on them."""
    common = _key("id", _ID), _column("owner", _NAME), _column("created_at", _TIME)
    return _table(name, *common, *columns, sqlite_autoincrement=True)


def _part_of(parent: str) -> sa.Column[Any]:
    """The key of a row that belongs to its parent, and is deleted with it."""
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
changes = _table("changes", _column("generation", sa.BigInteger))

# The last version number given out under each name. It outlives deletes.
names = _table(
    "names",
    _key("kind", sa.String(16)),
    _key("name", _NAME),
    _column("owner", _NAME),
    _column("last_version", sa.Integer),
)

aliases = _table(
    "aliases",
    _key("kind", sa.String(16)),
    _key("name", _NAME),
    _key("alias", _NAME),
    _column("owner", _NAME),
    _column("version", sa.Integer),
    _optional("previous", sa.Integer),  # the version that a rollback goes to
)

sources = _owned(
    "sources",
    _column("name", _NAME),
    _column("version", sa.Integer),
    _column("has_rows", sa.Boolean),
    _optional("task_id", _ID),  # the task that it was made from, which it may outlive
    sa.UniqueConstraint("name", "version"),
)

source_contents = _table(
    "source_contents",
    _part_of("source"),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _column("forest", sa.LargeBinary),
    _optional("rows", sa.LargeBinary),
)

# The arrays that scoring with a `limit` reads instead of decoding a small forest: see `StoredTrees`.
source_trees = _table(
    "source_trees",
    _part_of("source"),
    *(_column(name, sa.LargeBinary) for name in ("form", "nodes", "set_codes", "features")),
    _column("checksum", sa.BigInteger),
)

source_tags = _table("source_tags", _part_of("source"), _key("tag", _NAME, index=True))

tasks = _owned(
    "tasks",
    _column("name", _NAME, unique=True),
    _column("revision", sa.Integer),
    _column("updated_at", _TIME),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _optional("layout", sa.JSON),  # of its rows: see `app.registry.task_store`
)

# A block is part of the snapshots from `since` up to but not including `until`.
task_blocks = _table(
    "task_blocks",
    _part_of("task"),
    _key("kind", sa.String(16)),
    _key("number", _ID),
    _key("since", _ID),
    _optional("until", _ID),
    # So that a search need not read the content: whether any row has a label and any has none, the last
    # revision in which a label changed, and in `extremes` each column's least and greatest value.
    _optional("labelled", sa.Boolean),
    _optional("unlabelled", sa.Boolean),
    _optional("changed_in", sa.Integer),
    _column("checksum", sa.BigInteger),
    _padding(),
    _optional("extremes", sa.LargeBinary),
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
    _optional("error", _JSON_OR_NULL),
    _column("model_name", _NAME, index=True),
    _column("model_version", sa.Integer),
    _column("task", _NAME),
    _column("method", sa.String(32)),
    _optional("started_at", _TIME),
    _optional("finished_at", _TIME),
    _column("by_policy", sa.Boolean, server_default=sa.false()),
    _optional("promotion", _JSON_OR_NULL),
)

# A job's inputs, which are kept until it ends. Until then its task and sources cannot be deleted.
job_inputs = _table(
    "job_inputs",
    _part_of("job"),
    _column("task_id", _ID, sa.ForeignKey("tasks.id"), index=True),
    _column("params", sa.JSON),
    _column("label", sa.JSON),
    _column("options", sa.JSON),
    _optional("task_revision", sa.Integer),
    _optional("layout", sa.JSON),
    _optional("snapshot", _ID),  # the layout's, which pins the task's blocks
    _optional("selection", _JSON_OR_NULL),
)

job_sources = _table(
    "job_sources",
    _part_of("job"),
    _key("source_id", _ID, sa.ForeignKey("sources.id"), index=True),
    _column("with_rows", sa.Boolean),
    _optional("mapping", _JSON_OR_NULL),
)

models = _owned(
    "models",
    _column("name", _NAME),
    _column("version", sa.Integer),
    _column("job", sa.String(36), unique=True),
    _column("task", _NAME),
    _column("method", sa.String(32)),
    # The rows that it was trained on. There is no foreign key, since a model outlives its task.
    _optional("task_id", _ID),
    _optional("task_revision", sa.Integer),
    sa.UniqueConstraint("name", "version"),
)

model_contents = _table(
    "model_contents",
    _part_of("model"),
    _column("summary", sa.JSON),
    _column("details", sa.JSON),
    _optional("task_summary", sa.LargeBinary),  # for drift, and to know its training rows again
    _optional("request", _JSON_OR_NULL),  # the selection of sources and the params, as given
    _column("contains_rows", sa.Boolean, server_default=sa.false()),
)

# The pieces of models' files, each under a hash of its owner and its content.
chunks = _table("chunks", _key("digest", sa.LargeBinary), _padding(), _column("content", sa.LargeBinary))

# Nothing cascades here, so code that deletes a model cannot forget its chunks.
model_chunks = _table(
    "model_chunks",
    _key("model_id", _ID, sa.ForeignKey("models.id")),
    _key("file", sa.String(16)),
    _key("position", sa.Integer),
    _column("digest", sa.LargeBinary, sa.ForeignKey("chunks.digest"), index=True),
)

# The sources that a model was built on. There is no foreign key, since a model outlives its sources.
lineage = _table(
    "lineage",
    _part_of("model"),
    _key("source_id", _ID, index=True),
    _column("source_name", _NAME, index=True),
    _column("source_version", sa.Integer),
    _column("source_owner", _NAME),
    _column("uses_rows", sa.Boolean),
)

# When to retrain the model of this name, and which alias to move.
policies = _table(
    "policies",
    _key("name", _NAME),
    _column("retrain_after", sa.Integer),
    _column("alias", _NAME),
    _optional("keep", sa.Integer),
    # The request that it repeats. There is no foreign key, since a policy outlives its task.
    _column("task", _NAME),
    _optional("task_id", _ID),
    _column("request", sa.JSON),
    _column("owners", sa.JSON),  # the owners whose new sources it accepts
    _column("checked_revision", sa.Integer, server_default="0"),  # when labels were last counted
)

webhooks = _owned(
    "webhooks",
    _column("uuid", sa.String(36), unique=True),
    _column("url", sa.JSON),
    _column("events", sa.JSON),
    _column("secret", _NAME),
    _optional("last_error", _JSON_OR_NULL),
    _optional("paused_until", _TIME),  # its receiver asked for a pause
    _column("disabled", sa.Boolean, server_default=sa.false()),  # its receiver answered 410
)

# The outbox: an event stays here until its webhook's receiver has taken it.
deliveries = _table(
    "deliveries",
    _key("id", _ID),
    _column("webhook_id", _ID, sa.ForeignKey("webhooks.id", ondelete="CASCADE"), index=True),
    _column("message", sa.String(36)),
    _column("body", sa.LargeBinary),
    _column("attempts", sa.Integer),
    _column("due_at", _TIME, index=True),
    sqlite_autoincrement=True,
)

# A live worker keeps writing the time on its own clock, in milliseconds since 1970.
workers = _table("workers", _key("id", sa.String(36)), _column("last_beat", sa.BigInteger))

keys = _table(
    "keys",
    _key("id", sa.String(16)),
    _column("owner", _NAME),
    _column("role", sa.String(16)),
    _column("digest", sa.LargeBinary),
    _column("created_at", _TIME),
    _optional("revoked_at", _TIME),
)

# Who, besides its owner, may `use` a source, use its `rows` or see its `model`, in any version.
shares = _table(
    "shares", _key("source_name", _NAME), _key("part", sa.String(16)), _key("grantee", _NAME, index=True)
)

audit = _table(
    "audit",
    _key("id", _ID),
    _column("at", _TIME),
    _column("actor", _NAME, index=True),
    _optional("key", sa.String(16)),
    _column("action", sa.String(16)),
    _column("kind", sa.String(16)),
    _column("name", _NAME, index=True),
    _column("details", sa.JSON),
    sqlite_autoincrement=True,
)

# The response to each write that had an Idempotency-Key.
receipts = _table(
    "receipts",
    _key("owner", _NAME),
    _key("key", sa.String(255)),
    _column("request", sa.LargeBinary),
    _column("result", sa.JSON),
    _column("expires_at", _TIME, index=True),
)

# The resources that each receipt's response describes.
receipt_subjects = _table(
    "receipt_subjects",
    _key("owner", _NAME),
    _key("key", sa.String(255)),
    _key("subject", sa.String(160), index=True),
    sa.ForeignKeyConstraint(["owner", "key"], ["receipts.owner", "receipts.key"], ondelete="CASCADE"),
)
