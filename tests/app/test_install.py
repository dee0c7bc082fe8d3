"""The service and the client, installed by pip into an environment of their own."""

import shutil
import site
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.servers import environment

ROOT = Path(__file__).parents[2]
WHERE = "import treegraft_client; print(treegraft_client.__file__)"
CLIENT_ALONE = """
import importlib.util, sys, treegraft_client
print(importlib.util.find_spec("app"), treegraft_client.Client(sys.argv[1]).is_ready())
"""
PRIVATE_SERVICE = """
import treegraft_client
with treegraft_client.local() as client:
    print(client.load_example()["task"] in [task["name"] for task in client.tasks()])
"""

pytestmark = pytest.mark.slow


class Environment:
    """It borrows this one's libraries, but not its .pth files, so the checkout is out of its sight."""

    def __init__(self, folder, cwd):
        venv.create(folder / "venv", symlinks=True)
        self.site = next(folder.glob("venv/lib/*/site-packages"))
        (self.site / "~libraries.pth").write_text("\n".join(site.getsitepackages()))
        self._bin, self._cwd = folder / "venv" / "bin", cwd
        self._variables = environment(folder) | {"PYTHONPATH": ""}

    def run(self, program, *arguments):
        command = [self._bin / program, *arguments]
        done = subprocess.run(command, env=self._variables, cwd=self._cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pip(self, *arguments):
        self.run("python", "-P", "-m", "pip", "--isolated", *arguments)

    def install(self, *wanted):
        offline = ["--no-index", "--no-deps", "--no-build-isolation"]
        self.pip("install", "--ignore-installed", "--no-compile", *offline, *wanted)

    def client_folder(self, first=""):
        return Path(self.run("python", "-P", "-c", first + WHERE).strip()).parents[1]


@pytest.fixture
def empty(tmp_path, users_project):
    return Environment(tmp_path, users_project)


def check_the_client_alone(empty, server):
    assert empty.client_folder() == empty.site
    assert empty.run("python", "-P", "-c", CLIENT_ALONE, server.url) == "None True\n"


def test_the_wheels_install_and_run(empty, server, tmp_path):
    service, client = (
        next(WheelBuilder(str(folder)).build(directory=str(tmp_path), versions=["standard"]))
        for folder in (ROOT, ROOT / "client")
    )
    assert set(zipfile.ZipFile(service).namelist()).isdisjoint(zipfile.ZipFile(client).namelist())

    empty.install(client, service)
    assert empty.client_folder() == empty.site
    assert empty.client_folder("import app; ") == empty.site / "treegraft_bundled"

    empty.pip("uninstall", "--yes", "treegraft-client")
    assert empty.client_folder() == empty.site / "treegraft_bundled"
    assert "Budapest with its partners" in empty.run("treegraft", "demo", "--once", "--port", "0")

    empty.install(client)
    empty.pip("uninstall", "--yes", "treegraft")
    check_the_client_alone(empty, server)


@pytest.mark.skipif(not shutil.which("git"), reason="There is no `git` on PATH.")
def test_both_install_and_run_from_a_git_url(empty, server, tmp_path):
    repository = tmp_path / "repository"
    left_out = shutil.ignore_patterns(".*", "__pycache__", "tests", "docs", "benchmarks")
    shutil.copytree(ROOT, repository, ignore=left_out)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        subprocess.run(["git", *command], cwd=repository, check=True, capture_output=True)

    url = f"git+{repository.as_uri()}"
    empty.install(f"{url}#subdirectory=client")
    check_the_client_alone(empty, server)
    empty.install(url)
    empty.pip("uninstall", "--yes", "treegraft-client")
    assert empty.run("python", "-P", "-c", PRIVATE_SERVICE) == "True\n"
