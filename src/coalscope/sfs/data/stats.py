"""`sfs stats`: from genotypes or alignments to frequency spectra, locus by locus."""

import itertools as it
import logging
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from coalscope.core import parts
from coalscope.core.errors import InputError, check_range, choose, listing
from coalscope.core.storage import FilePath
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import name_list
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.spectrum_files import LARGEST_SAMPLE
from coalscope.genotypes import partitions
from coalscope.genotypes.quality.frequency_filters import glance
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice, open_sources, sample_table, workers
from coalscope.sfs.data import sampling, site_counts
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.data.tasks import Survey, Tables

log = logging.getLogger(__name__)

MOST_CELLS = 10_000_000  # in the joint and two-site spectra together
LONGEST_PAIR = 1_000_000  # bases
EVERYONE = "all"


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
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Count each population's frequency spectrum at each locus.

    `genotypes` is a VCF, a BCF, a FASTA alignment or a tree sequence, or a list of them. A locus is
    a chromosome of a VCF, or a whole file of the other kinds. Ancestral alleles come from the
    `outgroup` (samples, or a population), else from the source; without them spectra are folded.
    `sample_size` is in genomes, one for all populations or one for each; by default it keeps most
    sites. `calls` is "outbred", "inbred" or "haploid", and is recognised by default. `joint` adds
    the joint spectrum, and `pair_distance` the two-site spectrum of sites so many bases apart.
    `region` is CHROM or CHROM:FROM-TO, 1-based and inclusive; `keep` and `mask` are BED files.

    `part`, as in "3/20", does one share of the work, for `coalscope.merge`. A long run keeps its
    finished work in the folder `checkpoints`, and resumes from there. It uses `jobs` cores, by
    default all that are allowed, or else the Dask `scheduler`.
    """
    sources = open_sources(genotypes)
    is_alignment = _are_alignments(sources)
    members, outside = _members(sources, samples, name_list(populations), name_list(outgroup))
    if is_alignment:
        _check_names(sources, [*it.chain(*(members or {}).values()), *outside])
    named = members or {EVERYONE: SiteReader(sources[0], None, None, outside).kept}
    is_known = members is not None or not is_alignment
    asked_calls = (
        None if calls in (None, "auto") else choose("calls", str(calls), site_counts.CALLS)
    )
    asked_sizes = None if sample_size is None else _sizes(sample_size, named, is_known)
    choice, joint = SiteChoice.read(region, keep, mask), joint and len(named) > 1
    options = {
        "populations": list(named),
        "sample_size": asked_sizes,
        "outgroup": outside,
        "folded": folded,
        "calls": asked_calls,
        "joint": joint,
        "pair_distance": pair_distance,
        "region": region,
    }
    inputs = [*(x.given for x in sources), samples, keep, mask]
    run = parts.Run("sfs.stats", inputs, options, part=part, checkpoints=checkpoints)
    can_repeat = run.part is None

    def tables(sizes: list[int], calls: list[str]) -> Tables:
        return _checked(Tables(sizes=sizes, calls=calls, joint=joint, pair_distance=pair_distance))

    def survey(wanted: Tables | None) -> dict[str, Any]:
        ways = site_counts.CALLS if is_alignment else site_counts.CALLS[:2]
        job = Survey(
            members=list(members.values()) if members else None,
            names={} if is_alignment else named,
            outgroup=outside,
            choice=choice,
            locus_names=_locus_names(sources),
            calls=[asked_calls] if asked_calls else list(ways),
            tables=wanted,
        )
        with workers(sources, jobs, scheduler):
            return msgspec.structs.asdict(_run(job, sources, run)) | {"part": run.part}

    guess = None
    if joint or pair_distance is not None:
        if not (asked_sizes or can_repeat):
            cause = "with --part, a joint or two-site spectrum needs --sample-size."
            raise InputError(cause, "A run on a small --region shows a good one.")
        likely = asked_calls or ("haploid" if is_alignment else "outbred")
        full = [max(len(x) * (2 if likely == "outbred" else 1), 2) for x in named.values()]
        guess = tables(asked_sizes or full, [likely] * len(named))
    found = Stats(
        **survey(guess),
        samples={EVERYONE: []} if is_alignment and not members else named,
        outgroup=outside,
        is_alignment=is_alignment,
        asked_sizes=asked_sizes,
        asked_calls=asked_calls,
        asked_folded=folded,
        tables=None,
        filter=sampling.Filter.on(glance(sources[0])),
        provenance=run.record(),
    )
    if run.part is not None:
        return msgspec.structs.replace(found, tables=guess)
    choice.check_mask({*map(chromosome_key, _chromosomes(sources, found.loci))})
    found = found.reviewed()
    if guess is None:
        return found
    best = tables([max(found.sample_size(x), 2) for x in named], [*map(found.calls, named)])
    if best == guess:
        return msgspec.structs.replace(found, tables=guess)
    log.info("Reading again, to count the joint or two-site spectrum at this sample size.")
    return msgspec.structs.replace(found, **survey(best), tables=best)


def _run(survey: Survey, sources: list[Source], run: parts.Run) -> site_counts.Tallies:
    tables, region = survey.tables, survey.choice.region
    if tables and tables.pair_distance:  # a cut would part some pairs
        mine = run.share(
            [partitions.Partition(source, i, region) for i, source in enumerate(sources)]
        )
    else:
        mine = run.share(partitions.plan(sources, region, run.count))
    # Every task's result is held until the end, so large tables mean fewer tasks.
    most = int(np.clip(4 * MOST_CELLS // (tables.cells if tables else 1), 2, 256))
    step = -(-len(mine) // most) or 1
    tasks = [mine[i : i + step] for i in range(0, len(mine), step)] or [[]]
    label = "Reading genotypes" + (f" for {listing(tables.sizes)} genomes" if tables else "")
    return site_counts.add(run.map(survey, tasks, site_counts.Tallies, label))


def _are_alignments(sources: list[Source]) -> bool:
    if not sources:
        raise InputError("give a VCF, a FASTA alignment or a tree sequence.")
    if len(kinds := {x.is_alignment for x in sources}) > 1:
        raise InputError("alignments and genotypes are mixed.", "Count each kind on its own.")
    return kinds.pop()


def _members(
    sources: list[Source], samples: TableSource | None, populations: list[str], outgroup: list[str]
) -> tuple[dict[str, list[str]] | None, list[str]]:
    """Samples by population, if there is a table, and the outgroup's samples."""
    if (table := sample_table(sources, samples)) is None:
        if populations:
            raise InputError(
                "--populations needs --samples, the table of each sample's population."
            )
        return None, outgroup
    outside = dict.fromkeys(x for name in outgroup for x in table.members().get(name, [name]))
    chosen = table.members(populations)
    members = {name: [x for x in found if x not in outside] for name, found in chosen.items()}
    members = {name: found for name, found in members.items() if found}
    if not members or (populations and len(members) < len(chosen)):
        cause = f"population {listing(chosen.keys() - members.keys())} is the outgroup."
        raise InputError(cause, "Choose other --populations.")
    check_range("the number of populations", len(members), 1, site_counts.MOST_POPULATIONS)
    check_range(
        "the number of samples", sum(map(len, members.values())), 1, site_counts.MOST_SAMPLES
    )
    return members, list(outside)


def _check_names(alignments: list[Source], names: list[str]) -> None:
    """A sample may be absent from some loci, but not from all."""
    absent = dict.fromkeys(names)
    for source in alignments:
        if not absent:
            return
        present = set(listed := source.samples)
        absent = {name: None for name in absent if name not in present}
    if absent:
        cause = f"no sequence is named {listing(absent)}; {source.name} has {listing(listed, 4)}."
        raise InputError(cause, "Mend the sample table or --outgroup, or choose --populations.")


def _sizes(asked: int | Sequence[int], members: dict[str, list[str]], known: bool) -> list[int]:
    sizes = np.ravel(asked).tolist()
    if len(sizes) not in (1, len(members)) or not all(isinstance(n, int) for n in sizes):
        cause = "--sample-size must be one whole number, or one for each population."
        raise InputError(cause, f"The populations are: {listing(members)}.")
    sizes *= len(members) // len(sizes)
    for n, (name, found) in zip(sizes, members.items()):
        check_range("--sample-size", n, 2, LARGEST_SAMPLE)
        if known and n > 2 * len(found):
            cause = f"population {name} has {len(found):,} samples, too few for {n:,} genomes."
            raise InputError(cause, f"Give --sample-size {2 * len(found)} or less for it.")
    return sizes


def _checked(tables: Tables) -> Tables:
    if tables.pair_distance is not None:
        check_range("--pair-distance", tables.pair_distance, 1, LONGEST_PAIR)
    if tables.cells // 2 > MOST_CELLS:
        raise InputError(
            f"joint and two-site spectra of {listing(tables.sizes)} genomes pass the limit of "
            f"{MOST_CELLS:,} cells.",
            "Give a smaller --sample-size, or fewer --populations.",
        )
    return tables


def _chromosomes(sources: list[Source], loci: list[str]) -> list[str]:
    """The names that a BED file may use."""
    return [*loci, *(x.chromosome for x in sources if x.chromosome)]


def _locus_names(sources: list[Source]) -> list[str | None]:
    """An alignment or a tree sequence is a locus, named after its file, and folder if need be."""
    stems = [
        x.locus if isinstance(x.given, str | PathLike) else f"{x.name} {i}"
        for i, x in enumerate(sources, 1)
    ]
    times = Counter(stems)
    return [
        str(Path(source.name).parent / x) if x and times[x] > 1 else x
        for x, source in zip(stems, sources)
    ]
