"""Where segments and masks lie in cM, with a map or without."""

from collections.abc import Callable

import numpy as np

from coalscope.arrays import BoolArray, FloatArray, IntArray
from coalscope.ibd.theory import Genome

_KNOTS = 200
_MOST_SEGMENTS = 20_000  # for one chromosome's map


def implied_map(
    span_bp: FloatArray, length_cm: FloatArray, chromosome_cm: float
) -> Callable[[FloatArray], FloatArray]:
    """From bases to cM, by the map under which these segments have the lengths that they do.

    It is linear between knots, and near the mean rate wherever segments say little.
    """
    every = slice(None, None, len(length_cm) // _MOST_SEGMENTS + 1)
    low, high = span_bp.min(), span_bp.max() + 1
    knots, (first, last), lengths = (
        np.linspace(low, high, _KNOTS + 1),
        span_bp[every].T,
        length_cm[every],
    )
    covered = np.clip(
        np.minimum(last[:, None], knots[1:]) - np.maximum(first[:, None], knots[:-1]), 0, None
    )
    covered /= knots[1] - knots[0]
    mean = lengths.sum() / max(covered.sum(), 1e-9)
    excess = np.linalg.solve(
        covered.T @ covered + 1e-2 * np.eye(_KNOTS),
        covered.T @ (lengths - mean * covered.sum(axis=1)),
    )
    steps, unseen = np.maximum(mean + excess, 0), ~covered.any(axis=0)
    # Bases that no segment spans, as at a centromere, get no more than the cM left over.
    steps[unseen] *= np.clip((chromosome_cm - steps[~unseen].sum()) / (steps @ unseen + 1e-9), 0, 1)
    cm = np.cumulative_sum(steps, include_initial=True)
    # Whatever the segments leave uncovered lies before the first, as far as its bases allow.
    rate, spare = mean / (knots[1] - knots[0]), chromosome_cm - cm[-1]
    cm = cm + min(max(spare, 0), low * rate) if spare >= 0 else cm * chromosome_cm / cm[-1]
    bp = [knots[0] - cm[0] / rate - 1, *knots, knots[-1] + (chromosome_cm - cm[-1]) / rate + 1]
    return lambda x: np.interp(x, bp, [0, *cm, chromosome_cm])


def overlapping(
    starts: FloatArray, stops: FloatArray, lows: FloatArray, highs: FloatArray
) -> BoolArray:
    """Which of the intervals starts..stops meet any of the intervals lows..highs."""
    return np.sort(lows).searchsorted(stops) > np.sort(highs).searchsorted(starts, side="right")


def unmasked(lengths_cm: FloatArray, masks: FloatArray) -> tuple[Genome, IntArray]:
    """The stretches between masks [mask, (chromosome, from, to)], and each one's chromosome."""
    stretches, masked = [], set(masks[:, 0].astype(int).tolist())
    for i, length in enumerate(lengths_cm.tolist()):
        begin, is_end = 0.0, 1
        for _, low, high in sorted(masks[masks[:, 0] == i].tolist()) if i in masked else ():
            stretches.append((min(low, length) - begin, is_end, i))
            begin, is_end = max(begin, high), 0
        stretches.append((length - begin, is_end + 1, i))
    lengths, ends, owners = np.array([x for x in stretches if x[0] > 0], float).reshape(-1, 3).T
    return Genome(lengths, ends), owners.astype(int)
