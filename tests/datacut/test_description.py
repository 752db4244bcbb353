import datetime
import random
import statistics

import numpy as np
import polars as pl
import pytest

from casesplit.datacut.description import Description

START, CUT = datetime.date(2030, 1, 30), datetime.date(2030, 4, 15)


def day(after):
    return None if after is None else START + datetime.timedelta(after)


PEOPLE = pl.DataFrame(
    {
        "randomised": list(map(day, [0, 1, 2, 10, 29, 30])),
        "left": list(map(day, [None, 11, None, 20, None, None])),
        "site": ["S10", "S2", "S2", "S10", "S2", None],
        "baseline: age": [20.0, 30, 40, 70, None, 55],
        "baseline: smoker": [0.0, 1, 1, 0, 0, 0],
        "baseline: id": list("abcdef"),
    }
)
FIRST = np.arange(6) < 4
BY_ARM = Description(PEOPLE, CUT, {"A": FIRST, "B": ~FIRST})


def shown(table):
    return {row[0]: row[1:] for row in table.cells()}


def test_enrolment_is_counted_to_each_months_end():
    table = BY_ARM.enrolment(lambda days: np.array([4.0, 8, 8, 8]))
    assert table.cells() == [
        ["2030-01-31", "2", "2", "0", "2", "4", "50.0%"],
        ["2030-02-28", "3", "4", "1", "5", "8", "62.5%"],
        ["2030-03-31", "1", "4", "2", "6", "8", "75.0%"],
    ]


def test_sites_are_in_order_and_add_up():
    assert BY_ARM.sites("Site").cells() == [
        ["S2", "2 (50.0)", "1 (50.0)", "3 (50.0)"],
        ["S10", "2 (50.0)", "0", "2 (33.3)"],
        ["Missing", "0", "1 (50.0)", "1 (16.7)"],
    ]


def test_baseline_has_sas_quartiles_and_counts_what_is_missing():
    """quantile(c(20, 30, 40, 70), type = 2) in R gives 25, 35 and 55; sd gives 21.60247."""
    rows = shown(BY_ARM.baseline({"age": "Age", "smoker": "Smoker"}))
    assert rows["Mean (SD)"][:2] == ["40.0 (21.6)", "55.0 (-)"]
    assert rows["Median (Q1, Q3)"][0] == "35.0 (25.0, 55.0)"
    assert rows["Missing, n (%)"] == ["0", "1 (50.0)", "1 (16.7)"]
    assert rows["1"] == ["2 (50.0)", "0", "2 (33.3)"]


def test_a_column_that_names_people_is_not_shown():
    assert list(shown(BY_ARM.baseline({"id": "Id"}))) == [
        "Id, n (%)",
        "Not shown: its 6 values are not categories",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_follow_up_agrees_with_a_plain_count(seed):
    draw = random.Random(seed)
    entered = [draw.randrange(60) for _ in range(200)]
    left = [draw.choice([None, start + draw.randrange(120)]) for start in entered]
    days = [
        min(999 if end is None else end, (CUT - START).days) - start for start, end in zip(entered, left, strict=True)
    ]
    people = pl.DataFrame({"randomised": list(map(day, entered)), "left": list(map(day, left))})
    rows = shown(Description(people, CUT).follow_up())
    assert rows["Person-years"] == [f"{sum(days) / 365.25:.1f}"]
    assert rows["Median (Q1, Q3)"][0].startswith(f"{statistics.median(days) / 30.4375:.1f} ")
    assert rows["2 months"][0].split()[0] == str(sum(each >= 60.875 for each in days))


def test_cases_are_counted_pooled_and_by_arm():
    outcomes = {
        "X": pl.DataFrame({"reason": ["no_record", *["analysed"] * 5], "cases": [0, 1, 1, 0, 0, 1], "days": 365.25})
    }
    assert Description(PEOPLE, CUT).cases(outcomes, [12]).cells() == [["X", "5", "3", "6.0", "500.00", "12", "25.0%"]]
    assert BY_ARM.cases(outcomes, [12]).cells() == [["X", "3", "2", "2", "1", "5", "3", "12", "25.0%"]]
