"""What a DSMB reads: decisions, their wording, and the figures beside them."""

import numpy as np
import pytest
import slow
from scipy import special, stats

import casesplit as cs
from casesplit.core.content import Advice


def design(binding=False, **keys):
    rules = {
        "success": {"rule": "counts", "at_most": ["none", 8, 17]},
        "futility": {"rule": "counts", "at_least": [12, "none", 18], "binding": binding},
    }
    return cs.design(cs.Plan(**{"target_ve": 0.7, "alpha": 0.03, "looks": [20, 40, 60], **rules, **keys}))


ADVISORY, BINDING = design(), design(binding=True)
HARM = design(futility=None, harm={"tail": 0.05, "min_cases": 6, "max_cases": 15})
WON, GOING = [(4, 16), (8, 32)], [(4, 16), (9, 31)]


def advice(result):
    return " ".join(note for note in result.notes() if isinstance(note, Advice))


def shown(result, title):
    return next(table for table in result.tables() if table.title.startswith(title))


@pytest.mark.parametrize(
    ("plan", "looks", "decision", "words"),
    [
        (ADVISORY, [(1, 19)], "continue", "split 1 vaccine to 19 control. This analysis has no efficacy boundary."),
        (ADVISORY, [(11, 9)], "continue", "The futility boundary is 12 or more cases in the vaccine arm."),
        (ADVISORY, [(12, 8)], "futility", "calls for the trial to stop. The boundary is non-binding"),
        (BINDING, [(12, 8)], "futility", "The binding futility boundary is crossed, so the trial must stop without"),
        (ADVISORY, WON, "success", "VE is 30% or less is rejected, and the plan calls for the trial to stop early."),
        (ADVISORY, GOING, "continue", "to continue. At the second interim analysis (40 of 60 cases, 67% information,"),
        (ADVISORY, GOING, "continue", "9 vaccine to 31 control. The efficacy boundary is 8 or fewer cases in the"),
        (ADVISORY, [*GOING, (17, 43)], "success", "is rejected. At the final analysis (60 cases, as planned)"),
        (ADVISORY, [*GOING, (18, 42)], "futility", "boundary is not crossed, so the trial ends without rejecting"),
        (HARM, [(9, 1)], "harm", "split 9 vaccine to 1 control, and the boundary was 9 or more"),
    ],
)
def test_the_decision_on_each_side_of_each_bound(plan, looks, decision, words):
    run = cs.monitor(plan, looks)
    printed = run.to_dict()
    assert (printed["decision"], printed["deciding_look"]) == (decision, len(looks))
    assert words in printed["explanation"]
    goes_on = decision == "continue" or "non-binding" in words
    assert ("Conditional power" in str(run)) == ("conditional_power" in run.charts()) == goes_on
    assert run.summary().count("confidence interval") == 1
    assert f"VE is estimated at {printed['estimate']['ve']:.1%}" in run.summary()
    assert ("alpha-adjusted" in run.summary()) == (printed["looks"][-1]["success"] is not None)
    assert len([table for table in run.tables() if not table.detail]) == 1 + goes_on
    assert len(str(run).splitlines()) <= 30
    assert "confidence interval" not in run.verdict()
    assert [look["cases"] for look in printed["remaining_looks"]] == ([20, 40, 60][len(looks) :] if goes_on else [])
    assert (printed["adjusted"] is None) == (decision == "continue")


@pytest.mark.parametrize("plan", [ADVISORY, BINDING], ids=["advisory", "binding"])
def test_the_adjusted_p_value_counts_futility_only_if_it_binds(plan):
    found = cs.monitor(plan, [*GOING, (17, 43)]).adjusted
    assert found.p_value == pytest.approx(slow.alpha(plan.bounds, 7 / 17, plan.binding), rel=1e-10)


def test_the_estimates_at_the_stop_and_with_the_overrun():
    columns = {"vaccine_cases": [4, 5, 9], "control_cases": [16, 35, 40]}
    named = ADVISORY.plan.changed(success={"prior": "pessimistic"})
    run = cs.monitor(named, columns | {"vaccine_time": [1.1, 2.2, 3.3], "control_time": [1, 2, 3]}, level="90%")
    assert [look["look"] for look in run.to_dict()["looks"]] == [1, 2, 3]
    assert [row[-1] for row in run.rows().cells()] == ["continue", "null rejected", "(follow-up)"]
    assert [table.title for table in run.tables()[2:]] == [
        "Other intervals at analysis 2 (5 v 35)",
        "Vaccine efficacy in the descriptive update (9 v 40)",
    ]
    stop, overrun = run.tables()[2:]
    assert [table.columns[-1].heading for table in (stop, overrun)] == ["One-sided p-value", "Interval"]
    for table, split in ((stop, (5, 35)), (overrun, (9, 40))):
        *_, sequence, credible, plain = ((row["lower"], row["upper"]) for row in table.records())
        alone = cs.analyze(*split, ratio=1.1, level=0.9)
        assert credible == pytest.approx((alone.credible.lower, alone.credible.upper))
        assert plain == pytest.approx((alone.confidence.lower, alone.confidence.upper))
        shares = slow.share(np.array(sequence), 1.1)
        mixture = special.beta(split[0] + 0.5, split[1] + 0.5) / np.pi
        assert shares ** split[0] * (1 - shares) ** split[1] / mixture == pytest.approx([0.1, 0.1])
        assert sequence[0] < sequence[1]
    row, stagewise, repeated = run.to_dict()["looks"][1], stop.records()[0], run.tables()[1].records()[0]
    assert stagewise["upper"] == pytest.approx(1 - stats.betaprime.ppf(0.05, 5, 36) / 1.1)
    tail = row["nominal_alpha"]
    assert np.searchsorted(stats.binom.cdf(np.arange(41), 40, slow.share(0.3, 1.1)), tail) == row["success"] + 1
    limits = 1 - np.array([stats.betaprime.isf(tail, 6, 35), stats.betaprime.ppf(tail, 5, 36)]) / 1.1
    assert (
        [repeated["lower"], repeated["upper"]]
        == [row["repeated_lower"], row["repeated_upper"]]
        == pytest.approx(limits)
    )
    assert (row["sequence_lower"], row["sequence_upper"]) == (stop.data["lower"][1], stop.data["upper"][1])
    assert run.subject_of("posterior").ve == pytest.approx(1 - 9 / 40 / 1.1)
    assert run.subject_of("path") is run


def test_rows_after_the_planned_total_are_overrun():
    run = cs.monitor(ADVISORY, [*GOING, (18, 42), (18, 100)])
    assert (run.decisions[2:], run.bounds.cases.tolist()) == (["futility", "futility"], [20, 40, 60])
    assert not any("Repeated" in row["method"] for row in run.tables()[-1].records())


def test_a_long_table_keeps_the_sequence_at_the_stop_and_the_latest_hundred_looks():
    run = cs.monitor(ADVISORY, [*WON, *((8, control) for control in range(33, 140))])
    assert np.flatnonzero(~np.isnan(run.sequence[0])).tolist() == [1, *range(9, 109)]


@pytest.mark.parametrize(
    ("looks", "needs"),
    [
        ([(8, 12)], ["at most 0 of the next 20", "at most 9 of the next 40"]),
        ([(9, 11)], ["boundary out of reach", "at most 8 of the next 40"]),
        ([(2, 18), (9, 31)], ["at most 8 of the next 20"]),
    ],
)
def test_what_success_needs_of_the_cases_to_come(looks, needs):
    assert [row[-2] for row in shown(cs.monitor(ADVISORY, looks), "Analyses still").cells()] == needs


def test_success_can_be_assured_and_a_long_plan_shows_its_next_looks_and_its_last():
    totals = list(range(40, 52))
    plan = design(looks=totals, success={"rule": "counts", "at_most": [*["none"] * 11, 14]}, futility=None)
    for vaccine, need in ((3, "any number"), (4, "at most 10 of the next 11")):
        run = cs.monitor(plan, [(vaccine, 40 - vaccine)])
        rows = shown(run, "Analyses still").cells()
        assert [int(row[0]) for row in rows] == [*range(41, 50), 51]
        assert [row[-2] for row in rows] == [*["-"] * 9, need]
        assert len(run.to_dict()["remaining_looks"]) == 11


def test_with_no_case_yet_there_is_no_estimate_to_condition_on():
    assert cs.monitor(ADVISORY, [(0, 0)]).to_dict()["conditional_power_at_estimate"] is None


@pytest.mark.parametrize(("cases", "watched"), [([5, 6, 14, 17, 19], [6, 14, 17]), ([15, 16], [15]), ([18, 19], [18])])
def test_harm_is_watched_from_its_first_check_to_the_row_that_reaches_its_last(cases, watched):
    rows = cs.monitor(HARM, [(3, total - 3) for total in cases]).to_dict()["looks"]
    expected = [np.sum(stats.binom.sf(np.arange(n + 1) - 1, n, 0.5) > 0.05) if n in watched else None for n in cases]
    assert [row["harm"] for row in rows] == expected


def test_columns_appear_with_the_data_that_they_show():
    def headings(plan, **more):
        run = cs.monitor(plan, {"vaccine_cases": [4], "control_cases": [16], **more})
        return dict(zip((column.heading for column in run.rows().columns), run.rows().cells()[0], strict=True))

    optional = {"Date", "Exposure ratio", "Harm cases", "Harm boundary"}
    assert not optional & set(headings(ADVISORY))
    assert optional & set(headings(HARM)) == {"Harm boundary"}
    full = headings(
        HARM, date=["2021-03-01"], vaccine_time=[3], control_time=[2], vaccine_harm_cases=[1], control_harm_cases=[2]
    )
    assert (full["Date"], full["Exposure ratio"], full["Harm cases"]) == ("2021-03-01", "1.5", "1 v 2")


@pytest.mark.parametrize(
    ("words", "said", "unsaid"),
    [
        ("and still planned", (ADVISORY, GOING), (ADVISORY, [*GOING, (17, 43)])),
        ("futility boundary at analysis 1.", (ADVISORY, [(12, 8), (12, 28)]), (ADVISORY, [(12, 8)])),
        ("data after analysis 2 are follow-up", (ADVISORY, [*WON, (9, 40)]), (ADVISORY, WON)),
        ("it was checked only at 20 cases", (HARM, WON), (ADVISORY, WON)),
    ],
    ids=["planned", "passed", "overrun", "harm"],
)
def test_a_note_appears_only_when_it_is_true(words, said, unsaid):
    assert words in " ".join(cs.monitor(*said).notes())
    assert words not in " ".join(cs.monitor(*unsaid).notes())


def test_an_interval_that_disagrees_with_the_decision_is_explained():
    assert "disagrees with the decision" not in " ".join(cs.monitor(ADVISORY, WON).notes())
    assert stats.binom.cdf(8, 40, 7 / 17) > 0.0005
    assert "alpha of 0.0005 with" in " ".join(cs.monitor(ADVISORY, WON, level="99.9%").notes())


def test_bounds_that_pass_alpha_on_plan_are_blamed_on_the_plan():
    assert (
        "With the plan's own boundaries, the type I error is 0.02843, which exceeds"
        in cs.monitor(design(alpha=0.01), WON).summary()
    )


def test_the_worst_outcome_is_given_no_estimate():
    run = cs.monitor(BINDING, [(20, 0)])
    assert "confidence interval" not in run.summary()
    assert "VE cannot be estimated, since the control arm has no cases." in run.summary()
    assert [table.title for table in run.tables()[1:]] == ["Other intervals at analysis 1 (20 v 0)"]


def test_an_assumed_exposure_stands_in_the_conclusion_and_on_the_chart():
    plan = cs.Plan(target_ve=0.6, looks=[50, 100])
    run = cs.monitor(plan, [(10, 40)])
    assert run.summary().endswith("so equal follow-up in the two arms is assumed.")
    assert "equal follow-up in the two arms is assumed." in cs.plot(run, "path").to_json()
    assert cs.monitor(plan.changed(ratio=2), [(10, 40)]).summary().endswith("the planned ratio of 2:1 is assumed.")
    timed = {"vaccine_cases": [10], "control_cases": [40], "vaccine_time": [99], "control_time": [100]}
    assert "assumed" not in cs.monitor(plan, timed).summary()


THREE = cs.Plan(target_ve=0.7, looks=[40, 70, 100])


@pytest.mark.parametrize(
    ("counts", "words", "skipped"),
    [
        ((14, 26), "At the first interim analysis (40 of 100 cases, 40% information, as planned)", []),
        ((20, 27), "At the first interim analysis (47 of 100 cases, 47% information; planned at 40 cases, 40%)", []),
        ((25, 45), "This analysis counts as the second interim analysis, planned at 70 cases.", [1]),
        ((14, 26, 25, 45), "At the second interim analysis (70 of 100 cases", []),
        ((14, 26, 34, 61), "At analysis 2, an unplanned interim analysis (95 of 100 cases, 95% information)", [2]),
        ((30, 74), "At the final analysis (104 cases against 100 planned, 104% information)", [1, 2]),
    ],
)
def test_the_conclusion_places_the_analysis_in_the_plan_and_names_those_left_out(counts, words, skipped):
    run = cs.monitor(THREE, *counts)
    assert words in run.summary()
    assert run.to_dict()["skipped_looks"] == skipped
    assert run.to_dict()["information_fraction"] == pytest.approx(sum(counts[-2:]) / 100)
    assert ("taken as not performed" in run.summary()) == ("earliest first" in advice(run)) == bool(skipped)


def test_an_endpoint_with_several_says_which_of_its_analyses_were_left_out():
    plan = cs.Plan(target_ve=0.7, looks=[40, 70, 100], endpoints=[{"name": "A"}, {"name": "B"}])
    result = cs.monitor(plan, {"endpoint": ["A"], "vaccine_cases": [25], "control_cases": [45]})
    assert "planned at 40 cases is taken as not performed." in result.summary()
    assert "give it its own row" in advice(result)
    assert "B is not yet tested" in result.summary()


@pytest.mark.parametrize("counts", [(14, 26), (0, 40), (30, 74), (4, 36, 10, 90), (0, 0)])
def test_no_table_has_an_empty_column(counts):
    for table in cs.monitor(THREE, *counts).tables():
        assert all(set(column) - {"", "-"} for column in zip(*table.cells(), strict=True))


def test_what_an_option_asks_for_is_not_a_detail():
    assert "If VE is 45%" in str(cs.monitor(THREE, 14, 26, at="45%"))
    assert "Stage-wise 90%" in str(cs.monitor(THREE, 4, 36, level="90%"))
    assert "Stage-wise" not in str(cs.monitor(THREE, 4, 36))
    several = cs.Plan(target_ve=0.7, looks=[40, 70, 100], endpoints=[{"name": "A"}, {"name": "B"}])
    rows = {"endpoint": ["A"], "vaccine_cases": [14], "control_cases": [26]}
    assert "If VE is 45%" in str(cs.monitor(several, rows, at="45%"))
