"""The reports of a data cut: the open one, the closed one and, once the trial is known to have ended, the final one."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from casesplit.core.table import Table, printable
from casesplit.datacut.arms import Arms
from casesplit.datacut.cut import ClosedCut, OpenCut
from casesplit.datacut.listings import case_listing, deaths_in_the_list
from casesplit.datacut.reports import sections as of_plan
from casesplit.datacut.reports.efficacy import Efficacy
from casesplit.datacut.reports.shared_sections import Shared
from casesplit.datacut.sections.interface import SECTION_TITLES, ByArm
from casesplit.datacut.summary import NO_EFFICACY, purpose
from casesplit.reports import sections
from casesplit.reports.arrangement import arranged, numbered
from casesplit.reports.document import Block, Document, Heading, Paragraph, as_notes
from casesplit.reports.formats.write import as_file
from casesplit.reports.single import BLINDED, CLOSED_REPORT, OPEN_REPORT, UNBLINDED
from casesplit.safety.adverse_events.comparison import RATIO_METHOD

_REHEARSAL = "Rehearsal. The arms were assigned at random, so no result by arm, and no decision, is the trial's."
_FINAL = "Unblinded. Until the trial is unblinded, this report is as confidential as the closed report to the DSMB."
_CLOSED_ONLY = Paragraph("Efficacy is presented only in the closed report.")
_NO_EVENTS = Paragraph("No adverse event data were supplied for this report.", "note")
_NO_DEATHS = Paragraph("The data supplied for this report record neither deaths nor serious adverse events.", "note")
_NAMES_PEOPLE = "These listings reveal the arm of each participant in them."
_CODED = "Coded by letter. The key is kept separately, but a one-sided test shows which arm is the control."
MAX_CELLS_LISTED_ON_PAGES = 20_000  # longer listings are written as HTML alone


def open_files(shared: Shared, formats: Sequence[str]) -> dict[str, bytes]:
    """The open report in each format, by its path in the folder. The same cut gives the same bytes."""
    return _in_formats("open/open-report", open_report(shared), formats)


def closed_files(cut: ClosedCut, shared: Shared, formats: Sequence[str]) -> dict[str, bytes]:
    """The closed report and its listings, with the key to their arms if those are coded."""
    files = _in_formats("closed/closed-report", closed_report(cut, shared), formats)
    files |= _listing_files(cut, shared, formats, final=False)
    if cut.open.report.coded_arms:
        key = (f"{letter}: {cut.arms.labels[arm]}\n" for arm, letter in _letters(cut).items())
        files["closed/arm-codes.txt"] = "".join(sorted(key)).encode()
    return files


def final_files(cut: ClosedCut, shared: Shared, formats: Sequence[str]) -> dict[str, bytes]:
    """The final report, its listings, and each of its tables as an RTF file."""
    report = final_report(cut, shared)
    tables = {f"closed/tables/{name}.rtf": as_file(table, ".rtf") for name, table in single_tables(report)}
    return (
        _in_formats("closed/final-report", report, formats) | _listing_files(cut, shared, formats, final=True) | tables
    )


def _listing_files(cut: ClosedCut, shared: Shared, formats: Sequence[str], *, final: bool) -> dict[str, bytes]:
    if not cut.open.report.listings:
        return {}
    document = listings(cut, shared, final=final)
    cells = sum(len(table) * len(table.columns) for table in document.blocks if isinstance(table, Table))
    path = "closed/final-listings" if final else "closed/closed-listings"
    return _in_formats(path, document, formats if cells <= MAX_CELLS_LISTED_ON_PAGES else ["html"])


def _in_formats(path: str, report: Document, formats: Sequence[str]) -> dict[str, bytes]:
    return {f"{path}.{kind}": as_file(report, f".{kind}") for kind in formats}


def _document(
    cut: OpenCut,
    title: str,
    blocks: Sequence[Block],
    notice: str,
    *,
    facts: Sequence[tuple[str, str]] = (),
    ending: Sequence[Block] = (),
) -> Document:
    """A name in [report] that matches nothing is passed over. A message could reveal which tables the result gave."""
    study, report = cut.study, cut.report
    cover = [
        ("Protocol", study.protocol),
        ("Sponsor", study.sponsor),
        ("Data cut", f"{cut.date} (cut {cut.number})"),
        ("Purpose", purpose(cut.kind, cut.endpoints).capitalize()),
        *facts,
    ]
    return Document(
        title=title,
        blocks=arranged(blocks, ending, numbers=report.numbers, titles=report.titles, drop=report.drop),
        unblinded=notice != BLINDED,
        date=cut.date,
        study=study.title or "",
        protocol=study.protocol or "",
        cut=cut.date,
        source=", ".join(re.split(r"[/\\]", name)[-1] for name in cut.design.plan.files),
        notice=_REHEARSAL if cut.rehearsal else notice,
        rehearsal=cut.rehearsal,
        cover=Table.of_facts("", [(name, value) for name, value in cover if value]),
        paper=report.paper,
    )


# A chapter's title, and its blocks once it is known how the numbers of its tables begin.
_Chapter: TypeAlias = tuple[str, Callable[[str], Iterable[Block]]]


def _plain(title: str, blocks: Iterable[Block]) -> _Chapter:
    """A chapter whose tables and figures simply count from 1."""
    return title, partial(numbered, list(blocks))


def _in_order(chapters: Sequence[_Chapter], prefix: str = "") -> Iterator[Block]:
    """The chapters, numbered from 1. Those of a study report are subsections of its section `prefix`."""
    for place, (title, blocks) in enumerate(chapters, start=1):
        yield Heading(f"{prefix}{place}  {title}", 2 if prefix else 1)
        yield from blocks(f"{prefix}{place}.")


def _described(shared: Shared, arms: Arms | None) -> list[_Chapter]:
    """The chapters that have the same tables under the same numbers, pooled or by arm."""
    participants = shared.participants.pooled if arms is None else partial(shared.participants.by_arm, arms)
    if not shared.cut.endpoints:
        return [
            _plain("Enrolment", [*shared.enrolment(arms), *shared.amendments, *as_notes(shared.cut.notes)]),
            ("Participants", participants),
        ]
    figures, dates = shared.forecasts
    return [
        _plain("Design and stopping rules", shared.design),
        _plain("Enrolment", shared.enrolment(arms)),
        ("Participants", participants),
        _plain("Cases and forecast", [*figures, shared.cases(arms), *dates]),
    ]


def _open_sections(cut: OpenCut) -> Iterator[_Chapter]:
    """A chapter for each section that can be pooled. Adverse events have one even where the plan does not."""
    for name, title in SECTION_TITLES.items():
        if name in cut.sections and (result := cut.sections[name].pooled):
            yield title, partial(of_plan.pooled, result)
        elif name == "safety":
            yield _plain(title, [_NO_EVENTS])


def _closed_sections(results: Mapping[str, ByArm]) -> dict[str, _Chapter]:
    """The same chapters by arm, under the sections' names."""
    chapters = {"safety": _plain(SECTION_TITLES["safety"], [_NO_EVENTS])}
    return chapters | {name: (SECTION_TITLES[name], partial(of_plan.by_arm, results[name])) for name in results}


def _with_methods(chapters: Sequence[_Chapter], paragraphs: Sequence[str]) -> list[Block]:
    return [*_in_order(chapters), *sections.methods(f"{len(chapters) + 1}  Methods", paragraphs)]


def open_report(shared: Shared) -> Document:
    """The open report. It has no checksum, since that of the data changes with the arms."""
    cut = shared.cut
    chapters = [_plain("Summary", shared.summary()), *_described(shared, None)]
    if cut.endpoints:
        chapters.append(_plain("Efficacy", [_CLOSED_ONLY]))
    chapters += _open_sections(cut)
    methods = [text for section in cut.sections.values() if section.pooled for text in section.pooled.methods()]
    blocks = _with_methods(chapters, [*shared.forecast_methods(), *methods])
    return _document(cut, OPEN_REPORT, blocks, BLINDED)


def _letters(cut: ClosedCut) -> dict[str, str]:
    """Each arm's letter. The order follows from the arms' codes alone, so it is the same at every cut."""
    whole = "\n".join(sorted(cut.arms.labels))
    order = sorted(cut.arms.labels, key=lambda arm: hashlib.sha256(f"{whole}\n{arm}".encode()).digest())
    return {arm: f"Arm {of_plan.letter(order.index(arm)).upper()}" for arm in cut.arms.labels}


def _closed_methods(efficacy: Efficacy | None, results: Mapping[str, ByArm], *, final: bool) -> list[str]:
    """The statistical methods, less the design's, which stand in its section."""
    of_sections = [text for shown in results.values() for each in shown.comparisons.values() for text in each.methods()]
    of_sections = [text for text in of_sections if text != RATIO_METHOD]  # these reports give only risk differences
    return [*(efficacy.methods(final=final) if efficacy else ()), *of_sections]


def _conclusion_without_efficacy(cut: ClosedCut, results: Mapping[str, ByArm]) -> list[Block]:
    """What each section found, with immunogenicity first, since such a trial rests on it."""
    names = sorted(results, key=lambda name: name != "immunogenicity")
    said: list[str] = []
    for shown in map(results.__getitem__, names):
        said += filter(None, [shown.standing, *(result.summary() for result in shown.comparisons.values()), shown.lead])
    lead, *rest = said or [NO_EFFICACY]
    return [Paragraph(lead, "lead"), *map(Paragraph, rest), *as_notes(cut.notes)]


def _provenance(cut: ClosedCut, recipe: Mapping[str, str]) -> list[Block]:
    """It lists the columns that were read on one line for each kind of data."""
    headings = {"endpoints": [heading for cohort in cut.cohorts.values() for heading in cohort.columns().values()]}
    for role, heading in cut.arms.columns_read.items():
        headings.setdefault(role.partition(":")[0], []).append(heading)
    columns = {kind: ", ".join(dict.fromkeys(names)) for kind, names in headings.items() if names}
    return list(sections.provenance(recipe, cut.inputs, columns))


def _changed_cases(cut: ClosedCut) -> list[Table]:
    """The table of cases that have changed since the cut before, if any have."""
    return [cut.changes] if len(cut.changes) else []


def _closed_efficacy(efficacy: Efficacy, number: str) -> Iterator[Block]:
    for place, name in enumerate(efficacy.monitoring.endpoints, start=1):
        results = [*efficacy.figures(name, curves=place == 1), *efficacy.table(name), *efficacy.tests(name)]
        results += efficacy.further_analyses(name)
        if heading := efficacy.shared.prefix(name):
            yield Heading(f"{number}{place}  {heading}", 2)
        yield from numbered(results, f"{number}{place}." if heading else number)
    yield Heading("Notes", 2)
    yield from efficacy.notes()


def _as_closed(cut: ClosedCut) -> tuple[Arms, Mapping[str, ByArm]]:
    """The arms and the sections' results as the closed report shows them: under letters, if the plan says so."""
    if not cut.open.report.coded_arms:
        return cut.arms, cut.sections
    arms = replace(cut.arms, labels=_letters(cut), coded=True)
    return arms, cut.open.sections_by_arm(arms)


def listings(cut: ClosedCut, shared: Shared, *, final: bool) -> Document:
    """The listings of the closed report, or those of the final one under their numbers in ICH E3."""
    arms, results = (cut.arms, cut.sections) if final else _as_closed(cut)
    events = results["safety"].listings if "safety" in results else deaths_in_the_list(arms)
    cases = [case_listing(arms, name, shared.label(name)) for name in arms.comparisons]
    first, second = ("14.3.2", "16.2.6") if final else ("L1", "L2")
    blocks = [Heading(f"{first}  Deaths and serious adverse events"), *numbered(events or [_NO_DEATHS], f"{first}.")]
    if cases:
        blocks += [Heading(f"{second}  Endpoint cases"), *numbered(cases, f"{second}.")]
    title = f"Listings for the {'final' if final else 'closed'} report"
    return _document(cut.open, title, blocks, f"{_FINAL if final else UNBLINDED} {_NAMES_PEOPLE}")


def closed_report(cut: ClosedCut, shared: Shared) -> Document:
    """The closed report: the decision, and then the open report's sections by arm, with efficacy."""
    arms, results = _as_closed(cut)
    efficacy = Efficacy(cut, cut.monitoring, shared, arms.labels, arms.coded) if cut.monitoring else None
    if efficacy:
        decision = [*efficacy.decision(), *efficacy.standing(), *efficacy.overview(), *_changed_cases(cut)]
        chapters: list[_Chapter] = [
            _plain("Decision", [*decision, *as_notes(cut.notes)]),
            *_described(shared, arms),
            (efficacy.title, partial(_closed_efficacy, efficacy)),
        ]
    else:
        chapters = [_plain("Summary", _conclusion_without_efficacy(cut, results)), *_described(shared, arms)]
    chapters += _closed_sections(results).values()
    blocks = _with_methods(chapters, [*_closed_methods(efficacy, results, final=False), *shared.forecast_methods()])
    facts = [("Arms", _CODED)] if arms.coded else []
    return _document(cut.open, CLOSED_REPORT, blocks, UNBLINDED, facts=facts, ending=_provenance(cut, {}))


def _final_endpoint(efficacy: Efficacy, name: str, number: str) -> list[Block]:
    """The efficacy table has the number of the endpoint's subsection, and the rest count from there."""
    results = [*efficacy.figures(name, curves=True), *efficacy.tests(name), *efficacy.models(name)]
    results += efficacy.further_analyses(name)
    return [*(replace(table, number=number.rstrip(".")) for table in efficacy.table(name)), *numbered(results, number)]


def _final_efficacy(efficacy: Efficacy) -> list[_Chapter]:
    cut, shared = efficacy.cut, efficacy.shared
    title = "All endpoints" if len(cut.open.endpoints) > 1 else "Decision and cases"
    together = [*efficacy.standing(), shared.cases(cut.arms), *_changed_cases(cut)]
    return [
        *((shared.heading(name), partial(_final_endpoint, efficacy, name)) for name in efficacy.monitoring.endpoints),
        _plain(title, [*together, *efficacy.notes()]),
        _plain("Design and stopping rules", shared.design),
    ]


def final_report(cut: ClosedCut, shared: Shared) -> Document:
    """The final report, numbered as in section 14 of ICH E3.

    Table 14.2 is the prespecified analysis of every endpoint, and Table 14.2.k is the efficacy table of endpoint k.
    """
    efficacy = Efficacy(cut, cut.monitoring, shared, cut.arms.labels) if cut.monitoring else None
    demographics = [*shared.participants.by_arm(cut.arms, ""), *shared.enrolment(cut.arms)]
    if efficacy:
        conclusion, effects = list(efficacy.decision()), _final_efficacy(efficacy)
    else:
        conclusion, effects = _conclusion_without_efficacy(cut, cut.sections), []
        demographics += shared.amendments
    blocks = [Heading("Conclusion"), *conclusion, Heading("14.1  Demographic data"), *numbered(demographics, "14.1.")]

    safety = _closed_sections(cut.sections)
    if "immunogenicity" in safety:
        effects.append(safety.pop("immunogenicity"))
    if effects:
        blocks.append(Heading(f"14.2  {efficacy.title if efficacy else 'Immunogenicity'} data"))
        if efficacy:
            blocks += [replace(table, number="14.2") for table in efficacy.overview()]
        blocks += _in_order(effects, "14.2.")
    blocks += [Heading("14.3  Safety data"), *_in_order(list(safety.values()), "14.3.")]
    blocks += sections.methods("Statistical methods", _closed_methods(efficacy, cut.sections, final=True))
    ending = _provenance(cut, {"Plan": cut.open.design.plan.to_toml()})
    return _document(cut.open, "Final report: CSR tables and figures", blocks, _FINAL, ending=ending)


def single_tables(report: Document) -> Iterator[tuple[str, Document]]:
    """Each numbered table by itself, under a name that is safe and its own whatever number the user gave it."""
    used_names: set[str] = set()
    for table in (block for block in report.blocks if isinstance(block, Table) and block.number):
        name = "table-" + re.sub(r"[^a-z0-9.]+", "-", printable(table.number).lower())[:60]
        while name in used_names:
            name += "-again"
        used_names.add(name)
        yield name, replace(report, blocks=[table], cover=None, titled=False)
