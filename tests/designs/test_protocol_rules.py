"""The rules that real protocols state, against their published figures and their definitions."""

from dataclasses import replace

import numpy as np
import pytest
import slow
from scipy import integrate, stats

import casesplit as cs
from casesplit.data.looks import read_looks
from casesplit.monitoring.endpoint_monitoring import monitor_looks

NORMAL = {"calculation": "normal"}
HARM = {"tail": 0.05}
SOLIDARITY = {"count": "control", "looks": [40, 70, 100], "success": {"rule": "counts", "at_most": [10, 30, 50]}}


def design(**keys):
    return cs.design(cs.Plan(**{"target_ve": 0.6, **keys}))


def test_cove():
    found = design(looks=[53, 106, 151], success=NORMAL)
    assert found.bounds.success.tolist() == [9, 30, 49]
    assert (found.nominal_alphas[1], found.alpha) == (
        pytest.approx(0.007415, abs=5e-7),
        pytest.approx(0.0183, abs=5e-5),
    )
    assert (found.sizes.asymptotic, found.sizes.exact) == (151, 155)
    assert found.sizes.schoenfeld == pytest.approx(136.1, abs=0.05)
    by_model = design(looks=3, timing=[0.35, 0.7, 1], cases=100, success={"statistic": "cox"})
    assert by_model.nominal_alphas == pytest.approx([0.000151, 0.007332, 0.022740], abs=5e-7)
    assert "type I error of 0.025 for" in by_model.summary()
    assert "are approximated by the Wald test on the case split" in " ".join(by_model.notes())


def test_ensemble():
    found = design(looks="every", min_cases=20, cases=154, success={"rule": "sprt"})
    line = np.floor(0.3469452 * np.arange(20, 154) - 6.4035344)
    assert found.bounds.success.tolist() == [*line, 49]
    assert (found.alpha, found.power) == (pytest.approx(0.023976, abs=5e-7), pytest.approx(0.8622, abs=5e-5))
    solved = cs.design(found.plan.changed(cases=None))
    assert (solved.meets_alpha, solved.meets_power) == (True, True)
    assert not cs.design(found.plan.changed(cases=solved.total - 1)).meets_power


@pytest.mark.parametrize(
    ("keys", "z"),
    [
        # Jennison and Turnbull's constants for five equal steps at a two-sided 5%.
        ({"function": "pocock"}, np.full(5, 2.413)),
        ({"function": "obrien-fleming"}, 2.040 * (np.arange(1, 6) / 5) ** -0.5),
        ({"function": "wang-tsiatis", "parameter": 0.25}, 2.136 * (np.arange(1, 6) / 5) ** -0.25),
        ({"function": "haybittle-peto"}, [3, 3, 3, 3, 1.990]),
    ],
)
def test_classical_bounds(keys, z):
    found = design(looks=5, cases=200, success={"rule": "classical", **keys})
    assert stats.norm.isf(found.nominal_alphas) == pytest.approx(z, rel=3e-4)


@pytest.mark.parametrize("ratio", [0.5, 1, 3])
@pytest.mark.parametrize("statistic", ["exact", "wald"])
def test_a_bound_is_the_last_count_whose_p_value_is_below_the_level(statistic, ratio):
    levels, looks = [0.0001, 0.002, 0.01, 0.02], [12, 40, 90, 400]
    found = design(looks=looks, ratio=ratio, success={"rule": "nominal", "levels": levels, "statistic": statistic})
    for cases, level, bound in zip(looks, levels, found.bounds.success, strict=True):
        counts = np.arange(cases)
        p = stats.binom.cdf(counts, cases, slow.share(0.3, ratio))
        if statistic == "wald":
            v, c = counts[1:], cases - counts[1:]
            p[1:] = stats.norm.cdf(np.log(v / c / ratio / 0.7) / np.sqrt(1 / v + 1 / c))
        assert bound == counts[p < level].max(initial=-1)
    assert found.nominal_alphas.tolist() == levels


def test_stated_spending_is_kept_to():
    found = design(looks=[50, 100, 160], success={"function": "given", "spent": [0.001, 0.01, 0.025]})
    for look, allowed in enumerate([0.001, 0.01, 0.025]):
        eased = found.bounds.copy()
        eased.success[look] += 1
        assert found.alpha_spent[look] <= allowed < slow.stops(eased, 7 / 17, futility=False)[0, : look + 1].sum()


def test_a_stated_rule_that_misses_alpha_stands_and_says_so():
    found = design(looks=4, success={"rule": "nominal", "levels": [0.025] * 4})
    assert (found.meets_power, "exceeds the plan's alpha" in found.summary()) == (True, True)


def test_interims_for_futility_alone():
    found = design(looks=3, success={"at": 3}, futility={"rule": "spending", "function": "hsd", "parameter": -2})
    assert (found.total <= 157, found.meets_power, found.bounds.listed()[0][:2]) == (True, True, [None, None])
    assert [look["nominal_alpha"] for look in found.to_dict()["looks"]] == [None, None, 0.025]


def test_a_least_number_of_cases_takes_the_bounds_off_earlier_looks():
    found = design(looks=[30, 60, 120], min_cases=50, futility={"rule": "predictive", "below": 0.1})
    assert [side[0] for side in found.bounds.listed()] == [None, None]
    assert found.bounds.success[1:].tolist() == design(looks=[60, 120]).bounds.success.tolist()


@pytest.mark.parametrize("count", ["all", "control"])
@pytest.mark.parametrize("rule", ["confidence", "posterior", "conditional-power", "predictive"])
def test_futility_with_a_threshold_for_each_look(rule, count):
    own = {"confidence": {"ve": 0.5, "level": [0.99, 0.9]}, "posterior": {"ve": 0.5, "below": [0.01, 0.2]}}
    futility = {"rule": rule, "at": [1, 3], **own.get(rule, {"below": [0.01, 0.2]})}
    bounds = design(looks=[30, 50, 70, 120], count=count, futility=futility, success={"prior": "uniform"}).bounds
    assert bounds.listed()[1][1] is None
    for look, below, tail in ((0, 0.01, 0.005), (2, 0.2, 0.05)):
        vaccine, left = bounds.futility[look] - np.array([1, 0]), 120 - bounds.cases[look]
        control, room = bounds.cases[look] - vaccine * (count == "all"), bounds.success[-1] - vaccine
        ahead, averaged = (stats.binom, stats.betabinom) if count == "all" else (stats.nbinom, stats.betanbinom)
        shapes = (1 + vaccine, 1 + control) if count == "all" else (1 + control, 1 + vaccine)
        margin = {
            "confidence": 1 - stats.betaprime.ppf(tail, vaccine, control + 1) - 0.5,
            "posterior": stats.beta.cdf(1 / 3, 1 + vaccine, 1 + control) - below,
            "conditional-power": ahead.cdf(room, left, 2 / 7 if count == "all" else 5 / 7) - below,
            "predictive": averaged.cdf(room, left, *shapes) - below,
        }[rule]
        assert margin[0] >= 0 > margin[1]


def test_solidarity():
    found = design(**SOLIDARITY)
    assert (found.alpha, found.power) == (pytest.approx(0.035625, abs=5e-7), pytest.approx(0.9196, abs=5e-5))
    run = cs.monitor(found, [(14, 40), (33, 70), (50, 100)])
    assert (run.decisions, run.bounds.success.tolist()) == (["continue", "continue", "success"], [10, 30, 50])


@pytest.mark.parametrize("count", ["all", "control"])
@pytest.mark.parametrize("harm", [None, HARM, {"false_alarm": 0.1, "min_cases": 8, "max_cases": 30}])
def test_stopping_chances_are_those_of_a_walk_over_every_case(count, harm):
    found = design(target_ve=0.8, looks=[12, 25, 40], count=count, harm=harm, futility={"rule": "spending", "at": 2})
    alarms = harm and dict(zip(found.harm.cases.tolist(), found.harm.bounds.tolist(), strict=True))
    at = cs.operating_characteristics(found, [-0.5, 0.3, 0.8])
    for row, ve in enumerate(at.ve):
        success, futility, alarm, cases = slow.case_by_case(found.bounds, slow.share(ve), alarms)
        assert [*at.success[row], *at.futility[row]] == pytest.approx([*success, *futility], abs=1e-12)
        assert at.harm[row].sum() == pytest.approx(alarm, abs=1e-12)
        # With control cases, an alarm is counted at the next control case or, at the first check, the one after.
        later = 2 * alarm * (2 - ve) * (count == "control")
        assert cases - 1e-9 <= at.expected_cases[row] <= cases + later + 1e-9


def test_assurance_and_conditional_power_with_control_cases():
    found = design(**SOLIDARITY, futility={"rule": "counts", "at_least": [30, 46, 51]}, design_prior="beta(6, 12)")
    shares = np.linspace(0.001, 0.8, 400)
    power = cs.operating_characteristics(found, 1 - shares / (1 - shares)).power
    assert found.assurance == pytest.approx(
        integrate.simpson(power * stats.beta.pdf(shares, 6, 12), x=shares), abs=1e-7
    )
    run = cs.monitor(found, [(14, 40), (33, 70)])
    assert run.conditional_power == pytest.approx(stats.nbinom.cdf(17, 30, 5 / 7))
    assert run.predictive_any == pytest.approx(run.predictive_final)


@pytest.mark.parametrize("keys", [{"looks": 1}, {"looks": 3, "futility": {"rule": "spending"}, "harm": HARM}])
def test_solving_for_control_cases(keys):
    found = design(target_ve=0.75, count="control", **keys)
    assert (found.meets_alpha, found.meets_power) == (True, True)
    assert not any(cs.design(found.plan.changed(cases=total)).meets_power for total in range(25, found.total))


def test_power_and_the_total_allow_for_the_harm_bound():
    keys = {"target_ve": 0.3, "null_ve": 0, "looks": 3}
    assert design(**keys, cases=342, harm=HARM).power == pytest.approx(0.875, abs=5e-4)
    assert design(**keys, harm={**HARM, "watches": "other"}).total == 342
    solved = design(**keys, harm=HARM)
    assert (solved.total > 342, solved.power >= 0.9) == (True, True)
    assert solved.robustness.records()[0]["power"] == pytest.approx(solved.power)


def test_each_margin_has_its_own_exact_alpha_and_power():
    found = design(null_ve="RR 1", margins=["RR 1.5", "30%"], looks=[100])
    for margin, null in zip(found.margins, (-0.5, 0, 0.3), strict=True):
        alone = design(null_ve=null, looks=[100])
        assert (margin.null, margin.alpha, margin.power) == pytest.approx((null, alone.alpha, alone.power))


def test_robust_poisson_on_risks_needs_only_the_participants():
    plan = cs.Plan(null_ve=0, target_ve=0.7, looks=[44], success={"statistic": "poisson"})
    row = {"vaccine_cases": [15], "control_cases": [29], "vaccine_participants": [1357], "control_participants": [1327]}
    found = cs.monitor(plan, row).repeated
    assert [found.ve[0], found.lower[0], found.upper[0]] == pytest.approx([0.494, 0.061, 0.728], abs=6e-4)


def test_a_level_or_threshold_of_zero_leaves_a_look_without_that_bound():
    keys = {"target_ve": 0.6, "looks": [50, 100, 150]}
    zeros = cs.Plan(
        **keys,
        success={"rule": "nominal", "levels": [0, 0.0025, 0.024]},
        futility={"rule": "predictive", "below": [0.1, "none"]},
    )
    listed = cs.Plan(
        **keys,
        success={"rule": "nominal", "levels": [0.0025, 0.024], "at": [2, 3]},
        futility={"rule": "predictive", "below": 0.1, "at": [1]},
    )
    assert cs.design(zeros).protocol() == cs.design(listed).protocol()
    with pytest.raises(cs.InputError, match="none for the final analysis"):
        zeros.changed(success={"levels": [0.01, 0.01, 0]})


def test_the_conclusion_says_when_the_least_estimate_is_what_fails():
    plan = cs.Plan(target_ve=0.6, looks=[400], success={"rule": "nominal", "levels": [0.025], "min_estimate": 0.5})
    summary = cs.monitor(plan, [(138, 262)]).summary()
    assert "133 or fewer" in summary
    assert "VE of at least 50%, which is not met" in summary


def test_a_fit_that_opposes_the_split_is_refused_from_a_table_alone():
    design = cs.design(cs.Plan(target_ve=0.6, looks=[150], success={"statistic": "cox"}))
    typed = read_looks({"vaccine_cases": [40], "control_cases": [110], "log_ratio": [1.0], "se": [0.2]}, 1000)
    with pytest.raises(cs.InputError, match="but its cases give"):
        monitor_looks(design, typed)
    assert monitor_looks(design, replace(typed, columns={})).decision == "futility"
