"""From what people type to values. The library judges the values."""

import csv
import datetime
import math
import re
import tomllib
from contextlib import suppress
from typing import Any

from casesplit.core import checks
from casesplit.core.errors import InputError, quoted
from casesplit.core.percent import quotient

MAX_ITEMS = 1_000
_GROUPED = r"[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}"


def whole(text: str) -> int:
    """
    >>> whole("17,411")
    17411
    """
    if not re.fullmatch(r"[0-9]{1,15}|[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,4}", text):
        raise InputError(f"{quoted(text)} is not a whole number, 0 or more")
    return int(re.sub("[, ]", "", text))


def number(text: str) -> float:
    """A comma is refused, since 2,214 is two numbers in two countries.

    >>> number("2:1"), number("1/4"), number("-3")
    (2, 0.25, -3)
    """
    plain = text.replace("\N{MINUS SIGN}", "-")
    value = quotient(plain)
    if value is None and re.fullmatch(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?", plain):
        value = float(plain)
    if value is None or math.isinf(value):
        raise InputError(f"{quoted(text)} is not a number", "write it like 2214, 0.5, 1/3 or 2:1, with no comma")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def split(text: str) -> tuple[int, int]:
    """
    >>> split("5 versus 90")
    (5, 90)
    """
    vaccine, control = checks.pair("the split", text)
    return whole(vaccine), whole(control)


def items(text: str) -> list[str]:
    """A list on one line.

    >>> items("32,62, 92"), items("50 %,70%")
    (['32', '62', '92'], ['50%', '70%'])
    """
    words = [word.strip(",") for word in re.split(r"(?<!RR)[\s;]+|(?<=%),", text.strip("[]").replace(" %", "%"))]
    for word in words:
        if re.fullmatch(rf"{_GROUPED}|0,[0-9]+|[0-9]+,[0-9]+%", word):
            raise InputError(f"{quoted(word)} could be one number or several", "put a space after each comma of a list")
    return _limited([item for word in words for item in word.split(",") if item])


def lines(text: str) -> list[str]:
    return _limited([line.strip() for line in text.splitlines() if line.strip()])


def names(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma has quotation marks round it."""
    return _limited(
        [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row if name.strip()]
    )


def plain_value(text: str) -> Any:
    """The number or date that a plan's file would hold for this text; failing that, the text."""
    for read in (whole, number, datetime.date.fromisoformat):
        with suppress(ValueError):
            return read(text)
    return text


def inline_table(text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(f"table = {{{text.removeprefix('{').removesuffix('}')}}}")["table"])
    except (ValueError, RecursionError):
        raise InputError(f"{quoted(text)} is not a list of keys", 'write it like first = 1, second = "text"') from None


def _limited(found: list[str]) -> list[str]:
    if len(found) > MAX_ITEMS:
        raise InputError(f"the list has {len(found):,} items", f"the limit is {MAX_ITEMS:,}")
    return found
