"""The examples in the docs work as written."""

import json

import pytest

from app.formats.tree_document import read_document, write_document
from app.platform.limits import Limits
from tests.docs.runner import code_blocks, run_page
from tests.support.servers import run_server

# Each page, with something that its last example prints.
PAGES = {
    "docs/models-in.md": "['F', 'M']",
    "docs/model-document.md": "largest_difference",
    "docs/client.md": "404",
    "docs/command-line.md": "Lead in accuracy",
    "docs/reports.md": "body_mass_g > ",
    "docs/validation.md": "Against adelie-rule",
    "docs/quantities.md": "nine times in ten",
    "docs/fleets.md": "Version 2 is in production",
    "docs/export.md": "agree",
    "docs/events.md": "Updated observed",
}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """The pages use fixed names, which must not meet those of other tests, nor each other's."""
    with run_server(tmp_path_factory.mktemp("docs")) as running:
        yield running


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_examples(page, registry, tmp_path):
    assert PAGES[page] in run_page(page, registry.url, tmp_path)


def test_the_tree_document_that_is_shown():
    (document,) = [
        json.loads(code) for language, _, code in code_blocks("docs/model-document.md") if language == "json"
    ]
    assert write_document(read_document(document, Limits())) == document


@pytest.mark.parametrize("block", ["```sh\nfalse | cat\ntrue\n```", "```python\nassert False\n```"])
def test_the_runner_notices_a_failure_unless_the_block_is_excused(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: it fails -->\n{block}\n")
    run_page(page, "", tmp_path / "excused")
    page.write_text(block)
    with pytest.raises(AssertionError):
        run_page(page, "", tmp_path / "run")
