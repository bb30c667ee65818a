"""Where segments and masks lie in cM, with a map or without."""

from collections.abc import Callable

import numpy as np

from coalscope.arrays import BoolArray, FloatArray, IntArray
from coalscope.errors import InputError
from coalscope.genome import Intervals
from coalscope.ibd.reading import Calls, Reader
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
    knots = np.linspace(low, high, _KNOTS + 1)
    (first, last), lengths = span_bp[every].T, length_cm[every]
    covered = np.clip(last[:, None], knots[:-1], knots[1:])
    covered -= np.clip(first[:, None], knots[:-1], knots[1:])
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


def mask_table(reader: Reader, bed: Intervals | None) -> FloatArray:
    """[mask, (chromosome, from, to, from cM, to cM)]. Without a map the cM are not yet known."""
    if bed and not bed.bounds.keys() & reader.genome.keys():
        raise InputError("the mask names none of the chromosomes.", "Check its first column.")
    masks = [np.empty((0, 5))]
    for i, key in enumerate(reader.genome):
        if bed and (bases := bed.bounds.get(key)):
            cm = [reader.on_map(i, x) if reader.genetic_map else np.nan * x for x in bases]
            masks.append(np.column_stack([np.full(len(bases[0]), i), *bases, *cm]))
    return np.concatenate(masks)


def locate(
    calls: Calls, lengths_cm: FloatArray, masks: FloatArray, by_map: bool
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Each segment's start in cM, the masks in cM, and the segments that meet them."""
    start_cm, masked = calls.start_cm.astype(np.float32), np.zeros(len(calls.length_cm), bool)
    has_bases, placed = ~np.isnan(calls.span_bp[:, 0]), masks[:, [0, 3, 4]]
    is_placed = (calls.chromosome >= 0) & (has_bases | (by_map & ~np.isnan(start_cm)))
    if len(masks) and not is_placed.all():
        remedy = "Segments placed in cM, as phasedibd's are, need --map as well."
        raise InputError("--mask needs segments with a chromosome, a start and an end.", remedy)
    for i, (rows, length) in enumerate(zip(calls.rows_by_chromosome(len(lengths_cm)), lengths_cm)):
        based, others = rows[has_bases[rows]], rows[~has_bases[rows]]
        here = slice(*masks[:, 0].searchsorted([i, i + 1]))
        span_bp = calls.span_bp.take(based, axis=0)
        if not by_map and len(based):
            to_cm = implied_map(span_bp, calls.length_cm[based], length)
            start_cm[based] = to_cm(span_bp[:, 0])
            placed[here, 1:] = to_cm(masks[here, 1:3])
        elif not by_map:  # with nothing to place it by, a mask takes the whole chromosome
            placed[here, 1:] = 0, length
        if len(others):  # the caller's map may not start at 0
            start_cm[others] -= max((start_cm[others] + calls.length_cm[others]).max() - length, 0)
        if len(masks[here]):
            first, last = span_bp.T
            masked[based] = overlapping(first - 1, last, *masks[here, 1:3].T)
            stops = start_cm[others] + calls.length_cm[others]
            masked[others] = overlapping(start_cm[others], stops, *placed[here, 1:].T)
    return start_cm, placed, masked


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
