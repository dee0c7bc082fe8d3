"""Reading the public data sets, as the service would read them."""

from collections.abc import Sequence
from pathlib import Path

from app.formats.options import TableOptions
from app.formats.tables import read_groups, read_training
from app.platform.limits import Limits
from core.data.rows import Rows


def read_domains(folder: Path, name: str) -> dict[str, Rows]:
    """FOLDER/domains/NAME.csv.gz, by its `domain` column. Each domain has its own categories and classes."""
    data = (folder / "domains" / f"{name}.csv.gz").read_bytes()
    tables = read_groups(data, "label", "domain", TableOptions(), Limits())
    return {domain: table.rows for domain, table in tables.items()}


def read_uci(folder: Path, name: str, categorical: Sequence[str] = ()) -> Rows:
    """FOLDER/uci/NAME.csv.gz. The numbers in the `categorical` columns are codes."""
    data = (folder / "uci" / f"{name}.csv.gz").read_bytes()
    return read_training(data, "label", TableOptions(categorical=list(categorical)), Limits()).rows
