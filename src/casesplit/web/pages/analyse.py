"""Efficacy from counts, a table or participant records."""

from pathlib import Path

import casesplit as cs
from casesplit.web.fields import Choice, Flag, Lines, Number, Several, Whole, number
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared
from casesplit.web.tables import Picker, Pickers, Records, TableFile

COUNTS = Job(
    "counts",
    "Counts",
    "Estimate efficacy from the cases in each arm. It starts with the Pfizer/BioNTech trial's final result.",
    "analyze",
    "analyze",
    [
        Group("Cases and exposure", [*shared.CASES, shared.TIME]),
        shared.ANALYSIS,
        Group("Participants or a ratio", [shared.PARTICIPANTS, shared.FALLBACK_RATIO], folded=True),
        shared.MORE_ANALYSIS,
    ],
    presets=shared.PFIZER_OR_BLANK,
)

_TABLE = TableFile(
    "table",
    "Table",
    "A row for each split: label, vaccine_cases, control_cases and, if you have them, group, vaccine_time, "
    "control_time, vaccine_participants and control_participants. Paste from a spreadsheet, or upload.",
    shared.example_text("pfizer-subgroups.csv"),
    name="table.csv",
    role="positional",
    required=True,
)
_READING = shared.reading("label", "vaccine_cases", "control_cases", "vaccine_time", "control_time")

TABLE = Job(
    "table",
    "Table",
    "Analyse each row of a table of subgroups or trials. It starts with the Pfizer/BioNTech subgroups.",
    "analyze_table",
    "analyze",
    [Group("Data", [_TABLE, shared.FALLBACK_RATIO]), shared.ANALYSIS, shared.MORE_ANALYSIS, _READING],
)

POOL = Job(
    "pool",
    "Pooling",
    "Ask whether efficacy differs between rows, and let small rows borrow strength from the rest.",
    "pool",
    "analyze",
    [
        Group(
            "Data",
            [
                _TABLE,
                Lines(
                    "disjoint",
                    "Groups to pool",
                    "One on each line. Within a group, nobody may be in two rows. Write all for the whole table.",
                    "Country",
                    option="--pool",
                    required=True,
                    called=["group", "pool", "table has (?:no group|the groups)"],
                ),
                Lines(
                    "without",
                    "Rows to leave out",
                    "The label of a total, for instance; one on each line.",
                    called=["table has no row"],
                ),
                Number("spread", "Spread", "How far the rows' log ratios may plausibly differ.", placeholder="0.5"),
            ],
        ),
        shared.ANALYSIS,
        _READING,
    ],
)


def _synthetic_trial(path: Path) -> None:
    cs.synthetic(late_ve="40%").write_csv(path)


def _column(key: str, label: str, help: str, default: str = "", shape: str = "") -> Picker:
    when = {"shape": [shape]} if shape else {}
    return Picker(key, label, help, default or (), placeholder="By its heading", when=when, of_example=True)


_COLUMNS = [
    Picker(
        "arm",
        "Arm",
        "The column that gives each person's arm.",
        "arm",
        placeholder="Pick a column",
        required=True,
        of_example=True,
    ),
    Pickers(
        "vaccine",
        "Vaccine arm",
        "It is never guessed. Tick several to pool them.",
        "Vaccine",
        within="arm",
        placeholder="Pick the column of arms first.",
        of_example=True,
    ),
    Choice(
        "shape",
        "Follow-up is given as",
        "An ADaM ADTTE gives a time and an event.",
        "dates",
        choices={"dates": "Dates", "time": "A time and an event"},
        role="form",
    ),
    _column("dose", "Dose date", "Time runs from this day.", "dose_date", "dates"),
    _column("onset", "Onset date", "Empty where there was no case.", "onset_date", "dates"),
    _column("end", "End date", "The last day of follow-up.", "end_date", "dates"),
    _column("time", "Time", "Follow-up, in any one unit.", shape="time"),
    _column("event", "Event", "Whether follow-up ended in a case: 1 or 0, yes or no.", shape="time"),
    Number("lag", "Lag", "The time from the dose until cases count; days, with dates.", placeholder="0"),
]
_WHO = [
    Pickers(
        "control",
        "Control arm",
        "Needed where there are more than two arms.",
        within="arm",
        placeholder="Pick the column of arms first.",
        of_example=True,
    ),
    Pickers(
        "case",
        "Code for a case",
        "Needed where the event column has other codes.",
        within="event",
        placeholder="Pick the column of events first.",
        when={"shape": ["time"]},
        of_example=True,
    ),
    _column("id", "Participant id", "Ids must be distinct."),
    Lines("population", "Populations", "A flag's column, COLUMN=VALUE, or all; one on each line, the main one first."),
    Field("cut", "Cut date", "Use only what had happened by then.", placeholder="yyyy-mm-dd", half=True),
    Whole("cut_at_case", "Or cut at case", "On the day of this case.", half=True),
    Flag("ongoing", "Follow-up goes on", "An empty end date means follow-up to the cut."),
    Flag("exclude_missing", "Leave out incomplete rows", "They are counted in the result, instead of being refused."),
    Choice(
        "day_count",
        "Counting days",
        "With dates, whether person-time includes its first day.",
        choices={"": "With the first day", "elapsed": "Days elapsed"},
    ),
]
_ADAM = [
    Field("param", "Parameter", "The PARAMCD, where an ADTTE has several."),
    Records("adsl", "ADSL", "Any table of participants, to take further columns from.", name=""),
]
_MODELS = [
    Pickers("strata", "Strata", "Columns that stratify the Cox model and the log-rank test.", of_example=True),
    Pickers("covariates", "Numeric covariates", "Columns of numbers, for an adjusted Cox model."),
    Pickers("factors", "Factors", "Columns of categories, for an adjusted Cox model."),
    Choice("ties", "Ties", "How the Cox model treats cases at one time.", choices={"": "Efron", "breslow": "Breslow"}),
    Choice(
        "timescale",
        "Clock",
        "The Cox model's time; the calendar needs dates.",
        choices={"": "Time since the dose", "calendar": "Calendar"},
    ),
    Flag("waning", "Efficacy over time", "Adds VE in windows of time since the dose."),
    Several("windows", "Windows", "The times that divide them, such as 90 180.", kind=number),
    Several("risk_at", "Risk at", "Times at which to compare cumulative incidence.", kind=number),
]

PARTICIPANTS = Job(
    "participants",
    "Participants",
    "Go from a row for each participant to the efficacy tables. It starts with a synthetic trial.",
    "cohort",
    "cohort",
    [
        Group(
            "Data",
            [
                Records(
                    "table",
                    "Participant file",
                    "CSV, xlsx, Parquet, xpt or sas7bdat. It stays on this computer, and is deleted when you leave.",
                    name="synthetic-trial.csv",
                    example=_synthetic_trial,
                    role="positional",
                ),
                *_COLUMNS,
                Pickers(
                    "by", "Subgroups", "Each value of these columns gets a row.", ("age_group", "sex"), of_example=True
                ),
            ],
        ),
        shared.ANALYSIS,
        Group("Who counts, and when", _WHO, folded=True),
        Group("Models and time", _MODELS, folded=True),
        Group("CDISC ADaM", _ADAM, folded=True),
        shared.MORE_ANALYSIS,
        shared.reading(),
    ],
)

PAGE = Page("analyse", "Analyse", [COUNTS, TABLE, POOL, PARTICIPANTS])
