"""The columns of a table of surveillance, and whether each holds totals so far or what is new in its row."""

import re
from dataclasses import dataclass

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.data.headings import Field, candidates, meaning, words
from casesplit.data.sheet import Sheet

SETTINGS = ("max_cases", "max_expected", "historical_cases", "historical_time")

# The more telling names come first.
_AMOUNTS = {
    "observed": "observed observed_cases observed_events risk_cases risk_window_cases cases_risk cases_risk_window "
    "cases_in_risk_window risk_window risk_events vaccine_cases exposed_cases exposed risk vaccine cases events count",
    "comparison": "comparison comparison_cases comparison_window_cases cases_in_comparison_window comparison_window "
    "control_cases control_window_cases control_window unexposed_cases controls control unexposed",
    "expected": "expected expected_cases expected_events expected_count",
    "doses": "doses doses_given doses_administered vaccinations",
    "risk_time": "risk_time risk_person_time vaccine_time exposed_time",
    "comparison_time": "comparison_time comparison_person_time control_time unexposed_time",
    "person_time": "person_time person_years person_days",
    "all_cases": "all_cases total_cases total cases",
}
_WHOLE = ("observed", "comparison", "all_cases")
_NEW_FORMS = ("new_{}", "{}_new", "weekly_{}", "{}_this_week")
_TOTAL_FORMS = ("cumulative_{}", "cum_{}", "{}_cumulative", "{}_cum", "{}_so_far", "{}_to_date", "{}")
_SO_FAR = {"cumulative", "cum", "far", "date"}
_LIKE_RATIO = re.compile(r"ratio|^[zp]$|match|time|days|window|length")
_ROUNDING = 1e-9


def _amount_field(key: str, forms: tuple[str, ...]) -> Field:
    aliases = tuple(form.format(name) for form in forms for name in _AMOUNTS[key.removeprefix("new_")].split())
    return Field(key, "count" if key.endswith(_WHOLE) else "number", aliases=aliases)


SURVEILLANCE_FIELDS = [
    *(Field(key, "count" if key.endswith("cases") else "number") for key in SETTINGS),
    Field("outcome", "text", aliases=("adverse_event", "event", "endpoint", "condition", "diagnosis", "aesi")),
    Field("date", "date", aliases=("week_ending", "week_starting", "week_end", "week_start", "data_cut")),
    Field("week", "date", aliases=("week_number", "look", "period", "month", "day", "test", "label")),
    Field("ratio", "number", aliases=("exposure_ratio", "time_ratio", "window_ratio")),
    *(_amount_field(f"new_{key}", _NEW_FORMS) for key in _AMOUNTS),
    *(_amount_field(key, _TOTAL_FORMS) for key in _AMOUNTS),
]


def has(sheet: Sheet, key: str) -> bool:
    return key in sheet or f"new_{key}" in sheet


def role(sheet: Sheet, key: str) -> str:
    return key if key in sheet else f"new_{key}"


def _says_so_far(heading: str) -> bool:
    return not _SO_FAR.isdisjoint(words(heading))


def keeping(sheet: Sheet, used: list[str]) -> tuple[Sheet, bool]:
    """With only the amounts that are `used`; and whether the table mixes totals with what is new in each row."""
    for key in _AMOUNTS.keys() - set(used):
        sheet = sheet.without(key).without(f"new_{key}")
    mixed = any(f"new_{key}" in sheet for key in used)
    for field in [field for field in SURVEILLANCE_FIELDS if field.key in used and field.key in sheet]:
        spare = [column for column in sheet.leftovers if column.is_numbers]
        for column in [spare[index] for index in candidates(field, [own.name for own in spare], every=True)]:
            if field.key in sheet.source.columns:
                continue
            if _says_so_far(sheet.headings[field.key]) != _says_so_far(column.heading):
                sheet, mixed = sheet.using(field.key, column) if _says_so_far(column.heading) else sheet, True
            elif meaning(column.heading) != {"cases"}:
                raise sheet.question([column], [field.key], f"{field.key}, in place of {sheet.headings[field.key]}")
    return sheet, mixed


def require_no_hidden_ratio(sheet: Sheet) -> None:
    if spare := [column for column in sheet.leftovers if column.is_numbers and column.says(_LIKE_RATIO)]:
        keys = ["risk_time", "comparison_time"] if len(spare) == 2 else ["ratio"]
        raise sheet.question(spare, keys, "the ratio of risk time to comparison time, or the two times")


@dataclass(frozen=True, eq=False)
class Amounts:
    """Reads amounts as totals so far. The sheet's rows are in order, and `firsts` are those that start an outcome.

    `counts` says what a column holds whose heading does not.
    """

    sheet: Sheet
    firsts: Ints
    counts: str | None
    mixed: bool

    def rises(self, totals: Floats) -> Floats:
        rises = np.diff(totals, prepend=0)
        rises[self.firsts] = totals[self.firsts]
        return rises

    def refuse(self, bad: Bools, key: str, rule: str) -> None:
        self.sheet.refuse(bad, role(self.sheet, key), rule)

    def is_assumed(self, key: str) -> bool:
        """Whether nothing says that this column holds totals."""
        sheet = self.sheet
        return key in sheet and not (self.counts or f"new_{key}" in sheet or _says_so_far(sheet.headings[key]))

    def _values(self, key: str) -> Floats:
        values = self.sheet.counts(key).astype(float) if key.endswith(_WHOLE) else self.sheet.numbers(key)
        self.sheet.refuse(values < 0, key, "it cannot be negative")
        self.sheet.refuse(values > checks.LARGEST_AMOUNT, key, f"the limit is {checks.LARGEST_AMOUNT:g}")
        return values

    def _added(self, key: str) -> Floats:
        return np.concatenate([part.cumsum() for part in np.split(self._values(key), self.firsts[1:])])

    def totals(self, key: str) -> Floats:
        sheet, new = self.sheet, f"new_{key}"
        if key not in sheet:
            return self._added(new)
        heading = sheet.headings[key]
        if self.counts == "new" and new not in sheet and not _says_so_far(heading):
            return self._added(key)
        if self.mixed and self.is_assumed(key):
            raise InputError(
                f"{sheet.source.label} has counts that are new in each row, so {quoted(heading)} could be too",
                f"say {option('counts', 'new')} or {option('counts', 'cumulative')}",
                "counts",
            )
        totals = self._values(key)
        way_out = f"if each row has only its own week's, say {option('counts', 'new')}"
        way_out = "correct the earlier rows if they were revised" if _says_so_far(heading) else way_out
        sheet.refuse(self.rises(totals) < 0, key, f"a cumulative count cannot fall; {way_out}", "counts")
        if new in sheet and key in _WHOLE:
            rule = f"it is not the sum so far of {quoted(sheet.headings[new])}"
            sheet.refuse(np.abs(totals - self._added(new)) > _ROUNDING, key, rule)
        return totals
