"""Add the task that a source was made from, the arrays for scoring it, and a job's mappings."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("job_sources", sa.Column("mapping", sa.JSON(none_as_null=True), nullable=True))
    # The service fills it for the sources that exist already, when it first scores them with a limit.
    op.create_table(
        "source_trees",
        sa.Column("source_id", _ID, autoincrement=False, nullable=False),
        *(
            sa.Column(name, sa.LargeBinary(), nullable=False)
            for name in ("form", "nodes", "set_codes", "features")
        ),
        sa.Column("checksum", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["source_id"], ["sources.id"], name=op.f("fk_source_trees_source_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("source_id", name=op.f("pk_source_trees")),
    )
    op.add_column("sources", sa.Column("task_id", _ID, nullable=True))
    _find_tasks()


def _find_tasks() -> None:
    """The audit log names the task. A task of that name that is newer than the source is another one."""
    connection = op.get_bind()
    uploads = sa.text("SELECT name, details FROM audit WHERE action = 'upload' AND kind = 'source'")
    update = sa.text(
        "UPDATE sources SET task_id = "
        "(SELECT id FROM tasks WHERE tasks.name = :task AND tasks.created_at <= sources.created_at) "
        "WHERE name = :name AND version = :version"
    )
    for name, details in connection.execute(uploads.columns(details=sa.JSON)).all():
        if "task" in details:
            connection.execute(update, {"name": name, "version": details["version"], "task": details["task"]})
