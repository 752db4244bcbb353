"""A job, its fields, and a form as a visitor filled it in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias

from casesplit.web.uploads import File, Uploads

# As an HTML form gives them: a list of texts for each name.
Values: TypeAlias = Mapping[str, Sequence[str]]
# Where a field's value goes: into the call, the plan, or a table's reading options; or it only steers the form.
Role: TypeAlias = Literal["option", "positional", "plan", "reading", "column", "form"]


@dataclass(frozen=True)
class Argument:
    """One value three ways: for the library, as words of a command, and as Python code."""

    value: Any
    words: Sequence[str]
    code: str
    file: File | None = None

    @classmethod
    def of(cls, value: Any) -> "Argument":
        return cls(value, [str(item) for item in (value if isinstance(value, list | tuple) else [value])], repr(value))


@dataclass(frozen=True, eq=False)
class Field:
    """A line of text, which the library reads for itself. An empty field is left out of the call.

    `key` names the keyword and the option, unless `keyword` or `option` does. `when` gives the values that other
    fields must have for this one to count. `called` lists other names that the library's messages use for it.
    """

    key: str
    label: str
    help: str
    default: str | Sequence[str] = ()
    _: KW_ONLY
    role: Role = "option"
    required: bool = False
    placeholder: str = ""
    suggestions: Sequence[str] = ()
    when: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keyword: str = ""
    option: str = ""
    called: Sequence[str] = ()
    half: bool = False
    of_example: bool = False  # its default suits only the example, so it is emptied when the data change

    widget: ClassVar[str] = "text"

    @property
    def initial(self) -> list[str]:
        return [self.default] if isinstance(self.default, str) else list(self.default)

    @property
    def target(self) -> str:
        return self.keyword or self.key

    @property
    def flag(self) -> str:
        return self.option or "--" + self.target.replace("_", "-")

    def read(self, form: "Form") -> Argument | None:
        return Argument.of(self.parse(text)) if (text := form.text(self.key)) else None

    def parse(self, text: str) -> Any:
        return text

    def offers(self, form: "Form") -> list[str] | None:
        """The choices, for a field whose choices come from the visitor's file."""
        return None


@dataclass(frozen=True)
class Group:
    title: str
    fields: Sequence[Field]
    folded: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """`function` is the library's name for it, and `command` the command line's, with `switches` at the end."""

    name: str
    label: str
    purpose: str
    function: str
    command: str
    groups: Sequence[Group]
    _: KW_ONLY
    switches: str = ""
    presets: Mapping[str, Values] = field(default_factory=dict)
    has_progress: bool = False

    @property
    def fields(self) -> dict[str, Field]:
        return {each.key: each for group in self.groups for each in group.fields}


@dataclass(frozen=True, eq=False)
class Page:
    name: str
    label: str
    jobs: Sequence[Job]


@dataclass(frozen=True, eq=False)
class Form:
    """`scratch` is a folder for this one run. `design` is the Design page's form, whose plan other pages use."""

    job: Job
    values: Values
    uploads: Uploads
    scratch: Path
    design: "Form | None" = None

    def texts(self, key: str) -> list[str]:
        return [text.strip() for text in self.values.get(key, ())]

    def text(self, key: str) -> str:
        return next(iter(self.texts(key)), "")

    def counts(self, each: Field) -> bool:
        return all(self.text(key) in wanted and self.counts(self.job.fields[key]) for key, wanted in each.when.items())

    def fields(self, *roles: Role) -> Iterator[Field]:
        """Those that count, of the given roles or of any."""
        return (each for each in self.job.fields.values() if self.counts(each) and (not roles or each.role in roles))
