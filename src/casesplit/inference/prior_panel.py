"""An analysis under a panel of priors, and its tipping points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.core.checks import MAX_COUNT
from casesplit.core.roots import solve
from casesplit.core.scales import control_share_from_ve, share_from_ve
from casesplit.inference.analysis import Analysis, analyze_split
from casesplit.inference.conflict import conflict_p_value
from casesplit.priors.beta import beta_from_count


@dataclass(frozen=True)
class TippingPoint:
    """The least count at which `beta(ve=ve, count=count)` overturns the conclusion; infinite if none does."""

    ve: float
    count: float


@dataclass(frozen=True, eq=False, repr=False)
class PriorPanel:
    """`panel` starts with the analysis's own prior. The conclusion is that P(VE > null) exceeds `certainty`."""

    panel: Sequence[Analysis]
    certainty: float

    @property
    def null(self) -> float:
        return self.panel[0].settings.null

    @cached_property
    def holds(self) -> list[bool]:
        return [bool(analysis.prob_above_null > self.certainty) for analysis in self.panel]

    @cached_property
    def conflict_p_values(self) -> list[float]:
        split = self.panel[0].split
        counts = int(split.vaccine), int(split.control), float(split.ratio)
        return [conflict_p_value(analysis.settings.prior, *counts) for analysis in self.panel]

    @cached_property
    def tipping_points(self) -> list[TippingPoint]:
        """For sceptics centred on no effect and on the null. Empty if there is no conclusion to overturn."""
        centres = dict.fromkeys([min(0.0, self.null), self.null]) if self.holds[0] else {}
        return [TippingPoint(ve, self._tipping_count(ve)) for ve in centres]

    def at(self, point: TippingPoint) -> Analysis:
        """The analysis under the sceptical prior of a tipping point."""
        own = self.panel[0]
        return analyze_split(own.split, replace(own.settings, prior=beta_from_count(point.ve, point.count)))

    def _tipping_count(self, centre: float) -> float:
        split = self.panel[0].split

        def excess_of_split(log_count: Floats) -> Floats:
            a = split.vaccine + np.exp(log_count) * share_from_ve(centre, split.ratio)
            b = split.control + np.exp(log_count) * control_share_from_ve(centre, split.ratio)
            return floats(special.betainc(a, b, share_from_ve(self.null, split.ratio)) - self.certainty)

        def excess_of_risks(log_count: Floats) -> Floats:
            """Two risks have no closed form."""
            sceptics = (self.at(TippingPoint(centre, count)) for count in np.exp(log_count).ravel())
            return floats([each.prob_above_null - self.certainty for each in sceptics]).reshape(np.shape(log_count))

        excess = excess_of_risks if self.panel[0].as_risks else excess_of_split
        grid = np.linspace(np.log(1e-6), np.log(MAX_COUNT / 2), 30 if self.panel[0].as_risks else 150)
        fails = excess(grid) <= 0
        if fails[0] or not fails.any():
            return 0.0 if fails[0] else np.inf
        first = int(np.argmax(fails))
        return float(np.exp(solve(excess, grid[first - 1], grid[first])))


@dataclass(frozen=True, eq=False, repr=False)
class PanelsByRow:
    labels: Sequence[str]
    each: Sequence[PriorPanel]
