"""What real calls hold that the model does not: unsearched parts, pile-ups and close relatives."""

from dataclasses import dataclass

import numpy as np

from coalscope.arrays import BoolArray, FloatArray, IntArray
from coalscope.ibd.geography import Geography

_SURELY_SEEN = 20  # where this many segments are expected on a chromosome, none is no accident
_STEP_CM = 0.5


def uncalled_chromosomes(chromosome: IntArray, room_cm: FloatArray) -> BoolArray:
    """`room_cm` is how much of each chromosome a segment could start in."""
    unseen = np.bincount(chromosome, None, len(room_cm)) == 0
    return unseen & (len(chromosome) * room_cm > _SURELY_SEEN * room_cm.sum())


def sharing_by_row(geography: Geography, row: IntArray) -> FloatArray:
    """Segments per pair, smoothed over neighbouring rows until each value rests on 200 pairs."""
    pairs = geography.pairs.sum(axis=0)
    pool = ((np.cumsum(pairs) - pairs / 2) // 200).astype(int)
    segments = np.bincount(pool, np.bincount(row, None, len(pairs)))
    return (segments / np.maximum(np.bincount(pool, pairs), 1))[pool]


def uncalled_samples(geography: Geography, ends: IntArray, sharing: FloatArray) -> IntArray:
    """Samples without a segment, where so many were expected that at most 1 in 50 is chance."""
    count, rng = len(geography.place_of), np.random.default_rng(0)
    silent = np.flatnonzero(np.bincount(ends.ravel(), None, count) == 0)
    if not len(silent) or 2 * len(ends) < 3 * count:
        return silent[:0]
    partners, typical = rng.permutation(count)[:3000], rng.permutation(count)[:300]

    def expected(sample: int) -> float:
        others = partners[partners != sample]
        rows = geography.locate(np.column_stack([np.full(len(others), sample), others]))[1]
        return (count - 1) * sharing[rows].mean()

    own, usual = (np.array([expected(sample) for sample in x]) for x in (silent, typical))
    order = np.argsort(-own)
    # Segments come in clusters, so having none is likelier than Poisson's exp(-mean).
    chance = [np.exp(-0.6 * np.append(usual[usual >= x], x)).sum() for x in own[order]]
    is_sure = np.multiply(chance, count / len(typical)) <= 0.02 * np.arange(1, len(own) + 1)
    return np.sort(silent[order[: np.flatnonzero(is_sure).max(initial=-1) + 1]])


@dataclass(frozen=True)
class Placed:
    """Segments along the genome."""

    ends: IntArray
    chromosome: IntArray
    start_cm: FloatArray
    length_cm: FloatArray
    distance_km: FloatArray


def pile_ups(segments: Placed, lengths_cm: FloatArray, masks: FloatArray) -> FloatArray:
    """Masks [mask, (chromosome, from, to)] over regions with far more segments than the rest.

    False segments ignore distance, so a pile-up too small to see among all segments can still
    dominate the farthest tenth, and through them sigma. Both are examined.
    """
    if np.isnan(segments.start_cm).any():
        return _crowded_chromosomes(segments.chromosome, lengths_cm)
    offsets = np.cumulative_sum(
        np.ceil(lengths_cm / _STEP_CM).astype(int) + 1, include_initial=True
    )

    def cell(chromosome: IntArray, cm: FloatArray) -> IntArray:
        return offsets[chromosome] + (np.clip(cm, 0, lengths_cm[chromosome]) / _STEP_CM).astype(int)

    def coverage(first: IntArray, last: IntArray, weights: FloatArray | None = None) -> FloatArray:
        steps = np.bincount(first, weights, offsets[-1] + 1) - np.bincount(
            last + 1, weights, offsets[-1] + 1
        )
        return np.cumsum(steps)[:-1].astype(float)

    first, last = (
        cell(segments.chromosome, x)
        for x in (segments.start_cm, segments.start_cm + segments.length_cm)
    )
    owners = masks[:, 0].astype(int)
    is_open = coverage(cell(owners, masks[:, 1]), cell(owners, masks[:, 2])) == 0
    is_open &= np.repeat(lengths_cm > 2 * np.median(segments.length_cm), np.diff(offsets))
    far = np.flatnonzero(segments.distance_km > np.quantile(segments.distance_km, 0.9))
    piled = np.zeros(offsets[-1], bool)
    for track, factor in (
        (coverage(first, last), 4.0),
        (coverage(first[far], last[far], _independence(segments.ends[far], first[far])), 2.5),
    ):
        usual = np.median(track[is_open]) if is_open.any() else np.inf
        noise = np.sqrt(usual + 1)
        raised = track > max(1.5 * usual, usual + 3 * noise)
        run = np.cumsum(~raised)
        piled |= raised & np.isin(run, run[track > max(factor * usual, usual + 8 * noise)])
    piled[offsets[1:] - 1] = False  # the spare cell keeps two chromosomes' runs apart
    begins, stops = np.flatnonzero(np.diff(piled, prepend=False, append=False)).reshape(-1, 2).T
    owners = offsets.searchsorted(begins, side="right") - 1
    return np.column_stack(
        [owners, (begins - offsets[owners]) * _STEP_CM, (stops - offsets[owners]) * _STEP_CM]
    )


def _independence(ends: IntArray, cell: IntArray) -> FloatArray:
    """Weights under which a haplotype with many carriers counts little more than once."""
    keys = ends + (ends.max(initial=0) + 1) * (cell[:, None] // 20).astype(np.int64)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return 1 / counts[inverse].max(axis=1, initial=1)


def _crowded_chromosomes(chromosome: IntArray, lengths_cm: FloatArray) -> FloatArray:
    counts = np.bincount(chromosome, None, len(lengths_cm))
    long = lengths_cm >= np.median(lengths_cm)
    usual = np.median(counts[long] / lengths_cm[long]) * lengths_cm
    crowded = np.flatnonzero((counts > 2 * usual + 10 * np.sqrt(usual + 1)) & (len(counts) > 2))
    return np.column_stack([crowded, 0 * crowded, lengths_cm[crowded]])


def relatives(
    geography: Geography, ends: IntArray, length_cm: FloatArray, sharing: FloatArray, pair_cm: float
) -> IntArray:
    """Pairs [pair, 2] who are close kin, or share far more than others at their distance.

    `pair_cm` is the genome's length, times the pairs of genomes in a pair of samples.
    """
    from scipy.special import pdtrc

    count = np.int64(len(geography.place_of))
    keys = ends.min(axis=1) * count + ends.max(axis=1)
    order = np.argsort(keys)
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    segments = np.diff(firsts, append=len(keys))
    many = segments >= 4
    total_cm = np.add.reduceat(length_cm[order], firsts)[many]
    pairs = np.column_stack(np.divmod(keys[order[firsts[many]]], count))
    row = geography.locate(pairs)[1]
    usual, nearer = sharing[row], np.cumsum(sharing * geography.pairs.sum(axis=0))
    # Sharing varies from place to place, so a surprise must be one even at three times the mean.
    is_surprise = pdtrc(segments[many] - 1, 3 * usual) * geography.pairs.sum() < 0.01
    is_far = nearer[row] > 0.8 * nearer[-1]
    # Sharing halves with each degree of kinship. In a small population all share much.
    degree = np.round(np.log2(pair_cm / total_cm)) - 1
    stands_out = total_cm > np.maximum(200, 6 * usual * length_cm.mean())
    found = (is_surprise & is_far) | (stands_out & (degree <= 1))
    # The model expects some kin among neighbours: of each degree, a third as many as of the next.
    # Only a clear excess goes, beginning with the pairs who share most.
    for kin in (2, 3):
        due = np.count_nonzero(degree == kin + 1) / 3
        left = np.flatnonzero(stands_out & (degree == kin) & ~found)
        if len(left) > due + 2.5 * np.sqrt(due):
            found[left[np.argsort(total_cm[left])[int(due) :]]] = True
    return pairs[found]
