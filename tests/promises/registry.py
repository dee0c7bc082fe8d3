"""A small registry with something of every kind in it, and what it must still answer when reopened."""

from contextlib import contextmanager

import numpy as np
import pytest

from core.methods.table import METHODS
from core.storage import load_model
from tests.promises.network import ask, fill_network
from tests.support.jobs import job_now
from tests.support.registry import add_source, add_task, answer, make_rows, predict, submit, train
from tests.support.servers import run_server, run_to_end, run_worker

# Cells that are plain, missing, out of range and never seen.
_ROWS = [
    *make_rows(8, seed=9),
    {"x": None, "z": 0.5, "colour": None},
    {"x": 7, "z": None, "colour": "green"},
]
_MODELS = {name: (name, {}) for name in METHODS} | {"linear": ("cdv", {"kernel": "linear"})}
# Sums of float32 differ in their last digits from one processor to another.
_TOLERANCE = 1e-5


def _noisy_rows(count, seed):
    """Three classes, which depend on every column."""
    rows = make_rows(count, seed)
    return [row | {"y": "c"} if row["colour"] == "red" and row["z"] > 0 else row for row in rows]


@contextmanager
def fill_registry(folder, url):
    """The running server, and what `check_registry` needs, as JSON."""
    settings = {"database_url": url, "webhook_hosts": "127.0.0.1", "retrain_quiet_seconds": 0.1}
    with run_server(folder, worker=False, **settings) as api:
        sources = [
            add_source(api, name="open", rows=_noisy_rows(90, 2), tags=["kept"]),
            add_source(api, name="withheld", rows=_noisy_rows(30, 3), keep_data=False, learner="forest"),
            add_source(api, name="uploaded"),
        ]
        task = add_task(api, _noisy_rows(24, 4), name="task")
        with run_worker(folder, **settings):
            for name, (method, params) in _MODELS.items():
                usable = sources[:1] if METHODS[method].default_needs.source_rows else sources
                train(api, task, usable, method, name=name, params=params)
            answer(api.http.put("/v1/models/auto/aliases/production", json={"version": 1}))
            created = run_to_end(folder, "keys", "create", "local", "--role", "admin", database_url=url)
            api.http.headers["Authorization"] = f"Bearer {(key := created.stdout.strip())}"
            requests = fill_network(api, url)
        queued = answer(submit(api, task, sources, name="queued"), 202)

        paths = [f"/v1/tasks/{task}", "/v1/sources/open/model", "/v1/models/auto@production"]
        paths += [f"/v1/sources/{name}" for name in sources] + [f"/v1/models/{name}" for name in _MODELS]
        expected = {
            "key": key,
            "queued": queued,
            "answers": {path: answer(api.http.get(path)) for path in paths},
            "requests": requests,
            "rows": _ROWS,
            "predictions": {name: predict(api, name, _ROWS) for name in _MODELS},
        }
        yield api, expected


def check_registry(api, expected, as_of_today=lambda path, answer: answer):
    assert api.http.get("/v1/models").status_code == 401
    api.http.headers["Authorization"] = f"Bearer {expected['key']}"
    gets = [
        {"key": expected["key"], "path": path, "table": None, "answer": before}
        for path, before in expected["answers"].items()
    ]
    for request in gets + expected.get("requests", []):
        before = as_of_today(request["path"], request["answer"])
        assert _within(before, ask(api, request)) == before, request["path"]
    for name, before in expected["predictions"].items():
        now = predict(api, name, expected["rows"])
        assert (now["classes"], now["labels"]) == (before["classes"], before["labels"]), name
        assert now["probabilities"] == [
            pytest.approx(row, abs=_TOLERANCE) for row in before["probabilities"]
        ], name
    assert job_now(api, expected["queued"], wait=200)["state"] == "succeeded"


def _within(before, now):
    """`now` without the fields that have been added since `before`, or its differences in the last digits."""
    if isinstance(before, float) and now == pytest.approx(before, abs=_TOLERANCE):
        return before
    if isinstance(before, dict) and isinstance(now, dict):
        return {key: _within(before[key], value) for key, value in now.items() if key in before}
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return list(map(_within, before, now))
    return now


def export_models(api):
    """For each method and kind of target: the files, and what the model gives once it is loaded."""
    for suffix, target in (("", "classes"), ("-quantity", "quantity")):

        def rows(count, seed, target=target):
            noisy = _noisy_rows(count, seed)
            return noisy if target == "classes" else [row | {"y": 9 * row["x"] - row["z"]} for row in noisy]

        sources = [add_source(api, rows=rows(90, 2), target=target, keep_data=False, learner="forest")]
        sources += [add_source(api)] * (target == "classes")
        task = add_task(api, rows(24, 4), target=target, missing_values=[-999])
        for method in ("auto", "stdt"):
            path = f"/v1/models/{train(api, task, sources, method)}/export"
            files = {
                kind: api.http.get(path, params={"format": kind}).raise_for_status().content
                for kind in ("safetensors", "onnx")
            }
            model = load_model(files["safetensors"])
            x = [[0.1, -1, 0], [0.9, 1, 1], [0.6, 0.5, 0], [None, 0.5, None], [7, None, 1]]
            expected = {
                "features": [[feature.name, feature.type, feature.categories] for feature in model.features],
                "classes": model.classes,
                "x": x,
                "probabilities": model.predict(np.array(x, dtype=float)).tolist(),
            }
            yield method + suffix, files, expected
