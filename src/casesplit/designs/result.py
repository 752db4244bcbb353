"""What the results of `design` share: the boundaries come first, and then the sample size and dates."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from casesplit.core.content import Detail
from casesplit.core.result import Result
from casesplit.core.table import Table


class SampleSize(Result):
    """The participants of a trial, and the expected date of each analysis."""

    @property
    @abstractmethod
    def participants(self) -> int: ...

    @abstractmethod
    def protocol(self) -> str:
        """The sample size and its assumptions, as the statistical analysis plan (SAP) states them."""

    @property
    def title(self) -> str:
        return "Sample size and dates"

    @property
    def unblinded(self) -> bool:
        return False


@dataclass(frozen=True, eq=False, repr=False)
class DesignResult(Result):
    """A design, or several.

    `calendar` has their sample size and dates. Where there is none, `without_dates` says what the plan lacks.
    """

    calendar: Result | None = field(default=None, kw_only=True)
    without_dates: str = field(default="", kw_only=True)

    @abstractmethod
    def _summary(self) -> str: ...

    @abstractmethod
    def _tables(self) -> Sequence[Table]: ...

    @abstractmethod
    def _methods(self) -> Sequence[str]: ...

    @abstractmethod
    def _fields(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def _charts(self) -> Sequence[str]: ...

    def _notes(self) -> Sequence[str]:
        return []

    def _sap_text(self) -> Sequence[str]:
        """The paragraphs for the statistical analysis plan."""
        return []

    @property
    def unblinded(self) -> bool:
        return False

    def summary(self) -> str:
        return f"{self._summary()} {self.calendar.summary()}" if self.calendar else self._summary()

    def tables(self) -> Sequence[Table]:
        tables = [*self._tables(), *(self.calendar.tables() if self.calendar else ())]
        return sorted(tables, key=lambda table: table.detail)

    def details_to_name(self) -> Sequence[str]:
        return ["the statistical analysis plan (SAP) text"] if self._sap_text() else []

    def notes(self) -> Sequence[str]:
        notes = [*self._notes(), *(self.calendar.notes() if self.calendar else ()), self.without_dates]
        for index, paragraph in enumerate(self._sap_text()):
            notes.append(Detail(paragraph if index else f"Statistical analysis plan (SAP) text: {paragraph}"))
        return list(dict.fromkeys(filter(None, notes)))

    def methods(self) -> Sequence[str]:
        return [*self._methods(), *(self.calendar.methods() if self.calendar else ())]

    def charts(self) -> Sequence[str]:
        return [*self._charts(), *(self.calendar.charts() if self.calendar else ())]

    def subject_of(self, chart: str) -> Result:
        return self.calendar if self.calendar and chart in self.calendar.charts() else self

    def fields(self) -> Mapping[str, Any]:
        return {**self._fields(), "calendar": self.calendar} if self.calendar else self._fields()
