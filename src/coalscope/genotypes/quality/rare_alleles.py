"""A lack of rare alleles, after a filter on frequency or the choice of sites for a SNP array.

Under any history of sizes, alleles with one carrier are the most numerous kind. After a severe
bottleneck they are only just so, and in one stretch of genome they may by chance be few.
"""

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.genotypes.quality.dosages import (
    FEWEST_PEOPLE,
    Dosages,
    carriers,
    is_clear,
    minor_frequency,
)
from coalscope.genotypes.quality.findings import FrequencyFilter
from coalscope.genotypes.source import Source

_STATED_RECORDS = 3000
_FEWEST_STATED = 300
_ARRAY_GAP_BP = 2000  # sequencing finds sites closer than this, even after a severe bottleneck
# Singletons as a share of a commoner kind. The flattest spectrum that drift makes gives 0.87.
_SCARCE, _ABSENT = 0.6, 0.2


def has_many_singletons(dosages: Dosages) -> bool:
    """Whether these few sites are enough to rule a filter out."""
    counts = np.bincount(carriers(dosages.pooled), minlength=3)
    return bool(counts[1] > counts[2:].max() + 30)


def floor_in(dosages: Dosages) -> FrequencyFilter | None:
    """A cutoff on allele frequency among these samples, which affects any subset of them too."""
    return found if (found := in_calls(dosages)) and found.has_floor else None


def in_calls(dosages: Dosages, constant_records: int = 0) -> FrequencyFilter | None:
    """The filter that these samples' own calls show.

    An array lists its sites whether they vary or not, so it has many `constant_records`, though far
    fewer than a file of all sites has.
    """
    counts, people = dosages.pooled, len(dosages.samples)
    if people < FEWEST_PEOPLE or not len(dosages):
        return None
    ploidy = 1 if 2 * len(dosages.haploids) > people else 2
    genomes = ploidy * counts.sum(axis=0)
    rarest = float(np.quantile(minor_frequency(counts), 0.01, method="higher"))
    # Where calls are missing, a single copy passes a filter at the worst-called sites.
    has_floor = _lacks_singletons(dosages, genomes * rarest > 1 + 1e-9, _ABSENT)
    is_array = 0.1 < constant_records / len(dosages) < 10 and is_like_array(dosages)
    if has_floor or is_array or _lacks_singletons(dosages, genomes > 0, _SCARCE):
        return FrequencyFilter(rarest, people, int(genomes.max()), has_floor)
    return None


def is_like_array(dosages: Dosages) -> bool:
    """Whether the sites are far apart, and singletons no more numerous than a commoner kind.

    Sequence data look so only if their sites were thinned after a severe bottleneck.
    """
    gaps = np.diff(dosages.positions)[np.diff(dosages.chromosomes) == 0]
    if len(dosages.samples) < FEWEST_PEOPLE or len(gaps) < _FEWEST_STATED:
        return False
    counts = np.bincount(carriers(dosages.pooled), minlength=len(dosages.samples))
    return counts[1] < counts[_commoner(dosages, counts)].mean() and np.median(gaps) > _ARRAY_GAP_BP


def _commoner(dosages: Dosages, counts: IntArray) -> IntArray:
    """The numbers of carriers to compare singletons with: two, or a middling run of the rest.

    Structure swells the kinds that match the size of a group. A strict filter empties the rarer
    kinds too, so they start at the fewest carriers that any site has. One genealogy can lack any
    kind by chance.
    """
    first = int(np.argmax(counts[1:] > 0)) + 1
    first = first if first > 2 and dosages.has_many_genealogies else 2
    kinds = np.arange(first, max(len(dosages.samples) // 2, min(2 * first - 1, len(counts))))
    runs = sorted(np.array_split(kinds, min(len(kinds), 8)), key=lambda x: counts[x].mean())
    choices = [runs[(len(runs) - 1) // 2]]
    if 2 not in map(len, dosages.members.values()):
        choices.append(kinds[:1])
    return max(choices, key=lambda x: counts[x].mean())


def _lacks_singletons(dosages: Dosages, is_used: BoolArray, share: float) -> bool:
    """Whether sites with one carrier are clearly fewer than `share` of those of a commoner kind."""
    if not is_used.any():
        return False
    kinds = carriers(dosages.pooled) * is_used
    counts = np.bincount(kinds, minlength=len(dosages.samples))
    kind = _commoner(dosages, counts)
    if counts[1] >= share * counts[kind].mean():
        return False
    # Every tip of a genealogy gains mutations of its own, so no singletons at all is not chance.
    has_hets = dosages.pooled[1].sum() > kinds.sum() / 10
    single = (kinds == 1) & ((dosages.pooled[1] == 1) | ~has_hets)
    if single.sum() <= is_used.sum() // 2000 and is_used.sum() >= _FEWEST_STATED:
        return True
    lacking = share * ((kinds >= kind[0]) & (kinds <= kind[-1])) / len(kind) - (kinds == 1)
    return dosages.has_many_genealogies and is_clear(dosages.by_block(lacking))


def in_tags(source: Source) -> FrequencyFilter | None:
    """The filter on a larger cohort that a file's [record, (AC, AN)] show.

    Under a neutral spectrum, a share of about n f / log n of a sample's sites are rarer than f in
    the cohort, so only a floor well above 1 / (n x sites) can be told.
    """
    people = len(source.samples)
    for records in _FEWEST_STATED // 10, _STATED_RECORDS:  # the first few settle most files
        count, total = (stated := source.cohort_counts(records)).T
        if not len(total) or total.min() < 0 or total[0] <= 2 * people:
            return None
        if (count == 1).sum() > _STATED_RECORDS // 500:
            return None
    count, total = stated[(count > 0) & (count < total)].T
    if len(minor := np.minimum(count, total - count)) < _FEWEST_STATED:
        return None
    fewest, rarest = np.quantile([minor, minor / total], 0.002, axis=1, method="higher")
    if fewest < 2 or 2 * people * rarest < max(0.05, 80 / len(minor)):
        return None
    return FrequencyFilter(float(rarest), int(total.max()) // 2, int(total.max()))
