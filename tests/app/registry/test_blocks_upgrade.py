"""Tasks and models that a release stored whole come through the move to blocks and chunks."""

import zlib

import numpy as np
import orjson
import pytest
import safetensors.numpy
import sqlalchemy as sa

from app.access.caller import LOCAL
from app.platform.database import Database
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.platform.tables import chunks, tasks
from app.registry.model_files import read_file
from app.registry.task_store import TaskStore, find_task
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes
from core.errors import InputError
from core.storage import dump_rows
from tests.promises.test_stored_data import restored
from tests.support.databases import execute

OLD_TASKS = sa.table("tasks", sa.column("name"), sa.column("rows"), sa.column("row_index"))


def ids_of(numbers):
    """Every kind that has a rule of its own, so that the migration's hashes must agree with the product's."""
    kinds = ("p{}".format, "0{}".format, "{}.10".format, "{}e3".format, " e\u0301{} ".format, str, int, float)
    return [kinds[number % len(kinds)](number) for number in numbers.tolist()]


def large_task():
    """Rows of several blocks, out of order as a PUT could leave them, with their index as 0.2.0 wrote it."""
    random = np.random.default_rng(0)
    numbers = random.permutation(4000)[:2500] + 1
    x = np.c_[numbers / 2, np.where(numbers % 7, numbers % 3, np.nan)]
    features = Feature("x", "number"), Feature("ward", "category", ("a", "b", "c"))
    rows = Rows(features, Classes((0, 1)), x, (numbers % 3 - 1).astype(np.int32)).trimmed()
    ids = np.frombuffer(orjson.dumps(ids_of(numbers)), np.uint8)
    index = {"number": numbers, "changed_in": numbers // 3000, "last_number": np.array([4000]), "ids": ids}
    return rows, numbers, safetensors.numpy.save(index)


def test_the_upgrade(new_database, tmp_path):
    restored("0.2.0", url := new_database(), tmp_path)
    rows, numbers, index = large_task()
    damaged = execute(url, "SELECT name FROM tasks WHERE name <> 'life'")[0][0]
    with (engine := Database(url).engine).begin() as connection:
        update = OLD_TASKS.update().filter_by
        connection.execute(update(name="life").values(rows=dump_rows(rows), row_index=index))
        connection.execute(update(name=damaged).values(rows=b"damaged"))
    engine.dispose()
    largest = "SELECT predictor FROM model_contents ORDER BY length(predictor) DESC LIMIT 1"
    versions = "SELECT id FROM models WHERE name = 'life'"
    execute(url, f"UPDATE model_contents SET predictor = ({largest}) WHERE model_id IN ({versions})")
    files = execute(url, "SELECT model_id, predictor, profile FROM model_contents")

    db = open_database(settings := Settings(database_url=url))
    with db.write() as connection:
        for model, *old in files:
            assert [read_file(connection, model, file) for file in ("predictor", "profile")] == old
        sizes = [len(predictor) + len(profile) for _, predictor, profile in files]
        unpacked = map(zlib.decompress, connection.scalars(sa.select(chunks.c.content)))
        assert sum(map(len, unpacked)) < sum(sizes) - max(sizes) / 2

        task = find_task(connection, LOCAL, "life")
        store, order = TaskStore(connection, task.id, task.layout), numbers.argsort()
        whole = store.read(ids=True)
        assert (whole.rows.features, whole.rows.classes) == (rows.features, rows.classes)
        np.testing.assert_array_equal(np.c_[whole.rows.x, whole.rows.y], np.c_[rows.x, rows.y][order])
        assert whole.index.roles == {"id": ids_of(numbers[order])}
        assert sorted(store.numbers_of(whole.index.roles["id"])) == sorted(numbers)
        assert store.labels_changed_since(0) == (numbers >= 3000).sum()
        first = store.read(numbers[order[:1]], ids=True)
        store.update(first, first.take(np.arange(1, len(first.rows))), settings)
        assert store.layout.features == rows.take(order[1:]).trimmed().features

        for task in connection.execute(tasks.select().where(tasks.c.name != "life")).all():
            store = TaskStore(connection, task.id, task.layout)
            if task.name == damaged:
                with pytest.raises(InputError, match="damaged"):
                    store.read()
                continue
            migrated = store.layout
            store.replace_all(store.read(ids=True), settings)
            assert totals(store.layout) == totals(migrated)
    db.engine.dispose()


def totals(layout):
    columns = [
        (column.feature, column.filled, list(column.counts)) for column in (*layout.columns, layout.label)
    ]
    return columns, layout.rows, layout.last_number, layout.has_ids
