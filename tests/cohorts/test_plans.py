"""A cohort under its trial's plan, and the tables that a whole trial takes from it."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import casesplit as cs

TRIAL = cs.synthetic(6000, ve="60%", risk="8%", sites=4)
PLAN = cs.Plan(target_ve="60%", null_ve="10%", looks=[60, 120])
DATES = ["2030-04-15", "2030-06-15"]
THREE_ARMS = """id,arm,dose_date,onset_date,end_date
1,Low,2021-01-05,2021-03-01,2021-06-30
2,High,2021-01-06,2021-03-09,2021-06-30
3,Placebo,2021-01-07,2021-04-02,2021-06-30
4,Low,2021-01-08,,2021-06-30
5,High,2021-01-09,,2021-07-30
6,Placebo,2021-01-10,,2021-06-30
7,Screen failure,,,
"""


def analysed(plan=PLAN, table=TRIAL, **options):
    return cs.cohort(table, vaccine="Vaccine", plan=plan, **{"look_dates": DATES} | options)


def test_the_plan_gives_the_null_the_level_and_the_decision():
    result = analysed(PLAN.changed(alpha=0.01))
    assert (result.analysis.settings.null, result.confidence.level) == (0.1, pytest.approx(0.98))
    expected = cs.monitor(PLAN.changed(alpha=0.01), cs.cohort(TRIAL, vaccine="Vaccine").looks(DATES))
    assert result.to_dict()["monitoring"]["looks"] == expected.to_dict()["looks"]
    assert analysed(null="10%").analysis.settings.null == analysed(null=0.1).analysis.settings.null == 0.1
    for null in ("30%", 0.3):
        with pytest.raises(cs.InputError, match="null is 30%, but the plan's null_ve is 10%"):
            analysed(null=null)


def test_a_frequentist_plan_shows_one_ve_and_no_posterior_unless_asked():
    result = analysed(by="sex", waning=True)
    assert result.summary().startswith(result.monitoring.verdict())
    assert result.summary().count("Vaccine efficacy is") == 1
    assert not any(word in str(result.details()) for word in ("credible", "Bayesian", "prior "))
    assert "credible" in str(analysed(prior="jeffreys"))
    assert "credible" in analysed(PLAN.changed(success={"rule": "posterior"})).summary()


@pytest.mark.parametrize(("statistic", "model"), [("cox", "adjusted_cox"), ("poisson", "poisson")])
def test_the_protocols_model_decides_and_leads(statistic, model):
    options = {"strata": "site", "covariates": "age"}
    result = analysed(PLAN.changed(success={"rule": "spending", "statistic": statistic}), **options)
    assert result.ve == getattr(result, model).ve
    for look, date in enumerate(DATES):
        fit = getattr(cs.cohort(TRIAL, vaccine="Vaccine", cut=date, poisson=True, null="10%", **options), model)
        assert result.monitoring.estimate_at(look).ve == pytest.approx(fit.ve)
        assert result.monitoring.p_values[look] == pytest.approx(fit.p_value)


def test_one_look_needs_no_dates():
    table = pl.DataFrame(
        {"arm": np.repeat([1, 0], [1357, 1327]), "event": np.repeat([1, 0, 1, 0], [15, 1342, 29, 1298])}
    )
    plan = cs.Plan(target_ve="60%", null_ve="5%", looks=[44], success={"rule": "spending", "statistic": "poisson"})
    result = cs.cohort(table, vaccine=1, plan=plan)
    assert (result.monitoring.decision, round(result.confidence.lower, 3)) == ("success", 0.061)
    assert (
        cs.cohort(table, vaccine=1, plan=plan.changed(success={"statistic": "exact"})).monitoring.decision != "success"
    )
    with pytest.raises(cs.InputError, match="needs to know which have been done"):
        analysed(look_dates=None)


def test_harm_is_checked_at_every_case():
    first = datetime.date(2030, 1, 1)
    onsets = [first + datetime.timedelta(day) for day in (*range(20, 32), *range(60, 90))]
    table = pl.DataFrame(
        {"arm": ["Vaccine"] * 12 + ["P"] * 30 + ["Vaccine", "P"] * 500, "onset_date": onsets + [None] * 1000}
    )
    table = table.with_columns(dose_date=first, end_date=datetime.date(2030, 6, 1))
    plan = cs.Plan(target_ve="60%", looks=[54, 109, 155], harm={"false_alarm": 0.05, "min_cases": 10})
    result = analysed(plan, table, look_dates="2030-06-01")
    assert result.summary().startswith("The harm boundary is crossed")
    assert "On 2030-01-30" in result.summary()
    assert analysed(plan, table, look_dates=None, looks_taken=[(12, 30)]).monitoring.decision == "harm"
    assert cs.monitor(plan, [(12, 30)]).decision == "continue"


def test_the_exposure_ratio_at_each_case_is_that_of_a_cut_on_its_day():
    result = cs.cohort(TRIAL, vaccine="Vaccine", lag=7)
    for date, _, ratio in result.case_dates()[5::60].iter_rows():
        assert ratio == pytest.approx(result.at(date).analysis.exposure_ratio)


def test_the_plans_lag_and_follow_up():
    calendar = {"enrolment": {"participants": 6000, "months": 3, "follow_up_months": 3}}
    plan = PLAN.changed(**calendar, incidence={"control_rate": 0.08, "lag_days": 28})
    with pytest.raises(cs.InputError, match="28 days after enrolment, and no lag is given"):
        analysed(plan)
    # With a lag of 7, the table's dose comes 21 days after enrolment.
    for lag, limit in ((28, 91), (7, 70)):
        expected = cs.cohort(TRIAL, vaccine="Vaccine", lag=lag, follow_up_limit=limit).totals
        assert analysed(plan, lag=lag).totals.tolist() == expected.tolist()
    timed = cs.synthetic(6000, shape="time").rename({"days": "time", "infected": "event"})
    with pytest.raises(cs.InputError, match="time_unit="):
        analysed(plan, timed, lag=28, look_dates=None, looks_taken=[(1, 9)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"looks_taken": [(4, 900)]}, "analysis 1 had 4 v 900 cases, but the records have"),
        ({"looks_taken": [(2, 58)]}, "the first 60 cases of the records split"),
        ({"looks_taken": [(20, 40)], "cut": "2030-02-01"}, "but the records have"),
        ({"looks_taken": [(20, 40)], "plan": PLAN.changed(ratio=2)}, "the plan's ratio is 2"),
        (
            {"looks_taken": [(20, 40)], "plan": PLAN.changed(success={"rule": "spending", "statistic": "cox"})},
            "look_dates=",
        ),
    ],
)
def test_inputs_that_do_not_agree(options, message):
    table = TRIAL.with_columns(place=pl.format("{}{}", "site", "arm"))
    with pytest.raises(cs.InputError, match=message):
        analysed(table=table, **{"look_dates": None} | options)


def test_a_final_report_has_one_null():
    run = analysed().monitoring
    assert cs.final_report(run, cs.cohort(TRIAL, vaccine="Vaccine")).to_dict()["null"] == 0.1
    with pytest.raises(cs.InputError, match="the plan's null_ve"):
        cs.final_report(run, cs.cohort(TRIAL, vaccine="Vaccine", null="30%"))


def test_the_blinded_table_is_the_same_whichever_arms_are_compared(cli):
    Path("t.csv").write_text(THREE_ARMS)
    for arm in ("Low", "High"):
        assert cli(f"cohort t.csv --vaccine {arm} --control Placebo --blinded {arm}.csv").status == 0
    assert Path("Low.csv").read_text() == Path("High.csv").read_text()
    assert len(pl.read_csv("Low.csv")) == 6
    Path("t.csv").write_text(THREE_ARMS.replace("2021-07-30", ""))
    assert cli("cohort t.csv --vaccine Low --control Placebo").status == 0
    assert (
        "row 6, column 'end_date' is empty"
        in cli("cohort t.csv --vaccine Low --control Placebo --blinded b.csv").refusal
    )


def test_a_plan_shows_the_two_part_rule_only_on_request():
    table, plan = cs.synthetic(3000), cs.Plan(target_ve="70%")
    for options, shown in (({}, False), ({"min_estimate": "50%"}, True)):
        result = cs.cohort(table, vaccine="Vaccine", plan=plan, **options)
        assert ("two-part" in " ".join([str(result), *result.methods()])) == shown
