"""A design whose last analysis is at a date, with the error rates that its participants give it."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from casesplit.core.checks import true_ves
from casesplit.core.prose import joined
from casesplit.core.rounding import counted
from casesplit.core.table import Table
from casesplit.designs.characteristics import Characteristics
from casesplit.designs.design_text import early_futility_warning, protocol_at_date
from casesplit.designs.endpoint_design import Design
from casesplit.designs.sample_size.dated_analysis import DatedAnalysis
from casesplit.designs.sample_size.endpoint_calendar import Calendar
from casesplit.designs.solved import AtAlpha, PlannedMargin
from casesplit.sequential.schedule import Reference


@dataclass(frozen=True, eq=False, repr=False)
class DatedDesign(Design):
    """Its type I error, power and operating characteristics are averages over the number of cases at the date.

    The boundaries are those of `nominal`, which applies the rule to an illustrative total and is used for monitoring.
    """

    at_date: Calendar = field(kw_only=True)
    analysis: DatedAnalysis = field(kw_only=True)

    @classmethod
    def of(cls, calendar: Calendar, analysis: DatedAnalysis) -> "DatedDesign":
        nominal = {key.name: getattr(calendar.design, key.name) for key in fields(Design)}
        return cls(**nominal, at_date=calendar, analysis=analysis)

    @property
    def nominal(self) -> Design:
        return self.at_date.design

    def at_alpha(self, alpha: float) -> AtAlpha:
        analysis = self.analysis if alpha == self.plan.alpha else self.analysis.with_alpha(alpha)
        size = self.participants
        return AtAlpha(alpha, self.nominal.bounds_at(alpha), analysis.alpha(size), analysis.power(size))

    @property
    def participants(self) -> int:
        return self.at_date.participants

    @property
    def alpha(self) -> float:
        assert self.at_date.analysis is not None
        return self.at_date.analysis.alpha

    def at_ves(self, ve: Any) -> Characteristics:
        return self.analysis.characteristics(true_ves(ve), self.participants)

    @cached_property
    def margins(self) -> list[PlannedMargin]:
        return self.analysis.margins(self.participants)

    @cached_property
    def reference(self) -> Reference:
        return self.nominal.reference

    @cached_property
    def sawtooth(self) -> None:
        return None

    @cached_property
    def robustness(self) -> Table:
        return self._for_nominal_total(self.nominal.robustness)

    def _for_nominal_total(self, table: Table) -> Table:
        return replace(table, title=f"{table.title}, if the final analysis has {counted(self.total, 'case')}")

    def _summary(self) -> str:
        return joined(self.at_date.power_in_words(), early_futility_warning(self.nominal))

    def rules_text(self) -> str:
        return protocol_at_date(self.nominal, self.at_date.power_in_words())

    def boundaries(self, *, posterior: bool = False) -> Table:
        return self._for_nominal_total(self.nominal.boundaries(posterior=posterior))

    def further_tables(self) -> list[Table]:
        return [self._for_nominal_total(table) for table in super().further_tables()]

    def _overview(self) -> None:
        return None

    def _fields(self) -> dict[str, Any]:
        return {**super()._fields(), "participants": self.participants}
