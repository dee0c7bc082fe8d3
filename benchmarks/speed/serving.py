"""Predictions from a scikit-learn forest that is uploaded as a source and served as an `stdt` model."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.speed.one_row import ROWS_SENT, agreement, load, load_mlserver, row_bodies, shown, versus
from benchmarks.speed.problems import Problem, draw, labels, names
from benchmarks.speed.run import Result, Run, costlier, duration, faster, say, timed
from benchmarks.speed.servers import Treegraft, run_treegraft
from benchmarks.speed.traffic import send
from core.storage import load_model

_TREES = 100


def against_mlserver(run: Run) -> Iterator[Result]:
    problem = draw(run.weather, run.size(10_000))
    x = problem.held_out.x[:ROWS_SENT]
    bodies = row_bodies(names(problem.task), x)
    with run_treegraft() as server:
        server.upload(problem)
        # With one tree, the servers are compared and not the forests.
        for trees, what in ((_TREES, f"{_TREES} trees"), (1, "one tree")):
            forest, url = _serve_forest(server, problem, trees)
            if trees == _TREES:
                yield _predict_in_process(run, server, forest)
            say(f"Sending rows to {what}")
            ours = load(run, url, bodies)
            if run.peers:
                answers = server.client.predict("forest", [body["rows"][0] for body in bodies])
                mlserver = load_mlserver(run, run.peers, forest, x)
                notes = agreement(np.array(answers["probabilities"]), mlserver.answers)
                yield versus(what, ours, mlserver, notes)
        say("Sending rows without a key, and then with one")
        without = load(run, url, bodies, rounds=7)
        keyed = load(run, url, bodies, rounds=7, key=server.create_key())
    ratio, peer = keyed.rate / without.rate, f"without: {shown(without)}"
    yield Result("One row, one tree, with a key", shown(keyed), peer, ratio)


def beside_a_job(run: Run) -> Iterator[Result]:
    problem = draw(run.weather, run.size(40_000))
    bodies = row_bodies(names(problem.task), problem.held_out.x[:ROWS_SENT])
    with run_treegraft() as server:
        server.upload(problem)
        client, (_, url) = server.client, _serve_forest(server, draw(run.weather, run.size(10_000)), _TREES)
        say("Sending rows to an idle service, and then to one that trains")
        idle = send(url, bodies, 1, run.size(8))
        jobs = [client.submit("large", "task", method="cdv", tags=["large"])["id"] for _ in range(10)]
        busy = send(url, bodies, 1, run.size(8))
        waiting = [job for job in jobs if client.job(job)["state"] in ("queued", "running")]
        if not waiting:
            say("The jobs ended before the requests did, so this figure is too optimistic.")
        for job in reversed(waiting[1:]):
            client.cancel(job)
    notes = "; ".join(
        f"{name} {duration(getattr(busy, name))} against {duration(getattr(idle, name))}"
        for name in ("median", "longest")
    )
    work = f"99th percentile of one row, while `cdv` trains on {problem.size:,}"
    yield costlier(work, busy.p99, "with no job", idle.p99, notes=notes)


def _serve_forest(server: Treegraft, problem: Problem, trees: int) -> tuple[RandomForestClassifier, str]:
    say(f"Fitting and uploading a forest of {trees}")
    rows = problem.pooled()
    forest = RandomForestClassifier(trees, min_samples_leaf=5, random_state=0).fit(rows.x, labels(rows))
    server.client.add_source("forest", model=forest, columns=names(rows))
    server.client.train("forest", "task", method="stdt", params={"evaluate": False}, sources=["forest"])
    return forest, f"{server.url}/v1/models/forest/predict"


def _predict_in_process(run: Run, server: Treegraft, forest: RandomForestClassifier) -> Result:
    """scikit-learn gets the better of one thread and all of them."""
    model, x = load_model(server.client.export("forest")), run.weather.rows.sample(run.size(10_000), 0).x
    ours, found = timed(lambda: model.predict(x), 7)
    timings = []
    for jobs in (-1, None):
        forest.set_params(n_jobs=jobs)
        seconds, expected = timed(lambda: forest.predict_proba(x), 7)
        timings.append(seconds)
    work = f"Predicting {len(x):,} rows with {_TREES} trees"
    return faster(work, ours, "`predict_proba`", min(timings), agreement(found, expected))
