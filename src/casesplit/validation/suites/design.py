"""Boundaries, stopping probabilities and solved designs."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from casesplit.core.files import example
from casesplit.designs.design import design as evaluate
from casesplit.designs.design import operating_characteristics
from casesplit.designs.solve import sole_design
from casesplit.plan.endpoint import EndpointPlan
from casesplit.plan.plan import read_plan
from casesplit.sequential.bounds import Bounds
from casesplit.sequential.spending import spent
from casesplit.sequential.stopping import Stopping
from casesplit.validation.check import REFERENCE, Check, as_printed

_PROTOCOL = "Pfizer's protocol C4591001, recomputed to more digits"
_ENUMERATION = "an independent enumeration"
# At each true VE: the chances of success and of futility at each analysis, the power, and the expected cases.
_PFIZER_TABLE = {
    0.3: (".006379 .002746 .002158 .002187 .007497", ".314656 .231063 .239347", ".020968", "80.29"),
    0.5: (".054378 .051415 .062625 .075167 .195668", ".077669 .056493 .102603", ".439252", "120.36"),
    0.6: (".149785 .160415 .174960 .160382 .220081", ".021249 .010272 .018647", ".865623", "103.02"),
    0.7: (".368218 .310176 .195036 .084788 .036261", ".002635 .000488 .000584", ".994479", "65.54"),
    0.8: (".722284 .238044 .036547 .002892 .000162", ".000068 .000002 .000001", ".999929", "41.61"),
}
# The posterior median's bias and mean squared error, and the credible interval's coverage and width. Under a design
# prior, they are followed by the assurance, the chance that a success is right, and the expected cases.
_PFIZER_ESTIMATION = {
    0.3: ".10015471 .08455265 .93839206 1.00957279",
    0.45: ".04080543 .11748618 .90372378 .86563413",
    0.6: "-.10945536 .13408613 .90807078 1.01693477",
    0.7: "-.14253392 .14129403 .96821587 1.36564741",
}
_PFIZER_DESIGN_PRIORS = {
    "normal(ve=50%, sd=0.5)": "-.02129480 .12197042 .93867201 1.14680699 .47910457 .99802507 81.741698",
    "normal(ve=30%, sd=0.25)": ".06321292 .09333330 .94017521 1.03665501 .11765693 .97907541 80.853979",
    "normal(ve=0%, sd=0.5)": ".02890610 .10200031 .95223212 1.22925520 .08731873 .98689489 56.974107",
}
_GSDESIGN_SETS = 20


def checks() -> Iterator[Check]:
    yield from _pfizer()
    yield from _pfizer_estimation()
    yield from _crossing()
    yield from _solved()
    for function, parameter, printed in (
        ("obrien-fleming", None, "0.000394152"),
        ("pocock", None, "0.0130784"),
        ("hsd", -4, "0.00184383"),
        ("power", 3, "0.0016"),
    ):
        obtained = float(spent(function, parameter, 0.025, 0.4))
        yield as_printed("spending function", f"{function} at 40% of the cases", "gsDesign", printed, obtained)


def _pfizer() -> Iterator[Check]:
    """The boundaries and operating characteristics in Pfizer's protocol."""
    design = sole_design(read_plan(example("pfizer.toml")))
    bounds = design.bounds
    for look, bound in enumerate((6, 15, 25, 35, 53)):
        yield Check(
            "posterior rule",
            f"Pfizer: efficacy boundary at analysis {look + 1}",
            _PROTOCOL,
            bound,
            bounds.success[look],
            0,
        )
    for look, bound in enumerate((15, 26, 35)):
        yield Check("predictive futility", f"Pfizer: analysis {look + 1}", _PROTOCOL, bound, bounds.futility[look], 0)
    assurance = sole_design(design.plan.changed(design_prior="beta(5, 12)")).assurance or 0
    source = "gsBinomialExact, integrated in R"
    yield as_printed("assurance", "Pfizer under beta(5, 12)", source, "0.6354514", assurance)
    yield as_printed("recursion", "Pfizer: alpha", _PROTOCOL, "0.021800", design.alpha)
    for ve, (success, futility, power, cases) in _PFIZER_TABLE.items():
        at = operating_characteristics(design, ve)
        case = f"Pfizer at {ve:.0%}"
        for name, printed, obtained in (("success", success, at.success[0]), ("futility", futility, at.futility[0])):
            for look, figure in enumerate(printed.split()):
                yield as_printed("recursion", f"{case}: {name}, analysis {look + 1}", _PROTOCOL, figure, obtained[look])
        yield as_printed("recursion", f"{case}: power", _PROTOCOL, power, at.power[0])
        yield as_printed("recursion", f"{case}: expected cases", _PROTOCOL, cases, at.expected_cases[0])


def _pfizer_estimation() -> Iterator[Check]:
    """The estimate after stopping under Pfizer's plan, at true VEs and under design priors."""
    plan = read_plan(example("pfizer.toml")).changed(design_prior=list(_PFIZER_DESIGN_PRIORS))
    fields = evaluate(plan, at=list(_PFIZER_ESTIMATION), estimation=True).fields()
    keys = ("bias", "mse", "coverage", "width", "assurance", "correct_given_success", "expected_cases")
    for method, table, rows in (
        ("estimation after stopping", _PFIZER_ESTIMATION, fields["characteristics"]),
        ("design priors", _PFIZER_DESIGN_PRIORS, fields["design_priors"]),
    ):
        for (truth, printed), row in zip(table.items(), rows, strict=True):
            for key, figure in zip(keys, printed.split(), strict=False):
                yield as_printed(method, f"Pfizer, {truth}: {key}", "independent exact sums in R", figure, row[key])


def _crossing() -> Iterator[Check]:
    """For each set and side, the probability that is furthest from its reference value."""
    for number, case in enumerate(json.loads((REFERENCE / "crossing.json").read_text("utf-8")), start=1):
        bounds = Bounds(np.array(case["looks"]), np.array(case["success"]), np.array(case["futility"]))
        shares = np.array(case["share"])
        source = "gsDesign 3.9.0, gsBinomialExact" if number <= _GSDESIGN_SETS else _ENUMERATION
        for side, obtained in zip(("success", "futility"), Stopping(bounds, 1).at(shares / (1 - shares)), strict=True):
            expected = np.array(case[f"p_{side}"])
            tolerance = 1e-9 * expected + 1e-250
            worst = np.unravel_index(np.argmax(np.abs(obtained - expected) / tolerance), expected.shape)
            name = f"set {number}: {side}, the worst of {expected.size}"
            yield Check("recursion", name, source, expected[worst], obtained[worst], tolerance[worst])


def _solved() -> Iterator[Check]:
    """The fewest cases that give the power with one analysis, and an optimal design's mean cases."""
    settings = [(0.7, 0.3, 3, 62), (0.6, 0.3, 1, 154), (0.5, 0.3, 1, 400), (0.3, 0, 2, 359)]
    for (target, null, ratio, total), rule in product(settings, ("spending", "posterior")):
        design = sole_design(EndpointPlan(target_ve=target, null_ve=null, ratio=ratio, looks=1, success={"rule": rule}))
        case = f"one analysis, {target:.0%} v {null:.0%}, {rule} rule"
        yield Check("fewest cases", case, _ENUMERATION, total, design.total, 0)
    best = sole_design(EndpointPlan(target_ve=0.7, ratio=3, looks=[24, 44, 68], success={"rule": "optimal"}))
    case = "70% v 30% at 3:1: mean cases"
    yield as_printed("optimal design", case, "an independent search", "40.86", best.mean_cases)
