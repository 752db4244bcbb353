"""Counts of participants by arm, as a sentence gives them."""

import math
import re
from collections.abc import Sequence

from casesplit.core.rounding import ABSENT, count_with_percent, counted, listing, number, p_value, rate, whole

NO_ARM = "Arm not recorded"


def screening_p(value: float | None) -> str:
    """A p-value or q-value among many, where only its size against a usual level matters."""
    return "<0.0001" if value is not None and value < 1e-4 else p_value(value)


def ratio_with_limits(*values: float) -> str:
    """A ratio and its two limits: "2.21 (2.10, 2.34)"."""
    ratio, lower, upper = (number(value) if math.isinf(value) else rate(value) for value in values)
    return ABSENT if ratio == ABSENT else f"{ratio} ({lower}, {upper})"


def in_arm(name: str) -> str:
    """Such as "in the Placebo arm", or "in Arm A"."""
    if name == NO_ARM:
        return "with no arm recorded"
    return f"in {name}" if re.search(r"(?i)\b(arm|group|lot)\b", name) else f"in the {name} arm"


def shares_by_arm(counts: Sequence[int], sizes: Sequence[int], names: Sequence[str]) -> str:
    """Each arm's count, out of its size. Pooled counts have no `names`.

    >>> shares_by_arm([3, 0], [30, 29], ["Vaccine", "Placebo"])
    '3 (10.0%) of 30 participants in the Vaccine arm and none of 29 in the Placebo arm'
    """
    shares = []
    for place, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        among = whole(size) if place else counted(size, "participant")
        share = f"{count_with_percent(count, size, '%') if count else 'none'} of {among}"
        shares.append(f"{share} {in_arm(names[place])}" if names else share)
    return listing(shares)


def shares_again(counts: Sequence[int], sizes: Sequence[int]) -> str:
    """Further counts in the arms that `shares_by_arm` has just named: "3 (10.0%) and 0, respectively"."""
    shares = [count_with_percent(count, size, "%") for count, size in zip(counts, sizes, strict=True)]
    return shares[0] if len(shares) == 1 else f"{listing(shares)}, respectively"
