"""The pages that work from the trial's plan: Design, Monitor and Calendar."""

from collections.abc import Mapping
from typing import Any

from casesplit.cohorts.records.layout import COLUMN_ROLES
from casesplit.data.roles import ARM_FIELD, BLINDED_FIELDS, EVENT_FIELD, ID_FIELD, LOOK_FIELDS, TIME_FIELD
from casesplit.plan.data_keys import FILE_KEYS
from casesplit.web.job import Example, Job, WebPage, by_key
from casesplit.web.pages import shared
from casesplit.web.plan.examples import OPENING, SYNTHETIC, WHOLE_TRIAL, example_text
from casesplit.web.plan.model import DESIGN_KEYS, PLAN_KEYS, SCENARIO_KEYS

DESIGN = Job(
    "design",
    "Design",
    "Write your trial's plan, and see its stopping boundaries and their exact error rates.",
    "design",
    {},
    changes={"at": {"label": "True VEs"}},
    plan_keys=PLAN_KEYS,
)

PINNED = Job(
    "pinned",
    "Compare designs",
    "Set the pinned designs beside the current one, with the cases and months that each saves.",
    "compare_designs",
    {},
    command="design",
    plan_keys=SCENARIO_KEYS,
)

_HYPOTHESES = ("target_ve", "null_ve", "alpha", "power", "ratio")
BAYESIAN = Job(
    "bayesian",
    "Bayesian evaluation",
    "Evaluate the plan under design priors: its assurance, the bias and coverage of its estimate, and any borrowing.",
    "design",
    {},
    changes={"at": {"label": "True VEs"}, "estimation": {"label": "Evaluate the estimate", "initial": "true"}},
    plan_keys=("design_prior", "assurance", *_HYPOTHESES, "looks", "success", "futility"),
)

DESIGN_PAGE = WebPage("Design", [DESIGN, PINNED, BAYESIAN])


_LOOKS = {
    **shared.PASTED,
    "label": "Analyses so far",
    "help": "A row for each analysis, with the cases so far in each arm. Add person-time and dates if you have them.",
    "placeholder": "vaccine_cases,control_cases\n10,22",
}


def _columns_of_analyses(plan: Mapping[str, Any]) -> list[str]:
    return [*(["endpoint"] if plan.get("endpoints") else []), "vaccine_cases", "control_cases"]


MONITOR = Job(
    "monitor",
    "Interim analyses",
    "Apply your plan to the analyses that have been taken.",
    "monitor",
    {"Data": ("looks",)},
    changes={"looks": _LOOKS, "at": {"label": "True VEs"}},
    without=("cases", "time", "final"),
    roles=by_key(LOOK_FIELDS),
    first_columns=_columns_of_analyses,
    plan_keys=(),
    plan_reads=DESIGN_KEYS,
    examples=[Example("Pfizer/BioNTech's plan and analyses", {"looks": example_text("pfizer-looks.csv")}, OPENING)],
)
_FOLDER = {
    "widget": "text",
    "label": "Folder of the record",
    "help": "By default, the one with this plan's cuts. A first cut makes the folder looks, beside the plan.",
    "required": False,
}
_TRUE_VE = {"label": "True VE"}
_GOAL = {"by": {"label": "Cases wanted by"}, "probability": {"label": "With probability"}}
SIMULATE = Job(
    "simulate",
    "Simulate",
    "Simulate when each analysis will come, and when the trial will end.",
    "simulate",
    {"Simulation": ("ve", "trials")},
    # Fewer trials keep up with the typing, and with a seed the command below the result gives the same figures.
    changes={"ve": _TRUE_VE, "trials": {"initial": "20000"}, "seed": {"initial": "1"}},
    without=("participants",),
    plan_keys=SCENARIO_KEYS,
)
ENROL = Job(
    "enrol",
    "Sample size",
    "Find the sample size at which the final analysis has its cases in time.",
    "enrol",
    {"Goal": ("by", "probability", "ve")},
    changes={**_GOAL, "ve": _TRUE_VE},
    plan_keys=SCENARIO_KEYS,
    examples=[Example("Pfizer/BioNTech's cases in six months", {"by": "6"}, OPENING)],
)
FORECAST = Job(
    "forecast",
    "Forecast",
    "Forecast your trial's coming analyses from blinded data. No arm is read.",
    "forecast",
    {"Data": ("data", "cut", "endpoint"), "Goal": ("by", "probability")},
    changes={
        **_GOAL,
        "data": {
            "label": "Blinded file",
            "help": "A row for each participant. By default, the files that the plan names.",
        },
        "endpoint": {"widget": "choice", "placeholder": "The first"},
    },
    without=("participants", "files"),
    roles=by_key([*BLINDED_FIELDS, TIME_FIELD, EVENT_FIELD, ID_FIELD]),
    is_blinded=True,
    plan_keys=SCENARIO_KEYS,
    plan_reads=(*DESIGN_KEYS, *SCENARIO_KEYS, "data"),
    examples=[
        Example(
            "A synthetic trial under way",
            {"cut": "2026-06-04"},
            SYNTHETIC,
            {"data": shared.example_file("synthetic-blinded.csv")},
        )
    ],
)
CALENDAR_PAGE = WebPage("Calendar", [SIMULATE, ENROL, FORECAST])


CUT = Job(
    "cut",
    "Data cut",
    "Run the whole trial at a data cut, and get the open and closed reports. No alpha is spent until you take the cut.",
    "run",
    {"The cut": ("cut", "safety_only", "endpoints", "final", "stop", "rehearse", "folder")},
    changes={
        "cut": {"required": True},
        "folder": _FOLDER,
        "endpoints": {"label": "Endpoints to test early", "widget": "ticks"},
        "stop": {"label": "Reason for stopping the trial"},
        "confirm_extract": {"label": "Confirm that the extract is complete"},
        "amend": {"label": "Reason for an amendment"},
    },
    without=("check", "files"),
    roles=COLUMN_ROLES,
    subject_roles=by_key([ARM_FIELD]),
    plan_keys=[*(section for section, files in FILE_KEYS.items() if files and section != "data"), "report"],
    plan_reads=[key for key in PLAN_KEYS if key not in ("study", "surveillance")],
    is_blinded=True,
    reads_plans_files=True,
    examples=[Example("A whole synthetic trial", {"cut": "2030-06-01"}, WHOLE_TRIAL)],
)

VERIFY = Job(
    "verify",
    "Verify",
    "Recompute a trial's folder from its inputs, and see whether it agrees.",
    "verify",
    {"The record": ("folder",)},
    changes={"folder": _FOLDER},
    without=("files",),
    topic=CUT.name,
    plan_reads=(),
    plan_keys=(),
    is_blinded=True,
    reads_plans_files=True,
)

MONITOR_PAGE = WebPage("Monitor", [MONITOR, CUT, VERIFY])
