"""Requests of one row each, to Treegraft and to the peers that serve a scikit-learn forest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.speed.run import Result, Run, duration, say
from benchmarks.speed.servers import run_bentoml, run_mlserver
from benchmarks.speed.traffic import Traffic, send
from core.numerics.arrays import Floats

ROWS_SENT = 1000
_CONNECTIONS = 16


class Peer(NamedTuple):
    """Another server at its faster setting, and its probabilities for the rows that were sent."""

    name: str
    traffic: Traffic
    answers: Floats


def row_bodies(columns: list[str], x: Floats) -> list[Any]:
    return [{"rows": [dict(zip(columns, row, strict=True))]} for row in x.tolist()]


def load(run: Run, url: str, bodies: list[Any], rounds: int = 3, key: str | None = None) -> Traffic:
    return load_in_turn(run, {"": (url, bodies)}, rounds, key)[""]


def load_in_turn(
    run: Run, requests: Mapping[str, tuple[str, list[Any]]], rounds: int = 5, key: str | None = None
) -> dict[str, Traffic]:
    """Return each request's round with the median rate. They take turns, since the machine's speed varies."""
    results: dict[str, list[Traffic]] = {name: [] for name in requests}
    for _ in range(run.size(rounds)):
        for name, (url, bodies) in requests.items():
            results[name].append(send(url, bodies, _CONNECTIONS, run.size(2), key))
    return {name: sorted(found)[len(found) // 2] for name, found in results.items()}


def load_mlserver(run: Run, python: Path, forest: RandomForestClassifier, x: Floats) -> Peer:
    say("Sending them to MLServer")
    batches, bodies = {"unbatched": 0, "batched": _CONNECTIONS}, [tensor_body(row[None]) for row in x]
    with run_mlserver(python, forest, batches) as url:
        results = {name: load(run, f"{url}/v2/models/{name}/infer", bodies) for name in batches}
        answer = httpx.post(
            f"{url}/v2/models/unbatched/infer", json=tensor_body(x), timeout=60, trust_env=False
        )
    return _at_its_best("MLServer", results, answer.raise_for_status().json()["outputs"][0]["data"], len(x))


def load_bentoml(run: Run, python: Path, forest: RandomForestClassifier, x: Floats) -> Peer:
    say("Sending them to BentoML")
    bodies = [{"x": [row]} for row in x.tolist()]
    with run_bentoml(python, forest) as url:
        results = {name: load(run, f"{url}/{name}", bodies) for name in ("unbatched", "batched")}
        answer = httpx.post(f"{url}/unbatched", json={"x": x.tolist()}, timeout=60, trust_env=False)
    return _at_its_best("BentoML", results, answer.raise_for_status().json(), len(x))


def versus(what: str, ours: Traffic, peer: Peer, notes: str) -> Result:
    ratio, theirs = ours.rate / peer.traffic.rate, f"{peer.name}: {shown(peer.traffic)}"
    return Result(f"One row over HTTP, {what}", shown(ours), theirs, ratio, notes)


def shown(traffic: Traffic) -> str:
    return f"{traffic.rate:,.0f}/s, p99 {duration(traffic.p99)}"


def agreement(ours: Floats, theirs: Floats) -> str:
    return f"probabilities differ by at most {np.abs(ours - theirs).max():.0e}"


def tensor_body(x: Floats, output: str = "predict_proba") -> Any:
    """A V2 request for the probabilities, which MLServer calls `predict_proba`."""
    given = {"name": "x", "shape": x.shape, "datatype": "FP64", "data": x.ravel().tolist()}
    return {"inputs": [given], "outputs": [{"name": output}]}


def _at_its_best(server: str, results: dict[str, Traffic], answers: list[Any], rows: int) -> Peer:
    best = max(results, key=lambda name: results[name].rate)
    return Peer(f"{server}, {best}", results[best], np.reshape(answers, (rows, -1)))
