"""The choices that every analysis of case counts shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, TypedDict, Unpack

import numpy as np

from casesplit.core.defaults import DEFAULT_LEVEL, DEFAULT_NULL
from casesplit.core.effect_scale import EFFICACY, EffectScale
from casesplit.core.errors import choice
from casesplit.core.options import public
from casesplit.core.percent import Percent, efficacy, probability
from casesplit.inference.confidence.method import Method
from casesplit.inference.confidence.methods import METHODS, Default
from casesplit.priors.base import Prior
from casesplit.priors.spec import DEFAULT_PRIOR, parse_prior

# The FDA's guidance on COVID-19 vaccines of June 2020.
FDA_ESTIMATE, FDA_LOWER = 0.5, 0.3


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
    # FDA's two-part criterion goes with its null of 30%. With another null, in a table of splits, or under a plan,
    # which has its own criterion, it is shown only if the user set a part of it.
    two_part_rule_set: bool = False
    # A frequentist plan's report shows no posterior. The JSON still has it.
    shows_posterior: bool = True
    under_a_plan: bool = False
    # Papers usually give a two-sided p-value against no effect, so an analysis of published counts gives that too.
    tests_no_effect: bool = False
    effect: EffectScale = EFFICACY

    @property
    def shows_two_part_rule(self) -> bool:
        return self.two_part_rule_set or (self.null == FDA_LOWER and not self.under_a_plan)


@public(group={"prior": "Analysis"}, declares=Options)
def settings(
    *,
    prior: str | Prior = DEFAULT_PRIOR,
    method: Annotated[str, tuple(METHODS)] | None = None,
    level: Percent = DEFAULT_LEVEL,
    null: Percent = DEFAULT_NULL,
    thresholds: Percent | Sequence[Percent] = (),
    min_estimate: Percent | None = None,
    min_lower: Percent | None = None,
) -> Settings:
    """Read the options that every analysis of case counts shares.

    Args:
        prior: The prior for the Bayesian analysis: a name such as jeffreys, or a call such as `beta(0.7, 1)`.
        method: The method of the confidence interval and p-value: exact (Clopper-Pearson), mid-p, score, wald, katz or
            odds-mid-p. By default it is exact, or score if participants are given without person-time and the attack
            rate in an arm exceeds 10%.
        level: The two-sided level of the confidence and credible intervals.
        null: The VE under the null hypothesis. Give 0 to test against no effect.
        thresholds: Further VEs, each to be given the posterior probability that VE exceeds it.
        min_estimate: The least VE estimate that meets the two-part success criterion; FDA's 50% unless given.
        min_lower: What the lower confidence limit must exceed to meet that criterion; FDA's 30% unless given.
    """
    return Settings(
        parse_prior(prior),
        Default() if method is None else METHODS[choice("method", method, METHODS)],
        probability("level", level),
        efficacy("null", null),
        tuple(dict.fromkeys(efficacy("thresholds", ve) for ve in np.ravel(np.array(thresholds, dtype=object)))),
        efficacy("min_estimate", FDA_ESTIMATE if min_estimate is None else min_estimate, perfect=True),
        efficacy("min_lower", FDA_LOWER if min_lower is None else min_lower),
        two_part_rule_set=(min_estimate, min_lower) != (None, None),
    )


def settings_for_counts(**options: Unpack[Options]) -> Settings:
    """The settings for counts that the user gives, as opposed to those from participants' records."""
    return replace(settings(**options), tests_no_effect=True)
