"""From a table to a run of surveillance. The table has a row for each week, and perhaps for each outcome."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.data.codes import Coded, coded
from casesplit.data.headings import arm_of, missing_column, spelling
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import TableLike
from casesplit.data.totals import labelled
from casesplit.safety.signals.baseline import Counts
from casesplit.safety.signals.course import follow
from casesplit.safety.signals.settings import Designer, comparison_for
from casesplit.safety.signals.watch import Series, Surveillance, WatchedOutcome
from casesplit.safety.signals.week_columns import (
    SETTINGS,
    SURVEILLANCE_FIELDS,
    Amounts,
    has,
    keeping,
    require_no_hidden_ratio,
)

MAX_ROWS = 100_000
MAX_OUTCOMES = 500
MAX_CASES_SEEN = {"split": 1_000_000, "known_rate": 1_000_000, "historical": 20_000}
# For one outcome: its rows times its distinct exposure ratios.
MAX_ROWS_BY_RATIOS = 4_000_000
_LAST_WEEK_OF_A_YEAR = 52


def _date_key(sheet: Sheet) -> str | None:
    return "date" if "date" in sheet else "week" if "week" in sheet and sheet.holds_dates("week") else None


def _in_order(sheet: Sheet) -> tuple[Sheet, Ints, list[str | None]]:
    """The rows by outcome and then by date, each outcome's first row, and its name."""
    codes, names = np.zeros(len(sheet), dtype=np.int32), None
    for key in [key for key in ("week", "date") if key in sheet]:
        sheet.refuse(labelled(sheet.text(key)), key, "a total is not a week; delete that row")
        sheet.refuse(sheet.missing(key), key, "each row needs its week")
    if "outcome" in sheet:
        outcomes = coded(sheet, "outcome")
        sheet.refuse(outcomes.empty, "outcome", "each row needs its outcome")
        checks.count(f"the number of outcomes in {sheet.source.label}", len(outcomes.labels), most=MAX_OUTCOMES)
        codes, names = outcomes.codes, outcomes.labels
        _require_one_spelling(sheet, outcomes)
    elif spare := [
        c for c in sheet.leftovers if c.is_text and c.filled.all() and 1 < c.cells.n_unique() < len(c.cells)
    ]:
        raise sheet.question(spare[:1], ["outcome"], "the outcome")
    dated = _date_key(sheet)
    order = np.lexsort((sheet.dates(dated) if dated else np.arange(len(sheet)), codes))
    firsts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    sheet = sheet.take(pl.Series(order))
    _require_later(sheet, dated, firsts)
    return sheet, firsts, [names[code] if names else None for code in codes[order][firsts]]


def _require_one_spelling(sheet: Sheet, outcomes: Coded) -> None:
    """An outcome that is split in two could hide its signal."""
    first: dict[str, str] = {}
    for label in outcomes.labels:
        if (other := first.setdefault(spelling(label), label)) != label:
            rule = f"it differs from {quoted(other)} only in its punctuation, and would be watched apart"
            sheet.refuse_extreme(outcomes.among([label]), "outcome", rule)


def _require_later(sheet: Sheet, dated: str | None, firsts: Ints) -> None:
    if (key := dated or ("week" if "week" in sheet else None)) is None:
        return
    follows: Bools = np.ones(len(sheet), dtype=bool)
    follows[firsts] = False
    numbers = sheet.dates(key).astype(float) if dated else sheet.text(key).cast(pl.Float64, strict=False).to_numpy()
    rule = "each row must be later than the one before it"
    if "outcome" not in sheet:
        rule += f". Name a column of outcomes with {option('columns', {'outcome': 'HEADING'})}"
    if np.isnan(numbers).any():
        labels = pl.DataFrame({"outcome": (~follows).cumsum(), "week": sheet.text(key)})
        sheet.refuse(labels.is_duplicated().to_numpy(), key, rule)
        return
    before = np.roll(numbers, 1)
    new_year = np.isin(before, (_LAST_WEEK_OF_A_YEAR, _LAST_WEEK_OF_A_YEAR + 1)) & (numbers <= 1)
    sheet.refuse(follows & (numbers <= before) & ~new_year, key, rule)


def _setting(amounts: Amounts, key: str) -> Floats:
    """A column that gives each outcome its own value. It need be filled only once for each."""
    sheet = amounts.sheet
    values = sheet.numbers(key, optional=True)
    own = np.repeat(np.fmax.reduceat(values, amounts.firsts), np.diff(amounts.firsts, append=len(sheet)))
    sheet.refuse(np.isnan(own), key, "each outcome needs one")
    sheet.refuse(values < own, key, "it is fixed before surveillance starts, so an outcome's rows must agree")
    sheet.refuse(values <= 0, key, "it must be above 0")
    return own


def _split(amounts: Amounts, observed: Floats, ratio: float) -> tuple[Floats, Floats]:
    sheet = amounts.sheet
    if has(sheet, "comparison"):
        sizes = observed + amounts.totals("comparison")
    else:
        sizes = amounts.totals("all_cases")
        amounts.refuse(
            amounts.rises(sizes - observed) < 0, "all_cases", "it adds fewer cases than the risk window does"
        )
    cases = amounts.rises(sizes) > 0
    if "ratio" in sheet:
        typed = sheet.text("ratio").fill_null("").str.contains("[:/]").any()
        place = sheet.place("ratio")
        values = (
            [checks.amount(place(row), text) if text else np.nan for row, text in enumerate(sheet.text("ratio"))]
            if typed
            else sheet.numbers("ratio", optional=True)
        )
        ratios = checks.amounts(place, np.where(cases, values, 1))
    elif has(sheet, "risk_time"):
        times = [amounts.rises(amounts.totals(key)) for key in ("risk_time", "comparison_time")]
        for key, time in zip(("risk_time", "comparison_time"), times, strict=True):
            amounts.refuse(cases & (time <= 0), key, "a row with new cases needs new time in both windows")
        ratios = np.where(cases, times[0], 1) / np.where(cases, times[1], 1)
    else:
        return sizes, np.full(sizes.size, ratio)
    return sizes, np.where(cases, ratios, np.nan)


def _filled(ratios: Floats, usual: float) -> Floats:
    """A row with no case has no use for a ratio, and takes the first that is known."""
    known = ratios[~np.isnan(ratios)]
    return np.nan_to_num(ratios, nan=known[0] if known.size else usual)


def _used(sheet: Sheet, comparison: str, given: Mapping[str, float]) -> list[str]:
    """The amounts that the comparison reads. The second is what the cases are compared with."""

    def need(key: str) -> str:
        if not has(sheet, key):
            raise missing_column(sheet.source.label, key, sheet.all_headings)
        return key

    used = [need("observed")]
    if comparison == "split":
        if has(sheet, "expected") and not has(sheet, "comparison"):
            raise InputError(
                f"{sheet.source.label} has expected cases, and none from a comparison window",
                f"for a known rate give {option('max_expected')}, or for a history {option('historical_cases')}",
                "max_cases",
            )
        used.append("all_cases" if has(sheet, "all_cases") and not has(sheet, "comparison") else need("comparison"))
        if "ratio" not in sheet and (has(sheet, "risk_time") or has(sheet, "comparison_time")):
            used += [need("risk_time"), need("comparison_time")]
    else:
        keyword, amount = ("rate", "doses") if comparison == "known_rate" else ("historical_time", "person_time")
        derived = keyword in given or keyword in sheet
        if derived and has(sheet, "expected"):
            raise InputError(
                f"{sheet.source.label} has its own expected cases", f"leave out {option(keyword)}", keyword
            )
        if not derived and not has(sheet, "expected") and has(sheet, amount):
            raise InputError(
                f"{sheet.source.label} has no expected cases", f"add them, or give {option(keyword)}", keyword
            )
        used.append(need(amount if derived else "expected"))
    return [*used, "doses"] if has(sheet, "doses") and "doses" not in used else used


def _expected(amounts: Amounts, observed: Floats, key: str, known: Mapping[str, float | Floats]) -> Floats:
    each = known["historical_cases"] / known["historical_time"] if key == "person_time" else known.get("rate", 1)
    expected = amounts.totals(key) * each
    rule = "it adds no expected case, beside a new observed one, and a case cannot come where none could be expected"
    if amounts.is_assumed(key):
        rule += f". If each row has only its own week's, say {option('counts', 'new')}"
    amounts.refuse((amounts.rises(expected) <= 0) & (amounts.rises(observed) > 0), key, rule)
    return expected


def _series(
    amounts: Amounts, names: Sequence[str | None], comparison: str, used: list[str], given: Mapping[str, float]
) -> Iterator[Series]:
    sheet, usual = amounts.sheet, given.get("ratio", 1)
    settings = {key: _setting(amounts, key) for key in SETTINGS if key in sheet}
    observed, most = amounts.totals("observed"), MAX_CASES_SEEN[comparison]
    if comparison == "split":
        sizes, ratios = _split(amounts, observed, usual)
    else:
        sizes, ratios = _expected(amounts, observed, used[1], {**given, **settings}), np.ones(observed.size)
    for key, values in (("observed", observed), (used[1], sizes)):
        amounts.refuse(values > most, key, f"the limit is {most:,} cases in all for an outcome")
    doses, dated = amounts.totals("doses") if "doses" in used else None, _date_key(sheet)
    dates = sheet.dates(dated).tolist() if dated else [None] * len(sheet)
    weeks = (
        sheet.text("week").str.replace(r"^(\d+)\.0$", "$1").to_list()
        if "week" in sheet and dated != "week"
        else [None] * len(sheet)
    )
    for name, rows in zip(names, map(slice, amounts.firsts, [*amounts.firsts[1:], len(sheet)]), strict=True):
        own = Counts(observed[rows].astype(np.int64), sizes[rows], _filled(ratios[rows], usual))
        if (distinct := np.unique(own.ratios).size) * own.ratios.size > MAX_ROWS_BY_RATIOS:
            raise InputError(
                f"{sheet.source.label} has {own.ratios.size:,} rows with {distinct:,} different ratios for one outcome",
                f"the limit of their product is {MAX_ROWS_BY_RATIOS:,}",
            )
        fixed = {key: float(column[rows][0]) for key, column in settings.items()}
        given_doses = None if doses is None else doses[rows]
        yield Series(name, sheet.row_numbers[rows], weeks[rows], dates[rows], own, given_doses, fixed)


def watch(
    table: TableLike, designer: Designer, given: Mapping[str, float], counts: str | None, level: float
) -> Surveillance:
    """`given` holds the comparison's own options, some of which a column may give in their place."""
    sheet = read_sheet(table, SURVEILLANCE_FIELDS)
    checks.count(f"the number of rows in {sheet.source.label}", len(sheet), most=MAX_ROWS)
    in_table = {key for key in SETTINGS if key in sheet}
    for key in sorted(in_table & given.keys()):
        raise InputError(f"{key} is given both in {sheet.source.label} and as an option", "keep one", key)
    comparison = comparison_for({*given, *in_table}, "split" if has(sheet, "comparison") else "known_rate")
    used = _used(sheet, comparison, given)
    sheet, mixed = keeping(sheet if comparison == "split" else sheet.without("ratio"), used)
    if comparison == "split" and "ratio" not in sheet and "risk_time" not in used:
        require_no_hidden_ratio(sheet)
    sheet, firsts, names = _in_order(sheet)
    amounts, outcomes = Amounts(sheet, firsts, counts, mixed), []
    for series in sorted(_series(amounts, names, comparison, used, given), key=lambda own: own.lines.min()):
        try:
            # The design rests on the first ratio, since no later row may change it.
            design = designer.design(comparison, {"ratio": series.counts.ratios[0], **given, **series.settings})
        except InputError as error:
            raise error.within(quoted(series.name)) if series.name and in_table else error from None
        outcomes.append(WatchedOutcome(series, design, follow(design.rule, series.counts, level)))
    notes = sheet.notes_with_unused
    if (assumed := [sheet.headings[key] for key in used if amounts.is_assumed(key)]) and len(sheet) > len(firsts):
        way_out = f"If each row has only its own week's, say {option('counts', 'new')}."
        notes.append(f"Read as totals so far: {quoted_list(assumed)}. {way_out}")
    by_rows = sorted((own.series for own in outcomes), key=lambda series: len(series.weeks))
    fewest, most = by_rows[0], by_rows[-1]
    if len(fewest.weeks) < len(most.weeks):
        notes.append(
            f"The outcomes differ in their rows: {quoted(fewest.name)} has {len(fewest.weeks):,}, and "
            f"{quoted(most.name)} has {len(most.weeks):,}. Check that no name is misspelt and no week is missing."
        )
    by_arm = comparison == "split" and "vaccine" in map(arm_of, sheet.headings.values())
    return Surveillance(outcomes, notes, sheet.headings, by_arm)
