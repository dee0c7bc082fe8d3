"""The client's public names and signatures, and which changes to them would break a program."""

import dis
import inspect
import typing

import treegraft_client
from treegraft_client import answers, sklearn

_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_ANY_NUMBER = ("VAR_POSITIONAL", "VAR_KEYWORD")
# A key of an `Unpack` that is left out is not sent, and the check of the API covers the service's defaults.
_SERVICE_DEFAULT = "the service's"
# Only some versions of scikit-learn give their estimators this base.
_NOT_PROMISED = " is a ReprHTMLMixin"


def describe_client():
    public = {name: getattr(treegraft_client, name) for name in treegraft_client.__all__}
    for module in (answers, sklearn):
        public |= {
            f"{module.__name__.rpartition('.')[2]}.{name}": thing
            for name, thing in vars(module).items()
            if _is_public(name) and inspect.isclass(thing) and thing.__module__ == module.__name__
        }
    return describe(public)


def describe(public):
    """For each name, its parameters as [name, kind, default], or None if it is not called."""
    found = {}
    for name, thing in public.items():
        if not inspect.isclass(thing):
            found[name] = _parameters(thing)
            continue
        own = [
            base for base in thing.__mro__ if base.__module__.split(".")[0] == thing.__module__.split(".")[0]
        ]
        found |= {f"{name} is a {base.__name__}": None for base in thing.__mro__ if _is_public(base.__name__)}
        for base in reversed(own):
            members = dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
            for function in filter(inspect.isfunction, vars(base).values()):
                members |= dict.fromkeys(_assigned(function) - members.keys())
            found |= {
                f"{name}.{key}": _parameters(member)
                for key, member in members.items()
                if _is_public(key) or (key.endswith("__") and inspect.isfunction(member))
            }
    return found


def _is_public(name):
    return not name.startswith("_")


def _assigned(function):
    """The attributes that a method sets."""
    return {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_ATTR"}


def _parameters(thing):
    if not inspect.isfunction(thing):
        return None
    found = []
    for one in inspect.signature(thing).parameters.values():
        found.append([one.name, one.kind.name, None if one.default is one.empty else repr(one.default)])
        if typing.get_origin(one.annotation) is typing.Unpack:
            (options,) = typing.get_args(one.annotation)
            found += [[name, "KEYWORD_ONLY", _SERVICE_DEFAULT] for name in options.__annotations__]
    return found


def breaking_changes(old, new):
    found = []
    for name, parameters in old.items():
        if name.endswith(_NOT_PROMISED):
            continue
        if name not in new or (parameters is None) != (new[name] is None):
            found.append(f"{name}: gone")
        elif parameters is not None:
            found += [f"{name}: {change}" for change in _changed_parameters(parameters, new[name])]
    return found


def _changed_parameters(old, new):
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if name not in now:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = now.pop(name)
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD") or (kind in _BY_POSITION and new_place != place):
            yield f"{name} has moved"
        if default is not None and new_default not in (default, _SERVICE_DEFAULT):
            yield f"{name} has another default"
    for name, (_, kind, default) in now.items():
        if default is None and kind not in _ANY_NUMBER:
            yield f"{name} is now required"
