"""The spectrum that `sfs fit` and `sfs compare` are given, and the options that read it."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from coalscope.core import storage
from coalscope.core.errors import InputError
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import read_spectrum
from coalscope.genotypes.formats import holds_genotypes, source_of
from coalscope.inference.engine import FitOptions
from coalscope.sfs.data import stats
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.design import Design

MANY_SITES = 10_000  # more than one genealogy is likely to hold


class Options(FitOptions, total=False):
    """The keywords of `fit` and `compare`. `Data` has these ones' meanings and defaults."""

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
    spectrum is one locus. Classes from `lump` up are added
    together. `mask_classes` are left out; by default, any that a frequency filter emptied.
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
    ) -> None:
        self.lump, self.stats_provenance, self.warnings = lump, None, list[str]()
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
            self.stats = source
            self.stats_provenance, self.warnings = source.provenance, list(source.warnings)
            self.samples_left_out = source.samples_left_out
            self.sites_left_out = source.sites_left_out
            self.callable_length = source.callable_length(population)
            source = source.spectrum(population, sample_size=sample_size, folded=folded)
        elif population is not None:
            raise InputError(
                "--population chooses from a stats file, and this is not one.", file=file
            )
        read = read_spectrum(
            source, format=format, sample_size=sample_size, folded=folded, rows=rows
        )
        self.spectrum = masking(read, mask_classes, loci)
        self.classes = Classes.of(self.spectrum, lump)
        if self.spectrum.sites < 1 or len(self.classes) < 2:
            cause = "a fit needs variable sites, and two classes or more to compare."
            raise InputError(cause, file=file)
        if loci is None and not self.stats:
            _check_linkage_is_known(self.spectrum, file)
        self.design = Design.of(self.spectrum, self.classes.pooled(), loci)
        if mask_classes is None and self.spectrum.masked[0] > read.masked[0]:
            self.warnings.append(
                f"The classes below {self.classes.firsts[0]} are left out, since a frequency "
                "filter seems to have emptied them. To choose for yourself, give --mask-classes."
            )

    def describe(self) -> str:
        return f"the {self.spectrum.describe()} on {self.design.describe()}"


def _check_linkage_is_known(spectrum: Spectrum, file: storage.FilePath | None) -> None:
    if spectrum.sites > MANY_SITES and spectrum.by_locus is None and spectrum.by_block is None:
        raise InputError(
            f"{spectrum.sites:,.0f} sites are far more than one locus holds, and a spectrum does "
            "not say how they are linked.",
            "Give the stats file of `sfs stats`, or a row for each block of the genome with --rows "
            "blocks: then the noise is measured. Or give --loci: the number of stretches that are "
            "nearly unlinked, such as one for each 10 cM, or 1 if nothing recombines.",
            file=file,
        )


def split(options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `Data`, and those of `Settings`."""
    fitting = {k: x for k, x in options.items() if k in FitOptions.__annotations__}
    return {k: x for k, x in options.items() if k not in fitting}, fitting
