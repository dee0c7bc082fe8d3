"""The plan: how the tables of a task, a source or a model are read."""

from typing import Any

from pydantic import BaseModel, Field, model_validator

from app.formats.options import Scalar, TableOptions
from core.data.schema import name_key


class Findings(BaseModel):
    """What the stored rows showed, by column. Each column's type and range are in its `Feature`."""

    separator: str | None = None
    decimals: dict[str, str] = {}  # These hold for files with that separator.
    date_orders: dict[str, str] = {}
    symbols: dict[str, str] | None = None  # Such as % or mg. None if they were never recorded.
    inferred: dict[str, str] = {}  # `decimal` and `date_order`, where the table as a whole showed them.
    gaps: dict[str, float] = {}  # The share of missing values, where there are any.
    distinct: dict[str, int] = {}  # How many different values the range was measured on.
    least: dict[str, float] = {}  # The least value above zero, where the range starts at zero.
    elsewhere: dict[str, tuple[float, float]] = {}  # For a model: the range that its sources have.
    follow_up: float = 0  # The longest time to an event, to one digit.
    left_out: list[str] = []  # Columns that were recognised as ids.
    exact_codes: bool = True  # Whether a code such as 345.10 kept its final zero.


class Plan(TableOptions):
    """The caller's options, and what was inferred from the first table."""

    positive: Scalar | None = None  # A task's positive class. It does not affect reading.
    horizon: float | None = None  # A task's horizon, for a time to an event.
    findings: Findings = Findings()
    requested: dict[str, Any] = Field(default={}, exclude=True)  # The options sent with this request.

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Earlier releases stored what they had inferred among the options, and 0.1.0 stored no findings."""
        findings = stored.get("findings", {"guessed": ["date_order"], "exact_codes": False})
        if not isinstance(findings, dict) or "guessed" not in findings:
            return stored
        inferred = {option: stored[option] for option in findings["guessed"] if stored.get(option)}
        return stored | dict.fromkeys(inferred) | {"findings": findings | {"inferred": inferred}}

    @classmethod
    def of(cls, options: TableOptions) -> "Plan":
        return options if isinstance(options, Plan) else cls(findings=Findings()).replaced_by(options)

    def replaced_by(self, options: TableOptions) -> "Plan":
        """Return the plan to store: each option that is given replaces the stored one."""
        given = {name: getattr(options, name) for name in TableOptions.model_fields}
        given = {name: value for name, value in given.items() if value is not None}
        return self.model_copy(update=given | {"requested": given}) if given else self

    def with_request(self, options: TableOptions) -> "Plan":
        """Return the plan for one request, whose options are merged with the stored ones column by column."""
        plan, merged = self.replaced_by(options), dict[str, Any]()
        for name, given in plan.requested.items():
            if (stored := getattr(self, name)) is None:
                continue
            if type(stored) is not type(given):  # Both forms of `missing_values` apply: see `rules_for`.
                merged[name] = stored
            elif name in ("categorical", "ignore", "dates"):
                merged[name] = [*stored, *given]
            elif isinstance(given, dict) and name != "label_map":  # The request's entries come last, and win.
                merged[name] = {key: value for key, value in stored.items() if key not in given} | given
        return plan.model_copy(update=merged) if merged else plan

    def with_findings_of(self, other: "Plan") -> "Plan":
        """Keep what added rows showed, without the options that came with them."""
        dates = [name for name in other.dates or () if name not in other.requested.get("dates", ())]
        dates = list(dict.fromkeys([*(self.dates or ()), *dates]))
        return self.model_copy(update={"findings": other.findings, "dates": dates or None})

    def for_stored_form(self) -> "Plan":
        """Return the plan for rows that already have the stored names and units, as a source's inputs do."""
        converted = set(map(name_key, self.units or ()))
        converted |= {name_key(new) for old, new in (self.rename or {}).items() if name_key(old) in converted}
        symbols = self.findings.symbols
        kept = symbols and {name: mark for name, mark in symbols.items() if name_key(name) not in converted}
        dates = [(self.rename or {}).get(name, name) for name in self.dates or ()]
        return Plan(dates=dates or None, findings=Findings(symbols=kept, least=self.findings.least))

    def with_findings(self, **findings: Any) -> "Plan":
        return self.model_copy(update={"findings": self.findings.model_copy(update=findings)})


def without_findings(details: dict[str, Any]) -> dict[str, Any]:
    """Return stored details as the API shows them, with only the `options` that a request could give."""
    options = {name: value for name, value in details["options"].items() if name != "findings"}
    return details | {"options": options}
