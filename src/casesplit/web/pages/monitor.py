"""A running trial against its plan."""

from casesplit.data.looks import LOOK_FIELDS
from casesplit.web.example_plans import OPENING, example_text
from casesplit.web.job import Example, Job, Page, by_key
from casesplit.web.pages import shared

MONITOR = Job(
    "monitor",
    "Looks",
    "Apply your plan to the looks that have been taken.",
    "monitor",
    "monitor",
    {"Data": ("looks",)},
    positional=("looks",),
    changes={"looks": {"label": "Looks so far", **shared.PASTED}, "at": {"label": "True VEs"}},
    without=("cases",),
    roles=by_key(LOOK_FIELDS),
    is_log=True,
    plan_keys=(),
    examples=[Example("Pfizer/BioNTech's plan and looks", {"looks": example_text("pfizer-looks.csv")}, OPENING)],
)

PAGE = Page("monitor", "Monitor", [MONITOR])
