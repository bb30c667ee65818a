"""From a stats file to the segments that a fit uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from coalscope.arrays import BoolArray, FloatArray, IntArray
from coalscope.errors import InputError, listing
from coalscope.ibd import depth, geography, positions, screening
from coalscope.ibd.geography import Geography
from coalscope.ibd.statsfile import Stats
from coalscope.ibd.theory import Genome

_MOST_COUNTED_TWICE = 20_000  # samples


class LeftOut(msgspec.Struct, kw_only=True):
    """What the screening removed."""

    chromosomes: list[str] = []  # never searched
    gaps: list[tuple[str, float, float]] = []  # never searched: chromosome, from and to in cM
    regions: list[tuple[str, float, float]] = []  # pile-ups
    samples: list[str] = []  # never searched
    misplaced: list[str] = []
    relatives: list[tuple[str, str]] = []

    def warnings(self) -> list[str]:
        gaps, regions = (
            [f"{name}:{low:g}-{high:g} cM" for name, low, high in x]
            for x in (self.gaps, self.regions)
        )
        found = {
            "chromosomes with no segment, which were never searched": self.chromosomes,
            "regions with no segment, which were never searched": gaps,
            "regions with a pile-up of segments": regions,
            "samples with no segment, which were never searched": self.samples,
            "samples who share with others far from their coordinates": self.misplaced,
            "pairs of close relatives": [f"{a} and {b}" for a, b in self.relatives],
        }
        return [f"Left out {what}: {listing(x, 6)}." for what, x in found.items() if x]


@dataclass(frozen=True, kw_only=True)
class Segments:
    """The data in the form that a fit needs."""

    geography: Geography
    samples: IntArray  # rows of the sample table
    link: IntArray  # of each segment
    row: IntArray
    length_bin: IntArray
    chromosome: IntArray | None
    edges_cm: FloatArray
    genome: Genome
    owners: IntArray  # the chromosome of each stretch of `genome`
    ploidy: int

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.geography.distances_km), len(self.edges_cm) - 1

    @cached_property
    def cell(self) -> IntArray:
        """Each segment's index in the flattened table [row, length bin]."""
        return self.row * self.shape[1] + self.length_bin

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
    stats: Stats, *, screen: bool, directional: bool, habitat: Sequence[float] | None
) -> tuple[Segments, LeftOut]:
    edges, left_out = stats.whole().length_edges_cm, LeftOut()
    by_sample, has_chromosomes = not stats.by_population, bool((stats.chromosome >= 0).all())

    def survey(samples: IntArray, every: int = 1) -> Geography:
        found = geography.survey(
            stats.coordinates[samples], stats.geographic, directional=directional, every=every
        )
        if habitat is None:
            return found
        return geography.with_coasts(
            found, *geography.in_habitat(stats.coordinates[samples], stats.geographic, habitat)
        )

    samples, ends = np.arange(len(stats.ids)), stats.ends
    # Counting a biobank's pairs takes seconds, so the screening makes do with an estimate.
    is_large = screen and by_sample and len(samples) > _MOST_COUNTED_TWICE
    every = 10 if is_large and len(np.unique(stats.coordinates[:, 0])) > len(samples) / 2 else 1
    places = survey(samples, every)
    link, row = places.locate(ends)
    masks, keep = stats.masks, np.ones(len(ends), bool)
    if screen and has_chromosomes:
        masks, keep = _screen_genome(stats, places.distances_km[row], left_out)
    genome, owners = positions.unmasked(stats.lengths_cm, masks)
    if screen and by_sample and keep.any():
        kept = places, ends[keep], row[keep]
        if len(apart := screening.separate_batches(*kept)):
            raise InputError(
                "the samples fall into groups that live near each other but share no segment, "
                f"such as those of {' and '.join(stats.ids[i] for i in apart)}.",
                "Call segments on all samples together, or fit each group with its own table.",
            )
        sharing = screening.sharing_by_row(places, kept[2])
        uncalled = screening.uncalled_samples(places, kept[1], sharing)
        misplaced = screening.misplaced_samples(*kept)
        left_out.samples, left_out.misplaced = (
            [stats.ids[i] for i in x] for x in (uncalled, misplaced)
        )
        if len(gone := np.append(uncalled, misplaced)) or every > 1:
            stays = ~np.isin(samples, gone)
            samples, keep = samples[stays], keep & stays[ends[:, 0]] & stays[ends[:, 1]]
            ends = np.maximum(np.cumsum(stays, dtype=np.int32) - 1, 0)[ends]
            places = survey(samples)
            link, row = places.locate(ends)
            sharing = screening.sharing_by_row(places, row[keep])
        pair_cm = stats.ploidy**2 * genome.lengths_cm.sum()
        related = screening.relatives(places, ends[keep], stats.length_cm[keep], sharing, pair_cm)
        if len(related):
            left_out.relatives = [(stats.ids[a], stats.ids[b]) for a, b in samples[related]]
            places = places.without(related)
            every_pair, kin = (screening.pair_keys(x, len(samples)) for x in (ends, related))
            keep &= ~np.isin(every_pair, kin)
    keep &= stats.length_cm < edges[-1]
    if not keep.any():
        raise InputError("no segment is left to fit.", " ".join(left_out.warnings()))
    longest = genome.lengths_cm.max()
    if stats.length_cm[keep].max() > stats.lengths_cm.max() * 1.05 + 1:
        cause = f"a segment of {stats.length_cm[keep].max():g} cM is longer than every chromosome."
        raise InputError(cause, "Check the chromosomes' lengths.")
    # A caller's map may run slightly past the user's lengths, where no bin can be reached.
    length_cm = np.minimum(stats.length_cm[keep], max(longest * (1 - 1e-9), edges[0]))
    found = Segments(
        geography=places,
        samples=samples,
        link=link[keep],
        row=row[keep],
        length_bin=edges.searchsorted(length_cm, side="right").astype(np.int32) - 1,
        chromosome=stats.chromosome[keep] if has_chromosomes else None,
        edges_cm=edges,
        genome=genome,
        owners=owners,
        ploidy=stats.ploidy,
    )
    return found, left_out


def _screen_genome(
    stats: Stats, distance_km: FloatArray, left_out: LeftOut
) -> tuple[FloatArray, BoolArray]:
    """The masks, with unsearched parts and pile-ups added, and the segments clear of them."""
    lengths, names = stats.lengths_cm, list(stats.chromosomes_cm)
    genome, owners = positions.unmasked(lengths, stats.masks)
    room = np.maximum(genome.lengths_cm - stats.length_edges_cm[0], 0)
    room = np.bincount(owners, room, len(lengths)).astype(float)
    uncalled = np.flatnonzero(depth.uncalled_chromosomes(stats.chromosome, room))
    left_out.chromosomes = [names[i] for i in uncalled]
    masks = np.vstack([stats.masks, np.column_stack([uncalled, 0 * uncalled, lengths[uncalled]])])

    if np.isnan(stats.start_cm).any():
        gaps, piles = masks[:0], depth.crowded_chromosomes(stats.chromosome, lengths)
    else:
        track = depth.Depth(lengths, stats.chromosome, stats.start_cm, stats.length_cm)
        gaps = track.gaps(masks)
        piles = track.pile_ups(np.vstack([masks, gaps]), stats.ends, distance_km)
    left_out.gaps, left_out.regions = (
        [(names[int(i)], low, min(high, lengths[int(i)].item())) for i, low, high in x.tolist()]
        for x in (gaps, piles)
    )
    found, keep = np.vstack([gaps, piles]), np.ones(len(distance_km), bool)
    for owner in np.unique(found[:, 0]):
        own = stats.chromosome == owner
        starts, lows, highs = stats.start_cm[own], *found[found[:, 0] == owner, 1:].T
        meets = positions.overlapping(starts, starts + stats.length_cm[own], lows, highs)
        keep[own] = ~(meets | np.isnan(starts))
    return np.vstack([masks, found]), keep
