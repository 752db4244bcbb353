"""The fields of a form, as the library's functions declare their options, and the parsers of what is typed in them."""

import csv
import datetime
import math
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from casesplit.core import checks
from casesplit.core.errors import InputError, quoted
from casesplit.core.options import Option
from casesplit.core.percent import as_typed, events_among, quotient
from casesplit.core.prose import capitalised
from casesplit.core.split import ARMS

MAX_ITEMS = 1_000
# After a table's key, the name under which its upload's token is kept.
UPLOAD = ":upload"
_GROUPED = r"[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}"
_GROUPED_NUMBER = re.compile(rf"(?<![0-9.,]){_GROUPED}(?![0-9,])")
_PER = re.compile(rf"[0-9.]+ *(?:per|in|out of) +(?:{_GROUPED}(?![0-9])|[0-9]+)?(?: *(?:thousand|million))?")
_OF_WHAT = re.compile(r"\s+(?:person[- ]years|people|participants|doses)$")
# What has been typed, by the name of each input. Several ticks are one text, with a line for each.
Texts: TypeAlias = Mapping[str, str]
Widget: TypeAlias = Literal["text", "lines", "pair", "choice", "flag", "picker", "radio", "ticks", "document", "upload"]
_SHORT_KINDS = ("count", "number", "ratio", "duration", "percent", "date")
_WORDS = {"ve": "VE", "adsl": "ADSL", "id": "ID", "poisson": "Poisson", "min": "minimum", "max": "maximum", "se": "SE"}
_WORDS |= {word: word.upper() for word in ("adae", "ancova", "lloq", "uloq", "sd", "gmt", "cv", "icc", "vs")}
# The field's words for keys that would otherwise be labelled as they are spelled.
_PHRASES = {
    "looks": "Analyses",
    "planned_look": "Planned analysis",
    "timing": "Information fractions",
    "success": "Efficacy",
    "lag": "Days before cases count",
    "lag_days": "Days before cases count",
    "population": "Analysis set",
    "analyses": "Supporting analyses",
}
_LABELS = {"cut": "Cut date", "null": "Null VE", "fdr": "False discoveries", "param": "Endpoint (PARAMCD)"}
_COLUMN_LABELS = {
    "vaccine": "Vaccine arm",
    "control": "Control arm",
    "case": "Code for a case",
    "start": "Start of follow-up",
    "end": "End of follow-up",
    "vaccinated": "When vaccinated",
    "doses": "Dates of the doses",
    "count": "Number of episodes",
    "by": "Subgroups",
}
# For each option that takes codes, the one that names their column.
CODES_WITHIN = {"vaccine": "arm", "control": "arm", "case": "event"}
ONE_OR_SEVERAL = "could be one number or several"


def parse_count(text: str) -> int:
    """
    >>> parse_count("17,411")
    17411
    """
    if not re.fullmatch(r"[0-9]{1,15}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,4}", text):
        raise InputError(f"{quoted(text)} is not a whole number, 0 or more")
    return int(re.sub("[, ]", "", text))


def parse_number(text: str) -> float:
    """A comma only ever groups thousands.

    >>> parse_number("2:1"), parse_number("1/4"), parse_number("21,720"), parse_number("15 per 1,000")
    (2, 0.25, 21720, 0.015)
    """
    plain = ungrouped(_OF_WHAT.sub("", text)).replace("\N{MINUS SIGN}", "-")
    value = quotient(plain) or events_among(plain)
    if value is None and re.fullmatch(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", plain):
        value = float(plain)
    if value is None or math.isinf(value):
        raise InputError(f"{quoted(text)} is not a number", "write it like 21,720 or 0.5, 1/3, 2:1 or 15 per 1,000")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def ungrouped(text: str) -> str:
    return _GROUPED_NUMBER.sub(lambda number: number[0].replace(",", ""), text)


def parse_percent(text: str) -> str:
    """The library reads the rest, and knows each option's range.

    >>> parse_percent("15 per 1,000"), parse_percent("60%")
    ('1.5%', '60%')
    """
    share = events_among(_OF_WHAT.sub("", text))
    return text if share is None else as_typed(share)


def parse_split(text: str) -> tuple[int, int]:
    """
    >>> parse_split("5 versus 90")
    (5, 90)
    """
    vaccine, control = checks.pair("the split", text)
    return parse_count(vaccine), parse_count(control)


def parse_items(text: str) -> list[str]:
    """A list on one line.

    >>> parse_items("32,62, 92"), parse_items("50 %,70%"), parse_items("500, 1,250"), parse_items("1,000")
    (['32', '62', '92'], ['50%', '70%'], ['500', '1250'], ['1000'])
    """
    text = _PER.sub(lambda per: str(events_among(per[0]) or per[0]), text.strip("[]").replace(" %", "%"))
    words = [word.strip(",") for word in re.split(r"(?<!RR)[\s;]+|(?<=%),", text)]
    for place, word in enumerate(words):
        # Where spaces part the items, or a zero follows the comma, it can only group thousands.
        if re.fullmatch(_GROUPED, word) and (len(words) > 1 or ",0" in word):
            words[place] = ungrouped(word)
        elif re.fullmatch(rf"{_GROUPED}|0,[0-9]+|[0-9]+,[0-9]+%", word):
            raise InputError(f"{quoted(word)} {ONE_OR_SEVERAL}", "in a list, put a space after each comma")
    return _limited([item for word in words for item in word.split(",") if item])


def parse_lines(text: str) -> list[str]:
    return _limited([line.strip() for line in text.splitlines() if line.strip()])


def parse_names(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma has quotation marks round it.

    >>> parse_names('site, "Age, years"'), parse_names("1,280")
    (['site', 'Age, years'], ['1280'])
    """
    rows = csv.reader((text if '"' in text else ungrouped(text)).splitlines(), skipinitialspace=True)
    return _limited([name.strip() for row in rows for name in row if name.strip()])


def parse_value(text: str) -> Any:
    """The number or date that a plan's file would hold for this text; failing that, the text."""
    for read in (parse_count, parse_number, datetime.date.fromisoformat):
        with suppress(ValueError):
            return read(text)
    return text


def parse_inline_table(text: str) -> dict[str, Any]:
    keys = (text if '"' in text else ungrouped(text)).removeprefix("{").removesuffix("}")
    try:
        return dict(tomllib.loads(f"table = {{{keys}}}")["table"])
    except (ValueError, RecursionError):
        raise InputError(f"{quoted(text)} is not a list of keys", 'write it like first = 1, second = "text"') from None


def _limited(items: list[str]) -> list[str]:
    if len(items) > MAX_ITEMS:
        raise InputError(f"the list has {len(items):,} items", f"the limit is {MAX_ITEMS:,}")
    return items


_PARSERS: dict[str, Callable[[str], Any]] = {
    "count": parse_count,
    "number": parse_number,
    "ratio": parse_number,
    "pair": parse_number,
    "percent": parse_percent,
    "duration": ungrouped,
}


@dataclass(frozen=True, eq=False)
class FormField:
    """One question of a form. An empty field is left out of the call, so that the library's default applies.

    Attributes:
        parse: Reads one item of the text.
        initial: Its text until the user types another.
        flag: Its name on the command line, where that is not its key or where only the function takes it by position.
        is_data: Changing it ends an example, whose other values then go.
        of_table: It is a choice about the job's table, so it cannot outlast an example's.
        within: For a picker of codes, the field that picks their column.
    """

    key: str
    label: str
    help: str = ""
    widget: Widget = "text"
    parse: Callable[[str], Any] = str
    many: bool = False
    required: bool = False
    half: bool = False
    placeholder: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    suggestions: Sequence[str] = ()
    initial: str = ""
    flag: str = ""
    is_data: bool = False
    of_table: bool = False
    within: str = ""

    @property
    def name(self) -> str:
        """As the library has it, without the section or the kind in front."""
        return self.key.replace(":", ".").rpartition(".")[2]

    @property
    def is_table(self) -> bool:
        return self.widget in ("document", "upload")

    @property
    def inputs(self) -> list[str]:
        """The names under which its texts are kept."""
        if self.widget == "pair":
            return [f"{self.key}:{arm}" for arm in ARMS]
        return [self.key, self.key + UPLOAD] if self.is_table else [self.key]

    def value(self, text: str) -> Any:
        if self.widget == "flag":
            return text == "true"
        if self.widget == "ticks":
            return text.splitlines()
        if not self.many:
            return self.parse(text)
        return [self.parse(item) for item in (parse_lines if self.widget == "lines" else parse_items)(text)]


@dataclass(frozen=True, eq=False)
class Button:
    """`request` is what the page sends when it is pressed."""

    label: str
    request: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Group:
    """A spare group has so many fields that only those in use are shown, until the user asks for them all."""

    key: str
    title: str
    fields: Sequence[FormField]
    folded: bool = False
    groups: Sequence["Group"] = ()
    buttons: Sequence[Button] = ()
    note: str = ""
    is_spare: bool = False

    @property
    def all_fields(self) -> list[FormField]:
        return [*self.fields, *(each for group in self.groups for each in group.all_fields)]


def label_of(key: str) -> str:
    """
    >>> label_of("null_ve")
    'Null VE'
    """
    return capitalised(_PHRASES.get(key) or " ".join(_WORDS.get(word, word) for word in key.split("_")))


def option_label(option: Option) -> str:
    """The same on every page, and in the plan."""
    labels = _COLUMN_LABELS if option.kind in ("column", "code") else _LABELS
    return labels.get(option.name) or label_of(option.name)


def field_of(option: Option) -> FormField:
    default = option.default_text
    return FormField(
        option.name,
        option_label(option),
        option.help.replace("`", ""),
        _widget(option),
        _PARSERS.get(option.kind, str),
        many=option.many,
        required=option.required,
        half=option.kind in _SHORT_KINDS and not option.many,
        placeholder=default,
        choices={name: name for name in option.choices if name != default},
        is_data=option.kind == "table",
        of_table=option.kind in ("column", "code"),
        within=CODES_WITHIN.get(option.name, "") if option.kind == "code" else "",
    )


def _widget(option: Option) -> Widget:
    widgets: dict[str, Widget] = {
        "table": "upload",
        "pair": "pair",
        "flag": "flag",
        "code": "ticks",
        "column": "ticks" if option.many else "picker",
        "choice": "ticks" if option.many else "choice",
        "text": "lines" if option.many else "text",
    }
    return widgets.get(option.kind, "text")
