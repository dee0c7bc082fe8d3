import stat

import pytest

from tests.promises.registry import check_registry, fill_registry
from tests.support.databases import back_up, restore
from tests.support.registry import add_source, refusal
from tests.support.servers import run_server, run_to_end, sqlite_url


@pytest.mark.slow
def test_a_backup_of_a_running_service_restores(tmp_path, new_database):
    live, restored = new_database(), new_database()
    with fill_registry(tmp_path, live) as (api, expected):
        back_up(live, tmp_path / "backup")
        later = add_source(api)
    restore(tmp_path / "backup", restored)
    with run_server(tmp_path, database_url=restored) as api:
        check_registry(api, expected)
        refusal(api.http.get(f"/v1/sources/{later}"), 404)


def test_a_sqlite_backup_is_private_and_replaces_nothing(tmp_path):
    def backup(target):
        return run_to_end(tmp_path, "backup", str(tmp_path / target), database_url=sqlite_url(tmp_path))

    assert "no database" in backup("copy").stderr
    (tmp_path / "registry.db").touch()
    assert backup("copy").returncode == 0
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o600
    assert "already exists" in backup("copy").stderr
    (tmp_path / "registry.db").write_text("not a database, though it is long enough to hold a header" * 9)
    assert "Cannot back up" in backup("other").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "registry.db"]
