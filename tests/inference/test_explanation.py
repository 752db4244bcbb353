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
