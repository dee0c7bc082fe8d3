"""Time the SVMs as whole jobs over HTTP, from the request until the model can be served."""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.svm import SVC

from benchmarks.speed.problems import TASK_ROWS, Problem, as_parquet, draw, read_numeric
from benchmarks.speed.run import Result, Run, costlier, faster, say, timed
from benchmarks.speed.servers import Treegraft, run_treegraft
from core.methods.results import Trained
from core.methods.table import METHODS, train
from core.numerics.progress import quietly
from core.sources.fitting import fit_source
from core.sources.source import Source

_ONE_FIT = {"C": 1, "coupling": 5, "kernel_gamma": 0.03, "evaluate": False}
_LARGE_C = 100
_SVC = {"C": _ONE_FIT["C"], "gamma": _ONE_FIT["kernel_gamma"], "cache_size": 2000}


@dataclass(frozen=True)
class _Job:
    name: str
    seconds: float
    quality: float
    gap: float
    peak: int


def against_svc(run: Run) -> Iterator[Result]:
    problem, larger = draw(run.weather, run.size(40_000)), draw(run.weather, run.size(130_000))
    cdv, tuned_cdv = _fixed_and_tuned(problem, "cdv")
    cvm, tuned_cvm = _fixed_and_tuned(larger, "cdv-cvm")
    seconds, svc, quality = _fit_svc(problem)
    yield _against(problem, cdv, "`SVC`", seconds, quality)
    if run.peers:
        yield _against(problem, cdv, "intelex's `SVC`", *_fit_intelex(run.peers, problem))
    yield _against(problem, cvm, f"`SVC` on {problem.size:,}", seconds, quality)
    yield _auc_ratio(f"AUC of {cvm.name}", cvm.quality, cdv.name, cdv.quality)
    for job, tuned in ((cdv, tuned_cdv), (cvm, tuned_cvm)):
        work, notes = f"{job.name}, tuned and with evidence", problem.compare(tuned.quality, job.quality)
        yield costlier(work, tuned.seconds, "one fit", job.seconds, notes=notes)
    yield _predict_in_process(run, problem, svc)
    yield _cdv_against_svc(draw(run.weather, run.size(10_000)), f", `C` {_LARGE_C}", _LARGE_C)


def over_several_tasks(run: Run) -> Iterator[Result]:
    """One task's AUC depends on the draw, so use every tenth domain as the task."""
    data, count, pairs = run.weather, int(run.weather.domain.max()) + 1, []
    for target in range(0, count, 10):
        say(f"Training both SVMs for domain {target}")
        turned = replace(data, domain=(data.domain - target) % count)
        problems = {"cdv-cvm": draw(turned, run.size(130_000)), "cdv": draw(turned, run.size(40_000))}
        pairs.append([p.quality(_train_here(p, m).model.predict(p.held_out.x)) for m, p in problems.items()])
    ours, theirs = np.mean(pairs, axis=0).tolist()
    notes = "differences " + ", ".join(f"{cvm - cdv:+.3f}" for cvm, cdv in pairs)
    yield _auc_ratio(f"Mean AUC of `cdv-cvm` over {len(pairs)} tasks", ours, "`cdv`", theirs, notes)


def on_wide_data(run: Run) -> Iterator[Result]:
    data = read_numeric(run.folder, "gas_drift")
    yield from _both_against_svc(run, draw(data, run.size(len(data.rows))), " of `gas_drift`")


def on_more_wide_data(run: Run) -> Iterator[Result]:
    problem = draw(read_numeric(run.folder, "gas_drift"), run.size(40_000), generated=True)
    yield from _both_against_svc(run, problem, " generated from `gas_drift`")
    problem = draw(read_numeric(run.folder, "gas_drift"), run.size(20_000), generated=True)
    yield _cdv_against_svc(problem, " generated from `gas_drift`", _ONE_FIT["C"])


def on_a_million_rows(run: Run) -> Iterator[Result]:
    jobs = []
    for size in (100_000, 1_000_000):
        problem = draw(run.weather, run.size(size), generated=True)
        with run_treegraft() as server:
            server.await_worker()
            server.upload(problem)
            jobs.append(_train(server, problem, "cdv-cvm", ", generated"))
    small, large = jobs
    notes = f"{problem.compare(large.quality, small.quality)}; peak memory {large.peak / 1e9:.2f} GB"
    yield costlier(large.name, large.seconds, f"itself on {run.size(100_000):,}", small.seconds, notes)


def _both_against_svc(run: Run, problem: Problem, of: str) -> Iterator[Result]:
    with run_treegraft() as server:
        server.await_worker()
        server.upload(problem)
        jobs = [_train(server, problem, method, of) for method in ("cdv", "cdv-cvm")]
    seconds, _, quality = _fit_svc(problem)
    for job in jobs:
        yield _against(problem, job, "`SVC`", seconds, quality)
    if run.peers:
        yield _against(problem, jobs[0], "intelex's `SVC`", *_fit_intelex(run.peers, problem))


def _cdv_against_svc(problem: Problem, of: str, cost: float) -> Result:
    with run_treegraft() as server:
        server.await_worker()
        server.upload(problem)
        job = _train(server, problem, "cdv", of, _ONE_FIT | {"C": cost})
    seconds, _, quality = _fit_svc(problem, cost)
    return _against(problem, job, "`SVC`", seconds, quality)


def _fixed_and_tuned(problem: Problem, method: str) -> tuple[_Job, _Job]:
    with run_treegraft() as server:
        server.await_worker()
        server.upload(problem)
        return _train(server, problem, method), _train(server, problem, method, params={})


def _train(
    server: Treegraft, problem: Problem, method: Any, of: str = "", params: dict[str, float] = _ONE_FIT
) -> _Job:
    name, client = f"`{method}`, {problem.size:,} rows{of}", server.client
    say(f"Training {name}")
    repeats = 3 if params else 1  # A job with no parameters is tuned, which is slow.
    seconds, model = timed(
        lambda: client.train("model", "task", method=method, params=params, tags=["large"]), repeats
    )
    probabilities = np.array(client.predict("model", as_parquet(problem.held_out))["probabilities"])
    assert model["solver"] is not None
    gap = model["solver"]["duality_gap"]
    return _Job(name, seconds, problem.quality(probabilities), gap, server.training_peak())


def _against(problem: Problem, job: _Job, peer: str, seconds: float, quality: float) -> Result:
    notes = f"{problem.compare(job.quality, quality)}; gap {job.gap:.0e}; peak memory {job.peak / 1e9:.2f} GB"
    return faster(job.name, job.seconds, peer, seconds, notes)


def _auc_ratio(work: str, ours: float, peer: str, theirs: float, notes: str = "") -> Result:
    return Result(work, f"{ours:.4f}", f"{peer}: {theirs:.4f}", ours / theirs, notes)


def _train_here(problem: Problem, method: str) -> Trained:
    """Train in this process. Without `theta` the sources' trees are not used, so small ones will do."""
    sources = [
        Source(str(number), 1, fit_source(rows.sample(TASK_ROWS, seed=0)), rows)
        for number, rows in enumerate(problem.sources)
    ]
    return train(method, problem.task, sources, METHODS[method].params.model_validate(_ONE_FIT), quietly)


def _fit_svc(problem: Problem, cost: float = _SVC["C"]) -> tuple[float, SVC, float]:
    say("Fitting scikit-learn's SVC")
    pooled = problem.pooled()
    seconds, svc = timed(lambda: SVC(**_SVC | {"C": cost}).fit(pooled.x, pooled.y))
    return seconds, svc, problem.quality(svc.decision_function(problem.held_out.x))


def _fit_intelex(python: Path, problem: Problem) -> tuple[float, float]:
    say("Fitting scikit-learn-intelex's SVC")
    pooled, script = problem.pooled(), Path(__file__).with_name("intelex.py")
    with TemporaryDirectory() as folder:
        # It is faster in float32, which is also what our kernel works in.
        x, held_out = pooled.x.astype(np.float32), problem.held_out.x.astype(np.float32)
        np.savez(file := Path(folder) / "rows.npz", x=x, y=pooled.y, held_out=held_out)
        done = subprocess.run([python, "-I", script, file, json.dumps(_SVC)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"scikit-learn-intelex failed:\n{done.stderr}")
    seconds, scores = json.loads(done.stdout)
    return seconds, problem.quality(np.array(scores))


def _predict_in_process(run: Run, problem: Problem, svc: SVC) -> Result:
    """The model is trained again here, since the API does not return support vectors."""
    say("Predicting in process")
    trained = _train_here(problem, "cdv")
    x = run.weather.rows.sample(run.size(10_000), seed=0).x
    ours, _ = timed(lambda: trained.model.predict(x), 5)
    theirs, _ = timed(lambda: svc.decision_function(x))
    assert trained.solver is not None
    notes = f"{trained.solver.support_vectors:,} support vectors against {len(svc.support_):,}"
    return faster(f"Predicting {len(x):,} rows with `cdv`", ours, "`decision_function`", theirs, notes)
