"""A job's plan: from its form, from a plan file, or from the Design page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import casesplit as cs
from casesplit.core.errors import InputError
from casesplit.web.fields import Choice
from casesplit.web.form import Argument, Form
from casesplit.web.mistakes import Mistakes, placed, read_all
from casesplit.web.tables import Document, command_name
from casesplit.web.uploads import File

if TYPE_CHECKING:
    from casesplit.planning.plan import Plan

FORM, FILE, DESIGN, DESIGN_AND_FORM = "form", "file", "design", "design-and-form"


@dataclass(frozen=True, eq=False)
class PlanFile(Document):
    def read(self, form: Form) -> Argument | None:
        file = self.file(form)
        return _argument(cs.read_plan(self.path(form, file)), file) if file else None


@dataclass(frozen=True, eq=False)
class PlanSource(Choice):
    """Where the plan comes from. It goes with a PlanFile called `plan_file`, and any fields with the role `plan`."""

    def read(self, form: Form) -> Argument:
        source = self.parse(form.text(self.key))
        if source == FILE:
            (argument,) = read_all(form, [form.job.fields["plan_file"]]).values()
            return argument
        if source == FORM:
            return _from_fields(form, {})
        borrowed = self._borrowed(form)
        return borrowed if source == DESIGN else _from_fields(form, without_scenario(borrowed.value))

    def _borrowed(self, form: Form) -> Argument:
        assert form.design is not None
        try:
            (argument,) = read_all(form.design, [form.design.job.fields[self.key]]).values()
        except Mistakes:
            raise InputError("the plan on the Design page has a mistake; mend it there") from None
        return argument


def without_scenario(plan: "Plan") -> dict[str, Any]:
    """The keys that the bounds depend on."""
    from casesplit.planning.scenario import Scenario

    return plan.model_dump(exclude_unset=True, exclude=set(Scenario.model_fields))


def _from_fields(form: Form, base: Mapping[str, Any]) -> Argument:
    keys = dict(base)
    for field, argument in read_all(form, form.fields("plan")).items():
        section, _, key = field.target.rpartition(".")
        (keys.setdefault(section, {}) if section else keys)[key] = argument.value
    if form.text("looks_as") == "every":  # the one kind of looks with no field of its own
        keys["looks"] = "every"
    try:
        plan = cs.Plan(**keys)
    except InputError as error:
        raise placed(error, form, {}) from None
    return _argument(plan, File("plan.toml", plan.to_toml().encode()))


def _argument(plan: "Plan", file: File) -> Argument:
    return Argument(plan, [command_name(file)], f"cs.read_plan({command_name(file)!r})", file)
