"""How each of the service's answers is shown to a person."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from app.cli.output import details, listing, remark, say, table, text, warn
from treegraft_client.answers import Json

_TASK = "name rows labelled label target horizon classes"
_FIGURES = "accuracy auc concordance brier log_loss rmse mae r2 level coverage width"
_HELD_OUT = ("brier", "auc", "concordance", "accuracy", "rmse", "mae", "r2")
_CALIBRATION = {
    "observed_expected": "Observed / expected",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
}
_DIFFERENCES = {
    "accuracy_difference": "Lead in accuracy",
    "auc_difference": "Lead in AUC",
    "brier_difference": "Difference in Brier score, where less is better",
    "rmse_difference": "Difference in RMSE, where less is better",
    "mae_difference": "Difference in MAE, where less is better",
}

identity = partial(details, keys="owner role key")
audit = partial(listing, keys="at actor key action kind name details")
keys = partial(listing, keys="id owner role created_at revoked_at")
sharing = partial(details, keys="use rows model")
tasks = partial(listing, keys=_TASK)
models = partial(listing, keys="name version aliases task method target horizon classes verdict")
alias = partial(details, keys="name alias version")
policy = partial(details, keys="name task owners retrain_after new_labels alias keep suspended")
new_webhook = partial(details, keys="id url events secret")
webhooks = partial(listing, keys="id url events state pending last_error")


def sources(found: Json | list[Json]) -> None:
    listed = found if isinstance(found, list) else [found | {"warnings": []}]  # `show` prints those of one
    surrogate = "surrogate" if any(one["surrogate"] for one in listed) else ""
    listing(listed, f"name version aliases data rows trees target classes tags owner {surrogate}")
    warn(f"{one['name']}: {warning}" for one in listed for warning in one.get("warnings", ()))


def source(found: Json) -> None:
    details(
        found, "name version aliases description tags data rows kind checked surrogate trees target classes"
    )
    _features(found["features"])


def withdrawal(found: Json) -> None:
    erased = ", ".join(f"{found['name']}@{version}" for version in found["versions"])
    say(f"The rows of {erased or found['name']} are erased.")
    if found["models"]:
        deleted = found["models_deleted"]
        say("These models were deleted:" if deleted else "These may contain some; --models deletes them:")
        listing(found["models"], "name version owner")
    warn(f"The job {job} was using the rows, and has failed." for job in found["jobs"])


def task_summary(found: Json) -> None:
    tasks([found])


def task(found: Json) -> None:
    details(found, _TASK)
    _features(found["features"])


def outcome_keys(rows: list[Json]) -> list[str]:
    return ["id", "label", "time"] if rows and "time" in rows[0] else ["id", "label"]


def rows(found: list[Json]) -> None:
    own, features = outcome_keys(found), found[0]["values"] if found else ()
    table([*own, *features], ([*map(row.get, own), *row["values"].values()] for row in found))


def scores(found: Json) -> None:
    scored = [one | one["performance"] for one in found["sources"]]
    listing(scored, "name version basis similarity weight auc brier rmse")
    say()
    say(
        f"Decision: {found['decision']}. The best source leads the mean by {found['margin']:.3f}, "
        f"and theta is {found['theta']:g}."
    )
    warn(f"{_reference(one)}: {warning}" for one in scored for warning in one["warnings"])
    _skipped(found["skipped"])


def jobs(found: Json | list[Json]) -> None:
    listed = found if isinstance(found, list) else [found]
    listing(list(map(_flat_job, listed)), "id state progress model method created_at")


def job(found: Json) -> None:
    details(_flat_job(found), " ".join(found))


def model(found: Json) -> None:
    evidence, solver = found["evidence"], "solver" if found["solver"] else ""
    shown = "name version aliases task method params target horizon classes positive verdict evidence"
    details(found | {"evidence": evidence and evidence["summary"]}, f"{shown} {solver}")
    say()
    weights = [[_reference(one), one["weight"]] for one in found["sources"]]
    table(["source", "weight"], [*weights, ["(the task's rows)", found["target_weight"]]])
    if evidence and evidence["model"]:
        scored = [key for key in ("model", "target_only", "sources_alone") if evidence.get(key)]
        figures = [key for key in _HELD_OUT if key in evidence["model"]]
        say()
        table(["held out", *figures], ([key, *map(evidence[key].get, figures)] for key in scored))
        for rival, key in (("target_only", "gain"), ("sources_alone", "gain_over_sources")):
            _estimate(f"Gain over {rival}", evidence[key], "+.3g", evidence["confidence"])
    _skipped(found["skipped"])


def sites(found: list[Json]) -> None:
    if found:
        listing(found, " ".join(found[0]))
    else:
        warn(["There are none: the model's task has no `site`, or the model was not evaluated."])


def suggestions(found: Json) -> None:
    for row_id in found["ids"]:
        say(str(row_id))


def drift(found: Json) -> None:
    columns = sorted(found["features"], key=lambda column: column["p_value"])
    listing(columns, "name change p_value distance out_of_range missing unseen")
    say()
    say(f"Drifted: {text(found['drifted'])}" if found["drifted"] else "No drift was found.")
    for site in found.get("sites", ()):
        if site["drifted"]:
            say(f"Drifted at {text(site['site'])}: {text(site['drifted'])}")


def evaluation(found: Json) -> None:
    others = [*filter(None, [found.get("against")]), *found.get("beside", ())]
    shared = {key: found[key] for key in ("rows", "cases", "censored", "horizon", "level") if key in found}
    listing(
        [shared | one for one in (found, *others)], f"model version rows cases censored horizon {_FIGURES}"
    )
    say()
    if interval := found.get("auc_interval"):
        _estimate("AUC", interval | {"estimate": found["auc"]})
    for key, title in _CALIBRATION.items():
        _estimate(title, (found["calibration"] or {}).get(key))
    if found.get("by_class"):
        say()
        listing(found["by_class"], "label rows precision recall average_precision")
    if found.get("groups"):
        say()
        listing(found["groups"], "value rows observed predicted auc concordance brier rmse mae")
    if "operating_point" in found:
        say()
        say(_expected_rates(found["operating_point"]))
    for other in others:
        say()
        say(f"Against {other['model']}:")
        for key, title in _DIFFERENCES.items():
            _estimate(title, other.get(key), "+.3f")


def _expected_rates(point: Json) -> str:
    if point["sensitivity"] is None:
        return f"The threshold is {point['threshold']:.4g}. Its sensitivity and specificity are unknown."
    rates = (
        f"a {name} of {point[name]['estimate']:.2f} ({point[name]['low']:.2f} to {point[name]['high']:.2f})"
        for name in ("sensitivity", "specificity")
    )
    return f"At the threshold {point['threshold']:.4g}, expect {' and '.join(rates)}."


def _estimate(title: str, figure: Json | None, spec: str = ".3f", confidence: float = 0.95) -> None:
    if figure:
        estimate, low, high = (format(figure[key], spec) for key in ("estimate", "low", "high"))
        say(f"{title}: {estimate} ({confidence:.0%} interval {low} to {high})")


def _features(features: Iterable[Json]) -> None:
    def values(feature: Json) -> Any:
        ends = [feature[end] for end in ("min", "max") if end in feature]
        return feature.get("categories") or " to ".join(f"{end:.10g}" for end in ends) or None

    say()
    table(["feature", "type", "values"], ([one["name"], one["type"], values(one)] for one in features))


def _skipped(skipped: Iterable[Json]) -> None:
    for one in skipped:
        remark("Skipped", f"{_reference(one)}: {one['reason']}")


def _reference(version: Json) -> str:
    return f"{version['name']}@{version['version']}"


def _flat_job(found: Json) -> Json:
    return found | {"model": _reference(found["model"]), "progress": f"{found['progress']:.0%}"}
