"""The pages in a real browser."""

import re

import numpy as np
import pytest
from scipy.special import expit

from app.resources.pages.rendering import shorten
from app.resources.pages.report import state_verdict
from core.evaluation.estimates import Estimate
from core.evaluation.evidence import Evidence, Scores
from tests.app.resources.pages import gallery
from tests.promises.test_stored_data import restored
from tests.support.keys import holder, share
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    make_rows,
    predict,
    refusal,
    stump,
    submit,
    train,
)
from tests.support.servers import run_server, sqlite_url, wait_until

PHONE, DESKTOP = {"width": 320, "height": 640}, {"width": 1100, "height": 800}


def assert_sound(page):
    """It fetched only itself, broke no rule of its policy, and fits every width."""
    assert page.fetched[-1:] == [page.url.partition("#")[0]]
    assert page.complaints == []
    assert page.locator("script, img, body style").count() == 0
    assert not re.findall(r"\w+\.[A-Z]\w+|\w+ [,.] ", page.inner_text("main"))  # a space lost, or astray
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


@pytest.mark.parametrize("make", gallery.GALLERY, ids=lambda make: make.__name__)
def test_reports(site, page, make):
    response = page.goto(f"{site.url}/v1/models/{site.build(make)}/report")
    assert response.status == 200
    assert response.headers["content-security-policy"].startswith("default-src 'none';")
    assert_sound(page)
    words, sections = gallery.GALLERY[make]
    assert words in page.inner_text("main")
    assert page.locator("section").first.get_attribute("id") == "verdict"
    assert (
        page.locator("#verdict ~ section:has(figure svg)").evaluate_all("all => all.map(s => s.id)")
        == sections.split()
    )
    assert page.locator("figure:not(:has(figcaption))").count() == 0


def test_the_pictures_show_the_models_figures(site, page):
    name = site.build(gallery.blended)
    model = answer(site.http.get(f"/v1/models/{name}"))
    page.goto(f"{site.url}/v1/models/{name}/report")

    def shares(selector, measure):
        return page.locator(f"#sources li {selector}").evaluate_all(
            f"all => all.map(e => e.getBBox().{measure} / e.closest('.bar').clientWidth)"
        )

    for selector, field in (("rect.source", "weight"), (".similarity", "similarity")):
        assert shares(selector, "width") == pytest.approx([use[field] for use in model["sources"]], abs=0.01)
    mean = model["rule"]["mean"]
    assert shares(".mean", "x") == pytest.approx([mean] * 4, abs=0.01)
    assert shares(".theta", "x") == pytest.approx([mean + 0.3] * 4, abs=0.01)
    assert page.locator("#sources li .alone").all_inner_texts()[1:-1] == [
        f"{use['performance']['auc']:.2f}" for use in model["sources"]
    ]
    for selector, whose in ((".ours", "model"), (".own", "target_only")):
        stored = np.array(model["evidence"][whose]["roc"])
        assert np.allclose(drawn(page, f"#roc-2 .plot {selector}"), stored, atol=0.001)
        assert np.allclose(drawn(page, f"#roc .plot {selector}"), 1 - stored[::-1, ::-1], atol=0.001)
    assert page.locator(".case").all_inner_texts() == [
        f"With “{sex}” as the case" for sex in ("female", "male")
    ]
    assert "Constituent similarity" not in page.inner_text("#sources")
    assert "Path similarity to the task" in page.inner_text("#sources")


def words(page, selector):
    return " ".join(page.inner_text(selector).split())


def numbers(page, selector):
    found = re.findall(r"-?\d[\d,]*\.?\d*(?:e[+-]\d+)?", words(page, selector).replace("−", "-"))
    return [float(number.replace(",", "")) for number in found]


def drawn(page, series):
    """The points of a line, from 0 to 1 on each axis."""
    return page.locator(f"{series} polyline").evaluate(
        "e => [...e.points].map(p => [p.x / 240, 1 - p.y / 240])"
    )


def ends(figure):
    return np.array([figure[key] for key in ("estimate", "low", "high")])


def assert_verdict_shows(page, figures, gains):
    rows = [numbers(page, f"#compared li:nth-child({place + 2})") for place in range(len(figures))]
    assert [row[0] for row in rows] == pytest.approx(figures, rel=0.005)
    for row, gain in zip(rows[1:], gains, strict=True):
        assert row[1:] == pytest.approx(gain, rel=0.05)


@pytest.mark.parametrize("make", [gallery.blended, gallery.quantity])
def test_the_verdict_compares_the_model_with_both_rivals_in_one_unit(site, page, make):
    path = f"/v1/models/{site.build(make)}"
    evidence = answer(site.http.get(path))["evidence"]
    page.goto(f"{site.url}{path}/report")
    key = "rmse" if "rmse" in evidence["model"] else "brier"
    ours, *theirs = (evidence[whose][key] for whose in ("model", "target_only", "sources_alone"))
    gains = [ends(evidence[name]) for name in ("gain", "gain_over_sources")]
    scaled = [gain * (figure - ours) / gain[0] for gain, figure in zip(gains, theirs, strict=True)]
    assert_verdict_shows(page, [ours, *theirs], scaled)


def test_a_model_of_the_first_release_says_what_it_was_compared_with(tmp_path, page):
    stored = restored("0.1.0", url := sqlite_url(tmp_path), tmp_path)
    page.set_extra_http_headers({"Authorization": f"Bearer {stored['key']}"})
    with run_server(tmp_path, worker=False, database_url=url) as old:
        for name in stored["predictions"]:
            evidence = stored["answers"][f"/v1/models/{name}"]["evidence"]
            page.goto(f"{old.url}/v1/models/{name}/report")
            assert_sound(page)
            assert "A forest on this site’s rows alone" in words(page, "#verdict")
            aucs = [evidence[whose]["auc"] for whose in ("model", "target_only")]
            assert_verdict_shows(page, aucs, [ends(evidence["auc_difference"])])
            assert "Weight is how much" not in words(page, "#sources")


def test_the_tree_is_a_chart_on_a_desk_and_in_print_and_an_outline_on_a_phone(site, page):
    page.goto(f"{site.url}/v1/models/{site.build(gallery.one_source_wins)}/report")
    assert words(page, ".tree") == "x at most 0.5? yes a 100% of 50 no, or blank b 100% of 50"
    assert predict(site, site.build(gallery.one_source_wins), [{"x": None, "z": 0, "colour": "red"}])[
        "labels"
    ] == ["b"]

    def side_by_side():
        yes, no = (end.bounding_box() for end in page.locator(".end").all())
        return yes["y"] == no["y"]

    assert side_by_side()
    page.set_viewport_size(PHONE)
    assert not side_by_side()
    page.emulate_media(media="print")
    assert side_by_side()


def test_a_tree_shows_dates_missing_values_and_absent_features_and_no_invented_count(site, page):
    page.goto(f"{site.url}/v1/models/{site.build(gallery.awkward_questions)}/report")
    assert words(page, ".tree") == (
        "seen no later than 2024-01-15? yes a 87% no, or blank "
        "scan at most 1? missing from the task yes b 80% no b 100%"
    )


def test_a_score_shows_its_coefficients(site, page):
    page.goto(f"{site.url}/v1/models/{site.build(gallery.linear)}/report")
    assert words(page, ".score tbody") == (
        "Intercept −4 x 8 2,981 [0.9 ≤ x] 0.5 1.65 (ln(age) − 4) missing from the task "
        "0.1 1.11 (x − 0.5)^2 × [colour is red] −0.01 0.990"
    )


def test_curves_odds_ratios_and_the_formula_are_for_the_positive_class(site, page):
    name = site.build(gallery.recalibrated)
    model = answer(site.http.get(f"/v1/models/{name}"))
    page.goto(f"{site.url}/v1/models/{name}/report")
    assert words(page, ".score thead").endswith("Odds ratio for “ill”")
    assert (
        words(page, ".score tbody")
        == "Intercept 0 x 1.5 4.48 [sex is f] −0.25 reference [sex is m] 0.25 against f 1.65"
    )
    assert np.allclose(drawn(page, "#roc .plot .ours"), model["evidence"]["model"]["roc"], atol=0.001)
    assert page.locator("#roc-2").count() == 0

    intercept, slope = numbers(page, ".formula")
    served = predict(site, name, [{"x": 1, "sex": "m"}])["probabilities"][0][model["classes"].index("ill")]
    assert served == pytest.approx(expit(intercept + slope * (1.5 + 0.25)), abs=0.001)


def test_every_source_can_be_found_with_its_own_performance_and_none_is_called_leading(site, page):
    sources = [add_source(site, model=stump(0.3 + step / 50)) for step in range(14)]
    sources.append(add_source(site, model=stump(feature="absent")))
    page.goto(f"{site.url}/v1/models/{train(site, add_task(site), sources)}/report")
    page.click("#sources summary")
    rows = {row.partition("@")[0]: row for row in page.locator("#sources tbody tr").all_inner_texts()}
    assert rows.keys() == set(sources)
    assert "Left out" in rows.pop(sources[-1])
    assert all(0.7 < float(row.split()[-1]) <= 1 for row in rows.values())
    assert "leading" not in page.content()


@pytest.mark.parametrize(
    ("over_sources", "tone", "outcome"),
    [
        ((0.02, 0.01, 0.03), "good", "better"),
        ((-0.01, -0.03, 0.01), "unclear", "behind"),
        ((-0.02, -0.03, -0.01), "bad", "worse"),
    ],
)
def test_a_model_gets_no_tick_while_the_untouched_sources_are_ahead(over_sources, tone, outcome):
    model, alone, sources = (
        Scores(0.8, 0.8, 0.4, [], [], brier) for brier in (0.15, 0.2, 0.15 + over_sources[0])
    )
    gains = {"gain": Estimate(0.05, 0.02, 0.08), "gain_over_sources": Estimate(*over_sources)}
    verdict = state_verdict(Evidence("helped", "", 50, 5, model, alone, sources_alone=sources, **gains), True)
    assert (verdict.tone, verdict.own_rows.outcome, verdict.sources.outcome) == (tone, "better", outcome)


def test_the_home_page_leads_to_every_report_and_source(site, page):
    names = [site.build(make) for make in (gallery.long_names, gallery.hostile_names, gallery.many_sources)]
    page.goto(site.url)
    assert_sound(page)
    assert shorten(gallery.HOSTILE[1], 40) in page.inner_text("#tasks")
    page.get_by_role("link", name=names[1]).click()
    assert names[1] in page.inner_text("h1")
    page.get_by_role("link", name="Treegraft").click()

    listed = page.locator("#sources b").all_inner_texts()
    while (more := page.locator("#sources").get_by_role("link", name="Next")).count():
        page.goto(more.evaluate("link => link.href"))
        listed += page.locator("#sources b").all_inner_texts()
    assert listed == [item["name"] for item in answer(site.http.get("/v1/sources?limit=1000"))["items"]]
    assert page.inner_text("#sources h2") == f"Sources {len(listed)}"


def test_searching_the_home_page_for_a_model_with_earlier_versions(site, page):
    task, source = add_task(site), add_source(site, description="From Zürich <b>")
    name = train(site, task, [source])
    answer(site.http.put(f"/v1/models/{name}/aliases/production", json={"version": "latest"}))
    answer(site.http.put(f"/v1/models/{name}/aliases/dropped", json={"version": 1}))
    answer(site.http.delete(f"/v1/models/{name}/aliases/dropped"), 204)
    train(site, task, [], "auto", name=name)
    page.goto(site.url)
    assert page.locator("#begin").count() == 0

    def search(words):
        page.get_by_role("searchbox").fill(words)
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        assert_sound(page)
        return page.locator(".listing b").all_inner_texts()

    assert search("<b> zÜrich local") == [source]
    assert search(f"{name} production") == [name]
    assert search(task) == [name, task]
    assert page.inner_text("#models h2").startswith("Models 1 of ")
    assert "Uses no source" in page.inner_text("#models")
    assert "production is version 1" in page.inner_text("#models summary")
    assert "dropped" not in page.inner_text("#models")
    page.click("#models summary")
    page.get_by_role("link", name="Version 1").click()
    assert page.inner_text("h1") == f"{name} version 1"
    page.get_by_role("link", name="version 2").click()
    assert page.inner_text("h1") == f"{name} version 2"
    assert "newer" not in page.inner_text("header")


def test_the_home_page_shows_a_policy_and_what_it_decided(site, page):
    name = train(site, task := add_task(site), [add_source(site)])
    answer(site.http.put(f"/v1/models/{name}/policy", json={"retrain_after": 2, "alias": "live"}))
    answer(site.http.post(f"/v1/tasks/{task}/rows", json={"rows": make_rows(2, seed=5)}))
    wait_until(lambda: site.http.get(f"/v1/models/{name}@live").is_success)
    page.goto(f"{site.url}/?q={name}")
    assert "Retrains after 2 new labels, for live" in words(page, "#models")
    assert "Promoted. The alias live served no version." in words(page, "#models")


def test_an_empty_registry_and_then_a_job_that_waits_and_fails(tmp_path, page):
    with run_server(tmp_path, worker=False) as idle:
        page.goto(idle.url)
        assert_sound(page)
        assert "Nothing here yet" in page.inner_text("h1")
        source = add_source(idle, rows=make_rows(40))
        unwanted = answer(submit(idle, add_task(idle), [source]), 202)
        answer(idle.http.post(f"/v1/jobs/{unwanted['id']}/cancel"))
        name = answer(submit(idle, add_task(idle), [source]), 202)["model"]["name"]
        page.reload()
        assert unwanted["model"]["name"] in page.inner_text("#cancelled")
        assert name in page.inner_text("#jobs")
        answer(idle.http.post(f"/v1/sources/{source}/withdraw"))
        reason = answer(idle.http.get("/v1/jobs/latest"))["error"]
        page.reload()
        assert_sound(page)
        assert reason in page.inner_text("#failed")
        assert page.goto(f"{idle.url}/v1/models/{name}/report").status == 404
        assert f"failed. {reason}" in page.inner_text("main")
        page.get_by_role("link", name="Go to the registry").click()
        page.locator("#begin").get_by_role("link", name="the API page").click()
        assert page.url == f"{idle.url}/docs"


@pytest.mark.parametrize(
    ("path", "status"), [("/?sources=x", 422), ("/<b>", 404), ("/v1/models/x/report", 404)]
)
def test_an_error_is_a_page_for_a_browser_and_a_problem_for_a_program(site, page, path, status):
    assert page.goto(site.url + path).status == status
    assert str(status) in page.inner_text("h1")
    assert page.locator("main b").count() == 0
    refusal(site.http.get(path), status)


def test_pages_open_with_a_key_and_respect_sharing(browser, keyed):
    owner, trainer = holder(keyed, "upload"), holder(keyed, "train")
    sources = [
        add_source(owner, use=[trainer.owner], **given)
        for given in ({"rows": make_rows(60)}, {"model": gallery.SCORE})
    ]
    model = train(trainer, add_task(trainer), sources, params={"theta": 1, "evaluate": False})

    with browser.new_page(http_credentials={"username": "", "password": owner.key}) as page:
        page.goto(keyed.url)
        assert page.locator("section h2").all_inner_texts() == ["Sources 2"]
        assert page.locator("#sources b").all_inner_texts() == sorted(sources)
        assert page.goto(f"{keyed.url}/v1/models/{model}/report").status == 403
    with browser.new_page(http_credentials={"username": "anyone", "password": trainer.key}) as page:
        page.goto(keyed.url)
        page.get_by_role("link", name=model).click()
        for source, section, secret in zip(sources, ("#tree", ".score"), ("at most", "2,981"), strict=True):
            assert "does not share this" in page.inner_text(section)
            assert secret not in page.content()
            share(owner, source, model=[trainer.owner])
            page.reload()
            assert secret in page.inner_text(section)
            answer(owner.http.delete(f"/v1/sources/{source}"), 204)
            page.reload()
            assert "has been deleted" in page.inner_text(section)
            assert secret not in page.content()


def test_single_held_out_rows_are_drawn_only_for_the_owners_keys_that_train(keyed):
    owner = holder(keyed, "train")
    model = gallery.quantity(owner)

    def dots(reader):
        page = reader.http.get(f"/v1/models/{model}/report").raise_for_status().text
        return page.partition('id="scatter"')[2].partition("</figure>")[0].count("<circle")

    assert dots(owner) == 20
    assert dots(holder(keyed, "predict", owner.owner)) == dots(holder(keyed, "admin")) == 0
    task = answer(owner.http.get(f"/v1/models/{model}"))["task"]
    answer(owner.http.delete(f"/v1/tasks/{task}/rows/3?models=false"), 204)
    assert dots(owner) == 19
    answer(owner.http.delete(f"/v1/tasks/{task}"), 204)
    assert "no longer in the task" in owner.http.get(f"/v1/models/{model}/report").text


def test_a_source_that_holds_the_tasks_rows_is_named_and_gets_no_tick(site, page):
    rows = make_rows(40)
    rows = [row | {"y": "ab"[place % 2]} for place, row in enumerate(rows)]
    params = {"C": 100, "kernel_gamma": 20, "coupling": 100}
    model = train(site, add_task(site, rows), [source := add_source(site, rows=rows)], "cdv", params=params)
    page.goto(f"{site.url}/v1/models/{model}/report")
    assert page.locator("#verdict .good").count() == 0
    assert source in " ".join(page.locator("#verdict, #warnings").all_inner_texts())
