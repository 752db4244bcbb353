"""What `cohort` prints by default: the analysis that was asked for, and who was left out of it."""

import polars as pl
import pytest

import casesplit as cs
from casesplit.core.rounding import p_value, percent

TRIAL = cs.synthetic(6000, ve="60%", risk="10%", sites=4)
ADTTE = cs.synthetic(3000, shape="adtte", risk="10%")


def analysed(table=TRIAL, **options):
    return cs.cohort(table, vaccine="Vaccine", **options)


def screen(result):
    return " ".join(str(result).split())


def opening(ve, limits, method):
    interval = f"95% confidence interval {percent(limits.lower)} to {percent(limits.upper)}"
    return f"Vaccine efficacy is {percent(ve)} ({interval}; {method})"


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "exact method"),
        ({"method": "mid-p"}, "mid-p method"),
        ({"strata": "site"}, "exact method, stratified by site"),
        ({"method": "cox", "strata": "site", "covariates": "age"}, "Cox model, stratified by site, adjusted for age"),
        ({"method": "poisson", "strata": "site"}, "robust Poisson model, adjusted for site"),
        ({"method": "exact", "covariates": "age"}, "exact method"),
    ],
)
def test_the_conclusion_opens_with_the_primary_analysis(options, method):
    result = analysed(null="20%", **options)
    assert result.summary().startswith(opening(result.ve, result.confidence, method))
    assert f"is {p_value(result.p_value)} for the null hypothesis that VE is 20% or less" in result.summary()


def test_covariates_lead_with_the_adjusted_model():
    result = analysed(covariates="age", factors="sex")
    model = result.adjusted_cox
    assert result.summary().startswith(opening(model.ve, model, "Cox model, adjusted for age and sex"))
    assert p_value(model.p_value) in result.summary()
    assert f"Without the covariates, as in the efficacy table, VE is {percent(result.ve)}" in result.summary()


def test_the_hazard_ratio_is_shown_as_a_ratio():
    cox = (result := analysed()).cox
    assert f"Cox {1 - cox.ve:.3f} {1 - cox.upper:.3f} to {1 - cox.lower:.3f}" in screen(result)
    assert len(str(result).splitlines()) <= 32


@pytest.mark.parametrize("options", [{}, {"by": "sex", "waning": True}, {"strata": "site"}, {"method": "cox"}])
def test_a_posterior_is_shown_only_when_a_prior_is_named(options):
    result = analysed(**options)
    assert not any(word in screen(result).lower() for word in ("posterior", "credible", "prior ", "bayes"))
    assert "credible" in str(result.details())
    assert result.to_dict()["credible"]["median"] == result.credible.median
    named = analysed(prior="jeffreys", thresholds="50%", **options)
    assert named.summary().startswith(f"The posterior median VE is {percent(named.credible.median)}")
    assert "that VE exceeds 50%" in named.summary()
    assert "jeffreys" in screen(named)


def test_exclusions_are_given_by_arm():
    table = {
        "id": [1, 2, 3, 4, 5, 6, 7],
        "arm": ["Vaccine", "Vaccine", "Vaccine", "Placebo", "Placebo", "Placebo", "Other"],
        "time": [30, 30, 3, 20, 2, 4, 30],
        "event": [0, 0, 0, 1, 1, 1, 0],
        "pp": ["Y", "N", "Y", "Y", "Y", "Y", "Y"],
    }
    assert (
        "Analysed (pp): 2 participants. Excluded (vaccine v control): in another arm, 1; outside the analysis set, "
        "1 v 0; a case before counting began, 0 v 2; no time at risk, 1 v 0."
    ) in screen(analysed(table, control="Placebo", population="pp", lag=7, time_unit="days"))


def test_evidence_against_proportional_hazards_is_not_a_detail():
    waning = cs.synthetic(6000, ve="95%", late_ve="0%", risk="30%")
    assert "the estimate is an average over follow-up" in screen(analysed(waning))
    assert "proportional hazards" not in screen(analysed())


def test_naming_the_control_of_two_arms_is_enough():
    assert cs.cohort(TRIAL, control="Placebo").to_dict() == analysed().to_dict()
    three = TRIAL.with_columns(arm=pl.when(sex="F", arm="Vaccine").then(pl.lit("High")).otherwise("arm"))
    with pytest.raises(cs.InputError, match="never guessed"):
        cs.cohort(three, control="Placebo")
    with pytest.raises(cs.InputError, match="holds both arms"):
        cs.cohort(TRIAL, control="Placebo", cluster="site")


@pytest.mark.parametrize("condition", ["PPROTFL='Y'", 'PPROTFL == "Y"'])
def test_an_analysis_set_as_sas_and_r_write_it(condition):
    assert analysed(ADTTE, population=condition).disposition == analysed(ADTTE, population="PPROTFL").disposition


def test_adam_slips_are_pointed_out():
    assert "No analysis set was applied. To apply" in screen(analysed(ADTTE))
    assert "No analysis set" not in screen(analysed(ADTTE, population="PPROTFL"))
    assert "CNSR is 0 for a case" in analysed(ADTTE, event="CNSR", case="1").summary()
    assert "CNSR" not in analysed(ADTTE, event="CNSR", case="0").summary()
    with pytest.raises(cs.InputError, match="If the column is in ADSL"):
        analysed(ADTTE, by="RACE")


def test_the_time_origin_is_named():
    from_randomisation = ADTTE.with_columns(PARAM=pl.lit("Time from randomisation to first case"))
    assert "from 14 days after randomisation" in screen(analysed(from_randomisation, lag=14))
    assert analysed(TRIAL.rename({"dose_date": "DOSE2DT"}), dose="DOSE2DT").incidence.clock == "Days since dose 2"


@pytest.mark.parametrize("strata", [None, "sex"])
def test_windows_of_time_do_not_claim_the_cox_model_of_the_whole_cohort(strata):
    result = cs.cohort(cs.synthetic(6000), vaccine="Vaccine", method="cox", strata=strata, waning=True)
    overall, windows = result.tables()[0], next(table for table in result.tables() if "time window" in table.title)
    assert "hazard ratio from a Cox model" in " ".join(overall.footnotes)
    assert "the ratio of the rates" in " ".join(windows.footnotes)
    assert "Cox" not in " ".join(windows.footnotes)
