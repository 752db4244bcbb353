"""The reading rule for a table of looks: cumulative or not, totals, the final look, and cases for the harm rule."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.split import ARMS
from casesplit.data.arm_columns import CUMULATIVE, INCREMENT, filling, is_timed, renamed
from casesplit.data.contents import Contents
from casesplit.data.exposure import figures_left, pairs_among
from casesplit.data.headings import is_rate, words
from casesplit.data.sheet import Sheet
from casesplit.data.totals import LIKE_TOTAL, labelled

YES, NO = ["true", "yes", "y", "t", "1", "1.0", "x", "final"], ["false", "no", "n", "f", "0", "0.0", "", "interim"]
HARM_ALIASES = ("severe_cases", "severe")
_FINAL = r"(?i)^\W*((the|look|analysis|\d+)\W+)*(final|fa)(\W+(efficacy|primary|analysis|look|cut|\d+))*\W*$"
_LIKE_FINAL = r"(?i)\b(final\w*|last|end of|eos|clos(e|ed|ing)|close-?out)\b"
_NOT_FINAL = r"(?i)\b(not|non|pre|semi|before|interim)\b"
_LAST = re.compile(r"final|last|\bend|clos")
_LONGEST_LABEL = 30  # characters; more is a remark


def cumulative_not_per_look(columns: list[Contents]) -> list[Contents]:
    """Where other columns are the running sums of the arms' counts or person-time, those are the ones to use."""
    for measure in ("cases", "time", "harm_cases"):
        names, settled, summed = {}, [], False
        for arm in ARMS:
            key = f"{arm}_{measure}"
            rivals = filling(columns, key, tuple(f"{arm}_{own}" for own in HARM_ALIASES if measure == "harm_cases"))
            sums = [
                (own, other)
                for own in rivals
                for other in columns
                if other is not own and other.arm in (arm, None) and _is_running_sum(other, own)
            ]
            if sums:
                own, other = max(sums, key=lambda pair: (pair[1].arm == arm, pair[1].says(CUMULATIVE)))
                names[other.position] = key
                settled.append(own)
                summed = summed or other in rivals or not np.array_equal(own.known, other.known)
            elif len(rivals) > 1:  # which matching then refuses, naming both
                columns = renamed(columns, {column.position: key for column in rivals})
        if len(names) == len(ARMS) and summed:
            columns = renamed(columns, names, settled)
    return columns


def _is_running_sum(column: Contents, of: Contents) -> bool:
    return 0 < of.known.size == column.known.size and bool(
        np.allclose(of.known.cumsum(), column.known, rtol=1e-3, atol=0)
    )


def per_look(sheet: Sheet, keys: Sequence[str]) -> list[str]:
    """Those of `keys` whose headings say that each row has only what is new since the last."""
    spaced = {key: " ".join(words(sheet.headings[key])) for key in keys if key in sheet}
    new = [key for key, heading in spaced.items() if INCREMENT.search(heading) and not CUMULATIVE.search(heading)]
    for key in spaced.keys() - new if new and len(sheet) > 1 else ():
        if not CUMULATIVE.search(spaced[key]) and key not in sheet.source.columns:
            raise InputError(
                f"{sheet.source.label}: {quoted(sheet.headings[new[0]])} holds what is new at each look, and "
                f"{quoted(sheet.headings[key])} does not say whether it does",
                "start its heading with new or with cumulative",
                key,
            )
    return new


def ask_about_sums(sheet: Sheet, cases: Sequence[Ints]) -> None:
    """A leftover running total can show that counts which look cumulative are not."""
    total = cases[0] + cases[1]
    for column in sheet.leftovers if len(sheet) > 1 and total[:-1].any() else ():
        if column.is_whole and not column.is_index and np.array_equal(column.numbers, total.cumsum()):
            raise InputError(
                f"{sheet.source.label}: {quoted(column.heading)} is the running sum of the cases, so each row seems "
                "to hold only its new ones",
                f"start the headings of the cases with new, or say {option('ignore', [column.heading])}",
                "ignore",
            )


def refuse_totals(sheet: Sheet, cases: Sequence[Ints]) -> None:
    """A look may equal the sum of those before it by chance, so its label or its date must be the odd one out too."""
    size, rule = len(sheet), "the rows are cumulative already, so delete this one"
    summed = np.all([2 * own == own.cumsum() for own in cases], axis=0) & (np.cumsum(cases[0] + cases[1] > 0) > 2)
    labels = sheet.text("look") if "look" in sheet else pl.repeat(None, size, dtype=pl.String, eager=True)
    if "look" in sheet:
        named = labelled(labels) & (size > 1)
        sheet.refuse(named | labelled(labels, r"(?i)^(grand )?(totals?|sum)\W*$"), "look", rule)
    last = np.arange(size) == size - 1
    if not (summed & last).any():
        return
    stems = labels.str.replace_all(r"[\d\W]+", "").str.to_lowercase()
    odd = stems.head(-1).count() == size - 1 and (stems.head(-1).n_unique() == 1 or labelled(labels, LIKE_TOTAL)[-1])
    odd = odd and stems[-1] != stems[0] and not labelled(labels, f"{_FINAL}|{_LIKE_FINAL}")[-1]
    undated = "date" in sheet and np.array_equal(sheet.missing("date"), last)
    remark = any(labelled(own.text, LIKE_TOTAL)[-1] and own.filled[-1] for own in sheet.leftovers if own.is_text)
    if odd or undated or remark:
        why = f"it is the sum of the rows above, like a total, and {rule}"
        if not sheet.confirmed("vaccine_cases", "look"):
            sheet.refuse(last, "vaccine_cases", f"{why} or, {sheet.to_confirm('vaccine_cases')}", "confirm")


def flags(sheet: Sheet, key: str) -> Bools:
    if key not in sheet:
        return np.zeros(len(sheet), dtype=bool)
    given = sheet.text(key).fill_null("").str.to_lowercase()
    sheet.refuse(~given.is_in(YES + NO).to_numpy(), key, "write yes or no")
    return given.is_in(YES).to_numpy()


def with_final(sheet: Sheet, short: Bools) -> Sheet:
    """With no column `final`, a look labelled Final is that. `short` marks the looks for which it would matter."""
    if "final" in sheet and (sheet.cells["final"].count() or "final" in sheet.source.columns):
        return sheet
    columns = sheet.in_full([own for own in sheet.leftovers if own.filled.any() and not own.is_dates])
    if "look" in sheet:
        columns.insert(0, Contents(sheet.positions["look"], sheet.headings["look"], "look", sheet.cells["look"]))
    for column in columns:
        if (final := labelled(column.text, _FINAL)).any() and (column.name == "look" or final.sum() == 1):
            return sheet.filling("final", pl.Series(final), column.position)
    for column in columns:
        text = column.text.fill_null("").str.to_lowercase()
        yes = text.is_in(YES).to_numpy()
        once = yes[-1] and yes.sum() == 1 and (column.says(_LAST) or (len(sheet) > 1 and not column.is_numbers))
        worded = (
            labelled(text, _LIKE_FINAL)
            & ~labelled(text, _NOT_FINAL)
            & (text.str.len_chars().to_numpy() <= _LONGEST_LABEL)
        )
        flagged = once and text.is_in(YES + NO).all() and not column.arm
        if short[-1] and column.name != "look" and (flagged or worded[-1]):
            raise sheet.question([column], ["final"], "a mark of the final look")
        if short[-1] and worded[-1]:
            note = (
                f"The last look is labelled {quoted(column.text[-1])}, but only a column final with yes ends the trial."
            )
            return sheet.noting(note)
    return sheet


def ask_about_harm(sheet: Sheet, cases: Sequence[Ints]) -> None:
    """Further counts by arm could be the cases that the plan's harm rule watches."""
    left = [own for own in figures_left(sheet, cases) if own.is_hidden or (own.is_whole and own.known.min() >= 0)]
    left = [own for own in left if not is_rate(own.name) and not is_timed(own) and (own.arm or not own.is_years)]
    for columns in [*pairs_among(left), *([own] for own in left if own.arm), *([left] if len(left) > 1 else [])]:
        raise sheet.question(columns, [f"{arm}_harm_cases" for arm in ARMS], "the cases that the harm rule watches")


def ask_about_endpoints(sheet: Sheet) -> None:
    """Two rows for one look, told apart by a leftover, are two endpoints or two populations."""
    key = "date" if "date" in sheet else "look"
    if key not in sheet or "endpoint" in sheet:
        return
    for column in sheet.in_full([column for column in sheet.leftovers if column.is_text]):
        pairs = pl.DataFrame({"look": sheet.text(key), "other": column.text}).drop_nulls()
        repeated = pairs.height == len(sheet) and pairs["look"].is_duplicated().all()
        numbered = key == "date" or pairs["look"].str.contains(r"\d").all()
        if repeated and numbered and not pairs.is_duplicated().any():
            raise sheet.question([column], ["endpoint"], "the endpoint, since each look has several rows")
