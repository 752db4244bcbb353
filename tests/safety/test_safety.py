import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import casesplit as cs


@pytest.mark.parametrize(("rate", "wanted"), [(0.0002, 0.95), (0.5, 0.75), (0.1, 0.19), (1e-7, 0.8), (0.9, 0.1)])
def test_the_participants_are_the_fewest_that_do(rate, wanted):
    people = cs.safety.detect(rate=rate, probability=wanted).participants
    assert stats.binom.sf(0, people - 1, rate) < wanted - 1e-12 <= stats.binom.sf(0, people, rate)


@pytest.mark.parametrize("events", [0, 3, 2999])
def test_the_upper_limit_meets_its_equation(events):
    assert stats.binom.cdf(
        events, 3000, cs.safety.limit(participants=3000, events=events, level=0.9).upper
    ) == pytest.approx(0.1)
    assert cs.safety.limit(participants=3, events=3).upper == 1


def test_power_is_the_sum_over_fishers_tests():
    total = sum(
        stats.binom.pmf(v, 40, 0.4) * stats.binom.pmf(c, 25, 0.1)
        for v in range(41)
        for c in range(26)
        if stats.fisher_exact([[v, 40 - v], [c, 25 - c]], alternative="greater").pvalue <= 0.025
    )
    assert cs.safety.power(rate=0.1, risk_ratio=4, participants=(40, 25)).power == pytest.approx(total)


def test_adverse_events_against_statsmodels():
    result = cs.safety.events(cs.example("synthetic-adverse-events.csv"))
    rows = result.to_dict()["rows"]
    for row in rows:
        vaccine, control = row["vaccine_cases"], row["control_cases"]
        expected = confint_proportions_2indep(vaccine, 15000, control, 15000, method="newcomb")
        assert (row["difference_lower"], row["difference_upper"]) == pytest.approx(expected)
        assert row["p_value"] == pytest.approx(
            stats.fisher_exact([[vaccine, 15000 - vaccine], [control, 15000 - control]], alternative="greater").pvalue
        )
    nausea = confint_proportions_2indep(130, 15000, 118, 15000, method="score", compare="ratio", correction=False)
    assert (rows[4]["ratio_lower"], rows[4]["ratio_upper"]) == pytest.approx(nausea, rel=1e-6)
    assert [row["q_value"] for row in rows] == pytest.approx(
        multipletests([row["p_value"] for row in rows], method="fdr_bh")[1]
    )
    assert np.flatnonzero(result.flagged).tolist() == [0, 1, 2, 3]
    assert (rows[7]["ratio_lower"] > 1, rows[7]["ratio_upper"], rows[9]["ratio"]) == (True, None, None)


def test_participants_may_be_given_once():
    frame = pl.DataFrame({"Preferred term": ["Fever"], "Vaccine events": [9], "Placebo events": [1]})
    assert cs.safety.events(frame, participants=(100, 50)).to_dict()["rows"][0]["ratio"] == pytest.approx(4.5)
    with pytest.raises(cs.InputError, match="no arm sizes"):
        cs.safety.events(frame)
    with pytest.raises(cs.InputError, match=r"row 1.*more cases"):
        cs.safety.events(frame, participants=(5, 5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("detect --rate 2 --participants 10", "2%"),
        ("detect --rate 1%", "either"),
        ("limit --participants 10 --events 11", "more than"),
        ("power --rate 60% --risk-ratio 2 --participants 10 10", "risk_ratio is 2"),
        ("harm --max-cases 10", "either --tail"),
        ("harm --max-cases 99999 --tail 5%", "limit is 20,000"),
    ],
)
def test_bad_input(cli, line, message):
    assert message in cli(f"safety {line}").refusal


def test_risks_may_be_typed_as_people_quote_them(cli):
    assert cli("safety detect --rate '1 in 5,000' --probability 95% --json").json["participants"] == 14978
    assert cli("safety power --rate '2 per 100,000' --risk-ratio 9 --participants 9 9 --json").json["rate"] == 2e-5


def test_the_harm_bound_gives_its_ratio_and_every_check(cli):
    short = cli("safety harm --tail 5% --max-cases 160 --ratio 2:1").out
    assert len(short.splitlines()) <= 30
    shown = cli("safety harm --tail 5% --max-cases 160 --ratio 2:1 --details").out
    assert "control exposure is 2." in " ".join(shown.split())
    assert [int(line.split()[0]) for line in shown.splitlines() if line[:6].strip().isdigit()][-160:] == list(
        range(1, 161)
    )
    assert cli("safety harm --tail 5% --max-cases 160 --ratio 2 --json").json["ratio"] == 2


@pytest.mark.parametrize("level", ["--tail 5%", "--false-alarm 5%"])
def test_a_harm_bound_that_can_never_signal_is_refused(cli, level):
    assert "can never signal" in cli(f"safety harm --max-cases 4 {level}").refusal


def test_one_sample_size_serves_for_both_arms(cli):
    line = "safety power --rate 0.1% --risk-ratio 3 --json --participants 15000"
    assert cli(line).json == cli(f"{line} 15000").json
    assert "two values" in cli(f"{line} 15000 15000").refusal


def test_a_flagged_event_is_shown_below_the_cut_off():
    table = {
        "group": ["Local", "General", "General", "Local"],
        "event": ["Itch", "Fever", "Headache", "Rash"],
        "vaccine_cases": [3, 30, 500, 2],
        "control_cases": [4, 1, 510, 2],
    }
    result = cs.safety.events(table, participants=(9000, 9000), min_risk="1%")
    assert [(row["group"], row["label"]) for row in result.to_dict()["rows"]] == [
        ("General", "Fever"),
        ("General", "Headache"),
    ]
    assert result.summary().endswith(": Fever.")
