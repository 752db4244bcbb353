"""What a prior believes, and how much it matters."""

from casesplit.web.fields import Lines, Whole
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared

DESCRIBE = Job(
    "prior",
    "Describe",
    "See what a prior believes about efficacy, and which splits it expects.",
    "prior",
    "prior",
    [
        Group(
            "",
            [
                Field(
                    "prior",
                    "Prior",
                    "A name such as pessimistic, pfizer, uniform or jeffreys; or a family with its values, "
                    "such as beta(0.7, 1).",
                    "pessimistic",
                    role="positional",
                    required=True,
                    suggestions=shared.PRIORS,
                    called=shared.ABOUT_A_PRIOR,
                ),
                shared.RATIO,
                Whole("cases", "Cases", "The number of cases whose split to predict.", "100"),
                shared.NULL,
                shared.LEVEL,
            ],
        )
    ],
    presets={
        "Pfizer's": {"prior": ["pfizer"]},
        "Flat on VE": {"prior": ["uniform_ve"]},
        "From quantiles": {"prior": ["quantiles(5%=0%, 50%=60%, 95%=90%)"]},
        "An earlier trial": {"prior": ["robust(8, 162)"]},
    },
)

SENSITIVITY = Job(
    "sensitivity",
    "Sensitivity",
    "Repeat an analysis under several priors, and find how sceptical one must be to overturn it.",
    "sensitivity",
    "analyze",
    [
        Group("Cases and exposure", [*shared.CASES, shared.TIME]),
        Group(
            "Priors",
            [
                Lines(
                    "priors",
                    "Your own priors",
                    "One on each line; empty for the standard panel.",
                    called=shared.ABOUT_A_PRIOR,
                ),
                Field(
                    "certainty", "Certainty", "What the chance of exceeding the null must pass.", placeholder="97.5%"
                ),
                shared.NULL,
                shared.LEVEL,
            ],
        ),
        Group("Participants or a ratio", [shared.PARTICIPANTS, shared.FALLBACK_RATIO], folded=True),
    ],
    switches="--sensitivity",
    presets=shared.PFIZER_OR_BLANK,
)

PAGE = Page("priors", "Priors", [DESCRIBE, SENSITIVITY])
