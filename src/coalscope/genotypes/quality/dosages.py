"""An excerpt as one matrix of sites by samples, and the test that every check applies to it."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.excerpts import Excerpt, Members
from coalscope.genotypes.quality.findings import SiteRule

# The false-positive rate of one check in one run. Seven checks can remove samples, so their total
# is under 2%.
FALSE_ALARMS = 0.002
FEWEST_PEOPLE = 4  # in a population, for any of them to stand out from the rest
FEWEST_BLOCKS = 8
MISSING = _kernels.MISSING

_BLOCKS, _MOST_AXES = 32, 10
_UNLINKED_BP = 100_000_000  # a longer chromosome counts as several
_COMMON_SITES, _COMMON_CALLS = 3072, 400_000  # `common` keeps whichever is more


class Sums(NamedTuple):
    """Each is [span of sites, sample] in one population: see `_kernels.sum_by_sample`."""

    calls: FloatArray
    heterozygotes: FloatArray
    distance: FloatArray
    private: FloatArray


@dataclass(frozen=True, kw_only=True)
class Dosages:
    """Samples are in the order of their populations, and sites in the order read."""

    calls: IntArray  # [site, sample]: 0, 1 or 2 copies of allele 1, or MISSING
    members: Members
    haploids: frozenset[str]
    names: list[str]  # of the chromosomes; a name recurs where several sources are replicates
    chromosomes: IntArray  # [site]: the number of its name
    positions: np.ndarray

    @classmethod
    def of(cls, excerpt: Excerpt, members: Members) -> Self:
        """Made once for each excerpt, so that the checks share it and its cached sums."""
        if (key := repr(members)) not in excerpt.dosages:
            excerpt.dosages[key] = cls._built(excerpt, members)
        return excerpt.dosages[key]

    @classmethod
    def _built(cls, excerpt: Excerpt, members: Members) -> Self:
        samples = [x for found in members.values() for x in found]
        sizes = [len(x.positions) for x in excerpt.batches]
        calls = np.empty((sum(sizes), len(samples)), np.int8)
        names, numbers = list[str](), list[int]()
        rows, last, firsts = 0, ("", 0.0), []
        for sites, columns in zip(excerpt.batches, excerpt.columns):
            _kernels.fill_dosages(sites.alleles, columns, calls[rows:])
            rows += len(sites.positions)
            key = chromosome_key(sites.chromosome)
            if key != last[0] or sites.positions[0] <= last[1]:
                names.append(sites.chromosome)
            numbers.append(len(names) - 1)
            last = key, sites.positions[-1]
            firsts.append(sites.alleles[0].reshape(-1, 2).take(columns, axis=0))
        # A sample's ploidy is the commoner one at the batches' first sites, weighted by batch size.
        first, second = np.reshape(firsts, (len(sizes), len(samples), 2)).T
        votes = np.where(second == -2, np.int8(-1), np.int8(1)) * (first >= 0)
        ploidies = np.einsum("ij,j", votes, np.array(sizes, int))
        return cls(
            calls=calls,
            members=members,
            haploids=frozenset(x for x, total in zip(samples, ploidies) if total < 0),
            names=names,
            chromosomes=np.repeat(numbers, sizes),
            positions=np.concatenate([x.positions for x in excerpt.batches]),
        )

    def __len__(self) -> int:
        return len(self.calls)

    def at(self, sites: BoolArray | IntArray) -> Self:
        """A copy with only these sites."""
        if sites.dtype == bool and sites.all():
            return self
        own = {x: getattr(self, x)[sites] for x in ("calls", "chromosomes", "positions")}
        return replace(self, **own)

    def without(self, samples: dict[str, str]) -> Self:
        """A copy without these samples, at the sites where the others still vary."""
        if not samples:
            return self
        calls = self.calls.compress([x not in samples for x in self.samples], axis=1)
        members = {name: [x for x in own if x not in samples] for name, own in self.members.items()}
        rest = replace(self, calls=calls, members=members)
        return rest.at(carriers(rest.pooled) > 0)

    def on_chromosomes(self, keys: Container[str]) -> BoolArray:
        """Which sites lie on the chromosomes with these keys."""
        return np.array([chromosome_key(x) in keys for x in self.names])[self.chromosomes]

    def in_stretches(self, rule: SiteRule) -> BoolArray:
        """Which sites lie in the rule's collapsed paralogs."""
        found = np.zeros(len(self), bool)
        for start, stop in spans_of(self.chromosomes) if rule.stretches else ():
            if (key := chromosome_key(self.names[self.chromosomes[start]])) in rule.stretches:
                found[start:stop] = rule.in_stretch(key, self.positions[start:stop])
        return found

    @cached_property
    def samples(self) -> list[str]:
        return [x for found in self.members.values() for x in found]

    @cached_property
    def starts(self) -> IntArray:
        """Population a has the samples from starts[a] up to starts[a + 1]."""
        return np.cumsum([0, *map(len, self.members.values())])

    def populations(self, fewest: int = FEWEST_PEOPLE) -> Iterator[tuple[int, str, slice]]:
        """The number, the name and the samples of each population that is large enough."""
        for a, (name, found) in enumerate(self.members.items()):
            if len(found) >= fewest:
                yield a, name, slice(*self.starts[a : a + 2])

    @cached_property
    def counts(self) -> IntArray:
        """[population, (none, one, two), site]: the people with so many copies."""
        return _kernels.count_genotypes(self.calls, self.starts)

    @cached_property
    def pooled(self) -> IntArray:
        return self.counts.sum(axis=0, dtype=np.int32)

    @cached_property
    def blocks(self) -> IntArray:
        """[block, (start, stop)] in sites. Only a chromosome of over two blocks is cut."""
        ends = np.r_[spans_of(self.chromosomes)[:, 0], len(self)]
        even = np.arange(_BLOCKS + 1) * len(self) // _BLOCKS
        after = ends.searchsorted(even).clip(1)
        start, stop = ends[after - 1], ends[after]
        nearest = np.where(even - start < stop - even, start, stop)
        cuts = np.unique(np.where(stop - start > 2 * len(self) / _BLOCKS, even, nearest))
        return np.c_[cuts[:-1], cuts[1:]]

    @property
    def block_chromosomes(self) -> IntArray:
        """The chromosome at the middle of each block."""
        return self.chromosomes[self.blocks.sum(axis=1) // 2]

    def by_block(self, values: np.ndarray) -> FloatArray:
        """Sums over the first axis, which is that of the sites."""
        return np.add.reduceat(values, self.blocks[:, 0], dtype=float)

    def sums(self, a: int, spans: IntArray) -> Sums:
        first, last = self.starts[a : a + 2]
        return Sums(*_kernels.sum_by_sample(self.calls, first, last, self.counts[a], spans))

    @cached_property
    def block_sums(self) -> list[Sums]:
        return [self.sums(a, self.blocks) for a in range(len(self.members))]

    @cached_property
    def common(self) -> Self:
        """Evenly spaced sites with a minor allele frequency of 5% or more: they tell most of
        ancestry and kinship.
        """
        sites = np.flatnonzero(minor_frequency(self.pooled) >= 0.05)
        return self.at(evenly(sites, max(_COMMON_SITES, _COMMON_CALLS // len(self.samples))))

    @cached_property
    def centred(self) -> list[FloatArray]:
        """For each population, [site, member]: dosages less their mean, and 0 where missing."""
        found = []
        for a, _, own in self.populations(fewest=0):
            calls, mean = self.calls[:, own], 2 * frequency(self.counts[a]).astype(np.float32)
            found.append((calls - mean[:, None]) * (calls != MISSING))
        return found

    @cached_property
    def unlinked(self) -> IntArray:
        """Spans of sites that are inherited independently: one chromosome or more in each."""
        spans = spans_of(self.chromosomes)
        starts = np.repeat(self.positions[spans[:, 0]], np.diff(spans)[:, 0])
        cuts = spans_of(self.chromosomes * 1e6 + (self.positions - starts) // _UNLINKED_BP)[:, 0]
        cuts = np.r_[evenly(cuts, 2 * _BLOCKS), len(self)]
        return np.c_[cuts[:-1], cuts[1:]]

    @cached_property
    def middle(self) -> int:
        """The site that halves the excerpt, at the start of an unlinked span if possible."""
        starts = self.unlinked[:, 0]
        nearest = starts[np.abs(starts - len(self) / 2).argmin()]
        return int(nearest if len(self) / 4 <= nearest <= 2 * len(self) / 3 else len(self) // 2)

    @cached_property
    def first_half_axes(self) -> list[FloatArray]:
        """Each population's principal axes, from the first half of the sites alone."""
        halves = (x[: self.middle] for x in self.centred)
        return [principal_axes(x, min(x.shape[1] // 4, _MOST_AXES)) for x in halves]

    @cached_property
    def has_many_genealogies(self) -> bool:
        """Whether the blocks are nearly independent.

        On one genealogy, anyone can look like an outlier.
        """
        if len(self) < _BLOCKS or len(self.blocks) < FEWEST_BLOCKS:
            return False
        if np.bincount(self.chromosomes).max() <= 2 * len(self) / FEWEST_BLOCKS:
            return True
        a = int(np.diff(self.starts).argmax())
        # A few foreign samples put their own alleles in LD everywhere, but those are rarer.
        sites = np.flatnonzero(minor_frequency(self.counts[a]) >= 0.3)
        left = evenly(np.arange(len(sites) - (lag := len(sites) // _BLOCKS + 1)), 500)
        first, last = self.starts[a : a + 2]
        # LD is noisy in a small sample. There, count the distinct patterns of genotypes instead:
        # one genealogy can give no more of them than it has tips.
        patterns = {row.tobytes() for row in self.calls[sites[left], first:last]}
        if len(patterns) < min(2 * (last - first), _BLOCKS):
            return False
        r2 = _kernels.squared_correlations(self.calls, first, last, sites[left], sites[left + lag])
        r2 = r2[np.isfinite(r2)]
        return bool(len(r2) >= _BLOCKS and np.median(r2) < 0.05 + 1 / (last - first))


def frequency(counts: IntArray) -> FloatArray:
    """The frequency of allele 1, from counts[(none, one, two), site]; 0 where there is no call."""
    return (counts[1] / 2 + counts[2]) / np.maximum(counts.sum(axis=0), 1)


def minor_frequency(counts: IntArray) -> FloatArray:
    return (counts[1] / 2 + np.minimum(counts[0], counts[2])) / np.maximum(counts.sum(axis=0), 1)


def carriers(counts: IntArray) -> IntArray:
    """How many people have the minor allele."""
    return counts[1] + np.minimum(counts[0], counts[2])


def principal_axes(centred: FloatArray, count: int) -> FloatArray:
    """[sample, axis]: the leading right singular vectors of a matrix of sites by samples."""
    if (people := centred.shape[1]) <= 200:
        return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    basis = np.random.default_rng(0).standard_normal((people, count + 6), np.float32)
    for _ in range(6):  # subspace iteration, whose cost is linear in the number of samples
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    scores = centred @ basis
    return (basis @ np.linalg.eigh(scores.T @ scores)[1])[:, ::-1][:, :count]


def evenly(items: IntArray, most: int) -> IntArray:
    return items if len(items) <= most else items[np.arange(most) * len(items) // most]


def spans_of(labels: np.ndarray) -> IntArray:
    """[run, (start, stop)] for the runs of equal labels."""
    cuts = np.r_[0, np.flatnonzero(np.diff(labels)) + 1, len(labels)]
    return np.c_[cuts[:-1], cuts[1:]]


def is_clear(by_block: FloatArray, tests: int = 1, chromosomes: IntArray | None = None) -> bool:
    """Whether a sum is positive beyond the noise among its blocks, as one of so many `tests`.

    This is Student's test, with Bonferroni's correction. An excess in a few blocks alone raises
    the noise as much as the sum, so it must be spread over the genome. Where linkage correlates
    neighbouring blocks, they count as so many fewer (Bartlett's formula). Given each block's
    chromosome, the noise is at least that among whole chromosomes.
    """
    if len(by_block) < FEWEST_BLOCKS or by_block.sum() <= 0:
        return False
    residuals = by_block - by_block.mean()
    correlation = max(residuals[1:] @ residuals[:-1] / max(residuals @ residuals, 1e-300), 0)
    count = len(by_block) * (1 - correlation) / (1 + correlation)
    error = by_block.std(ddof=1) / np.sqrt(count)
    if chromosomes is not None and len(spans := spans_of(chromosomes)) > 1:
        totals = np.add.reduceat(residuals, spans[:, 0])
        error = max(error, totals.std(ddof=1) * np.sqrt(len(spans)) / len(by_block))
    if count < 2 or by_block.mean() <= 2 * error:
        return False
    from scipy.special import stdtrit

    return bool(by_block.mean() > -stdtrit(count - 1, FALSE_ALARMS / tests) * error)
