"""From the figures in a press release to the splits that fit them. Every comparison is in exact fractions."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Unpack

import numpy as np

from casesplit.core import checks
from casesplit.core.effect_scale import EFFICACY
from casesplit.core.errors import InputError, option
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent, efficacy
from casesplit.core.result import Result
from casesplit.core.rounding import counted, number, percent, stated, versus
from casesplit.core.table import Table
from casesplit.inference.analysis import Analysis, analyze
from casesplit.inference.analysis_text import estimate_with_interval
from casesplit.inference.settings import Options

# Arms randomised alike still differ in person-time by about this much.
USUAL_IMBALANCE = 0.02
MAX_DECODED_CASES = 100_000


@dataclass(frozen=True)
class Nearest:
    """The nearest split, and the exposure ratios at which it rounds to the figure; NaN if there are none.

    `is_ordinary` says that one of them is within the usual imbalance of the nominal ratio.
    """

    split: tuple[int, int]
    ve: float
    ratio: float
    lowest_ratio: float
    highest_ratio: float
    is_ordinary: bool


@dataclass(frozen=True, eq=False, repr=False)
class Decoding(Result):
    """The `splits` that fit, the `nearest` where none does, and their `analysis`.

    `analysis` covers `splits`, or else `nearest`, which is set when no split rounds to the figure at `ratio`.
    """

    cases: int
    claim: str
    ratio: float
    splits: Sequence[tuple[int, int]]
    nearest: Nearest | None
    analysis: Analysis

    @property
    def title(self) -> str:
        return f"{counted(self.cases, 'case')}, VE {self.claim}"

    def summary(self) -> str:
        """The splits that fit, with the least favourable one's estimate; or else the nearest split."""
        arms = "With equal arms" if self.ratio == 1 else f"At an exposure ratio of {number(self.ratio)}"
        if self.nearest is not None:
            lead = f"The split is probably {versus(*self.nearest.split)}. " if self.nearest.is_ordinary else ""
            return f"{lead}{arms}, no split rounds to {self.claim}. {_about_nearest(self.nearest)}"
        if not self.splits:
            return f"{arms}, no split fits."
        first, last = versus(*self.splits[0]), versus(*self.splits[-1])
        limits = self.analysis.confidence
        last_limits = replace(limits, lower=limits.lower[-1], upper=limits.upper[-1])
        worst = f"the observed VE {estimate_with_interval(self.analysis.ve[-1], last_limits, EFFICACY)}"
        if len(self.splits) == 1:
            return f"{arms}, only one case split fits: {first}, vaccine v control. For it, {worst}."
        return (
            f"{arms}, {len(self.splits):,} case splits fit, from {first} to {last}, vaccine v control. For the least "
            f"favourable, {worst}."
        )

    def rows(self) -> Table:
        table = self.analysis.rows()
        return Table("The nearest split" if self.nearest else "Each split that fits", table.data, table.columns)

    def tables(self) -> Sequence[Table]:
        return [self.rows()] if self.analysis.split.vaccine.size else []

    def notes(self) -> Sequence[str]:
        return self.analysis.notes() if self.tables() else []

    def methods(self) -> Sequence[str]:
        return [
            f"Every split of {counted(self.cases, 'case')} was compared with the reported VE ({self.claim}) at an "
            f"exposure ratio of {number(self.ratio)}. Inequalities were taken as strict, and a figure as rounded to "
            "the digits reported.",
            *self.analysis.methods(),
        ]

    def fields(self) -> Mapping[str, Any]:
        return {
            "cases": self.cases,
            "exposure_ratio": self.ratio,
            "splits": self.splits,
            "nearest": self.nearest,
            "rows": self.rows().records(),
        }

    def charts(self) -> Sequence[str]:
        return ["forest"] if self.tables() else []

    def subject_of(self, chart: str) -> Result:
        return self.analysis


@public()
def decode(
    cases: int,
    *,
    ve: Percent | None = None,
    above: Percent | None = None,
    below: Percent | None = None,
    ratio: Ratio = 1,
    **options: Unpack[Options],
) -> Decoding:
    """List the splits that fit a press release.

    Args:
        cases: The total number of cases, in both arms together.
        ve: The reported VE, with the digits that were printed: 95% and 95.0% differ.
        above: A VE that the result is said to exceed.
        below: A VE that the result is said to fall short of.
        ratio: The allocation ratio, vaccine to control, such as 2:1, or the ratio of person-time if it is known.
        **options: The options of `analyze`.

    Returns:
        `splits`, as (vaccine, control) pairs; `nearest`, where none rounds to `ve`; and their `analysis`.

    Examples:
        >>> decode(94, above="90%").splits[-1]
        (8, 86)
    """
    total = checks.count("cases", cases, least=1, most=MAX_DECODED_CASES)
    ratio = checks.amount("ratio", ratio)
    if (ve is None) == (above is None and below is None):
        reported, bound = option("ve", "94.5%"), option("above", "90%")
        raise InputError(f"give either the reported figure, as in {reported}, or a limit, as in {bound}", field="ve")
    exact_ratio = Fraction(ratio).limit_denominator(10**6) if 1e-3 < ratio < 1e3 else Fraction(ratio)

    def first_count(reached: Callable[[Fraction], bool]) -> int:
        """The least vaccine count whose VE meets the condition. VE falls with the count, to minus infinity."""
        return bisect_left(range(total), True, key=lambda v: reached(1 - Fraction(v, total - v) / exact_ratio))

    nearest = None
    if ve is None:
        claim, fitting = _between(above, below, total, first_count)
    else:
        figure, decimals = _as_typed(ve)
        claim = f"{float(figure * 100):.{decimals}f}%"
        half = Fraction(1, 200 * 10**decimals)  # of the last digit printed
        # An exact half is rounded away from zero by some programs and to the even digit by others.
        is_even = figure / half % 4 == 0
        top_fits, bottom_fits = is_even or figure < 0, is_even or figure > 0
        fitting = range(
            first_count(lambda value: value <= figure + half if top_fits else value < figure + half),
            first_count(lambda value: value < figure - half if bottom_fits else value <= figure - half),
        )
        if not fitting:
            nearest = _nearest(total, fitting.start, ratio, float(figure), float(half))
    shown = np.array(fitting if nearest is None else [nearest.split[0]], dtype=np.int64)
    splits = [nearest.split] if nearest and nearest.is_ordinary else [(v, total - v) for v in fitting]
    analysis = analyze(shown, total - shown, ratio=None if ratio == 1 else ratio, **options)
    return Decoding(total, claim, ratio, splits, nearest, analysis)


def _as_typed(ve: Percent) -> tuple[Fraction, int]:
    """The figure, and its decimals as a percentage: 0.9 and 90% have none, and 90.0% has one."""
    figure = Fraction(repr(efficacy("ve", ve, perfect=True)))
    text = str(ve).strip().replace("\N{MINUS SIGN}", "-").replace(",", ".")
    places = -int(Decimal(text.removesuffix("%").strip()).as_tuple().exponent)
    return figure, min(max(places - (0 if text.endswith("%") else 2), 0), 10)


def _between(
    above: Percent | None, below: Percent | None, total: int, first_count: Callable[[Callable[[Fraction], bool]], int]
) -> tuple[str, range]:
    """The claim in words, and the vaccine counts whose VE lies strictly between the bounds."""
    start, stop = 0, total + 1
    words = []
    if above is not None:
        least = efficacy("above", above)
        stop = first_count(lambda value: value <= Fraction(repr(least)))
        words.append(f"above {stated(least)}")
    if below is not None:
        most = efficacy("below", below, perfect=True)
        if above is not None and least >= most:
            raise InputError(f"above is {stated(least)} and below is {stated(most)}; no VE is both")
        start = first_count(lambda value: value < Fraction(repr(most)))
        words.append(f"below {stated(most)}")
    return " and ".join(words), range(start, stop)


def _nearest(total: int, first_below: int, ratio: float, figure: float, half: float) -> Nearest:
    """The split whose VE is nearest to `figure`, which was rounded to within `half`."""
    ve_at = {v: 1 - v / (total - v) / ratio for v in (first_below - 1, first_below) if 0 <= v < total}
    vaccine = min(ve_at, key=lambda v: abs(ve_at[v] - figure))
    odds = vaccine / (total - vaccine) or math.nan
    needed, lowest, highest = (odds / (1 - value) for value in (figure, figure - half, figure + half))
    ordinary = lowest / (1 + USUAL_IMBALANCE) <= ratio <= highest * (1 + USUAL_IMBALANCE)
    return Nearest((vaccine, total - vaccine), ve_at[vaccine], needed, lowest, highest, ordinary)


def _about_nearest(nearest: Nearest) -> str:
    """The nearest split in words, with the exposure ratio that would make it fit."""
    text = f"The nearest is {versus(*nearest.split)}, at {percent(nearest.ve, 2)}"
    if math.isnan(nearest.ratio):
        return f"{text}, and no exposure ratio makes it fit."
    ratios = f"{number(nearest.ratio)} ({number(nearest.lowest_ratio)} to {number(nearest.highest_ratio)})"
    text += f". An exposure ratio of {ratios} would explain it."
    if nearest.is_ordinary:
        return f"{text} Arms often differ that much in person-time, so it fits."
    return (
        f"{text} That takes an imbalance of more than {stated(USUAL_IMBALANCE)}, so check the allocation, or "
        "whether the figure came from an adjusted model."
    )
