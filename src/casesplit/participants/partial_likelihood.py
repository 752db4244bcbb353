"""Cox's partial likelihood for the arm, in which each case is one toss of a coin.

With a and b at risk in the two arms, a case is in the vaccine arm with log odds log(a / b) + the log hazard ratio.
Where d cases tie, Efron's method takes k / d of each arm's cases out of a and b for the kth of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from casesplit.core.arrays import Floats, floats
from casesplit.participants.risk_sets import RiskSets

TIES = ("efron", "breslow")
_MOST_STEPS = 60


@dataclass(frozen=True, eq=False)
class Tosses:
    """One entry for each case that had both arms at risk. Tied cases share their `vaccine` count evenly."""

    time: Floats
    offset: Floats
    vaccine: Floats

    def log_likelihood(self, log_ratio: Floats | float) -> float:
        """Up to a constant."""
        odds = self.offset + log_ratio
        return float(np.sum(self.vaccine * odds - np.logaddexp(0, odds)))

    def score_and_information(self, design: Floats, log_ratio: Floats | float) -> tuple[Floats, Floats]:
        share = special.expit(self.offset + log_ratio)
        # einsum, here and below, since waking the threads of a matrix product costs more than sums of this size.
        score = np.einsum("ij,i->j", design, self.vaccine - share)
        return score, np.einsum("ij,ik,i->jk", design, design, share * (1 - share))

    def fit(self, design: Floats) -> tuple[Floats, Floats] | None:
        """Coefficients of the log hazard ratio on `design`, and their covariance; None if they run to infinity."""
        coefficients = np.zeros(design.shape[1])
        for _ in range(_MOST_STEPS):
            log_ratio = np.einsum("ij,j->i", design, coefficients)
            score, information = self.score_and_information(design, log_ratio)
            if np.linalg.eigvalsh(information)[0] < 1e-9:
                return None
            step = np.linalg.solve(information, score)
            change = np.einsum("ij,j->i", design, step)
            largest = np.abs(change).max()
            if largest < 1e-10:
                return coefficients + step, floats(np.linalg.inv(information))
            scale = min(1, 3 / largest)
            # A step of under a half changes the curvature too little to overshoot.
            while scale * largest > 0.5 and (
                self.log_likelihood(log_ratio + scale * change) < self.log_likelihood(log_ratio)
            ):
                scale /= 2
            coefficients = coefficients + scale * step
        return None


def tosses(sets: RiskSets, ties: str) -> Tosses:
    informative = (sets.at_risk > 0).all(axis=0)
    tied = sets.cases.sum(axis=0) * informative
    of_set = np.repeat(np.arange(tied.size), tied)
    at_risk, cases, size = sets.at_risk.take(of_set, axis=1), sets.cases.take(of_set, axis=1), tied[of_set]
    if ties == "efron":
        order = np.arange(of_set.size) - (np.cumsum(tied) - tied)[of_set]
        at_risk = at_risk - cases * (order / size)
    return Tosses(sets.time[of_set], np.log(at_risk[0] / at_risk[1]), cases[0] / size)
