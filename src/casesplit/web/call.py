"""From a form to a library call, and to the command and the Python that make the same call."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import casesplit as cs
from casesplit.core.errors import InputError
from casesplit.core.progress import Progress
from casesplit.core.result import Result
from casesplit.web.form import Argument, Field, Form
from casesplit.web.mistakes import placed, read_all
from casesplit.web.plans import PlanSource, without_scenario
from casesplit.web.tables import Pickers
from casesplit.web.uploads import File

if TYPE_CHECKING:
    from casesplit.planning.design import Design
    from casesplit.planning.plan import Plan

_LINE_WIDTH = 80
_DESIGNS_KEPT = 8


@dataclass(frozen=True, eq=False)
class Call:
    form: Form
    arguments: Mapping[Field, Argument]

    @classmethod
    def of(cls, form: Form) -> "Call":
        return cls(form, read_all(form, form.fields("positional", "option", "reading", "column")))

    def _with_role(self, *roles: str) -> Iterator[tuple[Field, Argument]]:
        return ((field, argument) for field, argument in self.arguments.items() if field.role in roles)

    @property
    def files(self) -> dict[str, File]:
        """What the command needs beside it, by the key of each field."""
        return {field.key: argument.file for field, argument in self.arguments.items() if argument.file}

    @property
    def plan(self) -> File | None:
        return next((self.files[field.key] for field in self.arguments if isinstance(field, PlanSource)), None)

    @property
    def command(self) -> str:
        job = self.form.job
        words = [word for _, argument in self._with_role("positional") for word in argument.words]
        words += job.switches.split()
        for field, argument in self._with_role("option", "reading"):
            words += _option(field, argument)
        for field, argument in self._with_role("column"):
            words += ["--column", f"{field.target}={argument.value}"]
        return f"casesplit {job.command} {shlex.join(words)}".strip()

    @property
    def python(self) -> str:
        parts = [argument.code for _, argument in self._with_role("positional")]
        parts += [f"{field.target}={argument.code}" for field, argument in self._with_role("option")]
        start, inside = f"result = cs.{self.form.job.function}(", ", ".join(parts)
        if len(start + inside) >= _LINE_WIDTH:
            inside = "\n" + "".join(f"    {part},\n" for part in parts)
        return f"import casesplit as cs\n\n{start}{inside})\nprint(result)"

    def run(self, designs: "Designs", progress: Progress) -> Result:
        job = self.form.job
        values = [argument.value for _, argument in self._with_role("positional")]
        options = {field.target: argument.value for field, argument in self._with_role("option")}
        try:
            if job.function == "design":
                return designs.shown(values[0], progress, **options)
            if self.plan:
                values[0] = designs.solved(values[0], progress)
            if job.has_progress:
                options["progress"] = progress
            result: Result = attrgetter(job.function)(cs)(*values, **options)
        except InputError as error:
            raise self.placed(error) from None
        return result

    def placed(self, error: InputError) -> Exception:
        return placed(error, self.form, {file.name: key for key, file in self.files.items()})


def _option(field: Field, argument: Argument) -> list[str]:
    """A word that starts with a dash, and is no number, would be taken for an option."""
    dashed = any(re.match(r"-(?![\d.]+%?$)", word) for word in argument.words)
    if dashed or (isinstance(field, Pickers) and field.within):
        return [
            part for word in argument.words for part in ([f"{field.flag}={word}"] if dashed else [field.flag, word])
        ]
    return [field.flag, *argument.words]


class Designs:
    """A visitor's latest designs, so that other pages do not repeat the Design page's search."""

    def __init__(self) -> None:
        self._found: dict[str, Design] = {}

    def solved(self, plan: "Plan", progress: Progress) -> "Design":
        key = repr(without_scenario(plan))
        found = self._found.get(key) or cs.design(plan, progress=progress)
        self._found = dict([*self._found.items(), (key, found)][-_DESIGNS_KEPT:])
        return replace(found, plan=plan)

    def shown(self, plan: "Plan", progress: Progress, at: Any = ()) -> Result:
        """As the command shows it: with the calendar, if the plan has a scenario."""
        from casesplit.planning.characteristics import asked_ves
        from casesplit.timeline.sizing import with_calendar

        ves = asked_ves(at)
        return with_calendar(replace(self.solved(plan, progress), at=ves))
