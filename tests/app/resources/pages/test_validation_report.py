"""The validation report in a real browser."""

import re

import numpy as np
import pytest

from tests.app.resources.pages import gallery
from tests.app.resources.pages.test_pages import assert_sound, drawn, numbers, words
from tests.support.events import cox_document, make_patients
from tests.support.registry import add_source, answer, make_rows
from tests.support.risks import patients, score

RISKS = "calibration distribution roc decision"


def beside_others(site):
    others = [add_source(site, model=score(slope=slope)) for slope in (0.5, 1, 2, 3, 4, 5)]
    fields = {"by": "sex", "against_source": others[0], "beside": others[1:], "threshold": 0.25}
    return f"sources/{add_source(site, model=score())}", {"rows": patients(500), "positive": "ill"} | fields


def rare(site):
    source = add_source(site, model=score(intercept=-5.5))
    return f"sources/{source}", {"rows": patients(8000, intercept=-5.5), "positive": "ill"}


def no_case(site):
    rows = [row | {"y": "well"} for row in patients(30)]
    return f"sources/{add_source(site)}", {
        "rows": rows,
        "label_map": {"well": "a"},
        "positive": "b",
        "by": "x",
    }


def many_classes(site):
    rows = [row | {"y": int(row["x"] * 30)} for row in make_rows(900, 2)]
    return f"models/{site.build(gallery.many_classes)}", {"rows": rows, "positive": 3}


def quantity(site):
    model = site.build(gallery.quantity)
    source = answer(site.http.get(f"/v1/models/{model}"))["sources"][0]["name"]
    return f"models/{model}", {"rows": gallery.amounts(1500, 2), "by": "colour", "against_source": source}


def events(site):
    fields = {"label": "died", "by": "stage", "against_source": add_source(site, model=cox_document())}
    return f"models/{site.build(gallery.events)}", {"rows": make_patients(500, seed=1)} | fields


def one_row(site):
    source = add_source(site, model=score(quantity=True))
    return f"sources/{source}", {"rows": [{"x": 1, "y": 0.5}], "by": "x", "against_source": source}


def hostile_names(site):
    first, second, third, fourth = gallery.HOSTILE
    source = add_source(site, model=score() | {"classes": [first, second]}, description=third)
    rows = [
        {
            "x": row["x"],
            third: [fourth, "W" * 200][row["sex"] == "f"],
            fourth: [first, second][row["y"] == "ill"],
        }
        for row in patients(300)
    ]
    return f"sources/{source}", {"rows": rows, "label": fourth, "positive": second, "by": third}


# With something that each report must say, and its charts.
REPORTS = {
    beside_others: ("It is more accurate than", RISKS),
    rare: ("The last bar includes any higher risks", RISKS),
    no_case: ("too few cases to conclude anything", "calibration distribution"),
    many_classes: ("There are 30 classes", RISKS),
    quantity: ("1,000 of the 1,500 are shown", "scatter errors"),
    events: ("Allowing for censoring", RISKS),
    one_row: ("too few rows to conclude anything", "scatter errors"),
    hostile_names: (gallery.HOSTILE[3], RISKS),
}


def open_saved(site, page, make, folder):
    """Save the report and open that file. Return the same evaluation in JSON."""
    path, body = make(site)
    request = {"url": f"/v1/{path}/evaluate", "json": {"label": "y"} | body}
    file = folder / "report.html"
    file.write_bytes(site.http.post(**request, headers={"accept": "text/html"}).raise_for_status().content)
    page.goto(file.as_uri())
    return answer(site.http.post(**request))


@pytest.mark.parametrize("make", REPORTS, ids=lambda make: make.__name__)
def test_a_saved_report_is_complete(site, page, make, tmp_path):
    open_saved(site, page, make, tmp_path)
    assert_sound(page)
    said, charts = REPORTS[make]
    assert said in words(page, "main")
    assert page.locator("figure").evaluate_all("all => all.map(f => f.id)") == charts.split()
    assert page.locator("a").count() == 0
    assert not re.search(r"\b(nan|inf|None)\b", page.content().partition("</style>")[2])


def test_the_page_shows_the_figures_of_the_answer_and_prints_on_few_sheets(site, page, tmp_path):
    found = open_saved(site, page, beside_others, tmp_path)
    for row, key in ((2, "observed_expected"), (3, "intercept"), (4, "slope")):
        shown = numbers(page, f"#figures tbody tr:nth-child({row})")[-4:-1]
        assert shown == pytest.approx([*found["calibration"][key].values()], abs=0.005)
    chosen = found["thresholds"][24]
    keys = ("threshold", "flagged", "sensitivity", "specificity", "ppv", "npv", "net_benefit")
    assert numbers(page, "#thresholds .marked") == pytest.approx([100 * chosen[key] for key in keys], abs=0.5)

    false, true = np.array(drawn(page, "#roc .plot .ours")).T
    assert np.trapezoid(true, false) == pytest.approx(found["auc"], abs=0.005)
    zero, benefit = (np.array(drawn(page, f"#decision .plot .{line}"))[:, 1] for line in ("none", "ours"))
    expected = np.array([row["net_benefit"] for row in found["thresholds"]])
    assert (benefit - zero) / (benefit - zero)[0] == pytest.approx(expected / expected[0], abs=0.005)
    assert page.pdf(format="A4").count(b"/Type /Page\n") in (3, 4)
