"""From a prior and a split to the posterior."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import floats
from casesplit.core.errors import InputError
from casesplit.inference.conjugate import BetaPosterior
from casesplit.inference.distribution import Posterior
from casesplit.priors.base import Prior


def posterior(
    prior: Prior,
    vaccine: ArrayLike,
    control: ArrayLike,
    ratio: ArrayLike,
    *,
    row_name: Callable[[int], str] | None = None,
) -> Posterior:
    """Counts and ratios broadcast together. With no cases the posterior is the prior."""
    shapes = prior.beta_shapes(ratio)
    if shapes is None:
        raise InputError(f"the prior {prior} has no closed-form posterior")
    a, b, ratios = np.broadcast_arrays(shapes[0] + floats(vaccine), shapes[1] + floats(control), floats(ratio))
    for arm, shape in (("vaccine", a), ("control", b)):
        if (shape <= 0).any():
            where = f"{row_name(int(np.argmin(shape)))}: " if row_name else ""
            raise InputError(
                f"{where}with no {arm} case the prior {prior} gives an improper posterior, whose total "
                "probability is infinite; use a prior with both shapes above 0, such as jeffreys"
            )
    return BetaPosterior(a, b, ratios)
