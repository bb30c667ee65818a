"""Where segments and masks lie in cM, with a map or without."""

import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.genome.masks import Intervals
from coalscope.ibd.data.segments import Calls, Reader
from coalscope.ibd.models.theory import Genome

log = logging.getLogger(__name__)

_KNOTS = 200
_MOST_SEGMENTS = 20_000  # for one chromosome's map
_MOST_LAID_OUT = 5000
_FEWEST_COMPARED = 50  # segments, before their lengths are held against the user's map
_OVERHANG_CM = 0.5


MapEnds = tuple[float, float, float]  # a chromosome's first and last base on the map, and its cM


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


def map_ends(reader: Reader) -> list[MapEnds]:
    """For each chromosome; none without a map."""
    if (found := reader.genetic_map) is None:
        return []
    maps = (found.named.get(key, found.unnamed) for key in reader.genome)
    return [
        (float(x.positions_bp[0]), float(x.positions_bp[-1]), x.length_cm) if x else (0.0, 0.0, 0.0)
        for x in maps
    ]


def locate(
    calls: Calls,
    genome: dict[str, float],
    masks: FloatArray,
    by_map: bool,
    ends: Sequence[MapEnds],
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Each segment's start in cM, the masks in cM, and the segments that meet them."""
    start_cm, masked = calls.start_cm.astype(np.float32), np.zeros(len(calls.length_cm), bool)
    has_bases, placed = ~np.isnan(calls.span_bp[:, 0]), []
    is_placed = (calls.chromosome >= 0) & (has_bases | (by_map & ~np.isnan(start_cm)))
    if len(masks) and not is_placed.all():
        remedy = "Segments placed in cM, as phasedibd's are, need --map as well."
        raise InputError("--mask needs segments with a chromosome, a start and an end.", remedy)
    spanned_cm, compared = np.zeros(len(genome)), np.zeros(3)
    for i, (rows, length) in enumerate(zip(calls.rows_by_chromosome(len(genome)), genome.values())):
        based, others = rows[has_bases[rows]], rows[~has_bases[rows]]
        span_bp, length_cm = calls.span_bp.take(based, axis=0), calls.length_cm[based]
        own = masks[slice(*masks[:, 0].searchsorted([i, i + 1]))].copy()
        if by_map and len(based):
            if ends:
                own = np.vstack([own, *_beyond_map(i, ends[i], length, span_bp, length_cm)])
            clear = ~overlapping(span_bp[:, 0] - 1, span_bp[:, 1], *own[:, 1:3].T)
            spanned_cm[i] = _end_to_end(span_bp[clear], length_cm[clear])
            compared += _on_both_maps(span_bp[clear], start_cm[based][clear], length_cm[clear])
        elif len(based):
            to_cm = implied_map(span_bp, length_cm, length)
            start_cm[based], own[:, 3:] = to_cm(span_bp[:, 0]), to_cm(own[:, 1:3])
            spanned_cm[i] = _end_to_end(span_bp, length_cm)
        elif not by_map:  # with nothing to place it by, a mask takes the whole chromosome
            own[:, 3:] = 0, length
        if len(others):  # the caller's map may not start at 0
            last = (start_cm[others] + calls.length_cm[others]).max()
            spanned_cm[i] = np.fmax(spanned_cm[i], last - start_cm[others].min())
            start_cm[others] -= max(last - length, 0)
        if len(own):
            masked[based] = overlapping(span_bp[:, 0] - 1, span_bp[:, 1], *own[:, 1:3].T)
            stops = start_cm[others] + calls.length_cm[others]
            masked[others] = overlapping(start_cm[others], stops, *own[:, 3:].T)
        placed.append(own)
    _check_map(*compared)
    _check_lengths(genome, spanned_cm)
    if beyond := [key for key, own in zip(genome, placed) if np.isinf(own).any()]:
        log.warning("Masked the segments that run past the map's ends, on %s.", listing(beyond, 6))
    return start_cm, np.vstack(placed)[:, [0, 3, 4]], masked


def _beyond_map(
    chromosome: int, ends: MapEnds, genome_cm: float, span_bp: FloatArray, length_cm: FloatArray
) -> Iterator[list[float]]:
    """Masks over what lies past either end of the map, if segments reach well into it.

    Cutting those segments short would hide the caller's own threshold of length.
    """
    (first, last, cm), per_base = ends, length_cm / (span_bp[:, 1] - span_bp[:, 0] + 1)
    if ((first - span_bp[:, 0]) * per_base).max() > _OVERHANG_CM:
        yield [chromosome, -np.inf, first - 1, 0, 0]
    if ((span_bp[:, 1] - last) * per_base).max() > _OVERHANG_CM:
        yield [chromosome, last, np.inf, cm, max(cm, genome_cm)]


def _end_to_end(span_bp: FloatArray, length_cm: FloatArray) -> float:
    """The most cM in segments that do not overlap, which their chromosome must hold."""
    rows = np.arange(0, len(length_cm), len(length_cm) // _MOST_LAID_OUT + 1)
    rows = rows[np.argsort(span_bp[rows, 1])]
    earlier = np.minimum(span_bp[rows, 1].searchsorted(span_bp[rows, 0]), np.arange(len(rows)))
    best = [0.0]  # among the first so many
    for count, cm in zip(earlier.tolist(), length_cm[rows].tolist()):
        best.append(max(best[-1], best[count] + cm))
    return best[-1]


def _on_both_maps(span_bp: FloatArray, start_cm: FloatArray, length_cm: FloatArray) -> FloatArray:
    """A number of segments, with their total cM by the caller's map and by the user's.

    The segments' starts, which are placed by the user's map, stand for it.
    """
    if len(start_cm) < _FEWEST_COMPARED:
        return np.zeros(3)
    rows = np.arange(0, len(start_cm), len(start_cm) // _MOST_SEGMENTS + 1)
    rows = rows[np.argsort(span_bp[rows, 0])]
    mapped = np.interp(span_bp[rows, 1], span_bp[rows, 0], start_cm[rows], right=np.nan)
    inside = rows[~np.isnan(mapped)]
    return np.array([len(inside), length_cm[inside].sum(), np.nansum(mapped - start_cm[rows])])


def _check_map(segments: float, called_cm: float, mapped_cm: float) -> None:
    if segments >= _FEWEST_COMPARED and not called_cm / 1.2 <= mapped_cm <= called_cm * 1.2:
        raise InputError(
            f"--map or --rate makes the segments {mapped_cm / called_cm:.2g} times as long as "
            "their own lengths in cM.",
            "Give the map or the rate that the caller used; or only --chromosomes, in its cM.",
        )


def _check_lengths(genome: dict[str, float], spanned_cm: FloatArray) -> None:
    """Published maps of one species differ by a few percent, and more on a small chromosome."""
    lengths = np.array(list(genome.values()))
    excess = np.maximum(spanned_cm - lengths - 1, 0)
    if excess.sum() > 0.08 * lengths.sum() or (excess > 0.3 * lengths).any():
        worst = int(np.argmax(excess / lengths))
        raise InputError(
            f"the segments on chromosome {list(genome)[worst]} span {spanned_cm[worst]:.0f} cM "
            f"or more, but its length is given as {lengths[worst]:.4g}.",
            "Give the chromosomes' lengths on the map that the caller used.",
        )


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
