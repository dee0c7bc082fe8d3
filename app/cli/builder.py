"""Build a command from a function's signature, with an exit code for each kind of failure.

A parameter before `*` becomes an argument, and any other an option, as does each key of an `Unpack`.
The text in an `Annotated` type is its help. A first parameter for the client becomes --url and --key.
"""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import typer

from app.cli import output
from app.formats.lists import split_list
from app.platform.errors import NotFound
from core.errors import InputError
from treegraft_client import BadArgument, Client, JobError, ServiceError, Unreachable
from treegraft_client.arguments import TableOptions
from treegraft_client.connection import DEFAULT_URL, RETRY_STATUSES

Url = Annotated[str | None, f"The service's address. The default is TREEGRAFT_URL, or {DEFAULT_URL}."]
Key = Annotated[str | None, "An API key. The default is TREEGRAFT_KEY."]
AsJson = Annotated[bool, "Print the answer as JSON."]
Output = Annotated[Path | None, "The file to write, instead of standard output."]

_TABLE_HELP = "The table: CSV, JSON, Parquet, a workbook, SPSS, Stata or SAS. - reads standard input."
_PANELS = {
    **dict.fromkeys(TableOptions.__annotations__, "Reading the table"),
    **dict.fromkeys(("url", "key", "as_json"), "Service"),
}
# Other options are spelled as their parameters are, with hyphens.
_SPELLINGS = {
    "as_json": ["--json"],
    "to": ["--output", "-o"],
    "param": ["--param", "-p"],
    "models": ["--models/--keep-models"],
    "labelled": ["--labelled/--unlabelled"],
}


class Exit(IntEnum):
    FAULT = 1
    USAGE = 2
    REFUSED = 3
    NOT_FOUND = 4
    CONFLICT = 5
    DENIED = 6
    UNAVAILABLE = 7
    JOB_FAILED = 8


_EXIT_BY_STATUS = {
    **dict.fromkeys((400, 413, 415, 422), Exit.REFUSED),
    **dict.fromkeys((401, 403), Exit.DENIED),
    404: Exit.NOT_FOUND,
    409: Exit.CONFLICT,
    **dict.fromkeys(RETRY_STATUSES, Exit.UNAVAILABLE),
}
_EXIT_BY_ERROR: dict[type[Exception], Exit] = {
    BadArgument: Exit.USAGE,
    InputError: Exit.REFUSED,
    NotFound: Exit.NOT_FOUND,
    Unreachable: Exit.UNAVAILABLE,
    JobError: Exit.JOB_FAILED,
    OSError: Exit.FAULT,
}


class Command(NamedTuple):
    """With a `view`, which prints the function's result, a command takes --json. With `saves` it takes -o."""

    function: Callable[..., Any]
    view: Callable[[Any], None] | None = None
    saves: bool = False


class _Input:
    """An argument or an option. It is declared to typer, and converts what the user gives."""

    def __init__(self, name: str, annotation: Any, default: Any = None, *, is_argument: bool = False) -> None:
        kind, about = get_args(annotation) if get_origin(annotation) is Annotated else (annotation, "")
        members = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
        self.name, self.kinds = name, {get_origin(member) or member for member in members} - {NoneType}
        settings: dict[str, Any] = {
            "help": about,
            "rich_help_panel": None if is_argument else _PANELS.get(name),
        }
        if bytes in self.kinds:
            kind = Path
            settings |= {"help": about or _TABLE_HELP, "exists": True, "dir_okay": False, "allow_dash": True}
        elif Sequence in self.kinds:
            kind, default = list[str], None
            settings["metavar"] = "A,B"
        elif self.kinds == {Mapping}:
            kind, settings["metavar"] = str, "JSON"  # which the service parses
        elif self.kinds not in ({bool}, {int}, {float}, {Literal}, {Path}, {list}):
            kind = str
        declare = typer.Argument if is_argument else typer.Option
        declared = Annotated[kind, declare(*_SPELLINGS.get(name, ()), **settings)]  # type: ignore[valid-type]
        self.parameter = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=declared
        )

    def convert(self, given: Any) -> Any:
        if bytes in self.kinds:
            return typer.get_binary_stream("stdin").read() if str(given) == "-" else given.read_bytes()
        if Sequence not in self.kinds:
            return given
        if Mapping in self.kinds and any(text.lstrip().startswith(("{", "[")) for text in given):
            if len(given) > 1:
                raise BadArgument(f"With JSON, give --{self.name.replace('_', '-')} only once.")
            return given[0]
        # An object, such as a source with its mapping, is one item.
        lists = ([one] if isinstance(one := from_json(text), dict) else split_list(text) for text in given)
        return [item for items in lists for item in items]


def from_json(text: str) -> Any:
    """Parse JSON, and leave any other text as it is."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def add_commands(cli: typer.Typer, commands: Mapping[str, Command], panel: str | None = None) -> typer.Typer:
    for name, command in commands.items():
        summary = inspect.cleandoc(command.function.__doc__ or "").partition("\n\n")[0]
        cli.command(name, help=summary, rich_help_panel=panel)(_build(command))
    return cli


def _build(command: Command) -> Callable[..., None]:
    own = inspect.signature(command.function).parameters
    client_name = next((name for name in ("self", "client") if name in own), None)
    inputs: list[_Input] = []
    for name, one in own.items():
        if one.kind is one.VAR_KEYWORD:
            inputs += [_Input(*field) for field in get_args(one.annotation)[0].__annotations__.items()]
        elif name != client_name:
            inputs.append(_Input(name, one.annotation, one.default, is_argument=one.kind != one.KEYWORD_ONLY))
    added = [_Input("url", Url), _Input("key", Key)] if client_name else []
    added += [_Input("as_json", AsJson, False)] if command.view and "as_json" not in own else []
    added += [_Input("to", Output)] if command.saves else []

    def run(**given: Any) -> None:
        with _exit_codes():
            _refuse_to_overwrite_inputs([*inputs, *added], given)
            values = {one.name: one.convert(given[one.name]) for one in inputs if given[one.name] is not None}
            if client_name:
                values[client_name] = Client(given["url"], given["key"])
            answer = command.function(**values)
            if command.saves:
                output.save(given["to"], answer)
            elif command.view:
                output.show(answer, command.view, given["as_json"])

    parameters = [one.parameter for one in (*inputs, *added)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _refuse_to_overwrite_inputs(inputs: list[_Input], given: dict[str, Any]) -> None:
    files = [(one.kinds, given[one.name]) for one in inputs if isinstance(given[one.name], Path)]
    read = [path for kinds, path in files if bytes in kinds and path.exists()]
    for kinds, path in files:
        if Path in kinds and path.exists() and any(map(path.samefile, read)):
            raise BadArgument(f"Writing {path} would overwrite the table.")


@contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # as under `| head`, which typer ends quietly
    except ServiceError as error:
        output.remark("Error", error.detail)
        raise typer.Exit(_EXIT_BY_STATUS.get(error.status, Exit.FAULT)) from None
    except tuple(_EXIT_BY_ERROR) as error:
        output.remark("Error", str(error))
        code = next(code for kind, code in _EXIT_BY_ERROR.items() if isinstance(error, kind))
        raise typer.Exit(code) from None
