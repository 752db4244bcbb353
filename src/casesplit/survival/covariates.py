"""Covariates and factors as the terms of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casesplit.core.arrays import Floats
from casesplit.core.errors import InputError, quoted
from casesplit.survival.intervals import Codes, Intervals

MAX_TERMS = 300
MAX_DESIGN_CELLS = 60_000_000
_REDUNDANT = 1e-10  # the share of a term's variance that the others must leave unexplained


class GivesAwayArm(InputError):
    """A covariate and the arm cannot be told apart."""


def informative(intervals: Intervals, factors: Sequence[str]) -> Intervals:
    """The intervals outside any category with no case, whose coefficient of minus infinity gives them no weight."""
    rows = np.ones(len(intervals), dtype=bool)
    for codes in map(intervals.labels.__getitem__, factors):
        rows &= (np.bincount(codes, intervals.case) > 0)[codes]
    return intervals.take(rows)


def terms_of(intervals: Intervals, numbers: Sequence[str], factors: Sequence[str], within: Codes | None) -> Floats:
    """The covariates' design matrix, by term and interval: each of `numbers`, and each later level of `factors`.

    Terms are centred `within` the strata, and numbers are scaled by their standard deviation. A term that the strata
    and earlier terms determine is dropped. One that they determine only with the arm's help is refused.
    """
    levels = {name: np.flatnonzero(np.bincount(intervals.labels[name]))[1:] for name in factors}
    size = 1 + len(numbers) + sum(map(len, levels.values()))  # the arm is term 0, until the end
    rows = len(intervals)
    if size == 1:
        return np.empty((0, rows))
    if size > MAX_TERMS or size * rows > MAX_DESIGN_CELLS:
        raise InputError(
            f"the adjusted model has {size:,} terms for {rows:,} rows",
            f"the limits are {MAX_TERMS} terms, and {MAX_DESIGN_CELLS:,} for terms times rows",
        )
    terms: list[tuple[str, NDArray[Any]]] = [("", intervals.vaccine)]
    terms += [(name, intervals.numbers[name]) for name in numbers]
    terms += [(name, intervals.labels[name] == level) for name in factors for level in levels[name]]
    strata = np.zeros(rows, dtype=np.intp) if within is None else within.astype(np.intp)
    stratum_sizes = np.maximum(np.bincount(strata), 1)
    design = np.empty((size, rows))
    for row, (_, values) in zip(design, terms, strict=True):
        row[:] = values - (values.mean() if within is None else (np.bincount(strata, values) / stratum_sizes)[strata])
        if values.dtype != bool:
            row /= np.std(values) or 1
    products = design @ design.T / rows
    arm = [0] if design[0].any() else []
    kept: list[int] = []
    for index, (name, _) in enumerate(terms[1:], start=1):
        if _is_new(products, arm + kept, index):
            kept.append(index)
        elif _is_new(products, kept, index):
            raise GivesAwayArm(
                f"the covariate {quoted(name)} is collinear with the arm, so their effects cannot be separated",
                "adjust without it",
            )
    return design[1:] if len(kept) == size - 1 else design[kept]  # a slice is not copied


def _is_new(products: Floats, kept: list[int], index: int) -> bool:
    """Whether the `kept` terms leave some variance of the term `index` unexplained, by the covariance `products`."""
    shared = products[kept, index]
    explained = shared @ np.linalg.solve(products[np.ix_(kept, kept)], shared) if kept else 0
    return bool(products[index, index] - explained > _REDUNDANT)
