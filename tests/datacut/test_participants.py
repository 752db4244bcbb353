"""The one list of participants, held against a plain count of a small and untidy two-dose trial."""

import datetime
import html
import json
import random
import re
from collections import Counter

import polars as pl
import pytest

import casesplit as cs
from casesplit.reports.document import Picture

START = datetime.date(2030, 1, 1)
CUT = datetime.date(2030, 4, 20)
PLAN = {
    "target_ve": "70%",
    "null_ve": "0%",
    "looks": [20],
    "data": {"table": "adtte.csv", "adsl": "adsl.csv", "vaccine": "Vaccine", "population": "PPROTFL", "lag": 14},
    "safety": {"adae": "adae.csv"},
    "report": {"baseline": ["AGE"], "site": "SITEID", "exclusions": {"PPROTFL": "PPREAS"}},
}


def day(number):
    return START + datetime.timedelta(number)


def subjects(seed, size=600, arms=lambda number, randomised: ["Vaccine", "Placebo"][number % 2]):
    """ADSL as dicts. Some are screen failures, are never dosed, miss dose 2, leave or die, before the cut or after."""
    draw, people = random.Random(seed), []
    for number in range(size):
        randomised = draw.randrange(120)
        arm, left = arms(number, day(randomised)), randomised + draw.randrange(2, 120) if draw.random() < 0.15 else None
        first = day(randomised + draw.randrange(3)) if draw.random() > 0.03 else None
        has_second = first and draw.random() > 0.08 and (left is None or left > randomised + 30)
        reason = draw.choice(["Withdrew consent", "Lost to follow-up", "Death"]) if left else None
        protocol = draw.choice([None] * 9 + ["Seropositive"]) if has_second else "Missed a dose"
        ill = draw.random() < (0.1 if arm != "Placebo" else 0.4) and not left
        people.append(
            {
                "USUBJID": f"S{number}",
                "SITEID": 1 + number % 7,
                "AGE": draw.randrange(18, 80),
                "TRT01P": arm,
                "TRT01A": arm if first else None,
                "RANDDT": day(randomised),
                "TRTSDT": first,
                "DOSE1DT": first,
                "DOSE2DT": first + datetime.timedelta(28) if has_second else None,
                "SAFFL": "Y" if first else "N",
                "PPROTFL": "N" if protocol else "Y",
                "PPREAS": protocol,
                "EOSSTT": "DISCONTINUED" if left else "ONGOING",
                "EOSDT": day(left) if left else None,
                "DCSREAS": reason,
                "DTHFL": "Y" if reason == "Death" else None,
                "onset": day(randomised + draw.randrange(3, 90)) if ill else None,
            }
        )
    failure = dict.fromkeys(people[0]) | {"TRT01P": "Screen Failure", "SAFFL": "N", "PPROTFL": "N"}
    return people + [failure | {"USUBJID": f"F{number}"} for number in range(5)]


def times_to_event(people, origin="DOSE2DT", param="COVID"):
    rows = []
    for person in people:
        start, end = person[origin], person["onset"] or person["EOSDT"] or day(300)
        if start and end >= start:
            rows.append(
                {"USUBJID": person["USUBJID"], "TRTP": person["TRT01P"], "PARAMCD": param, "STARTDT": start}
                | {"ADT": end, "AVAL": (end - start).days + 1, "CNSR": int(not person["onset"])}
            )
    return rows


def event(person, term, *, days=1, serious="N", fatal="N", emergent="Y", **more):
    start = (person["TRTSDT"] or person["RANDDT"]) + datetime.timedelta(days)
    flags = {"AESER": serious, "AESDTH": fatal, "TRTEMFL": emergent}
    return {"USUBJID": person["USUBJID"], "AEDECOD": term, "ASTDT": start, **flags, **more}


def dosed_early(people, arm):
    return [person for person in people if person["TRT01P"] == arm and (person["TRTSDT"] or CUT) < day(90)]


class Cut:
    """Writes the files, takes one cut, and reads back its results and its reports' tables."""

    def __init__(self, folder, people, keys=PLAN, *, events=(), adtte=None, reports=False, cut=CUT, **options):
        folder.mkdir(exist_ok=True)
        headaches = [event(person, "Headache") for person in people[::9] if person["TRTSDT"]]
        files = {"adsl": people, "adtte": adtte or times_to_event(people), "adae": [*events, *headaches]}
        for name, rows in files.items():
            table = pl.DataFrame(rows, infer_schema_length=None)
            table.drop("onset", strict=False).write_csv(folder / f"{name}.csv")
        self.folder, formats = folder / "cuts", "html" if reports else "none"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Picture, "svg", lambda picture, **_: f"<!--{json.dumps(picture.spec, default=str)}-->")
            options = options or {"final": True}
            cs.run(cs.Plan(folder, **keys), cut=cut, folder=self.folder, formats=formats, **options)
        self.open, self.closed = (
            json.loads((self.folder / part / "results.json").read_text()) for part in ("open", "closed")
        )

    def page(self, report="closed"):
        (path,) = self.folder.glob(f"*/{report if '-' in report else f'{report}-report'}*.html")
        return path.read_text()

    def table(self, title, report="closed"):
        """The rows of the first table whose caption ends so, headings included."""
        table = re.search(rf"(?s)<caption[^>]*>[^<]*{re.escape(title)}<.*?</table>", self.page(report))[0]
        rows = [re.findall(r"(?s)<t[dh][^>]*>(.*?)</t[dh]>", row) for row in table.split("<tr")[1:]]
        return [[html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in rows]

    def counts(self, title, report="closed"):
        """Each row's label and its counts, without their percentages."""
        rows = [row for row in self.table(title, report)[1:] if row]
        return [(label, [int(cell.split()[0].replace(",", "")) for cell in cells if cell]) for label, *cells in rows]

    def splits(self):
        return [
            tuple(each["looks"][-1][key] for key in ("vaccine_cases", "control_cases"))
            for each in self.closed["endpoints"]
        ]


def by_cut(people):
    return [person for person in people if person["RANDDT"] and person["RANDDT"] <= CUT]


def by_arm(people, fits=lambda person: True):
    counts = Counter(person["TRT01P"] for person in people if fits(person))
    return [counts["Vaccine"], counts["Placebo"], counts.total()]


def happened(column):
    return lambda person: person[column] is not None and person[column] <= CUT


def cases_by_arm(people, origin, lag):
    def counts(person):
        return person[origin] and happened("onset")(person) and (person["onset"] - person[origin]).days >= lag

    return tuple(by_arm(people, counts)[:2])


PEOPLE = subjects(0)
FROM_RANDOMISATION = {"label": "Intention to treat", "data": {"population": "all", "param": "ITT", "lag": 0}}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    keys = PLAN | {"analyses": [FROM_RANDOMISATION], "study": {"vaccine_label": "mRNA-1"}}
    keys |= {"data": PLAN["data"] | {"param": "COVID"}, "report": PLAN["report"] | {"sets": {"SAFFL": "Exposed set"}}}
    adtte = times_to_event(PEOPLE) + times_to_event(PEOPLE, "RANDDT", "ITT")
    return Cut(tmp_path_factory.mktemp("reported"), PEOPLE, keys, adtte=adtte, reports=True)


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_results_count_everyone_randomised_and_only_those_who_discontinued(seed, tmp_path):
    people = subjects(seed)
    cut, listed = Cut(tmp_path, people), by_cut(people)
    expected = [
        {"randomised": a, "discontinued": b}
        for a, b in zip(by_arm(listed), by_arm(listed, happened("EOSDT")), strict=True)
    ]
    assert cut.closed["disposition"] == {"Vaccine": expected[0], "Placebo": expected[1]}
    assert (cut.open["participants"], cut.open["disposition"]) == (len(listed), expected[2])


def test_the_tables_agree_with_a_plain_count(reported):
    listed = by_cut(PEOPLE)
    assert reported.table("Disposition")[0][1] == f"mRNA-1 (N = {by_arm(listed)[0]})"
    disposition, doses = dict(reported.counts("Disposition")), dict(reported.counts("Doses received by the data cut"))
    assert disposition["Died"] == disposition["Death"] == by_arm(listed, lambda p: p["DTHFL"] and happened("EOSDT")(p))
    assert doses["Dose 1"] == doses["Received at least one dose"] == by_arm(listed, happened("TRTSDT"))
    assert doses["Dose 2"] == by_arm(listed, happened("DOSE2DT"))
    sets = dict(reported.counts("Analysis sets, and reasons for exclusion"))
    assert sets["Seropositive"] == by_arm(listed, lambda person: person["PPREAS"] == "Seropositive")


@pytest.mark.parametrize("report", ["open", "closed", "final"])
def test_every_step_of_the_flow_adds_up_to_everyone(reported, report):
    everyone = by_arm(by_cut(PEOPLE))[-1 if report == "open" else 0 :]

    def total(rows):
        return [sum(column) for column in zip(*(counts for _, counts in rows), strict=True)]

    following, discontinued, *reasons, _died = reported.counts("Disposition", report)
    assert (total([following, discontinued]), total(reasons)) == (everyone, discontinued[1])
    some, *_, none = reported.counts("Doses received by the data cut", report)
    assert total([some, none]) == total(reported.counts("Enrolment by site", report)) == everyone
    sets = {}
    for label, counts in reported.counts("Analysis sets, and reasons for exclusion", report):
        if counts:
            sets[next(reversed(sets))].append((label, counts))
        else:
            sets[label] = []
    assert list(sets) == ["Per-protocol set", "Exposed set", "Efficacy analysis"]
    for included, excluded, *reasons in sets.values():
        assert (total([included, excluded]), total(reasons)) == (everyone, excluded[1])


def test_the_denominators_of_efficacy_and_safety_are_rows_of_the_analysis_sets(reported):
    rows = reported.counts("Analysis sets, and reasons for exclusion")
    per_protocol, exposed = (counts for label, counts in rows if label == "Included")
    primary, supporting = reported.table("Supporting analyses, at the data cut")[2:]
    assert [int(supporting[1]), int(supporting[4])] == dict(reported.counts("in the supporting analyses"))["Analysed"][
        :2
    ]
    start = "14 days after the time origin (STARTDT)"
    in_n = ("Analysed", f"Had a case less than {start}", f"Followed for less than {start}")
    sizes = [sum(dict(rows)[label][arm] for label in in_n) for arm in (0, 1)]
    assert reported.table(f"efficacy, from {start}")[0][1:3] == [
        f"mRNA-1 (N = {sizes[0]})",
        f"Placebo (N = {sizes[1]})",
    ]
    assert [int(primary[1]), int(primary[4])] == dict(rows)["Analysed"][:2]
    assert f"mRNA-1 (N = {exposed[0]})" in reported.table("Overview of treatment-emergent adverse events")[0]
    assert (
        f"All participants (N = {exposed[2]})"
        in reported.table("Overview of treatment-emergent adverse events", "open")[0]
    )
    assert per_protocol == by_arm(by_cut(PEOPLE), lambda person: person["PPROTFL"] == "Y")


def test_the_consort_diagram_has_the_counts_of_the_tables(reported):
    drawn = next(spec for spec in re.findall("<!--(.*?)-->", reported.page()) if "Allocated" in spec)
    numbers = Counter(re.findall(r'"text": "(\d+)"', drawn))
    rows = reported.counts("Disposition") + reported.counts("Doses received by the data cut")
    assert Counter(str(count) for _, counts in rows for count in counts[:2] if count) <= numbers
    assert "mRNA-1" in drawn
    assert "Allocated" in reported.page("open")
    assert not re.search("mRNA-1|Placebo", reported.page("open"))


def test_a_supporting_analysis_is_what_cohort_gives_for_its_keys(reported):
    (analysis,) = reported.closed["endpoints"][0]["analyses"]
    assert (analysis["vaccine_cases"], analysis["control_cases"]) == cases_by_arm(PEOPLE, "RANDDT", 0)
    alone = cs.cohort(times_to_event(PEOPLE, "RANDDT"), vaccine="Vaccine", cut=CUT, null=0)
    expected = [alone.ve, alone.confidence.lower, alone.confidence.upper, 0.95, alone.p_value]
    assert [analysis[key] for key in ("ve", "lower", "upper", "level", "p_value")] == pytest.approx(expected)
    assert reported.table("Supporting analyses, at the data cut")[3][0] == analysis["label"] == "Intention to treat"
    estimand = dict(reported.table("Estimand", "open"))
    assert estimand["Population"] == "Per-protocol set"
    assert "from 14 days after" in estimand["Variable"]


def plain(people):
    """The same trial as one plain file, with nothing that ADaM would name."""
    names = {"USUBJID": "id", "TRT01P": "arm", "RANDDT": "allocated_on", "DOSE2DT": "second", "onset": "onset_date"}
    rows = [
        {new: person[old] for old, new in names.items()} | {"last_seen": person["EOSDT"] or day(300)}
        for person in people
    ]
    return [row for row in rows if row["allocated_on"]]


PLAIN_DATA = {
    "table": "adtte.csv",
    "vaccine": "Vaccine",
    "randomised": "allocated_on",
    "dose": "second",
    "end": "last_seen",
    "lag": 14,
}
PLAIN = {"target_ve": "70%", "null_ve": "0%", "looks": [20], "data": PLAIN_DATA}


def test_those_with_no_second_dose_are_counted_and_join_the_analysis_from_randomisation(tmp_path):
    itt = {"label": "ITT", "data": {"dose": "allocated_on", "lag": 0}}
    keys = PLAIN | {
        "success": {"rule": "spending", "statistic": "cox"},
        "endpoints": [{"name": "Any", "analyses": [itt]}],
    }
    cut, listed = Cut(tmp_path, PEOPLE, keys, adtte=plain(PEOPLE)), by_cut(PEOPLE)
    left = sum(person["EOSDT"] is not None and person["EOSDT"] < CUT for person in listed)
    assert cut.open["disposition"] == {"randomised": len(listed), "discontinued": left}
    assert cut.splits() == [cases_by_arm(PEOPLE, "DOSE2DT", 14)]
    (analysis,) = cut.closed["endpoints"][0]["analyses"]
    alone = cs.cohort(times_to_event(PEOPLE, "RANDDT"), vaccine="Vaccine", cut=CUT)
    assert (analysis["ve"], analysis["method"]) == (pytest.approx(alone.cox.ve), "Cox model")


def test_an_empty_dose_is_refused_where_nothing_else_dates_the_participant(tmp_path):
    rows = pl.DataFrame(plain(PEOPLE)).drop("allocated_on").to_dicts()
    data = {key: value for key, value in PLAIN_DATA.items() if key != "randomised"}
    with pytest.raises(cs.InputError, match="column 'second' is empty"):
        Cut(tmp_path, PEOPLE, PLAIN | {"data": data}, adtte=rows)
    cut = Cut(tmp_path, PEOPLE, PLAIN | {"data": data | {"exclude_missing": True}}, adtte=rows, cut=day(200))
    assert cut.open["participants"] == len(rows)


def test_rows_that_stand_for_several_people_are_refused(tmp_path):
    rows = pl.DataFrame(plain(PEOPLE)).drop("id").with_columns(people=2).to_dicts()
    with pytest.raises(cs.InputError, match="each row stands for several people"):
        Cut(tmp_path, PEOPLE, PLAIN | {"data": PLAIN_DATA | {"weight": "people"}}, adtte=rows)


def test_a_review_of_safety_shows_no_supporting_analysis(tmp_path):
    keys = PLAN | {"analyses": [{"label": "Everyone", "data": {"population": "all"}}]}
    assert Cut(tmp_path, PEOPLE, keys, safety_only=True).closed["endpoints"][0]["analyses"] == []


OPENS = day(50)
PLATFORM = subjects(
    5, 900, lambda number, randomised: ["Placebo", "Vaccine", "B"][number % (3 if randomised >= OPENS else 2)]
)
TWO_VACCINES = PLAN | {
    "share_alpha": False,
    "endpoints": [{"name": arm, "data": {"vaccine": arm}} for arm in ("Vaccine", "B")],
}


@pytest.mark.parametrize("stated", [True, False])
def test_concurrent_controls_go_by_randomisation_for_efficacy_and_for_safety(tmp_path, stated):
    first = min(
        (person for person in PLATFORM if person["TRT01P"] == "B" and person["TRTSDT"]), key=lambda p: p["TRTSDT"]
    )
    keys = TWO_VACCINES | {"arms": [{"name": "B", "opens": OPENS}] if stated else []}
    cut = Cut(tmp_path, PLATFORM, keys, events=[event(first, "Myocarditis", serious="Y")], reports=not stated)
    opens = OPENS if stated else min(person["RANDDT"] for person in PLATFORM if person["TRT01P"] == "B")
    concurrent = [
        person | {"TRT01P": person["TRT01P"].replace("B", "Vaccine")}
        for person in by_cut(PLATFORM)
        if person["RANDDT"] >= opens and person["TRT01P"] != "Vaccine"
    ]
    assert cut.splits()[1] == cases_by_arm([person for person in concurrent if person["PPROTFL"] == "Y"], "DOSE2DT", 14)
    if not stated:
        serious = cut.table("B: serious treatment-emergent adverse events by preferred term")
        sizes = by_arm(concurrent, happened("TRTSDT"))
        assert serious[0][1:3] == [f"B (N = {sizes[0]})", f"Placebo (N = {sizes[1]})"]
        assert [cell.split()[0] for cell in serious[-1][:3]] == ["Myocarditis", "1", "0"]


def test_no_adverse_event_vanishes_from_the_closed_report(tmp_path):
    people = [dict(person) for person in PEOPLE]
    mixed, unrecorded, crossed, before = dosed_early(people, "Placebo")[:4]
    mixed["TRT01A"], unrecorded["TRT01A"] = "Vaccine + Placebo", None
    undosed = next(person for person in by_cut(people) if not person["TRTSDT"] and person["RANDDT"] < day(90))
    events = [
        event(mixed, "Anaphylaxis", serious="Y", fatal="Y", TRTA="Vaccine"),
        event(unrecorded, "Syncope"),
        event(crossed, "Myocarditis", serious="Y", TRTA="Vaccine"),
        event(before, "Stroke", days=-1, serious="Y", emergent="N"),
        event(undosed, "Drowning", serious="Y", fatal="Y", emergent="N"),
    ]
    cut = Cut(tmp_path, people, events=events, reports=True, safety_only=True)
    others = cut.table("In no comparison: treatment-emergent adverse events by preferred term")
    assert others[0][1:] == ["Arm not recorded (N = 1)", "Vaccine + Placebo (N = 1)"]
    assert ["Anaphylaxis", "0", "1 (100.0)"] in others
    assert ["Syncope", "1 (100.0)", "0"] in others
    uncounted = [row[0] for row in cut.table("Adverse events that the other tables do not count")]
    assert {"Myocarditis (serious)", "Stroke (serious)", "Drowning (fatal)"} <= set(uncounted)
    assert dict(cut.counts("Treatment received"))["Vaccine + Placebo"] == [0, 1, 1]

    dead = [p for p in by_cut(people) if p["DTHFL"] and p["EOSDT"] <= CUT] + [mixed, undosed]
    listed = {row[0]: row for row in cut.table("Deaths", "closed-listings")[1:]}
    assert set(listed) == {person["USUBJID"] for person in dead}
    assert sum(row["participants"] for row in cut.closed["safety_account"]["deaths"]) == len(listed)
    assert re.search(rf"(?s)>Died<.*?>{len(listed)} \(", cut.page("open"))
    assert listed[undosed["USUBJID"]][-2:] == ["Drowning", "Outside the safety set"]
    serious = {row[5]: row for row in cut.table("Serious and fatal adverse events", "closed-listings")[1:]}
    assert set(serious) == {"Anaphylaxis", "Myocarditis", "Stroke", "Drowning"}
    onset = str(crossed["TRTSDT"] + datetime.timedelta(1))
    row = [crossed["USUBJID"], "Placebo", str(crossed["AGE"]), onset, "Dose 1, day 2", "Myocarditis"]
    assert serious["Myocarditis"] == [*row, "", "", "After a crossover"]
    cases = [row[1] for row in cut.table("Cases of Primary", "closed-listings")[1:]]
    assert (cases.count("Vaccine"), cases.count("Placebo")) == cut.splits()[0]
    for report in ("open", "closed"):
        assert not re.search(r">S\d+<", cut.page(report))
    assert not list(cut.folder.glob("open/*listings*"))
    assert cs.verify(cut.folder).agrees


def test_listings_can_be_turned_off(tmp_path):
    cut = Cut(tmp_path, PEOPLE[:100], PLAN | {"report": {"listings": False}}, reports=True)
    assert not list(cut.folder.glob("*/*listings*"))


def test_coded_arms_keep_their_letters_where_adsl_words_them_otherwise(tmp_path):
    people = [person | {"TRT01A": person["TRT01A"] and f"Had {person['TRT01A']}"} for person in PEOPLE[:300]]
    safety = {"adae": "adae.csv", "vaccine": "Had Vaccine", "control": "Had Placebo"}
    cut = Cut(tmp_path, people, PLAN | {"safety": safety, "report": {"coded_arms": True}}, reports=True)
    assert {row[1] for row in cut.table("Deaths", "closed-listings")[1:]} == {"Arm A", "Arm B"}
    assert {row[1] for row in cut.table("Deaths", "final-listings")[1:]} == {"Vaccine", "Placebo"}


def test_a_rehearsal_lists_drawn_arms(tmp_path):
    swap = {"Vaccine": "Placebo", "Placebo": "Vaccine"}
    swapped = [person | {key: swap.get(person[key], person[key]) for key in ("TRT01P", "TRT01A")} for person in PEOPLE]
    one, other = (
        Cut(tmp_path / name, people[:200], reports=True, rehearse=True, safety_only=True).page("closed-listings")
        for name, people in (("a", PEOPLE), ("b", swapped))
    )
    assert one == other
    assert "Rehearsal" in one


def test_adverse_events_are_compared_before_anyone_is_at_risk_of_a_case(tmp_path):
    first = min(dosed_early(PEOPLE, "Vaccine"), key=lambda person: person["TRTSDT"])
    events = [event(first, "Myocarditis", serious="Y")]
    cut = Cut(tmp_path, PEOPLE, events=events, reports=True, cut=day(20), safety_only=True)
    assert cut.table("Serious treatment-emergent adverse events by preferred term")[-1][0] == "Myocarditis"


def test_the_open_files_are_the_same_when_the_arms_are_shuffled(tmp_path):
    people = [dict(person) for person in PLATFORM]
    dosed_early(people, "Placebo")[0]["TRT01A"] = "Mixed"
    shuffled = [dict(person) for person in people]
    dosed = [person for person in shuffled if person["TRTSDT"]]
    pairs = [(person["TRT01P"], person["TRT01A"]) for person in dosed]
    random.Random(1).shuffle(pairs)
    for person, (planned, actual) in zip(dosed, pairs, strict=True):
        person.update(TRT01P=planned, TRT01A=actual)
    one, other = (
        Cut(tmp_path / name, each, TWO_VACCINES, reports=True, safety_only=True)
        for name, each in (("a", people), ("b", shuffled))
    )
    assert one.closed != other.closed
    assert (one.open, one.page("open")) == (other.open, other.page("open"))


def test_a_rehearsal_gives_each_participant_one_arm_in_every_endpoint(tmp_path):
    adtte = times_to_event(PEOPLE) + times_to_event(PEOPLE, param="AGAIN")[::-1]
    keys = PLAN | {"endpoints": [{"name": param, "data": {"param": param}} for param in ("COVID", "AGAIN")]}
    blinded = [{key: value for key, value in person.items() if not key.startswith("TRT01")} for person in PEOPLE]
    cut = Cut(tmp_path, blinded, keys, adtte=adtte, rehearse=True, final=True)
    assert cut.splits()[0] == cut.splits()[1]
    assert cut.open["participants"] == len(by_cut(PEOPLE))


def test_a_rehearsal_draws_whole_clusters(tmp_path):
    rows = [row | {"village": number // 20} for number, row in enumerate(plain(PEOPLE))]
    keys = PLAIN | {"data": PLAIN_DATA | {"cluster": "village"}}
    cut = Cut(tmp_path, PEOPLE, keys, adtte=rows, cut=day(200), rehearse=True, final=True)
    assert [arm["randomised"] % 20 for arm in cut.closed["disposition"].values()] == [0, 0]


def test_a_rehearsal_of_synthetic_data_does_not_find_its_true_arms(tmp_path):
    rows = cs.synthetic(2000, ve=1, risk=0.1).to_dicts()
    keys = PLAIN | {"data": {"table": "adtte.csv", "vaccine": "Vaccine", "end": "end_date"}}
    ((vaccine, control),) = Cut(tmp_path, PEOPLE, keys, adtte=rows, cut=day(300), rehearse=True, final=True).splits()
    assert 0.3 < vaccine / (vaccine + control) < 0.7


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": PLAN["data"] | {"randomised": "RAND"}}, "data.randomised names 'RAND', which is no column of adsl"),
        ({"report": {"sets": ["AGE"]}}, "a flag must be Y, N or empty"),
        ({"report": {"status": "PPREAS"}}, "it must be ongoing, completed or discontinued"),
        ({"report": {"reason": "TRT01A"}}, "gives each participant's arm"),
        ({"safety": {"adae": "adae.csv", "vaccine": "Active"}}, "no row is 'Active'"),
        ({"analyses": [{"label": "A", "data": {"lagg": 0}}]}, r"analyses\[1\].data.lagg is not a key"),
        ({"analyses": [{"label": "A", "data": {}}] * 2}, "like an earlier one"),
        ({"analyses": [{"label": "A", "data": {"population": "NOFL"}}]}, "the analysis 'A': .*NOFL"),
    ],
)
def test_a_mistake_in_the_keys_is_named(tmp_path, keys, message):
    with pytest.raises(cs.InputError, match=message):
        Cut(tmp_path, PEOPLE[:100], PLAN | keys)
