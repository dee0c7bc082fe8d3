import pytest

pytest.register_assert_rewrite("tests.support", "tests.promises.registry", "tests.promises.unfinished")

from benchmarks.faults.postgres import MISSING, find_programs, run_postgres  # noqa: E402
from core.numerics.threads import limit_threads  # noqa: E402
from tests.support import servers  # noqa: E402

SHARED_SERVERS = {"server", "keyed", "stalled"}
# These test what stands in front of the database: the command line, the readers and the request schemas.
SQLITE_IS_ENOUGH = (
    "tests/app/cli/test_cli.py",
    "tests/app/cli/test_commands.py",
    "tests/app/formats/",
    "tests/app/web/test_schemathesis.py",
)


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="Run the tests that the database can affect, on PostgreSQL."
    )


def pytest_configure(config):
    limit_threads(2)
    if config.getoption("--postgres") and find_programs() is None:
        raise pytest.UsageError(MISSING)


def pytest_collection_modifyitems(config, items):
    # Files with servers take longest. They go first, so that the short ones even out the processes' ends.
    slow = {item.path for item in items if uses_a_server(item)}
    items.sort(key=lambda item: item.path not in slow)
    if config.getoption("--postgres"):
        config.hook.pytest_deselected(items=[item for item in items if not depends_on_the_database(item)])
        items[:] = filter(depends_on_the_database, items)


def uses_a_server(item):
    """Whether it takes a shared server, or its file starts processes of its own."""
    starters = {"run_server", "run_worker", "run_to_end", "run_round"}
    return bool(SHARED_SERVERS.intersection(item.fixturenames) or starters.intersection(vars(item.module)))


def depends_on_the_database(item):
    """Not if it drives a browser, or takes its database from a fixture and so meets PostgreSQL anyway."""
    return (
        uses_a_server(item)
        and not {"new_database", "postgres", "browser"}.intersection(item.fixturenames)
        and not item.nodeid.startswith(SQLITE_IS_ENOUGH)
    )


@pytest.fixture(scope="session")
def postgres():
    """It does not wait for the disk, which only a power cut would reveal."""
    if find_programs() is None:
        pytest.skip(MISSING)
    with run_postgres("--fsync=off") as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def _choose_the_database(request):
    if request.config.getoption("--postgres"):
        servers.postgres = request.getfixturevalue("postgres")


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Runs a test on each kind of database. Each call gives the URL of an empty one."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    return lambda: servers.sqlite_url(tmp_path_factory.mktemp("database"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server with its worker. Every test shares its registry, so give things fresh names."""
    with servers.run_server(tmp_path_factory.mktemp("server")) as running:
        yield running
