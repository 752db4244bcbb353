"""When the cases will come."""

import shutil
from dataclasses import replace
from functools import partial

from casesplit.core.examples import example
from casesplit.web.fields import Flag, Number, Whole
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared
from casesplit.web.plans import DESIGN, DESIGN_AND_FORM
from casesplit.web.tables import Records

_PLAN = Group(
    "",
    shared.plan_fields(
        {DESIGN_AND_FORM: "Design page, and scenario below", DESIGN: "Design page, with its own scenario"},
        text="pfizer-calendar.toml",
    ),
)
_SCENARIO = [
    replace(each, role="plan", when={"plan": [DESIGN_AND_FORM]})
    for each in (
        Whole("enrolment.participants", "Participants", "In both arms together.", "44000", required=True),
        Number("enrolment.months", "Months to enrol", "At an even pace.", "3", required=True, half=True),
        Field("start_date", "First day", "Gives dates, not months.", placeholder="yyyy-mm-dd", half=True),
        Number("incidence.control_rate", "Control rate", "Cases per person-year.", "0.013", required=True, half=True),
        Number("incidence.dropout_rate", "Dropout rate", "Per person-year.", "0.02", half=True),
        Number("incidence.lag_days", "Lag in days", "From enrolment until cases count.", placeholder="0", half=True),
        Number(
            "incidence.uncertainty", "Uncertainty", "2 if the rate may be half or double.", placeholder="1", half=True
        ),
    )
]
_TRUE_VE = Field("ve", "True VE", "A better vaccine means fewer cases, and later looks.", placeholder="The plan's")

SIMULATE = Job(
    "simulate",
    "Simulate",
    "Simulate when each look will come, and when the trial will end.",
    "simulate",
    "simulate",
    [
        _PLAN,
        Group("Scenario", _SCENARIO),
        Group(
            "Simulation",
            [
                _TRUE_VE,
                Whole("trials", "Trials", "More are steadier, and slower.", "20000", required=True, half=True),
                Whole("seed", "Seed", "The same seed gives the same numbers.", "1", required=True, half=True),
                Flag("person_time", "Use person-time", "Apply the rule to each look's person-time, not the ratio."),
            ],
        ),
    ],
    has_progress=True,
)

ENROL = Job(
    "enrol",
    "Participants needed",
    "Find how many people to enrol for the last look's cases to come in time.",
    "enrol",
    "enrol",
    [
        _PLAN,
        Group(
            "Goal",
            [
                Field("by", "Cases wanted by", "A month such as 6, or a date such as 2027-11-14.", "6"),
                Field(
                    "probability", "With probability", "The chance of having them by then.", placeholder="On average"
                ),
                _TRUE_VE,
            ],
        ),
        Group("Scenario", _SCENARIO[1:]),
    ],
)

FORECAST = Job(
    "forecast",
    "Forecast",
    "Forecast a running trial's coming looks from blinded data. It starts with a synthetic trial.",
    "forecast",
    "forecast",
    [
        Group("", shared.plan_fields()),
        Group(
            "Data",
            [
                Records(
                    "data",
                    "Blinded file",
                    "A row for each participant: enrolment_date, case_date and, if you have it, end_date. "
                    "No arm is read.",
                    name="synthetic-blinded.csv",
                    example=partial(shutil.copyfile, example("synthetic-blinded.csv")),
                    role="positional",
                ),
                Field(
                    "cut",
                    "Cut date",
                    "The last day that the data cover.",
                    "2026-06-04",
                    placeholder="yyyy-mm-dd",
                    of_example=True,
                ),
                Whole(
                    "window_days", "Recent days", "To learn the incidence from.", placeholder="56 or more", half=True
                ),
                Whole("participants", "Participants", "When enrolment closes.", placeholder="The plan's", half=True),
            ],
        ),
        shared.reading("enrolment_date", "case_date", "end_date"),
    ],
)

PAGE = Page("calendar", "Calendar", [SIMULATE, ENROL, FORECAST])
