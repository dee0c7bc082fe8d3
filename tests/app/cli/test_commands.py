import csv
import io
import json
import os
import socket
import subprocess
import sys
import uuid
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.formats.options import TableOptions
from tests.support.documents import TWO, document
from tests.support.events import cox_document, make_patients
from tests.support.pipelines import patients
from tests.support.registry import to_csv
from tests.support.servers import run_server

QUICK = ("--method", "stdt", "-p", "evaluate=false")


def invoke(url, *arguments, code=0, **more):
    result = CliRunner().invoke(
        cli, list(map(str, arguments)), env={"TREEGRAFT_URL": url}, catch_exceptions=False, **more
    )
    assert result.exit_code == code, result.output
    return result


@pytest.fixture(scope="module")
def run(server):
    return lambda *arguments, **more: invoke(server.url, *arguments, **more)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows, labels = patients(size=120)
    path = tmp_path_factory.mktemp("tables") / "rows.csv"
    rows.assign(outcome=labels).to_csv(path, index=False)
    return path


def fresh():
    return f"command-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def name(run, table):
    """Of a source, a task and a model."""
    name = fresh()
    run("sources", "add", name, table, "--label", "outcome", "--tags", f"{name},other")
    run("tasks", "add", name, table, "--label", "outcome")
    run("train", name, "--task", name, "--sources", name, *QUICK)
    return name


def test_fit_needs_no_server_and_gives_the_tree_that_one_would_fit(run, table, tmp_path):
    options = ["--label", "outcome", "--categorical", "site", "--ignore", "stamp", "--ignore", "trace"]
    options += ["--rename", '{"ward": "unit"}', "--missing-values", '{"dose": [0]}']
    invoke("not an address", "fit", table, *options, "-o", tmp_path / "tree.json")
    document = json.loads((tmp_path / "tree.json").read_text())
    assert [feature["name"] for feature in document["features"]] == ["dose", "unit", "stage", "site"]

    name = fresh()
    run("sources", "add", name, table, *options, "--no-keep-data")
    assert json.loads(run("sources", "export", name).stdout) == document
    assert "withheld" in run("sources", "add", name, "--model", tmp_path / "tree.json").stdout


def test_every_use_of_a_repeated_flag_counts(run):
    flags = ["--missing-values", "-999,-9", "--missing-values", "-1"]
    rows = "x,y\n-999,a\n-9,a\n-1,b\n3,a\n4,b\n"
    task = json.loads(run("tasks", "add", fresh(), "-", "--label", "y", *flags, "--json", input=rows).stdout)
    assert task["features"][0]["min"] == 3
    run("tasks", "add", fresh(), "-", *flags, "--missing-values", '{"x": [3]}', input=rows, code=2)


def test_tables_for_people_and_json_for_scripts(run, server, name):
    header, line = run("sources", "list", "--tag", name).stdout.splitlines()
    assert (
        dict(zip(header.split(), line.split(), strict=False)).items() >= {"name": name, "rows": "120"}.items()
    )
    for kind in ("sources", "tasks", "models"):
        assert (
            json.loads(run(kind, "show", name, "--json").stdout)
            == server.http.get(f"/v1/{kind}/{name}").json()
        )
        assert "ill, well" in run(kind, "show", name).stdout
        assert name in run(kind, "list").stdout
    assert "Decision: " in run("score", name, "--tags", name).stdout
    assert json.loads(run("score", name, "--sources", name, "--json").stdout)["sources"][0]["weight"] == 1
    renamed = json.dumps({"name": name, "rename": {"stamp": "other"}})
    (mapped,) = json.loads(run("score", name, "--sources", renamed, "--json").stdout)["sources"]
    assert mapped["alignment"]["missing"] == ["other"]


def test_predict_from_file_to_file_or_in_a_pipe(run, name, table, tmp_path):
    run("predict", name, table, "-o", tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_bytes()
    assert run("predict", name, "-", input=table.read_bytes()).stdout_bytes == written
    labels = [row["label"] for row in csv.DictReader(io.StringIO(written.decode()))]
    assert labels == json.loads(run("predict", name, table, "--json").stdout)["labels"]
    assert len(labels) == 120

    odd = run(
        "predict",
        name,
        "-",
        "--positive",
        "ill",
        "--threshold",
        0,
        input=table.read_text().replace("east", "attic"),
    )
    assert {row["label"] for row in csv.DictReader(io.StringIO(odd.stdout))} == {"ill"}
    assert "attic" in odd.stderr


def test_a_failure_leaves_files_as_they_were(run, name, table, tmp_path):
    kept = tmp_path / "kept.csv"
    kept.write_text("dose\n1\n")
    run("predict", "no-such-model", table, "-o", kept, code=4)
    assert "overwrite" in run("predict", name, kept, "-o", kept, code=2).stderr
    assert kept.read_text() == "dose\n1\n"


def test_evaluate(run, name, table, tmp_path):
    rows, labels = patients(seed=1, size=120)
    rows.assign(outcome=labels).to_csv(new := tmp_path / "new.csv", index=False)
    assert "No row is left" in run("evaluate", name, table, code=3).stderr
    accuracy = json.loads(run("evaluate", name, new, "--json").stdout)["accuracy"]
    shown = run("evaluate", name, new, "--against", name, "--by", "ward").stdout
    assert f"{accuracy:.3f}" in shown
    assert "Lead in accuracy: +0.000" in shown

    report, case = tmp_path / "report.html", ("--positive", labels[0])
    for command in (("evaluate", name, "-", "--beside", name), ("sources", "evaluate", name, "-")):
        shown = run(*command, *case, "--report", report, input=new.read_text()).stdout
        assert "Observed / expected: " in shown
        assert "Decision curve" in report.read_text(encoding="utf-8")
        report.unlink()
    assert "overwrite" in run("evaluate", name, new, "--report", new, code=2).stderr


def test_versions_aliases_and_deletes(run, name, table):
    other = fresh()
    assert (
        f"{other}-42"
        in run("sources", "add", other, table, "--label", "outcome", "--split-by", "site").stdout
    )
    job = json.loads(
        run("train", other, "--task", name, "--tags", other, *QUICK, "--no-wait", "--json").stdout
    )
    assert f"{other}-42@1" in run("jobs", "wait", job["id"]).stdout
    assert "succeeded" in run("jobs", "show", job["id"]).stdout
    for kind, thing in (("models", other), ("sources", f"{other}-3")):
        run(kind, "alias", thing, "live", 1)
        assert "live" in run(kind, "versions", thing).stdout
        run(kind, "unalias", thing, "live")
        run(kind, "show", f"{thing}@live", code=4)
        run(kind, "alias", thing, "live", 1)
        assert "force" in run(kind, "delete", thing, code=5).stderr
        run(kind, "delete", thing, "--force")
        run(kind, "show", thing, code=4)
    run("tasks", "add", other, table, "--label", "outcome")
    assert "240" in run("tasks", "add-rows", other, table).stdout
    assert "120" in run("tasks", "replace-rows", other, table).stdout
    run("tasks", "delete", other)


def test_exit_codes(run, name, table, tmp_path):
    assert "nope" in run("tasks", "add", fresh(), table, "--label", "nope", code=3).stderr
    assert "nope" in run("fit", table, "--label", "nope", code=3).stderr
    assert "rename" in run("fit", table, "--label", "outcome", "--rename", "a=b", code=3).stderr
    run("fit", table, "--label", "outcome", "-o", tmp_path / "no" / "folder", code=1)
    run("tasks", "add", name, table, "--label", "outcome", code=5)
    run("tasks", "add", fresh(), tmp_path / "absent.csv", code=2)
    run("train", name, "--task", name, "-p", "theta", code=2)
    run("tasks", "show", "..", code=2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        failed = run("tasks", "list", "--url", f"http://127.0.0.1:{silent.getsockname()[1]}", code=7)
    assert (failed.stdout, failed.stderr[:16]) == ("", "Error: No answer")


def test_a_job_that_gives_no_model(table, tmp_path):
    with run_server(tmp_path, worker=False) as idle:
        invoke(idle.url, "sources", "add", "a", table, "--label", "outcome")
        invoke(idle.url, "tasks", "add", "a", table, "--label", "outcome")
        assert "still queued" in invoke(idle.url, "train", "a", "--task", "a", "--timeout", 0, code=8).stderr
        assert "queued" in invoke(idle.url, "jobs", "list").stdout
        invoke(idle.url, "jobs", "cancel", "latest")
        assert "cancelled" in invoke(idle.url, "jobs", "wait", "latest", code=8).stderr


def test_users_text_cannot_drive_the_terminal(run):
    name = fresh()
    rows = [{"[red]x": 1, "y": "\x1b]0;title\x07"}, {"[red]x": 2, "y": "[/bold]:smile:"}]
    run("tasks", "add", name, "-", "--label", "y", input=json.dumps(rows))
    shown = run("tasks", "show", name, color=True).stdout
    assert "\x1b" not in shown
    assert all(text in shown for text in ("\\x1b]0;title\\x07", "[/bold]:smile:", "[red]x"))


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_training_shows_a_bar_on_a_terminal_and_keeps_the_output_clean(server, name):
    ours, theirs = os.openpty()
    arguments = ["train", fresh(), "--task", name, "--sources", name, *QUICK, "--json", "--url", server.url]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-m", "app", *arguments], stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        drawn = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                drawn += chunk
        assert json.load(process.stdout)["method"] == "stdt"
    assert b"100%" in drawn


def test_help_imports_nothing_slow():
    program = (
        "import sys, app.cli; print([m for m in ('numpy', 'httpx', 'fastapi', 'polars') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"


def test_every_table_option_has_a_flag(run):
    shown = run("tasks", "add", "--help").stdout
    assert [name for name in TableOptions.model_fields if f"--{name.replace('_', '-')} " not in shown] == []


def test_a_score_goes_in_and_gives_its_own_predictions(run, tmp_path):
    name, path = fresh(), tmp_path / "score.json"
    path.write_text(json.dumps(document(TWO, linear={"terms": [{"feature": "dose", "coefficient": 1}]})))
    run("sources", "add", name, "--model", path, "--classes", "no,yes", "--units", '{"dose": {"plus": 5}}')
    rows = "dose,note\n5,a\n"
    assert run("sources", "predict", name, "-", input=rows).stdout.split() == [
        "label,probability_no,probability_yes",
        "no,0.5,0.5",
    ]
    assert json.loads(run("sources", "predict", name, "-", "--json", input=rows).stdout)["labels"] == ["no"]


def test_suggestions_and_held_out_rows_say_when_there_are_none(run, name):
    assert "Only 0 of the task's rows had no label" in run("models", "suggest", name).stderr
    held_out = run("models", "held-out", name)
    assert "probability_" in held_out.stdout
    assert "not evaluated" in held_out.stderr


def test_a_time_to_an_event(run, tmp_path):
    name, cox = fresh(), tmp_path / "cox.json"
    cox.write_text(json.dumps(cox_document()))
    run("sources", "add", name, "--model", cox)
    risks = run("sources", "predict", name, "-", "--horizon", 5, input="age,stage\n60,early\n").stdout
    assert float(risks.split(",")[-1]) == pytest.approx(1 - cox_document()["baseline"][1]["survival"])

    rows = to_csv([{"id": f"p{place}"} | row for place, row in enumerate(make_patients(80))])
    event = ["--label", "died", "--time", "years", "--horizon", 5]
    added = run("tasks", "add", name, "-", "--target", "event", "--id", "id", *event, input=rows)
    assert "horizon" in added.stdout
    run("tasks", "label", name, "p0=1", "--time", "p0=4.5")
    header, first = (line.split() for line in run("tasks", "rows", name).stdout.splitlines()[:2])
    assert (header[:3], first[:3]) == (["id", "label", "time"], ["p0", "true", "4.500"])
    assert "no label" in run("tasks", "label", name, "p0=1", "--time", "p1=2", code=2).stderr
    trained = run("train", name, "--task", name, "--sources", name, "--method", "recalibrate")
    assert "horizon" in trained.stdout
    assert run("models", "held-out", name).stdout.split()[:3] == ["id", "label", "time"]

    later = to_csv(make_patients(200, seed=1))
    for command in (["evaluate", name, "-"], ["sources", "evaluate", name, "-", *event]):
        found = json.loads(run(*command, "--json", input=later).stdout)
        header, line = (line.split() for line in run(*command, input=later).stdout.splitlines()[:2])
        shown = dict(zip(header, line, strict=True))
        assert (shown["horizon"], shown["concordance"]) == ("5.000", f"{found['concordance']:.3f}")
