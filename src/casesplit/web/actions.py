"""What each request of the page does to the workspace. Every one of them can be undone."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

from casesplit.core.errors import InputError
from casesplit.core.rounding import listing
from casesplit.designs.comparison import MAX_DESIGNS
from casesplit.sequential.rules import DEFAULT_SUCCESS_RULE
from casesplit.web import cuts, entries
from casesplit.web.cut_form import CutForm, form_for
from casesplit.web.fields import UPLOAD
from casesplit.web.folder import plan_file_text
from casesplit.web.form import Form
from casesplit.web.job import READING, Job
from casesplit.web.pages import JOBS
from casesplit.web.plan.designs import parsed, with_design_of
from casesplit.web.plan.examples import OPENING
from casesplit.web.plan.fields import PLAN, PLAN_TEXT, PlanField, edited
from casesplit.web.plan.model import SCENARIO_KEYS
from casesplit.web.plan.text import KeyPath, keys_of, value_at, with_difference, with_keys_of, with_row, without
from casesplit.web.plan_changes import copy_of_example, differences, side_effects, with_other_plan, with_plan_text
from casesplit.web.plan_files import opened, renamed, saved
from casesplit.web.questions import named
from casesplit.web.rows import Rows
from casesplit.web.tables import editable_text
from casesplit.web.uploads import Uploads, safe_name
from casesplit.web.workspace import PlanText, Workspace, stored_pins, stored_plan


@dataclass(frozen=True)
class UserRequest:
    job: Job
    given: Mapping[str, Any]
    uploads: Uploads

    def __getitem__(self, key: str) -> str:
        return str(self.given[key]).encode(errors="replace").decode()

    def form(self, workspace: Workspace) -> Form:
        return form_for(self.job, workspace, self.uploads, self.uploads.folder)

    @property
    def path(self) -> KeyPath:
        return tuple(self.given["path"])


def opening() -> Workspace:
    """With no trial of the user's own yet, every page has its example open."""
    workspace = Workspace()
    for job in JOBS.values():
        if job.examples and not job.examples[0].plan:
            workspace = workspace.with_example(job.data_topic, job.examples[0])
    return _with_example_plan(workspace, OPENING)


def _with_example_plan(workspace: Workspace, key: str) -> Workspace:
    """Example data that go with a plan open and close with it."""
    kept = {topic: shown for topic, shown in workspace.examples.items() if not shown.example.plan}
    workspace = replace(workspace, example_plan=key, example_text=None, examples=kept, typed={})
    for job in JOBS.values():
        for example in (example for example in job.examples if key and example.plan == key):
            workspace = workspace.with_example(job.data_topic, example)
    return workspace


def _edit(workspace: Workspace, request: UserRequest) -> Workspace:
    name, text = request["name"], request["text"]
    if name == PLAN_TEXT:
        if workspace.example_plan and not workspace.has_users_plan:  # it may have been pasted over whole
            return workspace.with_plan(PlanText(text))
        return with_plan_text(workspace, lambda _: text)
    if name.startswith(PLAN):
        return _edit_plan(workspace, request)
    if name == "cut" and isinstance(form := request.form(workspace), CutForm):
        workspace = cuts.without_options_of_recorded_cut(form, text)
    return entries.with_text(workspace, request.job, name, text)


def _clear(workspace: Workspace, request: UserRequest) -> Workspace:
    return entries.entered(workspace, request.job, dict.fromkeys(request.job.fields[request["name"]].inputs, ""))


def _edit_plan(workspace: Workspace, request: UserRequest) -> Workspace:
    name, text = request["name"], request["text"]
    fields = request.form(workspace).fields
    field = fields.get(name)
    if not isinstance(field, PlanField):
        raise InputError("the plan has no such field now", "mend its text on the Design page")
    example = workspace.plan.example_keys or (keys_of(workspace.plan.text) if workspace.example_plan else {})
    codes = [each.path for each in fields.values() if each.within == name and isinstance(each, PlanField)]

    def change(plan: str) -> str:
        return reduce(without, codes, edited(plan, field, text, example or {}))

    if request.job.section and not (workspace.has_users_plan or request.form(workspace).uses_plan):
        workspace = workspace.with_plan(PlanText())  # the open example is about something else, so none of it is wanted
    # Nobody chose the opening example, so its calendar must not follow a design that is typed over it.
    keep_scenario = workspace.example_plan != OPENING or field.path[0] in SCENARIO_KEYS
    said = side_effects(field.path, workspace.plan.text, change(workspace.plan.text))
    return replace(with_plan_text(workspace, change, keep_scenario), typed={name: text}).announcing(said)


def _change_plan(workspace: Workspace, request: UserRequest) -> Workspace:
    """A plan that the library has worked out, such as a forecast's remedy, enters only the keys that differ.

    `texts` are what the page's own fields must then say.
    """
    before, after = keys_of(parsed(workspace.plan.text).to_toml()), keys_of(request["text"])
    for key, text in request.given.get("texts", {}).items():
        field = request.job.fields[key]
        if text != request.form(workspace).text(field):
            said = f"On this page, {named(field.label)} is now {text or 'empty'}."
            workspace = entries.entered(workspace, request.job, {key: text}).announcing(said)
    return _with_result(workspace, request.job, lambda text: with_difference(text, (), before, after))


def _set_keys(workspace: Workspace, request: UserRequest) -> Workspace:
    keys = request.given["keys"]
    if keys_of(workspace.plan.text) is None:
        raise InputError("the plan's text has a mistake", "mend it on the Design page first")
    return _with_result(workspace, request.job, lambda text: with_keys_of(text, request.path, keys, list(keys)))


def _with_result(workspace: Workspace, job: Job, change: Callable[[str], str]) -> Workspace:
    """The plan takes a result, and the example's data that gave the result stay open."""
    keys = list(differences(workspace.plan.text, change(workspace.plan.text)).values())
    changed, in_front = with_plan_text(workspace, change), workspace.examples.get(job.data_topic)
    changed = changed.with_example(job.data_topic, in_front.example, in_front.texts) if in_front else changed
    return changed.announcing(f"The plan now has {listing(keys)}." if keys else "The plan has that already.")


def _change_rows(change: Callable[[Rows, UserRequest], Rows]) -> Callable[[Workspace, UserRequest], Workspace]:
    def act(workspace: Workspace, request: UserRequest) -> Workspace:
        form, table = request.form(workspace), request.job.table
        if table is None or (before := Rows.of(form)) is None:
            raise InputError("the table cannot be edited as rows now", "edit its text")
        rows = change(before, request)
        changes = {table.key: rows.text, table.key + UPLOAD: ""}
        # In a cell, as in any field, 21,720 is a whole number. A file that came with such commas is still asked about.
        decimal = request.job.fields[READING + "decimal"]
        if rows.groups_thousands and not before.groups_thousands and not form.text(decimal):
            changes[decimal.key] = "point"
            workspace = workspace.announcing("Commas in this table are taken to group thousands.")
        return entries.entered(workspace, request.job, changes, is_data=True)

    return act


def _with_cell(rows: Rows, request: UserRequest) -> Rows:
    _, row, column = request["name"].split(":")
    return rows.with_cell(int(row), int(column), request["text"])


def _upload(workspace: Workspace, request: UserRequest) -> Workspace:
    if request["name"] != PLAN_TEXT:
        return _with_file(workspace, request, request["token"])
    file = request.uploads.find(request["token"])
    try:
        return with_other_plan(workspace, PlanText(plan_file_text(file.path, file.name), file.name))
    finally:
        request.uploads.remove(request["token"])


def _with_file(workspace: Workspace, request: UserRequest, token: str) -> Workspace:
    """With no token, the field is left without a file."""
    field = request.job.fields[request["name"]]
    text = editable_text(request.uploads.find(token), request.job) if token and field.widget == "document" else ""
    return entries.with_table(workspace, request.job, field, {field.key: text, field.key + UPLOAD: token})


def _open_example(workspace: Workspace, request: UserRequest) -> Workspace:
    example = request.job.examples[int(request["index"])]
    if example.plan:
        return _with_example_plan(workspace, example.plan)
    return workspace.with_example(request.job.data_topic, example)


def _close_example(workspace: Workspace, request: UserRequest) -> Workspace:
    topic = request.job.data_topic
    return workspace.with_entries(topic, workspace.entries.get(topic, {}))


def _pin(workspace: Workspace, request: UserRequest) -> Workspace:
    if workspace.plan.text in workspace.pins.values():
        return workspace
    # The design in hand takes the last place in the comparison.
    if len(workspace.pins) >= MAX_DESIGNS - 1:
        raise InputError(f"{len(workspace.pins)} designs are pinned, which is the limit", "unpin one first")
    letter = next(letter for letter in "ABCDEFGHIJKLMNOP" if all(name[0] != letter for name in workspace.pins))
    rule = value_at(keys_of(workspace.plan.text), ("success", "rule"))
    about = f"example {workspace.example_plan}" if workspace.example_plan else rule or DEFAULT_SUCCESS_RULE
    name = f"{letter} ({safe_name(str(about))})"
    return replace(workspace, pins={**workspace.pins, name: workspace.plan.text})


def _unpin(workspace: Workspace, request: UserRequest) -> Workspace:
    return replace(workspace, pins={name: text for name, text in workspace.pins.items() if name != request["name"]})


def _use_pin(workspace: Workspace, request: UserRequest) -> Workspace:
    """The design comes back into the user's own plan, in which all else stays."""
    plan = workspace.users_plan or PlanText()
    text = with_design_of(plan.text, workspace.pins[request["name"]])
    keys = list(differences(plan.text, text).values())
    said = f"Your plan now has the design {request['name']}, with {listing(keys) if keys else 'no change'}."
    return workspace.with_plan(replace(plan, text=text)).announcing(said)


def _take_plan(workspace: Workspace, request: UserRequest) -> Workspace:
    """The example's plan becomes the user's: `afresh`, or as the plan for what they have entered."""
    if not workspace.example_plan:
        return workspace
    plan = copy_of_example(workspace)
    if request.given.get("afresh"):
        return with_other_plan(workspace, plan)
    return replace(with_other_plan(replace(workspace, entries={}), plan), entries=workspace.entries)


def _restore(workspace: Workspace, request: UserRequest) -> Workspace:
    """Follow the plan and the pins of another tab."""
    stored, old = request.given["stored"], workspace.users_plan or PlanText()
    workspace, plan = replace(workspace, pins=stored_pins(stored)), stored_plan(value_at(stored, ("plan",)))
    if plan is None or asdict(plan) == asdict(old):
        return workspace
    if plan != old:
        workspace = workspace.announcing("The plan was changed in another tab.")
    return workspace.with_plan(plan) if plan.trial == old.trial else with_other_plan(workspace, plan)


def _save_plan(workspace: Workspace, request: UserRequest) -> Workspace:
    """An example's plan is not saved: it must first be made the user's own."""
    if workspace.example_plan:
        return workspace
    return saved(workspace, request.uploads.trial_folder(), str(request.given.get("over", "")))


def _offer_stop(workspace: Workspace, request: UserRequest) -> Workspace:
    said = "Give the reason for stopping the trial. Nothing is recorded until you press Record the stop."
    return _edit(workspace, request).announcing(said)


ACTIONS: dict[str, Callable[[Workspace, UserRequest], Workspace]] = {
    "edit": _edit,
    "clear": _clear,
    "earlier_settings": lambda workspace, request: entries.with_earlier_settings(workspace, request.job),
    "add_row": lambda workspace, request: with_plan_text(workspace, lambda text: with_row(text, request.path)),
    "remove_row": lambda workspace, request: with_plan_text(workspace, lambda text: without(text, request.path)),
    "change_plan": _change_plan,
    "set_keys": _set_keys,
    "edit_cell": _change_rows(_with_cell),
    "add_table_row": _change_rows(lambda rows, _: rows.with_row()),
    "remove_table_row": _change_rows(lambda rows, request: rows.without_row(int(request["row"]))),
    "add_column": _change_rows(lambda rows, request: rows.with_column(request["text"])),
    "upload": _upload,
    "choose_file": lambda workspace, request: _with_file(workspace, request, request.uploads.choose(request["text"])),
    "remove_file": lambda workspace, request: _with_file(workspace, request, ""),
    "open_example": _open_example,
    "close_example": _close_example,
    "open_example_plan": lambda workspace, request: _with_example_plan(workspace, request["text"]),
    "users_plan": lambda workspace, _: workspace.with_plan(workspace.users_plan or PlanText()),
    "take_plan": _take_plan,
    "new_trial": lambda workspace, _: Workspace(PlanText()),
    "open_plan": lambda workspace, request: opened(workspace, request.uploads.trial_folder(), request["text"]),
    "name_plan": lambda workspace, request: renamed(workspace, request["text"]),
    "save_plan": _save_plan,
    "confirm": _save_plan,  # a cut's record names the plan's file
    "offer_stop": _offer_stop,
    "restore": _restore,
    "unfold": lambda workspace, request: replace(workspace, unfolded=request["name"]),
    "pin": _pin,
    "unpin": _unpin,
    "use_pin": _use_pin,
}
