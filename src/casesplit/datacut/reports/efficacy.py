"""A closed or final report's efficacy: the decision, and each endpoint against its boundaries."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from casesplit.cohorts.conventions import not_counted
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.content import Detail
from casesplit.core.rounding import ABSENT, chance, listing, p_value, versus
from casesplit.core.table import Column, Table
from casesplit.datacut.cut import ClosedCut
from casesplit.datacut.description import EVERYONE
from casesplit.datacut.estimands import supporting_table
from casesplit.datacut.flow import analysis_set_of
from casesplit.datacut.further_analyses import ASKING_KEYS, findings
from casesplit.datacut.reports.shared_sections import Shared
from casesplit.designs.design_tables import interval_level, nominal
from casesplit.inference.borrowing import borrowed_facts
from casesplit.inference.efficacy_table import NOT_ESTIMABLE, EfficacyRows
from casesplit.monitoring import monitor_tables
from casesplit.monitoring.trial_monitoring import TrialMonitoring
from casesplit.plan.plan import SOLE_ENDPOINT
from casesplit.reports import sections
from casesplit.reports.document import Block, Figure, Paragraph, as_notes, for_report
from casesplit.reports.sections import within

_UNADJUSTED = (
    "Unadjusted: descriptive, from all the data at this cut, with no allowance for interim analyses or multiplicity."
)
_IN_THE_FLOW = "with no record of this endpoint."  # the flow of participants counts them, each under their reason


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
        return replace(
            rows,
            endpoint=named,
            arms=self.arms(name),
            population=self._population(name),
            groups=list(map(self._group_heading, rows.groups)),
            formula=self._with_labels(name, rows.formula),
            unadjusted=self._unadjusted(name),
        )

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

    def standing(self) -> Iterator[Table]:
        """Each endpoint's decision. Adjusted p-values go to the appendix, since no boundary applies to them."""
        table = self.monitoring.rows()
        adjusted = [column for column in table.columns if "adjusted_p_value" in column.keys]
        yield replace(
            table,
            title=table.title if len(table) > 1 else "Decision",
            columns=[column for column in table.columns if column not in adjusted and column.keys != ("ve", "scale")],
            footnotes=["Splits are vaccine v control cases, at the analysis shown."],
        )
        if adjusted:
            footnote = "The adjusted p-value is one-sided, and allows for interim analyses and multiplicity."
            yield Table(
                "Adjusted p-values", table.data, [table.columns[0], *adjusted], footnotes=[footnote]
            ).as_detail()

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
                if row != deciding or not self._is_tested(name):
                    estimate = {**estimate, "p_value": None}
                rows.append(
                    {
                        "endpoint": self.shared.heading(name) if row == deciding else "Descriptive update",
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

        def with_limits(symbol: str, ve: float | None, lower: float | None, upper: float | None) -> str:
            text = effects[symbol].estimate_or_limit(ve, lower, upper)
            if text == ABSENT:
                return "not estimable"
            return f"{symbol} {text}" if len(effects) > 1 else text

        def nominal_alpha(p: float | None, level: float) -> str:
            return ABSENT if p is None else nominal((1 - level) / 2)

        columns = [
            Column("Endpoint", "endpoint"),
            Column("Data cut", "date"),
            Column("Split", ("vaccine_cases", "control_cases"), versus),
            Column(f"{heading} (CI)", ("effect", "ve", "lower", "upper"), with_limits),
            Column("CI level", "level", lambda level: interval_level((1 - level) / 2)),
            Column("Null", "null"),
            Column("One-sided p-value", "p_value", p_value),
            Column("Nominal alpha", ("p_value", "level"), nominal_alpha),
            Column("Method", "method"),
        ]
        footnotes = ["Splits are vaccine v control cases. CI: confidence interval."]
        if any(row["vaccine_cases"] and not row["control_cases"] for row in rows):
            footnotes.append(NOT_ESTIMABLE)
        tested = [name for name in self.cohorts if self._is_tested(name)]
        if any(self._is_alpha_adjusted(name) for name in tested):
            footnotes.append(
                "Where the null hypothesis was tested, the CI is alpha-adjusted: it excludes the null value exactly "
                "when the p-value is below the nominal alpha."
            )
        if 0 < len(tested) < len(rows):
            footnotes.append("A row with no p-value is descriptive: no hypothesis was tested.")
        title = "Prespecified analysis" + (" of each endpoint" if len(self.monitoring.endpoints) > 1 else "")
        if not tested:
            title = "Descriptive estimates (no hypothesis tested)"
            columns = [column for column in columns if column.keys not in ("null", "p_value", ("p_value", "level"))]
        yield Table(title, {key: [row[key] for row in rows] for key in rows[0]}, columns, footnotes=footnotes)

    def _is_tested(self, name: str) -> bool:
        """Whether the analysis that the conclusion gives for the endpoint tested its null hypothesis."""
        decision = self.monitoring.endpoints[name]
        run, row = decision.monitoring, decision.deciding_row
        if run is None or decision.decision == "not tested" or not run.looks.cases[row]:
            return False
        return row < run.tested and bool(run.nominal_alphas[row] > 0)

    def _is_alpha_adjusted(self, name: str) -> bool:
        """Whether the prespecified interval has another level than the efficacy table's."""
        estimate = self.monitoring.endpoints[name].estimate
        return estimate is not None and not math.isclose(estimate["level"], self.cohorts[name].settings.level)

    def _unadjusted(self, name: str) -> str:
        """The footnote that tells the intervals at this cut from the prespecified one; "" if that is among them."""
        decision = self.monitoring.endpoints[name]
        run, estimate, row = decision.monitoring, decision.estimate, decision.deciding_row
        if run is None or estimate is None or not self._is_tested(name):
            return _UNADJUSTED
        is_of_this_cut = run.looks.dates is not None and run.looks.dates[row].item() == self.cut.open.date
        if is_of_this_cut and not self._is_alpha_adjusted(name):
            return ""
        if estimate["ve"] is None:  # the record's way of saying that it is not finite
            return _UNADJUSTED
        effect = run.design.plan.effect
        limits = effect.range(-math.inf if estimate["lower"] is None else estimate["lower"], estimate["upper"])
        return (
            f"{_UNADJUSTED} The prespecified result is that of analysis {row + 1}: {effect.symbol} "
            f"{effect.value(estimate['ve'])}, {interval_level((1 - estimate['level']) / 2)} CI {limits}."
        )

    def table(self, name: str) -> Iterator[Table]:
        if name in self.cohorts:
            yield self.rows(name).table()

    def _supporting(self, name: str) -> Iterator[Table]:
        plan, comparison = self.cut.open.design.plan, self.cut.arms.comparisons[name]
        if comparison.supporting and self.cut.open.kind != "safety":
            cohorts = comparison.cohort, comparison.supporting
            unadjusted = self._unadjusted(name) if name in self.cohorts else _UNADJUSTED
            table = supporting_table(plan, plan.endpoints[name], *cohorts, self.arms(name), unadjusted)
            yield within(self.shared.prefix(name), table)

    def _key(self, name: str) -> list[str]:
        """Whom the words vaccine and control stand for, where the trial has several vaccine arms."""
        if self.coded or len(self.cut.open.design.plan.arms) == 1:
            return []
        return ["The comparison is of {} (vaccine) with {} (control).".format(*self.arms(name))]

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
            charts = ["incidence", "posterior"] if cohort.settings.shows_posterior else ["incidence"]
            blocks += sections.figures(cohort, charts, self.arms(name))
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
        if not run.looks.cases.any():  # then there is nothing to estimate
            tables = [table for table in tables if not table.detail]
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
                which = f'The results below, for the analysis "{label}",' if label else "The results below"
                said = [f"{which} use all the data at this cut, and are not adjusted for interim analyses."]
                if cohort.crossover or cohort.episodes:  # their summaries go on from the estimate's
                    said.append(cohort.analysis.summary())
                yield Paragraph(" ".join([*said, *(part.summary() for part in parts)]))
            for part in parts:
                drawn = sections.figures(part, part.charts()[:1], self.arms(name))
                blocks = [*drawn, *part.tables(), *sections.notes(part)]
                yield from self._placed(name, [within(label, block) for block in blocks], label)

    def methods(self, *, final: bool) -> Iterator[str]:
        """The paragraphs on efficacy, less the design's. One that is not true of every endpoint names its own."""
        left_out = set(self.cut.open.design.methods())
        about: dict[str, list[str]] = {}
        for name, cohort in self.cohorts.items():
            paragraphs = list((replace(cohort, monitoring=None) if final else cohort.analysis).methods())
            if final and cohort.has_curves:  # waning is reported only where the plan asks for it
                paragraphs = [text for text in paragraphs if text not in cohort.waning.methods()]
            for parts in map(findings, self._with_findings(name).values()):
                paragraphs += [] if isinstance(parts, str) else [text for part in parts for text in part.methods()]
            for text in dict.fromkeys(paragraphs):
                about.setdefault(self._with_labels(name, text), []).append(self.shared.heading(name))
        yield from (self._about(names, text) for text, names in about.items() if text not in left_out)
        yield from (text for text in self.monitoring.methods() if text not in left_out)

    def _about(self, headings: Sequence[str], text: str) -> str:
        """The text, after the endpoints that it is about, unless it is about all."""
        return text if len(headings) == len(self.cohorts) else f"{'; '.join(headings)}: {text}"

    def _with_labels(self, name: str, text: str) -> str:
        """The text, with labels for the columns that the endpoint's analysis is stratified by or adjusted for."""
        choices, label_of = self.cohorts[name].choices, self.cut.open.report.label_of
        for word, headings in (("by", choices.strata), ("for", choices.adjustments)):
            if headings:
                text = text.replace(f" {word} {listing(headings)}", f" {word} {listing(list(map(label_of, headings)))}")
        return text

    def models(self, name: str) -> Iterator[Block]:
        """The regression models and tests for a study report's appendix."""
        cohort = self.cohorts.get(name)
        if cohort and cohort.estimation.cases.any() and not isinstance(findings(cohort), str):
            tables = [self._labelled(name, table).as_detail() for table in cohort.secondary_tables()]
            yield from self._placed(name, tables)

    def _labelled(self, name: str, table: Table) -> Table:
        """The table, with labels for any columns of subgroups, strata and covariates."""
        table = replace(table, footnotes=[self._with_labels(name, note) for note in table.footnotes])
        if not table.group:
            return table
        return replace(table, data={**table.data, table.group: list(map(self._group_heading, table.data[table.group]))})

    def notes(self) -> Iterator[Paragraph]:
        """Each once, with the endpoints that it is about unless it is about all."""
        about: dict[str, list[str]] = {}
        for name, cohort in self.cohorts.items():
            how_read = for_report(cohort.follow_up.records.notes[self.coded :])  # the first gives the arms' codes
            how_read = [note for note in how_read if not note.endswith(_IN_THE_FLOW)]
            for note in [*not_counted(cohort.follow_up), *map(Detail, how_read)]:
                about.setdefault(note, []).append(self.shared.heading(name))
        said = list(self.monitoring.notes())
        for note, names in about.items():
            named = self._about(names, note)
            said.append(Detail(named) if isinstance(note, Detail) else named)
        yield from as_notes(dict.fromkeys(said))
