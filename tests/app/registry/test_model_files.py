"""Models' files share their chunks, on both databases."""

import itertools
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import sqlalchemy as sa

from app.access.caller import LOCAL
from app.platform.database import Database, now
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.platform.tables import chunks, models
from app.registry.model_files import read_file, write_files
from app.registry.versions import MODELS

ARRAYS = np.random.default_rng(0).random((6, 1000))
VERSIONS = itertools.count(1)


@pytest.fixture
def db(new_database):
    yield (db := open_database(Settings(database_url=new_database())))
    db.engine.dispose()


def publish(db, name, *arrays, owner="ann"):
    version = next(VERSIONS)
    file = safetensors.numpy.save(
        {str(key): array for key, array in enumerate([*arrays, np.array([version])])}
    )
    row = {
        "name": name,
        "version": version,
        "owner": owner,
        "job": str(version),
        "task": "t",
        "method": "auto",
    }
    with db.write(("model", name)) as connection:
        model = connection.execute(models.insert().returning(models), row | {"created_at": now()}).one()
        write_files(connection, owner, model.id, {"predictor": file})
    return model, file


def delete(db, model):
    with db.write(("model", model.name)) as connection:
        MODELS.delete(connection, LOCAL, [model])


def read(db, model):
    with db.read() as connection:
        return read_file(connection, model.id, "predictor")


def stored_arrays(db):
    """How many of `ARRAYS` would take as much space as the chunks, unpacked."""
    with db.read() as connection:
        contents = connection.scalars(sa.select(chunks.c.content)).all()
    return sum(len(zlib.decompress(content)) for content in contents) / ARRAYS[0].nbytes


def test_an_array_is_stored_once_for_each_owner_and_goes_with_its_last_model(db):
    first, _ = publish(db, "one", *ARRAYS[[0, 1, 1]])
    second, file = publish(db, "two", *ARRAYS[[2, 0]])
    assert round(stored_arrays(db)) == 3
    other, _ = publish(db, "three", ARRAYS[0], owner="bob")
    assert round(stored_arrays(db)) == 4
    delete(db, first), delete(db, other)
    assert (round(stored_arrays(db)), read(db, second), read(db, first)) == (2, file, b"")
    delete(db, second)
    assert stored_arrays(db) == 0


def test_an_array_that_grows_shares_its_beginning(db):
    numbers = np.arange(600_000)
    publish(db, "one", numbers[:-100])
    model, file = publish(db, "one", numbers)
    assert stored_arrays(db) * ARRAYS[0].nbytes < 1.2 * numbers.nbytes
    assert read(db, model) == file


def test_publishing_and_deleting_at_once_lose_nothing_and_leave_nothing(db):
    def churn(seed):
        own = Database(db.engine.url.render_as_string(hide_password=False))  # as another process would have
        random = np.random.default_rng(seed)
        for _ in range(15):
            model, file = publish(own, f"model-{seed}", *ARRAYS[random.permutation(6)[:3]])
            assert read(own, model) == file
            delete(own, model)
        own.engine.dispose()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert stored_arrays(db) == 0
