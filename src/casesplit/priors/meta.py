"""The meta-analytic predictive prior: what several earlier trials say of VE in a new one.

It is the predictive distribution of the hierarchical model (Neuenschwander and others, Clinical Trials 2010).
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PPoly, make_interp_spline

from casesplit.core import checks
from casesplit.core.arrays import Bools, Floats, floats
from casesplit.core.errors import InputError, quoted
from casesplit.core.panels import WEIGHTS, nodes
from casesplit.core.percent import as_typed
from casesplit.core.rounding import counted, versus
from casesplit.core.split import case_split
from casesplit.priors.base import Prior, spelled
from casesplit.priors.hierarchical import Trial, predictive_log_density, require_spread
from casesplit.priors.mixture import DEFAULT_VAGUE, VAGUE, EarlierEvidence

MAX_TRIALS, MAX_CASES = 50, 10_000_000
# Where the log density has fallen by this much, the model's integral ends and an exponential tail takes over.
_DEPTH = 20
_ARM = r"(\d{1,15})(?:\s*/\s*(\d{1,15}))?"
_TRIAL = re.compile(rf"{_ARM}\s*(?:versus|vs?\.?)\s*{_ARM}(?:\s*at\s*(\S+))?", re.IGNORECASE)


def read_trial(text: str) -> Trial:
    """A trial from `8 v 162`, from `16 v 62 at 3` with its exposure ratio, or from `8/20 v 18/20` as two risks."""
    match = _TRIAL.fullmatch(text)
    if not match or bool(match[2]) != bool(match[4]) or (match[2] and match[5]):
        raise InputError(
            f"the earlier trial {quoted(text)} cannot be read; write its vaccine and control cases as in 8 v 162, "
            "with an exposure ratio as in 16 v 62 at 3, or with participants as in 8/20 v 18/20, and put no comma "
            "within a number"
        )
    participants = (int(match[2]), int(match[4])) if match[2] else ()
    split = case_split(match[1], match[3], participants=participants or None, ratio=match[5])
    return Trial(int(split.vaccine), int(split.control), float(split.ratio), participants)


def _spelled_trial(trial: Trial) -> str:
    if trial.participants:
        return f"{trial.vaccine}/{trial.participants[0]} v {trial.control}/{trial.participants[1]}"
    return f"{trial.vaccine} v {trial.control}" + ("" if trial.ratio == 1 else f" at {spelled(trial.ratio)}")


@dataclass(frozen=True)
class MetaAnalyticPrior(EarlierEvidence):
    """The log ratio of a new trial, which differs from the earlier `trials` as they differ from one another.

    `spread` is the scale of the half-normal prior on the standard deviation between trials, and `average` is the prior
    on their mean. What it says of VE holds whatever the new trial's ratio.
    """

    trials: tuple[Trial, ...]
    spread: float
    average: Prior

    def __post_init__(self) -> None:
        require_spread(self.spread)
        checks.require_between("the number of earlier trials", len(self.trials), 1, MAX_TRIALS)
        checks.require_between("the number of cases in the earlier trials", sum(self._cases), 1, MAX_CASES)
        if not self.average.is_proper:
            raise InputError(f"the prior {self.average} on the trials' average is improper; use jeffreys")

    @property
    def _cases(self) -> tuple[int, int]:
        return sum(trial.vaccine for trial in self.trials), sum(trial.control for trial in self.trials)

    def spec_with(self, vague: float) -> str:
        trials = ", ".join(map(_spelled_trial, self.trials))
        average = "" if self.average == VAGUE else f", average={self.average}"
        return f"meta({trials}, spread={spelled(self.spread)}, vague={as_typed(vague)}{average})"

    def describe(self) -> str:
        return (
            f"the meta-analytic predictive (MAP) distribution from {counted(len(self.trials), 'earlier trial')} with "
            f"{versus(*self._cases)} cases in all, whose log rate ratios are normal with the prior {self.average} on "
            f"their mean and a half-normal({self.spread:g}) prior on their standard deviation"
        )

    def log_density(self, log_ratio: ArrayLike, ratio: ArrayLike) -> Floats:
        x = floats(log_ratio)
        inside = np.clip(x, *self._ends)
        return floats(self._curve(inside) + np.where(x < inside, *self._tail_slopes) * (x - inside))

    def derivatives(self, log_ratio: Floats, ratio: ArrayLike) -> tuple[Floats, Floats]:
        inside = np.clip(log_ratio, *self._ends)
        # From a spread of 1, the model's slight curvature in the tails leaves the prior no effective sample size.
        curved = (inside == log_ratio) | (self.spread >= 1)
        return self._curve(inside, 1), np.where(curved, self._curve(inside, 2), 0)

    def landmarks(self, ratio: ArrayLike) -> list[ArrayLike]:
        knots = self._curve.x
        return [knots[0], knots[np.argmax(self._curve(knots))], knots[-1]]

    def has_moment(self, power: ArrayLike, ratio: ArrayLike) -> Bools:
        """The model's tails fall as exp(-|log ratio| / spread)."""
        return np.asarray(floats(power) < min(1 / self.spread, -self._tail_slopes[1]))

    @property
    def _ends(self) -> Floats:
        return floats(self._curve.x[[0, -1]])

    @cached_property
    def _tail_slopes(self) -> Floats:
        return floats(self._curve(self._ends, 1))

    @cached_property
    def _curve(self) -> Any:
        """The log density, as a spline through the model's values, scaled so that with its tails it integrates to 1."""
        x, logs = predictive_log_density(self.trials, self.average, self.spread)
        first, last = np.flatnonzero(logs > logs.max() - _DEPTH)[[0, -1]]
        x, logs = x[first : last + 1], logs[first : last + 1]
        # A fifth degree leaves the curvature smooth, which the effective sample size rests on.
        curve = PPoly.from_spline(make_interp_spline(x, logs, k=5))
        slopes = curve(x[[0, -1]], 1) * [1, -1]
        tails = np.exp(logs[[0, -1]]) / slopes
        if not (slopes.min() > 0 and tails.sum() < 1e-3):
            problem = f"the earlier trials hardly bound VE under the prior {self.average} on their average"
            raise InputError(problem, "use a narrower one", "prior")
        curve.c[-1] -= np.log(np.diff(x) @ np.exp(curve(nodes(x[:-1], x[1:]))) @ WEIGHTS + tails.sum())
        return curve


def spec_from(trials: Sequence[Trial], spread: float, average: Prior) -> str | None:
    """The text of the prior from pooled rows, with the usual vague part; None where there can be no such prior."""
    if len(trials) > MAX_TRIALS or not average.is_proper:
        return None
    rounded = tuple(trial._replace(ratio=float(f"{trial.ratio:.6g}")) for trial in trials)
    return MetaAnalyticPrior(rounded, spread, average).spec_with(DEFAULT_VAGUE)
