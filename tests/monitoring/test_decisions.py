"""Tables of looks as trials really have them: early, late, for safety, held back, or decided by a model."""

import datetime
import json

import numpy as np
import pytest
import slow
from scipy import stats

import casesplit as cs
from casesplit.data.looks import read_looks
from casesplit.designs.solve import thawed
from casesplit.monitoring.endpoint_monitoring import monitor_looks
from casesplit.monitoring.harm import CaseRecord

BETA = {"rule": "spending", "function": "hsd", "parameter": -2}
NORMAL = {"calculation": "normal"}
THREE = cs.design(cs.Plan(target_ve=0.6, looks=[50, 100, 160], futility=BETA))
TWO = cs.design(cs.Plan(target_ve=0.6, looks=[80, 164], harm={"tail": 0.01}))
PFIZER = cs.design(cs.read_plan(cs.example("pfizer.toml")))
MONTHLY = [(3, 7), (6, 14), (10, 20), (13, 27), (16, 34), (19, 41), (22, 48), (26, 54), (29, 61), (32, 68), (35, 75)]
MONTHLY += [(38, 82), (54, 111)]


def table(*splits, **columns):
    return {"vaccine_cases": [v for v, _ in splits], "control_cases": [c for _, c in splits], **columns}


def column(run, key):
    return [look[key] for look in run.to_dict()["looks"]]


@pytest.mark.parametrize(("split", "power"), [((37, 62), 0.4037), ((38, 61), 0.2975)])
def test_a_look_taken_early_replaces_its_planned_look(split, power):
    run = cs.monitor(THREE, [(18, 32), split])
    assert run.bounds.cases.tolist() == [50, 99, 160]
    assert run.conditional_power == pytest.approx(power, abs=5e-5)


@pytest.mark.parametrize(
    ("said", "cases", "stands_for"),
    [(None, [70, 100, 160], 1), (2, [70, 160], 2), ("extra", [70, 100, 160], None), (3, [70], 3)],
)
def test_planned_look_overrides_the_nearest(said, cases, stands_for):
    run = cs.monitor(THREE, table((22, 48), planned_look=[said]))
    assert (run.bounds.cases.tolist(), column(run, "planned_look")) == (cases, [stands_for])


@pytest.mark.parametrize(
    ("said", "words"), [([1, 4], "last analysis is number 3"), ([2, 1], "after a row that gives 2")]
)
def test_a_planned_look_that_cannot_be(said, words):
    with pytest.raises(cs.InputError, match=words):
        cs.monitor(THREE, table((18, 32), (35, 62), planned_look=said))


def test_a_look_near_the_total_is_told_how_to_be_final():
    assert "write yes in a column named final" in " ".join(cs.monitor(THREE, table((53, 103))).notes())
    assert "If this analysis is the final one, add final=True." in cs.monitor(THREE, 53, 103).notes()
    for looks in ([(35, 65)], table((53, 103), final=["yes"]), table((53, 103), planned_look=["extra"])):
        assert "is the final one" not in " ".join(cs.monitor(THREE, looks).notes())


def test_a_row_for_safety_neither_ends_the_trial_nor_wins_it():
    run = cs.monitor(TWO, table((28, 52), (55, 109), (55, 120), safety_only=["no", "yes", "no"]))
    assert run.decisions == ["continue", "continue", "success"]
    for final in ("no", "yes"):
        run = cs.monitor(PFIZER, table((11, 24), (53, 112), safety_only=["no", "yes"], final=["no", final]))
        assert (run.decision, run.ended, column(run, "success")[1]) == ("continue", False, None)


def test_stated_thresholds_hold_alpha_unless_as_written():
    held, written = (cs.monitor(PFIZER.plan.changed(as_written=flag), MONTHLY) for flag in (False, True))
    assert (held.decision, written.decision) == ("futility", "success")
    assert held.bounds.success[:-1].tolist() == written.bounds.success[:-1].tolist()
    assert slow.alpha(held.bounds, 7 / 17) <= 0.025 < slow.alpha(written.bounds, 7 / 17)
    assert "at analysis 13 is stricter" in " ".join(held.notes())
    assert "type I error is 0.034" in written.summary()


def test_a_calibrated_threshold_is_recalibrated_and_leaves_alpha_for_the_last_look():
    plan = PFIZER.plan.changed(success={"interim": None, "final": None}, futility=None)
    held, written = (cs.monitor(plan.changed(as_written=flag), MONTHLY) for flag in (False, True))
    assert held.alpha <= 0.025 < written.alpha
    assert (held.bounds.success < written.bounds.success)[:-1].any()
    assert held.bounds.success[-1] >= written.bounds.success[-1] - 2


def test_counts_as_written_apply_only_at_the_cases_that_they_are_stated_for():
    rules = {"success": {"rule": "counts", "at_most": [6, 53]}, "futility": {"rule": "counts", "at_least": [15, 54]}}
    plan = cs.Plan(target_ve=0.6, looks=[32, 164], as_written=True, **rules)
    time = {"vaccine_time": [97, 970], "control_time": [100, 1000]}
    assert cs.monitor(plan, table((9, 23), (53, 111), **time)).bounds.listed() == ([6, 53], [15, 54])
    early = cs.monitor(plan, [(5, 20)])
    assert (early.decision, early.bounds.listed()) == ("continue", ([None, 6, 53], [None, 15, 54]))
    assert "the 32 cases that its boundary is stated for" in early.summary()
    short_final = cs.monitor(plan, table((9, 23), (53, 102), final=["no", "yes"]))
    assert (short_final.decision, short_final.alpha_exceeded) == ("futility", False)


def test_the_stage_wise_interval_covers_whether_or_not_futility_is_obeyed():
    rules = {"success": {"rule": "posterior", "interim": 0.995, "final": 0.98}}
    design = cs.design(
        cs.Plan(target_ve=0.8, looks=[12, 24, 36], futility={"rule": "predictive", "below": 0.1}, **rules)
    )
    bounds, limits = design.bounds, {}
    for look, cases in enumerate(bounds.cases):
        # The limits depend only on where the trial ends, so any path to there will do.
        for vaccine in range(bounds.success[:look].max(initial=-1) + 1, cases + 1):
            if not bounds.success[look] < vaccine < bounds.futility[look]:
                path = [(min(vaccine, n), n - min(vaccine, n)) for n in bounds.cases[: look + 1].tolist()]
                limits[look, vaccine] = cs.monitor(design, path).adjusted
    for futility in (bounds.futility, bounds.without_futility().futility):
        ends = [end for end in limits if not bounds.success[end[0]] < end[1] < futility[end[0]]]
        lower, upper = np.array([(limits[end].lower, limits[end].upper) for end in ends]).T
        for ve in np.linspace(-1, 0.98, 100):
            reach = list(slow.outcomes(bounds.cases, bounds.success, futility, slow.share(ve)))
            chances = np.array([reach[look][vaccine] for look, vaccine in ends])
            assert chances.sum() == pytest.approx(1)
            assert max(chances @ (lower > ve), chances @ (upper < ve)) <= 0.025


def test_a_success_on_the_bound_has_a_limit_above_the_null_and_its_level():
    run = cs.monitor(cs.Plan(target_ve=0.6, looks=[53, 106, 151]), [(14, 39), (30, 76)])
    assert run.bounds.success[1] == 30
    assert "VE is estimated at 60.5% (alpha-adjusted 99.16% confidence interval 30.1% to 78.7%)" in run.summary()


def test_a_spending_time_apart_from_the_cases():
    plan = cs.Plan(target_ve=0.7, ratio=3, looks=[30, 47, 68], success={"function": "hsd", "parameter": -3})
    run = cs.monitor(plan, table((12, 8), (23, 22), spending_time=[0.5, 0.9]))
    assert (column(run, "success"), run.decision) == ([7, 23], "success")
    stated = cs.monitor(plan.changed(success={"spending_time": [0.5, 0.9, 1]}), [(12, 8), (23, 22)])
    assert column(stated, "success") == [7, 23]
    assert not cs.monitor(plan, table((45, 30), spending_time=[0.6])).ended


def test_repeated_p_values():
    plan = cs.Plan(target_ve=0.7, looks=[24, 48, 72])
    first, second = cs.monitor(plan, [(6, 20), (10, 42)]).repeated_p_values
    assert (first, second) == (pytest.approx(0.2253, abs=5e-5), pytest.approx(0.00388, abs=5e-6))
    for alpha, decision in ((second * 1.001, "success"), (second * 0.999, "continue")):
        assert cs.monitor(plan.changed(alpha=alpha), [(6, 20), (10, 42)]).decision == decision
    for vaccine in (5, 25, 45):
        alone = cs.monitor(plan.changed(looks=[60]), [(vaccine, 60 - vaccine)]).repeated_p_values
        assert alone == pytest.approx([stats.binom.cdf(vaccine, 60, 7 / 17)], rel=1e-9)


@pytest.mark.parametrize(("as_written", "last", "level"), [(True, 0.020872, "95.83%"), (False, 0.016198, "96.76%")])
def test_normal_levels_at_late_and_overrun_looks(as_written, last, level):
    plan = cs.Plan(target_ve=0.6, looks=[56, 111, 160], success=NORMAL, as_written=as_written)
    time = {"vaccine_time": [500, 1000, 1735.29], "control_time": [480, 920, 1569.87]}
    run = cs.monitor(plan, table((25, 34), (55, 79), (83, 145), **time))
    assert column(run, "nominal_alpha") == pytest.approx([0.000223, 0.014240, last], abs=5e-7)
    assert f"VE is estimated at 48.2% (alpha-adjusted {level} confidence interval" in run.summary()


def test_walds_test_crosses_where_the_exact_one_does_not():
    plan = cs.Plan(target_ve=0.6, looks=[53, 106, 151], success=NORMAL)
    assert cs.monitor(plan, [(30, 65)]).nominal_alphas[0] == pytest.approx(0.004716, abs=5e-7)
    exact, wald = (cs.monitor(plan.changed(success={"statistic": s}), [(15, 38), (31, 75)]) for s in ("exact", "wald"))
    assert (exact.decision, wald.decision) == ("continue", "success")
    assert "is 0.02782, which exceeds the plan's alpha of 0.025" in wald.summary()
    assert wald.repeated.lower[1] == pytest.approx(
        1 - 31 / 75 * np.exp(stats.norm.isf(0.007415) * np.sqrt(1 / 31 + 1 / 75)), abs=1e-5
    )
    for best in ((0, 53), (1, 52)):
        run = cs.monitor(wald.design, [best])
        assert (run.decision, run.repeated.methods, run.repeated.lower[0] > 0.3) == ("success", ["exact"], True)


def test_a_model_decides_whatever_the_split_says():
    plan = cs.Plan(target_ve=0.6, looks=[151], success={"statistic": "cox"})
    edge = np.log(0.7) - stats.norm.isf(0.025) * 0.17
    for split, log_ratio, decision in (((55, 96), edge - 1e-4, "success"), ((45, 106), edge + 1e-4, "futility")):
        run = cs.monitor(plan, table(split, log_ratio=[log_ratio], se=[0.17]))
        assert (run.decision, run.repeated.lower[0] > 0.3) == (decision, decision == "success")
        assert run.repeated_p_values[0] == pytest.approx(0.025, abs=1e-4)
    assert cs.monitor(plan, [(0, 151)]).decision == "success"
    with pytest.raises(cs.InputError, match="row 1 has no log_ratio"):
        cs.monitor(plan, [(45, 106)])
    with pytest.raises(cs.InputError, match=r"its cases give 0\.857"):
        cs.monitor(plan, table((106, 45), log_ratio=[-0.857], se=[0.17]))


def test_stated_levels_of_a_model_give_way_to_extra_looks_by_normal_theory():
    plan = cs.Plan(
        target_ve=0.6, looks=[80, 160], success={"rule": "classical", "function": "pocock", "statistic": "wald"}
    )
    levels = cs.monitor(plan, [(25, 35), (35, 45), (60, 100)]).nominal_alphas
    cases = np.array([60, 80, 160])
    correlation = np.sqrt(np.minimum.outer(cases, cases) / np.maximum.outer(cases, cases))
    assert levels[:2] == pytest.approx([0.014693] * 2, abs=1e-6)
    assert 1 - stats.multivariate_normal.cdf(stats.norm.isf(levels), cov=correlation) == pytest.approx(0.025, abs=5e-5)


def test_a_look_that_is_held_back_spends_nothing():
    plan = THREE.plan.changed(conditions={"follow_up_months": 2, "date": "2021-02-01"}, min_cases=40)
    more = {"median_follow_up": [2, 1.5, 2, 2], "date": ["2021-02-01", "2021-02-02", "2021-02-03", "2021-02-04"]}
    run = cs.monitor(plan, table((2, 30), (5, 45), (9, 71), (10, 90), conditions_met=["yes", "yes", "no", ""], **more))
    assert run.decisions == ["continue", "continue", "continue", "success"]
    assert run.alpha == pytest.approx(cs.monitor(THREE, [(10, 90)]).alpha)
    late = cs.monitor(plan, table((20, 150), median_follow_up=[1], date=["2021-01-01"]))
    assert "requires a median follow-up of 2 months and a data cut on or after 2021-02-01" in late.summary()
    with pytest.raises(cs.InputError, match="give median_follow_up"):
        cs.monitor(plan, [(5, 45)])


def test_margins_are_tested_in_order():
    plan = cs.Plan(target_ve=0.3, null_ve="9.1%", margins=["RR 1.5", "RR 1", "20%"], looks=[529])
    run = cs.monitor(plan, table((228, 301), vaccine_time=[15991], control_time=[15998]))
    assert [(margin.null_ve, margin.decision) for margin in run.margins] == [
        (-0.5, "success"),
        (0, "success"),
        (0.091, "success"),
        (0.2, "not shown"),
    ]
    assert "exceed -50%, 0% and 9.1%, but not 20%" in run.summary()
    lost = cs.monitor(plan, [(270, 259)])
    assert [margin.decision for margin in lost.margins] == ["success", "not shown", "not tested", "not tested"]
    assert max(margin.alpha for margin in lost.margins) <= 0.025


def test_an_analysis_at_a_date_takes_whatever_cases_came():
    plan = cs.Plan(target_ve=0.6, analysis_at=datetime.date(2021, 6, 30), start_date="2021-01-01")
    assert cs.monitor(plan, [(10, 50)]).decided_at_final
    run = cs.monitor(plan, table((70, 100), (80, 120), date=["2021-06-29", "2021-06-30"], safety_only=["yes", "no"]))
    assert (run.decisions, run.bounds.success[-1]) == (["continue", "futility"], 68)
    assert not cs.monitor(plan, table((70, 100), date=["2021-06-29"])).ended
    with pytest.raises(cs.InputError, match="2 rows that could be it"):
        cs.monitor(plan, [(5, 9), (10, 50)])


def test_harm_between_looks_is_seen_only_in_the_record_of_cases():
    days = np.datetime64("2030-01-01") + np.arange(60).astype("timedelta64[D]")
    record = CaseRecord(days, np.arange(60) < 12, np.ones(60))
    looks = table((12, 48), date=["2030-06-01"])
    assert "checked only at 60 cases" in " ".join(cs.monitor(TWO, looks).notes())
    run = cs.monitor(TWO, looks, cases=record)
    assert run.summary().startswith("The harm boundary is crossed, so the plan calls for the trial to stop.")
    assert "On 2030-01-07, the cases monitored for harm split 7 vaccine to 0 control" in run.summary()
    assert run.to_dict()["harm"]["signal"]["date"] == "2030-01-07"
    one_day = CaseRecord(np.repeat(days[0], 60), record.vaccine, record.ratios)
    assert cs.monitor(TWO, looks, cases=one_day).decision != "harm"


def test_a_harm_bound_on_other_cases_never_reads_the_primary_ones():
    run = cs.monitor(TWO.plan.changed(harm={"watches": "other"}), [(12, 0)])
    assert (run.decision, "Harm was not checked" in run.summary()) == ("continue", True)


@pytest.mark.parametrize("success", [{}, NORMAL, {"rule": "posterior"}, {"rule": "classical"}])
def test_at_another_alpha_the_bounds_are_those_of_a_plan_with_it(success):
    design = cs.design(cs.Plan(target_ve=0.6, looks=[50, 100, 160], alpha=0.0125, success=success))
    restored = thawed(design.plan, json.loads(json.dumps(design.frozen())))
    for alpha in (0.005, 0.025):
        other = cs.design(design.plan.changed(alpha=alpha))
        assert restored.bounds_at(alpha).success.tolist() == other.bounds.success.tolist()
        run = cs.monitor(restored, [(18, 32), (33, 70)]).at_alpha(alpha)
        assert run.bounds.success.tolist() == cs.monitor(other, [(18, 32), (33, 70)]).bounds.success.tolist()


def test_a_stated_rule_takes_no_more_alpha_and_keeps_within_less():
    assert PFIZER.bounds_at(0.05).success.tolist() == PFIZER.bounds_at(0.022).success.tolist() == [6, 15, 25, 35, 53]
    assert 0.005 < slow.alpha(PFIZER.bounds_at(0.01), 7 / 17) <= 0.01


def test_bounds_on_record_stay_when_the_plan_is_amended():
    looks = read_looks(table((18, 32), (35, 65)), 1000)
    recorded = monitor_looks(THREE, looks).as_recorded()[:1]
    run = monitor_looks(cs.design(THREE.plan.changed(success={"function": "pocock"})), looks, recorded=recorded)
    assert run.bounds.success[0] == THREE.bounds.success[0]
    assert run.bounds.success[1] > THREE.bounds.success[1]
    assert run.alpha <= 0.025


def test_a_harm_bound_that_can_never_signal_says_so():
    never = cs.design(TWO.plan.changed(harm={"max_cases": 5}))
    assert "cannot be crossed" in never.summary()
    assert "cannot be crossed" in cs.monitor(never, [(5, 0)]).summary()
    assert "cannot be crossed" not in TWO.summary()


def test_a_look_with_no_case_has_no_estimate_to_be_futile_by():
    plan = THREE.plan.changed(futility={"rule": "conditional-power", "below": 0.2, "ve": "estimate"})
    assert cs.monitor(plan, [(0, 0)]).decision == "continue"
