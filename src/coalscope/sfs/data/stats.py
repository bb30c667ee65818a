"""`sfs stats`: from genotypes or alignments to frequency spectra, locus by locus."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from coalscope.core import parts, provenance
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_range, choose, listing
from coalscope.core.storage import FilePath
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import name_list
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.spectrum_files import LARGEST_SAMPLE
from coalscope.genotypes.dataset import EVERYONE, Dataset
from coalscope.genotypes.sources import workers
from coalscope.sfs.data import site_counts
from coalscope.sfs.data.site_counts import Kinds, Tables, Tallies
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.data.tasks import CountSites

MOST_CELLS = 10_000_000  # in the joint and two-site spectra together
LONGEST_PAIR = 1_000_000  # bases
_MOST_TASKS = 256
_MOST_TRIED = 200  # sources that show a good sample size, where the quality check read none


class _Asked(NamedTuple):
    """The options that say how to count. None leaves the choice to the data."""

    sample_size: list[int] | None
    calls: str | None
    folded: bool | None
    joint: bool
    pair_distance: int | None


@checked
def stats(
    genotypes: Any,
    *,
    samples: TableSource | None = None,
    populations: Sequence[str] | None = None,
    sample_size: int | Sequence[int] | None = None,
    outgroup: Sequence[str] | None = None,
    folded: bool | None = None,
    calls: str | None = None,
    joint: bool = False,
    pair_distance: int | None = None,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    screen: bool = True,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Count each population's frequency spectrum, and its pairs of linked sites.

    A locus is a chromosome, or a whole alignment or tree sequence.

    Args:
        genotypes: A file of genotypes, a FASTA alignment, a tree sequence, or a list of them.
        samples: A table of samples and their populations. By default, all are one population.
        populations: The populations to count. By default, all.
        sample_size: In genomes, one for all populations or one for each. By default, the size that
            keeps most sites.
        outgroup: Samples, or a population, that give the ancestral alleles. By default those come
            from the file.
        folded: Whether to fold the spectra. By default, if most sites lack an ancestral allele.
        calls: "outbred", "inbred", "low-depth" or "haploid". By default the data decide.
        joint: Whether to count the joint spectrum of the populations too.
        pair_distance: If given, the two-site spectrum is counted for sites up to so many bases
            apart.
        region: CHROM or CHROM:FROM-TO, 1-based and inclusive.
        keep: A BED file of the only regions to use.
        mask: A BED file of regions to leave out.
        screen: Whether the quality check leaves out or mends the samples, sites and calls that
            would mislead.
        part: One share of the work, such as "3/20", for `coalscope.merge`.
        checkpoints: A folder in which a long run keeps its finished work, and from which it
            resumes.
        jobs: The number of cores to use. By default, all that are allowed.
        scheduler: A Dask scheduler to use in place of those cores.

    Returns:
        The counts, which `fit` and `compare` take.

    Examples:
        >>> stats = sfs.stats("genotypes.vcf.gz", samples="pops.tsv")
        >>> stats.spectrum("north").sample_size
        16
    """
    sites = region, keep, mask
    chosen, outside = name_list(populations), name_list(outgroup)
    data = Dataset.of(genotypes, samples, chosen, sites, outside, with_ages=True)
    _check_samples(data)
    data, excerpt = data.screened(screen)
    data = data.with_calls_mended(excerpt)
    asked = _Asked(
        None if sample_size is None else _sizes(sample_size, data),
        None if calls in (None, "auto") else choose("calls", str(calls), site_counts.KINDS),
        folded,
        joint and len(data.members) > 1,
        pair_distance,
    )
    options = asked._asdict() | {"outgroup": data.outgroup, "region": region}
    run = data.run("sfs.stats", options, part, checkpoints)
    with workers(data.sources, jobs, scheduler):
        trial = _trial(data, asked)
        tables = _tables(data, asked, trial)
        counts = _counted(data, asked, run, tables, _paired(trial))
    variable = np.bincount(Kinds.of(counts.keys).population, counts.sites, len(data.members) + 1)
    counts = data.with_missing_bases(counts, excerpt, variable.astype(float))
    found = _as_stats(data.recorded(counts, run), data, asked, run.record(), tables)
    if run.part:
        return found
    names = [*found.loci, *(x.chromosome for x in data.sources if x.chromosome)]
    data.choice.check_mask({*map(chromosome_key, names)})
    return found.reviewed()


def _counted(
    data: Dataset, asked: _Asked, run: parts.Run, tables: Tables | None, paired: dict[int, str]
) -> Tallies:
    # A cut would part some pairs of sites.
    mine = run.share(data.whole_sources() if asked.pair_distance else data.plan(run.count))
    step = -(-len(mine) // _MOST_TASKS) or 1
    tasks = [mine[i : i + step] for i in range(0, len(mine), step)] or [[]]
    count = CountSites(data.holding_only(mine), asked.calls, tables, paired)
    add = site_counts.add if tables or paired else None  # these are too large to hold until the end
    return site_counts.add(run.map(count, tasks, Tallies, "Reading genotypes", add=add))


def _as_stats(
    counts: Tallies,
    data: Dataset,
    asked: _Asked,
    record: provenance.Provenance,
    tables: Tables | None,
) -> Stats:
    cut = data.screening.frequency_filter
    return Stats(
        **asdict(counts),
        samples={EVERYONE: []} if data.is_alignment and not data.is_fixed else data.members,
        outgroup=data.outgroup or [],
        is_alignment=data.is_alignment,
        asked_sizes=asked.sample_size,
        asked_calls=asked.calls,
        asked_folded=asked.folded,
        tables=tables,
        filter=cut if cut and cut.has_floor else None,
        provenance=record,
        ages={name: data.ages[name] for name in data.samples if name in data.ages},
    )


def _trial(data: Dataset, asked: _Asked) -> Stats:
    """The stats of the quality check's excerpt, which settle what must be known before counting."""
    tried = [x.partition for x in data.held.values()]
    tried = tried or data.whole_sources()[:: len(data.sources) // _MOST_TRIED + 1]
    counts = CountSites(data, asked.calls, None, {})(tried)
    counts = replace(counts, screening=data.screening, calling=data.calling)
    return _as_stats(counts, data, asked, provenance.record("sfs.stats", [], {}), None)


def _paired(trial: Stats) -> dict[int, str]:
    """The populations whose pairs of linked sites can be counted, with their kind of calls."""
    return {
        a: trial.calls_of_pairs(name)
        for a, name in enumerate(trial.populations)
        if not trial.obstacle_to_pairs(name)
    }


def _tables(data: Dataset, asked: _Asked, trial: Stats) -> Tables | None:
    """The joint and two-site spectra, at the sample sizes that suit the quality check's excerpt."""
    if not asked.joint and asked.pair_distance is None:
        return None
    if asked.pair_distance is not None:
        check_range("--pair-distance", asked.pair_distance, 1, LONGEST_PAIR)
    tables = Tables(
        sizes=[max(trial.sample_size(name), 2) for name in data.members],
        calls=[*map(trial.calls, data.members)],
        joint=asked.joint,
        pair_distance=asked.pair_distance,
    )
    if tables.cells // 2 > MOST_CELLS:
        raise InputError(
            f"joint and two-site spectra of {listing(tables.sizes)} genomes pass the limit of "
            f"{MOST_CELLS:,} cells.",
            "Give a smaller --sample-size, or fewer --populations.",
        )
    is_small = asked.joint and math.prod(n + 1 for n in tables.sizes) <= site_counts.MOST_BY_BLOCK
    return replace(tables, joint_blocks=site_counts.JOINT_BLOCKS) if is_small else tables


def _check_samples(data: Dataset) -> None:
    check_range("the number of populations", len(data.members), 1, site_counts.MOST_POPULATIONS)
    check_range("the number of samples", len(data.samples), 0, site_counts.MOST_SAMPLES)
    if not data.is_alignment:
        return
    # A sample may be absent from some loci, but not from all.
    absent = [*(data.samples if data.is_fixed else ()), *(data.outgroup or ())]
    for source in data.sources:
        if not (absent := absent and [x for x in absent if x not in source.samples]):
            return
    cause = (
        f"no sequence is named {listing(absent)}; {source.name} has {listing(source.samples, 4)}."
    )
    raise InputError(cause, "Mend the sample table or --outgroup, or choose --populations.")


def _sizes(asked: int | Sequence[int], data: Dataset) -> list[int]:
    sizes, members = np.ravel(asked).tolist(), data.members
    if len(sizes) not in (1, len(members)):
        cause = "--sample-size must be one whole number, or one for each population."
        raise InputError(cause, f"The populations are: {listing(members)}.")
    sizes *= len(members) // len(sizes)
    for n, (name, found) in zip(sizes, members.items()):
        check_range("--sample-size", n, 2, LARGEST_SAMPLE)
        if (data.is_fixed or not data.is_alignment) and n > 2 * len(found):
            cause = f"population {name} has {len(found):,} samples, too few for {n:,} genomes."
            raise InputError(cause, f"Give --sample-size {2 * len(found)} or less for it.")
    return sizes
