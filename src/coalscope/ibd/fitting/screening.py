"""Samples that the model does not explain: unsearched, misplaced, or closely related."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.ibd.fitting.geography import Geography

_MOST_PARTNERS = 3000  # who stand for all the samples


@dataclass(frozen=True)
class Shared:
    """Some of a stats file's samples, and some of the segments among them."""

    geography: Geography
    samples: IntArray  # rows of the sample table
    ends: IntArray  # [segment, 2], as indices into `samples`
    link: IntArray
    row: IntArray
    length_cm: FloatArray
    chromosome: IntArray
    start_cm: FloatArray

    def where(self, keep: BoolArray) -> Self:
        if keep.all():
            return self
        columns = "ends", "link", "row", "length_cm", "chromosome", "start_cm"
        return replace(self, **{x: getattr(self, x).compress(keep, axis=0) for x in columns})

    def touching(self, is_chosen: BoolArray) -> BoolArray:
        """Which segments have a chosen sample at either end."""
        return is_chosen[self.ends[:, 0]] | is_chosen[self.ends[:, 1]]

    @cached_property
    def pairs(self) -> FloatArray:
        """The number of pairs of samples in each row of distance."""
        return self.geography.pairs.sum(axis=0)

    @cached_property
    def by_row(self) -> IntArray:
        return np.bincount(self.row, None, len(self.pairs))

    @cached_property
    def by_sample(self) -> IntArray:
        return np.bincount(self.ends.ravel(), None, len(self.samples))

    @cached_property
    def sharing(self) -> FloatArray:
        """Segments per pair, smoothed over neighbouring rows until each rests on 200 pairs."""
        pool = np.unique((np.cumsum(self.pairs) - self.pairs / 2) // 200, return_inverse=True)[1]
        return (np.bincount(pool, self.by_row) / np.maximum(np.bincount(pool, self.pairs), 1))[pool]


def uncalled_samples(shared: Shared) -> IntArray:
    """Samples without a segment, where so many were expected that at most 1 in 50 is chance."""
    count, rng = len(shared.samples), np.random.default_rng(0)
    silent = np.flatnonzero(shared.by_sample == 0)
    if not len(silent) or 2 * len(shared.ends) < 3 * count:
        return silent[:0]
    partners, typical = rng.permutation(count)[:_MOST_PARTNERS], rng.permutation(count)[:300]

    def expected(sample: int) -> float:
        rows = _rows_with_others(shared.geography, sample, partners)
        return (count - 1) * shared.sharing[rows].mean()

    own, usual = (np.array([expected(sample) for sample in x]) for x in (silent, typical))
    order = np.argsort(-own)
    # Segments come in clusters, so having none is likelier than Poisson's exp(-mean).
    chance = [np.exp(-0.6 * np.append(usual[usual >= x], x)).sum() for x in own[order]]
    is_sure = np.multiply(chance, count / len(typical)) <= 0.02 * np.arange(1, len(own) + 1)
    return np.sort(silent[order[: np.flatnonzero(is_sure).max(initial=-1) + 1]])


def _rows_with_others(geography: Geography, sample: int, partners: IntArray) -> IntArray:
    others = partners[partners != sample]
    return geography.locate(np.column_stack([np.full(len(others), sample), others]))[1]


def misplaced_samples(shared: Shared) -> IntArray:
    """Samples who share mostly with distant ones, and far more than that distance allows."""
    from scipy.special import pdtrc

    geography, ends, row = shared.geography, shared.ends, shared.row
    count, total, segments = len(shared.samples), shared.by_sample, shared.by_row
    nearer = np.cumsum(segments) - segments
    far = np.bincount(ends.compress((nearer > 0.75 * len(row))[row], axis=0).ravel(), None, count)
    is_suspect = (total >= 10) & (far > 0.75 * total)
    if not len(suspects := np.flatnonzero(is_suspect)):
        return suspects
    # Sharing cannot rise with distance, so the suspects' own rows do not vouch for them.
    pool = np.unique(nearer // max(len(row) / 500, 30), return_inverse=True)[1]
    sharing = np.maximum(np.bincount(pool, segments), 30) / np.bincount(pool, shared.pairs)
    most = np.minimum.accumulate(sharing)[pool]
    theirs = shared.touching(is_suspect)
    # Far beyond the distances that anyone else shares over, it must have fallen further.
    reach = 2 * geography.distances_km[row.max(initial=0, where=~theirs)]
    most = most * np.minimum(1, (reach + 1e-9) / (geography.distances_km + 1e-9))
    ends, row = ends[theirs], row[theirs]
    partners = np.random.default_rng(0).permutation(count)[:_MOST_PARTNERS]

    def chance(sample: int) -> float:
        own = row[(ends == sample).any(axis=1)]
        rows, nearest = _rows_with_others(geography, sample, partners), np.quantile(own, 0.25)
        due = (count - 1) * np.mean(most[rows] * (rows >= nearest))
        return pdtrc(np.count_nonzero(own >= nearest) - 1, 3 * due)

    return suspects[[chance(x) * count < 1e-4 for x in suspects.tolist()]]


def separate_batches(shared: Shared) -> IntArray:
    """One sample from each of two groups that share nothing, where 100 segments are expected."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends, count, rng = shared.ends, len(shared.samples), np.random.default_rng(0)
    graph = coo_array((np.ones(len(ends), bool), tuple(ends.T)), shape=(count, count))
    group = connected_components(graph, directed=False)[1]
    segments = np.bincount(group, shared.by_sample) / 2
    largest = np.argsort(-segments)[:2]
    if len(largest) < 2 or segments[largest[1]] < 30:
        return ends[0, :0]
    members = [np.flatnonzero(group == x) for x in largest]
    drawn = np.column_stack([rng.choice(x, _MOST_PARTNERS) for x in members])
    across = shared.geography.locate(drawn)[1]
    sharing = shared.by_row[across] / shared.pairs[across]
    due = sharing.mean() * len(members[0]) * len(members[1])
    return np.array([x[0] for x in members if due > 100], int)


def _pair_keys(ends: IntArray, samples: int) -> IntArray:
    """One number for each pair of samples, the same in either order."""
    keys = np.minimum(*ends.T) * np.int64(samples)
    keys += np.maximum(*ends.T)
    return keys


def relatives(shared: Shared, pair_cm: float) -> tuple[IntArray, BoolArray]:
    """Pairs [pair, 2] who are close kin, or share far more than others at their distance, and
    which segments are theirs.

    `pair_cm` is the genome's length, times the pairs of genomes in a pair of samples.
    """
    from scipy.special import pdtrc

    keys = _pair_keys(shared.ends, len(shared.samples))
    keys = keys[order := np.argsort(keys)]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    segments = np.diff(firsts, append=len(keys))
    firsts, segments = firsts[segments >= 4], segments[segments >= 4]
    pair_of = np.arange(len(firsts)).repeat(segments)
    rows = order[np.arange(len(pair_of)) + (firsts + segments - np.cumsum(segments))[pair_of]]
    total_cm = np.bincount(pair_of, shared.length_cm[rows])
    pairs = np.column_stack(np.divmod(keys[firsts], len(shared.samples)))
    row = shared.geography.locate(pairs)[1]
    usual, nearer = shared.sharing[row], np.cumsum(shared.sharing * shared.pairs)
    # Sharing varies from place to place, so a surprise must be one even at three times the mean.
    is_surprise = pdtrc(segments - 1, 3 * usual) * shared.pairs.sum() < 0.01
    is_far = nearer[row] > 0.8 * nearer[-1]
    # Sharing halves with each degree of kinship. In a small population all share much.
    degree = np.round(np.log2(pair_cm / total_cm)) - 1
    stands_out = total_cm > np.maximum(200, 6 * usual * shared.length_cm.mean())
    found = (is_surprise & is_far) | (stands_out & (degree <= 1))
    # The landscape itself makes kin. Those through one grandparent, the fourth degree, are 2 to 4
    # times as many as those through one parent, the second, and the third holds the tails of both.
    # Only a clear excess goes, beginning with the pairs who share most.
    due = np.count_nonzero(degree == 4) / 3
    for kin in (2, 3):
        left = np.flatnonzero(stands_out & (degree == kin) & ~found)
        if len(left) > due + 2.5 * np.sqrt(due):
            found[left[np.argsort(total_cm[left])[int(due) :]]] = True
    theirs = np.zeros(len(keys), bool)
    theirs[rows] = found[pair_of]
    return pairs[found], theirs
