"""A prior from its text: a name, or a call such as `beta(0.7, 1)`."""

from casesplit.core.checks import about
from casesplit.priors.base import Prior
from casesplit.priors.beta import NAMED_BETAS

DEFAULT_PRIOR = "pessimistic"


def parse_prior(spec: str | Prior) -> Prior:
    """
    >>> parse_prior("beta(ve=0.3, b=1)").a
    0.7
    """
    if isinstance(spec, Prior):
        return spec
    if str(spec) in NAMED_BETAS:
        return NAMED_BETAS[spec]
    from casesplit.priors.families import prior_from_text  # start-up time that a named prior need not pay

    with about("prior"):
        return prior_from_text(str(spec))
