"""How much the rate of recombination varies between distant parts of the genome.

Rates differ severalfold between chromosomes and along them. Cold regions then hold most of the LD
and hot ones most of the crossovers, so the population looks too small, and the pooled curve of
decay hardly shows why. But each block's own curve is shifted along the axis of distance, by the
logarithm of its rate. Blocks that are too far apart to share genealogies have shifts that covary
only through the map.
"""

import math
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ld.data.block_sums import POOLED
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.models import basis

_FLOOR = 0.1  # of the pooled LD, for a block whose estimate is near 0 or below it
_LINKED = 0.05  # blocks share genealogies where LD is still this share of its most
_FEWEST_PAIRS = 10  # of blocks
_CALIBRATION = 0.4  # the covariance's relative error, from taking a bent curve as straight


class Regional(NamedTuple):
    """How the logarithm of the rate, over the map's, varies among blocks."""

    covariance: float  # between blocks that are `apart`
    error: float  # its standard error
    apart: float  # in Morgans
    unshared: float  # the rest of the variance among blocks, with the noise of their genealogies


def measured(stats: Stats, bins: list[int]) -> Regional | None:
    """Measure it from D² in these bins. None if too few blocks lie the right distance apart."""
    near = np.array([b for b in bins if b < len(stats.bins) - 1 - stats.far_bins], int)
    names, count = basis.names(len(stats.samples))[0], len(stats.samples)
    dd, pi2 = (
        stats.sums[:, near][..., [names.index(kind + f"_{a}" * n) for a in range(count)]].sum(-1)
        for kind, n in (("DD", 2), ("pi2", 4))
    )
    if (usable := (dd.sum(axis=0) > 0) & (pi2.sum(axis=0) > 0)).sum() < 3:
        return None
    x = np.log((stats.bins[:-1] + stats.bins[1:])[near[usable]] / 2)
    shifts, sizes, curve = _shifts(dd[:, usable], pi2[:, usable], x)
    # Beyond the last of these bins, LD falls as 1 / r.
    width = stats.block_width * 2**stats.doublings
    linked = math.exp(curve[-1] - curve.max() + x[-1]) / _LINKED
    lag = math.ceil(max(linked, 2 * stats.block_width) / width)
    left, right = _pairs(stats, lag)
    weights = sizes[left] * sizes[right]
    if weights.sum() < _FEWEST_PAIRS:
        return None
    products = shifts[left] * shifts[right]
    mean = float(np.average(products, weights=weights))
    noise = np.linalg.norm(weights * (products - mean)) / weights.sum()
    unshared = float(np.average((shifts[left] - shifts[right]) ** 2, weights=weights)) / 2
    if not (noise > 0 and unshared > 0):  # as where one region was copied many times
        return None
    return Regional(mean, math.hypot(noise, _CALIBRATION * mean), float(lag * width), unshared)


def _shifts(dd: FloatArray, pi2: FloatArray, x: FloatArray) -> tuple[FloatArray, ...]:
    """Each block's log rate and its weight, and the typical block's log LD at log distances x.

    The rate is the shift along x, by generalised least squares. The closest pairs then serve to
    cancel the noise of the block's genealogies, which cuts its variance to a third.
    """
    is_seen, pooled = pi2 > 0, dd.sum(axis=0) / pi2.sum(axis=0)
    logs = np.log(np.maximum(dd / np.where(is_seen, pi2, 1), _FLOOR * pooled))
    sizes = np.sqrt((is_seen * pi2 / pi2.sum(axis=0)).sum(axis=1))
    sizes = np.minimum(sizes * sizes.sum() / (sizes @ sizes), 1) ** 2
    curve = sizes @ (is_seen * logs) / (sizes @ is_seen)
    errors, slopes = is_seen * (logs - curve), np.gradient(np.log(pooled), x)
    covariance = errors.T * sizes @ errors
    n, p = sizes.sum(), len(x)
    weights = np.linalg.lstsq(covariance * (n + p * np.eye(p)), slopes)[0]
    return errors @ weights / max(slopes @ weights, 1e-300), sizes, curve


def _pairs(stats: Stats, lag: int) -> IntArray:
    """The blocks [(left, right), pair] that lie so many apart on a chromosome."""
    rows = {block: i for i, block in enumerate(stats.blocks) if block[0] != POOLED}
    pairs = [(i, rows.get((name, place + lag))) for (name, place), i in rows.items()]
    return np.array([x for x in pairs if x[1] is not None], int).reshape(-1, 2).T
