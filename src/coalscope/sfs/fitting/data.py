"""The spectrum that `sfs fit` and `sfs compare` are given, and the options that read it."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from coalscope.core import storage
from coalscope.core.errors import InputError
from coalscope.core.provenance import Provenance
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import read_spectrum
from coalscope.genotypes.formats import holds_genotypes, source_of
from coalscope.inference.engine import FitOptions
from coalscope.sfs.data import stats
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.fitting.blocks import Extent, are_linked
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.models.observation import dates_of
from coalscope.sfs.pairs.blocks import BLOCKS, WINDOW_BASES
from coalscope.sfs.pairs.contrasts import FEWEST_BLOCKS, usable
from coalscope.sfs.pairs.counting import Pairs
from coalscope.sfs.results.fits import MANY_SITES

_FEWEST_PAIRS = 500
_THIRD = 0.005  # of the variable sites
_ONE_GENEALOGY = "much of this genome seems to have one genealogy"


class Options(FitOptions, total=False):
    """The keywords of `fit` and `compare`. `Data` describes these, and has their defaults."""

    folded: bool | None
    sample_size: int | None
    format: str
    rows: str | None
    population: str | None
    loci: int | None
    lump: int | None
    mask_classes: Sequence[int] | None


class Data:
    """A spectrum, the classes of it that count, and the linkage among its sites.

    `folded` folds it. `population` chooses from a stats file. `loci` is how many unlinked loci the
    sites lie on; by default the noise is that of a stats file's own blocks or loci, and a small
    spectrum is one locus. Classes from `lump` up are added together. `mask_classes` are left out;
    by default, any that a frequency filter emptied.
    """

    def __init__(
        self,
        source: Any,
        *,
        folded: bool | None = None,
        sample_size: int | None = None,
        format: str = "auto",
        rows: str | None = None,
        population: str | None = None,
        loci: int | None = None,
        lump: int | None = None,
        mask_classes: Sequence[int] | None = None,
        ages: Mapping[float, int] | None = None,
    ) -> None:
        self.lump, self.warnings = lump, list[str]()
        self.stats_provenance: Provenance | None = None
        self.samples_left_out, self.sites_left_out = dict[str, str](), dict[str, int]()
        self.stats: Stats | None = None
        self.population = population
        self.callable_length: float | None = None
        file = source if isinstance(source, str | PathLike) else None
        if holds_genotypes(source):
            if source_of(source).populations() is None:
                raise InputError("this holds genotypes.", "Count them with `sfs stats`.", file=file)
            source = stats.stats(source)
        elif file is not None and storage.kind_of(file) == storage.STATS:
            source = Stats.load(file)
        if isinstance(source, Stats):
            ages = ages or source.genomes_by_age(population)
            source = self._from_stats(source, sample_size, folded)
        elif population is not None:
            raise InputError(
                "--population chooses from a stats file, and this is not one.", file=file
            )
        read = read_spectrum(
            source, format=format, sample_size=sample_size, folded=folded, rows=rows
        )
        loci = self._credible(loci, read)
        self.spectrum, self._has_loci = masking(read, mask_classes, loci), loci is not None
        self.classes = Classes.of(self.spectrum, lump)
        if self.spectrum.sites < 1 or len(self.classes) < 2:
            cause = "a fit needs variable sites, and two classes or more to compare."
            raise InputError(cause, file=file)
        is_bare = not self.stats and read.by_locus is None and read.by_block is None
        self.lacks_linkage = is_bare and loci is None and self.spectrum.sites > MANY_SITES
        self._file, self.dates = file, dates_of(ages, self.spectrum.sample_size)
        extent = _extent(self.stats) if self.stats else None
        self.design = Design.of(self.spectrum, self.classes.pooled(), loci, extent)
        if mask_classes is None and self.spectrum.masked[0] > read.masked[0]:
            self.warnings.append(
                f"The classes below {self.classes.firsts[0]} are left out, since a frequency "
                "filter seems to have emptied them. To choose for yourself, give --mask-classes."
            )

    def _credible(self, loci: int | None, read: Spectrum) -> int | None:
        """The user's number of unlinked loci, unless the genome's own blocks refute it."""
        if loci is None or read.by_block is None or not read.sites:
            return loci
        most, classes = 1 if read.by_locus is None else len(read.by_locus), Classes.of(read)
        if loci <= (read.pooled_loci or most) or not are_linked(read.by_block, classes.pooled()):
            return loci
        self.warnings.append(f"--loci was not used, since {_ONE_GENEALOGY}.")
        return None

    def _from_stats(self, found: Stats, n: int | None, folded: bool | None) -> Spectrum:
        self.stats, self.stats_provenance = found, found.provenance
        self.samples_left_out, self.sites_left_out = found.samples_left_out, found.sites_left_out
        self.warnings = list(found.warnings)
        self.callable_length = found.callable_length(self.population)
        whole = found.spectrum(self.population, sample_size=n, folded=folded)
        by_block = found.spectrum_by_block(self.population, sample_size=n, folded=folded)
        return replace(whole, by_block=by_block)

    @property
    def shows_recurrence(self) -> bool:
        """Whether an alignment has sites with a third allele. Most mutations in mitochondria are
        transitions, so each such site stands for about ten that mutated twice unseen.
        """
        if not (self.stats and self.stats.is_alignment):
            return False
        return self.stats.dropped.get("over two alleles", 0) >= _THIRD * self.spectrum.sites

    def pairs(self) -> Pairs | str:
        """The pairs of linked sites, or why they cannot be used."""
        if (found := self.stats) is None:
            return "a spectrum holds none; `sfs stats` counts them from genotypes"
        if self._has_loci:
            return "--loci overrules the linkage that the genotypes show"
        if self.spectrum.masked.any() or (found.screening and found.screening.frequency_filter):
            return "they need all sites, and some rare alleles were filtered out or masked"
        if obstacle := found.obstacle_to_pairs(self.population):
            return obstacle
        pairs = found.pairs(self.population, folded=self.spectrum.folded)
        if pairs is None and found.pair_counts.any():
            return "none were counted for such calls; run `sfs stats` again, perhaps with --calls"
        if self.spectrum.by_block is not None and are_linked(
            self.spectrum.by_block, self.design.classes
        ):
            return f"they need recombination, and {_ONE_GENEALOGY}"
        counts = usable(pairs) if pairs else np.zeros(0)
        if pairs and len(counts) >= FEWEST_BLOCKS and counts.sum() >= _FEWEST_PAIRS:
            return pairs
        return (
            f"they need {_FEWEST_PAIRS} pairs in {FEWEST_BLOCKS} loci or stretches of 100 kb, and "
            f"there are {counts.sum():,.0f} in {len(counts)}"
        )

    def require_one_date(self) -> None:
        if self.dates:
            raise InputError(
                "the samples are of different dates, which imitates multiple mergers.",
                "Test those of one date: list only them in the --samples of `sfs stats`.",
                file=self._file,
            )

    def linkage_question(self) -> tuple[str, str]:
        """The cause and the remedy, if `lacks_linkage`."""
        return (
            f"{self.spectrum.sites:,.0f} sites are far more than one locus holds, and a spectrum "
            "does not say how they are linked.",
            "To measure the noise, give the stats file of `sfs stats`, or a row for each block of "
            "the genome with --rows blocks. Or give --loci: the number of stretches that are "
            "nearly unlinked, or 1 if nothing recombines.",
        )

    def require_linkage(self) -> None:
        if self.lacks_linkage:
            raise InputError(*self.linkage_question(), file=self._file)

    def describe(self) -> str:
        linkage = "" if self.lacks_linkage else f" on {self.design.describe()}"
        return f"the {self.spectrum.describe()}{linkage}"


def _extent(found: Stats) -> Extent:
    """From the first site of each stretch of a chromosome to its last."""
    locus, _, first, last = found.stretches.T
    starts = np.array([zlib.crc32(name.encode()) % BLOCKS for name in found.loci])  # as `block_of`
    ends = starts[locus.astype(int)] + np.array([first, last + 1]) / WINDOW_BASES
    # The windows before a place: its whole turns of the ring, and those of the last turn.
    turns, rest = np.divmod(ends, BLOCKS)
    passed = [np.bincount(x.astype(int), minlength=BLOCKS) for x in rest]
    begun = [np.bincount(x.astype(int), x % 1, BLOCKS) for x in rest]
    before = [t.sum() + len(t) - p.cumsum() + b for t, p, b in zip(turns, passed, begun)]
    spans = np.bincount(locus.astype(int), ends[1] - ends[0])
    return Extent(np.maximum(before[1] - before[0], 1e-9), spans @ spans / spans.sum())


def split(options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `Data`, and those of `Settings`."""
    fitting = {k: x for k, x in options.items() if k in FitOptions.__annotations__}
    return {k: x for k, x in options.items() if k not in fitting}, fitting
