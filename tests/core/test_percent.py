import math

import pytest

from casesplit import InputError
from casesplit.core.percent import efficacy, fraction, probability
from casesplit.core.rounding import chance, percent, prose_percents


@pytest.mark.parametrize(
    ("typed", "value"), [("60%", 0.6), ("0.6", 0.6), (0.6, 0.6), ("-10 %", -0.1), ("96,66%", 0.9666), ("-250%", -2.5)]
)
def test_spellings(typed, value):
    assert fraction("x", typed) == value


def test_a_bare_percentage_gets_the_hint():
    with pytest.raises(InputError, match=r"^target_ve is 60; write 60% or 0\.6$"):
        efficacy("target_ve", 60)


@pytest.mark.parametrize("typed", ["nan", math.nan, math.inf, "", "%", True, None, "1e999%", "0%", "100%", "-1%"])
def test_what_is_not_a_probability(typed):
    with pytest.raises(InputError, match="level"):
        probability("level", typed)


@pytest.mark.parametrize("value", [0.9995, 0.99996, 0.9999951, 1 - 1e-12])
def test_nothing_below_one_reads_as_100(value):
    assert "100" not in percent(value) + chance(value) + "".join(prose_percents(value, 0.5, value))


def test_no_negative_zero():
    assert percent(-1e-9) == "0.0%"
