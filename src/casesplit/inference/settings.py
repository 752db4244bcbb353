"""The choices that every analysis of case counts shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from casesplit.core.errors import choice
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.inference.confidence.method import Method
from casesplit.inference.confidence.methods import METHODS
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior


class Options(TypedDict, total=False):
    """The keywords of `settings`, for functions that pass them on."""

    prior: str | Prior
    method: str
    level: Percent
    null: Percent
    thresholds: Sequence[Percent]
    min_estimate: Percent
    min_lower: Percent


@dataclass(frozen=True)
class Settings:
    prior: Prior
    method: Method
    level: float
    null: float
    thresholds: tuple[float, ...]
    min_estimate: float
    min_lower: float


def settings(
    *,
    prior: str | Prior = DEFAULT_PRIOR,
    method: str = "exact",
    level: Percent = 0.95,
    null: Percent = 0.3,
    thresholds: Sequence[Percent] = (),
    min_estimate: Percent = 0.5,
    min_lower: Percent = 0.3,
) -> Settings:
    """`thresholds` are further VEs to give the chance of exceeding. The last two set the two-part rule."""
    return Settings(
        parse_prior(prior),
        METHODS[choice("method", method, METHODS)],
        probability("level", level),
        efficacy("null", null),
        tuple(dict.fromkeys(efficacy("threshold", ve) for ve in np.ravel(np.array(thresholds, dtype=object)))),
        efficacy("min_estimate", min_estimate, perfect=True),
        efficacy("min_lower", min_lower),
    )
