"""What every function gives: its content, with the ways to show and save it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import casesplit
from casesplit.core.content import Content
from casesplit.core.table import Table

if TYPE_CHECKING:
    from altair import TopLevelMixin as Chart

    from casesplit.core.display import Details


class Result(Content):
    """What every function gives. Printing one shows its conclusion and main tables, and `details()` the rest.

    On its attributes, an unbounded limit is infinite and a value that does not exist is NaN. In `to_dict` and JSON
    both are None.
    """

    def subject_of(self, chart: str) -> "Result":
        """The part of this result that the named chart draws."""
        return self

    def to_csv(self) -> str:
        from casesplit.core.saving import spreadsheet_safe

        return spreadsheet_safe(self.to_frame()).write_csv()

    def save(self, path: str | Path) -> None:
        """Write the result as .csv, .json, .parquet or .xlsx."""
        from casesplit.core.files import written
        from casesplit.core.saving import TABLE_FORMATS, write_result

        with written(path, TABLE_FORMATS) as draft:
            write_result(self, draft)

    def plot(self, chart: str | None = None, file: str | Path | None = None) -> "Chart":
        """Draw one of `charts()`, by default the first, and save it if a `file` is named. See `casesplit.plot`."""
        return casesplit.plot(self, chart, file=file)

    def report(self, file: str | Path, **options: Any) -> None:
        """Write a report as .html, .docx, .pdf or .rtf. The options are those of `casesplit.report`."""
        casesplit.report(self, file, **options)

    def details(self) -> "Details":
        """Every table and note, to print or to show in a notebook."""
        from casesplit.core.display import Details

        return Details(self)

    def __str__(self) -> str:
        from casesplit.core.display import as_text

        return as_text(self)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from casesplit.core.display import as_html

        return as_html(self)


class _Joined(Result):
    """Shows and saves as its parts do, one after another. The first gives the title and the main table."""

    @property
    @abstractmethod
    def _parts(self) -> Sequence[Result]: ...

    @property
    def title(self) -> str:
        return self._parts[0].title

    def summary(self) -> str:
        return " ".join(part.summary() for part in self._parts)

    def rows(self) -> Table:
        return self._parts[0].rows()

    def tables(self) -> Sequence[Table]:
        return [table for part in self._parts for table in part.tables()]

    def notes(self) -> Sequence[str]:
        return list(dict.fromkeys(note for part in self._parts for note in part.notes()))

    def methods(self) -> Sequence[str]:
        return list(dict.fromkeys(paragraph for part in self._parts for paragraph in part.methods()))

    def columns(self) -> Mapping[str, str]:
        """The first part's heading stands where two tables have the same role."""
        return {role: heading for part in reversed(self._parts) for role, heading in part.columns().items()}

    @property
    def unblinded(self) -> bool:
        return any(part.unblinded for part in self._parts)

    def recipe(self) -> Mapping[str, str]:
        return {name: text for part in self._parts for name, text in part.recipe().items()}

    def fields(self) -> Mapping[str, Any]:
        return self._parts[0].fields()

    def charts(self) -> Sequence[str]:
        return list(dict.fromkeys(name for part in self._parts for name in part.charts()))

    def subject_of(self, chart: str) -> Result:
        return next(part for part in self._parts if chart in part.charts()).subject_of(chart)


class View(_Joined):
    """Shows and saves as the result that it wraps does, but offers only the attributes that its class declares."""

    def __init__(self, whole: Result) -> None:
        self._whole = whole

    @property
    def _parts(self) -> Sequence[Result]:
        return [self._whole]

    if not TYPE_CHECKING:  # a type checker should go by the declarations

        def __getattr__(self, name):
            if name.startswith("_") or name not in type(self).__annotations__:
                raise AttributeError(f"{type(self).__name__} has no attribute {name}")
            return getattr(self._whole, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self).__annotations__]


def unwrapped(result: Result) -> Result:
    """The whole result behind a view, or else the result itself."""
    return result._whole if isinstance(result, View) else result


@dataclass(frozen=True, eq=False, repr=False)
class Combined(_Joined):
    """Shows `main`, then each of `extras`. In JSON, each extra is an object under its key beside main's keys."""

    main: Result
    extras: Mapping[str, Result]

    @property
    def parts(self) -> list[Result]:
        return [self.main, *self.extras.values()]

    _parts = parts

    def fields(self) -> Mapping[str, Any]:
        return {**self.main.fields(), **self.extras}
