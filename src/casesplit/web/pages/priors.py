"""What a prior believes, and how much it matters."""

from casesplit.web.job import Job, WebPage
from casesplit.web.pages import shared

_FAMILIES = ("uniform_ve", "beta(ve=30%, count=10)", "quantiles(5%=0%, 50%=60%, 95%=90%)", "robust(8, 162)")

DESCRIBE = Job(
    "prior",
    "Describe",
    "See what your prior believes about efficacy, and which splits it expects. Every analysis uses this prior.",
    "prior",
    "prior",
    {"": ("spec", "ratio", "cases", "null", "level")},
    positional=("spec",),
    changes={
        **shared.ANALYSIS,
        "spec": {**shared.PRIOR, "key": "prior", "suggestions": (*shared.PRIOR["suggestions"], *_FAMILIES)},
    },
)

SENSITIVITY = Job(
    "sensitivity",
    "Sensitivity",
    "Repeat your analysis under other priors, and find how sceptical one must be to overturn it.",
    "sensitivity",
    "analyze",
    {"Cases": ("vaccine", "control", "time"), "Priors": ("prior", "priors", "certainty", "null", "level")},
    positional=("vaccine", "control"),
    changes={**shared.COUNTS, "priors": {"label": "Other priors"}},
    switches="--sensitivity",
    topic="counts",
    examples=[shared.PFIZER_COUNTS],
)

PAGE = WebPage("priors", "Priors", [DESCRIBE, SENSITIVITY])
