"""No death or serious event is left out, and the overview's tables agree with a count made one row at a time."""

import datetime
import random
from collections import Counter

import polars as pl
import pytest
from scipy import stats

import casesplit as cs

DOSED = "2031-03-02"


def counted(events, subjects=None, **options):
    """`events` has columns for the rows of ADAE, one a participant. The first two are vaccinees, of four."""
    size = len(next(iter(events.values())))
    adae = {"USUBJID": list("1234")[:size], "AEDECOD": ["Fever"] * size, **events}
    adsl = {"USUBJID": list("1234"), "TRT01A": ["Vaccine"] * 2 + ["Placebo"] * 2, "SAFFL": ["Y"] * 4}
    adsl |= {"TRTSDT": [DOSED] * 4, **(subjects or {})}
    if "ASTDT" not in adae and "AESTDTC" not in adae:
        adae = {"TRTEMFL": ["Y"] * size, **adae}
    return cs.safety.events(adae, adsl=adsl, **{"vaccine": "Vaccine", "control": "Placebo", **options}).to_dict()


def pair(row):
    return row["vaccine_cases"], row["control_cases"]


def line(found, words):
    return next(pair(row) for row in found["overview"] if words in row["label"])


def deaths(found):
    return {(row["arm"], row["why"]): row["participants"] for row in found["deaths"]}


@pytest.mark.parametrize(
    "columns",
    [
        {"AESDTH": ["y", "n"]},
        {"AESDTH": [1, 0]},
        {"AESDTH": [None, "N"], "AEOUT": ["FATAL", "NOT RECOVERED/NOT RESOLVED"]},
        {"Outcome": ["Patient died", "Non-fatal"]},
        {"AEOUT": ["Fatal/not resolved", "Ongoing at time of death"]},
        {"AETOXGR": [5, 4], "AESER": ["N", "N"]},
        {"AEDECOD": ["Sudden death", "Foetal death"]},
        {"AETOXGR": ["Grade 5 - Death", "Grade 1"], "AESEV": ["SEVERE", "MILD"]},
        {"ATOXGR": [None, "2"], "AETOXGR": ["5", "2"]},
    ],
)
def test_a_fatal_event_is_known_from_any_record_of_it(columns):
    found = counted(columns)
    assert (line(found, "fatal"), deaths(found)) == ((1, 0), {("Vaccine", None): 1})


@pytest.mark.parametrize(
    "columns",
    [
        {"DTHFL": "Y"},
        {"DTHDT": "2031-05-01"},
        {"DTHDTC": "2031-05"},
        {"DCSREAS": "Subject died"},
        {"DCSREAS": "DEATH"},
        {"died": "yes"},
    ],
)
def test_a_death_with_no_event_is_known_from_adsl(columns):
    found = counted({"AESER": ["N"]}, {name: [None, None, None, value] for name, value in columns.items()})
    assert deaths(found) == {("Control", "With no fatal event on record"): 1}


def test_a_death_after_the_cut_is_not_yet_counted():
    events = {"ASTDT": ["2031-03-05", "2031-06-01"], "AEOUT": ["FATAL", "FATAL"]}
    subjects = {"DTHFL": ["Y"] * 4, "DTHDT": ["2031-06-01", None, "2031-06-01", "2031-04-01"]}
    found = counted(events, subjects, cut="2031-05-01")
    later = "Died after the data cut, of an event that began by it"
    assert deaths(found) == {("Vaccine", later): 1, ("Control", "With no fatal event on record"): 1}
    assert line(found, "fatal") == (1, 0)


def test_an_adae_with_no_rows_is_a_trial_with_no_event_yet(tmp_path):
    (tmp_path / "adae.csv").write_text("USUBJID,AEDECOD,AEBODSYS,ASTDT,AESER,AEREL,AESEV,AEOUT,AEACN,APERIOD\n")
    adsl = {"USUBJID": [1, 2], "TRT01A": ["V", "P"], "SAFFL": ["Y"] * 2, "TRTSDT": [DOSED] * 2, "DTHFL": [None, "Y"]}
    found = cs.safety.events(tmp_path / "adae.csv", adsl=adsl, vaccine="V", cut="2031-05-01")
    assert "In all, 1 participant died: 0 in the Vaccine arm and 1 in the Control arm." in found.summary()
    assert [pair(row) for row in found.to_dict()["overview"]] == [(0, 0)] * 7
    assert found.to_dict()["not_recorded"] == ["medically attended", "of special interest"]
    assert any("has no rows" in note for note in found.notes())
    assert "do not record which events are: medically attended" in str(found)


@pytest.mark.parametrize(
    ("events", "subjects", "question"),
    [
        ({"AESDTH": [None, None], "AEOUTC": ["RECOVERED", "FATAL"]}, {}, "'AEOUTC' could be a record of deaths"),
        ({"AEOUTN": [5, 1]}, {}, "'AEOUTN' could be each event's outcome"),
        ({"AESDTH": ["N", "N"], "Outcome code": ["5", None]}, {}, "'Outcome code' could be each event's outcome"),
        ({"AEOUT": [None], "AEDTHDT": ["2031-04-01"]}, {}, "'AEDTHDT' could be a record of deaths"),
        ({"AESER": ["N"]}, {"DTHFL": ["N"] * 4, "DTHCAUS": [None, "Stroke"] * 2}, "'DTHCAUS' could be a record"),
        ({"Type": ["Serious", "Non-serious"]}, {}, "'Type' could be the flag of a serious"),
        ({"AESER": [None, None], "Grave": [1, 0]}, {}, "'Grave' could be the flag of a serious"),
        ({"AESER": ["N"]}, {"TRT02A": [None, None, "Vaccine", None]}, "'TRT02A' could tell of a crossover"),
        ({"AESER": ["N"]}, {"CROSSFL": [None, None, "Y", None]}, "'CROSSFL' could tell of a crossover"),
    ],
)
def test_a_column_that_could_change_the_count_is_a_question(events, subjects, question):
    with pytest.raises(cs.InputError, match=question):
        counted(events, subjects)


def test_a_column_that_only_describes_known_deaths_is_no_question():
    found = counted({"AEOUT": ["FATAL"], "AEOUTN": [5], "DTHCAUS": ["Stroke"]}, {"DTH30FL": ["Y", "N", "N", None]})
    assert deaths(found) == {("Vaccine", None): 1}


def test_the_time_of_a_numbered_dose_is_read():
    events = {"AESTDTC": [f"{DOSED}T08:00", f"{DOSED}T12:00"]}
    assert line(counted(events, {"VAX01DT": [DOSED] * 4, "VAX01DTM": [f"{DOSED}T11:00"] * 4}), "Any adverse") == (1, 0)


def test_a_criterion_makes_an_event_serious_unless_it_is_marked_otherwise():
    found = counted({"AESER": [None, "N", "N"], "AESLIFE": ["N"] * 3, "AESHOSP": ["Y", "Y", "N"]})
    assert line(found, "serious") == (1, 0)
    assert [(row["arm"], row["why"][:21]) for row in found["not_counted"]] == [("Vaccine", "Marked as not serious")]
    assert line(counted({"AESHOSP": ["N", "Y"]}), "serious") == line(counted({"Serious Event": [0, 1]}), "serious")


@pytest.mark.parametrize(
    ("columns", "emergent"),
    [
        ({"ASTDT": DOSED, "ASTDTM": f"{DOSED}T08:00"}, False),
        ({"ASTDT": DOSED, "ASTDTM": "02MAR2031:10:59:00"}, False),
        ({"ASTDT": DOSED, "ASTDTM": datetime.datetime(2031, 3, 2, 8)}, False),
        ({"ASTDT": DOSED, "ASTDTM": f"{DOSED}T11:00"}, True),
        ({"ASTDT": DOSED, "ASTDTM": f"{DOSED}T00:00:00"}, True),
        ({"ASTDT": DOSED, "ASTTM": "8:00"}, False),
        ({"ASTDT": DOSED, "ASTTM": "2:00 PM"}, True),
        ({"ASTDT": DOSED, "ASTTM": 8 * 3600}, False),
        ({"ASTDT": DOSED, "AENDT": DOSED, "AENTM": "9:30"}, False),
        ({"ASTDT": DOSED}, True),
        ({"AESTDTC": f"{DOSED}T11"}, True),
        ({"AESTDTC": f"{DOSED}T08:00"}, False),
        ({"AESTDTC": "2031-02"}, False),
        ({"AESTDTC": "2031-03"}, True),
        ({"AESTDTC": "2030"}, False),
        ({"AESTDTC": "2031---01"}, True),
        ({"AESTDTC": "UN-FEB-2031"}, False),
        ({"AESTDTC": "UNK", "AEENDTC": "ONGOING"}, True),
        ({"AESTDTC": "2031", "AEENDTC": "2031-02"}, False),
        ({"ASTDT": None, "AESTDTC": "2031-01"}, False),
        ({"ASTDT": None, "AENDT": "2031-02-01"}, False),
        ({"ASTDT": "2031-03-05", "AENDT": "2030-03-06"}, True),
        ({"TRTEMFL": "Y", "ASTDT": "2031-01-01", "AENDT": "2031-02-01"}, False),
        ({"TRTEMFL": "Y", "ASTDT": "2031-01-01", "AENDT": "2031-04-01"}, True),
    ],
)
def test_an_event_before_the_dose_is_not_treatment_emergent(columns, emergent):
    found = counted({name: [value] for name, value in columns.items()}, {"TRTSDTM": [f"{DOSED}T11:00"] * 4})
    assert line(found, "Any adverse") == (emergent, 0)


def test_a_sas_file_keeps_its_times_of_day(tmp_path):
    import pyreadstat

    times = [datetime.datetime(2031, 3, 2, hour, minute) for hour, minute in ((10, 59), (11, 0))]
    adae = pl.DataFrame({"USUBJID": ["1", "2"], "AEDECOD": "Fever", "ASTDTM": times})
    pyreadstat.write_xport(adae, tmp_path / "adae.xpt")
    adsl = {"USUBJID": ["1", "2"], "SAFFL": ["Y", "Y"], "TRTSDTM": [f"{DOSED}T11:00"] * 2}
    assert cs.safety.events(tmp_path / "adae.xpt", adsl=adsl, pooled=True).to_dict()["rows"][0]["cases"] == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"CEOCCUR": ["Y", "N", "n", "N"]},
        {"CEOCCUR": ["Y", None, None, "N"], "CEPRESP": ["Y"] * 4},
        {"CESTAT": [None, "NOT DONE", "NOT DONE", "Not done"]},
        {"occurred": [True, False, False, False]},
        {"grade": [2, 0, 0, 0]},
        {"severity": ["Mild", "None", "none", "Absent"]},
        {"AEDECOD": ["Fever", "None", "NONE", "No adverse events"]},
    ],
)
def test_a_row_that_denies_an_event_is_none(columns):
    assert [pair(row) for row in counted(columns)["rows"]] == [(1, 0)]


EARLY, LATE = "2031-03-05", "2031-09-05"
SECOND = {"TRT02A": [None, None, "Vaccine", "Vaccine"]}


@pytest.mark.parametrize(
    ("events", "subjects"),
    [
        ({}, SECOND | {"TR02SDT": [None, None, "2031-09-01", "2031-09-01"]}),
        ({}, {"TRT02A": [None, None, "Open-label dose", "Open-label dose"], "AP02SDT": ["2031-09-05"] * 4}),
        ({}, {"CROSSDT": [None, None, "2031-09-01", "2031-09-01"]}),
        ({"APERIOD": [1, 1, 1, 2]}, SECOND),
        ({"TRTA": ["Vaccine", "Vaccine", "Placebo", "Vaccine"]}, {}),
        ({"TRTA": ["Vaccine", "Vaccine", "Placebo", "Placebo-Vaccine"]}, {}),
        ({"EPOCH": ["BLINDED TREATMENT"] * 3 + ["OPEN LABEL TREATMENT"]}, {}),
    ],
)
def test_events_after_a_crossover_are_counted_apart(events, subjects):
    found = counted({"ASTDT": [EARLY, LATE, EARLY, LATE], **events}, subjects)
    assert line(found, "Any adverse") == (2, 1)
    assert [(row["group_0_cases"], row["group_1_cases"]) for row in found["after_crossover"]["rows"]] == [(0, 1)]


@pytest.mark.parametrize("second", [["Vaccine", "Placebo"], ["Booster B", "Placebo, dose 2"]])
def test_a_second_dose_is_no_crossover(second):
    second = [second[0]] * 2 + [second[1]] * 2
    found = counted({"ASTDT": [LATE] * 4, "APERIOD": [2] * 4, "TRTA": second}, {"TRT02A": second})
    assert (line(found, "Any adverse"), "after_crossover" in found) == ((2, 2), False)


START, CUT = datetime.date(2031, 1, 1), 200


def random_trial(seed):
    """Participants and their events, with days as numbers."""
    draw, people = random.Random(seed), []
    for number in range(240):
        first, arm = draw.randrange(60), draw.choice(["Vaccine", "Vaccine", "Placebo", "Placebo", "Other"])
        person = {"id": str(number), "arm": arm, "safe": draw.random() < 0.9, "died": draw.random() < 0.05}
        person["doses"] = [first, first + 21] if draw.random() < 0.9 else [first]
        person["left"] = first + draw.randrange(130, 260)
        person["crossed"] = first + 100 if arm == "Placebo" and draw.random() < 0.5 else None
        person["events"] = [
            {
                "term": draw.choice("ABC"),
                "day": first + draw.randrange(-10, 130),
                "grade": draw.choice([1, 1, 2, 2, 3, 4, 5, None]),
                **{flag: draw.random() < 0.3 for flag in ("serious", "related", "attended", "special", "withdrawn")},
            }
            for _ in range(draw.randrange(4))
        ]
        people.append(person)
    return people


def as_adam(people):
    def date(day):
        return None if day is None else START + datetime.timedelta(day)

    adsl = [
        {
            "USUBJID": person["id"],
            "TRT01A": person["arm"],
            "SAFFL": "NY"[person["safe"]],
            "TRTSDT": date(person["doses"][0]),
            "DOSE2DT": date([*person["doses"], None][1]),
            "EOSDT": date(person["left"]),
            "DTHFL": "NY"[person["died"]],
            "TRT02A": person["crossed"] and "Vaccine",
            "TR02SDT": date(person["crossed"]),
        }
        for person in people
    ]
    adae = [
        {
            "USUBJID": person["id"],
            "AEDECOD": event["term"],
            "ASTDT": date(event["day"]),
            "AETOXGR": event["grade"],
            "AESER": "NY"[event["serious"]],
            "AEREL": ["UNLIKELY RELATED", "POSSIBLY RELATED"][event["related"]],
            "MAAEFL": "NY"[event["attended"]],
            "AESIFL": "NY"[event["special"]],
            "AEACN": ["DOSE NOT CHANGED", "DRUG WITHDRAWN"][event["withdrawn"]],
        }
        for person in people
        for event in person["events"]
    ]
    return (pl.DataFrame(rows, infer_schema_length=None) for rows in (adae, adsl))


OVERVIEW = [
    lambda event: True,
    lambda event: event["related"],
    lambda event: (event["grade"] or 0) >= 3,
    lambda event: event["serious"],
    lambda event: event["serious"] and event["related"],
    lambda event: event["attended"],
    lambda event: event["special"],
    lambda event: event["withdrawn"],
    lambda event: event["grade"] == 5,
]


def dose_before(person, event, days):
    """The number of the latest dose, if the event began within so many days of it."""
    given = [day for day in person["doses"] if day <= event["day"]]
    return len(given) if given and event["day"] - given[-1] < days else None


@pytest.mark.parametrize(("seed", "window"), [(1, None), (2, None), (3, 14)])
def test_the_tables_against_a_count_by_hand(seed, window):
    people = random_trial(seed)
    adae, adsl = as_adam(people)
    cut = START + datetime.timedelta(CUT)
    found = cs.safety.events(adae, adsl=adsl, vaccine="Vaccine", control="Placebo", cut=cut, window=window).to_dict()

    def counts(person, event):
        blinded = person["doses"][0] <= event["day"] < (person["crossed"] or CUT + 1)
        return blinded and (not window or dose_before(person, event, window))

    for key, arm in (("vaccine", "Vaccine"), ("control", "Placebo")):
        members = [person for person in people if person["arm"] == arm and person["safe"]]
        had = [(person, [event for event in person["events"] if counts(person, event)]) for person in members]
        assert [row[f"{key}_cases"] for row in found["overview"]] == [
            sum(any(map(kind, events)) for _, events in had) for kind in OVERVIEW
        ]
        after_doses = [
            (
                sum(any(kind(e) and dose_before(p, e, window or 28) in doses for e in events) for p, events in had),
                sum(len(person["doses"]) >= doses[0] for person in members),
            )
            for doses in ([1], [2], [1, 2])
            for kind in OVERVIEW
        ]
        assert [(row[f"{key}_cases"], row[f"{key}_participants"]) for row in found["windows"]] == after_doses
        for row in found["grades"]:
            of_term = (
                [e["grade"] or 0 for e in events if row["label"] in (e["term"], "Any adverse event")]
                for _, events in had
            )
            worst = Counter(max(grades) for grades in of_term if grades)
            assert [row[f"{key}_ungraded"], *(row[f"{key}_grade_{n}"] for n in range(1, 6))] == [
                worst[n] for n in range(6)
            ]
        for row, kind in zip(found["rates"] or (), OVERVIEW, strict=False):
            days = 0
            for person, events in had:
                ends = [person["left"], CUT, (person["crossed"] or 999) - 1, *(e["day"] for e in events if kind(e))]
                days += min(ends) - person["doses"][0] + 1
            assert row[f"{key}_rate"] == pytest.approx(row[f"{key}_cases"] / days * 365.25)
    assert bool(found["rates"]) != bool(window)
    for row in found["rates"] or ():
        vaccine, control = pair(row)
        odds = row["ratio_lower"] * row["vaccine_person_years"] / row["control_person_years"]
        assert stats.binom.sf(vaccine - 1, vaccine + control, odds / (1 + odds)) == pytest.approx(0.025)

    names = {"Vaccine": "Vaccine", "Placebo": "Control", "Other": "'Other'"}
    dead = [p for p in people if (p["died"] and p["left"] <= CUT) or any(e["grade"] == 5 for e in p["events"])]
    by_arm = Counter()
    for (arm, _), count in deaths(found).items():
        by_arm[arm] += count
    assert by_arm == Counter(names[person["arm"]] for person in dead)
    elsewhere = {
        (names[person["arm"]], event["term"], event["grade"] == 5)
        for person in people
        for event in person["events"]
        if event["serious"] and not (person["safe"] and person["arm"] != "Other" and counts(person, event))
    }
    assert elsewhere <= {(row["arm"], row["term"], row["fatal"]) for row in found["not_counted"] if row["serious"]}


def test_the_pooled_tables_do_not_tell_who_crossed_over():
    adae, adsl = as_adam(random_trial(4))
    blind = adsl.drop("TRT01A", "TRT02A", "TR02SDT")
    results = [cs.safety.events(adae, adsl=table, pooled=True, cut="2031-07-01") for table in (adsl, blind)]
    assert (str(results[0].details()), results[0].to_json()) == (str(results[1].details()), results[1].to_json())


def test_the_default_screen_has_every_death_and_serious_event():
    adsl = {"USUBJID": ["1", "2", "3"], "TRT01A": ["V", "P", "P"], "SAFFL": ["Y", "Y", "N"], "DTHFL": ["", "Y", ""]}
    adae = {"USUBJID": ["1", "3"], "AEDECOD": ["Syncope", "Stroke"], "AESER": ["Y", "Y"], "TRTEMFL": ["Y", "Y"]}
    screen = " ".join(str(cs.safety.events(adae, adsl=adsl, vaccine="V")).split())
    assert "Serious adverse events were reported for 1 (100.0%) and 0, respectively." in screen
    assert "1 participant died: 0 in the Vaccine arm and 1 in the Control arm." in screen
    assert "Outside the safety set Stroke (serious) 0 1" in screen
