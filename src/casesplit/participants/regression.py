"""Covariate-adjusted Cox and robust Poisson models, fitted by statsmodels."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Bools, Floats
from casesplit.core.errors import InputError, quoted
from casesplit.inference.settings import Settings
from casesplit.participants.cox import ModelEstimate, wald
from casesplit.participants.follow_up import Sample

MAX_TERMS = 300
MAX_DESIGN_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Covariates:
    """A value for each analysed participant. `factors` hold the codes of categories."""

    numbers: Mapping[str, Floats]
    factors: Mapping[str, NDArray[Any]]


def require_statsmodels() -> None:
    if find_spec("statsmodels") is None:
        raise InputError("adjusted models need statsmodels; install it with: pip install 'casesplit[regression]'")


def adjusted_cox(
    sample: Sample,
    covariates: Covariates,
    strata: NDArray[Any] | None,
    dose: Floats | None,
    ties: str,
    chosen: Settings,
) -> ModelEstimate:
    """With the days of the `dose`, time is the calendar's."""
    from statsmodels.duration.hazard_regression import PHReg

    rows = _informative(sample, [*covariates.factors.values(), *([] if strata is None else [strata])])
    if not _has_both_arms(sample):
        return wald(math.nan, math.nan, chosen.level, chosen.null)
    kept, within = sample.take(rows), None if strata is None else strata[rows]
    shift = 1 if dose is None else dose[rows] - dose.min() + 1
    entry = None if dose is None else shift + kept.lag + kept.inclusive - 0.5
    design = _design(kept, covariates, rows, within)
    model = PHReg(kept.time + shift, design, status=kept.case.astype(int), entry=entry, strata=within, ties=ties)
    return _estimate("adjusted Cox", model, chosen)


def robust_poisson(sample: Sample, covariates: Covariates, chosen: Settings) -> ModelEstimate:
    """Zou's modified Poisson regression, with the log of person-time as its offset."""
    from statsmodels.genmod.families import Poisson
    from statsmodels.genmod.generalized_linear_model import GLM

    if (at_once := np.count_nonzero(sample.case & (sample.time == sample.lag))) > 0:
        raise InputError(f"the Poisson model cannot use a case with no person-time, and there are {at_once:,}")
    if not _has_both_arms(sample):
        return wald(math.nan, math.nan, chosen.level, chosen.null)
    rows = _informative(sample, list(covariates.factors.values())) & (sample.time > sample.lag)
    kept = sample.take(rows)
    design = np.column_stack([_design(kept, covariates, rows), np.ones(kept.time.size)])
    model = GLM(kept.case.astype(float), design, family=Poisson(), exposure=kept.time - kept.lag)
    return _estimate("Poisson", model, chosen, cov_type="HC0", tol=1e-10)


def _has_both_arms(sample: Sample) -> bool:
    return bool(sample.totals()[0].all())


def _informative(sample: Sample, factors: Sequence[NDArray[Any]]) -> Bools:
    """A category without a case has a coefficient of minus infinity, at which its members carry no weight."""
    rows = np.ones(sample.time.size, dtype=bool)
    for codes in factors:
        rows &= np.isin(codes, codes[sample.case])
    return rows


def _design(sample: Sample, covariates: Covariates, rows: Bools, strata: NDArray[Any] | None = None) -> Floats:
    """The arm, then each term that the strata and the terms before it do not already determine."""
    levels = {name: np.unique(codes[rows])[1:] for name, codes in covariates.factors.items()}
    size = 1 + len(covariates.numbers) + sum(map(len, levels.values()))
    if size > MAX_TERMS or size * sample.time.size > MAX_DESIGN_CELLS:
        raise InputError(
            f"the adjusted model has {size:,} terms for {sample.time.size:,} participants; the limits are "
            f"{MAX_TERMS} terms, and {MAX_DESIGN_CELLS:,} for terms times participants"
        )
    terms: list[tuple[str, NDArray[Any]]] = [("", sample.vaccine)]
    terms += [(name, values[rows]) for name, values in covariates.numbers.items()]
    terms += [(name, codes[rows] == level) for name, codes in covariates.factors.items() for level in levels[name]]
    groups = np.zeros(sample.time.size, dtype=np.intp) if strata is None else strata
    sizes = np.maximum(np.bincount(groups), 1)
    design = np.column_stack([values - (np.bincount(groups, values) / sizes)[groups] for _, values in terms])
    design[:, 1:] /= np.array([np.std(values) or 1 for _, values in terms[1:]])
    products, kept = design.T @ design / sample.time.size, [0]
    for index in range(1, size):
        if np.linalg.eigvalsh(products[np.ix_([*kept, index], [*kept, index])])[0] > 1e-10:
            kept.append(index)
        elif np.linalg.eigvalsh(products[np.ix_([*kept[1:], index], [*kept[1:], index])])[0] > 1e-10:
            raise InputError(f"the covariate {quoted(terms[index][0])} gives away the arm; adjust without it")
    return design[:, kept]


def _estimate(name: str, model: Any, chosen: Settings, **options: Any) -> ModelEstimate:
    from statsmodels.tools.sm_exceptions import ConvergenceWarning, HessianInversionWarning

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        for trouble in (ConvergenceWarning, HessianInversionWarning):
            warnings.simplefilter("error", trouble)
        try:
            fit = model.fit(**options)
            log_ratio, se = float(fit.params[0]), float(fit.bse[0])
        except (ConvergenceWarning, HessianInversionWarning, np.linalg.LinAlgError, ValueError):
            log_ratio = se = math.nan
    if not (abs(log_ratio) < 15 and 0 < se < 100):
        raise InputError(f"the {name} model did not converge on these cases; use fewer covariates")
    return wald(log_ratio, se, chosen.level, chosen.null)
