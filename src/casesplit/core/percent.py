"""VEs, levels and probabilities as people type them: `60%` or `0.6`."""

import math
import re
from decimal import Decimal
from typing import TypeAlias

from casesplit.core.errors import InputError, quoted

Percent: TypeAlias = float | str

LOWEST_VE = -1e6
_TYPED = re.compile(r"([+-]?(?:\d{1,30}(?:[.,]\d{0,30})?|[.,]\d{1,30})(?:[eE][+-]?\d{1,3})?)\s*(%?)")


def fraction(name: str, value: Percent) -> float:
    """Read `60%` or `0.6`. A bare number beyond 1 or -1 is a forgotten percent sign, and is refused.

    >>> fraction("null", "30%")
    0.3
    """
    text = str(value).strip().replace("\N{MINUS SIGN}", "-")
    typed = _TYPED.fullmatch(text)
    if typed is None:
        raise InputError(f"{name} is {quoted(value)}; write a percentage such as 60% or a fraction such as 0.6")
    number = Decimal(typed[1].replace(",", "."))
    if not typed[2] and abs(number) > 1:
        raise InputError(f"{name} is {text}; write {text}% or {float(number / 100):g}")
    result = float(number / 100 if typed[2] else number)
    if not math.isfinite(result):
        raise InputError(f"{name} is {text}, which is too large")
    return result + 0.0


def as_typed(value: float) -> str:
    """Text that `fraction` reads back as `value`, even beyond -1."""
    digits = repr(float(value))
    return digits if 0 < abs(value) < 1e-9 else f"{Decimal(digits).scaleb(2):f}%"


def efficacy(name: str, value: Percent, *, perfect: bool = False) -> float:
    """A VE below 100%, or up to 100% if `perfect`."""
    ve = fraction(name, value)
    if ve > 1 or (ve == 1 and not perfect):
        raise InputError(f"{name} is {value}; it must be {'at most' if perfect else 'below'} 100%")
    if ve < LOWEST_VE:
        raise InputError(f"{name} is {value}; the lowest VE allowed is {LOWEST_VE:.0%}")
    return ve


def probability(name: str, value: Percent) -> float:
    """A level or probability strictly between 0 and 1."""
    chance = fraction(name, value)
    if not 0 < chance < 1:
        raise InputError(f"{name} is {value}; it must be above 0% and below 100%")
    return chance
