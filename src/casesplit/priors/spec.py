"""A prior from its text: a name, or a call such as `beta(0.7, 1)`."""

import re

from casesplit.core.errors import InputError, choice, quoted
from casesplit.priors.base import Prior
from casesplit.priors.beta import NAMED_BETAS, BetaPrior

DEFAULT_PRIOR = "pessimistic"


def parse_prior(spec: str | Prior) -> Prior:
    if isinstance(spec, Prior):
        return spec
    call = re.fullmatch(r"\s*beta\s*\((.*),(.*)\)\s*", str(spec), re.IGNORECASE)
    if call is None:
        return NAMED_BETAS[choice("prior", spec, NAMED_BETAS)]
    try:
        a, b = float(call[1]), float(call[2])
    except ValueError:
        raise InputError(f"prior is {quoted(spec)}; write two numbers, as in beta(0.7, 1)") from None
    return BetaPrior(a, b)
