"""
The process that trains. It stays warm between jobs, and is killed to cancel one.

It writes a line whenever it is ready for a job, and then reads that job's id from its input.
"""

import os
import queue
import signal
import sys
import threading


def main() -> None:
    # A service manager may signal every process at once. The worker decides when this one ends.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Whatever a solver prints goes to the log, and not to the worker.
    answers = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[waiting], name="worker", daemon=True).start()
    _take_jobs(waiting, answers)


def _listen(waiting: queue.SimpleQueue[str]) -> None:
    with os.fdopen(os.dup(sys.stdin.fileno())) as lines:
        for line in lines:
            waiting.put(line.strip())
    os._exit(0)


def _take_jobs(waiting: queue.SimpleQueue[str], answers: int) -> None:
    # These take seconds to import, so they come after the thread that notices the worker's end.
    from app.platform.database import Database
    from app.platform.logs import set_up_logging
    from app.platform.polling import following_changes
    from app.platform.settings import Settings
    from app.registry.source_loader import SourceLoader
    from app.resources.jobs.training import run_job
    from core.numerics.threads import limit_threads
    from core.warm import warm_training

    settings = Settings()
    set_up_logging(settings)
    limit_threads(max(settings.worker_threads // settings.worker_jobs, 1))
    db = Database(settings.database_url)
    loader = SourceLoader(min(settings.source_cache_bytes, settings.job_memory_limit // 4))
    warm_training(["auto"])
    # The group is this process alone. On Linux, naming the process would reach only one of its threads.
    os.setpriority(os.PRIO_PGRP, 0, os.nice(0) + settings.job_niceness)
    with following_changes(db, loader.sweep):
        while True:
            os.write(answers, b"\n")
            run_job(db, loader, settings, waiting.get())


if __name__ == "__main__":
    main()
