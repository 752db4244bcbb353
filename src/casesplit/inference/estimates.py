"""The figures of a case split's analysis, Bayesian and frequentist."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casesplit.core.arrays import Bools, Numbers, unwrap
from casesplit.core.interval import ConfidenceInterval, CredibleInterval
from casesplit.core.percent import Percent, efficacy
from casesplit.core.scales import reaches
from casesplit.core.split import EQUAL_ARMS, RATIO_SOURCES, CaseSplit
from casesplit.inference.posterior.distribution import Posterior
from casesplit.inference.settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Each figure is a number, or an array if the counts were. Each is computed when first asked for."""

    split: CaseSplit
    settings: Settings
    posterior: Posterior

    @cached_property
    def ve(self) -> Numbers:
        """The observed VE: minus infinity with no control case, NaN with no case at all."""
        return unwrap(self.settings.method.estimate(self.split))

    @cached_property
    def share(self) -> Numbers:
        with np.errstate(invalid="ignore"):
            return unwrap(self.split.vaccine / (self.split.vaccine + self.split.control))

    @property
    def exposure_ratio(self) -> Numbers:
        return unwrap(self.split.ratio)

    @cached_property
    def credible(self) -> CredibleInterval:
        return self.posterior.interval(self.settings.level)

    @cached_property
    def confidence(self) -> ConfidenceInterval:
        return self.settings.method.interval(self.split, self.settings.level)

    @cached_property
    def p_value(self) -> Numbers:
        """One-sided, from the test that the confidence method inverts."""
        values = self.settings.method.p_value(self.split.flat(), self.settings.null)
        return unwrap(values.reshape(self.split.vaccine.shape))

    @cached_property
    def two_sided_p_no_effect(self) -> Numbers:
        """The two-sided p-value against a VE of 0: twice the smaller of the two one-sided ones."""
        method, rows = self.settings.method, self.split.flat()
        smaller = np.minimum(method.p_value(rows, 0), method.p_value(rows.swapped(), 0))
        return unwrap(np.minimum(2 * smaller, 1).reshape(self.split.vaccine.shape))

    @cached_property
    def prob_above_null(self) -> Numbers:
        return unwrap(self.posterior.prob_above(self.settings.null))

    @cached_property
    def prob_at_most_null(self) -> Numbers:
        return unwrap(self.posterior.prob_at_most(self.settings.null))

    @cached_property
    def borrowed_cases(self) -> Numbers:
        """The posterior's effective sample size less the cases seen; NaN where it does not exist."""
        return unwrap(self.posterior.borrowed_cases())

    def prob_above(self, ve: Percent) -> Numbers:
        return unwrap(self.posterior.prob_above(efficacy("ve", ve)))

    @property
    def meets_fda_rule(self) -> Numbers:
        """Whether the estimate reaches `min_estimate` and the lower confidence limit exceeds `min_lower`.

        It is None where the method gives no interval.
        """
        met = reaches(self.ve, self.settings.min_estimate) & (self.confidence.lower > self.settings.min_lower)
        no_interval = np.isnan(self.p_value) & self.has_cases
        return unwrap(np.where(no_interval, np.array(None), met) if no_interval.any() else met)

    @property
    def is_single(self) -> bool:
        return self.split.vaccine.ndim == 0

    @property
    def as_risks(self) -> Bools:
        """Where the arms are taken as two risks, because the disease is common."""
        return self.split.common & self.settings.method.compares_risks

    @property
    def equal_arms_assumed(self) -> Bools:
        return np.asarray(self.split.source_index == RATIO_SOURCES.index(EQUAL_ARMS))

    @property
    def has_cases(self) -> Bools:
        return np.asarray(self.split.vaccine + self.split.control > 0)
