"""The person-time, participants or ratio behind a table of counts: read, checked, or asked about."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.split import ARMS
from casesplit.data.arm_columns import is_timed
from casesplit.data.contents import Contents
from casesplit.data.headings import AVERAGES, DAYS_IN, is_rate, spelling, terms, time_unit, words
from casesplit.data.sheet import Sheet

# How far the arms' person-time may stand from what is expected. Weeks against months, the nearest units, is 4.3.
FAR_FROM_EXPECTED = 3
FAR_FROM_EQUAL = 10  # where nothing is expected; no trial randomises so unevenly, and months against years is 12
_LIKE_ALLOCATION = 1.5  # person-time keeps within this factor of the participants' ratio, and of itself over looks
_RATES_AGREE = 0.1  # rates are printed to two or three figures
_ALLOCATION = r"^\s*(\d+(?:\.\d+)?)\s*:\s*(\d+(?:\.\d+)?)\s*$"
_RESULT = re.compile(
    r"\b(ve|efficacy|effect\w*|estimate|lower|upper|lo|hi|low|high|[lu]c[li]|[lu]l|ci|cri|limits?|bound\w*|p|z|se|sd"
    r"|rr|hr|or|irr|(risk|rate) ratio|relative risk|odds|hazard|weight|alpha|beta|prob\w*|posterior|power|fraction"
    r"|info\w*|ages?|latitude|dose|level|threshold|min|max|planned|target|success|futility|pvalue|qvalue|q|grade)\b"
)
_RATIO = re.compile(r"ratio\b|alloc|randomi|share|relative")
_CALENDAR = re.compile(r"\b(months?|weeks?|days?|years?|time|timing|t)\b")
_SCALES = {"thousand": 1e3, "thousands": 1e3, "k": 1e3, "hundred": 1e2, "hundreds": 1e2, "million": 1e6}


def read_pair(sheet: Sheet, kind: str) -> list[Floats]:
    """Both arms' `time`, `participants` or `noncases`: given for both arms, or else NaN for both."""
    keys = [f"{arm}_{kind}" for arm in ARMS]
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        headings = [sheet.headings[key] for key in keys]
        units = {time_unit(heading) for heading in headings} - {None}
        if kind == "time" and (len(units) > 1 or len(set(map(_scale, headings))) > 1):
            both = " and ".join(map(quoted, headings))
            raise InputError(f"{sheet.source.label}: the columns {both} are in different units", "give both in one")
    values = [read_amounts(sheet, key) for key in keys]
    for own, other in ((0, 1), (1, 0)):
        sheet.refuse(np.isnan(values[own]) & ~np.isnan(values[other]), keys[own], "the other arm has a value")
    return values


def person_time_unit(sheet: Sheet) -> str:
    """Such as "years"; nothing where the headings do not say, or count in thousands."""
    heading = sheet.headings.get("vaccine_time", "")
    return f"{unit}s" if (unit := time_unit(heading)) and _scale(heading) == 1 else ""


def _scale(heading: str) -> float:
    """The 1000 of "1000 person-years"."""
    power = re.search(
        r"(?<![\w=.,])(?<!= )[x\N{MULTIPLICATION SIGN}]?(10+(?:[, ]000)*|1(?:[, ]000)+)s?(?![\w.,])(?!\s*[µμmu]c?g)",
        heading,
    )
    worded = (_SCALES[word] for word in words(heading) if word in _SCALES)
    return float(re.sub(r"\D", "", power[1])) if power else next(worded, 1)


def read_amounts(sheet: Sheet, key: str) -> Floats:
    """NaN where the table does not say."""
    if key not in sheet:
        return np.broadcast_to(np.nan, len(sheet))
    if key == "exposure_ratio" and (text := sheet.text(key)).str.contains(":").any():
        above, below = (text.str.extract(_ALLOCATION, part).cast(pl.Float64) for part in (1, 2))
        sheet = sheet.filling(key, (above / below).cast(pl.String).fill_null(text))
    values = sheet.numbers(key, optional=True)
    filled = np.nan_to_num(values, nan=1)
    if key.endswith(("participants", "noncases")):
        checks.counts(sheet.place(key), filled, least=int(key.endswith("participants")))
    else:
        checks.amounts(sheet.place(key), filled)
    return values


def require_plausible_time(sheet: Sheet, time: Sequence[Floats], people: Sequence[Floats], plan: float | None) -> None:
    """Person-time is near the participants' ratio, or else the `plan`'s, or else within reason."""
    keys = [f"{arm}_time" for arm in ARMS]
    if keys[0] not in sheet or sheet.confirmed(*keys):
        return
    ratio, counted = time[0] / time[1], people[0] / people[1]
    checked = [(counted, FAR_FROM_EXPECTED, "the participants' ratio")]
    unknown = np.where(np.isnan(counted), plan or 1, np.nan)
    checked.append(
        (unknown, FAR_FROM_EXPECTED, "the plan's ratio") if plan else (unknown, FAR_FROM_EQUAL, "equal arms")
    )
    for expected, factor, name in checked:
        if (far := np.abs(np.log(ratio / expected)) > np.log(factor) + 1e-9).any():
            row = int(far.argmax())
            rule = f"that is {ratio[row]:.3g} times the control's person-time, against {expected[row]:.3g} for {name}"
            sheet.refuse_extreme(far, keys[0], f"{rule}, so the arms' units seem to differ")
    heading = sheet.headings[keys[0]]
    if (unit := time_unit(heading)) and _scale(heading) == 1 and not re.search(r"(?i)person|py", heading):
        rule = "that is under a day for each participant, so it seems to be an average and not the sum"
        sheet.refuse_extreme(time[0] * DAYS_IN[unit] < people[0], keys[0], rule)


def figures_left(sheet: Sheet, cases: Sequence[Ints]) -> list[Contents]:
    """The leftover numbers that are not plainly something else: a result, a row's number or the cases' sum."""

    def unexplained(column: Contents) -> bool:
        if column.says(_RESULT) or not AVERAGES.isdisjoint(words(column.heading)):
            return False
        if not column.is_numbers:
            return column.is_hidden
        total = (cases[0] + cases[1])[: len(column.cells)]
        numbering = column.is_index and column.position < sheet.positions["vaccine_cases"]
        return bool(column.arm) or not (numbering or np.array_equal(column.numbers, total))

    return list(filter(unexplained, sheet.leftovers))


def pairs_among(columns: Sequence[Contents]) -> list[tuple[Contents, Contents]]:
    """Columns that could be one measure for the two arms, vaccine first where they say. Those that say come first."""

    def rest(column: Contents) -> frozenset[str]:
        return terms(column.name) - set(ARMS)

    by_arm = [[column for column in columns if column.arm == arm] for arm in ARMS]
    pairs = [(one, other) for one in by_arm[0] for other in by_arm[1] if rest(one) == rest(other)]
    paired = {column for pair in pairs for column in pair}
    for one, other in combinations([column for column in columns if column not in paired], 2):
        if _are_twins(one.heading, other.heading) or (one.arm and other.arm and one.arm != other.arm):
            pairs.append((other, one) if one.arm == "control" or other.arm == "vaccine" else (one, other))
    return pairs


def _are_twins(one: str, other: str) -> bool:
    """As n1 and n2, or "PT arm A" and "PT arm B": alike but for one letter or one word."""
    for parts in ((words(one), words(other)), (spelling(one), spelling(other))):
        if len(parts[0]) == len(parts[1]) > 1 and sum(a != b for a, b in zip(*parts, strict=True)) == 1:
            return True
    return False


def ask_about_exposure(sheet: Sheet, cases: Sequence[Ints], ratio: Floats, *, assumed: bool) -> None:
    """Refuse leftovers that could give another exposure than `ratio`, which is `assumed` if nobody gave it."""
    if "vaccine_time" in sheet and not sheet.missing("vaccine_time").any():
        return
    known = any(key in sheet for key in ("vaccine_participants", "vaccine_noncases"))
    left = figures_left(sheet, cases)
    pairs = pairs_among(left)
    paired = {column for pair in pairs for column in pair}
    single = [column for column in left if column not in paired]
    if not known:
        plain = [own for own in single if not own.is_years]
        pairs += [(one, other) for one, other in combinations(plain, 2) if other.position - one.position <= 2]
    for pair in pairs:
        size = len(pair[0].cells)
        if _could_be_exposure(pair, [own[:size] for own in cases], ratio[:size], known):
            if is_rate(pair[0].name):
                raise InputError(
                    f"{sheet.source.label}: the rates in {quoted(pair[0].heading)} and {quoted(pair[1].heading)} show "
                    "that the arms differ in size, which would change the result",
                    f"add each arm's person-time or participants and name them with {option('columns')}, or leave the "
                    f"rates out with {option('ignore', [column.heading for column in pair])}",
                    "vaccine_time",
                )
            people = not known and not is_timed(pair[0]) and all(column.is_whole for column in pair)
            keys = [f"{arm}_{'participants' if people else 'time'}" for arm in ARMS]
            others = "vaccine_time or vaccine_noncases" if people else "vaccine_participants or vaccine_noncases"
            hint = f"name them as {others} if that is what they hold. If they are "
            hint = "" if is_timed(pair[0]) or known else hint + ("participants, " if people else "person-time, ")
            raise sheet.question(pair, keys, "the arms' person-time or participants", hint)
    allocations = [own for own in sheet.leftovers if own.is_text and own.text.str.contains(_ALLOCATION).any()]
    for column in [*single, *allocations] if assumed and not known and "exposure_ratio" not in sheet else ():
        if _could_be_ratio(column, cases, ratio[: len(column.cells)]):
            raise sheet.question([column], ["exposure_ratio"], "the exposure ratio or a result")


def _could_be_exposure(pair: Sequence[Contents], cases: Sequence[Ints], ratio: Floats, known: bool) -> bool:
    if any(column.is_hidden for column in pair):
        return True
    one, other = (column.numbers for column in pair)
    named = bool(pair[0].arm or pair[1].arm)
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_rate(pair[0].name):
            gap = np.abs(np.log(cases[0] / one * other / cases[1] / ratio))
            return not known and bool((gap[np.isfinite(gap)] > _RATES_AGREE).any())
        gap = np.abs(np.log(one / other / ratio))
    timed = any(map(is_timed, pair))
    if timed and np.array_equal(one, other, equal_nan=True):  # each person's follow-up, as the protocol sets it
        return False
    if (np.fmin(one, other) <= 0).any() or not (gap > 1e-9).any():
        return timed and bool((gap > 1e-9).any())
    too_few = all(column.is_whole for column in pair) and ((one < cases[0]) | (other < cases[1])).any()
    years = not named and all(column.is_years for column in pair) and any(column.says(_CALENDAR) for column in pair)
    if years or (too_few and not timed):
        return False
    limit = np.inf if timed or (named and not known) else _LIKE_ALLOCATION if known else FAR_FROM_EQUAL
    return bool(np.nanmedian(gap) < np.log(limit))


def _could_be_ratio(column: Contents, cases: Sequence[Ints], ratio: Floats) -> bool:
    if column.is_hidden:
        return column.says(_RATIO) or bool(column.arm)
    if not column.is_numbers:
        above, below = (column.text.str.extract(_ALLOCATION, part).cast(pl.Float64).to_numpy() for part in (1, 2))
        clock = column.text.str.contains(r":\d\d").any()
        return not clock and bool((np.abs(above - ratio * below) > 1e-9).any())
    values = column.known
    if (values <= 0).any() or not (np.abs(column.numbers - ratio) > 1e-9).any():
        return False
    if column.says(_RATIO) or (column.arm and (is_timed(column) or not column.is_whole)):
        return True
    size = len(column.cells)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = cases[0][:size] / cases[1][:size]
    result = any(np.allclose(column.numbers, own, atol=0.006) for own in (observed, 1 - observed))
    steady = values.max() < _LIKE_ALLOCATION * values.min() and 1 / 5 <= values.min() <= values.max() <= 5
    return bool(steady and not (column.is_whole or result or column.says(_CALENDAR) or is_rate(column.heading)))
