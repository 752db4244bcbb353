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
    assert cs.decode(1101, above="90%", ratio=1.01).splits[-1] == (100, 1001)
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


@pytest.mark.parametrize(
    ("vaccine", "control", "figures"),
    [(1, 8, {88}), (3, 8, {62, 63}), (9, 8, {-12, -13}), (11, 8, {-38}), (199, 200, {0, 1}), (201, 200, {0, -1})],
)
def test_an_exact_half_may_go_away_from_zero_or_to_the_even_digit(vaccine, control, figures):
    below = 100 * (control - vaccine) // control
    for figure in (below, below + 1):
        result = cs.decode(vaccine + control, ve=f"{figure}%")
        assert (result.nearest is None and (vaccine, control) in result.splits) == (figure in figures)


def test_the_ends_of_the_range():
    assert cs.decode(3, below="100%").splits == [(1, 2), (2, 1), (3, 0)]
    assert cs.decode(1, above=0).splits == [(0, 1)]
    assert cs.decode(3, ve="-300%").nearest.split == (2, 1)
    with pytest.raises(cs.InputError, match="no VE is both"):
        cs.decode(94, above="90%", below="90%")


def test_the_nearest_split_at_unequal_arms():
    result = cs.decode(95, ve="97.3%", ratio=2)
    assert (result.nearest.split, result.nearest.ve) == ((5, 90), pytest.approx(1 - 5 / 90 / 2))
    assert result.summary().startswith(
        "The split is probably 5 v 90. At an exposure ratio of 2, no split rounds to 97.3%. "
        "The nearest is 5 v 90, at 97.22%"
    )
    assert [table.title for table in result.tables()] == ["The nearest split"]


@pytest.mark.parametrize(("imbalance", "fits"), [(1.019, True), (1.021, False)])
def test_an_imbalance_of_two_percent_is_ordinary(imbalance, fits):
    # 5 v 90 rounds to 94.5% at exposure ratios from (5/90) / 0.0555 to (5/90) / 0.0545.
    for ratio in (5 / 90 / 0.0555 / imbalance, 5 / 90 / 0.0545 * imbalance):
        result = cs.decode(95, ve="94.5%", ratio=ratio)
        assert result.splits == [(5, 90)] * fits
        assert ("so it fits" in result.summary()) == fits


def test_the_summary_gives_the_interval_of_the_worst_split():
    worst = cs.analyze(8, 86).confidence
    limits = f"the observed VE is 90.7% (95% confidence interval {worst.lower:.1%} to {worst.upper:.1%}, exact)."
    several, one = cs.decode(94, above="90%"), cs.decode(94, above="90%", below="91%")
    lead = "With equal arms, 9 case splits fit, from 0 v 94 to 8 v 86, vaccine v control."
    assert several.summary() == f"{lead} For the least favourable, {limits}"
    assert one.summary() == f"With equal arms, only one case split fits: 8 v 86, vaccine v control. For it, {limits}"
    assert one.title == "94 cases, VE above 90% and below 91%"
    assert (len(several.tables()[0]), several.charts(), several.notes()) == (
        9,
        ["forest"],
        cs.analyze([8], [86]).notes(),
    )
    none = cs.decode(10, above="90%", below="95%")
    assert (none.tables(), none.charts(), none.notes()) == ([], [], [])
