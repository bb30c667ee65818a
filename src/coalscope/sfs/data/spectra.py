"""The spectra and the pairs of sites that the tallies of `sfs stats` give, at any sample size."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.provenance import Provenance
from coalscope.genome import projection, spectrum_files
from coalscope.genome.spectrum import Spectrum, fold
from coalscope.genotypes.quality.findings import FrequencyFilter
from coalscope.sfs.data import sampling, site_counts
from coalscope.sfs.data.site_counts import Kinds, Tables, Tallies
from coalscope.sfs.pairs import shapes
from coalscope.sfs.pairs.blocks import BLOCKS
from coalscope.sfs.pairs.counting import NEARLY_HOMOZYGOUS, Pairs

_MOST_PAIRED = 24  # populations: the pairs of each take up to 6 MB
_LEEWAY = 0.04  # in F, between an excerpt and the whole
_MANY_LOCI = 200  # so many do not all have a single site by chance


class Counted(Tallies, frozen=True, kw_only=True):
    """Tallies, with the samples and the options that they were counted for."""

    samples: dict[str, list[str]]  # by population, in order
    outgroup: list[str]
    is_alignment: bool
    asked_sizes: list[int] | None
    asked_calls: str | None
    asked_folded: bool | None
    tables: Tables | None
    filter: FrequencyFilter | None
    provenance: Provenance
    ages: dict[str, float] = msgspec.field(default_factory=dict)  # by sample, if they differ

    @property
    def populations(self) -> list[str]:
        return list(self.samples)

    @property
    def folded(self) -> bool:
        """Unless asked, a spectrum is unfolded if half of the sites have an ancestral allele."""
        is_scarce = 2 * self.ancestry[0] < max(self.ancestry.sum(), 1)
        return bool(is_scarce) if self.asked_folded is None else self.asked_folded

    def calls(self, population: str | None = None) -> str:
        """How alleles are counted: "outbred", "inbred", "low-depth" or "haploid"."""
        a = self._index(population)
        return self.tables.calls[a] if self.tables else self._recognised(a)

    def _recognised(self, a: int) -> str:
        if self.asked_calls:
            return self.asked_calls
        checked = self.screening.populations.get(self.populations[a]) if self.screening else None
        if checked and self.calling and self.calling.misses_alleles(self.populations[a], checked):
            return "low-depth"
        if checked and checked.is_only_structured:
            return "outbred"
        evidence = self.heterozygosity[a], self.rare[a], self.people[a], len(self.loci)
        return sampling.recognise_calls(*evidence, is_alignment=self.is_alignment)

    def callable_length(self, population: str | None = None) -> float | None:
        """The bases at which a population's site would have been seen, if the input showed them."""
        a, sites = self._index(population), int(self.ancestry.sum())
        return self.callable_bases.length(a, set(self.loci), sites)

    @property
    def length_doubts(self) -> list[str]:
        """About a callable length that the user gives."""
        thinned = (
            "With one SNP kept of each locus, sizes and times are too small, unless the callable "
            "length was multiplied by the share of the SNPs that were kept."
        )
        return self._length_doubts(int(self.ancestry.sum()), {}) + [thinned] * self._is_thinned

    @property
    def _is_thinned(self) -> bool:
        return bool(_MANY_LOCI <= len(self.loci) == self.ancestry.sum())

    @property
    def warnings(self) -> list[str]:
        """The warnings of the quality check, and about the choice of sites."""
        thinned = (
            "Every locus has exactly one SNP. Keeping one of each favours shallow genealogies, and "
            "so imitates slight growth. Count all the SNPs: their linkage is allowed for."
        )
        return super().warnings + [thinned] * self._is_thinned

    def _share_called(self, a: int) -> float:
        """Of the callable bases, those at which a population has two genomes called or more."""
        of_two_people = self._way(a) > 0
        if (share := self.callable_bases.share(a, of_two_people=of_two_people)) is not None:
            return share
        if self.overlap is None:
            return 1.0
        # An earlier file holds sums of its own H and the others', by who has calls at the site.
        own, own_shared, theirs_shared, theirs_alone = self.overlap[int(of_two_people), :, a]
        lacking = theirs_alone / theirs_shared * own_shared / own if own * theirs_shared else 0
        return float(1 / (1 + lacking))

    def sample_size(self, population: str | None = None) -> int:
        """In genomes; 0 if no site varies in the population."""
        a = self._index(population)
        if sizes := self.tables.sizes if self.tables else self.asked_sizes:
            return sizes[a]
        kinds, sites = self._sites(a, self.folded)
        return sampling.best_size(kinds.called, sites)

    def genomes_by_age(self, population: str | None = None) -> dict[float, int]:
        """How many of a population's genomes have each age. Empty if no ages were given."""
        name = self.populations[self._index(population)]
        ages = [self.ages[x] for x in self.samples[name] if x in self.ages]
        return dict(Counter(ages * self._ploidy(name)))

    def _ploidy(self, population: str) -> int:
        """The genomes that each sample counts as."""
        return 2 if self.calls(population) == "outbred" else 1

    def _sample_count(self, population: str) -> int:
        """Alignments need not name their samples: then it is the most at any site."""
        return len(self.samples[population]) or int(self.people[self._index(population)])

    def _index(self, population: str | None) -> int:
        if population is None and len(self.samples) == 1:
            return 0
        if population not in self.samples:
            cause = f"no population {population}." if population else "several populations."
            remedy = f"Give --population: one of {listing(self.samples)}."
            raise InputError(f"the stats have {cause}", remedy)
        return self.populations.index(population)

    def _way(self, a: int) -> int:
        calls = self.calls(self.populations[a])
        if calls == "haploid" and not (self.is_alignment or self.asked_calls):
            calls = "inbred"  # the same, since there are no heterozygotes
        return site_counts.way_of(calls)

    def _sites(self, a: int, folded: bool) -> tuple[Kinds, np.ndarray]:
        mine = Kinds.select(self.keys, a, self._way(a), only_polarised=not folded)
        return Kinds.of(self.keys[mine]), self.sites[mine]

    def _folding(self, folded: bool | None) -> bool:
        folded = self.whole().folded if folded is None else folded
        if not (folded or self.whole().ancestry[0]):
            remedy = "An unfolded spectrum needs AA tags in the VCF, or --outgroup."
            raise InputError("no site has an ancestral allele.", remedy)
        return folded

    def spectrum(
        self,
        population: str | None = None,
        *,
        sample_size: int | None = None,
        folded: bool | None = None,
    ) -> Spectrum:
        """One population's spectrum, with a row for each locus that has sites.

        Any `sample_size` is projected from the sites as they were called. A folded spectrum has
        the sites without an ancestral allele too.
        """
        a, folded = self._index(population), self._folding(folded)
        name, (kinds, sites) = self.populations[a], self._sites(a, folded)
        if not len(sites):
            raise InputError(f"no site varies in population {name}.", "Choose another.")
        n = self.sample_size(name) if sample_size is None else sample_size
        check_range("--sample-size", n, 2, spectrum_files.LARGEST_SAMPLE)
        if n > kinds.called.max():
            cause = f"no site is called in {n:,} genomes of population {name}"
            remedy = f"Give --sample-size {kinds.called.max()} or less."
            if self.calls(name) != "outbred":
                cause += f", whose samples are {self.calls(name)} and count as one genome each"
                remedy += " If they are outbred diploids, give `sfs stats` --calls outbred."
            raise InputError(f"{cause}.", remedy)
        rows = np.zeros((min(len(self.loci), site_counts.MOST_LOCI), n + 1))
        projection.add_sites(
            kinds.locus, kinds.called[:, None], kinds.derived[:, None], sites, [n], rows
        )
        by_locus = rows[rows[:, 1:-1].any(axis=1), 1:-1]
        masked = sampling.spoiled_classes(self.filter, n, self.calls(name))
        every, weights = self._sites(a, folded=True)
        kept, rest = rows.sum(axis=0)[None], slice(len(weights) - len(sites))
        # The sites that an unfolded spectrum leaves out sort first.
        called, minor = every.called[rest, None], every.derived[rest, None]
        projection.add_sites(np.zeros(len(called), int), called, minor, weights[rest], [n], kept)
        whole = sampling.had_all_been_called(kept[0, 1:-1], every.called, weights)
        whole /= self._share_called(a)
        found = Spectrum(
            sample_size=n,
            counts=by_locus.sum(0),
            masked=masked,
            by_locus=by_locus,
            pooled_loci=len(self.loci) if len(self.loci) > site_counts.MOST_LOCI else None,
            callable_share=round(float(by_locus.sum()) / whole, 9),
        )
        return found.fold() if folded else found

    @property
    def _has_blocks(self) -> bool:
        """False if any of the sites were counted by a release that knew no blocks."""
        return bool(self.block_sites.sum() == self.sites.sum())

    def spectrum_by_block(
        self,
        population: str | None = None,
        *,
        sample_size: int | None = None,
        folded: bool | None = None,
    ) -> FloatArray | None:
        """The counts of `spectrum` as [block, class]; None in a file from an early release."""
        if not self._has_blocks:
            return None
        a, folded = self._index(population), self._folding(folded)
        n = self.sample_size(population) if sample_size is None else sample_size
        mine = Kinds.select(self.block_keys, a, self._way(a), only_polarised=not folded)
        kinds, rows = Kinds.of(self.block_keys[mine]), np.zeros((BLOCKS, n + 1))
        called, derived = kinds.called[:, None], kinds.derived[:, None]
        projection.add_sites(kinds.locus, called, derived, self.block_sites[mine], [n], rows)
        return fold(rows[:, 1:-1]) if folded else rows[:, 1:-1]

    def calls_of_pairs(self, population: str | None = None) -> str:
        """As `calls`, but "selfing" where partly inbred samples are counted as genotypes.

        An excerpt made that choice. Genotypes suit any F, and single alleles one near the limit.
        """
        if (calls := self.calls(population)) != "inbred":
            return calls
        a = self._index(population)
        owner, way, *_ = np.unravel_index(self.pair_keys, site_counts.PAIR_KEYS)
        counted = set(way[owner == a].tolist())
        within, between = self.heterozygosity[a].sum(axis=0)
        is_partial = within > (1 - NEARLY_HOMOZYGOUS + _LEEWAY * bool(counted)) * between
        return "selfing" if is_partial or counted == {site_counts.way_of("selfing")} else calls

    def obstacle_to_pairs(self, population: str | None = None) -> str | None:
        """Why pairs of linked sites cannot be counted in a population, if they cannot."""
        name = self.populations[self._index(population)]
        if not self._has_blocks:
            return "these stats are from an earlier release, so count them again"
        if self._sample_count(name) * self._ploidy(name) < shapes.GENOMES:
            return f"they need {shapes.GENOMES} genomes or more"
        if self.calls(name) == "low-depth":
            return "they need genotypes, which a depth under about 12 leaves uncertain"
        if len(self.samples) > _MOST_PAIRED:
            return f"`sfs stats` counts them for up to {_MOST_PAIRED} --populations"
        return None

    def pairs(self, population: str | None = None, *, folded: bool | None = None) -> Pairs | None:
        """One population's pairs of linked sites, by block, distance and shape, if it has any."""
        a, folded = self._index(population), self._folding(folded)
        owner, way, block, polarised = np.unravel_index(self.pair_keys, site_counts.PAIR_KEYS)
        calls = self.calls_of_pairs(population)
        mine = (owner == a) & (way == site_counts.way_of(calls))
        mine &= (polarised == 1) | folded
        if self.obstacle_to_pairs(population) or not mine.any():
            return None
        counts = np.zeros((BLOCKS, *site_counts.PAIR_ROW))
        np.add.at(counts, block[mine], self.pair_counts[mine])
        return Pairs(counts @ shapes.folding().T if folded else counts, folded, calls)

    def _table(self, index: int, folded: bool) -> FloatArray:
        assert self.tables is not None
        flat = np.zeros(self.tables.cells)
        flat[self.cells] = self.in_cells
        unknown, known = self.tables.views(flat)[index]
        return known + unknown if folded else known

    def joint(self, *, folded: bool | None = None) -> np.ma.MaskedArray:
        """Sites by their count in each population, from 0 to n, folded and masked as in dadi."""
        by_block = self.joint_by_block(folded=folded)
        return np.ma.MaskedArray(by_block.data.sum(axis=0), np.ma.getmaskarray(by_block)[0].copy())

    def joint_by_block(self, *, folded: bool | None = None) -> np.ma.MaskedArray:
        """`joint`, with a first axis for the block. A very large spectrum has one block."""
        if not (self.tables and self.tables.joint):
            remedy = "Run `sfs stats` with --joint and two populations or more."
            raise InputError("these stats have no joint spectrum.", remedy)
        folded = self._folding(folded)
        counts, n = self._table(0, folded), sum(self.tables.sizes)
        total: Any = sum(np.indices(counts.shape[1:], sparse=True))
        spoiled = sampling.spoiled_classes(self.filter, n, self.tables.calls[0])
        empty = (total == 0) | (total == n) | (folded & (2 * total > n))
        if folded:
            counts = (counts + np.flip(counts)[::-1]) / np.where(2 * total == n, 2, 1)
        masked = np.broadcast_to(empty | np.pad(spoiled, 1)[total], counts.shape)
        return np.ma.MaskedArray(counts * ~empty, masked)

    def joint_share(self, *, folded: bool | None = None) -> float:
        """The share of the first population's callable bases whose sites `joint` holds.

        It is the share of each population's variable sites that are still there.
        """
        counts, folded = self.joint(folded=folded).data, self._folding(folded)
        lengths = [self.callable_length(name) or 1.0 for name in self.populations]
        held = whole = 0.0
        for a, name in enumerate(self.populations):
            if sites := float(np.moveaxis(counts, a, 0)[1:-1].sum()):
                own = self.spectrum(name, folded=folded)
                held += sites
                whole += own.counts.sum() / own.callable_share * lengths[0] / lengths[a]
        return round(float(held / whole), 9) if whole else 1.0

    @staticmethod
    def check_joint_size(sample_size: int | None) -> None:
        if sample_size is not None:
            remedy = "Give --population, or give `sfs stats` the sample sizes."
            raise InputError("a joint spectrum keeps the sizes that it was counted at.", remedy)

    def two_site(self, population: str | None = None, *, folded: bool | None = None) -> FloatArray:
        """Pairs of close sites by class, [i, j]. A pair adds a half to each of its two cells."""
        if not (self.tables and self.tables.pair_distance):
            raise InputError("these stats have no pairs.", "Run `sfs stats` with --pair-distance.")
        folded = self._folding(folded)
        pairs = self._table(1 + self._index(population), folded)[1:-1, 1:-1]
        pairs = (pairs + pairs.T) / 2
        return fold(fold(pairs).T) if folded else pairs
