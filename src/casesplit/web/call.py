"""From a form to a library call, and to the command and the Python that make the same call."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from casesplit.core.errors import InputError, typed_values
from casesplit.web.fields import Button, FormField
from casesplit.web.form import Form
from casesplit.web.job import USE_PLAN
from casesplit.web.pages import JOBS
from casesplit.web.plan.designs import parsed
from casesplit.web.plan.fields import PLAN_TEXT, PlanField
from casesplit.web.questions import (
    GENERAL,
    GO_TO_CUT,
    GO_TO_PLAN,
    Mistakes,
    in_pages_words,
    kind_buttons,
    placed,
    sentence,
)
from casesplit.web.tables import Tables
from casesplit.web.uploads import File

_LINE_WIDTH = 80


@dataclass(frozen=True)
class Argument:
    """One value three ways: for the library, as words of a command, and as Python code."""

    value: Any
    words: Sequence[str]
    code: str
    files: Mapping[str, File] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any) -> "Argument":
        # A split is one word, such as 8v86.
        words = ["v".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in typed_values(value)]
        return cls(value, words, repr(value))


@dataclass(frozen=True, eq=False)
class LibraryCall:
    """`first` comes before the job's own arguments: its plan, unless it can do without one and takes it by keyword."""

    form: Form
    first: Argument | None
    arguments: Mapping[str, Argument]

    @classmethod
    def of(cls, form: Form) -> "LibraryCall":
        """The fields that are filled in; or else every mistake among them at once."""
        arguments, messages, needed, first = {}, {}, [], None
        try:
            plan = plan_argument(form) if form.uses_plan else None
            first = plan if form.job.takes_plan and not form.job.section else None
            arguments = {"plan": plan} if plan and not first else {}
        except Mistakes as mistakes:
            if mistakes.buttons:
                raise
            messages, needed = mistakes.messages, mistakes.needed
        for key, each in form.job.arguments.items():
            try:
                if argument := _argument(form, each):
                    arguments[key] = argument
                elif each.required or (each.widget == "pair" and any(form.texts(each))):
                    needed.append(each.key)
            except InputError as error:
                messages[form.place_of(error.field) or each.key] = in_pages_words(error, form)
        if messages or needed:
            raise Mistakes(messages, needed)
        _ask_about_kind(form, arguments)
        Tables(form).require_blind()
        return cls(form, first, arguments)

    @property
    def positional(self) -> list[Argument]:
        of_job = [self.arguments[key] for key in self.form.job.positional if key in self.arguments]
        return [self.first, *of_job] if self.first else of_job

    @property
    def options(self) -> dict[str, Argument]:
        return {key: argument for key, argument in self.arguments.items() if key not in self.form.job.positional}

    @property
    def files(self) -> dict[str, File]:
        """What the command needs beside it, each by a key that is safe in an address."""
        return {key: file for each in (*self.positional, *self.options.values()) for key, file in each.files.items()}

    @property
    def command(self) -> str:
        job = self.form.job
        words = [word for argument in self.positional for word in argument.words]
        for key, argument in self.options.items():
            each = job.arguments.get(key) or FormField(key, "")
            words += _option(each.flag or key, argument.words, repeated=bool(each.within))
        for key, value in self.form.reading(job.table).items() if job.table else ():
            if key == "columns":
                words += _option("column", [f"{role}={heading}" for role, heading in value.items()])
            else:
                words += _option(key, Argument.of(value).words)
        return f"casesplit {job.command or job.function.replace('.', ' ')} {shlex.join(words)}".strip()

    @property
    def python(self) -> str:
        parts = [argument.code for argument in self.positional]
        parts += [f"{key}={argument.code}" for key, argument in self.options.items()]
        start, inside = f"result = cs.{self.form.job.function}(", ", ".join(parts)
        if len(start + inside) >= _LINE_WIDTH:
            inside = "\n" + "".join(f"    {part},\n" for part in parts)
        return f"import casesplit as cs\n\n{start}{inside})\nprint(result)"


def _ask_about_kind(form: Form, arguments: Mapping[str, Argument]) -> None:
    """A crossover, episodes or clusters would pass for an ordinary trial, and give a wrong answer."""
    if form.asks_kind and Tables(form).preview:  # a file that cannot be read is refused for that
        answers = list(kind_buttons(form).values())
        raise Mistakes({GENERAL: "What kind of file is this? The right analysis depends on it."}, buttons=answers)
    needs = form.kind.needs if form.kind and not form.uses_plan else {}
    if questions := {key: question for key, question in needs.items() if key not in arguments}:
        raise Mistakes(questions)


def _option(key: str, words: Sequence[str], repeated: bool = False) -> list[str]:
    """A word that starts with a dash, and is no number, would be taken for an option."""
    flag = "--" + key.replace("_", "-")
    if any(re.match(r"-(?![\d.]+%?$)", word) for word in words):
        return [f"{flag}={word}" for word in words]
    return [part for word in words for part in (flag, word)] if repeated else [flag, *words]


def command_name(file: File) -> str:
    return f"./{file.name}" if file.name.startswith(("-", "~")) else file.name


def _argument(form: Form, each: FormField) -> Argument | None:
    if each.is_table:
        return _table_argument(form, each)
    if each.key == USE_PLAN:
        return None
    if each.widget == "pair":
        texts = form.texts(each)
        return Argument.of(tuple(map(each.parse, texts))) if all(texts) else None
    text = form.text(each) if each.widget in ("ticks", "picker") else form.text(each).strip()
    return Argument.of(each.value(text)) if text else None


def _table_argument(form: Form, each: FormField) -> Argument | None:
    if (file := form.file(each)) is None:
        return None
    name, reading = command_name(file), form.reading(each)
    code = ", ".join([repr(name), *(f"{key}={value!r}" for key, value in reading.items())])
    return Argument(form.source(each, file), [name], f"cs.Source({code})" if reading else code, {each.key: file})


def plan_argument(form: Form) -> Argument:
    workspace = form.workspace
    if workspace.example_plan and form.has_users_data:
        needs_design = not workspace.users_plan and not form.job.section
        mine = "Go back to my own plan" if workspace.users_plan else "Write my own plan"
        raise Mistakes(
            {GENERAL: f"These data are yours, but the plan is an example: {workspace.name}. Which plan are they for?"},
            buttons=[
                Button(mine, {"do": "users_plan", **({"then": "design"} if needs_design else {})}),
                Button("Take the example's plan as mine", {"do": "take_plan"}),
            ],
        )
    try:
        plan = named_plan(PLAN_TEXT, workspace.plan.file, workspace.plan.text)
    except InputError as error:
        raise _plan_mistakes(error, form) from None
    if not (plan.value.endpoints or form.job.section or form.job.reads_plans_files):
        said = "This page needs a plan with a target VE. A trial with no efficacy endpoint needs only Data cut."
        raise Mistakes({GENERAL: said}, buttons=[GO_TO_CUT] if form.has_plan_text else [GO_TO_PLAN, GO_TO_CUT])
    if USE_PLAN in form.fields and plan.value.lists_endpoints:
        said = "This page takes a plan with one endpoint. Data cut analyses every endpoint of a whole trial."
        raise Mistakes({GENERAL: said}, buttons=[GO_TO_CUT])
    return plan


def named_plan(key: str, name: str, text: str) -> Argument:
    file = File(name, text.encode(errors="replace"))
    return Argument(parsed(text), [command_name(file)], f"cs.read_plan({command_name(file)!r})", {key: file})


def _plan_mistakes(error: InputError, form: Form) -> Mistakes:
    mistakes = placed(error, form, PLAN_TEXT if form.has_plan_text and form.plan_keys is None else GENERAL)
    for key in mistakes.messages.keys() & form.fields.keys():
        # Where the field's text was no list, say so, and not what the plan makes of the same text.
        if isinstance(each := form.fields[key], PlanField):
            try:
                each.shape.read(form.text(each).strip())
            except InputError as cause:
                mistakes.messages[key] = sentence(cause)
    if GENERAL in mistakes.messages and not form.has_plan_text:
        design = Form(JOBS["design"], form.workspace, form.uploads, form.scratch)
        said = " ".join(["The plan is not ready.", *(in_pages_words(part, design) for part in error.parts)])
        mistakes.messages[GENERAL] = said if form.plan_keys else "This page needs a plan."
        mistakes.buttons = [GO_TO_PLAN]
    return mistakes
