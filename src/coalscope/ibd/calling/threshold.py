"""The first length from which a caller finds segments, as the counts themselves show it.

A caller that asks for so many markers has a soft threshold in cM, and one may have a lower
threshold for some segments than for the rest. So the shortest call says little.
"""

import numpy as np

from coalscope.core.arrays import FloatArray

_MOST_SEGMENTS = 500_000
_BINS = 100  # in the logarithm of length
_WIDTHS = np.array([0.002, 0.02, 0.04, 0.07, 0.1, 0.14, 0.2])  # of a threshold, in that logarithm
_STRAYS = 0.02  # the share that may be found below any threshold
_COMPLETE = 2.0  # widths past the middle of a threshold, where 98% are found


def first_usable_cm(length_cm: FloatArray, low_cm: float, high_cm: float) -> float:
    """`low_cm`, unless calls just above it are plainly too few."""
    length_cm = length_cm[:: len(length_cm) // _MOST_SEGMENTS + 1]
    edges = np.geomspace(low_cm, max(min(high_cm, length_cm.max()), 4 * low_cm), _BINS + 1)
    if not any(_is_short_of_calls(length_cm, low_cm, x * low_cm) for x in (0.1, 0.25, 0.5, 1)):
        return low_cm
    from scipy.special import ndtr

    counts, logs = np.histogram(length_cm, edges)[0], np.log(edges)
    centres = (logs[1:] + logs[:-1]) / 2
    middle, width = (x.ravel() for x in np.meshgrid(logs[: 4 * _BINS // 5], _WIDTHS))
    found = np.maximum(ndtr((centres - middle[:, None]) / width[:, None]), _STRAYS)
    best = np.argmax(_best_heights(counts, centres, np.log(found)))
    return float(np.exp(middle[best] + _COMPLETE * width[best] + logs[1] - logs[0]))


def _is_short_of_calls(length_cm: FloatArray, low_cm: float, width_cm: float) -> bool:
    """Whether the first of three classes of length holds fewer calls than any history allows.

    Lengths are a mixture of exponentials, so their counts fall, and the logarithm is convex. A
    tenth is forgiven, since the ends of chromosomes bend it a little.
    """
    counts = np.histogram(length_cm, 3, (low_cm, low_cm + 3 * width_cm))[0] + 0.5
    contrasts = np.array([[-1, 1, 0], [-1, 0, 1], [-1, 2, -1]])
    lacking = contrasts @ np.log(counts) - 0.1 > 3.5 * np.sqrt(contrasts**2 @ (1 / counts))
    return bool(lacking.any() or counts[1:].max() > 20 * counts[0])


def _best_heights(counts: FloatArray, logs: FloatArray, offsets: FloatArray) -> FloatArray:
    """The log-likelihood under each row of `offsets`, times the best power of length."""
    slopes = np.linspace(-6, 1, 71)
    totals = np.exp(offsets) @ np.exp(np.outer(logs, slopes))
    return offsets @ counts + (slopes * (counts @ logs) - counts.sum() * np.log(totals)).max(axis=1)
