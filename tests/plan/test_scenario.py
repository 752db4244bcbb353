import tomllib

import pytest

import casesplit as cs

PLAN = cs.read_plan(cs.example("pfizer-calendar.toml"))


def rates(*periods, control_rate=None):
    rows = [{"start": start, "end": end, "control_rate": rate} for start, end, rate in periods]
    return {"incidence": {"control_rate": control_rate, "periods": rows}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"incidence": {"control_rate": -0.1}}, "incidence.control_rate"),
        ({"incidence": {"dropout_rate": float("nan")}}, "incidence.dropout_rate"),
        ({"incidence": {"lag_days": -1}}, "incidence.lag_days"),
        ({"incidence": {"control_rat": 1}}, "control_rate"),
        ({"enrolment": {"participants": 10.5}}, "enrolment.participants"),
        ({"enrolment": {"ramp_months": 4}}, "enrolment.ramp_months is 4"),
        ({"enrolment": {"non_evaluable": 20}}, 'write "20%"'),
        ({"enrolment": {"start": "2020-01-01"}}, "starts before start_date"),
        ({"enrolment": {"months": None, "periods": [{"start": 0, "end": 1, "participants": 5}]}}, "add up to 5"),
        ({"enrolment": {"periods": [{"start": 0, "participants": 44_000}]}}, "row 1 has no end"),
        (rates((0, 2, 0.1), (1, None, 0.1)), "incidence.periods row 2 overlaps row 1"),
        (rates((0, 2, 0.1), (2, None, -1)), "periods.*2.*control_rate"),
        (rates((3, None, 0.1), (0, None, 0.1), control_rate=0), "row 2 starts no later than row 1"),
        (rates((0, 1, 0.1), (2, None, 0.1)), "gap before row 2"),
        (rates((0, 1, 0.1)), "what follows row 1"),
        (rates((2, 1, 0.1), control_rate=0), "row 1 does not end after it starts"),
        ({**rates(("2020-07-27", None, 0.1)), "start_date": None}, "needs start_date"),
        ({"protection": {"ve": 0.5, "prior": "uniform"}}, "protection.ve cannot go with prior"),
        ({"regions": [{"name": "East"}]}, "row 1 .'East'. needs participants"),
        ({"regions": [{"name": "East", "participants": 9}]}, "regions add up to 9"),
        ({"goal": {"by": True}}, "by is"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(cs.InputError, match=message):
        PLAN.changed(**keys)


def test_whole_calendar_months_follow_one_another():
    months = rates(("2020-07-01", "2020-07-31", 0.013), ("2020-08-01", None, 0.013))
    assert cs.enrol(PLAN.changed(**months), by=6).participants == cs.enrol(PLAN, by=6).participants


def test_a_scenario_survives_being_written_out():
    plan = cs.read_plan(cs.example("regions.toml")).changed(protection={"ve": "-150%"})
    assert cs.Plan(**tomllib.loads(plan.to_toml())) == plan
