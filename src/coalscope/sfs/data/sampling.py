"""How counts of sites become a sample: its ploidy, its size, and the classes that it can use."""

import math

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genome import projection
from coalscope.genome.spectrum_files import LARGEST_SAMPLE
from coalscope.genotypes.counts import inbreeding
from coalscope.genotypes.quality.findings import FrequencyFilter


def rare_alleles(none: FloatArray, one: FloatArray, two: FloatArray) -> FloatArray:
    """Over the first axis: singletons; doubletons in two people; doubletons in one person; and as
    many of the last as random mating would give.
    """
    people, fewer = none + one + two, np.minimum(none, two)
    shared = (one == 2) & (fewer == 0)
    kinds = (one == 1) & (fewer == 0), shared, (one == 0) & (fewer == 1)
    return np.stack([*kinds, shared / np.maximum(2 * people - 2, 1)], axis=-1).sum(axis=0)


def recognise_calls(
    heterozygosity: FloatArray, rare: FloatArray, people: int, loci: int, *, is_alignment: bool
) -> str:
    """Whether a population's two alleles in one person are two genomes or one.

    Inbreeding turns singletons into doubletons. A mixture of populations lacks heterozygotes too,
    but keeps its singletons, so the loss of those decides.
    """
    within, between = heterozygosity.sum(axis=0)
    if not within and (is_alignment or not between):
        return "haploid"
    f = 1 - within / between if between else 0
    if f > 0.8 and (is_alignment or between * people >= 5):
        return "haploid" if is_alignment else "inbred"
    # The blocks of a few loci may share their genealogies: then each person is one observation.
    by_people, by_blocks = f * math.sqrt(people), inbreeding(*heterozygosity.T)[0] > 0
    is_clear = by_people > 3 or (by_blocks and (by_people > 1.5 or loci >= 10))
    singletons, shared, private, by_chance = rare
    seen = max(singletons, shared) + private
    lost = (private - by_chance) / seen if seen >= 20 else f / 2
    return "inbred" if is_clear and min(f, lost) > 0.05 else "outbred"


def best_size(called: IntArray, sites: IntArray) -> int:
    """The sample size that keeps most variable sites, or 0 if there are none.

    A smaller one can use more sites, but fewer of them still vary: by Watterson's sum.
    """
    if not len(called):
        return 0
    usable = np.bincount(np.minimum(called, LARGEST_SAMPLE), sites)[::-1].cumsum()[::-1][2:]
    return 2 + int(np.argmax(usable * np.cumsum(1 / np.arange(1, len(usable) + 1))))


def had_all_been_called(kept: FloatArray, called: IntArray, sites: IntArray) -> float:
    """How many sites would vary in the sample, if none had too few calls.

    `kept` is the spectrum of those with enough. It tells how much more often a base varies in the
    whole sample than in fewer genomes.
    """
    size = len(kept) + 1
    short = np.bincount(called[called < size], sites[called < size])
    alike, copies, factor = np.ones(size - 1), np.arange(1, size), 1.0
    for c, count in enumerate(short):
        if count and kept.any():
            factor += count / (kept @ (1 - alike - alike[::-1]))
        alike *= np.maximum(copies - c, 0) / (size - c) * (alike > 1e-20)  # c + 1 are all derived
    return float(factor * kept.sum())


def spoiled_classes(cut: FrequencyFilter | None, size: int, calls: str) -> BoolArray:
    """The classes 1..size-1 that have lost over 1% of their sites to a frequency filter.

    Under a neutral spectrum, class i loses the chance that the commonest allele removed has i
    copies or more in the sample.
    """
    if cut is None:
        return np.zeros(size - 1, bool)
    cohort = max(cut.genomes if calls == "outbred" else cut.people, size)
    removed = max(round(cut.frequency * cohort) - 1, 1)
    spoiled = projection.chances(cohort, removed, size)[0, ::-1].cumsum()[::-1][1:-1] > 0.01
    return spoiled | spoiled[::-1]
