"""An analysis as people read it."""

import json
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import stats

import casesplit as cs
from casesplit.inference import table as table_module
from casesplit.inference.analysis_text import prose_chance

MIXED = pl.DataFrame(
    {
        "label": ["first", "second"],
        "vaccine_cases": [8, 0],
        "control_cases": [162, 5],
        "vaccine_participants": [500, None],
        "control_participants": [400, None],
        "exposure_ratio": [None, 2],
    }
)


def facts(result):
    return {fact: value for table in result.tables() for fact, value in table.cells()}


def headings(result):
    return [column.heading for column in result.tables()[0].columns]


def test_the_facts_of_one_split():
    result = cs.analyze(8, 162, time=(2214.5, 2222.5), participants=(17411, 17511), prior="uniform", thresholds=[0.9])
    ratio, shown, printed = 2214.5 / 2222.5, facts(result), result.to_dict()
    assert (shown["Person-time"], shown["Participants"]) == ("2,214.5 v 2,222.5", "17,411 v 17,511")
    inputs = [printed[f"{arm}_{kind}"] for kind in ("time", "participants") for arm in ("vaccine", "control")]
    assert inputs == [2214.5, 2222.5, 17411, 17511]
    assert shown["Vaccine share of cases"] == f"{8 / 170:.1%}"
    assert printed["posterior_mean"] == pytest.approx(1 - stats.betaprime.mean(9, 163) / ratio)
    assert shown["Posterior mean"] == f"{printed['posterior_mean']:.1%}"
    above = stats.betaprime.cdf(0.1 * ratio, 9, 163)
    assert (printed["prob_above"]["90%"], printed["prob_at_most"]["90%"]) == pytest.approx((above, 1 - above))
    assert shown["Probability that VE > 90%"] == f"{above:.2%}"
    assert f"30% or less: {stats.betaprime.sf(0.7 * ratio, 9, 163):.1e}" in shown["Probability that VE > 30%"]
    assert shown["FDA's COVID-19 success criterion"].startswith("met")


def test_the_facts_of_a_bare_split_with_no_control_case():
    shown = facts(cs.analyze(3, 0))
    assert not {"Person-time", "Participants"} & set(shown)
    assert shown["Posterior mean"] == "does not exist"
    assert shown["FDA's COVID-19 success criterion"].startswith("not met")


@pytest.mark.parametrize(
    ("split", "words"), [((0, 0), "With no cases"), ((0, 9), "observed VE is 100.0%"), ((9, 9), "median VE is 3.1%")]
)
def test_the_sentence_fits_the_split(split, words):
    assert words in cs.analyze(*split).summary()


def test_a_chance_in_prose_gains_a_digit_near_the_ends_and_never_reads_as_certain():
    chances = [0.00095, 0.001, 0.095, 0.1, 0.9, 0.905, 0.999, 0.9991]
    said = ["under 0.1%", "0.1%", "9.5%", "10%", "90%", "90.5%", "99.9%", "over 99.9%"]
    assert list(map(prose_chance, chances)) == said


@pytest.mark.parametrize(
    ("words", "vaccine", "options"),
    [
        ("1 - the risk ratio", 8, {"method": "katz"}),
        ("1 - the odds ratio", 8, {"method": "odds-mid-p"}),
        ("no limits or p-value", [8, 0], {"method": "wald"}),
        ("Exposure ratio, vaccine/control: 1, from participants", [8, 9], {"prior": "uniform_ve"}),
        ("outside the central 95%", 400, {"prior": "uniform_ve"}),
    ],
)
def test_a_note_appears_only_when_it_applies(words, vaccine, options):
    assert words in " ".join(cs.analyze(vaccine, 162, participants=(900, 900), **options).notes())
    assert words not in " ".join(cs.analyze(8, 162, participants=(900, 900)).notes())


def test_several_splits_are_shown_as_rows():
    several = cs.analyze([8, 20, 0], [162, 20, 30])
    assert several.summary().startswith("In 2 of 3 rows")
    assert [row[0] for row in several.tables()[0].cells()] == ["8 v 162", "20 v 20", "0 v 30"]
    assert (several.charts(), cs.analyze(8, 162).charts()) == (["forest"], ["posterior", "share", "observed"])
    assert "Exposure from" not in headings(several)
    assert [column.heading for column in cs.analyze_table(MIXED).rows().columns][:3] == [
        "Label",
        "Cases, vaccine v control",
        "Exposure from",
    ]
    assert "\nAge" in str(cs.analyze_table(MIXED.with_columns(group=pl.Series(["", "Age"]))))


@pytest.mark.parametrize("options", [{"method": "katz"}, {"prior": "haldane"}])
def test_a_refusal_names_the_row_at_fault(options):
    with pytest.raises(cs.InputError, match=r"row 2.*(needs the participants|improper)"):
        cs.analyze_table(MIXED, **options)


def test_json_written_in_slices_is_whole(monkeypatch):
    monkeypatch.setattr(table_module, "_JSON_ROWS_AT_ONCE", 1)
    rows = json.loads(cs.analyze_table(MIXED).to_json())["rows"]
    assert [(row["label"], row["control_cases"]) for row in rows] == [("first", 162), ("second", 5)]


def test_a_comparison_shows_labels_only_if_they_add_to_the_splits():
    assert headings(cs.compare([(3, 91), (8, 86)], ratio=2))[0] == "Cases, vaccine v control"
    named = cs.compare([(3, 91), (47, 47)], labels=["good", "poor"], prior="uniform")
    assert headings(named)[0] == "Label"
    median, lower, upper = 1 - stats.betaprime.ppf([0.5, 0.975, 0.025], 4, 92)
    assert f"{median:.0%} ({lower:.0%} to {upper:.0%}) for good; 0% (" in named.summary()
    assert len(cs.compare(np.full((20, 2), 5).tolist())) == 20


def test_what_was_assumed_or_left_unused_is_said():
    assert cs.analyze(8, 162).summary().endswith("Equal arms assumed: 1:1 allocation and equal follow-up.")
    assert "Equal arms assumed" in cs.plot(cs.analyze(8, 162)).to_json()
    assert "assumed" not in cs.analyze(8, 162, ratio="1:1").summary()
    assert "given ratio is unused" in " ".join(cs.analyze(8, 162, time=(1, 1), ratio=2).to_dict()["notes"])


def test_the_fdas_rule_goes_only_with_its_null():
    assert "FDA" in str(cs.analyze(8, 162))
    assert "two-part" not in str(cs.analyze(8, 162, null="20%")).lower() + str(cs.analyze([8, 9], 162, null=0)).lower()
    assert "Two-part success criterion" in str(cs.analyze(8, 162, null="20%", min_lower="20%"))
    assert "criterion" not in str(cs.analyze([8, 9], 162)).lower()
    assert "Criterion met" in headings(cs.analyze([8, 9], 162, min_lower="20%"))


def test_a_row_with_no_case_shows_no_result():
    cells = cs.analyze([0, 8], [0, 162]).rows().cells()[0]
    assert set(cells) == {"0 v 0", "-"}


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ((11, 185), "had 94% fewer cases than the control group, for its size; allowing for chance, the true effect "),
        ((0, 3), "had no cases; allowing for chance, the true effect could be anywhere from 142% more cases to no"),
        ((12, 10), "had 20% more cases"),
        ((3, 0), "had cases and the control group had none"),
    ],
)
def test_the_plain_sentence(cases, words):
    assert words in cs.analyze(*cases).plain_summary()


def test_the_headline_gives_the_credible_interval_with_the_posterior_median():
    result = cs.analyze(20, 60, prior="sceptical")
    median, lower, upper = 1 - stats.betaprime.ppf([0.5, 0.975, 0.025], 25, 65)
    assert f"median VE is {median:.1%} (95% credible interval {lower:.1%} to {upper:.1%})" in result.summary()
    assert "The observed VE is 66.7% (95% confidence interval 43.9% to 81.0%, exact)." in result.summary()
    assert cs.plot(result).title.subtitle[0].startswith("Posterior median: VE 61.9%. Shaded: its 95% credible")


def test_in_every_table_an_interval_follows_its_own_estimate():
    table, options = cs.example("pfizer-subgroups.csv"), {"prior": "sceptical"}
    results = [
        cs.analyze_table(table, **options),
        cs.compare("3v91 8v86", **options),
        cs.decode(94, above="90%", **options),
        cs.pool(table, "Age", **options),
        cs.sensitivity(5, 16, prior="robust(8, 162)"),
    ]
    pairs = [pair for result in results for shown in result.tables() for pair in pairwise(shown.columns)]
    before_credible = [first.key_list[-1] for first, second in pairs if second.heading == "95% credible interval"]
    before_confidence = [first.keys for first, second in pairs if "confidence interval" in second.heading]
    assert len(before_credible) == 8
    assert all(key.endswith("median") for key in before_credible)
    assert set(before_confidence) == {"ve"}
