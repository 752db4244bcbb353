import datetime
import json

import numpy as np
import pytest
from scipy import stats

import casesplit as cs
from casesplit.accrual.trial import scenario_of
from casesplit.calendar.simulate.decisions import Ending, SimulatedTrial

BASE = {
    "target_ve": "65%",
    "looks": 3,
    "start_date": "2030-01-01",
    "success": {"rule": "spending", "function": "pocock"},
    "enrolment": {"participants": 30_000, "months": 3},
    "incidence": {"control_rate": 0.02, "lag_days": 14},
}
FUTILITY = {"rule": "conditional-power", "below": 0.2}


def plan(endpoints, **keys):
    return cs.Plan(**BASE | keys, endpoints=endpoints)


def part(name, rate=0.008, **keys):
    return {"name": name, "null_ve": "0%", "within": "Any", "incidence": {"control_rate": rate}} | keys


def arm(name, **keys):
    return {"name": name, "data": {"vaccine": name}} | keys


def holm(names, **keys):
    share = 1 / (len(names) - 1)
    return [
        {"name": name, "weight": 1 / len(names), "passes": {other: share for other in names if other != name}} | keys
        for name in names
    ]


def followed(**keys):
    return [
        {"name": "Any", "weight": 0.8, "passes": {"Severe": 0.5, "Older": 0.5}},
        part("Severe", follows="Any", weight=0.2, passes={"Any": 0.5, "Older": 0.5}, **keys),
        part("Older", 0.012, follows="Any", passes={"Severe": 1}),
    ]


def dated(month):
    return {"analysis_at": month, "power": 0.8}


OWN_LOOKS = [
    {"name": "Any", "weight": 0.5, "passes": {"Severe": 1}},
    part("Severe", 0.006, weight=0.5, passes={"Any": 1}),
]
STATED = {"looks": [40, 80], "success": {"rule": "nominal", "levels": [0.004, 0.006]}}
PLANS = {
    "followers": (plan(followed(), futility=FUTILITY), None),
    "a follower with futility": (plan(followed(futility={"rule": "confidence", "ve": "70%", "level": "60%"})), None),
    "levels from normal theory": (plan(followed(), success={"rule": "spending", "calculation": "normal"}), None),
    "Wald's test": (plan(followed(), success={"rule": "spending", "statistic": "wald"}), None),
    "given spending": (
        plan(followed(), success={"rule": "spending", "function": "given", "spent": [0.001, 0.002, 0.004]}),
        None,
    ),
    "control cases": (plan(followed(), count="control"), None),
    "a date": (plan(followed(), **dated(4.5)), None),
    "conditions": (plan(followed(), conditions={"follow_up_months": 2}), None),
    "too few cases": (plan(followed(), max_months=5), None),
    "binding futility": (plan(holm("ABC"), futility=FUTILITY | {"binding": True}), None),
    "a stated rule": (plan([*holm("ABC")[:2], holm("ABC", **STATED)[2]]), None),
    "every case": (plan(OWN_LOOKS, looks="every", cases=25, target_ve="90%"), None),
    "co-primaries": (plan([{"name": name} for name in "ABC"], co_primary=["A", "B"], futility=FUTILITY), None),
    "a gate": (
        plan(
            [{"name": "A", "weight": 1, "passes": {"B": 0.5, "C": 0.5}}, {"name": "B"}, {"name": "C"}],
            co_primary=["A", "B"],
        ),
        None,
    ),
    "no look-back": (plan(followed(), look_back=False, futility=FUTILITY), None),
    "no look-back, on their own schedules": (plan(holm("ABC"), look_back=False), None),
    "a platform": (plan([arm("A"), arm("B")], share_alpha=False, arms=[{"name": "B", "opens": 1}]), None),
    "a stop": (plan([*followed()[:2], part("Older", 0.012, passes={"Severe": 1})], futility=FUTILITY), "Any"),
}


def table_of(batch, trial, until, stopped=None):
    """A simulated trial's looks, with a day for each different time. `stopped` marks the looks that it cut short."""
    times = np.unique([month for looks in batch.looks.values() for month in looks.month[trial]])
    rows = []
    for (name, looks), closed in zip(batch.looks.items(), batch.closed[trial], strict=True):
        for month, cases, vaccine in zip(looks.month[trial], looks.cases[trial], looks.vaccine[trial], strict=True):
            if month <= min(closed, until) and month < np.inf:
                final = month == looks.last_month[trial] or (month == until and stopped not in (None, name))
                rows.append((name, day_of(month, times), cases, vaccine, final))
    return rows, times


def day_of(month, times):
    return datetime.date(2030, 1, 1) + datetime.timedelta(int(times.searchsorted(month)))


def monitored(design, rows):
    names, dates, cases, vaccine, final = map(list, zip(*rows, strict=True))
    control = np.array(cases) - np.array(vaccine) * [design.designs[name].plan.count == "all" for name in names]
    table = {"endpoint": names, "date": dates, "vaccine_cases": vaccine, "control_cases": control, "final": final}
    conditions = any(own.plan.conditions for own in design.designs.values())
    return cs.monitor(design, table | ({"median_follow_up": [9] * len(rows)} if conditions else {}))


def assert_as_monitor(whole, stop_on, trials):
    design = cs.design(whole)
    seen = set()
    for batch in SimulatedTrial(design, scenario_of(whole, ve="52%"), stop_on=stop_on).batches(trials, 1):
        for trial in range(len(batch.end)):
            until = batch.end[trial]
            if stop_on:
                stop = min(batch.claimed[trial, 0], batch.closed[trial, 0])
                assert until <= stop or stop == batch.looks[stop_on].last_month[trial]
            early = stop_on and until < batch.looks[stop_on].last_month[trial]
            rows, times = table_of(batch, trial, until, stop_on if early else None)
            found = monitored(design, rows)
            for verdict, ending, month in zip(
                found.endpoints.values(), batch.ending[trial], batch.claimed[trial], strict=True
            ):
                seen.add(ending)
                assert (verdict.decision == "success") == (ending == Ending.SUCCESS), rows
                assert (verdict.decision == "not tested") == (ending == Ending.NOT_TESTED), rows
                assert verdict.claimed_on == (day_of(month, times) if month < np.inf else None), rows
            for (name, looks), closed in zip(batch.looks.items(), batch.closed[trial], strict=True):
                if not (stop_on or whole.endpoints[name].keys.follows) and closed <= until:
                    own = found.endpoints[name].test.run
                    assert (closed < looks.last_month[trial]) == (
                        own.decision == "futility" and not own.decided_at_final
                    )
            if not stop_on and (before := [row for row in rows if row[1] < day_of(until, times)]):
                assert until == np.inf or not monitored(design, before).ended, rows
    return seen


@pytest.mark.parametrize("name", PLANS)
def test_each_simulated_trial_is_decided_as_monitor_decides_it(name):
    assert len(assert_as_monitor(*PLANS[name], 10)) > 1


SCREENED = {
    name: PLANS[name][0]
    for name in ["followers", "levels from normal theory", "Wald's test", "given spending", "control cases", "a date"]
} | {
    "conditional power": plan(followed(futility=FUTILITY), look_back=False),
    "beta spending": plan(
        followed(futility={"rule": "spending", "function": "pocock"}), conditions={"follow_up_months": 2}
    ),
    "classical levels": plan(followed(min_cases=12), success={"rule": "classical", "function": "pocock"}),
    "stated levels": plan(followed(success={"rule": "nominal", "levels": [0.002, 0.005, 0.02]})),
}


@pytest.mark.parametrize("name", SCREENED)
def test_screening_a_follower_by_its_p_values_changes_nothing(name, monkeypatch):
    design = cs.design(SCREENED[name])

    def claimed_and_closed():
        simulated = SimulatedTrial(design, scenario_of(SCREENED[name], ve="52%"))
        return np.vstack([np.hstack([batch.claimed, batch.closed]) for batch in simulated.batches(120, 2)])

    screened = claimed_and_closed()
    monkeypatch.setattr("casesplit.calendar.simulate.followers._MOST_ALPHAS_SCREENED", 0)
    assert np.array_equal(screened, claimed_and_closed())


def near(chance, wanted, trials):
    return abs(chance - wanted) < 4 * np.sqrt(wanted * (1 - wanted) / trials)


RARE = {"enrolment": {"participants": 3_000_000, "months": 3}, "incidence": {"control_rate": 0.0002}}


def test_independent_endpoints_in_order_multiply_their_exact_powers():
    design = cs.design(plan([{"name": "A"}, {"name": "B", "power": 0.7}], futility=FUTILITY, **RARE))
    found, (first, second) = cs.simulate(design, trials=30_000, seed=1), design.designs.values()
    assert near(found.claims["A"], first.power, 30_000)
    assert near(found.all_claims, first.power * second.power, 30_000)
    assert found.any_claim == found.claims["A"]
    assert near(found.familywise_error, first.alpha, 30_000)


def test_a_nested_endpoint_agrees_with_enumeration():
    """Given Any's split, Severe's cases in each arm are binomial."""
    severe = part("Severe", 0.00008, follows="Any", target_ve="75%")
    found = cs.simulate(plan([{"name": "Any"}, severe], looks=[40], **RARE), trials=40_000, seed=1)
    wanted, controls = 0, np.arange(41)[:, None]
    for vaccine in range(found.design.designs["Any"].bounds.success[0] + 1):
        own = np.arange(vaccine + 1)
        chances = stats.binom.pmf(own, vaccine, 0.4 * 0.25 / 0.35) * stats.binom.pmf(controls, 40 - vaccine, 0.4)
        passes = stats.binom.cdf(own, own + controls, 0.5) <= 0.025
        wanted += stats.binom.pmf(vaccine, 40, 0.35 / 1.35) * chances[passes].sum()
    assert near(found.claims["Severe"], wanted, 40_000)


def test_arms_that_share_controls_agree_with_enumeration():
    """Given the time of the 30th control case, each arm's cases are Poisson."""
    whole = plan([arm("A"), arm("B"), arm("C")], share_alpha=False, count="control", looks=[30], **RARE)
    found = cs.simulate(whole, trials=40_000, seed=1)
    bound = found.design.designs["A"].bounds.success[0]

    def all_of(rate, chance):
        return stats.gamma(30).expect(lambda time: chance(stats.poisson.cdf(bound, rate * time)) ** 3)

    assert near(found.all_claims, all_of(0.35, lambda wins: wins), 40_000)
    assert near(found.familywise_error, 1 - all_of(0.7, lambda wins: 1 - wins), 40_000)
    assert [own["arm"] for own in found.to_dict()["at_nulls"]["arms"]] == ["A", "B", "C"]


@pytest.mark.parametrize(
    "keys",
    [
        {"futility": FUTILITY, "harm": {"false_alarm": 0.1}, "protection": {"ve": "-10%"}},
        {
            "incidence": {"control_rate": 0.02, "uncertainty": 3},
            "max_months": 8,
            "protection": {"half_life_months": 24},
        },
        {"incidence": {"control_rate": "60%"}, "enrolment": {"participants": 400, "months": 2}},
        {"conditions": {"follow_up_months": 2}, **dated(5)},
    ],
)
def test_a_plain_plan_is_simulated_as_a_trial_with_one_endpoint(keys):
    plain = cs.simulate(cs.Plan(**BASE | keys), trials=2_000, seed=1)
    listed = cs.simulate(plan([{"name": "A"}], **keys), trials=2_000, seed=1)
    endings = listed.tally.endpoints["A"].endings[[Ending.SUCCESS, Ending.HARM, Ending.UNDECIDED]]
    assert endings == pytest.approx([plain.success, plain.harm, plain.undecided])
    assert listed.end == plain.decision


def test_a_late_arm_has_only_its_concurrent_controls_and_its_share_of_the_enrolment():
    whole = plan([arm("A"), arm("B")], share_alpha=False, arms=[{"name": "A", "closes": 2}, {"name": "B", "opens": 1}])
    found = cs.simulate(whole, trials=10_000, seed=1)
    # A third of the 10,000 in the middle month go to each arm, and half of those in the last.
    periods = [{"start": 1, "end": 2, "participants": 6_667}, {"start": 2, "end": 3, "participants": 10_000}]
    alone = cs.simulate(cs.Plan(**BASE | {"enrolment": {"periods": periods}}), trials=10_000, seed=2)
    looks = found.tally.endpoints["B"].looks.values()
    assert [look.months[2] for look in looks] == pytest.approx([look.month.median for look in alone.looks], rel=0.01)
    assert found.claims["B"] == pytest.approx(alone.success, abs=0.017)


def test_a_narrower_endpoint_keeps_its_own_lag_and_waning():
    keys = {"incidence": {"control_rate": 0.006, "lag_days": 60}, "protection": {"half_life_months": 30}}
    nested = cs.simulate(
        plan([part("Severe", **keys), {"name": "Any", "looks": [20]}], protection={"ve": "60%"}), trials=8_000, seed=1
    )
    alone = cs.simulate(
        cs.Plan(**BASE | keys | {"null_ve": 0, "protection": {"ve": "60%", "half_life_months": 30}}),
        trials=8_000,
        seed=2,
    )
    assert nested.claims["Severe"] == pytest.approx(alone.success, abs=0.03)
    assert nested.tally.endpoints["Severe"].looks[2].months[2] == pytest.approx(alone.looks[2].month.median, rel=0.02)


def test_pooled_arms_take_their_cases_from_each_arm():
    pooled = {"name": "Both", "data": {"vaccine": ["A", "B"]}, "ratio": 2}
    whole = plan([pooled, arm("A", protection={"ve": "80%"}), arm("B", protection={"ve": "40%"})], **RARE)
    found = cs.simulate(whole, trials=10_000, seed=1)
    assert found.scenario.true_ves == {"Both": 0.6, "A": 0.8, "B": 0.4}
    own = found.design.designs["Both"]
    assert near(found.claims["Both"], own.power_of(own.bounds, 0.6), 10_000)


def test_harm_in_another_endpoints_cases_stops_the_arm_and_no_other():
    harm = {"false_alarm": 0.05, "watches": "other", "max_cases": 40}
    severe = arm("A") | {"name": "Severe", "incidence": {"control_rate": 0.01}, "protection": {"ve": "-2900%"}}
    whole = plan([arm("A", harm=harm, harm_cases="Severe"), severe, arm("B")], share_alpha=False)
    found = cs.simulate(whole, trials=2_000, seed=1)
    assert found.tally.harm > 0.99
    assert found.claims["A"] < 0.01 < 0.85 < found.claims["B"]


def test_only_the_nulls_that_are_named_are_true():
    found = cs.simulate(plan(followed()), trials=20_000, seed=1, true_nulls="Older")
    # No vaccine that leaves 0.012 of the rate of 0.02 untouched can have a VE above 40% against it all.
    at_nulls = found.to_dict()["at_nulls"]
    assert at_nulls["ve"] == pytest.approx({"Any": 0.4, "Severe": 0.65, "Older": 0})
    assert at_nulls["true_nulls"] == ["Older"]
    assert 0 < found.familywise_error < 0.025
    assert found.tally.false_claim == 0


def test_a_seed_gives_the_same_figures_and_the_endings_add_up():
    first, second = (cs.simulate(PLANS["too few cases"][0], trials=300, seed=3).to_dict() for _ in range(2))
    assert first == second
    for own in first["endpoints"]:
        assert sum(own[ending.name.lower()] for ending in Ending) == pytest.approx(1)
    assert first["endpoints"][0]["undecided"] > 0


@pytest.mark.parametrize(
    ("whole", "options", "message"),
    [
        (plan([{"name": "Any"}, part("Severe", 0.03)]), {}, "more cases than it among the controls"),
        (plan([{"name": "Any"}, part("Severe", 0.015, protection={"ve": 0})]), {}, "in the vaccine arm"),
        (plan([arm("A"), arm("B")], arms=[{"name": "B", "opens": 5}]), {}, "nobody enrols while the arm 'B'"),
        (plan([arm("A"), arm("B", enrolment={"start": 2})]), {}, "differ in their enrolment"),
        (plan([{"name": "A"}, {"name": "B", "ratio": 2}]), {}, "an arm has one size"),
        (plan(followed()), {"stop_on": "Older"}, "starts with alpha: 'Any'"),
        (plan(followed()), {"true_nulls": ["Old"]}, "true_nulls names 'Old'"),
        (plan(followed()), {"person_time": True}, "cannot go with follows"),
        (plan(followed(), protection={"prior": "beta(6, 15)"}), {}, "drawn from a prior"),
        (cs.Plan(**BASE), {"stop_on": "Any"}, "for a plan with"),
    ],
)
def test_what_cannot_be_simulated_is_refused(whole, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.simulate(whole, trials=10, **options)


def test_a_grid_has_the_figures_of_simulate_beside_a_plan_with_one_endpoint():
    whole = plan(followed())
    found = cs.grid({"whole": whole, "one": cs.Plan(**BASE)}, control_rate=[0.02, 0.04], trials=500, seed=1, jobs=1)
    alone = cs.simulate(whole, trials=500, seed=1)
    assert found.column("claim_Older")[::2] == [alone.claims["Older"], None]
    assert found.column("success")[0] == alone.any_claim
    assert found.column("decision_month_median")[1] < 0.8 * alone.end.median


def test_the_command_gives_json_and_charts(cli, tmp_path):
    (tmp_path / "trial.toml").write_text(plan(followed()).to_toml())
    outcome = cli("simulate trial.toml --trials 500 --seed 1 --stop-on Any --true-nulls Severe Older --json")
    assert json.loads(outcome.out)["at_nulls"]["true_nulls"] == ["Severe", "Older"]
    for chart, words in {"claims": "% rejected", "trial_calendar": "End of the trial"}.items():
        assert cli(f"simulate trial.toml --trials 500 --plot {chart}.svg --chart {chart}").status == 0
        assert words in (tmp_path / f"{chart}.svg").read_text()
