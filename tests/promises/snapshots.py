"""
Record what this release promises: python -m tests.promises.snapshots [FOLDER]

Each release has a folder of its own, which is written once. `checksums.json` shows any later change to it.
"""

import gzip
import hashlib
import json
import re
import shutil
import sys
import tempfile
import tomllib
import zlib
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from benchmarks.faults.postgres import run_postgres
from core.storage import CODECS
from tests.promises.client_surface import describe_client
from tests.promises.openapi_changes import describe_api
from tests.promises.registry import export_models, fill_registry
from tests.promises.unfinished import fill_queue
from tests.support.databases import back_up, execute
from tests.support.servers import run_server, sqlite_url

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
RELEASES = Path(__file__).with_name("releases")
CHECKSUMS = Path(__file__).with_name("checksums.json")


def as_numbers(version):
    return tuple(map(int, version.split(".")))


def releases():
    """Oldest first."""
    return sorted((path.name for path in RELEASES.iterdir() if path.is_dir()), key=as_numbers)


def read(release, name):
    return json.loads((RELEASES / release / f"{name}.json").read_text())


def checksums(folder):
    files = sorted(path for path in folder.iterdir() if path.is_file())
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def stored_tags(url):
    """The tags of the codecs that wrote a database's sources and models."""
    files = [
        file for pair in execute(url, 'SELECT forest, "rows" FROM source_contents') for file in pair if file
    ]
    files += [zlib.decompress(chunk) for (chunk,) in execute(url, "SELECT content FROM chunks")]
    return {tag.decode() for file in files for tag in re.findall(rb'"kind":"(\w+)"', file)}


def _write(file, content, indent=1):
    file.write_text(json.dumps(content, indent=indent, sort_keys=True) + "\n")


def _write_databases(folder, fill, prefix=""):
    """Gives the tags of the codecs that were used."""
    with tempfile.TemporaryDirectory() as scratch, run_postgres() as postgres:
        for kind, url in (("sqlite", sqlite_url(scratch)), ("postgresql", postgres.new_database())):
            with fill(scratch, url) as (_, expected):
                back_up(url, backup := Path(scratch, kind))
            (folder / f"{prefix}{kind}.gz").write_bytes(gzip.compress(backup.read_bytes(), mtime=0))
            _write(folder / f"{prefix}{kind}.json", expected, indent=None)
        return stored_tags(url)


def _write_exports(folder):
    with tempfile.TemporaryDirectory() as scratch, run_server(scratch) as api:
        exports = list(export_models(api))
    for name, files, _ in exports:
        for suffix, content in files.items():
            (folder / f"{name}.{suffix}").write_bytes(content)
    _write(folder / "exports.json", {name: expected for name, _, expected in exports}, indent=None)


def record(folder):
    """Into a new folder, which appears whole or not at all."""
    if folder.exists():
        raise SystemExit(f"{folder} is already recorded, and must not change. Raise the version first.")
    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        _write(draft / "openapi.json", describe_api())
        _write(draft / "client.json", describe_client())
        (wheel,) = WheelBuilder(str(ROOT / "client")).build(directory=name)
        Path(wheel).rename(draft / "client.whl")
        _write_exports(draft)
        _write_databases(draft, fill_queue, "queue-")
        # A codec that is only read any more is pinned by the release that wrote it.
        used = _write_databases(draft, fill_registry).union(*map(recorded_tags, releases()))
        if unused := {codec.tag for codec in CODECS} - used:
            raise SystemExit(f"Nothing recorded uses the codecs {sorted(unused)}. Add to network.py.")
        _write(draft / "codecs.json", sorted(used))
        shutil.copytree(draft, folder)


def recorded_tags(release):
    return read(release, "codecs") if (RELEASES / release / "codecs.json").exists() else []


if __name__ == "__main__":
    record(Path(sys.argv[1]) if sys.argv[1:] else RELEASES / VERSION)
    _write(
        CHECKSUMS,
        {name: checksums(RELEASES / name) for name in releases()} | json.loads(CHECKSUMS.read_text()),
    )
