"""An endpoint's decision, estimate, futility and adjusted inference all come from its one primary analysis."""

import datetime
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import casesplit as cs
from casesplit.core.result import unwrapped
from casesplit.data.looks import read_looks
from casesplit.inference.primary import restore
from casesplit.monitoring.endpoint_monitoring import monitor_looks

START, CUT = datetime.date(2030, 1, 1), "2030-06-30"
COX = {"statistic": "cox"}


def people(*groups):
    """From (site, arm, participants, cases). Cases come on days 10 to 109. The rest are followed to the cut."""
    rows = [
        (site, arm, START, START + datetime.timedelta(10 + 37 * number % 100) if number < cases else None)
        for site, arm, size, cases in groups
        for number in range(size)
    ]
    schema = {"site": pl.String, "arm": pl.String, "dose_date": pl.Date, "onset_date": pl.Date}
    table = pl.DataFrame(rows, schema, orient="row").with_row_index("id", 1)
    return table.with_columns(end_date=datetime.date.fromisoformat(CUT))


def cut(folder, table, plan, date=CUT, **options):
    """The endpoint in closed/results.json."""
    table.write_csv(folder / "people.csv")
    cs.run(plan, cut=date, folder=folder / "looks", **{"formats": "none"} | options)
    return json.loads((folder / "looks/closed/results.json").read_text())["endpoints"][0]


def plan_for(folder, data, **keys):
    data = {"table": str(folder / "people.csv"), "vaccine": "V", **data}
    return cs.Plan(**{"null_ve": "0%", "target_ve": "60%", "data": data} | keys)


def looks(*splits, **columns):
    return {"vaccine_cases": [v for v, _ in splits], "control_cases": [c for _, c in splits], **columns}


# The same risk in both arms of each site, but most vaccinees are where there is little disease.
CONFOUNDED = people(("high", "V", 200, 20), ("high", "C", 600, 60), ("low", "V", 600, 12), ("low", "C", 200, 4))
# Half the risk in each site, but most vaccinees are where there is much disease.
MASKED = people(("high", "V", 600, 60), ("high", "C", 200, 40), ("low", "V", 200, 2), ("low", "C", 600, 12))
RULES = [
    {"rule": "spending"},
    {"rule": "posterior"},
    {"rule": "counts", "at_most": [37]},
    {"rule": "nominal", "levels": [0.025]},
    {"statistic": "wald"},
    COX,
    {"statistic": "poisson"},
]


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_strata_decide_in_run_cohort_and_monitor_alike(rule, tmp_path):
    plan = plan_for(tmp_path, {"strata": "site"}, looks=[96], success=rule)
    endpoint = cut(tmp_path, CONFOUNDED, plan)
    estimate = endpoint["estimate"]
    assert (endpoint["decision"], estimate["ve"]) == ("futility", pytest.approx(0, abs=0.01))
    assert cs.monitor(plan_for(tmp_path, {}, looks=[96], success=RULES[0]), [(32, 64)]).decision == "success"

    cohort = cs.cohort(CONFOUNDED, plan=plan, cut=CUT)
    assert vars(cohort.monitoring.estimate) == pytest.approx(estimate)
    assert (cohort.ve, cohort.p_value) == pytest.approx((estimate["ve"], estimate["p_value"]))
    from_table = cs.monitor(plan, cohort.looks(CUT))
    assert (from_table.decision, from_table.estimate.ve) == ("futility", pytest.approx(estimate["ve"]))
    with pytest.raises(cs.InputError, match="allows for strata, and row 1 has no log_ratio"):
        cs.monitor(plan, [(32, 64)])


def test_the_stratified_p_value_is_that_of_the_sum_of_binomials(tmp_path):
    estimate = cut(tmp_path, MASKED, plan_for(tmp_path, {"strata": "site"}, looks=[114], null_ve="20%"))["estimate"]
    days = (pl.coalesce("onset_date", "end_date") - pl.col("dose_date")).dt.total_days() + 1
    chances = [1.0]
    for site, cases in (("high", 100), ("low", 14)):
        vaccine, control = (MASKED.filter(site=site, arm=arm).select(days.sum()).item() for arm in "VC")
        chances = np.convolve(chances, stats.binom.pmf(range(cases + 1), cases, 1 / (1 + control / vaccine / 0.8)))
    assert (estimate["p_value"], estimate["level"]) == pytest.approx((chances[:63].sum(), 0.95))


@pytest.mark.parametrize(("rule", "decision"), [(RULES[0], "success"), ({"rule": "posterior"}, "futility")])
def test_only_a_rule_on_the_crude_split_needs_that_split_too(rule, decision, tmp_path):
    endpoint = cut(tmp_path, MASKED, plan_for(tmp_path, {"strata": "site"}, looks=[114], success=rule))
    assert (endpoint["decision"], endpoint["estimate"]["p_value"] < 0.001) == (decision, True)


@pytest.mark.parametrize("rule", [RULES[0], COX, {"statistic": "poisson"}], ids=str)
@pytest.mark.parametrize(("affected", "decision"), [(1, "futility"), (8, "success")])
def test_clusters_with_an_empty_arm_take_the_randomisation_test(rule, affected, decision, tmp_path):
    rings = [(f"ring {n}", "V" if n >= 10 else "C", 30, 16 // affected if n < affected else 0) for n in range(20)]
    endpoint = cut(tmp_path, people(*rings), plan_for(tmp_path, {"cluster": "site"}, looks=[16], success=rule))
    assert (endpoint["decision"], endpoint["estimate"]["method"]) == (decision, "randomisation test")
    assert endpoint["estimate"]["p_value"] == pytest.approx(stats.hypergeom.pmf(0, 20, affected, 10))


def test_a_table_cannot_allow_for_clusters_with_an_empty_arm(tmp_path):
    with pytest.raises(cs.InputError, match="only the randomisation test"):
        cs.monitor(plan_for(tmp_path, {"cluster": "site"}, looks=[16], success=COX), [(0, 16)])


def test_a_model_with_an_empty_arm_has_the_exact_interval_in_the_conclusion_and_both_tables(tmp_path):
    plan = plan_for(tmp_path, {}, looks=[8], success=COX, null_ve="65%", target_ve="95%")
    estimate = cut(tmp_path, people(("a", "V", 500, 0), ("a", "C", 500, 8)), plan, formats="html")["estimate"]
    assert (estimate["method"], estimate["lower"]) == ("exact", pytest.approx(cs.analyze(0, 8).confidence.lower, 0.03))
    report = next((tmp_path / "looks/closed").glob("closed-report*.html")).read_text()
    lower = f"{100 * estimate['lower']:.1f}"
    assert f"confidence interval {lower}% to 100" in report
    assert "As the vaccine arm has no case, the exact binomial test replaces the model." in report
    assert report.count(f"({lower}, 100") >= 2


def test_a_stratified_model_with_an_empty_arm_takes_the_stratified_test(tmp_path):
    table = people(("high", "V", 40, 0), ("high", "C", 360, 12), ("low", "V", 360, 0), ("low", "C", 40, 0))
    endpoint = cut(tmp_path, table, plan_for(tmp_path, {"strata": "site"}, looks=[12], success=COX))
    assert (endpoint["decision"], endpoint["estimate"]["p_value"]) == ("futility", pytest.approx(0.9**12, abs=0.01))


def test_a_poisson_model_counts_a_case_on_the_first_day(tmp_path):
    table = people(("a", "V", 500, 10), ("a", "C", 500, 90))  # each arm has a case on day 10
    plan = plan_for(tmp_path, {"lag": 10, "day_count": "elapsed"}, looks=[100], success={"statistic": "poisson"})
    endpoint = cut(tmp_path, table, plan, final=True)
    assert (endpoint["decision"], endpoint["looks"][0]["cases"]) == ("success", 100)


def test_every_split_inside_a_models_printed_boundary_succeeds():
    design = cs.design(cs.Plan(target_ve=0.6, looks=[53, 106, 151], success=COX))

    def decided(vaccine, widening=1):
        control = 53 - vaccine
        fit = {"log_ratio": [np.log(vaccine / control)], "se": [widening * np.sqrt(1 / vaccine + 1 / control)]}
        run = cs.monitor(design, looks((vaccine, control), **fit))
        assert (run.estimate.lower > 0.3) == (run.decision == "success") == (run.repeated_p_values[0] <= 0.025)
        return run.decision

    assert [decided(vaccine) for vaccine in range(1, 9)] == ["success"] * 7 + ["continue"]
    assert decided(1, widening=2) == "continue"  # such cases are not independent, so the exact test is no stand-in


FUTILITY = [
    {"rule": "conditional-power", "below": 0.2, "ve": "estimate"},
    {"rule": "conditional-power", "below": 0.2},
    {"rule": "predictive", "below": 0.1},
    {"rule": "posterior", "below": 0.2},
    {"rule": "confidence", "ve": "50%"},
    {"rule": "spending"},
    {"rule": "counts", "at_least": [42, "none"]},
]


@pytest.mark.parametrize("futility", FUTILITY, ids=lambda rule: rule["rule"])
def test_futility_follows_the_model_and_not_the_split(futility):
    design = cs.design(cs.Plan(target_ve=0.6, looks=[100, 200], success=COX, futility=futility))
    hopeless_split = cs.monitor(design, looks((50, 50), log_ratio=[-0.75], se=[0.21]))
    hopeless_model = cs.monitor(design, looks((33, 67), log_ratio=[0.0], se=[0.21]))
    assert (hopeless_split.decision, hopeless_model.decision) == ("continue", "futility")
    assert hopeless_model.conditional_power < 0.2 < hopeless_split.conditional_power
    # At a first analysis there is nothing to adjust for.
    plain = 1 - np.exp(stats.norm.interval(0.95, 0, 0.21))
    assert (hopeless_model.adjusted.upper, hopeless_model.adjusted.lower) == pytest.approx(plain)


def test_predictive_probability_by_normal_theory_meets_its_closed_form():
    plan = cs.Plan(target_ve=0.6, looks=[1000, 2000], success={**COX, "prior": "jeffreys"})
    run = cs.monitor(plan, looks((390, 610), log_ratio=[-0.45], se=[0.065]))
    z, final = (np.log(0.7) + 0.45) / 0.065, stats.norm.isf(run.nominal_alphas[1])
    assert run.predictive_final == pytest.approx(stats.norm.cdf((z - final * np.sqrt(0.5)) / np.sqrt(0.5)), abs=0.002)


@pytest.mark.parametrize("options", [{}, {"strata": "site"}, {"cluster": "site"}])
@pytest.mark.parametrize("rule", [{}, COX])
def test_a_primary_analysis_survives_json_and_its_interval_inverts_its_test(options, rule):
    table = cs.synthetic(1500, shape="clusters" if "cluster" in options else "dates", risk="15%")
    plan = cs.Plan(target_ve=0.6, looks=[50], success=rule or None)
    primary = unwrapped(cs.cohort(table, vaccine="Vaccine", plan=plan, **options)).estimation.primary
    assert restore(json.loads(json.dumps(primary.stored(), allow_nan=False))) == primary
    assert primary.p_value(primary.interval(0.98)[0]) == pytest.approx(0.01)


def test_episodes_are_decided_by_their_model_at_levels_from_normal_theory():
    table = cs.synthetic(1500, shape="episodes", risk="30%")
    plan = cs.Plan(target_ve=0.6, looks=[300, 600], success={"function": "pocock"})
    options = {"vaccine": "Vaccine", "event": "episode", "episodes": True}
    cohort = cs.cohort(table, **options)
    run = cs.cohort(table, **options, plan=plan, looks_taken=[cohort.totals[0].tolist()]).monitoring
    assert (run.estimate.method, run.estimate.ve) == ("negative binomial model", pytest.approx(cohort.ve))
    assert run.alpha == pytest.approx(0.025)


def test_late_cases_after_a_safety_review_change_nothing(tmp_path):
    """The second extract adds a sliver of vaccine person-time, and many cases."""
    plan = plan_for(tmp_path, {}, looks=[160], null_ve="30%")
    cut(tmp_path, people(("a", "V", 1000, 47), ("a", "C", 1000, 78)), plan, "2030-06-27", safety_only=True)
    confirmed = people(("a", "V", 1000, 60), ("a", "C", 1000, 100))
    after_review = cut(tmp_path, confirmed, plan)
    assert (after_review["decision"], after_review["estimate"]["level"]) == ("futility", 0.95)
    assert after_review["estimate"]["p_value"] == pytest.approx(cs.cohort(confirmed, vaccine="V").p_value)


@pytest.mark.parametrize("exposure", [0, 0.2])
@pytest.mark.parametrize("rule", ["spending", "posterior", "classical", "optimal"])
def test_no_safety_row_moves_a_boundary_and_no_level_is_above_alpha(rule, exposure):
    futility = None if rule == "optimal" else {"rule": "spending"}
    design = cs.design(cs.Plan(target_ve=0.75, looks=[30, 50, 70], success={"rule": rule}, futility=futility))
    random, cases = np.random.default_rng(1), np.array([11, 30, 31, 44, 50, 69, 70])
    safety = np.array([1, 0, 1, 1, 0, 1, 0], dtype=bool)
    for _ in range(10):
        ratios = np.exp(random.uniform(-1, 1, 7) * np.where(safety, 0.2, exposure))
        table = {"vaccine_cases": cases // 3, "control_cases": cases - cases // 3, "exposure_ratio": ratios}
        run = cs.monitor(design, table | {"safety_only": safety})
        without = cs.monitor(design, {key: values[~safety] for key, values in table.items()})
        assert [np.array(side)[~safety].tolist() for side in run.bounds.listed()] == list(without.bounds.listed())
        assert run.nominal_alphas[~safety] == pytest.approx(without.nominal_alphas, nan_ok=True)
        at_boundary = stats.binom.cdf(run.bounds.success, cases, 1 / (1 + 1 / (0.7 * ratios)))
        assert (at_boundary <= run.alpha_spent + 1e-12).all()
        assert max(run.alpha, np.nanmax(run.nominal_alphas)) <= 0.025


def test_a_row_with_no_person_time_takes_the_planned_ratio():
    time = {"vaccine_time": [None, 1735.29], "control_time": [None, 1569.87]}
    run = cs.monitor(cs.Plan(target_ve=0.6, looks=[59, 228]), looks((22, 37), (83, 145), **time))
    assert (run.ratios[0], run.estimate.ve) == (1, pytest.approx(0.482, abs=5e-4))
    assert "No person-time was given at analysis 1, so the planned 1:1 is assumed" in " ".join(run.notes())


@pytest.mark.parametrize("rule", [{"function": "pocock"}, {"function": "pocock", **COX}])
def test_a_final_analysis_that_has_lost_cases_is_tested_alone_at_the_alpha_left(rule):
    design = cs.design(cs.Plan(target_ve=0.7, looks=[60, 120], success=rule))
    rows = read_looks(looks((17, 43), (18, 43), (19, 43), log_ratio=[-0.9] * 3, se=[0.3] * 3), 1000)
    rows = replace(rows, vaccine=np.array([17, 15, 16]), marked_final=np.array([False, False, True]))
    run = monitor_looks(design, rows)
    assert (run.decisions, np.isnan(run.nominal_alphas[1])) == (["continue", "continue", "futility"], True)
    assert run.nominal_alphas[2] == pytest.approx(0.025 - run.alpha_spent[0])
    assert monitor_looks(design, rows, recorded=run.as_recorded()).to_dict()["looks"] == run.to_dict()["looks"]


def test_later_levels_of_a_model_spend_what_the_recorded_ones_left():
    rows = read_looks(looks((18, 32), (35, 65), log_ratio=[-0.6, -0.6], se=[0.3, 0.2]), 1000)
    plan = cs.Plan(target_ve=0.6, looks=[50, 100], success={**COX, "function": "pocock"})
    recorded = monitor_looks(cs.design(plan), rows).as_recorded()[:1]
    run = monitor_looks(cs.design(plan.changed(success={"function": "obrien-fleming"})), rows, recorded=recorded)
    assert run.nominal_alphas[0] == recorded[0].nominal_alpha
    neither = stats.multivariate_normal([0, 0], [[1, 0.5**0.5], [0.5**0.5, 1]]).cdf(stats.norm.isf(run.nominal_alphas))
    assert 1 - neither == pytest.approx(0.025, abs=1e-5)
