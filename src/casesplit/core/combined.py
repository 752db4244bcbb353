"""A result with further results attached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from casesplit.core.result import Result
from casesplit.core.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Result):
    """Shows `main`, then each of `extras`. In JSON, each extra is an object under its key beside main's keys."""

    main: Result
    extras: Mapping[str, Result]

    @property
    def parts(self) -> list[Result]:
        return [self.main, *self.extras.values()]

    @property
    def title(self) -> str:
        return self.main.title

    def summary(self) -> str:
        return " ".join(part.summary() for part in self.parts)

    def rows(self) -> Table:
        return self.main.rows()

    def tables(self) -> Sequence[Table]:
        return [table for part in self.parts for table in part.tables()]

    def notes(self) -> Sequence[str]:
        return list(dict.fromkeys(note for part in self.parts for note in part.notes()))

    def methods(self) -> Sequence[str]:
        return list(dict.fromkeys(paragraph for part in self.parts for paragraph in part.methods()))

    def columns(self) -> Mapping[str, str]:
        """The main result's heading stands where two tables have the same role."""
        return {role: heading for part in reversed(self.parts) for role, heading in part.columns().items()}

    @property
    def unblinded(self) -> bool:
        return any(part.unblinded for part in self.parts)

    def recipe(self) -> Mapping[str, str]:
        return {name: text for part in self.parts for name, text in part.recipe().items()}

    def fields(self) -> Mapping[str, Any]:
        return {**self.main.fields(), **self.extras}

    def charts(self) -> Sequence[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.charts()))

    def subject_of(self, chart: str) -> Result:
        return next(part for part in self.parts if chart in part.charts()).subject_of(chart)
