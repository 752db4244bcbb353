"""Where the blinded period ends: a control's event after the real vaccine must not count against the control."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, option, quoted_list
from casesplit.data.codes import Coded, coded
from casesplit.data.columns import words
from casesplit.data.questions import ask
from casesplit.data.roles import LATER_PERIODS
from casesplit.data.sheet import Sheet
from casesplit.safety.adverse_events.values import Span, Vocabulary, columns_of, read_span, read_values

_PHASE = Vocabulary({r".*(open.?label|cross.?over|unblind).*": 2, ".*blind.*": 1, ".*": 0}, "")
_SAYS_CROSSOVER = re.compile(r"^cross(ed)? ?(over|fl)|xover")
_PERIOD = Vocabulary({rf"\D*0?{number}\D*": number for number in (1, *LATER_PERIODS)} | {".*": 0}, "")


class Crossover(NamedTuple):
    """For each participant, the `day` of a crossover, or infinity; and which `events` came after one."""

    day: Floats
    events: Bools


def _numbers(events: Sheet, role: str) -> Ints:
    """Each event's "period" by its number, or its "phase" as 1 if blinded and 2 if not."""
    return read_values(events, role, _PERIOD if role == "period" else _PHASE, np.zeros(len(events), dtype=bool))


def _is_change(before: str, after: str, arms: Sequence[str], *, strange_is_change: bool) -> bool:
    """Whether the treatment `after` is another than `before`. "Placebo-Vaccine" is, and "Placebo, dose 2" is not."""
    words_before, words_after = set(words(before)), set(words(after))
    if any(other <= words_after and not other <= words_before for other in map(set, map(words, arms))):
        return True
    return strange_is_change and not words_before <= words_after


def _changed(first: Coded, later: Coded, owner: Ints, controls: Bools) -> Bools:
    """For each row of `later`, whether it is another treatment than its `owner` had at `first`.

    A treatment that names no arm is a crossover for a control. For a vaccinee it is the next part of the regimen.
    """
    pairs = pl.DataFrame({"before": first.codes[owner], "after": later.codes, "control": controls[owner]})
    given = pl.Series(~first.not_given[owner] & ~later.not_given)
    changed = np.zeros(owner.size, dtype=bool)
    for before, after, control in pairs.filter(given).unique().iter_rows():
        if _is_change(first.labels[before], later.labels[after], first.labels, strange_is_change=control):
            changed |= (first.codes[owner] == before) & (later.codes == after) & (controls[owner] == control)
    return changed


def _first_treatment(subjects: Sheet) -> Coded:
    key = "treatment_1" if "treatment_1" in subjects else "actual_arm"
    return coded(subjects, key) if key in subjects else Coded([], np.full(len(subjects), -1, dtype=np.int32))


def find_crossover(
    events: Sheet, subjects: Sheet, person: Ints, onset: Span, first_dose: Span, controls: Bools
) -> Crossover:
    """An event is after a crossover if its date, period, treatment or phase says so. `controls` are rows of ADSL."""
    first = _first_treatment(subjects)
    day = np.full(len(subjects), np.inf)
    for key in columns_of(subjects, "crossover_date"):
        start = read_span(subjects, key).earliest
        day = np.where(np.floor(start) > first_dose.day, np.minimum(day, start), day)
    period, after = _numbers(events, "period"), np.zeros(len(events), dtype=bool)
    for number in (number for number in LATER_PERIODS if f"treatment_{number}" in subjects):
        changed = _changed(first, coded(subjects, f"treatment_{number}"), np.arange(len(subjects)), controls)
        start = read_span(subjects, f"period_{number}_start").earliest
        day = np.where(changed & np.isfinite(start), np.minimum(day, start), day)
        after |= changed[person] & (period >= number)
    if "arm_at_event" in events:
        at_event = coded(events, "arm_at_event")
        same_words = bool(at_event.matching(first.labels))
        after |= _changed(first, at_event, person, controls & same_words)
    phase = _numbers(events, "phase")
    if (phase == 1).any():  # an open-label trial has no blinded period to set apart
        after |= phase == 2
    # With no time of day, an event on the day of the crossover follows it.
    after |= (onset.earliest >= np.floor(day[person])) & (onset.latest > day[person])
    return Crossover(np.floor(day), after)


def ask_about_periods(events: Sheet, subjects: Sheet) -> None:
    """Ask if there are signs of a crossover, and the data do not say both who crossed over and when."""
    if "arm_at_event" in events or "crossover_date" in subjects or (_numbers(events, "phase") > 0).any():
        return
    when = [subjects.headings[key] for n in LATER_PERIODS for key in columns_of(subjects, f"period_{n}_start")]
    later = [key for number in LATER_PERIODS if (key := f"treatment_{number}") in subjects]
    if later and (when or "period" in events):
        return
    first, everyone = _first_treatment(subjects), np.arange(len(subjects))
    nobody = np.zeros(len(subjects), dtype=bool)
    signs = [subjects.headings[key] for key in later if _changed(first, coded(subjects, key), everyone, nobody).any()]
    if (_numbers(events, "period") > 1).any():
        signs.append(events.headings["period"])
    signs += [*when, *(column.heading for column in subjects.leftovers if column.says(_SAYS_CROSSOVER))]
    if signs:
        problem = f"{quoted_list(signs)} could tell of a crossover, and the data do not say who crossed over when"
        if_so = f"give ADSL TRT02A and TR02SDT, or find its date there and {subjects.naming('crossover_date')}"
        ask(InputError(problem, f"if so, {if_so}; if not, say {option('ignore', signs)}", "crossover_date"), signs)
