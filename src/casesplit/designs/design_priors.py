"""A design when the true VE is uncertain: its assurance, and how often a success is right, under a design prior."""

from typing import NamedTuple

import numpy as np

from casesplit.core import binomial
from casesplit.core.arrays import Floats, floats
from casesplit.core.percent import LOWEST_VE
from casesplit.core.scales import log_ratio_from_ve, ve_from_log_ratio
from casesplit.inference.posterior.quadrature import QuadraturePosterior
from casesplit.plan.endpoint import EndpointPlan
from casesplit.priors.base import Prior
from casesplit.sequential.bounds import Bounds

_NEGLIGIBLE_WEIGHT = 1e-16


class UnderPrior(NamedTuple):
    """A design's figures averaged over a design prior, with futility obeyed.

    `prob_effective` is the prior probability that VE exceeds the null, and `correct_given_success` is that probability
    among the trials that succeed.
    """

    prior: str
    prob_effective: float
    assurance: float
    correct_given_success: float
    expected_cases: float


class WeightedVes(NamedTuple):
    """True VEs, with `weights` that sum to 1 and average a design's figures over a prior."""

    ves: Floats
    weights: Floats

    @classmethod
    def of(cls, prior: Prior, plan: EndpointPlan, bounds: Bounds) -> "WeightedVes":
        """Quadrature that is fine enough for the power curve of `bounds`, with no panel across the null."""
        cases = int(bounds.on_all_cases().cases[-1])
        cuts = np.append(binomial.log_odds_cuts(cases) - np.log(plan.ratio), log_ratio_from_ve(plan.null_ve))
        density = QuadraturePosterior(prior, floats(0), floats(0), floats(plan.ratio))
        log_ratios, weights = density.weighted_points(cuts)
        kept = weights > _NEGLIGIBLE_WEIGHT
        ves = np.maximum(ve_from_log_ratio(log_ratios), LOWEST_VE)
        # A node at a panel's end can round across the null, so each panel keeps to the side of its middle.
        effective = ves.mean(axis=1, keepdims=True) > plan.null_ve
        ves = np.where(effective, np.maximum(ves, np.nextafter(plan.null_ve, 1)), np.minimum(ves, plan.null_ve))
        return cls(ves[kept], weights[kept])
