"""How an endpoint's effect is worded: as vaccine efficacy or, for a harm, as a risk ratio.

Every figure is computed and stored as a VE. The risk ratio is 1 - VE, so its lower limit comes from VE's upper one.
"""

import math
from collections.abc import Sequence

from casesplit.core import rounding
from casesplit.core.prose import capitalised
from casesplit.core.rounding import ABSENT
from casesplit.core.table import Column


class EffectScale:
    """Vaccine efficacy. Every method takes VEs as fractions, and gives text.

    >>> EFFICACY.estimate(0.95, 0.9, 0.979), EFFICACY.exceeding(0.3)
    ('95.0 (90.0, 97.9)', 'VE exceeds 30%')
    """

    title = "Vaccine efficacy"
    short_title = "Efficacy"
    heading = "VE"  # of a column
    subject = "VE"  # at the start of a sentence
    name = "VE"  # within a sentence
    noun = "VE"  # after an adjective, as in "the observed VE"
    full_name = "vaccine efficacy (VE)"
    word = "efficacy"  # in plain prose
    symbol = "VE"  # in a narrow heading
    unit = ", %"
    better, worse = "above", "below"
    exceeds, sign = "exceeds", ">"  # of being better than a value
    cautious_limit, hopeful_limit = "lower", "upper"  # of a confidence interval
    reversed = False  # whether a better effect is a lower figure
    boundary = "efficacy boundary"  # the one at which the null hypothesis is rejected
    aim = "efficacy"  # what an analysis tests, as in "does not test efficacy"

    def stated(self, ve: float) -> str:
        """A value that the plan chose, such as the null."""
        return rounding.stated(ve)

    def value(self, ve: float | None) -> str:
        return rounding.percent(ve)

    def range(self, lower: float | None, upper: float | None) -> str:
        return rounding.percent_range(lower, upper)

    def estimate(self, ve: float | None, lower: float | None, upper: float | None) -> str:
        """An estimate with its limits, for a column whose heading gives the unit."""
        return rounding.with_limits(ve, lower, upper)

    def estimate_or_limit(self, ve: float | None, lower: float | None, upper: float | None) -> str:
        """The same, but with no control case only one limit is finite. None is a value that is not."""
        if (ve is None or ve == -math.inf) and upper is not None and upper < 1:
            return f"NE ({self.hopeful_limit} limit {self.value(upper).removesuffix('%')})"
        return self.estimate(ve, -math.inf if lower is None and upper is not None else lower, upper)

    def exceeding(self, ve: float) -> str:
        """The alternative hypothesis to the null `ve`, such as "VE exceeds 30%"."""
        return f"{self.name} {self.exceeds} {self.stated(ve)}"

    def no_better_than(self, ve: float) -> str:
        """The null hypothesis, to follow "is"."""
        return f"{self.stated(ve)} or {'more' if self.reversed else 'less'}"

    def null_hypothesis(self, ve: float) -> str:
        """Such as "the null hypothesis that VE is 30% or less"."""
        return f"the null hypothesis that {self.name} is {self.no_better_than(ve)}"

    def as_good_as(self, ve: float) -> str:
        """What an estimate must be, such as "at least 50%"."""
        return f"at {'most' if self.reversed else 'least'} {self.stated(ve)}"

    def of(self, ve: float) -> str:
        """Such as "a VE of 60%"."""
        return f"a {self.noun} of {self.stated(ve)}"

    def inequality(self, ve: float, space: str = " ") -> str:
        """The alternative hypothesis for a heading, such as "VE > 30%"."""
        return space.join([self.symbol, self.sign, self.stated(ve)])

    def from_ratio(self, ratio: str) -> str:
        """How it comes from a `ratio`, such as "one minus the hazard ratio"."""
        return f"the {ratio}" if self.reversed else f"one minus the {ratio}"

    def defined_as(self, ratio: str) -> str:
        """The same as a clause that introduces it."""
        return f"{'The risk ratio (RR)' if self.reversed else 'Vaccine efficacy (VE)'} is {self.from_ratio(ratio)}"

    def column(self, key: str = "ve") -> Column:
        return Column(self.heading, key, self.value)


class RiskRatioScale(EffectScale):
    """The vaccine arm's risk over the control arm's.

    >>> RISK_RATIO.estimate(-0.2, -3.97, 0.695), RISK_RATIO.exceeding(-9)
    ('1.20 (0.305, 4.97)', 'the risk ratio is below 10')
    """

    title = short_title = heading = "Risk ratio"
    subject = "The risk ratio"
    name = full_name = word = "the risk ratio"
    noun = "risk ratio"
    symbol = "RR"
    unit = ""
    better, worse = "below", "above"
    exceeds, sign = "is below", "<"
    cautious_limit, hopeful_limit = "upper", "lower"
    reversed = True
    boundary = "rejection boundary"  # not "safety boundary", which would be taken for the harm boundary
    aim = "the safety hypothesis"

    def stated(self, ve: float) -> str:
        return f"{1 - ve:.10g}"

    def value(self, ve: float | None) -> str:
        if ve is not None and 1 <= 1 - ve < 10:
            return rounding.rate(1 - ve)
        return rounding.number(None if ve is None else 1 - ve, 3)

    def range(self, lower: float | None, upper: float | None) -> str:
        return ABSENT if lower is None or math.isnan(lower) else f"{self.value(upper)} to {self.value(lower)}"

    def estimate(self, ve: float | None, lower: float | None, upper: float | None) -> str:
        if ABSENT in (self.value(ve), self.value(lower)):
            return self.value(ve)
        return f"{self.value(ve)} ({self.value(upper)}, {self.value(lower)})"


EFFICACY, RISK_RATIO = EffectScale(), RiskRatioScale()
SCALES = {"efficacy": EFFICACY, "risk ratio": RISK_RATIO}


def effect_column(adjective: str, key: str, scales: Sequence[str], *, chosen: bool = True) -> Column:
    """A column for a table of endpoints, which has each one's scale under "scale". `chosen` values are not rounded.

    Where efficacies and harms share the table, a harm's figure is marked RR.
    """
    mixed = len(set(scales)) > 1

    def cell(ve: float | None, scale: str) -> str:
        effect = SCALES[scale]
        text = effect.stated(ve) if chosen and ve is not None else effect.value(ve)
        return f"{effect.symbol} {text}" if mixed and effect.reversed and text != ABSENT else text

    heading = f"{adjective} {'VE or RR' if mixed else SCALES[scales[0]].noun}".strip()
    return Column(capitalised(heading), (key, "scale"), cell)
