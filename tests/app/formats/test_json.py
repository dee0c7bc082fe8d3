import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.formats.json import parse_json
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_numbers_must_be_finite(number):
    with pytest.raises(InputError, match=r"line 2.*Send null"):
        parse_json(f'{{"é":\n{number}}}'.encode(), Limits())


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'"\\ud800"', b"[1,]"])
def test_what_is_not_json(body):
    with pytest.raises(InputError, match="not valid"):
        parse_json(body, Limits())


def depth(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0


TEXT = st.text('[]{}"\\a', max_size=5)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=10))
def test_nesting_is_counted_outside_strings(value):
    value = [[value]]
    body = json.dumps(value).encode()
    assert parse_json(body, Limits(max_nesting=depth(value))) == value
    with pytest.raises(TooLarge, match="TREEGRAFT_MAX_NESTING"):
        parse_json(body, Limits(max_nesting=depth(value) - 1))
