"""The report of one result: its title, what goes with it, and its document. A design's reads as a protocol."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from casesplit.calendar.forecast.forecast import Forecast
from casesplit.cohorts.cohort import Cohort
from casesplit.cohorts.planned import joined
from casesplit.cohorts.results import AnalysedCohort
from casesplit.core.errors import InputError
from casesplit.core.options import public
from casesplit.core.percent import as_typed
from casesplit.core.result import Combined, Result, unwrapped
from casesplit.core.table import Table
from casesplit.designs.design_tables import abridged, shows_posterior
from casesplit.designs.design_text import hypotheses, null_sentence
from casesplit.designs.endpoint_design import Design
from casesplit.designs.result import DesignResult
from casesplit.designs.sample_size.endpoint_calendar import Calendar
from casesplit.designs.sample_size.trial_calendar import TrialCalendar
from casesplit.designs.solve import as_plan
from casesplit.designs.trial_design import TrialDesign
from casesplit.inference.analysis import Analysis
from casesplit.inference.prior_description import prior
from casesplit.inference.table import TableAnalysis
from casesplit.monitoring.endpoint_monitoring import Monitoring
from casesplit.monitoring.trial_monitoring import Decisions
from casesplit.reports import bayesian_design, sections
from casesplit.reports.arrangement import arranged, check_names, in_body, numbered
from casesplit.reports.document import Block, Document, Heading, Paragraph

UNBLINDED = "Unblinded. Confidential to the closed session of the DSMB until the trial is unblinded."
BLINDED = "Blinded. All data are pooled over the arms, and treatment allocation was not used."
OPEN_REPORT, CLOSED_REPORT = "Open report to the DSMB", "Closed report to the DSMB"
_OF_EFFICACY = (Analysis, TableAnalysis, AnalysedCohort, Monitoring, Decisions)
_REPEATS = {"share", "observed"}  # charts that show nothing new beside the others


@dataclass(frozen=True, eq=False, repr=False)
class Bundle(Combined):
    """A result and what goes with it, under the report's own title."""

    name: str = ""
    study: str = ""
    protocol: str = ""
    cut: datetime.date | None = None

    @property
    def title(self) -> str:
        return self.name or self.main.title

    @property
    def notice(self) -> str:
        """Who may see it."""
        if self.unblinded:
            return UNBLINDED
        return BLINDED if self.cut else ""

    def conclusions(self) -> list[str]:
        return [part.summary() for part in self.parts]


def _with_design(design: Design, attached: Mapping[str, Result]) -> dict[str, Result]:
    """For the protocol and the regulator: what is attached, and any prior that has no section of the design's."""
    plan, extras = design.plan, dict(attached)
    if plan.rests_on_prior and not bayesian_design.follows_guidance(design):
        deciding = plan.prior if plan.success.bayesian else plan.predictive_prior
        extras["prior_description"] = prior(deciding, ratio=plan.ratio, null=as_typed(plan.null_ve), cases=design.total)
    return extras


@public()
def final_report(run: Monitoring, cohort: Cohort) -> Bundle:
    """Join a trial's monitoring to its participants' analysis. Until the trial ends, this is a closed report.

    Args:
        run: What `monitor` gave.
        cohort: What `cohort` gave. It is analysed again under the plan's null, level and prior, and refused if it was
            given another null, or if its cases are not those of the analyses in `run`.

    Returns:
        A result to pass to `report`.

    Examples:
        >>> import casesplit as cs
        >>> people = cs.cohort(cs.synthetic(6000), vaccine="Vaccine")
        >>> run = cs.monitor(cs.Plan(target_ve="60%", looks=[30]), people.looks("2031-01-01"))
        >>> cs.final_report(run, people).title
        'Final analysis report'
    """
    analysed = unwrapped(cohort)
    if not isinstance(run, Monitoring) or not isinstance(analysed, AnalysedCohort):
        raise InputError("give what monitor returned, and then what cohort returned")
    return bundle(joined(analysed, run))


def _last_analysis_date(*runs: Monitoring) -> datetime.date | None:
    dates = [run.looks.dates[-1].item() for run in runs if run.looks.dates is not None]
    return max(filter(None, dates), default=None)


def bundle(result: Result) -> Bundle:
    """The report that suits a result. Only a trial that is known to have ended has a final one."""
    if isinstance(result, Bundle):
        return result
    main, extras = (result.main, result.extras) if isinstance(result, Combined) else (unwrapped(result), {})
    if isinstance(main, DesignResult) and main.calendar:
        # In a report, the sample size has a section of its own.
        extras = {"calendar": main.calendar, **extras}
        main = replace(main, calendar=None)
    name, cut = "", None
    planned = main  # the result that has the plan
    if isinstance(main, Design):
        name, extras = "Design report", _with_design(main, extras)
    elif isinstance(main, TrialDesign):
        name = "Design report"
    elif isinstance(main, Monitoring):
        name, cut = CLOSED_REPORT, _last_analysis_date(main)
    elif isinstance(main, Decisions):
        name, cut = CLOSED_REPORT, _last_analysis_date(*main.runs.values())
    elif isinstance(main, Forecast):
        name, cut = OPEN_REPORT, main.cut
    elif isinstance(main, AnalysedCohort):
        name, cut = "Efficacy analysis report", main.follow_up.cut
        if run := main.monitoring:
            name = "Final analysis report" if run.ended else CLOSED_REPORT
            planned = run
    return Bundle(main, extras, name, *_study(planned), cut)


def _study(result: Result) -> tuple[str, str]:
    """The title and the protocol, if there is a plan behind the result and it gives them."""
    design = getattr(result, "design", result)
    if not isinstance(design, Design | TrialDesign):
        return "", ""
    study = as_plan(design).study
    return study.title or "", study.protocol or ""


def _new_notes(result: Result, said: Sequence[str]) -> list[Paragraph]:
    """The result's notes, except those that one of the paragraphs `said` already has."""
    return [note for note in sections.notes(result, said) if not any(note.text in paragraph for paragraph in said)]


def _sample_size(calendar: Result | None) -> Iterator[Block]:
    """The SAP text of the sample size with the expected dates, if the plan has assumptions for them."""
    if isinstance(calendar, Calendar | TrialCalendar):
        yield from (Heading("Sample size and dates", 2), Paragraph(calendar.protocol()))
        yield from _results(calendar, calendar.charts(), [calendar.protocol(), calendar.summary()])


def _protocol_section(design: Design, calendar: Result | None) -> Iterator[Block]:
    """One endpoint's design as a protocol has it: hypotheses, stopping rules and operating characteristics."""
    boundaries, characteristics = abridged(design.rows()), design.characteristics_tables()
    placed = {table.title for table in (design.boundaries(), *characteristics)}
    rules = design.protocol().removeprefix(null_sentence(design)).lstrip()  # the null is under Hypotheses
    yield Heading("Statistical considerations")
    yield from (Heading("Hypotheses", 2), Paragraph(hypotheses(design)))
    yield from (Heading("Number of cases, analyses and stopping rules", 2), Paragraph(rules))
    yield from sections.figures(design, ["bounds"])
    yield from boundaries
    yield from _sample_size(calendar)
    yield Heading("Operating characteristics", 2)
    yield from sections.figures(design, [name for name in design.charts() if name != "bounds"])
    yield from map(in_body, characteristics)
    yield from (table for table in sections.tables(design) if table.title not in placed)
    yield from _new_notes(design, design.methods())


def _guidance_sections(design: Design) -> Iterator[Block]:
    """A Bayesian design's sections. The guidance asks for all their tables but the long one of the harm boundary."""
    harm_title = design.harm.table().title if design.harm else None
    for block in bayesian_design.endpoint_sections(design):
        yield block.as_detail() if isinstance(block, Table) and block.title == harm_title else in_body(block)


def _trial_section(design: TrialDesign, calendar: Result | None) -> Iterator[Block]:
    """As `_protocol_section`, for a trial with several endpoints. Each with a posterior rule then has its sections."""
    bayesian = [name for name, each in design.with_power.items() if bayesian_design.follows_guidance(each)]
    shown_later = tuple(f"{name}: " for name in bayesian)
    yield Heading("Statistical considerations")
    yield Heading("Endpoints, hypotheses and stopping rules", 2)
    yield from map(Paragraph, design.methods())
    if len(design.designs) > 1:
        yield from sections.figures(design, ["graph"])
    yield from (table for table in design.tables() if not table.title.startswith(shown_later))
    yield from _sample_size(calendar)
    if len(bayesian) < len(design.with_power):
        yield Heading("Operating characteristics", 2)
    if (first := next(iter(design.designs))) not in bayesian:
        drawn = sections.figures(design, [name for name in design.charts() if name != "graph"])
        yield from (sections.within(first, figure) for figure in drawn)
    yield from (table for table in design.appendix() if not table.title.startswith(shown_later))
    yield from _new_notes(design, design.methods())
    if bayesian:
        yield from bayesian_design.guide()
    for name in bayesian:
        yield Heading(f"Endpoint: {name}")
        yield Paragraph("These results are for this endpoint alone, at its planned alpha.")
        for block in _guidance_sections(design.designs[name]):
            yield replace(block, level=2) if isinstance(block, Heading) else sections.within(name, block)


def document_of(
    result: Result,
    inputs: Mapping[str, bytes | Path],
    command: str,
    *,
    numbers: Mapping[str, str] = {},
    titles: Mapping[str, str] = {},
    drop: Sequence[str] = (),
) -> Document:
    """The report of one result: its conclusion, tables, charts, methods and appendix, and how to reproduce it."""
    whole = bundle(result)
    checksums = {name: sections.checksum(content) for name, content in inputs.items()}
    today = datetime.date.today()
    recipe = {"Written on": today.isoformat(), "Command": command, **whole.recipe()}
    body, ending = numbered(list(_body(whole))), list(sections.provenance(recipe, checksums, whole.columns()))
    check_names([*body, *ending], numbers=numbers, titles=titles, drop=drop)
    return Document(
        title=whole.title,
        blocks=arranged(body, ending, numbers=numbers, titles=titles, drop=drop),
        unblinded=whole.unblinded,
        date=today,
        study=whole.study,
        protocol=whole.protocol,
        cut=whole.cut,
        source=", ".join(inputs) or "the values stated in this report",
        notice=whole.notice,
    )


def _charts(result: Result) -> list[str]:
    """The posterior can be plotted for any plan, but it is reported only for one that has a prior."""
    frequentist = isinstance(result, Monitoring) and not shows_posterior(result.design.plan)
    if isinstance(result, AnalysedCohort):
        frequentist = not result.leads_with_posterior
    return [name for name in result.charts() if not (frequentist and name == "posterior")]


def _is_disposition(table: Table, cohort: AnalysedCohort) -> bool:
    """Whether one of a cohort's tables is a table of disposition, whatever its title."""
    return table.data.keys() == cohort.follow_up.disposition_table("").data.keys()


def _results(part: Result, charts: Sequence[str], methods: Sequence[str]) -> Iterator[Block]:
    """A result's first table, its figures, and the rest. Only the details of efficacy are left for the appendix."""
    tables = sections.tables(part)
    if isinstance(part, AnalysedCohort):
        secondary = {table.title for table in part.secondary_tables()} if part.monitoring else set()
        tables = [table.as_detail() if table.title in secondary else table for table in tables]
        tables = [replace(table, detail=False) if _is_disposition(table, part) else table for table in tables]
    blocks = [*tables[:1], *sections.figures(part, charts), *tables[1:], *_new_notes(part, methods)]
    yield from blocks if isinstance(part, _OF_EFFICACY) else map(in_body, blocks)


def _body(whole: Bundle) -> Iterator[Block]:
    """The conclusion, a section for each part, and the methods."""
    methods, drawn, calendar = whole.methods(), set(_REPEATS), whole.extras.get("calendar")
    printed: set[str] = set()  # the paragraphs of methods that a design's section has
    yield Heading("Conclusion")
    yield from (Paragraph(text, "body" if index else "lead") for index, text in enumerate(whole.conclusions()))
    for part in whole.parts:
        if isinstance(part, Design) and bayesian_design.follows_guidance(part):
            yield from (*bayesian_design.guide(), *_guidance_sections(part), *_sample_size(calendar))
            printed.update(part.methods())
        elif isinstance(part, Design):
            yield from _protocol_section(part, calendar)
            printed.add(part.protocol())
        elif isinstance(part, TrialDesign):
            yield from _trial_section(part, calendar)
            printed.update(part.methods())
        elif part is not calendar or not isinstance(part, Calendar | TrialCalendar):  # else the design has shown it
            yield Heading("Results" if part.title == whole.title else part.title)
            yield from _results(part, [name for name in _charts(part) if name not in drawn], methods)
        drawn.update(part.charts())
    yield from sections.methods("Methods", (paragraph for paragraph in methods if paragraph not in printed))
