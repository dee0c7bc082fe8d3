"""A loader of its own, on the shared server's database."""

import asyncio
import gc
import threading
import weakref
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import sqlalchemy as sa

from app.access.caller import LOCAL
from app.platform.errors import NotFound
from app.platform.json import dump_json
from app.platform.settings import Settings
from app.registry import model_loader
from app.resources.inference.routes import predict
from app.web.bodies import Body
from tests.support.keys import database_of
from tests.support.registry import add_source, add_task, answer, make_rows, train


@pytest.fixture
def db(server):
    with database_of(server) as opened:
        yield opened


@pytest.fixture
def loader(db):
    return model_loader.ModelLoader(db, Settings())


@pytest.fixture
def model(server):
    return train(server, add_task(server), [add_source(server)])


def sweep(db, loader):
    with db.read() as connection:
        loader.sweep(connection)


def test_a_model_is_decoded_once_for_all_who_wait_though_one_leaves(loader, model, monkeypatch):
    decodings, finish, load_model = [], threading.Event(), model_loader.load_model

    def load_slowly(stored):
        decodings.append(finish.wait(30))
        return load_model(stored)

    async def ask_together():
        leaving = asyncio.ensure_future(loader.get(LOCAL, model))
        # More than there are threads or connections.
        others = asyncio.gather(*(loader.get(LOCAL, name) for name in [model, f"{model}@1"] * 30))
        with pytest.raises(NotFound):  # It is not kept waiting.
            await asyncio.wait_for(loader.get(LOCAL, f"{model}@2"), 20)
        leaving.cancel()
        await asyncio.wait([leaving])
        finish.set()
        return await others

    monkeypatch.setattr(model_loader, "load_model", load_slowly)
    assert len(set(map(id, asyncio.run(ask_together())))) == 1
    assert decodings == [True]


def test_after_a_change_references_are_looked_up_before_any_request_needs_them(server, db, loader, model):
    references = [model, f"{model}@1", f"{model}@live"]
    answer(server.http.put(f"/v1/models/{model}/aliases/live", json={"version": 1}))
    first, *_ = (loader.load(LOCAL, reference) for reference in references)
    train(server, add_task(server), [add_source(server)], name=model)
    sweep(db, loader)

    statements = []
    sa.event.listen(db.engine, "before_cursor_execute", lambda *event: statements.append(event[2]))
    assert all(asyncio.run(loader.get(LOCAL, reference)) is first for reference in references[1:])
    assert not statements
    assert asyncio.run(loader.get(LOCAL, model)).version == 2


def test_a_reference_that_is_resolved_during_a_sweep_is_kept_for_an_outage(db, loader, model, monkeypatch):
    load = partial(loader.load, LOCAL, model)
    monkeypatch.setattr(model_loader, "generation_of", lambda _: load() and db.generation)
    sweep(db, loader)
    monkeypatch.setattr(db, "read", Mock(side_effect=sa.exc.TimeoutError))
    assert load().name == model


def test_a_deleted_model_is_freed_at_once_with_all_that_requests_prepared(server, db, loader, model):
    served, body = loader.load(LOCAL, model), Body(dump_json({"rows": make_rows(1)}), {}, Settings())
    for _ in range(2):
        assert asyncio.run(predict(SimpleNamespace(models=loader), LOCAL, model, body)).status_code == 200
    decoded = weakref.ref(served.model)
    del served
    server.http.delete(f"/v1/models/{model}").raise_for_status()
    gc.disable()
    try:
        sweep(db, loader)
        assert decoded() is None
    finally:
        gc.enable()
    with pytest.raises(NotFound):
        asyncio.run(loader.get(LOCAL, model))
