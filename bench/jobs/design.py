"""design and monitor."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import casesplit as cs
from bench.timing import Measurement, call, command, r_call, r_process
from casesplit.sequential import normal, recursion
from casesplit.sequential.rules import classical

GSDESIGN = "library(gsDesign)"
SOLVE_IN_R = (
    "toBinomialExact(gsSurv(k = {looks}, test.type = 4, alpha = 0.025, beta = 0.1, sfu = sfLDOF, sfl = sfHSD, "
    "sflpar = -2, lambdaC = 0.002, hr = {hr}, hr0 = 0.7, eta = 0.0001, gamma = 1, R = 8, T = 24, minfup = 16))"
)
BETA_SPENDING = {"rule": "spending", "function": "hsd", "parameter": -2}
PROTOCOL_RULES = {
    "normal spending with a Cox test, 5 analyses": {"looks": 5, "success": {"statistic": "cox"}},
    "classical Pocock, 5 analyses": {"looks": 5, "success": {"rule": "classical", "function": "pocock"}},
    "nominal levels with posterior futility, 3 analyses": {
        "looks": 3,
        "success": {"rule": "nominal", "levels": [0.001, 0.005, 0.022]},
        "futility": {"rule": "posterior", "below": [0.05, 0.2]},
    },
    "SPRT with confidence futility": {
        "looks": "every",
        "success": {"rule": "sprt"},
        "futility": {"rule": "confidence", "ve": 0.4},
    },
    "control cases with a harm boundary, 5 analyses": {"looks": 5, "count": "control", "harm": {"tail": 0.01}},
}


def _afresh(job):
    """Seconds with no step or level left over from an earlier repeat."""
    steps = recursion.binomial_step, recursion.negative_binomial_step
    caches = (*steps, classical._levels, normal._least_z_of_even_looks, normal._lattice_zs)
    return call(lambda: ([cache.cache_clear() for cache in caches], job()), 9)


def _characteristics(looks, success, futility, size: int) -> Measurement:
    keys = {"success": {"rule": "counts", "at_most": success}, "futility": {"rule": "counts", "at_least": futility}}
    plan, ve = cs.Plan(target_ve=0.6, looks=looks, **keys), np.linspace(0, 0.9, size)
    ours = _afresh(lambda: cs.operating_characteristics(cs.design(plan), ve=ve).power)
    n, a, b = (", ".join(map(str, values)) for values in (looks, success, futility))
    setup = f"{GSDESIGN}; odds <- 1 - seq(0, 0.9, length.out = {size})"
    peer = r_call(setup, f"gsBinomialExact({len(looks)}, odds / (1 + odds), c({n}), c({a}), c({b}))", 3)
    job = f"Stopping chances, {len(looks)} analyses to {looks[-1]:,} cases, {size:,} VEs"
    return Measurement(job, ours, None, "`gsBinomialExact`", peer, 200)


def _protocol_rules() -> Iterator[Measurement]:
    def levels(looks: int, **success) -> float:
        plan = cs.Plan(target_ve=0.6, looks=looks, cases=200, success=success)
        return _afresh(lambda: cs.design(plan).nominal_alphas)

    for job, success, spending, kind in (
        ("Normal levels", {"calculation": "normal"}, "sfLDOF", "asOF"),
        ("Classical Pocock levels", {"rule": "classical", "function": "pocock"}, '"Pocock"', "P"),
    ):
        peers = {
            "`gsDesign`": r_call(GSDESIGN, f"gsDesign(k = 5, test.type = 1, sfu = {spending})"),
            "rpact": r_call("library(rpact)", f'getDesignGroupSequential(kMax = 5, typeOfDesign = "{kind}")'),
        }
        for name, peer in peers.items():
            yield Measurement(f"{job} and exact boundaries, 5 analyses", levels(5, **success), None, name, peer)
    yield Measurement(
        "Normal levels and exact boundaries, 100 analyses", levels(100, calculation="normal"), most_seconds=1
    )
    cove = cs.Plan(target_ve=0.6, looks=[53, 106, 151], success={"calculation": "normal"})
    yield Measurement("`design --savings`, COVE's levels", _afresh(lambda: cs.design(cove, savings=True).summary()))
    for name, keys in PROTOCOL_RULES.items():
        plan = cs.Plan(target_ve=0.6, **keys)
        fixed = plan.changed(cases=cs.design(plan).total)
        yield Measurement(f"Solve: {name}", _afresh(lambda plan=plan: cs.design(plan).power), most_seconds=1)
        yield Measurement(f"Evaluate: {name}", _afresh(lambda plan=fixed: cs.design(plan).power), most_seconds=0.05)


def measurements(folder: Path) -> Iterator[Measurement]:
    yield _characteristics([32, 62, 92, 120, 164], [6, 15, 25, 35, 53], [15, 26, 35, 54, 54], 1001)
    looks = np.arange(200, 2001, 200)
    success = (looks * 7 / 17 - 50).astype(int)
    futility = success + np.linspace(80, 1, 10).astype(int)
    yield _characteristics(looks.tolist(), success.tolist(), futility.tolist(), 101)

    for count, target in ((3, 0.7), (5, 0.6), (5, 0.5)):
        plan = cs.Plan(target_ve=target, looks=count, futility=BETA_SPENDING)
        peer = r_call(GSDESIGN, SOLVE_IN_R.format(looks=count, hr=1 - target))
        job = f"Solve a spending design, {count} analyses, {cs.design(plan).total} cases"
        yield Measurement(
            job, _afresh(lambda plan=plan: cs.design(plan).power), None, "`gsSurv` + `toBinomialExact`", peer
        )

    yield from _protocol_rules()

    def saved(**keys) -> Path:
        path = folder / "plan.toml"
        path.write_text(cs.Plan(**keys).to_toml())
        return path

    solved = command(f"design {saved(target_ve=0.6, looks=5, futility=BETA_SPENDING)}")
    yield Measurement(
        "`design`, solved, process", *solved, "gsDesign", r_process(f"{GSDESIGN}; {SOLVE_IN_R.format(looks=5, hr=0.4)}")
    )
    for count in (5, "every"):
        path = saved(target_ve=0.5, looks=count, max_cases=500, success={"rule": "optimal"})
        yield Measurement(
            f"`design`, optimal, 500 cases, looks = {count}, process", *command(f"design {path}", 3), most_seconds=1
        )
    path = saved(target_ve=0.37, looks=10, cases=5000, futility=BETA_SPENDING)
    yield Measurement("`design`, 5,000 cases evaluated, process", *command(f"design {path}", 3), most_megabytes=200)
    path = saved(target_ve=0.335, looks=5, futility=BETA_SPENDING)
    yield Measurement("`design`, about 17,000 cases solved, process", *command(f"design {path}", 1))

    history = f"monitor {cs.example('pfizer.toml')} {cs.example('pfizer-looks.csv')}"
    yield Measurement("`monitor`, Pfizer's analyses, process", *command(history), most_seconds=1)
    vaccine = (np.arange(1, 2001) * 0.39).astype(int)
    rows = {"vaccine_cases": vaccine, "control_cases": np.arange(1, 2001) - vaccine}
    posterior = {
        "success": {"rule": "posterior", "interim": 0.9999, "final": 0.98},
        "futility": {"rule": "predictive", "below": 0.01},
    }
    for name, keys in (("spending", {"futility": BETA_SPENDING}), ("posterior and predictive", posterior)):
        plan = cs.Plan(target_ve=0.4, looks=5, cases=2000, **keys)
        seconds = call(lambda plan=plan: cs.monitor(plan, rows).to_json(), 3)
        yield Measurement(f"`monitor`, 2,000 analyses, {name} rules", seconds, most_seconds=1)
