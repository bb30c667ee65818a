"""Array types, the check on bin edges, and arrays as plain data."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from coalscope.core.errors import InputError

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def bin_edges(name: str, edges: ArrayLike, *, most_bins: int) -> FloatArray:
    """Return the edges as an array, after checking that they increase from zero or more."""
    array = np.asarray(edges, dtype=float)
    if array.ndim != 1 or len(array) < 2 or not (array[0] >= 0 and (array[1:] > array[:-1]).all()):
        raise InputError(f"{name} must be two or more increasing edges, none of them negative.")
    if len(array) - 1 > most_bins:
        raise InputError(f"{name} makes {len(array) - 1:,} bins; the limit is {most_bins:,}.")
    return array


def builtins(value: Any) -> Any:
    """A value as JSON can hold it, with any arrays in it as lists."""
    return msgspec.to_builtins(value, enc_hook=lambda x: np.asarray(x).tolist())
