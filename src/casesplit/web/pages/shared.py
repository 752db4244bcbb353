"""Fields that mean the same on every page."""

from collections.abc import Mapping

from casesplit.core.examples import example
from casesplit.web.fields import Choice, Number, Pair, Several, Whole, whole
from casesplit.web.form import Field, Group, Values
from casesplit.web.plans import DESIGN, FILE, PlanFile, PlanSource
from casesplit.web.tables import Picker

PRIORS = (
    "pessimistic",
    "pfizer",
    "uniform",
    "jeffreys",
    "uniform_ve",
    "beta(0.7, 1)",
    "beta(ve=30%, count=10)",
    "normal(0, 1)",
    "student_t(3, 0, 1)",
    "quantiles(5%=0%, 50%=60%, 95%=90%)",
    "robust(8, 162)",
    "mixture(80% * beta(9, 87), 20% * uniform)",
)
ABOUT_A_PRIOR = (r"[\w ]*prior", "beta", "normal", "student_t", "quantiles?", "robust", "mixture", "uniform_ve")

CASES = [
    Whole(
        "vaccine",
        "Vaccine cases",
        "In the vaccine arm.",
        "8",
        role="positional",
        required=True,
        half=True,
        called=["vaccine cases"],
    ),
    Whole(
        "control",
        "Control cases",
        "In the control arm.",
        "162",
        role="positional",
        required=True,
        half=True,
        called=["control cases"],
    ),
]
TIME = Pair(
    "time",
    "Person-time",
    "Each arm's follow-up, in any one unit, if you know it. Pfizer's is emptied when you change the cases.",
    ("2214", "2222"),
    called=[r"\w+ person-time"],
    of_example=True,
)
PARTICIPANTS = Pair(
    "participants", "Participants", "Used where there is no person-time.", kind=whole, called=[r"\w+ participants"]
)
RATIO = Number("ratio", "Exposure ratio", "Vaccine over control: 2 for a 2:1 trial.", placeholder="1")
FALLBACK_RATIO = Number(
    "ratio",
    "Exposure ratio",
    "Vaccine over control, where neither person-time nor participants are given.",
    placeholder="1",
)
PRIOR = Field(
    "prior",
    "Prior",
    "What you believed before the trial. The Priors page shows what each one means.",
    "pessimistic",
    suggestions=PRIORS,
    called=ABOUT_A_PRIOR,
)
NULL = Field("null", "Null VE", "The efficacy to rule out.", "30%", half=True)
LEVEL = Field("level", "Level", "Of the intervals.", "95%", half=True)
METHOD = Choice(
    "method",
    "Confidence method",
    "Katz and the odds method need the participants.",
    choices={
        "": "Exact (Clopper-Pearson)",
        "mid-p": "Mid-p",
        "score": "Score",
        "wald": "Wald, on the log scale",
        "katz": "Katz",
        "odds-mid-p": "Odds ratio, mid-p",
    },
)
THRESHOLDS = Several(
    "thresholds", "Further thresholds", "VEs to give the chance of exceeding, such as 50% 70%.", called=["threshold"]
)
TWO_PART_RULE = [
    Field("min_estimate", "Least estimate", "For the FDA's two-part rule.", placeholder="50%", half=True),
    Field("min_lower", "Least lower limit", "For the same rule.", placeholder="30%", half=True),
]
ANALYSIS = Group("Analysis", [PRIOR, NULL, LEVEL])
MORE_ANALYSIS = Group("More options", [METHOD, THRESHOLDS, *TWO_PART_RULE], folded=True)
PFIZER_OR_BLANK: dict[str, Values] = {
    "Pfizer's result": {
        "vaccine": ["8"],
        "control": ["162"],
        "time": ["2214", "2222"],
        "participants": [],
        "ratio": [],
    },
    "Empty": {key: [] for key in ("vaccine", "control", "time", "participants", "ratio")},
}

_READING = [
    Field("sheet", "Sheet", "Which one, in a workbook with several.", role="reading"),
    Choice(
        "decimal",
        "Decimal mark",
        "Needed only where a number such as 2,214 could be read two ways.",
        choices={"": "As the numbers show", "point": "Point", "comma": "Comma"},
        role="reading",
    ),
    Choice(
        "dates",
        "Order of dates",
        "Needed only where a date such as 03/04/2021 could be read two ways.",
        choices={"": "As the dates show", "day-first": "Day first", "month-first": "Month first"},
        role="reading",
    ),
]


def reading(*columns: str) -> Group:
    """How to read a table, with a picker for each of `columns` in case its heading is another."""
    pickers = [
        Picker(
            f"{name}_column",
            f"Column of {name.replace('_', ' ')}",
            f"If its heading is not {name}.",
            role="column",
            keyword=name,
            placeholder="By its heading",
        )
        for name in columns
    ]
    return Group("Reading the table", [*pickers, *_READING], folded=True)


def example_text(name: str) -> str:
    return example(name).read_text("utf-8")


def plan_fields(choices: Mapping[str, str] | None = None, *, text: str = "pfizer.toml") -> list[Field]:
    """The first of `choices` is the default."""
    choices = {**(choices or {DESIGN: "The one on the Design page"}), FILE: "A plan file"}
    return [
        PlanSource(
            "plan",
            "Plan",
            "A plan file can say more than the forms can.",
            next(iter(choices)),
            choices=choices,
            role="positional",
        ),
        PlanFile(
            "plan_file",
            "Plan file",
            "Edit it here, paste your own, or upload it.",
            example_text(text),
            name="plan.toml",
            accept=".toml,.txt",
            encoding="utf-8",
            role="form",
            required=True,
            when={"plan": [FILE]},
        ),
    ]
