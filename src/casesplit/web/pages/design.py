"""A plan, from a form or a file, and its design."""

from collections.abc import Sequence
from dataclasses import replace

from casesplit.web.fields import Choice, Flag, Number, Several, Whole, bound, whole
from casesplit.web.form import Field, Group, Job, Page, Values
from casesplit.web.pages import shared
from casesplit.web.plans import FORM


def _keys(*fields: Field) -> list[Field]:
    """Keys of the plan, which count while it comes from the form."""
    return [
        replace(each, role="form" if each.role == "form" else "plan", when={"plan": [FORM], **each.when})
        for each in fields
    ]


def _spending(section: str, spends: str, default: str, parameter: Sequence[str] = ()) -> list[Field]:
    functions = {"obrien-fleming": "O'Brien-Fleming", "pocock": "Pocock", "hsd": "Hwang-Shih-DeCani", "power": "Power"}
    return [
        Choice(
            f"{section}.function",
            f"Spending of {spends}",
            "O'Brien-Fleming saves most for the end; Pocock spends early.",
            default,
            choices=functions,
            when={f"{section}.rule": ["spending"]},
        ),
        Number(
            f"{section}.parameter",
            f"Parameter for {spends}",
            "Such as -4 for Hwang-Shih-DeCani, or 3 for the power function.",
            parameter,
            when={f"{section}.function": ["hsd", "power"]},
        ),
    ]


_POSTERIOR = {"success.rule": ["posterior"]}
_HYPOTHESES = _keys(
    Field("target_ve", "Target VE", "The efficacy to plan for.", "60%", required=True, half=True),
    Field("null_ve", "Null VE", "The efficacy to rule out.", "30%", required=True, half=True),
    Field("alpha", "Alpha", "The one-sided risk of a false success.", "2.5%", required=True, half=True),
    Field("power", "Power", "The chance of success at the target.", "90%", required=True, half=True),
    Number("ratio", "Allocation ratio", "Vaccine over control: 2 for a 2:1 trial.", "1"),
)
_LOOKS = _keys(
    Choice(
        "looks_as",
        "Looks",
        "A look is an analysis at which the trial can stop.",
        "listed",
        choices={
            "listed": "At case counts that I give",
            "solved": "Find the cases needed",
            "every": "After every case",
        },
        role="form",
    ),
    Several(
        "looks",
        "Cases at each look",
        "In both arms together, so far.",
        "32, 62, 92, 120, 164",
        kind=whole,
        required=True,
        when={"looks_as": ["listed"]},
    ),
    Whole(
        "look_count",
        "Number of looks",
        "The final analysis is one of them.",
        "3",
        keyword="looks",
        required=True,
        when={"looks_as": ["solved"]},
    ),
    Several(
        "timing",
        "Timing",
        "The share of the cases at each look, such as 45% 70% 100%.",
        placeholder="Equal steps",
        when={"looks_as": ["solved"]},
    ),
    Whole("min_cases", "First look", "No look before this many cases.", when={"looks_as": ["every"]}),
    Whole("max_cases", "Most cases", "A cap on the search.", when={"looks_as": ["solved", "every"]}),
)
_SUCCESS = _keys(
    Choice(
        "success.rule",
        "Success rule",
        "How the bounds for success are set.",
        "posterior",
        choices={
            "posterior": "Posterior probability",
            "spending": "Alpha spending",
            "optimal": "Fewest expected cases",
            "counts": "Counts that I give",
        },
    ),
    replace(shared.PRIOR, key="success.prior", default="pfizer", when=_POSTERIOR),
    Field(
        "success.interim",
        "Interim threshold",
        "For the chance that VE exceeds the null.",
        "99.5%",
        placeholder="To fit alpha",
        half=True,
        when=_POSTERIOR,
    ),
    Field(
        "success.final",
        "Final threshold",
        "Empty either to have it fitted to alpha.",
        "98.6%",
        placeholder="To fit alpha",
        half=True,
        when=_POSTERIOR,
    ),
    *_spending("success", "alpha", "obrien-fleming"),
    Number(
        "success.null_weight",
        "Weight of the null",
        "From 0 to 1, in the expected cases; the target has the rest.",
        placeholder="0.5",
        when={"success.rule": ["optimal"]},
    ),
    Several(
        "success.at_most",
        "Most vaccine cases",
        "That still succeed, at each look; none for no bound.",
        "6, 15, 25, 35, 53",
        kind=bound,
        required=True,
        when={"success.rule": ["counts"]},
    ),
)
_FUTILITY = _keys(
    Choice(
        "futility.rule",
        "Futility rule",
        "When to give up early.",
        "predictive",
        choices={
            "": "Never",
            "predictive": "Predictive probability",
            "conditional-power": "Conditional power",
            "spending": "Beta spending",
            "counts": "Counts that I give",
        },
        when={"success.rule": ["posterior", "spending", "counts"]},
    ),
    Field(
        "futility.below",
        "Stop below",
        "This chance of final success.",
        "5%",
        required=True,
        when={"futility.rule": ["predictive", "conditional-power"]},
    ),
    *_spending("futility", "beta", "hsd", ["-2"]),
    Several(
        "futility.at_least",
        "Fewest vaccine cases",
        "That stop the trial, at each look; none for no bound.",
        "15, 26, 35, none, 54",
        kind=bound,
        required=True,
        when={"futility.rule": ["counts"]},
    ),
    Several(
        "futility.at",
        "At looks",
        "Their numbers, from 1.",
        "1, 2, 3",
        kind=whole,
        placeholder="Every interim look",
        when={"futility.rule": ["predictive", "conditional-power", "spending"]},
    ),
    Flag(
        "futility.binding",
        "Binding",
        "Alpha then holds only if the trial does stop.",
        when={"futility.rule": ["predictive", "conditional-power", "spending", "counts"]},
    ),
)
_MORE = _keys(
    Field("success.min_estimate", "Least estimate", "Success also needs this observed VE; 50% in the FDA's rule."),
    Field(
        "design_prior",
        "Design prior",
        "What you believe about VE; gives the overall chance of success.",
        suggestions=shared.PRIORS,
    ),
    Field("harm.tail", "Harm bound", "The one-sided tail, such as 5%, that sounds an alarm at any case."),
    Whole("harm.min_cases", "Harm from case", "The first check.", half=True),
    Whole("harm.max_cases", "Harm to case", "The last check.", half=True),
)
_AT = Several("at", "True VEs", "At which to give the chances of stopping, such as 30% 50% 60%.", called=["ve"])
_PFIZER = {each.key: each.initial for each in (*_HYPOTHESES, *_LOOKS, *_SUCCESS, *_FUTILITY, *_MORE)}


def _preset(changes: dict[str, str]) -> Values:
    return {"plan": [FORM], **_PFIZER, **{key: [text] for key, text in changes.items()}}


_SOLVED = {"looks_as": "solved", "success.rule": "spending", "futility.at": ""}

DESIGN = Job(
    "design",
    "Design",
    "Turn a plan into stopping bounds, with their exact error rates. It starts with the Pfizer/BioNTech protocol.",
    "design",
    "design",
    [
        Group("", shared.plan_fields({FORM: "The form below"})),
        Group("Hypotheses", _HYPOTHESES),
        Group("When to look", _LOOKS),
        Group("When to stop", [*_SUCCESS, *_FUTILITY]),
        Group("More options", [*_MORE, _AT], folded=True),
    ],
    presets={
        "Pfizer's": _preset({}),
        "One look": _preset({**_SOLVED, "look_count": "1", "futility.rule": ""}),
        "Spending": _preset({**_SOLVED, "futility.rule": "spending"}),
        "Optimal": _preset({**_SOLVED, "success.rule": "optimal", "look_count": "5", "max_cases": "163"}),
    },
)

PAGE = Page("design", "Design", [DESIGN])
