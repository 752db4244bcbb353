"""From a table to a run of surveillance. The table has a row for each week, and perhaps for each outcome."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from casesplit.core import checks
from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.core.rounding import number
from casesplit.data.columns import arm_of, missing_column
from casesplit.data.questions import asking
from casesplit.data.roles import SURVEILLANCE_SETTINGS
from casesplit.data.settings import SurveillanceSettings
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import Source
from casesplit.safety.signals import row_order
from casesplit.safety.signals.amounts import SURVEILLANCE_FIELDS, TIMES, Amounts, also_as, has, keep_amounts
from casesplit.safety.signals.baseline import Counts
from casesplit.safety.signals.monitor import monitor
from casesplit.safety.signals.ratios import RATIO_ROLES, ask_about_ratio, exposure_ratios, ratio_role
from casesplit.safety.signals.results import MonitoredOutcome, OutcomeRows, Surveillance
from casesplit.safety.signals.settings import comparison_for, design_for

MAX_ROWS = 100_000
MAX_CASES_SEEN = {"split": 1_000_000, "known_rate": 1_000_000, "historical": 20_000}
# For one outcome: its rows times its distinct exposure ratios.
MAX_ROWS_BY_RATIOS = 4_000_000
# SurveillanceSettings that no column can give, so that one with such a heading would be passed over.
_SHARED_SETTING = re.compile(r"^(alpha|min(imum)? (cases|events)|null (risk )?ratio|null rr|rr0)$")
# A row this many times as long as the shortest has room for a week that was left out.
_GAP = 1.9
_FEWEST_TO_SHOW_GAPS = 3


def run_on_table(source: Source, settings: SurveillanceSettings) -> Surveillance:
    """Read a table of weeks, design each outcome's surveillance, and test its rows."""
    with asking(source.label):
        sheet = read_sheet(source, SURVEILLANCE_FIELDS)
        checks.count(f"the number of rows in {source.label}", len(sheet), most=MAX_ROWS)
        in_table = [key for key in SURVEILLANCE_SETTINGS if key in sheet]
        if key := next((key for key in in_table if getattr(settings, key)), None):
            raise InputError(f"{key} is given both in {source.label} and as {option(key)}", "keep one", key)
        usual = "split" if has(sheet, "comparison") else "known_rate"
        comparison = comparison_for(settings, *in_table, otherwise=usual)
        sheet, used = _columns_for(sheet, comparison, settings)
        sheet, firsts, names = row_order.in_order(sheet)
        amounts = Amounts(sheet, firsts, settings.counts)
        amounts.ask_if_cumulative(used)
        tables = sorted(_by_outcome(amounts, names, comparison, used, settings), key=lambda rows: rows.lines.min())
    level = settings.level or round(1 - 2 * settings.alpha, 12)
    outcomes, designs = [], {}
    for rows in tables:
        alike = tuple(rows.settings.items())  # outcomes with the same settings share one design
        try:
            if alike not in designs:
                designs[alike] = design_for(replace(settings, **rows.settings), comparison)
        except InputError as error:
            raise error.within(quoted(rows.name)) if rows.name and rows.settings else error from None
        outcomes.append(MonitoredOutcome(rows, designs[alike], monitor(designs[alike].rule, rows.counts, level)))
    notes = [*sheet.notes_with_unused, *_gap_notes(amounts, tables, comparison)]
    by_arm = comparison == "split" and "vaccine" in map(arm_of, sheet.headings.values())
    return Surveillance(outcomes, notes, sheet.headings, by_arm, list(_as_read(amounts, used, tables, settings)))


def _columns_for(sheet: Sheet, comparison: str, settings: SurveillanceSettings) -> tuple[Sheet, list[str]]:
    """The sheet with just the columns that the comparison reads, and the keys of its amounts.

    The first is the observed cases, and the second is what they are compared with.
    """
    sheet = also_as(sheet, "risk_time", "doses", "doses")
    if comparison != "split":  # with no other window, all the cases are the observed ones
        sheet = also_as(sheet, "all_cases", "observed", "cases")
        for key in RATIO_ROLES:
            sheet = sheet.without(key)
    used = [_needed(sheet, "observed"), _compared_with(sheet, comparison, settings)]
    if comparison == "split" and all(has(sheet, key) for key in TIMES):
        used += TIMES
    if has(sheet, "doses") and "doses" not in used:
        used.append("doses")
    sheet = keep_amounts(sheet, used)
    shared = [column for column in sheet.leftovers if column.says(_SHARED_SETTING)]
    sheet.ask(shared, "a setting that all outcomes share", "run apart the outcomes that differ in it", "ignore")
    if ratio_role(sheet):  # the times are then only held against it
        used = [key for key in used if key not in TIMES]
    elif comparison == "split" and not _has_ratios(sheet):
        ask_about_ratio(sheet, settings.ratio)
    return sheet, used


def _has_ratios(sheet: Sheet) -> bool:
    return ratio_role(sheet) is not None or has(sheet, "risk_time")


def _needed(sheet: Sheet, key: str) -> str:
    if not has(sheet, key):
        raise missing_column(sheet.source.label, key, sheet.all_headings)
    return key


def _compared_with(sheet: Sheet, comparison: str, settings: SurveillanceSettings) -> str:
    """The key of the amount that the observed cases are compared with, or that gives the expected cases."""
    label = sheet.source.label
    if comparison == "split":
        if has(sheet, "expected") and not has(sheet, "comparison"):
            raise InputError(
                f"{label} has expected cases, and none from a comparison window",
                f"for a known rate give {option('max_expected')}, or for a history {option('historical_cases')}",
                "max_cases",
            )
        return "all_cases" if has(sheet, "all_cases") and not has(sheet, "comparison") else _needed(sheet, "comparison")
    setting, amount = ("rate", "doses") if comparison == "known_rate" else ("historical_time", "person_time")
    is_derived = getattr(settings, setting) or setting in sheet
    if is_derived and has(sheet, "expected"):
        raise InputError(f"{label} has its own expected cases", f"leave out {option(setting)}", setting)
    if not is_derived and not has(sheet, "expected") and has(sheet, amount):
        raise InputError(f"{label} has no expected cases", f"add them, or give {option(setting)}", setting)
    return _needed(sheet, amount if is_derived else "expected")


def _by_outcome(
    amounts: Amounts, names: Sequence[str | None], comparison: str, used: list[str], settings: SurveillanceSettings
) -> Iterator[OutcomeRows]:
    """Each outcome's rows, as checked totals."""
    sheet, compared_with = amounts.sheet, used[1]
    setting_columns = {key: _setting_column(amounts, key) for key in SURVEILLANCE_SETTINGS if key in sheet}
    observed, sizes = amounts.totals("observed"), amounts.totals(compared_with)
    if compared_with == "comparison":
        sizes = sizes + observed
    elif compared_with == "all_cases":
        amounts.refuse(amounts.rises(sizes - observed) < 0, "all_cases", "it adds fewer cases than the risk window")
    else:
        known = vars(settings) | setting_columns
        if compared_with == "person_time":
            sizes = sizes * (known["historical_cases"] / known["historical_time"])
        elif compared_with == "doses":
            sizes = sizes * known["rate"]
        rule = "it adds no expected case, beside a new observed one, and a case cannot come where none is expected"
        amounts.refuse((amounts.rises(sizes) <= 0) & (amounts.rises(observed) > 0), compared_with, rule)
    most = MAX_CASES_SEEN[comparison]
    for key, values in (("observed", observed), (compared_with, sizes)):
        amounts.refuse(values > most, key, f"the limit is {most:,} cases in all for an outcome")
    doses = amounts.totals("doses") if "doses" in used else None
    if comparison != "split":
        amounts.require_doses_so_far(sizes)
    if _has_ratios(sheet):
        ratios = exposure_ratios(amounts, observed, sizes, settings.ratio)
    else:  # a split without a ratio has been asked for one, and the other comparisons use none
        ratios = np.full(sizes.size, settings.ratio or 1)
    has_new_cases = amounts.rises(sizes) > 0
    dates, weeks, period = row_order.dates(sheet), row_order.labels(sheet), row_order.period(sheet)
    for name, rows in zip(names, map(slice, amounts.firsts, [*amounts.firsts[1:], len(sheet)]), strict=True):
        from_table = {key: float(column[rows][0]) for key, column in setting_columns.items()}
        # A design can rest on the ratio of the first row with a case, since no later row changes it.
        usable = [*ratios[rows][has_new_cases[rows]][:1], *ratios[rows][~np.isnan(ratios[rows])][:1]]
        first_ratio = float(usable[0]) if usable else settings.ratio
        if comparison == "split" and settings.ratio is None and first_ratio:
            from_table["ratio"] = first_ratio
        # A row with no new case has no use for a ratio.
        row_ratios = np.where(has_new_cases[rows], ratios[rows], first_ratio or 1)
        if (distinct := np.unique(row_ratios).size) * row_ratios.size > MAX_ROWS_BY_RATIOS:
            raise InputError(
                f"{sheet.source.label} has {row_ratios.size:,} rows with {distinct:,} ratios for one outcome",
                f"the limit of their product is {MAX_ROWS_BY_RATIOS:,}",
            )
        counts = Counts(observed[rows].astype(np.int64), sizes[rows], row_ratios)
        given_doses = None if doses is None else doses[rows]
        lines = sheet.row_numbers[rows]
        yield OutcomeRows(name, lines, period, weeks[rows], dates[rows], counts, given_doses, from_table)


def _setting_column(amounts: Amounts, key: str) -> Floats:
    """A column that gives each outcome its own value of a setting. It need be filled only once for each."""
    sheet = amounts.sheet
    values = sheet.numbers(key, optional=True)
    setting = np.repeat(np.fmax.reduceat(values, amounts.firsts), np.diff(amounts.firsts, append=len(sheet)))
    sheet.refuse(np.isnan(setting), key, "each outcome needs one")
    sheet.refuse(values < setting, key, "it is fixed before surveillance starts, so an outcome's rows must agree")
    sheet.refuse(values <= 0, key, "it must be above 0")
    return setting


def _as_read(
    amounts: Amounts, used: list[str], tables: Sequence[OutcomeRows], settings: SurveillanceSettings
) -> Iterator[str]:
    """How the table was read, for the conclusion."""
    sheet = amounts.sheet
    if _has_ratios(sheet):
        ratios = np.concatenate([rows.counts.ratios for rows in tables])
        key = ratio_role(sheet)
        origin = quoted(sheet.headings[key]) if key else "the two times"
        if not np.allclose(ratios, settings.ratio or ratios[0]):
            span = number(ratios.min()) + (f" to {number(ratios.max())}" if np.ptp(ratios) else "")
            yield f"Each row's new cases are tested at the row's own ratio, from {origin}: {span}."
        elif settings.ratio is None:
            yield f"The ratio is from {origin}."
    if headings := amounts.unmarked(used):
        yield f"Read as {'new in each row' if settings.counts == 'new' else 'totals so far'}: {quoted_list(headings)}."


def _gap_notes(amounts: Amounts, tables: Sequence[OutcomeRows], comparison: str) -> Iterator[str]:
    """Warnings that weeks may be missing."""
    by_length = sorted(tables, key=lambda rows: rows.lines.size)
    fewest, most = by_length[0], by_length[-1]
    if fewest.lines.size < most.lines.size:
        yield (
            f"The outcomes differ in their rows: {quoted(fewest.name)} has {fewest.lines.size:,}, and "
            f"{quoted(most.name)} has {most.lines.size:,}. Check that no name is misspelt and no week is missing."
        )
    if comparison == "split":  # it is tested given its cases, so it loses nothing with a week that has none
        return
    cases = np.split(amounts.rises(amounts.totals("observed")), amounts.firsts[1:])
    gaps = map(np.diff, np.split(row_order.times(amounts.sheet), amounts.firsts[1:]))
    if any(
        new.size >= _FEWEST_TO_SHOW_GAPS and new.all() and gap.max() > _GAP * gap[gap > 0].min(initial=np.inf)
        for new, gap in zip(cases, gaps, strict=True)
    ):
        yield (
            "Weeks are skipped, and every row has a new case. If weeks with no case were left out, put them back: "
            "without them, the type I error exceeds alpha."
        )
