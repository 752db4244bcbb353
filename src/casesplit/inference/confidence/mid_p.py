"""The conditional mid-p interval (Lancaster, JASA 1961).

The lower limit of the share solves P(X > v) + P(X = v) / 2 = tail for the binomial vaccine count X.
"""

import numpy as np
from scipy import special

from casesplit.core import binomial
from casesplit.core.arrays import Floats, Ints, floats
from casesplit.core.roots import solve
from casesplit.core.scales import control_share_from_ve
from casesplit.core.split import CaseSplit
from casesplit.inference.confidence.exact import ratio_from_odds
from casesplit.inference.confidence.method import Method
from casesplit.inference.conjugate import beta_odds_quantile


def _mid_tail(count: Ints, cases: Ints, share: Floats) -> Floats:
    return (binomial.at_least(count, cases, share) + binomial.at_least(count + 1, cases, share)) / 2


def _lower_odds(vaccine: Ints, control: Ints, tail: float) -> Floats:
    def excess(log_odds: Floats, count: Ints, cases: Ints) -> Floats:
        # On the normal scale the equation is nearly a straight line, and takes fewer steps.
        return floats(special.ndtri(_mid_tail(count, cases, special.expit(log_odds))) - special.ndtri(tail))

    # The mid tail lies between P(X > v) and P(X >= v), and is at least half of the second.
    low = np.log(beta_odds_quantile(vaccine, control + 1, tail))
    some = control > 0
    high = np.log(beta_odds_quantile(vaccine + some, np.maximum(control, 1), np.where(some, tail, 2 * tail)))
    margin = 1e-4 * np.maximum(high - low, 0.01)
    return np.exp(solve(excess, low - margin, high + margin, vaccine, vaccine + control))


class MidP(Method):
    name = "mid-p"
    description = "the mid-p method, conditional on the total number of cases"

    def lower_ratio(self, split: CaseSplit, tail: float) -> Floats:
        return ratio_from_odds(split, lambda vaccine, control: _lower_odds(vaccine, control, tail))

    def p_value(self, split: CaseSplit, null: float) -> Floats:
        return _mid_tail(split.control, split.vaccine + split.control, control_share_from_ve(null, split.ratio))
