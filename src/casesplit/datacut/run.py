"""`run`: a data cut from start to finish. Check it against the record, work it out, and add it to the record."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from casesplit import __version__
from casesplit.core.errors import InputError, choice, option, quoted, quoted_list
from casesplit.core.options import Day, codes, public
from casesplit.core.rounding import listing
from casesplit.data.dates import one_date
from casesplit.datacut import amendments, completeness, due, history
from casesplit.datacut.analysis import RecordedCut, open_notes, with_counts, with_decisions
from casesplit.datacut.derive import Derivation, derive
from casesplit.datacut.folder import RECORD, Folder
from casesplit.datacut.inputs import Inputs
from casesplit.datacut.record import Amended, Cut, Kind, Record, Revision, Stop, checksums
from casesplit.datacut.same_cases import require_distinct_endpoints
from casesplit.datacut.summary import NO_EFFICACY, Checked, CutSummary, in_words
from casesplit.designs.solve import PlanLike, as_plan, solve
from casesplit.designs.trial_design import TrialDesign
from casesplit.plan.plan import Plan
from casesplit.plan.sections import DOCUMENT_FORMATS

_FORMATS = (*DOCUMENT_FORMATS, "none")
_CHANGES_LISTED = 8


@public()
def run(
    plan: PlanLike,
    *,
    cut: Day | None = None,
    folder: Path | None = None,
    safety_only: bool = False,
    final: bool = False,
    endpoints: str | Sequence[str] | None = None,
    stop: str | None = None,
    amend: str | None = None,
    confirm_extract: bool = False,
    check: bool = False,
    rehearse: bool = False,
    formats: Annotated[str, _FORMATS] | Sequence[Annotated[str, _FORMATS]] | None = None,
    files: Mapping[str, str | Path] | None = None,
) -> CutSummary | Checked:
    """Analyse a data cut: check for harm, test the endpoints that are due, and write the open and closed reports.

    Args:
        plan: A plan with a [data] section, or its file.
        cut: The last day that the data cover.
        folder: The trial's folder, the same for every cut. It holds the record, and open and closed parts.
        safety_only: A safety review: check for harm and describe the trial, but test no efficacy and spend no alpha.
        final: This cut is the final analysis, even if the planned number of cases has not been reached.
        endpoints: Test only these, even if they are not due. By default, those that have reached a planned analysis.
        stop: Record that the trial stops at the latest cut, for this reason, and write the final report.
        amend: The reason for an amendment to the plan since the previous cut.
        confirm_extract: Accept data with fewer participants than the last cut had, or that end weeks before the cut.
        check: Only validate the plan and the data. Nothing is tested or written.
        rehearse: A dry run: assign dummy arms at random, so that a blinded team can review every report.
        formats: The reports' formats: pdf, docx, rtf, html or none. By default the plan's, or else pdf.
        files: The path of each file that the plan names. No other path is then read.

    Returns:
        The pooled cases and the forecast. Nothing in it depends on the arms; the decision is in the closed files.

    Examples:
        >>> import tempfile, casesplit as cs
        >>> plan = cs.init(Path(tempfile.mkdtemp(), "trial.toml"), template="trial")
        >>> run(plan, cut="2030-06-01", folder=plan.parent / "cuts", formats="none").cut.number
        1
    """
    trial = as_plan(plan)
    named = _named_endpoints(trial, codes(endpoints))
    if safety_only and (final or named):
        other = option("final", True) if final else option("endpoints")
        raise InputError(f"{option('safety_only', True)} cannot go with {other}", "leave one out", "safety_only")
    chosen = trial.report.formats if formats is None else [choice("formats", one, _FORMATS) for one in codes(formats)]
    request = _Request(
        plan=trial,
        plan_file=Path(plan).expanduser() if isinstance(plan, str | Path) else None,
        inputs=Inputs(trial, files),
        kind="safety" if safety_only else "final" if final else "look",
        named=named,
        stop=_reason("stop", stop),
        amend=_reason("amend", amend),
        confirmed=confirm_extract,
        rehearsal=rehearse,
        formats=[one for one in dict.fromkeys(chosen) if one != "none"],
    )
    date = None if cut is None else one_date("cut", cut)
    if check:
        return _check(request, date, None if folder is None else Folder(folder))
    if date is None:
        raise InputError("no cut is given", f"give the last day that the data cover, as {option('cut', 'DATE')}", "cut")
    if folder is None:
        raise InputError("no folder is given", f"say where the reports go, with {option('folder', 'FOLDER')}", "folder")
    return replace(_take(request, date, Folder(folder)), folder=Path(folder), formats=request.formats)


def _named_endpoints(plan: Plan, names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in plan.endpoints:
            remedy = f"the plan's are {quoted_list(list(plan.endpoints), 20)}"
            raise InputError(f"endpoints names {quoted(name)}", remedy, "endpoints")
    return due.analysed_together(plan, names)


def _reason(keyword: str, reason: str | None) -> str | None:
    if reason is not None and not reason.strip():
        raise InputError(f"{keyword} is empty", "give the reason, which goes on record", keyword)
    return reason and reason.strip()


@dataclass(frozen=True, kw_only=True)
class _Request:
    """What the user asked of `run`. `plan_file` is None for a plan built in Python."""

    plan: Plan
    plan_file: Path | None
    inputs: Inputs
    kind: Kind
    named: list[str]
    stop: str | None
    amend: str | None
    confirmed: bool
    rehearsal: bool
    formats: list[str]


def _check(request: _Request, date: datetime.date | None, folder: Folder | None) -> Checked:
    """Make every check that a cut would, and say what it would test."""
    record, remarks = folder.record() if folder else Record(), []
    entry, question = None, None
    _require_same_kind_of_folder(request, record)
    if date is None:
        _amendment(request, record.cuts)
        design = _design(request.plan, record.cuts)
        derivation = derive(request.plan, request.inputs, None, rehearsal=request.rehearsal)
        require_distinct_endpoints(derivation, record.cuts)
    elif request.stop or record.cuts_up_to(date):
        design, derivation, _ = _cut_on_record(request, record, date)
    else:
        design, derivation, entry = _new_cut(request, record, date, folder or Folder("."))
        if _must_ask(design, derivation, entry):
            question = due.nothing_due(design, [*record.cuts, entry])
            remarks.append(f"This cut would be refused: {question}.")
    pooled = {name: derivation.pooled(name) for name in request.plan.endpoints}
    remarks += [design.summary() if design.designs else NO_EFFICACY, *open_notes(design, derivation)]
    checked = Checked(design, derivation.participants.height, pooled, remarks, bool(request.stop), question)
    if entry is None or question:
        return replace(checked, on_record=bool(date and not entry))
    tested = entry.looking if due.schedule_is_blind(request.plan, derivation) else []
    return replace(checked, kind=entry.kind, tested=tested)


def _take(request: _Request, date: datetime.date, folder: Folder) -> CutSummary:
    """Add a new cut or a stop to the record, or else write the files of a cut that is on it."""
    with folder.held():
        record = folder.record()
        _require_same_kind_of_folder(request, record)
        on_record = bool(request.stop or record.cuts_up_to(date))
        if on_record:
            design, derivation, cuts = _cut_on_record(request, record, date)
        else:
            design, derivation, entry = _new_cut(request, record, date, folder)
            if _must_ask(design, derivation, entry):
                raise due.nothing_due(design, [*record.cuts, entry])
            cuts = [*record.cuts, with_decisions(design, record.cuts, entry, record.stop)]

        stop = record.stop_before(date)
        if request.stop:
            stop = record.stop or Stop(cut=date, reason=request.stop)
        shown = RecordedCut(design, derivation, cuts, stop)
        results = shown.results()
        files = folder.named({**results, **shown.reports(request.formats)}, date, record.files)
        request.inputs.require_unchanged()

        new_files = checksums({name: content for name, content in files.items() if name not in record.files})
        if not on_record:
            entry = cuts[-1].model_copy(update={"files": new_files, "sections": shown.section_decisions()})
            record = record.with_cut(entry)
        elif new_files:
            plan = request.plan.to_toml().split("\n")
            record = record.with_revision(Revision(cut=date, version=__version__, plan=plan, files=new_files))
        record = record.with_stop(stop) if stop else record
        is_latest = date == record.cuts[-1].date and stop == record.stop
        read = [*request.inputs.paths.values(), *filter(None, [request.plan_file])]
        folder.write({RECORD: record.to_bytes(), **files, **(results if is_latest else {})}, read)
    return CutSummary(shown.open, [cut.date for cut in cuts], again=on_record and not request.stop)


def _require_same_kind_of_folder(request: _Request, record: Record) -> None:
    if record.cuts and record.cuts[0].rehearsal != request.rehearsal:
        problem = f"this folder holds {'a rehearsal' if record.cuts[0].rehearsal else 'the real trial'}"
        raise InputError(problem, "keep a rehearsal in a folder of its own", "folder")


def _new_cut(
    request: _Request, record: Record, date: datetime.date, folder: Folder
) -> tuple[TrialDesign, Derivation, Cut]:
    """The design in force, the data, and the cut's entry with all but its decisions."""
    plan, earlier = request.plan, record.cuts
    if earlier and date < earlier[-1].date:
        raise InputError(f"the cut, {date}, is before that of {earlier[-1].date} on record", "give a later one", "cut")
    amendment, design = _amendment(request, earlier), _design(plan, earlier)
    derivation = derive(plan, request.inputs, date, rehearsal=request.rehearsal)
    require_distinct_endpoints(derivation, earlier)

    doubts = list(completeness.doubts(derivation, date, folder.last_enrolment(record)))
    if doubts and not request.confirmed:
        remedy = f"give a complete extract or, if this one is right, say so with {option('confirm_extract', True)}"
        raise InputError(listing(doubts), f"an analysis cannot be undone, so {remedy}", "confirm_extract")

    kind = request.kind
    by_default = kind == "look" and not request.named
    none_left = due.schedule_is_blind(plan, derivation) and due.all_analyses_done(plan, earlier)
    if history.has_ended(earlier, record.stop) or (by_default and none_left):
        kind = "follow-up"
    entry = Cut(
        date=date,
        kind=kind,
        named=request.named,
        looking=[],
        rehearsal=request.rehearsal,
        version=__version__,
        amendment=amendment,
        confirmed=doubts,
        plan_file=_relative_path(request, folder.path),
        plan=plan.to_toml().split("\n"),
        designs=design.frozen(),
        inputs=request.inputs.checksums,
        endpoints={},
        formats=request.formats,
    )
    entry = with_counts(design, derivation, earlier, entry)
    if request.rehearsal and _must_ask(design, derivation, entry):
        # It spends no real alpha, and is there to show every output before the first analysis.
        entry = due.with_tests_chosen(design, earlier, entry.model_copy(update={"named": list(plan.endpoints)}))
    return design, derivation, entry


def _must_ask(design: TrialDesign, derivation: Derivation, entry: Cut) -> bool:
    """Whether the cut was left to test what is due, nothing is, and saying so would not reveal the arms."""
    nothing_due = entry.kind == "look" and bool(entry.endpoints) and not entry.named and not entry.looking
    return nothing_due and due.schedule_is_blind(design.plan, derivation)


def _cut_on_record(request: _Request, record: Record, date: datetime.date) -> tuple[TrialDesign, Derivation, list[Cut]]:
    """The design, the data and the cuts up to one that is on record, once they are known to be the same as then."""
    if request.stop:
        _require_can_stop(request.stop, record, date)
    cuts = record.cuts_up_to(date)
    recorded = cuts[-1]
    _require_same_purpose(request, recorded)
    if sorted(recorded.inputs.values()) != sorted(request.inputs.checksums.values()):
        changed = [name for name, digest in request.inputs.checksums.items() if digest not in recorded.inputs.values()]
        problem = f"the cut of {date} is on record, and {listing(changed) or 'its data'} has changed since"
        remedy = "an analysis is never rewritten, so restore its data; changed cases count from the next cut"
        raise InputError(problem, remedy, "cut")
    if changed := amendments.changes(history.plan_at(recorded), request.plan, recorded.columns):
        problem = f"the cut of {date} is on record under another plan, which differs in {_some_of(changed)}"
        raise InputError(problem, f"a change applies from a later cut, with {option('amend', 'REASON')}", "plan")
    design = TrialDesign(request.plan, solve(request.plan, recorded.designs))
    derivation = derive(request.plan, request.inputs, date, rehearsal=request.rehearsal)
    if not recorded.has_same_cases(with_counts(design, derivation, cuts[:-1], recorded)):
        problem = f"the data of {date} no longer give the cases on record"
        raise InputError(problem, f"use casesplit {recorded.version}, which took that cut", "cut")
    return design, derivation, cuts


def _require_can_stop(reason: str, record: Record, date: datetime.date) -> None:
    if record.stop:
        if record.stop != Stop(cut=date, reason=reason):
            problem = f"the trial is on record as stopped at the cut of {record.stop.cut}, and that cannot be changed"
            raise InputError(problem, f"leave out {option('stop')}; a later cut is follow-up", "stop")
    elif not record.cuts or date > record.cuts[-1].date:
        problem = f"the cut of {date} is not on record"
        raise InputError(problem, f"run it first without {option('stop')}, and then record the stop", "stop")
    elif date != record.cuts[-1].date:
        problem = f"a trial is stopped at its latest cut, which is that of {record.cuts[-1].date}"
        raise InputError(problem, f"give {option('cut', str(record.cuts[-1].date))}", "cut")


def _require_same_purpose(request: _Request, recorded: Cut) -> None:
    """A stop need not repeat what its cut was for."""
    if recorded.kind == "follow-up" or (request.stop and request.kind == "look" and not request.named):
        return
    named = recorded.looking if recorded.is_format_1 else recorded.named
    if request.kind != recorded.kind or (request.named and request.named != named):
        which = f", for {quoted_list(named)}" if named and recorded.kind == request.kind else ""
        problem = f"the cut of {recorded.date} is on record as {in_words(recorded.kind, recorded.endpoints)}{which}"
        remedy = "a cut's purpose is fixed before its results are seen, so take a later cut"
        raise InputError(problem, remedy, "cut")


def _amendment(request: _Request, earlier: Sequence[Cut]) -> Amended | None:
    """The change to the plan since the last cut, if there is one that the user has declared and the trial can take."""
    if not earlier:
        if request.amend:
            raise InputError("no plan is on record to amend", f"leave out {option('amend')}", "amend")
        return None
    before = history.plan_at(earlier[-1])
    changed = amendments.changes(before, request.plan, earlier[-1].columns)
    if not changed:
        if request.amend:
            problem = "the plan has not changed since the last cut, in any way that needs an amendment"
            raise InputError(problem, f"leave out {option('amend')}", "amend")
        return None
    if not request.amend:
        problem = f"the plan has changed since the cut of {earlier[-1].date}, in {_some_of(changed)}"
        raise InputError(problem, f"undo that, or enter it as an amendment with {option('amend', 'REASON')}", "amend")
    # By what the cuts were for, since what they came to test can depend on the arms.
    if before.endpoints and any(cut.kind != "safety" for cut in earlier):
        amendments.require_allowed(before, request.plan)
    return Amended(reason=request.amend, changes=changed)


def _some_of(changed: Sequence[str]) -> str:
    return listing([*changed[:_CHANGES_LISTED], "more"] if len(changed) > _CHANGES_LISTED else changed)


def _design(plan: Plan, earlier: Sequence[Cut]) -> TrialDesign:
    """The plan's design. An endpoint's that is on record, and not amended, is never solved again."""
    if not earlier:
        return TrialDesign(plan, solve(plan))
    unchanged = amendments.same_tests(history.plan_at(earlier[-1]), plan)
    return TrialDesign(plan, solve(plan, {name: earlier[-1].designs[name] for name in unchanged}))


def _relative_path(request: _Request, folder: Path) -> str:
    """Where the plan is, from the trial's folder."""
    path = request.plan_file.resolve() if request.plan_file else request.plan.folder.resolve()
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()
