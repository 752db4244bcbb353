"""Data cuts in the served folder: the very calls of `run` and `verify`, once every path is known to lie within it."""

import json
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import casesplit as cs
from casesplit.core.errors import InputError, quoted, quoted_list
from casesplit.core.result import Result
from casesplit.core.rounding import listing
from casesplit.data.dates import one_date
from casesplit.datacut import history
from casesplit.datacut.folder import OPEN_RESULTS, Folder
from casesplit.datacut.record import Record
from casesplit.datacut.summary import Checked, CutSummary
from casesplit.plan.plan import parse_plan
from casesplit.web import entries
from casesplit.web.call import Argument, LibraryCall
from casesplit.web.cut_form import CutForm
from casesplit.web.fields import Button
from casesplit.web.folder import RECORD_PARTS, ServedFolder
from casesplit.web.plan.examples import WHOLE_TRIAL
from casesplit.web.plan_files import OnDisk
from casesplit.web.questions import GENERAL, GO_TO_CUT, Mistakes, sentence
from casesplit.web.tables import Tables
from casesplit.web.workspace import Workspace

FOLDER = "folder"
_FIRST_NAME = "looks"
_OF_ONE_CUT = ("safety_only", "endpoints", "final", "stop", "amend", "confirm_extract")
_TRY_EXAMPLE = Button("Try a synthetic trial", {"do": "open_example_plan", "text": WHOLE_TRIAL, "then": "cut"})
_NO_FOLDER = (
    "A data cut is recorded in your trial's folder, and casesplit was started without one. Stop it with Ctrl+C, and "
    "start it again as: casesplit serve FOLDER. That is the folder which holds the plan and the data."
)


@dataclass(frozen=True, eq=False)
class TrialRecord:
    """What `run` knows as the trial's folder. `name` is where it lies within the served one."""

    served: ServedFolder
    name: str

    @classmethod
    def of(cls, form: CutForm) -> "TrialRecord":
        """The one that the user names, or else the plan's own. A rehearsal has another beside it."""
        if form.served is None:
            raise Mistakes({GENERAL: _NO_FOLDER}, buttons=[_TRY_EXAMPLE])
        name = form.text(form.fields[FOLDER]).strip() or _name_for(form.workspace.plan.file, form.served)
        if "rehearse" in form.fields and form.text(form.fields["rehearse"]):
            name = "rehearsal" if name == "." else f"{name.rstrip('/')}-rehearsal"
        return cls(form.served, name)

    @cached_property
    def path(self) -> Path:
        """Neither it nor anything that a cut would read or write in it leads outside."""
        try:
            path = self.served.users_path(Path(self.name, "any")).parent
            for part in RECORD_PARTS:
                for inner in filter(Path.is_symlink, [path / part, *(path / part).rglob("*")]):
                    self.served.path(inner)
        except InputError:
            problem = f"{quoted(self.name, 200)} leads outside the folder {self.served.root}, or into other results"
            raise InputError(problem, "keep the record in a folder of its own there", FOLDER) from None
        return path

    @cached_property
    def record(self) -> Record:
        return Folder(self.path).record()

    def reports(self, part: str, cut: str) -> list[str]:
        """The names of the open or the closed files of one cut."""
        return sorted(name for name in self.record.files if name.startswith(f"{part}/") and cut in name)

    def report(self, name: str) -> Path:
        if name not in self.record.files or not (path := self.served.path(self.path / name)).is_file():
            raise InputError(f"{self.name} has no report {quoted(name, 200)}")
        return path

    @property
    def has_ended(self) -> bool:
        return history.has_ended(self.record.cuts, self.record.stop)

    def due_next(self) -> list[str]:
        """A sentence for each endpoint with a schedule. It is from the open results, so no decision shows in it."""
        if self.has_ended:
            return ["The trial has ended, so any further cut is follow-up."]
        try:
            rows = json.loads((self.path / OPEN_RESULTS).read_bytes())["endpoints"]
            return [_progress(row) for row in rows if row["planned_cases"]]
        except (OSError, ValueError, KeyError, TypeError):  # there is no cut yet, or Verify will report the damage
            return []


def _progress(row: Mapping[str, Any]) -> str:
    so_far = f"{row['name']} had {row['cases']:,} of its {row['planned_cases']:,} cases at the last cut."
    if not row["next_look_cases"]:
        return f"{so_far} No further analysis of it is forecast."
    when = f", and is expected on {row['next_look_median']}" if row["next_look_median"] else ""
    return f"{so_far} Its next analysis is at {row['next_look_cases']:,}{when}."


def _name_for(plan_file: str, served: ServedFolder) -> str:
    """The record whose cuts were taken under this plan. Beside any other, a new record is never begun unasked."""
    of_this_plan: list[str] = []
    others: list[str] = []
    for name in served.records:
        trial = TrialRecord(served, name)
        try:
            cuts = trial.record.cuts
        except InputError:
            others.append(name)
            continue
        if cuts and not cuts[0].rehearsal:
            plans = {posixpath.normpath(posixpath.join(name, cut.plan_file)) for cut in cuts}
            (of_this_plan if posixpath.normpath(plan_file) in plans else others).append(name)
    if len(of_this_plan) == 1:
        return of_this_plan[0]
    first = posixpath.join(posixpath.dirname(plan_file), _FIRST_NAME)
    if not (names := of_this_plan or others):
        return first
    choices = {f"Go on with {name}": name for name in names}
    if not of_this_plan:
        choices["Begin a record for another trial"] = f"{posixpath.splitext(plan_file)[0]}-{_FIRST_NAME}"
    raise Mistakes(
        {GENERAL: f"There are cuts on record in {quoted_list(names)}. Which record is {quoted(plan_file)} for?"},
        buttons=[Button(label, {"do": "edit", "name": FOLDER, "text": name}) for label, name in choices.items()],
    )


def _prepared(form: CutForm) -> tuple[TrialRecord, Path]:
    """The record and the plan's file. The synthetic trial's plan is saved in its own temporary folder."""
    trial, plan = TrialRecord.of(form), form.workspace.plan
    if form.is_synthetic:
        trial.served.save_plan(plan.file, plan.text)
    elif form.workspace.example_plan:
        back = [Button("Go back to my own plan", {"do": "users_plan"})] if form.workspace.users_plan else []
        said = "An example's plan is open, and a cut needs your own. Choose it with Open plan, or press New trial."
        raise Mistakes({GENERAL: said}, buttons=[*back, _TRY_EXAMPLE])
    return trial, trial.served.users_path(plan.file)


def cut(form: CutForm, is_confirmed: bool) -> tuple[Result, LibraryCall]:
    """Until the user confirms it, the cut is only checked, which spends nothing."""
    trial, plan_file = _prepared(form)
    call, disk = LibraryCall.of(form), OnDisk.of(form.workspace.plan, trial.served)
    if disk.clash or (is_confirmed and not disk.is_saved):
        raise InputError(
            f"the plan here is not the {form.workspace.plan.file} on disk", "choose between them in the bar above"
        )
    Tables(form).require_readable()
    plan = parse_plan(form.workspace.plan.text, folder=plan_file.parent)
    arguments = {**call.arguments, FOLDER: Argument.of(trial.name)}
    if not is_confirmed:
        arguments["check"] = Argument.of(True)
    options: dict[str, Any] = {key: argument.value for key, argument in arguments.items()} | {FOLDER: trial.path}
    files = trial.served.named_by(form.workspace.plan.file, plan.files)
    result = cs.run(plan_file if is_confirmed else plan, files=files, **options)
    if isinstance(result, Checked) and result.question:
        safety_only = Button("Review safety only", {"do": "edit", "name": "safety_only", "text": "true"})
        raise Mistakes({GENERAL: sentence(result.question)}, buttons=[safety_only])
    if isinstance(result, CutSummary):
        result = replace(result, folder=Path(trial.name))
    return result, LibraryCall(form, Argument.of(form.workspace.plan.file), arguments)


def without_options_of_recorded_cut(form: CutForm, new_date: str) -> Workspace:
    """What a cut on record was for, and what was confirmed for it, must not pass to the next one."""
    date = form.text(form.fields["cut"])
    given = {key: form.fields[key].label for key in _OF_ONE_CUT if form.text(form.fields[key])}
    with suppress(InputError, Mistakes):
        if given and date != new_date and TrialRecord.of(form).record.cuts_up_to(one_date("cut", date)):
            cleared = entries.entered(form.workspace, form.job, dict.fromkeys(given, ""))
            return cleared.announcing(f"Cleared, as part of the cut of {date}: {listing(list(given.values()))}.")
    return form.workspace


def confirmation(checked: Checked, form: CutForm) -> Button:
    what = "record the stop" if checked.stops else "take this cut" if checked.kind else "write its reports again"
    is_saved = form.is_synthetic or (form.served and OnDisk.of(form.workspace.plan, form.served).is_saved)
    return Button(what.capitalize() if is_saved else f"Save the plan and {what}", {"do": "confirm"})


def verification(form: CutForm) -> tuple[Result, LibraryCall]:
    trial, plan_file = _prepared(form)
    if not trial.record.cuts:
        raise Mistakes({GENERAL: f"No cut is on record in {trial.name}."}, buttons=[GO_TO_CUT])
    for recorded in trial.record.cuts:
        trial.served.named_by(form.workspace.plan.file, history.plan_at(recorded).files)
    for name in trial.record.files:
        trial.served.path(trial.path / name)
    call = LibraryCall(form, Argument.of(trial.name), {"plan": Argument.of(form.workspace.plan.file)})
    return cs.verify(trial.path, plan=plan_file), call
