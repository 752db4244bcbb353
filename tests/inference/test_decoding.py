from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import casesplit as cs


def test_pfizers_and_modernas_releases(cli):
    assert cli("decode --cases 94 --above 90% --json").json["splits"] == [[v, 94 - v] for v in range(9)]
    moderna = cli("decode --cases 95 --ve 94.5% --json").json
    assert moderna["splits"] == [[5, 90]] == [moderna["nearest"]["split"]]
    assert moderna["nearest"]["lowest_ratio"] < 2717.4 / 2697.4 < moderna["nearest"]["highest_ratio"]


def test_a_split_that_needs_very_unequal_arms_does_not_fit():
    result = cs.decode(95, ve="93.9%")
    assert (result.splits, result.nearest.split) == ([], (5, 90))
    again = cs.decode(95, ve="93.9%", ratio=result.nearest.ratio)
    assert (again.splits, again.nearest) == ([(5, 90)], None)
    assert "no exposure ratio" in cs.decode(20, ve="99.5%").summary()


def test_bounds_are_strict_at_exact_ties():
    assert cs.decode(110, above=0.9).splits[-1] == (9, 101)
    assert cs.decode(17, below="30%").splits[0] == (8, 9)
    assert cs.decode(111, above="90%", ratio=1.1).splits[-1] == (10, 101)
    assert cs.decode(7, above="50%", ratio=1 / 3).splits == [(0, 7)]
    assert "no split fits" in str(cs.decode(10, above="90%", below="95%"))


def test_the_typed_digits_set_the_precision():
    assert cs.decode(170, ve="95%").splits == cs.decode(170, ve=0.95).splits == [(8, 162)]
    assert cs.decode(1000, ve=0.9).splits == cs.decode(1000, ve="90%").splits != cs.decode(1000, ve="0.900").splits
    assert cs.decode(170, ve="95.0%").nearest.split == (8, 162)
    assert cs.decode(30, ve="100%").splits == [(0, 30)]


@given(
    st.sampled_from([9, 15, 17, 21, 31, 95, 211, 389, 401]), st.integers(0, 400), st.integers(0, 1), st.integers(-1, 1)
)
def test_against_decimal_rounding(cases, pick, decimals, shift):
    step = Decimal(10) ** -decimals
    ves = [100 - Decimal(100 * v) / (cases - v) for v in range(cases)]
    figure = min(ves[pick % cases].quantize(step) + shift * step, 100 + 0 * step)
    modes = (ROUND_HALF_EVEN, ROUND_HALF_UP)
    expected = [v for v, ve in enumerate(ves) if figure in {ve.quantize(step, mode) for mode in modes}]
    result = cs.decode(cases, ve=f"{figure}%")
    assert ([] if result.nearest else [v for v, _ in result.splits]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cases 94", "--ve 94.5%"),
        ("--cases 94 --ve 90% --above 80%", "either"),
        ("--cases 0 --above 90%", "cases is 0"),
        ("--cases 94 --above 90", "write 90%"),
        ("--cases 94 --above 90% --below 80%", "no VE is both"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli(f"decode {arguments}").refusal
