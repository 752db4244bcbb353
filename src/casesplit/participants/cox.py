"""The Cox model for the arm, the log-rank test, and the test of constant efficacy."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats
from casesplit.core.scales import log_ratio_from_ve, ve_from_log_ratio
from casesplit.participants.partial_likelihood import Tosses
from casesplit.participants.risk_sets import RiskSets

WALD, PROFILE = "Wald", "profile likelihood"


@dataclass(frozen=True)
class ModelEstimate:
    """VE from a model, with confidence limits and a one-sided p-value against the null."""

    log_hazard_ratio: float
    se: float
    ve: float
    lower: float
    upper: float
    p_value: float
    level: float
    method: str


@dataclass(frozen=True)
class LogRank:
    """Vaccine cases observed, and expected at a VE of 0. `p_value` is one-sided, in the vaccine's favour."""

    observed: int
    expected: float
    chi_square: float
    p_value: float
    two_sided_p_value: float


@dataclass(frozen=True)
class Constancy:
    """A test of constant VE. `z` is above 0 where VE falls with time. `p_value` is one-sided, for such a fall."""

    z: float
    chi_square: float
    p_value: float
    two_sided_p_value: float


def normal_limit(level: float) -> float:
    return float(-special.ndtri((1 - level) / 2))


def wald(log_ratio: float, se: float, level: float, null: float) -> ModelEstimate:
    margin = normal_limit(level) * se
    ve, lower, upper = ve_from_log_ratio([log_ratio, log_ratio + margin, log_ratio - margin]).tolist()
    p_value = float(special.ndtr((log_ratio - log_ratio_from_ve(null)) / se))
    return ModelEstimate(log_ratio, se, ve, lower, upper, p_value, level, WALD)


def cox(cases: Tosses, level: float, null: float) -> ModelEstimate:
    if cases.vaccine.any() and (cases.vaccine < 1).any():
        fitted = cases.fit(np.ones((cases.time.size, 1)))
        if fitted is None:
            raise ArithmeticError("the Cox model did not converge; please report the input that led here")
        return wald(float(fitted[0][0]), math.sqrt(fitted[1][0, 0]), level, null)
    if not cases.time.size:
        return wald(math.nan, math.nan, level, null)
    # With every case in one arm, the log likelihood rises towards 0 as the log hazard ratio goes to infinity.
    side = 1 if cases.vaccine.any() else -1
    limit = -side * _softplus_root(-side * cases.offset, normal_limit(level) ** 2 / 2)
    ve, bound = ve_from_log_ratio([side * math.inf, limit]).tolist()
    root_deviance = math.sqrt(-2 * cases.log_likelihood(float(log_ratio_from_ve(null))))
    p_value = float(special.ndtr(side * root_deviance))
    return ModelEstimate(side * math.inf, math.nan, ve, min(ve, bound), max(ve, bound), p_value, level, PROFILE)


def _softplus_root(offsets: Floats, total: float) -> float:
    """The x at which log(1 + exp(x + offset)) sums to `total`. The sum is convex, so Newton's method is safe."""
    x, step = math.log(total) - float(special.logsumexp(offsets)), math.inf
    while abs(step) > 1e-11:
        step = (total - np.logaddexp(0, x + offsets).sum()) / special.expit(x + offsets).sum()
        x += step
    return x


def log_rank(sets: RiskSets) -> LogRank:
    at_risk, cases = sets.at_risk.sum(axis=0), sets.cases.sum(axis=0)
    share = sets.at_risk[0] / at_risk
    observed, expected = int(sets.cases[0].sum()), float(np.sum(cases * share))
    variance = np.sum(cases * share * (1 - share) * (at_risk - cases) / np.maximum(at_risk - 1, 1))
    z = (observed - expected) / math.sqrt(variance) if variance else math.nan
    return LogRank(observed, expected, z**2, float(special.ndtr(z)), float(2 * special.ndtr(-abs(z))))


def constancy(cases: Tosses, log_ratio: float) -> Constancy:
    """The score test for a log hazard ratio that is linear in time (Grambsch and Therneau, Biometrika 1994)."""
    z = math.nan
    if math.isfinite(log_ratio) and np.ptp(cases.time) > 0:
        design = np.column_stack([np.ones_like(cases.time), (cases.time - cases.time.mean()) / cases.time.std()])
        score, information = cases.score_and_information(design, log_ratio)
        z = float(score[1] * math.sqrt(np.linalg.inv(information)[1, 1]))
    return Constancy(z, z**2, float(special.ndtr(-z)), float(2 * special.ndtr(-abs(z))))
