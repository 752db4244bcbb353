"""Analyses given as plain counts, in the library and on the command line."""

import json

import numpy as np
import pytest

import casesplit as cs
from casesplit.cli.app import run

PLAN = cs.Plan(target_ve=0.7, looks=[40, 70, 100])
TABLE = {"vaccine_cases": [14, 25], "control_cases": [26, 45], "vaccine_time": [90, 190], "control_time": [100, 200]}


@pytest.fixture
def monitor(tmp_path, capsys):
    (tmp_path / "plan.toml").write_text(PLAN.to_toml())

    def command(words):
        status = run(["monitor", str(tmp_path / "plan.toml"), *words.split()])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return command


@pytest.mark.parametrize("time", [(90, 100, 190, 200), [(90, 100), (190, 200)]])
@pytest.mark.parametrize(
    "counts", [(14, 26, 25, 45), ([14, 26, 25, 45],), ([(14, 26), (25, 45)],), (np.array([[14, 26], [25, 45]]),)]
)
def test_counts_give_what_their_table_gives(counts, time):
    assert cs.monitor(PLAN, *counts, time=time).to_dict() == cs.monitor(PLAN, TABLE).to_dict()


def test_the_command_takes_counts_person_time_and_final(monitor):
    assert monitor("14 26 25 45 --time 90 100 190 200 --json") == cs.monitor(PLAN, TABLE).to_dict()
    assert not monitor("34 61 --json")["ended"]
    marked = cs.monitor(PLAN, {"vaccine_cases": [14, 34], "control_cases": [26, 61], "final": ["no", "yes"]})
    assert monitor("14 26 34 61 --final --json")["looks"] == marked.to_dict()["looks"]
    assert marked.ended
    assert monitor("14 26 --time 1 4 --confirm vaccine_time --json")["looks"][0]["exposure_ratio"] == 0.25


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "no cases are given"),
        ("20", "counts come in pairs, but 1 is given"),
        ("20 27 30", "counts come in pairs, but 3 are given"),
        ("20.5 27", "'20.5' is not a count of cases"),
        ("-1 27", "a count of cases is -1"),
        ("20 27 10 30", "fall, from 20 v 27 to 10 v 30 at analysis 2"),
        ("14 26 25 45 --time 90 100", "4 counts of cases but 2 person-times"),
        ("14 26 --time 0 100", "a person-time is 0"),
        ("14 26 --time 1 100", "units seem to differ"),
        ("looks.csv --time 90 100", "--time goes with counts"),
        ("looks.csv --final", "--final goes with counts"),
    ],
)
def test_a_mistake_gets_a_plain_message(monitor, words, message):
    assert message in monitor(words)


def test_counts_that_could_be_misread_are_refused():
    with pytest.raises(cs.InputError, match="plain numbers"):
        cs.monitor(PLAN, [14, 25], [26, 45])
    with pytest.raises(cs.InputError, match=r"not in \(vaccine, control\) pairs"):
        cs.monitor(PLAN, [(14, 26, 40)])
    with pytest.raises(cs.InputError, match="plain numbers"):
        cs.monitor(PLAN, TABLE, 30, 70)
    with pytest.raises(cs.InputError, match="the plan has 2 endpoints"):
        cs.monitor(cs.Plan(target_ve=0.7, endpoints=[{"name": "A"}, {"name": "B"}]), 20, 27)
