"""The stats file of `sfs`: how it is shown, written, merged and checked."""

import itertools as it
import logging
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from coalscope.core.errors import InputError, listing
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.parts import Span
from coalscope.core.provenance import Provenance
from coalscope.core.storage import FilePath
from coalscope.core.text import aligned, counted
from coalscope.genome import spectrum_files
from coalscope.genome.spectrum import Spectrum
from coalscope.genotypes import accounts
from coalscope.genotypes.streams import out_of_order
from coalscope.sfs.data import site_counts
from coalscope.sfs.data.spectra import Counted

log = logging.getLogger(__name__)

_SHOWN_CLASSES = 20


class Stats(Counted, Tabular, frozen=True, kw_only=True):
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
            remark_on_share(found.callable_share)
        else:
            self.check_joint_size(sample_size)
            joint = self.joint(folded=folded)
            spectrum_files.write_joint(
                joint, self._folding(folded), self.populations, path, comment
            )
            remark_on_share(self.joint_share(folded=folded))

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
            log.info(message, name, size, self._sample_count(name) * self._ploidy(name))


def remark_on_share(share: float) -> None:
    """dadi's layout cannot say how many bases a spectrum stands for."""
    if share < 0.99:
        message = "It holds the sites of %.1f%% of the bases: so scale any callable length."
        log.info(message, 100 * share)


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
