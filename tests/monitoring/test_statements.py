"""What the conclusion, notes and methods say is true of the situation at hand."""

import datetime

import polars as pl
import pytest
from scipy import stats

import casesplit as cs
from casesplit.datacut.analysis import RecordedCut

THREE = {"target_ve": 0.7, "looks": [40, 70, 100]}
FUTILITY = {"futility": {"rule": "conditional-power", "below": 0.05}}


def after_cuts(folder, monkeypatch, split, cuts, **keys):
    """The monitoring at the last of `cuts`. The cases split as given in February, and again in April."""
    onsets = [datetime.date(2030, 2, 1), datetime.date(2030, 4, 1)]
    people = [
        (arm, onsets[number // cases] if number < 2 * cases else None)
        for arm, cases in zip("VC", split, strict=True)
        for number in range(2000)
    ]
    table = pl.DataFrame(people, {"arm": pl.String, "onset_date": pl.Date}, orient="row").with_row_index("id", 1)
    table = table.with_columns(dose_date=datetime.date(2030, 1, 1), end_date=datetime.date(2030, 6, 1))
    table.write_csv(folder / "people.csv")
    plan = cs.Plan(folder, **THREE, **keys, data={"table": "people.csv", "vaccine": "V"})
    seen = []
    monkeypatch.setattr(RecordedCut, "reports", lambda cut, _: seen.append(cut.closed.monitoring) or {})
    for date, options in cuts:
        cs.run(plan, cut=date, folder=folder / "cuts", **options)
    return seen[-1]


STOPPED = [("2030-03-01", {}), ("2030-03-01", {"stop": "The DSMB advised it"}), ("2030-05-01", {})]


@pytest.mark.parametrize(
    ("split", "at_the_analysis", "outcome"),
    [((30, 10), "futility", "futility"), ((14, 26), "continue", "null not rejected")],
)
def test_a_stopped_trial_is_not_said_to_continue(tmp_path, monkeypatch, split, at_the_analysis, outcome):
    result = after_cuts(tmp_path, monkeypatch, split, STOPPED, **FUTILITY)
    assert [row[-1] for row in result.looks_table("Primary").cells()] == [at_the_analysis, "(follow-up)"]
    assert [row[-1] for row in result.rows().cells()] == [outcome]
    notes = " ".join(result.notes())
    assert "The trial continued" not in notes
    assert "still planned" not in notes
    assert f"Other intervals at analysis 1 ({split[0]} v {split[1]})" in str(result.details())
    assert not any("Conditional power" in paragraph for paragraph in result.methods()[len(result.design.methods()) :])


def test_a_trial_that_overruled_futility_is_said_to_have_continued(tmp_path, monkeypatch):
    result = after_cuts(tmp_path, monkeypatch, (30, 10), [STOPPED[0], STOPPED[2]], **FUTILITY)
    assert "The trial continued after crossing the non-binding futility boundary at analysis 1." in result.notes()


def test_a_stopped_trial_is_not_called_on_to_stop(tmp_path, monkeypatch):
    summary = after_cuts(tmp_path, monkeypatch, (2, 38), STOPPED).summary()
    assert "is rejected. The trial was stopped" in summary
    assert "In a descriptive update to 2030-05-01, the cases split 4 vaccine to 76 control." in summary


def test_harm_gives_the_split_at_the_cut_as_well_as_at_the_crossing(tmp_path, monkeypatch):
    summary = after_cuts(tmp_path, monkeypatch, (19, 1), STOPPED[2:], harm={"tail": 0.01}).summary()
    assert "monitored for harm split 19 vaccine to 1 control" in summary
    assert "the endpoint's cases split 38 vaccine to 2 control" in summary


def several(*rows, **keys):
    endpoints = [{"name": "A", "label": "any disease"}, {"name": "B"}]
    columns = dict(zip(("endpoint", "vaccine_cases", "control_cases"), map(list, zip(*rows, strict=True)), strict=True))
    return cs.monitor(cs.Plan(**THREE | keys, endpoints=endpoints), columns)


def test_only_a_trial_short_of_its_final_analysis_is_called_on_to_stop():
    assert "calls for the trial to stop" in several(("A", 2, 38), ("B", 2, 38)).summary()
    assert "to stop" not in several(("A", 10, 90), ("B", 10, 90)).summary()


def test_an_endpoint_has_its_label_in_the_conclusion_and_the_tables():
    result = several(("A", 2, 38), ("B", 2, 38))
    assert "crossed for any disease and B" in result.summary()
    assert [row[0] for row in result.rows().cells()] == ["Any disease", "B"]
    assert result.to_frame()["endpoint"].to_list() == ["A", "B"]


def test_there_is_no_adjusted_p_value_until_efficacy_is_tested():
    later = {"success": {"rule": "spending", "at": [2, 3]}}
    assert "Adjusted p-value" not in [column.heading for column in several(("A", 2, 38), **later).rows().columns]
    assert "Adjusted p-value" in [column.heading for column in several(("A", 2, 38)).rows().columns]


@pytest.mark.parametrize(("counts", "threshold"), [((9, 31), 0.995), ((30, 70), 0.986)])
def test_a_bayesian_rule_gives_its_posterior_probability_and_threshold(counts, threshold):
    rule = {"rule": "posterior", "prior": "beta(1, 1)", "interim": 0.995, "final": 0.986}
    summary = cs.monitor(cs.Plan(**THREE, success=rule), *counts).summary()
    given = summary.partition("The posterior probability that VE exceeds 30% is ")[2]
    assert float(given.partition(",")[0]) == pytest.approx(
        stats.beta.cdf(0.7 / 1.7, counts[0] + 1, counts[1] + 1), abs=1e-6
    )
    assert f"against a threshold of {threshold}." in given
    assert summary.count("interval") == 1


def test_with_no_case_nothing_is_estimated():
    result = cs.monitor(cs.Plan(**THREE), 0, 0, final=True)
    assert "no case has occurred, so VE cannot be estimated or tested" in result.summary()
    assert len(result.tables()) == 1
    assert not result.notes()


@pytest.mark.parametrize(
    ("keys", "counts", "present", "absent"),
    [
        ({}, (14, 26), "Conditional power was", "stage-wise"),
        ({}, (2, 38), "stage-wise", "futility"),
        (FUTILITY, (2, 38), "whether or not the futility boundary is obeyed", "Conditional power"),
    ],
)
def test_the_methods_describe_only_what_is_reported(keys, counts, present, absent):
    methods = " ".join(cs.monitor(cs.Plan(**THREE, **keys), *counts).methods()[1:])
    assert present in methods
    assert absent not in methods
