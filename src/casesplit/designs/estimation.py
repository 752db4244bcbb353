"""How good the estimate is after stopping: the bias and mean squared error of each estimate that `monitor` reports,
and the coverage and width of each interval. All are exact sums over the splits at which the trial can end.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError, option
from casesplit.core.rounding import chance, decimal, listing, percent, rounded, stated
from casesplit.core.scales import log_ratio_from_ve, share_from_ve, ve_from_split
from casesplit.core.table import Column, Table
from casesplit.designs.solved import SolvedPlan
from casesplit.inference.posterior.quadrature import QuadraturePosterior
from casesplit.inference.posterior.update import log_ratio_moments, posterior
from casesplit.inference.primary import SMALLEST_TAIL, crude_analysis
from casesplit.priors.base import Prior
from casesplit.sequential.adjusted import exact_limits
from casesplit.sequential.bounds import MAX_CASES
from casesplit.sequential.endings import Splits, endings, stagewise_log_odds
from casesplit.sequential.harm import Watched, watched

MAX_ESTIMATED_VES = 1_000
# Each method's key in JSON, with the names of its estimate and of its interval.
METHODS = {
    "posterior": ("Posterior median", "Credible"),
    "alpha_adjusted": ("Observed", "Alpha-adjusted"),
    "unadjusted": ("Observed", "Unadjusted"),
    "stagewise": ("Median-unbiased", "Stage-wise"),
}
# Where analyses are timed by control cases, the vaccine cases have no limit. They are listed until all but this much
# of a design prior, and this many standard deviations of the count, are covered.
_PRIOR_LEFT_OUT, _COUNT_SDS = 1e-6, 10
_SPLITS_AT_ONCE = 250


class Performance(NamedTuple):
    """`bias`, `mse` and the interval's mean `width` are on the scale of the log ratio, log(1 - VE)."""

    bias: float
    mse: float
    coverage: float
    width: float


class Reported(NamedTuple):
    """The estimate and the limits that one method gives at each ending, as log ratios. Some may be infinite."""

    estimate: Floats
    low: Floats
    high: Floats

    @classmethod
    def of_ves(cls, ve: Any, lower: Any, upper: Any) -> "Reported":
        return cls(log_ratio_from_ve(ve), log_ratio_from_ve(upper), log_ratio_from_ve(lower))

    def performance(self, chances: Floats, covered: Floats | Bools, mean: Any, variance: Any = 0) -> Performance:
        """From each ending's chance and, given that ending, the chance of coverage and the true log ratio's moments.

        Coverage is over every ending. The other figures are over those with a finite estimate and limits.
        """
        finite = np.isfinite(self).all(axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            weights, error = chances[finite] / chances[finite].sum(), self.estimate - mean
            bias, mse, width = (
                float(weights @ values[finite]) if finite.any() else np.nan
                for values in (error, error**2 + variance, self.high - self.low)
            )
        return Performance(bias, mse, float(chances @ covered / chances.sum()), width)


class Evaluation(NamedTuple):
    """Each method's performance at one true VE or under one design prior. `empty_arm`: P(an arm has no case)."""

    methods: Mapping[str, Performance]
    empty_arm: float

    def fields(self) -> dict[str, Any]:
        """The figures of the plan's own method, which is the first, and then those of every method."""
        methods = {name: performance._asdict() for name, performance in self.methods.items()}
        return {**next(iter(methods.values())), "empty_arm": self.empty_arm, **methods}


@dataclass(frozen=True, eq=False)
class Estimation:
    """The estimates and intervals of one endpoint's design, with futility and harm obeyed and exposure as planned.

    Attributes:
        by_ve: An `Evaluation` at each VE of the design's characteristics. `at(ve)` gives one at any other.
        by_prior: One under each of the design `priors`.
    """

    design: SolvedPlan
    priors: Sequence[Prior]

    def __post_init__(self) -> None:
        plan = self.design.plan
        if plan.clusters:
            problem = "bias and coverage are computed for independent cases, and the plan randomises clusters"
            raise InputError(problem, f"leave out {option('estimation', True)}", "estimation")
        if plan.analysis_at is not None:
            problem = "bias and coverage need a fixed number of cases, and the final analysis is at a date"
            raise InputError(problem, "evaluate a copy with the expected cases in place of analysis_at", "estimation")
        if plan.count == "control" and self.design.harm and self.design.harm.counts_primary:
            problem = 'bias and coverage cannot be computed with both count = "control" and a harm boundary'
            raise InputError(problem, "evaluate a copy of the plan without [harm]", "estimation")
        if len(self.design.at) > MAX_ESTIMATED_VES:
            problem = f"the estimates are wanted at {len(self.design.at):,} VEs, and the limit is {MAX_ESTIMATED_VES:,}"
            raise InputError(problem, "ask for fewer", "at")
        _ = self.reported  # so that a plan that is too large is refused here too

    @property
    def level(self) -> float:
        """That of every interval but the alpha-adjusted one, as in `monitor`."""
        return 1 - 2 * self.design.plan.alpha

    @cached_property
    def _stops(self) -> Watched:
        """Every analysis, and every check for harm that can stop the trial."""
        bounds, harm, none = self.design.bounds, self.design.harm, np.arange(0)
        return watched(bounds, *((harm.cases, harm.bounds) if harm and harm.counts_primary else (none, none)))

    @cached_property
    def endings(self) -> Splits:
        return endings(self._stops.bounds, self._most_vaccine_cases())

    def _most_vaccine_cases(self) -> int:
        design, plan = self.design, self.design.plan
        if plan.count == "all":
            return design.total
        far_below_null = plan.null_ve - (plan.target_ve - plan.null_ve) - 0.05  # lower than a chart goes
        of_priors = (float(posterior(prior, 0, 0, plan.ratio).quantile(_PRIOR_LEFT_OUT)) for prior in self.priors)
        lowest = min([far_below_null, *design.characteristics.ve, *of_priors])
        odds = plan.ratio * (1 - lowest)
        most = design.total * odds + _COUNT_SDS * (np.sqrt(design.total * odds * (1 + odds)) + 1 + odds)
        if most > MAX_CASES:
            raise InputError(
                f'with count = "control", {plan.effect.of(rounded(lowest, 2))} could bring more than {MAX_CASES:,} '
                "vaccine cases, which is the limit for computing bias and coverage",
                "take true VEs and design priors that do not reach so far, such as normal(ve=30%, sd=0.5)",
                "estimation",
            )
        return int(most)

    @cached_property
    def reported(self) -> dict[str, Reported]:
        """What each method gives at each ending. The plan's own method is the first."""
        plan, ends, stops = self.design.plan, self.endings, self._stops
        methods = {}
        if plan.success.bayesian:
            credible = posterior(plan.prior, ends.vaccine, ends.control, plan.ratio).interval(self.level)
            methods["posterior"] = Reported.of_ves(credible.median, credible.lower, credible.upper)
        # A check for harm between two analyses tests no efficacy, and so has no nominal level.
        at_analysis = stops.bounds.cases == self.design.bounds.cases[stops.looks]
        nominal = np.where(at_analysis, self.design.nominal_alphas[stops.looks], np.nan)[ends.look]
        tails = np.where(nominal < 0.5, np.maximum(nominal, SMALLEST_TAIL), plan.alpha)
        methods["alpha_adjusted"] = self._primary_analysis(tails, nominal)
        methods["unadjusted"] = self._primary_analysis(np.full(tails.size, plan.alpha), nominal)
        methods["stagewise"] = self._stagewise()
        return methods

    def _primary_analysis(self, tails: Floats, nominal: Floats) -> Reported:
        """The observed VE, and its confidence interval with so much in each tail."""
        plan, ends = self.design.plan, self.endings
        observed = ve_from_split(ends.vaccine, ends.control, plan.ratio)
        if plan.success.test == "exact":
            return Reported.of_ves(observed, *exact_limits(ends.vaccine, ends.control, floats(plan.ratio), tails))
        limits = []
        for end, succeeds in enumerate(ends.vaccine <= self._stops.bounds.success[ends.look]):
            analysis = crude_analysis(plan.success.test, int(ends.vaccine[end]), int(ends.control[end]), plan.ratio)
            if succeeds:
                analysis = analysis.within_boundary(plan.null_ve, nominal[end])
            limits.append(analysis.interval(1 - 2 * tails[end]))
        return Reported.of_ves(observed, *np.transpose(limits))

    def _stagewise(self) -> Reported:
        """As in `monitor`, only the upper limit of VE allows for harm and for non-binding futility."""
        design, obeyed = self.design, self._stops.bounds
        binds = ~self._stops.checks & design.binding
        binding = replace(obeyed, futility=np.where(binds, obeyed.futility, obeyed.most + 1))
        log_odds = stagewise_log_odds(self.endings, binding, obeyed, self.level)
        return Reported(*(log_odds - np.log(design.plan.ratio)))

    @cached_property
    def _has_empty_arm(self) -> Bools:
        return np.asarray((self.endings.vaccine == 0) | (self.endings.control == 0))

    def chances_at(self, ve: float) -> Floats:
        """The probability of each of `endings` at a true VE."""
        return self.endings.chances(float(share_from_ve(ve, self.design.plan.ratio)))

    def at(self, ve: float) -> Evaluation:
        """Each method's performance at a true VE."""
        chances, truth = self.chances_at(ve), float(log_ratio_from_ve(ve))
        methods = {
            name: method.performance(chances, (method.low <= truth) & (truth <= method.high), truth)
            for name, method in self.reported.items()
        }
        return Evaluation(methods, float(chances @ self._has_empty_arm))

    def under(self, prior: Prior) -> Evaluation:
        """Each method's performance, averaged over a design prior.

        Given an ending, the true log ratio follows the design prior's posterior. So an interval's chance of covering it
        is that posterior's mass between the limits, which are made the edges of panels of the quadrature.
        """
        ends, ratio, size = self.endings, self.design.plan.ratio, self.endings.look.size
        chances, mean, variance = np.zeros((3, size))
        covered = {name: np.zeros(size) for name in self.reported}
        for start in range(0, size, _SPLITS_AT_ONCE):
            some = slice(start, start + _SPLITS_AT_ONCE)
            vaccine, control = floats(ends.vaccine[some]), floats(ends.control[some])
            limits = [limit[some] for method in self.reported.values() for limit in (method.low, method.high)]
            truth = QuadraturePosterior(prior, vaccine, control, np.full(vaccine.size, ratio), landmarks=limits)
            split, points, weights = truth.weighted_points_by_split()
            chances[some] = np.exp(ends.log_orders[some] + truth.log_evidence)
            mean[some] = np.bincount(split, np.sum(weights * points, axis=1))
            variance[some] = np.bincount(split, np.sum(weights * (points - mean[some][split, None]) ** 2, axis=1))
            middles, masses = points.mean(axis=1), weights.sum(axis=1)
            for name, method in self.reported.items():
                inside = (method.low[some][split] < middles) & (middles < method.high[some][split])
                covered[name][some] = np.bincount(split, masses * inside)
        # An empty arm leaves a tail of the prior as it was, and Student's t may have no variance, or even no mean.
        for given_ending, of_prior in zip((mean, variance), log_ratio_moments(prior, ratio), strict=True):
            if np.isnan(of_prior):
                given_ending[self._has_empty_arm] = np.nan
        methods = {
            name: each.performance(chances, covered[name], mean, variance) for name, each in self.reported.items()
        }
        return Evaluation(methods, float(chances @ self._has_empty_arm))

    @cached_property
    def by_ve(self) -> list[Evaluation]:
        return [self.at(ve) for ve in self.design.characteristics.ve.tolist()]

    @cached_property
    def by_prior(self) -> list[Evaluation]:
        return [self.under(prior) for prior in self.priors]

    def summary(self) -> str:
        """Each interval's lowest coverage among the VEs of the tables, where it is short of its level."""
        effect, ves = self.design.plan.effect, self.design.characteristics.ve
        shortfalls, adequate = [], []
        for name in self.reported:
            coverage = floats([evaluation.methods[name].coverage for evaluation in self.by_ve])
            lowest, interval = int(coverage.argmin()), METHODS[name][1].lower()
            if rounded(coverage[lowest], 3) >= rounded(self.level, 3):
                adequate.append(interval)
            else:
                shortfalls.append(
                    f"{percent(coverage[lowest])} for the {interval} interval (at {effect.of(rounded(ves[lowest], 3))})"
                )
        level, sentences = stated(self.level), []
        if shortfalls:
            sentences.append(f"Coverage falls below {level}, to {listing(shortfalls)}.")
        if adequate:
            intervals = f"{listing(adequate)} {'intervals have' if len(adequate) > 1 else 'interval has'}"
            sentences.append(f"The {intervals} at least {level} coverage at every {effect.noun} tabulated.")
        return " ".join(sentences)

    def tables(self) -> list[Table]:
        """The estimates side by side, and then the intervals: a row for each true VE, and for each design prior."""
        effect, evaluations = self.design.plan.effect, [*self.by_ve, *self.by_prior]
        data: dict[str, Any] = {
            "truth": [*map(effect.stated, self.design.characteristics.ve), *map(str, self.priors)],
            "empty_arm": [evaluation.empty_arm for evaluation in evaluations],
        }
        truth = Column(f"True {effect.noun}{', or design prior' if self.priors else ''}", "truth")
        estimates, intervals, on_log_scale = [truth], [truth], partial(decimal, decimals=3)
        for name in self.reported:
            for figure in Performance._fields:
                data[f"{name}_{figure}"] = [getattr(evaluation.methods[name], figure) for evaluation in evaluations]
            estimate, interval = METHODS[name]
            if name != "unadjusted":  # its estimate is the alpha-adjusted interval's
                estimates.append(Column("Bias", f"{name}_bias", on_log_scale, span=estimate))
                estimates.append(Column("MSE", f"{name}_mse", on_log_scale, span=estimate))
            intervals.append(Column("Coverage", f"{name}_coverage", percent, span=interval))
            intervals.append(Column("Width", f"{name}_width", on_log_scale, span=interval))
        estimates.append(Column("Trials with no case in an arm", "empty_arm", _small_probability))
        scale = "the log risk ratio" if effect.reversed else "the log rate ratio, log(1 - VE)"
        on_estimates = (
            f"Bias and mean squared error (MSE) are for {scale}, so a negative bias favours the vaccine. Trials with "
            "no case in an arm have infinite frequentist estimates. They are excluded from the frequentist bias, MSE "
            "and width, but not from coverage."
        )
        on_intervals = (
            "Width is the mean width on that log scale. The alpha-adjusted interval is at the nominal level of the "
            f"analysis that ends the trial, and the others are {stated(self.level)} intervals."
        )
        return [
            Table("Bias and mean squared error of the estimates", data, estimates, footnotes=[on_estimates]),
            Table("Coverage and width of the intervals", data, intervals, footnotes=[on_intervals]),
        ]

    def methods(self) -> list[str]:
        sentences = [
            "Bias, mean squared error, coverage and width were computed exactly, by summing over every case split at "
            "which the trial can end. They assume the planned exposure ratio, an analysis without strata or "
            "covariates, and that the trial stops at any futility boundary, binding or not."
        ]
        if self.design.by_model:
            sentences.append("They are for the Wald test of the case split, and so only approximate the plan's model.")
        if self._stops.checks.any():
            sentences.append("A trial that stops for harm is analysed at the case that crosses the boundary.")
        if self.priors:
            sentences.append("Averages over a design prior were computed by adaptive quadrature.")
        return [" ".join(sentences)]


def _small_probability(value: float) -> str:
    return "<0.01%" if 0 < value < 1e-4 else chance(value)
