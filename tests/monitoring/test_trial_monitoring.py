"""Decisions under the graph, and the familywise error by enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

import casesplit as cs
from casesplit.data.looks import Looks
from casesplit.monitoring.graphical_test import EndpointLooks
from casesplit.monitoring.trial_monitoring import monitor_trial

HOLM = {"weight": 0.5, "passes": {"B": 1}}, {"weight": 0.5, "passes": {"A": 1}}
NULL = 7 / 17


def trial(*endpoints, **keys):
    named = [{"name": name, **own} for name, own in zip("ABCDEFG", endpoints, strict=False)]
    return cs.design(cs.Plan(**{"target_ve": "60%", "looks": [80, 164], "endpoints": named, **keys}))


def monitor(design, **endpoints):
    """Each row is (vaccine, control), or that and a dict of further columns."""
    rows = [
        {"endpoint": name, "vaccine_cases": row[0], "control_cases": row[1], **(row[2] if row[2:] else {})}
        for name, own in endpoints.items()
        for row in own
    ]
    return cs.monitor(design, {key: [row.get(key) for row in rows] for key in {key: 0 for row in rows for key in row}})


FINAL = {"final": "yes"}


def test_with_one_look_the_adjusted_p_values_are_holms_on_the_exact_ones():
    thirds = [{"weight": "1/3", "passes": {other: 0.5 for other in "ABC" if other != name}} for name in "ABC"]
    result = monitor(trial(*thirds, looks=[100]), A=[(30, 70)], B=[(25, 75)], C=[(33, 67)])
    a, b, c = stats.binom.cdf([30, 25, 33], 100, NULL)
    assert list(result.adjusted_p_values.values()) == pytest.approx([2 * a, 3 * b, c], rel=1e-9)
    assert result.decisions == {"A": "futility", "B": "success", "C": "futility"}


def test_an_earlier_look_is_revisited_at_the_larger_alpha():
    design = trial(*HOLM)
    half, whole = (at.bounds.success[0] for at in design.at_alphas["B"])
    assert half < whole
    early = [(whole, 80 - whole)]
    assert monitor(design, A=[(30, 50)], B=early).decisions["B"] == "continue"
    later = monitor(design, A=[(30, 50), (45, 119)], B=[*early, (70, 94)])
    assert later.decisions == {"A": "success", "B": "success"}
    assert (later.endpoints["B"].look, later.endpoints["B"].alpha) == (1, 0.025)


def test_the_adjusted_p_value_is_the_least_alpha_that_would_claim_it():
    looks = {"A": [(24, 56), (52, 112)], "B": [(26, 54), (56, 108)]}
    for name, p in monitor(trial(*HOLM), **looks).adjusted_p_values.items():
        assert monitor(trial(*HOLM, alpha=p * 1.001), **looks).decisions[name] == "success"
        assert monitor(trial(*HOLM, alpha=p * 0.999), **looks).decisions[name] != "success"


def test_an_endpoint_that_has_ended_waits_only_while_it_could_be_claimed():
    design = trial(*HOLM)
    near = int(design.at_alphas["B"][1].bounds.success[1])
    waiting = monitor(design, A=[(30, 50)], B=[(30, 50), (near, 164 - near)])
    assert (waiting.decisions["B"], waiting.ended) == ("continue", False)
    assert "may still be rejected" in waiting.summary()
    assert monitor(design, A=[(30, 50)], B=[(30, 50), (70, 94)]).decisions["B"] == "futility"
    over = monitor(design, A=[(30, 50), (70, 94)], B=[(30, 50), (near, 164 - near)])
    assert (over.decisions["B"], over.ended) == ("futility", True)


def test_an_endpoint_with_no_alpha_or_no_rows():
    result = monitor(trial({}, {}, {}), A=[(30, 50)], B=[(0, 80)]).to_dict()["endpoints"]
    assert [own["decision"] for own in result] == ["continue", "not tested", "not tested"]
    assert [look["decision"] for look in result[1]["looks"]] == ["not tested"]
    assert (result[2]["looks"], result[2]["adjusted_p_value"]) == ([], 1)


def test_harm_leads_and_passes_no_alpha():
    result = monitor(trial({}, {}, harm={"tail": 0.001}), A=[(60, 20)], B=[(0, 80)])
    assert result.decisions == {"A": "harm", "B": "not tested"}
    assert result.summary().startswith("The harm boundary is crossed for A")
    assert result.adjusted_p_values == {"A": 1, "B": 1}


def test_a_follower_spends_by_its_leaders_cases():
    design = trial({}, {"follows": "A", "null_ve": "0%"})
    result = monitor(design, A=[(10, 72), (20, 144)], B=[(3, 11), (6, 20)])
    alone = cs.monitor(
        cs.Plan(target_ve=0.6, null_ve=0, looks=[14, 26]),
        {"vaccine_cases": [3, 6], "control_cases": [11, 20], "spending_time": [0.5, 1]},
    )
    assert result.runs["B"].bounds.success.tolist() == alone.bounds.success.tolist()
    assert result.decisions["B"] == "success"
    assert monitor(design, A=[(10, 72)], B=[(80, 100)]).decisions["B"] == "continue"
    with pytest.raises(cs.InputError, match="has no row for its analysis 2"):
        monitor(design, A=[(10, 72)], B=[(3, 11), (6, 20)])


@pytest.mark.parametrize("second", [{}, {"follows": "A"}])
@pytest.mark.parametrize("first", [{}, FINAL])
def test_a_stop_on_one_endpoint_releases_none_of_anothers_alpha(first, second):
    result = monitor(trial({}, second), A=[(10, 70, first)], B=[(23, 57, FINAL)])
    assert stats.binom.cdf(23, 80, NULL) < 0.025
    assert result.decisions == {"A": "success", "B": "futility"}
    assert "would inflate the type I error, so B could" in result.summary()


def test_a_trial_that_just_ends_short_spends_all_its_alpha():
    result = monitor(trial({}, {}), A=[(30, 50), (41, 89, FINAL)], B=[(30, 50), (41, 89, FINAL)])
    assert result.decisions == {"A": "success", "B": "success"}
    assert result.runs["B"].decided_at_final
    assert "130 of the 164 cases planned for B (79% information)" in result.summary()


def test_an_early_end_that_no_planned_analysis_called_for_is_no_stop():
    result = monitor(trial({}, {}), A=[(30, 50), (31, 99, FINAL)], B=[(30, 50), (41, 89, FINAL)])
    assert result.decisions == {"A": "success", "B": "success"}


def test_a_later_stop_does_not_take_back_a_final_look():
    may, june = {"date": "2030-05-01"}, {"date": "2030-06-01"}
    result = monitor(trial(*HOLM), A=[(10, 70, june)], B=[(22, 58, may | FINAL)])
    assert str(result.endpoints["B"].claimed_on) == "2030-05-01"


def claims(design, paths, final=()):
    """With no table to read, so that thousands of outcomes can be judged."""
    entries = {}
    for (name, own), path in zip(design.designs.items(), paths, strict=True):
        vaccine, none = np.cumsum(path), np.zeros(len(path), dtype=bool)
        marked = (np.arange(len(path)) == len(path) - 1) & (name in final)
        looks = Looks(vaccine, own.bounds.cases[: len(path)] - vaccine, None, None, None, marked, none, ())
        entries[name] = EndpointLooks(own, looks)
    test = monitor_trial(design, entries).test
    return {name for name, time in zip(test.names, test.rejections().times, strict=True) if time < np.inf}


def outcomes(design, name, share):
    sizes = np.diff(design.designs[name].bounds.cases, prepend=0)
    return {path: stats.binom.pmf(path, sizes, share).prod() for path in product(*(range(n + 1) for n in sizes))}


POCOCK = {"success": {"rule": "spending", "function": "pocock"}, "null_ve": 0, "alpha": 0.2}


def test_the_familywise_error_of_holm_by_enumeration():
    design = trial(*HOLM, looks=[5, 10], **POCOCK)
    null, good = outcomes(design, "A", 0.5), outcomes(design, "A", 0.15)
    made = {pair: claims(design, pair) for pair in product(null, repeat=2)}
    half, whole = (at.spent for at in design.at_alphas["B"])
    assert half <= 0.1 < whole <= 0.2
    assert sum(null[a] * null[b] for (a, b), won in made.items() if won) == pytest.approx(1 - (1 - half) ** 2)
    assert half < sum(good[a] * null[b] for (a, b), won in made.items() if "B" in won) < whole
    # Whatever ties the endpoints together: the first may be made to succeed exactly when that helps the second.
    assert sum(chance for b, chance in null.items() if any("B" in made[a, b] for a in null)) <= 0.2


def test_bounds_that_narrow_with_more_alpha_do_not_add_to_the_error():
    halves = {"weight": 0.1, "passes": {"B": 1}}, {"weight": 0.9}
    found = 0
    for alpha in np.linspace(0.05, 0.45, 41).round(3):
        design = trial(*halves, looks=[5, 9], **POCOCK | {"alpha": float(alpha)})
        less, more = (at.bounds.success for at in design.at_alphas["B"])
        if (less > more).any():
            null = outcomes(design, "B", 0.5)
            either = sum(p for b, p in null.items() if (np.cumsum(b) <= np.maximum(less, more)).any())
            error = sum(p for b, p in null.items() if any("B" in claims(design, (a, b)) for a in ((0, 0), (5, 4))))
            assert error <= alpha
            found += either > alpha
    assert found


def test_the_familywise_error_with_a_stop_on_the_first_endpoint():
    """The worst case: the first endpoint stops the trial just when an end there would suit the second."""
    design = trial({}, {}, looks=[9, 18], null_ve=0, alpha=0.1)
    null = outcomes(design, "B", 0.5)
    stopped = {b: "B" in claims(design, [(0,), (b,)], final="AB") for b in range(10)}
    error = sum(p for b, p in null.items() if stopped[b[0]] or "B" in claims(design, [(5, 0), b]))
    assert 0.04 < error <= 0.1


def test_co_primaries_are_claimed_together():
    design = trial({}, {}, {}, co_primary=["A", "B"])
    won, going = [(10, 70)], [(30, 50)]
    assert set(monitor(design, A=won, B=won, C=won).decisions.values()) == {"success"}
    for first, second in ((won, going), (going, won)):
        one = monitor(design, A=first, B=second, C=won)
        assert one.decisions == {"A": "continue", "B": "continue", "C": "not tested"}
        assert len(set(one.adjusted_p_values.values())) == 1
        assert "but not for every co-primary endpoint" in one.summary()


def test_the_command_line(cli, tmp_path):
    (tmp_path / "t.toml").write_text(trial(*HOLM).plan.to_toml())
    (tmp_path / "looks.csv").write_text("endpoint,vaccine_cases,control_cases\nA,10,70\nB,30,50\n")
    first, second = cli("monitor t.toml looks.csv --json").json["endpoints"]
    assert (first["name"], first["decision"], second["decision"]) == ("A", "success", "continue")
    assert first["adjusted_p_value"] == pytest.approx(2 * first["looks"][0]["repeated_p_value"])
    (tmp_path / "looks.csv").write_text("endpoint,vaccine_cases,control_cases\nA,10,70\nZ,30,50\n")
    assert "the plan's endpoints are 'A', 'B'" in cli("monitor t.toml looks.csv").refusal


def test_a_date_that_the_plan_fixed_is_final_even_after_a_stop():
    dated = {"analysis_at": 12, "start_date": "2030-01-01"}
    june, december = {"date": "2030-06-01"}, {"date": "2030-12-31"}
    design = trial({}, {"follows": "A"}, **dated)
    result = monitor(design, A=[(10, 70, june), (15, 90, december)], B=[(15, 25, june), (23, 57, december)])
    assert result.decisions == {"A": "success", "B": "success"}


def test_nor_does_an_earlier_look_that_is_claimed_only_later():
    april, may, june = ({"date": f"2030-0{month}-01"} for month in (4, 5, 6))
    design = trial({"weight": 0.5, "passes": {"B": 1}}, {}, {"weight": 0.5})
    result = monitor(design, A=[(30, 50, april), (45, 119, june)], B=[(10, 70, april)], C=[(22, 58, may | FINAL)])
    assert [str(own.claimed_on) for own in result.endpoints.values()] == ["2030-06-01", "2030-06-01", "2030-05-01"]


@pytest.mark.parametrize("dated", [True, False])
def test_after_a_stop_only_a_planned_analysis_is_tested(dated):
    april, may, later = ({"date": f"2030-0{month}-01"} if dated else {} for month in (4, 5, 9))
    design = trial({}, {"looks": [120, 164]}, {"follows": "B"})
    first = [(20, 30, april), (20, 80, may)]
    wound_down = monitor(design, A=first, B=[(10, 90, may | FINAL)], C=[(0, 40, may)])
    assert wound_down.decisions == {"A": "success", "B": "not tested", "C": "not tested"}
    for second, decision in [
        ([(15, 35, april), (15, 85, may | FINAL)], "futility"),  # tested at every cut, but short of 120
        ([(10, 115, may | FINAL)], "success"),
        ([(40, 85, may | FINAL)], "futility"),  # p = 0.02 would do at a final analysis
        ([(45, 80, may), (46, 117, later | FINAL)], "futility"),  # however nearly complete
        ([(45, 80, may), (46, 118, later | FINAL)], "success"),
        ([(10, 90, may | FINAL), (20, 144, later)], "success"),
    ]:
        assert monitor(design, A=first, B=second).decisions["B"] == decision, second


def test_the_only_analysis_of_a_plan_is_no_early_stop():
    design = trial(HOLM[0], HOLM[1] | {"null_ve": 0}, looks=1)
    result = monitor(design, A=[(40, 110, FINAL)], B=[(7, 21, FINAL)])
    assert result.decisions == {"A": "success", "B": "success"}
    assert result.adjusted_p_values["B"] == pytest.approx(stats.binom.cdf(7, 28, 0.5))


def test_harm_is_an_early_stop_even_with_one_analysis():
    design = trial(HOLM[0] | {"harm": {"tail": 0.01}}, HOLM[1] | {"null_ve": 0}, looks=1)
    assert monitor(design, A=[(20, 1, FINAL)], B=[(7, 21, FINAL)]).decisions == {"A": "harm", "B": "not tested"}


def test_no_alpha_leaves_the_co_primaries_until_all_succeed():
    design = trial({"weight": 1, "passes": {"B": 0.5, "C": 0.5}}, {}, {}, co_primary=["A", "B"], looks=[160])
    won, lost = [(30, 130)], [(70, 90)]
    gated = monitor(design, A=won, B=lost, C=won)
    assert gated.decisions == {"A": "futility", "B": "futility", "C": "not tested"}
    assert gated.adjusted_p_values["C"] >= gated.adjusted_p_values["B"] > 0.5
    opened = monitor(design, A=won, B=won, C=won)
    assert (opened.decisions["C"], opened.endpoints["C"].alpha) == ("success", 0.0125)


def test_without_look_back_an_endpoint_is_tested_only_once_it_has_alpha():
    first, early = [(30, 50), (45, 119)], (10, 70)
    assert monitor(trial({}, {}), A=first, B=[early, (60, 104)]).decisions["B"] == "success"
    design = trial({}, {}, look_back=False)
    lost = monitor(design, A=first, B=[early, (60, 104)])
    assert (lost.decisions["B"], lost.ended) == ("futility", True)
    won = monitor(design, A=first, B=[early, (50, 114)])
    assert (won.decisions["B"], won.endpoints["B"].look) == ("success", 2)
    assert won.runs["B"].bounds.success.tolist() == design.designs["B"].bounds.success.tolist()
    p = won.adjusted_p_values["B"]
    for alpha, claimed in ((p * 1.001, True), (p * 0.999, False)):
        again = monitor(trial({}, {}, look_back=False, alpha=alpha), A=first, B=[early, (50, 114)])
        assert (again.decisions["B"] == "success") == claimed


@pytest.mark.parametrize(("own_cases", "has_power"), [({}, False), ({"looks": [10, 20, 30]}, True)])
def test_an_endpoint_analysed_with_another_has_conditional_power_only_if_its_cases_can_be_expected(
    own_cases, has_power
):
    endpoints = [
        {"name": "Any", "weight": 0.5},
        {"name": "Severe", "weight": 0.5, "null_ve": "0%", "follows": "Any", "data": {"onset": "severe"}, **own_cases},
    ]
    plan = cs.Plan(target_ve="60%", looks=[50, 100, 150], endpoints=endpoints)
    result = cs.monitor(plan, {"endpoint": ["Any", "Severe"], "vaccine_cases": [15, 3], "control_cases": [35, 7]})
    primary, severe = result.to_dict()["endpoints"]
    assert 0 < primary["conditional_power"] < 1
    assert (severe["conditional_power"] is not None) == has_power
    assert ("Severe: Conditional power" in str(result.details())) == has_power
