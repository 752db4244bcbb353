import itertools
import math
from functools import reduce

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special, stats

import casesplit as cs
from casesplit.data.counts import read_counts
from casesplit.inference.pooling import heterogeneity as module
from casesplit.inference.pooling.common import Strata
from casesplit.inference.pooling.disjoint import disjoint_sets
from casesplit.inference.pooling.heterogeneity import heterogeneity
from casesplit.inference.pooling.pool import _sentence
from casesplit.priors.spec import parse_prior

PFIZER = cs.example("pfizer-subgroups.csv")
ROWS = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 5), st.sampled_from([0.3, 1.0, 2.0])), min_size=2, max_size=4
)


def strata_of(rows):
    assume(any(vaccine + control for vaccine, control, _ in rows))
    return Strata(*map(np.array, zip(*rows, strict=True)))


def pooled(vaccine, control, options=(), **columns):
    frame = pl.DataFrame({"vaccine_cases": vaccine, "control_cases": control, **columns})
    return cs.pool(frame, "all", **dict(options)).sets["All rows"]


@given(ROWS)
def test_exact_limits_solve_their_equations(rows):
    strata = strata_of(rows)
    total, limits = strata.vaccine.sum(), strata.confidence(0.9)

    def chances(ve):
        odds = strata.ratio * (1 - ve)
        each = (stats.binom.pmf(range(n + 1), n, o / (1 + o)) for n, o in zip(strata.cases, odds, strict=True))
        return reduce(np.convolve, each)

    assert strata.p_value(0.3) == pytest.approx(chances(0.3)[: total + 1].sum(), rel=1e-9)
    assert chances(limits.upper)[total:].sum() == pytest.approx(0.05 if total else 1)
    if strata.control.any():
        assert chances(limits.lower)[: total + 1].sum() == pytest.approx(0.05)


@pytest.mark.parametrize(("vaccine", "control"), [([3, 5], [48, 114]), ([0, 0], [5, 25]), ([10**5, 2], [10**6, 9])])
def test_with_one_ratio_the_common_ve_is_that_of_the_sum(vaccine, control):
    common, alone = pooled(vaccine, control, exposure_ratio=[2, 2]), cs.analyze(sum(vaccine), sum(control), ratio=2)
    assert (common.ve, common.confidence.lower, common.confidence.upper) == pytest.approx(
        (alone.ve, alone.confidence.lower, alone.confidence.upper), abs=1e-9
    )
    assert common.p_value == pytest.approx(alone.p_value, rel=1e-8, abs=0)
    assert common.credible == alone.credible


@pytest.mark.parametrize("spec", ["pessimistic", "haldane", "uniform_ve", "robust(20, 60)"])
def test_the_common_posterior_uses_each_rows_own_ratio(spec):
    strata = Strata(np.array([30, 2]), np.array([10, 90]), np.array([9, 0.1]))
    x = np.linspace(-5, 0 if spec == "uniform_ve" else 3, 40_001)
    shares = special.expit(x[:, None] + np.log(strata.ratio))
    density = stats.binom.pmf(strata.vaccine, strata.cases, shares).prod(axis=1)
    density *= np.exp(parse_prior(spec).log_density(x, strata.typical_ratio))
    below = np.append(0, np.cumsum(density[1:] + density[:-1]))
    after = strata.posterior(parse_prior(spec))
    assert after.quantile(0.025) == pytest.approx(-np.expm1(np.interp(0.975, below / below[-1], x)), abs=1e-6)
    assert after.mean() == pytest.approx(np.average(-np.expm1(x), weights=density), abs=1e-6)


@given(ROWS)
def test_heterogeneity_against_every_table(rows):
    strata = strata_of(rows)

    def weight(table):
        return math.prod(math.comb(n, v) * r**v for n, v, r in zip(strata.cases, table, strata.ratio, strict=True))

    tables = itertools.product(*(range(n + 1) for n in strata.cases))
    weights = np.array([weight(table) for table in tables if sum(table) == strata.vaccine.sum()])
    expected = weights[weights <= weight(strata.vaccine) * (1 + 1e-9)].sum() / weights.sum()
    assert heterogeneity(strata).p_value == pytest.approx(expected)


def test_two_rows_with_one_ratio_give_fishers_test():
    found = pooled([300, 360], [2000, 1900]).heterogeneity
    assert (found.method, found.p_value) == ("exact", pytest.approx(stats.fisher_exact([[300, 2000], [360, 1900]])[1]))


def test_sampling_agrees_with_counting(monkeypatch):
    strata = Strata(np.array([1, 6, 2, 0, 9, 3]), np.array([20, 15, 30, 9, 41, 8]), np.array([1, 1.2, 0.8, 1, 2, 1]))
    counted = heterogeneity(strata)
    monkeypatch.setattr(module, "_MOST_PARTIAL_TABLES", 0)
    sampled = heterogeneity(strata)
    assert (counted.method, sampled.method) == ("exact", "exact, sampled")
    assert abs(sampled.p_value - counted.p_value) < 3 * sampled.standard_error < 0.01


@pytest.mark.parametrize("spec", ["pessimistic", "uniform_ve"])
def test_partial_pooling_against_gauss_rules(spec):
    vaccine, control, ratio = np.array([0, 4, 3]), np.array([5, 12, 4]), np.array([1, 2, 0.5])
    found = pooled(vaccine, control, {"prior": spec}, exposure_ratio=ratio).partial.rows

    def rule(size, start, end):
        points, weights = special.roots_legendre(size)
        return start + (end - start) * (points + 1) / 2, (end - start) * weights / 2

    mean, mean_weights = rule(400, -9, 0 if spec == "uniform_ve" else 4)
    spread, spread_weights = rule(30, 0, 3)
    prior = np.exp(parse_prior(spec).log_density(mean, Strata(vaccine, control, ratio).typical_ratio))
    weights = np.outer(mean_weights * prior, spread_weights * stats.norm.pdf(spread, 0, 0.5))

    def fit(row, above=-1e9):
        """The row's likelihood, over log ratios above that, at each mean and spread."""
        z, z_weights = rule(40, np.clip((above - mean[:, None]) / spread, -7, 7)[..., None], 7)
        odds = ratio[row] * np.exp(mean[:, None, None] + spread[:, None] * z)
        return (z_weights * np.exp(-z * z / 2) * odds ** vaccine[row] / (1 + odds) ** (vaccine + control)[row]).sum(-1)

    fits = [fit(row) for row in range(3)]
    joint = weights * np.prod(fits, axis=0)
    for row, (limits, chance) in itertools.product(range(3), ((found.lower, 0.025), (found.upper, 0.975))):
        below = np.sum(joint * fit(row, np.log1p(-limits[row])) / fits[row]) / joint.sum()
        assert below == pytest.approx(chance, abs=1e-4)


def test_large_rows_keep_their_own_estimates_and_small_ones_borrow():
    found = pooled([30_000, 0, 20_000], [70_000, 5, 70_000]).partial.rows
    own = cs.analyze(30_000, 70_000).credible
    assert (found.lower[0], found.upper[0]) == pytest.approx((own.lower, own.upper), abs=1e-4)
    assert 0.6 < found.median[1] < 0.8


def test_only_the_named_groups_are_pooled(cli):
    printed = cli(f"analyze {PFIZER} --pool age Country --json").json
    assert len(printed["rows"]) == 15
    assert printed["pooled"] == cs.pool(PFIZER, ["Age", "Country"]).to_dict()
    assert [(each["name"], len(each["rows"])) for each in printed["pooled"]["sets"]] == [("Age", 2), ("Country", 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--pool", "name each group"),
        ("--pool Weight", "no group 'Weight'"),
        ("--pool all", "'Overall'"),
        ("--pool all --without Overall", "add up to the same cases"),
        ("--pool Age --without 'Over 55'", "2 to 200 rows"),
        ("--pool Age --without Nobody", "no row 'Nobody'"),
        ("--pool Age --spread 0", "spread is 0"),
        ("--without Overall", "--pool"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli(f"analyze {PFIZER} {arguments}").refusal


@pytest.mark.parametrize(("label", "control"), [(None, 30), ("Everyone", 30), ("TOTAL", 31), ("All participants", 31)])
def test_a_total_row_is_never_pooled(label, control):
    with pytest.raises(cs.InputError, match=r"row 3 .* twice"):
        pooled([1, 2, 3], [10, 20, control], label=["a", "b", label])


def test_a_total_can_be_left_out_and_a_coincidence_is_not_one():
    assert pooled([1, 2, 3], [10, 20, 30], {"without": "total"}, label=["a", "b", "Total"]).control_cases == 30
    people = {"vaccine_participants": [500] * 3, "control_participants": [500] * 3}
    assert pooled([1, 2, 3], [10, 20, 30], label=["a", "b", "All others"], **people).control_cases == 60


def test_the_bcg_trials_differ(shared_data):
    columns = {"vaccine_cases": "tpos", "vaccine_noncases": "tneg", "control_cases": "cpos", "control_noncases": "cneg"}
    assert "efficacy differs" in cs.pool(cs.Source(shared_data / "bcg_trials.csv", columns)).summary()


def test_with_one_row_that_has_cases_the_figures_are_that_rows():
    common, alone = pooled([0, 1, 0], [0, 0, 0], exposure_ratio=[5, 2, 3]), cs.analyze(1, 0, ratio=2)
    assert (common.ve, common.confidence.lower, common.heterogeneity.p_value) == (-math.inf, -math.inf, 1)
    assert common.credible == alone.credible
    assert "has no finite estimate" in _sentence(common)


def test_the_common_ve_expects_the_vaccine_cases_that_were_seen():
    strata = Strata(np.array([3, 1, 5]), np.array([0, 0, 9]), np.array([2, 1, 0.5]))
    odds = strata.ratio * (1 - strata.ve)
    assert strata.cases @ (odds / (1 + odds)) == pytest.approx(9)
    assert strata.typical_ratio == pytest.approx(stats.gmean([2, 1, 0.5], weights=[3, 1, 14]))


def test_a_row_at_the_typical_ratio_does_not_hide_the_others():
    strata = Strata(np.array([6, 3, 1]), np.array([2, 5, 7]), np.array([4, 1, 0.25]))
    x = np.linspace(-6, 6, 4001)
    density = stats.binom.pmf(strata.vaccine, 8, special.expit(x[:, None] + np.log(strata.ratio))).prod(axis=1)
    assert strata.posterior(parse_prior("haldane")).mean() == pytest.approx(np.average(-np.expm1(x), weights=density))


def test_a_large_common_p_value_near_the_centre():
    strata = Strata(np.array([41_000, 41_300]), np.array([59_000, 58_700]), np.ones(2))
    assert strata.p_value(0.3) == pytest.approx(stats.binom.cdf(82_300, 200_000, 7 / 17), rel=1e-8)
    assert strata.confidence(0.95).lower == pytest.approx(cs.analyze(82_300, 117_700).confidence.lower, abs=1e-9)


@pytest.mark.parametrize(
    ("vaccine", "control"), [([0, 2, 1, 2], [2, 0, 1, 0]), ([0, 3, 0], [3, 0, 2]), ([1, 1], [1, 1])]
)
def test_sampling_reaches_the_tables_at_the_edges(monkeypatch, vaccine, control):
    strata = Strata(np.array(vaccine), np.array(control), np.ones(len(vaccine)))
    counted = heterogeneity(strata)
    monkeypatch.setattr(module, "_MOST_PARTIAL_TABLES", 0)
    sampled = heterogeneity(strata)
    assert abs(sampled.p_value - counted.p_value) < 4 * sampled.standard_error < 0.015


def test_a_sampled_p_value_says_so_and_is_never_zero(monkeypatch):
    def result(vaccine):
        return cs.pool(pl.DataFrame({"vaccine_cases": vaccine, "control_cases": [60, 45]}))

    assert "seeded random draws" not in " ".join(result([5, 6]).notes())
    monkeypatch.setattr(module, "_MOST_PARTIAL_TABLES", 0)
    assert "seeded random draws" in (notes := " ".join(result([5, 6]).notes()))
    assert "near the least" not in notes
    assert "near the smallest" in " ".join((extreme := result([0, 90])).notes())
    assert 1 <= extreme.sets["All rows"].heterogeneity.p_value * module.DRAWS < 2


def test_the_average_and_the_spread_against_a_normal_model():
    # With thousands of cases in a row, its log ratio is as good as normal.
    vaccine, control = np.array([4000, 6000, 3000, 9000]), np.array([20_000, 19_000, 21_000, 18_000])
    result = cs.pool(pl.DataFrame({"vaccine_cases": vaccine, "control_cases": control}), prior="normal(0, 2)")
    found = result.sets["All rows"].partial
    mean, spread = np.linspace(-4, 2, 601), np.linspace(0, 3, 301)
    sds = np.sqrt(spread[:, None] ** 2 + 1 / vaccine + 1 / control)
    joint = stats.norm.pdf(np.log(vaccine / control), mean[:, None, None], sds).prod(axis=2)
    joint *= np.outer(stats.norm.pdf(mean, 0, 2), stats.norm.pdf(spread, 0, 0.5))

    def quantiles(chances, grid, density):
        below = np.append(0, np.cumsum(density[1:] + density[:-1]))
        return np.interp(chances, below / below[-1], grid)

    average = -np.expm1(quantiles([0.975, 0.5, 0.025], mean, joint.sum(axis=1)))
    assert [found.average.lower, found.average.median, found.average.upper] == pytest.approx(average, abs=5e-4)
    assert found.spread == pytest.approx(quantiles(0.5, spread, joint.sum(axis=0)), abs=5e-4)
    common, variation, _ = result.tables()
    assert common.cells()[0][1:3] == ["22,000 v 78,000", f"{1 - 22 / 78:.1%}"]
    assert variation.cells()[0][4:6] == [f"{found.spread:.2g}", f"{average[1]:.1%}"]
    average = result.sets["All rows"].partial.average
    assert f"(random-effects) VE is {average.median:.1%}" in result.summary()
    assert "(fixed-effect) VE is 71.8%" in result.summary()


def sets_of(rows, names=("all",)):
    table = read_counts(pl.DataFrame(rows, ["group", "label", "vaccine_cases", "control_cases"], orient="row"))
    return {name: found.tolist() for name, found in disjoint_sets(table, names, []).items()}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("A", "a", 1, 1), ("A", "b", 2, 2), ("A", "c", 3, 3)], "row 3 .* is the sum .* give each row's person-time"),
        ([("A", "a", 0, 4), ("A", "b", 0, 5), ("A", "c", 0, 9)], "row 3 .* is the sum"),
        (
            [("A", "a", 1, 4), ("A", "b", 2, 5), ("B", "c", 3, 9), ("C", "d", 7, 1), ("D", "e", 9, 2)],
            "row 3 .* is the sum",
        ),
        ([("A", "a", 3, 9), ("A", "Total", 3, 9)], "row 2 .* labelled as a total .*'Total'$"),
        (
            [("A", "a", 0, 4), ("A", "b", 2, 0), ("B", "c", 1, 1), ("B", "d", 1, 3), ("C", "e", 9, 9)],
            "'A' and 'B' add up",
        ),
        ([("A", "a", 0, 0), ("A", "b", 0, 0)], "1 to 10,000,000 cases"),
        ([("A", "a", 1, 10**7), ("A", "b", 0, 0)], "1 to 10,000,000 cases"),
        ([("A", "a", 1, 2)], "2 to 200 rows"),
    ],
)
def test_rows_that_cannot_be_pooled(rows, message):
    with pytest.raises(cs.InputError, match=message):
        sets_of(rows)


@pytest.mark.parametrize(
    "rows",
    [
        [("A", "a", 1, 4), ("A", "b", 2, 5), ("A", "c", 3, 20)],
        [("A", "a", 1, 4), ("B", "b", 1, 4)],
        [("A", "a", 1, 4), ("A", "b", 6, 9), ("A", "All", 3, 20)],
        [("A", "a", 1, 4), ("A", "b", 6, 9), ("A", "All", 8, 5)],
        [("A", "a", 0, 1), ("A", "b", 0, 0)],
    ],
)
def test_rows_that_only_look_like_totals(rows):
    assert sets_of(rows) == {"All rows": list(range(len(rows)))}


def test_groups_are_chosen_by_their_names():
    rows = [("all", "a", 1, 4), ("all", "b", 2, 6), ("Sex", "c", 5, 5), ("Sex", "d", 9, 1)]
    assert sets_of(rows, ["SEX"]) == {"Sex": [2, 3]}
    assert sets_of(rows, ["all"]) == {"all": [0, 1]}
    assert sets_of([*rows[:3], ("SEX", "d", 9, 1)], ["sex"]).popitem()[1] == [2, 3]  # one group, in two spellings
    assert sets_of(rows[:2], []) == {"all": [0, 1]}
    with pytest.raises(cs.InputError, match="name each group"):
        sets_of(rows, [])
    with pytest.raises(cs.InputError, match=r"use one of 'all', 'Sex'$"):
        sets_of(rows, ["Age"])


@pytest.mark.parametrize("spread", [0.049, 5.1])
def test_the_spread_has_limits(spread):
    with pytest.raises(cs.InputError, match="spread"):
        cs.pool(PFIZER, "Age", spread=spread)


@pytest.mark.parametrize(("rows", "widest", "scale"), [(8, 1, 0.05), (6, 0.004, 2)], ids=["far apart", "close"])
def test_the_spread_when_the_rows_overrule_its_prior(rows, widest, scale):
    vaccine, control = (40_000 * np.exp(np.linspace(-widest, widest, rows))).astype(int), np.full(rows, 100_000)
    found = pooled(vaccine, control, {"prior": "normal(0, 2)", "spread": scale}).partial.spread
    spreads = np.linspace(0, 12 * found, 4001)
    # The normal model again, with the mean integrated out.
    weights, seen = 1 / (spreads[:, None] ** 2 + 1 / vaccine + 1 / control), np.log(vaccine / control)
    precision = weights.sum(axis=1) + 1 / 4
    logs = np.log(weights).sum(axis=1) - np.log(precision) - weights @ seen**2 + (weights @ seen) ** 2 / precision
    density = special.softmax((logs - (spreads / scale) ** 2) / 2)
    below = np.append(0, np.cumsum(density[1:] + density[:-1]))
    assert found == pytest.approx(np.interp(0.5, below / below[-1], spreads), rel=5e-3)  # it is shown to two digits
