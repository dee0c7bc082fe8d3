import numpy as np
import pytest
import sqlalchemy as sa

from app.access.keys import create_key, has_valid_key, revoke_keys
from app.platform.migrate import open_database
from app.platform.settings import Settings
from core.evaluation.metrics import squared_errors
from core.numerics.figures import figure
from tests.promises.test_stored_data import restored
from tests.support.events import add_event_task, cox_document, make_patients
from tests.support.keys import holder, revoke, share
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    set_labels,
    stump,
    train,
)
from tests.support.servers import database_url, run_server, wait_until


@pytest.fixture(scope="module")
def eager(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("eager"), retrain_quiet_seconds=0) as running:
        yield running


@pytest.fixture
def site(eager):
    return holder(eager, "train")


def put_policy(site, model, retrain_after=5, **fields):
    policy = {"retrain_after": retrain_after, "alias": "live"} | fields
    return answer(site.http.put(f"/v1/models/{model}/policy", json=policy))


def go_live(site, task, sources, method="stdt", retrain_after=5, **fields):
    model = train(site, task, sources, method, **fields)
    answer(site.http.put(f"/v1/models/{model}/aliases/live", json={"version": 1}))
    put_policy(site, model, retrain_after)
    return model


def add_rows(site, task, rows):
    answer(site.http.post(f"/v1/tasks/{task}/rows", json={"rows": rows}))


def jobs_of(site, model):
    return answer(site.http.get("/v1/jobs", params={"model": model}))["items"][::-1]


def ended_job(site, model, version):
    (job,) = wait_until(lambda: jobs_of(site, model)[version - 1 :])
    return answer(site.http.get(f"/v1/jobs/{job['id']}?wait=200"))


def live_version(site, model):
    return answer(site.http.get(f"/v1/models/{model}@live"))["version"]


def test_times_to_an_event_are_compared_once_new_rows_reach_the_horizon(site):
    task = add_event_task(site, make_patients(30))
    model = go_live(site, task, [add_source(site, model=cox_document())], "recalibrate")
    add_rows(site, task, make_patients(30, seed=1, longest=3))
    assert "followed to the horizon, and there are 0" in ended_job(site, model, 2)["promotion"]["reason"]
    add_rows(site, task, make_patients(200, seed=2))
    assert "on 230 rows that neither saw, its Brier score" in ended_job(site, model, 3)["promotion"]["reason"]
    assert live_version(site, model) == 3


def test_enough_labels_retrain_and_promote_and_one_call_rolls_back(eager, site):
    task, source = add_task(site), add_source(site)
    model = go_live(site, task, [source], params={"theta": 0.3})
    path = f"/v1/models/{model}"
    assert "has not moved" in refusal(site.http.post(f"{path}/aliases/live/rollback"), 409)
    add_source(site, name=source)
    add_rows(site, task, [*make_rows(4, seed=2), *({"x": 0.1, "z": 1, "colour": "red"} for _ in range(9))])
    assert answer(site.http.get(f"{path}/policy"))["new_labels"] == 4
    set_labels(site, task, {25: "a"})

    job = ended_job(site, model, 2)
    assert job["promotion"]["promoted"]
    assert "on 5 rows that neither saw" in job["promotion"]["reason"]
    assert jobs_of(site, model)[0]["promotion"] is None
    new = answer(site.http.get(f"{path}@live"))
    assert (new["version"], new["method"], new["params"]["theta"]) == (2, "stdt", 0.3)
    assert [used["version"] for used in new["sources"]] == [2]
    assert answer(site.http.get(f"{path}/policy"))["new_labels"] == 0

    for reference in (path, f"{path}@2", f"{path}@live"):
        assert "alias live" in refusal(site.http.delete(reference), 409)
    answer(site.http.put(f"{path}/aliases/live", json={"version": 2}))  # which is no move
    for _ in range(2):
        back = site.http.post(f"{path}/aliases/live/rollback", headers={"Idempotency-Key": "once"})
        assert answer(back)["version"] == live_version(site, model) == 1
    answer(site.http.delete(f"{path}@2"), 204)
    assert "has been deleted" in refusal(site.http.post(f"{path}/aliases/live/rollback"), 409)
    answer(site.http.delete(f"{path}/aliases/live"), 204)
    refusal(site.http.delete(f"{path}/aliases/live"), 404)
    assert answer(site.http.get(path))["aliases"] == []
    assert (
        answer(site.http.post(f"{path}/aliases/live/rollback"))["version"] == live_version(site, model) == 1
    )
    answer(site.http.delete(f"{path}/policy"), 204)
    assert "no policy" in refusal(site.http.get(f"{path}/policy"), 404)
    answer(site.http.delete(f"{path}?force=true"), 204)

    events = answer(holder(eager, "admin").http.get("/v1/audit", params={"name": model}))["items"][::-1]
    actions = "train alias policy train alias alias alias delete unalias alias unpolicy delete"
    assert [event["action"] for event in events] == actions.split()
    assert (events[3]["details"]["by_policy"], events[4]["details"]["job"]) == (True, job["id"])


@pytest.mark.parametrize(("target", "evaluate"), [("classes", True), ("quantity", False)])
def test_a_version_that_is_clearly_worse_on_unseen_rows_is_not_promoted(site, target, evaluate):
    """The live version had a good source, and the policy repeats a later request that has none."""
    low, high = ("a", "b") if target == "classes" else (10.5, 20.5)

    def labelled(rows):
        """The label follows from `x` and `z` together, which few rows cannot show."""
        return [row | {"y": high if (row["x"] * 4 % 2 > 1) != (row["z"] > 0) else low} for row in rows]

    task, new = add_task(site, labelled(make_rows(8)), target=target), labelled(make_rows(24, seed=3))
    source = add_source(site, rows=labelled(make_rows(3000, seed=4)), target=target, keep_data=False)
    model = go_live(site, task, [source])
    train(site, task, [], "auto", name=model, params={"evaluate": evaluate})
    put_policy(site, model)
    add_rows(site, task, new)

    promotion = ended_job(site, model, 3)["promotion"]
    assert not promotion["promoted"]
    assert "is clearly worse than version 1: on 24 rows" in promotion["reason"]
    assert live_version(site, model) == 1
    if evaluate:
        held_out = answer(site.http.get(f"/v1/models/{model}@3/held-out"))["items"][8:]
        truth = np.array([[row["y"] == "a", row["y"] == "b"] for row in new])
        both = [row["probabilities"] for row in held_out], predict(site, f"{model}@1", new)["probabilities"]
        ours, theirs = (figure(squared_errors(truth, np.array(one)).mean()) for one in both)
        assert f"was {ours} against {theirs}" in promotion["reason"]


def sources_of(site, model):
    return {(use["name"], use["version"]) for use in answer(site.http.get(f"/v1/models/{model}"))["sources"]}


def test_a_policy_admits_no_new_owner_and_promotes_nothing_without_a_comparison(eager, site):
    partner, stranger = holder(eager, "upload"), holder(eager, "upload")
    task, first = add_task(site), add_source(partner, use=[site.owner])
    unwanted, shared_later = add_source(partner, use=[site.owner]), add_source(stranger)
    model = train(site, task, None, exclude=[unwanted], params={"theta": 1, "evaluate": False})
    answer(site.http.put(f"/v1/models/{model}/aliases/live", json={"version": 1}))
    add_source(stranger, use=[site.owner])
    share(stranger, shared_later, use=[site.owner])
    assert put_policy(site, model, retrain_after=3)["owners"] == sorted([site.owner, partner.owner])

    add_source(stranger, model=stump(classes="ba"), use=[site.owner])
    add_source(partner, name=first)
    second, own = add_source(partner, use=[site.owner]), add_source(site)
    answer(partner.http.delete(f"/v1/sources/{unwanted}"), 204)
    add_rows(site, task, make_rows(3, seed=2))
    promotion = ended_job(site, model, 2)["promotion"]
    assert sources_of(site, model) == {(first, 2), (second, 1), (own, 1)}
    assert (promotion["promoted"], live_version(site, model)) == (False, 1)
    assert "could not be compared" in promotion["reason"]

    add_rows(site, task, make_rows(3, seed=3))
    assert "on 6 rows" in ended_job(site, model, 3)["promotion"]["reason"]
    assert live_version(site, model) == 3
    assert stranger.owner not in put_policy(site, model)["owners"]


def test_a_policy_repeats_the_mapping_of_a_source_that_it_may_only_use(eager, site):
    partner, task, theirs = holder(eager, "upload"), add_task(site), stump(5, (0, 1), "length")
    theirs["features"][0]["max"] = 10
    name = add_source(partner, model=theirs, use=[site.owner])
    mapping = {"rename": {"length": "x"}, "units": {"x": {"times": 0.1, "plus": 0}}, "classes": ["a", "b"]}
    model = go_live(site, task, [{"name": name} | mapping], retrain_after=3)
    add_source(partner, name=name, model=theirs)
    add_rows(site, task, make_rows(3, seed=2))
    assert ended_job(site, model, 2)["state"] == "succeeded"
    (use,) = answer(site.http.get(f"/v1/models/{model}@2"))["sources"]
    assert (use["version"], use["mapping"], use["performance"]) == (2, mapping, {"auc": 1, "brier": 0})


def test_a_policy_admits_the_owner_of_a_source_that_the_theta_rule_passed_over(eager, site):
    partners, tag = [holder(eager, "upload") for _ in range(3)], fresh_name()
    for partner, tree in zip(partners, (stump(), stump(0.8), stump(feature="other")), strict=True):
        add_source(partner, model=tree, tags=[tag], use=[site.owner])
    model = train(site, add_task(site), None, tags=[tag], params={"theta": 0, "evaluate": False})
    assert len(sources_of(site, model)) == 1
    assert put_policy(site, model)["owners"] == sorted(one.owner for one in (site, *partners[:2]))


def test_a_policy_keeps_its_task_and_request(site):
    task, other, source = add_task(site), add_task(site), add_source(site)
    model = go_live(site, task, [source], params={"theta": 0.3, "evaluate": False})
    train(site, other, [add_source(site)], name=model)
    add_rows(site, other, make_rows(9, seed=2))
    policy = answer(site.http.get(f"/v1/models/{model}/policy"))
    assert (policy["task"], policy["new_labels"], policy["request"]["sources"]) == (task, 0, [source])
    add_rows(site, task, make_rows(5, seed=2))
    assert ended_job(site, model, 3)["promotion"]["promoted"]
    live = answer(site.http.get(f"/v1/models/{model}@live"))
    assert (live["task"], live["params"]["theta"], sources_of(site, model)) == (task, 0.3, {(source, 1)})

    # Nor does it take an alias from a version of another task.
    answer(site.http.put(f"/v1/models/{model}/aliases/live", json={"version": 2}))
    add_rows(site, task, make_rows(5, seed=3))
    assert "another task" in ended_job(site, model, 4)["promotion"]["reason"]
    assert live_version(site, model) == 2


def test_keep_deletes_only_the_policys_versions_that_no_alias_needs(site):
    task = add_task(site)
    model = go_live(site, task, [add_source(site)])

    def versions():
        return [item["version"] for item in answer(site.http.get(f"/v1/models/{model}/versions"))["items"]]

    put_policy(site, model, keep=2)
    for version in range(2, 8):
        add_rows(site, task, make_rows(6, seed=version))
        assert ended_job(site, model, version)["promotion"]["promoted"]
        if version == 2:
            answer(site.http.put(f"/v1/models/{model}/aliases/audited", json={"version": 2}))
    assert versions() == [1, 2, 4, 5, 6, 7]
    put_policy(site, model, keep=1)
    assert versions() == [1, 2, 5, 6, 7]
    assert answer(site.http.post(f"/v1/models/{model}/aliases/live/rollback"))["version"] == 6


def test_a_policy_is_suspended_while_its_owner_has_no_key(eager, site):
    admin = holder(eager, "admin")
    tasks = add_task(site), add_task(admin)
    model, other = (
        go_live(one, task, [add_source(one)]) for one, task in zip((site, admin), tasks, strict=True)
    )
    revoke(site)
    for task in tasks:
        add_rows(admin, task, make_rows(5, seed=2))
    ended_job(admin, other, 2)
    assert len(jobs_of(admin, model)) == 1
    assert answer(admin.http.get(f"/v1/models/{model}/policy"))["suspended"]
    assert ended_job(holder(eager, "train", site.owner), model, 2)["promotion"]["promoted"]


def test_the_policies_of_local_run_while_an_admin_has_a_key(tmp_path):
    db = open_database(Settings(database_url=database_url(tmp_path)))

    def active():
        return [
            owner
            for owner in ("local", "ann")
            if connection.scalar(sa.select(has_valid_key(sa.literal(owner))))
        ]

    with db.write() as connection:
        assert active() == ["local", "ann"]
        create_key(connection, "ann", "predict")
        assert active() == ["ann"]
        create_key(connection, "ops", "admin")
        assert active() == ["local", "ann"]
        revoke_keys(connection, "ops")
        assert active() == ["ann"]
    db.engine.dispose()


def test_each_retraining_checks_sharing_and_a_refusal_is_a_failed_job(eager, site):
    partner = holder(eager, "upload")
    task, source = add_task(site), add_source(partner, rows=make_rows(40), use=[site.owner])
    share(partner, source, rows=[site.owner])
    model = go_live(site, task, [source], "cdv", params={"evaluate": False, "C": 1, "coupling": 1})
    share(partner, source, rows=[])
    add_rows(site, task, make_rows(5, seed=2))
    job = ended_job(site, model, 2)
    assert (job["state"], job["promotion"]) == ("failed", None)
    assert f"the rows of {source} are withheld" in job["error"]
    assert job["error"] in answer(site.http.get(f"/v1/models/{model}/policy"))["warnings"][0]

    share(partner, source, rows=[site.owner])
    put_policy(site, model)
    assert ended_job(site, model, 3)["state"] == "succeeded"
    assert answer(site.http.get(f"/v1/models/{model}/policy"))["warnings"] == []
    # The partner's right to its rows comes before the policy's hold on a version.
    answer(partner.http.post(f"/v1/sources/{source}/withdraw?models=true"))
    train(site, task, [source], name=model)
    assert "no policy" in refusal(site.http.get(f"/v1/models/{model}/policy"), 404)


@pytest.mark.slow
def test_a_burst_makes_one_job_though_the_service_dies_and_two_replicas_check(tmp_path):
    with run_server(tmp_path, retrain_quiet_seconds=1000) as first:
        task = add_task(first)
        model = train(first, task, [add_source(first)])
        assert "until you set it" in put_policy(first, model, retrain_after=2)["warnings"][0]
        for row in make_rows(12, seed=2):
            add_rows(first, task, [row])
        assert len(jobs_of(first, model)) == 1
        first.popen.kill()
    with (
        run_server(tmp_path, worker=False, retrain_quiet_seconds=0),
        run_server(tmp_path, retrain_quiet_seconds=0) as again,
    ):
        assert ended_job(again, model, 2)["promotion"]["reason"] == "The alias live served no version."
        assert answer(again.http.get(f"/v1/models/{model}/policy"))["new_labels"] == 0
        assert (len(jobs_of(again, model)), live_version(again, model)) == (2, 2)


def test_bad_policies_and_a_deleted_task(site):
    task = add_task(site)
    path = f"/v1/models/{train(site, task, [add_source(site)])}/policy"
    for bad in ({}, {"retrain_after": 0}, {"retrain_after": True}, {"retrain_after": 1, "alias": "3"}):
        refusal(site.http.put(path, json=bad), 422)
    refusal(site.http.put(f"/v1/models/{fresh_name()}/policy", json={"retrain_after": 1}), 404)
    refusal(site.http.delete(path), 404)
    refusal(site.http.put(path, json={"retrain_after": 1, "keep": 0}), 422)
    answer(site.http.put(path, json={"retrain_after": 1}))
    answer(site.http.delete(f"/v1/tasks/{task}"), 204)
    assert "cannot be retrained" in answer(site.http.get(path))["warnings"][0]
    assert "cannot be retrained" in refusal(site.http.put(path, json={"retrain_after": 1}), 409)


def test_models_of_the_first_release_are_retrained_and_a_corrected_label_is_compared(tmp_path):
    key = restored("0.1.0", database_url(tmp_path), tmp_path)["key"]
    with run_server(tmp_path, retrain_quiet_seconds=0) as api:
        api.http.headers["Authorization"] = f"Bearer {key}"
        rows = answer(api.http.get("/v1/tasks/task/rows"))["items"]
        set_labels(api, "task", {rows[0]["id"]: "b" if rows[0]["label"] == "a" else "a"})
        add_rows(api, "task", make_rows(6, seed=7))
        for model in ("stdt", "cdv"):
            before = answer(api.http.get(f"/v1/models/{model}"))
            answer(api.http.put(f"/v1/models/{model}/aliases/live", json={"version": 1}))
            assert put_policy(api, model)["new_labels"] == 7
            assert "on 7 rows" in ended_job(api, model, 2)["promotion"]["reason"]
            assert before["params"].items() <= answer(api.http.get(f"/v1/models/{model}"))["params"].items()
