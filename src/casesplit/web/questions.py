"""Why there is no result: the library's messages in the page's words, each beside the field that it is about."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from casesplit.core.errors import InputError, quoted, typed_values, worded_by
from casesplit.core.prose import capitalised
from casesplit.data.columns import its_headings
from casesplit.data.questions import for_blinded_reader
from casesplit.web.fields import ONE_OR_SEVERAL, Button, label_of
from casesplit.web.form import Form
from casesplit.web.job import KIND, FileKind

GENERAL = ""
_PLACEHOLDERS = ("DATE", "FOLDER", "HEADING", "REASON")
GO_TO_PLAN = Button("Go to the plan", {"do": "show", "then": "design"})
GO_TO_CUT = Button("Go to Data cut", {"do": "show", "then": "cut"})
# Users' text in quotation marks is matched first, so that nothing in it is taken for a keyword such as cut_at_case.
_QUOTED_OR_KEYWORD = re.compile(
    r"""(?<!\w)'[^']*' | "[^"]*"
    | (?<![\w./-]) (?P<key> [a-z]+ (?: \[\d+\] | [._][a-z]+ )+ ) (?! [\w-] | \ = )
    | \[+ (?P<section> [a-z]+ ) \]+""",
    re.VERBOSE,
)


class Mistakes(Exception):
    """Why there is no result.

    Attributes:
        messages: By the key of their field; GENERAL holds those that fit none.
        needed: The keys of fields that are still empty, which is no fault of the user's.
        buttons: Ways out that take one press.
    """

    def __init__(self, messages: Mapping[str, str], needed: Sequence[str] = (), buttons: Sequence[Button] = ()) -> None:
        super().__init__(" ".join(messages.values()))
        self.messages, self.needed, self.buttons = dict(messages), list(needed), buttons


@contextmanager
def for_page(form: Form) -> Iterator[None]:
    """Within this, the library's messages use the page's words, and are blinded if the page is."""
    with worded_by(partial(_wording, form)), for_blinded_reader(form.is_blinded):
        yield


def _wording(form: Form, keyword: str, value: object) -> str:
    """An option as a message gives it: by its field's label."""

    def label(name: str) -> str:
        return named(form.label_for(name) or label_of(name))

    if keyword == "columns":
        roles = map(label, value if isinstance(value, Mapping) else ())
        return " and ".join(roles) or "the pickers below the table"
    if keyword == "ignore" and value is not None:
        return f"the {named('Ignore')} box"
    values = [item for item in typed_values(value) if item not in _PLACEHOLDERS]
    told = [quoted(item) if isinstance(item, str) else str(item) for item in values]
    return label(keyword) + (f" set to {', '.join(told)}" if told else "")


def named(label: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{label}\N{RIGHT DOUBLE QUOTATION MARK}"


def placed(error: InputError, form: Form, fallback: str = GENERAL) -> Mistakes:
    messages: dict[str, str] = {}
    needed = []
    for part in error.parts:
        key = form.place_of(_subject(part, form)) or fallback
        field = form.fields.get(key)
        if field and field.required and not field.is_table and not form.text(field).strip():
            needed.append(key)
        else:
            messages[key] = f"{messages.get(key, '')} {in_pages_words(part, form)}".strip()
    return Mistakes(messages, needed)


def _subject(error: InputError, form: Form) -> str:
    """The keyword or key that it is about. One that gives none may still start with an option of the job."""
    first = error.problem.partition(" ")[0]
    return error.field or (first if first in form.job.arguments else "")


def kind_buttons(form: Form) -> dict[FileKind, Button]:
    return {kind: Button(kind.label, {"do": "edit", "name": KIND, "text": key}) for key, kind in form.job.kinds.items()}


def answers(mistakes: Mistakes, form: Form) -> list[Button]:
    """Its own buttons, any other kind of file that it asks about, and both readings of the likes of 90,180."""
    kinds = {kind: button for kind, button in kind_buttons(form).items() if kind is not form.kind}
    buttons = [*mistakes.buttons, *(kinds[kind] for kind in kinds if kind.needs.keys() & mistakes.messages.keys())]
    for key, message in mistakes.messages.items():
        if ONE_OR_SEVERAL in message and key in form.fields and (text := form.text(form.fields[key]).strip()):
            readings = (re.sub(r",(?=\d)", mark, text) for mark in ("." if re.match("0,|.*%", text) else "", ", "))
            buttons += [Button(f"I mean {each}", {"do": "edit", "name": key, "text": each}) for each in readings]
    return buttons


def in_pages_words(error: InputError, form: Form) -> str:
    """With each field's label for its keyword. A key that has no field, as when it is misspelled, stays a key."""
    field = _subject(error, form)
    label = form.label_for(field)
    if field == "files":
        return sentence(InputError(error.problem, "open the trial's folder with: casesplit serve FOLDER"))
    if field and not label:
        return sentence(error)
    section, _, name = field.rpartition(".")

    def reworded(match: re.Match[str]) -> str:
        if match["section"]:
            return named(label_of(match["section"]))
        key = match["key"]
        other = key and (form.label_for(f"{section}.{key.rpartition('.')[2]}") or form.label_for(key))
        return named(other) if other else match[0]

    problem, remedy = error.problem.removeprefix(f"the plan's [{section}]: "), error.remedy
    first, _, rest = problem.partition(" ")
    if label and first in (field, name):
        problem = f"{label} {rest}"
    if form.pickers and remedy.startswith(its_headings([]).removesuffix("none")):  # the pickers list them
        remedy = ""
    text = _QUOTED_OR_KEYWORD.sub(reworded, str(InputError(problem, remedy)))
    return sentence(InputError(re.sub(r"\bsay (?=(the )?\N{LEFT DOUBLE QUOTATION MARK})", "use ", text)))


def sentence(error: InputError) -> str:
    """A key or a file name at the start keeps its spelling."""
    message = str(error).rstrip(".")
    starts_with_name = not set(message.partition(" ")[0]).isdisjoint("._")
    return (message if starts_with_name else capitalised(message)) + ("" if message[-1:] == "?" else ".")
