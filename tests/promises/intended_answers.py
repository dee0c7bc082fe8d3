"""How a recorded answer reads today. Each change here has its entry in CHANGELOG.md."""

import json

from app.formats.warnings import sentence
from core.notice import notice
from core.numerics.figures import figure, signed

_SUGGESTED = sentence(notice("suggested_labels", suggested=12, labelled=32))


def as_of_today(path, answer):
    if answer.get("format") == "treegraft/1":
        return answer | {"format": "treegraft/2"}
    if path == "/v1/tasks/clinic/rows":
        return answer | {"items": list(map(_before_units, answer["items"]))}
    if path == "/v1/models/amounts/explain":  # The threshold is 43.79999924, so 43.8 goes right.
        text = json.dumps(answer, ensure_ascii=False)
        answer = json.loads(text.replace("43.8 < age", "43.8 ≤ age").replace("age ≤ 43.8", "age < 43.8"))
    if path.endswith(("/predict", "/explain", "/drift")):
        # These warnings are about the request, and were never stored.
        return {key: value for key, value in answer.items() if key != "warnings"}
    if (answer.get("evidence") or {}).get("gain") and len(answer["classes"]) == 2:
        answer = answer | {"evidence": _with_usual_brier(answer["evidence"])}
    if "warnings" in answer:
        warnings = [
            _SUGGESTED if "12 of the 32 labelled rows" in text else text for text in answer["warnings"]
        ]
        return answer | {"warnings": warnings}
    return answer


def _before_units(row):
    dose = row["values"]["dose"]
    return row | {"values": row["values"] | {"dose": dose and round(dose * 1000, 6)}}


def _with_usual_brier(evidence):
    halved = {"gain": {end: value / 2 for end, value in evidence["gain"].items()}}
    for name in ("model", "target_only", "sources_alone"):
        halved[name] = evidence[name] and evidence[name] | {"brier": evidence[name]["brier"] / 2}

    def phrases(of):
        yield f"was {figure(of['model']['brier'])}"
        yield f"against {figure(of['target_only']['brier'])}"
        yield f"{signed(of['gain']['low'])} to {signed(of['gain']['high'])}"

    summary = evidence["summary"]
    for before, after in zip(phrases(evidence), phrases(halved), strict=True):
        summary = summary.replace(before, after)
    return evidence | halved | {"summary": summary}
