import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import casesplit as cs
from casesplit.core.split import case_split
from casesplit.inference.confidence.risk_difference import DIFFERENCE_METHODS

ADSL = pl.DataFrame(
    [
        ("1", "V", "V", "Y", "2030-01-01"),
        ("2", "V", "V", "Y", "2030-01-01"),
        ("3", "P", "V", "Y", "2030-03-01"),
        ("4", "P", "P", "Y", "2030-01-01"),
        ("5", "P", "P", "Y", "2030-01-01"),
        ("6", "P", None, "N", None),
        ("7", "Other", "Other", "Y", "2030-01-01"),
    ],
    schema=["USUBJID", "TRT01P", "TRT01A", "SAFFL", "TRTSDT"],
    orient="row",
)
ADAE = pl.DataFrame(
    [
        ("1", "Nerves", "Headache", "Y", "N", "MILD", "2030-01-02"),
        ("1", "Nerves", "Headache", "Y", "N", "SEVERE", "2030-04-02"),
        ("1", "Nerves", "Syncope", "Y", "Y", "MODERATE", "2030-01-05"),
        ("2", "Skin", "Rash", None, "N", "MILD", "2029-12-01"),
        ("3", "Skin", "Rash", "Y", "N", "MILD", "2030-03-02"),
        ("4", "Nerves", "Headache", "Y", "N", "MILD", None),
        ("6", "Nerves", "Headache", "Y", "Y", "SEVERE", "2030-01-02"),
        ("7", "Eyes", "Blurring", "Y", "N", "MILD", "2030-01-02"),
    ],
    schema=["USUBJID", "AEBODSYS", "AEDECOD", "TRTEMFL", "AESER", "AESEV", "ASTDT"],
    orient="row",
)


def by_arm(adae=ADAE, adsl=ADSL, **options):
    return cs.safety.events(adae, adsl=adsl, **{"vaccine": "V", "control": "P", **options})


def people(rows):
    return {row["label"]: (row["vaccine_cases"], row["control_cases"]) for row in rows}


def changed(frame, column, row, value):
    return frame.with_columns(frame[column].clone().scatter(row, value))


def test_each_person_counts_once_under_the_arm_received():
    found = by_arm().to_dict()
    assert people(found["rows"]) == {"Headache": (1, 1), "Syncope": (1, 0), "Rash": (1, 0)}
    assert (found["rows"][0]["vaccine_participants"], found["rows"][0]["control_participants"]) == (3, 2)
    assert found["rows"][0]["vaccine_episodes"] == 2
    assert people(found["organ_classes"]) == {"Nerves": (1, 1), "Skin": (1, 0)}
    assert list(people(found["overview"]).values()) == [(2, 1), (1, 0), (1, 0)]
    assert list(people(found["serious"])) == ["Any serious adverse event", "Nerves", "Syncope"]
    assert list(people(found["severe"])) == ["Any severe adverse event", "Nerves", "Headache"]
    assert (found["method"], found["columns"]["actual_arm"]) == ("miettinen-nurminen", "TRT01A")


def test_a_data_cut_drops_later_people_and_events():
    found = by_arm(cut="2030-02-01").to_dict()
    assert people(found["rows"]) == {"Headache": (1, 1), "Syncope": (1, 0)}
    assert (found["rows"][0]["vaccine_participants"], found["overview"][1]["vaccine_cases"]) == (2, 0)
    assert any("no start date" in note for note in found["notes"])


def test_no_event_yet_is_an_ordinary_result():
    result = by_arm(ADAE.drop_nulls("ASTDT"), cut="2030-01-01")
    assert (result.to_dict()["rows"], result.charts()) == ([], [])
    assert "reported for none of the 4 participants" in result.summary()


def test_without_the_flag_the_dates_say_what_is_emergent():
    assert people(by_arm(ADAE.drop("TRTEMFL")).to_dict()["rows"]) == people(by_arm().to_dict()["rows"])
    assert people(by_arm(emergent="all").to_dict()["rows"])["Rash"] == (2, 0)


def test_the_cut_off_hides_rows_and_changes_no_figure():
    every, common = by_arm().to_dict(), by_arm(min_risk="1 in 2").to_dict()
    assert common["rows"] == every["rows"][:1]
    assert common["serious"] == every["serious"]


def test_uncoded_terms_grades_and_missing_columns():
    graded = changed(ADAE, "AEDECOD", 4, None).drop("AESEV", "AESER", "AEBODSYS")
    result = by_arm(graded.with_columns(AETOXGR=pl.Series([1, 3, 4, 5, 3, None, 1, 1])))
    found = result.to_dict()
    assert people(found["rows"])["Not coded"] == (1, 0)
    assert (people(found["overview"])["Any severe adverse event"], found["serious"]) == ((2, 0), None)
    assert "do not record which events are serious" in str(result.details())


def test_a_term_in_two_classes_is_counted_in_each():
    found = by_arm(changed(ADAE, "AEBODSYS", 5, "General")).to_dict()
    headaches = [row for row in found["rows"] if row["label"] == "Headache"]
    counts = {row["organ_class"]: (row["vaccine_cases"], row["control_cases"]) for row in headaches}
    assert counts == {"General": (0, 1), "Nerves": (1, 0)}
    assert people(found["organ_classes"]) == {"General": (0, 1), "Nerves": (1, 0), "Skin": (1, 0)}


def test_the_pooled_tables_do_not_depend_on_the_arms():
    result = cs.safety.events(ADAE, adsl=ADSL, pooled=True)
    without = cs.safety.events(ADAE, adsl=ADSL.drop("TRT01A", "TRT01P"), pooled=True)
    assert (result.to_json(), result.unblinded) == (without.to_json(), False)
    assert str(result.details()) == str(without.details())
    assert [result.to_dict()["overview"][0][key] for key in ("cases", "participants")] == [4, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adsl": ADSL.drop("TRT01A")}, "arm received"),
        ({"adsl": ADSL.drop("SAFFL")}, "safety analysis set"),
        ({"adsl": ADSL.tail(6)}, "row 1.*no such participant"),
        ({"adsl": pl.concat([ADSL, ADSL.head(1)])}, "duplicated"),
        ({"adsl": changed(ADSL, "TRT01A", 0, None)}, "needs an arm"),
        ({"adae": ADAE.drop("TRTEMFL", "ASTDT")}, "TRTEMFL"),
        ({"adae": changed(ADAE, "AESER", 0, "maybe")}, "row 1.*Y, N or empty"),
        ({"adae": changed(ADAE, "AESEV", 0, "bad")}, "row 1.*mild, moderate"),
        ({"adae": ADAE.with_columns(AEREL=pl.lit("4"))}, "row 1.*whether the event is related"),
        ({"adae": ADAE.with_columns(AEOUT=pl.lit("5"))}, "row 1.*an outcome such as"),
        ({"adae": changed(ADAE, "ASTDT", 0, "2030-02-30")}, "row 1.*must be a date"),
        ({"adae": ADAE.rename({"AESER": "Schwerwiegend"})}, "'Schwerwiegend' could be the flag of a serious event"),
        ({"adae": ADAE.with_columns(Result=pl.lit("Died"))}, "'Result' could be a record of deaths"),
        ({"adsl": ADSL.with_columns(DTHDY=9)}, "'DTHDY' could be a record of deaths"),
        ({"adae": ADAE.with_columns(AVALC=pl.lit("N"))}, "'AVALC' could be whether each event occurred"),
        ({"adae": ADAE.with_columns(APERIOD=2)}, "'APERIOD' could tell of a crossover"),
        ({"adsl": ADSL.with_columns(TR02SDT=pl.lit("2030-03-01"))}, "'TR02SDT' could tell of a crossover"),
        ({"adae": ADAE.rename({"AEDECOD": "FAOBJ"})}, "safety reactions"),
        ({"adae": {"id": [1], "dose": [1], "day": [1], "pain": [0]}}, "safety reactions"),
        ({"adae": {"id": [1], "dose": [1], "day": [1], "pain": [0]}, "adsl": None}, "safety reactions"),
        ({"window": 0}, "window"),
        ({"window": 28, "adae": ADAE.drop("ASTDT")}, "which a window needs"),
        ({"adae": ADAE.with_columns(TRTEMFL=pl.lit(""))}, "no event would count"),
        ({"control": None}, "name the control"),
        ({"vaccine": None}, "never guessed"),
        ({"cut": "2020-01-01"}, "nobody"),
        ({"participants": (5, 5)}, "ADSL gives"),
        ({"adsl": None, "adae": {"event": ["Fever"]}}, "is for ADaM"),
        ({"adsl": None, "vaccine": None, "control": None}, "give ADSL"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(cs.InputError, match=message):
        by_arm(**options)


def test_the_cdisc_pilot_study(cli, shared_data):
    """The data set's own first-occurrence flags mark one row for each person, overall and in each class and term."""
    import pyreadstat

    found = cli(
        f"safety events {shared_data}/cdisc_adae.xpt --adsl {shared_data}/cdisc_adsl.xpt "
        "--vaccine 'Xanomeline High Dose' --control Placebo --json"
    ).json
    rows = pyreadstat.read_xport(shared_data / "cdisc_adae.xpt", output_format="polars")[0]
    rows = rows.filter(pl.col("TRTA") != "Xanomeline Low Dose")
    for key, flag, label in (("rows", "AOCCPFL", "AEDECOD"), ("organ_classes", "AOCCSFL", "AEBODSYS")):
        placebo = pl.col("TRTA") == "Placebo"
        firsts = rows.filter(pl.col(flag) == "Y").group_by(label).agg(v=(~placebo).sum(), c=placebo.sum())
        assert people(found[key]) == {name: (vaccine, control) for name, vaccine, control in firsts.rows()}
    assert people(found["overview"])["Any adverse event"] == (76, 65)


def _score(difference, vaccine, control, n1, n0):
    def slope(risk):
        other = risk + difference
        return (vaccine - n1 * other) / (other * (1 - other)) + (control - n0 * risk) / (risk * (1 - risk))

    low, high = max(0, -difference) + 1e-15, min(1, 1 - difference) - 1e-15
    risk = low if slope(low) < 0 else high if slope(high) > 0 else optimize.brentq(slope, low, high, xtol=1e-22)
    variance = (risk + difference) * (1 - risk - difference) / n1 + risk * (1 - risk) / n0
    return (vaccine / n1 - control / n0 - difference) / np.sqrt(variance * (n1 + n0) / (n1 + n0 - 1))


@pytest.mark.parametrize(
    "counts", [(0, 0, 10, 20), (56, 48, 70, 80), (10, 0, 10, 20), (5, 5, 5, 5), (3, 0, 10**7, 10**7), (0, 9, 7, 9)]
)
def test_miettinen_nurminen_limits_meet_their_equation(counts):
    vaccine, control, *sizes = counts
    limits = DIFFERENCE_METHODS["miettinen-nurminen"].limits(case_split([vaccine], [control], participants=sizes), 0.95)
    for (limit,), sign in zip(limits, (1, -1), strict=True):
        if vaccine / sizes[0] - control / sizes[1] == -sign:
            assert limit == -sign
        else:
            assert _score(limit, *counts) == pytest.approx(sign * stats.norm.ppf(0.975), rel=1e-6)


def test_an_empty_analysis_variable_takes_the_collected_one():
    severe = changed(ADAE.with_columns(ASEV=pl.lit(None, pl.String)), "ASEV", 4, "Severe")
    assert people(by_arm(severe).to_dict()["overview"])["Any severe adverse event"] == (2, 0)
    classes = ADAE.with_columns(AESOC="AEBODSYS", AEBODSYS=pl.lit(None, pl.String))
    assert by_arm(classes).to_dict()["organ_classes"] == by_arm().to_dict()["organ_classes"]


def test_severity_as_a_number():
    numbered = ADAE.with_columns(AESEVN=pl.col("AESEV").replace_strict({"MILD": 1, "MODERATE": 2, "SEVERE": 3}))
    assert by_arm(numbered.drop("AESEV")).to_dict()["severe"] == by_arm().to_dict()["severe"]


def test_an_event_that_did_not_occur_is_not_counted():
    asked = ADAE.with_columns(AEOCCUR=pl.Series(["Y", None, "N", "Y", "Y", "N", "Y", "Y"]))
    found = by_arm(asked).to_dict()
    assert people(found["rows"]) == {"Headache": (1, 0), "Rash": (1, 0), "Syncope": (0, 0)}
    # That row is marked serious too, so it is not lost.
    assert [row["term"] for row in found["not_counted"] if row["why"] == "Marked as not having occurred"] == ["Syncope"]
