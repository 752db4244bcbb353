"""What a result says and holds, once. Terminal, notebook, JSON, files and reports all draw on this."""

import dataclasses
import datetime
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from casesplit.core.table import Table

if TYPE_CHECKING:
    import polars as pl

_PLAIN = (int, str, bool, type(None))


class Detail(str):
    """A note that is printed only on request. Nothing that could change a reader's conclusion is a detail."""


class Advice(str):
    """A note for whoever runs the program, such as a key to add. A screen shows it, and a report does not."""


class Caution(Advice):
    """Advice that could change the answer. A screen shows it straight after the conclusion."""


class DetailedAdvice(Detail, Advice):
    """Advice that a screen shows only on request."""


class Content(ABC):
    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def summary(self) -> str:
        """The conclusion, in plain words."""

    @abstractmethod
    def rows(self) -> Table:
        """The main table, which `to_csv` and `to_frame` give."""

    @abstractmethod
    def methods(self) -> Sequence[str]:
        """Paragraphs for the methods section of a paper."""

    @abstractmethod
    def fields(self) -> Mapping[str, Any]:
        """The JSON object. It may hold arrays, dates, dataclasses, NaN and infinities."""

    def tables(self) -> Sequence[Table]:
        """The tables that people see. All but the one or two that most users want are marked as details."""
        return [self.rows()]

    def notes(self) -> Sequence[str]:
        """What a reader needs to know in order to trust the tables. One that most readers can skip is a `Detail`."""
        return []

    def columns(self) -> Mapping[str, str]:
        """Where a table was read: the heading that filled each role."""
        return {}

    @property
    def unblinded(self) -> bool:
        """Whether this may tell how a trial's cases split. Only a result made without arms can say no."""
        return True

    def paragraphs(self) -> Sequence[str]:
        """The conclusion as it is printed, which is in several paragraphs where it is long."""
        return [self.summary()]

    def details_to_name(self) -> Sequence[str]:
        """The details that many readers will want, so that the short output names them."""
        return []

    def appendix(self) -> Sequence[Table]:
        """Tables that are too long for a screen, and go only into a report."""
        return []

    def recipe(self) -> Mapping[str, str]:
        """What a report must record, beyond the tables and the files, to be reproduced: the plan, the seed."""
        return {}

    def charts(self) -> Sequence[str]:
        """The names of the charts that draw this result, the default first."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values; one that is infinite or does not exist is None."""
        return dict(as_plain({**self.fields(), **self.reading_fields()}))

    def reading_fields(self) -> dict[str, Any]:
        """The keys that every JSON object ends with."""
        fields: dict[str, Any] = {"notes": [str(note) for note in self.notes()]}
        if columns := self.columns():
            fields["columns"] = dict(columns)
        return fields

    def json_pieces(self) -> Iterator[str]:
        """The JSON text in pieces, so that a very long result need not be held whole."""
        yield json.dumps(self.to_dict(), allow_nan=False)

    def to_json(self) -> str:
        return "".join(self.json_pieces())

    def to_frame(self) -> "pl.DataFrame":
        """The main table as a polars frame, unrounded."""
        return self.rows().to_frame()


def as_plain(value: Any) -> Any:
    """`value` as plain JSON data, with None for what is infinite or NaN."""
    if type(value) in _PLAIN:  # nearly every value, so it comes first
        return value
    if type(value) is float:
        return value if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Content):
        return value.to_dict()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    return as_plain(float(value)) if isinstance(value, float) else value
