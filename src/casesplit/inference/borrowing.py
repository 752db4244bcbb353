"""Borrowing from a prior: its worth in cases before and after the data, and its weight on earlier evidence."""

import math
from dataclasses import dataclass

import numpy as np

from casesplit.core.rounding import chance, counted, number, rounded, stated
from casesplit.core.table import Column
from casesplit.inference.posterior.distribution import Posterior
from casesplit.inference.posterior.mixture import MixturePosterior
from casesplit.inference.posterior.quadrature import prior_density
from casesplit.inference.posterior.update import posterior
from casesplit.priors.base import Prior
from casesplit.priors.beta import BetaPrior
from casesplit.priors.mixture import VAGUE, EarlierEvidence, MixturePrior

SIZE_METHOD = (
    "The effective sample size (ESS) is the expected local information ratio (ELIR) of Neuenschwander and others "
    "(2020), on the scale of log(1 - VE) and in units of cases."
)
METHOD = f"The cases borrowed are the posterior's effective sample size minus the cases observed. {SIZE_METHOD}"
NEGATIVE_NOTE = (
    "A negative number of cases borrowed means moderate prior-data conflict, which leaves the posterior less precise "
    "than the data alone."
)


def is_informative(prior: Prior) -> bool:
    """Whether results say what was borrowed: under any prior but a beta that is no stronger than the flat one."""
    return not (isinstance(prior, BetaPrior) and prior.a + prior.b <= 2)


def effective_cases(prior: Prior, ratio: float) -> float:
    """A proper prior's effective sample size in cases, at that exposure ratio; NaN where it does not exist.

    >>> from casesplit.priors.spec import parse_prior
    >>> round(effective_cases(parse_prior("robust(8, 162)"), 1), 1)
    59.4
    """
    return float(posterior(prior, 0, 0, ratio).borrowed_cases())


def why_not_counted(prior: Prior) -> str:
    """The reason that a prior has no effective sample size, to follow "since"."""
    if prior.has_a_bound:
        return "it is truncated, and its density jumps to 0"
    return "its tails are too heavy for the expected information ratio to exist"


def in_cases(cases: float | None) -> str:
    """An effective sample size for a table: three digits, but no more than one decimal."""
    return number(cases if cases is None or abs(cases) >= 10 else rounded(cases, 1), 3)


def borrowed_columns(prior: Prior) -> list[Column]:
    """The column of cases borrowed for a table of posteriors, unless the prior is weak or they cannot be counted."""
    if prior.has_a_bound or not is_informative(prior):
        return []
    return [Column("Cases borrowed", "borrowed_cases", in_cases)]


def borrowed_facts(prior: Prior, after: Posterior, ratio: float) -> list[tuple[str, str]]:
    """What an informative prior was worth before the data and with them, for a table of one posterior."""
    if not is_informative(prior):
        return []
    before = effective_cases(prior, ratio) if prior.is_proper else math.nan
    borrowed = float(after.borrowed_cases())
    facts = [("Prior's effective sample size", "does not exist" if math.isnan(before) else f"{in_cases(before)} cases")]
    if not math.isnan(borrowed):
        facts.append(("Cases borrowed, given the data", in_cases(borrowed)))
    if isinstance(after, MixturePosterior) and (borrowing := borrowing_of(after.prior)):
        weights = f"{stated(borrowing.weight)} before the data, {chance(borrowing.posterior_weight(after))} after"
        facts.append(("Weight on the earlier evidence", weights))
    return facts


def borrowed_sentence(prior: Prior, after: Posterior) -> str:
    """How much an informative prior added to one posterior, in a sentence; empty for a weak prior."""
    borrowed = float(after.borrowed_cases()) if is_informative(prior) else math.nan
    if math.isnan(borrowed):
        return ""
    if borrowed < 0.5:
        return "With these data the prior adds no precision."
    return f"The prior adds as much information as {counted(round(borrowed), 'more case')}."


@dataclass(frozen=True)
class Borrowing:
    """A prior as its `earlier` evidence, which has that `weight`, mixed with a `vague` part."""

    earlier: Prior
    vague: Prior
    weight: float

    @property
    def weights(self) -> list[float]:
        """The weights of a sweep: every tenth from 0 to 1, and the prior's own."""
        return sorted({self.weight, *(tenths / 10 for tenths in range(11))})

    def at(self, weight: float) -> Prior:
        """The prior with that weight on the earlier evidence."""
        if weight in (0, 1):
            return self.earlier if weight else self.vague
        rest = round(1 - weight, 12)
        if isinstance(self.earlier, EarlierEvidence) and self.vague == VAGUE:
            return self.earlier.with_vague(rest)
        return MixturePrior((weight, rest), (self.earlier, self.vague))

    def posterior_weight(self, after: MixturePosterior) -> float:
        """The weight on the earlier evidence in a mixture's posterior."""
        pairs = zip(after.prior.parts, after.weights, strict=True)
        return float(sum(weight for part, weight in pairs if part is not self.vague))


def borrowing_of(prior: Prior) -> Borrowing | None:
    """The parts of a prior from earlier trials, or of a mixture; or else None.

    A mixture's vague part is `VAGUE` if it has that, and otherwise its widest.
    """
    if isinstance(prior, EarlierEvidence):
        return Borrowing(prior, VAGUE, 1.0)
    if not isinstance(prior, MixturePrior) or len(prior.parts) == 1:
        return None
    parts, weights = list(prior.parts), list(prior.weights)
    widest = parts.index(VAGUE) if VAGUE in parts else int(np.argmax(list(map(_width, parts))))
    vague, _ = parts.pop(widest), weights.pop(widest)
    total = sum(weights)
    earlier = parts[0] if len(parts) == 1 else MixturePrior(tuple(weight / total for weight in weights), tuple(parts))
    return Borrowing(earlier, vague, round(total, 12))


def _width(prior: Prior) -> float:
    """The interquartile range of the log ratio, with equal arms."""
    return float(np.ptp(prior_density(prior, 1).log_ratio_exceeded([0.25, 0.75])))
