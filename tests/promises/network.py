"""Two organisations at work: every kind of source, table options, suggested labels, a policy and a webhook.

What they stored is recorded as requests with their answers, which any later release must give again.
"""

from tests.support.documents import DOCUMENTS, reference, some_rows
from tests.support.events import add_event_source, add_event_task, make_patients
from tests.support.jobs import job_now
from tests.support.keys import holder, share
from tests.support.registry import add_source, add_task, answer, set_labels, to_csv, train, with_ids
from tests.support.servers import wait_until

_KINDS = {name.replace(" ", "-"): document for name, document in DOCUMENTS.items()}
_OF_TWO_CLASSES = ["boosted", "isotonic", "zero-as-a-gap", "logistic", "mean", "merged"]
_OF_A_QUANTITY = ["regression-forest", "boosted-counts", "least-squares", "doses"]
_NEW_ROWS = some_rows(12, seed=9)
_CLINIC_OPTIONS = {
    "label": "outcome",
    "id": "Nr",
    "missing_values": "-999",
    "rename": '{"Alter": "age", "Dosis": "dose", "Befund": "outcome"}',
    "units": '{"dose": {"times": 0.001}}',
    "value_map": '{"pain": {"0": "none", "1": "mild", "2": "severe"}}',
    "label_map": '{"0": "well", "1": "ill"}',
}


def _labelled(count, seed, kind="logistic"):
    rows = some_rows(count, seed)
    outputs = reference(DOCUMENTS[kind], rows)[:, -1].tolist()
    labels = [["well", "ill"][p > 0.5] for p in outputs] if kind == "logistic" else outputs
    return [row | {"y": label} for row, label in zip(rows, labels, strict=True)]


def _clinic_file(first, count):
    """As a German spreadsheet saves it, with doses in another unit, codes and dates."""
    lines = ["Nr;Alter;Dosis;pain;smokes;Besuch;Befund"]
    for n in range(first, first + count):
        age, dose = 25 + 7 * n % 55, -999 if n % 9 == 0 else f"{500 + 370 * (n % 11)},5"
        lines.append(f"A{n};{age};{dose};{n % 3};{n % 2};{1 + n % 28:02}.03.2024;{int(age > 52)}")
    return "\n".join(lines)


def _add_sources(partner, site):
    for name, document in _KINDS.items():
        add_source(partner, name=name, model=document, tags=["published"])
    merging = {"a": "well", "b": "ill", "c": "ill"}
    add_source(partner, name="merged", model=DOCUMENTS["multinomial"], label_map=merging)
    add_source(partner, name="ward", rows=_labelled(80, 1), learner="forest", description="With rows")
    add_source(partner, name="doses", rows=_labelled(80, 2, "least squares"), target="quantity")
    add_source(partner, name="unshared", model=DOCUMENTS["probit"])
    for name in [*_OF_TWO_CLASSES, *_OF_A_QUANTITY, "ward"]:
        share(partner, name, rows=[site.owner], model=[site.owner])
    return [*_KINDS, "merged", "ward", "doses", "unshared"]


def _train_models(site):
    files = {"data": _clinic_file(0, 30).encode()}
    answer(site.http.post("/v1/tasks", data={"name": "clinic"} | _CLINIC_OPTIONS, files=files), 201)
    train(site, "clinic", [*_OF_TWO_CLASSES, "ward"], "auto", name="clinic", params={})
    train(site, "clinic", _OF_TWO_CLASSES, "stdt", name="clinic-stdt", params={"theta": 1})
    add_task(site, _labelled(30, 3, "least squares"), name="amounts", target="quantity")
    train(site, "amounts", _OF_A_QUANTITY, "auto", name="amounts", params={})
    train(site, "amounts", _OF_A_QUANTITY, "stdt", name="amounts-stdt", params={})
    add_task(site, _fleet_rows(60, 5), name="fleet", target="quantity", site="ward")
    train(site, "fleet", ["least-squares"], "auto", name="fleet", params={})
    add_event_task(site, make_patients(60), name="survival")
    train(
        site, "survival", [add_event_source(site, make_patients(90, 1))], "auto", name="survival", params={}
    )


def _fleet_rows(count, seed):
    return [row | {"ward": n % 4} for n, row in enumerate(_labelled(count, seed, "least squares"))]


def _follow_a_site(site):
    """Label suggested rows until the policy retrains."""
    rows = with_ids(_labelled(60, 4))
    truth = {row["patient"]: row["y"] for row in rows}
    add_task(site, rows[:20] + [row | {"y": None} for row in rows[20:]], name="life", id="patient")
    train(site, "life", ["logistic", "boosted"], "auto", name="life", params={})
    answer(site.http.put("/v1/models/life/aliases/production", json={"version": 1}))
    answer(site.http.put("/v1/models/life/policy", json={"retrain_after": 10}))
    ids = answer(site.http.post("/v1/models/life/suggestions", json={"count": 12}))["ids"]
    set_labels(site, "life", {row_id: truth[row_id] for row_id in ids})
    (retraining,) = wait_until(lambda: answer(site.http.get("/v1/jobs?model=life"))["items"][:-1])
    assert job_now(site, retraining, wait=200)["state"] == "succeeded"
    set_labels(site, "life", {"p59": "ill", "p0": None})
    answer(site.http.delete("/v1/tasks/life/rows/p1"), 204)
    return answer(site.http.post("/v1/webhooks", json={"url": "http://127.0.0.1:9/"}), 201)["id"]


def fill_network(api, url):
    """Needs a worker. Gives each request with its answer."""
    partner, site = (holder(api, "train", owner, url) for owner in ("partner", "site"))
    sources = _add_sources(partner, site)
    _train_models(site)
    webhook = _follow_a_site(site)

    new_rows, models = (
        to_csv(_NEW_ROWS).decode(),
        ["clinic", "clinic-stdt", "amounts", "amounts-stdt", "life"],
    )
    requests = [(partner, f"/v1/sources/{name}", None) for name in sources]
    requests += [(partner, f"/v1/sources/{name}/predict", new_rows) for name in sources]
    requests += [(partner, "/v1/sources/ward/sharing", None), (site, "/v1/sources/ward", None)]
    requests += [(site, f"/v1/tasks/{name}", None) for name in ("clinic", "amounts", "life")]
    requests += [(site, f"/v1/tasks/{name}/rows", None) for name in ("clinic", "amounts", "life")]
    requests += [(site, f"/v1/models/{name}{part}", None) for name in models for part in ("", "/held-out")]
    requests += [(site, f"/v1/models/{name}/predict", _clinic_file(40, 12)) for name in models[:2]]
    requests += [(site, f"/v1/models/{name}/predict", new_rows) for name in [*models[2:], "life@1"]]
    requests += [(site, f"/v1/models/{name}/explain", new_rows) for name in ("amounts", "life")]
    requests += [(site, "/v1/models/life/drift", new_rows), (site, "/v1/models/life/policy", None)]
    fleet_rows = to_csv(_fleet_rows(12, 6)).decode()
    requests += [(site, f"/v1/models/fleet/{part}", fleet_rows) for part in ("predict", "drift")]
    requests += [(site, "/v1/models/fleet/sites", None), (site, "/v1/tasks/survival/rows", None)]
    requests += [(site, "/v1/models/survival/predict", to_csv(make_patients(12, 2)).decode())]
    requests += [(site, f"/v1/webhooks/{webhook}", None), (site, "/v1/jobs?model=life", None)]
    recorded = [{"key": caller.key, "path": path, "table": table} for caller, path, table in requests]
    return [request | {"answer": ask(api, request)} for request in recorded]


def ask(api, request):
    headers = {"Authorization": f"Bearer {request['key']}"}
    if request["table"] is None:
        return answer(api.http.get(request["path"], headers=headers))
    return answer(api.http.post(request["path"], headers=headers, files={"data": request["table"].encode()}))
