"""A closed or final report's efficacy: the decision, and each endpoint against its boundaries."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from casesplit.cohorts.conventions import not_counted
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.content import Detail
from casesplit.core.rounding import chance, p_value, versus
from casesplit.core.split import ARMS
from casesplit.core.table import Column, Table
from casesplit.datacut.cut import ClosedCut
from casesplit.datacut.description import EVERYONE
from casesplit.datacut.estimands import supporting_table
from casesplit.datacut.flow import analysis_set_of
from casesplit.datacut.further_analyses import ASKING_KEYS, findings
from casesplit.datacut.reports.shared_sections import Shared
from casesplit.designs.design_tables import interval_level
from casesplit.inference.borrowing import borrowed_facts
from casesplit.inference.efficacy_table import EfficacyRows
from casesplit.monitoring import monitor_tables
from casesplit.monitoring.trial_monitoring import TrialMonitoring
from casesplit.plan.plan import SOLE_ENDPOINT
from casesplit.reports import sections
from casesplit.reports.document import Block, Figure, Paragraph, as_notes, for_report
from casesplit.reports.sections import within

_DESCRIPTIVE = (
    "This table describes all the data at this cut. Its confidence intervals are not adjusted for interim analyses or "
    "multiplicity."
)


def _is_estimable(ve: float | None) -> bool:
    """It is not when the control arm has no case. The record holds None in place of what is not finite."""
    return ve is not None and math.isfinite(ve)


def _posterior_table(cohort: AnalysedCohort) -> Table:
    credible, effect = cohort.credible, cohort.settings.effect
    facts = [
        ("Posterior median", effect.value(credible.median)),
        (credible.name, effect.range(credible.lower, credible.upper)),
        (
            f"Posterior probability that {effect.exceeding(cohort.settings.null)}",
            chance(cohort.analysis.prob_above_null),
        ),
        *borrowed_facts(cohort.settings.prior, cohort.analysis.posterior, cohort.analysis.exposure_ratio),
    ]
    title = f"Posterior for {effect.name} at this cut, with the prior {cohort.settings.prior}"
    return Table.of_facts(title, facts)


@dataclass(frozen=True, eq=False)
class Efficacy:
    """`names` has what to call each arm, by its key in the cut. `coded` says that they are letters."""

    cut: ClosedCut
    monitoring: TrialMonitoring
    shared: Shared
    names: Mapping[str, str]
    coded: bool = False

    @property
    def title(self) -> str:
        """Of the section: a trial whose endpoints are all harms has no efficacy to report."""
        harms = all(endpoint.plan.effect.reversed for endpoint in self.cut.open.design.plan.endpoints.values())
        return "Harm endpoint" if harms else "Efficacy"

    def arms(self, endpoint: str) -> tuple[str, str]:
        vaccine, control = (
            " + ".join(self.names[arm] for arm in arms) for arms in self.cut.arms.comparisons[endpoint][:2]
        )
        return vaccine, control

    @cached_property
    def cohorts(self) -> dict[str, AnalysedCohort]:
        """None at a cut for safety, where estimates of efficacy would be an analysis that spends no alpha."""
        if self.cut.open.kind == "safety":
            return {}
        if not self.cut.open.report.prior:
            return dict(self.cut.cohorts)
        return {
            name: replace(cohort, settings=replace(cohort.settings, shows_posterior=True))
            for name, cohort in self.cut.cohorts.items()
        }

    def rows(self, name: str) -> EfficacyRows:
        rows, endpoint = self.cohorts[name].efficacy, self.cut.open.design.plan.endpoints[name]
        named = "" if endpoint.label == SOLE_ENDPOINT else self.shared.label(name)
        if not endpoint.keys.label and len(self.cut.open.design.plan.arms) > 1:
            named = f"the endpoint {name}"  # its name may well be its arm's, and no disease
        groups = list(map(self._group_heading, rows.groups))
        return replace(rows, endpoint=named, arms=self.arms(name), population=self._population(name), groups=groups)

    def _population(self, name: str) -> str:
        plan = self.cut.open.design.plan
        return plan.endpoints[name].keys.population or analysis_set_of(plan, plan.endpoints[name].data) or EVERYONE

    def _group_heading(self, group: str) -> str:
        """A column of subgroups goes by the user's label for it."""
        column, bracket, test = group.rpartition(" (")
        label_of = self.cut.open.report.label_of
        return label_of(group) if label_of(group) != group or not bracket else label_of(column) + bracket + test

    def decision(self) -> Iterator[Block]:
        """What the plan calls for, and then a paragraph on each endpoint's prespecified analysis."""
        lead, *endpoints = self.monitoring.conclusion()
        yield Paragraph(lead, "lead")
        yield from map(Paragraph, endpoints)

    def standing(self) -> Table:
        table = self.monitoring.rows()
        return replace(
            table,
            columns=[column for column in table.columns if column.keys != ("ve", "scale")],
            footnotes=[
                "Splits are vaccine v control cases, at the analysis that decided the endpoint, or else at the latest. "
                "The adjusted p-value is one-sided, and allows for interim analyses and multiplicity."
            ],
        )

    def overview(self) -> Iterator[Table]:
        """The prespecified analysis that the conclusion gives for each endpoint, and then that of any later data."""
        rows = []
        for name in self.cohorts:
            if (run := self.monitoring.runs.get(name)) is None:
                continue
            decision = self.monitoring.endpoints[name]
            deciding = decision.deciding_row
            for row in sorted({deciding, run.looks.cases.size - 1}):
                estimate = decision.estimate if row == deciding and decision.estimate else asdict(run.estimate_at(row))
                later = "with follow-up, not tested" if decision.ended else "with later data, not tested"
                rows.append(
                    {
                        "endpoint": self.shared.heading(name) if row == deciding else later,
                        "date": None if run.looks.dates is None else run.looks.dates[row].item(),
                        "vaccine_cases": int(run.looks.vaccine[row]),
                        "control_cases": int(run.looks.control[row]),
                        "effect": run.design.plan.effect.symbol,
                        "null": run.design.plan.effect.stated(run.design.plan.null_ve),
                        **estimate,
                    }
                )
        if not rows:
            return
        effects = {run.design.plan.effect.symbol: run.design.plan.effect for run in self.monitoring.runs.values()}
        heading = " or ".join(f"{effect.heading}{effect.unit}" for effect in effects.values())

        def with_limits(symbol: str, ve: float, lower: float | None, upper: float) -> str:
            if not _is_estimable(ve):
                return "not estimable"
            text = effects[symbol].estimate(ve, -math.inf if lower is None else lower, upper)
            return f"{symbol} {text}" if len(effects) > 1 else text

        columns = [
            Column("Endpoint", "endpoint"),
            Column("Data cut", "date"),
            Column("Split", ("vaccine_cases", "control_cases"), versus),
            Column(f"{heading} (CI)", ("effect", "ve", "lower", "upper"), with_limits),
            Column("CI level", "level", lambda level: interval_level((1 - level) / 2)),
            Column("Null", "null"),
            Column("One-sided p-value", "p_value", p_value),
            Column("Method", "method"),
        ]
        footnote = (
            "Splits are vaccine v control cases. At an analysis that tested efficacy, the confidence interval (CI) is "
            "alpha-adjusted: it excludes the null value exactly when the p-value is below the nominal alpha. In any "
            "other row, the interval and the p-value are unadjusted and descriptive."
        )
        data = {key: [row[key] for row in rows] for key in rows[0]}
        yield Table("Prespecified analysis of each endpoint", data, columns, footnotes=[footnote])

    def table(self, name: str) -> Iterator[Table]:
        if name in self.cohorts:
            table = self.rows(name).table()
            yield replace(table, footnotes=[*table.footnotes, " ".join([_DESCRIPTIVE, *self._prespecified(name)])])

    def _prespecified(self, name: str) -> Iterator[str]:
        """The interval to report, so that the efficacy table does not mislead when it is filed alone."""
        decision = self.monitoring.endpoints[name]
        estimate = decision.estimate
        if decision.monitoring is None or estimate is None or not _is_estimable(estimate["ve"]):
            return
        effect = decision.monitoring.design.plan.effect
        limits = effect.range(-math.inf if estimate["lower"] is None else estimate["lower"], estimate["upper"])
        yield (
            f"The prespecified result is that of analysis {decision.deciding_row + 1}: {effect.symbol} "
            f"{effect.value(estimate['ve'])}, {interval_level((1 - estimate['level']) / 2)} CI {limits}."
        )

    def _supporting(self, name: str) -> Iterator[Table]:
        plan, comparison = self.cut.open.design.plan, self.cut.arms.comparisons[name]
        if comparison.supporting and self.cut.open.kind != "safety":
            table = supporting_table(
                plan, plan.endpoints[name], comparison.cohort, comparison.supporting, self.arms(name)
            )
            yield within(self.shared.prefix(name), table)

    def _key(self, name: str) -> list[str]:
        """Whom the words vaccine and control stand for, where the study has other names for them."""
        pairs = [] if self.coded else zip(ARMS, self.arms(name), strict=True)
        said = [f"The {arm} arm is {label}." for arm, label in pairs if label.casefold() != arm]
        return [" ".join(said)] if said else []

    def _placed(self, name: str, blocks: Iterable[Block], analysis: str = "") -> Iterator[Block]:
        """Each names its endpoint, analysis set and arms, so that it can be filed alone."""
        plan, population = self.cut.open.design.plan, self._population(name)
        for supporting in plan.endpoints[name].keys.analyses:
            if supporting.label == analysis and "population" in supporting.data:
                population = analysis_set_of(plan, supporting.data) or EVERYONE
        for block in blocks:
            if isinstance(block, Table | Figure):
                block = replace(block, population=population, footnotes=[*block.footnotes, *self._key(name)])
            yield within(self.shared.prefix(name), block)

    def figures(self, name: str, *, curves: bool) -> Iterator[Block]:
        blocks: list[Figure | Paragraph] = []
        if run := self.monitoring.runs.get(name):
            # The chart's own words give the endpoint's decision by itself, which the graph may overrule.
            is_running = run.tested < len(run.bounds) and not (self.cut.ended or run.ended)
            ahead = ["The boundaries of future analyses are projected."] if is_running else []
            drawn = sections.figures(run, ["path"])
            blocks += [replace(each, footnotes=ahead) if isinstance(each, Figure) else each for each in drawn]
        if (cohort := self.cohorts.get(name)) and curves:
            blocks += sections.figures(
                cohort, ["incidence", "posterior"] if cohort.settings.shows_posterior else ["incidence"]
            )
        yield from self._placed(name, blocks)
        if cohort and len(cohort.efficacy.labels) > 1:
            yield from sections.forest(self.rows(name))

    def tests(self, name: str) -> Iterator[Block]:
        """The analyses against their boundaries, and what follows from them while the endpoint holds alpha."""
        monitoring = self.monitoring
        yield from self._supporting(name)
        if (run := monitoring.runs.get(name)) is None:
            yield Paragraph("No analysis has been performed.", "note")
            return
        analyses = replace(monitoring.looks_table(name), title=run.rows().title)
        if not run.split_decides:  # then the exposure ratio decides nothing, and the page has no room for it
            analyses = replace(analyses, columns=[each for each in analyses.columns if each.keys != "exposure_ratio"])
        decision, tables = monitoring.endpoints[name], [analyses]
        if decision.decision != "not tested" and self.cut.open.kind != "safety":
            tables += monitor_tables.further(run, ahead=not (self.cut.ended or decision.ended))
        if (cohort := self.cohorts.get(name)) and cohort.settings.shows_posterior:
            tables.append(replace(_posterior_table(cohort), detail=not run.design.plan.success.bayesian))
        yield from self._placed(name, tables)

    def _with_findings(self, name: str) -> dict[str, AnalysedCohort]:
        """The primary analysis, under "", and under its label each supporting one that asks for more."""
        if name not in self.cohorts:
            return {}
        endpoint, supporting = self.cut.open.design.plan.endpoints[name], self.cut.arms.comparisons[name].supporting
        asking = [analysis.label for analysis in endpoint.keys.analyses if ASKING_KEYS & set(analysis.data)]
        return {"": self.cohorts[name]} | {label: supporting[label] for label in asking}

    def further_analyses(self, name: str) -> Iterator[Block]:
        """The analyses of clusters, a crossover, episodes, strains, risks and waning, as `cohort` shows them."""
        for label, cohort in self._with_findings(name).items():
            if isinstance(parts := findings(cohort), str):
                yield Paragraph(f"The further analyses could not be estimated: {parts}.", "note")
                continue
            if parts:
                said = [f"{label or 'Further analyses'} (all data at this cut, not adjusted for interim analyses)."]
                if cohort.crossover or cohort.episodes:  # their summaries go on from the estimate's
                    said.append(cohort.analysis.summary())
                yield Paragraph(" ".join([*said, *(part.summary() for part in parts)]))
            for part in parts:
                blocks = [*sections.figures(part, part.charts()[:1]), *part.tables(), *sections.notes(part)]
                yield from self._placed(name, [within(label, block) for block in blocks], label)

    def further_methods(self) -> Iterator[str]:
        for name in self.cohorts:
            for parts in map(findings, self._with_findings(name).values()):
                for part in [] if isinstance(parts, str) else parts:
                    yield from part.methods()

    def models(self, name: str) -> Iterator[Block]:
        """The regression models and tests for a study report's appendix."""
        if (cohort := self.cohorts.get(name)) and not isinstance(findings(cohort), str):
            yield from self._placed(name, [self._labelled(table).as_detail() for table in cohort.secondary_tables()])

    def _labelled(self, table: Table) -> Table:
        """The table, with the user's labels for any columns of subgroups."""
        if not table.group:
            return table
        return replace(table, data={**table.data, table.group: list(map(self._group_heading, table.data[table.group]))})

    def notes(self) -> Iterator[Paragraph]:
        """Each once, with the endpoints that it is about unless it is about all."""
        about: dict[str, list[str]] = {}
        for name, cohort in self.cohorts.items():
            how_read = for_report(cohort.follow_up.records.notes[self.coded :])  # the first gives the arms' codes
            for note in [*not_counted(cohort.follow_up), *map(Detail, how_read)]:
                about.setdefault(note, []).append(self.shared.heading(name))
        said = list(self.monitoring.notes())
        for note, names in about.items():
            named = note if len(names) == len(self.cohorts) else f"{'; '.join(names)}: {note}"
            said.append(Detail(named) if isinstance(note, Detail) else named)
        yield from as_notes(dict.fromkeys(said))
