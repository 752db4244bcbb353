import numpy as np
import pytest
from scipy import stats

import casesplit as cs


def test_the_posterior_map_is_the_likelihood_map_turned_round():
    result = cs.explain(40, prior="uniform_ve(-20%, 100%)", ratio=2)
    odds = 2 * (1 - np.linspace(-0.2, 1, 60 * 101, endpoint=False).reshape(60, 101, 1) - 0.01 / 101)
    chances = stats.binom.pmf(np.arange(41), 40, odds / (1 + odds))
    assert result.likelihood_map() == pytest.approx(chances[:, 50])
    assert result.posterior_map() == pytest.approx(chances.sum(axis=1) / chances.sum(axis=(0, 1)), abs=1e-5)


def test_simulation_is_seeded_and_converges():
    exact, simulated = cs.explain(20), cs.explain(20, trials=100_000)
    assert simulated.to_dict() == cs.explain(20, trials=100_000).to_dict()
    assert simulated.to_dict() != cs.explain(20, trials=100_000, seed=2).to_dict()
    assert simulated.convergence[1][:, -1].max() < 0.005 < simulated.convergence[1][:, 10].min()
    assert simulated.likelihood_map() == pytest.approx(exact.likelihood_map(), abs=0.01)
    assert simulated.posterior_map() == pytest.approx(exact.posterior_map(), abs=0.02)


def test_the_chance_of_ruling_out_the_null():
    counts = np.arange(101)
    most = counts[cs.analyze(counts, 100 - counts).credible.lower > 0.3].max()
    assert cs.explain(ve=[0.5]).rows().data["prob_rules_out_null"] == pytest.approx(stats.binom.cdf(most, 100, 1 / 3))


def test_the_width_is_that_of_the_expected_split():
    sizes, widths = cs.explain(100, ve=["75%"]).widths()
    credible = cs.analyze(20, 80).credible
    assert widths[0, sizes == 100] == pytest.approx(credible.upper - credible.lower)


def test_the_command(cli):
    assert cli("explain --cases 94 --ve -10% 90% --observed 8 --json").json["observed"]["control_cases"] == 86
    assert "limit is 94" in cli("explain --cases 94 --observed 95").refusal


def test_the_rows_are_the_binomials_modes_and_central_ranges():
    result = cs.explain(90, ve=[0, 0.5, 0.75, "100%"], level=0.8, observed=8)
    rows, shares = result.rows().data, [1 / 2, 1 / 3, 1 / 5, 0]
    assert rows["likeliest_control_cases"].tolist() == [45, 60, 72, 90]
    assert rows["lower_vaccine_cases"].tolist() == stats.binom.ppf(0.1, 90, shares).tolist()
    assert rows["upper_vaccine_cases"].tolist() == stats.binom.ppf(0.9, 90, shares).tolist()
    assert "45 v 45 at a VE of 0% and 0 v 90 at a VE of 100%" in result.summary()
    assert result.summary().endswith(cs.analyze(8, 82, ratio=1, level=0.8).summary())


def test_a_central_range_that_ends_on_a_tie():
    # Of two cases, none is in the vaccine arm with chance exactly 1/4, and at most one with 3/4.
    rows = cs.explain(2, ve=[0], level=0.5).rows().data
    assert (rows["lower_vaccine_cases"][0], rows["upper_vaccine_cases"][0]) == (0, 1)


def test_a_simulation_is_declared_with_its_seed_and_its_gap():
    exact, simulated = cs.explain(20), cs.explain(20, trials=50, seed=7)
    printed = simulated.to_dict()
    gaps = np.abs(np.array(printed["simulation"]["frequencies"]) - printed["probabilities"]).max(axis=1)
    assert [row["largest_gap"] for row in printed["rows"]] == pytest.approx(gaps)
    assert simulated.convergence[1][:, -1] == pytest.approx(gaps)
    assert [row[-1] for row in simulated.rows().cells()] == [f"{gap:.2g}" for gap in gaps]
    assert simulated.posterior_map().shape == (60, 21)
    for result in (exact, simulated):
        declared = ["seed 7" in result.notes()[-1], "seed 7" in result.methods()[0], "Seed" in result.recipe()]
        assert [*declared, "convergence" in result.charts()] == [result is simulated] * 4


@pytest.mark.parametrize(
    ("options", "lowest"),
    [({}, -0.2), ({"ve": [-0.5, 0.9]}, -0.6), ({"null": -0.3}, -0.4), ({"observed": 66}, -1), ({"observed": 99}, -5)],
)
def test_the_maps_reach_every_ve_in_play(options, lowest):
    assert cs.explain(**options).bands[[0, -1]] == pytest.approx([lowest, 1])


@pytest.mark.parametrize("size", [0, 9])
def test_too_few_or_too_many_ves(size):
    with pytest.raises(cs.InputError, match="give 1 to 8"):
        cs.explain(ve=np.linspace(0, 0.9, size).tolist())
