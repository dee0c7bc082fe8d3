"""Decide which texts an ONNX graph can read as categories, given that it can only look up text and sort it.

The service ignores letter case, spaces and the form of a number, so a known value has endless spellings. The
graph lists the usual ones. Other text is a new category if no spelling of a known value has the same prefix.
The texts with a given prefix form a range in sorted order, so a list of bounds tells the two apart.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from core.data.schema import Value, is_numeric, loose_key, number_key

_MOST_PREFIXES = 5000  # the shortest are kept, which leaves more texts in doubt and none misread
_ASCII = [chr(code) for code in range(1, 128)]  # all other characters sort after the last
_NUMBER_LIKE = re.compile(r"[-+.0-9eE]*")


class Spellings(NamedTuple):
    listed: list[str]
    bounds: list[str]  # An unlisted text may be a known value if an odd number of these sort at or before it.


def find_spellings(known: Sequence[Value]) -> Spellings:
    written = {text for value in known for text in (str(value), number_key(value))}
    written |= {unicodedata.normalize("NFD", text) for text in written}
    prefixes = sorted(
        {prefix for text in written for prefix in _prefixes(f"{text} ")}, key=lambda s: (len(s), s)
    )
    following: dict[str, set[str]] = defaultdict(set, {"": {"+"}})  # a leading plus sign is ignored
    loose = [f"{loose_key(value)}." for value in known]  # a final full stop is ignored too
    for key in {_fold(text) for text in (*written, *loose)}:
        for prefix in _prefixes(key):
            following[prefix].add(key[len(prefix) : len(prefix) + 1])
    numbers = {prefix for text in written if is_numeric(text) for prefix in _prefixes(_significant(text))}

    listed, in_doubt = {spelling for text in written for spelling in _usual(text)}, {}
    for prefix in prefixes[:_MOST_PREFIXES]:
        expected = following[_fold(prefix)]
        for character in _ASCII:
            text = prefix + character
            may_be_number = _NUMBER_LIKE.fullmatch(text) and _significant(text).rstrip("0") in numbers
            fits = character.lower() in expected or bool(may_be_number)
            in_doubt[text] = fits or not "!" <= character <= "~"
            if fits:
                listed.add(text)
    in_doubt |= dict.fromkeys(prefixes[:_MOST_PREFIXES], True)
    bounds = [next(texts) for _, texts in groupby(sorted(in_doubt), in_doubt.__getitem__)]
    return Spellings(sorted(listed | {""}), bounds)


def _usual(text: str) -> Iterator[str]:
    cases = (text, text.lower(), text.upper(), text.capitalize(), text.title())
    for case in (*cases, *([str(float(text))] if is_numeric(text) else ())):
        yield from (case, f" {case}", f"{case} ", unicodedata.normalize("NFD", case))


def _prefixes(text: str) -> Iterator[str]:
    """Yield each prefix, from the empty one up to the first character that is not printable ASCII."""
    return (text[:end] for end in range(len(re.split(r"[^ -~]", text, maxsplit=1)[0]) + 1))


def _fold(text: str) -> str:
    """Like `loose_key`, but so that a prefix of a text gives a prefix of its result."""
    return re.sub(r"\s+", " ", unicodedata.normalize("NFD", text.casefold())).lstrip()


def _significant(number: str) -> str:
    return re.sub(r"[eE].*|\D", "", number).lstrip("0")
