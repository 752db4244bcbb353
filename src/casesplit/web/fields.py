"""Fields for numbers, lists and choices. They only turn text into values; the library judges the values."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from casesplit.core.errors import InputError, choice, quoted
from casesplit.web.form import Argument, Field, Form

_MOST_ITEMS = 1_000


def whole(text: str) -> int:
    """
    >>> whole("17,411")
    17411
    """
    if not re.fullmatch(r"[0-9]{1,15}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,4}", text):
        raise InputError(f"{quoted(text)} is not a whole number, 0 or more")
    return int(re.sub("[, ]", "", text))


def number(text: str) -> float:
    """A comma is refused, since 2,214 is two numbers in two countries."""
    plain = text.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"-?[0-9]{1,15}", plain):
        return int(plain)
    if not re.fullmatch(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", plain) or math.isinf(
        float(plain)
    ):
        raise InputError(f"{quoted(text)} is not a number; write it like 2214 or 0.5, with no comma")
    return float(plain)


def bound(text: str) -> int | str:
    return "none" if text.lower() in ("none", "-") else whole(text)


@dataclass(frozen=True, eq=False, kw_only=True)
class Number(Field):
    kind: Callable[[str], Any] = number

    def parse(self, text: str) -> Any:
        return self.kind(text)


@dataclass(frozen=True, eq=False, kw_only=True)
class Whole(Number):
    kind: Callable[[str], Any] = whole


@dataclass(frozen=True, eq=False, kw_only=True)
class Pair(Number):
    """A number for each arm."""

    widget = "pair"

    def read(self, form: Form) -> Argument | None:
        texts = form.texts(self.key)
        if not any(texts):
            return None
        if len(texts) != 2 or not all(texts):
            raise InputError("fill in both arms, or neither")
        return Argument.of(tuple(map(self.kind, texts)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Several(Number):
    """A list on one line."""

    kind: Callable[[str], Any] = str

    def parse(self, text: str) -> list[Any]:
        items = [item.strip(",") for item in re.split(r"[\s;]+|(?<=%),", text.strip("[]").replace(" %", "%"))]
        for item in (item for item in items if "," in item):
            raise InputError(f"{quoted(item)} could be one number or several; put a space after each comma of a list")
        return _limited([self.kind(item) for item in items if item])


@dataclass(frozen=True, eq=False)
class Lines(Field):
    """A list with an item on each line."""

    widget = "lines"

    def parse(self, text: str) -> list[Any]:
        return _limited([line.strip() for line in text.splitlines() if line.strip()])


@dataclass(frozen=True, eq=False)
class Splits(Lines):
    def read(self, form: Form) -> Argument | None:
        pairs = []
        for line in self.parse(form.text(self.key)):
            if len(counts := re.split(r"vs?|:", line.lower())) != 2:
                raise InputError(f"{quoted(line)} is not a split; write it like 8 v 86")
            pairs.append((whole(counts[0].strip()), whole(counts[1].strip())))
        return Argument(pairs, [f"{vaccine}v{control}" for vaccine, control in pairs], repr(pairs)) if pairs else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Choice(Field):
    """`choices` maps each value to its label. The empty value leaves the field out."""

    choices: Mapping[str, str] = field(default_factory=dict)
    widget = "choice"

    def parse(self, text: str) -> str:
        return choice(self.key, text, self.choices)


@dataclass(frozen=True, eq=False)
class Flag(Field):
    widget = "flag"

    def read(self, form: Form) -> Argument | None:
        return Argument(True, [], "True") if form.text(self.key) else None


def _limited(items: list[Any]) -> list[Any]:
    if len(items) > _MOST_ITEMS:
        raise InputError(f"the list has {len(items):,} items; the limit is {_MOST_ITEMS:,}")
    return items
