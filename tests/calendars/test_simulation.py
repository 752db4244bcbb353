import datetime
import math

import numpy as np
import pytest

import casesplit as cs
from casesplit.accrual.cases_by import CasesBy
from casesplit.accrual.population import population
from casesplit.accrual.ranges import LEVELS, Histogram, date_of
from casesplit.accrual.trial import scenario_of
from casesplit.calendar.simulate.decisions import Ending, SimulatedTrial
from casesplit.designs.solve import solved

PATH = cs.example("pfizer-calendar.toml")
PLAN = cs.read_plan(PATH)
SMALL = PLAN.changed(enrolment={"participants": 400}, incidence={"control_rate": 1.0})


@pytest.mark.parametrize("ve", [0.3, 0.6])
def test_a_huge_cohort_has_the_exact_operating_characteristics(ve):
    result = cs.simulate(PLAN, ve=ve, participants=10**8, seed=1)
    exact = cs.operating_characteristics(PLAN, ve=[ve])
    for key in ("success", "futility"):
        for look, chance in zip(result.looks, getattr(exact, key)[0], strict=True):
            assert abs(getattr(look, key) - chance) <= 4 * look.mc_error[key]
    for rate in (result.alpha, result.power):
        assert abs(rate.simulated - rate.exact) <= 4 * rate.mc_error


@pytest.mark.parametrize("plan", [PLAN, SMALL, cs.read_plan(cs.example("regions.toml"))])
def test_simulated_months_are_the_quantiles_of_the_exact_count(plan):
    look = cs.simulate(plan, seed=2).looks[0]
    for month, level in zip(vars(look.month).values(), LEVELS, strict=True):
        chance = CasesBy(population(plan), month, look.cases).chance(plan.participants)
        assert chance == pytest.approx(level, abs=4 * math.sqrt(level * (1 - level) / 100_000))


def test_monte_carlo_errors_are_the_spread_between_seeds():
    design = cs.design(PLAN)
    looks = [cs.simulate(design, trials=4000, seed=seed).looks[-1] for seed in range(40)]
    spread = np.std([[look.month.median, look.month.upper, look.success] for look in looks], axis=0)
    errors = [[(error := look.mc_error)["month"].median, error["month"].upper, error["success"]] for look in looks]
    assert spread == pytest.approx(np.mean(errors, axis=0), rel=0.3)


def test_an_epidemic_that_ends_may_never_give_the_cases():
    periods = [{"start": month, "control_rate": rate} for month, rate in enumerate([0.001, 0.05, 0])]
    plan = PLAN.changed(enrolment={"participants": 55_000, "months": 0}, incidence={"periods": periods})
    result = cs.simulate(plan, seed=1)
    exact = 1 - CasesBy(population(plan), 5, 164).chance(55_000)
    assert 0.3 < exact < 0.7
    assert result.never_reached == pytest.approx(exact, abs=0.006)
    assert result.success + result.futility + result.undecided == pytest.approx(1)
    month = result.to_dict()["looks"][-1]["month"]
    assert 1 < month["lower"] < 2
    assert month["upper"] is None
    assert "never reached" in result.summary()


@pytest.mark.parametrize(
    "keys",
    [
        {"incidence": {"control_rate": 0}},
        {"enrolment": {"non_evaluable": 1}},
        {"incidence": {"lag_days": 99}, "max_months": 2},
    ],
)
def test_no_case_at_all(keys):
    result = cs.simulate(PLAN.changed(**keys), trials=100, seed=1)
    assert (result.success, result.undecided, result.never_reached) == (0, 1, 1)
    assert "nan" not in str(result).lower()
    assert result.to_dict()["decision"]["date"]["lower"] is None


def test_waning_and_depletion_move_the_error_rates():
    waning = cs.simulate(PLAN.changed(protection={"half_life_months": 6}), trials=20_000, seed=1)
    assert waning.power.simulated < 0.6 * waning.power.exact
    assert waning.alpha.simulated < 0.5 * waning.alpha.exact
    assert cs.simulate(SMALL, trials=20_000, seed=1).power.simulated < 0.7


def test_person_time_restores_the_error_rates_under_depletion():
    result = cs.simulate(SMALL, trials=4000, seed=1, person_time=True)
    assert result.power.simulated == pytest.approx(result.power.exact, abs=0.03)
    assert result.alpha.simulated == pytest.approx(result.alpha.exact, abs=0.008)


def test_person_time_boundaries_follow_each_trials_own_ratios():
    design = solved(SMALL)
    *_, batch = SimulatedTrial(design, scenario_of(SMALL), person_time=True).batches(10_000, 1)
    analyses, cases = batch.looks["Primary"], design.primary.bounds.cases
    by_hand = []
    for years, vaccine in zip(analyses.years.swapaxes(0, 1)[-300:], analyses.vaccine[-300:], strict=True):
        bounds = design.primary.bounds_for(cases, np.divide(*years))
        assert bounds.success[-1] > design.primary.bounds.success[-1]
        stop = np.argmax((vaccine <= bounds.success) | (vaccine >= bounds.futility))
        by_hand.append(vaccine[stop] <= bounds.success[stop])
    assert np.mean((batch.ending[-300:, 0] == Ending.SUCCESS) == by_hand) >= 0.99


def test_progress_rises_to_the_end_and_changes_nothing():
    seen = []
    watched = cs.simulate(PLAN, trials=40_000, seed=1, ve=0.5, progress=seen.append)
    assert seen == sorted(seen)
    assert (seen[0] < 0.2, seen[-1]) == (True, 1)
    assert watched.to_dict() == cs.simulate(PLAN, trials=40_000, seed=1, ve=0.5).to_dict()


def test_a_drawn_seed_repeats_the_run():
    first = cs.simulate(PLAN, trials=500)
    assert cs.simulate(PLAN, trials=500, seed=first.seed).to_dict() == first.to_dict()
    assert cs.simulate(PLAN, trials=500).seed != first.seed


def test_histogram_quantiles_match_sorting():
    values = np.random.default_rng(1).lognormal([0, 2], 0.7, (60_000, 2))
    values[::20, 1] = np.inf
    histogram = Histogram(values[:1000])
    for part in np.split(values, 6):
        histogram.add(part)
    assert histogram.quantiles(LEVELS) == pytest.approx(np.quantile(values, LEVELS, 0, method="lower").T, rel=2e-3)
    assert histogram.finite_share() == pytest.approx([1, 0.95])


def test_a_month_falls_on_its_day():
    start = datetime.date(2021, 1, 1)
    days = [date_of(days * 12 / 365.25, start) for days in (0, 0.5, 1, 1.01, 365, math.inf)]
    assert days == [start, start, start, datetime.date(2021, 1, 2), datetime.date(2021, 12, 31), None]


def test_command(cli):
    found = cli(f"simulate {PATH} --trials 5000 --seed 1 --ve 70% --json --plot a.svg --output a.csv").json
    assert found["success"] == cs.simulate(PLAN, trials=5000, seed=1, ve=0.7).success > 0.99
    assert [look["cases"] for look in found["looks"]] == [32, 62, 92, 120, 164]
    assert all(look["month"]["lower"] < look["month"]["median"] < look["month"]["upper"] for look in found["looks"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PATH} --trials 0", "trials is 0"),
        (f"{PATH} --seed=-1", "seed is '-1'"),
        (f"{PATH} --ve 60", "write 60% or 0.6"),
        (f"{PATH} --participants 100", "participants is 100, fewer than the final analysis's 164 cases"),
        (cs.example("pfizer.toml"), "[enrolment]"),
    ],
)
def test_refusals(cli, line, message):
    assert message in cli(f"simulate {line}").refusal


def test_the_screen_states_the_units_and_any_loss_of_power():
    rates = {"control_rate": "30%", "dropout_rate": 0.05}
    plan = cs.Plan(target_ve=0.65, looks=3, enrolment={"participants": 1000, "months": 2.5}, incidence=rates)
    lines = str(cs.simulate(plan, trials=20_000, seed=1)).splitlines()
    screen = " ".join(lines)
    assert len(lines) <= 30 and lines[1].startswith("The final analysis, at 103 cases")
    assert f"30 per 100 person-years (an attack rate of {1 - np.exp(-0.3):.1%} a year)" in screen
    assert "dropout of 5 per 100 person-years" in screen and "90.3% by design" in screen
    assert "by design" not in str(cs.simulate(plan, participants=100_000, trials=20_000, seed=1))


def test_an_analysis_at_every_case_fits_a_screen():
    plan = cs.read_plan(PATH).changed(looks="every", success={"rule": "sprt"}, futility=None)
    result = cs.simulate(plan, trials=200, seed=1)
    assert len(str(result).splitlines()) <= 30 and len(result.to_dict()["looks"]) > 100
