"""Samples that the model does not explain: unsearched, misplaced, or closely related."""

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.ibd.geography import Geography

_MOST_PARTNERS = 3000  # who stand for all the samples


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
    partners, typical = rng.permutation(count)[:_MOST_PARTNERS], rng.permutation(count)[:300]

    def expected(sample: int) -> float:
        return (count - 1) * sharing[_rows_with_others(geography, sample, partners)].mean()

    own, usual = (np.array([expected(sample) for sample in x]) for x in (silent, typical))
    order = np.argsort(-own)
    # Segments come in clusters, so having none is likelier than Poisson's exp(-mean).
    chance = [np.exp(-0.6 * np.append(usual[usual >= x], x)).sum() for x in own[order]]
    is_sure = np.multiply(chance, count / len(typical)) <= 0.02 * np.arange(1, len(own) + 1)
    return np.sort(silent[order[: np.flatnonzero(is_sure).max(initial=-1) + 1]])


def _rows_with_others(geography: Geography, sample: int, partners: IntArray) -> IntArray:
    others = partners[partners != sample]
    return geography.locate(np.column_stack([np.full(len(others), sample), others]))[1]


def misplaced_samples(geography: Geography, ends: IntArray, row: IntArray) -> IntArray:
    """Samples who share mostly with distant ones, and far more than that distance allows."""
    from scipy.special import pdtrc

    count, pairs = len(geography.place_of), geography.pairs.sum(axis=0)
    segments = np.bincount(row, None, len(pairs))
    nearer = np.cumsum(segments) - segments
    total, far = (
        np.bincount(x.ravel(), None, count) for x in (ends, ends[nearer[row] > 0.75 * len(row)])
    )
    is_suspect = (total >= 10) & (far > 0.75 * total)
    # Sharing cannot rise with distance, so the suspects' own rows do not vouch for them.
    pool = np.unique(nearer // max(len(row) / 500, 30), return_inverse=True)[1]
    sharing = np.maximum(np.bincount(pool, segments), 30) / np.bincount(pool, pairs)
    most = np.minimum.accumulate(sharing)[pool]
    theirs = is_suspect[ends[:, 0]] | is_suspect[ends[:, 1]]
    # Far beyond the distances that anyone else shares over, it must have fallen further.
    reach = 2 * geography.distances_km[row[~theirs].max(initial=0)]
    most = most * np.minimum(1, (reach + 1e-9) / (geography.distances_km + 1e-9))
    ends, row = ends[theirs], row[theirs]
    partners = np.random.default_rng(0).permutation(count)[:_MOST_PARTNERS]

    def chance(sample: int) -> float:
        own = row[(ends == sample).any(axis=1)]
        rows, nearest = _rows_with_others(geography, sample, partners), np.quantile(own, 0.25)
        due = (count - 1) * np.mean(most[rows] * (rows >= nearest))
        return pdtrc(np.count_nonzero(own >= nearest) - 1, 3 * due)

    suspects = np.flatnonzero(is_suspect)
    return suspects[[chance(x) * count < 1e-4 for x in suspects.tolist()]]


def separate_batches(geography: Geography, ends: IntArray, row: IntArray) -> IntArray:
    """A sample from each of two groups with no segment between them, where a hundred are due."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, rng = len(geography.place_of), np.random.default_rng(0)
    graph = coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(count, count))
    group = connected_components(graph, directed=False)[1]
    segments = np.bincount(group[ends[:, 0]])
    largest = np.argsort(-segments)[:2]
    if len(largest) < 2 or segments[largest[1]] < 30:
        return ends[0, :0]
    members = [np.flatnonzero(group == x) for x in largest]
    across = geography.locate(np.column_stack([rng.choice(x, _MOST_PARTNERS) for x in members]))[1]
    pairs = geography.pairs.sum(axis=0)
    sharing = np.bincount(row, None, len(pairs))[across] / pairs[across]
    due = sharing.mean() * len(members[0]) * len(members[1])
    return np.array([x[0] for x in members if due > 100], int)


def pair_keys(ends: IntArray, samples: int) -> IntArray:
    """One number for each pair of samples, the same in either order."""
    return np.minimum(*ends.T) * np.int64(samples) + np.maximum(*ends.T)


def relatives(
    geography: Geography, ends: IntArray, length_cm: FloatArray, sharing: FloatArray, pair_cm: float
) -> IntArray:
    """Pairs [pair, 2] who are close kin, or share far more than others at their distance.

    `pair_cm` is the genome's length, times the pairs of genomes in a pair of samples.
    """
    from scipy.special import pdtrc

    count = len(geography.place_of)
    keys = pair_keys(ends, count)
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
    # The landscape itself makes kin. Those through one grandparent, the fourth degree, are 2 to 4
    # times as many as those through one parent, the second, and the third holds the tails of both.
    # Only a clear excess goes, beginning with the pairs who share most.
    due = np.count_nonzero(degree == 4) / 3
    for kin in (2, 3):
        left = np.flatnonzero(stands_out & (degree == kin) & ~found)
        if len(left) > due + 2.5 * np.sqrt(due):
            found[left[np.argsort(total_cm[left])[int(due) :]]] = True
    return pairs[found]
