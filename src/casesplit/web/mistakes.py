"""Putting each of the library's messages beside the field that it is about."""

import re
from collections.abc import Iterable, Mapping

from casesplit.core.errors import InputError, quoted
from casesplit.web.form import Argument, Field, Form

GENERAL = ""


class Mistakes(Exception):
    """Messages by the key of their field; GENERAL holds those that fit none."""

    def __init__(self, messages: Mapping[str, str]) -> None:
        super().__init__(" ".join(messages.values()))
        self.messages = dict(messages)


def read_all(form: Form, fields: Iterable[Field]) -> dict[Field, Argument]:
    """The fields that are filled in; or else every mistake among them at once."""
    arguments, messages = {}, {}
    for field in fields:
        try:
            if argument := field.read(form):
                arguments[field] = argument
            elif field.required:
                messages[field.key] = "This is needed."
        except InputError as error:
            messages[field.key] = sentence(str(error))
        except Mistakes as mistakes:
            messages |= mistakes.messages
    if messages:
        raise Mistakes(messages)
    return arguments


def placed(error: InputError, form: Form, files: Mapping[str, str]) -> Mistakes:
    """`files` maps the name of each file that was read to its field's key."""
    messages: dict[str, str] = {}
    for message in getattr(error, "mistakes", None) or [str(error)]:
        key, text = _place(message, form, files)
        messages[key] = f"{messages.get(key, '')} {text}".strip()
    return Mistakes(messages)


def _place(message: str, form: Form, files: Mapping[str, str]) -> tuple[str, str]:
    """A message starts with what it is about; failing that, it may name an option, quote a value or name a file."""
    text, mentioned = _with_labels(message, form)
    fields = [field for field in form.fields() if field.role != "form"]
    for name, key in files.items():
        if message.startswith(name):
            typed = (field for field in fields if field.widget in ("text", "lines"))
            quoting = (f.key for f in typed if any(quoted(line) in text for line in form.text(f.key).splitlines()))
            return mentioned or next(quoting, key), text.rstrip(".") + "."
    for field in fields:
        if subject := re.match(rf"{re.escape(field.target)}(?:\[\d+\])?(?=(:)| (?:is|has|needs|reaches|puts) )", text):
            rest = text[subject.end() :]
            return field.key, sentence(rest[2:] if subject[1] else f"this{rest}")
    names = [(name, field) for field in fields for name in field.called]
    for name, field in [*names, *((re.escape(field.target), field) for field in fields)]:
        if re.match(rf"(?:the )?{name}\b", text):
            return field.key, sentence(text)
    return mentioned or next((key for name, key in files.items() if name in text), GENERAL), sentence(text)


def _with_labels(message: str, form: Form) -> tuple[str, str]:
    """The message with labels in place of options and keys, and the key of the first such field that is in sight."""
    fields = sorted(form.job.fields.values(), key=form.counts)
    names = {field.flag: field for field in fields if field.role in ("option", "reading")}
    names |= {f"--column {field.target}=HEADING": field for field in fields if field.role == "column"}
    names |= {field.target: field for field in form.fields("option", "plan")}
    mentioned: list[Field] = []

    def label(found: re.Match[str]) -> str:
        if found[0] not in names:
            return found[0]
        mentioned.append(names[found[0]])
        return f"\N{LEFT DOUBLE QUOTATION MARK}{names[found[0]].label}\N{RIGHT DOUBLE QUOTATION MARK}"

    text = re.sub(r"(?<= )(?:--column \w+=HEADING|--[a-z][a-z-]*|[a-z]+(?:[_.][a-z]+)+)", label, message)
    return text, next((field.key for field in mentioned if form.counts(field)), "")


def sentence(message: str) -> str:
    """A key or a file name at the start keeps its spelling."""
    starts_with_name = re.match(r"\w*[_.]\w", message)
    return (message if starts_with_name else message[:1].upper() + message[1:]).rstrip(".") + "."
