import ast
from pathlib import Path
from string import Formatter

import pytest

from app.formats.warnings import TEMPLATES, load_notices, sentence, sentences
from core.notice import notice

ROOT = Path(__file__).parents[3]


def test_every_notice_in_the_source_has_the_values_that_its_template_needs():
    files = [file for package in ("app", "core", "client") for file in (ROOT / package).rglob("*.py")]
    calls = [
        node
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "notice"
        if isinstance(node.args[0], ast.Constant) and all(keyword.arg for keyword in node.keywords)
    ]
    assert len(calls) > 10
    for call in calls:
        needed = {name for _, name, _, _ in Formatter().parse(TEMPLATES[call.args[0].value]) if name}
        assert needed <= {keyword.arg for keyword in call.keywords}, call.args[0].value


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{v:row/rows}", 1, "1 row"),
        ("{v:row/rows}", 2000, "2,000 rows"),
        ("{v}", list("abcdefghij"), "a, b, c, d, e, f, g, h and 2 more"),
        ("{v!r}", ["a\n", True, 1.5], "'a\\n', true, 1.5"),
        ("{v!r}", "x" * 99, "'" + "x" * 60 + "…'"),
        ("{v}", "{v.__class__}", "{v.__class__}"),
    ],
)
def test_templates(template, value, expected, monkeypatch):
    monkeypatch.setitem(TEMPLATES, "made_up", template)
    assert sentence(notice("made_up", v=value)) == expected


def test_stored_notices_and_sentences_are_read_and_repeats_dropped():
    stored = [{"code": "task_deleted", "values": {"task": "t"}}, "Old words.", "Old words."]
    assert sentences(load_notices(stored)) == ["The task t was deleted, and its rows with it.", "Old words."]
