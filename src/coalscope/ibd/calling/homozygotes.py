"""Bits that mark the homozygotes, a stretch of chromosome at a time. It loads numba."""

import itertools as it
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome.maps import ChromosomeMap
from coalscope.genotypes.sites import Sites
from coalscope.ibd.calling import _kernels
from coalscope.ibd.calling._kernels import WORD

# Of pairs, as at a minor allele frequency of 5%. At rarer alleles most mismatches are errors.
_LEAST_MISMATCH = 0.0045
_GAP_SPACINGS, _NARROWEST_GAP_CM = 12, 1.0  # at random, one spacing in 160,000 is so wide
_TASK_SAMPLES = 256
_POOREST = 0.1  # of the samples; the others are thinned to the middle of these
_ALIKE = 1.02  # a ratio between numbers of calls that is too small to matter
_DIGITS = 6  # binary, of the chance to lose a call


@dataclass(frozen=True)
class Homozygotes:
    """The usable sites of a chromosome, or of a stretch of one."""

    chromosome: str
    positions_bp: IntArray
    positions_cm: FloatArray
    bits: IntArray  # uint64 [word, (homozygous for 0, for 1, called), sample]

    @cached_property
    def cm(self) -> FloatArray:
        """Each site's distance from the first, padded as the kernels expect."""
        return np.pad(self.positions_cm - self.positions_cm[0], 1, "edge")

    @property
    def word_cm(self) -> float:
        return float(WORD * self.cm[-1] / len(self.positions_cm))

    def runs(self, fewest: int, shortest_cm: float) -> IntArray:
        """Rows (sample, later sample, start, end), in that order."""
        count, cm = self.bits.shape[2], self.cm

        def among(first: int) -> IntArray:
            stop = min(first + _TASK_SAMPLES, count)
            return _kernels.long_runs(self.bits, cm, fewest, shortest_cm, first, stop)

        runs = np.concatenate(parallel.map(among, range(0, count, _TASK_SAMPLES), threads=True))
        return runs[np.argsort(runs[:, 0].astype(np.int64) * count + runs[:, 1], kind="stable")]

    def lengths(self, runs: IntArray) -> FloatArray:
        return (self.cm[runs[:, 3]] - self.cm[runs[:, 2]]).round(4)

    def levelled(self, rng: np.random.Generator) -> "Homozygotes":
        """With calls removed at random, until every sample has about as few as the poorest.

        Chance runs grow exponentially with a pair's missing calls, and the fit takes them as alike
        in all pairs. A sample loses only calls that a poor one lacks, since those are often at the
        same sites. It costs little, since the poorest pairs set the shortest length anyway.
        """
        counts = np.bitwise_count(called := self.bits[:, 2]).sum(axis=0, dtype=int)
        level, most = np.quantile(counts, [_POOREST / 2, _POOREST], method="higher")
        poorest, rich = np.flatnonzero(counts <= most), np.flatnonzero(counts > _ALIKE * level)
        if not len(rich):
            return self
        models = rng.choice(poorest, (len(called), len(rich)))
        spare = called[:, rich] & ~np.take_along_axis(called, models, axis=1)
        chances = (counts[rich] - level) / np.bitwise_count(spare).sum(axis=0).clip(1)
        bits = self.bits.copy()
        bits[:, :, rich] &= ~(spare & _random_bits(chances, len(called), rng))[:, None]
        return replace(self, bits=bits)

    def stretches(self, shortest_cm: float) -> Iterator["Homozygotes"]:
        """Cut the chromosome at wide gaps, across which every pair would seem to share."""
        spacings = np.diff(self.positions_cm)
        widest = max(_GAP_SPACINGS * self.word_cm / WORD, _NARROWEST_GAP_CM)
        cuts = [0, *(np.flatnonzero(spacings > widest) + 1).tolist(), len(self.positions_cm)]
        for first, stop in it.pairwise(cuts):
            if self.positions_cm[stop - 1] - self.positions_cm[first] >= shortest_cm:
                yield self if len(cuts) == 2 else self._between(first, stop)

    def _between(self, first: int, stop: int) -> "Homozygotes":
        (word, shift), (whole, rest) = divmod(first, WORD), divmod(stop - first, WORD)
        bits = self.bits[word : word + whole + (rest > 0)] >> np.uint64(shift)
        if shift:
            following = self.bits[word + 1 : word + 1 + len(bits)]
            bits[: len(following)] |= following << np.uint64(WORD - shift)
        bits[whole:] &= np.uint64(2**rest - 1)
        sites = slice(first, stop)
        return Homozygotes(
            self.chromosome, self.positions_bp[sites], self.positions_cm[sites], bits
        )


def _random_bits(chances: FloatArray, words: int, rng: np.random.Generator) -> IntArray:
    """[word, column], where each column's bits are set with its own chance."""
    digits = np.minimum(chances * 2**_DIGITS + 0.5, 2**_DIGITS - 1).astype(int)
    found = np.zeros((words, len(chances)), np.uint64)
    for digit in range(_DIGITS):
        half = rng.integers(2**64, size=found.shape, dtype=np.uint64)
        found = np.where(digits >> digit & 1, found | half, found & half)
    return found


def packed(
    chromosome: str, batches: Iterable[Sites], own_map: ChromosomeMap, dropped: Counter[str]
) -> Homozygotes | None:
    """One chromosome's usable sites, if it has any. The others are counted in `dropped`."""
    words, positions, count = list[IntArray](), list[IntArray](), 0
    for sites in batches:
        is_placed = ~np.isnan(own_map.morgans(sites.positions)) & ~own_map.in_gap(sites.positions)
        dropped["not on the map"] += int((~is_placed).sum())
        sites, used = sites.where(is_placed), count % WORD
        shape = (used + len(sites.positions)) // WORD + 1, 3, sites.alleles.shape[1] // 2
        bits, is_kept = np.zeros(shape, np.uint64), np.empty(len(sites.positions), bool)
        if used:  # go on with the last word
            bits[0], words[-1] = words[-1][-1], words[-1][:-1]
        _kernels.pack(sites.alleles, _LEAST_MISMATCH, used, bits, is_kept)
        kept = int(is_kept.sum())
        dropped["with too few homozygotes"] += len(is_kept) - kept
        words.append(bits[: -(-(used + kept) // WORD)].copy())
        positions.append(sites.positions[is_kept])
        count += kept
    if count < 2:
        return None
    bp = np.concatenate(positions)
    cm = 100 * own_map.morgans(bp)
    return Homozygotes(chromosome, bp.astype(np.int64), cm, np.concatenate(words))
