"""From a prior and a split to the posterior."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from casesplit.core.arrays import floats
from casesplit.core.errors import InputError
from casesplit.inference.conjugate import BetaPosterior
from casesplit.inference.distribution import Posterior, Tilt
from casesplit.priors.base import Prior


def posterior(
    prior: Prior,
    vaccine: ArrayLike,
    control: ArrayLike,
    ratio: ArrayLike,
    *,
    row_name: Callable[[int], str] | None = None,
    tilt: Tilt | None = None,
) -> Posterior:
    """Counts and ratios broadcast together. With no cases the posterior is the prior.

    `tilt` is a further factor on the likelihood, such as strata with their own ratios need.
    """
    vaccine, control, ratios = np.broadcast_arrays(floats(vaccine), floats(control), floats(ratio))
    if (shapes := prior.beta_shapes(ratio)) is not None:
        a, b = floats(shapes[0] + vaccine), floats(shapes[1] + control)
        for arm, shape in (("vaccine", a), ("control", b)):
            if (shape <= 0).any():
                where = f"{row_name(int(np.argmin(shape)))}: " if row_name else ""
                raise InputError(
                    f"{where}with no {arm} case the prior {prior} gives an improper posterior, whose total "
                    "probability is infinite; use a prior with both shapes above 0, such as jeffreys"
                )
        if tilt is None:
            return BetaPosterior(a, b, ratios, shapes)
    # Imported here, so that a closed form starts no slower for them.
    from casesplit.inference.mixture import MixturePosterior
    from casesplit.inference.quadrature import QuadraturePosterior
    from casesplit.priors.mixture import MixturePrior

    whole = QuadraturePosterior(prior, vaccine, control, ratios, tilt)
    if isinstance(prior, MixturePrior):
        parts = [posterior(part, vaccine, control, ratio, tilt=tilt) for part in prior.parts]
        return MixturePosterior(prior.log_weights, parts, whole)
    return whole
