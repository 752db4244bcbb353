"""The analysis of a cohort. Each part is computed when first asked for, and each shows aggregates only."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Floats, Numbers
from casesplit.core.errors import InputError, quoted
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.result import Result
from casesplit.core.rounding import counted
from casesplit.core.table import Table
from casesplit.data.dates import one_date
from casesplit.inference.analysis import Analysis, analyze_split
from casesplit.inference.settings import Settings
from casesplit.participants import extracts, regression, results_text
from casesplit.participants.breakdown import Breakdown, Part, split_of
from casesplit.participants.cox import LogRank, ModelEstimate, cox, log_rank
from casesplit.participants.follow_up import FollowUp
from casesplit.participants.incidence import Incidence
from casesplit.participants.partial_likelihood import tosses
from casesplit.participants.risk_sets import RiskSets, risk_sets
from casesplit.participants.risks import Risks, compare_risks
from casesplit.participants.waning import Waning, window_edges

MAX_SUBGROUPS = 500


@dataclass(frozen=True, eq=False, kw_only=True)
class Choices:
    """What was asked for, beyond the case split. `windows` is None unless waning is to be shown."""

    by: tuple[str, ...]
    strata: tuple[str, ...]
    ties: str
    calendar: bool
    covariates: tuple[str, ...]
    factors: tuple[str, ...]
    poisson: bool
    risk_at: Floats
    windows: Floats | None
    cut_at_case: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Result):
    """The figures are for the first population. `populations` compares all that were asked for."""

    follow_up: FollowUp
    choices: Choices
    settings: Settings

    @cached_property
    def totals(self) -> Floats:
        return self.follow_up.sample.totals()

    @cached_property
    def analysis(self) -> Analysis:
        """Everything that `analyze` gives, from the cases and person-time."""
        return analyze_split(split_of(self.totals), self.settings)

    @property
    def ve(self) -> Numbers:
        return self.analysis.ve

    @property
    def credible(self) -> CredibleInterval:
        return self.analysis.credible

    @property
    def confidence(self) -> ConfidenceInterval:
        return self.analysis.confidence

    @property
    def disposition(self) -> Mapping[str, Mapping[str, int]]:
        return self.follow_up.disposition

    def _codes(self, heading: str) -> NDArray[Any]:
        return self.follow_up.analysed(self.follow_up.records.labels[heading].codes)

    @cached_property
    def _strata(self) -> NDArray[Any] | None:
        strata = None
        for codes in map(self._codes, self.choices.strata):
            if strata is not None:
                crossed = pl.Series(strata.astype(np.int64) * (int(codes.max(initial=0)) + 1) + codes)
                codes = crossed.rank("dense").to_numpy().astype(np.int32)
            strata = codes
        return strata

    @cached_property
    def _calendar(self) -> Floats | None:
        return self.follow_up.analysed(self.follow_up.dose("calendar time")) if self.choices.calendar else None

    @cached_property
    def _risk_sets(self) -> RiskSets:
        return risk_sets(self.follow_up.sample, self._strata, self._calendar)

    def _cox(self, sets: RiskSets) -> ModelEstimate:
        return cox(tosses(sets, self.choices.ties), self.settings.level, self.settings.null)

    @cached_property
    def cox(self) -> ModelEstimate:
        return self._cox(self._risk_sets)

    @cached_property
    def log_rank(self) -> LogRank:
        return log_rank(self._risk_sets)

    def _covariates(self, factors: Iterable[str]) -> regression.Covariates:
        numbers = self.follow_up.records.numbers
        return regression.Covariates(
            {name: self.follow_up.analysed(numbers[name]) for name in self.choices.covariates},
            {name: self._codes(name) for name in factors},
        )

    @cached_property
    def adjusted_cox(self) -> ModelEstimate | None:
        if not (self.choices.covariates or self.choices.factors):
            return None
        covariates = self._covariates(self.choices.factors)
        return regression.adjusted_cox(
            self.follow_up.sample, covariates, self._strata, self._calendar, self.choices.ties, self.settings
        )

    @cached_property
    def poisson(self) -> ModelEstimate | None:
        if not self.choices.poisson:
            return None
        covariates = self._covariates([*self.choices.factors, *self.choices.strata])
        return regression.robust_poisson(self.follow_up.sample, covariates, self.settings)

    def _subgroups(self, heading: str) -> list[Part]:
        labels, codes = self.follow_up.records.labels[heading].labels, self._codes(heading)
        sizes = np.bincount(codes)
        present = np.flatnonzero(sizes)
        if present.size > MAX_SUBGROUPS or 2 * (sizes == 1).sum() > codes.size:
            raise InputError(
                f"by is {quoted(heading)}, which has {present.size:,} values among {codes.size:,} participants; "
                f"choose a column that puts them in groups, at most {MAX_SUBGROUPS}"
            )
        members = np.split(np.argsort(codes.astype(np.min_scalar_type(sizes.size)), kind="stable"), np.cumsum(sizes))
        parts = []
        for code in np.flatnonzero(sizes > 1):  # a subgroup of one would be that participant's row
            sample = self.follow_up.sample.take(members[code])
            strata, dose = (None if own is None else own[members[code]] for own in (self._strata, self._calendar))
            parts.append(Part(heading, labels[int(code)], sample.totals(), self._cox(risk_sets(sample, strata, dose))))
        return parts

    @property
    def lone_values(self) -> dict[str, int]:
        """For each column of subgroups, how many of its values belong to one participant alone."""
        return {heading: int((np.bincount(self._codes(heading)) == 1).sum()) for heading in self.choices.by}

    @cached_property
    def subgroups(self) -> Breakdown | None:
        parts = [part for heading in self.choices.by for part in self._subgroups(heading)]
        return Breakdown("subgroup", parts, self.settings) if parts else None

    @cached_property
    def cohorts(self) -> Sequence["Cohort"]:
        """The whole analysis of each population, at the same cut."""
        others = (replace(self.follow_up, population=other) for other in self.follow_up.records.populations[1:])
        return [self, *(replace(self, follow_up=follow_up) for follow_up in others)]

    @cached_property
    def populations(self) -> Breakdown:
        parts = [Part("", each.follow_up.population.name, each.totals, each.cox) for each in self.cohorts]
        return Breakdown("population", parts, self.settings)

    @property
    def clock(self) -> str:
        return "Follow-up time" if self.follow_up.records.outcomes.dose is None else "Days since dose"

    @cached_property
    def incidence(self) -> Incidence:
        return Incidence(self.follow_up.sample, risk_sets(self.follow_up.sample), self.settings.level, self.clock)

    @cached_property
    def risks(self) -> Risks | None:
        return compare_risks(self.incidence, self.choices.risk_at) if self.choices.risk_at.size else None

    @cached_property
    def waning(self) -> Waning:
        sample, inner = self.follow_up.sample, self.choices.windows
        sets = risk_sets(sample, self._strata) if self.choices.calendar else self._risk_sets
        edges = window_edges(sample, np.empty(0) if inner is None else inner)
        return Waning(sample, tosses(sets, self.choices.ties), edges, self.settings, self.clock)

    def looks(self, dates: Iterable[str | datetime.date]) -> pl.DataFrame:
        """The table for `monitor`: cumulative cases and person-days at each of these cuts."""
        given = [dates] if isinstance(dates, str | datetime.date) else dates
        return extracts.looks_table(self.follow_up, [one_date("a look", date) for date in given])

    def blinded(self) -> pl.DataFrame:
        """The table for `forecast`: a row for each participant, with no arm and no id."""
        return extracts.blinded_table(self.follow_up)

    def extras(self) -> list[Result]:
        """The optional parts that were asked for."""
        parts = [
            self.populations if len(self.cohorts) > 1 else None,
            self.subgroups,
            self.risks,
            None if self.choices.windows is None else self.waning,
        ]
        return [part for part in parts if part is not None]

    @cached_property
    def _overview(self) -> Breakdown:
        first, *others = self.populations.parts
        parts = [
            first if others else replace(first, label="Overall"),
            *(self.subgroups.parts if self.subgroups else ()),
        ]
        return Breakdown(
            "subgroup", [*parts, *(replace(part, group="Other populations") for part in others)], self.settings
        )

    @property
    def title(self) -> str:
        return "Vaccine efficacy from participant records"

    def summary(self) -> str:
        return results_text.summary(self)

    def rows(self) -> Table:
        return replace(self._overview.rows(), title="Efficacy")

    def tables(self) -> Sequence[Table]:
        return results_text.tables(self)

    def notes(self) -> Sequence[str]:
        lone = (
            f"Not shown: {counted(how_many, 'subgroup')} of {quoted(heading)} with only one participant."
            for heading, how_many in self.lone_values.items()
            if how_many
        )
        return [*results_text.notes(self), *lone]

    def methods(self) -> Sequence[str]:
        return results_text.methods(self)

    def fields(self) -> Mapping[str, Any]:
        fields = {
            **self.analysis.fields(),
            **self.populations.parts[0].counts(),
            "population": self.follow_up.population.name,
            "lag": self.follow_up.lag,
            "cut": self.follow_up.cut,
            "disposition": self.disposition,
            "cox": {
                **vars(self.cox),
                "ties": self.choices.ties,
                "strata": self.choices.strata,
                "timescale": "calendar" if self.choices.calendar else "follow-up",
            },
            "log_rank": self.log_rank,
            "constant_efficacy": self.waning.test,
        }
        rows = zip(self.populations.fields()["rows"], self.cohorts, strict=True) if len(self.cohorts) > 1 else ()
        optional = {
            "adjusted_cox": self.adjusted_cox,
            "poisson": self.poisson,
            "populations": [{**row, "disposition": each.disposition} for row, each in rows] or None,
            "subgroups": self.subgroups.fields()["rows"] if self.subgroups else None,
            "risks": self.risks.fields()["rows"] if self.risks else None,
            "waning": None if self.choices.windows is None else self.waning,
        }
        return fields | {key: value for key, value in optional.items() if value is not None}

    def charts(self) -> Sequence[str]:
        first = ["forest"] if len(self._overview.parts) > 1 else []
        waning = [] if self.choices.windows is None else ["waning"]
        return list(dict.fromkeys([*first, *waning, "incidence", "waning", *self.analysis.charts()]))

    def subject_of(self, chart: str) -> Result:
        if chart == "forest":
            return self._overview.analysis
        return self.incidence if chart == "incidence" else self.waning if chart == "waning" else self.analysis
