import itertools
import re
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import casesplit as cs
from casesplit.charts.export import render
from casesplit.core.options import declared
from casesplit.data.settings import SurveillanceSettings
from casesplit.safety.signals.baseline import Counts
from casesplit.safety.signals.monitor import monitor

run = cs.safety.surveillance
run_on_totals = partial(run, counts="cumulative")
WEEKLY = {"week": [1, 2, 3, 4], "cum_observed": [1, 2, 9, 10], "cum_expected": [0.8, 1.7, 2.5, 4]}


def monitored(rule, cases, sizes, ratios=None):
    return monitor(rule, Counts(np.array(cases), np.array(sizes, float), np.array(ratios or [1.0] * len(sizes))), 0.9)


def test_every_outcome_of_uneven_weeks_with_a_changing_ratio():
    """Alpha, the interval's coverage, and its agreement with the test, by enumeration."""
    rule, new, ratios = run(max_cases=18, ratio=0.5).rule, [4, 0, 7, 9], [0.5, 1, 0.8, 0.3]
    paths = np.array(list(itertools.product(*(range(n + 1) for n in new))))
    runs = [monitored(rule, path.cumsum(), np.cumsum(new), ratios) for path in paths]
    signals = np.array([own.decision == "signal" for own in runs])

    def chances(risk_ratio):
        odds = np.array(ratios) * risk_ratio
        return stats.binom.pmf(paths, new, odds / (1 + odds)).prod(axis=1)

    assert 0.02 < chances(1) @ signals == pytest.approx(runs[0].spent[-1])
    assert runs[0].spent[-1] <= 0.05
    lower, upper = np.array([own.risk_ratio[1:3] for own in runs]).T
    assert ((lower > 1) == signals).all()
    for risk_ratio in (0.3, 1, 1.7, 4, 12):
        assert max(chances(risk_ratio) @ (lower > risk_ratio), chances(risk_ratio) @ (upper < risk_ratio)) <= 0.05
    extreme = np.array([(own.last, -own.counts.cases[own.last]) for own in runs])
    for own, (look, count) in list(zip(runs, extreme, strict=True))[37::41]:
        as_extreme = (extreme[:, 0] < look) | ((extreme[:, 0] == look) & (extreme[:, 1] <= count))
        assert chances(own.risk_ratio.lower) @ as_extreme == pytest.approx(0.05)


@pytest.mark.parametrize("options", [{"max_expected": 9}, {"max_cases": 20, "historical_cases": 15, "min_cases": 3}])
def test_alpha_and_the_limits_against_simulation(options):
    rule, sizes, random = run(**options).rule, np.array([0.1, 0.5, 3, 3.2, 6, 11]), np.random.default_rng(1)
    quiet, trials = monitored(rule, [0] * 6, sizes), 400_000
    history = (random.gamma(15, size=trials) + random.random(trials) * random.exponential(size=trials)) / 15
    speed = history[:, None] if "historical_cases" in options else np.ones((trials, 1))

    def cases(risk_ratio):
        return random.poisson(np.diff(sizes, prepend=0) * risk_ratio * speed).cumsum(axis=1)

    signalled = np.maximum.accumulate(cases(1) >= quiet.bounds, axis=1).mean(axis=0)
    assert signalled == pytest.approx(quiet.spent, abs=0.0012)
    assert (quiet.decision, 0.035 < quiet.spent[-1] <= 0.05) == ("no_signal", True)
    found = monitored(rule, [0, 1, 5, 5, 19], sizes[:5]).risk_ratio
    extreme = (cases(found.lower)[:, :5] >= np.append(quiet.bounds[:4], 19)).any(axis=1)
    assert (extreme.mean(), (cases(found.upper)[:, 4] <= 19).mean()) == pytest.approx((0.05, 0.05), abs=0.0012)


@pytest.mark.parametrize("options", [{}, {"group_size": 10}, {"start": 15, "min_cases": 4}, {"rule": "optimal"}])
def test_the_designs_own_looks_spend_as_the_design_does(options):
    rule = run(max_cases=60, ratio=1, **options).rule
    found = monitored(rule, [0] * rule.bound.sizes.size, rule.bound.sizes)
    assert found.spent == pytest.approx(rule.spent, rel=1e-9)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.sampled_from([0.5, 1.0, 2.0])), min_size=2, max_size=9),
    st.sampled_from([{"max_cases": 30}, {"max_expected": 12}, {"max_cases": 25, "historical_cases": 30}]),
)
def test_a_new_row_changes_nothing_before_it(weeks, options):
    observed, other, ratio = zip(*weeks, strict=True)
    split = list(options) == ["max_cases"]
    rest = {"new_comparison": other, "exposure_ratio": ratio} if split else {"new_expected": np.add(other, 0.1)}
    table = pl.DataFrame({"new_cases": observed, **rest})
    before, after = (run(rows, **options).rows().records() for rows in (table.head(-1), table))
    assert after[:-1] == [pytest.approx(row, nan_ok=True) for row in before]


def test_the_log_likelihood_ratios():
    found = run(WEEKLY, max_expected=10).to_dict()
    assert [row["llr"] for row in found["rows"]][2] == pytest.approx(2.5 - 9 + 9 * np.log(9 / 2.5))
    assert [row["signal"] for row in found["rows"]] == [False, False, True, True]
    assert (found["decision"], found["signal_week"]) == ("signal", "3")
    found = run(WEEKLY, max_cases=40, historical_cases=20).to_dict()["rows"][2]
    assert found["llr"] == pytest.approx(20 * np.log(20 * 1.125 / 29) + 9 * np.log(9 * 1.125 / 0.125 / 29))
    own, cases, ratios = np.array([3, 5, 4]), np.array([3, 9, 6]), np.array([1, 0.5, 0.25])

    def log_likelihood(ratio):
        return stats.binom.logpmf(own, cases, ratios * ratio / (1 + ratios * ratio)).sum()

    best = optimize.minimize_scalar(lambda ratio: -log_likelihood(ratio), bounds=(1, 50))
    table = {"new_risk_cases": own, "new_comparison_cases": cases - own, "ratio": ["1:1", "1:2", "1/4"]}
    rows = run(table, max_cases=99, null_ratio=1.2).to_dict()["rows"]
    assert (rows[2]["llr"], rows[2]["risk_ratio"]) == pytest.approx((-best.fun - log_likelihood(1.2), best.x), rel=1e-4)
    assert rows[0]["llr"] == pytest.approx(3 * np.log(2.2 / 1.2))


@pytest.mark.parametrize(("observed", "expected"), [(12, 2), (9000, 3), (30_000, 25_000), (0, 40)])
def test_one_look_gives_the_plain_exact_interval(observed, expected):
    found = run({"observed": [observed], "expected": [expected], "doses": [2e6]}, max_expected=30, level=0.95).to_dict()
    limits = np.nan_to_num(stats.gamma.ppf([0.025, 0.975], [observed, observed + 1]))
    assert [found["estimate"][end] for end in ("lower", "upper")] == pytest.approx(limits / expected)
    assert list(found["excess_per_million"].values()) == pytest.approx((np.append(observed, limits) - expected) / 2)


def test_one_conservative_look_at_a_history_is_the_exact_test_of_two_counts():
    found = run({"observed": [14], "expected": [40]}, max_cases=14, historical_cases=9, conservative=True).to_dict()
    shares = np.array(stats.binomtest(14, 23).proportion_ci(0.9))
    assert [found["estimate"][end] for end in ("lower", "upper")] == pytest.approx(shares / (1 - shares) * 9 / 40)


def test_the_interval_holds_the_estimate_after_a_late_leap():
    table = {"observed": [*range(10, 510, 10), 9000], "expected": range(10, 520, 10)}
    found = run_on_totals(table, max_expected=1000).to_dict()["estimate"]
    assert 1 < found["lower"] < 1.3 < found["estimate"] < found["upper"] < 20


def test_the_repeated_interval_is_exact_at_the_looks_own_level():
    found = run_on_totals(
        {"risk_cases": [4, 12], "comparison_cases": [3, 9], "doses": [1, 1e6]}, max_cases=90, ratio=0.8
    ).to_dict()
    tail = stats.binom.sf(found["rows"][-1]["bound"] - 1, 21, 0.8 / 1.8)
    share = stats.beta.ppf([tail, 1 - tail], [12, 13], [10, 9])
    assert [found["estimate"][end] for end in ("lower", "upper")] == pytest.approx(share / (1 - share) / 0.8)
    assert found["excess_per_million"]["estimate"] == pytest.approx(12 - 9 * 0.8)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("week,new_cases,new_expected\n1,1,.8\n2,1,.9\n3,7,.8\n4,1,1.5", ""),
        ("Week,Cases,Expected\n1,1,.8\n2,1,.9\n3,7,.8\n4,1,1.5", "--counts new"),
        ("week,cases,cumulative cases,cumulative expected\n52,1,1,.8\n1,1,2,1.7\n2,7,9,2.5\n3,1,10,4", ""),
        ("week,observed,cum_observed,expected,cum_expected\n1,1,1,.8,.8\n2,1,2,.9,1.7\n3,7,9,.8,2.5\n4,1,10,1.5,4", ""),
        ("week,cases,expected\n2030-01-26,10,4\n2030-01-19,9,2.5\n2030-01-12,2,1.7\n2030-01-05,1,.8", ""),
        ("epi_week,cum_obs,cum_exp\n1,1,.8\n2,2,1.7\n3,9,2.5\n4,10,4", ""),
        ("week,total_cases,total_expected\nWeek 8,1,.8\nWeek 9,2,1.7\nWeek 10,9,2.5\nWeek 11,10,4", ""),
        ("year,month,n_cases,E\n2030,11,1,.8\n2030,12,2,1.7\n2031,1,9,2.5\n2031,2,10,4", ""),
        ("vaccine,exposed,cases,expected\nA,80,1,.8\nA,170,2,1.7\nA,250,9,2.5\nA,400,10,4", ""),
        ("run on,new_cases,new_expected\n2030-01-26,1,1.5\n2030-01-19,7,.8\n2030-01-12,1,.9\n2030-01-05,1,.8", ""),
        ("week,events,doses\n2030-W01,1,8000\n2030-W02,2,17000\n2030-W03,9,25000\n2030-W04,10,40000", "--rate 1/10000"),
    ],
)
def test_other_ways_to_write_the_same_weeks(cli, text, options):
    Path("weeks.csv").write_text(text)
    counts = "" if "cum" in text or "new" in text + options else "--counts cumulative"
    rows = cli(f"safety surveillance weeks.csv --max-expected 10 {options} {counts} --json").json["rows"]
    rows.sort(key=lambda row: row["expected"])
    for key in ("llr", "bound"):
        assert [row[key] for row in rows] == pytest.approx(list(run(WEEKLY, max_expected=10).rows().data[key]))


def test_times_give_the_ratios_and_the_expected_cases():
    cases = {"vaccine_cases": [2, 9], "control_cases": [3, 5]}
    timed = run_on_totals({**cases, "vaccine_time": [10, 20], "control_time": [10, 50]}, max_cases=50)
    assert timed.to_dict()["rows"] == run_on_totals({**cases, "ratio": [1, 0.25]}, max_cases=50).to_dict()["rows"]
    assert timed.unblinded
    history = {"max_cases": 30, "historical_cases": 20}
    timed = run_on_totals({"cases": [1, 4], "person_time": [100, 250]}, historical_time=2000, **history)
    assert (
        timed.to_dict()["rows"] == run_on_totals({"cases": [1, 4], "expected": [1, 2.5]}, **history).to_dict()["rows"]
    )


@pytest.mark.parametrize(
    "sizes",
    [
        {"risk_days": [7, 7], "comparison_days": [28, 28]},
        {"vaccine_participants": [100, 100], "control_participants": [400, 400]},
        {"vaccinees": [100, 300], "controls": [400, 1200]},
        {"vaccine_doses": [100, 300], "control_doses": [400, 1200]},
    ],
)
def test_the_sizes_of_the_two_groups_give_the_ratio(sizes):
    cases = {"risk_cases": [2, 9], "control_cases": [3, 5]}
    found, plain = (
        run_on_totals(cases | sizes, max_cases=50).to_dict(),
        run_on_totals(cases, max_cases=50, ratio="1:4").to_dict(),
    )
    assert (found["critical_value"], found["estimate"]) == (plain["critical_value"], plain["estimate"])
    assert (found["excess_per_million"] is not None) == ("vaccine_doses" in sizes)


def test_a_month_is_not_called_a_week():
    found = run_on_totals({"month": [1, 2], "observed": [1, 9], "expected": [0.8, 1.7]}, max_expected=10)
    assert "Signal at month 2" in found.summary()


@pytest.mark.parametrize(
    ("weeks", "cases", "warned"),
    [([2, 3, 9], [1, 2, 3], True), ([2, 3, 4], [1, 2, 3], False), ([2, 3, 9], [1, 1, 3], False)],
)
def test_weeks_with_no_case_that_seem_left_out(weeks, cases, warned):
    found = run_on_totals({"week": weeks, "observed": cases, "expected": np.divide(weeks, 5)}, max_expected=10)
    assert any("put them back" in note for note in found.notes()) == warned


def test_a_run_gives_the_designs_figures():
    options = {"max_cases": 30, "ratio": 1, "rule": "optimal"}
    design, found = run(**options).to_dict(), run({"cases": [3], "controls": [2]}, **options).to_dict()
    for key in ("critical_value", "alpha", "power", "expected_to_signal", "lower_bound", "maxsprt"):
        assert found[key] == design[key]


def test_several_outcomes_are_each_watched_alone(cli):
    path = cs.example("synthetic-surveillance.csv")
    result, table = run(path), pl.read_csv(path, skip_rows=2)
    found = result.to_dict()
    for own in found["outcomes"]:
        assert run(table.filter(outcome=own["outcome"])).to_dict()["outcomes"] == [own]
    assert [own["signal_date"] for own in found["outcomes"]] == ["2030-02-09", None, None]
    by_week = table.sort("week_ending", maintain_order=True)
    assert run(by_week).to_dict()["rows"][:31] == run(by_week.head(31)).to_dict()["rows"]
    assert run(by_week).to_frame()["outcome"].to_list() == by_week["outcome"].to_list()
    assert found["overall_false_alarm"] == pytest.approx({"independent": 1 - 0.95**3, "at_most": 0.15})
    assert "does not show that the vaccine caused" in result.summary()
    assert b"Myocarditis" in render(cs.plot(result), ".svg")
    assert cli(f"safety surveillance {path} --report r.html --output r.xlsx").status == 0


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("week,cases,expected\n1,3,1\n2,2,2", "", "row 3, column 'cases' is '2'; a cumulative count cannot fall"),
        ("week,cases,expected\n1,3,2\n2,4,1", "", "row 3, column 'expected'"),
        ("week,cases,expected\n1,0,0\n2,1,0", "", "row 3, column 'expected' is '0'; it adds no expected case"),
        ("week,new_cases,new_expected\n1,0,1\n2,1,0", "", "row 3, column 'new_expected'"),
        ("week,new_cases,new_expected\n1,0,1\n2,-1,1", "", "row 3"),
        ("week,new_cases,new_expected\n1,1,1\n2,1,1\nTotal,2,2", "", "a total is not a week"),
        ("week,new_cases,cases,cum_expected\n1,1,1,1\n2,1,3,2", "", "not the sum so far"),
        ("week,cases,expected\n1,1,1\n1,2,2", "", "later than the one before"),
        ("week,cases,expected\n1,1.5,1", "", "whole number"),
        ("week,cases,expected\n1,1,\n2,2,2", "", "row 2"),
        ("site,cases,expected\nA,1,1\nA,2,2\nB,3,3", "", "could be the outcome"),
        ("outcome,cases,expected\nGuillain-Barre,1,1\nGuillain Barre,2,2", "", "row 2.*punctuation"),
        ("week,cases,doses\n1,1,100", "", "--rate"),
        ("week,cases,expected,max_expected\n1,1,1,9", "", "both in"),
        ("week,cases,expected,max_expected\n1,1,1,9\n2,1,2,10", "--alpha 5%", "rows must agree"),
        ("week,cases,expected\n1,1,1", "--max-cases 20", "--max-expected"),
        ("week,cases,controls,cumulative exposure ratio\n1,1,1,2", "--max-cases 20", "the ratio so far"),
        ("week,cases,expected,doses\n1,1,1,100\n2,2,3,200\n3,2,6,300", "", "running sum of 'doses'"),
        ("week,new_cases,new_expected\n2030-W02,1,1\n2030-W01,1,1", "", "row 3.*later than the one before"),
        ("week,cases,expected,alpha\n1,1,1,0.01", "", "'alpha' could be a setting"),
        ("week,total,expected\n1,1000,1", "", "no column observed"),
        ("week,cases,controls,ratio\n1,1,1,1\n2,2,2,", "--max-cases 20", "row 3, column 'ratio'"),
        ("week,cases,controls\n1,1,1\n2,2,2000000", "--max-cases 20 --ratio 1", "limit is 1,000,000"),
    ],
)
def test_refusals(cli, text, options, message):
    Path("weeks.csv").write_text(text)
    line = f"safety surveillance weeks.csv --counts cumulative {options or '--max-expected 10'}"
    assert re.search(message, cli(line).refusal)


@pytest.mark.parametrize(
    "text",
    [
        "week,observed,expected\n1,1,0.3\n2,2,0.5\n3,2,0.7\n4,3,0.9",
        "week,new_cases,expected\n1,1,0.3\n2,2,0.5\n3,2,0.7\n4,3,0.9",
        "week,total cases,cumulative expected\n1,1,0.3\n2,2,0.8\n3,2,1.5\n4,3,2.4",
    ],
)
def test_weekly_counts_that_rise_are_not_taken_for_totals(cli, text):
    Path("weeks.csv").write_text(text)
    line = "safety surveillance weeks.csv --max-expected 20"
    assert "--counts cumulative or --counts new" in cli(line).refusal
    found = cli(f"{line} --counts new --json").json
    assert (found["decision"], found["signal_week"], found["observed"]) == ("signal", "3", 5)


WINDOWS = {"risk_cases": [3, 8, 14, 20], "control_cases": [4, 9, 15, 21]}


@pytest.mark.parametrize(("heading", "value", "role"), [("z", 3, "inverse_ratio"), ("p", 0.25, "risk_share")])
def test_the_advice_on_sequentials_columns_leads_to_the_signal(heading, value, role):
    table, advice = WINDOWS | {heading: [value] * 4}, re.escape(f"say Source(columns={{'{role}': '{heading}'}})")
    for source, ratio in ((table, None), (table, 3), (cs.Source(table, {"ratio": heading}), None)):
        with pytest.raises(cs.InputError, match=advice):
            run_on_totals(source, max_cases=80, ratio=ratio)
    for source, ratio in ((cs.Source(table, {role: heading}), None), (table, "1:3")):
        found = run_on_totals(source, max_cases=80, ratio=ratio).to_dict()
        assert (found["signal_look"], found["estimate"]["estimate"]) == (3, pytest.approx(2.8))


@pytest.mark.parametrize(
    ("columns", "ratio", "message"),
    [
        ({}, None, "gives no ratio"),
        ({"controls_per_case": [3] * 4}, None, "gives no ratio.*reciprocal"),
        ({"vaccinees": [10, 20, 30, 40]}, None, "gives no ratio"),
        ({"ratio": [0.8, 0.9, 0.9, 1.0]}, None, "could be the risk ratio"),
        ({"Ratio": [2.25, 2.67, 2.8, 2.86]}, "1:3", "could be the risk ratio"),
        ({"ratio": [2.3, 3.0, 3.0, 3.0]}, None, "could be the risk ratio"),  # each week's own
        ({"ratio": [None, 2.7, 2.8, 2.9]}, None, "could be the risk ratio"),
        ({"exposure_ratio": [3] * 4}, "1:3", "gives a ratio of 3, but ratio= is 0.3333"),
        ({"ratio": [3] * 4, "risk_days": [7] * 4, "comparison_days": [21] * 4}, None, "is not 'risk_days' over"),
    ],
)
def test_a_ratio_is_never_assumed_or_taken_from_a_doubtful_column(columns, ratio, message):
    with pytest.raises(cs.InputError, match=message):
        run_on_totals(WINDOWS | columns, max_cases=80, ratio=ratio)


def test_a_few_rows_cannot_show_that_a_ratio_above_one_is_no_risk_ratio():
    def decided(ratios, **options):
        table = {"cases": [9, 16], "controls": [3, 4], "ratio": ratios}
        return run_on_totals({key: values[: len(ratios)] for key, values in table.items()}, max_cases=80, **options)

    for ratios in ([9], [7.5, 8.4], [None, 12]):
        with pytest.raises(cs.InputError, match="could be the risk ratio"):
            decided(ratios)
    assert [decided(ratios).design.rule.baseline.ratio for ratios in ([0.5], [2, 2], ["2:1"])] == [0.5, 2, 2]
    nothing_yet = {"new_cases": [0], "new_controls": [0], "ratio": [None]}
    assert "own ratio" not in run(nothing_yet, max_cases=80, ratio="1:3").summary()
    assert decided([2], ratio=2).design.rule.baseline.ratio == 2


def test_every_conclusion_states_the_design():
    options = {"max_cases": 80, "ratio": "1:3", "alpha": "1%", "min_cases": 3, "null_ratio": 1.1, "start": 5}
    settings = (
        "The design is the MaxSPRT against a comparison window, with a ratio of risk time to comparison time of 1:3. "
        "It tests a null risk ratio of 1.1 at a one-sided alpha of 0.01, after every case, from 5 cases on"
    )
    several = {"outcome": ["A", "A", "B", "B"], **WINDOWS}
    for result in (run(**options), run_on_totals(WINDOWS, **options), run_on_totals(several, **options)):
        assert settings in result.summary()
        assert "up to 80 cases" in result.summary()
        assert "A signal needs at least 3 cases after vaccination." in result.summary()
    assert "Read as totals so far: 'risk_cases', 'control_cases'." in result.summary()
    changing = run_on_totals(WINDOWS | {"ratio": [0.5, 0.25, 0.5, 0.25]}, **options)
    assert "the row's own ratio, from 'ratio': 0.25 to 0.5." in changing.summary()
    assert "up to 8 to 100 expected cases" in run(cs.example("synthetic-surveillance.csv")).summary()


PLAN = '[study]\ntitle = "Myocarditis"\n[surveillance]\nmax_cases = 80\nratio = "1:3"\ncounts = "cumulative"\n'


def test_the_plan_holds_the_design_and_how_to_read_the_table(cli):
    Path("plan.toml").write_text(PLAN + 'at = [2, 4]\ncolumns = { observed = "early" }\nignore = "z"')
    Path("weeks.csv").write_text("early,late,z\n3,4,1\n8,9,2\n14,15,3\n20,21,4")
    found = cli("safety surveillance weeks.csv --plan plan.toml --column comparison=late --json").json
    assert found["rows"] == run_on_totals(WINDOWS, max_cases=80, ratio="1:3").to_dict()["rows"]
    assert "use it with safety surveillance" in cli("design plan.toml").refusal
    same = run(plan="plan.toml", ratio=1 / 3, alpha="5%", at=3)
    assert same.to_dict() == run(max_cases=80, ratio="1:3", at=3).to_dict()
    assert cs.Plan(**tomllib.loads(cs.read_plan("plan.toml").to_toml())) == cs.read_plan("plan.toml")


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        (PLAN, "--ratio 1", "--ratio 1 would change the design.*has ratio = '1:3'"),
        (PLAN, "--counts new", "has counts = 'cumulative'"),
        (PLAN, "--alpha 10%", "does not set alpha"),
        (PLAN, "--power 50%", "does not set power"),
        (PLAN + "alpha = 5", "", r"\[surveillance\]: alpha is 5"),
        (PLAN + "min_case = 3", "", "did you mean min_cases"),
        ("alpha = 0.01\n" + PLAN, "", "alpha is at its top"),
        ('target_ve = "60%"', "", r"has no \[surveillance\]"),
        (PLAN.replace('ratio = "1:3"', ""), "", 'say surveillance.ratio = "1:1"'),
    ],
)
def test_nothing_changes_the_plans_design_unseen(cli, plan, options, message):
    Path("plan.toml").write_text(plan)
    pl.DataFrame(WINDOWS).write_csv("weeks.csv")
    assert re.search(message, cli(f"safety surveillance weeks.csv --plan plan.toml {options}").refusal)


def test_every_keyword_is_a_key_of_the_plan():
    assert declared(run).keys() - declared(SurveillanceSettings).keys() == {"table", "plan"}
