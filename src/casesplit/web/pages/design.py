"""The trial's plan, as a form or as text, and its design beside the pinned ones."""

from casesplit.web.job import Job, WebPage
from casesplit.web.plan_model import PLAN_KEYS, SCENARIO_KEYS

DESIGN = Job(
    "design",
    "Design",
    "Write your trial's plan, and see its stopping bounds and their exact error rates. Every page uses this plan.",
    "design",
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
    "design",
    {},
    plan_keys=SCENARIO_KEYS,
)

PAGE = WebPage("design", "Design", [DESIGN, PINNED])
