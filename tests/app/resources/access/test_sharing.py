"""Owners, sharing, withdrawal and the audit log."""

import json

import pytest

from app.access.caller import Caller
from app.platform.errors import Conflict
from app.platform.settings import Settings
from app.registry.service import Service
from app.resources.jobs import submitting
from app.resources.models.schemas import NewModel
from tests.support.keys import database_of, holder, share
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    stump,
    submit,
    to_csv,
    train,
)


@pytest.fixture
def site(keyed):
    return holder(keyed, "upload")


@pytest.fixture
def trainer(keyed):
    return holder(keyed, "train")


@pytest.fixture
def source(site, trainer):
    return add_source(site, rows=make_rows(60), missing_values=[-999], use=[trainer.owner])


def view(server, task, source):
    """What a trainer is told of the source, in each place where it is told anything."""
    shown = answer(server.http.get(f"/v1/sources/{source}"))
    [scored] = answer(server.http.post(f"/v1/tasks/{task}/scores", json={"sources": [source]}))["sources"]
    listed = server.http.get("/v1/sources", params={"data": shown["data"], "limit": 1000})
    assert source in listed.text
    return shown["data"], shown["rows"], scored["basis"], scored["constituent_similarity"] is not None


WITHHELD, AVAILABLE = ("withheld", None, "path", False), ("available", 60, "constituent", True)


def test_rows_are_withheld_from_all_who_are_not_named(keyed, site, trainer, source):
    other, admin = holder(keyed, "train"), holder(keyed, "admin")
    tasks = [(server, add_task(server)) for server in (trainer, other, admin)]
    for rows, expected in [
        ([], [WITHHELD] * 3),
        ([trainer.owner], [AVAILABLE, WITHHELD, WITHHELD]),
        (["*"], [AVAILABLE] * 3),
        ([], [WITHHELD] * 3),
    ]:
        share(site, source, rows=rows, model=["*"])
        assert [view(server, task, source) for server, task in tasks] == expected
    assert "withheld" in refusal(submit(*tasks[0], [source], "cdv"), 422)


def test_warnings_say_nothing_of_rows_that_are_not_shared(site, trainer, source):
    path, order = f"/v1/tasks/{add_task(trainer, make_rows(60)[:9])}/scores", {"sources": [source]}
    assert "labelled rows in training" not in trainer.http.post(path, json=order).text
    share(site, source, rows=[trainer.owner])
    assert "labelled rows in training" in trainer.http.post(path, json=order).text
    assert answer(trainer.http.get(f"/v1/sources/{source}"))["options"] == {}
    assert answer(site.http.get(f"/v1/sources/{source}"))["options"]["missing_values"] == [-999]


def test_a_tree_is_shown_only_to_those_who_are_named(keyed, site, trainer, source):
    model = train(trainer, add_task(trainer), [source])
    paths = [f"/v1/sources/{source}/model", f"/v1/models/{model}/export"]
    share(site, source, rows=[trainer.owner])
    for path in paths:
        assert "not shared" in refusal(trainer.http.get(path), 403)
    admin = holder(keyed, "admin")
    assert [admin.http.get(path).status_code for path in paths] == [404, 403]
    share(site, source, model=[trainer.owner])
    assert [trainer.http.get(path).status_code for path in paths] == [200, 200]
    answer(site.http.delete(f"/v1/sources/{source}"), 204)
    refusal(trainer.http.get(paths[1]), 403)


def test_a_source_predicts_only_for_those_who_may_see_its_model(keyed, site, trainer, source):
    def status(server):
        return server.http.post(f"/v1/sources/{source}/predict", json={"rows": make_rows(2)}).status_code

    callers = site, trainer, holder(keyed, "upload"), holder(keyed, "predict")
    share(site, source, rows=[trainer.owner])
    assert list(map(status, callers)) == [200, 403, 404, 403]
    share(site, source, model=[trainer.owner])
    assert list(map(status, callers)) == [200, 200, 404, 403]


def test_a_version_that_was_deleted_is_not_shown_when_a_later_one_is_shared(site, trainer):
    source = add_source(site, model=stump(cut=0.437), use=[trainer.owner])
    model = train(trainer, add_task(trainer), [source])
    add_source(site, name=source, share_model=[trainer.owner])
    path = f"/v1/models/{model}"

    def shows_the_tree():
        explained = answer(trainer.http.post(f"{path}/explain", json={"rows": make_rows(1)}))
        report, export = trainer.http.get(f"{path}/report").text, trainer.http.get(f"{path}/export")
        return ["0.437" in str(explained), "0.437" in report, export.is_success]

    assert shows_the_tree() == [True] * 3
    answer(site.http.delete(f"/v1/sources/{source}@1"), 204)
    assert shows_the_tree() == [False] * 3
    assert "has been deleted" in trainer.http.get(f"{path}/report").text


def test_an_upload_shares_and_leaves_the_other_lists_as_they_are(site, trainer):
    name, table, tree = fresh_name(), to_csv(make_rows(20)), json.dumps(stump()).encode()

    def upload(**request):
        added = answer(site.http.post(f"/v1/sources?name={name}", **request), 201)
        return added["data"], *answer(site.http.get(f"/v1/sources/{name}/sharing")).values()

    with_rows = {"label": "y", "rows": make_rows(20)}
    assert upload(json={"model": stump()}) == ("withheld", [], [], [])
    assert upload(json={"model": stump(), "use": ["a"], "rows": ["b"]}) == ("withheld", ["a"], ["b"], [])
    assert upload(json=with_rows | {"model": ["c"]}) == ("available", ["a"], ["b"], ["c"])
    assert upload(json=with_rows | {"use": [], "share_rows": ["d"]}) == ("available", [], ["d"], ["c"])
    form = {"label": "y", "use": "e, f", "rows": "g.org", "model": "*"}
    assert upload(data=form, files={"data": table}) == ("available", ["e", "f"], ["g.org"], ["*"])
    assert upload(data={"model": "[]", "rows": "[]"}, files={"model": tree}) == (
        "withheld",
        ["e", "f"],
        [],
        [],
    )

    # As when curl's @ is forgotten.
    forgotten = {"name": name, "label": "y", "model": "tree.json"}
    assert not site.http.post("/v1/sources", data=forgotten, files={"data": table}).is_success
    bad = {"name": name, "model": stump(), "use": ["a b"]}
    assert "owner's name" in refusal(site.http.post("/v1/sources", json=bad), 422)
    assert answer(site.http.get(f"/v1/sources/{name}"))["version"] == 6
    (warning,) = answer(site.http.post("/v1/sources", json=bad | {"use": ["zurihc"]}), 201)["warnings"]
    assert "zurihc" in warning


def test_sharing_holds_for_every_version_and_goes_with_the_last(site, trainer, source):
    path = f"/v1/sources/{source}/sharing"
    share(site, source, rows=["b", "a", "b"])
    add_source(site, name=source)
    answer(site.http.delete(f"/v1/sources/{source}@1"), 204)
    assert "owner's name" in refusal(site.http.put(path, json={"rows": ["a b"]}), 422)
    assert answer(site.http.get(path)) == {"use": [trainer.owner], "rows": ["a", "b"], "model": []}
    answer(site.http.delete(f"/v1/sources/{source}"), 204)
    add_source(site, name=source)
    assert answer(site.http.get(path)) == {"use": [], "rows": [], "model": []}


def test_a_name_keeps_its_owner(keyed, site, trainer, source):
    task, other, admin = add_task(trainer), holder(keyed, "train"), holder(keyed, "admin")
    share(site, source, use=[trainer.owner, other.owner])
    model = train(trainer, task, [source])
    refusal(other.http.post("/v1/tasks", json={"name": task, "rows": make_rows(2)}), 403)
    refusal(submit(other, task, [source]), 404)
    refusal(submit(other, add_task(other), [source], name=model), 403)
    labelled = {"rows": make_rows(4), "against": model}
    own = train(other, add_task(other), [source])
    refusal(other.http.post(f"/v1/models/{own}/evaluate", json=labelled), 404)

    # Rows that only the admin may use stay out of a model that it trains for another.
    share(site, source, rows=[admin.owner])
    refusal(submit(admin, task, [source], "cdv", name=model), 422)
    train(admin, task, [source], name=model)
    assert answer(trainer.http.get(f"/v1/models/{model}@2"))["owner"] == trainer.owner

    answer(admin.http.delete(f"/v1/sources/{source}"), 204)
    refusal(other.http.post("/v1/sources", json={"name": source, "model": stump()}), 403)
    add_source(admin, name=source)
    assert answer(site.http.get(f"/v1/sources/{source}"))["version"] == 2


def test_withdrawal(site, trainer, source):
    task, path = add_task(trainer), f"/v1/sources/{source}/withdraw"
    share(site, source, rows=[trainer.owner])
    on_rows, on_tree = train(trainer, task, [source], "cdv"), train(trainer, task, [source])
    tree = answer(site.http.get(f"/v1/sources/{source}/model"))
    assert view(trainer, task, source) == AVAILABLE

    named = {
        "name": source,
        "versions": [1],
        "models": [{"name": on_rows, "version": 1, "owner": trainer.owner}],
    }
    assert f"{on_rows}@1" in refusal(site.http.post(path), 409)
    assert view(trainer, task, source) == AVAILABLE
    assert answer(site.http.post(f"{path}?models=false")) == named | {"models_deleted": False, "jobs": []}
    assert view(trainer, task, source) == WITHHELD
    assert answer(site.http.get(f"/v1/sources/{source}/model")) == tree
    predict(trainer, on_rows, make_rows(1))

    assert answer(site.http.post(path, params={"models": True})) == named | {
        "models_deleted": True,
        "jobs": [],
    }
    refusal(trainer.http.post(f"/v1/models/{on_rows}/predict", json={"rows": make_rows(1)}), 404)
    predict(trainer, on_tree, make_rows(1))


def test_withdrawing_one_version_and_a_deleted_source(site, trainer, source):
    add_source(site, name=source, rows=make_rows(60, seed=2))
    share(site, source, rows=["*"])
    task = add_task(trainer)
    first, second = (train(trainer, task, [f"{source}@{version}"], "cdv") for version in (1, 2))

    def withdraw(server, reference):
        return server.http.post(f"/v1/sources/{reference}/withdraw", params={"models": True})

    assert [model["name"] for model in answer(withdraw(site, f"{source}@1"))["models"]] == [first]
    assert view(trainer, task, source) == AVAILABLE
    answer(site.http.delete(f"/v1/sources/{source}"), 204)
    refusal(withdraw(trainer, source), 404)
    assert [model["name"] for model in answer(withdraw(site, source))["models"]] == [second]


def test_a_queued_job_fails_when_it_loses_its_source_or_the_rows(stalled):
    site, kept, dropped, never = (holder(stalled, "train") for _ in range(4))
    source = add_source(site, rows=make_rows(40), use=[dropped.owner, never.owner])
    share(site, source, rows=[kept.owner, dropped.owner])
    trainers = (site, kept, dropped, never)
    ids = [answer(submit(server, add_task(server), [source]), 202)["id"] for server in trainers]

    def errors():
        return [answer(server.http.get("/v1/jobs/latest"))["error"] for server in trainers]

    unshared = f"The job's access to the source {source} was revoked."
    withdrawn = f"The rows of {source} were withdrawn."
    share(site, source, rows=[kept.owner])
    assert errors() == [None, None, unshared, None]
    assert answer(site.http.post(f"/v1/sources/{source}/withdraw"))["jobs"] == sorted(ids[:2])
    assert errors() == [withdrawn, withdrawn, unshared, None]
    share(site, source, use=[])
    assert errors() == [withdrawn, withdrawn, unshared, unshared]


def test_rows_that_are_unshared_while_a_job_is_checked(stalled, monkeypatch):
    site, trainer = holder(stalled, "upload"), holder(stalled, "train")
    source, task = add_source(site, rows=make_rows(40)), add_task(trainer)
    share(site, source, rows=[trainer.owner])
    monkeypatch.setattr(submitting, "check", lambda *_, **__: share(site, source, rows=[]))
    with database_of(stalled) as db, pytest.raises(Conflict, match="withheld just now"):
        submitting.submit_job(
            Service(Settings(), db),
            Caller(trainer.owner, "train"),
            NewModel(name=task, task=task, sources=[source]),
        )
    assert answer(trainer.http.get("/v1/jobs"))["items"] == []


def test_a_model_in_training_is_hidden_too(stalled):
    trainer, other = holder(stalled, "train"), holder(stalled, "train")
    job = answer(submit(trainer, add_task(trainer), [add_source(trainer)]), 202)
    path = f"/v1/models/{job['model']['name']}"
    assert job["id"] in refusal(trainer.http.get(path), 404)
    for method in ("GET", "DELETE"):
        assert job["id"] not in refusal(other.http.request(method, path), 404)


def test_the_audit_log(keyed, site, trainer, source):
    admin, task = holder(keyed, "admin"), add_task(trainer)
    share(site, source, rows=[trainer.owner])
    model = train(trainer, task, [source], "cdv")
    refusal(trainer.http.delete(f"/v1/sources/{source}"), 403)
    refusal(site.http.post("/v1/sources", json={"name": fresh_name()}), 422)
    answer(site.http.post(f"/v1/sources/{source}/withdraw", params={"models": True}))
    answer(trainer.http.delete(f"/v1/tasks/{task}"), 204)

    def events(**query):
        page = answer(admin.http.get("/v1/audit", params={"limit": 2} | query))
        return (events(**query | {"cursor": page["next"]}) if page["next"] else []) + page["items"][::-1]

    def deeds(server):
        return [(event["action"], event["name"]) for event in events(actor=server.owner)]

    assert deeds(site) == [
        ("upload", source),
        *[("share", source)] * 2,
        ("withdraw", source),
        ("delete", model),
    ]
    assert deeds(trainer) == [("upload", task), ("train", model), ("delete", task)]
    [trained] = events(action="train", kind="model", name=model)
    assert trained["details"]["with_rows"] == [f"{source}@1"]
    [created] = events(kind="key", name=trained["key"])
    assert created["details"] == {"owner": trainer.owner, "role": "train"}
