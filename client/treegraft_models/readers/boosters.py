"""What the readers of XGBoost, LightGBM, CatBoost and scikit-learn's trees share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from treegraft_models.columns import Column, inputs_of, raw_columns
from treegraft_models.documents import PROBABILITY_LINKS, Cell, Model, Note, Score, write_model
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.steps import encode, pandas_category


class Booster(ABC):
    """A parsed model. It may stand alone, or take the columns that a pipeline gives it."""

    width: int
    names: Sequence[str] | None
    link: str
    classes: Sequence[Cell] = ()
    notes: Sequence[Note] = ()

    @abstractmethod
    def score(self, columns: list[Column]) -> Score:
        """Its score on these columns, before the link."""

    def model(self, names: Sequence[str] | None = None) -> Model:
        """The booster alone. Inputs that have no names are called x0, x1 and so on."""
        names = names or self.names or [f"x{place}" for place in range(self.width)]
        if len(names) != self.width:
            raise ValueError(f"{len(names)} names for {self.width} features")
        columns = raw_columns(names, self.names)
        score = self.score(columns).linked(self.link)
        if self.link == "logistic" and len(score.base) > 1:
            self.notes = [*self.notes, ("one_against_rest", {})]
        fits = self.link in PROBABILITY_LINKS and len(self.classes) == max(len(score.base), 2)
        return write_model(inputs_of(columns), self.classes if fits else None, [score], self.notes)


def link_of(objective: str, links: dict[str, str]) -> str:
    if objective not in links:
        raise unreadable("the objective", objective, f"These can be: {', '.join(links)}.")
    return links[objective]


def by_code(column: Column, categories: Iterable[Cell], other: Cell) -> Column:
    """A pandas category, as the positions that the booster splits on."""
    table = {category: code for code, category in enumerate(categories)}
    return encode(pandas_category(column, table), table, other, None)


def set_bits(words: Any) -> frozenset[int]:
    """The category codes in a bitset of 32-bit words."""
    bits = np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little")
    return frozenset(np.flatnonzero(bits).tolist())


def at(items: Sequence[Any], index: int) -> Any:
    """Look up an index from the file. Unlike in Python, a negative one is an error."""
    if not 0 <= index < len(items):
        raise ModelError(f"The model is damaged: it refers to item {index} of {len(items)}.")
    return items[index]
