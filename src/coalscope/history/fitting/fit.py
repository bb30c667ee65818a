"""`history`: one population's size through time."""

from collections.abc import Mapping, Sequence
from typing import Any

from coalscope.core import provenance
from coalscope.core.arguments import Numbers, checked
from coalscope.core.errors import (
    InputError,
    check_generation_time,
    check_positive,
    check_range,
    choose,
)
from coalscope.core.parallel.remote import one_blas_thread
from coalscope.core.storage import FilePath, each_once, listed
from coalscope.core.tables.reading import TableSource
from coalscope.genotypes.quality.calls import KINDS
from coalscope.history.fitting import conclusions
from coalscope.history.results import Result
from coalscope.history.signals.inputs import Request, study

_TABLES = ("samples", "chromosomes", "keep", "mask", "errors")
_UNRECORDED = ("inputs", "map", "checkpoints")


@checked
def fit(
    *inputs: Any,
    samples: TableSource | None = None,
    population: str | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    chromosomes: TableSource | Mapping[str, float] | None = None,
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    generation_time: float | None = None,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    screen: bool = True,
    calls: str = "auto",
    lengths_cm: str | Numbers = "4:30:0.1",
    errors: Any = "auto",
    format: str = "auto",
    folded: bool | None = None,
    sample_size: int | None = None,
    rows: str | None = None,
    seed: int = 1,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Result:
    """Fit one population's effective size through time, from every signal that the inputs hold.

    Args:
        inputs: Genotypes, segments, a spectrum, or the stats of any method; several kinds join.
        samples: The table of samples, with their populations if there are several.
        population: Which one to fit, if there are several.
        map: A genetic map, or one for each chromosome. By default a PLINK file's own.
        rate: Recombination per base and generation, in place of a map.
        chromosomes: Their lengths, for segments.
        mutation_rate: Per base and generation. It sharpens the distant past, and a spectrum
            alone needs it.
        callable_length: The bases at which a site would have been seen, if the input does not say.
        generation_time: In years, for a second axis of time.
        region: CHROM or CHROM:FROM-TO of the genotypes, 1-based and inclusive.
        keep: A BED file: use only the genotypes inside.
        mask: A BED file: leave out the genotypes and segments inside.
        screen: Whether to leave out the samples, sites and segments that would mislead.
        calls: "haploid", "inbred" or "pseudo-haploid", where no call is heterozygous and the data
            cannot tell which.
        lengths_cm: The lengths of segments to use, as for `ibd.stats`.
        errors: The errors of the segments' caller, as for `ibd.fit`.
        format: The layout of the segments or the spectrum, if it is not recognised.
        folded: Whether the spectrum is folded, or is to be.
        sample_size: The spectrum's genomes, where its file does not say.
        rows: What a spectrum's rows are, if it has several: blocks, loci or replicates.
        seed: For the histories that are drawn to make the band.
        checkpoints: A folder in which a long pass over genotypes keeps its finished work.
        jobs: Cores for reading; by default all that are allowed.
        scheduler: A Dask scheduler for reading, in place of those cores.

    Returns:
        The curve with its 95% band, each signal's own curve, and the reasons for doubt.

    Examples:
        >>> found = history.fit("population.vcf.gz", rate=1e-8)
        >>> today = found.history.at(5)
        >>> today.lower < 100 < today.upper
        True
    """
    call = provenance.Call.of("history.fit", locals(), by_name=_TABLES, without=_UNRECORDED)
    sources = each_once([x for given in inputs for x in listed(given)])
    _check(sources, mutation_rate, callable_length, generation_time)
    seed = provenance.checked_seed(seed)
    shared = {"map": map, "rate": rate, "mask": mask, "jobs": jobs, "scheduler": scheduler}
    sites = {"region": region, "keep": keep, "screen": screen, "checkpoints": checkpoints}
    request = Request(
        samples=samples,
        population=population,
        mutation_rate=mutation_rate,
        callable_length=callable_length,
        calls=choose("kind of calls", calls, KINDS),
        errors=errors,
        screen=screen,
        of_genotypes=shared | sites,
        of_segments=shared
        | {"chromosomes": chromosomes, "format": format, "lengths_cm": lengths_cm},
        of_spectrum={"format": format, "folded": folded, "sample_size": sample_size, "rows": rows},
    )
    found = study(sources, request)
    with one_blas_thread():
        fields = conclusions.of(found.signals, seed)
    files = [*sources, samples, *listed(map), chromosomes, keep, mask]
    names, maps = ([provenance.given(x) for x in given] for given in (sources, listed(map)))
    return Result(
        **fields,
        population=found.population,
        generation_time=generation_time,
        provenance=call.record(files, seed, data=names, map=maps or None),
        stats_provenance=found.stats[0].provenance if found.stats else None,
        samples_left_out={k: v for x in found.stats for k, v in x.samples_left_out.items()},
        sites_left_out={k: v for x in found.stats for k, v in x.sites_left_out.items()},
    )


def _check(
    sources: list[Any], mutation_rate: float | None, length: float | None, years: float | None
) -> None:
    if not sources:
        raise InputError("give genotypes, segments, a spectrum or a stats file.")
    if mutation_rate is not None:
        check_range(
            "--mutation-rate, which is per base and generation,", mutation_rate, 1e-15, 1e-3
        )
    elif length is not None:
        raise InputError("--callable-length needs --mutation-rate.")
    check_positive("--callable-length", 1 if length is None else length)
    check_generation_time(years)
