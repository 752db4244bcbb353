import datetime
import sys
from pathlib import Path

import numpy as np
import plain_trials
import polars as pl
import pytest
from scipy import special, stats

import casesplit as cs
from casesplit.accrual import drift
from casesplit.accrual.population import resized
from casesplit.calendar.forecast.coming_cases import _risks

sys.path.append(str(Path(__file__).parents[2]))
from bench import backtest

START, MONTH = np.datetime64("2026-01-01"), 365.25 / 12


def trial(by_month, people=20_000, enrolment_days=1):
    """So many cases in successive spells of 30 days, and the cut at the end of the last."""
    days = np.concatenate([30 * month + (np.arange(n) + 0.5) * 30 // n for month, n in enumerate(by_month) if n])
    cases = np.full(people, "NaT", "datetime64[D]")
    cases[: len(days)] = START + days.astype("m8[D]")
    entry = START + (np.arange(people) * enrolment_days // people).astype("m8[D]")
    cut = (START + np.timedelta64(30 * len(by_month) - 1, "D")).item()
    return pl.DataFrame({"enrolment_date": entry, "case_date": cases}).with_columns(cut_date=cut)


def plan(cases, **keys):
    return cs.Plan(target_ve=0.6, looks=[cases], **keys)


@pytest.mark.parametrize("pattern", drift.PATTERNS[1::2], ids=lambda pattern: pattern.name)
def test_the_covariance_is_that_of_the_recursion(pattern):
    level, slope, response = 0.0, 0.0, []
    for week in range(3000):
        slope = pattern.damping * slope - pattern.pull * level + pattern.noise * (week == 0)
        response.append(level := level + slope)
    by_lag = [np.dot(response[lag:], response[: 3000 - lag]) for lag in range(1, 30)]
    assert pattern.covariance(30)[0, 1:] == pytest.approx(by_lag)


def test_the_posterior_agrees_with_importance_sampling():
    cases, years = np.array([1.0, 0, 2, 1, 3, 2, 6, 5]), np.full(8, 100.0)
    found, random, evidence, means = drift.learn(cases, years, 1), np.random.default_rng(1), [], []
    for pattern in found.patterns:
        mean, covariance = pattern.prior(8, 9)
        prior = random.multivariate_normal(mean, covariance + 9, 200_000) + np.log(20.5 / (years @ np.exp(mean[:8])))
        weights = np.exp(prior[:, :8] @ cases - np.exp(prior[:, :8]) @ years)
        evidence.append(pattern.weight * weights.mean())
        means.append(weights @ prior[:, 8] / weights.sum())
    assert found.weights == pytest.approx(np.array(evidence) / sum(evidence), abs=0.015)
    assert found.means[:, 8] == pytest.approx(means, abs=0.04)


def test_the_dates_are_those_of_poisson_cases_on_the_paths():
    result = cs.forecast(plan(120, max_months=40), trial([15, 15, 15, 15], people=500_000))
    expected = np.cumsum(result.projection.rate.paths, axis=0) * 499_940 * 7 / 365.25
    for week in (5, 17, 40):
        chance = result.projection.chances_by(result.elapsed + week * 7 / MONTH)[0]
        assert chance == pytest.approx(special.gammainc(60, expected[week - 1]).mean(), abs=0.004)


def test_a_rising_epidemic_brings_the_look_forward_and_always_to_the_same_day():
    data = trial([3, 8, 16, 30])
    rising, again, steady = (cs.forecast(plan(120), data, steady=steady) for steady in (False, False, True))
    assert rising.to_json() == again.to_json()
    # Were the cases to go on doubling each month, the look would come on 31 May.
    assert rising.looks[0].date.lower < datetime.date(2026, 5, 31) < rising.looks[0].date.median
    assert rising.looks[0].date.median < steady.looks[0].date.median
    assert "has been rising" in rising.summary()


def test_level_cases_teach_that_there_is_little_drift():
    few, many = (cs.forecast(plan(2 * 12 * n), trial([n] * 12)).to_dict() for n in (2, 100))
    assert drift.PATTERNS[0].weight < few["patterns"]["level"] < 0.99 < many["patterns"]["level"]


def test_an_outbreak_that_is_dying_out_may_never_bring_the_cases():
    dying = trial([5, 30, 20, 5])
    result = cs.forecast(plan(120), dying)
    assert result.never_reached > 0.025 and result.looks[0].date.upper is None
    assert "may also end for good" in result.summary()
    assert cs.forecast(plan(120), dying, season="February").never_reached < 0.01
    assert cs.forecast(plan(1400), trial([100] * 12)).never_reached < 0.001


def test_a_curve_gives_the_shape_and_the_drift_goes_round_it():
    weeks = np.arange(40)
    curve = pl.DataFrame({"date": START + (7 * weeks).astype("m8[D]"), "rate": 2 ** (weeks * 7 / 30)})
    drifting, steady = (cs.forecast(plan(120), trial([4, 8, 16, 32]), curve=curve, steady=s) for s in (False, True))
    assert drifting.looks[0].month.median == pytest.approx(steady.looks[0].month.median, abs=0.1)
    assert drifting.looks[0].month.upper > steady.looks[0].month.upper


def test_a_named_season_foresees_the_winter():
    data = trial([60, 40, 15, 6, 3, 2, 2, 3, 5])
    plain, named = (cs.forecast(plan(236), data, season=season).looks[0].date for season in (None, "January"))
    assert datetime.date(2026, 12, 1) < named.median < datetime.date(2027, 2, 20)
    assert named.upper_80 < plain.upper_80
    wave = plan(236, incidence={"seasonal": {"amplitude": "90%", "peak": 0.5}})
    assert "the plan's seasonal wave" in cs.forecast(wave, data).notes()[0]


def test_the_conclusion_says_what_widens_the_range():
    assert "may rise or fall" in cs.forecast(plan(200), trial([15] * 4)).summary()
    assert "so few further cases (2)" in cs.forecast(plan(26), trial([2] * 12)).summary()
    assert "wide" not in cs.forecast(plan(62), trial([15] * 4)).summary()
    assert "current incidence uncertain" in cs.forecast(plan(50), trial([1, 1]), steady=True).summary()
    assert "wide" not in cs.forecast(plan(200), trial([15] * 4), steady=True).summary()


def test_a_long_series_shows_the_next_analysis_and_the_final_one():
    result = cs.forecast(cs.Plan(target_ve=0.6, looks="every", cases=60), trial([15]), steady=True)
    assert result.tables()[0].data["cases"] == [16, 60]
    assert len(result.rows()) == 60


def test_a_target_is_out_of_reach_once_follow_up_is_complete():
    summary = cs.forecast(plan(99, enrolment={"follow_up_months": 1}), trial([15, 0, 0]), steady=True).summary()
    assert summary.endswith("Nobody is still at risk, so the final target of 99 cannot be reached.")


def test_the_lag_is_stated_even_when_there_is_none():
    assert "Cases are assumed to count from enrolment." in str(cs.forecast(plan(99), trial([15])).notes())
    assert "from 7 days after enrolment" in str(cs.forecast(plan(99, incidence={"lag_days": 7}), trial([15])).notes())


def test_fixed_follow_up_ends_the_cases():
    limited = plan(100, enrolment={"follow_up_months": 6})
    result = cs.forecast(limited, trial([15] * 4, people=500_000), steady=True, window_days=120)
    assert 1 - result.never_reached == pytest.approx(stats.nbinom.sf(39, 60.5, 120 / 183), abs=1e-3)
    late = cs.forecast(limited, trial([10] * 6 + [0, 5]))
    assert (late.cases, late.never_reached) == (60, 1)
    assert "5 cases after the end of the participant's follow-up" in str(late.notes())


def test_those_who_complete_follow_up_are_not_dropouts():
    data = trial([15] * 7, enrolment_days=60).with_columns(end=pl.col("enrolment_date") + datetime.timedelta(180))
    ended = pl.col("case_date").is_null() & (pl.col("end") < pl.col("cut_date"))
    data = data.with_columns(end_date=pl.when(ended).then("end")).drop("end")
    assert cs.forecast(plan(120, enrolment={"follow_up_months": 6}), data).projection.history.dropouts == 0


def test_depletion_entry_and_exit_against_every_participant():
    keys = {"enrolment": {"participants": 90_000, "follow_up_months": 4}, "incidence": {"dropout_rate": 0.3}}
    found = cs.forecast(plan(5000, **keys), trial([30], 30_000, 30), steady=True, pace=300).projection
    random, months = np.random.default_rng(1), np.array([0, 1, 2, 3, 4, 6, 9, 12.0])
    entry = (
        np.append(np.repeat(found.history.dosed, found.history.people.astype(int)), random.uniform(0, 200, 60_000))
        / MONTH
    )
    ill, _ = plain_trials.follow(random, np.maximum(entry, 0), lambda who, months: 2.0, 2.0, dropout_rate=0.3)
    ill[ill > entry + 122 / MONTH] = np.inf
    fine = np.linspace(0, 12, 601)
    risk = _risks(found.risk_set, fine, 2 * np.diff(fine)[:, None] / 12)[0]
    assert np.interp(months, fine, risk) == pytest.approx([(ill <= month).mean() for month in months], abs=0.005)


def test_each_remedy_is_the_least_that_meets_the_goal_when_its_plan_is_forecast():
    limited = plan(180, start_date="2026-01-01", enrolment={"participants": 20_000, "follow_up_months": 8})
    data, goal = trial([5, 15, 20, 20], enrolment_days=60), {"by": "2027-01-31", "probability": "60%"}
    result = cs.forecast(limited, data, **goal)
    assert result.to_dict()["goal"]["chance"] < 0.6

    def chance(changed, **options):
        return cs.forecast(changed, data, by=goal["by"], **options).to_dict()["looks"][0]["reached_by"]

    more, longer = result.remedies["participants"], result.remedies["follow-up"]
    assert more.plan.participants == 20_000 + more.more
    pace = result.projection.risk_set.pace
    assert chance(more.plan, pace=pace) == pytest.approx(0.6, abs=0.003)
    assert chance(longer.plan) > 0.597
    assert chance(limited.changed(enrolment={"follow_up_months": 7.9 + longer.more})) < 0.6
    assert result.remedies["wait"].plan is None


def test_waiting_moves_the_date_of_the_analysis(cli):
    Path("a.toml").write_text(plan(150, start_date="2026-01-01", analysis_at=8).to_toml())
    trial([15] * 4).write_csv("a.csv")
    cli("forecast a.toml a.csv --probability 70% --change wait --save-plan b.toml")
    result = cs.forecast(cs.read_plan("b.toml"), "a.csv")
    assert 0.7 <= 1 - result.never_reached < 0.71  # the date is a whole day
    assert result.projection.cases_at_end().lower_80 < 150 < result.projection.cases_at_end().median


def test_a_changed_plan_has_the_total_that_was_given():
    data, options = trial([5] * 4, 3000, 120), {"participants": 9000, "by": 2027}
    for probability in (0.1, 0.8):
        assert cs.forecast(plan(99), data, **options, probability=probability).changed_plan("wait").participants == 9000


def test_certainties_are_stated_as_such():
    assert all(cs.forecast(plan(cases), trial([15] * 4), steady=True).never_reached == 0 for cases in (61, 120))
    assert "never reached is 100%" in cs.forecast(plan(120), trial([20, 20], people=100)).summary()


def test_with_no_case_the_dates_are_said_to_tell_little():
    data = trial([1] * 4).with_columns(case_date=pl.lit(None, pl.Date))
    summary = cs.forecast(plan(120), data).summary()
    assert "With no cases yet" in summary and "expected around" not in summary


def test_a_year_means_its_last_day():
    assert cs.forecast(plan(99), trial([15]), by="2028").to_dict()["goal"]["date"] == "2028-12-31"


def test_a_changed_plan_keeps_its_regions():
    regions = cs.read_plan(cs.example("regions.toml"))
    assert resized(regions, 77_777).participants == 77_777


def test_the_back_test_on_level_incidence():
    own, steady = backtest.backtest(backtest.LEVEL, 100)
    assert own.within_95 >= 0.95
    assert own.within_80 >= 0.8
    assert own.losses.mean() <= 1.5 * steady.losses.mean()


def test_the_back_test_on_outbreaks_that_end():
    never_reached, covered = backtest.ending_outbreaks(backtest.skewed, 30)
    assert never_reached > 0.2 and covered >= 0.9


def test_the_back_test_on_epidemics_that_the_prior_has_not_seen(shared_data):
    curves = backtest.real_curves(shared_data / "epidemic_curves.csv", tuning=False)
    own, steady = backtest.backtest(curves["COVID-19"], 150)
    assert own.within_95 >= 0.9
    assert 0.72 <= own.within_80 <= 0.9
    assert own.losses.mean() <= 0.5 * steady.losses.mean()
