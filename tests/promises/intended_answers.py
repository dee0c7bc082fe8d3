"""How a recorded answer reads today. Each change here has its entry in CHANGELOG.md."""

from app.formats.warnings import sentence
from core.notice import notice

_SUGGESTED = sentence(notice("suggested_labels", suggested=12, labelled=32))


def as_of_today(path, answer):
    if answer.get("format") == "treegraft/1":
        return answer | {"format": "treegraft/2"}
    if path.endswith(("/predict", "/explain", "/drift")):
        # These warnings are about the request, and were never stored.
        return {key: value for key, value in answer.items() if key != "warnings"}
    if "warnings" in answer:
        warnings = [
            _SUGGESTED if "12 of the 32 labelled rows" in text else text for text in answer["warnings"]
        ]
        return answer | {"warnings": warnings}
    return answer
