"""How numbers read: every display takes its rounding from here."""

import math
from collections.abc import Sequence
from decimal import Decimal

ABSENT = "-"
# Of the last digit shown. Binary arithmetic leaves a true half far closer than this, and no other ratio of counts is.
_FUZZ = 1e-9


def rounded(value: float, decimals: int) -> float:
    """Round a half away from zero, as SAS does. Python rounds it to even, or to wherever its binary value falls.

    >>> rounded(6.25, 1), rounded(0.285 * 100, 0), rounded(-31.25, 1), rounded(-0.01, 1)
    (6.3, 29.0, -31.3, 0.0)
    """
    scaled = abs(value) * 10.0**decimals
    if not scaled < 1e15:  # it has no digits to lose, or is not a number
        return value
    return math.copysign(math.floor(scaled + 0.5 + _FUZZ), value) / 10.0**decimals + 0.0


def _significant(value: float, digits: int) -> float:
    """As `rounded`, to so many significant digits."""
    return rounded(value, digits - 1 - math.floor(math.log10(abs(value)))) if abs(value) > 1e-290 else value + 0.0


def stated(value: float) -> str:
    """A value that the user chose, such as a level or a null, without padding: 95%, 96.66%."""
    return f"{value * 100:.10g}%"


def percent(value: float | None, decimals: int = 1) -> str:
    """A VE or share for a table. Only a value of exactly 1 reads as 100%.

    >>> percent(0.9504), percent(0.99996), percent(-math.inf)
    ('95.0%', '99.996%', '-∞')
    """
    if value is None or math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return number(value)
    if abs(value) >= 1e4:
        return f"{value * 100:.1e}%"
    while value < 1 and rounded(value * 100, decimals) >= 100:
        if decimals >= 3:
            return ">99.999%"
        decimals += 1
    return f"{rounded(value * 100, decimals):.{decimals}f}%"


def percent_range(lower: float | None, upper: float | None) -> str:
    return ABSENT if lower is None or math.isnan(lower) else f"{percent(lower)} to {percent(upper)}"


def chance(value: float | None) -> str:
    """A probability that may lie in a far tail. It never reads as 100%, and only zero reads as 0%.

    >>> chance(0.5373), chance(0.999876), chance(1.0), chance(1.96e-28), chance(0.0)
    ('53.7%', '99.988%', '>99.999%', '2.0e-28', '0%')
    """
    if value is None or math.isnan(value):
        return ABSENT
    if value < 1e-4:
        return p_value(value) if value else "0%"
    if value > 0.99999:
        return ">99.999%"
    nearest_end = min(value, 1 - value)
    return percent(value, 1 if nearest_end >= 0.1 else 2 if nearest_end >= 0.01 else 3)


def p_value(value: float | None) -> str:
    """A p-value, as a fraction. It is never truly zero, so a zero is one that underflowed."""
    if value is None or math.isnan(value):
        return ABSENT
    if value < 1e-300:
        return "<1e-300"
    if value < 1e-4:
        return f"{value:.1e}"
    if value > 0.9999:
        return ">0.9999"
    return decimal(value, 5 if value < 0.001 else 4)


def error_rate(value: float | None) -> str:
    """As `p_value`, for a rate that is truly zero where an analysis has no boundary."""
    return "0" if value == 0 else p_value(value)


def risk(value: float | None, digits: int = 3) -> str:
    """A risk, which may be very small, as a percentage with significant digits.

    >>> risk(0.0000123456), risk(0.0123456), risk(0.123456), risk(math.nan)
    ('0.00123%', '1.23%', '12.3%', '-')
    """
    if value is None or not abs(value) < 0.1:
        return percent(value)
    return f"{Decimal(f'{_significant(value * 100, digits):.{digits}g}'):f}%"


def risk_range(lower: float | None, upper: float | None, digits: int = 3) -> str:
    return ABSENT if lower is None or math.isnan(lower) else f"{risk(lower, digits)} to {risk(upper, digits)}"


def count_with_percent(count: float, among: float, sign: str = "") -> str:
    """The "n (%)" of a study report. A count that is not zero never reads as 0.0.

    >>> count_with_percent(1204, 20998), count_with_percent(1, 20998), count_with_percent(0, 20998)
    ('1,204 (5.7)', '1 (<0.1)', '0')
    """
    if not count or not among:
        return whole(count)
    share = count / among
    shown = "<0.1" if share < 0.0005 else ">99.9" if 0.9995 <= share < 1 else decimal(share * 100)
    return f"{whole(count)} ({shown}{sign})"


def with_limits(estimate: float | None, lower: float | None, upper: float | None, decimals: int = 1) -> str:
    """Percentages under a heading that gives the sign, such as "VE, % (95% CI)".

    >>> with_limits(0.9504, 0.9, 0.979), with_limits(1.0, -math.inf, 1.0), with_limits(math.nan, -math.inf, 1.0)
    ('95.0 (90.0, 97.9)', '100.0 (-∞, 100.0)', '-')
    """
    point, low, high = (percent(value, decimals).removesuffix("%") for value in (estimate, lower, upper))
    return point if ABSENT in (point, low) else f"{point} ({low}, {high})"


def probability(value: float | None) -> str:
    """A probability to be held against a threshold: six decimals, cut and not rounded, so 0.9949996 misses 0.995."""
    if value is None or math.isnan(value):
        return ABSENT
    if value > 0.999999:
        return ">0.999999"
    return "<0.000001" if value < 1e-6 else f"{math.floor(value * 1e6) / 1e6:.6f}"


def decimal(value: float | None, decimals: int = 1) -> str:
    return ABSENT if value is None or math.isnan(value) else f"{rounded(value, decimals):,.{decimals}f}"


def number(value: float | None, digits: int = 4) -> str:
    """Significant digits, except that a whole part is never cut."""
    if value is None or math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return whole(value)
    return f"{_significant(value, digits):,.{digits}g}"


def rate(value: float) -> str:
    """Two decimals, and more only where a rate would lose its figures."""
    return decimal(value, 2) if value == 0 or 0.1 <= value < 1e9 else number(value, 2)


def whole(value: float | None) -> str:
    return decimal(value, 0)


def versus(vaccine: float | None, control: float | None) -> str:
    """A case split: "8 v 162"."""
    return ABSENT if vaccine is None or math.isinf(vaccine) else f"{whole(vaccine)} v {whole(control)}"


def yes_no(value: bool | None) -> str:
    return ABSENT if value is None else "yes" if value else "no"


def counted(how_many: float, noun: str) -> str:
    """A number with its noun: "1 case", "2 cases"."""
    return f"{whole(how_many)} {noun}{'' if how_many == 1 else 's'}"


def duration(time: float, unit: str) -> str:
    """A time in prose: "28 days", or "time 28" where the unit is not known."""
    return f"{number(time)} {unit.removesuffix('s') if time == 1 else unit}" if unit else f"time {number(time)}"


def listing(items: Sequence[object], most: int | None = None) -> str:
    """Items in prose: "a, b and c". Beyond `most` of them, it is "a, b and 5 more"."""
    words = list(map(str, items))
    if most is not None and len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def prose_percents(estimate: float, lower: float, upper: float) -> tuple[str, str, str]:
    """An estimate and its limits for a sentence: whole percents, unless the interval is narrower than that.

    >>> prose_percents(0.9504, 0.9034, 0.9762)
    ('95%', '90%', '98%')
    """
    width = upper - lower
    decimals = 0 if not width < 0.03 else 1 if width >= 0.003 else 2
    return percent(estimate, decimals), percent(lower, decimals), percent(upper, decimals)


def number_with_limits(estimate: float, lower: float, upper: float) -> str:
    """A risk ratio or a count with its interval: "2.5 (1.2 to 5.1)"."""
    return ABSENT if math.isnan(estimate) else f"{number(estimate, 3)} ({number(lower, 3)} to {number(upper, 3)})"
