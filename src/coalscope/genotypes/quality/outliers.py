"""Single samples that do not belong: outgroups, migrants, mislabelled, damaged or contaminated.

In one population everyone has the same expected distance from the others, and the same expected
number of private alleles. Neither depends on a person's inbreeding, nor on alleles lost at random
for want of reads.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.genotypes.quality.dosages import (
    FALSE_ALARMS,
    MISSING,
    Dosages,
    Sums,
    frequency,
    is_clear,
)

_TOLERANCE = 1.1  # a smaller ratio of distances or of heterozygotes is left alone
_FEWEST_OPPOSITE = 0.7  # as with 30% more missing calls than usual
_OUTGROUP = 1.5  # a ratio of distances that only changes the wording
# Shares of ancestry from another population, halfway on a log scale between 1/4, 1/2 and 1.
_HALF, _ALL = 2**-1.5, 2**-0.5


def standing_out(totals: FloatArray, tests: int) -> BoolArray:
    """The samples far above the rest, given the spread that pedigree and ancestry cause.

    The spread is measured from the median to the upper quartile, so up to a quarter of the samples
    may be outliers.
    """
    middle, upper = np.median(totals), np.sort(totals)[3 * (len(totals) - 1) // 4]
    normal = NormalDist()
    spread = (upper - middle) / normal.inv_cdf(0.75)
    return totals > middle - normal.inv_cdf(FALSE_ALARMS / tests) * spread


def _clear_outliers(by_block: FloatArray, matters: BoolArray, tests: int, of: Dosages) -> list[int]:
    """Among those whose excess `matters`, the samples that stand out all along the genome."""
    if not matters.any():
        return []
    is_far = standing_out(totals := by_block.sum(axis=0), tests)
    usual = by_block[:, ~is_far].mean(axis=1)
    usual += (np.median(totals) - usual.sum()).clip(0) / len(usual)
    candidates = np.flatnonzero(is_far & matters).tolist()
    return [i for i in candidates if is_clear(by_block[:, i] - usual, tests, of.block_chromosomes)]


def with_too_few_homozygotes(dosages: Dosages) -> dict[str, str]:
    """Samples that are far less often than usual the opposite homozygote of another."""
    none, one, two = dosages.pooled
    opposite = np.einsum("i,ij", two, dosages.calls == 0)
    opposite += np.einsum("i,ij", none, dosages.calls == 2)
    ratio = opposite / max(np.median(opposite), 1)
    # An outbred sample among inbred ones has few too, and is sound.
    total = (none + one + two).clip(1)
    outbred = (two * (none + one / 2) ** 2 + none * (two + one / 2) ** 2) / total
    is_odd = standing_out(-ratio, len(ratio))
    is_odd &= opposite < _FEWEST_OPPOSITE * outbred.sum() / len(ratio)
    # Missing calls may vary so much that none stands out. A batch of over a quarter is kept.
    called = (dosages.calls != MISSING).sum(axis=0)
    is_low = (ratio < _FEWEST_OPPOSITE) & (is_odd | (called < 0.9 * np.quantile(called, 0.25)))
    why = "it has {:.0%} of the usual homozygous calls, so it would seem to share with everyone"
    return {dosages.samples[i]: why.format(ratio[i]) for i in np.flatnonzero(is_low)}


class _Rate(NamedTuple):
    """Something counted in each sample of a population, for each of its calls."""

    by_block: FloatArray  # [block, sample]: as though everyone had the usual number of calls
    ratio: FloatArray  # [sample]: to the median
    raw_ratio: FloatArray  # the same, with no allowance for its missing calls

    @classmethod
    def of(cls, counts: FloatArray, calls: FloatArray) -> "_Rate":
        scaled = counts / calls.sum(axis=0).clip(1) * np.median(calls.sum(axis=0))
        usual = max(np.median(scaled.sum(axis=0)), 1)
        return cls(scaled, scaled.sum(axis=0) / usual, counts.sum(axis=0) / usual)

    def excess(self, i: int) -> float:
        return float(self.by_block[:, i].sum() - np.median(self.by_block.sum(axis=0)))

    def outliers(self, least: FloatArray | float, of: Dosages) -> list[int]:
        """The samples with an excess, both as a rate and as a count.

        Filters on quality remove homozygotes first, which raises the rate in a sample with few
        calls.
        """
        matters = np.minimum(self.ratio, self.raw_ratio) > least
        return _clear_outliers(self.by_block, matters, len(of.samples), of)


class _Profile(NamedTuple):
    heterozygotes: _Rate
    distance: _Rate
    private: _Rate
    outbreeding: FloatArray  # [sample]: 1 - F, or its heterozygotes over its distance
    usual: float  # the median of that

    @classmethod
    def of(cls, sums: Sums) -> "_Profile":
        outbreeding = sums.heterozygotes.sum(axis=0) / sums.distance.sum(axis=0).clip(1)
        mixed, distance, private = (_Rate.of(x, sums.calls) for x in sums[1:])
        return cls(mixed, distance, private, outbreeding, float(np.median(outbreeding)))

    def is_foreign(self) -> BoolArray:
        """Whether both of a sample's genomes are distant from the population, as in an outgroup.

        If its extra distance came only from false heterozygotes, those would have risen twice as
        much.
        """
        return self.outbreeding * self.distance.ratio - self.usual < 1.5 * (self.distance.ratio - 1)

    def is_overmixed(self) -> BoolArray:
        """Whether a sample's two genomes differ more from each other than from other people's.

        At low depth its distance from the others is too small, by their apparent F.
        """
        return self.outbreeding * min(self.usual, 1) > _TOLERANCE

    def least_private(self) -> FloatArray:
        """The ratio of private alleles that matters: it adds 2% to those of the population.

        A half sibling hides a quarter of one's private alleles, so a pedigree alone gives 4/3.
        Twice the usual number always matters, since there may be many such samples. Where most
        samples have lost heterozygotes for want of reads, a deep one has more in proportion.
        """
        gained = (self.outbreeding * self.distance.ratio).clip(0, self.distance.ratio)
        deeper = (gained / max(self.usual, 0.5)).clip(1, 2)
        return np.clip(1 + 0.02 * len(gained), 4 / 3, 2) * deeper

    def reason(self, i: int, population: str) -> str:
        distance, private = self.distance.ratio[i], self.private.ratio[i]
        if self.is_foreign()[i] and distance > _TOLERANCE:
            kind = "an outgroup" if distance > _OUTGROUP else "a migrant"
            return f"{kind}: {distance:.2f} times the usual distance from the rest of {population}"
        # Each false singleton is one more heterozygote, and half a private allele.
        if (
            not self.is_overmixed()[i]
            or 2 * self.private.excess(i) > self.heterozygotes.excess(i) / 2
        ):
            return (
                f"damaged, or of other ancestry: {private:.1f} times the usual number of "
                f"singletons in {population}"
            )
        mixed = self.heterozygotes.ratio[i]
        return f"contaminated, or a hybrid: {mixed:.2f} times as heterozygous as {population}"


def strangers(dosages: Dosages) -> dict[str, str]:
    """Samples that are too distant from their population, too heterozygous, or in another."""
    found = dict[str, str]()
    for a, name, own in dosages.populations():
        profile = _Profile.of(dosages.block_sums[a])
        if_foreign = np.where(profile.is_foreign(), _TOLERANCE, np.inf)
        if_overmixed = np.where(profile.is_overmixed(), _TOLERANCE, np.inf)
        distant = profile.distance.outliers(if_foreign, dosages)
        mixed = profile.heterozygotes.outliers(if_overmixed, dosages)
        found |= {dosages.samples[own][i]: profile.reason(i, name) for i in (*distant, *mixed)}
    return found | dict(_misplaced(dosages))


def with_too_many_singletons(dosages: Dosages) -> dict[str, str]:
    """Samples with an excess of private alleles. Leave out close kin first: they hide theirs."""
    found = {}
    for a, name, own in dosages.populations():
        profile = _Profile.of(dosages.block_sums[a])
        for i in profile.private.outliers(profile.least_private(), dosages):
            found[dosages.samples[own][i]] = profile.reason(i, name)
    return found


def _misplaced(dosages: Dosages) -> Iterator[tuple[str, str]]:
    """Samples with much of their ancestry from another of the named populations."""
    names = list(dosages.members)
    if len(names) < 2 or len((common := dosages.common).blocks) < 2:
        return
    tests = len(dosages.samples) * (len(names) - 1)
    for a, name, own in dosages.populations():
        by_block, gaps = _towards_others(common, a, own)
        best: dict[int, tuple[float, int, float]] = {}
        for k in np.flatnonzero(gaps > 0).tolist():
            totals = by_block[:, k].sum(axis=0)
            share = (totals - np.median(totals)) / (gaps[k] - min(np.median(totals), 0))
            for i in _clear_outliers(by_block[:, k], share > _HALF, tests, common):
                nearer = 2 * totals[i] - gaps[k]  # by how much, in squared distance
                best[i] = max(best.get(i, (-np.inf, 0, 0)), (nearer, k, share[i]))
        for i, (_, k, ancestry) in best.items():
            if _could_come_from(dosages, own.start + i, a, k):
                kind = "mislabelled, or a migrant" if ancestry > _ALL else "a migrant's child"
                why = f"{min(ancestry, 1):.0%} of its ancestry is from {names[k]}, not {name}"
                yield dosages.samples[own][i], f"{kind}: {why}"


def _towards_others(common: Dosages, a: int, own: slice) -> tuple[FloatArray, FloatArray]:
    """[block, population k, member]: (x - p_a)(p_k - p_a), summed over sites; and f2(a, k), which
    is what that sum would be for a member of k.
    """
    people = common.counts.sum(axis=1)
    p = np.array([frequency(x) for x in common.counts])
    squares = common.counts[:, 1] / 4 + common.counts[:, 2] - people * p**2
    noise = squares / (people * (people - 1)).clip(1)
    is_known = (people >= 2) & (people[a] >= 2)
    steps = ((p - p[a]) * is_known).astype(np.float32)
    gaps = (steps**2 - (noise + noise[a]) * is_known).sum(axis=1)
    by_block = np.array([steps[:, i:j] @ common.centred[a][i:j] / 2 for i, j in common.blocks])
    called = common.block_sums[a].calls.sum(axis=0)
    return by_block * (people[a] >= 2).sum() / called.clip(1), gaps


def _could_come_from(dosages: Dosages, sample: int, a: int, k: int) -> bool:
    """Whether a sample is no further from population k than a member of either would be."""
    people = dosages.counts[[a, k]].sum(axis=1).min(axis=0)
    sites = (dosages.calls[:, sample] != MISSING) & (people > 0)
    home, other = (frequency(dosages.counts[x][:, sites]) for x in (a, k))
    own, *usual = (
        (x + other - 2 * x * other).sum() for x in (dosages.calls[sites, sample] / 2, home, other)
    )
    return bool(own < _OUTGROUP * max(usual))
