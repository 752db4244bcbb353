"""Columns of labels, such as arms, flags and sites, as small integers."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from casesplit.core.arrays import Bools
from casesplit.core.errors import InputError, option, quoted, quoted_list
from casesplit.data.cells import NOT_GIVEN
from casesplit.data.grid import code_spellings
from casesplit.data.roles import Field
from casesplit.data.sheet import Sheet, read_sheet
from casesplit.data.source import TableLike, as_source

YES, NO = ("1", "y", "yes"), ("0", "n", "no")
# The spellings of "not given" that can also be the name of a group.
_LABELS_AMONG_NUMBERS = ("None",)
_LABELS_AMONG_WORDS = ("None", "NA", "na", "N/A", "n/a", "-")
_FEW = 8  # up to this many comparisons are quicker than a look-up
_WHOLE_WITH_ZEROS = re.compile(r"(-?\d+)[.,](?:00?|0{4,})")
_LEADING_NUMBER = re.compile(r"[<>=≤≥(\[ ]*(-?\d+(?:\.\d+)?)")
_NEGATIVE = re.compile(r"(?i)no\b|non|not\b|cens")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True, eq=False)
class Coded:
    """`codes` gives each row's position in `labels`, or -1 for an empty cell.

    `stored` gives the position of each number that a Stata or SPSS file shows by a label; either one names it.
    """

    labels: Sequence[str]
    codes: NDArray[np.int32]
    stored: Mapping[str, int] = field(default_factory=dict)

    def by_row(self) -> pl.Series:
        """Each row's label, and null for an empty cell."""
        return pl.Series([*self.labels, None], dtype=pl.String).gather(self.codes)

    @property
    def empty(self) -> Bools:
        return self.codes < 0

    @property
    def not_given(self) -> Bools:
        """Empty cells and the likes of NA, for a column in which these cannot be labels."""
        return self.empty | self.among(label for label in self.matching(NOT_GIVEN) if label in NOT_GIVEN)

    @property
    def unlabelled(self) -> Bools:
        """As `not_given`, for a column of groups: None can be a label there, and so can NA among other words."""
        marks = [label for label in self.labels if label in NOT_GIVEN]
        numeric = 0 < len(marks) < len(self.labels) and all(label.isdigit() or label in marks for label in self.labels)
        real_labels = _LABELS_AMONG_NUMBERS if numeric else _LABELS_AMONG_WORDS
        return self.empty | self.among(mark for mark in marks if mark not in real_labels)

    def with_label_for_missing(self) -> "Coded":
        missing = self.unlabelled
        if not missing.any():
            return self
        return Coded([*self.labels, "(missing)"], np.where(missing, np.int32(len(self.labels)), self.codes))

    def among(self, values: Iterable[str]) -> Bools:
        """The rows that hold any of `values`, however they are spelled."""
        rows = np.zeros(self.codes.size, dtype=bool)
        for code in self._codes_of(values):
            rows |= self.codes == code
        return rows

    def matching(self, values: Iterable[str]) -> list[str]:
        """The labels that spell any of `values`."""
        return [self.labels[code] for code in self._codes_of(values)]

    def present(self, rows: Bools) -> list[str]:
        """The labels that occur in these rows."""
        if len(self.labels) <= _FEW:
            return [label for code, label in enumerate(self.labels) if (rows & (self.codes == code)).any()]
        return list(compress(self.labels, np.bincount(self.codes[rows & ~self.empty])))

    @cached_property
    def _code_for(self) -> dict[str, int]:
        return {**self.stored, **{canonical(label): code for code, label in enumerate(self.labels)}}

    def _codes_of(self, values: Iterable[str]) -> list[int]:
        return sorted({self._code_for[key] for key in map(canonical, values) if key in self._code_for})


def canonical(label: str) -> str:
    """1, 1.0 and TRUE are one code, and so are Vaccine and VACCINE. 01 and 1,000 stay as they are."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    text = text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() else text
    whole = _WHOLE_WITH_ZEROS.fullmatch(text)
    return whole[1] if whole else {"true": "1", "false": "0"}.get(text, text)


def _natural_order(label: str) -> tuple[float, bool, str]:
    """2 comes before 10, and <65 before 65-80."""
    number = _LEADING_NUMBER.match(label)
    padded = _DIGITS.sub(lambda digits: digits[0].zfill(12), label)
    return float(number[1]) if number else math.inf, not label.startswith(("<", "≤")), padded


def coded(sheet: Sheet, key: str) -> Coded:
    """The column in the role `key`, as codes.

    Spellings of one code share the label of the commonest, and labels come in their natural order. A Stata or SPSS
    file's value labels are used if they are distinct.
    """
    raw = _coded(sheet, key)
    value_labels = sheet.grid.value_labels.get(sheet.positions[key], {})
    labels = [value_labels.get(label, label) for label in raw.labels]
    if not value_labels or len(set(map(canonical, labels))) < len(labels):
        return raw
    # Where 1 is labelled No or Censored, only the labels can be trusted.
    misleading = _NEGATIVE.match(value_labels.get("1", "")) or any(
        canonical(label).isdigit() for label in value_labels.values()
    )
    return Coded(labels, raw.codes, {} if misleading else {label: code for code, label in enumerate(raw.labels)})


def distinct_values(sheet: Sheet, key: str) -> tuple[pl.Series, NDArray[np.int32]]:
    """A column's distinct texts, sorted, and each row's position among them, or -1 for an empty cell."""
    cells = sheet.cells[key]
    if (spellings := code_spellings(cells)) is None:
        text = sheet.text(key).alias("text")
        distinct = text.unique().drop_nulls().sort()
        return distinct, text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    codes = cells.to_physical().fill_null(len(spellings)).to_numpy().astype(np.intp)
    present = np.zeros(len(spellings) + 1, dtype=bool)
    present[codes] = True
    order = spellings.arg_sort().to_numpy()
    order = order[present[order]]
    positions = np.full(present.size, -1, np.int32)
    positions[order] = np.arange(order.size)
    return spellings.gather(order), positions.take(codes)


def _coded(sheet: Sheet, key: str) -> Coded:
    """As `coded`, from the cells alone, without the file's value labels."""
    series = sheet.cells[key]
    if series.dtype.is_numeric() and not series.has_nulls() and (numbered := _small_numbers(series.to_numpy())):
        return numbered
    distinct, positions = distinct_values(sheet, key)
    spellings = distinct.to_list()
    meanings = list(map(canonical, spellings))
    commonest = dict(zip(meanings, spellings, strict=True))
    if len(commonest) < len(spellings):
        counts = np.bincount(positions + 1, minlength=len(spellings) + 1)[1:]
        commonest = {meanings[index]: spellings[index] for index in np.argsort(-counts, kind="stable")[::-1]}
    code_for = {meaning: code for code, meaning in enumerate(sorted(commonest, key=_natural_order))}
    codes = np.array([*map(code_for.get, meanings), -1], dtype=np.int32).take(positions)
    return Coded([commonest[meaning] for meaning in code_for], codes)


def flag(sheet: Sheet, key: str) -> Bools:
    """Where the column in the role `key` is Y. Anything but Y, N or empty is refused."""
    flags = coded(sheet, key)
    yes = flags.among(YES)
    sheet.refuse(~(yes | flags.among(NO) | flags.not_given), key, "a flag must be Y, N or empty")
    return yes


def group_labels(sheet: Sheet) -> pl.Series:
    """Each row's group in its commonest spelling, or "" where it has none."""
    if "group" not in sheet:
        return pl.repeat("", len(sheet), eager=True)
    groups = coded(sheet, "group")
    return pl.Series([*groups.labels, ""], dtype=pl.String).gather(groups.codes)


def _small_numbers(values: NDArray[Any]) -> Coded | None:
    """Codes made directly from small whole numbers, which is far quicker than through text; None for other values."""
    least, most = values.min(), values.max()
    if not 0 <= least <= most <= min(values.size, 2**30):
        return None
    whole = values.astype(np.int32)
    if values.dtype.kind not in "iu" and (whole != values).any():
        return None
    whole -= int(least)
    seen = np.bincount(whole) > 0 if most - least > 1 else np.ones(int(most - least) + 1, dtype=bool)
    labels = list(map(str, (np.flatnonzero(seen) + int(least)).tolist()))
    return Coded(labels, whole if seen.all() else (np.cumsum(seen, dtype=np.int32) - 1).take(whole))


def column_values(table: TableLike, heading: str, *, most: int = 20) -> list[str]:
    """A column's distinct values, to choose from; none if there are more than `most`, as with ids."""
    source = replace(as_source(table), columns={"chosen": heading})
    labels = coded(read_sheet(source, [Field("chosen", "text")]), "chosen").labels
    return list(labels) if len(labels) <= most else []


class ArmRows(NamedTuple):
    """`note` says which arm is which, and what was left out."""

    vaccine: Bools
    control: Bools
    no_arm: Bools
    note: str


def choose_arms(arms: Coded, heading: str, rows: Bools, vaccine: Sequence[str], control: Sequence[str]) -> ArmRows:
    """Which rows are in each arm, given the labels that the user named in the column `heading`.

    The control need not be named where `rows`, the analysis set, hold only one other arm.
    """

    def rows_of(keyword: str, values: Sequence[str]) -> Bools:
        for value in values or [""]:
            if not arms.matching([value]):
                problem = f"no row is {quoted(value)}" if value else "the vaccine arm is never guessed"
                contents = f"the column {quoted(heading)} has {quoted_list(arms.labels)}"
                raise InputError(f"{contents}, and {problem}", f"name one of them with {option(keyword)}", keyword)
        return arms.among(values)

    vaccinees = rows_of("vaccine", vaccine)
    no_arm = arms.not_given & ~vaccinees
    if not control:
        control = arms.present(rows & ~vaccinees & ~no_arm)
        if len(control) != 1:
            raise InputError(
                f"besides the vaccine, the column {quoted(heading)} has {quoted_list(arms.present(rows & ~vaccinees))}",
                f"name the control with {option('control')}"
                if control
                else "the analysis set has no control participants",
                "control",
            )
    controls = rows_of("control", control)
    no_arm &= ~controls
    if (both := vaccinees & controls).any():
        raise InputError(f"{quoted_list(arms.present(both))} is named as both vaccine and control", field="control")
    note = f"In {quoted(heading)}, the vaccine arm is {quoted_list(arms.matching(vaccine))} and the control arm is "
    note += quoted_list(arms.matching(control))
    if (others := rows & ~(vaccinees | controls | no_arm)).any():
        note += f"; not analysed: {quoted_list(arms.present(others))}"
    return ArmRows(vaccinees, controls, no_arm, note + ".")
