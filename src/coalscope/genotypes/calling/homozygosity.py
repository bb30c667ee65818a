"""Tells inbreeding from missed alleles: only inbreeding is shared between close sites.

Let a person have inbreeding F, and let the calls miss a share e of the heterozygotes. Compared with
two haplotypes from different people, that person is heterozygous (1 - F)(1 - e) times as often at
one site, and (1 - F)(1 - e)^2 times as often at both of two close sites. Each person is taken
alone, since people differ in both F and depth.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genotypes.calling import _kernels
from coalscope.genotypes.calling.findings import LARGE_LACK, Homozygosity
from coalscope.genotypes.calling.jackknife import Measure
from coalscope.genotypes.counts import between_people, within_people
from coalscope.genotypes.quality.dosages import FEWEST_BLOCKS, Dosages

# Closer sites share their reads. Sites over a megabase apart may not share their inbreeding.
_GAPS_BP, _FARTHEST_BP = (1000, 10_000), 1_000_000
# In a person with less than this share of the expected heterozygotes, false ones would mislead.
_NEARLY_PURE = 0.15
_FEWEST_PAIRS = 1000
_ROUNDS = 30  # of the iteration for F, each of which at least halves its error


class Terms(NamedTuple):
    """Each is a sum over pairs of sites, [..., person]."""

    one: FloatArray  # the person is heterozygous at a site
    one_expected: FloatArray  # two haplotypes from different people differ there
    both: FloatArray  # the person is heterozygous at both sites
    # Two such haplotypes differ at both: a polynomial in 2 / (1 + F), which turns the covariance of
    # genotypes into that of haplotypes.
    constant: FloatArray
    linear: FloatArray
    quadratic: FloatArray

    def outbred(self, is_pure: BoolArray) -> FloatArray:
        """The people's mean 1 - F."""
        seen = self.one / self.one_expected
        found = np.ones((len(seen), 1))
        for _ in range(_ROUNDS):
            factor = 2 / (2 - found.clip(0, 1.5))
            expected = self.constant + factor * (self.linear + factor * self.quadratic)
            each = np.where(is_pure, seen, seen**2 * expected / self.both)
            found = each.mean(axis=1, keepdims=True)
        return found[:, 0]


class Parts(NamedTuple):
    """The two causes of a lack of heterozygotes, as pairs of sites measure them."""

    inbreeding: Measure
    missed: Measure


def apparent(dosages: Dosages, a: int) -> Measure:
    """F in population a, whatever its cause."""
    counts = dosages.counts[a].astype(float)
    sums = dosages.by_block(np.c_[within_people(*counts), between_people(*counts)])
    return Measure.of(lambda x: 1 - x[:, 0] / x[:, 1], sums)


def parts(dosages: Dosages, a: int, by_depth: float = 0.0) -> Parts | None:
    """Measure both causes, or None if pairs are too few.

    `by_depth` is the share that depth misses.
    """
    calls = np.ascontiguousarray(dosages.calls[:, slice(*dosages.starts[a : a + 2])])
    left, right = _pairs(dosages)
    if len(left) < _FEWEST_PAIRS or len(dosages.blocks) < FEWEST_BLOCKS:
        return None
    sums = np.zeros((len(dosages.blocks), calls.shape[1], len(Terms._fields)))
    for out, (first, last) in zip(sums, left.searchsorted(dosages.blocks)):
        _kernels.add_pairs(calls, left[first:last], right[first:last], out)
    sums = sums[:, (sums[..., 1] > 0).sum(axis=0) >= FEWEST_BLOCKS]  # those who have calls
    total = Terms(*sums.sum(axis=0).T)
    is_pure = total.one < _NEARLY_PURE * (1 - by_depth) * total.one_expected
    is_pure |= (sums[..., 2] > 0).sum(axis=0) < 2
    if is_pure.all():
        return None

    def terms(x: FloatArray) -> Terms:
        return Terms(*np.moveaxis(x, -1, 0))

    def missed(x: FloatArray) -> FloatArray:
        return 1 - (x[..., 0] / x[..., 1]).mean(axis=1) / terms(x).outbred(is_pure)

    inbreeding = Measure.of(lambda x: 1 - terms(x).outbred(is_pure), sums)
    return Parts(inbreeding, Measure.of(missed, sums))


def _pairs(dosages: Dosages) -> tuple[IntArray, IntArray]:
    """Each site, with the first that lies beyond each gap. The left sites are in order."""
    places = dosages.chromosomes + 1j * dosages.positions  # these sort by their real part first
    right = places.searchsorted(places[:, None] + 1j * np.array(_GAPS_BP))
    left, gap = np.nonzero(right < places.searchsorted(places + 1j * _FARTHEST_BP)[:, None])
    return left, right[left, gap]


def explained(dosages: Dosages, a: int, by_depth: float | None) -> Homozygosity:
    """Why population a lacks heterozygotes. `by_depth` is the share that its depths would miss.

    The depths are far more precise than the pairs, and are believed unless those contradict them.
    """
    lack, found = apparent(dosages, a), parts(dosages, a, by_depth or 0.0)
    if found is None:  # within a short locus, a missed haplotype does act as inbreeding
        return Homozygosity()
    if by_depth is not None and not found.missed.differs_from(by_depth):
        return Homozygosity(by_depth, may_be_inbred=lack.exceeds(by_depth))
    is_inbred, is_missed = found.inbreeding.exceeds(), found.missed.exceeds()
    if is_inbred and not is_missed:
        return Homozygosity()
    may_be_inbred = is_inbred or (not is_missed and lack.value > LARGE_LACK)
    missed = float(np.clip(found.missed.value, 0, 0.99))
    return Homozygosity(missed, found.missed.error, may_be_inbred)
