"""What `ld stats` sums: its sites, bins, blocks and arrays."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ld.models import basis, joint_spectrum

_BLOCK_IN_BINS = 4  # a block spans this many times the longest distance in a bin,
_SHORTEST_BLOCK = 2e-3  # and at least this many Morgans

# Far pairs fix the scale where the map is uneven. Neighbouring sites say much the same about them,
# so one site in THINNING serves, and they add a third to the pairs.
FAR_EDGES, THINNING = (2e-3, 5e-3, 1e-2, 2e-2), 8


class Placed(NamedTuple):
    """Sites on the genetic map. Those of two stretches are unlinked."""

    stretch: IntArray  # a number that never falls
    positions: np.ndarray
    r: FloatArray
    slack: FloatArray  # how far short of a bin's edge a distance counts as on it
    alleles: IntArray

    def for_far_bins(self) -> IntArray:
        """One site in THINNING, by a hash of its position, so that no genealogy is favoured."""
        mixed = self.positions.astype(np.uint64)
        for odd in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(odd)
        return np.flatnonzero(mixed < 2**64 // THINNING)


@dataclass(frozen=True)
class Layout:
    """What is summed. It follows from the options alone, never from the genotypes."""

    people: tuple[int, ...]  # in each population
    edges: FloatArray
    phased: bool
    far_bins: int = 0  # so many of the last bins hold the pairs of thinned sites

    @property
    def near_edges(self) -> FloatArray:
        """Those of the bins that hold every pair."""
        return self.edges[: len(self.edges) - self.far_bins]

    @property
    def block_width(self) -> float:
        return float(max(_BLOCK_IN_BINS * self.near_edges[-1], _SHORTEST_BLOCK))

    def block_of(self, r: FloatArray) -> IntArray:
        return np.floor(r / self.block_width).astype(np.int64)

    @functools.cached_property
    def fine_edges(self) -> FloatArray:
        """The bins, cut finely enough to show how the distances within each are spread."""
        cuts = self.near_edges[-1] * np.logspace(-6, 2, 80, endpoint=False)
        cuts = cuts[cuts < self.edges[-1]]
        apart = np.abs(cuts[:, None] - self.edges).min(axis=1) > 0.01 * cuts
        return np.union1d(self.edges, cuts[apart & (cuts > self.edges[0])])

    @functools.cached_property
    def spectrum_sizes(self) -> list[int]:
        """The sample that the spectrum is projected to. It leaves room for missing calls."""
        most = joint_spectrum.SAMPLE_SIZES.get(len(self.people))
        return [min(most, max(int(0.8 * n), 2)) for n in self.people] if most else []

    def no_blocks(self) -> dict[str, np.ndarray]:
        """The arrays of `Stats`, without any rows."""
        count, bins = len(self.people), len(self.edges) - 1
        two_locus, one_locus = map(len, basis.names(count))
        shapes = {
            "sites": (),
            "bases": (),
            "pairs": (bins,),
            "spacing": (count, len(self.fine_edges) - 1, 2),
            "sums": (bins, two_locus),
            "heterozygosity": (one_locus,),
            "between_people": (one_locus,),
            "within_people": (count,),
            "spectrum": [m + 1 for m in self.spectrum_sizes] or (0,),
        }
        return {
            x: np.zeros((0, *shapes[x]), int if x in ("sites", "pairs") else float) for x in shapes
        }
