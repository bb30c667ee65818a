"""Rows that are listed twice: in either order, or by chunks of genome that overlap.

Some repeats are real, since both haplotypes of a homozygous sample share the same stretch. With
inbreeding F, a share 2 F (1 - F) of the segments have two copies, which is never over a half, and
F^2 have four. So rows count as listed twice only where most have two copies, far more than on the
rest of the chromosome, and few have more than two.
"""

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.ibd.data.segments import Calls

_NEIGHBOURS = 20  # along the chromosome
_BY_CHANCE = 1e-7  # so small because one haplotype gives many neighbouring twins
_MOST_TRIED = 200_000  # rows, to see whether repeats are common enough to look for


def listed_twice(calls: Calls) -> BoolArray:
    """Mark the second copy of each row that is listed twice."""
    repeated, every = np.zeros(len(calls.ends), bool), len(calls.ends) // _MOST_TRIED + 1
    tried = np.sort(_keys(calls.where((calls.ends[:, 0] + calls.ends[:, 1]) % every == 0)))
    if np.count_nonzero(tried[1:] == tried[:-1]) <= 0.002 * len(tried):
        return repeated
    # Rows that name no chromosome are judged as one more.
    numbered = calls._replace(chromosome=calls.chromosome + 1)
    for rows in numbered.rows_by_chromosome(numbered.chromosome.max() + 1):
        if len(rows) >= 2 * _NEIGHBOURS:
            repeated[rows[_second_copies(calls.where(rows))]] = True
    return repeated


def _keys(calls: Calls) -> IntArray:
    """A number for each row, the same for its copies in either order of the samples."""
    first, second = calls.ends.astype(np.int64).T
    keys = first * second + (first + second << 40)
    for column in (calls.chromosome, calls.length_cm, calls.span_bp[:, 0], calls.start_cm):
        keys = (keys ^ keys >> 29) * 0x1E3779B97F4A7C15 + column.astype(float).view(np.int64)
    return keys


def _second_copies(calls: Calls) -> IntArray:
    """Mark the second copies on one chromosome."""
    keys = _keys(calls)
    order = np.argsort(keys, kind="stable")
    _, firsts, copies = np.unique(keys[order], return_index=True, return_counts=True)
    if len(copies) < _NEIGHBOURS or np.sum(copies >= 4) > 0.2 * np.sum(copies == 2):
        return order[:0]
    distinct, is_doubled = calls.where(order[firsts]), np.zeros(len(copies), bool)
    in_cm = np.column_stack([distinct.start_cm, distinct.start_cm + distinct.length_cm])
    # A chunk may list the segments that start in it, or those that end in it.
    for positions in np.nan_to_num(np.where(np.isnan(in_cm), distinct.span_bp, in_cm)).T:
        along = np.argsort(positions, kind="stable")
        is_doubled[along] |= _among_twins(distinct.ends[along], copies[along])
    is_doubled &= copies % 2 == 0
    rank = np.arange(len(keys)) - firsts.repeat(copies)
    return order[is_doubled.repeat(copies) & (rank % 2 == 1)]


def _among_twins(ends: IntArray, copies: IntArray) -> BoolArray:
    """Which of a chromosome's segments, in order, lie where most have two copies."""
    from scipy.special import bdtrc

    window = np.ones(_NEIGHBOURS)
    twins = np.convolve(copies == 2, window, "valid").astype(int)
    is_high = twins > _NEIGHBOURS / 2
    if len(elsewhere := copies[np.convolve(is_high, window) == 0]) >= _NEIGHBOURS:
        is_high &= bdtrc(twins - 1, _NEIGHBOURS, np.mean(elsewhere == 2)) < _BY_CHANCE
    for first, last in np.flatnonzero(np.diff(is_high, prepend=False, append=False)).reshape(-1, 2):
        # A haplotype with many carriers gives one homozygous sample a run of real twins.
        rows = slice(first, last + _NEIGHBOURS - 1)
        theirs = ends[rows][copies[rows] == 2]
        is_high[first:last] = np.bincount(theirs.ravel()).max() < len(theirs) / 3
    return np.convolve(is_high, window) > 0
