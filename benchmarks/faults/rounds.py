"""One round: an empty database, a fleet under load, some kills, and the audit."""

import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import httpx
import sqlalchemy as sa

from app.platform.database import Database
from app.platform.tables import task_blocks
from benchmarks.faults.audit import listed, lost_events, lost_retrainings, lost_writes, unsound_jobs
from benchmarks.faults.fleet import Fleet, Member, run_fleet
from benchmarks.faults.load import Ledger, run_load
from benchmarks.faults.postgres import Postgres, run_postgres
from benchmarks.faults.receiver import run_receiver

# The first start after an install compiles.
_PATIENCE_SECONDS = 240
# Taken in turn, and then shuffled. Killing SQLite ends every process, so it is done less often.
_VICTIMS = {
    "postgresql": ["api", "worker", "database"],
    "sqlite": ["api", "worker", "database", "api", "worker", "api", "api", "api"],
}


@dataclass(frozen=True)
class Outcome:
    counts: Counter[str]
    faults: list[str]


def run_round(database: str, kills: int, seed: int, logs: Path | None = None) -> Outcome:
    """The seed fixes the order of the kills and each caller's choices, but not what they interrupt."""
    chance = random.Random(seed)
    victims = chance.sample(list(islice(cycle(_VICTIMS[database]), kills)), kills)
    with ExitStack() as stack:
        if database == "postgresql":
            postgres = stack.enter_context(run_postgres())
            url = postgres.new_database()
        else:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="treegraft-faults-"))
            postgres, url = None, f"sqlite:///{folder}/registry.db"
        fleet = stack.enter_context(run_fleet(url, logs))
        _require(lambda: all(map(_is_serving, fleet.apis)))
        http = stack.enter_context(httpx.Client(base_url=fleet.urls[0], timeout=120, trust_env=False))
        receiver = stack.enter_context(run_receiver(partial(_unreliably, random.Random(seed))))
        webhook = http.post("/v1/webhooks", json={"url": receiver.url}).raise_for_status().json()
        with run_load(fleet.urls, seed, hurry := threading.Event()) as ledgers:
            _kill_in_turn(fleet, postgres, victims, chance, hurry)
        _require(lambda: all(map(_is_serving, fleet.apis)))

        receiver.status = lambda: 204
        _wait(lambda: _is_settled(http, ledgers, webhook["id"]), pause=0.3)
        time.sleep(0.2)  # for the last lines of the log
        jobs = {job["id"]: job for job in listed(http, "/v1/jobs")}
        faults = [fault for ledger in ledgers for fault in lost_writes(http, ledger, jobs)]
        if not _wait(partial(_is_swept, url), 10, pause=0.3):
            faults.append("Blocks of a task that no job pins are still stored.")
        faults += unsound_jobs(http, jobs, fleet.log())
        faults += [fault for ledger in ledgers for fault in lost_retrainings(http, ledger, jobs)]
        faults += lost_events(jobs, list(listed(http, "/v1/audit", action="alias")), receiver.events())

        counts = Counter(f"{victim} kills" for victim in victims)
        counts["acknowledged writes"] = sum(ledger.writes for ledger in ledgers)
        counts["answers of 503"] = sum(ledger.answers[503] for ledger in ledgers)
        counts["takeovers"] = sum(line["message"] == "Taking over a job" for line in fleet.log())
        counts["retrainings"] = sum(job["promotion"] is not None for job in jobs.values())
        counts["events delivered"] = len(receiver.events())
        counts["events repeated"] = sum(one.status < 300 for one in receiver.requests) - len(
            receiver.events()
        )
        counts.update(f"jobs {job['state']}" for job in jobs.values())
        return Outcome(counts, faults)


def _unreliably(chance: random.Random) -> int:
    """The receiver is slow enough for a kill to meet a delivery, and refuses one in five."""
    time.sleep(chance.uniform(0, 0.2))
    return 503 if chance.random() < 0.2 else 204


def _is_settled(http: httpx.Client, ledgers: list[Ledger], webhook: str) -> bool:
    jobs = {job["id"]: job for job in listed(http, "/v1/jobs")}
    return (
        all(job["finished_at"] for job in jobs.values())
        and not any(any(lost_retrainings(http, ledger, jobs)) for ledger in ledgers)
        and not http.get(f"/v1/webhooks/{webhook}").json()["pending"]
    )


def _is_swept(url: str) -> bool:
    db = Database(url)
    with db.read() as connection:
        replaced = connection.scalar(sa.select(sa.exists().where(task_blocks.c.until.is_not(None))))
    db.engine.dispose()
    return not replaced


def _kill_in_turn(
    fleet: Fleet, postgres: Postgres | None, victims: list[str], chance: random.Random, hurry: threading.Event
) -> None:
    for victim in victims:
        # Only a busy process is worth killing.
        hurry.clear()
        _require(lambda: any(map(_is_serving, fleet.apis)))
        if victim != "api":
            _require(lambda: any(map(_has_trained, fleet.workers)))
        hurry.set()
        time.sleep(chance.uniform(0.3, 0.9))
        if victim == "api":
            max(chance.sample(fleet.apis, 2), key=_is_serving).kill()
            continue
        _wait(lambda: any(map(_is_training, fleet.workers)), 3)
        if victim == "worker":
            worker = max(
                chance.sample(fleet.workers, 2), key=lambda one: (_is_training(one), _has_trained(one))
            )
            worker.kill(with_children=chance.random() < 0.5)
        elif postgres:
            postgres.kill()
            time.sleep(chance.uniform(0, 1))
            postgres.start()
        else:  # SQLite lives in every process that has it open
            for member in fleet.workers + fleet.apis:
                member.kill(with_children=True)


def _is_serving(api: Member) -> bool:
    return any(message.startswith("Serving") for message in api.said())


def _has_trained(worker: Member) -> bool:
    return "A job succeeded" in worker.said()


def _is_training(worker: Member) -> bool:
    return worker.said()[-1:] == ["A job started"]


def _wait(condition: Callable[[], bool], seconds: float = _PATIENCE_SECONDS, pause: float = 0.02) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def _require(condition: Callable[[], bool]) -> None:
    if not _wait(condition):
        raise TimeoutError("The service did not come back.")
