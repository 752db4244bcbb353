"""The estimates of a cohort. Each is computed when it is first asked for, and each is an aggregate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from casesplit.cohorts import conventions
from casesplit.cohorts.analyses.waning import MAX_WINDOWS, Waning
from casesplit.cohorts.breakdown import Breakdown, Subgroups, part_of, subgroups_of
from casesplit.cohorts.estimation import Choices, Estimation
from casesplit.cohorts.follow_up import FollowUp
from casesplit.core.arrays import Floats, Numbers
from casesplit.core.errors import InputError, option
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.result import Result
from casesplit.inference.analysis import Analysis
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.inference.settings import Settings
from casesplit.survival.cox import Constancy, LogRank, constancy, log_rank
from casesplit.survival.estimates import Difference, ModelEstimate
from casesplit.survival.kaplan_meier import Incidence, Risks, compare_risks
from casesplit.survival.poisson import RateEstimate
from casesplit.survival.splines import window_edges

if TYPE_CHECKING:  # each is imported when it is asked for, since start-up is most of a small job's time
    from casesplit.cohorts.analyses.clusters import Clusters
    from casesplit.cohorts.analyses.crossover import Crossover
    from casesplit.cohorts.analyses.episodes import Episodes
    from casesplit.cohorts.analyses.strains import Sieve, Strains
    from casesplit.monitoring.endpoint_monitoring import Monitoring


@dataclass(frozen=True, eq=False, repr=False)
class CohortEstimates:
    """The records as followed up, what was asked of them, and every estimate that follows."""

    follow_up: FollowUp
    choices: Choices
    settings: Settings
    given: Mapping[str, Any] = field(default_factory=dict)  # the options of `analyze` that the user gave
    monitoring: "Monitoring | None" = None

    @cached_property
    def estimation(self) -> Estimation:
        return Estimation(self.follow_up.intervals, self.choices, self.settings, strict=True)

    @cached_property
    def first_cases(self) -> Estimation:
        """Where there are episodes, each person's follow-up to their first."""
        if not self.choices.episodes:
            return self.estimation
        rows = self.follow_up.intervals.until_first_case(self.choices.season)
        return Estimation(rows, replace(self.choices, episodes=False), self.settings, strict=True)

    @property
    def totals(self) -> Floats:
        """Cases, person-time and participants, each for the vaccine arm and then the control arm."""
        return self.estimation.totals

    @property
    def analysis(self) -> Analysis:
        """Everything that `analyze` gives, allowing for any strata, clusters, episodes or crossover."""
        return self.estimation.analysis

    @property
    def crude(self) -> Analysis:
        """The plain case split, which allows for none of them."""
        return self.estimation.crude

    @property
    def shows_crude(self) -> bool:
        """Only beside strata: with clusters, episodes or a crossover it is simply wrong."""
        choices = self.choices
        return bool(choices.strata) and not (choices.cluster or choices.episodes or choices.crossover)

    @property
    def leads_with_posterior(self) -> bool:
        """Whether a Bayesian analysis was asked for: by naming a prior or thresholds, or by the plan."""
        if self.settings.under_a_plan:
            return self.settings.shows_posterior
        return not {"prior", "thresholds"}.isdisjoint(self.given)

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
    def p_value(self) -> Numbers:
        return self.analysis.p_value

    @property
    def disposition(self) -> Mapping[str, Mapping[str, int]]:
        return self.follow_up.disposition

    @property
    def cox(self) -> ModelEstimate:
        """The Cox model for the first case, with the arm as its only term."""
        return self.first_cases.cox

    @property
    def adjusted_cox(self) -> ModelEstimate | None:
        return self.first_cases.adjusted_cox if self.choices.adjustments and self.choices.has_case_times else None

    @property
    def poisson(self) -> ModelEstimate | None:
        return self.estimation.poisson if self.choices.poisson else None

    @cached_property
    def log_rank(self) -> LogRank | None:
        """The randomisation test takes its place where there are clusters."""
        return log_rank(self.first_cases.sets) if self.choices.has_case_times and not self.choices.cluster else None

    @property
    def constant_efficacy(self) -> Constancy:
        """The test of proportional hazards."""
        if self.crossover:
            return self.crossover.test
        return self.waning.test if self.has_curves else constancy(None)

    @cached_property
    def _layout(self) -> EfficacyRows:
        """The overall row of the efficacy table, whose headings and footnotes every breakdown shares."""
        follow_up, analysis = self.follow_up, self.analysis
        unit, population = follow_up.records.time_unit, follow_up.population
        return EfficacyRows(
            split=analysis.split,
            ve=analysis.ve,
            interval=analysis.confidence,
            null=self.settings.null,
            effect=self.settings.effect,
            sizes=follow_up.sizes,
            time_unit=unit,
            lag_days=follow_up.lag if unit == "days" else 0,
            origin=follow_up.records.origin,
            population=f"Analysis set: {population.name}" if population.outside.any() else "",
            window=" ".join(conventions.counting(follow_up, self.choices, with_cut=bool(self.choices.cut_at_case))),
            formula=conventions.formula(analysis, self.choices),
        )

    @cached_property
    def _subgroups(self) -> dict[str, Subgroups]:
        labels = self.follow_up.records.labels
        return {heading: subgroups_of(self.estimation, heading, labels[heading].labels) for heading in self.choices.by}

    @property
    def interactions(self) -> dict[str, Difference]:
        """For each column of subgroups, the test that VE is the same in all of them."""
        return {heading: subgroups.interaction for heading, subgroups in self._subgroups.items()}

    @cached_property
    def subgroups(self) -> Breakdown | None:
        parts = [part for subgroups in self._subgroups.values() for part in subgroups.parts]
        return Breakdown("subgroup", parts, self.settings, self._layout, self.interactions) if parts else None

    @cached_property
    def cohorts(self) -> Sequence[Self]:
        """The whole analysis of each analysis set, at the same cut."""
        others = (replace(self.follow_up, population=other) for other in self.follow_up.records.populations[1:])
        return [self, *(replace(self, follow_up=follow_up) for follow_up in others)]

    @cached_property
    def populations(self) -> Breakdown:
        parts = [part_of("", cohort.follow_up.population.name, cohort.estimation) for cohort in self.cohorts]
        return Breakdown("analysis set", parts, self.settings, self._layout)

    @cached_property
    def overview(self) -> Breakdown:
        """The whole, then its subgroups, then any other analysis sets."""
        first, *others = self.populations.parts
        parts = [
            first if others else replace(first, label="Overall"),
            *(self.subgroups.parts if self.subgroups else ()),
        ]
        parts += [replace(part, group="Other analysis sets") for part in others]
        return Breakdown("subgroup", parts, self.settings, self._layout, self.interactions)

    @property
    def efficacy(self) -> EfficacyRows:
        """The rows of the efficacy table and of the forest plot."""
        return self.overview.efficacy

    @property
    def _clock(self) -> str:
        """The title of the time axis, such as "Days since dose 2"."""
        records = self.follow_up.records
        time = records.time_unit.capitalize() or "Time"
        if records.outcomes.start is not None and "dose_date" not in records.columns:
            return f"{time} since entry"
        if records.outcomes.dose is None:
            return f"{time} of follow-up" if records.time_unit else "Follow-up time"
        return f"{time} since {records.origin.removeprefix('the ')}"

    @property
    def has_curves(self) -> bool:
        """Curves from the dose need the cases' times, and arms that stay apart."""
        return self.choices.has_case_times and not self.choices.crossover

    def _require_curves(self, what: str) -> None:
        if not self.choices.has_case_times:
            raise InputError(f"{what} needs the time of each case", "the table does not give it")
        if not self.choices.crossover:
            return
        remedy = f"give the times of vaccination with {option('vaccinated')}, or the periods with {option('season')}"
        if self.crossover:
            remedy = f"{option('waning', True)} shows VE by time since vaccination"
        raise InputError(f"{what} compares two arms from the dose on, but here participants change arm", remedy)

    @cached_property
    def incidence(self) -> Incidence:
        """The Kaplan-Meier estimate of each arm's cumulative incidence."""
        self._require_curves("cumulative incidence")
        first = self.first_cases
        level, unit = self.settings.level, self.follow_up.records.time_unit
        return Incidence(first.intervals, level, self._clock, first.dependence, self.choices.episodes, unit)

    @cached_property
    def risks(self) -> Risks | None:
        """The arms' cumulative incidence compared at the times `risk_at`."""
        if not self.choices.risk_at.size:
            return None
        return replace(compare_risks(self.incidence, self.choices.risk_at), effect=self.settings.effect)

    @cached_property
    def waning(self) -> Waning:
        self._require_curves("VE by time since the dose")
        since_dose = self.estimation
        rows = self.follow_up.intervals
        if self.choices.calendar:
            since_dose = Estimation(rows, replace(self.choices, calendar=False), self.settings)
        inner = np.empty(0) if self.choices.windows is None else self.choices.windows
        edges = window_edges(rows.earliest, float(rows.stop.max()), inner, MAX_WINDOWS)
        return Waning(since_dose, edges, self._clock, self._layout)

    @cached_property
    def crossover(self) -> "Crossover | None":
        records, rows = self.follow_up.records, self.follow_up.intervals
        if records.vaccinated is None:
            return None
        from casesplit.cohorts.analyses.crossover import Crossover, SinceVaccination, blinded_period

        blinded = blinded_period(self.estimation, None if records.unblinded is None else records.unblinded[rows.row])
        inner = np.empty(0) if self.choices.windows is None else self.choices.windows
        return Crossover(SinceVaccination(self.estimation), blinded, inner, records.time_unit)

    @cached_property
    def episodes(self) -> "Episodes | None":
        if not self.choices.episodes:
            return None
        from casesplit.cohorts.analyses.episodes import Episodes

        observed = Incidence(self.follow_up.observed, self.settings.level, self._clock)
        unit = self.follow_up.records.time_unit
        return Episodes(self.estimation, self.first_cases, observed, self.follow_up.refractory, unit)

    @property
    def andersen_gill(self) -> ModelEstimate | None:
        return self.episodes.andersen_gill if self.episodes else None

    @property
    def negative_binomial(self) -> RateEstimate | None:
        return self.episodes.negative_binomial if self.episodes else None

    @cached_property
    def strains(self) -> "Strains | None":
        if (strain := self.follow_up.records.strain) is None:
            return None
        from casesplit.cohorts.analyses.strains import Strains

        return Strains(self.estimation, strain.labels, self.incidence if self.has_curves else None, self._layout)

    @property
    def sieve(self) -> "Sieve | None":
        return self.strains.sieve if self.strains else None

    @cached_property
    def clusters(self) -> "Clusters | None":
        if not self.choices.cluster:
            return None
        from casesplit.cohorts.analyses.clusters import Clusters

        return Clusters(self.estimation, self.follow_up.records.time_unit)

    @property
    def _findings(self) -> dict[str, Result]:
        waning = None if self.choices.windows is None or self.crossover else self.waning
        parts = {"clusters": self.clusters, "crossover": self.crossover, "episodes": self.episodes}
        every = parts | {"strains": self.strains, "risks": self.risks, "waning": waning}
        return {name: part for name, part in every.items() if part is not None}

    def findings(self) -> list[Result]:
        """The analyses of clusters, a crossover, episodes, strains, risks and waning that were asked for."""
        return list(self._findings.values())
