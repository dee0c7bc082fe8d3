"""A short fault run, and whether its audit can tell."""

import pytest

from benchmarks.faults.audit import lost_events, lost_retrainings, lost_writes, unsound_jobs
from benchmarks.faults.load import Ledger
from benchmarks.faults.postgres import MISSING, find_programs
from benchmarks.faults.rounds import run_round
from tests.support.jobs import job_now, submit_small_job
from tests.support.registry import add_task, fresh_name, make_rows

needs_postgres = pytest.mark.skipif(find_programs() is None, reason=MISSING)


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgresql", marks=needs_postgres)])
def test_nothing_is_lost(database):
    outcome = run_round(database, kills=3, seed=0)
    assert outcome.faults == []
    assert [outcome.counts[f"{victim} kills"] for victim in ("api", "worker", "database")] == [1, 1, 1]
    assert outcome.counts["jobs succeeded"] > 0
    assert outcome.counts["events delivered"] >= outcome.counts["jobs succeeded"]


def test_the_audit_notices_each_kind_of_loss(server):
    job = job_now(server, submit_small_job(server), wait=200)
    jobs = {job["id"]: job}
    ledger = Ledger(add_task(server, make_rows(20)), task_values=[0.025], jobs=[job["id"]])
    assert list(lost_writes(server.http, ledger, jobs)) == []
    ledger.task_values.append(0.025)
    ledger.labels[1] = "another"
    ledger.erased_rows.append(2)
    ledger.sources["absent"] = 5
    ledger.deleted_sources += [
        source["name"] for source in server.http.get("/v1/sources?limit=1").json()["items"]
    ]
    ledger.cancelled_jobs.append(job["id"])
    ledger.refusals.append("A request was answered 500.")
    for names in (ledger.aliases, ledger.jobs, ledger.models):
        names.append("absent")
    assert len(list(lost_writes(server.http, ledger, jobs))) == 10

    def faults(log=(), **changes):
        return " ".join(unsound_jobs(server.http, {job["id"]: job | changes}, log))

    assert "published" not in faults()
    assert "never ended" in faults(state="running")
    assert "published 1 times" in faults(state="cancelled")
    assert "published 0 times" in faults(model={"name": "absent"})
    assert "published 2 times" in faults([{"message": "A job succeeded", "job": job["id"]}] * 2)


def test_the_audit_notices_a_lost_retraining_and_a_lost_event(server):
    ledger = Ledger(fresh_name(), label_batches=1)
    add_task(server, make_rows(10), name=ledger.retrained)

    def job(version, promotion):
        model = {"name": ledger.retrained, "version": version}
        return {"state": "succeeded", "finished_at": "now", "model": model, "promotion": promotion}

    def faults(*later):
        return " ".join(lost_retrainings(server.http, ledger, dict(enumerate([job(1, None), *later]))))

    assert faults(job(2, {"promoted": False})) == ""
    assert "1 jobs for 2 batches" in faults()
    assert "no promotion" in faults(job(2, None))
    assert "last promoted" in faults(job(2, {"promoted": True}))

    jobs, event = {"j": job(1, None)}, {"type": "job.succeeded", "data": {"id": "j"}}
    move = {"name": "a", "details": {"alias": "b", "version": 1}}
    assert list(lost_events(jobs, [], [event])) == []
    assert len(list(lost_events(jobs, [move], []))) == 2
    assert "reports nothing that happened" in next(lost_events(jobs, [], [event, event]))
