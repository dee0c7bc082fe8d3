"""From an open service to one with keys, and the keys in each client."""

import asyncio
import json

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from app.access.hosts import check_binding, is_own_host
from app.access.keys import Keyring, create_key, revoke_keys
from app.cli import cli
from app.platform.errors import SetupError
from app.platform.migrate import open_database
from app.platform.settings import Settings
from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, make_rows, refusal, train
from tests.support.servers import environment, run_server, run_to_end
from treegraft_client import Client, ServiceError


@pytest.fixture
def db(tmp_path):
    opened = open_database(Settings(database_url=f"sqlite:///{tmp_path}/registry.db"))
    yield opened
    opened.engine.dispose()


def keys(folder, *arguments, code=0):
    result = CliRunner().invoke(cli, ["keys", *arguments], env=environment(folder), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def test_the_life_of_a_service(tmp_path):
    with run_server(tmp_path, worker=False) as server:
        source, task = add_source(server, rows=make_rows(20)), add_task(server)
        foreign = {"host": "portal.example"}
        assert "ALLOWED_HOSTS" in refusal(server.http.get("/v1/tasks", headers=foreign), 403)
        assert answer(server.http.get("/v1/whoami")) == {"owner": "local", "role": "admin", "key": None}

        printed = run_to_end(tmp_path, "keys", "create", "ops", "--role", "admin")
        [key] = printed.stdout.splitlines()
        admin = {"authorization": f"Bearer {key}"}
        assert (
            answer(server.http.get(f"/v1/sources/{source}", headers=admin | foreign))["data"] == "available"
        )
        assert "needs a key" in refusal(server.http.get("/v1/tasks"), 401)
        assert "unknown" in refusal(
            server.http.get("/v1/tasks", headers={"authorization": f"Bearer {key}0"}), 401
        )

        partner = holder(server, "train")
        refusal(partner.http.get(f"/v1/sources/{source}"), 404)
        refusal(partner.http.get(f"/v1/tasks/{task}"), 404)
        answer(holder(server, "train", "local").http.get(f"/v1/tasks/{task}"))

        for which in (key, partner.owner, json.loads(keys(tmp_path, "list", "--json"))[2]["id"]):
            keys(tmp_path, "revoke", which)
        assert [bool(one["revoked_at"]) for one in json.loads(keys(tmp_path, "list", "--json"))] == [True] * 3
        answer(server.http.get("/health/ready"))  # a query, in case the poll is late
        for headers in (admin, {}):
            refusal(server.http.get("/v1/tasks", headers=headers), 401)

        secret = key.rpartition("_")[2]
        assert secret not in keys(tmp_path, "list") + printed.stderr
        assert not [
            file for file in tmp_path.iterdir() if file.is_file() and secret.encode() in file.read_bytes()
        ]


def test_bad_arguments(tmp_path):
    keys(tmp_path, "create", "no name", "--role", "admin", code=2)
    keys(tmp_path, "create", "ops", "--role", "king", code=2)
    keys(tmp_path, "revoke", "nobody", code=4)
    assert keys(tmp_path, "list", "--json") == "[]\n"


def test_an_open_service_binds_to_loopback_only(db):
    for host in ("127.0.0.1", "::1", "localhost"):
        check_binding(Settings(), db, host)
    for host in ("0.0.0.0", "::", "", "portal.example"):
        with pytest.raises(SetupError, match="treegraft keys create"):
            check_binding(Settings(), db, host)
        check_binding(Settings(allow_open=True), db, host)
    with db.write() as connection:
        revoke_keys(connection, create_key(connection, "ops", "admin"))
    check_binding(Settings(), db, "0.0.0.0")


@pytest.mark.parametrize(
    ("header", "settings", "is_own"),
    [
        ("LOCALHOST:8000", {}, True),
        ("[::1]:8000", {}, True),
        ("127.0.0.1", {}, True),
        ("127.0.0.1.portal.example", {}, False),
        ("localhost.portal.example:8000", {}, False),
        ("", {}, False),
        ("192.0.2.1:8000", {}, False),
        ("192.0.2.1:8000", {"allow_open": True}, True),
        ("portal.example", {"allow_open": True}, False),
        ("portal.example:8000", {"allowed_hosts": "api, Portal.example"}, True),
    ],
)
def test_which_hosts_are_its_own(header, settings, is_own):
    assert is_own_host(Settings(**settings), header) == is_own


def test_a_known_key_costs_no_query(db):
    with db.write() as connection:
        key = create_key(connection, "ops", "predict")
    keyring, statements = Keyring(db), []
    sa.event.listen(db.engine, "before_cursor_execute", lambda *event: statements.append(event[2]))
    assert asyncio.run(keyring.identify(key.encode())).name == "ops"
    assert not asyncio.run(keyring.is_open())
    assert statements == []
    assert asyncio.run(keyring.identify(key[:-1].encode())) is None
    assert statements


@pytest.mark.parametrize("header", [b"Basic !", b"Basic a", b"Bearer", b"Bearer \xff", b"Digest a"])
def test_a_broken_header(keyed, header):
    refusal(keyed.http.get("/", headers={"authorization": header}), 401)


def test_a_predict_key_serves_its_owners_models(keyed):
    trainer = holder(keyed, "train")
    model = train(trainer, add_task(trainer), [add_source(trainer)])
    app = holder(keyed, "predict", trainer.owner)
    with Client(keyed.url, app.key) as client:
        assert client.predict(model, [{"x": 0.9, "z": 0, "colour": "red"}])["labels"] == ["b"]
        with pytest.raises(ServiceError, match="needs the role train"):
            client.delete_model(model)
    inputs = [
        {"name": name, "shape": [1], "datatype": "BYTES", "data": [value]}
        for name, value in {"x": "0.1", "z": "0", "colour": "red"}.items()
    ]
    path = f"/v2/models/{model}/infer"
    assert answer(app.http.post(path, json={"inputs": inputs}))["outputs"][0]["data"] == ["a"]
    assert "key" in answer(keyed.http.post(path, json={"inputs": inputs}), 401)["error"]


def test_the_commands_with_keys(keyed):
    def run(server, *arguments, code=0):
        env = {"TREEGRAFT_URL": keyed.url, "TREEGRAFT_KEY": server and server.key}
        result = CliRunner().invoke(cli, arguments, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stdout

    site, trainer = holder(keyed, "upload"), holder(keyed, "train")
    source = add_source(site, rows=make_rows(40))
    run(None, "sources", "list", code=6)
    assert site.owner in run(site, "whoami")
    run(site, "sources", "share", source, "--rows", trainer.owner)
    assert trainer.owner in run(site, "sources", "sharing", source)
    model = train(trainer, add_task(trainer), [source], "cdv", params={"evaluate": False, "kernel": "rbf"})
    run(site, "sources", "withdraw", source, code=5)
    assert model in run(site, "sources", "withdraw", source, "--keep-models")
    task = answer(trainer.http.get(f"/v1/models/{model}"))["task"]
    run(trainer, "tasks", "erase-row", task, "1", code=5)
    run(trainer, "tasks", "erase-row", task, "1", "--models")
    run(trainer, "models", "show", model, code=4)
    run(site, "audit", code=6)
    assert "withdraw" in run(holder(keyed, "admin"), "audit", "--name", source)
