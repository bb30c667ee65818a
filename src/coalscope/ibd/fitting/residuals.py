"""Coarse tables for the test of fit: by distance and length, and by pairs of regions and of places.

Counts vary more than Poisson's. Kin share many segments at once, and a sample whose parent moved
far shares differently with everyone. So the noise is measured from the pairs of samples, allowing
for dependence between any two pairs that have a sample in common.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.fitting.geography import clusters
from coalscope.ibd.fitting.preparation import Segments
from coalscope.inference import goodness
from coalscope.inference.problem import Residuals

_MOST_SAMPLES = 500  # the test visits every pair, so it takes a random choice of a larger sample
_RINGS, _CLASSES, _REGIONS = 4, 3, 4
_FEWEST_EXPECTED = 10  # segments in a cell


def of_fit(
    data: Segments, first: int, rates: FloatArray, slopes: FloatArray, doubts: FloatArray
) -> dict[str, Residuals]:
    """`rates` [row, bin] and `slopes` [parameter, row, bin] are for the rows from `first` on.

    `doubts` [doubt, row, bin] are standard deviations of the rates, which count as noise.
    """
    if data.ends is None:
        return {}
    classes = equal_parts(data.geography.pairs[:, first:].sum(axis=0) @ rates, _CLASSES)
    ends, observed = _pairs(data, classes)
    row = data.geography.locate(ends)[1] - first
    if (row < 0).all():  # of a large sample, none of the chosen pairs is far enough apart
        return {}
    ends, observed, row = (x.compress(row >= 0, axis=0) for x in (ends, observed, row))
    fitted = np.concatenate([[rates], doubts, slopes]) @ np.eye(_CLASSES)[classes]
    fitted = fitted.take(row, axis=1)

    ring = equal_parts(np.bincount(row, fitted[0].sum(axis=1)).astype(float), _RINGS)[row]
    place, centres = data.geography.place_of[ends.T], data.geography.centres
    region = clusters(centres, np.bincount(data.geography.place_of), _REGIONS)[place]
    seen, due = (x @ np.ones((_CLASSES, 1)) for x in (observed, fitted))
    # Among places each ring's level is free, so that a wrong history does not pass for a barrier.
    levelled = np.concatenate([due, due[0] * (ring == np.arange(_RINGS)[:, None])[..., None]])
    tables = {
        "lengths": _table(ends, ring[:, None] * _CLASSES + np.arange(_CLASSES), observed, fitted),
    }
    for name, own, slopes in ("regions", region, due), ("places", place, levelled):
        link = (own.max() + 1) * np.minimum(*own) + np.maximum(*own)
        tables[name] = _table(ends, link[:, None], seen, slopes)
    return {name: _doubting(x, len(doubts)) for name, x in tables.items() if len(x.values)}


def _doubting(table: Residuals, count: int) -> Residuals:
    """With the first `count` slopes taken as noise, and not as fitted parameters."""
    doubts, slopes = np.split(table.slopes, [count])
    return table._replace(slopes=slopes, errors=np.vstack([table.errors, doubts]))


def uneven_p_value(tables: dict[str, Residuals]) -> float | None:
    """The regions count only if the lengths fit, since a wrong history would show in both."""
    lengths = goodness.of_residuals(tables["lengths"]) if "lengths" in tables else None
    names = ["places"] + ["regions"] * (not goodness.doubts(lengths))
    return goodness.of_several(tables[x] for x in names if x in tables)


def equal_parts(weights: FloatArray, parts: int) -> IntArray:
    """The part that each item falls in, if a row of them is cut into parts of like weight."""
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.minimum(parts * below, parts - 1).astype(int)


def _pairs(data: Segments, classes: IntArray) -> tuple[IntArray, FloatArray]:
    """The tested pairs of samples [pair, 2], and their segments [pair, class of length]."""
    assert data.ends is not None
    chosen = np.random.default_rng(0).permutation(len(data.samples))[:_MOST_SAMPLES]
    index = np.full(len(data.samples), len(chosen), np.int16)  # the others share one spare index
    index[chosen] = range(len(chosen))
    counts = np.zeros((len(chosen) + 1, len(chosen) + 1, _CLASSES))
    np.add.at(counts, (*index[data.ends].T, classes[data.cell % len(classes)]), 1)
    counts[*index[data.relatives].T] = np.nan
    a, b = np.triu_indices(len(chosen), 1)
    observed = counts[a, b] + counts[b, a]
    is_kept = ~np.isnan(observed[:, 0])
    ends = chosen.astype(np.int32).take(np.column_stack([a, b]))
    return ends.compress(is_kept, axis=0), observed.compress(is_kept, axis=0)


def _table(ends: IntArray, cell: IntArray, observed: FloatArray, fitted: FloatArray) -> Residuals:
    """`cell` and `observed` are [pair, column]. So is `fitted`, and then each of its slopes."""
    from scipy.sparse import csr_array

    totals = np.array([np.bincount(cell.ravel(), x.ravel()) for x in (observed, *fitted)], float)
    seen, due, slopes = totals[0], totals[1], totals[2:]
    members = csr_array((np.ones(ends.size), ends.ravel(), np.arange(0, ends.size + 1, 2))).T

    def products(terms: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Sums [cell, cell] of products: within pairs, and over pairs that share a sample too."""
        starts = np.arange(0, cell.size + 1, cell.shape[1])
        by_pair = csr_array((terms.ravel(), cell.ravel(), starts), (len(ends), len(due)))
        by_sample, within = (members @ by_pair).toarray(), (by_pair.T @ by_pair).toarray()
        return within, by_sample.T @ by_sample - within

    # Noise is taken about each cell's own total, so that a misfit does not pass for noise. That
    # hides the share `overlap` of it, as a sample variance hides 1 / n.
    shares = fitted[0] / (due[cell] + 1e-300)
    (within, shared), overlap = products(observed - shares * seen[cell]), products(shares)[1]
    kept = np.flatnonzero((due >= _FEWEST_EXPECTED) & (np.diag(overlap) < 0.5))
    covariance = shared[np.ix_(kept, kept)] / (1 - overlap[np.ix_(kept, kept)])
    alone = np.maximum(np.diag(within), due)[kept]
    np.fill_diagonal(covariance, variance := np.maximum(np.diag(covariance), due[kept]))
    # Neighbours share ancestors, at each end of a segment. If that raises the variance of lone
    # pairs (1 + k)² times, the pairs with a sample in common show only 1 + 2 k of it.
    rise = (variance + alone) / (2 * np.sqrt(variance * alone))
    eigenvalues, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(eigenvalues, 0))).T * rise
    samples = int(np.count_nonzero(np.bincount(ends.ravel())))
    return Residuals((seen - due)[kept], slopes[:, kept], root, samples - 1)
