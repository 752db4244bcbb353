"""A cohort's estimates in words, tables and JSON."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from casesplit.cohorts import conventions
from casesplit.cohorts.breakdown import model_table
from casesplit.cohorts.conclusion import conclusion, who_was_analysed
from casesplit.cohorts.estimates import CohortEstimates
from casesplit.cohorts.records.layout import NOT_ANALYSED
from casesplit.core.content import Caution, Detail
from casesplit.core.errors import quoted
from casesplit.core.result import Result
from casesplit.core.rounding import counted, listing, number, p_value
from casesplit.core.table import Column, Table
from casesplit.survival.cox import Constancy, LogRank


@dataclass(frozen=True, eq=False, repr=False)
class AnalysedCohort(CohortEstimates, Result):
    """A cohort's estimates with their wording. Users have it as `Cohort`; a data cut's reports use it whole."""

    def at(self, cut: datetime.date) -> "AnalysedCohort":
        """The same analysis, with the data cut on another day."""
        choices = replace(self.choices, cut_at_case=None, exact_stands_in=False)
        return replace(self, follow_up=replace(self.follow_up, cut=cut), choices=choices, monitoring=None)

    @property
    def title(self) -> str:
        return f"{self.settings.effect.title} from participant records"

    def summary(self) -> str:
        return conclusion(self)

    def rows(self) -> Table:
        return replace(self.overview.rows(), title=self.settings.effect.short_title)

    def _is_named(self, cohort: CohortEstimates) -> bool:
        """Whether a cohort's analysis set must be named, since it is not simply everyone."""
        return len(self.cohorts) > 1 or bool(cohort.follow_up.population.outside.any())

    def tables(self) -> Sequence[Table]:
        """In order: efficacy, disposition, the observed split, models and tests, and those of the further analyses."""
        efficacy = self.efficacy.table()
        tables = [efficacy]
        for cohort in self.cohorts:
            title = f"Disposition: {cohort.follow_up.population.name}" if self._is_named(cohort) else "Disposition"
            tables.append(cohort.follow_up.disposition_table(title).as_detail())
        tables += map(Table.as_detail, _split_tables(self))
        tables += self._model_tables()
        for part in filter(None, [*self.findings(), self.monitoring]):
            tables += [_without_footnotes_of(efficacy, table) for table in part.tables()]
        return tables

    def _model_tables(self) -> list[Table]:
        tables = list(filter(None, [_regression_models(self), _tests(self)]))
        if len(self.overview.parts) > 1:
            further = replace(self.overview.rows(), title="Further results for each row of the efficacy table")
            # It alone has each row's posterior and adjusted estimate.
            asked_for = self.leads_with_posterior or (self.adjusted_cox and not self.estimation.model)
            tables.append(further if asked_for else further.as_detail())
        return tables

    def secondary_tables(self) -> list[Table]:
        """The observed split, regression models and tests. Under a plan they only supplement its own analysis."""
        return [_split_tables(self)[0], *self._model_tables()]

    def notes(self) -> Sequence[str]:
        follow_up = self.follow_up
        notes = [who_was_analysed(cohort.follow_up, named=self._is_named(cohort)) for cohort in self.cohorts]
        if doubt := conventions.doubt_about_origin(follow_up):
            notes.insert(0, Caution(doubt))
        notes += [note for note in follow_up.records.notes if note.startswith(NOT_ANALYSED)]
        notes += conventions.not_counted(follow_up)
        notes += [
            f"Not shown: {counted(subgroups.lone, 'subgroup')} of {quoted(heading)} with only one participant."
            for heading, subgroups in self._subgroups.items()
            if subgroups.lone
        ]
        notes += [*_model_warnings(self), *self.overview.notes()]
        notes += [note for part in self.findings() for note in part.notes()]
        notes += [*self._analysis_notes(), *(self.monitoring.notes() if self.monitoring else ())]
        notes += follow_up.records.notes
        # The tables' footnotes say these already.
        notes += map(Detail, [*conventions.counting(follow_up, self.choices), *_model_terms(self)])
        if self.shows_crude:
            crude, effect = self.crude, self.settings.effect
            limits = effect.range(crude.confidence.lower, crude.confidence.upper)
            notes.append(Detail(f"The unstratified {effect.noun} is {effect.value(crude.ve)} ({limits})."))
        return list(dict.fromkeys(notes))

    def _analysis_notes(self) -> Sequence[str]:
        """The primary analysis's notes. Those on the posterior are details, unless it was asked for."""
        notes = self.analysis.notes()
        if self.leads_with_posterior:
            return notes
        frequentist = replace(self.analysis, settings=replace(self.analysis.settings, shows_posterior=False)).notes()
        return [*frequentist, *map(Detail, notes)]

    def methods(self) -> Sequence[str]:
        """The paragraphs of a report's methods: how cases were counted, the primary analysis, and then the others."""
        effect = self.settings.effect
        models = []
        if self.choices.has_case_times:
            models.append(
                f"Cox models were {conventions.cox_terms(self.choices)}, and their {effect.noun} is "
                f"{effect.from_ratio('hazard ratio')}. They have Wald confidence intervals or, where an arm had no "
                "case, profile likelihood intervals."
            )
        if self.log_rank:
            models.append("The log-rank test used the same risk sets.")
        if self.has_curves:
            models.append(
                "Proportional hazards were tested by the score test for a log hazard ratio that is linear in follow-up "
                "time."
            )
        models += _adjustments(self)
        curves = [self.incidence, self.waning] if self.has_curves else []
        parts = [self.overview, *self.findings(), *curves, self.monitoring]
        paragraphs = [" ".join(conventions.counting(self.follow_up, self.choices)), *self.analysis.methods()]
        paragraphs += [" ".join(models), *(paragraph for part in parts if part for paragraph in part.methods())]
        return list(filter(None, dict.fromkeys(paragraphs)))

    def columns(self) -> Mapping[str, str]:
        return self.follow_up.records.columns

    def recipe(self) -> Mapping[str, str]:
        return self.monitoring.recipe() if self.monitoring else {}

    def fields(self) -> Mapping[str, Any]:
        choices, follow_up = self.choices, self.follow_up
        terms = {"ties": choices.ties, "strata": choices.strata}
        return {
            **self.analysis.fields(),
            **self.populations.parts[0].counts(),
            "population": follow_up.population.name,
            "lag": follow_up.lag,
            "follow_up_limit": follow_up.limit,
            "cut": follow_up.cut,
            "disposition": self.disposition,
            "cox": {**vars(self.cox), **terms, "timescale": "calendar" if choices.calendar else "follow-up"},
            "log_rank": self.log_rank,
            "constant_efficacy": self.constant_efficacy,
            **self.further_fields(),
            **({"monitoring": self.monitoring} if self.monitoring else {}),
        }

    def further_fields(self) -> dict[str, Any]:
        """The part of the JSON that holds the models, breakdowns and analyses that were asked for."""
        rows = zip(self.populations.fields()["rows"], self.cohorts, strict=True) if len(self.cohorts) > 1 else ()
        crude = None
        if self.shows_crude:
            crude = {key: getattr(self.crude, key) for key in ("ve", "credible", "confidence", "p_value")}
        optional = {
            "crude": crude,
            "adjusted_cox": self.adjusted_cox,
            "poisson": self.poisson,
            "andersen_gill": self.andersen_gill,
            "negative_binomial": self.negative_binomial,
            "populations": [{**row, "disposition": cohort.disposition} for row, cohort in rows] or None,
            "subgroups": self.subgroups.fields()["rows"] if self.subgroups else None,
            "interactions": [{"group": name, **vars(test)} for name, test in self.interactions.items()] or None,
            "risks": self.risks.fields()["rows"] if self.risks else None,
            **{key: part.fields() for key, part in self._findings.items() if key not in ("risks", "strains")},
            **(self.strains.fields() if self.strains else {}),
        }
        return {key: value for key, value in optional.items() if value is not None}

    def _subjects(self) -> dict[str, Result]:
        """Each chart and the part that it draws, the default first."""
        parts = self.findings()
        if len(self.overview.parts) > 1:
            parts.insert(0, self.overview)
        if self.has_curves:
            parts += [self.incidence, self.waning]
        subjects: dict[str, Result] = {}
        for part in filter(None, [*parts, self.analysis, self.monitoring]):
            subjects |= {name: part for name in part.charts() if name not in subjects}
        return subjects or {"forest": self.overview}

    def charts(self) -> Sequence[str]:
        return list(self._subjects())

    def subject_of(self, chart: str) -> Result:
        return self._subjects()[chart].subject_of(chart)


def _without_footnotes_of(efficacy: Table, table: Table) -> Table:
    """The table without the footnotes that stand under the efficacy table."""
    return replace(table, footnotes=[note for note in table.footnotes if note not in efficacy.footnotes])


def _split_tables(result: CohortEstimates) -> list[Table]:
    """Without the person-time and participants, which the efficacy table gives, and in person-years."""
    observed, *others = result.analysis.tables()
    facts = zip(observed.data["fact"], observed.data["value"], strict=True)
    kept = [(fact, value) for fact, value in facts if fact not in ("Person-time", "Participants")]
    return [Table.of_facts("Observed split of cases", kept), *others]


def _regression_models(result: CohortEstimates) -> Table | None:
    """The table of the Cox and Poisson models. A crossover and episodes have separate tables of Cox models."""
    choices = result.choices
    with_cox = choices.has_case_times and not (result.crossover or result.episodes)
    cox = "Cox, stratified" if choices.strata else "Cox"
    models = {
        cox: result.cox if with_cox else None,
        f"{cox}, adjusted": result.adjusted_cox if with_cox else None,
        "Poisson, robust": result.poisson,
    }
    ratios = ["hazard"] if with_cox else []
    if result.poisson:
        ratios.append("rate" if choices.offset else "risk")
    if not (ratios and result.estimation.cases.any()):
        return None
    ratio = f"{' or '.join(ratios)} ratio"
    table = model_table(f"{ratio.capitalize()}, vaccine to control", models, result.settings, ratio)
    return replace(table, footnotes=[" ".join([*_model_terms(result), *table.footnotes])])


def _tests(result: CohortEstimates) -> Table | None:
    """The table of the log-rank test and the test of proportional hazards."""
    effect = result.settings.effect
    no_effect, trend = ("1", "rises") if effect.reversed else ("0%", "falls")
    tests: list[tuple[str, str, LogRank | Constancy]] = []  # the name, the one-sided alternative and the result
    if result.log_rank:
        name = "Stratified log-rank test" if result.choices.strata else "Log-rank test"
        tests.append((name, f"{effect.symbol} {effect.better} {no_effect}", result.log_rank))
    if result.has_curves:
        tests.append(("Test of proportional hazards", f"{effect.symbol} {trend} with time", result.constant_efficacy))
    if not (tests := [test for test in tests if not math.isnan(test[2].chi_square)]):
        return None
    names, alternatives, results = zip(*tests, strict=True)
    data = {key: [getattr(test, key) for test in results] for key in ("chi_square", "p_value", "two_sided_p_value")}
    data |= {"test": list(names), "alternative": list(alternatives)}
    columns = [
        Column("Test", "test"),
        Column("Chi-square", "chi_square", number),
        Column("Two-sided p-value", "two_sided_p_value", p_value),
        Column("One-sided p-value", "p_value", p_value),
        Column("One-sided alternative", "alternative"),
    ]
    return Table(f"Tests of {effect.word}", data, columns, detail=True)


def _adjustments(result: CohortEstimates) -> list[str]:
    """Sentences on what the adjusted models and the Poisson model allow for."""
    choices = result.choices
    sentences = []
    if choices.adjustments and (result.crossover or result.episodes):
        sentences.append(f"The models adjust for {listing(choices.adjustments)}.")
    elif result.adjusted_cox:
        sentences.append(f"The adjusted Cox model has terms for {listing(choices.adjustments)}.")
    if result.poisson:
        added = listing(list(dict.fromkeys([*choices.adjustments, *choices.strata])))
        offset = "the log of person-time as its offset" if choices.offset else "no offset, so it compares risks"
        sentences.append(
            f"The Poisson model has a robust (sandwich) variance and {offset}"
            + (f", and adjusts for {added}." if added else ".")
        )
    return sentences


def _model_terms(result: CohortEstimates) -> list[str]:
    """Sentences on the time scale, strata, ties and covariates of the models."""
    cox = [f"Cox regression is {conventions.cox_terms(result.choices)}."] if result.choices.has_case_times else []
    return [*cox, *_adjustments(result)]


def _model_warnings(result: CohortEstimates) -> list[str]:
    """Why a model has no estimate or is the primary analysis, and any evidence against proportional hazards."""
    if not result.estimation.cases.any():
        return []
    notes = []
    models = result.adjusted_cox, result.poisson, result.negative_binomial
    if any(model and math.isnan(model.ve) for model in models):
        notes.append("A model with no estimate has too few cases for its terms; use fewer covariates or strata.")
    if result.estimation.model and not (result.estimation.cases.all() or result.choices.crossover):
        notes.append("An arm has no case, so the model has no finite estimate, and the primary analysis is exact.")
    if not result.choices.has_case_times:
        return notes
    if math.isnan(result.cox.ve) and not result.crossover:
        notes.append("No case arose while both arms were at risk in its stratum, so the Cox model has no estimate.")
    if (records := result.follow_up.records).switches:
        has_ids = "id" in records.columns
        why = "Some participants change arm within a stratum" if has_ids else "The arms start at different times"
        notes.append(f"{why}, so the primary analysis is the Cox model.")
    if result.has_curves and result.choices.windows is None:
        two_sided = result.constant_efficacy.two_sided_p_value
        if two_sided < 1 - result.settings.level:
            notes.append(
                f"The test of proportional hazards has a two-sided p-value of {p_value(two_sided)}, so "
                f"{result.settings.effect.word} seems to change with time, and the estimate is an average over "
                "follow-up."
            )
    return notes
