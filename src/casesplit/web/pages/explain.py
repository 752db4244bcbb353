"""Reading a press release, and seeing why the split is the evidence."""

from casesplit.web.fields import Lines, Several, Splits, Whole
from casesplit.web.form import Field, Group, Job, Page
from casesplit.web.pages import shared

DECODE = Job(
    "decode",
    "Decode",
    "List the case splits that fit a press release. It starts with Pfizer's first: over 90%, with 94 cases.",
    "decode",
    "decode",
    [
        Group(
            "What was announced",
            [
                Whole("cases", "Cases", "In both arms together.", "94", required=True),
                Field(
                    "above",
                    "VE above",
                    "As in \N{LEFT DOUBLE QUOTATION MARK}over 90%\N{RIGHT DOUBLE QUOTATION MARK}.",
                    "90%",
                    half=True,
                ),
                Field("below", "VE below", "An upper bound, if any.", half=True),
                Field("ve", "Or the reported VE", "With the digits that were printed: 95% and 95.0% differ."),
                shared.RATIO,
            ],
        ),
        shared.ANALYSIS,
    ],
    presets={
        "Pfizer, over 90%": {"cases": ["94"], "above": ["90%"], "below": [], "ve": [], "ratio": []},
        "Moderna, 94.5%": {"cases": ["95"], "above": [], "below": [], "ve": ["94.5%"], "ratio": []},
    },
)

COMPARE = Job(
    "compare",
    "Compare splits",
    "See what several splits would say, side by side.",
    "compare",
    "compare",
    [
        Group(
            "",
            [
                Splits(
                    "splits",
                    "Splits",
                    "Vaccine v control cases, one split on each line.",
                    "3 v 91\n8 v 86\n47 v 47",
                    role="positional",
                    required=True,
                ),
                Lines("labels", "Labels", "A name for each split, if you like; one on each line."),
                shared.RATIO,
            ],
        ),
        shared.ANALYSIS,
    ],
)

EXPLAIN = Job(
    "explain",
    "Explain",
    "See how the split of the cases carries the evidence, step by step.",
    "explain",
    "explain",
    [
        Group(
            "An imagined trial",
            [
                Whole("cases", "Cases", "In both arms together.", "100", half=True),
                Whole("observed", "Vaccine cases", "A count to mark.", half=True),
                Several("ve", "True VEs", "The efficacies to compare.", "0% 50% 75% 90%"),
                shared.RATIO,
            ],
        ),
        shared.ANALYSIS,
        Group(
            "Simulation",
            [
                Whole("trials", "Trials", "Draw the charts from this many.", half=True),
                Whole("seed", "Seed", "Fixes the draws.", placeholder="1", half=True),
            ],
            folded=True,
        ),
    ],
)

PAGE = Page("explain", "Decode and explain", [DECODE, COMPARE, EXPLAIN])
