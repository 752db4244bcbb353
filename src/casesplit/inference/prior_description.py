"""What a prior believes, on the VE, share and log-ratio scales."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from casesplit.core import checks
from casesplit.core.arrays import Floats, floats
from casesplit.core.content import Detail
from casesplit.core.defaults import DEFAULT_LEVEL, DEFAULT_NULL
from casesplit.core.errors import InputError
from casesplit.core.options import Ratio, public
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.core.result import Result
from casesplit.core.rounding import chance, counted, number, percent, percent_range, prose_percents, stated, versus
from casesplit.core.scales import ve_from_log_ratio
from casesplit.core.table import Column, Table
from casesplit.inference import borrowing
from casesplit.inference.analysis_text import prose_chance
from casesplit.inference.posterior.distribution import Posterior, central_counts
from casesplit.inference.posterior.quadrature import QuadraturePosterior, prior_density
from casesplit.inference.posterior.update import log_ratio_moments, posterior
from casesplit.priors.base import Prior
from casesplit.priors.mixture import MixturePrior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior
from casesplit.priors.ve_scale import QuantilePrior

MAX_PREDICTED_CASES = 100_000
_LOG_RATIO = "Log ratio, log(1 - VE)"


@dataclass(frozen=True)
class Scale:
    """A distribution on one scale. A moment that does not exist is NaN."""

    lower: float
    median: float
    upper: float
    mean: float
    sd: float


@dataclass(frozen=True, eq=False, repr=False)
class PriorDescription(Result):
    """A prior on the `ve`, `share` and `log_ratio` scales, with `prob_above_null` and `prob_harm`.

    `effective_cases` is its effective sample size, and NaN where it has none.
    """

    prior: Prior
    ratio: float
    level: float
    null: float
    cases: int

    unblinded = False

    @cached_property
    def distribution(self) -> Posterior:
        return posterior(self.prior, 0, 0, self.ratio)

    @cached_property
    def density(self) -> QuadraturePosterior:
        return prior_density(self.prior, self.ratio)

    @cached_property
    def log_ratio(self) -> Scale:
        lower, median, upper = self.density.log_ratio_exceeded([(1 + self.level) / 2, 0.5, (1 - self.level) / 2])
        mean, variance = log_ratio_moments(self.prior, self.ratio)
        return Scale(float(lower), float(median), float(upper), mean, math.sqrt(variance))

    @cached_property
    def ve(self) -> Scale:
        upper, median, lower = ve_from_log_ratio(self._log_ratio_limits).tolist()
        log_mean, log_mean_square = self.density.log_moment(1), self.density.log_moment(2)
        with np.errstate(over="ignore"):
            sd = np.exp(log_mean_square / 2) * np.sqrt(np.abs(np.expm1(2 * log_mean - log_mean_square)))
        return Scale(lower, median, upper, float(self.distribution.mean()), float(sd))

    @cached_property
    def share(self) -> Scale:
        lower, median, upper = special.expit(self._log_ratio_limits + math.log(self.ratio)).tolist()
        a, b = self.beta_shapes
        return Scale(lower, median, upper, a / (a + b), math.sqrt(a * b / (a + b + 1)) / (a + b))

    @cached_property
    def beta_shapes(self) -> tuple[float, float]:
        """The prior's own, or those of the beta with the same mean and variance of the share."""
        return _matching_beta(self.prior, self.ratio)

    @cached_property
    def effective_cases(self) -> float:
        return borrowing.effective_cases(self.prior, self.ratio)

    @property
    def count(self) -> float:
        """a + b. For a beta it is the effective sample size; a small vague part makes a mixture's far lower."""
        return sum(self.beta_shapes)

    @property
    def prob_above_null(self) -> float:
        return float(self.distribution.prob_above(self.null))

    @property
    def prob_harm(self) -> float:
        return float(self.distribution.prob_at_most(0))

    @cached_property
    def predicted(self) -> Floats:
        """The probability of 0, 1, ... vaccine cases among `cases`."""
        return self.distribution.predictive(self.cases)

    @property
    def _log_ratio_limits(self) -> Floats:
        return floats([self.log_ratio.lower, self.log_ratio.median, self.log_ratio.upper])

    @property
    def title(self) -> str:
        return f"The prior {self.prior}"

    def summary(self) -> str:
        median, lower, upper = prose_percents(self.ve.median, self.ve.lower, self.ve.upper)
        return (
            f"The prior median VE is {median} ({stated(self.level)} prior interval {lower} to {upper}). The prior "
            f"probability that VE exceeds {stated(self.null)} is {_prior_chance(self.prob_above_null)}, and that of "
            f"harm (VE below 0%) is {_prior_chance(self.prob_harm)}. {self._effective_size()}"
        )

    def _effective_size(self) -> str:
        """The effective sample size in words. Where there is none, or it would mislead, a figure that can stand in."""
        median = floats([self.log_ratio.median])
        near_median = float(self.prior.information_ratio(median, self.ratio)[0])
        if math.isnan(self.effective_cases):
            text = f"It has no effective sample size, since {borrowing.why_not_counted(self.prior)}."
            if near_median > 0:
                return f"{text} Near its median it is worth about {number(near_median, 2)} cases."
            return (
                f"{text} The beta with the same mean and variance of the share is worth {number(self.count, 2)} cases."
            )
        text = f"Its effective sample size is {number(self.effective_cases, 3)} cases."
        if self.effective_cases < 0:
            return f"{text} It is negative because the components disagree, so see each component's own."
        if 0 < 10 * near_median < self.effective_cases:
            text += (
                " Nearly all of that comes from extreme VEs, at which a case carries little information. Near its "
                f"median it is worth about {number(near_median, 2)} cases."
            )
        return text

    def rows(self) -> Table:
        scales = {"VE": self.ve, "Vaccine share of cases": self.share, _LOG_RATIO: self.log_ratio}
        data: dict[str, Any] = {"scale": list(scales)}
        data |= {key: [getattr(scale, key) for scale in scales.values()] for key in vars(self.ve)}

        def shown(scale: str, *values: float) -> str:
            words = (number(round(value, 9)) if scale == _LOG_RATIO else percent(value) for value in values)
            return "does not exist" if math.isnan(values[0]) else " to ".join(words)

        columns = [
            Column("Scale", "scale"),
            Column("Median", ("scale", "median"), shown),
            Column(f"{stated(self.level)} prior interval", ("scale", "lower", "upper"), shown),
            Column("Mean", ("scale", "mean"), shown),
            Column("Standard deviation", ("scale", "sd"), shown),
        ]
        return Table("The prior on three scales", data, columns)

    def tables(self) -> Sequence[Table]:
        fewest, middle, most = (versus(v, self.cases - v) for v in central_counts(self.predicted, self.level))
        beliefs = [
            (f"Probability that VE > {stated(self.null)}", chance(self.prob_above_null)),
            ("Probability of harm (VE < 0%)", chance(self.prob_harm)),
            (f"Median split of {counted(self.cases, 'case')}", middle),
            (f"Central {stated(self.level)} of splits", f"{fewest} to {most}"),
        ]
        tables = [self.rows(), Table.of_facts("Prior probabilities and predicted case splits", beliefs)]
        if self._is_beta:
            a, b = self.beta_shapes
            shapes = [
                ("Shapes a, b", f"{number(a, 7)}, {number(b, 7)}"),
                (
                    "Mean share",
                    f"{percent(self.share.mean)}, which corresponds to a VE of {percent(1 - a / b / self.ratio)}",
                ),
                ("Effective sample size (a + b)", number(self.count, 7)),
                ("Pseudo-count (a + b - 2)", number(round(self.count - 2, 9), 7)),
            ]
            tables.append(Table.of_facts("Parameters of the beta distribution", shapes).as_detail())
        return [*tables, *_family_tables(self).values()]

    @property
    def _is_beta(self) -> bool:
        return self.prior.beta_shapes(self.ratio) is not None

    def notes(self) -> Sequence[str]:
        notes = [self.prior.definition(), f"These figures are for an exposure ratio of {number(self.ratio)}."]
        if self._is_beta and self.count < 2 - 1e-9:
            notes.append(Detail("A negative pseudo-count means that the prior is weaker than a uniform one."))
        return notes

    def methods(self) -> Sequence[str]:
        return [
            f"{self.prior.definition()} It was summarised at an exposure ratio of {number(self.ratio)} by its median "
            f"and equal-tailed {stated(self.level)} interval on each scale, and by the splits that it predicts for "
            f"{counted(self.cases, 'case')}. {borrowing.SIZE_METHOD}"
        ]

    def fields(self) -> Mapping[str, Any]:
        a, b = self.beta_shapes
        fewest, middle, most = central_counts(self.predicted, self.level)
        return {
            "prior": self.prior.spec,
            "exposure_ratio": self.ratio,
            "level": self.level,
            "null": self.null,
            **vars(self.ve),
            "prob_above_null": self.prob_above_null,
            "prob_harm": self.prob_harm,
            "share": self.share,
            "log_ratio": self.log_ratio,
            "effective_cases": self.effective_cases,
            "a": a,
            "b": b,
            "count": self.count,
            "pseudo_count": self.count - 2,
            "predicted": {
                "cases": self.cases,
                "lower": fewest,
                "median": middle,
                "upper": most,
                "probabilities": self.predicted,
            },
            **{key: table.records() for key, table in _family_tables(self).items()},
        }

    def charts(self) -> Sequence[str]:
        return ["prior", "predicted"]


def _matching_beta(prior: Prior, ratio: float) -> tuple[float, float]:
    """The shapes of the beta with the same mean and variance of the vaccine share as the prior."""
    if (shapes := prior.beta_shapes(ratio)) is not None:
        return float(shapes[0]), float(shapes[1])
    points, weights = prior_density(prior, ratio).weighted_points(np.arange(-40, 41, 2) - math.log(ratio))
    share, control_share = special.expit([points + math.log(ratio), -points - math.log(ratio)])
    mean, control_mean = np.sum(weights * share), np.sum(weights * control_share)
    # The two shares have one variance, and the smaller keeps its digits.
    deviations = share - mean if mean <= control_mean else control_share - control_mean
    count = np.sum(weights * share * control_share) / np.sum(weights * deviations**2)
    return float(count * mean), float(count * control_mean)


@public()
def prior(
    spec: str | Prior = DEFAULT_PRIOR,
    *,
    ratio: Ratio = 1,
    level: Percent = DEFAULT_LEVEL,
    null: Percent = DEFAULT_NULL,
    cases: int = 100,
) -> PriorDescription:
    """Describe a prior: its intervals for VE, its effective sample size, and the case splits that it predicts.

    Args:
        spec: pessimistic, sceptical, pfizer, uniform, jeffreys or uniform_ve; or a call: `beta(0.7, 1)`,
            `beta(ve=30%, count=10)`, `beta(1.5, 10, min_ve=0)`, `uniform_ve(-50%, 100%)`, `normal(0, 1)`,
            `student_t(3, 0, 1)`, `quantiles(5%=0%, 50%=60%, 95%=90%)`, `robust(8, 162)`,
            `meta(8 v 162, 11 v 185)` or `mixture(80% * beta(9, 87), 20% * uniform)`.
        ratio: The allocation ratio, vaccine to control, such as 2:1.
        level: The level of the intervals.
        null: The VE under the null hypothesis.
        cases: The number of cases whose split to predict.

    Returns:
        Those figures, with the prior probabilities that VE exceeds the null and that it is below 0.

    Examples:
        >>> round(prior("pfizer").prob_harm, 5)
        0.38447
    """
    chosen = parse_prior(spec)
    require_proper(chosen)
    return PriorDescription(
        chosen,
        checks.amount("ratio", ratio),
        probability("level", level),
        efficacy("null", null),
        checks.count("cases", cases, least=1, most=MAX_PREDICTED_CASES),
    )


def require_proper(prior: Prior) -> None:
    if not prior.is_proper:
        raise InputError(
            f"the prior {prior} is improper: its total probability is infinite, so it has no median or interval and "
            "predicts nothing; it works in analyze once each arm has a case, and jeffreys is a proper alternative"
        )


def _family_tables(belief: PriorDescription) -> dict[str, Table]:
    """The stated and achieved quantiles of a quantile prior, or the parts of a mixture, under its key in JSON."""
    if isinstance(belief.prior, QuantilePrior):
        chances, ves = floats(belief.prior.statements).T
        data: dict[str, Any] = {"probability": chances, "stated": ves, "achieved": belief.density.quantile(chances)}
        columns = [Column("Quantile", "probability", stated), Column("Stated VE", "stated", percent)]
        return {"quantiles": Table("Quantiles", data, [*columns, Column("Achieved VE", "achieved", percent)])}
    if isinstance(belief.prior, MixturePrior):
        parts = belief.prior.parts
        intervals = [posterior(part, 0, 0, belief.ratio).interval(belief.level) for part in parts]
        data = {"prior": [part.spec for part in parts], "weight": list(belief.prior.weights)}
        data |= {key: [getattr(interval, key) for interval in intervals] for key in ("lower", "median", "upper")}
        data["count"] = [sum(_matching_beta(part, belief.ratio)) for part in parts]
        data["effective_cases"] = [borrowing.effective_cases(part, belief.ratio) for part in parts]
        columns = [
            Column("Component", "prior"),
            Column("Weight", "weight", percent),
            Column("Median VE", "median", percent),
            Column(f"{stated(belief.level)} prior interval", ("lower", "upper"), percent_range),
            Column("Effective sample size", "effective_cases", borrowing.in_cases),
        ]
        return {"parts": Table("Components of the mixture", data, columns)}
    return {}


def _prior_chance(value: float) -> str:
    """A probability for a sentence. A prior with bounds can rule something out altogether."""
    return "0%" if value == 0 else prose_chance(value)
