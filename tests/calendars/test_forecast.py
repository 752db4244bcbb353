import datetime
import json
from pathlib import Path

import numpy as np
import plain_trials
import polars as pl
import pytest
from scipy import stats

import casesplit as cs
from casesplit.accrual.ranges import LEVELS

PLAN_PATH, DATA = cs.example("pfizer.toml"), cs.example("synthetic-blinded.csv")
DESIGN = cs.design(cs.read_plan(PLAN_PATH))
START, CUT = np.datetime64("2026-01-01"), "2026-02-19"


def large_trial(cases, people=200_000):
    """Everyone enrols on one day, 50 days before the end of the cut."""
    dates = np.full(people, np.datetime64("NaT", "D"), "datetime64[D]")
    dates[:cases] = START + (np.arange(cases) % 50).astype("m8[D]")
    return pl.DataFrame({"enrolment_date": np.full(people, START), "case_date": dates})


def days_ahead(result, look):
    return (np.array(list(vars(result.looks[look].month).values())) - result.elapsed) * 365.25 / 12


@pytest.mark.parametrize("cases", [3, 31, 100])
def test_a_large_cohort_has_the_gamma_poisson_waiting_time(cases):
    result = cs.forecast(DESIGN, large_trial(cases), cut=CUT, steady=True)
    assert days_ahead(result, -1) == pytest.approx(50 * stats.betaprime.ppf(LEVELS, 164 - cases, cases + 0.5), rel=2e-3)


def test_a_curve_scales_the_wait():
    data = large_trial(40)
    doubling = pl.DataFrame({"date": ["2026-02-20", "2026-02-01"], "rate": [800, 400]})
    level, doubled = (cs.forecast(DESIGN, data, cut=CUT, curve=curve, steady=True) for curve in (None, doubling))
    assert days_ahead(doubled, -1) == pytest.approx(days_ahead(level, -1) / 2, rel=1e-3)
    ending = pl.DataFrame({"date": ["2026-01-01", "2026-03-22"], "rate": [1, 0]})
    look = cs.forecast(DESIGN, data, cut=CUT, curve=ending, steady=True).to_dict()["looks"][1]
    assert look["reached"] == pytest.approx(stats.nbinom.sf(21, 40.5, 50 / 80), abs=1e-3)
    assert look["date"]["upper"] is None


@pytest.mark.parametrize("cut_day", [150, 60], ids=["enrolment closed", "still enrolling"])
def test_steady_ranges_cover_at_their_rates(cut_day):
    design = cs.design(
        cs.Plan(target_ve=0.6, looks=[120], enrolment={"participants": 6000}, incidence={"lag_days": 14})
    )
    random, covered = np.random.default_rng(1), []
    for _ in range(250):
        (entry, case, end), cut, days = plain_trials.blinded(random, 6000, lambda days: 0.06, 0.06, cut_day)
        result = cs.forecast(
            design, {"enrolment_date": entry, "case_date": case, "end_date": end}, cut=cut, steady=True
        )
        ahead, true = days_ahead(result, 0), days[119] - cut_day - 1
        covered.append([ahead[1] <= true <= ahead[3], ahead[0] <= true <= ahead[4]])
    within_80, within_95 = np.mean(covered, axis=0)
    assert within_80 == pytest.approx(0.8, abs=0.07)
    assert within_95 == pytest.approx(0.95, abs=0.04)


def test_person_time_and_cases_by_hand(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "enrolment_date,start_date,case_date,end_date,cut_date\n"
        "2026-01-01,,,,2026-01-31\n"  # 21 days
        "2026-01-01,,2026-01-11,2026-01-20,\n"  # 1 day
        "2026-01-01,,2026-01-10,,\n"  # ill in the lag
        "2026-01-01,2026-01-05,,2026-01-08,\n"  # 4 days, then gone
        "2026-01-01,,2026-02-03,,\n"  # 21 days
        "2026-01-01,,,2026-01-31,\n"  # 21 days, and still followed
        "2026-01-30,,,,\n"  # yet to start
        "2026-02-02,,,,\n"
    )
    result = cs.forecast(cs.Plan(target_ve=0.6, looks=[1, 5, 6], incidence={"lag_days": 10}), path, participants=7)
    assert (result.cases, result.person_years * 365.25) == (1, pytest.approx(68))
    past = result.projection.history
    assert (past.remaining, past.starts[past.starts >= 0].tolist(), past.dropouts) == (3, [8], 1)
    assert result.looks[0].date.median == datetime.date(2026, 1, 11)
    assert result.looks[1].reached > 0 == result.looks[2].reached
    assert sum(note.startswith("Not counted: 1 ") for note in result.notes()) == 2


def test_an_arm_column_changes_nothing():
    blind = pl.read_csv(DATA)
    arms = blind.with_columns(arm=pl.when(pl.col("case_date").is_null()).then(pl.lit("vax")).otherwise(pl.lit("plc")))
    plain, with_arms = (cs.forecast(DESIGN, table, cut="2026-06-04") for table in (blind, arms))
    assert (str(with_arms), with_arms.to_json()) == (str(plain), plain.to_json())


def test_exits_under_another_heading_are_asked_about():
    table = pl.read_csv(DATA).rename({"end_date": "Lost on"})
    plain = cs.forecast(DESIGN, DATA, cut="2026-06-04")
    with pytest.raises(cs.InputError, match=r"'Lost on' could be an earlier end.*'end_date': 'HEADING'"):
        cs.forecast(DESIGN, table, cut="2026-06-04")
    named = cs.forecast(DESIGN, cs.Source(table, {"end_date": "Lost on"}), cut="2026-06-04").to_dict()
    assert (named["looks"], named["columns"]["end_date"]) == (plain.to_dict()["looks"], "Lost on")
    ignored = cs.Source(table, ignore=["Lost on"])
    assert cs.forecast(DESIGN, ignored, cut="2026-06-04").person_years > plain.person_years


def in_other_shapes():
    """The example's people as the other tables that `cohort` reads."""
    table = pl.read_csv(DATA, try_parse_dates=True).with_row_index("id")
    cut = datetime.date(2026, 6, 4)
    entry, last = pl.col("enrolment_date"), pl.min_horizontal("case_date", "end_date", cut)
    days, ill = (last - entry).dt.total_days() + 1, (pl.col("case_date") <= cut).fill_null(False)
    timed = table.select("id", randomization_date=entry, time=days, event=ill)
    adtte = table.select(USUBJID="id", STARTDT=entry, ADT=last, AVAL=days, CNSR=1 - ill.cast(int), PARAMCD=pl.lit("A"))
    halfway = entry + pl.duration(days=(days - 1) // 2)
    split = [
        table.select("id", entry=entry, exit=halfway, event=False).filter(pl.col("exit") > pl.col("entry")),
        table.select(
            "id",
            entry=pl.when(halfway > entry).then(halfway + datetime.timedelta(1)).otherwise(entry),
            exit=last,
            event=ill,
        ),
    ]
    return {
        "time and flag": timed,
        "weeks": timed.with_columns(pl.col("time") / 7, time_unit=pl.lit("weeks")),
        "ADTTE": adtte,
        "end and flag": table.select(dose_date=entry, end_date=last, event=ill),
        "frequencies": timed.group_by("randomization_date", "time", "event").len("freq"),
        "intervals": cs.Source(pl.concat(split), {"start": "entry"}),
    }


@pytest.mark.parametrize("shape", in_other_shapes())
def test_every_shape_of_table_gives_one_forecast(shape):
    plain, other = (
        cs.forecast(DESIGN, table, cut="2026-06-04", steady=True).to_dict()
        for table in (DATA, in_other_shapes()[shape])
    )
    for key in ("participants", "cases", "person_years", "at_risk", "looks"):
        assert other[key] == plain[key]


@pytest.mark.parametrize("longest", [181, 180], ids=["counting the first day", "elapsed"])
def test_a_time_and_a_flag_under_the_users_headings(cli, longest):
    rows = [f"2031-01-01,{time},1,2031-06-30" for time in range(20, 120, 10)] + [
        f"2031-01-01,{longest},0,2031-06-30"
    ] * 90
    Path("a.csv").write_text("\n".join(["entered,days,ill,upto", *rows]))
    Path("a.toml").write_text('target_ve = "60%"\nlooks = [20]\n')
    command = "forecast a.toml a.csv --column enrolment_date=entered cut_date=upto time=days"
    assert "--column event=HEADING" in cli(command).refusal
    result = json.loads(cli(f"{command} event=ill --json").out)
    assert (result["cases"], result["at_risk"]) == (10, 90)
    assert result["looks"][0]["date"]["median"] > "2031-09"


def test_a_curve_by_week_ending_starts_six_days_earlier():
    curves = {"week_ending": ["2026-01-07", "2026-03-07"]}, {"Date_reported": ["2026-01-01", "2026-03-01"]}
    ending, reported = (
        cs.forecast(DESIGN, large_trial(40), cut=CUT, curve=dates | {"New_cases": [1, 3]}, steady=True)
        for dates in curves
    )
    assert ending.looks == reported.looks


@pytest.mark.parametrize("cases", [0, 200])
def test_no_cases_and_all_cases(cases):
    result = cs.forecast(DESIGN, large_trial(cases, 5000), cut=CUT)
    assert [look.passed for look in result.looks] == [cases > 0] * 5
    assert "nan" not in str(result).lower()
    assert cs.plot(result).to_dict()["title"]["text"] == f"Blinded event prediction at {CUT}"


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("2026-01-01,,,", "", "give --cut DATE"),
        ("2026-01-01,,,2026-02-01", "--cut 2026-03-01", "complete only up to 2026-02-01"),
        ("2026-01-01,,,2026-02-01\n2026-01-01,,,2026-02-02", "", "row 3, column 'cut_date'"),
        ("2026-01-05,2026-01-09,2026-01-08,", f"--cut {CUT}", "the onset is after the end"),
        (",2026-01-09,,", f"--cut {CUT}", "row 2, column 'enrolment_date' is empty"),
        ("2026-01-05,,,", "--cut 2025-01-01", "before the first enrolment"),
        ("2026-01-05,,2026-01-06,", f"--cut {CUT} --window-days 7", "nobody was at risk"),
        ("2026-01-05,,,", f"--cut {CUT} --participants 500", "nobody enrolled"),
        ("2026-01-05,,,", "--cut 2062-02-19", "days after the last date"),
        ("2026-01-05,,,\n2026-01-05,,2099-12-31,", f"--cut {CUT}", "like a placeholder"),
        ("2026-02-10,,,", f"--cut {CUT}", "give the total as --participants"),
        ("2026-01-05,,,", f"--cut {CUT} --season winter", "say when it peaks"),
        ("2026-01-05,,,", f"--cut {CUT} --season March --steady", "cannot go with --steady"),
        ("2026-01-05,,,", f"--cut {CUT} --probability 80%", "needs a date"),
        ("2026-01-05,,,", f"--cut {CUT} --probability 80% --by 2026-02-01", "is not after the cut"),
        ("2026-01-05,,,", f"--cut {CUT} --save-plan b.toml", "needs a goal"),
        ("2026-01-05,,,", f"--cut {CUT} --curve late.csv", "after the cut"),
        ("2026-01-05,,,", f"--cut {CUT} --curve negative.csv", "row 2, column 'rate'"),
    ],
)
def test_refusals(cli, rows, options, message):
    Path("a.csv").write_text(f"enrolment_date,case_date,end_date,cut_date\n{rows}\n")
    Path("late.csv").write_text("date,rate\n2026-03-01,1\n")
    Path("negative.csv").write_text("date,rate\n2026-01-01,-1\n")
    assert message in cli(f"forecast {PLAN_PATH} a.csv {options}").refusal
