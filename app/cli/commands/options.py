"""Arguments and options that several commands take."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer
from typer import Argument, Option

from app.cli.commands import output
from app.formats.lists import split_list

if TYPE_CHECKING:
    from treegraft_client import Client

Answer = TypeVar("Answer")

_FILE: dict[str, Any] = {"exists": True, "dir_okay": False, "allow_dash": True, "show_default": False}
_FORMATS = "CSV, JSON, Parquet, a workbook, SPSS, Stata or SAS; - reads standard input"

Name = Annotated[str, Argument(help="Letters, digits, '.', '_' and '-'.")]
Force = Annotated[bool, Option("--force", help="Delete it even if an alias points at it.")]
DeleteModels = Annotated[
    bool | None,
    Option("--models/--keep-models", help="Delete or keep the models that may contain what is erased."),
]
Reference = Annotated[str, Argument(help="NAME for the latest version, NAME@3 or NAME@ALIAS.")]
Data = Annotated[Path, Argument(help=f"The table: {_FORMATS}.", **_FILE)]
OptionalData = Annotated[Path | None, Argument(help=f"The table: {_FORMATS}.", **_FILE)]
ModelFile = Annotated[
    Path | None,
    Option(help="A model document, or a skops, ONNX, PMML, XGBoost, LightGBM or CatBoost file.", **_FILE),
]
Label = Annotated[str | None, Option(help="The table's column of labels.")]
Target = Annotated[
    Literal["classes", "quantity"] | None,
    Option(help="quantity, if the label is a number to be estimated.", show_default=False),
]
Learner = Annotated[Literal["tree", "forest"], Option(help="What to fit.")]
Output = Annotated[
    Path | None,
    Option("--output", "-o", dir_okay=False, help="The file to write, in place of standard output."),
]


def names_option(help: str, panel: str | None = None) -> Any:
    return Option(help=help, metavar="A,B", rich_help_panel=panel)


Prediction = Annotated[
    str | None, Option(help="The table's column of another model's predictions, to fit a surrogate to.")
]
SourceClasses = Annotated[
    list[str] | None, names_option("Names for a model's classes 0, 1 and so on, or the classes of a column.")
]


def read(path: Path) -> bytes:
    return typer.get_binary_stream("stdin").read() if str(path) == "-" else path.read_bytes()


def check_output(data: Path, to: Path | None, option: str = "--output") -> None:
    if to is not None and to.exists() and data.exists() and to.samefile(data):
        raise typer.BadParameter("it would overwrite the table.", param_hint=option)


def names(given: list[str] | None) -> list[str] | None:
    """An option that is repeated, or has commas."""
    return [item for text in given for item in split_list(text)] if given else None


@dataclass
class Service:
    """The options that say which service to call."""

    url: Annotated[
        str, Option(envvar="TREEGRAFT_URL", help="The service's address.", rich_help_panel="Service")
    ] = "http://127.0.0.1:8000"
    key: Annotated[
        str | None, Option(envvar="TREEGRAFT_KEY", help="A bearer key.", rich_help_panel="Service")
    ] = None

    @property
    def client(self) -> "Client":
        from treegraft_client import Client

        return Client(self.url, self.key)


@dataclass
class Answering(Service):
    """The options of a command that has an answer to print."""

    as_json: Annotated[
        bool, Option("--json", help="Print the answer as JSON.", rich_help_panel="Service")
    ] = False

    def show(self, answer: Answer, for_people: Callable[[Answer], None]) -> None:
        if self.as_json:
            output.write(None, output.as_json(answer, indent=2))
            return
        for_people(answer)
        if isinstance(answer, dict):
            output.warn(answer.get("warnings", ()))


_SELECTION = "Sources (all of them, unless some are named or tagged)"


@dataclass
class Selection:
    """The options that select sources."""

    sources: Annotated[list[str] | None, names_option("Use these.", _SELECTION)] = None
    tags: Annotated[list[str] | None, names_option("Use those with any of these tags.", _SELECTION)] = None
    exclude: Annotated[list[str] | None, names_option("Leave these out.", _SELECTION)] = None
    mapping: Annotated[
        list[str] | None,
        Option(
            help='Use and map a source: {"name": "bern", "rename": {"Alter": "age"}}. Repeatable.',
            metavar="JSON|FILE",
            rich_help_panel=_SELECTION,
        ),
    ] = None

    def given(self) -> dict[str, Any]:
        sources: list[Any] | None = names(self.sources)
        for text in self.mapping or ():
            try:
                entry = json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text).read_bytes())
            except (OSError, ValueError) as error:
                raise typer.BadParameter(
                    f"it is no JSON, or file of JSON: {error}", param_hint="--mapping"
                ) from None
            sources = [*(sources or ()), *(entry if isinstance(entry, list) else [entry])]
        return {"sources": sources, "tags": names(self.tags), "exclude": names(self.exclude)}


_TABLE = "Reading the table"


def _table_option(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel=_TABLE)


@dataclass
class Reading:
    """The options for reading a table. The service takes them as it does the fields of a form."""

    categorical: Annotated[list[str] | None, names_option("Columns whose numbers are codes.", _TABLE)] = None
    ignore: Annotated[list[str] | None, names_option("Columns to leave out, such as ids.", _TABLE)] = None
    id: Annotated[str | None, _table_option("The column that identifies rows.", "COLUMN")] = None
    group: Annotated[str | None, _table_option("Rows that share it are held out together.", "COLUMN")] = None
    site: Annotated[str | None, _table_option("Names each row's site, in a task of many.", "COLUMN")] = None
    columns: Annotated[
        list[str] | None, names_option("Names for columns that have none, or for a model's inputs.", _TABLE)
    ] = None
    rename: Annotated[str | None, _table_option('Such as {"Alter": "age"}.', "JSON")] = None
    label_map: Annotated[str | None, _table_option('Such as {"0": "healthy"}.', "JSON")] = None
    value_map: Annotated[str | None, _table_option('Such as {"sex": {"1": "male"}}.', "JSON")] = None
    missing_values: Annotated[list[str] | None, names_option("Such as -999,-1; JSON by column.", _TABLE)] = (
        None
    )
    units: Annotated[str | None, _table_option('Such as {"chol": {"times": 38.67}}.', "JSON")] = None
    decimal: Annotated[Literal[".", ","] | None, _table_option("The decimal mark, if it is in doubt.")] = None
    date_order: Annotated[Literal["dmy", "mdy"] | None, _table_option("The order, if it is in doubt.")] = None
    dates: Annotated[list[str] | None, names_option("Columns of dates written as 20240131.", _TABLE)] = None
    sheet: Annotated[str | None, _table_option("The worksheet, in a workbook that has several.")] = None
    encoding: Annotated[str | None, _table_option("The code page of a file that is not Unicode.")] = None
    extrapolate: Annotated[
        bool,
        Option("--extrapolate", help="Accept values that look like another unit.", rich_help_panel=_TABLE),
    ] = False

    def given(self, **more: Any) -> dict[str, Any]:
        flags = {
            key: names(value) if isinstance(value, list) else value
            for key, value in vars(self).items()
            if value
        }
        missing = self.missing_values or []
        if any(text.lstrip().startswith(("{", "[")) for text in missing):
            if len(missing) > 1:
                raise typer.BadParameter("JSON must hold all of them.", param_hint="--missing-values")
            flags["missing_values"] = missing[0]
        return flags | more
