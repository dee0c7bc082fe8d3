"""Tasks in blocks, on both databases, against a dictionary of rows. Blocks are made tiny, to have many."""

import random
import struct

import pytest
import sqlalchemy as sa

from app.access.caller import LOCAL
from app.platform.errors import Conflict, NotFound, TooLarge
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.platform.tables import job_inputs, jobs, task_blocks
from app.platform.tables import tasks as task_table
from app.registry import id_lookup, job_states, task_store
from app.registry import task_blocks as blocks
from app.registry.service import Service
from app.registry.task_store import TaskStore, find_task
from app.resources.jobs import submitting
from app.resources.models.schemas import NewModel
from app.resources.tasks import service as tasks
from app.resources.tasks.routes import create_task, delete_task, get_task, list_rows
from app.resources.tasks.schemas import NewLabels, NewTask, RowFilter, TaskRows
from core.errors import InputError
from tests.app.formats.tables.reading import columns
from tests.support.registry import make_rows, with_ids
from tests.support.servers import sqlite_url


@pytest.fixture(scope="module")
def databases():
    """An open database of each kind, which the tests share, since making one takes longer than most tests."""
    opened = {}
    yield opened
    for _, db in opened.values():
        db.engine.dispose()


@pytest.fixture
def service(new_database, databases, request, monkeypatch):
    monkeypatch.setattr(task_store, "BLOCK_ROWS", 4)
    if (kind := request.node.callspec.params["new_database"]) not in databases:
        settings = Settings(database_url=new_database())
        databases[kind] = settings, open_database(settings)
    yield (service := Service(*databases[kind]))
    with service.db.write() as connection:
        for table in (job_inputs, jobs, task_table):
            connection.execute(table.delete())


def add(service, rows, **fields):
    return create_task(service, LOCAL, NewTask(name="t", label="y", rows=rows, **fields))


def send(service, rows, *, append=True):
    return tasks.change_rows(service, LOCAL, "t", TaskRows(rows=rows, extrapolate=True), append=append)


def label(service, labels):
    pairs = [{"id": row_id, "label": value} for row_id, value in labels.items()]
    return tasks.set_labels(service, LOCAL, "t", NewLabels(labels=pairs))


def erase(service, row_id):
    tasks.erase_row(service, LOCAL, "t", str(row_id), delete_models=None)


def listed(service, **wanted):
    found, cursor = [], None
    while True:
        page = list_rows(service, LOCAL, "t", RowFilter(cursor=cursor, **wanted))
        assert page["items"] or not cursor
        found += [(row["id"], row["values"] | {"y": row["label"]}) for row in page["items"]]
        if not (cursor := page["next"]):
            return found


def submit(service):
    return submitting.submit_job(service, LOCAL, NewModel(name="m", task="t"))["id"]


def pinned(service, job):
    with service.db.read() as connection:
        given = connection.execute(job_inputs.select().join(jobs).where(jobs.c.uuid == job)).one()
        rows = TaskStore(connection, given.task_id, given.layout).read().rows
    known = rows.target.known(rows.y)
    y = [
        (rows.classes[y] if rows.classes else y) if has else None
        for y, has in zip(rows.y, known, strict=True)
    ]
    cells = columns(rows) | {"y": y}
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def stored(service, *conditions):
    with service.db.read() as connection:
        return connection.execute(task_blocks.select().where(*conditions)).all()


def feature_of(name, rows):
    values = sorted({row[name] for row in rows} - {None})
    if values and isinstance(values[0], str):
        return {"name": name, "type": "category", "categories": values}
    return {"name": name, "type": "number"} | ({"min": values[0], "max": values[-1]} if values else {})


class Reference:
    """Makes random edits, to the service and to a dictionary of the rows by id."""

    def __init__(self, service, target, has_ids):
        self.service, self.has_ids, self.random = service, has_ids, random.Random(f"{target} {has_ids}")
        self.labels = [None, None, *(["a", "b", "c", "d"] if target == "classes" else range(10, 30))]
        self.rows, self.last_number = {}, 0
        add(service, self.new_rows(14), target=target, id="id" if has_ids else None)

    def new_rows(self, count, known=()):
        pick, sent = self.random.choice, []
        for row_id in [*known, *[None] * count]:
            row = {"x": pick(range(50)), "kind": pick([None, *"bdfhkmpqrstv"]), "y": pick(self.labels)}
            row["rare"] = pick([None] * 12 + ["u", "w"])
            if row_id is None:
                self.last_number += 1
                row_id = f"p{self.last_number}" if self.has_ids else self.last_number
            sent.append(row | {"id": row_id} if self.has_ids else row)
            self.rows[row_id] = row | {"y": row["y"] or self.rows.get(row_id, row)["y"]}
        return sent

    def some(self, most):
        return self.random.sample(list(self.rows), min(len(self.rows), self.random.randint(1, most)))

    def append(self):
        send(self.service, self.new_rows(self.random.randint(1, 5), self.some(2) if self.has_ids else ()))

    def replace(self):
        kept = self.some(20) if self.has_ids else ()
        self.rows = {row_id: row for row_id, row in self.rows.items() if row_id in kept}
        send(self.service, self.new_rows(8, kept), append=False)

    def label(self):
        labels = {row_id: self.random.choice(self.labels) for row_id in self.some(3)}
        label(self.service, labels)
        self.rows |= {row_id: self.rows[row_id] | {"y": value} for row_id, value in labels.items()}

    def erase(self):
        for row_id in self.some(3):
            erase(self.service, row_id)
            del self.rows[row_id]
            with pytest.raises(NotFound):
                erase(self.service, row_id)


@pytest.mark.parametrize(("target", "has_ids"), [("classes", True), ("quantity", False)])
def test_random_edits_agree_with_a_dictionary(service, target, has_ids, monkeypatch):
    monkeypatch.setattr(id_lookup, "_BUCKETS", 4)
    reference, given = Reference(service, target, has_ids), {}
    edits = [reference.append, reference.label, reference.erase] * 4 + [reference.replace]
    for step, edit in enumerate(reference.random.sample(edits * 2, 2 * len(edits))):
        edit()
        rows, shown = list(reference.rows.values()), get_task(service, LOCAL, "t")
        labels = [row["y"] for row in rows if row["y"] is not None]
        assert (shown["rows"], shown["labelled"]) == (len(rows), len(labels))
        assert shown["features"] == [feature_of(name, rows) for name in ("x", "kind", "rare")]
        if target == "classes":
            assert shown["classes"] == sorted(set(labels))
            assert shown["class_counts"] == list(map(labels.count, shown["classes"]))
        labelled = [None, True, False][step % 3]
        expected = [item for item in reference.rows.items() if labelled in (None, item[1]["y"] is not None)]
        assert listed(service, limit=7, labelled=labelled) == expected
        if step % 6 == 0:
            given[submit(service)] = rows
    for job, rows in reference.random.sample(list(given.items()), len(given)):
        assert pinned(service, job) == rows
        job_states.fail(service.db, job, "It has been checked.")
        blocks.sweep_blocks(service.db)
    assert stored(service, task_blocks.c.until.is_not(None)) == []


def test_an_edit_reads_and_writes_only_its_own_blocks(service, monkeypatch):
    add(service, with_ids(make_rows(200)), id="patient")
    read, original = [], blocks.Blocks.read
    monkeypatch.setattr(
        blocks.Blocks,
        "read",
        lambda self, kind, numbers: read.extend(numbers) or original(self, kind, numbers),
    )

    def cost(edit):
        before = set(stored(service))
        read.clear()
        edit()
        return len(read), sorted(block.kind for block in set(stored(service)) - before)

    def new_labels():
        with service.db.read() as connection:
            task = find_task(connection, LOCAL, "t")
            assert TaskStore(connection, task.id, task.layout).labels_changed_since(1) == 1

    assert cost(lambda: label(service, {"p90": None})) == (3, ["labels"])
    assert cost(new_labels) == (1, [])
    assert cost(lambda: send(service, with_ids(make_rows(1), 200))) == (
        5,
        ["features", "ids", "labels", "lookup"],
    )
    assert cost(lambda: erase(service, "p50"))[0] == 5
    assert cost(lambda: list_rows(service, LOCAL, "t", RowFilter(labelled=False))) == (3, [])
    assert cost(lambda: submit(service))[1] == []


def test_rows_without_ids_keep_their_history_if_they_are_sent_again(service):
    a, b, c = make_rows(3)
    mirrored = a | {"x": -a["x"], "z": -a["z"]}
    add(service, [a, b, a, c | {"z": None}])
    send(service, [a, c | {"z": None}, a, b | {"y": "c"}, mirrored, a], append=False)
    with service.db.read() as connection:
        task = find_task(connection, LOCAL, "t")
        state = TaskStore(connection, task.id, task.layout).read().index.state
    assert state["changed_in"].tolist() == [1, 1, 1, 2, 2, 2]


def test_ids_with_the_same_hash_stay_apart(service):
    rows = [{"id": row_id, "x": 1, "y": "a"} for row_id in ("plumless", *"abcdefgh", "buckeroo")]
    assert len(set(id_lookup._hashes(["plumless", "buckeroo"]))) == 1
    add(service, rows, id="id")
    erase(service, "plumless")
    with pytest.raises(InputError, match="no row with the id"):
        label(service, {"plumless": "b"})
    label(service, {"buckeroo": "b"})
    assert listed(service)[-1] == ("buckeroo", {"x": 1, "y": "b"})


def test_a_queued_job_keeps_an_erased_row_but_not_its_id(service):
    add(service, with_ids(make_rows(10)), id="patient")
    job = submit(service)
    erase(service, "p5")
    assert len(pinned(service, job)) == 10
    assert [b'"p4"' in block.content for block in stored(service)].count(True) == 1
    assert not any(b'"p5"' in block.content for block in stored(service))


def test_a_job_is_not_given_a_row_that_was_erased_while_it_was_checked(service, monkeypatch):
    add(service, rows := make_rows(10))
    monkeypatch.setattr(submitting, "check", lambda *_: erase(service, 1))
    assert pinned(service, submit(service)) == rows[1:]

    def recreate(*_):
        job_states.fail(service.db, job, "It holds the task.")
        delete_task(service, LOCAL, "t")
        add(service, rows)

    with service.db.read() as connection:
        job = connection.scalar(sa.select(jobs.c.uuid))
    monkeypatch.setattr(submitting, "check", recreate)
    with pytest.raises(Conflict, match="deleted just now"):
        submit(service)


@pytest.mark.parametrize(("other", "readings"), [({"y": "a"}, 1), ({"colour": "Green"}, 2)])
def test_a_table_is_read_again_only_if_another_edit_changed_its_meaning(
    service, monkeypatch, other, readings
):
    add(service, rows := make_rows(10))
    calls, original = [], tasks.appending

    def overtaken(*arguments, **options):
        calls.append(edit := original(*arguments, **options))
        if len(calls) == 1:
            with monkeypatch.context() as patch:
                patch.setattr(tasks, "appending", original)
                send(service, [rows[0] | other])
        return edit

    monkeypatch.setattr(tasks, "appending", overtaken)
    shown = send(service, [rows[1] | {"colour": "green"}])
    assert (len(calls), shown["rows"], len(shown["features"][2]["categories"])) == (readings, 12, 3)


@pytest.mark.parametrize(("limit", "most"), [("rows", 11), ("cells", 33)])
def test_the_limits_count_the_earlier_rows(service, limit, most):
    add(service, make_rows(10))
    service.settings = service.settings.model_copy(update={f"max_{limit}": most})
    with pytest.raises(TooLarge, match=f"TREEGRAFT_MAX_{limit.upper()}"):
        send(service, make_rows(2))
    assert send(service, make_rows(1))["rows"] == 11


def test_sqlite_keeps_no_value_where_rebalancing_could_copy_it(tmp_path):
    settings = Settings(database_url=sqlite_url(tmp_path))
    service = Service(settings, open_database(settings))
    add(service, [{"id": "Zoe Quill", "x": 0.123, "y": "a"}], id="id")
    service.db.scrub()
    service.db.engine.dispose()
    content = service.db.file.read_bytes()
    pages = [content[start : start + 4096] for start in range(0, len(content), 4096)]
    for value in (b"Zoe Quill", struct.pack("d", 0.123)):
        # An overflow page begins with the next one's number, and a page of a tree with its type.
        assert {page[0] for page in pages if value in page} == {0}


def test_a_damaged_block_is_refused(service):
    add(service, make_rows(10))
    with service.db.write() as connection:
        connection.execute(task_blocks.update().filter_by(kind="features", number=1), {"content": bytes(96)})
    with pytest.raises(InputError, match="damaged"):
        listed(service)
    delete_task(service, LOCAL, "t")
    assert stored(service) == []
