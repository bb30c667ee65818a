"""From a stats file to the segments that a fit uses."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.calling import breaks, threshold
from coalscope.ibd.calling.error_model import Broken, Caller
from coalscope.ibd.calling.runs import Runs
from coalscope.ibd.data import positions, segment_depth
from coalscope.ibd.data.layouts import BY_HAPLOTYPE, BY_SAMPLE
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting import geography, screening
from coalscope.ibd.fitting.geography import Geography
from coalscope.ibd.fitting.screening import Shared
from coalscope.ibd.models.habitats import Habitat
from coalscope.ibd.models.theory import Genome
from coalscope.ibd.results.diagnosis import LeftOut, Mended

Mend = Literal["nothing", "threshold", "threshold and breaks"]

_MOST_CROSSING = 0.03  # the share of segments between separate parts of a habitat
_SHORTEST_JOINED_CM = 1.0  # the model of joining has steps of a tenth of this
_ALIKE = 5  # generations; samples farther apart in age may share little for that reason alone


@dataclass(frozen=True, kw_only=True)
class Segments:
    """The data in the form that a fit needs."""

    geography: Geography
    samples: IntArray  # rows of the sample table
    ends: IntArray | None  # [segment, 2], as indices into `samples`; None if by population
    between: IntArray  # the same, where a population goes by its first sample
    link: IntArray  # of each segment
    cell: IntArray  # its index in the flattened table [row, length bin]
    chromosome: IntArray | None
    edges_cm: FloatArray
    genome: Genome
    owners: IntArray  # the chromosome of each stretch of `genome`
    ploidy: float  # the genomes of a sample that have calls of their own
    relatives: IntArray  # [pair, 2], whom `geography` does not count
    left_out: LeftOut
    mended: Mended
    caller: Caller | None  # the errors that the calls themselves show

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.geography.distances_km), len(self.edges_cm) - 1

    @cached_property
    def tally(self) -> tuple[IntArray, IntArray, IntArray]:
        """The link, cell and count of each combination that occurs."""
        size = np.int64(np.prod(self.shape))
        keys, counts = np.unique(self.link * size + self.cell, return_counts=True)
        return *np.divmod(keys, size), counts

    def totals(self, times: FloatArray | IntArray) -> tuple[FloatArray, FloatArray]:
        """Pairs [row] and segments [row, bin], with each link counted some number of `times`."""
        link, cell, count = self.tally
        counts = np.bincount(cell, count * times[link], int(np.prod(self.shape)))
        return times @ self.geography.pairs, counts.reshape(self.shape).astype(float)


def prepare(
    stats: Stats,
    *,
    screen: bool,
    directional: bool,
    habitat: Habitat | None,
    mend: Mend = "nothing",
    ages: FloatArray | None = None,
) -> Segments:
    """Count the pairs of samples, screen the genome and the samples, and bin what is left.

    `mend` says which of the caller's faults are measured from the calls.
    """
    left_out, masks = LeftOut(), stats.whole().masks
    pairs_among = partial(_pairs_among, stats, directional, habitat, ages)
    everyone, relatives = np.arange(len(stats.ids)), stats.ends[:0]
    shared = _located(pairs_among(everyone), everyone, stats.ends, stats)
    if (has_chromosomes := stats.chromosome.min() >= 0) and screen:
        masks, keep = _screen_genome(stats, shared, left_out)
        shared = shared.where(keep)
    genome, owners = positions.unmasked(stats.lengths_cm, masks)
    if has_parts := bool(np.ptp(parts := habitat.parts if habitat else 0 * everyone)):
        shared = _within_parts(stats, shared, parts, left_out)
    if screen and not stats.by_population and len(shared.ends):
        is_one_age = ages is None or np.ptp(ages) <= _ALIKE
        if is_one_age and not has_parts:
            _check_one_batch(stats, shared)
        if is_one_age and (is_gone := _screen_samples(stats, shared, left_out)).any():
            shared = shared.where(~shared.touching(is_gone))
            ends = (np.cumsum(~is_gone, dtype=np.int32) - 1)[shared.ends]
            shared = _located(pairs_among(everyone[~is_gone]), everyone[~is_gone], ends, shared)
        relatives, theirs = screening.relatives(shared, stats.ploidy**2 * genome.lengths_cm.sum())
        left_out.relatives = [(stats.ids[a], stats.ids[b]) for a, b in shared.samples[relatives]]
        shared = replace(shared.where(~theirs), geography=shared.geography.without(relatives))
    edges, mended, caller = _mend(stats, shared, mend)
    shared = shared.where((shared.length_cm >= edges[0]) & (shared.length_cm < edges[-1]))
    if not len(shared.ends):
        raise InputError("no segment is left to fit.", " ".join(left_out.warnings()))
    return Segments(
        geography=shared.geography,
        samples=shared.samples,
        ends=None if stats.by_population else shared.ends,
        between=shared.ends,
        link=shared.link,
        cell=shared.row * (len(edges) - 1) + _bins(stats, edges, shared.length_cm, genome),
        chromosome=shared.chromosome if has_chromosomes else None,
        edges_cm=edges,
        genome=genome,
        owners=owners,
        ploidy=stats.ploidy,
        relatives=relatives,
        left_out=left_out,
        mended=mended,
        caller=caller,
    )


def _mend(stats: Stats, shared: Shared, mend: Mend) -> tuple[FloatArray, Mended, Caller | None]:
    """The bins in which the calls are complete, and how the caller broke or joined segments."""
    edges, mended = stats.length_edges_cm, Mended()
    if mend == "nothing":
        return edges, mended, None
    first_cm = threshold.first_usable_cm(shared.length_cm, edges[0], edges[-1])
    if first_cm > edges[0]:
        if len(edges := edges[edges >= first_cm]) < 2:
            raise InputError(
                f"the caller misses many segments under {first_cm:.2g} cM, which leaves no bin.",
                f"Run `ibd stats` with --lengths-cm {first_cm:.0f}:{3 * first_cm:.0f}.",
            )
        mended.first_length_cm = float(edges[0])
    calls = shared.ends, shared.chromosome, shared.start_cm, shared.length_cm
    is_asked = mend == "threshold and breaks" and not stats.by_population
    if not (line := breaks.in_line(*calls, edges[0]) if is_asked else None):
        return edges, mended, None
    joining = "overlapping" if BY_SAMPLE.intersection(stats.formats) else breaks.joining(line)
    joining = joining if edges[0] >= _SHORTEST_JOINED_CM else "none"
    by_sample = joining == "overlapping" and stats.ploidy == 2
    found = breaks.measure(line, edges[0], by_sample)
    if found:
        mended.breaks_per_cm, mended.cuts_per_cm = found.per_cm, found.cuts_per_cm
        mended.flaws_per_cm, mended.clean_cm = found.flaws_per_cm, found.clean_cm
    if joining == "none":
        return edges, mended, Broken(found, edges[0]) if found else None
    mended.joined = "overlapping" if by_sample else "touching"
    if by_sample and not BY_HAPLOTYPE.intersection(stats.formats):
        return edges, mended, Runs.unphased(edges[0], found)
    return edges, mended, Runs.phased(edges[0], found, stats.ploidy, is_merged=by_sample)


def _pairs_among(
    stats: Stats,
    directional: bool,
    habitat: Habitat | None,
    ages: FloatArray | None,
    samples: IntArray,
) -> Geography:
    if habitat is not None and habitat.dimensions == 1:
        found = geography.pairs_along(habitat, samples)
    else:
        coordinates = stats.coordinates[samples]
        found = geography.pairs_of(coordinates, stats.geographic, directional=directional)
    return found if ages is None else geography.by_ages(found, ages[samples])


def _located(found: Geography, samples: IntArray, ends: IntArray, source: Stats | Shared) -> Shared:
    """The segments of `source`, with these `ends`, among the pairs of `samples`."""
    calls = source.length_cm, source.chromosome, source.start_cm
    link, row = found.locate(ends)
    return Shared(found, samples, ends, link, row, *calls)


def _bins(stats: Stats, edges_cm: FloatArray, length_cm: FloatArray, genome: Genome) -> IntArray:
    if length_cm.max() > stats.lengths_cm.max() * 1.05 + 1:
        cause = f"a segment of {length_cm.max():g} cM is longer than every chromosome."
        raise InputError(cause, "Check the chromosomes' lengths.")
    # A caller's map may run slightly past the user's lengths, where no bin can be reached.
    inner = edges_cm[1:]
    return inner[inner <= genome.lengths_cm.max() * (1 - 1e-9)].searchsorted(length_cm, "right")


def _within_parts(stats: Stats, shared: Shared, parts: IntArray, left_out: LeftOut) -> Shared:
    """Drop the segments between islands or separate rivers, which no lineage crosses."""
    crosses = np.not_equal(*parts[shared.ends.T])
    if crosses.mean() > _MOST_CROSSING:
        a, b = shared.ends[crosses.argmax()]
        raise InputError(
            f"{crosses.mean():.0%} of the segments are between samples that the habitat does not "
            f"connect, such as {stats.ids[a]} and {stats.ids[b]}.",
            "Close the gap in the habitat. `ibd map --barrier` then measures a strait or a dam.",
        )
    left_out.crossing = int(crosses.sum())
    return shared.where(~crosses)


def _check_one_batch(stats: Stats, shared: Shared) -> None:
    if len(apart := screening.separate_batches(shared)):
        raise InputError(
            "the samples fall into groups that live near each other but share no segment, "
            f"such as those of {' and '.join(stats.ids[i] for i in apart)}.",
            "Call segments on all samples together, or fit each group with its own table.",
        )


def _screen_samples(stats: Stats, shared: Shared, left_out: LeftOut) -> BoolArray:
    """Which samples were never searched, or are misplaced."""
    gone = screening.uncalled_samples(shared), screening.misplaced_samples(shared)
    left_out.samples, left_out.misplaced = ([stats.ids[i] for i in x] for x in gone)
    return np.isin(shared.samples, np.concatenate(gone))


def _screen_genome(stats: Stats, shared: Shared, left_out: LeftOut) -> tuple[FloatArray, BoolArray]:
    """The masks, with unsearched parts and pile-ups added, and the segments clear of them."""
    lengths, names = stats.lengths_cm, list(stats.chromosomes_cm)
    genome, owners = positions.unmasked(lengths, stats.masks)
    room = np.maximum(genome.lengths_cm - stats.length_edges_cm[0], 0)
    room = np.bincount(owners, room, len(lengths)).astype(float)
    uncalled = np.flatnonzero(segment_depth.uncalled_chromosomes(stats.chromosome, room))
    left_out.chromosomes = [names[i] for i in uncalled]
    masks = np.vstack([stats.masks, np.column_stack([uncalled, 0 * uncalled, lengths[uncalled]])])

    if np.isnan(stats.start_cm).any():
        gaps, piles = masks[:0], segment_depth.crowded_chromosomes(stats.chromosome, lengths)
    else:
        track = segment_depth.Depth(lengths, stats.chromosome, stats.start_cm, stats.length_cm)
        gaps = track.gaps(masks)
        farthest = shared.row > np.cumsum(shared.by_row).searchsorted(0.9 * len(shared.row))
        piles = track.pile_ups(np.vstack([masks, gaps]), stats.ends, farthest)
    left_out.gaps, left_out.regions = (
        [(names[int(i)], low, min(high, lengths[int(i)].item())) for i, low, high in x.tolist()]
        for x in (gaps, piles)
    )
    found, keep = np.vstack([gaps, piles]), np.ones(len(stats.ends), bool)
    for owner in np.unique(found[:, 0]):
        own = stats.chromosome == owner
        starts, lows, highs = stats.start_cm[own], *found[found[:, 0] == owner, 1:].T
        meets = positions.overlapping(starts, starts + stats.length_cm[own], lows, highs)
        keep[own] = ~(meets | np.isnan(starts))
    return np.vstack([masks, found]), keep
