"""Which role each heading gives its column: the user's choice, then a CDISC name, then a synonym."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

from casesplit.core.errors import InputError, option, quoted, quoted_list, suggestion
from casesplit.core.rounding import listing
from casesplit.data.grid import HeaderScore, Score, is_figure
from casesplit.data.questions import ask
from casesplit.data.roles import NUMBERED_DOSE, TIME_UNITS, WORDS, Field
from casesplit.data.source import Source

_WORD_FOR = {synonym: word for word, synonyms in WORDS.items() for synonym in synonyms.split()}
_LONGEST_HEADING = 200
_FILLERS = {"of", "in", "the", "arm", "group", "number", "no", "num", "count", "cumulative", "cum", "at", "risk"}
_TIME_FILLERS = {"person", "surveillance", "participants", "1000", "1", "000", "followup"}
# A heading with one of these holds a rate or an average, and never a total.
RATES, AVERAGES = {"per", "percent", "pct", "rate"}, {"mean", "median", "average", "avg"}


@lru_cache(maxsize=4096)
def words(heading: str) -> list[str]:
    """A heading's words in lower case. "Follow-up" and "non-cases" are one word each."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", heading))
    joined = re.sub(r"(?<![^\W_])(non|follow)[\W_]+", r"\1", spaced.casefold())
    return re.findall(r"[^\W_]+", joined)


@lru_cache(maxsize=4096)
def spelling(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return "".join(words(heading)) or heading.strip()


@lru_cache(maxsize=4096)
def terms(heading: str) -> frozenset[str]:
    """A heading's words, with each synonym in `WORDS` replaced by the word that it stands for."""
    return frozenset(_WORD_FOR.get(word, word) for word in words(heading))


@lru_cache(maxsize=4096)
def meaning(heading: str) -> frozenset[str]:
    """The terms that matter, so that "Placebo cases" and "cases_control" are alike."""
    written = set(words(heading))
    if "followup" in written and written.isdisjoint({"person", "total", "py", "pyrs"}):
        return frozenset()  # more often each person's follow-up than the sum
    kept = terms(heading) - _FILLERS
    if "time" in kept:
        kept -= _TIME_FILLERS
    if "control" in kept and "treatment" in written:
        kept -= {"vaccine"}  # "Treatment: placebo"
    if {"at", "risk"} <= written and kept < {"vaccine", "control"}:
        return kept | {"participants"}  # "Placebo at risk"
    if kept & {"cases", "noncases"}:
        return kept - {"participants", "with"}  # "Subjects with events"
    return kept


def arm_of(heading: str) -> str | None:
    """The one arm that a heading names, if it does."""
    arms = (meaning(heading) or terms(heading)) & {"vaccine", "control"}
    return next(iter(arms)) if len(arms) == 1 else None


def is_rate(heading: str) -> bool:
    return "%" in heading or not RATES.isdisjoint(words(heading))


def time_unit(text: str) -> str | None:
    """The unit of time that a heading or a cell names: day, week, month or year."""
    written = set(words(text))
    for unit, synonyms in reversed(TIME_UNITS.items()):
        if written & {unit, *synonyms.split()}:
            return unit
    return None


def named(heading: str, headings: Sequence[str]) -> list[int]:
    """The positions of the heading that a user typed: as it stands, or else however it is spelled."""
    exact = [position for position, other in enumerate(headings) if other == heading]
    return exact or [at for at, other in enumerate(headings) if other and spelling(other) == spelling(heading)]


def numbered_doses(headings: Iterable[str]) -> dict[int, list[str]]:
    """The headings of each dose's date, by the dose's number. DOSE2DT comes before DOSE2DTM."""
    doses: dict[int, list[str]] = {}
    for heading in sorted(headings, key=len):
        if match := NUMBERED_DOSE.fullmatch(spelling(heading)):
            doses.setdefault(int(match[1]), []).append(heading)
    return dict(sorted(doses.items()))


def is_cdisc(field: Field, heading: str) -> bool:
    return heading.upper() in field.cdisc


def candidates(field: Field, headings: Sequence[str], *, every: bool = False) -> list[int]:
    """The positions of the headings that give the role `field`.

    Matches are ranked: each CDISC name, then each synonym as it is spelled, then headings that mean the same as one.
    Only the best rank is kept if it is a CDISC name or the field is `ranked`, unless `every` candidate is wanted.
    """
    return list(_candidates(field, tuple(headings), every))


@lru_cache(maxsize=1024)  # one reading asks the same of its headings many times
def _candidates(field: Field, headings: tuple[str, ...], every: bool) -> list[int]:
    usable = {at: text for at, text in enumerate(headings) if 0 < len(text) < _LONGEST_HEADING and _may_be(field, text)}
    ranks = [[at for at, heading in usable.items() if heading.upper() == name] for name in field.cdisc]
    if any(ranks) and not every:
        return next(filter(None, ranks))
    ranks += [[at for at, heading in usable.items() if spelling(heading) == spelling(name)] for name in field.synonyms]
    meanings = {meaning(name) for name in field.synonyms if len(meaning(name)) > 1}

    def means_the_same(heading: str) -> bool:
        return meaning(heading) in meanings or meaning(re.sub(r"[(\[].*[)\]]", "", heading)) in meanings

    ranks.append([at for at, heading in usable.items() if means_the_same(heading)])
    if field.ranked and not every:
        return next(filter(None, ranks), [])
    return list(dict.fromkeys(position for rank in ranks for position in rank))


def positions_for(field: Field, headings: Sequence[str], mapped: Mapping[str, str]) -> list[int]:
    """The positions of the heading that the user has `mapped` to this role; if none is, of its `candidates`."""
    return named(mapped[field.key], headings) if field.key in mapped else candidates(field, headings)


def _may_be(field: Field, heading: str) -> bool:
    """A rate or an average is never taken for a total."""
    if field.kind in ("text", "date") or not (RATES | AVERAGES).isdisjoint(words(field.key)):
        return True
    return not is_rate(heading) and AVERAGES.isdisjoint(words(heading))


def header_scorer(fields: Sequence[Field], mapped: Mapping[str, str]) -> Score:
    """Rates a row as the header of a table with these `fields`, of which the user has `mapped` some to headings."""
    names = [name for field in fields for name in (field.key, *field.aliases)]
    spellings = set(map(spelling, [*names, *mapped.values()]))
    vocabulary = {word for name in names for word in meaning(name)}
    measures = vocabulary & WORDS.keys() if "control" in vocabulary else set()

    @cache
    def roles_of(cell: str) -> set[str]:
        if spelling(cell) not in spellings and len(meaning(cell) & vocabulary) < 2:
            return set()  # as for nearly every cell, which is data
        return {field.key for field in fields if positions_for(field, [cell], mapped)}

    def score(cells: Sequence[str]) -> HeaderScore:
        short = [cell for cell in cells if 0 < len(cell) < _LONGEST_HEADING]
        roles = len(set().union(*map(roles_of, short)))
        familiar = sum(not measures.isdisjoint(terms(cell)) for cell in short)
        if familiar < 2 or any(map(is_figure, short)):
            familiar = 0
        return HeaderScore(roles, familiar, sum(map(bool, cells)))

    return score


def ignored(source: Source, headings: Sequence[str]) -> set[int]:
    """The positions that the user ignores. An absent heading is no error, so one list can serve several files."""
    numbered = [heading or f"column {number}" for number, heading in enumerate(headings, start=1)]
    return {position for heading in source.ignore for position in named(heading, numbered)}


def spoken_for(source: Source, headings: Sequence[str], fields: Sequence[Field]) -> set[int]:
    """The positions that the user has given a role, or ignored."""
    shared = {field.key for field in fields if field.shared}
    given = (heading for key, heading in source.columns.items() if key not in shared)
    return ignored(source, headings) | {position for heading in given for position in named(heading, headings)}


def match_headings(
    source: Source, headings: Sequence[str], fields: Sequence[Field], names: Sequence[str | None] | None = None
) -> dict[str, int]:
    """The position of each field that the table has, by its key. `names` stand for the headings that the user did not
    map.

    Two candidates for one role are a question, and a missing column that is required or was named is refused.
    """
    label, mapped = source.label, source.columns
    for key in mapped.keys() - {field.key for field in fields}:
        remedy = suggestion(key, (field.key for field in fields))
        raise InputError(f"{quoted(key)} is not one of the roles that a column can have here", remedy, "columns")
    assigned = spoken_for(source, headings, fields)
    free = ["" if position in assigned else name or "" for position, name in enumerate(names or headings)]
    positions: dict[str, int] = {}
    roles: dict[int, str] = {}
    absent = []
    for field in fields:
        matches = named(mapped[field.key], headings) if field.key in mapped else candidates(field, free)
        if not matches:
            if field.key in mapped:
                problem = f"{label} has no column {quoted(mapped[field.key])}"
                absent.append(InputError(problem, its_headings(headings), field.key))
            elif field.required:
                absent.append(missing_column(label, field.key, headings))
            continue
        if len(matches) > 1:
            rivals = listing([quoted(headings[position]) for position in matches])
            problem = f"{label}: the columns {rivals} could {'both' if len(matches) == 2 else 'each'} be {field.key}"
            remedy = f"rename one, or choose with {option('columns', {field.key: 'HEADING'})}"
            ask(InputError(problem, remedy, field.key))
        positions[field.key] = position = matches[0]
        if not field.shared:
            if roles.setdefault(position, field.key) != field.key:
                problem = f"{label}: the column {quoted(headings[position])} is both {roles[position]} and {field.key}"
                raise InputError(problem, "give each a separate column", field.key)
            free[position] = ""
    for question in absent[:-1]:
        ask(question)
    if absent:
        raise absent[-1]
    return positions


def missing_column(label: str, key: str, headings: Sequence[str]) -> InputError:
    remedy = f"{its_headings(headings)}. Name the right one with {option('columns', {key: 'HEADING'})}"
    return InputError(f"{label} has no column {key}", remedy, key)


def its_headings(headings: Sequence[str]) -> str:
    return f"its headings are {quoted_list([heading for heading in headings if heading], 20)}"
