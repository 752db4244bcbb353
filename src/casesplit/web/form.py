"""One job's form, as the workspace fills it in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from casesplit.core.errors import InputError
from casesplit.data.source import Source
from casesplit.web import plan_text
from casesplit.web.fields import Field, Group
from casesplit.web.job import COLUMN, READING, USE_PLAN, Example, Job
from casesplit.web.plan_fields import PLAN, PlanField
from casesplit.web.plans import groups_for
from casesplit.web.uploads import File, Uploads
from casesplit.web.workspace import Workspace

# After a table's key, the name under which its upload's token is kept.
UPLOAD = ":upload"
MAX_PASTED = 2_000_000


@dataclass(frozen=True, eq=False)
class Form:
    """`scratch` is a folder for this one run."""

    job: Job
    workspace: Workspace
    uploads: Uploads
    scratch: Path

    @property
    def example(self) -> Example | None:
        shown = self.workspace.examples.get(self.job.own_topic)
        return shown.example if shown else None

    @property
    def plan_keys(self) -> Mapping[str, Any] | None:
        return plan_text.keys_of(self.workspace.plan.text)

    @cached_property
    def plan_groups(self) -> list[Group]:
        return groups_for(self.workspace.plan.text, self.job.plan_keys or ())

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {**self.job.fields, **{each.key: each for group in self.plan_groups for each in group.all_fields}}

    @property
    def uses_plan(self) -> bool:
        return self.job.takes_plan or (USE_PLAN in self.fields and bool(self.text(self.fields[USE_PLAN])))

    @property
    def has_plan_text(self) -> bool:
        return self.job.name == "design"

    def text(self, field: Field, part: str = "") -> str:
        """As it was typed."""
        if isinstance(field, PlanField):
            return self.workspace.typed.get(field.key, field.text(self.plan_keys or {}))
        return self.workspace.texts(field.topic or self.job.own_topic).get(field.key + part, field.initial)

    def count_given(self, group: Group) -> int:
        """A folded group says how many of its fields are filled in, so that nothing counts unseen."""
        parts = ("", UPLOAD, ":vaccine")
        return sum(any(self.text(each, part) not in ("", each.initial) for part in parts) for each in group.all_fields)

    def plans_text(self, field: Field) -> str:
        """What the user's own plan says in place of an empty field. It has no say in an example."""
        is_apart = self.example or self.workspace.example_plan or self.uses_plan  # the last reads the plan itself
        if not field.from_plan or (is_apart and not self.job.takes_plan):
            return ""
        return plan_text.shown(plan_text.value_at(self.plan_keys, tuple(field.from_plan.split("."))))

    def is_from_example(self, field: Field) -> bool:
        """Whether a key of the user's plan still has the value of the example that it was begun from."""
        if not isinstance(field, PlanField):
            return False
        value = plan_text.value_at(self.plan_keys, field.path)
        return value is not None and value == plan_text.value_at(self.workspace.plan.example_keys, field.path)

    @property
    def has_own_data(self) -> bool:
        tables = (each for each in self.job.fields.values() if each.is_table)
        return not self.example and any(self.text(each).strip() or self.text(each, UPLOAD) for each in tables)

    def file_name(self, field: Field) -> str:
        if self.example and field.key in self.example.files:
            return self.example.files[field.key][0]
        file = self.uploads.get(self.text(field, UPLOAD))
        return file.name if file else ""

    def file(self, field: Field) -> File | None:
        """An upload is read as it came until its text is edited."""
        if self.example and field.key in self.example.files:
            return self.uploads.example(*self.example.files[field.key])
        # Not stripped: a table copied from a spreadsheet can start with an empty cell.
        token, text = self.text(field, UPLOAD), self.text(field)
        if token and (self.uploads.get(token) or not text):
            return self.uploads.find(token)
        if len(text) > MAX_PASTED:
            raise InputError(f"the text has {len(text):,} characters and the limit is {MAX_PASTED:,}", "upload a file")
        # With the mark, neither Excel nor the reader has to guess the encoding.
        return File(f"{field.key}.csv", text.encode("utf-8-sig", "replace")) if text.strip() else None

    def reading(self, field: Field) -> dict[str, Any]:
        """The keywords of a table's Source. As on the command line, only the main table has columns and a sheet."""
        given: dict[str, Any] = {
            each.key.removeprefix(READING): each.value(text) for each in self.job.reading if (text := self.text(each))
        }
        if field is not self.job.table:
            return {key: value for key, value in given.items() if key != "sheet"}
        roles = (each for each in self.job.pickers if each.key.startswith(COLUMN))
        columns = {each.key.removeprefix(COLUMN): text for each in roles if (text := self.text(each))}
        return {"columns": columns, **given} if columns else given

    def source(self, field: Field, file: File) -> Source:
        path = file.content
        if isinstance(path, bytes):
            (path := self.scratch / file.name).write_bytes(file.read())
        return Source(path, name=file.name, **self.reading(field))

    def place_of(self, name: str | None) -> str | None:
        """The key of the field for a keyword, a column's role or a key of the plan, as the library names them."""
        if not name:
            return None
        options = {role.key: key for key, role in {**self.job.subject_roles, **self.job.roles}.items()}
        name = options.get(name, name)
        if name in self.job.arguments:
            return self.job.arguments[name].key
        keys = [prefix + name for prefix in ("", COLUMN, READING, PLAN)]
        # An option that the page leaves to the plan goes by its last name; an item of a list, by the list's.
        keys += [key for key in self.fields if key.endswith(f".{name}") and name in self.job.without]
        listed = name.rpartition("[")[0] if name.endswith("]") else None
        return next((key for key in keys if key in self.fields), None) or self.place_of(listed)
