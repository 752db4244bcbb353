import json
import math

import pytest

import casesplit as cs

SCENARIO = {"target_ve": "60%", "enrolment": {"months": 3}, "incidence": {"control_rate": 0.02}, "goal": {"by": 9}}


def vaccines(names="ABC", **keys):
    endpoints = [{"name": name, "data": {"vaccine": name}} for name in names]
    return cs.Plan(**SCENARIO | keys, share_alpha=False, endpoints=endpoints)


@pytest.fixture(scope="module")
def three():
    return cs.enrol(vaccines())


def test_three_vaccines_need_a_third_fewer_than_three_trials(three):
    found, alone = three.allocation, cs.enrol(cs.Plan(**SCENARIO)).participants
    assert found.separate == 3 * alone
    assert found.planned.participants == three.participants == 2 * alone
    assert found.saving > 1 / 3
    assert 1 / 4 < found.best.control_share < 1 / 2


def test_each_share_is_a_two_arm_trial_with_two_more_arms(three):
    for share in three.allocation.shares[::4]:
        alone = cs.enrol(cs.Plan(**SCENARIO, ratio=share.ratio)).participants
        assert share.participants == math.ceil(round(alone * (1 + 3 * share.ratio) / (1 + share.ratio), 6))
        assert share.control_share == pytest.approx(1 / (1 + 3 * share.ratio))


def test_the_recommended_trial_keeps_the_power_and_the_date(three):
    best = three.allocation.best
    found = cs.simulate(vaccines(ratio=best.ratio), participants=best.participants, trials=10_000, seed=1)
    assert list(found.claims.values()) == pytest.approx([0.9] * 3, abs=0.015)
    assert found.tally.endpoints["A"].looks[0].months[2] == pytest.approx(9, abs=0.05)


def test_the_arm_that_opens_last_sets_the_size():
    plan = vaccines("AB", arms=[{"name": "B", "opens": 1.5}])
    found = cs.enrol(plan, by=12, probability="80%")
    assert found.participants == found.needed["B"] > 1.5 * found.needed["A"]
    simulated = cs.simulate(plan.changed(max_months=12), participants=found.participants, trials=5_000, seed=1)
    assert simulated.tally.endpoints["B"].looks[0].reached == pytest.approx(0.8, abs=0.025)


def test_without_a_goal_the_date_is_the_plans_own_and_fixed_looks_keep_their_power(cli, tmp_path):
    plan = vaccines("AB", goal=None, enrolment={"months": 3, "participants": 30_000}, looks=[50, 100])
    (tmp_path / "two.toml").write_text(plan.to_toml())
    found = json.loads(cli("design two.toml --json --plot share.svg --chart control_share").out)["calendar"]
    assert found["allocation"]["planned"]["participants"] == pytest.approx(30_000, abs=5)
    assert {share["ratio"]: share["cases"]["A"] for share in found["allocation"]["shares"]}[1] == pytest.approx(
        100, abs=3
    )
    assert "Separate trials" in (tmp_path / "share.svg").read_text()


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"looks": [100], "success": {"rule": "counts", "at_most": [30]}}, "fit no other ratio"),
        ({"arms": [{"name": "B", "opens": 4}]}, "No sample size or dates are given: nobody enrols"),
        ({"incidence": None}, "add to the plan: [incidence] control_rate"),
    ],
)
def test_the_bounds_are_shown_with_the_reason_for_no_recommendation(keys, note, cli, tmp_path):
    (tmp_path / "two.toml").write_text(vaccines("AB", **keys).to_toml())
    found = json.loads(cli("design two.toml --json").out)
    assert len(found["endpoints"]) == 2
    assert note in " ".join(found["notes"])


def test_without_a_goal_each_arm_keeps_its_own_date():
    arms = [{"name": "A", "closes": 3}, {"name": "B", "opens": 3}]
    plan = vaccines("AB", goal=None, enrolment={"months": 6, "participants": 60_000}, arms=arms)
    planned = cs.design(plan).calendar.allocation.planned
    # Arms that are never open together share nobody.
    assert planned.participants == pytest.approx(60_000, abs=10)
    assert planned.separate == pytest.approx(60_000, abs=10)
