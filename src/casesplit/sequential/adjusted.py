"""Inference that allows for interim analyses: stage-wise after a stop, repeated intervals and confidence sequences.

In the stage-wise ordering (Jennison and Turnbull, Technometrics 1983), an outcome is better than the observed one if
it succeeds at an earlier analysis, or reaches the same analysis with fewer vaccine cases. It is worse if it stops for
futility at an earlier analysis, or reaches the same analysis with more. Later analyses play no part.

A committee may or may not obey a non-binding futility boundary. Ignoring those boundaries can only add to the better
outcomes, and obeying them only to the worse ones. So the lower limit ignores them, the upper limit obeys them, and
the interval covers whatever the committee does. A harm boundary is treated in the same way.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.roots import WIDEST_LOG_RATIO, solve_near, solve_one, solve_within
from casesplit.core.scales import share_from_ve, ve_from_log_ratio
from casesplit.inference.posterior.distribution import beta_odds_quantile
from casesplit.inference.primary import PrimaryAnalysis
from casesplit.sequential import normal
from casesplit.sequential.bounds import Bounds, control_cases
from casesplit.sequential.harm import watched
from casesplit.sequential.recursion import success_chance
from casesplit.sequential.stopping import Stopping

_NEAR_ERRORS = 6  # standard errors of the log ratio
_SURE_Z = 7


@dataclass(frozen=True)
class Adjusted:
    """`median` is median-unbiased: the VE at which better and worse outcomes are equally likely."""

    p_value: float
    lower: float
    median: float
    upper: float
    level: float


def stagewise(
    bounds: Bounds,
    ratios: Floats,
    look: int,
    vaccine: int,
    *,
    null: float,
    level: float,
    may_stop: Ints | None = None,
    harm: tuple[Ints, Ints] | None = None,
) -> Adjusted:
    """The exact stage-wise p-value, interval and median estimate after `vaccine` cases at that analysis, from 0.

    `bounds` has only the futility boundaries that bind, and `may_stop` all those at which the trial could have stopped.
    `harm` has the cases and the boundary of each check for harm, which could have stopped it between two analyses.
    """
    cases, ratios = bounds.cases[: look + 1], ratios[: look + 1]

    def ending(success: int, earlier: Ints = bounds.futility) -> Bounds:
        """The boundaries so far. At the last, counts up to `success` are better and those above `vaccine` worse."""
        futility = np.append(earlier[:look], vaccine + 1)
        return Bounds(cases, np.append(bounds.success[:look], success), futility, bounds.count)

    p_value = success_chance(ending(vaccine), share_from_ve(null, ratios))
    stopping = Stopping(ending(vaccine - 1), ratios)
    obeyed = None  # for the upper limit, where non-binding futility or harm could have stopped the trial
    all_stops = ending(vaccine - 1, bounds.futility if may_stop is None else may_stop)
    if harm is not None:
        check_cases, alarms = harm
        merged = watched(all_stops, check_cases[check_cases < cases[-1]], alarms[check_cases < cases[-1]])
        obeyed = Stopping(merged.bounds, ratios[merged.looks])
    elif (all_stops.futility != bounds.futility[: look + 1])[:look].any():
        obeyed = Stopping(all_stops, ratios)
    confidence = (1 + level) / 2

    def excess(log_ratio: Floats, which: Floats) -> Floats:
        """Zero at the lower limit, the median or the upper limit, as `which` is 0, 1 or 2."""
        better, worse = chances = np.zeros((2, which.size))
        upper_obeying = (which == 2) & (obeyed is not None)
        for rule, chosen in ((stopping, ~upper_obeying), (obeyed, upper_obeying)):
            if rule and chosen.any():
                chances[:, chosen] = np.sum(rule.at(np.exp(log_ratio[chosen])), axis=2)
        return np.choose(which.astype(int), [worse - confidence, worse - better, confidence - better])

    # In a large trial each distant VE costs a run of the recursion, so the search starts near the estimate.
    control = control_cases(cases, np.full_like(cases, vaccine), bounds.count)[-1]
    estimate = np.log((vaccine + 0.5) / (control + 0.5) / ratios[-1])
    reach = _NEAR_ERRORS * np.sqrt(1 / (vaccine + 0.5) + 1 / (control + 0.5))
    roots = solve_within(excess, np.arange(3.0), estimate - reach, estimate + reach)
    if (distant := np.isinf(roots)).any():
        roots[distant] = solve_within(excess, np.arange(3.0)[distant])
    lower, median, upper = ve_from_log_ratio(roots).tolist()
    if cases[-1] == 0:
        median = np.nan
    elif vaccine == 0 and (bounds.success[:look] < 0).all():
        median = 1.0  # no outcome is better
    elif vaccine == bounds.most[look] and (bounds.futility > bounds.most)[:look].all():
        median = -np.inf  # no outcome is worse
    return Adjusted(p_value, lower, median, upper, level)


def stagewise_normal(
    analysis: PrimaryAnalysis, information: Floats, levels: Floats, *, null: float, level: float
) -> Adjusted:
    """Stage-wise inference for any analysis, by normal theory (Tsiatis, Rosner and Mehta, Biometrics 1984).

    `information` and `levels` are those of the earlier analyses that tested efficacy, and then the information of this
    one. Futility boundaries are ignored. Each figure is read off the analysis's own test, so that with no earlier
    test the two are the same.
    """
    if not levels.size or not analysis.information:
        lower, upper = analysis.interval(level)
        return Adjusted(analysis.p_value(null), lower, analysis.estimate, upper, level)
    z, root_fractions = analysis.z(null), np.sqrt(information / information[-1])
    boundaries = np.append(-special.ndtri(levels), z)

    def as_good_or_better(drift: float) -> float:
        """The chance of such an outcome, if this analysis's z has the mean `drift`."""
        return float(normal.crossing(information, special.ndtr(drift * root_fractions - boundaries)).sum())

    def errors_below_estimate(chance: float) -> float:
        """How many standard errors below the estimate the VE lies at which the outcome has this tail probability."""
        nearest = float((boundaries / root_fractions).min())
        lowest = float(((boundaries - _SURE_Z) / root_fractions).min())
        highest = nearest + _SURE_Z / float(root_fractions[0])
        return z - solve_one(lambda drift: as_good_or_better(drift) - chance, lowest, highest)

    def ve_at(errors: float) -> float:
        """The VE against which this analysis alone would have a z of `errors`."""
        if errors <= 0:
            return analysis.interval(1 - 2 * float(special.ndtr(max(errors, -_SURE_Z))))[1]

        def excess(log_ratio: float) -> float:
            return analysis.z(float(ve_from_log_ratio(log_ratio))) - errors

        return float(ve_from_log_ratio(solve_near(excess, analysis.log_ratio, 0.5, farthest=WIDEST_LOG_RATIO / 2)))

    lower, median, upper = (ve_at(errors_below_estimate(tail)) for tail in ((1 - level) / 2, 0.5, (1 + level) / 2))
    # No VE is too high for an analysis that has no vaccine case.
    return Adjusted(as_good_or_better(0), lower, median, 1.0 if analysis.estimate == 1 else upper, level)


def exact_limits(vaccine: Ints, control: Ints, ratios: Floats, tails: Floats) -> tuple[Floats, Floats]:
    """Clopper-Pearson limits, each with its own tail. At the analyses' nominal levels they are repeated intervals.

    The lower limit is then above the null exactly when the analysis succeeds (Jennison and Turnbull, JRSS B 1989).
    """

    def lower_odds(cases: Ints, other: Ints) -> Floats:
        return np.where(cases > 0, beta_odds_quantile(np.maximum(cases, 1), other + 1, tails), 0.0)

    with np.errstate(divide="ignore", over="ignore"):
        return 1 - 1 / (lower_odds(control, vaccine) * ratios), 1 - lower_odds(vaccine, control) / ratios


def confidence_sequence(vaccine: Ints, control: Ints, ratios: Floats, level: float) -> tuple[Floats, Floats]:
    """For each split, the VEs whose likelihood is at least 1 - level times the Jeffreys mixture (Robbins 1970).

    The mixture over the likelihood is a martingale at the true VE, so by Ville's inequality the true VE stays
    inside at all times with probability `level` or more, whenever the analyses are taken.
    """
    floor = special.betaln(vaccine + 0.5, control + 0.5) - special.betaln(0.5, 0.5) + np.log1p(-level)

    def rising(log_odds: Floats, index: Floats) -> Floats:
        """The log likelihood less the floor, for each split's lesser root; then its negative, for the greater."""
        greater, rows = np.divmod(index.astype(int), vaccine.size)
        above_floor = vaccine[rows] * log_odds - (vaccine + control)[rows] * np.logaddexp(0, log_odds) - floor[rows]
        return floats(np.where(greater, -above_floor, above_floor))

    peak, widest = np.log((vaccine + 0.5) / (control + 0.5)), np.full(vaccine.size, WIDEST_LOG_RATIO)
    roots = solve_within(rising, floats(np.arange(2 * vaccine.size)), np.append(-widest, peak), np.append(peak, widest))
    least, most = roots.reshape(2, -1)
    return ve_from_log_ratio(most - np.log(ratios)), ve_from_log_ratio(least - np.log(ratios))
