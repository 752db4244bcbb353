"""The type I error, power and coverage of the clustered test, simulated: `python -m bench.cluster_error`.

It prints the two tables of docs/methods/survival.md, and fails if a type I error is over two standard
errors above alpha.
"""

import itertools
import math
import sys
from dataclasses import replace

import numpy as np

import casesplit as cs
from casesplit.designs.clusters import ClusterSize, clustered_tests

ALPHA, TRIALS = 0.025, 20_000
RINGS = {"size": 50, "control_risk": "2%", "cv": 1.6, "entry": "staggered", "control_clusters": 82}
VILLAGES = {"size": 200, "size_cv": 0.5, "control_risk": "3%", "cv": 0.5, "control_clusters": 20}
PLAN = {"null_ve": "0%", "target_ve": "70%", "looks": 4, "success": {"function": "pocock"}}
ONE_ANALYSIS = {"looks": 1, "success": None}
# Each setting's changes to the plan, and its clusters.
SETTINGS = {
    "82 rings an arm, `cv` 1.6": ({}, RINGS),
    "The same, with one analysis": (ONE_ANALYSIS, RINGS),
    "130 an arm, a null of 30%": ({"null_ve": "30%", "target_ve": "75%"}, RINGS | {"control_clusters": 130}),
    "60 v 120 rings": ({"ratio": 0.5}, RINGS | {"control_clusters": 120}),
    "120 an arm, `cv` 2.5": ({"target_ve": "75%"}, RINGS | {"cv": 2.5, "control_clusters": 120}),
    "150 an arm, `cv` 3.7, `size_cv` 0.8": (
        {"target_ve": "85%"},
        RINGS | {"cv": 3.7, "size_cv": 0.8, "control_clusters": 150},
    ),
    "20 villages an arm, `cv` 0.5": ({"target_ve": "60%"}, VILLAGES),
    "10 an arm, `cv` 1, one analysis": (
        {"target_ve": "85%", **ONE_ANALYSIS},
        VILLAGES | {"control_risk": "20%", "cv": 1, "control_clusters": 10},
    ),
}


class _ManyTrials(ClusterSize):
    trials = TRIALS


def coverage(cv: float, risk: float, log_sd: float | None, ve: float = 0.6) -> float:
    """The share of 95% intervals that hold the VE, with ten clusters an arm. With no `log_sd`, sizes are uniform."""
    random, vaccine, shape = np.random.default_rng(1), np.arange(20) < 10, (TRIALS, 20)
    sizes = random.uniform(20, 400, shape) if log_sd is None else random.lognormal(5, log_sd, shape)
    cases = random.poisson(sizes * risk * random.gamma(cv**-2, cv**2, shape) * np.where(vaccine, 1 - ve, 1)) * 1.0
    too_high, _ = clustered_tests(cases, sizes, vaccine, ve)
    too_low, _ = clustered_tests(cases, sizes, ~vaccine, 1 - 1 / (1 - ve))
    return float(np.mean(np.minimum(too_high, too_low) >= ALPHA))


def main() -> int:
    failed = 0
    print("| Setting | Type I error | Power |\n|---|---|---|")
    for name, (keys, clusters) in SETTINGS.items():
        design = cs.design(cs.Plan(**PLAN | keys, clusters=clusters))
        design = replace(design, clusters=_ManyTrials(**vars(design.clusters)))
        print(f"| {name} | {design.alpha:.3f} | {design.power:.0%} at a VE of {design.plan.target_ve:.0%} |")
        failed += design.alpha > ALPHA + 2 * math.sqrt(ALPHA * (1 - ALPHA) / TRIALS)
    print("\n| Coefficient of variation | Coverage, % |\n|---|---|")
    for cv in (0.1, 0.5, 1, 1.5, 2):
        covered = [100 * coverage(cv, *setting) for setting in itertools.product((0.02, 0.2), (None, 0.5, 1))]
        print(f"| {cv} | {min(covered):.1f} to {max(covered):.1f} |")
    return failed


if __name__ == "__main__":
    sys.exit(main())
