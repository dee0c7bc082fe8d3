"""What any release stored still opens, and a release leaves alone what a later one stored."""

import gzip

import pytest

from tests.promises.intended_answers import as_of_today
from tests.promises.registry import check_registry
from tests.promises.snapshots import RELEASES, read, releases
from tests.promises.unfinished import check_queue
from tests.support.databases import execute, restore
from tests.support.servers import run_server, run_to_end


def restored(release, url, folder, prefix=""):
    """Gives what the database must answer."""
    kind = prefix + url.partition(":")[0]
    (folder / "backup").write_bytes(gzip.decompress((RELEASES / release / f"{kind}.gz").read_bytes()))
    restore(folder / "backup", url)
    return read(release, kind)


@pytest.mark.parametrize("release", releases())
def test_a_stored_database_migrates_and_predicts_the_same(release, new_database, tmp_path):
    expected = restored(release, url := new_database(), tmp_path)
    with run_server(tmp_path, database_url=url) as api:
        check_registry(api, expected, as_of_today)


@pytest.mark.parametrize("release", releases())
def test_queued_and_interrupted_jobs_run(release, new_database, tmp_path):
    expected = restored(release, url := new_database(), tmp_path, "queue-")
    with run_server(tmp_path, database_url=url, worker_timeout_seconds=1) as api:
        check_queue(api, expected)


def test_a_database_from_a_newer_release_is_refused(new_database, tmp_path):
    restored(releases()[-1], url := new_database(), tmp_path)
    execute(url, "UPDATE alembic_version SET version_num = '9999'")
    for command in (["serve", "--port", "0"], ["worker"]):
        refused = run_to_end(tmp_path, *command, database_url=url)
        assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
        assert "schema 9999, from a newer Treegraft" in refused.stderr
    assert execute(url, "SELECT * FROM alembic_version") == [("9999",)]
