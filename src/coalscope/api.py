"""The public functions that belong to no one method."""

import importlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, cast

from coalscope.core import parts, storage
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath, StatsFile
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import name_list
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import read_spectrum
from coalscope.inference import compare as testing
from coalscope.inference.compare import Comparison
from coalscope.inference.results import Result
from coalscope.plotting import files
from coalscope.plotting.figures import Drawable

if TYPE_CHECKING:
    from coalscope.report import Page
    from coalscope.report.check import Check

log = logging.getLogger(__name__)

_CLASSES = {
    storage.STATS: {"history": "Stats", "ibd": "Stats", "ld": "Stats", "sfs": "Stats"},
    storage.RESULT: {
        "history": "Result",
        "ibd": "Result",
        "ibd-map": "Map",
        "ld": "Result",
        "ld-search": "Search",
        "sfs": "Result",
        "sfs-compare": "Comparison",
        "sfs-power": "Power",
    },
}


class SpectrumOptions(TypedDict, total=False):
    """How `load` is to read a spectrum."""

    folded: bool
    sample_size: int
    format: str
    rows: str
    population: str


def _flat(arguments: Iterable[Any]) -> list[Any]:
    """Inputs may come one by one, or in a list."""
    return [x for argument in arguments for x in storage.listed(argument)]


@checked
def check(
    genotypes: Any,
    *,
    samples: TableSource | None = None,
    populations: Sequence[str] | None = None,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    output: FilePath | None = None,
) -> "Check":
    """Find the samples and sites that every method would leave out, and why.

    Args:
        genotypes: One or more files of genotypes, in any format, or a tree sequence.
        samples: A table of samples and their populations. By default all form one population.
        populations: Those of the table to check. By default, all.
        region: A chromosome, or part of one as `chr1:1-5000000`.
        keep: A BED file of the only sites to use.
        mask: A BED file of sites to leave out.
        output: Where to write an HTML page of figures.

    Returns:
        The samples and sites left out, each with its reason, and any warnings.

    Raises:
        InputError: If no method can use the genotypes, as when they were pruned for LD. The page
            is written first.

    Examples:
        >>> api.check("genotypes.vcf.gz", samples="pops.tsv").samples_left_out
        {}
    """
    from coalscope.genotypes.dataset import Dataset
    from coalscope.report.check import Check

    dataset = Dataset.of(genotypes, samples, name_list(populations), (region, keep, mask))
    if output is not None:
        storage.check_output(output, storage.PAGE)
    found = Check.of(dataset)
    if output is not None:
        found.write_page(output)
        log.info("Wrote %s.", output)
    found.screening.stop_at_fault()
    return found


@checked
def compare(*results: Result | FilePath | Iterable[Result | FilePath]) -> Comparison:
    """Rank fits of one data set, and test each against the one with the next fewest parameters.

    The models need not be nested. Every test allows for linkage.

    Args:
        *results: Two or more `ibd` or `ld` fits, or their files, one by one or in a list.

    Returns:
        A comparison. Its `ranking` has the models in order of how well they predict held-out data,
        each with a p-value against the best. Its `tests` have each pair's likelihood ratio and
        p-value, and say whether the pair is nested.

    Examples:
        >>> fits = [ld.fit("ld.npz", model=x, distances="exact") for x in ("island", "split-mig")]
        >>> api.compare(fits).ranking[0].model
        'split-mig'
    """
    named = []
    for source in _flat(results):
        if isinstance(source, Result):
            named.append((source.model, source))
        else:
            storage.method_of(source, storage.RESULT)
            if not isinstance(found := load(source), Result):
                raise InputError("this is not the result of a fit of a model.", file=source)
            named.append((str(source), found))
    return testing.compare(named)


@checked
def merge(
    *stats: parts.Mergeable | FilePath | Iterable[parts.Mergeable | FilePath],
    output: FilePath | None = None,
) -> Any:
    """Join the parts of a `stats` run, or runs on different chromosomes or regions, in any order.

    Files that overlap, that differ in their samples or options, or that lack a part, are refused.

    Args:
        *stats: Stats of one method, or their files, one by one or in a list.
        output: Where to save the merged stats.

    Returns:
        The stats that a single run would have given.

    Examples:
        >>> parts = [sfs.stats("genotypes.vcf.gz", part=f"{i}/2") for i in (1, 2)]
        >>> api.merge(parts).spectrum().sites == sfs.stats("genotypes.vcf.gz").spectrum().sites
        True
    """
    sources = storage.each_once(_flat(stats))
    if not sources:
        raise InputError("give the stats files to merge.")
    named = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, parts.Mergeable):
            named.append((f"stats {number}", source))
        else:
            storage.method_of(source, storage.STATS)
            named.append((str(source), cast(parts.Mergeable, load(source))))
    if output is not None:
        files = [x for x in sources if not isinstance(x, parts.Mergeable)]
        storage.check_output(output, storage.STATS, files)
    merged = parts.merge(named)
    if output is not None:
        merged.save(output)
    return merged


@checked
def load(
    path: FilePath, **spectrum_options: Unpack[SpectrumOptions]
) -> StatsFile | Result | Spectrum:
    """Open any stats, result or spectrum file.

    Args:
        path: The file.
        **spectrum_options: How to read a spectrum, as in `sfs.fit`: `folded`, `sample_size`,
            `format` and `rows`. With `population`, `sample_size` or `folded`, an `sfs` stats file
            gives that spectrum.

    Returns:
        The method's `Stats` or `Result`, or a `Spectrum`.

    Examples:
        >>> api.load("ld.json").free
        ['Na', 'T', 'N0', 'N1', 'm']
    """
    if (kind := storage.kind_of(path)) not in _CLASSES:
        from coalscope.genotypes.formats import holds_genotypes

        is_other = str(path).lower().endswith((".json", ".npz", ".yaml")) or holds_genotypes(path)
        if kind not in (None, storage.SPECTRUM) or is_other:
            remedy = "Give the output of `stats` or `fit -o`, or a table of counts."
            raise InputError("not a stats, spectrum or result file.", remedy, file=path)
        _check_options(spectrum_options.keys() & {"population"}, path)
        return read_spectrum(path, **cast(Any, spectrum_options))
    if (method := storage.method_of(path, kind)) not in _CLASSES[kind]:
        raise InputError(f"unknown method '{method}'.", "Upgrade coalscope.", file=path)
    package = importlib.import_module(f"coalscope.{method.partition('-')[0]}")
    found = getattr(package, _CLASSES[kind][method]).load(path)
    has_spectra = (kind, method) == (storage.STATS, "sfs")
    usable = {"population", "sample_size", "folded"} if has_spectra else set()
    _check_options(spectrum_options.keys() - usable, path)
    return found.spectrum(**spectrum_options) if spectrum_options else found


def _check_options(unusable: set[str], path: FilePath) -> None:
    if unusable:
        cause = f"--{min(unusable).replace('_', '-')} does not apply to this kind of file."
        raise InputError(cause, "Leave it out.", file=path)


@checked
def report(
    *results: Drawable
    | FilePath
    | Iterable[Drawable | FilePath]
    | Mapping[str, Drawable | FilePath],
    output: FilePath,
    title: str | None = None,
) -> "Page":
    """Write one HTML page, which holds its own figures and needs no network.

    Args:
        *results: Results or their files. Each is named by its file or model, or by its key in a
            dictionary.
        output: The page to write.
        title: Its heading.

    Returns:
        The page, whose `path` says where it is.

    Examples:
        >>> api.report({"My fish": "sfs.json"}, output="fish.html").path.name
        'fish.html'
    """
    from coalscope.report import write

    return write(_flat(results), load, output, title)


@checked
def plot(
    source: Drawable | FilePath,
    *others: Drawable | FilePath,
    output: FilePath | None = None,
    figure: str | None = None,
    format: str | None = None,
) -> files.Gallery:
    """Write the figures of a result or of stats.

    Args:
        source: A result or stats, or its file.
        others: More results of `history`, which then share one figure.
        output: A file that ends in .svg, .pdf or .png, for one figure; or a folder, for all of
            them. Without it, the figures are only listed.
        figure: The name of the figure to write. By default, the first.
        format: `svg`, `pdf` or `png`, for the files in a folder.

    Returns:
        The figures' names, and the files that were written.

    Examples:
        >>> written = api.plot("ibd.json", output="sharing.svg")
    """
    if others:
        from coalscope import history, report

        source = history.Together(report.by_name([source, *others], load))
    return files.write(source, load, output, figure, format)
