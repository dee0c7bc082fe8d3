"""Add the `use` list, policies that store what they repeat, paused webhooks, and receipts' subjects."""

import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_NAME = sa.String(length=128)
_KERNEL = re.compile(rb'"kind": ?"Kernel"')


def upgrade() -> None:
    op.execute(
        "INSERT INTO shares (source_name, part, grantee) "
        "SELECT DISTINCT source_name, 'use', models.owner FROM lineage JOIN models ON models.id = model_id "
        "WHERE models.owner != source_owner AND source_name IN (SELECT name FROM sources)"
    )
    op.add_column("webhooks", sa.Column("paused_until", sa.DateTime(timezone=True), nullable=True))
    op.add_column("webhooks", sa.Column("disabled", sa.Boolean(), server_default=sa.false(), nullable=False))
    _complete_policies()
    _mark_models_with_rows()
    _add_receipt_subjects()


def _complete_policies() -> None:
    """Each takes the task and the request of its model's latest version, which it would have repeated."""
    connection = op.get_bind()
    query = sa.text(
        "SELECT policies.*, id, owner, task, task_id, method, request FROM policies "
        "JOIN models ON models.name = policies.name JOIN model_contents ON model_id = id "
        "WHERE version = (SELECT max(version) FROM models WHERE models.name = policies.name)"
    )
    stored = connection.execute(query.columns(request=sa.JSON)).all()
    op.drop_table("policies")
    policies = op.create_table(
        "policies",
        sa.Column("name", _NAME, nullable=False),
        sa.Column("retrain_after", sa.Integer(), nullable=False),
        sa.Column("alias", _NAME, nullable=False),
        sa.Column("keep", sa.Integer(), nullable=True),
        sa.Column("task", _NAME, nullable=False),
        sa.Column("task_id", _ID, nullable=True),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("owners", sa.JSON(), nullable=False),
        sa.Column("checked_revision", sa.Integer(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_policies")),
    )
    for old in stored:
        had = connection.scalars(
            sa.text("SELECT source_owner FROM lineage WHERE model_id = :id"), {"id": old.id}
        )
        row = {key: getattr(old, key) for key in ("name", "retrain_after", "alias", "task", "task_id")} | {
            "request": {"method": old.method} | old.request,
            "owners": sorted({old.owner, *had}),
            "checked_revision": old.checked_revision if old.checked_task == old.task_id else 0,
        }
        connection.execute(policies.insert(), row)


def _mark_models_with_rows() -> None:
    """Those with a kernel, whose points are training rows."""
    op.add_column(
        "model_contents", sa.Column("contains_rows", sa.Boolean(), server_default=sa.false(), nullable=False)
    )
    connection = op.get_bind()
    contents = sa.table(
        "model_contents",
        sa.column("model_id"),
        sa.column("predictor"),
        sa.column("contains_rows", sa.Boolean),
    )
    for model in connection.scalars(sa.select(contents.c.model_id)).all():
        which = contents.c.model_id == model
        if _KERNEL.search(connection.execute(sa.select(contents.c.predictor).where(which)).scalar_one()):
            connection.execute(contents.update().where(which).values(contains_rows=True))


def _add_receipt_subjects() -> None:
    """The receipts of what is already deleted go now."""
    subjects = op.create_table(
        "receipt_subjects",
        sa.Column("owner", _NAME, nullable=False),
        sa.Column("key", sa.String(length=255), nullable=False),
        sa.Column("subject", sa.String(length=160), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner", "key"],
            ["receipts.owner", "receipts.key"],
            name=op.f("fk_receipt_subjects_owner"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("owner", "key", "subject", name=op.f("pk_receipt_subjects")),
    )
    op.create_index(op.f("ix_receipt_subjects_subject"), "receipt_subjects", ["subject"])
    connection = op.get_bind()
    query = (
        "SELECT 'source ' || name || '@' || CAST(version AS TEXT) FROM sources "
        "UNION SELECT 'task ' || name FROM tasks UNION SELECT 'webhook ' || uuid FROM webhooks"
    )
    existing = set(connection.scalars(sa.text(query)))
    receipts = sa.table("receipts", sa.column("owner"), sa.column("key"), sa.column("result", sa.JSON))
    for owner, key, result in connection.execute(receipts.select()).all():
        if not existing.issuperset(described := _subjects(result)):
            connection.execute(receipts.delete().filter_by(owner=owner, key=key))
            continue
        for subject in described:
            connection.execute(subjects.insert(), {"owner": owner, "key": key, "subject": subject})


def _subjects(result: Any) -> list[str]:
    match result:
        case list():
            return [f"source {source['name']}@{source['version']}" for source in result]
        case {"name": name, "class_counts": _}:
            return [f"task {name}"]
        case {"id": webhook, "secret": _}:
            return [f"webhook {webhook}"]
    return []
