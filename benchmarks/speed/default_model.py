"""An `auto` model: against the five forests that it was made from, and by each way of calling it."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import httpx
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.speed.one_row import (
    ROWS_SENT,
    agreement,
    load_bentoml,
    load_in_turn,
    load_mlserver,
    row_bodies,
    shown,
    tensor_body,
    versus,
)
from benchmarks.speed.problems import as_parquet, labels, names
from benchmarks.speed.run import Result, Run, costlier, duration, faster, say, timed
from benchmarks.speed.servers import Treegraft, run_treegraft
from core.data.rows import Rows
from core.numerics.threads import thread_budget
from core.storage import load_model

_SITES, _SITE_ROWS, _TREES, _LABELS, _ROWS, _MODELS = 5, 600, 50, 100, 50_000, 200


def against_its_forests(run: Run) -> Iterator[Result]:
    """scikit-learn gets the better of one thread and all of them."""
    rows = run.weather.rows
    x = rows.x[np.random.default_rng(0).integers(len(rows), size=run.size(_ROWS))].round(4)
    frame = pd.DataFrame(x, columns=names(rows))
    table = frame.to_csv(index=False).encode()
    with run_treegraft() as server, httpx.Client(timeout=600, trust_env=False) as http:
        forests, timings, served = _train_on_five_sites(run, server), [], {}
        for jobs in (-1, None):
            for forest in forests:
                forest.set_params(n_jobs=jobs)
            timings.append(timed(lambda: [forest.predict_proba(x) for forest in forests], 5)[0])
        for shared in ("forests", "rows"):
            url, headers = f"{server.url}/v1/models/{shared}/predict", {"Content-Type": "text/csv"}
            served[shared], answer = timed(partial(http.post, url, content=table, headers=headers), 7)
            answer.raise_for_status()
            work = f"`auto` answers {len(x):,} rows of CSV over HTTP, from five sites' {shared}"
            yield faster(work, served[shared], "`predict_proba` of the five forests", min(timings))
        as_frame = timed(lambda: server.client.predict("forests", frame), 7)[0]
        as_csv = timed(lambda: server.client.predict("forests", io.BytesIO(table)), 7)[0]
        yield costlier("The same rows as a data frame, through the client", as_frame, "as CSV", as_csv)
        yield _exported(server, frame, served["forests"])


def one_row_at_a_time(run: Run) -> Iterator[Result]:
    columns, x = names(run.weather.rows), run.weather.rows.x[:ROWS_SENT].round(4)
    plain = row_bodies(columns, x)
    by_feature = [
        {"inputs": [{"name": n, "shape": [1], "datatype": "FP64", "data": [v]} for n, v in row.items()]}
        for row in (body["rows"][0] for body in plain)
    ]
    with run_treegraft() as server:
        forest = _train_on_five_sites(run, server)[0]
        v1, v2 = f"{server.url}/v1/models/{{}}/predict".format, f"{server.url}/v2/models/forests/infer"
        cut = {"positive": forest.classes_[1].item(), "threshold": 0.3}
        variants: dict[str, tuple[str, list[Any]]] = {
            "with an `id`": (v1("forests"), [{"rows": [b["rows"][0] | {"id": "a1"}]} for b in plain]),
            "with a threshold": (v1("forests"), [body | cut for body in plain]),
            "over V2, as a matrix": (v2, [tensor_body(row[None], "probabilities") for row in x]),
            "over V2, with an input for each feature": (v2, by_feature),
        }
        say("Sending one row at a time")
        models = {shared: (v1(shared), plain) for shared in ("forests", "rows")}
        traffic = load_in_turn(run, models | variants)
    for name in variants:
        ours, base = traffic[name], traffic["forests"]
        yield Result(f"One row, {name}", shown(ours), f"plain: {shown(base)}", ours.rate / base.rate)
    for python, load_peer in ((run.peers, load_mlserver), (run.bentoml, load_bentoml)):
        if python:
            peer = load_peer(run, python, forest, x)
            np.testing.assert_allclose(peer.answers, forest.predict_proba(x), atol=1e-9)
            for shared in models:
                what = f"`auto` from five sites' {shared}"
                yield versus(what, traffic[shared], peer, "the peer serves one of the forests")


def among_many_models(run: Run) -> Iterator[Result]:
    body = row_bodies(names(run.weather.rows), run.weather.rows.x[:1])[0]
    with run_treegraft() as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        _train_on_five_sites(run, server)
        say(f"Training {run.size(_MODELS)} models")
        models = [f"model-{number}" for number in range(run.size(_MODELS))]
        for number, model in enumerate(models):
            tag = ("forests", "rows")[number % 2]
            server.client.train(model, "task", tags=[tag], params={"evaluate": False, "seed": number})

        def ask(these: list[str]) -> None:
            for model in these:
                http.post(f"/v1/models/{model}/predict", json=body).raise_for_status()

        ask(models)
        many, few = (timed(partial(ask, these), 5)[0] for these in (models, models[:2] * (len(models) // 2)))
        notes = f"resident memory {server.process.memory_info().rss / 1e9:.2f} GB"
    yield costlier(f"One row to each of {len(models)} models in turn", many, "to two of them", few, notes)


def _train_on_five_sites(run: Run, server: Treegraft) -> list[RandomForestClassifier]:
    """Train the models `forests` and `rows`, from sites that share those. Return the sites' forests."""
    say("Training on five sites' forests, and on their rows")
    rows, domain, client, forests = run.weather.rows, run.weather.domain, server.client, []
    for number in range(1, _SITES + 1):
        site = rows.take(domain == number).sample(run.size(_SITE_ROWS), 0)
        forests.append(RandomForestClassifier(_TREES, min_samples_leaf=3, random_state=0))
        forests[-1].fit(site.x, labels(site))
        client.add_source(f"forest-{number}", model=forests[-1], columns=names(rows), tags=["forests"])
        client.add_source(f"rows-{number}", as_parquet(site), label="label", tags=["rows"])
    client.add_task("task", _with_ids(rows.take(domain == 0).sample(_LABELS, 0)), label="label", id="id")
    for shared in ("forests", "rows"):
        client.train(shared, "task", tags=[shared], params={"evaluate": False})
    return forests


def _with_ids(rows: Rows) -> Any:
    return pd.DataFrame(rows.x, columns=names(rows)).assign(label=labels(rows), id=range(len(rows)))


def _exported(server: Treegraft, frame: Any, over_http: float) -> Result:
    """onnxruntime gets as many threads as the service has."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_budget()
    session = onnxruntime.InferenceSession(server.client.export("forests", format="onnx"), options)
    inputs = {name: frame[[name]].to_numpy() for name in frame}
    seconds, (_, found) = timed(partial(session.run, None, inputs), 5)
    in_process, expected = timed(partial(load_model(server.client.export("forests")).predict, frame), 7)
    notes = f"{agreement(found, expected)}; the model alone takes {duration(in_process)} in process"
    return costlier(
        "The same rows by the ONNX export, in onnxruntime", seconds, "CSV over HTTP", over_http, notes
    )
