"""Array types, and the step from an array back to a plain number."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
# A number where the caller gave numbers, an array where the caller gave arrays.
Numbers: TypeAlias = Any


def floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)


def sum_down(rows: Floats) -> Floats:
    """Turn `rows` into their cumulative sums, in place. For wide rows this is several times faster than `np.cumsum`."""
    for above, row in pairwise(rows):
        row += above
    return rows


def unwrap(values: ArrayLike) -> Numbers:
    """A plain number for an array with no dimension, and any other array as it is."""
    array = np.asarray(values)
    return array.item() if array.ndim == 0 else array


def evenly_spaced(count: int, most: int) -> Ints:
    """Indices into `count` items: all of them if there are at most `most`, or else that many, evenly spread."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(np.int64))
