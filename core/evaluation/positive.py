"""The positive class: the one that counts as a case in figures, curves and thresholds."""

from collections.abc import Sequence

from core.data.schema import UNMATCHED, Value, listed, loose_key, match_values
from core.data.target import Target
from core.errors import InputError

_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"))


def positive_class(classes: Sequence[Value], named: Value | None) -> int | None:
    """Return the index of the `named` class. The default is 1, true or yes in such a pair, or else None."""
    if named is None:
        keys = [loose_key(value) for value in classes]
        return next((keys.index(pair[1]) for pair in _PAIRS if tuple(sorted(keys)) == pair), None)
    index = int(match_values([named], classes)[0])
    if index == UNMATCHED:
        shown = listed([repr(value) for value in classes])
        raise InputError(f"'positive' is {named!r}, and must be one of the classes: {shown}.")
    return index


def stored_positive(classes: Sequence[Value], named: Value | None) -> Value | None:
    """The positive class of a task or a model. A task may name one that its labels do not show yet."""
    if named is not None and match_values([named], classes)[0] == UNMATCHED:
        return None
    index = positive_class(classes, named)
    return None if index is None else classes[index]


def check_positive(target: Target, named: Value | None) -> None:
    """Refuse a task's `positive` if it names no class, unless the labels do not show two classes yet."""
    if named is not None and target.kind == "quantity":
        raise InputError("'positive' is for classes, and the target is a quantity.")
    if target.kind == "event" and positive_class(target.classes, named) != 1:
        raise InputError("For a time to an event, 'positive' is always true: the event by the horizon.")
    if target.width > 1:
        positive_class(target.classes, named)
