"""The choices that every analysis of case counts shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypedDict

import numpy as np

from casesplit.core.defaults import DEFAULT_LEVEL, DEFAULT_NULL
from casesplit.core.errors import choice
from casesplit.core.options import public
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


@public(group={"prior": "Analysis"}, declares=Options)
def settings(
    *,
    prior: str | Prior = DEFAULT_PRIOR,
    method: Annotated[str, tuple(METHODS)] = "exact",
    level: Percent = DEFAULT_LEVEL,
    null: Percent = DEFAULT_NULL,
    thresholds: Percent | Sequence[Percent] = (),
    min_estimate: Percent = 0.5,
    min_lower: Percent = 0.3,
) -> Settings:
    """Read the options that every analysis of case counts shares.

    Args:
        prior: A prior's name, or a call such as `beta(0.7, 1)`.
        method: The confidence method: exact, mid-p, score, wald, katz or odds-mid-p.
        level: The level of the intervals.
        null: The VE that the trial must rule out.
        thresholds: Further VEs to give the chance of exceeding.
        min_estimate: The two-part rule's least estimate.
        min_lower: What the two-part rule's lower confidence limit must exceed.
    """
    return Settings(
        parse_prior(prior),
        METHODS[choice("method", method, METHODS)],
        probability("level", level),
        efficacy("null", null),
        tuple(dict.fromkeys(efficacy("threshold", ve) for ve in np.ravel(np.array(thresholds, dtype=object)))),
        efficacy("min_estimate", min_estimate, perfect=True),
        efficacy("min_lower", min_lower),
    )
