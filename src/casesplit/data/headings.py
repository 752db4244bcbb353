"""Which row is the header, and which of our columns each heading means."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from casesplit.core.errors import InputError, quoted, quoted_list, suggestion

_SYNONYMS = {
    "vaccine": "vaccinated vaccines vaccinees vax vacc treatment treated active intervention",
    "control": "controls placebo comparator unvaccinated ctrl",
    "cases": "case events event infections",
    "time": "years year days months weeks pyears pyrs py pys pt persontime personyears exposure",
    "participants": "participant subjects people persons n total size enrolled randomised randomized",
    "noncases": "noncase nonevents",
}
_WORD_FOR = {synonym: word for word, synonyms in _SYNONYMS.items() for synonym in synonyms.split()}
_LONGEST_HEADING = 200
_FILLERS = {"of", "in", "the", "arm", "group", "number", "no", "num", "count", "cumulative", "at", "risk"}
_TIME_FILLERS = {"person", "surveillance", "participants", "1000", "1", "000", "followup"}
# A heading with one of these holds a rate, an average or an increment: never the total that we want.
_NOT_TOTALS = {"per", "percent", "pct", "rate", "mean", "median", "average", "new"}
_TIME_UNITS = {"year": "years yr yrs py pys pyrs pyears", "month": "months", "week": "weeks", "day": "days"}


@dataclass(frozen=True)
class Field:
    """A column that a command wants.

    `kind` says how its text is read. "count" and "people" are whole numbers; "people" are never fractional,
    so 17.411 of them settles that the point groups thousands.
    """

    key: str
    kind: Literal["text", "count", "people", "number", "date"]
    required: bool = False
    aliases: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", heading))
    joined = re.sub(r"\b(non|follow)[\W_]+", r"\1", spaced.casefold())
    return re.findall(r"[^\W_]+", joined)


@lru_cache(maxsize=4096)
def spelling(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return "".join(_words(heading)) or heading.strip()


@lru_cache(maxsize=4096)
def _meaning(heading: str) -> frozenset[str]:
    """A heading's words in our vocabulary, so that "Placebo cases" and "cases_control" are alike."""
    own = set(_words(heading))
    if "followup" in own and not own & {"person", "total", "py", "pyrs"}:  # more often each person's than the sum
        return frozenset()
    words = {_WORD_FOR.get(word, word) for word in own}
    words -= _FILLERS | (_TIME_FILLERS if "time" in words else set())
    return frozenset(words - {"participants"} if words & {"cases", "noncases"} else words)


def _may_be(field: Field, heading: str) -> bool:
    if field.kind in ("text", "date") or field.key in _NOT_TOTALS:
        return True
    return "%" not in heading and _NOT_TOTALS.isdisjoint(_words(heading))


def time_unit(heading: str) -> str | None:
    words = set(_words(heading))
    return next((unit for unit, others in _TIME_UNITS.items() if words & {unit, *others.split()}), None)


def _positions(field: Field, headings: Sequence[str], mapped: Mapping[str, str]) -> list[int]:
    """The headings that name `field`, by the strictest comparison that finds any."""
    names = [mapped[field.key]] if field.key in mapped else [field.key, *field.aliases]
    candidates = [
        (index, heading)
        for index, heading in enumerate(headings)
        if 0 < len(heading) < _LONGEST_HEADING
        and (field.key in mapped or (heading not in mapped.values() and _may_be(field, heading)))
    ]
    for name in names:
        if field.key in mapped and (found := [index for index, heading in candidates if heading == name]):
            return found
        if found := [index for index, heading in candidates if spelling(heading) == spelling(name)]:
            return found
    meanings = {_meaning(name) for name in names if len(_meaning(name)) > 1 and field.key not in mapped}
    return [
        index
        for index, heading in candidates
        if _meaning(heading) in meanings or _meaning(re.sub(r"[(\[].*[)\]]", "", heading)) in meanings
    ]


def header_scorer(fields: Sequence[Field], mapped: Mapping[str, str]) -> Callable[[Sequence[str]], tuple[int, int]]:
    """How much a row looks like the header: the fields that it names, then the cells that it fills."""
    names = [*mapped.values(), *(name for field in fields for name in (field.key, *field.aliases))]
    spellings, words = set(map(spelling, names)), {word for name in names for word in _meaning(name)}

    def score(cells: Sequence[str]) -> tuple[int, int]:
        # Nearly every row is data, and has no cell worth comparing with each field.
        short = [cell for cell in cells if 0 < len(cell) < _LONGEST_HEADING]
        likely = [cell for cell in short if spelling(cell) in spellings or len(_meaning(cell) & words) > 1]
        return sum(bool(likely and _positions(field, likely, mapped)) for field in fields), sum(map(bool, cells))

    return score


def match_headings(
    label: str, headings: Sequence[str], fields: Sequence[Field], mapped: Mapping[str, str]
) -> dict[str, int]:
    """The position of each field that the table has."""
    for key in mapped.keys() - {field.key for field in fields}:
        raise InputError(f"there is no column {quoted(key)} to map; {suggestion(key, (f.key for f in fields))}")
    found: dict[str, int] = {}
    for field in fields:
        positions = _positions(field, headings, mapped)
        if len(positions) > 1:
            both = " and ".join(quoted(headings[index]) for index in positions[:2])
            raise InputError(
                f"{label}: the columns {both} could both be {field.key}; "
                f"rename one, or choose with --column {field.key}=HEADING"
            )
        if positions:
            found[field.key] = positions[0]
        elif field.key in mapped:
            raise InputError(f"{label} has no column {quoted(mapped[field.key])}; {its_headings(headings)}")
        elif field.required:
            raise missing_column(label, field.key, headings)
    return found


def missing_column(label: str, key: str, headings: Sequence[str]) -> InputError:
    return InputError(
        f"{label} has no column {key}; {its_headings(headings)}. Name the right one with --column {key}=HEADING"
    )


def its_headings(headings: Sequence[str]) -> str:
    return f"its headings are {quoted_list([heading for heading in headings if heading], 20)}"
