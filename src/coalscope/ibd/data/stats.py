"""`ibd stats`: from segment files to a compact table."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core import parallel, parts
from coalscope.core.arguments import Numbers, checked
from coalscope.core.arrays import FloatArray, bin_edges
from coalscope.core.errors import InputError, check_generation_time, check_range
from coalscope.core.storage import FilePath, each_once, listed
from coalscope.core.tables.reading import TableSource
from coalscope.genome.chromosomes import (
    LONGEST_CHROMOSOME_CM,
    chromosome_key,
    read_chromosome_lengths,
)
from coalscope.genome.maps import GeneticMap, genetic_map
from coalscope.genome.masks import read_bed
from coalscope.genome.samples import read_locations
from coalscope.genotypes.formats import genealogies_of, holds_genealogies, holds_genotypes
from coalscope.ibd.calling.calls import holds_calls
from coalscope.ibd.data import from_calls, positions, tasks
from coalscope.ibd.data.segments import Calls, Reader, tree_chromosome
from coalscope.ibd.data.statsfile import Stats, Unfinished
from coalscope.ibd.models.theory import MOST_BINS

log = logging.getLogger(__name__)


def length_edges(lengths_cm: str | ArrayLike) -> np.ndarray:
    """Bin edges from FROM:TO:STEP, FROM:TO, EDGE,EDGE,... or an array."""
    if isinstance(lengths_cm, str):
        try:
            numbers = [float(x) for x in lengths_cm.replace(":", ",").split(",")]
            if ":" in lengths_cm:
                low, high, step = numbers if len(numbers) == 3 else (*numbers, 0.1)
                check_range("the number of length bins", (high - low) / step, 1e-9, MOST_BINS)
                numbers = [*np.arange(low, high - step * 1e-6, step).round(9), high]
        except (ValueError, ZeroDivisionError) as error:
            remedy = f"Write FROM:TO:STEP in cM, as in 4:20:0.1, for at most {MOST_BINS} bins."
            raise InputError(f"cannot use the lengths '{lengths_cm}'.", remedy) from error
        lengths_cm = numbers
    edges = bin_edges("--lengths-cm", lengths_cm, most_bins=MOST_BINS)
    check_range("the shortest length in cM", edges[0], 0.01, 1000)
    return edges


@checked
def stats(
    segments: Any,
    *,
    samples: TableSource,
    chromosomes: TableSource | Mapping[str, float] | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    format: str = "auto",
    lengths_cm: str | Numbers = "4:20:0.1",
    mask: TableSource | None = None,
    ploidy: int = 2,
    screen: bool = True,
    generation_time: float | None = None,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Gather shared segments and their samples' locations, which is all that `fit` needs.

    Args:
        segments: Files of genotypes, a caller's files of segments, data frames, tree sequences, or
            what `call` returned or wrote. Genotypes go through `call`, and the stats keep the
            measured errors of those calls for `fit`.
        samples: A table of locations, and of any ages. It must list everyone who was searched for
            segments, since pairs that share nothing are most of the evidence.
        chromosomes: Each chromosome's length in cM, as a table or a mapping. By default the lengths
            come from `map`.
        map: A genetic map, or one for each chromosome.
        rate: The recombination rate per base and generation, in place of a map.
        format: The caller's layout of segments. By default it is recognised.
        lengths_cm: The bins of length that are fitted, as "FROM:TO:STEP" or as their edges.
        mask: A BED file. A segment that meets it is left out, and the model allows for that.
        ploidy: 2, or 1 for another caller's segments of haploid samples.
        screen: With genotypes, as in `call`.
        generation_time: In years. Ages in years need it, either here or in `fit`.
        part: One share of the work, as in "3/20". `coalscope.merge` joins the parts.
        checkpoints: A folder where a long run keeps its finished work, and resumes from.
        jobs: The number of cores. By default, all that are allowed.
        scheduler: A Dask scheduler or client, which then does the work.

    Returns:
        The sample table, the genome, and one row for each segment.

    Examples:
        >>> found = ibd.stats(
        ...     "segments.tsv.gz", samples="locations.tsv", chromosomes="chromosomes.tsv"
        ... )
        >>> found.save("segments.npz")
    """
    edges, maps = length_edges(lengths_cm), each_once(map)
    check_range("ploidy", ploidy, 1, 2)
    check_generation_time(generation_time)
    if any(_is_genotypes(x) for x in listed(segments)):
        where = {"part": part, "checkpoints": checkpoints, "jobs": jobs, "scheduler": scheduler}
        sites = {"map": maps, "rate": rate, "mask": mask, "screen": screen}
        made = from_calls.of_genotypes(segments, samples, edges, **sites, **where)
        return _noting_unused(made, chromosomes, format, ploidy).dated(generation_time)
    if any(holds_calls(x) for x in each_once(segments)):
        made = from_calls.of_files(each_once(segments), samples, edges, mask=mask, part=part)
        if maps or rate is not None or not screen:
            log.warning(
                "--map, --rate and --no-screen are not used: `ibd call` has applied its own."
            )
        return _noting_unused(made, chromosomes, format, ploidy).dated(generation_time)
    sources = each_once(segments)
    inputs = [*sources, samples, chromosomes, *maps, mask]
    options = {"format": format, "rate": rate, "lengths_cm": edges, "ploidy": ploidy}
    options |= {"generation_time": generation_time} if generation_time else {}
    run = parts.Run("ibd.stats", inputs, options, part=part, checkpoints=checkpoints)
    reader = open_reader(sources, samples, chromosomes, maps, rate, format, float(edges[0]))
    masks = positions.mask_table(reader, None if mask is None else read_bed(mask))
    has_pipe = any(isinstance(x, str | PathLike) and not Path(x).is_file() for x in sources)
    with parallel.workers(*(1, None) if has_pipe else (jobs, scheduler)):  # workers lack the pipe
        found = tasks.read(run, reader, sources)
    made = (
        _without_segments(run, reader, ploidy, edges, masks).holding(found).dated(generation_time)
    )
    return made if made.part else made.finished()


def _noting_unused(made: Stats, chromosomes: Any, format: str, ploidy: int) -> Stats:
    """Warn that options which describe a caller's files do not apply to coalscope's own calls."""
    if chromosomes is not None:
        log.warning("--chromosomes is not used: the genome is the part of it that was searched.")
    if format.lower() != "auto":
        log.warning("--format is not used: it names another caller's layout of segments.")
    if ploidy < made.ploidy:
        log.warning(
            "--ploidy 1 is not used, since the genotypes are diploid. `ibd fit` allows for inbred "
            "lines by itself."
        )
    return made


def _is_genotypes(source: Any) -> bool:
    """Whether segments must be called from this input. A tree sequence holds its true ones."""
    return holds_genotypes(source) and not holds_genealogies(source)


def _without_segments(
    run: parts.Run, reader: Reader, ploidy: int, edges: FloatArray, masks: FloatArray
) -> Stats:
    assert reader.samples.coordinates is not None
    return Stats(
        ids=reader.samples.ids,
        populations=reader.samples.populations,
        coordinates=reader.samples.coordinates,
        geographic=reader.samples.geographic,
        ages=reader.samples.ages,
        ages_in_years=reader.samples.ages_in_years,
        ploidy=ploidy,
        chromosomes_cm=reader.genome,
        length_edges_cm=edges,
        asked_edges_cm=edges,
        by_population=False,
        **Calls.none()._asdict(),
        masks=masks,
        dropped={},
        provenance=run.record(),
        part=run.part,
        unfinished=Unfinished(
            by_population=set(),
            by_map=reader.genetic_map is not None,
            map_ends=positions.map_ends(reader),
        ),
    )


def open_reader(
    sources: list[Any],
    samples: TableSource,
    chromosomes: Any,
    maps: list[TableSource],
    rate: float | None,
    format: str,
    shortest_cm: float,
) -> Reader:
    table, distances = read_locations(samples), genetic_map(maps, rate)
    genome = _genome(sources, chromosomes, distances, rate)
    for name, length in genome.items():
        check_range(f"the length of chromosome {name} in cM", length, 1e-9, LONGEST_CHROMOSOME_CM)
    return Reader(table, genome, distances, format, shortest_cm)


def _genome(
    sources: list[Any], chromosomes: Any, distances: GeneticMap | None, rate: float | None
) -> dict[str, float]:
    if isinstance(chromosomes, Mapping):
        return {chromosome_key(str(name)): float(cm) for name, cm in chromosomes.items()}
    if chromosomes is not None:
        return read_chromosome_lengths(chromosomes, rate)
    if distances and distances.named:
        return {key: found.length_cm for key, found in distances.named.items() if found.length_cm}
    if distances and distances.unnamed and all(map(holds_genealogies, sources)):
        bp, cm = distances.unnamed.positions_bp, distances.unnamed.positions_cm
        ends = [np.interp([0, genealogies_of(x).length_bp], bp, cm) for x in sources]
        keys = [tree_chromosome(x, i) for i, x in enumerate(sources, 1)]
        return {key: float(last - first) for key, (first, last) in zip(keys, ends)}
    raise InputError("give the genome's lengths with --chromosomes, or a --map that names them.")
