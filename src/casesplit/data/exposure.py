"""The cases of a table of counts, and the person-time, participants or ratio behind them: read and checked."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Floats, Ints
from casesplit.core.errors import InputError, quoted
from casesplit.core.split import ARMS
from casesplit.data.columns import time_unit, words
from casesplit.data.dates import DAYS_IN
from casesplit.data.sheet import Sheet

# How far the arms' person-time may stand from what is expected. Weeks against months, the nearest units, is 4.3.
FAR_FROM_EXPECTED = 3
FAR_FROM_EQUAL = 10  # where nothing is expected; no trial randomises so unevenly, and months against years is 12
_LIKE_A_WEEK = 0.1  # with nothing expected, a ratio this near to 7, on the log scale, is days against weeks
_ALLOCATION = r"^\s*(\d+(?:\.\d+)?)\s*:\s*(\d+(?:\.\d+)?)\s*$"
_SCALES = {"thousand": 1e3, "thousands": 1e3, "k": 1e3, "hundred": 1e2, "hundreds": 1e2, "million": 1e6}


def read_cases(sheet: Sheet, kind: str = "cases") -> tuple[Ints, Ints]:
    """The vaccine arm's and the control's `cases` or `harm_cases`."""
    sheet.need(*(f"{arm}_{kind}" for arm in ARMS))
    return sheet.counts(f"vaccine_{kind}"), sheet.counts(f"control_{kind}")


def read_pair(sheet: Sheet, kind: str) -> tuple[Floats, Floats]:
    """Both arms' `time`, `participants` or `noncases`: given for both arms, or else NaN for both."""
    keys = [f"{arm}_{kind}" for arm in ARMS]
    if any(key in sheet for key in keys):
        sheet.need(*keys)
        headings = [sheet.headings[key] for key in keys]
        units = {time_unit(heading) for heading in headings} - {None}
        if kind == "time" and (len(units) > 1 or len(set(map(_scale, headings))) > 1):
            both = " and ".join(map(quoted, headings))
            raise InputError(f"{sheet.source.label}: the columns {both} are in different units", "give both in one")
    vaccine, control = (read_amounts(sheet, key) for key in keys)
    problem = "the other arm has a value, so this arm needs one too"
    sheet.refuse(np.isnan(vaccine) & ~np.isnan(control), f"vaccine_{kind}", problem)
    sheet.refuse(np.isnan(control) & ~np.isnan(vaccine), f"control_{kind}", problem)
    return vaccine, control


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
    """A checked column of person-time, participants, non-cases or ratios (2 or 2:1); NaN where it does not say."""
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


def require_plausible_time(
    sheet: Sheet, time: Sequence[Floats], people: Sequence[Floats], planned_ratio: float | None
) -> None:
    """Refuse person-time whose units seem to differ between the arms, or that seems to be an average.

    A row's ratio of person-time is compared with the first that is known of: the participants' ratio, the plan's,
    the table's exposure ratio, and 1.
    """
    key = "vaccine_time"
    if key not in sheet or sheet.confirmed(key, "control_time"):
        return
    vaccine_time, control_time = time
    vaccinees, controls = people
    ratio = vaccine_time / control_time

    def refuse_far_from(expected: Floats, factor: float | Floats, name: str) -> None:
        if (far := np.abs(np.log(ratio / expected)) > np.log(factor) + 1e-9).any():
            row = int(far.argmax())
            rule = f"that is {ratio[row]:.3g} times the control's person-time, against {expected[row]:.3g} for {name}"
            sheet.refuse_extreme(far, key, f"{rule}, so the arms' units seem to differ")

    uncounted = np.isnan(vaccinees / controls)
    stated = np.where(uncounted, planned_ratio or read_amounts(sheet, "exposure_ratio"), np.nan)
    refuse_far_from(vaccinees / controls, FAR_FROM_EXPECTED, "the participants' ratio")
    refuse_far_from(stated, FAR_FROM_EXPECTED, "the plan's ratio" if planned_ratio else "the exposure ratio")
    days_against_weeks = np.abs(np.abs(np.log(ratio)) - np.log(DAYS_IN["week"])) < _LIKE_A_WEEK
    equal_arms = np.where(uncounted & np.isnan(stated), 1.0, np.nan)
    refuse_far_from(equal_arms, np.where(days_against_weeks, FAR_FROM_EXPECTED, FAR_FROM_EQUAL), "equal arms")
    heading = sheet.headings[key]
    if (unit := time_unit(heading)) and _scale(heading) == 1 and not re.search(r"(?i)person|py", heading):
        rule = "that is under a day for each participant, so it seems to be an average and not the sum"
        sheet.refuse_extreme(vaccine_time * DAYS_IN[unit] < vaccinees, key, rule)
