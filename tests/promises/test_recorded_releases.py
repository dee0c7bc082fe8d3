"""A recorded release never changes, and the code never moves on under a recorded release's version."""

import json
import shutil

import pytest

from core.storage import CODECS
from tests.promises import snapshots
from tests.promises.openapi_changes import describe_api
from tests.promises.snapshots import CHECKSUMS, RELEASES, VERSION, as_numbers, checksums, read, releases

TAGS = sorted(codec.tag for codec in CODECS)


def unrecorded_changes(version, tags=TAGS):
    """What the code has that the release of this version did not record. A new version promises nothing."""
    if as_numbers(version) > as_numbers(releases()[-1]):
        return []
    today = {"openapi": json.loads(json.dumps(describe_api())), "codecs": tags}
    return [name for name, content in today.items() if read(version, name) != content]


def test_no_recorded_file_has_changed():
    assert {name: checksums(RELEASES / name) for name in releases()} == json.loads(CHECKSUMS.read_text())


def test_the_checksums_show_a_changed_file(tmp_path):
    copy = shutil.copytree(RELEASES / "0.1.0", tmp_path / "copy")
    (copy / "exports.json").write_text("{}")
    assert checksums(copy) != json.loads(CHECKSUMS.read_text())["0.1.0"]


def test_the_version_was_raised_if_the_code_has_moved_on():
    assert unrecorded_changes(VERSION) == [], "Raise the version in both pyproject.toml files."
    assert "codecs" in unrecorded_changes(releases()[-1], [*TAGS, "Unrecorded"])


def test_a_release_is_not_recorded_twice():
    with pytest.raises(SystemExit, match="already recorded"):
        snapshots.record(RELEASES / releases()[-1])


@pytest.mark.parametrize("release", releases())
def test_every_codec_of_a_release_can_still_be_read(release):
    assert set(snapshots.recorded_tags(release)) <= set(TAGS)
