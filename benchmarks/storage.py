"""python -m benchmarks.storage: what an edit costs in a large task and in a small one, and what is stored.

It calls the service's functions in this process, so no cost of HTTP hides a difference. Times are medians of
calls that alternate between the two tasks, and memory is the peak of Python's and NumPy's allocations.
"""

import argparse
import io
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import sqlalchemy as sa

from app.access.caller import LOCAL
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.platform.tables import models
from app.registry.model_files import read_file
from app.registry.service import Service
from app.registry.task_store import TaskStore, find_task
from app.resources.jobs.submitting import submit_job
from app.resources.jobs.training import run_job
from app.resources.models.schemas import NewModel
from app.resources.sources.schemas import NewSource
from app.resources.sources.storing import add_sources
from app.resources.tasks import service as tasks
from app.resources.tasks.routes import create_task, list_rows
from app.resources.tasks.schemas import NewLabels, NewTask, RowFilter, RowLabel, TaskRows
from benchmarks.faults.postgres import run_postgres

_SMALL_ROWS, _COLUMNS = 1000, 20
_SOURCES, _SOURCE_ROWS, _RETRAININGS = 5, 600, 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.storage")
    parser.add_argument("--only", choices=["edits", "models"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the large task")
    parser.add_argument("--repeats", type=int, default=30, help="of each edit")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL, in place of SQLite")
    arguments = parser.parse_args()
    if arguments.only != "models":
        with _service(postgres=arguments.postgres) as service:
            _compare_edits(service, arguments.rows, arguments.repeats)
    if arguments.only != "edits":
        with _service(postgres=arguments.postgres) as service:
            _measure_retrainings(service)


def _compare_edits(service: Service, large: int, repeats: int) -> None:
    sizes = {"small": _SMALL_ROWS, "large": large}
    for name, size in sizes.items():
        create_task(service, LOCAL, NewTask(name=name, label="y", id="id", data=_parquet(_table(size))))

    def label(name: str, row: int) -> object:
        return tasks.set_labels(service, LOCAL, name, NewLabels(labels=[RowLabel(id=f"r{row}", label="b")]))

    def add(name: str, row: int) -> object:
        rows = _table(1, start=sizes[name] + row).to_pylist()
        return tasks.change_rows(service, LOCAL, name, TaskRows(rows=rows), append=True)

    def count_new_labels(name: str, _row: int) -> object:
        with service.db.read() as connection:
            task = find_task(connection, LOCAL, name)
            return TaskStore(connection, task.id, task.layout).labels_changed_since(task.revision - 1)

    edits: dict[str, Callable[[str, int], object]] = {
        "Set a label": label,
        "Add a row": add,
        "Count a policy's new labels": count_new_labels,
        "List 100 rows": lambda name, row: list_rows(service, LOCAL, name, RowFilter(cursor=str(row))),
        "Erase a row": lambda name, row: tasks.erase_row(service, LOCAL, name, f"r{row}", delete_models=None),
    }
    print(f"| Edit | ms, {_SMALL_ROWS:,} rows | ms, {large:,} rows | Ratio of time | Ratio of memory |")
    print("|---|---|---|---|---|")
    for title, edit in edits.items():
        seconds: dict[str, list[float]] = {name: [] for name in sizes}
        peaks: dict[str, list[int]] = {name: [] for name in sizes}
        for step in range(repeats):
            for name, size in sizes.items():
                row, start = size * step // repeats, time.perf_counter()
                edit(name, row)
                seconds[name].append(time.perf_counter() - start)
                tracemalloc.start()
                edit(name, row + 1)
                peaks[name].append(tracemalloc.get_traced_memory()[1])
                tracemalloc.stop()
        small_ms, large_ms = (1000 * median(seconds[name]) for name in sizes)
        memory = median(peaks["large"]) / median(peaks["small"])
        print(f"| {title} | {small_ms:.1f} | {large_ms:.1f} | {large_ms / small_ms:.2f} | {memory:.2f} |")
    before = _database_bytes(service)
    submit_job(service, LOCAL, NewModel(name="model", task="large"))
    print(
        f"\nA queued job adds {(_database_bytes(service) - before) / 1e3:.0f} KB to {before / 1e6:.0f} MB.\n"
    )


def _measure_retrainings(service: Service) -> None:
    for number in range(_SOURCES):
        data = _parquet(_table(_SOURCE_ROWS, start=number * _SOURCE_ROWS).drop_columns("id"))
        add_sources(service, LOCAL, NewSource(name=f"source-{number}", label="y", data=data))
    start = _SOURCES * _SOURCE_ROWS
    create_task(service, LOCAL, NewTask(name="task", label="y", id="id", data=_parquet(_table(40, start))))
    before = _database_bytes(service)
    for step in range(1, _RETRAININGS + 1):
        rows = _table(10, start + 40 * step).to_pylist()
        tasks.change_rows(service, LOCAL, "task", TaskRows(rows=rows), append=True)
        job = submit_job(service, LOCAL, NewModel(name="model", task="task"))
        run_job(service.db, service.sources, service.settings, job["id"])
    with service.db.read() as connection:
        ids = connection.scalars(sa.select(models.c.id)).all()
        whole = sum(len(read_file(connection, id, file)) for id in ids for file in ("predictor", "profile"))
    added = _database_bytes(service) - before
    print(
        f"{len(ids)} retrainings from {_SOURCES} sources of {_SOURCE_ROWS} rows add {added / 1e6:.1f} MB, "
        f"which is {added / whole:.2f} of their files' {whole / 1e6:.1f} MB."
    )


def _table(count: int, start: int = 0) -> pa.Table:
    """An id, a category, numbers, and a noisy label that depends on some of them."""
    random = np.random.default_rng(start)
    x = random.normal(size=(_COLUMNS - 1, count))
    score = x[0] + x[1] * x[2] + np.abs(x[3]) - 0.8 + random.logistic(size=count)
    columns = {
        "id": [f"r{start + row}" for row in range(count)],
        "ward": random.choice(list("ABCDEFGH"), count),
        "y": np.where(score > 0, "b", "a"),
    }
    return pa.table(columns | {f"x{index}": line for index, line in enumerate(x)})


def _parquet(table: pa.Table) -> bytes:
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def _database_bytes(service: Service) -> int:
    if service.db.file:
        service.db.scrub()  # which moves the write-ahead log into the file
        return service.db.file.stat().st_size
    with service.db.read() as connection:
        return int(connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar_one())


@contextmanager
def _service(*, postgres: bool) -> Iterator[Service]:
    with ExitStack() as stack:
        if postgres:
            url = stack.enter_context(run_postgres()).new_database()
        else:
            url = f"sqlite:///{Path(stack.enter_context(TemporaryDirectory()), 'registry.db')}"
        settings = Settings(database_url=url)
        db = open_database(settings)
        stack.callback(db.engine.dispose)
        yield Service(settings, db)


if __name__ == "__main__":
    main()
