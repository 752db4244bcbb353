"""Putting each of the library's messages beside the field that it is about, in the page's own words."""

from collections.abc import Mapping, Sequence

from casesplit.core.errors import InputError, quoted
from casesplit.web.fields import Button, label_of
from casesplit.web.form import Form

GENERAL = ""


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


class Vocabulary:
    """Words an option by its field's label."""

    def __init__(self, form: Form) -> None:
        self._form = form

    def __call__(self, keyword: str, value: object) -> str:
        if keyword == "columns":
            roles = [self._label(str(role)) for role in value] if isinstance(value, Mapping) else []
            return " and ".join(roles) or "the pickers below the table"
        if keyword == "ignore" and value is not None:
            return "the \N{LEFT DOUBLE QUOTATION MARK}Ignore\N{RIGHT DOUBLE QUOTATION MARK} box"
        values = value if isinstance(value, list | tuple) else [] if value is None or value is True else [value]
        # A word in capitals, such as COLUMN, only stands for a value.
        told = [quoted(item) if isinstance(item, str) else str(item) for item in values if not str(item).isupper()]
        return self._label(keyword) + (f" set to {', '.join(told)}" if told else "")

    def _label(self, keyword: str) -> str:
        key = self._form.place_of(keyword)
        label = self._form.fields[key].label if key else label_of(keyword)
        return f"\N{LEFT DOUBLE QUOTATION MARK}{label}\N{RIGHT DOUBLE QUOTATION MARK}"


def placed(error: InputError, form: Form, fallback: str = GENERAL) -> Mistakes:
    messages: dict[str, str] = {}
    needed = []
    for part in error.parts:
        key = form.place_of(part.field) or fallback
        field = form.fields.get(key)
        if field and field.required and not field.is_table and not form.text(field).strip():
            needed.append(key)
        else:
            messages[key] = f"{messages.get(key, '')} {sentence(part)}".strip()
    return Mistakes(messages, needed)


def sentence(error: InputError) -> str:
    """A key or a file name at the start keeps its spelling."""
    message = str(error).rstrip(".")
    starts_with_name = not set(message.partition(" ")[0]).isdisjoint("._")
    return (message if starts_with_name else message[:1].upper() + message[1:]) + ("" if message[-1:] == "?" else ".")
