"""Match the names and labels that an exporter rewrote, as in `body_mass__kg_` for `body mass (kg)`."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from core.data.schema import UNMATCHED, Value, loose_key, match_names, match_values

_PLAIN = re.compile(r"[\w.]+")  # what exporters leave
_MARK = re.compile(r"[\W_]")
_TRUTHS = {"0": "false", "1": "true", "false": "0", "true": "1"}


def restore_names(names: Sequence[str], originals: Sequence[str]) -> dict[int, str]:
    """By position, the original of each name that has no equal among them and fits only one."""
    found = match_names(names, originals).tolist()
    for fits in (_rewritings, lambda text: (words_of(text),)):
        _pair(names, originals, found, fits)
    exact = match_names(names, originals)
    return {place: originals[index] for place, index in enumerate(found) if index != exact[place]}


def restore_values(values: Sequence[Value], originals: Sequence[Value]) -> tuple[Value, ...] | None:
    """The classes or categories as their originals, if any was rewritten. 0 and 1 may be false and true."""
    exact = match_values(values, originals).tolist()
    if UNMATCHED not in exact:
        return None
    texts, known, found = [loose_key(v) for v in values], [loose_key(v) for v in originals], exact.copy()
    if set(texts) in ({"0", "1"}, {"false", "true"}) and known and set(known) <= {_TRUTHS[t] for t in texts}:
        return tuple(text == "1" if text.isdigit() else int(text == "true") for text in texts)
    _pair(texts, known, found, _rewritings)
    restored = (v if new == old else originals[new] for v, old, new in zip(values, exact, found, strict=True))
    return None if found == exact else tuple(restored)


@lru_cache(maxsize=1 << 14)
def words_of(text: str) -> str:
    """The text without its punctuation."""
    return " ".join(_MARK.sub(" ", text.casefold()).split())


@lru_cache(maxsize=1 << 14)
def _rewritings(text: str) -> tuple[str, ...]:
    """Every mark as an underscore. R puts an X, and ONNX an underscore, before a name that needs a letter."""
    plain = _MARK.sub("_", text.casefold())
    return (plain,) if plain[:1].isalpha() else (plain, "x" + plain, "_" + plain)


def _pair(
    texts: Sequence[str], originals: Sequence[str], found: list[int], fits: Callable[[str], tuple[str, ...]]
) -> None:
    """Fill in `found` where a plain text and an original, both still unmatched, fit only each other."""
    taken, owners = set(found), dict[str, int]()
    for index, original in enumerate(originals):
        for key in () if index in taken else fits(original):
            owners[key] = UNMATCHED if key in owners else index
    owners.pop("", None)
    claims = {
        place: owners.get(fits(text)[0], UNMATCHED)
        for place, text in enumerate(texts)
        if found[place] == UNMATCHED and _PLAIN.fullmatch(text)
    }
    counts = Counter(claims.values())
    for place, index in claims.items():
        if counts[index] == 1:
            found[place] = index
