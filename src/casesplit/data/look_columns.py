"""The reading rule for a table of analyses: cumulative or not, totals, the final analysis, and several endpoints."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from casesplit.core.arrays import Bools, Floats, Ints
from casesplit.core.errors import InputError, option, quoted
from casesplit.core.split import ARMS
from casesplit.data.arm_columns import CUMULATIVE, INCREMENT, candidate_columns, renamed
from casesplit.data.cells import Contents
from casesplit.data.columns import candidates, words
from casesplit.data.questions import ask
from casesplit.data.roles import LOOK_FIELDS
from casesplit.data.sheet import Sheet
from casesplit.data.totals import LIKE_TOTAL, labelled

YES, NO = ["true", "yes", "y", "t", "1", "1.0", "x", "final"], ["false", "no", "n", "f", "0", "0.0", "", "interim"]
_OTHER_YES, _OTHER_NO = ["ja", "oui", "si", "sí", "sim"], ["nein", "nee", "non", "não"]
_FINAL = (
    r"(?i)^\W*((the|look|analys[ei]s?|primary|\d+)\W+)*(finale?|fa)(\W+(efficacy|primary|analysis|look|cut|\d+))*"
    r"\W*(\(.*\))?$"
)
_ENDED = r"(?i)^\W*(end\W+of\W+(the )?(study|trial)|(study|trial)\W+end|eos|close\W?out|last( look| analysis)?)\W*$"
_LIKE_FINAL = r"(?i)\b(final\w*|last|end of|eos|clos(e|ed|ing)|close-?out)\b"
_NOT_FINAL = r"(?i)\b(not|non|pre|semi|before|interim|draft|pending)\b"
_OF_A_LOOK = r"(?i)\b(look|interim|ia\d*|analysis|review|meeting|dsmb|i?dmc|extra|ad\W?hoc|unplanned|safety|final)\b"
_OF_AN_ENDPOINT = (
    r"(?i)sever|symptom|infect|diseas|illness|hospital|death|\b(mild|moderate|secondary|covid|m?itt|per\W?protocol)\b"
)
_PERIODIC = re.compile(r"(?i)\b(daily|weekly|monthly|quarterly|period|interval)\b")
_LEAST_GROWTH = 1.5  # cumulative cases grow by more than this factor from the first analysis to the last
_LONGEST_LABEL = 40  # characters; more is a remark
_ADDS_UP = 1e-3  # relative; person-time that was added up before it was rounded


def cumulative_not_per_look(columns: list[Contents]) -> list[Contents]:
    """Where other columns are the running sums of the arms' counts or person-time, those are the ones to use."""
    for measure in ("cases", "time", "harm_cases"):
        names, increments = {}, []
        convincing = False
        for arm in ARMS:
            key = f"{arm}_{measure}"
            rivals = candidate_columns(columns, key, next(field.aliases for field in LOOK_FIELDS if field.key == key))
            sums = [
                (new, other)
                for new in rivals
                for other in columns
                if other is not new and other.arm in (arm, None) and _is_running_sum(other, new)
            ]
            if sums:
                # A running sum that names the arm is preferred, and then one that is headed cumulative.
                new, running = max(sums, key=lambda pair: (pair[1].arm == arm, pair[1].says(CUMULATIVE)))
                names[running.position] = key
                increments.append(new)
                if running in rivals or not np.array_equal(new.known, running.known):  # and not a mere copy
                    convincing = True
            elif len(rivals) > 1:  # which matching then refuses, naming both
                columns = renamed(columns, {column.position: key for column in rivals})
        if len(names) == len(ARMS) and convincing:
            columns = renamed(columns, names, increments)
    return columns


def _is_running_sum(column: Contents, of: Contents) -> bool:
    return 0 < of.known.size == column.known.size and bool(
        np.allclose(of.known.cumsum(), column.known, rtol=_ADDS_UP, atol=0)
    )


def per_look(sheet: Sheet, keys: Sequence[str]) -> list[str]:
    """Those of `keys` whose headings say that each row has only what is new since the last."""
    spaced = {key: " ".join(words(sheet.headings[key])) for key in keys if key in sheet}
    new = [key for key, heading in spaced.items() if INCREMENT.search(heading) and not CUMULATIVE.search(heading)]
    if not new or len(sheet) <= 1:
        return new
    for key in spaced.keys() - new:
        if not CUMULATIVE.search(spaced[key]) and key not in sheet.source.columns:
            raise InputError(
                f"{sheet.source.label}: {quoted(sheet.headings[new[0]])} holds what is new at each analysis, and "
                f"{quoted(sheet.headings[key])} does not say whether it does",
                "start its heading with new or with cumulative",
                key,
            )
    return new


def ask_about_sums(sheet: Sheet, cases: Sequence[Ints]) -> None:
    """Ask whether counts that look cumulative are each analysis's new cases.

    The signs are a word in the heading's brackets, as in "Cases (monthly)", or an unused column of their running sum.
    """
    if len(sheet) <= 1:
        return
    key = "vaccine_cases"
    heading = sheet.headings[key]
    total = np.add(*cases)
    bracket = re.search(r"[(\[]([^\d%]{3,})[)\]]", heading)
    spaced = " ".join(words(heading))
    declared = key in sheet.source.columns or INCREMENT.search(spaced) or CUMULATIVE.search(spaced)
    hardly_grows = total[-1] < _LEAST_GROWTH * total[0]
    if bracket and not declared and (_PERIODIC.search(bracket[1]) or hardly_grows):
        problem = f"{sheet.source.label}: {quoted(heading)} could hold only the new cases of each analysis"
        remedy = "start the headings with new or, if they are cumulative, say "
        ask(InputError(problem, remedy + option("columns", {key: heading}), key))
    if total[:-1].any():
        sums = [column for column in sheet.leftovers if np.array_equal(column.numbers, total.cumsum())]
        what = "the running sum of the cases, so that each row holds only its new ones"
        sheet.ask([column for column in sums if not column.is_index], what, "start the cases' headings with new", key)


def refuse_totals(sheet: Sheet, cases: Sequence[Ints], time: Sequence[Floats]) -> None:
    """Refuse a row that is labelled as a total, or a last row that is the sum of the others and looks like one."""
    rule = "the rows are cumulative already, so delete this one"
    if "look" in sheet:
        labels = sheet.text("look")
        totals = (labelled(labels) & (len(sheet) > 1)) | labelled(labels, r"(?i)^(grand )?(totals?|sum)\W*$")
        sheet.refuse(totals, "look", rule)
    last_is_sum = all(2 * arm[-1] == arm.sum() for arm in cases) and np.count_nonzero(np.add(*cases) > 0) > 2
    if last_is_sum and _last_row_is_like_total(sheet, time) and not sheet.confirmed("vaccine_cases", "look"):
        rule = f"it is the sum of the rows above, like a total, and {rule} or, {sheet.to_confirm('vaccine_cases')}"
        sheet.refuse(np.arange(len(sheet)) == len(sheet) - 1, "vaccine_cases", rule, "confirm")


def _last_row_is_like_total(sheet: Sheet, time: Sequence[Floats]) -> bool:
    """Whether its label, date, remark or person-time says so. Its cases alone may be the others' sum by chance."""
    if "look" in sheet and _last_label_stands_out(sheet.text("look")):
        return True
    if "date" in sheet and np.flatnonzero(sheet.missing("date")).tolist() == [len(sheet) - 1]:
        return True
    remarks = (column for column in sheet.leftovers if column.is_text and column.filled[-1])
    if any(labelled(column.text, LIKE_TOTAL)[-1] for column in remarks):
        return True
    if "look" in sheet or "date" in sheet:
        return False
    # Evenly spaced analyses add up in person-time as well; a total does so to the last figure, however they are spaced.
    adds_up = all(np.isclose(arm[:-1].sum(), arm[-1], rtol=_ADDS_UP) and arm[0] % 1 for arm in time)
    _, control_time = time
    return adds_up and not np.isclose(control_time[1], 2 * control_time[0], rtol=_ADDS_UP)


def _last_label_stands_out(labels: pl.Series) -> bool:
    """Whether the last label is unlike the others, as in Look 1, Look 2, Both; and has no word for an analysis."""
    stems = labels.str.replace_all(r"[\d\W]+", "").str.to_lowercase()
    earlier = stems.head(-1)
    if earlier.has_nulls() or stems[-1] == stems[0] or labelled(labels, f"{_FINAL}|{_LIKE_FINAL}|{_OF_A_LOOK}")[-1]:
        return False
    return bool(earlier.n_unique() == 1 or labelled(labels, LIKE_TOTAL)[-1])


def flags(sheet: Sheet, key: str) -> Bools:
    """The role's column of yes and no; all no if the table lacks it."""
    if key not in sheet:
        return np.zeros(len(sheet), dtype=bool)
    given = [(text or "").lower() for text in sheet.text(key).to_list()]
    sheet.refuse(np.array([text not in YES + NO for text in given], dtype=bool), key, "write yes or no")
    return np.array([text in YES for text in given], dtype=bool)


def with_final(sheet: Sheet, below_planned_cases: Bools) -> Sheet:
    """The sheet with its role `final` filled from the labels, such as "Final analysis", if no column marks it.

    A doubtful mark in the last row gets a question or a note, but only if that row is `below_planned_cases`: otherwise
    it is final anyway.
    """
    if "final" in sheet.source.columns:  # which may be the labels, or in another language
        text = sheet.text("final").str.to_lowercase()
        ended = pl.Series(labelled(text, f"{_FINAL}|{_ENDED}")) | text.is_in(_OTHER_YES)
        return sheet.filling("final", ended | text.is_in(YES)) if ended.any() else sheet
    if "final" in sheet and sheet.cells["final"].count():
        return sheet
    columns = sheet.in_full([column for column in sheet.leftovers if column.filled.any() and not column.is_dates])
    columns = [*_labels(sheet), *columns]
    for column in columns:
        final = labelled(column.text, _FINAL) & ~labelled(column.text, _NOT_FINAL)
        if final.any() and (column.name == "look" or final.sum() == 1):
            return sheet.filling("final", pl.Series(final), column.position)
    if not below_planned_cases[-1]:
        return sheet
    for column in columns:
        last = column.text.tail(1)
        like_final = labelled(last, _LIKE_FINAL)[0] and not labelled(last, _NOT_FINAL)[0]
        if labelled(last, _ENDED)[0] or (column.name != "look" and _flags_last_row(column)):
            sheet.ask([column], "a mark of the final analysis", sheet.naming("final"), "final")
        elif like_final and len(last[0]) <= _LONGEST_LABEL:
            sheet = sheet.noting(
                f"The last row says {quoted(last[0])}, but only a column final with yes ends the trial."
            )
    return sheet


def _flags_last_row(column: Contents) -> bool:
    """Whether it says yes in the last row, and no in all the others. A lone 1 or x is no such pattern."""
    text = column.text.fill_null("").str.to_lowercase()
    earlier_say_no = text.head(-1).is_in(NO + _OTHER_NO).all()
    return text[-1] in YES + _OTHER_YES and earlier_say_no and (len(text) > 1 or text[-1][1:].isalpha())


def ask_about_endpoints(sheet: Sheet) -> None:
    """Ask about a column that divides each analysis or names outcomes, since the rows may then be of two endpoints."""
    columns = sheet.in_full([column for column in sheet.leftovers if column.is_text])
    key = "date" if "date" in sheet else "look"

    def divides_looks(column: Contents) -> bool:
        """Whether every analysis has several rows, which this column tells apart."""
        if key not in sheet:
            return False
        pairs = pl.DataFrame({"look": sheet.text(key), "other": column.text}).drop_nulls()
        repeated = pairs.height == len(sheet) and pairs["look"].is_duplicated().all()
        numbered = key == "date" or pairs["look"].str.contains(r"\d").all()
        return repeated and numbered and not pairs.is_duplicated().any()

    possible = list(filter(divides_looks, columns))
    if not possible and not sheet.is_declared("look"):
        possible = [column for column in _labels(sheet) if _names_outcomes(column) or _names_no_look(column)]
        possible += filter(_names_outcomes, columns)
    what = "the endpoint, so that the rows are not one endpoint's analyses"
    sheet.ask(possible, what, sheet.naming("endpoint"), "endpoint")


def _labels(sheet: Sheet) -> list[Contents]:
    """The column of the analyses' labels, in a list that is empty if there is none."""
    if "look" not in sheet:
        return []
    return [Contents(sheet.positions["look"], sheet.headings["look"], "look", sheet.cells["look"])]


def _names_no_look(column: Contents) -> bool:
    """Whether these labels, whose heading is not that of analyses, differ and have no number or word for one."""
    names = column.text.drop_nulls().unique()
    headed = any(candidates(field, [column.heading]) for field in LOOK_FIELDS)
    return not headed and len(names) > 1 and not labelled(names, rf"{_OF_A_LOOK}|\d").any()


def _names_outcomes(column: Contents) -> bool:
    """Whether it has several short labels, in every row, and most are of an outcome and not of an analysis."""
    names = column.text.unique()
    if len(names) < 2 or names.has_nulls() or (names.str.len_chars() > _LONGEST_LABEL).any():
        return False
    remarks = labelled(names, rf"{_OF_A_LOOK}|^\d|\bcases?\b").any()
    return not remarks and bool(labelled(names, _OF_AN_ENDPOINT).mean() >= 1 / 2)
