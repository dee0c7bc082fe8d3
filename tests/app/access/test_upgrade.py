"""What an upgrade makes of the sharing, policies, models and receipts that release 0.2.0 stored."""

import json

import sqlalchemy as sa

from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.platform.tables import model_contents, policies, receipt_subjects, receipts, sources, tasks
from app.registry.model_files import read_file
from app.registry.sharing import shared_with
from core.storage import load_model
from tests.promises.test_stored_data import restored
from tests.support.databases import execute

ANSWERS = {
    "a task": {"name": "clinic", "class_counts": []},
    "a deleted task": {"name": "gone", "class_counts": []},
    "a source": [{"name": "ward", "version": 1}],
    "a deleted source": [{"name": "ward", "version": 9}],
    "a deleted webhook": {"id": "gone", "secret": "whsec_"},
    "a delete": None,
}


def test_the_upgrade(new_database, tmp_path):
    restored("0.2.0", url := new_database(), tmp_path)
    for key, result in ANSWERS.items():
        execute(
            url, f"INSERT INTO receipts VALUES ('ann', '{key}', '', '{json.dumps(result)}', '2999-01-01')"
        )
    db = open_database(Settings(database_url=url))
    with db.read() as connection:
        assert shared_with(connection, "logistic")["use"] == ["site"]
        assert shared_with(connection, "unshared")["use"] == []

        policy = connection.execute(policies.select().filter_by(name="life")).one()
        assert (policy.task, policy.owners, policy.retrain_after) == ("life", ["partner", "site"], 10)
        assert (policy.request["method"], policy.request["sources"]) == ("auto", ["logistic", "boosted"])

        models = connection.execute(sa.select(model_contents.c.contains_rows, model_contents.c.model_id))
        marks = {
            (marked, load_model(read_file(connection, id, "predictor")).contains_rows)
            for marked, id in models.all()
        }
        assert marks == {(True, True), (False, False)}

        kept = sa.select(receipts.c.key, receipt_subjects.c.subject).outerjoin(receipt_subjects)
        assert dict(connection.execute(kept.where(receipts.c.owner == "ann")).all()) == {
            "a task": "task clinic",
            "a source": "source ward@1",
            "a delete": None,
        }
    db.engine.dispose()


def test_the_upgrade_finds_the_task_that_a_source_was_made_from(new_database, tmp_path):
    """A task that is newer than the source has only taken the name of a deleted one."""
    restored("0.2.0", url := new_database(), tmp_path)
    for source, task in {"logistic": "clinic", "boosted": "life", "unshared": "gone"}.items():
        details = json.dumps({"version": 1, "task": task})
        execute(
            url,
            "INSERT INTO audit (id, at, actor, action, kind, name, details) "
            f"SELECT max(id) + 1, max(at), 'site', 'upload', 'source', '{source}', '{details}' FROM audit",
        )
    execute(url, "UPDATE tasks SET created_at = '2000-01-01 00:00:00.000000' WHERE name = 'clinic'")
    execute(url, "UPDATE tasks SET created_at = '2999-01-01 00:00:00.000000' WHERE name = 'life'")
    db = open_database(Settings(database_url=url))
    with db.read() as connection:
        query = sa.select(sources.c.name, tasks.c.name).outerjoin(tasks, tasks.c.id == sources.c.task_id)
        made_from = dict(connection.execute(query.where(sources.c.version == 1)).all())
    db.engine.dispose()
    assert [made_from[name] for name in ("logistic", "boosted", "unshared")] == ["clinic", None, None]
