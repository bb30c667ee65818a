"""How much the rate of recombination varies between distant parts of the genome.

Rates differ severalfold between chromosomes and along them. Cold regions then hold most of the LD
and hot ones most of the crossovers, so the population looks too small, and the pooled curve of
decay hardly shows why. But each block's own curve is shifted along the axis of distance, by the
logarithm of its rate. Blocks that are too far apart to share genealogies have shifts that covary
only through the map. The fall of that covariance with distance shows the scale of the variation.
"""

import math
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ld.data.block_sums import POOLED, BlockName
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting.blocks import shrunk

_FLOOR = 0.1  # of the pooled LD, for a block whose estimate is near 0 or below it
_LINKED = 0.05  # blocks share genealogies where LD is still this share of its most
_FEWEST_PAIRS = 10  # of blocks
_CALIBRATION = 0.4  # the covariance's relative error, from taking a bent curve as straight


class Measured(NamedTuple):
    value: float
    error: float


class Regional(NamedTuple):
    """How the logarithm of the rate, over the map's, varies among blocks.

    It has a broad part, whose correlation falls by a factor of e over `length`, and a part that
    does not fall.
    """

    covariance: Measured  # between blocks twice `length` apart; or once, on short chromosomes
    broad: Measured  # the variance of the broad part
    length: float  # in Morgans
    correlation: float  # the broad part's, between those blocks


# For a genome in pieces too short to show it. The human map has a covariance of about 0.35.
UNMEASURED = Regional(Measured(0.2, 0.4), Measured(0.0, 0.4), length=4e-3, correlation=0.15)


def measured(stats: Stats, bins: list[int]) -> Regional | None:
    """Measure it from D² in these bins. None if too few blocks lie the right distances apart."""
    near = np.array([b for b in bins if b < stats.near_bins], int)
    decays = stats.decays()
    dd, pi2 = np.moveaxis(decays.sums[:, near], 2, 0)
    if (usable := (dd.sum(axis=0) > 0) & (pi2.sum(axis=0) > 0)).sum() < 3:
        return None
    x = np.log((stats.bins[:-1] + stats.bins[1:])[near[usable]] / 2)
    shifts, sizes, curve = _shifts(dd[:, usable], pi2[:, usable], x)
    # Beyond the last of these bins, LD falls as 1 / r.
    linked = math.exp(curve[-1] - curve.max() + x[-1]) / _LINKED
    width = stats.block_width * 2**decays.doublings
    lag = math.ceil(linked / width)
    close, far = (_covariance(shifts, sizes, _pairs(decays.blocks, x)) for x in (lag, 2 * lag))
    # The correlations of two blocks' means of a process whose own is exponential.
    correlations = (2 * lag * math.sinh(0.5 / lag)) ** 2 * np.exp([-1, -2])
    if close is None or (far is None and lag == 1):  # neighbours share pairs of sites as well
        return None
    if far is None:
        return Regional(_summed(close), UNMEASURED.broad, lag * width, float(correlations[0]))
    # A shift follows a block's mean log rate, not its log mean rate. Where the rate is smooth those
    # agree. Among hotspots, cold stretches that straddle two blocks can explain the whole fall.
    broad = _summed((close - far) / 2 / np.ptp(correlations), calibration=1.0)
    return Regional(_summed(far), broad, lag * width, float(correlations[1]))


def _covariance(shifts: FloatArray, sizes: FloatArray, pairs: IntArray) -> FloatArray | None:
    """The mean product of the pairs' shifts, and then what each block adds to its error."""
    weights, products = sizes[pairs].prod(axis=0), shifts[pairs].prod(axis=0)
    if weights.sum() < _FEWEST_PAIRS:
        return None
    mean, errors = np.average(products, weights=weights), np.zeros(len(shifts))
    errors[pairs[0]] = weights * (products - mean) / weights.sum()
    return np.append(mean, errors) if errors.any() else None  # none if one region was copied


def _summed(covariance: FloatArray, calibration: float = _CALIBRATION) -> Measured:
    value = float(covariance[0])
    return Measured(value, math.hypot(np.linalg.norm(covariance[1:]), calibration * value))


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
    weights = np.linalg.lstsq(shrunk(errors.T * sizes @ errors, sizes.sum()), slopes)[0]
    return errors @ weights / max(slopes @ weights, 1e-300), sizes, curve


def _pairs(blocks: list[BlockName], lag: int) -> IntArray:
    """The blocks [(left, right), pair] that lie so many apart on a chromosome."""
    rows = {block: i for i, block in enumerate(blocks) if block[0] != POOLED}
    pairs = [(i, rows.get((name, place + lag))) for (name, place), i in rows.items()]
    return np.array([x for x in pairs if x[1] is not None], int).reshape(-1, 2).T
