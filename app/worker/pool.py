"""The worker's pool of training processes, which enforces each job's time and memory limits."""

import asyncio
import logging
import math
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psutil

from app.platform.bell import bell
from app.platform.database import Database
from app.platform.logs import facts
from app.platform.processes import module_command, start_helper
from app.platform.settings import MEGABYTE, Settings
from app.registry import job_states

_CHECK_SECONDS = 0.1

log = logging.getLogger(__name__)


class TrainingProcess:
    """The worker's handle on one training process."""

    def __init__(self, settings: Settings) -> None:
        self._max_seconds, self._max_bytes = settings.job_timeout_seconds, settings.job_memory_limit
        self._process = start_helper(module_command("app.worker.training_process"), stdout=subprocess.PIPE)
        assert self._process.stdin
        assert self._process.stdout
        self._jobs, self._replies = self._process.stdin, self._process.stdout
        self._usage = psutil.Process(self._process.pid)
        self._is_warm = False
        self._warming = threading.Lock()
        # One that has had no job ends as soon as it has compiled the loops, which stay on disk.
        self.kept_until = math.inf if settings.worker_idle_seconds == math.inf else 0

    @property
    def has_expired(self) -> bool:
        return (self._is_warm or self._has_replied(0)) and time.monotonic() > self.kept_until

    @property
    def is_reusable(self) -> bool:
        """It is alive, and earlier jobs have not left so much memory that the next would be blamed for it."""
        return self._process.poll() is None and self._memory() < self._max_bytes / 2

    def wait_until_warm(self) -> None:
        """Also returns if the process dies, which `run` then reports."""
        with self._warming:
            self._is_warm = self._is_warm or bool(self._replies.read(1))

    def run(self, job: str) -> str | None:
        """Wait for the job to end. If the process cannot finish it, return the reason."""
        with suppress(BrokenPipeError):
            self._jobs.write(f"{job}\n".encode())
        deadline = time.monotonic() + self._max_seconds
        while not self._has_replied(_CHECK_SECONDS):
            if time.monotonic() > deadline:
                return (
                    f"Training took more than {self._max_seconds:g} seconds (TREEGRAFT_JOB_TIMEOUT_SECONDS)."
                )
            if self._memory() > self._max_bytes:
                return (
                    f"Training needed more than {self._max_bytes // MEGABYTE:,} MiB of memory "
                    "(TREEGRAFT_JOB_MEMORY_BYTES). Try fewer sources, or cdv-cvm."
                )
        if self._replies.read(1):
            return None
        if (status := self._process.wait()) < 0:
            return f"The training process died ({signal.strsignal(-status)}). It may have run out of memory."
        return f"The training process exited with status {status}. The worker's log has the details."

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _has_replied(self, seconds: float) -> bool:
        return bool(select.select([self._replies], [], [], seconds)[0])

    def _memory(self) -> int:
        with suppress(psutil.NoSuchProcess):
            return self._usage.memory_info().rss
        return 0


class TrainingPool:
    """A training process for each running job. It is reused, unless it dies or stays idle for too long."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings = settings
        self._db = db
        self._idle = [TrainingProcess(settings)]
        self._lock = threading.Lock()
        self._slots = asyncio.Semaphore(settings.worker_jobs)
        self.jobs: list[str] = []

    @property
    def has_room(self) -> bool:
        return len(self.jobs) < self._settings.worker_jobs

    def end_idle_processes(self) -> None:
        with self._lock:
            for trainer in [trainer for trainer in self._idle if trainer.has_expired]:
                self._idle.remove(trainer)
                trainer.kill()

    async def run(self, job: str) -> None:
        self.jobs.append(job)
        try:
            async with self._slots:
                reason = await self._run(job)
            if reason:
                log.warning("%s", reason, extra=facts(job=job))
                await asyncio.to_thread(job_states.fail, self._db, job, reason)
        finally:
            self.jobs.remove(job)
            bell.ring(job)

    async def _run(self, job: str) -> str | None:
        with self._lock:
            trainer, reusable = self._idle.pop() if self._idle else TrainingProcess(self._settings), True
        try:
            if not trainer.is_reusable:
                trainer = self._replace(trainer)
            # Start-up does not count toward the job's time, and cancelling meanwhile leaves it reusable.
            await asyncio.to_thread(trainer.wait_until_warm)
            reusable = False
            reason = await asyncio.to_thread(trainer.run, job)
            reusable = reason is None
            trainer.kept_until = time.monotonic() + self._settings.worker_idle_seconds
            return reason
        finally:
            self._idle.append(trainer if reusable else self._replace(trainer))

    def _replace(self, trainer: TrainingProcess) -> TrainingProcess:
        trainer.kill()
        return TrainingProcess(self._settings)
