"""A running trial against its plan."""

from casesplit.web.fields import Several
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared
from casesplit.web.tables import TableFile

MONITOR = Job(
    "monitor",
    "Monitor",
    "Apply a plan to the looks that were taken. It starts with the two that Pfizer/BioNTech reported.",
    "monitor",
    "monitor",
    [
        Group("", shared.plan_fields()),
        Group(
            "Data",
            [
                TableFile(
                    "looks",
                    "Looks so far",
                    "A cumulative row for each look: vaccine_cases, control_cases and, if you have them, "
                    "vaccine_time, control_time, date and final.",
                    shared.example_text("pfizer-looks.csv"),
                    name="looks.csv",
                    role="positional",
                    required=True,
                ),
                Several("at", "True VEs", "Further ones at which to give conditional power.", called=["ve"]),
                Field("level", "Level", "Of the intervals.", placeholder="To match alpha"),
            ],
        ),
        shared.reading("vaccine_cases", "control_cases", "vaccine_time", "control_time"),
    ],
)

PAGE = Page("monitor", "Monitor", [MONITOR])
