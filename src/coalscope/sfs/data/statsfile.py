"""The stats file of `sfs`: the spectra that its tallies give, and how files of them are merged."""

import itertools as it
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.parts import Span
from coalscope.core.provenance import Provenance
from coalscope.core.storage import FilePath
from coalscope.core.text import aligned, counted
from coalscope.genome import projection, spectrum_files
from coalscope.genome.spectrum import Spectrum, fold
from coalscope.genotypes import accounts
from coalscope.genotypes.quality.findings import FrequencyFilter
from coalscope.genotypes.streams import out_of_order
from coalscope.sfs.data import sampling, site_counts
from coalscope.sfs.data.site_counts import Kinds, Tables, Tallies
from coalscope.sfs.pairs import shapes
from coalscope.sfs.pairs.blocks import BLOCKS
from coalscope.sfs.pairs.counting import Pairs

log = logging.getLogger(__name__)

_SHOWN_CLASSES = 20
_MOST_PAIRED = 24  # populations: the pairs of each take up to 6 MB


class Stats(Tallies, Tabular, frozen=True, kw_only=True):
    """Each population's sites by locus and by block, before any projection.

    Attributes:
        samples: The samples of each population, in order.
        outgroup: The samples that gave the ancestral alleles.
        ages: The age of each sample, if they differ.
        samples_left_out: The samples that the quality check left out, with its reasons.
        sites_left_out: The number of sites that it left out for each reason.

    Examples:
        >>> stats = sfs.stats("genotypes.vcf.gz", samples="pops.tsv")
        >>> stats.populations, stats.spectrum("north", sample_size=10).folded
        (['north', 'south'], True)
    """

    method: ClassVar[str] = "sfs"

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
        return dict(Counter(ages * (2 if self.calls(name) == "outbred" else 1)))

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

    def obstacle_to_pairs(self, population: str | None = None) -> str | None:
        """Why pairs of linked sites cannot be counted in a population, if they cannot."""
        name = self.populations[self._index(population)]
        calls = self.calls(name)
        genomes = self._sample_count(name) * (2 if calls == "outbred" else 1)
        obstacles = {
            "these stats are from an earlier release, so count them again": not self._has_blocks,
            f"they need {shapes.GENOMES} genomes or more": genomes < shapes.GENOMES,
            "they need genotypes, which a depth under about 12 leaves uncertain": calls
            == "low-depth",
            f"`sfs stats` counts them for up to {_MOST_PAIRED} --populations": len(self.samples)
            > _MOST_PAIRED,
        }
        return next((reason for reason, holds in obstacles.items() if holds), None)

    def pairs(self, population: str | None = None, *, folded: bool | None = None) -> Pairs | None:
        """One population's pairs of linked sites, by block, distance and shape, if it has any."""
        a, folded = self._index(population), self._folding(folded)
        owner, way, block, polarised = np.unravel_index(self.pair_keys, site_counts.PAIR_KEYS)
        calls = self.calls(population)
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

    def write_dadi(
        self,
        path: FilePath,
        population: str | None = None,
        *,
        sample_size: int | None = None,
        folded: bool | None = None,
    ) -> None:
        """One population's spectrum in dadi's layout; or, of several, the joint spectrum."""
        comment = self.provenance.command
        if population or len(self.samples) == 1:
            found = self.spectrum(population, sample_size=sample_size, folded=folded)
            spectrum_files.write_dadi(found, path, comment, population or self.populations[0])
            if found.callable_share < 0.99:
                message = "It holds the sites of %.1f%% of the bases: so scale any callable length."
                log.info(message, 100 * found.callable_share)
        else:
            self.check_joint_size(sample_size)
            joint = self.joint(folded=folded)
            spectrum_files.write_joint(
                joint, self._folding(folded), self.populations, path, comment
            )

    def _spectra(self) -> dict[str, Spectrum]:
        """Those of the populations that have one; a part has none."""
        names = [] if self.part else self.populations
        varies = [len(self._sites(a, self.folded)[1]) > 0 for a in range(len(names))]
        return {name: self.spectrum(name) for name, has in zip(names, varies) if has}

    def too_few_calls(self, population: str | None = None) -> int:
        """The variable sites that are called in fewer genomes than the sample size."""
        kinds, sites = self._sites(self._index(population), self.folded)
        return int(sites[kinds.called < self.sample_size(population)].sum())

    def columns(self) -> Columns:
        rows = (
            (name, x.sample_size, i, count, masked)
            for name, x in self._spectra().items()
            for i, (count, masked) in enumerate(zip(x.counts.tolist(), x.masked.tolist()), 1)
        )
        kind = "minor_count" if self.folded else "derived_count"
        return by_column(("population", "sample_size", kind, "sites", "masked"), rows)

    def summary(self) -> dict[str, Any]:
        """The first population's spectrum stands at the top too."""
        each = {
            name: spectrum.summary()
            | {"calls": self.calls(name), "too_few_calls": self.too_few_calls(name)}
            | {"callable_length": self.callable_length(name)}
            for name, spectrum in self._spectra().items()
        }
        facts = {
            "method": self.method,
            **next(iter(each.values()), {}),
            "populations": self.populations,
            "spectra": each,
            "loci": len(self.loci),
            "sites": int(self.ancestry.sum()),
            "ancestral_allele": dict(zip(("known", "unknown", "third"), self.ancestry.tolist())),
            "frequency_filtered": self.filter is not None,
            **self._accounts_summary(),
        }
        if self.tables and self.tables.joint and each:
            facts["joint"] = self.joint().data.tolist()
        if self.tables and self.tables.pair_distance:
            facts["two_site"] = {name: self.two_site(name).tolist() for name in each}
        return facts

    def describe(self) -> str:
        loci = counted(len(self.loci), "locus", "loci")
        state = self.part or ("folded" if self.folded else "unfolded")
        return f"{counted(self.ancestry.sum(), 'variable site')} at {loci}; {state}"

    def caption(self) -> str:
        return self.describe()

    def __str__(self) -> str:
        found, parts = self._spectra(), [self.describe()]
        header = "population", "samples", "calls", "sample size", "sites", "too few calls"
        rows = [
            (
                name,
                self._sample_count(name),
                self.calls(name),
                x.sample_size,
                f"{x.counts.sum():,.0f}",
                self.too_few_calls(name),
            )
            for name, x in found.items()
        ]
        parts += [aligned([header, *rows])] if found else []
        lengths = [(name, f"{x:,.0f}") for name in found if (x := self.callable_length(name))]
        parts += [aligned([("callable bases", ""), *lengths])] * bool(lengths)
        parts += self._accounts_text()
        parts += [_classes(found, self.folded)] if found else []
        return "\n\n".join(parts)

    def settings(self) -> dict[str, Any]:
        return {
            "samples": (
                self.populations,
                sorted(it.chain(*self.samples.values(), self.samples_left_out)),
                self.is_alignment,
            ),
            "outgroups": self.outgroup,
            "sample sizes": self.tables.sizes if self.tables else self.asked_sizes,
            "options": (self.asked_calls, self.asked_folded, self.tables),
            "ages": self.ages,
        }

    def spans(self) -> list[Span]:
        return [Span(self.loci[int(i)], *ends) for i, _, *ends in self.stretches.tolist()]

    @classmethod
    def joined(cls, runs: Sequence[Self], record: Provenance) -> Self:
        accounts.check_same_samples(runs)
        apart, sources = [], 0  # so that a gap between two runs stays open
        for run in runs:
            stretches = run.stretches + np.array([0, sources, 0, 0])
            apart.append(msgspec.structs.replace(run, stretches=stretches))
            sources = stretches[:, 1].max() + 1
        accounts.report((merged := cls._added(apart, record)).screening)
        return merged

    @classmethod
    def _added(cls, runs: Sequence[Self], record: Provenance) -> Self:
        filters = [run.filter for run in runs if run.filter]
        strictest = max(filters, key=lambda x: x.frequency, default=None)
        total = msgspec.structs.asdict(site_counts.add(runs))
        return msgspec.structs.replace(runs[0], **total, filter=strictest, provenance=record)

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: Provenance) -> Self:
        whole = cls._added(parts, record)
        recognised = [whole._recognised(a) for a in range(len(whole.samples))]
        if whole.tables and not whole.screening and whole.tables.calls != recognised:  # from 0.2.0
            cause = f"the parts were counted as {whole.tables.calls[0]}, but the samples seem"
            remedy = "Run the parts again with --calls."
            raise InputError(f"{cause} {listing(dict.fromkeys(recognised))}.", remedy)
        return whole.reviewed()

    def reviewed(self) -> Self:
        """Refuse what has no spectrum, and remark on what was decided."""
        self._check_order()
        self._check_overlap()
        if not (found := self._spectra()):
            self._folding(self.folded)
            if not (self.dropped or self.loci):
                raise InputError("found no variable sites.", "Check the file, and any --region.")
            reasons = listing(f"{count:,} {why}" for why, count in self.dropped.items())
            remedy = "Check the samples, the chromosomes' names and the region."
            cause = f"no site varies within a population (left out: {reasons or 'nothing'})."
            raise InputError(cause, remedy)
        if empty := [name for name in self.samples if name not in found]:
            log.warning("No site varies in %s, which has no spectrum.", listing(empty))
        self._remark_on_ancestry()
        for name, spectrum in found.items():
            self._remark_on_sample(name, spectrum.sample_size)
        if self.filter:
            log.info("The classes that lost sites to the frequency filter are masked.")
        return self

    def _check_order(self) -> None:
        """No one piece of a file can see that a chromosome comes back."""
        firsts = np.unique(self.stretches[:, :2], axis=0, return_index=True)[1]
        for locus, source, position, _ in np.delete(self.stretches, firsts, axis=0)[:1]:
            name = self.provenance.inputs[int(source)].name
            raise out_of_order(self.loci[int(locus)], position, name)

    def _check_overlap(self) -> None:
        rows = self.stretches[np.lexsort(self.stretches.T[[2, 0]])]
        clash = (rows[1:, 0] == rows[:-1, 0]) & (rows[1:, 2] <= rows[:-1, 3])
        if clash.any():
            (locus, one), (_, other) = rows[np.argmax(clash) :][:2, :2].astype(int)
            names = [self.provenance.inputs[i].name for i in (one, other)]
            raise InputError(
                f"{names[0]} and {names[1]} overlap on {self.loci[locus]}.",
                "Give each stretch of genome once, with all its samples. Unlinked replicates need "
                "different chromosome names.",
            )

    def _remark_on_ancestry(self) -> None:
        known, total = self.ancestry[0], self.ancestry.sum()
        share = f"{known:,} of {total:,} sites have an ancestral allele"
        if not self.folded and known < total:
            log.info("%s. The others count only in a folded spectrum.", share)
        elif self.folded and self.asked_folded is None:
            if known or self.outgroup:
                log.warning("Only %s, so the spectrum is folded; else give --unfolded.", share)
            else:
                log.info("There are no AA tags and no --outgroup, so the spectrum is folded.")

    def _remark_on_sample(self, name: str, size: int) -> None:
        a, calls = self._index(name), self.calls(name)
        if calls == "inbred" and not self.asked_calls:
            within, between = self.heterozygosity[a].sum(axis=0)
            message = "The samples of %s are inbred (F = %.2f), so each counts as one genome."
            log.info(message, name, 1 - within / between)
        if calls == "low-depth" and not self.asked_calls:
            log.info("Each sample of %s gives one allele, which low depth does not bias.", name)
        if not self.asked_sizes and size < self._sites(a, self.folded)[0].called.max():
            message = "Projected %s to %d of %d genomes, which keeps most sites; see --sample-size."
            genomes = self._sample_count(name) * (2 if calls == "outbred" else 1)
            log.info(message, name, size, genomes)


def _classes(found: dict[str, Spectrum], folded: bool) -> str:
    longest = max(len(x.counts) for x in found.values())
    shown = min(longest, _SHOWN_CLASSES)
    columns = [
        [f"{count:.7g}{' masked' * masked}" for count, masked in zip(x.counts, x.masked.tolist())]
        + [""] * shown
        for x in found.values()
    ]
    header = ("minor count" if folded else "derived count", *found)
    more = f"\n... and {longest - shown:,} more classes: see --json." * (longest > shown)
    return aligned([header, *zip(range(1, shown + 1), *columns)]) + more
